"""Runs each room in a task, its *keeper*, from its first user until a while after its last."""

from __future__ import annotations

import contextlib
import inspect
import logging
import math
from collections.abc import AsyncIterator, Iterator

import trio

from ..errors import Refused, Runaway, WorldBusy, WorldClosed, check_room_name
from ..kernel.limits import Limits
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import running
from ..world.world import World
from .database import has_room
from .homes import Home, Host, file_of
from .metrics import Collector
from .post import Post
from .settings import Settings
from .store import PATIENCE_SECONDS
from .stored import StoredHome

_KEPT_OPEN_SECONDS = 1.0  # the least time between checks of whether an unused room may close
_REST_SECONDS = 60.0  # how long a room stays closed after two runaways within that time

logger = logging.getLogger("fsm_actors")


class Keeper:
    """Opens one room, keeps it open while it is needed, and closes it."""

    def __init__(self, home: Home, keepers: Keepers) -> None:
        self.home, self._keepers, self._settings = home, keepers, keepers.settings
        self.driver: TrioDriver | None = None  # set while the world runs
        self.world: World | None = None  # set while users may have the world
        self.steady = trio.Event()  # set once the room has finished opening or closing
        self.opening_error: Exception | None = None
        self._opening = trio.CancelScope()
        self._releasing = trio.CancelScope(shield=True)
        self._has_opened = self._must_close = self._last_chance = False
        self._saving_error: Exception | None = None
        self._users = 0
        self._stay = trio.CancelScope()
        self._closed = trio.Event()

    @contextlib.contextmanager
    def in_use(self, linger: float) -> Iterator[None]:
        self._users += 1
        self._stay.deadline = math.inf
        try:
            yield
        finally:
            self._users -= 1
            self._close_if_unused(linger)

    def close_for_good(self) -> None:
        """Close as the server ends: cancel any opening, and limit the wait for the store."""
        self._last_chance = self._must_close = True
        self._opening.cancel()
        self._stay.cancel()
        if self.driver is None:
            self._releasing.deadline = trio.current_time() + PATIENCE_SECONDS

    def withdraw_if_ended(self) -> None:
        """Stop handing out a world that has ended.

        A user who hears of a crash may ask for the room again before this keeper has noticed.
        """
        if self.driver is not None and (self.driver.engine.errors or self.driver.engine.closing):
            self._withdraw()

    async def close(self) -> Exception | None:
        self._must_close = True
        self._stay.cancel()
        await self._closed.wait()
        return self._saving_error

    async def run(self) -> None:
        try:
            with trio.CancelScope(shield=True):
                await self._open_and_keep()
        except Exception as error:
            self.opening_error = None if self._has_opened else error
            if self._has_opened or not isinstance(error, WorldBusy | Refused):
                logger.error("%s failed.", self.home.title, exc_info=_taken_over(error) or error)
                self._keepers.note_failure(self.home.name, error)
        finally:
            self.driver = None
            self._withdraw()
            try:
                await self._release()
            finally:
                self._keepers.forget(self.home.name)
                self.steady.set()
                self._closed.set()

    async def _open_and_keep(self) -> None:
        with self._opening:
            self.driver = await self.home.load(self._settings.options_for(self.home.name))
        if (driver := self.driver) is None:
            return
        self._keepers.equip(self.home)
        async with running(driver) as world:
            self._opening = trio.CancelScope(deadline=-math.inf if self._last_chance else math.inf)
            with self._opening:
                await self._fill(world, driver)
                self._has_opened = True
            if self._has_opened:
                await self._keep(world)
        self._keepers.post.collect(self.home)  # the mail that exit hooks have sent

    async def _fill(self, world: World, driver: TrioDriver) -> None:
        home, settings = self.home, self._settings
        if settings.reloaded or settings.params:
            # Apply earlier reloads: `setup` may still use the old charts, and a reload may have
            # come while the room was loading.
            driver.reload(settings.reloaded.values(), None, False, params=settings.params)
        if settings.setup is not None and not home.is_resumed:
            result = settings.setup(world, home.name)
            if inspect.isawaitable(result):
                await result
            with trio.CancelScope(shield=True):
                await world.settle()
        await home.begin()
        await trio.lowlevel.checkpoint()  # A world that has already failed is cancelled here.
        logger.info("%s %s.", home.title, "resumed" if home.is_resumed else "opened")

    async def _keep(self, world: World) -> None:
        host = self._keepers.host
        host.opened(self.home, world)
        self.world = world
        self.steady.set()
        while True:
            with self._stay:
                await trio.sleep_forever()
            if self._must_close or not (self.home.keeps_open() or host.needs(self.home.name)):
                break
            self._stay = trio.CancelScope()
            self._close_if_unused(max(self._settings.linger, _KEPT_OPEN_SECONDS))
        self._withdraw()
        try:
            await self.home.close()
        except WorldClosed:
            return  # A user closed the world, or it has just failed.
        except Exception as error:
            self._note_unsaved(error)
        logger.info("%s closed at tick %d.", self.home.title, world.tick)

    def _withdraw(self) -> None:
        """Make new users wait until the room has closed, after which they reopen it."""
        if self.world is not None:
            self.world, self.steady = None, trio.Event()

    async def _release(self) -> None:
        if self._last_chance:
            self.close_for_good()
        try:
            with self._releasing:
                await self.home.release()
            if self._releasing.cancelled_caught:
                raise OSError(f"{self.home.title} closed with steps that could not be committed.")
        except WorldClosed:
            logger.error("%s was taken over as it closed.", self.home.title)
        except OSError as error:
            self._note_unsaved(error)

    def _note_unsaved(self, error: Exception) -> None:
        self._saving_error = error
        logger.error("%s could not be saved.", self.home.title, exc_info=error)

    def _close_if_unused(self, seconds: float) -> None:
        if not self._users:
            self._stay.deadline = trio.current_time() + seconds


