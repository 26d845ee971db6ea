"""The plugin as users meet it: in a pytest process of its own."""

import pytest
import trio
from support import chart_of

USERS_TESTS = """
import pytest, trio
from fsm_actors import Chart, State

class Busy(State):
    def update(self, me, dt): pass

guard = Chart("guard")
guard.add_state("idle", postpone="later")
guard.add_state("busy", Busy)
guard.add_state("unreached")
guard.add_transition("idle", on="work", to="busy")
guard.add_transition("idle", on="crash", do=lambda me, event: 1 / 0)

pytestmark = [pytest.mark.trio, pytest.mark.world(idle_seconds=0.1, idle_ticks=300)]

async def test_fails(paused_world):
    paused_world.spawn(guard, name="bystander")
    ref = paused_world.spawn(guard, name="hero")
    await ref.send("work")
    await paused_world.step(3)
    assert ref.state == "idle"

async def test_crashes(autojump_world):
    await autojump_world.spawn(guard, name="clumsy").send("crash")
    await trio.sleep(1)

async def test_waits_in_a_paused_world(paused_world):
    await paused_world.spawn(guard).wait_for("busy")

async def test_waits_on_a_sleeper(autojump_world):
    await autojump_world.spawn(guard).ask("later")

async def test_waits_on_a_frozen_clock(paused_world, mock_clock):
    await trio.sleep(1)

async def test_waits_while_the_world_spins(autojump_world):
    ref = autojump_world.spawn(guard)
    await ref.send("work")
    await ref.wait_stopped()

async def test_patient(autojump_world):
    import time
    await autojump_world.spawn(guard).send("work")
    await autojump_world.wait_ticks(700)
    await trio.sleep(12)
    autojump_world.pause()
    await trio.to_thread.run_sync(time.sleep, 0.4)

async def test_real_sleep(paused_world):
    await trio.sleep(0.4)
"""


@pytest.mark.slow
def test_what_failing_and_stuck_tests_print(pytester):
    pytester.makepyfile(USERS_TESTS)
    result = pytester.runpytest_subprocess("--world-seed=42", "--chart-coverage", timeout=60)
    result.assert_outcomes(passed=2, failed=6)
    result.stdout.fnmatch_lines(
        [
            "*_ test_fails _*",
            "Seed 42. Run it again with --world-seed=42.",
            "Last records of actor 2:",
            "  tick 0     hero #2  'idle' -> 'busy' on 'work'",
            "*_ test_crashes _*",
            "*clumsy #1  Crashed(ZeroDivisionError*",
            "*_ test_waits_in_a_paused_world _*",
            "*Deadlock: every task has been waiting*",
            "*The world is paused*",
            "*Waiting for actor 1 (chart 'guard'), which is in 'idle', to reach 'busy'.",
            "*_ test_waits_on_a_sleeper _*",
            "*to stop postponing 'later'.",
            "*_ test_waits_on_a_frozen_clock _*",
            "*Deadlock: every task*",
            "*_ test_waits_while_the_world_spins _*",
            "*Deadlock: the world has run 300 ticks*",
            "*= chart coverage =*",
            "guard: 4 of 5 states and rows reached",
            "  never: state 'unreached'",
        ]
    )
    result.stdout.no_fnmatch_line("*bystander #*")
    result.stdout.no_fnmatch_line("*ActorStopped*")


def test_a_misspelling_fails_the_test_unless_it_is_meant(pytester):
    pytester.makepyfile("""
        import pytest
        from fsm_actors import Chart

        thing = Chart("thing")
        thing.add_state("idle")

        async def test_tag(paused_world):
            paused_world.spawn(thing, tags=["bolt"])
            assert paused_world.count(tag="boat") == 0

        async def test_state(paused_world):
            paused_world.spawn(thing)
            assert paused_world.count("idel") == 0

        async def test_it_comes_later(paused_world):
            await test_tag(paused_world)
            paused_world.spawn(thing, tags=["boat"])

        @pytest.mark.filterwarnings("ignore:No actor has had the tag 'boat'")
        async def test_filtered(paused_world):
            await test_tag(paused_world)
    """)
    result = pytester.runpytest_subprocess(timeout=60)
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["FAILED *::test_tag*", "FAILED *::test_state*"])


def test_both_worlds_need_an_async_test_and_no_settings(pytester):
    pytester.makepyfile("""
        async def test_paused(paused_world):
            await paused_world.step()

        async def test_autojump(autojump_world):
            await autojump_world.wait_ticks(36_000)

        def test_plain(paused_world): pass
        def test_plain_too(autojump_world): pass
    """)
    result = pytester.runpytest_subprocess(timeout=60)
    result.assert_outcomes(passed=2, errors=2)
    result.stdout.fnmatch_lines(["A world needs an async test*"] * 2)


@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
@pytest.mark.slow
def test_another_plugins_auto_mode_gets_advice_that_works(pytester, plugin):
    pytester.makepyfile(f"""
        import pytest

        async def test_paused(paused_world):
            await paused_world.step()

        @pytest.mark.trio
        async def test_autojump(autojump_world):
            await autojump_world.wait_ticks(3)

        @pytest.mark.{plugin}
        async def test_without_a_world(recorder): pass
    """)
    result = pytester.runpytest_subprocess("-o", f"{plugin}_mode=auto", timeout=60)
    assert result.parseoutcomes()["errors"] >= 2
    assert "failed" not in result.parseoutcomes()
    result.stdout.fnmatch_lines([f'*has taken this test. Set {plugin}_mode = "strict"*'] * 2)
    assert pytester.runpytest_subprocess("-o", f"{plugin}_mode=strict", timeout=60).ret == 0


@pytest.mark.slow
def test_chart_coverage_adds_up_over_xdists_workers(pytester):
    pytester.makepyfile("""
        import os
        from fsm_actors import Chart, StateMachine

        def test_a_way_for_each_worker():
            fork = Chart("fork")
            fork.add_state("start")
            for way in ("gw0", "gw1", "neither"):
                fork.add_state(way)
                fork.add_transition("start", on=way, to=way)
            machine = StateMachine(fork)
            machine.start()
            machine.send(os.environ["PYTEST_XDIST_WORKER"])
    """)
    result = pytester.runpytest_subprocess("--chart-coverage", "-n2", "--dist=each", timeout=60)
    result.stdout.fnmatch_lines(["fork: 5 of 7 states and rows reached", "*state 'neither'"])


async def test_an_hour_passes_without_being_waited_for(autojump_world, recorder):
    chart = chart_of("a b", None)
    chart.add_transition("a", after=60, to="b")
    chart.add_transition("b", after=60, to="a")
    autojump_world.spawn(chart)
    await trio.sleep(3600)
    await autojump_world.settle()
    assert (autojump_world.now, len(recorder.states)) == (3600, 61)


SEEN = []


@pytest.mark.world(seed=7, tick_rate=10, observer=SEEN.append)
async def test_the_mark_sets_options(autojump_world, autojump_clock, world_seed, recorder):
    autojump_world.spawn(chart_of("a"))
    autojump_clock.jump(1)
    await autojump_world.settle()
    assert (autojump_world.seed, world_seed, autojump_world.tick) == (7, 7, 10)
    assert SEEN == recorder.records != []
