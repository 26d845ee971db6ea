"""`--workers` and `--scheduler`, as real commands."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import distributed
import psutil
import pytest
import sir

from fsm_actors import Chart, State
from fsm_actors.demo import arena
from fsm_actors.simulation import Scenario, Simulation, run, sweep

pytestmark = pytest.mark.usefixtures("loopback_only")

COMMAND = [sys.executable, "-m", "fsm_actors"]


def start(line):
    pipe = subprocess.PIPE
    return psutil.Popen([*COMMAND, *line.split()], stdout=pipe, stderr=pipe, text=True)


def wait_for_ticks(process):
    while not Path("rows.csv").exists() or Path("rows.csv").read_text().count("\n") < 4:
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    return process.children(recursive=True)


def assert_all_end(processes):
    def is_running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while (left := [p for p in processes if is_running(p)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not left


def listening(process):
    return [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]


def test_a_local_cluster_stays_on_loopback_survives_a_kill_and_ends_at_ctrl_c(write):
    process = start("run demo --seed 1 --workers 2 --metrics rows.csv --json")
    children = wait_for_ticks(process)
    workers = [child for child in children if listening(child)]
    assert len(workers) == 2
    assert {address.ip for p in (process, *workers) for address in listening(p)} == {"127.0.0.1"}

    workers[0].kill()
    assert "A worker was lost" in process.stderr.readline()
    rows = Path("rows.csv").read_text()
    while Path("rows.csv").read_text() == rows:
        time.sleep(0.05)
    children = process.children(recursive=True)
    assert len([child for child in children if listening(child)]) == 2
    for member in (process, *children):  # as a terminal does
        member.send_signal(signal.SIGINT)
    output, errors = process.communicate()
    summary = json.loads(output)
    assert (process.returncode, errors, summary["interrupted"]) == (0, "", True)
    assert summary["digest"] == run(arena, seed=1, ticks=summary["ticks"]).digest
    assert_all_end(children)


def test_workers_end_when_the_command_is_killed(write):
    process = start("run demo --workers 1 --metrics rows.csv")
    children = wait_for_ticks(process)
    process.kill()
    assert_all_end(children)
    process.communicate()


BROKEN = """
from fsm_actors import Chart

def divide(me):
    return 1 / 0

chart = Chart("sum")
chart.add_state("adding")
chart.add_transition("adding", after=0.1, do=divide)

def setup(world):
    world.spawn(chart)
"""


def test_a_hooks_error_reads_as_it_does_in_one_process(client, write):
    write(BROKEN)
    alone = start("run scenario.py").communicate()[1]
    process = start(f"run scenario.py --scheduler {client.scheduler.address}")
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "return 1 / 0" in errors
    without_carets = [[line for line in e.splitlines() if "^" not in line] for e in (errors, alone)]
    assert without_carets[0] == without_carets[1]


def test_a_sweep_by_address(client, write):
    line = "sweep demo --set actors=4,8 --seeds 2 --ticks 50 --json"
    output, errors = start(f"{line} --scheduler {client.scheduler.address}").communicate()
    assert errors == ""
    local = sweep(arena.__file__, {"actors": [4, 8]}, seeds=2, ticks=50, workers=1)
    assert json.loads(output)["rows"] == local.rows


def test_points_branch_off_a_simulation_on_a_cluster_and_so_do_shards(client):
    warm = Simulation(sir, {"people": 40}, seed=1)
    warm.step(5)
    study = sweep(
        warm, points=[{"r0": 0}, {"r0": 9}], seeds=[2], ticks=10, series=True, scheduler=client
    )
    alone = run(warm, {"r0": 9}, seed=2, ticks=10)
    assert (study.rows[1]["digest"], len(study.series)) == (alone.digest, 6)
    assert run(warm, {"r0": 9}, seed=2, ticks=10, scheduler=client).digest == alone.digest


def test_runs_on_one_threaded_worker_keep_their_own_globals():
    def setup(world, stride: int):
        shared["stride"] = stride
        for _ in range(20):
            world.spawn(chart, SimpleNamespace(x=0))

    class Walk(State):
        def update(self, me, dt):
            me.data.x += shared["stride"]

    shared = {}
    chart = Chart("walker", SimpleNamespace)
    chart.add_state("walking", Walk)
    scenario = Scenario(setup, world_metrics=lambda world: {"x": world.actors()[0].data.x})
    with distributed.Client(
        n_workers=1, threads_per_worker=4, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        result = sweep(scenario, {"stride": [1, 2, 3, 4]}, seeds=1, ticks=300, scheduler=client)
    assert [row["x"] for row in result.rows] == [300, 600, 900, 1200]


def test_a_scheduler_that_is_not_there(write, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "0.2s")
    process = start("run demo --scheduler tcp://127.0.0.1:9")
    assert process.communicate()[1].startswith("Error: No Dask scheduler answers at tcp://")
    assert process.returncode == 1


def test_what_hooks_print_on_local_workers_is_not_lost(write):
    write(BROKEN.replace("return 1 / 0", "print('one half')"))
    assert "one half" in start("run scenario.py --workers 1").communicate()[0]


SCRIPT = """
import functools
import attrs, settings
from fsm_actors import Chart
from fsm_actors.simulation import run

@attrs.define
class Cart:
    x: float = 0

cart = Chart("cart", Cart)
cart.add_state("rolling")
cart.add_transition("rolling", after=0, do=lambda me: setattr(me.data, "x", settings.PACE))

def setup(world, pace=1):
    settings.PACE = pace
    world.spawn(cart)

scenario = functools.partial(setup, pace=2)
print(run(scenario, seed=1, ticks=3, workers=1).digest == run(scenario, seed=1, ticks=3).digest)
"""


def test_a_script_needs_no_main_guard_and_the_modules_beside_it_travel(write):
    write("PACE = None", "settings.py")
    done = subprocess.run([sys.executable, write(SCRIPT)], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")
