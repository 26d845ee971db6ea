"""Named worlds that open when they are wanted and close when they are not, under one nursery."""

from __future__ import annotations

import contextlib
import inspect
import logging
import math
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from hashlib import blake2b
from pathlib import Path
from typing import Any

import attrs
import trio

from ..errors import WorldClosed, check_count, check_number
from ..runtime.lifetime import open_world
from ..runtime.save_check import SaveCheck
from ..storage.files import FilePath
from ..world.saving import Catalog
from ..world.world import World, driver_of

logger = logging.getLogger("fsm_actors")

_LONGEST_NAME = 200
_RETRY_SECONDS = 10.0
_DECIDED_BY_A_SAVE = ("seed", "tick_rate", "wrap", "turns")


@contextlib.asynccontextmanager
async def open_worlds(
    setup: Callable[[World, str], object] | None = None,
    *,
    saves: FilePath | None = None,
    linger: float = 30.0,
    limit: int | None = None,
    **options: Any,
) -> AsyncIterator[Worlds]:
    """Keep worlds by name, such as a server's rooms. `options` are those of `open_world`.

    `setup(world, name)`, which may be async, fills a new world. One that nobody has used for
    `linger` seconds is closed, and at most `limit` are open at once. With `saves`, a folder, each
    is saved as it closes and resumed when next used; pass `charts` for that. A world that fails
    is logged, and ends alone. Leaving the block closes them all, also when cancelled.
    """
    inspect.signature(open_world).bind(**options)
    for name in options.keys() & {"restore", "record"}:
        raise TypeError(f"{name} names one file, which all the worlds would share. Use saves.")
    options |= {name: tuple(options[name]) for name in options.keys() & {"charts", "classes"}}
    if saves is not None:
        if not options.get("charts"):
            raise TypeError("A saved world cannot resume without its charts. Pass charts=[...].")
        Path(saves).mkdir(parents=True, exist_ok=True)
    settings = _Settings(
        setup,
        None if saves is None else Path(saves),
        check_number(linger, "linger", infinite=True),
        math.inf if limit is None else check_count(limit, "limit", least=1),
        options,
        None if saves is None else Catalog(options["charts"], options.get("classes", ())),
    )
    errors: list[BaseException] = []
    async with trio.open_nursery() as nursery:
        worlds = Worlds(nursery, settings)
        try:
            yield worlds
        except BaseException as error:  # held back, or the nursery would wrap it
            errors.append(error)
        with trio.CancelScope(shield=True):
            errors += await worlds._close_all()  # noqa: SLF001
    if errors:
        raise errors[0] if len(errors) == 1 else BaseExceptionGroup("Saving failed", errors)


@attrs.frozen
class _Settings:
    setup: Callable[[World, str], object] | None
    saves: Path | None
    linger: float
    limit: float
    options: dict[str, Any]
    catalog: Catalog | None  # what a save will be loaded with


class Worlds(Mapping[str, World]):
    """Made by `open_worlds`. As a mapping, it holds the worlds that are open now."""

    def __init__(self, nursery: trio.Nursery, settings: _Settings) -> None:
        self._nursery = nursery
        self._settings = settings
        self._keepers: dict[str, _Keeper] = {}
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

        Raises `trio.WouldBlock` at the limit, and whatever kept the world from opening.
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
                if keeper.world is not None:
                    yield keeper.world
                    return

    async def close(self, name: str) -> None:
        """Close that world now, if it is open. If its save fails, it carries on."""
        await trio.lowlevel.checkpoint()
        if (keeper := self._keepers.get(name)) and (error := await keeper.close()):
            raise error

    def _keeper_of(self, name: str) -> _Keeper:
        if self._closed:
            raise WorldClosed("worlds.use was called after its `open_worlds` block ended.")
        if name not in self._keepers:
            if len(self._keepers) >= self._settings.limit:
                raise trio.WouldBlock(f"{len(self._keepers)} worlds are open, which is the limit.")
            keeper = _Keeper(name, self._settings, lambda: self._keepers.pop(name))
            self._keepers[name] = keeper
            self._nursery.start_soon(keeper.run, name=f"fsm_actors world {name!r}")
        return self._keepers[name]

    async def _close_all(self) -> list[Exception]:
        self._closed = True
        keepers = list(self._keepers.values())
        for keeper in keepers:  # All at once, since a second Ctrl-C would end the waiting.
            keeper.close_for_good()
        return [error for keeper in keepers if (error := await keeper.close())]


