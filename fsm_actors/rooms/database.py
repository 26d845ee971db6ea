"""The tables of a store, and a server's statements on them. Every call blocks.

An open room has a *lease*, which gets a new token each time it is claimed. A commit writes nothing
unless all its tokens are current, so a server that was replaced cannot write. Most commits are one
statement, because after each statement the thread must win the GIL back from a busy event loop.
"""

from __future__ import annotations

import contextlib
import datetime
import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import WorldBusy
from ..values.errors import SaveError
from .dialects import Dialect
from .presence import Presence
from .rows import Row, header_in

SCHEMA_VERSION = 2
LEASE_SECONDS = 6
RENEW_SECONDS = LEASE_SECONDS / 4
KEPT_OPEN = "keep_open"  # the label of a room that `keep_open` holds

_MOST_AT_ONCE = 500  # rows in one statement
_ROWS_CHECKED = 64  # how many log rows the average commit checks for a gap

# Schema 1 has only the first three tables, so these statements also upgrade it.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS fsm_actors_schema (version INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS fsm_actors_leases (
    world TEXT PRIMARY KEY,
    token BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    address TEXT,
    expires DOUBLE PRECISION NOT NULL
);
CREATE TABLE IF NOT EXISTS fsm_actors_log (
    world TEXT NOT NULL,
    number BIGINT NOT NULL,
    snapshot INTEGER NOT NULL,
    body {bytes_type} NOT NULL,
    PRIMARY KEY (world, number, snapshot)
);
CREATE TABLE IF NOT EXISTS fsm_actors_mail (
    id {serial_type},
    world TEXT NOT NULL,
    body {bytes_type} NOT NULL
);
CREATE INDEX IF NOT EXISTS fsm_actors_mail_by_world ON fsm_actors_mail (world, id);
CREATE TABLE IF NOT EXISTS fsm_actors_labels (
    label TEXT NOT NULL,
    world TEXT NOT NULL,
    PRIMARY KEY (label, world)
);
CREATE INDEX IF NOT EXISTS fsm_actors_labels_by_world ON fsm_actors_labels (world);
INSERT INTO fsm_actors_schema VALUES (2) ON CONFLICT DO NOTHING
"""


class Lease(NamedTuple):
    world: str  # the room's name, escaped
    token: int


class Write(NamedTuple):
    """One room's part in a commit."""

    lease: Lease
    row: Row
    base: int  # the earliest row that the room needs, once this one is written
    letters: Sequence[tuple[str, bytes]] = ()  # outgoing, each with the receiving room's name
    delivered: Sequence[int] = ()  # the ids of the letters that the room has handled
    labels_gained: Collection[str] = ()  # by which a room can be found without opening it
    labels_lost: Collection[str] = ()


class CommitRefused(Exception):
    """Nothing was written, because these leases are lost or their logs have missing rows."""

    def __init__(self, lost: list[Lease], with_holes: list[Lease]) -> None:
        self.lost, self.with_holes = lost, with_holes


