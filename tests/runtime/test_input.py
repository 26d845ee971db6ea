"""Outside input, back-pressure, waiting, and stopping."""

import pytest
import trio
import trio.testing
from support import Body, Call, Note, Updating, chart_of, hooks, only, scripted

from fsm_actors import (
    ANY,
    ActorStopped,
    ChartError,
    DeadLetter,
    NoReply,
    Stopped,
    WorldClosed,
    open_world,
)

NAN = float("nan")


async def test_raised_events_come_before_the_rest_of_the_mailbox():
    chart = chart_of("a", None)
    chart.add_transition(ANY, on="*", do=lambda me, event: me.data.log.append(event))
    chart.add_transition("a", on="request", do=lambda me, _: me.raise_event("done"))
    async with open_world(paused=True) as world:
        ref = world.spawn(chart)
        ref.send_nowait("request")
        ref.send_nowait("foo")
        await world.settle()
        assert (ref.data.log, world.tick) == (["request", "done", "foo"], 0)


async def test_a_full_mailbox_refuses_or_holds_up_the_sender():
    async with open_world(paused=True, mailbox=3) as world:
        ref = world.spawn(scripted())
        await world.settle()
        for value in range(3):
            ref.send_nowait(Note(value))
        with pytest.raises(trio.WouldBlock):
            ref.send_nowait(Note("refused"))
        assert world.statistics().mailbox_depth == 3
        for value in range(3, 50):
            await ref.send(Note(value))
            assert world.statistics().mailbox_depth <= 3
        await world.settle()
        assert ref.data.log == list(range(50))


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("method", ["send", "ask"])
async def test_a_cancelled_send_was_not_accepted(full, method):
    async with open_world(paused=True, mailbox=1) as world:
        ref = world.spawn(scripted())
        with trio.CancelScope() as scope:
            if full:
                ref.send_nowait(Call(lambda me: scope.cancel()))
            else:
                scope.cancel()
            await getattr(ref, method)(Note("cancelled"))
        await world.settle()
        assert (scope.cancelled_caught, ref.data.log) == (True, [])


@pytest.mark.parametrize("paused", [False, True])
async def test_a_flood_holds_up_neither_the_clock_nor_other_actors(mock_clock, paused):
    async def flood():
        while True:
            await victim.send("noise")

    async with open_world(paused=paused, mailbox=8) as world, trio.open_nursery() as nursery:
        victim, other = world.spawn(scripted()), world.spawn(scripted(behavior=Updating))
        for _ in range(3):
            nursery.start_soon(flood)
        assert await other.ask(Call(lambda me: me.reply("here"))) == "here"
        mock_clock.jump(1)
        await (world.step(60) if paused else world.settle())
        assert other.data.log.count("~a") == 60
        assert len(world.digest()) == 32
        nursery.cancel_scope.cancel()


async def test_broadcast_reaches_each_tagged_actor_even_past_a_full_mailbox():
    async with open_world(paused=True, mailbox=1) as world:
        refs = [world.spawn(scripted(), tags=tags) for tags in (["t"], "t", [], ["u", "t"])]
        refs[0].send_nowait(Note(0))
        refs[3].stop()
        await world.broadcast(Note(1), tag="t")
        await world.settle()
        assert [ref.data.log for ref in refs] == [[0, 1], [1], [], []]


async def test_a_name_is_free_again_once_its_actor_has_stopped():
    async with open_world(paused=True) as world:
        first, friend = world.spawn(scripted(), name="king"), world.spawn(scripted())
        await world.step()
        with pytest.raises(ValueError, match="name is taken by actor 1 'king'"):
            world.spawn(scripted(), name="king")
        with pytest.raises(KeyError, match="Did you mean 'king'"):
            world["kign"]
        assert world["king"] == world[first.id] == first
        first.stop()
        await first.wait_stopped()
        assert "king" not in world
        second = world.spawn(scripted(), name="king")
        await friend.send(Call(lambda me: me.send("king", Note("hail"))))
        await world.step()
        assert (world.actors(), second.data.log) == ([friend, second], ["hail"])


async def test_ask_gets_the_reply_or_no_reply():
    chart = chart_of("a b", b={"behavior": hooks(enter=lambda me: me.reply([me.event]))})
    chart.add_transition("a", on="go", to="b")
    async with open_world(paused=True) as world:
        ref = world.spawn(chart)
        assert await ref.ask("go") == ["go"]
        with pytest.raises(NoReply, match=r"'go' got no reply"):
            await ref.ask("go")


