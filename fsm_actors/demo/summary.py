"""Sums up a battle."""

from collections import Counter

from fsm_actors import Changed, Record, World

from .arena import STATES


class StateTimer:
    """Adds up visits without keeping any: each start is subtracted, each end added."""

    def __init__(self) -> None:
        self._ticks: Counter[object] = Counter()
        self._inside: Counter[object] = Counter()
        self._timing = False

    def begin(self, world: World) -> None:
        if not self._timing:
            self._timing = True
            for ref in world.actors():
                self._count(ref.state, world.tick, 1)

    def observe(self, record: Record) -> None:
        if self._timing and isinstance(record, Changed):
            self._count(record.source, record.tick, -1)
            self._count(record.target, record.tick, 1)

    def ticks(self, until: int) -> dict[str, int]:
        """Summed over the fighters."""
        return {state: self._ticks[state] + self._inside[state] * until for state in STATES}

    def _count(self, state: object, tick: int, change: int) -> None:
        self._ticks[state] -= change * tick
        self._inside[state] += change
