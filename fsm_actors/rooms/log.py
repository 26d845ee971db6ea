"""A stored world's log: what has happened since its last snapshot, and how much of it is committed.

A *step* is a tick or a round that has ended well. One that ends the world is left out, or every
recovery would end in the same way. When someone waits, and otherwise now and then, the steps so far
are *cut* into a row, which goes to the store. A row is a JSON list of entries. Each has a `tick`,
and may have a round's `input`, an actor that has `arrived` or `left`, or a `check`.

A replay has one set of charts, so it cannot reach back beyond an opening or a reload. After those,
rows are held back until there is a snapshot for them to follow.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import trio

from ..errors import WorldClosed
from ..values.files import Document, to_json
from ..world.cursor import encode_input, is_void
from .checks import Checker
from .database import Lease, Row
from .store import Store, Write

if TYPE_CHECKING:
    from ..kernel.inbox import Input
    from ..world.trio.driver import TrioDriver

# How long a step that nobody waits for may stay uncommitted.
_INPUT_SECONDS = 0.1
_PROGRESS_SECONDS = 1.0
_SECONDS_TO_READ_A_BYTE = 2e-7  # in a recovery, roughly

_NOT_COMMITTED = "The world ended before this could be committed to its store."


class Mark(NamedTuple):
    """Where a snapshot stands in its log."""

    number: int
    step: int
    reloads: int
    work: float


class Log:
    def __init__(
        self,
        store: Store,
        lease: Lease,
        driver: TrioDriver,
        next_row: int,
        vet: Callable[[Input, Document], None],
        on_lost: Callable[[], None],
    ) -> None:
        """`vet` is shown each input with its tree."""
        self.lease = lease
        self.is_lost = False
        self.is_held = True
        self.changed = trio.Event()  # replaced whenever it is set
        self._listeners: dict[Callable[[], None], None] = {}  # called just then, once
        self._has_steps, self._has_input = trio.Event(), trio.Event()
        self._store, self._driver, self._engine = store, driver, driver.engine
        self._vet, self._on_lost = vet, on_lost
        self._checker = Checker(driver.engine, store.allowance)
        self._work_on_rows = self._work_at_snapshot = 0.0
        self._round: Document | None = None  # in progress
        self._entries: list[Document] = []
        self._held: list[Write] = []
        self._next_row = self._first_row = next_row
        self._tick = driver.current_tick()
        self._reloads = self._snapshots_waiting = 0
        self._has_ended = self._is_wanted = False
        # Steps are counted: those done, those cut into rows, and those committed.
        self._done, self._cut, self._committed = 1, 0, 0

    @property
    def length(self) -> int:
        """In rows since the last snapshot."""
        return self._next_row - self._first_row

    @property
    def work(self) -> float:
        """The seconds that a replay would take, roughly."""
        return self._all_work() - self._work_at_snapshot

    # From the driver.

    def note_input(self, batch: list[Input]) -> None:
        trees = []
        for item in batch:
            if not is_void(item):
                trees.append(tree := encode_input(item, task_by_place=True))
                self._vet(item, tree)
        self._checker.note_input(batch)
        # By the end of the round, input from an observer may have had idle ticks skipped.
        self._round = {"tick": self._engine.time.tick, "input": trees}

    def note_step(self) -> None:
        entry, self._round = self._round, None
        if not self._engine.errors:
            self._add_step(entry)
            self._has_steps.set()
            if entry is not None:
                self._has_input.set()
            if self._is_wanted:
                self._submit()

    def note_reload(self) -> None:
        self._submit()
        self.is_held = True
        self._reloads += 1
        self._add_step(None)
        self._notify()

    def end(self) -> None:
        self._submit()
        self._has_ended = True
        self._notify()

    async def flush(self) -> None:
        await self.commit(self.step_seen())

    def step_seen(self) -> int:
        if self._engine.errors:
            raise self._engine.closed_error(_NOT_COMMITTED)
        if not (self._engine.busy or self._has_ended) and self._engine.time.tick > self._tick:
            self._add_step(None)  # for the idle ticks that were skipped
        # In the middle of a step, the caller may have seen a part of it.
        return self._done + self._engine.busy

    def has_committed(self, step: int) -> bool:
        if self._committed < step and (self.is_lost or (self._has_ended and step > self._done)):
            raise self._engine.closed_error(_NOT_COMMITTED)
        return self._committed >= step

    def request(self, step: int, on_change: Callable[[], None] | None = None) -> None:
        if on_change is not None:
            self._listeners[on_change] = None
        if self._cut < step:
            self._is_wanted = True
            if step <= self._done and not self._engine.busy:
                self._submit()

    # From its room.

    async def commit(self, step: int | None = None) -> None:
        """Wait until the steps up to that one are committed, or else all that have ended well."""
        goal = self._done if step is None else step
        while not self.has_committed(goal):
            self.request(goal)
            await self.changed.wait()

    async def drain(self) -> None:
        """Wait for a last snapshot too, which a change of code could not do without."""
        await self.commit()
        while self._snapshots_waiting and not self.is_lost:
            await self.changed.wait()

    async def commit_unasked(self) -> None:
        with contextlib.suppress(WorldClosed):
            while True:
                await self._has_steps.wait()
                with trio.move_on_after(_PROGRESS_SECONDS):
                    await self._has_input.wait()
                self._has_steps, self._has_input, step = trio.Event(), trio.Event(), self._done
                await trio.sleep(_INPUT_SECONDS)
                await self.commit(step)

    def cut_with(self, entry: Document) -> Write:
        """A row that ends in `entry`, for the caller to submit."""
        self._add_step(entry)
        return self._cut_row()

    def mark(self) -> Mark:
        """For a snapshot of the world as it now is. No two have the same number."""
        self._add_step(None)
        self._submit()
        return Mark(self._next_row, self._done, self._reloads, self._all_work())

    def add_snapshot(self, mark: Mark, body: bytes | None) -> None:
        """With None it has failed, and the log must go on from an earlier one."""
        self._work_at_snapshot = mark.work
        if self.is_lost:
            return
        if body is not None:
            self._store.submit(Write(self, Row(mark.number, True, body), mark.step))
            self._held = [write for write in self._held if write.row.number >= mark.number]
            self._first_row = mark.number
            self._snapshots_waiting += 1
        if mark.reloads == self._reloads:
            for write in self._held:
                self._store.submit(write)
            self._held, self.is_held = [], False

    # From the store.

    def committed(self, row: Row, step: int) -> None:
        self._snapshots_waiting -= row.snapshot
        self._committed = max(self._committed, step)
        self._notify()

    def lost(self) -> None:
        self.is_lost = True
        self._on_lost()
        self._notify()

    def push_back(self, is_on: bool) -> None:
        self._engine.inbox.push_back(is_on)
        self._driver.senders.admit()
        self._driver.ticker.nudge()

    def _all_work(self) -> float:
        return self._driver.ticker.seconds + self._work_on_rows

    def _add_step(self, entry: Document | None) -> None:
        self._tick = self._engine.time.tick
        self._done += 1
        if entry is not None:
            self._entries.append(entry)

    def _submit(self) -> None:
        if self._cut < self._done and not (self.is_lost or self._has_ended):
            write = self._cut_row()
            if self.is_held:
                self._held.append(write)
            else:
                self._store.submit(write)

    def _cut_row(self) -> Write:
        began, engine = time.perf_counter(), self._engine
        last: Document = {"tick": self._tick}
        # A step that failed, or was broken off, has left changes that a replay will not make.
        if not (engine.errors or engine.busy) and engine.time.tick == self._tick:
            last |= {"check": self._checker.take()}
        body = to_json([*self._entries, last]).encode()
        write = Write(self, Row(self._next_row, False, body), self._done)
        self._entries, self._is_wanted = [], False
        self._next_row += 1
        self._cut = self._done
        self._work_on_rows += time.perf_counter() - began + len(body) * _SECONDS_TO_READ_A_BYTE
        return write

    def _notify(self) -> None:
        self.changed.set()
        self.changed = trio.Event()
        listeners, self._listeners = self._listeners, {}
        for listener in listeners:
            listener()
