"""The tables of a store, and the statements on them. Every call blocks.

A world that is open has a *lease*, whose token is new each time that it is taken. Each write is a
single statement that commits by itself, and writes nothing unless all its tokens are current. So an
owner that was replaced can write nothing, and one that is frozen keeps no transaction open.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..errors import WorldBusy
from ..values.errors import SaveError
from .dialects import Dialect

SCHEMA_VERSION = 1
LEASE_SECONDS = 6

_SCHEMA = """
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
CREATE TABLE IF NOT EXISTS fsm_actors_schema (version INTEGER PRIMARY KEY);
INSERT INTO fsm_actors_schema VALUES (1) ON CONFLICT DO NOTHING;
"""


class Lease(NamedTuple):
    world: str  # as the tables spell it
    token: int


class Row(NamedTuple):
    """A stretch of a world's log, or a snapshot of all that the rows with lower numbers hold."""

    number: int
    snapshot: bool
    body: bytes


class Database:
    def __init__(self, dialect: Dialect, address: str | None) -> None:
        self.title = dialect.title
        self._dialect = dialect
        self._address = address and _escape(address)
        self._owner = secrets.randbits(63)
        self._connection: Any = None
        self._is_closed = False

    def open(self) -> None:
        if self._is_closed:  # A call that was cancelled may get its thread late.
            raise OSError(f"The store {self.title} is closed.")
        dialect = self._dialect
        try:
            self._connection = connection = dialect.connect(self._owner)
            if not dialect.has_table(connection, "fsm_actors_schema"):
                dialect.run_script(connection, _SCHEMA.format(bytes_type=dialect.bytes_type))
            [(version,)] = connection.execute("SELECT max(version) FROM fsm_actors_schema")
        except dialect.error as error:
            raise self._failure(error) from error
        if version > SCHEMA_VERSION:
            self._disconnect()
            raise SaveError(
                f"{self.title}: it has schema version {version}, and this release reads up to "
                f"{SCHEMA_VERSION}. Upgrade fsm_actors."
            )

    def close(self) -> None:
        self._is_closed = True
        self._disconnect()
        self._dialect.close()

    # Leases.

    def claim(self, name: str) -> Lease:
        lease, now = Lease(_escape(name), secrets.randbits(63)), self._dialect.now
        while True:
            holder = self._select(
                f"SELECT owner, address, expires < {now} FROM fsm_actors_leases WHERE world = ?",
                [lease.world],
            )
            gone = self._owner
            for owner, address, is_over in holder:
                if not is_over and owner != self._owner:
                    if self._is_alive(owner):
                        raise _busy(name, address and _unescape(address))
                    gone = owner
            if self._change(
                f"""INSERT INTO fsm_actors_leases VALUES (?, ?, ?, ?, {now} + {LEASE_SECONDS})
                ON CONFLICT (world) DO UPDATE SET token = excluded.token, owner = excluded.owner,
                    address = excluded.address, expires = excluded.expires
                WHERE fsm_actors_leases.expires < {now} OR fsm_actors_leases.owner = ?""",
                [*lease, self._owner, self._address, gone],
            ):
                return lease

    def renew(self, leases: Collection[Lease]) -> list[Lease]:
        """Returns those that are lost."""
        renewed = self._change_for(
            leases,
            f"""UPDATE fsm_actors_leases SET expires = {self._dialect.now} + {LEASE_SECONDS}
            WHERE token IN ({{}})""",
        )
        return [] if renewed == len(leases) else self._lost(leases)

    def release(self, leases: Collection[Lease]) -> None:
        self._change_for(leases, "DELETE FROM fsm_actors_leases WHERE token IN ({})")

    def _lost(self, leases: Collection[Lease]) -> list[Lease]:
        held = self._select(
            "SELECT world, token FROM fsm_actors_leases WHERE owner = ?", [self._owner]
        )
        return list(set(leases).difference(held))

    def _is_alive(self, owner: int) -> bool:
        try:
            return self._dialect.is_alive(self._connection, owner)
        except self._dialect.error as error:
            raise self._failure(error) from error

    # Logs.

    def read(self, lease: Lease) -> list[Row]:
        """The latest snapshot, and all that follows it."""
        found = self._select(
            """SELECT number, snapshot, body FROM fsm_actors_log WHERE world = ? AND number >= (
                SELECT coalesce(max(number), 0) FROM fsm_actors_log WHERE world = ? AND snapshot = 1
            ) ORDER BY number, snapshot DESC""",
            [lease.world, lease.world],
        )
        return [Row(number, bool(snapshot), body) for number, snapshot, body in found]

    def append(self, rows: Sequence[tuple[Lease, Row]]) -> list[Lease]:
        """Write all, or else none, and return the leases that are lost. It may be repeated."""
        written = self._change(
            f"""INSERT INTO fsm_actors_log
            WITH batch (world, token, number, snapshot, body) AS (
                VALUES {", ".join(["(?, ?, ?, ?, ?)"] * len(rows))}
            )
            SELECT world, number, snapshot, body FROM batch WHERE ? = (
                SELECT count(*) FROM (
                    SELECT 1 FROM batch JOIN fsm_actors_leases AS lease
                    ON lease.world = batch.world AND lease.token = batch.token
                    {self._dialect.row_lock}
                ) AS held
            )
            ON CONFLICT (world, number, snapshot) DO UPDATE SET body = excluded.body""",
            [
                *(v for lease, r in rows for v in (*lease, r.number, int(r.snapshot), r.body)),
                len(rows),
            ],
        )
        leases = {lease for lease, _ in rows}
        return [] if written else self._lost(leases) or list(leases)

    def prune(self, leases: Collection[Lease]) -> None:
        """Delete what the latest snapshots of those worlds have replaced."""
        self._change_for(
            leases,
            """DELETE FROM fsm_actors_log
            WHERE world IN (SELECT world FROM fsm_actors_leases WHERE token IN ({}))
            AND number < (
                SELECT max(number) FROM fsm_actors_log AS later
                WHERE later.world = fsm_actors_log.world AND later.snapshot = 1
            )""",
        )

    # Statements. Each can safely be run twice.

    def _select(self, statement: str, values: Sequence[object]) -> list[Any]:
        return list(self._run(statement, values, has_rows=True)[0])

    def _change(self, statement: str, values: Sequence[object]) -> int:
        return self._run(statement, values, has_rows=False)[1]

    def _change_for(self, leases: Collection[Lease], statement: str) -> int:
        """Their tokens go in place of `{}`."""
        places = ", ".join("?" * len(leases))
        return self._change(statement.format(places), [lease.token for lease in leases])

    def _run(self, statement: str, values: Sequence[object], has_rows: bool) -> tuple[Any, int]:
        if self._connection is None:
            self.open()
        try:
            cursor = self._connection.execute(self._dialect.adapt(statement), values)
            return cursor.fetchall() if has_rows else None, cursor.rowcount
        except self._dialect.error as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> OSError:
        self._disconnect()
        return OSError(f"The store {self.title} failed: {str(error).strip()}")

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


def _busy(name: str, address: str | None) -> WorldBusy:
    where = "in another process" if address is None else f"at {address}"
    return WorldBusy(f"World {name!r} is open {where}.", address)


def _escape(text: str) -> str:
    """As ASCII, since PostgreSQL refuses some characters, and more under some encodings."""
    return text.encode("unicode_escape").decode()


def _unescape(text: str) -> str:
    return text.encode().decode("unicode_escape")
