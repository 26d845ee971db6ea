"""Recording and replaying, and the files that earlier releases wrote."""

import contextlib
import json
import logging
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio
import trio.testing
from random_worlds import Audit, Sabotage
from support import Body, Note, chart_of, fail, hooks, scripted

from fsm_actors import ActorStopped, NoReply, SaveError, TaskFailed, load_machine, open_world
from fsm_actors.simulation import open_replay, replay, run
from fsm_actors.simulation.scenarios import load_scenario

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.parametrize("seed", range(3))
def test_a_live_run_with_concurrent_senders_and_tasks_replays_exactly(seed, log, caplog):
    async def client(world, name):
        for _ in range(60):
            ref = rng.choice([*world.actors(), None]) or audit.spawn(world, rng)
            with contextlib.suppress(ActorStopped, NoReply, Sabotage):
                await rng.choice([ref.send, ref.ask])(audit.job(name))
            if rng.random() < 0.03:
                ref.stop()
            await trio.sleep(rng.random() / 200)

    async def live():
        options = {"seed": seed, "tick_rate": 200, "wrap": (12, 12), "on_error": "stop"}
        async with open_world(record=log, mailbox=2, **options) as world:
            async with trio.open_nursery() as nursery:
                for name in "abc":
                    nursery.start_soon(client, world, name)
            world.pause()
            await trio.testing.wait_all_tasks_blocked()
            return world.tick, world.digest()

    caplog.set_level(logging.CRITICAL, "fsm_actors")
    audit, rng = Audit(), random.Random(seed)
    ticks, digest = trio.run(live)
    again = Audit()
    again._work = fail  # no task may start
    result = replay([again.chart], log)
    assert (result.ticks, result.digest, result.divergence) == (ticks, digest, None)
    assert result.digests_checked >= 2
    assert '"task"' in log.read_text()


def test_the_command_replays_to_the_end_or_to_a_tick(herd, command):
    def summary(line):
        return json.loads(command(f"{line} --json").stdout)

    recorded = summary(f"run {herd} --set pace=3 --seed 1 --ticks 35 --record r.jsonl")
    assert summary(f"replay {herd} r.jsonl")["digest"] == recorded["digest"]
    for tick in (0, 17):
        shorter = summary(f"run {herd} --set pace=3 --seed 1 --ticks {tick}")
        assert summary(f"replay {herd} r.jsonl --until {tick}")["digest"] == shorter["digest"]
    assert "All 5 recorded digests match" in command(f"replay {herd} r.jsonl").stdout


def test_a_divergence_is_placed(herd, command):
    command(f"run {herd} --seed 1 --ticks 50 --record r.jsonl")
    changed = "me.data.x += pace * dt + (me.id == 3 and me.now > 2.2)"
    Path(herd).write_text(Path(herd).read_text().replace("me.data.x += pace * dt", changed))
    result = command(f"replay {herd} r.jsonl")
    assert result.exit_code == 1
    assert "diverged between ticks 23 and 33, in actor 3 (chart 'cow')." in result.stdout


def test_a_resumed_run_replays_without_its_save(herd):
    run(herd, seed=1, save="s.json")
    resumed = run(herd, resume="s.json", record="r.jsonl")
    Path("s.json").unlink()
    assert replay(herd, "r.jsonl").digest == resumed.digest


def test_a_log_cut_off_anywhere_replays_up_to_its_last_whole_entry(herd, log):
    run(herd, seed=1, ticks=25, record=log)
    whole = log.read_bytes()
    for size in range(whole.index(b"\n"), len(whole) - 1, 97):
        log.write_bytes(whole[:size])
        last = json.loads(whole[: size + 1].rpartition(b"\n")[0].splitlines()[-1])
        result = replay(herd, log)
        assert (result.ticks, result.cut_off, result.divergence) == (
            last.get("tick", 0),
            True,
            None,
        )


