"""Outside input, from its acceptance until the round between two ticks that handles it."""

from __future__ import annotations

import enum
from collections import deque
from typing import TYPE_CHECKING

import attrs
import trio

from .waiters import Ask, Waiter

if TYPE_CHECKING:
    from .actor import Actor
    from .runtime import Runtime
    from .tasks import ActorTask


class Command(enum.Enum):
    START = enum.auto()
    STOP = enum.auto()
    EVENT = enum.auto()


@attrs.define(eq=False, weakref_slot=False)
class Input:
    actor: Actor
    command: Command
    event: object = None
    ask: Ask | None = None
    task: ActorTask | None = None  # the one whose result this is
    order: tuple[int, int] = (0, 0)  # its place among all input, and its generation of spawns


class Inbox:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._capacity = runtime.options.mailbox
        self._blocked: dict[Actor, deque[tuple[Input, Waiter]]] = {}
        self.pending: list[Input] = []
        self.accepted = 0
        self.done = 0
        self.sending = 0  # tasks whose input is accepted, but whose call has not yet returned
        self._settled = 0
        self._delayed_tick = 0
        self._in_hand: list[Input] = []
        self.not_before = 0  # the tick after which the pending input is handled

    def accept(self, item: Input) -> None:
        if not self.pending:
            self._begin_batch()
        self.accepted += 1
        item.order = (self.accepted, 0)
        item.actor.queued += item.command is Command.EVENT
        self.pending.append(item)

    def _begin_batch(self) -> None:
        """Decide whether the next tick goes first. Input never waits for more than that one."""
        runtime, clock = self._runtime, self._runtime.clock
        runtime.skip_idle_time()
        # A tick gives way to one round only, so that a flood cannot hold it up.
        gave_way = self._delayed_tick == clock.started + 1
        self.not_before = clock.started + 1 if gave_way else clock.committed()
        runtime.nudge()

    def has_room(self, actor: Actor) -> bool:
        return actor.queued < self._capacity

    async def put(self, item: Input) -> object:
        """Accept `item` once there is room, and wait for the answer if it is an ask.

        A cancelled call has accepted nothing, unless it was already waiting for the answer.
        """
        if self.has_room(item.actor):
            self.accept(item)
            if item.ask is not None:
                return await item.ask.wait()
            await self.let_others_run()
            return None
        entry = (item, item.ask or Waiter(self._runtime.waiters))
        line = self._blocked.setdefault(item.actor, deque())
        line.append(entry)
        try:
            return await entry[1].wait()
        except trio.Cancelled:
            if entry in line:
                line.remove(entry)
            raise

    async def let_others_run(self) -> None:
        """The checkpoint that ends a send which did not have to wait."""
        self.sending += 1
        await trio.lowlevel.cancel_shielded_checkpoint()
        self.sending -= 1

    def take(self) -> list[Input]:
        clock = self._runtime.clock
        if clock.target() > clock.tick:
            self._delayed_tick = clock.tick + 1
        self._in_hand, self.pending = self.pending, []
        return self._in_hand

    def deepest_mailbox(self) -> int:
        return max((item.actor.queued for item in self._in_hand + self.pending), default=0)

    @property
    def settled(self) -> bool:
        return self.accepted <= max(self.done, self._settled)

    def count_as_settled(self) -> None:
        """For a waiter that wakes: input that other tasks slipped in counts as coming later."""
        self._settled = self.accepted

    def finish(self) -> None:
        """Free the places of the input taken, and give them to the senders that waited longest."""
        batch, self._in_hand = self._in_hand, []
        self.done += len(batch)
        for item in batch:
            item.actor.queued -= item.command is Command.EVENT
        for actor, line in list(self._blocked.items()):
            while line and self.has_room(actor) and actor.accepts_input:
                item, waiter = line.popleft()
                if not waiter.gone:
                    self.accept(item)
                    if item.ask is None:
                        waiter.resolve()
            if not line:
                del self._blocked[actor]

    def refuse_blocked(self, actor: Actor) -> None:
        for _, waiter in self._blocked.pop(actor, ()):
            waiter.resolve(actor.stopped_error())
