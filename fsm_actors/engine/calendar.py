"""Things that are due at a tick."""

import heapq
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Calendar(Generic[Item]):
    def __init__(self) -> None:
        self._by_tick: dict[int, dict[Item, None]] = {}
        self._ticks: list[int] = []  # a heap, which may still name ticks that were emptied

    def add(self, tick: int, item: Item) -> None:
        if tick not in self._by_tick:
            if len(self._ticks) > 2 * len(self._by_tick) + 64:
                self._ticks = sorted(self._by_tick)
            self._by_tick[tick] = {}
            heapq.heappush(self._ticks, tick)
        self._by_tick[tick][item] = None

    def discard(self, tick: int, item: Item) -> None:
        if (items := self._by_tick.get(tick)) is not None:
            items.pop(item, None)
            if not items:
                del self._by_tick[tick]

    def first(self) -> int | None:
        while self._ticks and self._ticks[0] not in self._by_tick:
            heapq.heappop(self._ticks)
        return self._ticks[0] if self._ticks else None

    def pop_until(self, tick: float) -> list[Item]:
        due: list[Item] = []
        while (first := self.first()) is not None and first <= tick:
            due += self._by_tick.pop(first)
        return due
