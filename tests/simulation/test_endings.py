"""Signals and full disks lose nothing that could have been written."""

import json
import os
import random
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pandas
import pytest
from support import chart_of

from fsm_actors.simulation import Scenario, replay, run
from fsm_actors.simulation.runs import Run
from fsm_actors.simulation.scenarios import load_scenario
from fsm_actors.simulation.tables import write_table

pytestmark = pytest.mark.slow

resource = pytest.importorskip("resource")

OUTPUTS = {"metrics": "m.csv", "save": "s.json", "record": "r.jsonl"}
PICTURES = {"plot": "p.png", "animation": "a.gif"}
COMMAND = [sys.executable, "-m", "fsm_actors", "run", "herd.py", "--seed=1", "--json"]


def flags(outputs):
    return [f"--{name}={path}" for name, path in outputs.items()]


def start(arguments, hangup=signal.SIG_DFL, file_size=None):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, hangup)
        if file_size is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))

    pipe = subprocess.PIPE
    return subprocess.Popen(arguments, stdout=pipe, stderr=pipe, text=True, preexec_fn=prepare)


def wait_for_rows(process, more_than=0):
    while not Path("m.csv").exists() or Path("m.csv").stat().st_size <= more_than:
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


def last_tick(path):
    return int(Path(path).read_text().splitlines()[-1].partition(",")[0])


@pytest.mark.parametrize("through", ["the command", "Python"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_at_any_moment_leaves_whole_files(herd, number, through, world_seed):
    rng = random.Random(f"{world_seed} {number} {through}")
    code = f"import fsm_actors.simulation as s; s.run('herd.py', seed=1, ticks=10**9, **{OUTPUTS})"
    by_command = [*COMMAND, "--ticks=1000000000", *flags(OUTPUTS)]
    process = start(by_command if through == "the command" else [sys.executable, "-c", code])
    wait_for_rows(process)
    time.sleep(rng.random() / 10)
    for _ in range(2):  # as when a wrapper sends it on
        process.send_signal(number)
        time.sleep(0.001)
    output, _ = process.communicate()
    ticks = last_tick("m.csv")
    if through == "Python":
        assert process.returncode == -number
    elif process.returncode == 0:  # The second may come when all is written.
        assert (json.loads(output)["ticks"], json.loads(output)["interrupted"]) == (ticks, True)
    digest = run(herd, seed=1, ticks=ticks).digest
    replayed = replay(herd, "r.jsonl")
    assert (replayed.digest, replayed.cut_off) == (digest, False)
    assert run(herd, resume="s.json", ticks=0).digest == digest


def test_under_nohup_it_carries_on(herd):
    process = start([*COMMAND, "--ticks=1000000000", "--metrics=m.csv"], hangup=signal.SIG_IGN)
    wait_for_rows(process)
    process.send_signal(signal.SIGHUP)
    wait_for_rows(process, more_than=Path("m.csv").stat().st_size + 20_000)
    process.terminate()
    assert json.loads(process.communicate()[0])["interrupted"]


def test_metrics_that_outgrow_the_disk_end_with_a_whole_row_and_can_be_resumed(herd):
    process = start([*COMMAND, "--ticks=300", "--metrics=m.csv", "--save=s.json"], file_size=6000)
    output, errors = process.communicate()
    assert (process.returncode, json.loads(output)["ticks"]) == (1, 300)
    assert "Error: m.actors.csv: File too large." in errors
    assert "Traceback" not in errors
    assert Path("m.csv").read_text().endswith("\n")
    assert 20 < last_tick("m.csv") < 300
    run(herd, resume="s.json", ticks=2, metrics="m.csv")
    assert last_tick("m.csv") == 302


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
def test_a_row_torn_by_a_kill_is_dropped_on_resuming(herd, name):
    run(herd, seed=1, ticks=12, metrics=name)
    whole = Path(name).read_bytes()
    run(herd, seed=1, ticks=10, metrics=name, save="s.json")
    Path(name).write_bytes(Path(name).read_bytes()[:-9])
    run(herd, resume="s.json", ticks=2, metrics=name)
    lines = Path(name).read_bytes().splitlines()
    assert (len(lines), lines[-1]) == (len(whole.splitlines()), whole.splitlines()[-1])


GROWING = """
import os, signal
def setup(world, doom: int = -1): pass
def world_metrics(world, doom):
    if world.tick == doom:
        os.kill(os.getpid(), signal.SIGKILL)
    return {f"c{world.tick}": world.tick}
"""


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
def test_a_kill_loses_no_row_while_new_columns_keep_coming(herd, name):
    Path(herd).write_text(GROWING)
    process = start([*COMMAND, "--set=doom=40", f"--metrics={name}"])
    process.communicate()
    table = pandas.read_csv(name) if name == "m.csv" else pandas.read_json(name, lines=True)
    assert process.returncode == -signal.SIGKILL
    assert [table[f"c{tick}"][tick] for tick in table["tick"]] == list(range(40))
    run(herd, seed=1, ticks=39, save="s.json")
    run(herd, resume="s.json", ticks=1, metrics=name)
    run(herd, seed=1, ticks=40, metrics=f"whole{name}")
    assert Path(name).read_text() == Path(f"whole{name}").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("full", ["metrics", "save", "plot", "animation"])
def test_one_full_disk_costs_no_other_output(herd, command, full):
    outputs = OUTPUTS | PICTURES
    if os.geteuid():
        Path(outputs[full]).symlink_to("/dev/full")
    else:  # Root gets a device of its own, since a bug could replace the system's.
        os.mknod(outputs[full], stat.S_IFCHR | 0o600, os.stat("/dev/full").st_rdev)
    result = command("run herd.py --ticks 3 --json", *flags(outputs))
    assert (result.exit_code, json.loads(result.stdout)["ticks"]) == (1, 3)
    assert f"Error: {outputs[full]}: No space left on device." in result.stderr
    assert all(Path(path).stat().st_size for name, path in outputs.items() if name != full)


def test_a_table_that_does_not_fit_leaves_the_earlier_one(tmp_path):
    write_table(path := tmp_path / "t.csv", [{"n": 1}])
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_table(path, [{"n": n} for n in range(100)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert path.read_text() == "n\n1\n"


async def test_a_long_run_can_keep_few_rows_and_still_write_all(herd):
    job = Run(scenario=load_scenario(herd), params={}, ticks=101, metrics="m.csv", most_rows=10)
    result = await job.carry_out()
    assert [row["tick"] for row in result.rows] == [0, 16, 32, 48, 64, 80, 96, 101]
    assert len(Path("m.csv").read_text().splitlines()) == 1 + 102


def test_an_async_stop_condition_is_refused():
    async def should_stop(world):
        return False

    with pytest.raises(ValueError, match="should_stop returned a coroutine"):
        run(Scenario(lambda world: world.spawn(chart_of("a")), should_stop=should_stop))


def test_a_notebook_can_show_a_plot_without_pyplot(herd):
    assert run(herd).plot()._repr_png_().startswith(b"\x89PNG")
