"""`ActorRef`: how outside code talks to an actor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic

import trio

from ..machine.context import Data_co
from .immutable import check_mail
from .inbox import Command, Input
from .waiters import Ask, Waiter

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import ActorId
    from ..chart.plan import Node
    from .actor import Actor


class ActorRef(Generic[Data_co]):
    """A handle on an actor, from `world.spawn` or `world[who]`. Hooks use ids instead."""

    __slots__ = ("_actor",)

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def __repr__(self) -> str:
        return f"<ActorRef to {self._actor}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActorRef) and other._actor is self._actor

    def __hash__(self) -> int:
        return id(self._actor)

    @property
    def id(self) -> ActorId:
        """The id by which other actors know it."""
        return self._actor.id

    @property
    def name(self) -> str | None:
        """The name it was spawned with."""
        return self._actor.name

    @property
    def state(self) -> Key | None:
        """Its active leaf, or the one it stopped in; `None` until it has started."""
        return self._use("ref.state").machine.config.state

    @property
    def active(self) -> tuple[Key, ...]:
        """All its active states, each parent before its children."""
        return self._use("ref.active").machine.config.active

    @property
    def alive(self) -> bool:
        """True from `spawn` until it has stopped."""
        return not self._use("ref.alive").stopped

    @property
    def data(self) -> Data_co:
        """Its own data, to read. To change it, send an event."""
        data: Data_co = self._use("ref.data").machine.me.data
        return data

    def send_nowait(self, event: object) -> None:
        """Like `send`, but raises `trio.WouldBlock` if the mailbox is full."""
        actor = self._ready_for(event, "ref.send_nowait")
        if not actor.runtime.inbox.has_room(actor):
            raise trio.WouldBlock(f"The mailbox of {actor} is full. Use `await ref.send`.")
        actor.runtime.inbox.accept(Input(actor, Command.EVENT, event))

    async def send(self, event: object) -> None:
        """Put an immutable event in the mailbox, waiting for room but not for its handling."""
        await self._check_cancelled("ref.send")
        actor = self._ready_for(event, "ref.send")
        await actor.runtime.inbox.put(Input(actor, Command.EVENT, event))

    async def ask(self, event: object) -> Any:
        """Send `event` and return what `me.reply` is given.

        Raises `NoReply` if nothing is, and the hook's own error if handling it fails.
        """
        await self._check_cancelled("ref.ask")
        actor = self._ready_for(event, "ref.ask")
        ask = Ask(actor.runtime.waiters, event)
        return await actor.runtime.inbox.put(Input(actor, Command.EVENT, event, ask))

    def stop(self) -> None:
        """Stop it once it has handled the events already accepted. May be repeated."""
        actor = self._use("ref.stop")
        if actor.accepts_input and not actor.runtime.sealed:
            actor.stop_requested = True
            actor.runtime.inbox.accept(Input(actor, Command.STOP))

    async def wait_for(self, key: Key) -> None:
        """Return once that state is active or has been visited, however briefly.

        Raises `ActorStopped` if the actor stops in any other state.
        """
        await self._check_cancelled("ref.wait_for")
        await self._wait(self._actor.machine.plan.find_real(key))

    async def wait_stopped(self) -> None:
        """Return once it has stopped, for whatever reason."""
        await self._check_cancelled("ref.wait_stopped")
        await self._wait(None)

    async def _wait(self, node: Node | None) -> None:
        actor = self._actor
        runtime = actor.runtime
        reached = actor.stopped if node is None else bool(node.bit & actor.machine.config.mask)
        if actor.stopped and not reached:
            raise actor.stopped_error()
        if reached and runtime.closing:
            return await trio.lowlevel.checkpoint()
        waiter = Waiter(runtime.waiters)
        if reached:
            waiter.resolve()
        waiting = actor.waiting = actor.waiting or {}
        waiting[waiter] = node
        try:
            await waiter.wait()
        finally:
            del waiting[waiter]

    def _use(self, what: str) -> Actor:
        self._actor.runtime.check_caller(what)
        return self._actor

    async def _check_cancelled(self, what: str) -> None:
        self._use(what)
        await trio.lowlevel.checkpoint_if_cancelled()

    def _ready_for(self, event: object, what: str) -> Actor:
        actor = self._use(what)
        check_mail(event)
        if not actor.accepts_input or actor.runtime.sealed:
            raise actor.stopped_error()
        if actor.runtime.recording is not None:
            actor.runtime.check_recordable(Input(actor, Command.EVENT, event))
        return actor
