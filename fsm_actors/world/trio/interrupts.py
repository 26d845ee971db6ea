"""Has a Ctrl-C that lands in a world's own code, or in a hook, reach Trio's main task instead."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

import trio

from ...interrupts import DeferredInterrupts

_ROOT = __name__.partition(".")[0]
_DELICATE = tuple(f"{_ROOT}.{name}." for name in ("kernel", "engine", "world", "rooms"))


class _Guard:
    """One for all the worlds of a run, since they need not close in the order they opened."""

    def __init__(self) -> None:
        self.users = 0
        self.stack = contextlib.ExitStack()


_guard: trio.lowlevel.RunVar[_Guard | None] = trio.lowlevel.RunVar("fsm_actors interrupts", None)


@contextlib.contextmanager
def guarded_against_interrupts() -> Iterator[None]:
    if (guard := _guard.get()) is None:
        _guard.set(guard := _Guard())
    # Trio's own handler, called from a system task, does just that. Any other is the user's choice.
    if not guard.users and is_trios(signal.getsignal(signal.SIGINT)):
        later = trio.lowlevel.current_trio_token().run_sync_soon
        guard.stack.enter_context(DeferredInterrupts(later, _is_delicate))
    guard.users += 1
    try:
        yield
    finally:
        guard.users -= 1
        if not guard.users:
            guard.stack.close()


def is_trios(handler: object) -> bool:
    return str(getattr(handler, "__module__", "")).startswith("trio.")


def _is_delicate(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(_DELICATE):
        frame = frame.f_back
    return frame is not None