def _taken_over(error: Exception) -> Exception | None:
    """The `WorldBusy` of a lost lease, which the world raises in a group like a hook's error."""
    first = error.exceptions[0] if isinstance(error, ExceptionGroup) else None
    return first if isinstance(first, WorldBusy) else None


class Keepers(dict[str, Keeper]):
    """The keeper of each room that is open, or is opening or closing."""

    def __init__(self, nursery: trio.Nursery, settings: Settings) -> None:
        self.settings = settings
        self.post, self.host = Post(self), Host()
        # By room: when a runaway last ended it, and whether that was a repeat.
        self.runaways: dict[str, tuple[float, bool]] = {}
        self._nursery = nursery
        self._collector: Collector | None = None
        # The `id()` of each actor's data, so that no two rooms share one.
        self._held_data: dict[int, None] = {}
        self._closed = False

    @contextlib.asynccontextmanager
    async def use(
        self, name: str, full: type[Exception], create: bool = True, linger: float | None = None
    ) -> AsyncIterator[World]:
        check_room_name(name)
        await trio.lowlevel.checkpoint()
        while True:
            if not (create or name in self or await self._is_stored(name)):
                raise KeyError(f"There is no room {name!r}.")
            keeper = self._keeper_of(name, full)
            with keeper.in_use(self.settings.linger if linger is None else linger):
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

    def drivers(self) -> list[tuple[str, TrioDriver]]:
        return [(name, driver) for name, keeper in list(self.items()) if (driver := keeper.driver)]

    def running(self) -> list[tuple[str, TrioDriver]]:
        return [(name, driver) for name, driver in self.drivers() if not driver.engine.closing]

    def equip(self, home: Home) -> None:
        """Give a newly loaded world a room's limits, mail and metrics."""
        driver = home.driver
        driver.lag_watch.speak_of(home.title)
        driver.engine.share_holdings(self._held_data)
        Limits(driver.engine, self.settings.max_mail, self.settings.max_children)
        self.post.collect_from(home)
        if self._collector is not None:
            self._collector.add(home.name, driver)

    def note_failure(self, name: str, error: Exception) -> None:
        """Delay the room's mail, and remember a runaway.

        The last commit may hold the start of the runaway, which each reopening would set off again.
        """
        self.post.note_failure(name)
        if isinstance(error, ExceptionGroup) and error.subgroup(Runaway):
            now = trio.current_time()
            self.runaways = {n: r for n, r in self.runaways.items() if r[0] > now - _REST_SECONDS}
            self.runaways[name] = now, name in self.runaways

    def forget(self, name: str) -> None:
        del self[name]
        self.host.closed(name)
        if self._collector is not None:
            self._collector.remove(name)

    async def close_all(self) -> list[Exception]:
        self._closed = True
        self.post.stop()
        keepers = list(self.values())
        for keeper in keepers:  # Tell all first, since a second Ctrl-C would end the waits below.
            keeper.close_for_good()
        errors = [error for keeper in keepers if (error := await keeper.close())]
        if self._collector is not None:
            self._collector.retire()
        return errors

    def check_open(self, what: str) -> None:
        if self._closed:
            raise WorldClosed(f"{what} was called after its `open_worlds` block ended.")

    async def _is_stored(self, name: str) -> bool:
        self.check_open("worlds.use")
        if (store := self.settings.store) is None:
            return False
        is_in_store = await store.call(lambda: has_room(store.database.sql, name))
        return is_in_store or file_of(self.settings.saves, name) is not None

    def _keeper_of(self, name: str, full: type[Exception]) -> Keeper:
        self.check_open("worlds.use")
        if name not in self:
            ended_at, is_resting = self.runaways.get(name, (0, False))
            if is_resting and (left := ended_at + _REST_SECONDS - trio.current_time()) > 0:
                raise WorldClosed(
                    f"A runaway has ended World {name!r} twice, so it stays closed for "
                    f"{left:.0f} s more, or until a reload."
                )
            if len(self) >= self.settings.limit:
                raise full(f"{len(self)} worlds are open, which is the limit.")
            settings, store = self.settings, self.settings.store
            home = Home(name, settings) if store is None else StoredHome(name, settings, store)
            self[name] = Keeper(home, self)
            self._nursery.start_soon(self[name].run, name=f"fsm_actors world {name!r}")
        return self[name]
