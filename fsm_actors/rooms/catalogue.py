"""Lists, reads and backs up a store's rooms, without the game's code, a lease or a write."""

from __future__ import annotations

import contextlib
import datetime
import os
import tempfile
from pathlib import Path

import attrs

from ..values.errors import SaveError, reading
from ..values.files import Document
from . import schema1
from .database import Connection, read_rows, unescape
from .dialects import SQLite
from .rows import fold, header_in

_MOST_IN_A_HEADER = 200  # bytes


@attrs.frozen
class RoomInfo:
    """A room in a store, as of its last commit.

    `updated` is the time of that commit, `actors` counts the running actors, and `size` is in
    bytes. `owner` is the `address` of the server that has the room open, `"unnamed"` if that server
    gave none, or None if the room is closed. `updated` is None for a room that was last open under
    schema 1. For a damaged room, `tick` and `actors` are None too.
    """

    name: str
    updated: datetime.datetime | None
    tick: int | None
    actors: int | None
    size: int
    owner: str | None


def list_rooms(sql: Connection) -> list[RoomInfo]:
    """Every room in the store, in order of name."""
    found = sql.select(
        f"""SELECT room.world, size, substr(body, 1, {_MOST_IN_A_HEADER}), address, lease.world
        FROM (
            SELECT world, max(number) AS last, sum(length(body)) AS size
            FROM fsm_actors_log GROUP BY world
        ) AS room
        JOIN fsm_actors_log AS log ON log.world = room.world AND log.number = last
        LEFT JOIN fsm_actors_leases AS lease
            ON lease.world = room.world AND expires > {sql.dialect.now}"""
    )
    rooms = {}
    for world, size, start, address, lease in found:
        name, owner = unescape(world), lease and unescape(address or "unnamed")
        updated = tick = actors = None
        with contextlib.suppress(SaveError), reading(name):
            if header := header_in(start):
                updated, tick, actors = header.updated, header.tick, header.actors
            elif rows := read_rows(sql, name):
                save, entries = schema1.split(name, rows)
                tick = (entries or [save["world"]])[-1]["tick"]
                counts = [entry["check"]["count"] for entry in entries if "check" in entry]
                actors = counts[-1] if counts else sum("data" in tree for tree in save["actors"])
        rooms[name] = RoomInfo(name, updated, tick, actors, int(size), owner)
    return [rooms[name] for name in sorted(rooms)]


def read_room(sql: Connection, name: str) -> Document | None:
    """The room as a save, or None if the store has no such room."""
    if not (rows := read_rows(sql, name)):
        return None
    place = f"World {name!r} in {sql.title}"
    with reading(place):
        if header_in(rows[-1].body) is not None:
            return list(fold(rows))[-1]
    save, entries = schema1.split(place, rows)
    if entries:
        raise SaveError(
            f"{place} has a log of schema 1, which only the game's code can replay. Open the room "
            "once in a server."
        )
    return save


def back_up(sql: Connection, path: Path) -> int:
    """Copy one moment of the store into a new SQLite file. Returns the number of rooms."""
    if os.path.lexists(path):
        raise ValueError(f"{path} is there already, and could be a store. Name a new file.")
    path.parent.stat()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        copy = Connection(SQLite(Path(folder, path.name).absolute()), read_only=False)
        with contextlib.closing(copy):
            copy.make_tables()
            with sql.transaction(sql.dialect.begin_reading), copy.transaction("BEGIN"):
                rooms = sql.select("SELECT DISTINCT world FROM fsm_actors_log")
                for room in rooms:  # one at a time, so that a large store needs little memory
                    rows = sql.select("SELECT * FROM fsm_actors_log WHERE world = ?", room)
                    copy.change_each("INSERT INTO fsm_actors_log VALUES {}", rows)
                for table in ("fsm_actors_mail", "fsm_actors_labels") if sql.version > 1 else ():
                    rows = sql.select(f"SELECT * FROM {table}")
                    copy.change_each(f"INSERT INTO {table} VALUES {{}}", rows)
                # A backup from before an upgrade must still open in the earlier release.
                copy.change("UPDATE fsm_actors_schema SET version = ?", [sql.version])
            copy.select("PRAGMA journal_mode = DELETE")  # Folds the WAL into the one file.
        os.replace(Path(folder, path.name), path)
    return len(rooms)
