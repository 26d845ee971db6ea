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
    key press, sent on by a wrapper.
    """

    def __init__(self) -> None:
        self._number: int | None = None
        self._since = 0.0

    def is_requested(self) -> bool:
        return self._number is not None

    @contextlib.contextmanager
    def deferred(self, notify: Callable[[], object] = lambda: None) -> Iterator[None]:
        process = os.getpid()

        def handler(number: int, frame: FrameType | None) -> None:
            if os.getpid() != process:  # A worker that was forked meanwhile has inherited this.
                signal.signal(number, usual[number])
                signal.raise_signal(number)
            elif self._number is None:
                self._number, self._since = number, time.monotonic()
                notify()
            elif time.monotonic() - self._since > PATIENCE and callable(then := usual[number]):
                then(number, frame)

        usual = _usual_handlers()
        with _replacing(usual, handler):
            yield

    def pass_on(self) -> None:
        """Let the signal, if there was one, have its usual effect."""
        if self._number is not None:
            signal.raise_signal(self._number)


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


class Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def endings_raised() -> contextlib.AbstractContextManager[None]:
    """Makes `Signalled` the usual effect of all three, so that a command can have a last word."""
    return _replacing(_usual_handlers(), _raise_signalled)


def _raise_signalled(number: int, frame: FrameType | None) -> None:
    raise Signalled(number)


def _usual_handlers() -> dict[int, Any]:
    """Not of a signal that is ignored, as under `nohup`, or that the program handles itself."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    plain = (signal.SIG_DFL, signal.default_int_handler, _raise_signalled)
    handlers = {number: signal.getsignal(number) for number in _ENDINGS}
    return {number: each for number, each in handlers.items() if each in plain or is_trios(each)}


@contextlib.contextmanager
def _replacing(
    usual: dict[int, Any], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    try:
        for number in usual:
            signal.signal(number, handler)
        yield
    finally:
        for number, before in usual.items():
            signal.signal(number, before)
