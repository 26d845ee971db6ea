"""Puts off a request to end the process until a run or a sweep has written what it has."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

import trio

from ..interrupts import PATIENCE
from ..world.trio.lifetime import is_trios

Result = TypeVar("Result")

_ENDINGS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


class Ending:
    """Notes the first Ctrl-C, SIGTERM or SIGHUP, for work that stops when it is safe to.

    A further Ctrl-C has its usual effect at once, unless it follows so closely that it is the same
    key press, sent on by a wrapper. If one `deferred` block is inside another, the inner gets the
    signal, and `pass_on` hands it to the outer.
    """

    def __init__(self) -> None:
        self.number: int | None = None
        self._since, self._process = 0.0, os.getpid()

    def is_requested(self) -> bool:
        return self.number is not None

    @contextlib.contextmanager
    def deferred(self, notify: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Handles the signals inside this block, and calls `notify` for the first."""
        self._notify, self._usual = notify, _usual_handlers()
        try:
            for number in self._usual:
                signal.signal(number, self)
            yield
        finally:
            for number, usual in self._usual.items():
                signal.signal(number, usual)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        usual = self._usual[number]
        if os.getpid() != self._process:  # A worker that was forked meanwhile has this handler too.
            signal.signal(number, usual)
            signal.raise_signal(number)
        elif self.number is None:
            self.number, self._since = number, time.monotonic()
            self._notify()
        elif time.monotonic() - self._since > PATIENCE and callable(usual):
            usual(number, frame)

    def pass_on(self) -> None:
        """Let the signal, if there was one, have its usual effect."""
        if self.number is not None:
            signal.raise_signal(self.number)


def run_interruptible(
    work: Callable[[trio.CancelScope], Awaitable[Result]], pass_on: bool = False
) -> Result:
    """Run `work`, giving it a scope that Ctrl-C, SIGTERM or SIGHUP cancels.

    With `pass_on`, the signal has its usual effect afterwards.
    """
    ending = Ending()

    async def main() -> Result:
        scope = trio.CancelScope()
        token = trio.lowlevel.current_trio_token()
        with ending.deferred(lambda: token.run_sync_soon(scope.cancel)):
            return await work(scope)

    try:
        return trio.run(main)
    finally:
        if pass_on:
            ending.pass_on()


def _usual_handlers() -> dict[int, Any]:
    """Leaves out a signal that is ignored, as under `nohup`, or that the program handles itself."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    plain = (signal.SIG_DFL, signal.default_int_handler)
    return {
        number: handler
        for number in _ENDINGS
        if (handler := signal.getsignal(number)) in plain
        or isinstance(handler, Ending)
        or is_trios(handler)
    }
