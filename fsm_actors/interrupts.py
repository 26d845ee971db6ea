"""Puts Ctrl-C off until it can do no harm.

Python raises `KeyboardInterrupt` wherever the program happens to be. In a hook, that would leave a
tick half done, and the world could no longer be saved. So while a world runs, the signal is passed
on to its usual handler later, at a safe point. A hook may also never return, so a Ctrl-C that comes
when an earlier one has waited for a second is passed on at once.
"""

from __future__ import annotations

import inspect
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

PATIENCE = 1.0

Later = Callable[[Callable[[], object]], object]


class DeferredInterrupts:
    """A context manager that installs itself as the handler of SIGINT."""

    def __init__(
        self, later: Later, when: Callable[[FrameType | None], bool] | None = None
    ) -> None:
        """`later(f)` must arrange for `f` to be called at a safe point.

        `when` gets the interrupted frame, and says whether to defer. By default it always does.
        """
        self._later, self._when = later, when
        self._waiting_since: float | None = None
        self._active = False
        self._usual: Callable[[int, FrameType | None], object] = signal.default_int_handler

    def __enter__(self) -> None:
        usual = signal.getsignal(signal.SIGINT)
        if callable(usual) and threading.current_thread() is threading.main_thread():
            self._usual = self._usual if usual is self else usual
            self._active, self._waiting_since = True, None
            signal.signal(signal.SIGINT, self)

    def __exit__(self, *_: object) -> None:
        if self._active:
            # Code that installed a handler over this one may restore this one later, so become
            # inert.
            self._active = False
            if (other := signal.signal(signal.SIGINT, self._usual)) not in (self, None):
                signal.signal(signal.SIGINT, other)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        is_safe = not self._active or (self._when is not None and not self._when(frame))
        if is_safe or now - (self._waiting_since or now) > PATIENCE:
            self._usual(number, frame)
        elif self._waiting_since is None:  # Several waiting interrupts count as one.
            self._waiting_since = now
            self._later(self._pass_on)

    def _pass_on(self) -> None:
        self._waiting_since = None
        self._usual(signal.SIGINT, inspect.currentframe())


class Uninterrupted(DeferredInterrupts):
    """Ctrl-C waits for `pass_on`, or for the end of the outermost block."""

    def __init__(self) -> None:
        self._waiting: list[Callable[[], object]] = []
        self._depth = 0
        super().__init__(self._waiting.append)

    def __enter__(self) -> None:
        if not self._depth:
            super().__enter__()
        self._depth += 1

    def __exit__(self, *failure: object) -> None:
        self._depth -= 1
        if not self._depth:
            super().__exit__()
            if failure[0] is None:
                self.pass_on()
            self._waiting.clear()

    def pass_on(self) -> None:
        while self._waiting:
            self._waiting.pop()()
