"""Replaces a file so that a kill or a power cut leaves the old one or the new one, whole."""

import contextlib
import os
import re
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[str]]:
    """A text file that takes the place of `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    try:
        # A device or a pipe must stay what it is.
        is_special = target.exists() and not target.is_file()
        with _open(target, "w") if is_special else _draft_of(target) as file:
            yield file
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def _open(path: Path, mode: str) -> IO[str]:
    return open(path, mode, encoding="utf-8", newline="")


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[IO[str]]:
    _remove_abandoned_drafts(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with _open(draft, "x") as file:
            _claim(file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            if sys.platform == "win32":  # which cannot rename an open file
                file.close()
            draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    _sync_folder(target.parent)


def _claim(file: IO[Any]) -> bool:
    """Locks the file until it is closed or the process dies. False if another writer has it."""
    if sys.platform != "win32":  # where an open file cannot be removed anyway
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Any other error is from a file system without locks.
            return not isinstance(error, BlockingIOError)
    return True


def _remove_abandoned_drafts(target: Path) -> None:
    """Removes the drafts left by processes that were killed while they wrote `target`."""
    is_draft = re.compile(rf"\.{re.escape(target.name)}\.[0-9a-f]{{8}}\.tmp").fullmatch
    with contextlib.suppress(OSError):
        for name in filter(is_draft, os.listdir(target.parent)):
            with contextlib.suppress(OSError):
                with open(target.with_name(name), "rb") as file:
                    is_abandoned = _claim(file)
                if is_abandoned:
                    target.with_name(name).unlink()


def _sync_folder(folder: Path) -> None:
    """The new name is on the disk only once its folder is. Not every system can do this."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
