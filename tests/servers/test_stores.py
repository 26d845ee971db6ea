import contextlib
import logging
import os
import sqlite3
import threading
import traceback

import attrs
import psycopg
import pytest
import trio
from bank import Deposit, Purse, purse, purse_chart
from databases import execute
from prometheus_client import REGISTRY, CollectorRegistry

import fsm_actors.asyncio
from fsm_actors import (
    ANY,
    Chart,
    NoReply,
    ReloadError,
    Restart,
    SaveError,
    WorldBusy,
    WorldClosed,
    open_world,
    open_worlds,
)
from fsm_actors.maps import Grid
from fsm_actors.rooms import tracker
from fsm_actors.rooms.database import Database
from fsm_actors.rooms.worlds import keepers_of
from fsm_actors.world.world import driver_of


def setup(world, name):
    world.spawn(purse, name="ann")


def kept_in(store, setup=setup, **options):
    return open_worlds(setup, store=store, **{"charts": [purse], "paused": True} | options)


async def pay(worlds, amount=1, name="a"):
    async with worlds.use(name) as world:
        return await world["ann"].ask(Deposit(amount))


@contextlib.asynccontextmanager
async def killed_after(store, **options):
    """The room "a". As the block ends it loses its lease, and so can write no more."""
    async with kept_in(store, **options) as worlds, worlds.use("a") as world:
        yield world
        execute(store, "DELETE FROM fsm_actors_leases")


@pytest.fixture
def gate(monkeypatch):
    """Commits hang while it is cleared."""
    gate, commit = threading.Event(), Database.commit
    gate.set()
    monkeypatch.setattr(Database, "commit", lambda *given: gate.wait() and commit(*given))
    yield gate
    gate.set()


async def test_a_closed_world_resumes_from_one_snapshot(store):
    for gold in (1, 2):
        async with kept_in(store) as worlds:
            assert await pay(worlds) == gold
    assert execute(store, "SELECT snapshot FROM fsm_actors_log") == [(1,)]
    assert execute(store, "SELECT * FROM fsm_actors_leases") == []


async def test_recovery_gives_the_world_that_was_flushed(store):
    seen = []
    async with killed_after(store) as world:
        bob = world.spawn(purse, Purse(gold=5), name="bob", tags=["rich"])
        await world.step(20)
        await bob.set(gold=7)
        await world.broadcast(Deposit(2))
        world["ann"].stop()
        await world.step(100)
        await world.flush()
        digest = world.digest()
    assert len(execute(store, "SELECT * FROM fsm_actors_log")) > 1
    async with kept_in(store, observer=seen.append) as worlds, worlds.use("a") as world:
        assert (world.digest(), world.tick, world["bob"].data.gold, seen) == (digest, 120, 9, [])
        world["bob"].stop()
        await world.settle()
        assert seen


async def test_tasks_are_not_run_again_and_unfinished_ones_fail(store, autojump_clock):
    async with killed_after(store) as world:
        for _ in range(2):
            await world["ann"].ask(Deposit(1))
            await world["ann"].send("dig")
        await trio.sleep(0.015)
        await world.flush()
        assert (luck := world["ann"].data.luck)
    async with kept_in(store) as worlds, worlds.use("a") as world:
        await world.settle()
        assert world["ann"].data == Purse(gold=2, deposits=2, luck=luck, interrupted=1)


async def test_input_that_nobody_waits_for_is_committed_soon(store, autojump_clock):
    async with killed_after(store) as world:
        await world["ann"].send(Deposit(3))
        await trio.sleep(0.2)
    async with kept_in(store) as worlds:
        assert await pay(worlds) == 4