class Connection:
    """Connects on first use, and again after a failure. Database errors become `OSError`s."""

    def __init__(self, dialect: Dialect, read_only: bool) -> None:
        self.dialect, self.title, self._read_only = dialect, dialect.title, read_only
        self.version = 0  # of the schema; 0 for none
        self._raw: Any = None
        self._is_closed = False

    @property
    def is_connected(self) -> bool:
        return self._raw is not None

    def open(self) -> None:
        if self._is_closed:  # A cancelled call may reach the thread after `close`.
            raise OSError(f"The store {self.title} is closed.")
        if self._raw is not None:
            return
        with self._failures():
            self._raw = self.dialect.connect(self._read_only)
        if self.select(self.dialect.find_table, ["fsm_actors_schema"]):
            [(self.version,)] = self.select("SELECT max(version) FROM fsm_actors_schema")
        if self.version > SCHEMA_VERSION:
            self._disconnect()
            raise SaveError(
                f"{self.title}: it has schema version {self.version}, and this release reads up to "
                f"{SCHEMA_VERSION}. Upgrade fsm_actors."
            )

    def make_tables(self) -> None:
        dialect = self.dialect
        schema = _SCHEMA.format(bytes_type=dialect.bytes_type, serial_type=dialect.serial_type)
        with self.transaction(dialect.begin_alone):
            for statement in schema.split(";"):
                self.change(statement)

    def close(self) -> None:
        self._is_closed = True
        self._disconnect()

    def select(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        self.open()
        with self._failures():
            return list(self._raw.execute(self.dialect.adapt(statement), values).fetchall())

    def change(self, statement: str, values: Sequence[object] = ()) -> int:
        self.open()
        with self._failures():
            return int(self._raw.execute(self.dialect.adapt(statement), values).rowcount)

    def change_each(self, statement: str, rows: Sequence[Sequence[object]]) -> int:
        """Run the statement with `rows` in place of its `{}`. Returns the number changed."""
        return sum(self.change(*_with_rows(statement, some)) for some in _in_chunks(rows))

    @contextlib.contextmanager
    def transaction(self, begin: str) -> Iterator[None]:
        self.change(begin)
        try:
            yield
        except BaseException:
            if self._raw is not None:
                self.change("ROLLBACK")
            raise
        self.change("COMMIT")

    def tidy(self) -> None:
        self.open()
        with self._failures():
            self.dialect.tidy(self._raw)

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except self.dialect.error as error:
            self._disconnect()
            raise OSError(f"The store {self.title} failed: {str(error).strip()}") from error

    def _disconnect(self) -> None:
        raw, self._raw = self._raw, None
        if raw is not None:
            raw.close()


class Database:
    """One server's leases, commits, labels and mail."""

    def __init__(self, dialect: Dialect, address: str | None) -> None:
        self.title, self._dialect = dialect.title, dialect
        self.sql = Connection(dialect, read_only=False)
        self._address = address and escape(address)
        self._owner = secrets.randbits(63)
        self._presence = Presence(*dialect.presence, self._owner)

    def open(self) -> None:
        sql, soon = self.sql, f"{self._dialect.now} + {RENEW_SECONDS + 0.5}"
        sql.open()
        if sql.version < SCHEMA_VERSION:
            # A server of schema 1 has no presence file to show that it has died. So shorten all
            # leases and wait: only a live server renews its own.
            shorten = f"UPDATE fsm_actors_leases SET expires = {soon} WHERE expires > {soon}"
            held = f"SELECT 1 FROM fsm_actors_leases WHERE expires > {self._dialect.now}"
            if sql.version and (sql.change(shorten) or sql.select(held)):
                time.sleep(RENEW_SECONDS + 0.5)
            sql.make_tables()
            sql.version = SCHEMA_VERSION
        self._presence.show()

    def close(self, has_leases: bool = False) -> None:
        self.sql.close()
        self._presence.end(has_leases)

    # Leases.

    def claim(self, name: str, even_from_itself: bool = True) -> Lease:
        """Take the room's lease, or raise `WorldBusy`.

        `even_from_itself` also replaces a lease of this server's, which it may have failed to
        release.
        """
        lease, now = Lease(escape(name), secrets.randbits(63)), self._dialect.now
        gone = own = self._owner if even_from_itself else -1
        while not self.sql.change(
            f"""INSERT INTO fsm_actors_leases VALUES (?, ?, ?, ?, {now} + {LEASE_SECONDS})
            ON CONFLICT (world) DO UPDATE SET token = excluded.token, owner = excluded.owner,
                address = excluded.address, expires = excluded.expires
            WHERE fsm_actors_leases.expires < {now} OR fsm_actors_leases.owner IN (?, ?)""",
            [*lease, self._owner, self._address, own, gone],
        ):
            find = "SELECT owner, address FROM fsm_actors_leases WHERE world = ?"
            for gone, address in self.sql.select(find, [lease.world]):
                if not self._presence.has_died(gone):
                    owner = address and unescape(address)
                    where = "in another process" if owner is None else f"at {owner}"
                    raise WorldBusy(f"World {name!r} is open {where}.", owner)
        return lease

    def renew(self, leases: Sequence[Lease]) -> list[Lease]:
        """Extend the leases, and return any that another server has taken."""
        self._presence.show()
        renewed = self.sql.change_each(
            f"""UPDATE fsm_actors_leases SET expires = {self._dialect.now} + {LEASE_SECONDS}
            WHERE {_OF_THESE}""",
            leases,
        )
        return [] if renewed == len(leases) else self._lost(leases)

    def release(self, leases: Sequence[Lease]) -> None:
        self.sql.change_each(f"DELETE FROM fsm_actors_leases WHERE {_OF_THESE}", leases)

    def _lost(self, leases: Collection[Lease]) -> list[Lease]:
        find = "SELECT world, token FROM fsm_actors_leases WHERE owner = ?"
        return list(set(leases).difference(self.sql.select(find, [self._owner])))

    # Commits.

    def commit(self, writes: Sequence[Write]) -> None:
        """Write everything, or nothing and raise `CommitRefused`. Safe to retry after a failure."""
        sql = self.sql
        rare = [w for w in writes if w.letters or w.delivered or w.labels_gained or w.labels_lost]
        needs_more = rare or len(writes) > _MOST_AT_ONCE
        with sql.transaction(self._dialect.begin) if needs_more else contextlib.nullcontext():
            sent = [(escape(room), body) for w in self._unsent(rare) for room, body in w.letters]
            for some in _in_chunks(checks := _with_checks(writes)):
                if not self._append(some):
                    lost = self._lost({write.lease for write in writes})
                    raise CommitRefused(lost, [] if lost else self._with_holes(checks))
            sql.change_each("INSERT INTO fsm_actors_mail (world, body) VALUES {}", sent)
            delivered = [(letter,) for write in rare for letter in write.delivered]
            sql.change_each("DELETE FROM fsm_actors_mail WHERE id IN (VALUES {})", delivered)
            for write in rare:
                world = write.lease.world
                sql.change_each(_LABEL, [(escape(each), world) for each in write.labels_gained])
                sql.change_each(_UNLABEL, [(escape(each), world) for each in write.labels_lost])

    def _unsent(self, writes: Sequence[Write]) -> Iterator[Write]:
        """The writes whose letters are not stored yet.

        An earlier attempt may have been committed although it seemed to fail.
        """
        find = "SELECT 1 FROM fsm_actors_log WHERE world = ? AND number >= ? LIMIT 1"
        for write in writes:
            if write.letters and not self.sql.select(find, [write.lease.world, write.row.number]):
                yield write

    def _append(self, rows: Sequence[Sequence[object]]) -> int:
        """Insert all the rows, or none if a lease is lost or a log has a gap. Returns the count."""
        statement, values = _with_rows(
            f"""INSERT INTO fsm_actors_log
            WITH batch (world, token, number, base, since, snapshot, body) AS (VALUES {{}})
            SELECT world, number, snapshot, body FROM batch WHERE NOT EXISTS (
                SELECT 1 FROM batch WHERE {_HAS_A_HOLE} OR token <> coalesce((
                    SELECT lease.token FROM fsm_actors_leases AS lease
                    WHERE lease.world = batch.world {self._dialect.row_lock}
                ), -1)
            )
            ON CONFLICT (world, number, snapshot) DO UPDATE SET body = excluded.body""",
            rows,
        )
        return self.sql.change(statement, values)

    def _with_holes(self, checks: Sequence[Sequence[Any]]) -> list[Lease]:
        statement = f"""WITH batch (world, token, number, base, since) AS (VALUES {{}})
            SELECT world, token FROM batch WHERE {_HAS_A_HOLE}"""
        chunks = _in_chunks([check[:5] for check in checks])
        return [Lease(*f) for some in chunks for f in self.sql.select(*_with_rows(statement, some))]

    def prune(self, bases: Sequence[tuple[Lease, int]]) -> None:
        """Delete each room's log rows before the given number, if the lease is still current."""
        with self.sql.transaction(self._dialect.begin):
            for lease, base in bases:
                self.sql.change(
                    """DELETE FROM fsm_actors_log WHERE world = ? AND number < ? AND EXISTS (
                        SELECT 1 FROM fsm_actors_leases WHERE world = ? AND token = ?
                    )""",
                    [lease.world, base, *lease],
                )

    def delete(self, name: str, updated: datetime.datetime | None = None) -> bool:
        """Delete a closed room. False if there is none, or it has had a commit since `updated`."""
        sql, world = self.sql, escape(name)
        sql.open()
        with sql.transaction(self._dialect.begin):
            self.release([self.claim(name, even_from_itself=False)])
            find = "SELECT body FROM fsm_actors_log WHERE world = ? ORDER BY number DESC LIMIT 1"
            last = sql.select(find, [world])
            if updated and last and (header := header_in(last[0][0])) and header.updated != updated:
                return False
            tables = ("log", "mail", "labels") if sql.version > 1 else ("log",)
            counts = [
                sql.change(f"DELETE FROM fsm_actors_{t} WHERE world = ?", [world]) for t in tables
            ]
        return any(counts)

    # Labels and mail.

    def labels_of(self, lease: Lease) -> set[str]:
        find = "SELECT label FROM fsm_actors_labels WHERE world = ?"
        return {unescape(label) for (label,) in self.sql.select(find, [lease.world])}

    def labelled(self, label: str, only_open: bool) -> list[str]:
        """The names of up to 16 rooms that have the label."""
        found = self.sql.select(
            f"""SELECT labels.world FROM fsm_actors_labels AS labels
            LEFT JOIN fsm_actors_leases AS lease ON lease.world = labels.world
            WHERE label = ? {f"AND expires > {self._dialect.now}" if only_open else ""} LIMIT 16""",
            [escape(label)],
        )
        return [unescape(name) for (name,) in found]

    def wanted(self, kept_open: bool) -> list[str]:
        """The rooms that this server should open, or deliver mail to.

        These are the rooms with waiting mail and, with `kept_open`, the closed rooms that
        `keep_open` holds. Rooms that another live server owns are left out.
        """
        found = self.sql.select(
            f"""SELECT wanted.world, has_mail, owner, expires < {self._dialect.now} FROM (
                SELECT DISTINCT world, 1 AS has_mail FROM fsm_actors_mail
                UNION ALL SELECT world, 0 FROM fsm_actors_labels WHERE label = ?
            ) AS wanted LEFT JOIN fsm_actors_leases AS lease ON lease.world = wanted.world
            WHERE has_mail = 1 OR owner IS NULL OR owner <> ? OR expires < {self._dialect.now}""",
            [KEPT_OPEN if kept_open else "", self._owner],
        )
        owners = {owner for _, _, owner, _ in found} - {None, self._owner}
        alive = {owner for owner in owners if not self._presence.has_died(owner)}
        return [
            unescape(name) for name, _, owner, is_over in found if is_over or owner not in alive
        ]

    def mail_for(self, lease: Lease, most: int) -> list[tuple[int, bytes]]:
        find = "SELECT id, body FROM fsm_actors_mail WHERE world = ? ORDER BY id LIMIT ?"
        return self.sql.select(find, [lease.world, most])


_OF_THESE = "(world, token) IN (SELECT * FROM (VALUES {}) AS these)"
_LABEL = "INSERT INTO fsm_actors_labels VALUES {} ON CONFLICT DO NOTHING"
_UNLABEL = """DELETE FROM fsm_actors_labels
    WHERE (label, world) IN (SELECT * FROM (VALUES {}) AS these)"""
_HAS_A_HOLE = """since < number AND (
    NOT EXISTS (
        SELECT 1 FROM fsm_actors_log AS log WHERE log.world = batch.world AND log.number = base
    ) OR number - since <> (
        SELECT count(*) FROM fsm_actors_log AS log
        WHERE log.world = batch.world AND log.number >= since AND log.number < batch.number
    )
)"""


def _with_checks(writes: Sequence[Write]) -> list[tuple[Any, ...]]:
    """The rows for `_append`, each with `since`: the number from which to check for a gap.

    Counting a long log is slow, so only some of its commits check all of it.
    """
    checked = {write.lease for write in writes if write.row.snapshot}
    bases = {write.lease: write.base for write in writes}
    rows = []
    for lease, (number, snapshot, body), *_ in writes:
        base = since = number if lease in checked else min(bases[lease], number)
        if number % (1 + (number - base) // _ROWS_CHECKED):
            since = number - 1
        checked.add(lease)
        rows.append((*lease, number, base, since, int(snapshot), body))
    return rows


def _in_chunks(rows: Sequence[Any]) -> list[Sequence[Any]]:
    return [rows[at : at + _MOST_AT_ONCE] for at in range(0, len(rows), _MOST_AT_ONCE)]


def _with_rows(statement: str, rows: Sequence[Sequence[object]]) -> tuple[str, list[object]]:
    places = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
    return statement.replace("{}", places), [value for row in rows for value in row]


def has_room(sql: Connection, name: str) -> bool:
    return bool(sql.select("SELECT 1 FROM fsm_actors_log WHERE world = ? LIMIT 1", [escape(name)]))


def read_rows(sql: Connection, name: str) -> list[Row]:
    found = sql.select(
        """SELECT number, snapshot, body FROM fsm_actors_log WHERE world = ?
        ORDER BY number, snapshot DESC""",
        [escape(name)],
    )
    return [Row(number, bool(snapshot), body) for number, snapshot, body in found]


def escape(text: str) -> str:
    """Text as ASCII, since PostgreSQL refuses NUL, and more characters under some encodings."""
    return text.encode("unicode_escape").decode()


def unescape(text: str) -> str:
    return text.encode().decode("unicode_escape")
