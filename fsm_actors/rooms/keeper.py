"""The task in which one named world runs, from its first user until a while after its last."""

from __future__ import annotations

import contextlib
import inspect
import logging
import math
from collections.abc import Callable, Iterator

import trio

from ..errors import WorldBusy, WorldClosed
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import running
from ..world.world import World
from .homes import Home
from .settings import Settings

_RETRY_SECONDS = 10.0
_LAST_COMMIT_SECONDS = 10.0  # for which a server that is ending waits for its store

logger = logging.getLogger("fsm_actors")


class Keeper:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        on_open: Callable[[TrioDriver], object],
        forget: Callable[[], object],
    ) -> None:
        self.home = home
        self._settings, self._on_open, self._forget = settings, on_open, forget
        self.driver: TrioDriver | None = None  # while it runs
        self.world: World | None = None  # unless it is opening or closing
        self.steady = trio.Event()  # set once that is over
        self.opening_error: Exception | None = None
        self._opening = trio.CancelScope()
        self._releasing = trio.CancelScope(shield=True)
        self._has_opened = self._last_chance = False
        self._saving_error: Exception | None = None
        self._users = 0
        self._stay = trio.CancelScope()
        self._attempt_over = trio.Event()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        self._stay.deadline = math.inf
        try:
            yield
        finally:
            self._users -= 1
            self._close_if_unused(self._settings.linger)

    def close_for_good(self) -> None:
        self._last_chance = True
        self._opening.cancel()
        self._stay.cancel()
        if self.driver is None:
            self._releasing.deadline = trio.current_time() + _LAST_COMMIT_SECONDS

    def withdraw_if_ended(self) -> None:
        """Whoever hears of a crash may ask for the world again before this task has heard of it."""
        if self.driver is not None and (self.driver.engine.errors or self.driver.engine.closing):
            self._withdraw()

    async def close(self) -> Exception | None:
        self._stay.cancel()
        await self._attempt_over.wait()
        return self._saving_error

    async def run(self) -> None:
        try:
            with trio.CancelScope(shield=True):
                await self._open_and_keep()
        except Exception as error:
            self.opening_error = None if self._has_opened else error
            if self._has_opened or not isinstance(error, WorldBusy):
                logger.error("%s failed.", self.home.title, exc_info=_taken_over(error) or error)
        finally:
            self.driver = None
            self._withdraw()
            try:
                await self._release()
            finally:
                self._forget()
                self.steady.set()
                self._attempt_over.set()

    async def _open_and_keep(self) -> None:
        with self._opening:
            self.driver = await self.home.load(self._settings.options_for(self.home.name))
        if (driver := self.driver) is None:
            return
        self._on_open(driver)
        async with running(driver) as world:
            self._opening = trio.CancelScope(deadline=-math.inf if self._last_chance else math.inf)
            with self._opening:
                await self._fill(world, driver)
                self._has_opened = True
            if self._has_opened:
                await self._keep(world, driver)

    async def _fill(self, world: World, driver: TrioDriver) -> None:
        home, settings = self.home, self._settings
        if settings.reloaded:
            # `setup` may still name the earlier charts.
            driver.reload(settings.reloaded.values(), None, dry_run=False)
        if settings.setup is not None and not home.is_resumed:
            result = settings.setup(world, home.name)
            if inspect.isawaitable(result):
                await result
            with trio.CancelScope(shield=True):
                await world.settle()
        await home.begin()
        logger.info("%s %s.", home.title, "resumed" if home.is_resumed else "opened")

    async def _keep(self, world: World, driver: TrioDriver) -> None:
        while True:
            self.world = world
            self.steady.set()
            with self._stay:
                await self.home.maintain()
            self._withdraw()
            self._saving_error = None
            try:
                await self.home.close()
            except WorldClosed:
                return  # Its user closed it, or it has just failed.
            except Exception as error:
                self._note_unsaved(error)
            if self._saving_error is None or self._last_chance or driver.engine.closing:
                logger.info("%s closed at tick %d.", self.home.title, world.tick)
                return
            self._attempt_over.set()
            self._stay, self._attempt_over = trio.CancelScope(), trio.Event()
            self._close_if_unused(max(self._settings.linger, _RETRY_SECONDS))

    def _withdraw(self) -> None:
        """Those who want it from now on wait for what becomes of it."""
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
    """It comes out of the world as if a hook had raised it."""
    first = error.exceptions[0] if isinstance(error, ExceptionGroup) else None
    return first if isinstance(first, WorldBusy) else None
