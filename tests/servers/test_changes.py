import json
import math

import attrs
import pytest
import trio
from walkers import Walker, listeners, walker

from fsm_actors import ActorId, Chart, Damage, open_world
from fsm_actors.demo import arena
from fsm_actors.values.readable import readable


def apply(copy, changes):
    message = json.loads(changes.json)
    assert not message["added"].keys() & copy.keys()
    copy |= message["added"]
    for who, fields in message["changed"].items():
        copy[who] |= fields
    assert message["played"].keys() <= copy.keys()
    for who in message["removed"]:
        del copy[who]


@pytest.mark.parametrize(("joins_at", "reads_every"), [(0, 1), (200, 1), (0, 7), (50, 400)])
async def test_a_clients_copy_follows_a_battle(joins_at, reads_every):
    async with open_world(seed=1, paused=True, actors_per_task=100) as world:
        arena.setup(world, 12)
        async with world.changes():  # another client, which never reads
            await world.step(joins_at)
            copy = {}
            async with world.changes() as feed:
                while world.tick < 900:
                    if world.tick % 100 == 0:
                        arena.setup(world, 2)
                    await world.step(reads_every)
                    apply(copy, await feed.receive())
                    views = [world.view(ref.id) for ref in world.actors()]
                    assert copy == {str(view.id): readable(view) for view in views}
        assert len(copy) < world._engine.spawned


async def test_only_differences_are_sent_with_repeated_and_dying_animations(paused_world):
    ref = paused_world.spawn(walker)
    await paused_world.step()
    async with paused_world.changes() as feed, paused_world.changes() as other:
        assert (await feed.receive()).added["1"]["animation"] == "Passive"
        await other.receive()
        dead = {"state": "dead", "active": ["dead"], "animation": "Death", "hp": 0}
        for event, changed, played, removed in [
            (Damage(2), {"1": {"hp": 3}}, {}, []),
            ("wave", {"1": {"animation": "Wave"}}, {"1": "Wave"}, []),
            ("wave", {}, {"1": "Wave"}, []),
            (Damage(3), {"1": dead}, {"1": "Death"}, ["1"]),
        ]:
            await ref.send(event)
            await paused_world.step()
            changes = await feed.receive()
            assert (changes.changed, changes.played, changes.removed) == (changed, played, removed)
            assert await other.receive() is changes


@attrs.define
class Shot:
    x: float = 0
    y: float = 0
    life: float = 0.05
    load: object = 1
    secret: object = 1


def fly(me):
    me.data.x += 1


shot = Chart("shot", Shot, public=("x", "y", "load"))
shot.add_state("flying")
shot.add_state("burst", animation="Boom", final=True)
shot.add_transition("flying", after=lambda me: me.data.life, do=fly, to="burst")
shot.add_transition("flying", on="split", do=lambda me, _: me.spawn(shot, Shot(7), state="burst"))
shot.add_transition("flying", on="glint", animation="Glint")

VIEWERS = [{}, {"viewer": "eye"}, {"viewer": "eye", "radius": 20}]


async def watched(world):
    eye = world.spawn(shot, Shot(life=1e6), name="eye")
    await (world.step() if world.paused else world.wait_ticks(1))
    return eye


@pytest.mark.parametrize("viewer", VIEWERS)
@pytest.mark.parametrize("every", [1, 4])
async def test_an_actor_that_lives_between_two_items_is_shown_as_it_ended(
    viewer, every, autojump_clock
):
    async with open_world(tick_rate=20) as world:
        eye = await watched(world)
        feed = world.changes(every, **viewer)
        await feed.receive()
        world.spawn(shot, Shot(2))
        world.spawn(shot, Shot(5), state="burst")
        await eye.send("split")
        world.spawn(shot, Shot(9)).stop()  # which plays nothing
        changes = await feed.receive()
    assert [(view["x"], view["state"]) for view in changes.added.values()] == [
        (x, "burst") for x in (3, 5, 7)
    ]
    assert changes.played == dict.fromkeys(changes.added, "Boom")
    assert changes.removed == list(changes.added)


@pytest.mark.parametrize("viewer", VIEWERS)
async def test_an_animation_that_repeats_as_all_sleep_is_sent(viewer, autojump_clock):
    async with open_world() as world:
        eye = await watched(world)
        feed = world.changes(3, **viewer)
        await feed.receive()
        for _ in range(3):
            await trio.sleep(1)
            await eye.send("glint")
            with trio.fail_after(1):
                assert (await feed.receive()).played == {"1": "Glint"}


