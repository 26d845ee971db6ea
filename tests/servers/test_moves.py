import itertools
from pathlib import Path

import attrs
import pytest
import trio
from databases import execute

from fsm_actors import (
    ANY,
    RESUME,
    ActorStopped,
    Chart,
    DeadLetter,
    Down,
    Restart,
    Spawned,
    State,
    Stopped,
    TaskFailed,
    WorldBusy,
    WorldClosed,
    open_worlds,
)
from fsm_actors.maps import Grid


@attrs.define
class Hero:
    x: int = 0
    y: int = 0
    heard: list = attrs.Factory(list)
    friend: object = None


@attrs.frozen
class Tell:
    who: object
    word: str


class Noted(State):
    def enter(self, me):
        me.data.heard.append(f"enter {me.state}")

    def exit(self, me):
        me.data.heard.append(f"exit {me.state}")


def hear(me, word):
    me.data.heard.append(word if isinstance(word, str) else type(word).__name__)


def answer(me, word):
    hear(me, word)
    me.send(me.sender, "pong")


hero = Chart("hero", Hero, public=["x", "y"])
hero.add_state("idle")
hero.add_state("casting", Noted, postpone=["later"])
hero.add_state("stunned")
hero.add_transition("idle", on="cast", to="casting")
hero.add_transition("casting", after=2, to="idle")
hero.add_transition("casting", every=0.75, do=lambda me: hear(me, "pulse"))
hero.add_transition("casting", on="stun", to="stunned", suspend=True)
hero.add_transition("stunned", after=1, to=RESUME)
hero.add_transition(ANY, on="remind", do=lambda me, _: me.schedule("bell", 1.25))
hero.add_transition(ANY, on="shout", do=hear, cooldown=1.5)
hero.add_transition(ANY, on=["later", "bell", "pong", Down, TaskFailed], do=hear)
hero.add_transition(ANY, on="ping", do=answer)
hero.add_transition(ANY, on=Tell, do=lambda me, tell: me.send(tell.who, tell.word))
hero.add_transition(ANY, on="greet", do=lambda me, _: me.send(me.data.friend, "pong"))
hero.add_transition(ANY, on="watch", do=lambda me, _: me.watch(me.data.friend))
hero.add_transition(ANY, on="wait", do=lambda me, _: me.start_task(trio.sleep_forever))
hero.add_transition(ANY, on="crash", do=lambda me, _: 1 / 0)


def setup(world, name):
    world.spawn(hero, name=f"host of {name}")


def rooms(**options):
    return open_worlds(setup, **{"charts": [hero], "paused": True, "tick_rate": 10} | options)


@pytest.mark.parametrize("ticks_there", [0, 3, 10**7 + 1])
@pytest.mark.parametrize("moment", [0, 4, 9, 17, 28])
async def test_a_move_changes_nothing_about_when_things_happen(moment, ticks_there):
    script = {
        0: ["cast", "later", "shout"],
        2: ["remind"],
        7: ["stun"],
        14: ["shout"],
        15: ["shout"],
    }

    async def story(moves):
        async with rooms() as worlds, worlds.use("a") as world, worlds.use("b") as there:
            await (world.step(10**6) if ticks_there == 3 else there.step(ticks_there))
            ann, past = world.spawn(hero, name="ann"), []
            for tick in range(40):
                for event in script.get(tick, ()):
                    await ann.send(event)
                if moves and tick == moment:
                    ann, world = await worlds.move(ann, to="b"), there
                await world.step()
                past.append((ann.state, *ann.data.heard))
            return past

    assert await story(moves=True) == (stayed := await story(moves=False))
    assert {"later", "bell", "pulse", "exit casting"} < set(stayed[-1])


async def test_waiting_mail_comes_along_and_late_mail_is_a_dead_letter():
    records = []
    async with rooms(observer=records.append) as worlds, worlds.use("a") as world:
        ann, host = world.spawn(hero, name="ann", tags=["player"]), world["host of a"]
        await ann.send(Tell(host.id, "bell"))
        await host.send(Tell("ann", "ping"))
        moved = await worlds.move(ann, to="b")
        assert (ann.alive, moved.data.heard, worlds["b"].actors("player")) == (
            False,
            ["ping"],
            [moved],
        )
        assert [type(record) for record in records[-2:]] == [Spawned, Stopped]
        assert records[-1].reason == "moved"
        with pytest.raises(ActorStopped, match="moved"):
            await ann.send("ping")
        await host.send(Tell(ann.id, "bell"))
        await world.step(), await worlds["b"].step()
        assert (host.data.heard, worlds["b"]["host of b"].data.heard) == (["bell"], [])
        assert [r.event for r in records if type(r) is DeadLetter] == ["bell", "pong"]


async def test_an_id_reaches_no_stranger_and_works_again_at_home():
    async with rooms() as worlds, worlds.use("a") as a, worlds.use("b") as b, worlds.use("c") as c:
        ann = a.spawn(hero, Hero(friend=a["host of a"].id))
        for name, world in zip("bca", (b, c, a), strict=True):
            ann = await worlds.move(ann, to=name)
            await ann.send("greet")
            await world.step()
            assert world[f"host of {name}"].data.heard == ["pong"] * (name == "a")
        await ann.set(friend=ann.id)
        ann = await worlds.move(ann, to="b")
        assert ann.data.friend == ann.id


