"""`open_worlds` for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ..rooms import worlds as rooms
from .bridge import call_asyncio, call_trio
from .handles import ActorRef, World, trio_ref_of
from .lifetime import holding

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..engine.reloading import ReloadReport
    from ..values.files import FilePath, Migrate
    from ..world.world import World as TrioWorld

Data = TypeVar("Data")

# By the id() of the world inside, so that all users of a room have one object.
_handles: weakref.WeakValueDictionary[int, World] = weakref.WeakValueDictionary()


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
    accept_divergence: bool = False,
    **options: Any,
) -> AsyncIterator[Worlds]:
    """`fsm_actors.open_worlds` for asyncio, with the same options. `setup` is async."""

    async def fill(world: TrioWorld, name: str) -> None:
        if setup is None:
            return
        if not inspect.isawaitable(result := setup(_handle(world), name)):
            # It could spawn nothing, and a store would keep the empty world for good.
            raise TypeError("On asyncio, setup must be `async def`, and await each world.spawn.")
        await result

    open_them = functools.partial(
        rooms.open_worlds,
        lambda world, name: call_asyncio(fill, world, name),
        saves=saves,
        linger=linger,
        limit=limit,
        store=store,
        address=address,
        world_options=world_options,
        accept_divergence=accept_divergence,
        **options,
    )
    async with holding(open_them) as inner:
        yield Worlds(inner)


class Worlds(Mapping[str, World]):
    """`fsm_actors.Worlds` for asyncio. At the limit, `use` raises `asyncio.QueueFull`."""

    def __init__(self, inner: rooms.Worlds) -> None:
        """@private"""
        self._inner = inner

    def __getitem__(self, name: str) -> World:
        return _handle(self._inner[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._inner)

    def __len__(self) -> int:
        return len(self._inner)

    @contextlib.asynccontextmanager
    async def use(self, name: str) -> AsyncIterator[World]:
        """That world, opened or resumed if need be, and kept open for the length of the block."""
        stack = contextlib.AsyncExitStack()
        try:
            with _limit_as_queue_full():
                world = await call_trio(lambda: stack.enter_async_context(self._inner.use(name)))
            yield _handle(world)
        finally:
            await call_trio(stack.aclose)

    async def close(self, name: str) -> None:
        """Close that world now, if it is open."""
        await call_trio(self._inner.close, name)

    async def move(
        self, ref: ActorRef[Data], to: str, *, fields: Mapping[str, Any] | None = None
    ) -> ActorRef[Data]:
        """Carry an actor to the world named `to`, with `fields` assigned on the way."""
        inner = trio_ref_of(ref) if isinstance(ref, ActorRef) else ref
        with _limit_as_queue_full():
            return ActorRef(await call_trio(lambda: self._inner.move(inner, to, fields=fields)))

    async def reload(
        self, charts: Iterable[Chart[Any]], *, migrate: Migrate | None = None, dry_run: bool = False
    ) -> ReloadReport:
        """`world.reload` for all the open worlds or for none. Those opened later follow."""
        return await call_trio(lambda: self._inner.reload(charts, migrate=migrate, dry_run=dry_run))

    def collector(self) -> Any:
        """Metrics for Prometheus: `prometheus_client.REGISTRY.register(worlds.collector())`."""
        return self._inner.collector()


def _handle(world: TrioWorld) -> World:
    return _handles.setdefault(id(world), World(world))


@contextlib.contextmanager
def _limit_as_queue_full() -> Iterator[None]:
    try:
        yield
    except trio.WouldBlock as error:
        raise asyncio.QueueFull(*error.args) from None
