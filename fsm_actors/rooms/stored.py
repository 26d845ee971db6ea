"""Keeps a room in a store: as a snapshot when it opens and closes, and as changes in between."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import TYPE_CHECKING

import trio

from ..engine.collector import collector_paused
from ..engine.forking import diverge
from ..values.errors import reading
from ..values.files import Document, migrated, read_save, to_json
from ..values.plain import encode_owned
from ..world.opening import add_metadata, engine_options
from ..world.saving import KIND, has_new_params, restore_in_steps
from ..world.trio.driver import TrioDriver
from ..world.trio.slices import Slicer, in_thread
from . import schema1
from .homes import Home, Letter, file_of
from .log import Log
from .rows import fold, header_in
from .store import PATIENCE_SECONDS, Store
from .tracker import Tracker

if TYPE_CHECKING:
    from ..engine.engine import Engine
    from .database import Lease
    from .rows import Row
    from .settings import Options, Settings


_NOT_THE_ENGINES = ("paused", "charts", "classes", "migrate", "metadata")
_IN_THE_SAVE = dict.fromkeys(("seed", "tick_rate", "wrap", "turns", "exact", "phases"))


class StoredHome(Home):
    def __init__(self, name: str, settings: Settings, store: Store) -> None:
        super().__init__(name, settings)
        digest = blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
        self.mark = int.from_bytes(digest) | 1
        self._store = store
        self._lease: Lease | None = None
        # Sent during `setup`, before there is a log.
        self._early_letters: list[tuple[str, bytes]] = []

    async def load(self, options: Options) -> TrioDriver:
        self._catalog = self.settings.catalog_in(options)
        self._lease, rows, self._labels = await self._store.claim(self.name)
        self._first_row = rows[-1].number + 1 if rows else 0
        place = f"{self.title} in {self._store.title}"
        if rows:
            document = await self._read(place, rows, options)
        elif (file := file_of(self.settings.saves, self.name)) is not None:
            place, document = str(file), await in_thread(lambda: read_save(file, KIND))
            document = migrated(document, options.get("migrate"))
        else:
            (await super().load(options)).expect_log()
            return self.driver
        with reading(place):
            old_rate = document["world"]["tick_rate"]
            _take_on_settings(document["world"], options)
        engine = await self._restore(place, options, document)
        # A new tick rate rounds the time up, perhaps past the timer of an immediate transition.
        is_later = old_rate != engine.time.rate
        diverge(engine, new_params=is_later or has_new_params(engine, document, self._catalog))
        self.driver = driver = TrioDriver(engine, options.get("paused", False))
        driver.expect_log()
        driver.charts.update(self._catalog.charts)
        with reading(place):
            driver.metadata.update(document["metadata"])
        add_metadata(driver, options.get("metadata"))
        engine.fail_tasks("the world was closed or killed")
        self.is_resumed = True
        return driver

    async def _read(self, place: str, rows: list[Row], options: Options) -> Document:
        """The room as a migrated save."""
        with reading(place):
            is_old = header_in(rows[-1].body) is None
        if is_old:
            # The replay needs the saved parameters, and must not call the observer a second time.
            as_it_was = options | {"observer": None, "params": None}
            restore = functools.partial(self._restore, place, as_it_was)
            migrate, is_lenient = options.get("migrate"), self.settings.accept_divergence
            return await schema1.read(place, rows, self._catalog, restore, migrate, is_lenient)
        with collector_paused(), reading(place):
            *_, document = await Slicer().collect(fold(rows))
        assert document is not None
        return migrated(document, options.get("migrate"))

    async def _restore(self, place: str, options: Options, save: Document) -> Engine:
        given = {name: value for name, value in options.items() if name not in _NOT_THE_ENGINES}
        with collector_paused():
            steps = restore_in_steps(
                place, save, self._catalog, engine_options(given | _IN_THE_SAVE)
            )
            *_, engine = await Slicer().collect(steps)
        assert engine is not None
        return engine

    async def begin(self) -> None:
        driver = self.driver
        assert self._lease is not None
        tracker = Tracker(
            driver.engine, driver.metadata, self.title, self._catalog, self._first_row
        )
        self.log = log = Log(self._store, self._lease, self, tracker, self._labels)
        log.letters.extend(self._early_letters)
        driver.keep_log(log)
        self._store.attach(log)
        was_running = not driver.paused
        driver.halt()  # Nobody plays yet, so no game time need pass.
        await Slicer().collect_at_rest(driver, log.write_snapshot())
        while log.is_in_flight:
            with trio.move_on_after(PATIENCE_SECONDS):
                await log.drain()
            if log.is_lost or (log.is_in_flight and self._store.is_stalled):
                driver.abandon()
                # Drop the snapshot, which may be what the store has no space for.
                self._store.lose([self._lease])
                raise OSError(f"{self.title} could not be written to {self._store.title}.")
        if was_running:
            driver.resume()

    async def close(self) -> None:
        log, driver = self.log, self.driver
        assert log is not None
        driver.check_open("worlds.close")

        def steps() -> Iterator[None]:
            driver.abandon()
            yield from log.write_snapshot()

        async with driver.sealed():
            await Slicer().collect_at_rest(driver, steps())

    async def release(self) -> None:
        try:
            if self.log is not None:
                await self.log.drain()
        finally:
            if self._lease is not None:
                await self._store.release(self._lease)

    def send(self, letters: Iterable[Letter], carry: Callable[[Letter], None]) -> None:
        waiting = self._early_letters if self.log is None else self.log.letters
        for room, to, event in letters:
            tree = encode_owned(f"the mail for room {room!r}", {"to": to, "event": event})
            waiting.append((room, to_json(tree).encode()))
        if self.log is not None:
            self.log.note_input()


def _take_on_settings(saved: Document, options: Options) -> None:
    """Replace the stored settings by any that are given. A new tick rate keeps the game time."""
    if (rate := options.get("tick_rate")) is not None and rate != saved["tick_rate"]:
        saved["tick"] = math.ceil(round(saved["tick"] / saved["tick_rate"] * rate, 6))
    for name in ("tick_rate", "wrap", "turns", "exact", "phases"):
        if (value := options.get(name)) is not None:
            saved[name] = list(value) if isinstance(value, tuple) else value
