"""What channels of records and of changes share. Trio and asyncio tasks can both read them."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import trio

if TYPE_CHECKING:
    import asyncio

Item = TypeVar("Item", covariant=True)


class Outlet(trio.abc.ReceiveChannel[Item]):
    def __init__(self) -> None:
        self._readers: dict[Callable[[], object], None] = {}  # how to wake each that waits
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
                self._readers[wake := (event := make_event()).set] = None
            try:
                await event.wait()
            finally:
                self._readers.pop(wake, None)

    def wake_readers(self) -> None:
        readers, self._readers = self._readers, {}
        for wake in readers:
            wake()

    def end(self) -> None:
        """What it holds can still be read."""
        self._ended = True
        self.wake_readers()

    def close(self) -> None:
        self._closed = True
        self.end()

    async def aclose(self) -> None:
        """Stop receiving."""
        self.close()
        await trio.lowlevel.checkpoint()
