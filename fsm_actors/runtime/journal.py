"""Collects records during a tick or a round, and hands them out afterwards in a fixed order."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import trio

from ..machine.records import Lagged, Record

Kind = TypeVar("Kind", covariant=True)


class Journal:
    def __init__(self, observer: Callable[[Record], object] | None) -> None:
        self.observer = observer
        self.subscriptions: dict[Subscription[Record], None] = {}
        self.listening = observer is not None
        self.order = (0, 0)  # that of the input being handled
        self._entries: list[tuple[tuple[int, int], int, Record]] = []

    def begin(self) -> None:
        # Fixed for a whole tick, so that a new subscriber never sees only some actors' share.
        self.listening = self.observer is not None or bool(self.subscriptions)
        self.order = (0, 0)

    def add(self, record: Record) -> None:
        self._entries.append((self.order, record.actor or 0, record))

    def flush(self, on_error: Callable[[Exception], None]) -> None:
        entries, self._entries = self._entries, []
        entries.sort(key=operator.itemgetter(0, 1))
        for _, _, record in entries:
            for subscription in self.subscriptions:
                subscription.offer(record)
            if self.observer is not None:
                try:
                    self.observer(record)
                except Exception as error:
                    error.add_note(f"Raised by the world's observer, given {record!r}.")
                    self.observer = None
                    on_error(error)

    def close(self) -> None:
        for subscription in list(self.subscriptions):
            subscription.end()


class Subscription(trio.abc.ReceiveChannel[Kind]):
    """A channel of records that ends with its world. When it is full, the oldest are dropped."""

    def __init__(self, journal: Journal, kinds: tuple[type[Record], ...], buffer: int) -> None:
        self._journal = journal
        self._kinds = kinds
        self._records: deque[Record] = deque(maxlen=buffer)
        self._missed = 0
        self._missed_from = 0
        self._readers = trio.lowlevel.ParkingLot()
        self._ended = self._closed = False

    def offer(self, record: Record) -> None:
        if isinstance(record, self._kinds):
            if len(self._records) == self._records.maxlen:
                if not self._missed:
                    self._missed_from = self._records[0].tick
                self._missed += 1
            self._records.append(record)
            if self._readers:
                self._readers.unpark_all()

    def end(self) -> None:
        self._ended = True
        self._journal.subscriptions.pop(self, None)  # type: ignore[arg-type]
        self._readers.unpark_all()

    def receive_nowait(self) -> Kind:
        """The next record, or `trio.WouldBlock`."""
        if self._closed:
            raise trio.ClosedResourceError("This subscription was closed.")
        record: Record
        if self._missed:
            record, self._missed = Lagged(self._missed, tick=self._missed_from), 0
        elif self._records:
            record = self._records.popleft()
        else:
            raise trio.EndOfChannel if self._ended else trio.WouldBlock
        return record  # type: ignore[return-value]

    async def receive(self) -> Kind:
        """Wait for the next record."""
        await trio.lowlevel.checkpoint()
        while True:
            try:
                return self.receive_nowait()
            except trio.WouldBlock:
                await self._readers.park()

    async def aclose(self) -> None:
        """Stop receiving."""
        self._closed = True
        self.end()
        await trio.lowlevel.checkpoint()
