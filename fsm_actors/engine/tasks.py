"""Async work that a hook has asked for. The engine only keeps track of it; a driver may run it."""

from __future__ import annotations

import logging
from collections.abc import Callable

from ..chart.events import TaskFailed

logger = logging.getLogger("fsm_actors")


class Task:
    def __init__(self, number: int) -> None:
        self.number = number  # among its actor's; how a recording names it
        self.cancelled = False
        self._on_cancel: Callable[[], None] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self._on_cancel is not None:
            self._on_cancel()

    def when_cancelled(self, callback: Callable[[], None]) -> None:
        self._on_cancel = callback
        if self.cancelled:
            callback()


def log_failure(actor: object, result: object, why: str) -> None:
    """If `result` is a failure, which no row will now see."""
    if isinstance(result, TaskFailed):
        logger.error("A task of %s failed, and %s.", actor, why, exc_info=result.error)
