"""A collector for prometheus_client. `collect` may run in another thread, so it only reads."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..extras import import_extra

if TYPE_CHECKING:
    from ..world.trio.driver import TrioDriver
    from .store import Store

_BUCKETS = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.125, 0.25, 0.5, 1, 2, 5)
_COUNTERS = {
    "unhandled": ("unhandled_events", "Events that no transition took."),
    "dead_letters": ("dead_letters", "Events for an actor that had stopped or moved."),
    "crashes": ("crashes", "Turns in which a hook raised."),
}


class Collector:
    """No metric is labelled by room, because players can create any number of rooms."""

    def __init__(self, store: Store | None) -> None:
        client = import_extra("prometheus_client", "prometheus", "worlds.collector")
        self._families = import_extra("prometheus_client.core", "prometheus", "worlds.collector")
        self._ticks, self._lags, self._commits = (
            client.Histogram(f"fsm_actors_{name}_seconds", text, registry=None, buckets=_BUCKETS)
            for name, text in [
                ("tick", "How long a tick took."),
                ("lag", "For how long the next tick was overdue as one ended."),
                ("commit", "How long a commit to the store took."),
            ]
        )
        self._store, self._registry = store, client.REGISTRY
        self._drivers: dict[str, TrioDriver] = {}
        self._of_closed: Counter[str] = Counter()
        self._lock = threading.Lock()  # Without it, a counter could seem to fall as a room closes.
        if store is not None:
            store.commit_timers.append(self._commits.observe)

    def add(self, name: str, driver: TrioDriver) -> None:
        def note_tick(seconds: float) -> None:
            self._ticks.observe(seconds)
            self._lags.observe(driver.lateness()[0])

        driver.tick_timers.append(note_tick)
        with self._lock:
            self._drivers[name] = driver

    def remove(self, name: str) -> None:
        with self._lock:
            if (driver := self._drivers.pop(name, None)) is not None:
                self._of_closed += _counts(driver)

    def retire(self) -> None:
        """Free the metrics' names, for an app that starts again in this process."""
        with contextlib.suppress(KeyError):
            self._registry.unregister(self)

    def collect(self) -> Iterator[Any]:
        with self._lock:
            drivers = list(self._drivers.values())
            counts = sum(map(_counts, drivers), self._of_closed.copy())
        for histogram in (self._ticks, self._lags, self._commits):
            yield from histogram.collect()
        for key, (name, text) in _COUNTERS.items():
            yield self._families.CounterMetricFamily(f"fsm_actors_{name}", text, counts[key])
        rows = [driver.log.length for driver in drivers if driver.log is not None]
        is_stalled = self._store is not None and self._store.is_stalled
        for name, text, value in [
            ("rooms", "Worlds that are open.", len(drivers)),
            ("actors", "Actors in them.", sum(len(driver.engine.actors) for driver in drivers)),
            ("log_rows", "Rows that opening them again would read.", sum(rows)),
            ("store_stalled", "1 while nothing can be committed.", int(is_stalled)),
        ]:
            yield self._families.GaugeMetricFamily(f"fsm_actors_{name}", text, value)


def _counts(driver: TrioDriver) -> Counter[str]:
    return Counter(dict(driver.engine.counts.copy()))  # type: ignore[arg-type]
