"""The events that a machine has scheduled for itself."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterable, Iterator

import attrs


@attrs.define(eq=False, weakref_slot=False)
class Scheduled:
    due: float
    key: Hashable
    event: object


class Agenda:
    """Scheduled events, in order of time and then of scheduling. It is false when none waits."""

    __slots__ = ("_by_key", "_heap", "_serial", "_waiting")

    def __init__(self, entries: Iterable[Scheduled] = ()) -> None:
        self._waiting: set[Scheduled] = set()
        # Cancelled events stay in the heap for a while.
        self._heap: list[tuple[float, int, Scheduled]] = []
        self._by_key: dict[Hashable, list[Scheduled]] = {}
        self._serial = 0
        for entry in entries:
            self.add(entry)

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Scheduled]:
        return (entry for _, _, entry in sorted(self._heap) if entry in self._waiting)

    def revision(self) -> tuple[int, int]:
        """A value that differs after any change to the agenda."""
        return self._serial, len(self._waiting)

    def add(self, entry: Scheduled) -> None:
        if len(self._heap) > 2 * len(self._waiting) + 8:
            self._heap = sorted(item for item in self._heap if item[2] in self._waiting)
        self._serial += 1
        heapq.heappush(self._heap, (entry.due, self._serial, entry))
        self._waiting.add(entry)
        if entry.key is not None:
            self._by_key.setdefault(_group_of(entry.key), []).append(entry)

    def cancel(self, key: Hashable) -> None:
        for entry in [e for e in self._by_key.get(_group_of(key), ()) if e.key == key]:
            self._remove(entry)

    def first_due(self) -> float:
        while self._heap[0][2] not in self._waiting:
            heapq.heappop(self._heap)
        return self._heap[0][0]

    def take_due(self, now: float) -> Iterator[object]:
        """Yield the events that are due.

        One that is cancelled meanwhile is skipped, and one that is added meanwhile waits.
        """
        due = []
        while self._heap and self._heap[0][0] <= now:
            due.append(heapq.heappop(self._heap))
        for item in due:  # The items go back in the heap, so that a failing hook loses none.
            heapq.heappush(self._heap, item)
        for _, _, entry in due:
            if entry in self._waiting:
                self._remove(entry)
                yield entry.event

    def _remove(self, entry: Scheduled) -> None:
        self._waiting.remove(entry)
        if entry.key is not None:
            self._by_key[group := _group_of(entry.key)].remove(entry)
            if not self._by_key[group]:
                del self._by_key[group]


def _group_of(key: Hashable) -> Hashable:
    """Keys with no hash, such as an `@attrs.define` event, are told apart by `==` alone."""
    try:
        hash(key)
    except TypeError:
        return None
    return key
