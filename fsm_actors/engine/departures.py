"""The actors that have stopped since the last tick began.

Each is kept until the next, for its view, its mail and its watchers. A paused world may never have
a next tick, so of those that nobody has seen or has any dealings with, only the latest are kept.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .views import Visible

MOST_UNSEEN = 256

Departed = TypeVar("Departed", bound=Visible)


class Departures(Generic[Departed]):
    def __init__(self) -> None:
        self._all: dict[Departed, None] = {}
        self._unseen: list[tuple[int, Departed]] = []  # a heap, by id
        self._most_unseen: float = MOST_UNSEEN

    def __bool__(self) -> bool:
        return bool(self._all)

    def __iter__(self) -> Iterator[Departed]:
        return iter(self._all)

    def append(self, actor: Departed) -> None:
        self._all[actor] = None
        if actor.shown is None:
            heapq.heappush(self._unseen, (actor.id, actor))

    def clear(self) -> None:
        self._all.clear()
        self._unseen.clear()

    def keep_all(self) -> None:
        """As the release did that made version 1 recordings, whose digests count them."""
        self._most_unseen = float("inf")

    def forget(self, is_needed: Callable[[Departed], bool]) -> Iterator[Departed]:
        while len(self._unseen) > self._most_unseen:
            _, actor = heapq.heappop(self._unseen)
            if actor.shown is None and not is_needed(actor):
                del self._all[actor]
                yield actor
