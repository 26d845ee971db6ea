"""`open_worlds` and `Worlds`: the public face of rooms."""

from __future__ import annotations

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import trio

from ..chart.chart import Chart
from ..chart.events import Key
from ..engine.reloading import ReloadReport
from ..errors import WorldBusy, check_count, check_number, check_room_name
from ..kernel.options import check_tag
from ..values.files import FilePath, Migrate
from ..world.ref import BaseRef, actor_of, inheriting
from ..world.saving import Catalog
from ..world.world import BaseWorld, World
from .catalogue import RoomInfo
from .homes import file_of
from .keeper import Keepers
from .moves import move
from .reloads import reload_rooms
from .settings import NO_CHARTS, Settings, check_options
from .store import Store
from .watchdog import Watchdog

AnyRef = TypeVar("AnyRef", bound=BaseRef[Any])
Room = TypeVar("Room", bound=BaseWorld[Any, Any])


@contextlib.asynccontextmanager
async def open_worlds(
    setup: Callable[[World, str], object] | None = None,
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
    """Keep worlds by name, such as a server's rooms, for an `async with` block. Gives a `Worlds`.

    `options` are those of `open_world`, except `restore` and `record`. `setup(world, name)`, which
    may be async, fills a new world, and `world_options(name)` returns one world's own options, such
    as `space`. A world that nobody has used for `linger` seconds is closed, unless it has an actor
    with the tag `keep_open`. At most `limit` are open at once. A world that fails is logged, and
    the others carry on. Leaving the block closes them all, also when cancelled.

    With `store`, an SQLite file or a `postgresql://` address, every reply and update survives a
    kill. A store needs `charts`. Another process that wants one of these worlds is told this one's
    `address`. A world that the store lacks is imported from the folder `saves`, if it is there.
    `accept_divergence` opens a world that was killed under schema 1 even if its replay differs.

    A hook crashes with `Runaway` once it has taken `max_hook_seconds` of processor time, or if its
    world exceeds `max_mail` in one tick, or `max_children` running actors that hooks have spawned.
    Each may be `math.inf`.

    Raises `OSError` if the store cannot be reached, or a world cannot be saved as the block ends,
    and `SaveError` for a store of a later release.
    """
    options = check_options(options)
    if saves is not None and store is None:
        raise TypeError(
            'A folder of saves would lose play on a kill. Add store="rooms.db", into which each '
            "world of the folder is imported when it is first used."
        )
    if store is not None:
        if not options.get("charts") and world_options is None:
            raise TypeError(NO_CHARTS)
        # Raises now if the charts are wrong.
        Catalog(options.get("charts", ()), options.get("classes", ()))
    if not isinstance(address, str | None):
        raise TypeError(f"address is {address!r}. Use a string, such as this server's URL.")
    if keep_open is not None:
        check_tag(keep_open)
    patience = check_number(max_hook_seconds, "max_hook_seconds", positive=True, infinite=True)
    settings = Settings(
        setup=setup,
        saves=None if saves is None else Path(saves),
        store=None if store is None else Store(store, address),
        linger=check_number(linger, "linger", infinite=True),
        limit=math.inf if limit is None else check_count(limit, "limit", least=1),
        keep_open=keep_open,
        max_mail=check_number(max_mail, "max_mail", positive=True, infinite=True),
        max_children=check_number(max_children, "max_children", positive=True, infinite=True),
        options=options,
        world_options=world_options,
        accept_divergence=accept_divergence,
    )
    if settings.saves is not None and not settings.saves.is_dir():
        raise FileNotFoundError(f"There is no folder {settings.saves} to import worlds from.")
    errors: list[BaseException] = []
    unsaved: list[Exception] = []
    async with trio.open_nursery() as outer, contextlib.AsyncExitStack() as stack:
        try:
            if settings.store is not None:
                await stack.enter_async_context(settings.store.running(outer))
            # Inside the store's block, so that rooms can commit even after a second Ctrl-C.
            nursery = await stack.enter_async_context(trio.open_nursery())
            keepers = Keepers(nursery, settings)
            nursery.start_soon(keepers.post.run, name="fsm_actors mail between rooms")
            if patience < math.inf:
                stack.enter_context(Watchdog(patience, keepers.drivers).watching())
            try:
                yield Worlds(keepers)
            finally:
                with trio.CancelScope(shield=True):
                    unsaved = await keepers.close_all()
        # Raised below, so that the nurseries do not wrap it in a group.
        except BaseException as error:
            errors.append(error)
    if unsaved:  # Each has been logged.
        if len(unsaved) > 1:
            unsaved[0].add_note(f"{len(unsaved) - 1:,} more worlds could not be saved.")
        for own in errors:
            own.add_note(f"Then, as the worlds closed: {unsaved[0]}")
    if errors or unsaved:
        raise [*errors, *unsaved][0]


class BaseWorlds(Mapping[str, Room]):
    """The methods that `Worlds` has on both Trio and asyncio."""

    _full: ClassVar[type[Exception]] = trio.WouldBlock

    def __init__(self, keepers: Keepers) -> None:
        """@private"""
        self._keepers = keepers

    def __getitem__(self, name: str) -> Room:
        if (world := self._keepers[name].world) is None:
            raise KeyError(name)
        return self._as_room(world)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, keeper in self._keepers.items() if keeper.world is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @contextlib.asynccontextmanager
    async def use(self, name: str, *, create: bool = True) -> AsyncIterator[Room]:
        """Give the world `name`, opening it if need be, and keep it open during the block.

        Raises `WorldBusy` if another process has the world, `SaveError` if it cannot be restored,
        `OSError` if the store fails, and any error of `setup`. At the `limit` it raises
        `trio.WouldBlock`, or on asyncio `asyncio.QueueFull`. With `create=False`, a world that is
        neither open nor stored raises `KeyError`.
        """
        async with self._entered(self._keepers.use(name, self._full, create)) as world:
            yield self._as_room(world)

    async def close(self, name: str) -> None:
        """Close the world `name` now, if it is open. `keep_open` does not open it again.

        Raises the error if the world cannot be saved.
        """
        await trio.lowlevel.checkpoint()
        if keeper := self._keepers.get(name):
            keeper.home.dismiss()
            if error := await keeper.close():
                raise error

    async def stored(self) -> list[RoomInfo]:
        """The worlds in the store, open or closed, in order of name. Empty if there is no store."""
        await trio.lowlevel.checkpoint()
        self._keepers.check_open("worlds.stored")
        store = self._keepers.settings.store
        return [] if store is None else await store.list_rooms()

    async def delete(self, name: str) -> None:
        """Remove a closed world from the store for good, with the mail that waits for it.

        Raises `WorldBusy` if any process has the world open, `KeyError` if there is none of that
        name, and `ValueError` if it would be imported from `saves` again.
        """
        await trio.lowlevel.checkpoint()
        check_room_name(name)
        self._keepers.check_open("worlds.delete")
        store = self._keepers.settings.store
        if name in self._keepers:
            raise WorldBusy(f"World {name!r} is open. First `await worlds.close(name)`.")
        if file := file_of(self._keepers.settings.saves, name):
            raise ValueError(f"World {name!r} would be imported again. First remove {file}.")
        if store is None or not await store.call(lambda: store.database.delete(name)):
            raise KeyError(f"There is no room {name!r}.")

    async def move(
        self, ref: AnyRef, to: str, *, fields: Mapping[str, Any] | None = None
    ) -> AnyRef:
        """Carry an actor to the world named `to`, and return its ref there.

        The actor keeps its states, data, timers and waiting mail, and `fields` are assigned, such
        as its new place. No hook runs, and the old ref stops with the reason `"moved"`. After a
        kill at any moment, the actor is in exactly one world.

        Raises what `use(to)` raises, `ActorStopped` if the actor has stopped, `AttributeError` for
        an unknown field, or `ValueError` if its name is taken there or its place is blocked. The
        actor then stays where it was.
        """
        if not isinstance(ref, BaseRef):
            raise TypeError(f"{ref!r} is not a ref. Pass world[who].")
        keepers, actor = self._keepers, actor_of(ref)
        names = [name for name, driver in keepers.running() if driver.engine is actor.world]
        if not names or to in names:
            where = f"in {to!r} already" if names else "in none of these worlds"
            raise actor.stopped_error() if actor.stopped else ValueError(f"The {actor} is {where}.")
        origin = keepers[names[0]]
        if keepers.settings.store is not None and origin.world is None:
            if origin.home.log is not None:
                raise actor.stopped_error()  # Its world is closing.
            raise RuntimeError(f"{origin.home.title} is not stored yet. Move after `setup`.")
        with origin.in_use(keepers.settings.linger):
            async with keepers.use(to, self._full):
                goal = keepers[to].home
                twin = await move(actor, origin.home, goal, fields or {}, keepers.host)
                return type(ref)(goal.driver, actor_of(twin))

    async def reload(
        self,
        charts: Iterable[Chart[Any]] = (),
        *,
        params: Mapping[str, Any] | None = None,
        migrate: Migrate | None = None,
        dry_run: bool = False,
    ) -> ReloadReport:
        """Do `world.reload` on all open worlds, and on those that open later. Returns one report.

        With `migrate`, the store's closed worlds are opened and converted too, all in one commit.
        Raises `ReloadError`, and changes no world, if any world refuses the reload. So does
        `migrate` if another process has a world open, or over 1,000 are closed.
        """
        await trio.lowlevel.checkpoint()
        self._keepers.check_open("worlds.reload")
        by_name = Catalog(charts, ()).charts
        return await reload_rooms(self._keepers, by_name, migrate, params, dry_run)

    def collector(self) -> Any:
        """Metrics for Prometheus: `prometheus_client.REGISTRY.register(worlds.collector())`.

        Needs the `prometheus` extra. The collector is unregistered when `open_worlds` ends.
        """
        return self._keepers.collector()

    def _as_room(self, world: World) -> Room:
        return cast("Room", world)

    def _entered(
        self, block: AbstractAsyncContextManager[World]
    ) -> AbstractAsyncContextManager[World]:
        return block


@inheriting()
class Worlds(BaseWorlds[World]):
    """Made by `open_worlds`. As a mapping, it holds the worlds that are open now."""


def keepers_of(worlds: Worlds) -> Keepers:
    return worlds._keepers  # noqa: SLF001
