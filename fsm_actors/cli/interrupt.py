"""Turns Ctrl-C into a cancellation, which a world takes only between ticks."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

Result = TypeVar("Result")


def run_interruptible(work: Callable[[trio.CancelScope], Awaitable[Result]]) -> Result:
    """Run `work`, giving it a scope that the first Ctrl-C cancels. A second one is as usual."""

    async def main() -> Result:
        scope = trio.CancelScope()
        token = trio.lowlevel.current_trio_token()

        def on_interrupt(*_: object) -> None:
            signal.signal(signal.SIGINT, usual)
            token.run_sync_soon(scope.cancel)

        usual = signal.signal(signal.SIGINT, on_interrupt)
        try:
            return await work(scope)
        finally:
            signal.signal(signal.SIGINT, usual)

    return trio.run(main)
