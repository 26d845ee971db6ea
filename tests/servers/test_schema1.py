"""Stores of schema 1, with rooms that were closed and rooms that were killed."""

import contextlib
import sqlite3
from pathlib import Path

import attrs
import psycopg
import pytest
from bank import Deposit, Purse, purse_chart
from click.testing import CliRunner
from databases import execute
from test_stores import in_cents, kept_in, pay

from fsm_actors import SaveError
from fsm_actors.cli import main
from fsm_actors.rooms.database import Connection, Database
from fsm_actors.rooms.dialects import dialect_for

# In each room Ann has 3 gold. She came to "joined" after its snapshot.
FIXTURE = (Path(__file__).parents[1] / "fixtures" / "bank-store-v1.sql").read_text()
ROOMS = ("closed", "killed", "joined")


@pytest.fixture
def old(store):
    if store.startswith("postgresql"):
        with psycopg.connect(store, autocommit=True) as connection:
            connection.execute(FIXTURE.replace("BLOB", "BYTEA").replace(",X'", ",'\\x"))
    else:
        with contextlib.closing(sqlite3.connect(store)) as connection:
            connection.executescript(FIXTURE)
    return store


async def test_all_open_whole_and_are_then_free_of_their_code(old):
    async with kept_in(old) as worlds:
        listed = [
            (room.name, room.tick, room.actors, room.updated) for room in await worlds.stored()
        ]
        assert listed == [(name, 6, 1, None) for name in sorted(ROOMS)]
        assert [await pay(worlds, name=name) for name in ROOMS] == [4] * 3
        execute(old, "DELETE FROM fsm_actors_leases")
    async with kept_in(old, charts=[purse_chart(2)]) as worlds:
        assert [await pay(worlds, name=name) for name in ROOMS] == [6] * 3
    assert execute(old, "SELECT max(version) FROM fsm_actors_schema") == [(2,)]


async def test_a_migration_reaches_what_the_log_holds(old):
    async with kept_in(old, migrate=in_cents, metadata={"game": 2}) as worlds:
        assert [await pay(worlds, 0, name) for name in ROOMS] == [300] * 3


async def test_changed_code_is_an_error_until_it_is_accepted(old):
    async with kept_in(old, charts=[purse_chart(2)]) as worlds:
        with pytest.raises(SaveError, match=r"'ann'.*differs.*accept_divergence=True"):
            await pay(worlds, name="killed")
    async with kept_in(old, charts=[purse_chart(None)]) as worlds:
        with pytest.raises(SaveError, match="a hook raised TypeError"):
            await pay(worlds, name="killed")
    async with kept_in(old, charts=[purse_chart(2)], accept_divergence=True) as worlds:
        assert await pay(worlds, 0, "killed") == 6


@pytest.mark.parametrize("room", ["killed", "joined"])
async def test_a_field_that_is_new_since_a_kill_is_no_difference(old, room):
    wider = attrs.make_class("Purse", {"keys": attrs.field(default=0)}, bases=(Purse,), slots=True)
    wider.__module__ = Purse.__module__
    async with kept_in(old, charts=[purse_chart(2, wider)]) as worlds:
        with pytest.raises(SaveError, match="differs"):
            await pay(worlds, name=room)
    async with kept_in(old, charts=[purse_chart(1, wider)]) as worlds, worlds.use(room) as world:
        assert (await world["ann"].ask(Deposit(1)), world["ann"].data.keys) == (4, 0)


async def test_an_upgrade_that_is_cut_off_at_any_statement_loses_nothing(old, monkeypatch):
    change, left = Connection.change, 0

    def change_or_break(sql, statement, values=()):
        nonlocal left
        if (left := left - 1) < 0:
            sql.close()
            raise OSError("cut")
        return change(sql, statement, values)

    for allowed in range(10):
        database, left = Database(dialect_for(old), None), allowed
        with monkeypatch.context() as patch, pytest.raises(OSError, match="cut"):
            patch.setattr(Connection, "change", change_or_break)
            database.open()
        assert execute(old, "SELECT version FROM fsm_actors_schema") == [(1,)]
    async with kept_in(old) as worlds:
        assert [await pay(worlds, name=name) for name in ROOMS] == [4] * 3


async def test_an_old_lease_that_is_about_to_end_is_waited_for(old):
    soon = f"{dialect_for(old).now} + 1.5"
    execute(old, f"INSERT INTO fsm_actors_leases VALUES ('closed', 1, 1, NULL, {soon})")
    async with kept_in(old) as worlds:
        assert await pay(worlds, name="closed") == 4


def test_the_command_reads_it_without_upgrading_it(old, tmp_path):
    def rooms(*words):
        return CliRunner().invoke(main, ["rooms", old, *words]).output

    assert "gold=3" in rooms("show", "closed")
    assert "only the game's code can replay" in rooms("show", "killed")
    assert "Rooms: 3" in rooms("backup", str(tmp_path / "backup.db"))
    assert execute(str(tmp_path / "backup.db"), "SELECT version FROM fsm_actors_schema") == [(1,)]
    assert "Deleted nothing" in rooms("delete", "--older-than", "0s")
    assert "Deleted joined" in rooms("delete", "joined")
    assert execute(old, "SELECT version FROM fsm_actors_schema") == [(1,)]
