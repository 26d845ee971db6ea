"""Collects records during a tick or a round, and hands them out afterwards in a fixed order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Protocol

from .records import Record, check_observer

# The *origin* of a turn is what set it off: the number of an outside input or of a step of the
# tick, and the generation of spawns that followed from that.
IN_A_TICK = (0, 0)


class Subscriber(Protocol):
    def offer(self, record: Record) -> None: ...

    def end(self) -> None:
        """The world has closed."""


class Journal:
    __slots__ = (
        "_entries", "_observer", "_steps", "flushing", "listening", "origin", "subscribers"
    )  # fmt: skip

    def __init__(self, observer: Callable[[Record], object] | None) -> None:
        self._observer = observer
        self._entries: list[tuple[tuple[int, int], int, Record]] = []
        self.subscribers: dict[Subscriber, None] = {}
        self.listening = observer is not None
        self.flushing = False
        self.origin, self._steps = IN_A_TICK, 0

    def observe(self, observer: Callable[[Record], object] | None) -> None:
        self._observer = check_observer(observer)

    def subscribe(self, subscriber: Subscriber) -> None:
        self.subscribers[subscriber] = None

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self.subscribers.pop(subscriber, None)

    def begin(self) -> None:
        # Fixed for a whole tick, so that a new subscriber never sees only some actors' share.
        self.listening = self._observer is not None or bool(self.subscribers)
        self.origin, self._steps = IN_A_TICK, 0

    def next_step(self) -> None:
        """Records that are made from now on follow all those of the tick so far."""
        self._steps += 1
        self.origin = self._steps, 0

    def add(self, record: Record) -> None:
        self._entries.append((self.origin, record.actor or 0, record))

    def flush(self, on_error: Callable[[Exception], None]) -> None:
        if not self._entries:
            return
        entries, self._entries = self._entries, []
        entries.sort(key=operator.itemgetter(0, 1))
        self.flushing = True
        try:
            for _, _, record in entries:
                for subscriber in self.subscribers:
                    subscriber.offer(record)
                if self._observer is not None:
                    try:
                        self._observer(record)
                    except Exception as error:
                        error.add_note(f"Raised by the world's observer, given {record!r}.")
                        self._observer = None
                        on_error(error)
        finally:
            self.flushing = False

    def close(self) -> None:
        for subscriber in list(self.subscribers):
            subscriber.end()
