"""`fsm-actors demo`, as real processes on pipes and on a terminal."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

COMMAND = [sys.executable, "-m", "fsm_actors", "demo"]
needs_pty = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")


def demo(arguments, **environment):
    return subprocess.run(
        [*COMMAND, *arguments.split()], capture_output=True, text=True, env=os.environ | environment
    )


def summary(arguments, **environment):
    result = demo(f"--json {arguments}", **environment)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def interrupt_on_terminal(arguments, cue):
    """Press Ctrl-C once `cue` is on the screen. Returns the screen and the summary."""
    controller, terminal = os.openpty()
    process = subprocess.Popen(
        [*COMMAND, "--json", *arguments.split()],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "90", "LINES": "24"},
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    with process, open(controller, "rb", buffering=0) as screen:
        try:
            shown = b""
            while cue not in shown:
                shown += screen.read(65536)
            process.send_signal(signal.SIGINT)
            try:
                while more := screen.read(65536):
                    shown += more
            except OSError:  # how Linux says that the other end has closed
                pass
            result = json.loads(process.stdout.read())
            assert process.wait() == 0
        finally:
            process.kill()
    return shown.decode(), result


def test_one_digest_per_seed_across_batching_and_hash_seeds():
    runs = [
        summary(f"--seed 5 --ticks 600 --actors-per-task {per_task}", PYTHONHASHSEED=str(per_task))
        for per_task in (1, 7, 1000)
    ]
    assert len({run["digest"] for run in runs}) == 1
    assert (runs[0]["seed"], runs[0]["ticks"]) == (5, 600)
    assert sum(runs[0]["survivors"].values()) < 40
    assert all(seconds > 0 for seconds in runs[0]["seconds_in_state"].values())
    assert summary("--seed 6 --ticks 600")["digest"] != runs[0]["digest"]


def test_the_seed_that_it_chose_gives_the_same_battle_again_also_in_real_time():
    first = summary("--ticks 31")
    assert sum(first["seconds_in_state"].values()) == pytest.approx(40 * 31 / 60, abs=0.01)
    began = time.monotonic()
    assert summary(f"--ticks 31 --realtime --seed {first['seed']}")["digest"] == first["digest"]
    assert time.monotonic() - began > 0.5


def test_by_default_it_runs_until_a_team_is_beaten_and_prints_a_plain_summary():
    result = demo("--seed 1 --actors 10")
    assert (result.returncode, result.stderr) == (0, "")
    for words in ("Survivors", "Time per state", "ticks a second", "Seed", "Digest"):
        assert words in result.stdout
    assert " 0 red" in result.stdout or " 0 blue" in result.stdout
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize("option", ["--ticks -1", "--actors 0", "--actors-per-task 0", "--seed x"])
def test_a_bad_option_is_named(option):
    result = demo(option)
    assert result.returncode == 2
    assert f"Invalid value for '{option.split()[0]}'" in result.stderr


@needs_pty
def test_a_long_run_shows_progress_and_ctrl_c_gives_a_true_summary():
    screen, result = interrupt_on_terminal("--seed 1 --ticks 900000000", b"/900000000")
    assert result["interrupted"]
    assert "Traceback" not in screen
    assert summary(f"--seed 1 --ticks {result['ticks']}")["digest"] == result["digest"]


@needs_pty
def test_realtime_draws_the_battle_and_restores_the_screen():
    screen, result = interrupt_on_terminal("--seed 1 --realtime", b"seed 1")
    assert "red 20" in screen
    assert "\x1b[?1049l" in screen
    assert result["interrupted"]
