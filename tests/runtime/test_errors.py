"""What a failing hook does to its actor, its askers and its world."""

import pytest
import trio
import trio.testing
from support import Body, Call, Note, Traced, chart_of, fail, hooks, log, only, scripted

from fsm_actors import ActorStopped, Crashed, Damage, Restart, Stopped, WorldClosed, open_world

CRASH = Call(fail)


@pytest.mark.parametrize("waiting_in", ["sleep", "wait_for", "ask", "step", "nothing"])
async def test_a_failing_hook_ends_the_world_in_one_group_with_a_note(waiting_in):
    chart = chart_of("idle other")
    chart.add_transition("idle", on=Damage, do=fail)
    with pytest.raises(ExceptionGroup) as caught:
        async with open_world(paused=True) as world:
            bystander, ref = world.spawn(chart), world.spawn(chart, name="orc")
            await world.step(7)
            if waiting_in == "ask":
                await ref.ask(Damage(2))
            ref.send_nowait(Damage(2))
            if waiting_in == "sleep":
                await trio.sleep_forever()
            elif waiting_in == "wait_for":
                await ref.wait_for("other")
            elif waiting_in == "step":
                await world.step(5)
    (error,) = caught.value.exceptions
    assert isinstance(error, ZeroDivisionError)
    assert error.__notes__ == [
        "Raised in `do` of state 'idle', handling event Damage(amount=2), "
        "by actor 2 'orc' (chart 'test'), at tick 7."
    ]
    assert bystander.data.log == ref.data.log == ["+idle", "-idle"]


@pytest.mark.parametrize("per_task", [1, 10])
async def test_all_the_failures_of_a_tick_come_out_in_order(per_task):
    with pytest.raises(ExceptionGroup) as caught:
        async with open_world(paused=True, actors_per_task=per_task) as world:
            for _ in range(3):
                world.spawn(chart_of("a", hooks(update=fail)))
            await world.step(5)
    notes = [error.__notes__[0] for error in caught.value.exceptions]
    assert [note.split("by ")[1][:7] for note in notes] == ["actor 1", "actor 2", "actor 3"]


async def test_an_exit_hook_that_fails_at_the_close_is_not_lost_even_when_cancelled():
    with pytest.RaisesGroup(ZeroDivisionError), trio.CancelScope() as scope:
        async with open_world() as world:
            world.spawn(chart_of("a", hooks(exit=fail)))
            scope.cancel()
            await trio.sleep_forever()


@pytest.mark.parametrize("on_error", ["raise", "stop", Restart()])
async def test_only_the_ask_that_caused_an_error_gets_it(on_error):
    async def ask(turn, event):
        for _ in range(turn):
            await trio.lowlevel.checkpoint()
        try:
            results[turn] = await ref.ask(event)
        except Exception as error:
            results[turn] = type(error)

    results = {}
    reply = Call(lambda me: me.reply("fine"))
    async with trio.open_nursery() as outside:
        try:
            async with open_world(paused=True, on_error=on_error) as world:
                ref = world.spawn(scripted())
                for turn, event in enumerate([reply, CRASH, reply]):
                    outside.start_soon(ask, turn, event)
                await trio.testing.wait_all_tasks_blocked()
        except* ZeroDivisionError:
            assert on_error == "raise"
    last = "fine" if isinstance(on_error, Restart) else ActorStopped
    assert results == {0: "fine", 1: ZeroDivisionError, 2: last}


async def test_an_ask_does_not_get_the_error_of_a_postponed_event_that_it_released():
    chart = chart_of("busy free", busy={"postpone": "bomb"})
    chart.add_transition("busy", on="go", to="free", do=lambda me, _: me.reply("left"))
    chart.add_transition("free", on="bomb", do=fail)
    async with open_world(paused=True, on_error="stop") as world:
        ref = world.spawn(chart)
        await ref.send("bomb")
        assert await ref.ask("go") == "left"
        assert not ref.alive


@pytest.mark.parametrize("hook", ["when", "exit", "do", "enter"])
async def test_stop_confines_a_failure_and_leaves_no_timer(hook, caplog):
    chart = chart_of(
        "a b",
        a={"behavior": hooks(exit=fail if hook == "exit" else None)},
        b={"behavior": hooks(enter=fail if hook == "enter" else None)},
    )
    chart.add_transition("a", on="go", to="b", **({hook: fail} if hook in ("when", "do") else {}))
    chart.add_transition(["a", "b"], after=1, do=log("timer"))
    records = []
    calm = chart_of("a", None)
    calm.add_transition("a", after=1, do=log("timer"))
    async with open_world(paused=True, observer=records.append, actors_per_task=2) as world:
        ref, bystander = world.spawn(chart, on_error="stop"), world.spawn(calm)
        await ref.send("go")
        await world.step(120)
        assert (ref.alive, ref.data.log, bystander.data.log) == (False, [], ["timer"])
        assert f"`{hook}`" in only(records, Crashed)[0].error.__notes__[0]
        assert only(records, Stopped) == [Stopped("crashed", actor=ref.id)]
        assert "ZeroDivisionError: boom" in caplog.text


