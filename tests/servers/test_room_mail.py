"""Mail between rooms, and rooms that keep open."""

import asyncio

import attrs
import pytest
import trio
from databases import execute

import fsm_actors.asyncio
from fsm_actors import ANY, ActorId, Chart, DeadLetter, load_chart, open_world, open_worlds
from fsm_actors.rooms.database import Database


@attrs.define
class Desk:
    heard: list = attrs.Factory(list)


@attrs.frozen
class Post:
    room: object
    to: object
    event: object


@attrs.frozen
class Score:
    points: object


def post(me, letter):
    me.send(letter.to, letter.event, room=letter.room)
    me.reply("sent")


def hear(me, score):
    me.data.heard.append(score.points)


clerk = Chart("clerk", Desk)
clerk.add_state("in")
clerk.add_state("out", final=True)
clerk.add_transition(ANY, on=Post, do=post)
clerk.add_transition(ANY, on=Score, do=hear)
clerk.add_transition(ANY, on="leave", to="out")


def setup(world, name):
    world.spawn(clerk, name="clerk", tags=["match"] * name.startswith("match"))


def rooms(store, setup=setup, **options):
    return open_worlds(setup, store=store, **{"charts": [clerk], "paused": True} | options)


async def send(worlds, *points, origin="a", room="board", to="clerk"):
    async with worlds.use(origin) as world:
        for each in points:
            await world["clerk"].ask(Post(room, to, Score(each)))


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.02)


async def heard(worlds, count, room="board"):
    await until(lambda: room in worlds and len(worlds[room]["clerk"].data.heard) >= count)
    await worlds[room].flush()
    return worlds[room]["clerk"].data.heard


@pytest.fixture(params=["memory", "stored"])
def anywhere(request, tmp_path):
    return None if request.param == "memory" else tmp_path / "rooms.db"


async def test_it_opens_its_room_and_keeps_its_order(anywhere, autojump_clock):
    async with rooms(anywhere) as worlds:
        await send(worlds, *range(30))
        assert await heard(worlds, 30) == list(range(30))


async def test_a_name_that_nobody_has_makes_a_dead_letter(anywhere, autojump_clock):
    records = []
    async with rooms(anywhere, observer=records.append) as worlds:
        await send(worlds, 1, to="nobody")
        await send(worlds, 2)
        assert await heard(worlds, 1) == [2]
    assert [(r.event, r.to) for r in records if type(r) is DeadLetter] == [(Score(1), "nobody")]


async def test_an_id_in_it_reaches_no_stranger_and_works_again_at_home(anywhere, autojump_clock):
    async with rooms(anywhere) as worlds:
        await send(worlds, ActorId(1))
        [foreign] = await heard(worlds, 1)
        assert foreign not in worlds["board"]
        await send(worlds, foreign, origin="board", room="a")
        assert await heard(worlds, 1, "a") == [ActorId(1)]


async def test_it_reaches_another_server_and_outlasts_both(store):
    async with rooms(store) as one, rooms(store) as two, two.use("board"):
        await send(one, 1, 2)
        assert await heard(two, 2) == [1, 2]
        assert "board" not in one
    async with rooms(store, limit=1) as one:  # which cannot deliver it
        await send(one, 3)
        execute(store, "DELETE FROM fsm_actors_leases")
    async with rooms(store) as two:
        assert await heard(two, 3) == [1, 2, 3]
    assert execute(store, "SELECT * FROM fsm_actors_mail") == []


async def test_a_commit_that_only_seemed_to_fail_sends_nothing_twice(store, monkeypatch):
    commit, failed = Database.commit, set()

    def commit_and_fail_once(database, writes):
        commit(database, writes)
        news = {(w.lease, w.row.number) for w in writes if w.letters or w.delivered} - failed
        if news:
            failed.update(news)
            raise OSError("The answer was lost.")

    monkeypatch.setattr(Database, "commit", commit_and_fail_once)
    async with rooms(store) as worlds:
        await send(worlds, 1, 2)
        await until(lambda: not execute(store, "SELECT * FROM fsm_actors_mail"))
        assert (await heard(worlds, 2), len(failed) > 2) == ([1, 2], True)


