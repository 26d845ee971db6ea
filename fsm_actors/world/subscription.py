"""A channel of a world's records."""

from __future__ import annotations

from collections import deque
from typing import TypeVar

import trio

from ..engine.journal import Journal
from ..machine.records import Lagged, Record

Kind = TypeVar("Kind", covariant=True)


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
        journal.subscribe(self)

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
        self._journal.unsubscribe(self)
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
