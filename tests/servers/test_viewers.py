"""`world.changes(viewer=...)`."""

import json
import math
import random

import attrs
import numpy as np
import pytest
import trio
from test_asyncio import on_asyncio
from test_changes import apply
from walkers import listeners

import fsm_actors.asyncio
from fsm_actors import ANY, ActorStopped, Chart, Restart, open_world, open_worlds
from fsm_actors.maps import Grid, Network
from fsm_actors.values.readable import readable

HALLS = Grid.from_text(
    """
    ...#....
    ...#....
    ........
    .#...#..
    ........
    """
)


@attrs.define
class Spy:
    x: float = 0
    y: float = 0
    node: object = "a"
    secrets: list = attrs.Factory(list)
    state: str = "a field with a view's name"


@attrs.frozen
class Jump:
    x: int
    y: int


def jump(me, to):
    me.data.x, me.data.y = to.x, to.y


def spy_chart(*public):
    chart = Chart("spy", Spy, public=public)
    chart.add_state("lurking")
    chart.add_state("dead", final=True, animation="Death")
    chart.add_transition(ANY, on=Jump, do=jump)
    chart.add_transition(ANY, on="learn", do=lambda me, _: me.data.secrets.append([me.now]))
    chart.add_transition(ANY, on="forget", do=lambda me, _: me.data.secrets[0].clear())
    chart.add_transition(ANY, on="wave", animation="Wave")
    chart.add_transition(ANY, on="crash", do=lambda me, _: 1 / 0)
    chart.add_transition(ANY, on="die", to="dead")
    return chart


spy = spy_chart("x", "y")


async def waiting_in(feed):
    """Needs a clock that jumps."""
    with trio.move_on_after(1):
        return await feed.receive()


@pytest.mark.parametrize("reads_every", [1, 5])
@pytest.mark.parametrize(("radius", "sight"), [(3, False), (4, True), (None, True), (None, False)])
async def test_a_clients_copy_is_what_its_viewer_perceives(
    radius, sight, reads_every, autojump_clock
):
    chance, cells, copy, sizes = random.Random(1), HALLS.open_cells(), {}, set()
    async with open_world(space=HALLS, paused=True) as world:
        viewer = world.spawn(spy)
        options = {"viewer": viewer, "radius": radius, "sight": sight, "private": ["secrets"]}
        async with world.changes(**options) as feed:
            for tick in range(150):
                world.spawn(spy, Spy(*chance.choice(cells)))
                for ref in chance.sample(world.actors(), k=min(4, world.count())):
                    events = [Jump(*chance.choice(cells)), "learn", "wave"]
                    await ref.send(chance.choice(events if ref == viewer else [*events, "die"]))
                await world.step()
                if tick % reads_every == 0:
                    if changes := await waiting_in(feed):
                        apply(copy, changes)
                    eye = world.view(viewer.id)
                    expected = {
                        str(view.id): readable(view)
                        for view in (world.view(ref.id) for ref in world.actors())
                        if math.dist((eye.x, eye.y), (view.x, view.y)) <= (radius or 99)
                        and (not sight or HALLS.can_see(eye, view))
                    }
                    expected[str(viewer.id)]["secrets"] = viewer.data.secrets
                    assert copy == expected
                    sizes.add(len(copy))
    assert len(sizes) > 3


async def test_nothing_that_happens_out_of_sight_makes_any_difference(autojump_clock):
    async def feed_while(hidden_events):
        async with open_world(space=HALLS, tick_rate=10) as world, trio.open_nursery() as nursery:
            viewer, friend, hidden = (world.spawn(spy, Spy(x, 0)) for x in (0, 1, 4))
            await world.wait_ticks(1)

            async def act():
                for tick in range(40):
                    if tick in hidden_events:
                        await hidden.send(hidden_events[tick])
                    if tick in (7, 20):
                        await friend.send("wave")
                    await world.wait_ticks(1)
                viewer.stop()

            nursery.start_soon(act)
            return [c.json async for c in world.changes(4, viewer=viewer, sight=True)]

    quiet = await feed_while({})
    assert [json.loads(item)["tick"] for item in quiet] == [1, 12, 24, 44]
    assert await feed_while({2: "wave", 6: Jump(5, 1), 14: "learn", 19: "wave", 30: "die"}) == quiet


