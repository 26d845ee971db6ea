"""Listing, showing, exporting, backing up and deleting rooms."""

import datetime
import json
import time

import pytest
import trio
from bank import Deposit, purse
from click.testing import CliRunner
from databases import execute
from test_stores import kept_in, pay

from fsm_actors import WorldBusy, open_world
from fsm_actors.cli import main


def rooms(store, *words, status=0):
    result = CliRunner().invoke(main, ["rooms", str(store), *map(str, words)])
    assert (result.exit_code, "Traceback" in result.output) == (status, False), result.output
    return json.loads(result.stdout) if "--json" in words else result.output


async def test_stored_and_delete(store):
    async with kept_in(store, address="ws://one") as one, kept_in(store) as two:
        await pay(one), await pay(two, name="b"), await pay(one, name="c")
        await one["c"].step(3)
        await one.close("c")
        found = await two.stored()
        assert [(room.name, room.tick, room.actors, room.owner) for room in found] == [
            ("a", 0, 1, "ws://one"),
            ("b", 0, 1, "unnamed"),
            ("c", 3, 1, None),
        ]
        assert abs(found[2].updated - datetime.datetime.now(datetime.UTC)).total_seconds() < 60
        assert 200 < found[2].size < 2000
        for name in "ab":
            with pytest.raises(WorldBusy):
                await one.delete(name)
        await two.delete("c")
        with pytest.raises(KeyError):
            await two.delete("c")
        assert [await pay(one), await pay(two, name="b"), await pay(one, name="c")] == [2, 2, 1]


async def test_a_room_is_made_only_if_asked(store):
    for where in (None, store):
        async with kept_in(where) as worlds:
            with pytest.raises(KeyError, match="no room 'a'"):
                async with worlds.use("a", create=False):
                    pass
            assert await worlds.stored() == []
            await pay(worlds)
            await worlds.close("a") if where else None
            async with worlds.use("a", create=False) as world:
                assert world["ann"].data.gold == 1


async def test_the_command_beside_a_running_server(store, tmp_path):
    async with kept_in(store) as worlds, worlds.use("a") as world:
        await world.step(5)
        await pay(worlds, 7), await pay(worlds, name="\x1b[2Jb")
        digest, before = world.digest(), execute(store, "SELECT * FROM fsm_actors_log")
        assert "\x1b" not in rooms(store, "list")
        assert [room["tick"] for room in rooms(store, "list", "--json")] == [0, 5]
        assert "ann   purse  awake   Purse(gold=7, deposits=1," in rooms(store, "show", "a")
        assert rooms(store, "show", "a", "--json")["actors"][0]["data"]["gold"] == 7
        assert "Did you mean 'a'?" in rooms(store, "show", "A", status=1)
        for _ in range(2):
            rooms(store, "export", "a", save := tmp_path / "a.json")
        backup = tmp_path / "backup.db"
        assert rooms(store, "backup", backup, "--json")["rooms"] == 2
        for verb in (["backup"], ["export", "a"]):
            assert "is there already" in rooms(store, *verb, backup, status=1)
        assert "is open" in rooms(store, "delete", "a", status=1)
        assert execute(store, "SELECT * FROM fsm_actors_log") == before

        async with open_world(restore=save, charts=[purse], paused=True) as copy:
            assert copy.digest() == digest
        async with kept_in(backup) as copies, copies.use("a") as copy:
            assert copy.digest() == digest
        assert await world["ann"].ask(Deposit(1)) == 8


async def test_deleting_by_age(store, monkeypatch):
    async with kept_in(store) as worlds:
        with monkeypatch.context() as patch:
            long_ago = time.time() - 8 * 86400
            patch.setattr("fsm_actors.rooms.tracker.time.time", lambda: long_ago)
            await pay(worlds, name="old"), await pay(worlds, name="open")
            await worlds.close("old")
        await pay(worlds, name="new")
        await worlds.close("new")
        assert "no room 'olde'" in rooms(store, "delete", "new", "olde", status=1)
        assert "as in 7d" in rooms(store, "delete", "--older-than", "7", status=2)
        assert rooms(store, "delete", "--older-than", "7d", "--json") == {"deleted": ["old"]}
        assert [room.name for room in await worlds.stored()] == ["new", "open"]


def test_what_is_no_store_is_named_and_left_alone(tmp_path):
    (text := tmp_path / "notes.txt").write_text("Not a database, but long enough to tell." * 9)
    execute(str(other := tmp_path / "other.db"), "CREATE TABLE t (a)")
    assert "No such file" in rooms(tmp_path / "missing.db", "list", status=1)
    assert "not a database" in rooms(text, "list", status=1)
    assert "is no store" in rooms(other, "delete", "a", status=1)
    assert "secret" not in rooms("list", "postgresql://me:secret@127.0.0.1/db", status=2)
    assert sorted(tmp_path.iterdir()) == [text, other]


async def test_a_backup_of_a_busy_store_has_each_actor_once(store, tmp_path):
    async def shuttle(worlds):
        ref = worlds["a"].spawn(purse, name="bob")
        while True:
            for name in "ba":
                ref = await worlds.move(ref, to=name)
                moved.set()

    moved = trio.Event()
    async with kept_in(store) as worlds, worlds.use("a"), trio.open_nursery() as nursery:
        nursery.start_soon(shuttle, worlds)
        await moved.wait()
        for number in range(10):
            await trio.to_thread.run_sync(rooms, store, "backup", tmp_path / f"{number}.db")
        nursery.cancel_scope.cancel()
    for number in range(10):
        assert sum(r["actors"] for r in rooms(tmp_path / f"{number}.db", "list", "--json")) == 3


async def test_show_writes_values_as_python_does(tmp_path):
    held = {"home": (0, 1), "bag": {(2, 3): ["gem"], 4: None}}
    async with kept_in(store := tmp_path / "rooms.db") as worlds, worlds.use("a") as world:
        await world["ann"].set(deposits=held)
    assert f"deposits={held}" in rooms(store, "show", "a")