async def test_a_restart_begins_from_the_spawn_data_and_keeps_the_id_and_the_mail():
    chart = scripted("a b", behavior=Traced, b={"postpone": "held"})
    chart.add_transition("a", on="held", do=log("held"))
    async with open_world(paused=True, on_error=Restart(2, within=10)) as world:
        ref = world.spawn(chart, Body(log=["spawned"]), name="phoenix")
        for _ in range(2):
            for event in (Note("lost"), Call(lambda me: me.change_state("b")), "held", CRASH):
                ref.send_nowait(event)
            ref.send_nowait(Note("waiting"))
            await world.settle()
            assert ref.data.log == ["spawned", "+a", "held", "waiting"]
        assert (world["phoenix"].id, world.statistics().restarts) == (ref.id, 2)


async def test_too_many_restarts_within_the_window_stop_the_actor():
    async with open_world(paused=True, tick_rate=1, on_error=Restart(1, within=10)) as world:
        ref = world.spawn(scripted())
        alive = []
        for seconds in (0, 10, 9):
            await world.step(seconds)
            await ref.send(CRASH)
            await world.settle()
            alive.append(ref.alive)
        assert alive == [True, True, False]


async def test_an_actor_that_cannot_start_gives_up():
    async with open_world(paused=True, on_error=Restart(1500)) as world:
        await world.spawn(chart_of("a", hooks(enter=fail))).wait_stopped()
        assert (world.statistics().crashes, world.statistics().restarts) == (1501, 1500)


async def test_an_actor_that_fails_while_stopping_is_not_restarted():
    async with open_world(paused=True, on_error=Restart()) as world:
        ref = world.spawn(chart_of("a", hooks(exit=fail)))
        ref.stop()
        await world.settle()
        assert (ref.alive, world.statistics().restarts) == (False, 0)


async def test_cancellation_is_never_a_crash(autojump_clock):
    records = []
    chart = chart_of("a", hooks(enter=lambda me: me.start_task(trio.sleep_forever), update=id))
    with trio.move_on_after(1) as scope:
        async with open_world(on_error=Restart(), observer=records.append) as world:
            world.spawn(chart)
            await trio.sleep_forever()
    assert scope.cancelled_caught
    assert (only(records, Crashed), world.statistics().restarts) == ([], 0)


def test_an_interrupt_in_a_hook_comes_out_bare_after_the_exit_hooks():
    def interrupt(me):
        raise KeyboardInterrupt

    async def main():
        async with open_world(paused=True, on_error=Restart()) as world:
            world.spawn(chart_of("a", hooks(update=interrupt, exit=lambda me: exits.append(1))))
            world.spawn(chart_of("a", hooks(exit=lambda me: exits.append(2))))
            await world.step()

    exits = []
    with pytest.raises(KeyboardInterrupt):
        trio.run(main)
    assert exits == [1, 2]


async def test_a_failing_observer_ends_the_world():
    with pytest.RaisesGroup(pytest.RaisesExc(ZeroDivisionError, match="observer")):
        async with open_world(on_error="stop", observer=fail) as world:
            world.spawn(scripted())
            await trio.sleep_forever()


@pytest.mark.parametrize("arguments", [(-1, 1), (1, 0), (1.5, 1), (1, float("nan"))])
def test_a_bad_restart_policy(arguments):
    with pytest.raises(ValueError, match=r"(max_restarts|within) is"):
        Restart(*arguments)


async def test_a_bad_public_value_is_blamed_on_the_event_that_set_it():
    async def teleport():
        with pytest.raises(ValueError, match=r"(?s)position.*handling event 'teleport'"):
            await ref.ask("teleport")

    chart = chart_of("busy free", public=("x", "y"), busy={"postpone": "teleport"})
    chart.add_transition("busy", on="go", to="free", do=lambda me, _: me.reply("left"))
    chart.add_transition("free", on="teleport", do=lambda me, _: setattr(me.data, "x", None))
    async with open_world(paused=True, on_error="stop") as world, trio.open_nursery() as nursery:
        ref = world.spawn(chart)
        nursery.start_soon(teleport)
        await trio.testing.wait_all_tasks_blocked()
        assert await ref.ask("go") == "left"


@pytest.mark.parametrize("failing", ["update", "input"])
async def test_a_task_outside_the_block_is_told_the_hooks_error_and_never_hangs(
    autojump_clock, nursery, failing
):
    async def hold(task_status):
        with pytest.RaisesGroup(ZeroDivisionError):
            async with open_world(paused=True) as world:
                task_status.started(world)
                await trio.sleep_forever()

    world = await nursery.start(hold)
    world.spawn(chart_of("a", hooks(**{"update" if failing == "update" else "enter": fail})))
    for call in (world.step, world.settle):
        with trio.fail_after(1), pytest.raises(WorldClosed, match="ended by ZeroDiv") as caught:
            await call()
        assert isinstance(caught.value.__cause__, ZeroDivisionError)
