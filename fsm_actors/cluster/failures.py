"""Carries errors and log lines from a worker to the user."""

from __future__ import annotations

import contextlib
import logging
import threading
import traceback
from collections.abc import Iterator
from types import TracebackType

import tblib.pickling_support

from ..processes.bundle import Codec


def portable(error: Exception, codec: Codec) -> Exception:
    """Makes `error` keep its traceback when pickled. If it cannot be, returns a substitute."""
    tblib.pickling_support.install(error)
    try:
        codec.unpack(codec.pack(error))
    except Exception:
        substitute = RuntimeError(f"{type(error).__name__}: {error}")
        for note in getattr(error, "__notes__", ()):
            substitute.add_note(str(note))
        tblib.pickling_support.install(substitute)
        return substitute.with_traceback(error.__traceback__)
    return error


def arrived(error: Exception) -> Exception:
    """Strips tblib's made-up column numbers from a traceback, which Python would underline."""
    rebuilt = None
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        rebuilt = TracebackType(rebuilt, frame, -1, line)
    return error.with_traceback(rebuilt)


class Log(logging.Handler):
    """Keeps what this thread's world logs, such as a crash that it survives."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()
        self._lines: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread:
            self._lines.append((record.levelno, self.format(record)))

    def take(self) -> list[tuple[int, str]]:
        lines, self._lines = self._lines, []
        return lines

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        logger = logging.getLogger("fsm_actors")
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