async def test_nothing_is_told_and_input_is_pushed_back_while_commits_hang(store, gate, caplog):
    told = []

    async def tell(call, *arguments):
        with contextlib.suppress(NoReply):
            await call(*arguments)
        told.append(call)

    async with kept_in(store) as worlds, worlds.use("a") as world, world.changes() as feed:
        ann = world["ann"]
        await feed.receive()
        gate.clear()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(tell, ann.ask, Deposit(1))
            nursery.start_soon(tell, ann.ask, "dug")
            await world.step(2)
            nursery.start_soon(tell, feed.receive)
            nursery.start_soon(tell, world.flush)
            while "does not answer" not in caplog.text:
                await trio.sleep(0.05)
            with pytest.raises(trio.WouldBlock):
                ann.send_nowait(Deposit(10))
            nursery.start_soon(tell, ann.send, Deposit(100))
            await trio.sleep(0.05)
            assert (told, ann.data.gold) == ([], 1)
            gate.set()
        assert (len(told), await pay(worlds, 0)) == (5, 101)


async def test_a_read_that_is_cancelled_during_its_commit_loses_no_changes(store, gate):
    async with kept_in(store) as worlds, worlds.use("a") as world, world.changes() as feed:
        await feed.receive()
        gate.clear()
        await world.step()
        with trio.move_on_after(0.05) as scope:
            await feed.receive()
        gate.set()
        assert scope.cancelled_caught
        assert list((await feed.receive()).added) == ["1"]


async def test_the_step_that_ends_a_world_is_neither_told_nor_stored(store):
    async with kept_in(store) as worlds:
        await pay(worlds)
        worlds["a"].spawn(purse).send_nowait("crash")
        with pytest.raises(WorldClosed):
            await worlds["a"]["ann"].ask(Deposit(10))  # in the same round
        await worlds.close("a")
        assert await pay(worlds) == 2


@pytest.mark.parametrize("gain", [2, None])
async def test_no_hook_runs_again_after_a_kill(store, gain):
    async with killed_after(store) as world:
        for _ in range(3):
            await world["ann"].ask(Deposit(1))
    async with kept_in(store, charts=[purse_chart(gain)]) as worlds, worlds.use("a") as world:
        assert world["ann"].data.gold == 3


def in_cents(save):
    if save.get("metadata", {}).get("game", 1) < 2:
        for actor in save["actors"]:
            actor["data"]["gold"] *= 100


async def test_a_killed_room_is_migrated_once(store):
    async with killed_after(store, setup=None) as world:
        await world.spawn(purse, name="ann").ask(Deposit(5))
    for _ in range(2):
        async with killed_after(store, migrate=in_cents, metadata={"game": 2}) as world:
            assert world["ann"].data.gold == 500


async def test_writes_from_outside_are_stored(store, autojump_clock):
    async with killed_after(store) as world:
        data, metadata = world["ann"].data, world.metadata
        await world.flush()
        data.gold, metadata["season"] = 7, [1]
        await world.flush()
    async with killed_after(store) as world:
        assert (world["ann"].data.gold, world.metadata) == (7, {"season": [1]})
        await world.flush()
        world["ann"].data.gold = 8
        await trio.sleep(1.5)
    async with kept_in(store) as worlds:
        assert await pay(worlds) == 9


async def test_data_that_setup_or_a_task_has_kept_is_stored_by_a_flush(store):
    async def keep(data):
        kept.append(data)
        await trio.sleep_forever()

    def fill(world, name):
        kept.append(world.spawn(chart, name="ann").data)
        world.spawn(chart, name="bob").send_nowait("lend")

    kept, chart = [], purse_chart()
    chart.add_transition(ANY, on="lend", do=lambda me, _: me.start_task(keep, me.data))
    async with killed_after(store, setup=fill, charts=[chart]) as world:
        await world.step()
        await world.flush()
        for data in kept:
            data.gold = 5
        await world.flush()
    async with kept_in(store, charts=[chart]) as worlds, worlds.use("a") as world:
        assert [ref.data.gold for ref in world.actors()] == [5, 5]


