"""Counts a world's transitions from its records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from enum import Enum

from ..chart.events import Key
from ..kernel.actor import Actor
from ..kernel.records import Changed, Record, Spawned, Stopped


def short_name(key: Key | None) -> str:
    return key.name if isinstance(key, Enum) else str(key)


class Transitions:
    """An observer that counts them."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.chart_of: dict[object, str] = {}

    def meet(self, actors: Iterable[Actor]) -> None:
        """Restored actors were never seen to spawn."""
        self.chart_of |= {actor.id: actor.plan.name for actor in actors}

    def reset(self) -> Counter[str]:
        """Count from 0 again, and give the counts so far."""
        counts, self.counts = self.counts, Counter(dict.fromkeys(self.counts, 0))
        return counts

    def __call__(self, record: Record) -> None:
        if isinstance(record, Changed):
            if record.source is not None:
                step = f"{short_name(record.source)}>{short_name(record.target)}"
                self.counts[f"{self.chart_of[record.actor]}.{step}"] += 1
        elif isinstance(record, Spawned):
            self.chart_of[record.actor] = record.chart
        elif isinstance(record, Stopped):
            self.chart_of.pop(record.actor, None)
