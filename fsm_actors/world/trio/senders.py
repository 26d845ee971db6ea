"""Back-pressure: tasks that send to an actor, and wait in line while its mailbox is full."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from ...engine.engine import Engine
    from ...kernel.actor import Actor
    from ...kernel.inbox import Input
    from ...kernel.outside import Waiter
    from .parking import Parking


class Senders:
    def __init__(self, engine: Engine, parking: Parking, accept: Callable[[Input], None]) -> None:
        self._engine = engine
        self._parking = parking
        self._accept = accept
        self._lines: dict[Actor, deque[tuple[Input, Waiter]]] = {}
        self.returning = 0  # tasks whose input is accepted, but whose call has not yet returned

    async def put(self, item: Input) -> object:
        """Accept `item` once there is room, and wait for the answer if it is an ask.

        A cancelled call has accepted nothing, unless it was already waiting for the answer.
        """
        if self._engine.inbox.has_room(item.actor):
            self._accept(item)
            if item.ask is not None:
                return await self._parking.wait(item.ask)
            await self.let_others_run()
            return None
        waiter = item.ask or self._parking.new_waiter()
        line = self._lines.setdefault(item.actor, deque())
        line.append((item, waiter))
        try:
            return await self._parking.wait(waiter)
        except trio.Cancelled:
            if (item, waiter) in line:
                line.remove((item, waiter))
            raise

    async def let_others_run(self) -> None:
        """The checkpoint that ends a send which did not have to wait."""
        self.returning += 1
        await trio.lowlevel.cancel_shielded_checkpoint()
        self.returning -= 1

    def admit(self) -> None:
        """Give free places to those who have waited longest, and tell them of a stopped actor."""
        engine = self._engine
        for actor, line in list(self._lines.items()):
            while line and actor.stopped:
                _, waiter = line.popleft()
                waiter.resolve(actor.stopped_error())
            while line and engine.inbox.has_room(actor) and engine.accepts_input(actor):
                item, waiter = line.popleft()
                if self._parking.is_parked(waiter):
                    self._accept(item)
                    if item.ask is None:
                        waiter.resolve()
            if not line:
                del self._lines[actor]
