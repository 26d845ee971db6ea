"""What differs between SQLite and PostgreSQL, and which of them an address means."""

from __future__ import annotations

import abc
import contextlib
import os
import re
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

from ..extras import import_extra
from ..values.files import FilePath

WAIT_SECONDS = 5  # for a connection or a lock
_WAL_BYTES = 4_000_000  # the size at which SQLite's WAL is checkpointed


class Dialect(abc.ABC):
    title: str  # names the store in messages, so it has no password
    error: type[Exception]
    now: str  # SQL for the time in seconds, by the clock that all servers share
    bytes_type: str
    serial_type: str  # the type of a key that only grows
    row_lock: str  # keeps a lease from changing hands until the statement has committed
    begin: str
    begin_reading: str  # begins a transaction that sees one moment
    begin_alone: str  # begins a transaction that changes the schema
    find_table: str
    presence: tuple[Path, str]  # the folder and name prefix of the files of `presence.py`

    @abc.abstractmethod
    def connect(self, read_only: bool) -> Any:
        """A new connection, in autocommit mode."""

    def adapt(self, statement: str) -> str:
        return statement

    def tidy(self, connection: Any) -> None:  # noqa: B027
        """Do routine maintenance. The store calls this a few times a second."""


def dialect_for(store: FilePath) -> Dialect:
    # `store` may hold a password, so no error message quotes it.
    if not isinstance(store, str | os.PathLike):
        raise TypeError(
            f"store is a {type(store).__name__}. Pass a file's path, or a postgresql:// address."
        )
    address = os.fspath(store)
    if address.startswith(("postgresql://", "postgres://")):
        return PostgreSQL(address)
    signs = r"\w\w:/|postgres(ql)?:|:[^/\\]*@|(^|[ ;])(host|dbname|password) *=|^[\s\"']|[\s\"']$"
    if re.search(signs, address, re.IGNORECASE) or address in ("", ":memory:"):
        raise ValueError(
            'store must be the path of an SQLite file, such as "rooms.db", or begin with '
            "postgresql://, with no space or quotes around it. To keep rooms only in memory, leave "
            "it out."
        )
    return SQLite(Path(os.path.realpath(address)))


class SQLite(Dialect):
    error = sqlite3.Error
    now = "((julianday('now') - 2440587.5) * 86400)"
    bytes_type = "BLOB"
    serial_type = "INTEGER PRIMARY KEY AUTOINCREMENT"
    row_lock = ""  # A write locks the whole file.
    begin = begin_alone = "BEGIN IMMEDIATE"
    begin_reading = "BEGIN"
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"

    def __init__(self, path: Path) -> None:
        self.title, self._path = str(path), path
        self.presence = path.parent, f".{path.name}-owner-"

    def connect(self, read_only: bool) -> sqlite3.Connection:
        if read_only:
            self._path.stat()  # for a missing file, this error is clearer than SQLite's
            return self._connect("ro")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = self._connect("rwc")
        try:
            connection.executescript(
                f"""PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_WAL_BYTES};
                PRAGMA journal_mode = WAL"""
            )
        except sqlite3.Error as error:
            # Setting `journal_mode` fails at once if the file is busy. That is harmless: another
            # process is then setting it, and the mode is kept in the file.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                connection.close()
                raise
        return connection

    def tidy(self, connection: Any) -> None:
        """Checkpoint a large WAL, while a second connection blocks all writes.

        Before SQLite 3.51.3, a checkpoint that runs beside a write can corrupt the file. That is
        why automatic checkpoints are off.
        """
        with contextlib.suppress(FileNotFoundError):
            if os.path.getsize(f"{self._path}-wal") > _WAL_BYTES:
                with contextlib.closing(self._connect("rw")) as bar:
                    bar.execute("BEGIN IMMEDIATE")
                    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode={mode}"
        return sqlite3.connect(
            address, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )


class PostgreSQL(Dialect):
    now = "extract(epoch FROM clock_timestamp())"
    bytes_type = "BYTEA"
    serial_type = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    row_lock = "FOR SHARE"
    begin = "BEGIN"
    begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    begin_alone = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('fsm_actors'), 0)"
    find_table = "SELECT 1 WHERE to_regclass(?) IS NOT NULL"

    def __init__(self, address: str) -> None:
        self._psycopg = psycopg = import_extra("psycopg", "postgresql", "A PostgreSQL store")
        self.error = psycopg.Error
        self.presence = Path(tempfile.gettempdir()), "fsm_actors-owner-"
        given = None
        with contextlib.suppress(psycopg.Error, ValueError):
            given = psycopg.conninfo.conninfo_to_dict(address)
        # With a bare @ or / in a password, part of the password would be taken for the host, port
        # or database, and could then appear in messages.
        is_clear = bool(re.fullmatch(r"\w+://([^@/]*@)?[^@\s]*?(\?\S*)?", address))
        shown = " ".join(
            str(part) for name, part in (given or {}).items() if "password" not in name
        )
        is_clear = (
            is_clear and "password=" not in shown and ":" not in (given or {}).get("user", "")
        )
        if given is None or not is_clear or re.search(r"[^\d,]", given.get("port", "")):
            raise ValueError(
                "store is not a valid address. Use postgresql://user:password@host:port/database, "
                "with any special character in them percent-encoded."
            )
        self.title = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        # By default, TCP waits a quarter of an hour for a database that has vanished.
        patience = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": 2000 * WAIT_SECONDS}
        patience |= {"keepalives_idle": WAIT_SECONDS, "keepalives_count": WAIT_SECONDS}
        self._settings = patience | {"keepalives_interval": 1} | given | {"client_encoding": "utf8"}

    def connect(self, read_only: bool) -> Any:
        connection = self._psycopg.connect(autocommit=True, **self._settings)
        try:
            # The idle timeout frees the locks of a frozen server before its leases expire.
            # Sequential scans are off because every statement has an index, which a plan that was
            # made for a nearly empty table would ignore.
            connection.execute(
                f"""SET lock_timeout = '{WAIT_SECONDS}s'; SET enable_seqscan = off; SET jit = off;
                SET idle_in_transaction_session_timeout = '{0 if read_only else WAIT_SECONDS}s';
                SET default_transaction_isolation = 'read committed';
                SELECT set_config('synchronous_commit', 'on', false)
                WHERE current_setting('synchronous_commit') = 'off'"""
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def adapt(self, statement: str) -> str:
        return statement.replace("?", "%s")