async def test_mail_that_ends_its_room_or_cannot_be_read_waits_for_new_code(store, caplog):
    broken = Chart("clerk", Desk)
    broken.add_state("in")
    broken.add_transition(ANY, on=Score, do=lambda me, _: 1 / 0)
    secret = attrs.make_class("Secret", [], frozen=True)
    async with rooms(store, limit=1) as worlds:
        await send(worlds, 1, secret(), 3)
    async with open_worlds(store=store, charts=[clerk]) as tool:  # It has no `setup`.
        await trio.sleep(0.3)
        assert [room.name for room in await tool.stored()] == ["a"]
    async with rooms(store, lambda w, _: w.spawn(broken, name="clerk"), charts=[broken]):
        await until(lambda: "waits for new code" in caplog.text)
        await trio.sleep(1)
        assert caplog.text.count("waits for new code") == 1
    async with rooms(store) as worlds:
        await until(lambda: "cannot be read" in caplog.text)
        assert await heard(worlds, 1) == [1]
    async with rooms(store, classes=[secret]) as worlds:
        assert await heard(worlds, 3) == [1, secret(), 3]


async def test_mail_for_a_room_that_was_never_made_can_be_deleted(store):
    async with rooms(store, limit=1) as worlds:
        await send(worlds, 1)
        await worlds.delete("board")
    assert execute(store, "SELECT * FROM fsm_actors_mail") == []


@pytest.mark.parametrize(
    ("letter", "error", "words"),
    [
        (Post("", "clerk", "hi"), ValueError, "room's name"),
        (Post("b", ActorId(1), "hi"), TypeError, "goes to a name"),
        (Post("b", "clerk", Score(print)), TypeError, "not a plain value"),
    ],
)
async def test_a_mistake_crashes_the_sender(letter, error, words):
    async with rooms(None, on_error="stop") as worlds, worlds.use("a") as world:
        with pytest.raises(error, match=words):
            await world["clerk"].ask(letter)


async def test_in_a_world_that_is_no_room_it_is_a_dead_letter():
    async with open_world() as world:
        await world.spawn(clerk, name="clerk").ask(Post("b", "clerk", Score(1)))
        assert world.statistics().dead_letters == 1


async def test_from_a_chart_file_and_from_setup(tmp_path):
    (file := tmp_path / "bell.json").write_text(
        """{"chart": "bell", "states": {"new": {}, "rung": {}}, "transitions": [{"from": "new",
        "immediate": true, "to": "rung", "do": "send_to_room('board', 'clerk', 'leave')"}]}"""
    )
    bell = load_chart(file)

    def fill(world, name):
        world.spawn(bell) if name == "a" else setup(world, name)

    async with rooms(tmp_path / "db", fill, charts=[clerk, bell]) as worlds, worlds.use("a"):
        await until(lambda: "board" in worlds and "clerk" not in worlds["board"])


def test_on_asyncio(store):
    async def fill(world, name):
        await world.spawn(clerk, name="clerk", tags=["match"])

    async def main():
        options = {"store": store, "charts": [clerk], "keep_open": "match", "linger": 0}
        async with fsm_actors.asyncio.open_worlds(fill, **options) as worlds:
            await send(worlds, 1)
            while "board" not in worlds or not worlds["board"]["clerk"].data.heard:
                await asyncio.sleep(0.01)
            await worlds.close("a")
            await worlds.delete("a")
            return [room.name for room in await worlds.stored()]

    assert asyncio.run(main()) == ["board"]


async def test_a_room_keeps_open_while_it_has_the_tag(anywhere, autojump_clock):
    async with rooms(anywhere, keep_open="match", linger=5) as worlds:
        async with worlds.use("match"), worlds.use("lobby"):
            pass
        await trio.sleep(100)
        assert list(worlds) == ["match"]
        await worlds["match"]["clerk"].send("leave")
        await trio.sleep(100)
        assert list(worlds) == []


@pytest.mark.parametrize("is_killed", [False, True])
async def test_after_a_restart_some_server_opens_it_again(store, is_killed):
    async with rooms(store, keep_open="match") as worlds:
        for name in ("match", "match over", "match closed", "lobby"):
            async with worlds.use(name):
                pass
        await worlds["match over"]["clerk"].send("leave")
        await worlds["match over"].flush()
        await worlds.close("match closed")
        if is_killed:
            execute(store, "DELETE FROM fsm_actors_leases")
    async with rooms(store) as tool, tool.use("match"):  # With no `keep_open`, it changes nothing.
        pass
    async with rooms(store, keep_open="match") as one, rooms(store, keep_open="match") as two:
        await until(lambda: len(one) + len(two))
        await trio.sleep(0.3)
        assert [*one, *two] == ["match"]