class _Keeper:
    """The task in which one world's `async with` block runs."""

    def __init__(self, name: str, settings: _Settings, forget: Callable[[], object]) -> None:
        self._name, self._settings, self._forget = name, settings, forget
        self._path = settings.saves and settings.saves / _file_name(name)
        self.world: World | None = None  # unless it is opening or closing
        self.steady = trio.Event()  # set once that is over
        self._opening = trio.CancelScope()
        self.opening_error: Exception | None = None
        self._last_chance = False
        self._saving_error: Exception | None = None
        self._resumed = False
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

    async def close(self) -> Exception | None:
        self._stay.cancel()
        await self._attempt_over.wait()
        return self._saving_error

    async def run(self) -> None:
        opened = False
        try:
            with trio.CancelScope(shield=True):
                async with open_world(**self._options()) as world:
                    check = SaveCheck(
                        driver_of(world), f"World {self._name!r}", self._settings.catalog
                    )
                    with self._opening:
                        await self._fill(world, check)
                    opened = not self._opening.cancelled_caught
                    if opened:
                        await self._keep(world, check)
        except Exception as error:
            self.opening_error = None if opened else error
            logger.error("World %r failed.", self._name, exc_info=error)
        finally:
            self.world = None
            self._forget()
            self.steady.set()
            self._attempt_over.set()

    def _options(self) -> dict[str, Any]:
        self._resumed = self._path is not None and self._path.exists()
        if not self._resumed:
            return self._settings.options
        return self._settings.options | dict.fromkeys(_DECIDED_BY_A_SAVE) | {"restore": self._path}

    async def _fill(self, world: World, check: SaveCheck) -> None:
        if self._settings.setup is not None and not self._resumed:
            result = self._settings.setup(world, self._name)
            if inspect.isawaitable(result):
                await result
            with trio.CancelScope(shield=True):
                await world.settle()
            if self._path is not None:
                check.require()
        logger.info("World %r %s.", self._name, "resumed" if self._resumed else "opened")

    async def _keep(self, world: World, check: SaveCheck) -> None:
        while True:
            self.world = world
            self.steady.set()
            with self._stay:
                while self._path is not None:
                    await trio.sleep(check.pause)
                    await check.warn()
                await trio.sleep_forever()
            self.world, self.steady, self._saving_error = None, trio.Event(), None
            try:
                if self._path is not None:
                    check.warn_of_missing_charts()
                    await world.save(self._path, close=True)
            except WorldClosed:
                return  # Its user closed it, or it has just failed.
            except Exception as error:
                self._saving_error = error
                logger.error("World %r could not be saved.", self._name, exc_info=error)
            if self._saving_error is None or self._last_chance:
                logger.info("World %r closed at tick %d.", self._name, world.tick)
                return
            self._attempt_over.set()
            self._stay, self._attempt_over = trio.CancelScope(), trio.Event()
            self._close_if_unused(max(self._settings.linger, _RETRY_SECONDS))

    def _close_if_unused(self, seconds: float) -> None:
        if not self._users:
            self._stay.deadline = trio.current_time() + seconds


def _file_name(name: str) -> str:
    """Distinct for each name, also where case is ignored, and never a path or a device."""
    if len(name) > _LONGEST_NAME:
        raise ValueError(
            f"The name {name[:20]!r}... is too long. Use {_LONGEST_NAME} characters or fewer."
        )
    encoded = name.encode(errors="surrogatepass")
    stem = re.sub(rb"[^a-z0-9_-]", lambda m: b"%%%02x" % m[0][0], encoded).decode()
    if len(stem) > _LONGEST_NAME:  # A Chinese character takes nine. No other stem has a dot.
        stem = f"{stem[:90]}.{blake2b(encoded, digest_size=16).hexdigest()}"
    return f"world-{stem}.json"