async def test_a_room_that_finds_no_space_fails_alone(tmp_path, monkeypatch, autojump_clock):
    def commit_but_not_b(database, writes, commit=Database.commit):
        if any(write.lease.world == "b" for write in writes):
            raise OSError("The disk is full.")
        commit(database, writes)

    monkeypatch.setattr(Database, "commit", commit_but_not_b)
    async with kept_in(tmp_path / "db") as worlds:
        await pay(worlds)
        with pytest.raises(OSError, match="'b' could not be written"), trio.fail_after(11):
            await pay(worlds, name="b")
        assert await pay(worlds) == 2


async def test_a_migration_is_refused_if_a_room_ends_while_the_others_open(tmp_path):
    async def close_the_first():
        while "b" not in worlds:
            await trio.lowlevel.checkpoint()
        await worlds.close("a")

    async with kept_in(tmp_path / "db") as worlds:
        for name in "abcdefgh":
            await pay(worlds, name=name)
            await worlds.close(name)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(close_the_first)
            with pytest.raises(ReloadError, match="'a' ended meanwhile"):
                await worlds.reload([purse_chart()], migrate=in_cents)
        assert [await pay(worlds, 0, name) for name in "ah"] == [1, 1]


async def test_given_settings_replace_the_stored_ones(store):
    chart = Chart("egg")
    chart.add_state("whole")
    chart.add_state("hatched")
    chart.add_transition("whole", after=10, to="hatched")
    options = {"setup": lambda world, _: world.spawn(chart, name="egg"), "charts": [chart]}
    async with killed_after(store, tick_rate=20, **options) as world:
        await world.step(81)
        await world.flush()
    async with killed_after(store, tick_rate=30, wrap=(5, 5), turns=True, **options) as world:
        assert (world.tick_rate, world.tick) == (30, 122)
        await world.step(177)
        assert world["egg"].state == "whole"
        await world.step()
        assert (world["egg"].state, world.now) == ("hatched", 10)
    async with killed_after(store, **options) as world:
        kept = driver_of(world).engine.options
        assert (kept.tick_rate, kept.wrap, kept.turns) == (30, (5, 5), True)


async def test_a_parameter_that_is_replaced_need_not_fit(store):
    for spec in [{"damage": 6}, {"damage": 6, "pierce": 1}]:
        cls = attrs.make_class("Spec", list(spec), frozen=True)
        async with killed_after(store, params={"arrow": cls(**spec)}, classes=[cls]) as world:
            assert attrs.asdict(world.params["arrow"]) == spec


async def test_new_parameters_take_nothing_back(store):
    chart = Chart("rated", Purse)
    chart.add_state("s")
    chart.add_transition(ANY, on="pay", do=lambda me, _: setattr(me.data, "gold", me.params["n"]))
    options = {"setup": lambda world, _: world.spawn(chart, name="ann"), "charts": [chart]}
    async with killed_after(store, params={"n": 1}, **options) as world:
        await world["ann"].send("pay")
        await world.flush()
    async with kept_in(store, params={"n": 2}, **options) as worlds, worlds.use("a") as world:
        assert (world["ann"].data.gold, world.params["n"]) == (1, 2)


async def test_a_reload_reaches_all_worlds_and_survives_a_kill(store):
    double = purse_chart(2)
    async with kept_in(store) as worlds:
        await pay(worlds), await pay(worlds, name="b")
        assert (await worlds.reload([double])).actors == {"purse": 2}
        assert [await pay(worlds, name=name) for name in "abc"] == [3, 3, 2]
        execute(store, "DELETE FROM fsm_actors_leases")
    async with kept_in(store, charts=[double]) as worlds:
        assert [await pay(worlds, 0, name) for name in "abc"] == [3, 3, 2]


