"""Where a named world is kept while it is closed: nowhere, or in a folder. See also `stored.py`."""

from __future__ import annotations

import functools
import re
import secrets
from hashlib import blake2b
from pathlib import Path

import trio

from ..errors import WorldBusy
from ..world.opening import prepare
from ..world.trio.driver import TrioDriver
from ..world.trio.save_check import SaveCheck
from .locks import Unlock, try_lock
from .settings import Options, catalog_in

LONGEST_NAME = 200
_MOST_SECONDS_BETWEEN_CHECKS = 20
DECIDED_BY_A_SAVE = dict.fromkeys(("seed", "tick_rate", "wrap", "turns"))


class Home:
    """Keeps nothing. A keeper calls these methods in the order in which they stand."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.title = f"World {name!r}"
        self.is_resumed = False
        # Tells its actors' ids from those of other worlds, and from its own of an earlier life.
        self.mark = secrets.randbits(64) | 1

    async def load(self, options: Options) -> TrioDriver:
        self.driver = new_driver(options)
        return self.driver

    async def begin(self) -> None:
        """After `setup`, and before anyone gets the world."""

    async def maintain(self) -> None:
        """While it is open. Returns only if the world must end."""
        await trio.sleep_forever()

    async def close(self) -> None:
        """If it raises and leaves the world open, that carries on."""

    async def release(self) -> None:
        """However far it got."""


class SavingHome(Home):
    check: SaveCheck

    def watch_for_problems(self, options: Options) -> None:
        self.check = SaveCheck(self.driver, self.title, catalog_in(options))

    async def begin(self) -> None:
        if not self.is_resumed:
            self.check.require()

    async def maintain(self) -> None:
        pause = 0.0  # It grows, or the checks of a few dozen rooms would slow a server for good.
        while True:
            pause = max(self.check.pause, min(2 * pause, _MOST_SECONDS_BETWEEN_CHECKS))
            await trio.sleep(pause)
            await self.check.warn()


class FolderHome(SavingHome):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self.path = folder / _file_name(name)
        self._unlock: Unlock | None = None

    async def load(self, options: Options) -> TrioDriver:
        if (unlock := try_lock(self.path.parent, self.path.name)) is None:
            raise WorldBusy(f"{self.title} of {self.path.parent} is open in another process.")
        self._unlock, self.is_resumed = unlock, self.path.exists()
        if self.is_resumed:
            options = options | DECIDED_BY_A_SAVE | {"restore": self.path}
        await super().load(options)
        self.watch_for_problems(options)
        return self.driver

    async def close(self) -> None:
        self.driver.check_open("world.save")
        self.check.warn_of_missing_charts()
        await self.driver.save_and_close(self.path)

    async def release(self) -> None:
        if self._unlock is not None:
            self._unlock()


def new_driver(options: Options) -> TrioDriver:
    options = dict(options)
    return prepare(functools.partial(TrioDriver, paused=options.pop("paused", False)), **options)


def check_name(name: str) -> None:
    if len(name) > LONGEST_NAME:
        raise ValueError(
            f"The name {name[:20]!r}... is too long. Use {LONGEST_NAME} characters or fewer."
        )


def _file_name(name: str) -> str:
    """Distinct for each name, also where case is ignored, and never a path or a device."""
    check_name(name)
    encoded = name.encode(errors="surrogatepass")
    stem = re.sub(rb"[^a-z0-9_-]", lambda m: b"%%%02x" % m[0][0], encoded).decode()
    if len(stem) > LONGEST_NAME:  # A Chinese character takes nine. No other stem has a dot.
        stem = f"{stem[:90]}.{blake2b(encoded, digest_size=16).hexdigest()}"
    return f"world-{stem}.json"
