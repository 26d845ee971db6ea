"""Observers and subscriptions."""

import pytest
import trio
from support import Call, chart_of, hooks, scripted

from fsm_actors import (
    Cause,
    Changed,
    Damage,
    Emitted,
    Lagged,
    Played,
    Record,
    Spawned,
    Stopped,
    Unhandled,
    open_world,
)

COUNTER = chart_of("a", hooks(update=lambda me: me.emit(round(me.now))))


async def test_the_observer_gets_every_record_with_its_tick_and_actor():
    chart = chart_of("a z.", None, z={"animation": "Death"})
    chart.add_transition("a", after=0.05, to="z")
    records = []
    async with open_world(paused=True, observer=records.append) as world:
        ref = world.spawn(chart, name="n")
        await world.step(1)
        await ref.send(Damage())
        await world.step(5)
    assert records == [
        Spawned("test", "n", actor=ref.id),
        Changed(None, "a", Cause.START, (), ("a",), actor=ref.id),
        Unhandled(Damage(), tick=1, actor=ref.id),
        Changed("a", "z", Cause.TIMER, ("a",), ("z",), tick=3, actor=ref.id),
        Played("Death", tick=3, actor=ref.id),
        Stopped("finished", tick=3, actor=ref.id),
    ]


async def test_records_come_by_id_in_a_tick_and_in_order_of_input_between_ticks():
    async with open_world(paused=True) as world, world.subscribe(Emitted) as records:
        refs = [world.spawn(scripted(behavior=hooks(update=lambda me: me.emit(0)))) for _ in "abcd"]
        order = [refs[index] for index in (2, 0, 3, 0, 1)]
        for _ in range(10):
            for ref in order:
                await ref.send(Call(lambda me: me.emit(0)))
            await world.step()
            assert [records.receive_nowait().actor for _ in range(9)] == [
                ref.id for ref in order + refs
            ]


async def test_no_record_is_made_while_nobody_listens(monkeypatch):
    made = []
    for kind in (Changed, Emitted, Spawned, Stopped):
        monkeypatch.setattr(kind, "__init__", lambda *args, **kwargs: made.append(args))
    async with open_world(paused=True) as world:
        async with world.subscribe():
            pass
        world.spawn(COUNTER)
        await world.step(3)
    assert made == []


async def test_a_slow_reader_gets_lagged_and_holds_up_nothing():
    async def read_all():
        async for record in quick:
            everything.append(record.value)

    everything = []
    async with trio.open_nursery() as outside, open_world(paused=True, tick_rate=1) as world:
        slow, quick = world.subscribe(Emitted, buffer=3), world.subscribe(Emitted, buffer=10)
        outside.start_soon(read_all)
        ref = world.spawn(COUNTER)
        await world.step(100)
    assert everything == list(range(1, 101))
    assert [record async for record in slow] == [
        Lagged(97, tick=1),
        *(Emitted(tick, tick=tick, actor=ref.id) for tick in (98, 99, 100)),
    ]


async def test_a_closed_subscription_is_closed():
    async with open_world(paused=True) as world:
        async with world.subscribe(Record) as records:
            with pytest.raises(trio.WouldBlock):
                records.receive_nowait()
        with pytest.raises(trio.ClosedResourceError):
            await records.receive()
        with pytest.raises(TypeError, match="not a kind of record"):
            world.subscribe(Damage)


async def test_an_observer_may_use_refs():
    def observer(record):
        if isinstance(record, Spawned):
            world[record.actor].stop()

    async with open_world(paused=True, observer=observer) as world:
        ref = world.spawn(scripted())
        await ref.wait_stopped()
        assert not ref.alive


async def test_emitted_and_replied_values_stay_as_they_were(paused_world, recorder):
    def grow(me):
        me.data.log.append(0)
        me.emit(me.data.log)
        me.emit(handle)
        me.reply(me.data.log)

    handle = object()
    ref = paused_world.spawn(scripted())
    replies = [await ref.ask(Call(grow)) for _ in range(2)]
    assert replies == [[0], [0, 0]]
    assert recorder.emitted == [[0], handle, [0, 0], handle]