async def test_a_door_that_closes_hides_who_is_behind_it():
    doorman = spy.copy("doorman")
    doorman.add_transition(ANY, on="shut", do=lambda me, _: me.set_blocked((1, 0), True))
    async with open_world(space=Grid(3, 1), paused=True) as world:
        viewer, other = world.spawn(spy), world.spawn(doorman, Spy(2, 0))
        await world.step()
        async with world.changes(viewer=viewer, sight=True) as feed:
            await feed.receive()
            await other.send("shut")
            await world.step()
            assert (await feed.receive()).removed == ["2"]


async def test_a_death_is_shown_only_if_it_was_seen(autojump_clock):
    async with open_world(space=HALLS, paused=True) as world:
        viewer, here, behind, far = (world.spawn(spy) for _ in range(4))
        await world.step()
        async with world.changes(viewer=viewer, radius=4, sight=True) as feed:
            await feed.receive()
            await behind.send(Jump(4, 0))
            await far.send(Jump(2, 4))
            for ref in (here, behind, far):
                await ref.send("die")
            await world.step()
            changes = await feed.receive()
    assert (changes.removed, changes.played) == (["2", "3", "4"], {"2": "Death"})


async def test_private_fields_reach_one_feed_even_when_changed_in_place_as_all_sleep(
    autojump_clock,
):
    async with open_world() as world:
        ann, _ = world.spawn(spy), world.spawn(spy, name="bob")
        await world.wait_ticks(1)
        feeds = [world.changes(3, viewer=who, private=["secrets"]) for who in (ann.id, "bob")]
        feeds.append(world.changes(3))
        firsts = [(await feed.receive()).added for feed in feeds]
        assert [[who for who in f if "secrets" in f[who]] for f in firsts] == [["1"], ["2"], []]
        await trio.sleep(5)
        await ann.send("learn")
        learnt = await feeds[0].receive()
        await trio.sleep(5)
        await ann.send("forget")
        assert (await waiting_in(feeds[0])).changed == {"1": {"secrets": [[]]}}
        assert learnt.changed == {"1": {"secrets": [[pytest.approx(5, abs=0.1)]]}}
        assert [await waiting_in(feed) for feed in feeds] == [None] * 3
        assert world._engine.next_needed_tick() is None


async def test_a_feed_outlives_a_restart_and_ends_with_its_viewer(caplog):
    async with open_world(paused=True, on_error=Restart()) as world:
        before = listeners(world)
        viewer, _ = world.spawn(spy), world.spawn(spy)
        await viewer.send("learn")
        await world.step()
        feed = world.changes(viewer=viewer, radius=1, private=["secrets"])
        await feed.receive()
        await viewer.send("crash")
        await world.step()
        assert (await feed.receive()).changed == {"1": {"secrets": []}}
        await viewer.send("die")
        await world.step()
        [last] = [changes async for changes in feed]
        assert (last.removed, last.played) == (["1", "2"], {"1": "Death"})
        assert listeners(world) == before
        with pytest.raises(ActorStopped):
            world.changes(viewer=viewer)


async def test_a_feed_ends_when_its_viewer_moves_to_another_stored_world(tmp_path):
    async with (
        open_worlds(store=tmp_path / "rooms.db", charts=[spy]) as worlds,
        worlds.use("here") as here,
        worlds.use("there") as there,
    ):
        viewer = here.spawn(spy, Spy(secrets=["a"]))
        await here.wait_ticks(1)
        feed = here.changes(2, viewer=viewer, private=["secrets"])
        await feed.receive()
        viewer = await worlds.move(viewer, to="there")
        assert [changes.removed async for changes in feed] == [["1"]]
        await there.wait_ticks(1)
        async with there.changes(viewer=viewer, private=["secrets"]) as feed:
            assert (await feed.receive()).added["1"]["secrets"] == ["a"]


