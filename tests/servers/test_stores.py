import contextlib
import logging
import sqlite3
import threading
import types

import attrs
import pytest
import trio
from bank import Deposit, Purse, purse, purse_chart
from databases import execute
from prometheus_client import CollectorRegistry

import fsm_actors.asyncio
from fsm_actors import (
    ANY,
    Chart,
    NoReply,
    ReloadError,
    SaveError,
    WorldBusy,
    WorldClosed,
    open_world,
    open_worlds,
)
from fsm_actors.maps import Grid
from fsm_actors.rooms import checks, locks, stored
from fsm_actors.rooms.database import Database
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
    gate, append = threading.Event(), Database.append
    gate.set()
    monkeypatch.setattr(Database, "append", lambda *given: gate.wait() and append(*given))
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


async def test_the_step_that_ends_a_world_is_neither_told_nor_replayed(store):
    async with kept_in(store) as worlds:
        await pay(worlds)
        worlds["a"].spawn(purse).send_nowait("crash")
        with pytest.raises(WorldClosed):
            await worlds["a"]["ann"].ask(Deposit(10))  # in the same round
        await worlds.close("a")
        assert await pay(worlds) == 2


async def test_changed_code_is_an_error_until_it_is_accepted(store):
    async with killed_after(store) as world:
        for _ in range(3):
            await world["ann"].ask(Deposit(1))
    async with kept_in(store, charts=[purse_chart(2)]) as worlds:
        with pytest.raises(SaveError, match=r"'ann'.*differs.*accept_divergence=True"):
            await pay(worlds)
    async with kept_in(store, charts=[purse_chart(2)], accept_divergence=True) as worlds:
        assert await pay(worlds, 0) == 6


@pytest.mark.parametrize("gain", [1, 2])
@pytest.mark.parametrize("joins_later", [False, True])
async def test_a_field_that_is_new_since_a_kill_is_no_difference(store, gain, joins_later):
    async with killed_after(store, setup=None if joins_later else setup) as world:
        if joins_later:
            setup(world, "a")
        await world["ann"].ask(Deposit(1))
    wider = attrs.make_class("Purse", {"keys": attrs.field(default=0)}, bases=(Purse,), slots=True)
    wider.__module__ = Purse.__module__
    async with kept_in(store, charts=[purse_chart(gain, wider)]) as worlds:
        with pytest.raises(SaveError, match="differs") if gain == 2 else contextlib.nullcontext():
            assert await pay(worlds) == 2
            assert worlds["a"]["ann"].data.keys == 0


async def test_a_hook_that_now_fails_spoils_nothing(store):
    async with killed_after(store) as world:
        await world["ann"].ask(Deposit(1))
    async with kept_in(store, charts=[purse_chart(None)]) as worlds:
        with pytest.raises(SaveError, match="a hook raised TypeError"):
            await pay(worlds)
    async with kept_in(store) as worlds:
        assert await pay(worlds) == 2


async def test_a_log_is_replayed_under_the_parameters_that_it_had(store):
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


async def test_snapshots_bound_the_log(store, monkeypatch):
    monkeypatch.setattr(stored, "_LONGEST_REPLAY_SECONDS", 0)
    monkeypatch.setattr(stored, "_SNAPSHOT_SHARE", 100)
    async with killed_after(store) as world:
        for _ in range(60):
            await world["ann"].ask(Deposit(1))
        with trio.fail_after(20):  # A snapshot may be under way.
            while len(execute(store, "SELECT * FROM fsm_actors_log")) > 10:
                await world["ann"].ask(Deposit(0))
    async with kept_in(store) as worlds:
        assert await pay(worlds) == 61


@attrs.define
class Hoard:
    thing: object = None


async def test_a_world_that_cannot_be_snapshotted_lives_on_its_log(store, caplog):
    chart = Chart("hoard", Hoard)
    chart.add_state("s")
    chart.add_transition(ANY, on="take", do=lambda me, _: setattr(me.data, "thing", print))
    chart.add_transition(ANY, on="drop", do=lambda me, _: setattr(me.data, "thing", 5))
    async with kept_in(store, lambda w, _: w.spawn(chart, name="ann"), charts=[chart]) as worlds:
        async with worlds.use("a") as world:
            await world["ann"].send("take")
        with pytest.raises(TypeError, match=r"data\.thing"):
            await worlds.close("a")
        async with worlds.use("a") as world:
            assert world["ann"].data.thing is print
            await world["ann"].send("drop")
    assert "cannot be saved as it is now" in caplog.text


async def test_input_that_a_recovery_could_not_read_is_named_at_once(store, caplog):
    @attrs.frozen
    class Stranger:
        pass

    async with kept_in(store) as worlds, worlds.use("a") as world:
        await world["ann"].send(Stranger())
        await world.flush()
        assert "no class named 'Stranger'" in caplog.text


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
        ("UPDATE fsm_actors_schema SET version = 2", "schema version 2"),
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
        (":memory:", ValueError, "leave it out"),
        ("postgresql://me:secret%zz@127.0.0.1/db", ValueError, "percent-encoded"),
        (__file__, OSError, "not a database"),
    ],
)
async def test_a_wrong_store_is_named_without_its_password(address, error, words):
    with pytest.raises(error, match=words) as caught:
        async with kept_in(address):
            pass
    assert "secret" not in str(caught.value)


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


@pytest.mark.parametrize("lock", ["_lock_byte", "_lock_file"])
async def test_a_folder_gives_each_world_to_one_user_at_a_time(tmp_path, monkeypatch, lock):
    monkeypatch.setattr(locks, "_lock_byte", getattr(locks, lock))
    async with kept_in(None, saves=tmp_path) as first, kept_in(None, saves=tmp_path) as second:
        await pay(first)
        with pytest.raises(WorldBusy, match="another process"):
            await pay(second)
        assert await pay(second, name="b") == 1
        await first.close("a")
        assert await pay(second) == 2


async def test_a_folder_is_imported_once(store, tmp_path):
    async with kept_in(None, saves=tmp_path) as worlds:
        await pay(worlds, 5)
    before = (tmp_path / "world-a.json").read_bytes()
    for gold in (6, 7):
        async with kept_in(store, saves=tmp_path) as worlds:
            assert await pay(worlds) == gold
    assert (tmp_path / "world-a.json").read_bytes() == before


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


async def test_all_worlds_share_the_time_for_checks(tmp_path, monkeypatch):
    def crowd(world, name):
        for _ in range(50):
            world.spawn(purse)

    hashed = []  # Each takes a millisecond, and no other time passes.
    monkeypatch.setattr(checks, "_hash", lambda actor, version: hashed.append(actor))
    clock = types.SimpleNamespace(perf_counter=lambda: len(hashed) / 1000)
    monkeypatch.setattr(checks, "time", clock)
    async with kept_in(tmp_path / "rooms.db", crowd) as worlds:
        for name in "abcdefghij":
            async with worlds.use(name):
                pass
        assert 20 <= len(hashed) < 60  # With an allowance each, it would be over 100.
