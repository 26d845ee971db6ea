"""Named worlds that open when they are wanted and close when they are not, under one nursery."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import trio

from ..chart.chart import Chart
from ..engine.reloading import ReloadReport
from ..errors import ReloadError, WorldClosed, check_count, check_number
from ..values.files import FilePath, Migrate
from ..world.driver import freeze_all
from ..world.ref import BaseRef, actor_of, inheriting
from ..world.saving import Catalog
from ..world.world import BaseWorld, World
from .homes import FolderHome, Home
from .keeper import Keeper
from .metrics import Collector
from .moves import move
from .settings import NO_CHARTS, Settings, catalog_in, check_options
from .store import Store
from .stored import StoredHome

if TYPE_CHECKING:
    from ..world.trio.driver import TrioDriver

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
    accept_divergence: bool = False,
    **options: Any,
) -> AsyncIterator[Worlds]:
    """Keep worlds by name, such as a server's rooms. `options` are those of `open_world`.

    `setup(world, name)`, which may be async, fills a new world, and `world_options(name)` gives
    the options that differ between worlds, such as `space`. One that nobody has used for `linger`
    seconds is closed, and at most `limit` are open at once. A world that fails is logged, and ends
    alone. Leaving the block closes them all, also when cancelled.

    With `store`, an SQLite file or a `postgresql://` address, a kill takes back nothing that a
    world has told. Other processes that want a world of this one's are told its `address`. A
    recovery that changed code leads astray is an error, unless you `accept_divergence`.

    With `saves`, a folder, a world is only saved as it closes. Given both, a world that the store
    lacks is imported from the folder. Either needs `charts`.
    """
    options = check_options(options)
    if saves is not None or store is not None:
        if not options.get("charts") and world_options is None:
            raise TypeError(NO_CHARTS)
        catalog_in(options)  # for its errors
    if not isinstance(address, str | None):
        raise TypeError(f"address is {address!r}. Use a string, such as this server's URL.")
    settings = Settings(
        setup=setup,
        saves=None if saves is None else Path(saves),
        store=None if store is None else Store(store, address),
        linger=check_number(linger, "linger", infinite=True),
        limit=math.inf if limit is None else check_count(limit, "limit", least=1),
        options=options,
        world_options=world_options,
        accept_divergence=accept_divergence,
    )
    if settings.saves is not None and store is None:
        settings.saves.mkdir(parents=True, exist_ok=True)
    elif settings.saves is not None and not settings.saves.is_dir():
        raise FileNotFoundError(f"There is no folder {settings.saves} to import worlds from.")
    errors: list[BaseException] = []
    async with trio.open_nursery() as nursery, contextlib.AsyncExitStack() as stack:
        keepers = Keepers(nursery, settings)
        try:
            if settings.store is not None:
                await stack.enter_async_context(settings.store.running(nursery))
            yield Worlds(keepers)
        except BaseException as error:  # held back, or the nursery would wrap it
            errors.append(error)
        with trio.CancelScope(shield=True):
            errors += await keepers.close_all()
    if errors:
        raise errors[0] if len(errors) == 1 else BaseExceptionGroup("Saving failed", errors)


class BaseWorlds(Mapping[str, Room]):
    """All that `Worlds` does alike on Trio and on asyncio."""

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
    async def use(self, name: str) -> AsyncIterator[Room]:
        """That world, opened or resumed if need be, and kept open for the length of the block.

        Raises `WorldBusy` if another process has it, and whatever kept the world from opening. At
        the limit it raises `trio.WouldBlock`, or `asyncio.QueueFull`.
        """
        async with self._entered(self._keepers.use(name, self._full)) as world:
            yield self._as_room(world)

    async def close(self, name: str) -> None:
        """Close that world now, if it is open. If its save to a folder fails, it carries on."""
        await trio.lowlevel.checkpoint()
        if (keeper := self._keepers.get(name)) and (error := await keeper.close()):
            raise error

    async def move(
        self, ref: AnyRef, to: str, *, fields: Mapping[str, Any] | None = None
    ) -> AnyRef:
        """Carry an actor to the world named `to`, with its states, data, timers and waiting mail.

        `fields` are assigned on the way, such as its new place. No hook runs, and it stops here
        with the reason `"moved"`. Whenever a process is killed, it ends up in exactly one world.
        Raises what `use(to)` raises, or `ValueError` if it does not fit there, and then stays.
        """
        if not isinstance(ref, BaseRef):
            raise TypeError(f"{ref!r} is not a ref. Pass world[who].")
        keepers, store = self._keepers, self._keepers.settings.store
        if keepers.settings.saves is not None and store is None:
            raise RuntimeError("Two files cannot be saved as one, so a move needs store=.")
        actor = actor_of(ref)
        names = [name for name, driver in keepers.running() if driver.engine is actor.world]
        if not names or to in names:
            where = f"in {to!r} already" if names else "in none of these worlds"
            raise actor.stopped_error() if actor.stopped else ValueError(f"The {actor} is {where}.")
        with (origin := keepers[names[0]]).in_use():
            async with keepers.use(to, self._full):
                goal = keepers[to].home
                twin = await move(actor, origin.home, goal, fields or {}, store)
                return type(ref)(goal.driver, actor_of(twin))

    async def reload(
        self, charts: Iterable[Chart[Any]], *, migrate: Migrate | None = None, dry_run: bool = False
    ) -> ReloadReport:
        """`world.reload` for all the open worlds or for none. Those opened later follow."""
        await trio.lowlevel.checkpoint()
        by_name = Catalog(charts, ()).charts
        drivers = dict(self._keepers.running())
        reports = []
        for name, driver in drivers.items():
            try:
                reports.append(driver.reload(by_name.values(), migrate, dry_run=True))
            except ReloadError as error:
                raise ReloadError(f"In world {name!r}: {error}") from None
        freeze_all(by_name)  # which is all there is to check if no world is open
        if not dry_run:
            self._keepers.settings.reloaded.update(by_name)
            for driver in drivers.values():
                driver.reload(by_name.values(), migrate, dry_run=False)
        counts = sum((Counter(report.actors) for report in reports), Counter[str]())
        return ReloadReport(
            actors={name: counts[name] for name in by_name},
            changes=tuple({line: None for report in reports for line in report.changes}),
            warnings=tuple({line: None for report in reports for line in report.warnings}),
        )

    def collector(self) -> Any:
        """Metrics for Prometheus: `prometheus_client.REGISTRY.register(worlds.collector())`."""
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


class Keepers(dict[str, Keeper]):
    """The keeper of each world that is open, or is opening or closing."""

    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        self.settings = settings
        self._nursery = nursery
        self._collector: Collector | None = None
        self._held_data: dict[int, None] = {}  # of the actors in all these worlds
        self._closed = False

    @contextlib.asynccontextmanager
    async def use(self, name: str, full: type[Exception]) -> AsyncIterator[World]:
        if not isinstance(name, str) or not name:
            raise ValueError(f"name is {name!r}. Use a string that is not empty.")
        await trio.lowlevel.checkpoint()
        while True:
            keeper = self._keeper_of(name, full)
            with keeper.in_use():
                await keeper.steady.wait()
                if keeper.opening_error is not None:
                    raise keeper.opening_error
                keeper.withdraw_if_ended()
                if keeper.world is not None:
                    yield keeper.world
                    return

    def collector(self) -> Collector:
        if self._collector is None:
            self._collector = Collector(self.settings.store)
            for name, driver in self.running():
                self._collector.add(name, driver)
        return self._collector

    def running(self) -> list[tuple[str, TrioDriver]]:
        drivers = [(name, keeper.driver) for name, keeper in self.items()]
        return [(name, driver) for name, driver in drivers if driver and not driver.engine.closing]

    def _keeper_of(self, name: str, full: type[Exception]) -> Keeper:
        if self._closed:
            raise WorldClosed("worlds.use was called after its `open_worlds` block ended.")
        if name in self:
            return self[name]
        if len(self) >= self.settings.limit:
            raise full(f"{len(self)} worlds are open, which is the limit.")

        def note(driver: TrioDriver) -> None:
            driver.engine.share_holdings(self._held_data)
            if self._collector is not None:
                self._collector.add(name, driver)

        def forget() -> None:
            del self[name]
            if self._collector is not None:
                self._collector.remove(name)

        self[name] = keeper = Keeper(self._home(name), self.settings, note, forget)
        self._nursery.start_soon(keeper.run, name=f"fsm_actors world {name!r}")
        return keeper

    def _home(self, name: str) -> Home:
        settings = self.settings
        if settings.store is not None:
            return StoredHome(name, settings.store, settings)
        return Home(name) if settings.saves is None else FolderHome(name, settings.saves)

    async def close_all(self) -> list[Exception]:
        self._closed = True
        keepers = list(self.values())
        for keeper in keepers:  # All at once, since a second Ctrl-C would end the waiting.
            keeper.close_for_good()
        return [error for keeper in keepers if (error := await keeper.close())]


def keepers_of(worlds: Worlds) -> Keepers:
    return worlds._keepers  # noqa: SLF001