async def test_a_feed_that_opens_during_a_tick_begins_at_its_end(paused_world):
    learner = spy.copy("learner")
    learner.add_transition(ANY, every=1 / 60, do=lambda me: me.data.secrets.append(0))
    viewer = paused_world.spawn(learner)
    await paused_world.step()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(paused_world.step)
        while not paused_world._engine.busy:
            await trio.lowlevel.checkpoint()
        async with paused_world.changes(viewer=viewer, private=["secrets"]) as feed:
            first = await feed.receive()
    assert (first.tick, first.added["1"]["secrets"]) == (2, [0, 0])


@pytest.mark.parametrize(
    ("options", "seen"),
    [({"radius": 0}, "a"), ({"radius": 2}, "abc"), ({"sight": True}, "ab")],
)
async def test_on_a_network_the_radius_counts_edges(options, seen):
    async with open_world(
        space=Network(list(zip("abc", "bcd", strict=True))), paused=True
    ) as world:
        refs = [world.spawn(spy_chart("node").copy(node), Spy(node=node)) for node in "abcd"]
        await world.step()
        async with world.changes(viewer=refs[0], **options) as feed:
            assert "".join(v["node"] for v in (await feed.receive()).added.values()) == seen
            for ref in refs[1:]:
                await ref.send("die")
            await world.step()
            if seen != "a":
                assert len((await feed.receive()).played) == len(seen) - 1


async def test_the_radius_goes_round_a_torus_and_an_array_may_be_public():
    def frozen(*numbers):
        (array := np.array(numbers)).setflags(write=False)
        return array

    async with open_world(wrap=(10, 10), paused=True) as world:
        chart = spy_chart("x", "y", "node")
        viewer, near, _ = (world.spawn(chart, Spy(x, 0, frozen(1, 2))) for x in (0, 9, 5))
        await world.step()
        async with world.changes(viewer=viewer, radius=2) as feed, world.changes() as whole:
            assert list((await feed.receive()).added) == ["1", "2"]
            await whole.receive()
            await near.set(node=frozen(1, 3))
            await world.step()
            for each in (feed, whole):
                assert (await each.receive()).changed == {"2": {"node": [1, 3]}}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"viewer": None, "radius": 1}, TypeError, "Pass viewer"),
        ({"viewer": None, "private": ["secrets"]}, TypeError, "Pass viewer"),
        ({"viewer": "anne"}, KeyError, "'ann'"),
        ({"viewer": 1}, TypeError, "does not name an actor"),
        ({"viewer": "nowhere", "radius": 1}, ValueError, "no place to look from"),
        ({"radius": -1}, ValueError, "radius is -1"),
        ({"radius": math.nan}, ValueError, "radius is nan"),
        ({"sight": True}, ValueError, "needs a map"),
        ({"sight": 5}, TypeError, "radius for how far"),
        ({"private": "secrets"}, TypeError, "list of names"),
        ({"private": ["secret"]}, AttributeError, "'secrets'"),
        ({"private": [3]}, AttributeError, "private names 3"),
        ({"private": ["x"]}, ValueError, "shows to everyone"),
        ({"private": ["state"]}, ValueError, "every view has"),
        ({"every": 0}, ValueError, "every is 0"),
    ],
)
async def test_bad_arguments_are_explained(paused_world, options, error, words):
    paused_world.spawn(spy, name="ann")
    paused_world.spawn(spy_chart().copy("ghost"), name="nowhere")
    before = listeners(paused_world)
    with pytest.raises(error, match=words):
        paused_world.changes(**{"viewer": "ann"} | options)
    assert listeners(paused_world) == before


async def test_a_viewer_from_another_world_is_refused(paused_world):
    paused_world.spawn(spy)
    async with open_world() as other:
        with pytest.raises(ValueError, match="another world"):
            paused_world.changes(viewer=other.spawn(spy))


@on_asyncio
async def test_it_works_on_asyncio():
    async with fsm_actors.asyncio.open_world(space=HALLS, paused=True) as world:
        viewer, _ = await world.spawn(spy), await world.spawn(spy, Spy(4, 0))
        await world.step()
        async with world.changes(viewer=viewer, radius=9, sight=True, private=["secrets"]) as feed:
            assert [view["secrets"] for view in (await anext(feed)).added.values()] == [[]]
            viewer.stop()
            await world.step()
            assert [changes.removed async for changes in feed] == [["1"]]