async def test_a_postponed_ask_waits_and_each_asker_gets_its_own_answer(autojump_clock):
    async def ask(value):
        answers[value] = (await ref.ask(Note(value)), world.now)

    chart = chart_of("busy free", busy={"postpone": Note})
    chart.add_transition("busy", after=2, to="free")
    chart.add_transition("free", on=Note, do=lambda me, note: me.reply(note.value * 10))
    answers = {}
    async with open_world() as world, trio.open_nursery() as nursery:
        ref = world.spawn(chart)
        nursery.start_soon(ask, 1)
        nursery.start_soon(ask, 2)
    assert answers == {1: (10, 2), 2: (20, 2)}


async def test_wait_for_sees_the_briefest_visit():
    chart = chart_of("a flash")
    chart.add_transition("a", on="go", to="flash")
    chart.add_transition("flash", to="a", immediate=True)
    async with open_world(paused=True) as world:
        ref = world.spawn(chart)
        await ref.wait_for("a")
        for _ in range(50):
            await ref.send("go")
            await ref.wait_for("flash")
        assert ref.data.log.count("+flash") == 50
        with pytest.raises(ChartError, match="Did you mean 'flash'"):
            await ref.wait_for("flsh")


async def test_a_stopped_actor_refuses_all_but_the_state_it_stopped_in():
    async with open_world(paused=True) as world:
        ref = world.spawn(chart_of("a z."), state="z")
        await ref.wait_stopped()
        await ref.wait_for("z")
        for call in (ref.send, ref.ask, ref.wait_for):
            with pytest.raises(ActorStopped, match=r"ended \(finished\) in state 'z'"):
                await call("a")


async def test_a_stop_then_an_ask():
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted(behavior=Updating))
        ref.send_nowait(Note("before"))
        ref.stop()
        ref.stop()
        with pytest.raises(ActorStopped):
            await ref.ask(Note("after"))
        await ref.wait_stopped()
        ref.stop()
    assert ref.data.log == ["+a", "before", "-a"]


@pytest.mark.parametrize("how", ["me.stop", "close"])
async def test_stopping_wakes_every_waiter(how):
    async def refused(call, argument):
        with pytest.raises(ActorStopped):
            await call(argument)
        woken.append(argument)

    woken, records = [], []
    async with trio.open_nursery() as outside:
        async with open_world(paused=True, observer=records.append) as world:
            ref = world.spawn(scripted("a b", a={"postpone": "later"}))
            outside.start_soon(refused, ref.wait_for, "b")
            outside.start_soon(refused, ref.ask, "later")
            await trio.testing.wait_all_tasks_blocked()
            if how == "me.stop":
                ref.send_nowait(Call(lambda me: me.stop()))
                await refused(ref.ask, "queued")
    expected = ["b", "later", "queued"] if how == "me.stop" else ["b", "later"]
    assert sorted(woken) == expected
    assert [record.event for record in only(records, DeadLetter)] == expected[1:]


async def test_a_blocked_sender_learns_that_the_actor_stopped():
    async with open_world(paused=True, mailbox=1) as world:
        ref = world.spawn(scripted())
        ref.send_nowait(Call(lambda me: me.stop()))
        with pytest.raises(ActorStopped):
            await ref.send("too late")


async def test_closing_wakes_those_who_wait_for_ticks():
    async def wait():
        with pytest.raises(WorldClosed):
            await world.wait_ticks(5)

    async with trio.open_nursery() as outside, open_world(paused=True) as world:
        outside.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()


@pytest.mark.parametrize("how", ["return", "cancel", "raise"])
async def test_leaving_handles_accepted_input_then_runs_exit_hooks_once(how):
    records = []
    with trio.CancelScope() as scope:
        try:
            async with open_world(observer=records.append) as world:
                ref = world.spawn(scripted("p p/a", behavior=Updating))
                ref.send_nowait(Note("accepted"))
                if how == "cancel":
                    scope.cancel()
                    await trio.sleep_forever()
                elif how == "raise":
                    raise KeyError("the block's own")
        except KeyError:
            scope.cancel()
            await trio.lowlevel.checkpoint()
    assert scope.cancelled_caught == (how != "return")
    assert " ".join(entry for entry in ref.data.log if entry[0] != "~") == "+p +a accepted -a -p"
    assert [record.reason for record in only(records, Stopped)] == ["closed"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("tick_rate", 0),
        ("tick_rate", -60),
        ("tick_rate", NAN),
        ("tick_rate", float("inf")),
        ("max_lag", -1),
        ("actors_per_task", 0),
        ("mailbox", 1.5),
        ("wrap", (10,)),
        ("wrap", (10, NAN)),
        ("on_error", "ignore"),
        ("seed", 1.5),
        ("observer", trio.sleep),
    ],
)
async def test_a_bad_option_is_named(option, value):
    with pytest.raises((ValueError, TypeError), match=rf"{option} is .*\. (Use|Pass) "):
        async with open_world(**{option: value}):
            pass


