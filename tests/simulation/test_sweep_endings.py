"""A sweep that is ended by a signal or a full disk loses no finished run."""

import csv
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from fsm_actors.simulation import sweep

pytestmark = pytest.mark.slow

resource = pytest.importorskip("resource")

# Runs from seed 3 on wait for as long as the file `hold` is there.
HELD = """
import os, pathlib, time
def setup(world):
    if world.seed >= 3:
        pathlib.Path(f"began{world.seed}").touch()
        while os.path.exists("hold"):
            time.sleep(0.01)
default_ticks = 1
"""


@pytest.fixture(autouse=True)
def held(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("held.py").write_text(HELD)


COMMAND = "from fsm_actors.cli import main; main()"
FUNCTION = """
from fsm_actors.simulation import sweep
try:
    sweep("held.py", seeds=5, workers=2, out="out.csv")
except KeyboardInterrupt:
    raise SystemExit(3)
"""
ADVICE = "Interrupted. The same command carries on; out.csv has any rows.\n"
ENDINGS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def start(line, prelude="", program=COMMAND):
    code = (
        "import resource, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"signal.signal(signal.SIGHUP, signal.SIG_DFL)\n{prelude}\n{program}"
    )
    command = [sys.executable, "-c", code, "sweep", "held.py", "--out=out.csv", *line.split()]
    pipe = subprocess.PIPE
    return psutil.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def wait_for(process, *files):
    while not all(map(os.path.exists, files)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def start_and_hold(prelude="", program=COMMAND):
    Path("hold").touch()
    process = start("--seeds 5 --workers 2", prelude, program)
    wait_for(process, "began3", "began4")
    return process


def errors_of(process):
    """Workers hold its pipes for as long as they live, so this fails if one is left behind."""
    try:
        return process.communicate(timeout=30)[1]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


def table():
    with open("out.csv") as file:
        return [(int(row["seed"]), row["error"]) for row in csv.DictReader(file)]


def resumed(seeds):
    with ThreadPoolExecutor(1) as thread:
        result = sweep("held.py", seeds=seeds, out="out.csv", executor=thread)
    assert table() == [(seed, "") for seed in range(seeds)]
    return result.resumed


@pytest.mark.parametrize("number", ENDINGS)
def test_a_signal_ends_the_command_with_the_finished_rows(number):
    process = start_and_hold()
    os.killpg(process.pid, number)
    assert (errors_of(process), process.returncode) == (ADVICE, 128 + number)
    assert table() == [(0, ""), (1, ""), (2, "")]
    Path("hold").unlink()
    assert resumed(5) == 3


@pytest.mark.parametrize("number", ENDINGS)
def test_the_function_writes_its_rows_before_the_signal_has_its_usual_effect(number):
    process = start_and_hold(program=FUNCTION)
    process.send_signal(number)
    assert errors_of(process) == ""
    assert process.returncode == (3 if number == signal.SIGINT else -number)
    assert table() == [(0, ""), (1, ""), (2, "")]


@pytest.mark.parametrize("seed", range(6))
def test_signals_at_any_moment_even_as_the_workers_start(seed):
    process = start("--seeds 2000 --workers 2")
    wait_for(process, "out.csv.progress")
    time.sleep(random.Random(seed).uniform(0, 0.2) + seed**2 / 25)
    for _ in range(2):  # A wrapper such as `uv run` sends on what the terminal has sent already.
        os.killpg(process.pid, ENDINGS[seed % 3])
    assert errors_of(process) == ADVICE
    noted = Path("out.csv.progress").read_text().splitlines()[1:]
    rows = table() if noted else []
    assert [error for _, error in rows] == [""] * len(noted)
    # Each worker may have begun one run that it did not finish.
    assert len(list(Path().glob("began*"))) <= len([run for run, _ in rows if run >= 3]) + 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_that_an_executor_forks_during_a_sweep_can_still_be_terminated():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        sweep("held.py", seeds=1, executor=pool)
        with pytest.raises(BrokenExecutor):
            pool.submit(signal.raise_signal, signal.SIGTERM).result()


def test_a_sweep_under_nohup_goes_on():
    process = start_and_hold("signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    os.killpg(process.pid, signal.SIGHUP)
    Path("hold").unlink()
    assert (process.communicate()[1], process.returncode, len(table())) == ("", 0, 5)


def test_ctrl_c_keeps_the_runs_that_have_finished_but_are_not_yet_noted():
    def interrupt(done, total):
        if done == 1:
            thread.submit(int).result()  # after all the runs
            signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(1) as thread, pytest.raises(KeyboardInterrupt):
        sweep("held.py", seeds=3, out="out.csv", executor=thread, progress=interrupt)
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert resumed(4) == 3


def test_workers_end_with_their_parent_even_where_its_id_stays_as_on_windows(monkeypatch):
    Path("sitecustomize.py").write_text("import os\nos.getppid = lambda first=os.getppid(): first")
    monkeypatch.setenv("PYTHONPATH", os.getcwd(), prepend=os.pathsep)
    process = start_and_hold()
    children = process.children()
    process.kill()
    errors_of(process)
    assert len(children) >= 2


def limit_files_to(size):
    return f"resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def test_a_full_disk_under_the_progress_file_costs_no_earlier_row():
    assert resumed(12) == 0
    process = start("--seeds 13 --workers 1", limit_files_to(1200))
    errors = process.communicate()[1]
    assert errors.startswith("Error: out.csv.progress: File too large.\nOnce it can be written")
    assert (process.returncode, len(table())) == (1, 12)
    *whole, cut = Path("out.csv.progress").read_text().strip().splitlines()
    assert not cut.endswith("]")
    assert resumed(13) == len(whole) > 0


def test_a_full_disk_under_the_table_keeps_the_runs():
    # Each run has columns of its own, which makes the table the larger file.
    Path("held.py").write_text(
        HELD + "def world_metrics(world): return {f'{world.seed}.{n}': 1 for n in range(20)}"
    )
    process = start("--seeds 30 --workers 1", limit_files_to(16_000))
    assert process.communicate()[1].startswith("Error: out.csv: File too large.\nOnce it can")
    assert resumed(30) == 30


def test_a_full_disk_under_the_plot_costs_no_other_output():
    import matplotlib.font_manager  # noqa: F401  (writes its cache, which the limit would cut)

    process = start("--seeds 2 --workers 1 --json --plot means.png", limit_files_to(2000))
    output, errors = process.communicate()
    assert errors == "Error: means.png: File too large.\n"
    assert len(json.loads(output)["rows"]) == len(table()) == 2