async def test_watches_and_tasks_end_with_a_word():
    async with rooms() as worlds, worlds.use("a") as world:
        host = world["host of a"]
        ann = world.spawn(hero, Hero(friend=host.id))
        await host.set(friend=ann.id)
        await world.broadcast("watch")
        await ann.send("wait")
        await world.step()
        ann = await worlds.move(ann, to="b")
        await world.step()
        assert (host.data.heard, ann.data.heard) == (["Down"], ["Down", "TaskFailed"])


async def test_a_move_that_does_not_fit_changes_nothing(store):
    maps = {"a": Grid(9, 9), "b": Grid(3, 1, blocked=[(1, 0)], capacity=1)}
    async with (
        rooms(store=store, world_options=lambda name: {"space": maps[name]}) as worlds,
        worlds.use("a") as world,
        worlds.use("b") as there,
    ):
        ann = world.spawn(hero, Hero(x=8, y=8), name="ann", on_error=Restart())
        twin = world.spawn(hero, name="host of b")
        await world.step()
        digests = world.digest(), there.digest()
        for ref, to, fields, error, words in [
            (ann, "b", None, ValueError, "outside the map"),
            (ann, "b", {"x": 1, "y": 0}, ValueError, "is a wall"),
            (ann, "b", {"x": 0, "y": 0}, ValueError, "is full"),
            (ann, "b", {"x": 2, "y": 0, "friend": print}, TypeError, "not a plain value"),
            (ann, "b", {"z": 0}, AttributeError, "no field 'z'"),
            (ann, "a", None, ValueError, "already"),
            (twin, "b", {"x": 2}, ValueError, "name is taken"),
            ("ann", "b", None, TypeError, "not a ref"),
        ]:
            with pytest.raises(error, match=words):
                await worlds.move(ref, to=to, fields=fields)
            assert (world.digest(), there.digest()) == digests
        ann = await worlds.move(ann, to="b", fields={"x": 2, "y": 0})
        await ann.send("crash")
        await there.step()
        assert [view.name for view in there.nearby(0.5, at=(2, 0))] == ["ann"]


async def test_both_worlds_recover_as_they_were_after_a_move(store):
    async with rooms(store=store) as worlds, worlds.use("a") as a, worlds.use("b") as b:
        ann = a.spawn(hero, Hero(friend=a["host of a"].id), name="ann")
        for event in ("cast", "later", "watch", "wait", "remind"):
            await ann.send(event)
        await a.step(3)
        await a["host of a"].send(Tell("ann", "ping"))
        await worlds.move(ann, to="b")
        digests = [a.digest(), b.digest()]
        execute(store, "DELETE FROM fsm_actors_leases")
    async with rooms(store=store) as worlds, worlds.use("a") as a, worlds.use("b") as b:
        assert [a.digest(), b.digest()] == digests


@pytest.mark.parametrize("lost", "ab")
async def test_a_move_with_a_world_that_was_taken_over_is_undone_in_both(store, lost):
    async with rooms(store=store) as worlds:
        async with worlds.use("a") as world, worlds.use("b"):
            execute(store, f"DELETE FROM fsm_actors_leases WHERE world = '{lost}'")
            with pytest.raises(WorldClosed):
                await worlds.move(world["host of a"], to="b")
        await worlds.close("a"), await worlds.close("b")
        async with worlds.use("a") as a, worlds.use("b") as b:
            assert ("host of a" in a, "host of a" in b) == (True, False)


async def test_an_actor_whose_arrival_ends_the_other_world_stays(store):
    async with rooms(store=store) as worlds, worlds.use("a") as world:
        ann = world.spawn(hero, name="ann")
        await world["host of a"].send(Tell("ann", "crash"))
        with pytest.raises(WorldClosed, match="stays"):
            await worlds.move(ann, to="b")
        await worlds.close("b")
        async with worlds.use("b") as there:
            assert (ann.alive, "ann" in there) == (True, False)


async def test_a_move_needs_both_worlds_in_one_process_and_one_store(store):
    async with rooms(store=store) as ours, rooms(store=store) as theirs, theirs.use("b"):
        async with ours.use("a") as world:
            with pytest.raises(WorldBusy):
                await ours.move(world["host of a"], to="b")
            with pytest.raises(ValueError, match="none of these worlds"):
                await theirs.move(world["host of a"], to="b")


@pytest.mark.parametrize("movers", ["ann", "bob", "ann bob", "bob ann"])
async def test_the_manuals_way_to_hand_over_an_item_holds_whoever_moves_whenever(movers):
    page = (Path(__file__).parents[2] / "docs" / "stores.md").read_text("utf-8")
    code = page.split("```python\n")[2].partition("```")[0]
    exec(code, names := {"__name__": __name__, "attrs": attrs, "Chart": Chart})
    trader, bag, owners = names["trader"], names["Bag"], set()
    for moments in itertools.product(range(-1, 3), repeat=len(movers.split())):
        async with rooms() as worlds, worlds.use("a") as a, worlds.use("b") as b:
            refs = {"bob": a.spawn(trader)}
            refs["ann"] = a.spawn(trader, bag(["sword"], receiver=refs["bob"].id))
            for tick in range(-1, 5):
                if tick == 0:
                    await refs["ann"].send("give")
                for name, moment in zip(movers.split(), moments, strict=True):
                    if moment == tick:
                        refs[name] = await worlds.move(refs[name], to="b")
                await a.step(), await b.step()
            [owner] = [name for name, ref in refs.items() for _ in ref.data.items]
            owners.add(owner)
    assert owners == {"ann", "bob"}
