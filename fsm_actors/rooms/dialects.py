"""What differs between SQLite and PostgreSQL: how to connect, and how to tell a dead owner."""

from __future__ import annotations

import abc
import os
import re
import sqlite3
from pathlib import Path
from typing import Any

from ..extras import import_extra
from ..values.files import FilePath
from .locks import Unlock, try_lock

_WAIT_SECONDS = 5  # for a connection or a lock


class Dialect(abc.ABC):
    title: str  # for messages, so with no password
    error: type[Exception]
    now: str  # seconds, by the one clock that all owners share
    bytes_type: str
    row_lock: str  # keeps a lease from changing hands until the statement has committed

    @abc.abstractmethod
    def connect(self, owner: int) -> Any:
        """In autocommit mode, and with a sign of life for `owner` that ends with its process."""

    @abc.abstractmethod
    def has_table(self, connection: Any, name: str) -> bool: ...

    @abc.abstractmethod
    def run_script(self, connection: Any, script: str) -> None:
        """As one transaction, and not at once with another process."""

    @abc.abstractmethod
    def is_alive(self, connection: Any, owner: int) -> bool: ...

    def adapt(self, statement: str) -> str:
        return statement

    def close(self) -> None:  # noqa: B027
        """After the connection."""


def dialect_for(store: FilePath) -> Dialect:
    if not isinstance(store, str | os.PathLike):
        raise TypeError(f"store is {store!r}. Pass a file's path, or a postgresql:// address.")
    address = os.fspath(store)
    if address.startswith(("postgresql://", "postgres://")):
        return PostgreSQL(address)
    # Such a text may hold a password, so none of it is repeated.
    if re.match(r"[\w+]{2,}:/|.*\b(host|dbname)=", address) or address in ("", ":memory:"):
        raise ValueError(
            'store must be the path of an SQLite file, such as "rooms.db", or begin with '
            "postgresql://. To keep rooms only in memory, leave it out."
        )
    return SQLite(Path(os.path.realpath(address)))


class SQLite(Dialect):
    error = sqlite3.Error
    now = "((julianday('now') - 2440587.5) * 86400)"
    bytes_type = "BLOB"
    row_lock = ""  # A write has the whole file.

    def __init__(self, path: Path) -> None:
        self.title = str(path)
        self._path = path
        self._unlock: Unlock | None = None

    def connect(self, owner: int) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._unlock = self._unlock or try_lock(self._path.parent, f"owner {owner}")
        connection = sqlite3.connect(
            self._path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            # This alone does not wait its turn. The setting lasts, and another is making it now.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                connection.close()
                raise
        return connection

    def has_table(self, connection: Any, name: str) -> bool:
        found = connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name])
        return bool(found.fetchall())

    def run_script(self, connection: Any, script: str) -> None:
        connection.executescript(f"BEGIN IMMEDIATE; {script} COMMIT;")

    def is_alive(self, connection: Any, owner: int) -> bool:
        if (unlock := try_lock(self._path.parent, f"owner {owner}")) is not None:
            unlock()
        return unlock is None

    def close(self) -> None:
        if self._unlock is not None:
            self._unlock()


class PostgreSQL(Dialect):
    now = "extract(epoch FROM clock_timestamp())"
    bytes_type = "BYTEA"
    row_lock = "FOR SHARE OF lease"

    def __init__(self, address: str) -> None:
        self._psycopg = psycopg = import_extra("psycopg", "postgresql", "A PostgreSQL store")
        self.error = psycopg.Error
        try:
            given = psycopg.conninfo.conninfo_to_dict(address)
        except psycopg.Error:  # whose message would show the password
            raise ValueError(
                "store is not a valid address. Use postgresql://user:password@host:port/database, "
                "with any special character in them percent-encoded."
            ) from None
        self.title = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        # By default, a server that has vanished would be waited for during a quarter of an hour.
        patience = {"connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": 2000 * _WAIT_SECONDS}
        self._settings = patience | {"keepalives_idle": _WAIT_SECONDS} | given

    def connect(self, owner: int) -> Any:
        connection = self._psycopg.connect(autocommit=True, **self._settings)
        try:
            connection.execute(
                f"""SET lock_timeout = '{_WAIT_SECONDS}s';
                SET default_transaction_isolation = 'read committed';
                SELECT set_config('synchronous_commit', 'on', false)
                WHERE current_setting('synchronous_commit') = 'off'"""
            )
            # Shared, since the server may not yet have noticed the end of an earlier connection.
            connection.execute("SELECT pg_advisory_lock_shared(%s)", [owner])
        except BaseException:
            connection.close()
            raise
        return connection

    def has_table(self, connection: Any, name: str) -> bool:
        return connection.execute("SELECT to_regclass(%s)", [name]).fetchone()[0] is not None

    def run_script(self, connection: Any, script: str) -> None:
        connection.execute(f"SELECT pg_advisory_xact_lock(hashtext('fsm_actors'), 0); {script}")

    def is_alive(self, connection: Any, owner: int) -> bool:
        found = connection.execute("SELECT pg_try_advisory_xact_lock(%s)", [owner])
        return not found.fetchone()[0]

    def adapt(self, statement: str) -> str:
        return statement.replace("?", "%s")
