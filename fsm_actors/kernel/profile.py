"""Where the ticks' time goes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..chart.events import Key
    from .machine import Machine


class Profile:
    """Time and turns, by chart and by the state in which each turn began."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self.seconds: dict[tuple[str, Key | None], float] = defaultdict(float)
        self.turns: Counter[tuple[str, Key | None]] = Counter()

    def begin(self, machine: Machine) -> Profile:
        self._where, self._began = (machine.plan.name, machine.config.state), self._timer()
        return self

    def end(self) -> None:
        self.seconds[self._where] += self._timer() - self._began
        self.turns[self._where] += 1
