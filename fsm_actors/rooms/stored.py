"""Keeps a world in a store: a snapshot as it opens and closes, and between them a log.

Further snapshots bound the log, so that a recovery never has much to replay.
"""

from __future__ import annotations

import contextlib
import logging
import zlib
from hashlib import blake2b
from typing import TYPE_CHECKING

import trio

from ..errors import WorldBusy, WorldClosed
from ..world.opening import add_metadata
from ..world.trio.driver import TrioDriver
from ..world.trio.slices import Slicer, in_thread
from .homes import FolderHome, SavingHome, check_name
from .log import Log, Mark
from .recovery import recover

if TYPE_CHECKING:
    from .database import Lease
    from .settings import Options, Settings
    from .store import Store

_LONGEST_REPLAY_SECONDS = 0.5  # unless snapshots would then take more than this share of the work:
_SNAPSHOT_SHARE = 0.1

logger = logging.getLogger("fsm_actors")


class StoredHome(SavingHome):
    def __init__(self, name: str, store: Store, settings: Settings) -> None:
        check_name(name)
        super().__init__(name)
        digest = blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
        self.mark = int.from_bytes(digest) | 1
        self.log: Log | None = None
        self._store, self._settings = store, settings
        self._folder = FolderHome(name, settings.saves) if settings.saves else None  # to import
        self._lease: Lease | None = None
        self._next_row = 0
        self._snapshot_seconds = 0.0

    async def load(self, options: Options) -> TrioDriver:
        self._lease, rows = await self._store.claim(self.name)
        if rows:
            place = f"{self.title} in {self._store.title}"
            engine, metadata = await recover(place, rows, options, self._settings.accept_divergence)
            self.driver = TrioDriver(engine, options.get("paused", False))
            self.driver.charts.update({chart.name: chart for chart in options["charts"]})
            self.driver.metadata.update(metadata)
            add_metadata(self.driver, options.get("metadata"))
            self.driver.engine.fail_tasks("the world was closed or killed")
            self.is_resumed, self._next_row = True, rows[-1].number + (not rows[-1].snapshot)
        elif self._folder is not None and self._folder.path.exists():
            self.driver, self.is_resumed = await self._folder.load(options), True
        else:
            await super().load(options)
        self.watch_for_problems(options)
        if rows:
            self._start_log()
        return self.driver

    def _start_log(self) -> Log:
        assert self._lease is not None
        self.log = log = Log(
            self._store, self._lease, self.driver, self._next_row, self.check.vet, self._end
        )
        self.driver.keep_log(log)
        self._store.attach(log)
        return log

    async def begin(self) -> None:
        await super().begin()
        # One that has a log can go on with it. Nothing of any other is stored before it is whole.
        has_a_log = self.log is not None
        log = self.log or self._start_log()
        was_running = not self.driver.paused
        self.driver.halt()  # Nobody plays yet, so no game time need pass.
        if (error := await self._snapshot(log, may_fail=has_a_log)) is not None:
            self.check.report(error)
        await log.flush()
        if was_running:
            self.driver.resume()

    async def maintain(self) -> None:
        log = self.log
        assert log is not None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().maintain)
            nursery.start_soon(log.commit_unasked)
            with contextlib.suppress(WorldClosed):
                while not log.is_lost:
                    budget = max(_LONGEST_REPLAY_SECONDS, self._snapshot_seconds / _SNAPSHOT_SHARE)
                    if not log.is_held and log.work < budget:
                        await log.changed.wait()
                    elif (error := await self._snapshot(log)) is not None:
                        self.check.report(error)
            nursery.cancel_scope.cancel()

    async def close(self) -> None:
        """It closes even if the snapshot fails, as the log has it all."""
        assert self.log is not None
        self.driver.check_open("worlds.close")
        self.check.warn_of_missing_charts()
        async with self.driver.sealed():
            error = await self._snapshot(self.log, is_last=True)
        if error is not None:
            raise error

    async def release(self) -> None:
        try:
            if self.log is not None and not (self.log.is_lost or self.log.is_held):
                await self.log.drain()
        finally:
            if self._folder is not None:
                await self._folder.release()
            if self._lease is not None:
                await self._store.release(self._lease)

    async def _snapshot(
        self, log: Log, may_fail: bool = True, is_last: bool = False
    ) -> Exception | None:
        marks: list[Mark] = []
        slicer = Slicer()

        def start() -> None:
            marks.append(log.mark())
            if is_last:  # Not later, or a task's result would leave a row for new code to replay.
                self.driver.abandon()

        try:
            text = await slicer.save_text(self.driver, start)
        except Exception as error:  # A property of the data may raise anything.
            if isinstance(error, WorldClosed) or not may_fail:
                raise
            log.add_snapshot(marks[0], None)
            return error
        self._snapshot_seconds = slicer.seconds
        log.add_snapshot(marks[0], await in_thread(lambda: _compress(text)))
        return None

    def _end(self) -> None:
        """Another process has it now, and this one must not go on."""
        if not self.driver.engine.closing:
            lost = WorldBusy(f"{self.title}, or one that it shared a move with, was taken over.")
            self.driver.engine.fail(lost)
            self.driver.abandon()


def _compress(text: list[str]) -> bytes:
    return zlib.compress("".join(text).encode(), level=1)