def test_a_process_that_is_killed_leaves_a_log_that_replays(log):
    line = [sys.executable, "-m", "fsm_actors", "demo", "--ticks", "900000000", "--record", log]
    with subprocess.Popen(line) as process:
        while not log.exists() or log.read_text().count("\n") < 5:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    result = replay(load_scenario(Path(__file__).parents[2] / "fsm_actors/demo/arena.py"), log)
    assert (result.cut_off, result.divergence, result.digests_checked >= 3) == (True, None, True)


def test_damage_in_the_middle_is_an_error(herd, log):
    run(herd, seed=1, record=log)
    lines = log.read_text().splitlines()
    log.write_text("\n".join([*lines[:2], lines[2][:-9], *lines[3:]]))
    with pytest.raises(SaveError, match=r"run\.jsonl, line 3: it is damaged"):
        replay(herd, log)


def test_a_crash_is_replayed_too(herd, log):
    with pytest.raises(ExceptionGroup) as live:
        run(herd, {"doom": "raise"}, seed=1, record=log)
    with pytest.raises(ExceptionGroup) as again:
        replay(herd, log)
    assert again.value.exceptions[0].__notes__ == live.value.exceptions[0].__notes__


async def test_input_that_cannot_be_recorded_is_refused(log):
    async with open_world(paused=True, record=log) as world:
        with pytest.raises(TypeError, match=r"data\.log\[0\] is a builtin"):
            world.spawn(scripted(), Body(log=[print]))
        with pytest.raises(TypeError, match=r"event\.value is a builtin"):
            await world.spawn(scripted()).send(Note(print))
        await world.step()
        digest = world.digest()
    async with open_replay([scripted()], log) as playing:
        await playing.advance()
        assert playing.world.digest() == digest


async def test_a_world_that_stops_being_plain_is_still_recorded(log, caplog):
    chart = chart_of("a", hooks(update=lambda me: me.data.log.append(print)))
    async with open_world(paused=True, record=log) as world:
        world.spawn(chart)
        await world.step(100)
    assert caplog.text.count("goes on without digests") == 1
    async with open_replay([chart], log) as playing:
        await playing.advance()
        assert len(playing.world.actors()[0].data.log) == 100


CAMP_AT_TICK_100 = {"gifts": 273, "walked": 90.5}


def test_a_version_1_save_opens():
    assert (
        run(FIXTURES / "camp.py", resume=FIXTURES / "camp-v1.json", ticks=49).values
        == CAMP_AT_TICK_100
    )


async def test_a_version_1_recording_replays():
    scenario = load_scenario(FIXTURES / "camp.py")
    async with open_replay(scenario, FIXTURES / "camp-v1.jsonl") as playing:
        await playing.advance()
        assert playing.divergence is None
        assert scenario.world_metrics(playing.world) == CAMP_AT_TICK_100


def test_a_version_1_machine_save_opens():
    fly = load_scenario(FIXTURES / "camp.py").setup.__globals__["fly"]
    machine, updates = load_machine(FIXTURES / "fly-v1.json", fly), 0
    while machine.alive:
        machine.update(0.1)
        updates += 1
    assert updates == 16


class Refused(ConnectionError):
    """The library has a class of this name too."""

    def __init__(self, status):
        super().__init__(111, "refused")
        self.status, self.socket = status, object()


@pytest.mark.parametrize("error", [Refused(503), json.JSONDecodeError("bad", "{", 1)])
async def test_a_tasks_error_replays_with_its_bases_and_attributes(log, error):
    async def work():
        raise error

    def judge(me, failed):
        found = failed.error
        kinds = [isinstance(found, kind) for kind in (ValueError, OSError)]
        me.data.log += [kinds, str(found), getattr(found, "status", 0), getattr(found, "pos", 0)]

    chart = chart_of("a", hooks(enter=lambda me: me.start_task(work)))
    chart.add_transition("a", on=TaskFailed, do=judge)
    async with open_world(paused=True, record=log) as world:
        ref = world.spawn(chart)
        await trio.testing.wait_all_tasks_blocked()
    async with open_replay([chart], log) as playing:
        await playing.advance()
        assert playing.world.actors()[0].data.log == ref.data.log != []
