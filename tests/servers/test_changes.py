import json
import math

import pytest
import trio
from walkers import Walker, listeners, walker

from fsm_actors import ActorId, Damage, open_world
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
        for event, changed, played, removed in [
            (Damage(2), {"1": {"hp": 3}}, {}, []),
            ("wave", {"1": {"animation": "Wave"}}, {"1": "Wave"}, []),
            ("wave", {}, {"1": "Wave"}, []),
            (Damage(3), {}, {"1": "Death"}, ["1"]),
        ]:
            await ref.send(event)
            await paused_world.step()
            changes = await feed.receive()
            assert (changes.changed, changes.played, changes.removed) == (changed, played, removed)
            assert await other.receive() is changes


async def test_a_stalled_reader_holds_nothing_of_actors_that_came_and_went(paused_world):
    async with paused_world.changes() as feed:
        for _ in range(20):
            ref = paused_world.spawn(walker)
            await paused_world.step()
            await ref.send(Damage(5))
        await paused_world.step()
        changes = await feed.receive()
    assert (changes.added, changes.changed, changes.removed, changes.played) == ({}, {}, [], {})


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