async def test_a_reload_that_one_world_refuses_changes_none():
    other = Chart("purse", Purse)
    other.add_state("asleep")
    async with open_worlds(lambda world, name: name == "b" and setup(world, name)) as worlds:
        async with worlds.use("a") as first, worlds.use("b"):
            with pytest.raises(ReloadError, match="In world 'b'"):
                await worlds.reload([other])
            assert await first.spawn(purse).ask(Deposit(1)) == 1


async def test_a_reload_gives_parameters_to_open_and_later_rooms(store):
    chart = Chart("rated", Purse)
    chart.add_state("poor")
    chart.add_state("rich")
    chart.add_transition("poor", when=lambda me: me.params["n"] > 1, immediate=True, to="rich")
    options = {"setup": lambda world, _: world.spawn(chart, name="ann"), "charts": [chart]}
    async with kept_in(store, params={"n": 1, "m": 0}, **options) as worlds:
        async with worlds.use("open"), worlds.use("closed"):
            await worlds.close("closed")
        with pytest.raises(TypeError, match="immutable"):
            await worlds.reload(params={"n": Purse()})
        assert (await worlds.reload(params={"n": 2})).changes == ("params: n is 2",)
        for name in ("open", "closed", "new"):
            async with worlds.use(name) as world:
                await world.flush()
                assert (name, world["ann"].state, world.params) == (name, "rich", {"m": 0, "n": 2})
        execute(store, "DELETE FROM fsm_actors_leases")
    async with kept_in(store, **options) as worlds, worlds.use("open") as world:
        assert world.params["n"] == 2


async def test_a_reloads_migration_reaches_closed_rooms_or_is_refused(store):
    async with kept_in(store) as worlds, kept_in(store) as other:
        await pay(worlds, 5), await pay(other, 5, "b")
        with pytest.raises(ReloadError, match="'b' is open in another process"):
            await worlds.reload([purse_chart()], migrate=in_cents)
        await other.close("b")
        await worlds.reload([purse_chart()], migrate=in_cents)
        execute(store, "DELETE FROM fsm_actors_leases")
    async with kept_in(store) as worlds:
        assert [await pay(worlds, 0, name) for name in "ab"] == [500, 500]


async def test_the_log_stays_short_and_a_sleeper_is_seldom_written(store, monkeypatch):
    def crowd(world, name):
        setup(world, name)
        for _ in range(20):
            world.spawn(sleeper)

    written, describe = [], tracker.describe_actor
    monkeypatch.setattr(tracker, "describe_actor", lambda a: written.append(a) or describe(a))
    (sleeper := Chart("sleeper")).add_state("asleep")
    async with killed_after(store, setup=crowd, charts=[purse, sleeper]) as world:
        await world.step()
        for _ in range(600):
            await world["ann"].ask(Deposit(1))
        with trio.fail_after(20):  # Pruning follows a moment later.
            while execute(store, "SELECT * FROM fsm_actors_log WHERE number < 200"):
                await trio.sleep(0.05)
        assert sum(actor.name is None for actor in written) < 200  # of 12,000 chances
    async with kept_in(store, charts=[purse, sleeper]) as worlds:
        assert (await pay(worlds), worlds["a"].count()) == (601, 21)


@pytest.mark.parametrize("rows", ["number >= 0", "snapshot = 1", "number = 1", "number = 3"])
async def test_the_next_commit_mends_a_log_that_has_lost_rows(store, rows, caplog):
    async with killed_after(store) as world:
        for _ in range(3):
            await world["ann"].ask(Deposit(1))
        execute(store, f"DELETE FROM fsm_actors_log WHERE {rows}")
        assert await world["ann"].ask(Deposit(1)) == 4
        assert "has lost rows" in caplog.text
    async with kept_in(store) as worlds:
        assert await pay(worlds) == 5


