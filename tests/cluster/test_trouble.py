"""Lost workers, failing hooks, and what a world on workers refuses."""

import threading
import time
import traceback
from pathlib import Path

import attrs
import pytest

from fsm_actors import Chart, State
from fsm_actors.simulation import Scenario, ScenarioError, run, sweep

PASTURE = Path(__file__).with_name("pasture.py").read_text("utf-8")

# In a worker, whoever first gets to tick 12 takes the file away, and its process with it.
FATAL_WOLVES = (
    PASTURE.replace("        steps = STEPS\n", "        steps = STEPS\n        tempt_fate(me)\n")
    + """
import os, pathlib
FUSE = pathlib.Path(__file__).with_name("fuse")

def tempt_fate(me):
    if me.now == 12:
        try:
            FUSE.unlink()
        except FileNotFoundError:
            return
        os._exit(9)
"""
)


@pytest.mark.parametrize("checkpoints", [False, True], ids=["from the start", "from a checkpoint"])
def test_a_run_outlives_a_killed_worker(client, write, request, caplog, checkpoints):
    if checkpoints:
        request.getfixturevalue("frequent_checkpoints")
    options = {"scenario": write(FATAL_WOLVES), "params": {"size": 16}, "seed": 4, "ticks": 20}
    alone = run(**options)
    Path("fuse").touch()
    sharded = run(**options, scheduler=client)
    assert (sharded.digest, sharded.rows) == (alone.digest, alone.rows)
    assert not Path("fuse").exists()
    assert caplog.messages[-1].startswith("A worker was lost. Going on from tick ")
    assert caplog.messages[-1].endswith(" 0.") != checkpoints


def test_a_sweep_has_the_same_rows_with_a_killed_worker(client, write):
    scenario = write(FATAL_WOLVES)
    options = {"grid": {"size": 12, "wolves": [5, 10]}, "seeds": 4, "ticks": 15}
    alone = sweep(scenario, **options, workers=2)
    Path("fuse").touch()
    assert sweep(scenario, **options, scheduler=client).rows == alone.rows
    assert not Path("fuse").exists()
    assert not alone.failed


def test_a_sweep_runs_in_one_place(client, write):
    with pytest.raises(ValueError, match="workers and scheduler each say where"):
        sweep(write(PASTURE), workers=2, scheduler=client)


@attrs.define
class Spot:
    x: float
    y: float = 0
    extra: object = None


def crowd(update=None, exit=None, extra=None, **declared):
    """Six actors in a row, with these hooks."""

    class Busy(State):
        def update(self, me, dt):
            update and update(me)

        def exit(self, me):
            exit and exit(me)

    chart = Chart("busy", Spot, public=("x", "y"))
    chart.add_state("busy", Busy)

    def setup(world):
        for x in range(6):
            world.spawn(chart, Spot(x, extra=extra))

    return Scenario(setup, default_ticks=5, **declared)


class Fussy(Exception):
    def __init__(self, what, *, why):
        super().__init__(f"{what}, because {why}")
        self.lock = threading.Lock() if why == "locked" else None


@pytest.mark.parametrize(("why", "kind"), [("it can", Fussy), ("locked", RuntimeError)])
def test_a_hooks_error_comes_with_its_note_and_traceback(client, why, kind):
    def stumble(me):
        if me.now > 0.04 and me.data.x in (1, 5):
            raise Fussy("it fell", why=why)

    with pytest.raises(ExceptionGroup) as caught:
        run(crowd(stumble), scheduler=client)
    first, second = caught.value.exceptions
    assert type(first) is kind
    assert f"it fell, because {why}" in str(first)
    assert "`update` of state 'busy'" in first.__notes__[0]
    assert "actor 2 (chart 'busy'), at tick 3" in first.__notes__[0]
    assert "actor 6" in second.__notes__[0]
    assert traceback.extract_tb(first.__traceback__)[-1].line == 'raise Fussy("it fell", why=why)'


@pytest.mark.parametrize("ending", ["usual", "failed hook", "failed metric", "save"])
def test_exit_hooks_run_once_and_see_everyone_unless_saved(client, tmp_path, ending):
    def sign(me):
        with (tmp_path / str(me.id)).open("a") as file:
            file.write(str(len(me.nearby(100))))

    def signatures(**where):
        scenario = crowd(
            lambda me: 1 / (ending != "failed hook" or me.data.x),
            sign,
            world_metrics=lambda world: {"x": 1 / (ending != "failed metric" or 2 - world.tick)},
        )
        try:
            run(scenario, save=tmp_path / "world.save" if ending == "save" else None, **where)
        except* ZeroDivisionError:
            assert "failed" in ending
        found = {path.name: path.read_text() for path in tmp_path.glob("?")}
        for name in found:
            (tmp_path / name).unlink()
        return found

    alone = signatures()
    assert len(alone) == (0 if ending == "save" else 6)
    assert signatures(scheduler=client) == alone


def build_a_chart(me):
    chart = Chart("late")
    chart.add_state("only")
    me.spawn(chart)


async def nap():
    pass


LOCK = threading.Lock()
KEEP_GOING = {"world_options": {"on_error": "stop"}}


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (crowd(lambda me: me.start_task(nap), **KEEP_GOING), "uses me.start_task"),
        (crowd(build_a_chart, **KEEP_GOING), "Chart 'late' was built inside a hook"),
        (crowd(lambda me: LOCK.locked()), "hooks use cannot be sent to another process"),
        (crowd(lambda me: setattr(me.data, "extra", threading.Lock())), "data or mail cannot be"),
        (crowd(lambda me: setattr(me.data, "extra", me.random)), "me.random is kept in"),
        (crowd(should_stop=lambda world: world.actors()[0].stop()), "ref.stop is not available"),
        (crowd(should_stop=lambda world: world.spawn(None)), "world.spawn is not available"),
        (crowd(should_stop=lambda world: world.statistics()), "world.statistics is not available"),
    ],
)
def test_what_cannot_be_done_is_refused(client, scenario, message):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        run(scenario, scheduler=client)
    error = getattr(caught.value, "exceptions", [caught.value])[0]
    assert type(error) is ScenarioError
    assert message in str(error)


@pytest.mark.parametrize("option", [{"realtime": True}, {"record": "log"}, {"profile": True}])
def test_options_that_need_one_process_are_refused(option, write):
    with pytest.raises(ValueError, match="A world on workers"):
        run(crowd(), workers=2, **option)


def test_a_run_leaves_nothing_on_the_workers(client):
    def leftovers(dask_worker):
        shards = [t for t in threading.enumerate() if t.name == "fsm_actors shard"]
        return len(shards) + len(dask_worker.state.actors)

    def count():
        return sum(client.run(leftovers).values())

    during = []
    run(crowd(should_stop=lambda world: during.append(count())), scheduler=client)
    assert min(during) >= 6
    while count():  # until the test's time limit
        time.sleep(0.05)
