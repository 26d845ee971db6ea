"""Named worlds that open when they are wanted and close when they are not, under one nursery."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ..chart.chart import Chart
from ..engine.reloading import ReloadReport
from ..errors import ReloadError, WorldClosed, check_count, check_number
from ..values.files import FilePath, Migrate
from ..world.driver import freeze_all
from ..world.ref import ActorRef, actor_of
from ..world.saving import Catalog
from ..world.world import World
from .homes import FolderHome, Home
from .keeper import Keeper
from .metrics import Collector
from .moves import move
from .settings import NO_CHARTS, Settings, catalog_in, check_options
from .store import Store
from .stored import StoredHome

if TYPE_CHECKING:
    from ..world.trio.driver import TrioDriver

Data = TypeVar("Data")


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
        worlds = Worlds(nursery, settings)
        try:
            if settings.store is not None:
                await stack.enter_async_context(settings.store.running(nursery))
            yield worlds
        except BaseException as error:  # held back, or the nursery would wrap it
            errors.append(error)
        with trio.CancelScope(shield=True):
            errors += await worlds._close_all()  # noqa: SLF001
    if errors:
        raise errors[0] if len(errors) == 1 else BaseExceptionGroup("Saving failed", errors)


class Worlds(Mapping[str, World]):
    """Made by `open_worlds`. As a mapping, it holds the worlds that are open now."""

    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        """@private"""
        self._nursery = nursery
        self._settings = settings
        self._keepers: dict[str, Keeper] = {}
        self._collector: Collector | None = None
        self._closed = False

    def __getitem__(self, name: str) -> World:
        if (world := self._keepers[name].world) is None:
            raise KeyError(name)
        return world

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, keeper in self._keepers.items() if keeper.world is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @contextlib.asynccontextmanager
    async def use(self, name: str) -> AsyncIterator[World]:
        """That world, opened or resumed if need be, and kept open for the length of the block.

        Raises `WorldBusy` if another process has it, `trio.WouldBlock` at the limit, and whatever
        kept the world from opening.
        """
        if not isinstance(name, str) or not name:
            raise ValueError(f"name is {name!r}. Use a string that is not empty.")
        await trio.lowlevel.checkpoint()
        while True:
            keeper = self._keeper_of(name)
            with keeper.in_use():
                await keeper.steady.wait()
                if keeper.opening_error is not None:
                    raise keeper.opening_error
                keeper.withdraw_if_ended()
                if keeper.world is not None:
                    yield keeper.world
                    return

    async def close(self, name: str) -> None:
        """Close that world now, if it is open. If its save to a folder fails, it carries on."""
        await trio.lowlevel.checkpoint()
        if (keeper := self._keepers.get(name)) and (error := await keeper.close()):
            raise error

    async def move(
        self, ref: ActorRef[Data], to: str, *, fields: Mapping[str, Any] | None = None
    ) -> ActorRef[Data]:
        """Carry an actor to the world named `to`, with its states, data, timers and waiting mail.

        `fields` are assigned on the way, such as its new place. No hook runs, and it stops here
        with the reason `"moved"`. Whenever a process is killed, it ends up in exactly one world.
        Raises what `use(to)` raises, or `ValueError` if it does not fit there, and then stays.
        """
        if not isinstance(ref, ActorRef):
            raise TypeError(f"{ref!r} is not a ref. Pass world[who].")
        if self._settings.saves is not None and self._settings.store is None:
            raise RuntimeError("Two files cannot be saved as one, so a move needs store=.")
        actor = actor_of(ref)
        names = [name for name, driver in self._running() if driver.engine is actor.world]
        if not names or to in names:
            where = f"in {to!r} already" if names else "in none of these worlds"
            raise actor.stopped_error() if actor.stopped else ValueError(f"The {actor} is {where}.")
        with (origin := self._keepers[names[0]]).in_use():
            async with self.use(to):
                goal, store = self._keepers[to].home, self._settings.store
                return await move(actor, origin.home, goal, fields or {}, store)

    async def reload(
        self, charts: Iterable[Chart[Any]], *, migrate: Migrate | None = None, dry_run: bool = False
    ) -> ReloadReport:
        """`world.reload` for all the open worlds or for none. Those opened later follow."""
        await trio.lowlevel.checkpoint()
        by_name = Catalog(charts, ()).charts
        drivers = dict(self._running())
        reports = []
        for name, driver in drivers.items():
            try:
                reports.append(driver.reload(by_name.values(), migrate, dry_run=True))
            except ReloadError as error:
                raise ReloadError(f"In world {name!r}: {error}") from None
        freeze_all(by_name)  # which is all there is to check if no world is open
        if not dry_run:
            self._settings.reloaded.update(by_name)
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
        if self._collector is None:
            self._collector = Collector(self._settings.store)
            for name, driver in self._running():
                self._collector.add(name, driver)
        return self._collector

    def _running(self) -> list[tuple[str, TrioDriver]]:
        drivers = [(name, keeper.driver) for name, keeper in self._keepers.items()]
        return [(name, driver) for name, driver in drivers if driver and not driver.engine.closing]

    def _keeper_of(self, name: str) -> Keeper:
        if self._closed:
            raise WorldClosed("worlds.use was called after its `open_worlds` block ended.")
        if name in self._keepers:
            return self._keepers[name]
        if len(self._keepers) >= self._settings.limit:
            raise trio.WouldBlock(f"{len(self._keepers)} worlds are open, which is the limit.")

        def note(driver: TrioDriver) -> None:
            if self._collector is not None:
                self._collector.add(name, driver)

        def forget() -> None:
            del self._keepers[name]
            if self._collector is not None:
                self._collector.remove(name)

        self._keepers[name] = keeper = Keeper(self._home(name), self._settings, note, forget)
        self._nursery.start_soon(keeper.run, name=f"fsm_actors world {name!r}")
        return keeper

    def _home(self, name: str) -> Home:
        settings = self._settings
        if settings.store is not None:
            return StoredHome(name, settings.store, settings)
        return Home(name) if settings.saves is None else FolderHome(name, settings.saves)

    async def _close_all(self) -> list[Exception]:
        self._closed = True
        keepers = list(self._keepers.values())
        for keeper in keepers:  # All at once, since a second Ctrl-C would end the waiting.
            keeper.close_for_good()
        return [error for keeper in keepers if (error := await keeper.close())]
