"""Game time: ticks, counted. When they happen by the wall clock is a driver's business."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heappop, heappush
from math import ceil
from typing import Any


class GameTime:
    __slots__ = ("ends_at", "is_exact", "now", "phase", "rate", "started", "tick")

    def __init__(self, rate: float, tick: int, is_exact: bool) -> None:
        self.rate, self.is_exact = rate, is_exact
        self.skip_to(tick)

    def begin_tick(self) -> None:
        self.started = self.tick + 1
        self.ends_at = self.started / self.rate

    def reach(self, now: float) -> None:
        """Move on within the tick that has begun."""
        self.now = now

    def begin_phase(self, number: int) -> None:
        self.phase, self.now = number, self.ends_at

    def end_tick(self) -> None:
        self.skip_to(self.started)

    def skip_to(self, tick: int) -> None:
        self.tick: int = tick  # ticks done
        self.started = tick  # `tick` plus one during a tick, and otherwise `tick`
        self.now = self.ends_at = tick / self.rate  # `ends_at` is when the started tick ends
        self.phase = 0

    def beat(self) -> int:
        """The number that orders are drawn from, besides the seed.

        In exact time it does not depend on the ticks.
        """
        beat = int(self.now * 2.0**64) if self.is_exact else self.started
        return beat + (self.phase << 256) if self.phase else beat

    def first_tick_at(self, seconds: float) -> int:
        tick = float(ceil(seconds * self.rate))
        if (tick - 1) / self.rate >= seconds:
            return int(tick - 1)
        return int(tick if tick / self.rate >= seconds else tick + 1)


def last_idle_tick(limit: int, needed: Iterable[int | None]) -> int:
    """How far time can skip, up to `limit`, without passing over a tick that is `needed`."""
    return min([limit] + [tick - 1 for tick in needed if tick is not None])


class Calendar:
    """Things that are due at a tick."""

    __slots__ = ("_by_tick", "_ticks")

    def __init__(self) -> None:
        self._by_tick: dict[int, dict[Any, None]] = {}
        self._ticks: list[int] = []  # a heap, which may still name ticks that were emptied

    def add(self, tick: int, item: object) -> None:
        if (items := self._by_tick.get(tick)) is None:
            if len(self._ticks) > 2 * len(self._by_tick) + 64:
                self._ticks = sorted(self._by_tick)
            self._by_tick[tick] = items = {}
            heappush(self._ticks, tick)
        items[item] = None

    def discard(self, tick: int, item: object) -> None:
        if (items := self._by_tick.get(tick)) is not None:
            items.pop(item, None)
            if not items:
                del self._by_tick[tick]

    def first(self) -> int | None:
        while self._ticks and self._ticks[0] not in self._by_tick:
            heappop(self._ticks)
        return self._ticks[0] if self._ticks else None

    def pop_until(self, tick: float) -> list[Any]:
        due: list[Any] = []
        while (first := self.first()) is not None and first <= tick:
            due.extend(self._by_tick.pop(first))
        return due
