"""A sweep that is ended by a signal or a full disk loses no finished run."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from fsm_actors.simulation import sweep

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


def start(line, prelude=""):
    code = f"import os, resource, signal\n{prelude}\nfrom fsm_actors.cli import main\nmain()"
    command = [sys.executable, "-c", code, "sweep", "held.py", "--out=out.csv", *line.split()]
    pipe = subprocess.PIPE
    return psutil.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def start_and_hold(prelude=""):
    Path("hold").touch()
    process = start("--seeds 5 --workers 2", prelude)
    while not (Path("began3").exists() and Path("began4").exists()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return process


def table():
    with open("out.csv") as file:
        return [(int(row["seed"]), row["error"]) for row in csv.DictReader(file)]


def resumed(seeds):
    with ThreadPoolExecutor(1) as thread:
        result = sweep("held.py", seeds=seeds, out="out.csv", executor=thread)
    assert table() == [(seed, "") for seed in range(seeds)]
    return result.resumed


@pytest.mark.parametrize(
    ("name", "send"), [("SIGTERM", os.kill), ("SIGTERM", os.killpg), ("SIGHUP", os.killpg)]
)
def test_other_signals_act_as_ctrl_c(name, send):
    process = start_and_hold("signal.signal(signal.SIGHUP, signal.SIG_DFL)")
    send(process.pid, getattr(signal, name))
    errors = process.communicate()[1]
    assert errors == "Interrupted. The same command carries on; out.csv has any rows.\n"
    assert process.returncode == 130
    assert table() == [(0, ""), (1, ""), (2, "")]
    Path("hold").unlink()
    assert resumed(5) == 3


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
    try:
        process.communicate(timeout=30)  # The workers hold its pipes for as long as they live.
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert len(children) >= 2


def limit_files_to(size):
    return f"resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def test_a_full_disk_under_the_progress_file_costs_no_earlier_row():
    assert resumed(12) == 0
    process = start("--seeds 13 --workers 1", limit_files_to(600))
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