@attrs.define
class Hoard:
    thing: object = None


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda me: setattr(me.data, "thing", print), r"data\.thing is a builtin"),
        (lambda me: setattr(me.data, "thing", (1, print)), r"data\.thing\[1\] is a builtin"),
        (lambda me: me.schedule(Deposit(print), 9), r"scheduled\[0\]\.event\.amount"),
        (lambda me: me.send("ann", Deposit(print)), r"mail\[0\]\.event\.amount"),
    ],
)
async def test_what_cannot_be_stored_ends_its_room_untold(store, spoil, words):
    chart = Chart("hoard", Hoard)
    chart.add_state("s")
    chart.add_transition(ANY, on="take", do=lambda me, _: (spoil(me), me.reply("taken")))
    chart.add_transition(ANY, on=Deposit, do=lambda me, _: me.reply(me.data.thing))
    options = {"setup": lambda world, _: world.spawn(chart, Hoard(5), name="ann")}
    async with kept_in(store, charts=[chart], **options) as worlds:
        async with worlds.use("a") as world:
            await world.step()
            await world.flush()
            with pytest.raises(WorldClosed, match=words):
                await world["ann"].ask("take")
        assert await pay(worlds) == 5


async def test_bad_input_is_refused_and_bad_metadata_is_named(store):
    async with kept_in(store) as worlds, worlds.use("a") as world:
        with pytest.raises(TypeError, match="not a plain value"):
            await world["ann"].set(gold=print)
        assert await pay(worlds) == 1
        world.metadata["since"] = {1}
        with pytest.raises(WorldClosed, match=r"metadata\['since'\]"):
            await world.flush()


async def test_a_failing_setup_stores_nothing(store):
    async def half(world, name):
        await world.spawn(purse, name="ann").ask(Deposit(5))
        raise KeyError(name)

    async with kept_in(store, half) as worlds:
        with pytest.raises(KeyError):
            await pay(worlds)
    assert execute(store, "SELECT * FROM fsm_actors_log") == []


async def test_a_world_has_one_owner_at_a_time(store, caplog):
    async with kept_in(store, address="wss://ü.test/'") as first, kept_in(store) as second:
        await pay(first)
        with pytest.raises(WorldBusy) as busy:
            await pay(second)
        assert (busy.value.owner, await pay(second, name="b")) == ("wss://ü.test/'", 1)
        await first.close("a")
        assert await pay(second) == 2
    assert not [record for record in caplog.records if record.levelno > logging.INFO]


async def test_an_owner_whose_lease_has_run_out_and_been_taken_writes_nothing(store):
    async with kept_in(store) as first, kept_in(store) as second:
        await pay(first), await pay(first, name="b")
        execute(store, "UPDATE fsm_actors_leases SET expires = 0")
        assert await pay(second) == 2
        with pytest.raises(WorldClosed, match="taken over"):
            await pay(first, 100)
        assert await pay(first, name="b") == 2
        await second.close("a")
        assert await pay(first) == 3


async def test_any_name_is_only_a_name(store):
    names = [
        "a",
        "A",
        "'; DROP TABLE fsm_actors_log; --",
        "?%s",
        "\0",
        "\\x00",
        "\ud800",
        "😀" * 200,
    ]
    for gold in (1, 2):
        async with kept_in(store) as worlds:
            assert [await pay(worlds, name=name) for name in names] == [gold] * len(names)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE fsm_actors_schema SET version = 3", "schema version 3"),
        ("DELETE FROM fsm_actors_log WHERE snapshot = 1", "rows of its log are missing"),
        ("DELETE FROM fsm_actors_log WHERE number = 2", "rows of its log are missing"),
        ("UPDATE fsm_actors_log SET body = substr(body, 1, 20) WHERE snapshot = 1", "damaged"),
        ("UPDATE fsm_actors_log SET body = substr(body, 1, 20) WHERE snapshot = 0", "damaged"),
    ],
)
async def test_a_store_that_cannot_be_read_is_reported_and_kept(store, damage, words):
    async with killed_after(store) as world:
        for _ in range(3):
            await world["ann"].ask(Deposit(1))
    execute(store, damage)
    before = execute(store, "SELECT * FROM fsm_actors_log")
    with pytest.raises(SaveError, match=words):
        async with kept_in(store) as worlds:
            await pay(worlds)
    assert execute(store, "SELECT * FROM fsm_actors_log") == before


