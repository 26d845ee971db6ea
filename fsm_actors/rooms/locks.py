"""Named locks in a folder, which end with their process, however that ends."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import struct
import sys
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import TypeAlias

Unlock: TypeAlias = Callable[[], None]


def try_lock(folder: Path, name: str) -> Unlock | None:
    """None if another holds it, in this process or in any other."""
    key = blake2b(name.encode(errors="surrogatepass"), digest_size=7).hexdigest()
    return (_lock_byte if sys.platform == "linux" else _lock_file)(folder, key)


def _lock_byte(folder: Path, key: str) -> Unlock | None:
    """Linux can lock one byte of the folder itself, which leaves no file behind."""
    if sys.platform != "linux":
        raise NotImplementedError
    import fcntl

    def control(command: int, kind: int) -> int:
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, int(key, 16), 1, 0)
        answer: int = struct.unpack_from("h", fcntl.fcntl(descriptor, command, request))[0]
        return answer

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        # A folder takes only shared locks, so take one and then ask whether it is the only one.
        control(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
        is_alone = control(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) == fcntl.F_UNLCK
        return stack.pop_all().close if is_alone else None


def _lock_file(folder: Path, key: str) -> Unlock | None:
    """An empty database, as SQLite knows how to lock a file on every system."""
    (locks := folder / ".locks").mkdir(exist_ok=True)
    file = sqlite3.connect(locks / key, timeout=0, check_same_thread=False)
    try:
        file.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        file.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise OSError(f"{locks / key} cannot be locked: {error}") from error
        return None
    return file.close