@pytest.mark.parametrize("viewer", VIEWERS)
@pytest.mark.parametrize("pauses", [False, True])
async def test_a_world_that_pauses_or_closes_tells_the_rest(viewer, pauses, autojump_clock):
    async with open_world() as world:
        eye = await watched(world)
        feed = world.changes(1000, **viewer)
        await eye.set(load=2)
        await world.wait_ticks(2)
        await eye.set(load=3)
        await eye.send("glint")
        await world.wait_ticks(2)
        if pauses:
            world.pause()
            changes = await feed.receive()
    if not pauses:
        changes = await feed.receive()
    assert (changes.added["1"]["load"], changes.played) == (3, {"1": "Glint"})


async def test_a_stalled_reader_holds_only_so_many_who_came_and_went(paused_world, monkeypatch):
    monkeypatch.setattr("fsm_actors.world.changes.MOST_PASSERS", 5)
    async with paused_world.changes() as feed:
        for x in range(20):
            paused_world.spawn(shot, Shot(x), state="burst")
            silent = paused_world.spawn(shot)
            await paused_world.step()
            silent.stop()
        await paused_world.step()
        changes = await feed.receive()
    assert [view["x"] for view in changes.added.values()] == [15, 16, 17, 18, 19]
    assert list(changes.played) == changes.removed == list(changes.added)
    assert changes.missed == json.loads(changes.json)["missed"] == 15


@pytest.mark.parametrize("field", ["load", "secret"])
async def test_equal_values_that_differ_as_json_are_sent(paused_world, field):
    eye = await watched(paused_world)
    options = {"viewer": eye, "private": ["secret"]} if field == "secret" else {}
    async with paused_world.changes(**options) as feed:
        await feed.receive()
        for value in (True, 1.0, 1, 0.0, -0.0, False, (0, 1), (0, True)):
            await eye.set(**{field: value})
            await paused_world.step()
            assert json.dumps(feed.receive_nowait().changed) == json.dumps({"1": {field: value}})


@pytest.mark.parametrize("viewer", VIEWERS)
async def test_a_field_that_a_reload_hides_leaves_the_clients_copy(paused_world, viewer):
    plain = Chart("shot", Shot, public=("x", "y"))
    plain.add_state("flying")
    await watched(paused_world)
    doomed = paused_world.spawn(shot, Shot(life=9))
    await paused_world.step()
    async with paused_world.changes(**viewer) as feed:
        await feed.receive()
        await paused_world.reload([plain])
        await paused_world.step()
        doomed.stop()
        await paused_world.step()
        changes, first = await feed.receive(), await paused_world.changes(**viewer).receive()
    assert (changes.added, changes.changed, changes.removed) == (first.added, {}, ["2"])


async def test_readers_who_join_share_the_work(paused_world):
    eye = await watched(paused_world)
    paused_world.spawn(shot, Shot(life=9))
    await paused_world.step()
    one, other = [await paused_world.changes().receive() for _ in range(2)]
    assert one is other
    await eye.set(x=1)
    await paused_world.step()
    later = await paused_world.changes().receive()
    assert (later.added["1"]["x"], later.added["2"] is one.added["2"]) == (1, True)
    one, other = [await paused_world.changes(viewer=eye).receive() for _ in range(2)]
    assert one.added["2"] is other.added["2"]


async def test_a_slower_pace_still_delivers_the_last_change_before_all_sleep(autojump_clock):
    async with open_world() as world, world.changes(every=7) as feed:
        await world.spawn(walker).send("go")
        copy, ticks = {}, []
        with trio.move_on_after(5):
            async for changes in feed:
                apply(copy, changes)
                ticks.append(changes.tick)
    assert (copy["1"]["state"], copy["1"]["x"]) == ("idle", 30)
    assert ticks[-5:] == [8, 15, 22, 29, 36]


async def test_it_ends_with_its_world_and_leaves_no_listener():
    async with open_world(paused=True) as world:
        before = listeners(world)
        async with world.changes(), world.changes(every=2):
            assert listeners(world) != before
        assert listeners(world) == before
        with pytest.raises(ValueError, match="every is 0"):
            world.changes(every=0)
        feed = world.changes()
    assert [changes.tick async for changes in feed] == [0]
    await feed.aclose()


def test_any_value_becomes_json_and_is_left_as_it_was():
    loop, numbers = [], iter([1, 2])
    loop += [loop, loop]
    value = {ActorId(7): Walker(math.nan, motto={2**60}), "loop": loop, "numbers": numbers}
    assert json.loads(json.dumps(readable(value), allow_nan=False)) == {
        "7": {"x": None, "y": 0, "hp": 5, "motto": [str(2**60)]},
        "loop": ["...", "..."],
        "numbers": str(numbers),
    }
    assert list(numbers) == [1, 2]
