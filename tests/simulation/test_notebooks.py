"""In a real Jupyter kernel, which is reached over Unix sockets, or on Windows over loopback."""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
import pandas
import polars
import pytest
from jupyter_client import KernelManager
from PIL import Image
from support import Body, chart_of

from fsm_actors.simulation import Scenario, Simulation, run
from fsm_actors.simulation.scenes import Group, Portrait

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


@pytest.fixture(scope="module")
def cell():
    """Runs code, and gives its outputs. `interrupt` presses Stop once a progress bar has moved."""

    def execute(code, interrupt=False):
        outputs = []

        def note(message):
            nonlocal interrupt
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append({"type": message["msg_type"], **message["content"]})
            if interrupt and message["msg_type"] == "update_display_data":
                interrupt = False
                manager.interrupt_kernel()

        client.execute_interactive(code, output_hook=note, timeout=100, stop_on_error=False)
        return outputs

    with tempfile.TemporaryDirectory() as folder:
        local = {"transport": "ipc", "ip": f"{folder}/k"}
        manager = KernelManager(
            connection_file=f"{folder}/kernel.json",
            **({"ip": "127.0.0.1"} if sys.platform == "win32" else local),
        )
        manager.start_kernel(cwd=EXAMPLES, extra_arguments=[f"--ipython-dir={folder}"])
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(100)
            yield execute
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def value_of(outputs):
    assert [each for each in outputs if each["type"] == "error"] == []
    return outputs[-1]["data"]["text/plain"]


def test_the_notebook_runs_and_shows_its_pictures(cell):
    notebook = nbformat.read(EXAMPLES / "epidemic.ipynb", 4)
    nbformat.validate(notebook)
    sources = [each.source for each in notebook.cells if each.cell_type == "code"]
    outputs = [output for source in sources for output in cell(source)]
    assert [each for each in outputs if each["type"] in ("error", "stream")] == []
    pictures = [each["data"]["image/png"] for each in outputs if "image/png" in each["data"]]
    assert len(set(pictures)) == 5
    for picture in pictures:
        assert len(Image.open(io.BytesIO(base64.b64decode(picture))).getcolors(10**6)) > 50
    shown = [each["data"]["text/plain"] for each in outputs]
    assert "  5  person: infected" in next(text for text in shown if "at tick 0" in text)
    assert any("of 15 runs" in text for text in shown)
    assert value_of(cell("bool(infected['closed'].sum() < infected['open'].sum() / 2)")) == "True"


CLOCKS = """
import time
from fsm_actors import Chart, State
from fsm_actors.simulation import Simulation, run

class Count(State):
    def update(self, me, dt):
        me.data.append(1)
        time.sleep(PAUSE)

clock = Chart("clock", list)
clock.add_state("running", Count)

def clocks(world):
    for _ in range(10):
        world.spawn(clock)

PAUSE = 0.005
"""


@pytest.mark.parametrize("every", [0, 1])
def test_an_interrupted_step_has_shown_progress_and_ends_between_two_ticks(cell, every):
    assert cell(f"{CLOCKS}\nsim = Simulation(clocks, seed=1, every={every})\nsim.step(2)") == []
    first, *_, cleared, error = cell("sim.step(1_000_000)", interrupt=True)
    assert "of 1,000,000 ticks" in first["data"]["text/html"]
    assert (cleared["data"]["text/html"], error["ename"]) == ("", "KeyboardInterrupt")
    check = f"""
PAUSE = 0
sim.step(3)
whole = Simulation(clocks, seed=1, every={every})
whole.step(sim.world.tick)
sim.world.tick > 5, sim.digest() == whole.digest(), sim.rows == whole.rows
"""
    assert value_of(cell(check)) == "(True, True, True)"


def test_a_run_shows_progress_and_can_be_interrupted(cell):
    first, *_, error = cell(f"{CLOCKS}\nrun(clocks, ticks=5000)", interrupt=True)
    assert "of 5,000 ticks" in first["data"]["text/plain"]
    assert error["ename"] == "KeyboardInterrupt"
    assert value_of(cell("run(clocks, ticks=1).ticks")) == "1"


# What needs no kernel.


@pytest.mark.parametrize("public", [(), ("x", "y")])
def test_a_world_with_no_map_shows_its_counts_and_any_positions(public):
    chart = chart_of("a b", public=public)
    simulation = Simulation(lambda w: [w.spawn(chart, Body(x, 2 * x), tags=["$"]) for x in (1, 2)])
    *plane, bars = Portrait().draw(simulation.world, "title").axes
    assert [label.get_text() for label in bars.texts] == ["2", "0"]
    dots = [panel.collections[0].get_offsets().tolist() for panel in plane]
    assert dots == ([[[1, 2], [2, 4]]] if public else [])
    digest = simulation.digest()
    assert simulation._repr_png_().startswith(b"\x89PNG")
    assert simulation.digest() == digest


def test_counts_add_up_however_many_groups_there_are():
    chart = chart_of("a")
    world = Simulation(lambda w: [w.spawn(chart, tags=[f"t{n % 40}"]) for n in range(90)]).world
    counts = Portrait().count(world)
    assert (sum(counts.values()), len(counts), counts[Group("t0", "a")]) == (90, 17, 3)


def test_tables_go_into_data_frames_whatever_their_first_hundred_rows_hold():
    def setup(world):
        for _ in range(150):
            world.spawn(chart, Body(1, 1))
        world.spawn(chart, Body(1.5, 1), name="last")

    chart = chart_of("a")
    scenario = Scenario(setup, world_metrics=lambda world: {"level": max(1, world.tick / 100)})
    simulation = Simulation(scenario)
    simulation.step(150)
    for frame in pandas.DataFrame, polars.DataFrame:
        actors = frame(simulation.actor_table())
        assert (actors["x"].sum(), list(actors["name"]).count("last")) == (151.5, 1)
        for rows in simulation.rows, run(scenario, ticks=150).rows:
            assert frame(rows)["level"].max() == 1.5
