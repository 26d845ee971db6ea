"""Tells that a server on this machine has died, so that its rooms need not wait for their leases.

Each server holds a lock on a file of its own, which ends with its process, however that ends. The
file is an empty database, as SQLite knows how to lock one on every system. A server with no file
here may be alive on another machine.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from pathlib import Path

_KEPT_SECONDS = 60  # after a server's last sign of life, by when its leases have long ended


class Presence:
    def __init__(self, folder: Path, prefix: str, owner: int) -> None:
        self._folder, self._prefix = folder, prefix
        self._path = self._path_of(owner)
        self._lock: sqlite3.Connection | None = None

    def show(self) -> None:
        """Call it now and then. If it fails, others only have to wait for the leases."""
        with contextlib.suppress(OSError, sqlite3.Error):
            if self._lock is None:
                lock = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                self._lock = lock
                self._remove_old_files()
            os.utime(self._path)

    def end(self, has_leases: bool) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None
            if not has_leases:
                self._path.unlink(missing_ok=True)

    def has_died(self, owner: int) -> bool:
        return _is_unlocked(self._path_of(owner))

    def _path_of(self, owner: int) -> Path:
        return self._folder / f"{self._prefix}{owner:016x}"

    def _remove_old_files(self) -> None:
        for path in self._folder.iterdir():
            if path.name[:-16] == self._prefix:
                with contextlib.suppress(OSError):
                    if path.stat().st_mtime < time.time() - _KEPT_SECONDS and _is_unlocked(path):
                        path.unlink()


def _is_unlocked(path: Path) -> bool:
    """False too if there is no such file."""
    try:
        file = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)
        with contextlib.closing(file):
            file.execute("PRAGMA schema_version")
    except sqlite3.Error:
        return False
    return True
