"""Where the ticks' time goes."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..chart.events import Key


class Profile:
    """Time and turns, by chart and by the state in which each turn began."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self.seconds: dict[tuple[str, Key | None], float] = defaultdict(float)
        self.turns: Counter[tuple[str, Key | None]] = Counter()

    @contextlib.contextmanager
    def turn(self, chart: str, state: Key | None) -> Iterator[None]:
        began = self._timer()
        yield
        self.seconds[chart, state] += self._timer() - began
        self.turns[chart, state] += 1
