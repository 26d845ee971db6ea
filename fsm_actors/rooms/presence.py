"""Detects that a server on this machine has died, so that its leases can be taken at once.

Each server locks a file of its own, and the system frees that lock however the process ends. The
file is an empty SQLite database, because SQLite can lock one on every system. A server with no file
here may be alive on another machine.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from pathlib import Path

_KEPT_SECONDS = 60  # A dead server's file is kept until its leases have long expired.


class Presence:
    def __init__(self, folder: Path, prefix: str, owner: int) -> None:
        self._folder, self._prefix = folder, prefix
        self._path = self._path_of(owner)
        self._lock: sqlite3.Connection | None = None

    def show(self) -> None:
        """Lock and touch this server's file. If that fails, others just wait for the leases."""
        with contextlib.suppress(OSError, sqlite3.Error):
            if self._lock is None:
                lock = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                self._lock = lock
                self._remove_old_files()
            os.utime(self._path)

    def end(self, has_leases: bool) -> None:
        """Unlock the file. With `has_leases` it stays, to show that those leases are free."""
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
    """Whether the file exists and no process has locked it."""
    try:
        file = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)
        with contextlib.closing(file):
            file.execute("PRAGMA schema_version")
    except sqlite3.Error:
        return False
    return True
