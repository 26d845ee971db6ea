"""The digest, and what it can hold."""

import collections
import dataclasses
import enum
import threading

import pytest
import trio
from support import Body, Call, Note, chart_of, hooks, scripted

from fsm_actors import ANY, State, open_world
from fsm_actors.demo import arena

Flag = enum.Flag("Flag", ["A", "B"])
Pair = collections.namedtuple("Pair", ["a", "b"])


@dataclasses.dataclass
class Box:
    item: object


async def digest_holding(value):
    async with open_world(paused=True, seed=1) as world:
        world.spawn(chart_of("a", None), Body(log=[value]))
        await world.settle()
        return world.digest()


async def test_neither_batching_nor_the_clock_changes_records_or_digest(autojump_clock):
    async def battle(paused=True, seed=3, **options):
        records = []
        async with open_world(
            paused=paused, seed=seed, observer=records.append, **options
        ) as world:
            arena.setup(world, 24)
            await (world.step(700) if paused else world.wait_ticks(700))
            assert len(world.actors()) < 24
            return world.digest(), records

    expected = await battle()
    assert await battle(actors_per_task=7) == expected
    assert await battle(actors_per_task=1000, paused=False) == expected
    assert (await battle(seed=4))[0] != expected[0]


async def test_looking_does_not_change_the_digest():
    async def battle(look):
        async with open_world(paused=True, seed=3, observer=look and [].append) as world:
            arena.setup(world, 10)
            for _ in range(20):
                await world.step(10)
                if look:
                    world.digest()
                    world.nearby(5, at=(20, 10))
            return world.digest()

    assert await battle(True) == await battle(None)


async def test_an_actors_draws_do_not_depend_on_its_neighbours():
    chart = chart_of("a", hooks(update=lambda me: me.data.log.append(me.random.random())))

    async def draws(neighbours):
        async with open_world(paused=True, seed=1) as world:
            refs = [world.spawn(chart) for _ in range(1 + neighbours)]
            await world.step(5)
            return [ref.data.log for ref in refs]

    alone, crowd = await draws(0), await draws(3)
    assert crowd[0] == alone[0] != crowd[1]


async def test_the_digest_sees_all_that_decides_the_future():
    class Remembering(State):
        __slots__ = ("__dict__", "slot")

        def enter(self, me):
            self.slot, self.entry = remembered.pop(), remembered.pop()

    def visit(key):
        return lambda me: (me.schedule(Note(), 0, "k"), me.cancel("k"), me.change_state(key))

    async def digest_after(*events, ticks=0, memory=(0, 0)):
        remembered[:] = memory
        async with open_world(paused=True, seed=1) as world:
            ref = world.spawn(chart, name="n")
            for event in events:
                await ref.send(Call(event) if callable(event) else event)
            await world.step(ticks)
            return world.digest()

    remembered = []
    chart = scripted(
        "top top/a top/p p/h p/b p/c",
        top={"behavior": Remembering, "postpone": "held"},
        h={"history": "deep"},
    )
    chart.add_transition(ANY, on="cool", cooldown=5)
    digests = [
        await digest_after(),
        await digest_after(ticks=1),
        await digest_after(memory=(0, 1)),
        await digest_after(memory=(1, 0)),
        await digest_after(Note(1)),
        await digest_after("held"),
        await digest_after("cool"),
        await digest_after(visit("b")),
        await digest_after(visit("b"), visit("a")),
        await digest_after(visit("b"), visit("a"), visit("a"), visit("a")),
        await digest_after(visit("c"), visit("b"), visit("a"), visit("c")),
        await digest_after(lambda me: me.random.random()),
        await digest_after(lambda me: me.schedule("cool", 1)),
        await digest_after(lambda me: me.schedule("cool", 2)),
        await digest_after(lambda me: me.send("n", "x")),
        await digest_after(lambda me: me.watch("n")),
        await digest_after(lambda me: me.watch("n"), ticks=1),
        await digest_after(lambda me: me.play("x")),
        await digest_after(lambda me: me.start_task(trio.sleep_forever)),
        await digest_after(lambda me: me.finish()),
        await digest_after(lambda me: me.spawn(chart_of("z.")), ticks=1),
    ]
    assert len(set(digests)) == len(digests)
    assert await digest_after("ignored") == digests[0]


async def test_different_plain_values_have_different_digests():
    values = [
        *(None, True, 1, 1.0, "1", b"1", 1j, 2**70, 2**70 + 1, 10**5000, 0.0, -0.0),
        *(float("nan"), float("inf"), "\ud800", [1], (1,), {1}, frozenset({1}), ["list", [1]]),
        *({1: 2, 3: 4}, {3: 4, 1: 2}, collections.deque([1]), collections.Counter([1])),
        *(Flag.A, Flag.A | Flag.B, Flag(0), Note(1), Box(1), Box(2), Pair(1, 2), (1, 2)),
    ]
    assert len({await digest_holding(value) for value in values}) == len(values)


async def test_the_order_of_a_set_does_not_matter():
    assert list({0, 8}) != list({8, 0})
    assert await digest_holding({0, 8}) == await digest_holding({8, 0})


async def test_anything_else_runs_but_its_field_is_named():
    with pytest.raises(TypeError, match=r"actor 1 .*data\.log\[0\]\['a key'\]\.item is a lock"):
        await digest_holding({"a key": Box(threading.Lock())})
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match=r"data\.log\[0\].* contains itself"):
        await digest_holding(loop)


async def test_a_state_attribute_that_is_not_plain_is_named():
    class Holding(State):
        def enter(self, me):
            self.callback = print

    async with open_world(paused=True) as world:
        world.spawn(chart_of("idle", Holding))
        await world.settle()
        with pytest.raises(TypeError, match=r"states\.idle\.attributes\.callback is a builtin"):
            world.digest()


async def test_the_digest_needs_a_settled_world():
    async with open_world(paused=True) as world:
        world.spawn(scripted())
        with pytest.raises(RuntimeError, match="settle"):
            world.digest()


async def test_waiters_wake_between_ticks_even_while_the_clock_is_behind(mock_clock):
    chart = scripted("a b", behavior=hooks(update=lambda me: me.data.log.append(0)))
    chart.add_transition("a", after=0.1, to="b")
    async with open_world() as world:
        refs = [world.spawn(chart) for _ in range(10)]
        mock_clock.jump(10)
        for wait, tick in [(lambda: refs[0].wait_for("b"), 6), (lambda: world.wait_ticks(4), 10)]:
            await wait()
            assert {len(ref.data.log) for ref in refs} == {tick} == {world.tick}
            assert len(world.digest()) == 32


async def test_the_digest_of_a_sleeping_world_is_that_of_the_present_tick(autojump_clock):
    async def digest(paused):
        async with open_world(seed=1, paused=paused) as world:
            world.spawn(scripted())
            await (world.step(60) if paused else trio.sleep(1))
            return world.digest()

    assert await digest(paused=False) == await digest(paused=True)
