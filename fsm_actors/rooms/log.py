"""Decides when a stored room's changes are *cut* into a log row, and tracks the committed rows.

A cut comes only between two steps (ticks or rounds), and never after a step that has ended the
room. It is made at once if someone waits for it, and otherwise by the store's deadlines. While one
row is on its way to the store the next is put off, so a slow store gets fewer rows and no backlog.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import trio

from ..engine.collector import collector_paused
from ..errors import WorldBusy, WorldClosed
from .database import Lease, Write

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..values.files import Document
    from ..world.saving import Catalog
    from .homes import Home
    from .store import Store
    from .tracker import Tracker

_NOT_COMMITTED = "The world ended before this could be committed to its store."

logger = logging.getLogger("fsm_actors")


class Log:
    """One open room's log. `Log` in `world/driver.py` documents the calls from the driver."""

    def __init__(
        self, store: Store, lease: Lease, home: Home, tracker: Tracker, labels: set[str]
    ) -> None:
        self.lease, self.is_lost = lease, False
        self.letters: list[tuple[str, bytes]] = []  # mail to other rooms, for the next row
        self.delivered: list[int] = []
        self.store, self._home, self._tracker = store, home, tracker
        self._driver, self._engine = home.driver, home.driver.engine
        self.last_committed = tracker.number - 1  # the number of the latest row in the store
        self._listeners: dict[Callable[[], object], None] = {}  # called once, after any change
        self._has_news = self._is_held = True  # No cut is made before the first snapshot.
        self._has_ended = self._is_wanted = self._has_new_labels = False
        self._labels = labels  # as the store knows them

    @property
    def length(self) -> int:
        """The number of rows that reopening the room would read."""
        return self._tracker.number - self._tracker.base

    @property
    def catalog(self) -> Catalog:
        return self._tracker.catalog

    @property
    def is_in_flight(self) -> bool:
        """Whether a row has been cut, and is not committed yet."""
        return self.last_committed < self._tracker.number - 1

    # From the driver.

    def note_input(self) -> None:
        self._has_news = True
        self.store.with_input.add(self)

    def note_step(self) -> None:
        if self._is_wanted:
            self._cut_if_free()
        elif self._is_ahead():
            self.store.with_ticks.add(self)

    def note_reload(self, charts: Document) -> None:
        self._tracker.note_reload(charts)
        self.note_input()

    def expose(self, actor: Actor | None) -> None:
        self._tracker.expose(actor)
        self._has_news = True
        if trio.lowlevel.in_trio_run():  # Any thread may read the metadata.
            self.store.with_ticks.add(self)

    def end(self) -> None:
        if self._is_ahead() and not self._is_held:
            self._tracker.doubt_all_exposed()
            commit_together([self])
        self._has_ended = True
        self._notify()

    async def flush(self, thorough: bool = False) -> None:
        if thorough:
            self._tracker.doubt_all_exposed()
            self._has_news = True
        await self._wait_for(self.row_seen())

    def row_seen(self) -> int:
        if self._engine.errors:
            raise self._engine.closed_error(_NOT_COMMITTED)
        return self._tracker.number - (self._has_ended or not self._is_ahead())

    def has_committed(self, row: int) -> bool:
        is_cut = row < self._tracker.number
        if self.last_committed < row and (self.is_lost or (self._has_ended and not is_cut)):
            raise self._engine.closed_error(_NOT_COMMITTED)
        return self.last_committed >= row

    def request(self, row: int, on_change: Callable[[], object]) -> None:
        self._listeners[on_change] = None
        if row >= self._tracker.number:
            self._is_wanted = True
            self._cut_if_free()

    # From the room.

    def note_labels(self) -> None:
        self._has_new_labels = True
        self.note_input()

    def commit_soon(self) -> None:
        if self._is_ahead():
            self._is_wanted = True
            self._cut_if_free()

    def write_snapshot(self) -> Iterator[None]:
        """Write the whole room, in steps. The world must not change until the last step."""
        self._is_held = True
        for write in self._cut(is_snapshot=True):
            if write is not None:
                self.store.submit(write)
            yield
        self._is_held = False

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Make no cut during the block, so that all its changes go into one row."""
        was_held, self._is_held = self._is_held, True
        try:
            yield
        finally:
            self._is_held = was_held
            self.note_input()

    async def drain(self) -> None:
        """Wait until every row that has been cut is committed."""
        if not self.is_lost:
            await self._wait_for(self._tracker.number - 1)

    def cut(self, is_snapshot: bool = False) -> Write | None:
        """The next row, for the caller to submit. None if the room has ended or is in a step."""
        if self.is_lost or self._has_ended or self._engine.errors or self._engine.busy:
            return None
        try:
            with collector_paused():
                return list(self._cut(is_snapshot))[-1]
        except Exception as error:  # A property of the data may raise anything.
            error.add_note(
                f"{self._home.title} cannot be stored, and goes back to its last commit."
            )
            self.fail(error)
            return None

    def fail(self, error: Exception) -> None:
        self._engine.fail(error)
        self._driver.abandon()

    # From the store.

    def note_idle_time(self) -> None:
        """Count skipped ticks as a change, or a kill would wind timers back by all of them."""
        if not self._engine.closing and self._engine.next_needed_tick() is not None:
            self._driver.current_tick()
            self.note_step()

    def committed(self, row: int) -> None:
        self.last_committed = row
        if self._is_wanted:
            self._cut_if_free()
        self._notify()

    def lost(self) -> None:
        """The lease is gone, so no waiting row will be committed. This ends the room."""
        self.is_lost = True
        if not self._engine.closing:
            title = self._home.title
            self.fail(WorldBusy(f"{title}, or one that it shared a move with, was taken over."))
        self._notify()

    def mend(self) -> None:
        """The store has lost rows of this log, so write a snapshot that does not need them."""
        if self._is_held and not self._has_ended:
            return  # A snapshot is being made.
        logger.error("%s has lost rows in its store, and is written anew.", self._home.title)
        with contextlib.suppress(WorldClosed):
            if not self._engine.closing:
                self._driver.settle_now()
        if write := self.cut(is_snapshot=True):
            self.store.submit(write)
        else:
            self.store.lose([self.lease])

    def push_back(self, is_on: bool) -> None:
        """While on, every mailbox counts as full."""
        self._engine.inbox.push_back(is_on)
        self._driver.senders.admit()
        self._driver.ticker.nudge()

    def _is_ahead(self) -> bool:
        """Whether the world may have changed since the last cut."""
        engine = self._engine
        has_ticked = engine.time.tick != self._tracker.tick
        return self._has_news or self._is_held or engine.busy or has_ticked

    def _cut_if_free(self) -> None:
        if not (self._is_held or self.is_in_flight) and (write := self.cut()):
            self.store.submit(write)

    def _cut(self, is_snapshot: bool) -> Iterator[Write | None]:
        self._has_news, tracker = False, self._tracker
        for row in tracker.cut(is_snapshot):
            if row is None:
                yield None
                continue
            old = self._labels
            if tracker.has_new_members or self._has_new_labels:
                self._labels, self._has_new_labels = self._home.labels(old), False
            gained, lost = self._labels if is_snapshot else self._labels - old, old - self._labels
            write = Write(self.lease, row, tracker.base, self.letters, self.delivered, gained, lost)
            self.letters, self.delivered, self._is_wanted = [], [], False
            self.store.with_input.discard(self)
            self.store.with_ticks.discard(self)
            yield write

    async def _wait_for(self, row: int) -> None:
        while not self.has_committed(row):
            self.request(row, (changed := trio.Event()).set)
            await changed.wait()

    def _notify(self) -> None:
        listeners, self._listeners = self._listeners, {}
        for listener in listeners:
            listener()


def commit_together(logs: Sequence[Log]) -> bool:
    """Submit the rooms' changes as one commit, and return True.

    If any of the rooms has ended, all go back to their last commits, and the result is False.
    """
    writes = [write for log in logs if (write := log.cut())]
    if len(writes) == len(logs):
        logs[0].store.submit(*writes)
        return True
    for log in logs if len(logs) > 1 else ():
        log.fail(WorldClosed("A world that was to be committed with this one has ended."))
        log.lost()  # The log may have cut a row that must never be written.
    return False
