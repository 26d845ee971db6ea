"""Turns a request to end the process into a cancellation, which a run takes between two ticks."""

import signal
import threading
import time
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import TypeVar

import trio

from ..interrupts import PATIENCE
from ..runtime.interrupts import is_trios

Result = TypeVar("Result")

_ENDINGS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


def run_interruptible(
    work: Callable[[trio.CancelScope], Awaitable[Result]], pass_on: bool = False
) -> Result:
    """Run `work`, giving it a scope that Ctrl-C, SIGTERM or SIGHUP cancels.

    With `pass_on`, the signal has its usual effect afterwards. A further Ctrl-C has it at once,
    unless it follows so closely that it is the same key press, sent on by a wrapper.
    """
    caught: list[tuple[int, float]] = []

    async def main() -> Result:
        scope = trio.CancelScope()
        token = trio.lowlevel.current_trio_token()

        def handler(number: int, frame: FrameType | None) -> None:
            if not caught:
                caught.append((number, time.monotonic()))
                token.run_sync_soon(scope.cancel)
            elif time.monotonic() - caught[0][1] > PATIENCE and callable(then := usual[number]):
                then(number, frame)

        usual = {number: signal.getsignal(number) for number in _ENDINGS if _can_take(number)}
        for number in usual:
            signal.signal(number, handler)
        try:
            return await work(scope)
        finally:
            for number, before in usual.items():
                signal.signal(number, before)

    try:
        return trio.run(main)
    finally:
        if caught and pass_on:
            signal.raise_signal(caught[0][0])


def _can_take(number: int) -> bool:
    """Not one that is ignored, as under `nohup`, or that the program handles itself."""
    usual = signal.getsignal(number)
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and (usual is signal.SIG_DFL or is_trios(usual))