@pytest.mark.parametrize(
    ("address", "error", "words"),
    [
        ("mysql://me:secret@127.0.0.1/db", ValueError, "postgresql://"),
        ("host=127.0.0.1 password=secret", ValueError, "postgresql://"),
        (" postgresql://me:secret@127.0.0.1/db", ValueError, "no space"),
        ('"postgresql://me:secret@127.0.0.1/db"', ValueError, "quotes"),
        ("jdbc:postgresql://127.0.0.1/db?password=secret", ValueError, "postgresql://"),
        ("me:secret@127.0.0.1/db", ValueError, "postgresql://"),
        (b"postgresql://me:secret@127.0.0.1/db", TypeError, "bytes"),
        ("postgresql://me:p@secret@127.0.0.1/db?hostaddr=127.0.0.1", ValueError, "percent"),
        ("postgresql://me:1/secret@127.0.0.1/db?hostaddr=127.0.0.1", ValueError, "percent"),
        ("postgresql://me:secret/db?hostaddr=127.0.0.1", ValueError, "percent"),
        ("postgresql://me@127.0.0.1/db&password=secret", ValueError, "percent"),
        ("postgresql://me%3Asecret@127.0.0.1/db", ValueError, "percent"),
        (":memory:", ValueError, "leave it out"),
        ("postgresql://me:secret%zz@127.0.0.1/db", ValueError, "percent-encoded"),
        (__file__, OSError, "not a database"),
    ],
)
async def test_a_wrong_store_is_named_without_its_password(address, error, words):
    with pytest.raises(error, match=words) as caught:
        async with kept_in(address):
            pass
    assert "secret" not in "".join(traceback.format_exception(caught.value))


async def test_a_database_that_crashes_loses_nothing(postgresql, caplog):
    async with kept_in(postgresql.new_store()) as worlds, trio.open_nursery() as nursery:
        await pay(worlds)
        postgresql.stop()
        try:
            nursery.start_soon(pay, worlds)
            with pytest.raises(OSError, match="/postgres failed"):
                await pay(worlds, name="b")
            while "Nothing can be committed" not in caplog.text:
                await trio.sleep(0.02)
            assert len(nursery.child_tasks) == 1
        finally:
            postgresql.start()
        assert await pay(worlds) == 3
        await worlds.close("a")
        assert await pay(worlds) == 4


async def test_a_server_that_ends_while_its_store_fails_says_so(tmp_path, monkeypatch, mock_clock):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    mock_clock.autojump_threshold = 0
    with pytest.raises(OSError, match="could not be committed"):
        async with kept_in(tmp_path / "db") as worlds:
            await pay(worlds)
            monkeypatch.setattr("fsm_actors.rooms.dialects.SQLite.adapt", fail)
    monkeypatch.undo()
    async with kept_in(tmp_path / "db") as worlds:
        assert await pay(worlds) == 2


async def test_a_folder_is_imported_once(store, tmp_path):
    async with open_world() as world:
        await world.spawn(purse, name="ann").ask(Deposit(5))
        await world.save(file := tmp_path / "world-a.json")
    before = file.read_bytes()
    for gold in (6, 7):
        async with kept_in(store, saves=tmp_path) as worlds:
            assert await pay(worlds) == gold
            await worlds.close("a")
            with pytest.raises(ValueError, match="imported again"):
                await worlds.delete("a")
    assert file.read_bytes() == before


async def test_a_live_owner_whose_connection_is_reset_keeps_its_room(postgresql):
    store = postgresql.new_store()
    async with kept_in(f"{store}&application_name=one") as one, kept_in(store) as two:
        await pay(one)
        own = "FROM pg_stat_activity WHERE application_name = 'one'"
        execute(store, f"SELECT pg_terminate_backend(pid, 1000) {own}")
        with pytest.raises(WorldBusy):
            await pay(two)
        assert await pay(one) == 2


