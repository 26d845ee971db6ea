"""A channel of a world's records."""

from __future__ import annotations

from collections import deque
from typing import TypeVar

import trio

from ..kernel.journal import Journal
from ..kernel.records import Lagged, Record
from .channels import Outlet

Kind = TypeVar("Kind", covariant=True)


class Subscription(Outlet[Kind]):
    """A channel of records that ends with its world. When it is full, the oldest are dropped."""

    def __init__(self, journal: Journal, kinds: tuple[type[Record], ...], buffer: int) -> None:
        super().__init__()
        self._journal = journal
        self._kinds = kinds
        self._records: deque[Record] = deque(maxlen=buffer)
        self._missed = 0
        self._missed_from = 0
        journal.subscribe(self)

    def offer(self, record: Record) -> None:
        if isinstance(record, self._kinds):
            if len(self._records) == self._records.maxlen:
                if not self._missed:
                    self._missed_from = self._records[0].tick
                self._missed += 1
            self._records.append(record)
            if self._readers:
                self.wake_readers()

    def end(self) -> None:
        self._journal.unsubscribe(self)
        super().end()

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
