"""Game time: ticks, counted. When they happen by the wall clock is a driver's business."""

import math
from collections.abc import Iterable


class GameTime:
    __slots__ = ("rate", "started", "tick")

    def __init__(self, rate: float, tick: int) -> None:
        self.rate = rate
        self.tick = tick  # ticks done
        self.started = tick  # one more than that during a tick

    @property
    def now(self) -> float:
        return self.tick / self.rate

    def begin_tick(self) -> None:
        self.started = self.tick + 1

    def end_tick(self) -> None:
        self.tick = self.started

    def skip_to(self, tick: int) -> None:
        self.tick = self.started = tick

    def first_tick_at(self, seconds: float) -> int:
        tick = math.ceil(seconds * self.rate)
        if (tick - 1) / self.rate >= seconds:
            return tick - 1
        return tick if tick / self.rate >= seconds else tick + 1


def last_idle_tick(limit: int, needed: Iterable[int | None]) -> int:
    """How far time can skip, up to `limit`, without passing over a tick that is `needed`."""
    return min([limit, *(tick - 1 for tick in needed if tick is not None)])