async def test_a_database_with_no_encoding(postgresql):
    store = postgresql.new_store().partition("/postgres?")[0] + "/"
    with psycopg.connect(f"{store}postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE raw ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    async with kept_in(f"{store}raw", address="é") as one, kept_in(f"{store}raw") as two:
        await pay(one, name="ü")
        with pytest.raises(WorldBusy, match="at é"):
            await pay(two, name="ü")
        assert [room.name for room in await two.stored()] == ["ü"]


async def test_a_store_that_hangs_gives_one_error_in_the_stated_time(tmp_path, gate, monkeypatch):
    for module in ("store", "keeper"):
        monkeypatch.setattr(f"fsm_actors.rooms.{module}.PATIENCE_SECONDS", 0.5)
    with pytest.raises(OSError, match="could not be committed"), trio.fail_after(20):
        async with kept_in(tmp_path / "db") as worlds:
            await pay(worlds), await pay(worlds, name="b")
            database = keepers_of(worlds).settings.store.database
            gate.clear()
            await worlds["a"]["ann"].send(Deposit(1))
            await trio.sleep(0.2)
            with pytest.raises(OSError, match="has not answered"):
                await pay(worlds, name="c")
    database.close()  # The store leaves its connection to the thread that hangs.


async def test_sqlite_keeps_its_journal_short_without_automatic_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr("fsm_actors.rooms.dialects._WAL_BYTES", 50_000)
    async with kept_in(store := tmp_path / "db") as worlds:
        sql = keepers_of(worlds).settings.store
        pragmas = [f"PRAGMA {name}" for name in ("wal_autocheckpoint", "fullfsync", "synchronous")]
        found = await sql.call(lambda: list(map(sql.database.sql.select, pragmas)))
        assert found == [[(0,)], [(1,)], [(2,)]]
        while os.path.getsize(f"{store}-wal") < 100_000:
            await pay(worlds)
        with trio.fail_after(20):
            while os.path.getsize(f"{store}-wal") > 50_000:
                await trio.sleep(0.2)
                await pay(worlds)


async def test_each_world_can_have_its_own_map(store):
    for _ in range(2):
        async with kept_in(
            store, world_options=lambda name: {"space": Grid(len(name), 1)}
        ) as worlds:
            await pay(worlds, name="a"), await pay(worlds, name="abc")
            assert [world.space.width for world in worlds.values()] == [1, 3]


async def test_a_mock_clock_stands_still_during_commits(store, autojump_clock):
    async with kept_in(store, paused=False) as worlds:
        assert (await pay(worlds), await pay(worlds), trio.current_time()) == (1, 2, 0)


async def test_the_collector(store):
    registry = CollectorRegistry()
    async with kept_in(store, on_error="stop") as worlds:
        registry.register(worlds.collector())
        async with worlds.use("a") as world:
            await world.step(3)
            for event in ("nonsense", "crash"):
                await world["ann"].send(event)
            await world.flush()

        def read(name):
            return registry.get_sample_value(f"fsm_actors_{name}")

        assert min(map(read, ["tick_seconds_count", "commit_seconds_sum", "log_rows"])) > 0
        assert (read("lag_seconds_sum"), read("rooms")) == (0, 1)
        await worlds.close("a")
        assert [read(n) for n in ("rooms", "unhandled_events_total", "crashes_total")] == [0, 1, 1]


async def test_an_app_that_starts_twice_can_register_its_collector_twice():
    for count in (1, 2):
        async with open_worlds() as worlds, contextlib.AsyncExitStack() as stack:
            REGISTRY.register(worlds.collector())
            for name in range(count):
                await stack.enter_async_context(worlds.use(str(name)))
            assert REGISTRY.get_sample_value("fsm_actors_rooms") == count


def test_asyncio_has_it_all(store):
    import asyncio

    async def fill(world, name):
        await asyncio.sleep(0)
        await world.spawn(purse, name=name)

    async def main(gold):
        options = {"store": store, "charts": [purse], "limit": 2}
        async with fsm_actors.asyncio.open_worlds(fill, **options) as worlds:
            async with worlds.use("a") as world:
                assert worlds["a"] is world
                ref = await worlds.move(world["a"], to="b")
                assert await ref.ask(Deposit(1)) == gold
                await worlds.reload([purse_chart()])
                await worlds.move(ref, to="a")
                await world.flush()
                with pytest.raises(asyncio.QueueFull):
                    async with worlds.use("c"):
                        pass
            await worlds.close("b")
            assert list(worlds) == ["a"]
            raise KeyError

    for gold in (1, 2):
        with pytest.raises(KeyError):
            asyncio.run(main(gold))


@pytest.mark.parametrize(("paused", "close"), [(False, False), (True, False), (False, True)])
async def test_a_large_save_lets_others_run(tmp_path, monkeypatch, autojump_clock, paused, close):
    monkeypatch.setattr("fsm_actors.world.trio.slices._LONGEST_SECONDS", 0)
    monkeypatch.setattr("fsm_actors.world.trio.driver._MOST_SAVED_AT_ONCE", 10)
    turns = 0

    async def meddle(world):
        nonlocal turns
        while True:
            await trio.lowlevel.checkpoint()
            if (turns := turns + 1) > 10 and turns % 10 == 0 and not close:
                await world.spawn(purse).send(Deposit(1))
                await world.broadcast(Deposit(1))
            if turns == 90:
                return

    async with open_world(paused=paused) as world, trio.open_nursery() as nursery:
        for _ in range(100):
            world.spawn(purse)
        await world.settle()
        digest = world.digest()
        nursery.start_soon(meddle, world)
        await world.save(tmp_path / "save", close=close)
        assert turns > 15
    async with open_world(restore=tmp_path / "save", charts=[purse], paused=True) as world:
        assert world.digest() == digest


async def test_a_flush_in_the_middle_of_a_step_covers_the_idle_ticks_before_it(store):
    async with killed_after(store, setup=lambda world, name: None) as world:
        await world.step(50)
        driver = driver_of(world)
        world.spawn(purse)
        while not driver.engine.busy and world.count(state="awake") == 0:
            await trio.lowlevel.checkpoint()
        await driver.log.flush()  # as a feed does
    async with kept_in(store) as worlds, worlds.use("a") as world:
        assert world.tick == 50


async def test_a_kill_does_not_wind_back_the_timers_of_a_quiet_room(tmp_path, monkeypatch):
    monkeypatch.setattr("fsm_actors.rooms.store._QUIET_BEATS", 1)
    bomb = Chart("bomb")
    bomb.add_state("lit")
    bomb.add_transition("lit", after=3600, to="lit")
    options = {"charts": [bomb], "paused": False, "setup": lambda world, _: world.spawn(bomb)}
    async with kept_in(tmp_path / "rooms.db", **options) as worlds, worlds.use("a"):
        with trio.fail_after(30):
            while (await worlds.stored())[0].tick < 10:
                await trio.sleep(0.1)
        assert (await worlds.stored())[0].actors == 1


async def test_a_named_actor_that_keeps_its_data_is_not_lost_to_its_crashes(tmp_path):
    async with kept_in(tmp_path / "rooms.db", on_error=Restart(1, keep_data=True)) as worlds:
        await pay(worlds, 50)
        with contextlib.suppress(WorldClosed, ExceptionGroup):
            async with worlds.use("a") as world:
                for _ in range(2):
                    await world["ann"].send("crash")
                    await world.flush()
        assert await pay(worlds, 1) == 51
