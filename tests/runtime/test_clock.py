"""Tasks, ticks and sleep."""

import pytest
import trio
from support import Body, Call, Note, Updating, chart_of, hooks, log, only, scripted

from fsm_actors import ANY, Changed, State, StateMachine, open_world


class LogDt(State):
    def update(self, me, dt):
        me.data.log.append(dt)


@pytest.mark.parametrize(("per_task", "tasks"), [(1, 10), (4, 3), (1000, 1)])
async def test_each_task_serves_up_to_n_actors_and_ends_with_them(per_task, tasks):
    serving = set()
    chart = chart_of("a", hooks(update=lambda me: serving.add(trio.lowlevel.current_task())))
    async with open_world(paused=True, actors_per_task=per_task) as world:
        refs = [world.spawn(chart) for _ in range(10)]
        await world.step(2)
        assert len(serving) == world.statistics().tasks == tasks
        nursery = next(iter(serving)).parent_nursery
        for ref in refs:
            ref.stop()
        await world.settle()
        assert not nursery.child_tasks


@pytest.mark.parametrize("behavior", [LogDt, None])
async def test_a_jump_of_three_seconds_is_180_ticks(mock_clock, behavior):
    async with open_world() as world:
        ref = world.spawn(chart_of("a", behavior))
        mock_clock.jump(3)
        await world.settle()
        assert (world.tick, world.now) == (180, 3)
        assert ref.data.log == ([1 / 60] * 180 if behavior else [])


async def test_slow_ticks_do_not_make_the_clock_drift(autojump_clock):
    class Slow(LogDt):
        def update(self, me, dt):
            super().update(me, dt)
            autojump_clock.jump(0.02)

    async with open_world(tick_rate=20) as world:
        ref = world.spawn(chart_of("a", Slow))
        await trio.sleep(10)
        await world.settle()
        assert ref.data.log == [0.05] * 200


async def test_no_actor_is_ever_a_tick_ahead(mock_clock):
    times = []
    chart = chart_of("a", hooks(update=lambda me: times.append(me.now)))
    async with open_world() as world:
        for _ in range(5):
            world.spawn(chart)
        mock_clock.jump(1)
        await world.settle()
    assert times == [tick / 60 for tick in range(1, 61) for _ in range(5)]


async def test_catching_up_lets_input_and_waiters_in_between(mock_clock):
    async with open_world() as world:
        ref = world.spawn(scripted(behavior=LogDt))
        mock_clock.jump(100)
        await world.wait_ticks(5)
        assert world.tick == 5
        assert await ref.ask(Call(lambda me: me.reply(me.now))) == 5 / 60
        assert world.statistics().lag > 99


@pytest.mark.parametrize("behavior", [LogDt, None])
async def test_max_lag_lets_go_of_older_ticks_and_counts_them(mock_clock, behavior):
    async with open_world(max_lag=0.5) as world:
        world.spawn(chart_of("a", behavior))
        mock_clock.jump(3)
        await world.settle()
        assert (world.tick, world.statistics().dropped_ticks) == (30, 150)
        mock_clock.jump(0.25)
        await world.settle()
        assert (world.tick, world.statistics().dropped_ticks) == (45, 150)


@pytest.mark.parametrize("behavior", [LogDt, None])
async def test_pause_resume_and_speed(autojump_clock, behavior):
    async def tick_after(seconds):
        await trio.sleep(seconds)
        await world.settle()
        return world.tick

    async with open_world(tick_rate=10) as world:
        ref = world.spawn(chart_of("a", behavior))
        assert await tick_after(1) == 10
        world.pause()
        assert await tick_after(5) == 10
        await world.step(3)
        world.resume()
        assert await tick_after(1) == 23
        world.speed = 4
        assert await tick_after(1) == 63
        assert set(ref.data.log) <= {0.1}


async def test_step_settles_first():
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted(behavior=Updating))
        ref.send_nowait(Note("input"))
        await world.step()
        assert ref.data.log == ["+a", "input", "~a"]
        await world.step(0)
        assert world.tick == 1


async def test_steps_from_two_tasks_add_up():
    async with open_world(paused=True) as world:
        world.spawn(chart_of("a", LogDt))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(world.step, 3)
            nursery.start_soon(world.step, 4)
        assert world.tick == 7


async def test_step_is_cancelled_only_between_ticks():
    chart = chart_of(
        "a", hooks(update=lambda me: (log("~")(me), me.now >= 0.05 and scope.cancel()))
    )
    async with open_world(paused=True) as world:
        refs = [world.spawn(chart) for _ in range(20)]
        with trio.CancelScope() as scope:
            await world.step(1000)
        assert 3 <= world.tick <= 4
        assert {len(ref.data.log) for ref in refs} == {world.tick}
        digest = world.digest()
        await world.settle()
        assert world.digest() == digest


