"""A room's *home* loads and stores it. `Home` keeps nothing; `stored.py` adds the store."""

from __future__ import annotations

import functools
import re
import secrets
from collections.abc import Callable, Iterable
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..world.opening import prepare
from ..world.trio.driver import TrioDriver
from .database import KEPT_OPEN

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..world.world import World
    from .log import Log
    from .settings import Options, Settings


class Letter(NamedTuple):
    room: str
    to: str
    event: object


class Host:
    """The callbacks by which a game server follows its rooms. These defaults do nothing."""

    def opened(self, home: Home, world: World) -> None:
        """Called when a room is ready, before any user gets it."""

    def closed(self, name: str) -> None:
        """Called when a room has closed, or has failed to open."""

    def moved(self, actor: Actor, twin: Actor) -> None:
        """Called when `actor` has become `twin` in another room, before that is committed."""

    def needs(self, name: str) -> bool:
        """Whether the room is to stay open although nobody uses it."""
        return False


class Home:
    """The room's keeper calls `load`, `begin`, `close` and `release`, in that order."""

    log: Log | None = None

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self.title = f"World {name!r}"
        self.is_resumed = False
        self.own_labels: set[str] = set()  # After changing these, call `Log.note_labels`.
        self._is_dismissed = False
        # Tags the actor ids that leave this room, so that they match no actor elsewhere. It is
        # random because, without a store, a reopened room has new actors.
        self.mark = secrets.randbits(64) | 1

    async def load(self, options: Options) -> TrioDriver:
        options = dict(options)
        make = functools.partial(TrioDriver, paused=options.pop("paused", False))
        self.driver = prepare(make, **options)
        return self.driver

    async def begin(self) -> None:
        """Called after `setup`, before any user gets the world."""

    async def close(self) -> None:
        """Called to close the room, but not if its world has ended by itself."""

    async def release(self) -> None:
        """Always called last, even if `load` failed."""

    def send(self, letters: Iterable[Letter], carry: Callable[[Letter], None]) -> None:
        """Post mail for other rooms. With no store, `carry` takes each letter there at once."""
        for letter in letters:
            carry(letter)

    def dismiss(self) -> None:
        """Make the room ignore `keep_open`, so that `worlds.close` closes it for good."""
        self._is_dismissed = True

    def keeps_open(self) -> bool:
        if (tag := self.settings.keep_open) is None or self._is_dismissed:
            return False
        engine = self.driver.engine
        return any(map(engine.tagged, engine.versions_of(tag)))

    def labels(self, before: set[str]) -> set[str]:
        """The labels to store. A server with no `keep_open` leaves that label as it was."""
        is_kept = KEPT_OPEN in before if self.settings.keep_open is None else self.keeps_open()
        labels = {seat["label"] for seat in self.driver.engine.seats.values()}
        return labels | self.own_labels | ({KEPT_OPEN} if is_kept else set())


# A folder of saves, from which rooms are imported into a store.

_LONGEST_STEM = 200


def file_of(folder: Path | None, room: str) -> Path | None:
    path = folder and folder / _file_name(room)
    return path if path and path.exists() else None


def count_others(folder: Path | None, rooms: Iterable[str]) -> int:
    """The number of saves in the folder that belong to none of `rooms`."""
    files = {path.name for path in folder.glob("world-*.json")} if folder else set()
    return len(files.difference(map(_file_name, rooms)))


def _file_name(room: str) -> str:
    """A file name that is unique even where case is ignored, and never a path or a device."""
    encoded = room.encode(errors="surrogatepass")
    stem = re.sub(rb"[^a-z0-9_-]", lambda m: b"%%%02x" % m[0][0], encoded).decode()
    if len(stem) > _LONGEST_STEM:  # One Chinese character takes nine. Only a hashed stem has a dot.
        stem = f"{stem[:90]}.{blake2b(encoded, digest_size=16).hexdigest()}"
    return f"world-{stem}.json"
