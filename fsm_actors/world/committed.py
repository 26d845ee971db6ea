"""Holds back what a channel tells of a stored world, until a kill could no longer undo it."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import trio

from ..errors import WorldClosed

if TYPE_CHECKING:
    from .driver import Driver

Item = TypeVar("Item")


class Committed(trio.abc.ReceiveChannel[Item]):
    def __init__(self, inner: trio.abc.ReceiveChannel[Item], driver: Driver) -> None:
        self._inner, self._driver = inner, driver
        self._taken: list[Item] = []  # so that a cancelled read loses nothing

    async def receive(self) -> Item:
        while True:
            if not self._taken:
                self._taken.append(await self._inner.receive())
            item = self._taken[0]
            if self._driver.log is not None:
                try:
                    await self._driver.log.flush()
                except WorldClosed:
                    raise trio.EndOfChannel from None
            if self._taken and self._taken[0] is item:  # unless another reader was quicker
                return self._taken.pop(0)

    async def aclose(self) -> None:
        self._taken.clear()
        await self._inner.aclose()
