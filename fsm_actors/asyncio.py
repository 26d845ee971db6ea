"""Worlds for asyncio programs."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, overload

import trio

from .kernel.context import Data_co
from .kernel.records import Lagged, Record
from .rooms import worlds as rooms
from .world.asyncio import call_asyncio, call_trio, entering, holding, through_trio
from .world.changes import Changes
from .world.channels import Outlet
from .world.ref import BaseRef, actor_of, inheriting
from .world.trio import lifetime
from .world.world import BaseWorld, Data, Kind, driver_of
from .world.world import World as TrioWorld

if TYPE_CHECKING:
    from .chart.chart import Chart
    from .chart.events import Key
    from .kernel.options import OnError
    from .values.files import FilePath

__all__ = ["ActorRef", "Channel", "World", "Worlds", "call_asyncio", "open_world", "open_worlds"]

Item = TypeVar("Item")
Options = ParamSpec("Options")


@inheriting(through_trio)
class ActorRef(BaseRef[Data_co]):
    """`fsm_actors.ActorRef` for asyncio. A full mailbox makes `send_nowait` raise `QueueFull`."""

    _full = asyncio.QueueFull


class Channel(Generic[Item]):
    """Records or changes, for `async with` and then `async for`. It ends with its world."""

    def __init__(self, outlet: Outlet[Item]) -> None:
        """@private"""
        self._outlet = outlet

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        await asyncio.sleep(0)  # so that a backlog does not keep other tasks waiting
        try:
            return await self._outlet.receive_with(asyncio.Event)
        except (trio.EndOfChannel, trio.ClosedResourceError):
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        """Stop receiving, which ends any `async for` over the channel."""
        await call_trio(self._outlet.aclose)


@inheriting(through_trio)
class World(BaseWorld[ActorRef[Any], Channel[Changes]]):
    """`fsm_actors.World` for asyncio. Only `spawn` and `digest` differ: they are awaited."""

    _ref = ActorRef

    async def spawn(
        self,
        chart: Chart[Data],
        data: Data | None = None,
        *,
        name: str | None = None,
        tags: Iterable[Key] = (),
        on_error: OnError | None = None,
        state: Key | tuple[Key, ...] | None = None,
    ) -> ActorRef[Data]:
        """Make an actor and return its ref. Arguments and errors are those of Trio's `spawn`."""
        world = TrioWorld(self._driver)
        ref = world.spawn(chart, data, name=name, tags=tags, on_error=on_error, state=state)
        return ActorRef(self._driver, actor_of(ref))

    async def digest(self) -> str:
        """Settle, then hash all that decides the world's future.

        Raises `TypeError` if an actor holds a value that is not plain.
        """
        world = TrioWorld(self._driver)

        async def settled_digest() -> str:
            await world.settle()
            return world.digest()

        return await call_trio(settled_digest)

    @overload
    def subscribe(self, *, buffer: int = ...) -> Channel[Record]: ...

    @overload
    def subscribe(self, *kinds: type[Kind], buffer: int = ...) -> Channel[Kind | Lagged]: ...

    def subscribe(self, *kinds: type[Record], buffer: int = 1024) -> Channel[Any]:
        """A channel of the records of those `kinds`, or of all. Use it in `async with`.

        A reader that falls over `buffer` behind gets `Lagged` in place of the oldest records.
        Raises `TypeError` for a kind that is not a `Record` class.
        """
        return Channel(self._subscribe(kinds, buffer))

    def _as_feed(self, outlet: Outlet[Changes]) -> Channel[Changes]:
        return Channel(outlet)


@inheriting(through_trio)
class Worlds(rooms.BaseWorlds[World]):
    """`fsm_actors.Worlds` for asyncio. At the limit, `use` raises `asyncio.QueueFull`."""

    _full = asyncio.QueueFull

    def _as_room(self, world: TrioWorld) -> World:
        return _handle(world)

    def _entered(
        self, block: AbstractAsyncContextManager[Item]
    ) -> AbstractAsyncContextManager[Item]:
        return entering(block)


# By the id() of a driver, so that all users of a room have one object.
_handles: weakref.WeakValueDictionary[int, World] = weakref.WeakValueDictionary()


def _handle(world: TrioWorld) -> World:
    return _handles.setdefault(id(driver := driver_of(world)), World(driver))


def _options_of(
    model: Callable[Options, object],
) -> Callable[[Callable[..., Item]], Callable[Options, Item]]:
    """Give a function that takes `**options` the signature of `model`."""

    def decorate(fn: Any) -> Any:
        fn.__signature__ = inspect.signature(model)
        return fn

    return decorate


@_options_of(lifetime.open_world)
@contextlib.asynccontextmanager
async def open_world(**options: Any) -> AsyncIterator[World]:
    """`fsm_actors.open_world` for asyncio, with the same options. Hooks run on the loop's thread.

    As in an `asyncio.TaskGroup`, a hook that ends the world cancels the block, and comes out of
    it in an `ExceptionGroup`.
    """
    async with holding(lambda: lifetime.open_world(**options)) as world:
        yield _handle(world)


@contextlib.asynccontextmanager
async def open_worlds(
    setup: Callable[[World, str], Awaitable[object]] | None = None,
    *,
    saves: FilePath | None = None,
    linger: float = 30.0,
    limit: int | None = None,
    store: FilePath | None = None,
    address: str | None = None,
    world_options: Callable[[str], Mapping[str, Any]] | None = None,
    keep_open: Key | None = None,
    max_hook_seconds: float = 2.0,
    max_mail: float = 100_000,
    max_children: float = 10_000,
    accept_divergence: bool = False,
    **options: Any,
) -> AsyncIterator[Worlds]:
    """`fsm_actors.open_worlds` for asyncio, with the same options.

    `setup` must be async, or opening a new world raises `TypeError`.
    """
    arguments = dict(locals())  # Nothing else is assigned yet.
    arguments |= arguments.pop("options")

    async def fill(world: TrioWorld, name: str) -> None:
        assert setup is not None
        if not inspect.isawaitable(result := setup(_handle(world), name)):
            # A sync `setup` cannot spawn, and a store would keep the empty world for good.
            raise TypeError("On asyncio, setup must be `async def`, and await each world.spawn.")
        await result

    if setup is not None:
        arguments["setup"] = lambda world, name: call_asyncio(fill, world, name)
    async with holding(lambda: rooms.open_worlds(**arguments)) as worlds:
        yield Worlds(rooms.keepers_of(worlds))
