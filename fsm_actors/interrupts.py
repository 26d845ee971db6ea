"""Puts Ctrl-C off until it can do no harm.

Python raises `KeyboardInterrupt` wherever the program happens to be. In a hook, that would leave a
tick half done, and the world could no longer be saved. So while a world runs, the signal is passed
on to its usual handler later, at a safe point. A hook may also never return, so a Ctrl-C that comes
when an earlier one has waited for a second is passed on at once.
"""

from __future__ import annotations

import contextlib
import inspect
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

PATIENCE = 1.0

Later = Callable[[Callable[[], object]], object]


@contextlib.contextmanager
def deferring_interrupts(
    later: Later, when: Callable[[FrameType | None], bool] = lambda frame: True
) -> Iterator[None]:
    """`later(f)` must have `f` called at a safe point. `when` is given the interrupted frame."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    waiting_since: float | None = None
    active = True

    def pass_on() -> None:
        nonlocal waiting_since
        waiting_since = None
        usual(signal.SIGINT, inspect.currentframe())

    def handler(number: int, frame: FrameType | None) -> None:
        nonlocal waiting_since
        now = time.monotonic()
        if not active or not when(frame) or now - (waiting_since or now) > PATIENCE:
            usual(number, frame)
        elif waiting_since is None:  # Several that wait together count as one.
            waiting_since = now
            later(pass_on)

    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        active = False  # Whoever has put a handler over this one may yet put this one back.
        if signal.getsignal(signal.SIGINT) is handler:
            signal.signal(signal.SIGINT, usual)
