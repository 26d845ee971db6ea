"""The base of all channels out of a world, and the channel of records.

Both Trio and asyncio can read them.
"""

from __future__ import annotations

import abc
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import trio

from ..kernel.journal import Journal
from ..kernel.records import Lagged, Record

if TYPE_CHECKING:
    import asyncio

Item = TypeVar("Item", covariant=True)


class Outlet(trio.abc.ReceiveChannel[Item]):
    """A receive channel that the world fills without ever blocking."""

    def __init__(self) -> None:
        # A wake-up call for each waiting reader.
        self._readers: dict[Callable[[], object], None] = {}
        self._ended = self._closed = False

    @abc.abstractmethod
    def receive_nowait(self) -> Item:
        """The next item, or `trio.WouldBlock`."""

    async def receive(self) -> Item:
        """Wait for the next item."""
        await trio.lowlevel.checkpoint()
        return await self.receive_with(trio.Event)

    async def receive_with(self, make_event: Callable[[], trio.Event | asyncio.Event]) -> Item:
        while True:
            try:
                return self.receive_nowait()
            except trio.WouldBlock:
                self.when_ready(wake := (event := make_event()).set)
            try:
                await event.wait()
            finally:
                self._readers.pop(wake, None)

    def when_ready(self, wake: Callable[[], object]) -> None:
        """After `WouldBlock`: have `wake` called once, when it is worth trying again."""
        self._readers[wake] = None

    def wake_readers(self) -> None:
        readers, self._readers = self._readers, {}
        for wake in readers:
            wake()

    def end(self) -> None:
        """Accept no more items. Those already held can still be read."""
        self._ended = True
        self.wake_readers()

    def close(self) -> None:
        self._closed = True
        self.end()

    async def aclose(self) -> None:
        """Stop receiving."""
        self.close()
        await trio.lowlevel.checkpoint()


class Subscription(Outlet[Item]):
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

    def receive_nowait(self) -> Item:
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
