"""`ActorRef`: how outside code talks to an actor.

Each method of a ref, a world or `Worlds` is written once, for Trio, in a base class. The public
classes of Trio and of asyncio take their methods from that base with `inheriting`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import trio

from ..kernel.context import Data_co
from ..kernel.inbox import Input

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import ActorId
    from ..chart.plan import Node
    from ..kernel.actor import Actor
    from .driver import Driver

Handle = TypeVar("Handle", bound=type)


def inheriting(
    adapt: Callable[[Any], object] = lambda method: method,
) -> Callable[[Handle], Handle]:
    """Makes the public members of a class's base its own, with the async ones put through `adapt`.

    The API reference lists only a class's own members.
    """

    def decorate(cls: Handle) -> Handle:
        for name, member in vars(cls.__base__).items():
            if not name.startswith("_") and name not in vars(cls):
                setattr(cls, name, adapt(member) if inspect.iscoroutinefunction(member) else member)
        return cls

    return decorate


class BaseRef(Generic[Data_co]):
    __slots__ = ("_actor", "_driver")
    _full: ClassVar[type[Exception]] = trio.WouldBlock

    def __init__(self, driver: Driver, actor: Actor) -> None:
        """@private"""
        self._driver = driver
        self._actor = actor

    def __repr__(self) -> str:
        return f"<ActorRef to {self._actor}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and other._actor is self._actor

    def __hash__(self) -> int:
        return id(self._actor)

    @property
    def id(self) -> ActorId:
        """The id by which other actors know this one."""
        return self._actor.id

    @property
    def name(self) -> str | None:
        """The name that the actor was spawned with, or `None`."""
        return self._actor.name

    @property
    def state(self) -> Key | None:
        """The active leaf, or the one that the actor stopped in; `None` until it has started."""
        return self._use("ref.state").config.state

    @property
    def active(self) -> tuple[Key, ...]:
        """All the actor's active states, each parent before its children."""
        return self._use("ref.active").config.active

    @property
    def alive(self) -> bool:
        """True from `spawn` until the actor has stopped."""
        return not self._use("ref.alive").stopped

    @property
    def data(self) -> Data_co:
        """The actor's own data, to read. To change it, send an event or use `set`."""
        data: Data_co = self._use("ref.data").data
        self._driver.expose(self._actor)
        return data

    def send_nowait(self, event: object) -> None:
        """Like `send`, but a full mailbox raises `trio.WouldBlock`, or `asyncio.QueueFull`."""
        item = self._input(event, "ref.send_nowait")
        if not self._driver.engine.inbox.has_room(self._actor):
            raise self._full(f"The mailbox of {self._actor} is full. Use `await ref.send`.")
        self._driver.accept(item)

    async def send(self, event: object) -> None:
        """Put `event` in the mailbox, waiting for room but not for its handling.

        Raises `TypeError` unless it is an immutable event, and `ActorStopped` if the actor has
        stopped or been asked to.
        """
        await self._check_cancelled("ref.send")
        await self._driver.send(self._input(event, "ref.send"))

    async def ask(self, event: object) -> Any:
        """Send `event`, as `send` does, and return what a hook gives to `me.reply`.

        Raises `NoReply` if no hook replies, `ActorStopped` if the actor stops first, and the hook's
        own error if handling the event fails.
        """
        await self._check_cancelled("ref.ask")
        self._input(event, "ref.ask")
        return await self._driver.ask(self._actor, event)

    async def set(self, /, **fields: Any) -> None:
        """Assign `fields` of the data, in order with other input, and wait until that is done.

        Immediate transitions are then tried. A bad name or value raises here, and changes nothing.
        Raises `ActorStopped` if the actor has stopped.
        """
        await self._check_cancelled("ref.set")
        await self._driver.ask(self._actor, self._driver.checked_assignment(self._actor, fields))

    def stop(self) -> None:
        """Stop the actor once it has handled the events already accepted. May be repeated."""
        self._driver.stop(self._use("ref.stop"))

    async def wait_for(self, key: Key) -> None:
        """Return once the state `key` is active, or at its next visit, however brief.

        Raises `ChartError` for an unknown state, and `ActorStopped` if the actor stops in any other
        state.
        """
        await self._check_cancelled("ref.wait_for")
        plan = self._actor.plan
        if (new := self._driver.engine.successors.get(plan.name)) and new.plan is plan:
            key = new.renew(key)
        await self._wait(plan.find_real(key))

    async def wait_stopped(self) -> None:
        """Return once the actor has stopped, for whatever reason."""
        await self._check_cancelled("ref.wait_stopped")
        await self._wait(None)

    async def _wait(self, goal: Node | None) -> None:
        actor = self._actor
        if actor.stopped and not actor.has_reached(goal):
            raise actor.stopped_error()
        await self._driver.wait_for(actor, goal)

    def _use(self, what: str) -> Actor:
        self._driver.check_caller(what)
        return self._actor

    async def _check_cancelled(self, what: str) -> None:
        self._use(what)
        await self._driver.check_cancelled()

    def _input(self, event: object, what: str) -> Input:
        return self._driver.checked_input(self._use(what), event)


@inheriting()
class ActorRef(BaseRef[Data_co]):
    """A handle on an actor, from `world.spawn` or `world[who]`. Hooks use ids instead."""

    __slots__ = ()


def actor_of(ref: BaseRef[Any]) -> Actor:
    return ref._actor  # noqa: SLF001
