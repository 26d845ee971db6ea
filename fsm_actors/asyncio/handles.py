"""A world, its refs and its channels, as asyncio code uses them."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import trio

from ..kernel.context import Data_co
from ..kernel.records import Lagged, Record
from ..world.channels import Outlet
from ..world.ref import ActorRef as TrioRef
from ..world.world import World as TrioWorld
from .bridge import call_trio

if TYPE_CHECKING:
    import random

    import numpy as np
    from numpy.typing import NDArray

    from ..chart.chart import Chart
    from ..chart.events import Key
    from ..chart.ids import ActorId
    from ..chart.view import View
    from ..engine.reloading import ReloadReport
    from ..kernel.options import OnError
    from ..values.files import FilePath, Migrate
    from ..world.feed import Changes
    from ..world.world import Statistics

Data = TypeVar("Data")
Item = TypeVar("Item")
Kind = TypeVar("Kind", bound=Record)


class ActorRef(Generic[Data_co]):
    """`fsm_actors.ActorRef` for asyncio. A full mailbox makes `send_nowait` raise `QueueFull`."""

    def __init__(self, inner: TrioRef[Data_co]) -> None:
        """@private"""
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActorRef) and other._inner == self._inner

    def __hash__(self) -> int:
        return hash(self._inner)

    @property
    def id(self) -> ActorId:
        """The id by which other actors know it."""
        return self._inner.id

    @property
    def name(self) -> str | None:
        """The name it was spawned with."""
        return self._inner.name

    @property
    def state(self) -> Key | None:
        """Its active leaf, or the one it stopped in."""
        return self._inner.state

    @property
    def active(self) -> tuple[Key, ...]:
        """All its active states."""
        return self._inner.active

    @property
    def alive(self) -> bool:
        """True until it has stopped."""
        return self._inner.alive

    @property
    def data(self) -> Data_co:
        """Its own data, to read."""
        return self._inner.data

    def send_nowait(self, event: object) -> None:
        """Like `send`, but raises `asyncio.QueueFull` if the mailbox is full."""
        try:
            self._inner.send_nowait(event)
        except trio.WouldBlock as error:
            raise asyncio.QueueFull(*error.args) from None

    async def send(self, event: object) -> None:
        """Put an event in the mailbox, waiting for room."""
        await call_trio(self._inner.send, event)

    async def ask(self, event: object) -> Any:
        """Send `event` and return what `me.reply` is given."""
        return await call_trio(self._inner.ask, event)

    async def set(self, /, **fields: Any) -> None:
        """Assign fields of its data, and wait until that is done."""
        await call_trio(functools.partial(self._inner.set, **fields))

    def stop(self) -> None:
        """Stop it once it has handled the events already accepted."""
        self._inner.stop()

    async def wait_for(self, key: Key) -> None:
        """Return once that state is active or has been visited."""
        await call_trio(self._inner.wait_for, key)

    async def wait_stopped(self) -> None:
        """Return once it has stopped."""
        await call_trio(self._inner.wait_stopped)


class Channel(Generic[Item]):
    """Records or changes, for `async with` and then `async for`. It ends with its world."""

    def __init__(self, inner: trio.abc.ReceiveChannel[Item]) -> None:
        """@private"""
        assert isinstance(inner, Outlet)
        self._inner: Outlet[Item] = inner

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        await asyncio.sleep(0)  # so that a backlog does not keep other tasks waiting
        try:
            return await self._inner.receive_with(asyncio.Event)
        except (trio.EndOfChannel, trio.ClosedResourceError):
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        """Stop receiving."""
        await call_trio(self._inner.aclose)


class World:
    """`fsm_actors.World` for asyncio. Only `spawn` and `digest` differ: they are awaited."""

    def __init__(self, inner: TrioWorld) -> None:
        """@private"""
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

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
        """Make an actor, which starts promptly."""
        return ActorRef(
            self._inner.spawn(chart, data, name=name, tags=tags, on_error=on_error, state=state)
        )

    def __getitem__(self, who: ActorId | str) -> ActorRef[Any]:
        return ActorRef(self._inner[who])

    def __contains__(self, who: ActorId | str) -> bool:
        return who in self._inner

    def actors(self, tag: Key | None = None) -> list[ActorRef[Any]]:
        """The actors that have not stopped, or those with `tag`, in order of id."""
        return [ActorRef(ref) for ref in self._inner.actors(tag)]

    def count(self, state: Key | None = None, tag: Key | None = None) -> int:
        """How many actors there are, or how many are in `state` and have `tag`."""
        return self._inner.count(state, tag)

    def view(self, who: ActorId | str) -> View | None:
        """That actor as the last tick ended. `None` if it has stopped."""
        return self._inner.view(who)

    def nearby(self, radius: float, tag: Key | None = None, *, at: Sequence[float]) -> list[View]:
        """The views within `radius` of `at`, by distance and then id."""
        return self._inner.nearby(radius, tag, at=at)

    @property
    def space(self) -> Any:
        """The `Grid` or `Network`, with its doors as they now are; `None` if there is none."""
        return self._inner.space

    def layer(self, name: str) -> NDArray[np.float64]:
        """A read-only copy of a layer's present values."""
        return self._inner.layer(name)

    async def reload(
        self, charts: Iterable[Chart[Any]], *, migrate: Migrate | None = None, dry_run: bool = False
    ) -> ReloadReport:
        """Between two ticks, give all actors the chart of the same name from `charts`."""
        reload = functools.partial(self._inner.reload, charts, migrate=migrate, dry_run=dry_run)
        return await call_trio(reload)

    async def broadcast(self, event: object, tag: Key | None = None) -> None:
        """Send `event` to every actor, or to those with `tag`."""
        await call_trio(self._inner.broadcast, event, tag)

    @property
    def tick(self) -> int:
        """How many ticks are done."""
        return self._inner.tick

    @property
    def now(self) -> float:
        """Game time in seconds."""
        return self._inner.now

    @property
    def tick_rate(self) -> float:
        """Ticks in a second of game time."""
        return self._inner.tick_rate

    @property
    def seed(self) -> int:
        """The seed it was given, or the one it chose."""
        return self._inner.seed

    @property
    def random(self) -> random.Random:
        """A seeded generator for outside code. It is not saved."""
        return self._inner.random

    @property
    def params(self) -> Mapping[str, Any]:
        """The constants that hooks read as `me.params`."""
        return self._inner.params

    @property
    def metadata(self) -> dict[str, Any]:
        """What `open_world` was given, or found in the save."""
        return self._inner.metadata

    @property
    def paused(self) -> bool:
        """Whether it ticks only in `step`."""
        return self._inner.paused

    @property
    def speed(self) -> float:
        """Seconds of game time for each real one."""
        return self._inner.speed

    @speed.setter
    def speed(self, speed: float) -> None:
        self._inner.speed = speed

    def pause(self) -> None:
        """Stop the clock. Input is still handled."""
        self._inner.pause()

    def resume(self) -> None:
        """Tick by the clock again, without making up for the pause."""
        self._inner.resume()

    async def step(self, ticks: int = 1) -> None:
        """Settle a paused world, then run `ticks` flat out."""
        await call_trio(self._inner.step, ticks)

    async def wait_ticks(self, n: int) -> None:
        """Wait until `n` more ticks are done."""
        await call_trio(self._inner.wait_ticks, n)

    async def settle(self) -> None:
        """Wait until all accepted input is handled and all ticks due by now are done."""
        await call_trio(self._inner.settle)

    async def flush(self) -> None:
        """Settle, and wait until all that has happened is committed to the store, if it has one."""
        await call_trio(self._inner.flush)

    def statistics(self) -> Statistics:
        """The world's counters."""
        return self._inner.statistics()

    async def digest(self) -> str:
        """Settle, then hash all that decides the world's future."""

        async def settled_digest() -> str:
            await self._inner.settle()
            return self._inner.digest()

        return await call_trio(settled_digest)

    async def save(self, path: FilePath, *, close: bool = False) -> None:
        """Settle, then write the world to `path`. `close` ends it there."""
        await call_trio(lambda: self._inner.save(path, close=close))

    @overload
    def subscribe(self, *, buffer: int = ...) -> Channel[Record]: ...

    @overload
    def subscribe(self, *kinds: type[Kind], buffer: int = ...) -> Channel[Kind | Lagged]: ...

    def subscribe(self, *kinds: type[Record], buffer: int = 1024) -> Channel[Any]:
        """The records of those kinds, or of all."""
        return Channel(self._inner.subscribe(*kinds, buffer=buffer))

    def changes(
        self,
        every: int = 1,
        *,
        viewer: ActorRef[Any] | ActorId | str | None = None,
        radius: float | None = None,
        sight: bool = False,
        private: Iterable[str] = (),
    ) -> Channel[Changes]:
        """Every view, or those that `viewer` perceives, and then what changes in each tick."""
        who = trio_ref_of(viewer) if isinstance(viewer, ActorRef) else viewer
        return Channel(
            self._inner.changes(every, viewer=who, radius=radius, sight=sight, private=private)
        )


def trio_world_of(world: World) -> TrioWorld:
    return world._inner  # noqa: SLF001


def trio_ref_of(ref: ActorRef[Data]) -> TrioRef[Data]:
    return ref._inner  # noqa: SLF001