async def test_a_refused_call_changes_nothing():
    async with open_world(paused=True) as world:
        before = world.digest()
        placed = chart_of("a", public=("x", "y"))
        for options in ({"data": Body(x=NAN)}, {"tags": [3]}, {"on_error": "no"}, {"data": 3}):
            with pytest.raises((ValueError, TypeError)):
                world.spawn(placed, name="hero", **options)
        with pytest.raises(ValueError, match="speed is 0"):
            world.speed = 0
        with pytest.raises(ValueError, match="ticks is -1"):
            await world.step(-1)
        assert world.digest() == before
        assert str(world.spawn(placed, name="hero").id) == "1"


async def test_step_needs_a_paused_world():
    async with open_world() as world:
        with pytest.raises(RuntimeError, match="pause"):
            await world.step()


async def test_a_closed_world_says_so():
    async with open_world() as world:
        ref = world.spawn(scripted())
    with pytest.raises(WorldClosed, match=r"world\.spawn was used on a closed world"):
        world.spawn(scripted())
    with pytest.raises(WorldClosed):
        await world.settle()
    with pytest.raises(ActorStopped, match="closed"):
        ref.send_nowait("x")
    await ref.wait_stopped()
    assert world.statistics().actors == 0


async def test_another_thread_is_told_the_way():
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted())
        for misuse in (lambda: ref.send_nowait("x"), ref.stop, lambda: world.spawn(scripted())):
            with pytest.raises(RuntimeError, match=r"another thread.*trio\.from_thread"):
                await trio.to_thread.run_sync(misuse)
        await trio.to_thread.run_sync(trio.from_thread.run, ref.send, Note("by the book"))
        await world.settle()
        assert ref.data.log == ["by the book"]


async def test_refs_and_the_world_are_not_for_hooks():
    async with open_world(paused=True, on_error="stop") as world:
        other = world.spawn(scripted())
        for misuse in (lambda: other.send_nowait("x"), lambda: other.data, world.actors):
            with pytest.raises(RuntimeError, match=r"inside a hook.*me\.send"):
                await world.spawn(scripted()).ask(Call(lambda me, misuse=misuse: misuse()))
        with pytest.raises(RuntimeError, match=r"world\.statistics was used inside a hook"):
            await world.spawn(scripted()).ask(Call(lambda me: world.statistics()))
        with pytest.raises(TypeError, match=r"Pass its \.id"):
            await world.spawn(scripted()).ask(Call(lambda me: me.send(other, "x")))


async def test_every_async_method_is_a_checkpoint():
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted())
        for call in (
            lambda: ref.send("x"),
            lambda: ref.wait_for("a"),
            lambda: world.broadcast("x", tag="none"),
            lambda: world.wait_ticks(0),
            lambda: world.step(0),
            world.settle,
        ):
            with trio.testing.assert_checkpoints():
                await call()


async def test_wait_for_sees_a_brief_visit_caused_early_in_a_run_of_sends():
    chart = chart_of("a flash", None)
    chart.add_transition("a", on="go", to="flash")
    chart.add_transition("flash", to="a", immediate=True)
    async with open_world(paused=True) as world:
        first, other = world.spawn(chart), world.spawn(chart)
        for _ in range(30):
            for ref in (first, other, other, other):
                await ref.send("go")
            with trio.fail_after(10):
                await first.wait_for("flash")


async def test_an_ask_that_a_reaction_answers_does_not_wait_to_be_released():
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted(a={"postpone": "*"}))
        assert await ref.ask(Call(lambda me: me.reply("status"))) == "status"


async def test_a_reply_that_nobody_waits_for_is_a_counted_dead_letter(paused_world):
    chart = chart_of("a")
    chart.add_transition("a", after=0.01, do=lambda me: me.reply("done"))
    paused_world.spawn(chart)
    await paused_world.step(2)
    assert paused_world.statistics().dead_letters == 1


async def test_a_paused_world_forgets_stopped_actors_that_nobody_can_miss(paused_world):
    chart = scripted()
    listener = paused_world.spawn(chart, name="listener")
    await paused_world.step()
    held = []
    for number in range(600):
        ref = paused_world.spawn(chart)
        if number == 0:
            await ref.send(Call(lambda me: me.send("listener", Note("last words"))))
        ref.stop()
        await ref.wait_stopped()
        held.append(
            len(list(paused_world._engine.departed)) + len(paused_world._engine.views.pending)
        )
    assert held[300] == held[-1]
    await paused_world.step()
    assert listener.data.log == ["last words"]