async def test_a_sleeping_actor_gets_no_tick_until_a_timer_or_mail_is_due():
    asked = []
    chart = scripted("a b")
    chart.add_transition("a", after=1, to="b")
    chart.add_transition(ANY, when=lambda me: asked.append(me.now), to="a", immediate=True)
    async with open_world(paused=True) as world:
        world.spawn(chart_of("a", LogDt))
        ref = world.spawn(chart)
        await world.step(59)
        assert (asked, ref.state, world.statistics().awake) == ([0], "a", 1)
        await world.step(600)
        assert (set(asked), ref.state) == ({0, 1}, "b")


async def test_a_year_of_sleep_passes_at_once(autojump_clock):
    year = 365 * 24 * 3600
    chart = chart_of("a b")
    chart.add_transition("a", after=year, to="b")
    async with open_world() as world:
        ref = world.spawn(chart)
        await trio.sleep(100)
        assert world.tick == 6000
        await ref.wait_for("b")
        assert world.tick == year * 60


async def test_input_at_the_instant_of_a_tick_always_follows_it(autojump_clock):
    async with open_world() as world:
        ref = world.spawn(scripted(behavior=LogDt))
        for second in range(1, 20):
            await trio.sleep_until(second)
            assert await ref.ask(Call(lambda me: me.reply(me.now))) == second


async def test_input_accepted_before_a_stall_is_handled_before_its_ticks(mock_clock):
    async with open_world() as world:
        ref = world.spawn(scripted(behavior=LogDt))
        await world.settle()
        ref.send_nowait(Note("first"))
        mock_clock.jump(1)
        await world.settle()
        assert ref.data.log[0] == "first"


@pytest.mark.parametrize("rate", [49, 60])
async def test_a_sleeping_actor_agrees_with_a_machine_alone(rate):
    chart = chart_of("a b c d", hooks(enter=lambda me: me.schedule("ping", 0.35)))
    chart.add_transition("a", after=(0.1, 0.9), to={"b": 1, "c": 2, "d": 1})
    chart.add_transition("b", after=0.3, when=lambda me: me.random.random() < 0.2, to="a")
    chart.add_transition("c", after=0.4, when=lambda me: me.data.hp > 0, to="a", immediate=True)
    chart.add_transition("d", on="ping", to="a")
    alone, together = [], []
    machine = StateMachine(chart, Body(), seed=5, observer=alone.append)
    machine.start()
    for _ in range(3000):
        machine.update(1 / rate)
    async with open_world(seed=5, paused=True, tick_rate=rate, observer=together.append) as world:
        world.spawn(chart)
        await world.step(3000)
    paths = [[(r.tick, r.target) for r in only(records, Changed)] for records in (alone, together)]
    assert paths[0] == paths[1]
    assert len(paths[0]) > 80


@pytest.mark.parametrize("pause", [True, False])
@pytest.mark.parametrize("checkpoints", range(4))
async def test_pausing_or_leaving_at_the_instant_of_a_tick_follows_it(
    autojump_clock, pause, checkpoints
):
    for _ in range(8):
        async with open_world(tick_rate=4) as world:
            ref = world.spawn(chart_of("a", LogDt))
            await trio.sleep(1)
            for _ in range(checkpoints):
                await trio.lowlevel.checkpoint()
            if pause:
                world.pause()
                assert world.tick == 4
                await trio.sleep(5)
        assert len(ref.data.log) == world.tick == 4


async def test_a_backlog_outlasts_a_pause(mock_clock):
    async with open_world() as world:
        world.spawn(chart_of("a", LogDt))
        await world.settle()
        mock_clock.jump(3)
        world.pause()
        await world.settle()
        assert world.tick == 1
        mock_clock.jump(100)
        world.resume()
        await world.settle()
        assert world.tick == 180


async def test_the_clock_goes_on_from_a_step_during_which_it_was_resumed(autojump_clock):
    async with open_world(paused=True) as world:
        world.spawn(chart_of("a", LogDt))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(world.step, 300)
            await world.wait_ticks(5)
            world.resume()
        await trio.sleep(1)
        await world.settle()
        assert world.tick == 360


async def test_settle_does_not_wait_for_ticks_that_were_let_go(mock_clock):
    overloaded = chart_of("a", hooks(update=lambda me: mock_clock.jump(0.02)))
    async with open_world(max_lag=0.05) as world:
        world.spawn(overloaded)
        mock_clock.jump(10)
        await world.settle()
        assert world.tick <= 3


async def test_a_world_that_lags_is_saved_at_the_next_tick_boundary(autojump_clock, tmp_path):
    async with open_world() as world:
        world.spawn(chart_of("a", hooks(update=lambda me: autojump_clock.jump(1 / 20))))
        await world.wait_ticks(100)
        assert world.statistics().lag > 3
        await world.save(tmp_path / "s")
        assert world.tick <= 101
