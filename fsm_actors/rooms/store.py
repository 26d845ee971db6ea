"""Commits the logs of all a process's rooms together, and renews their leases.

One task does all the work, on one connection, in a thread. Whatever is submitted during one commit
goes into the next. While commits fail or hang, the task keeps trying, and every room refuses input.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ..values.errors import SaveError
from ..values.files import FilePath
from ..world.trio.slices import in_thread
from .catalogue import RoomInfo, list_rooms
from .database import RENEW_SECONDS, CommitRefused, Connection, Database, Lease, Write, read_rows
from .dialects import dialect_for

if TYPE_CHECKING:
    from .log import Log
    from .rows import Row

Result = TypeVar("Result")

PATIENCE_SECONDS = 10.0  # how long a call waits for a store that does not answer
_STALL_SECONDS = 1.0
_BEAT_SECONDS = 0.25
_QUIET_BEATS = 16  # beats between commits of a room in which only time passes
# The most time for calls between two commits, so that many opening rooms delay no commit.
_CALLS_SECONDS = 0.01

logger = logging.getLogger("fsm_actors")


class Pulse:
    """Paces a task that runs a few times a second, or sooner if it is woken."""

    def __init__(self) -> None:
        self._woken = trio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def wait(self, has_work: bool = True) -> None:
        if not has_work:
            await self._woken.wait()
        pause, began = _BEAT_SECONDS, time.monotonic()
        # A mock clock can skip a week in a moment. So the pause doubles until real time has passed
        # too.
        while not self._woken.is_set() and time.monotonic() < began + _BEAT_SECONDS / 2:
            with trio.move_on_after(pause):
                await self._woken.wait()
            pause = min(2 * pause, 3600)
        self._woken = trio.Event()


class Deadlines:
    """Commits each added log within `seconds`, for changes that nobody is waiting for."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[Log, float] = {}  # in order of time
        self._has_any = trio.Event()

    def add(self, log: Log) -> None:
        if log not in self._due:
            self._due[log] = trio.current_time() + self._seconds
            self._has_any.set()

    def discard(self, log: Log) -> None:
        self._due.pop(log, None)

    async def run(self) -> None:
        while True:
            await self._has_any.wait()
            while self._due:
                await trio.sleep_until(next(iter(self._due.values())))
                # Logs that are nearly due join this commit.
                soon = trio.current_time() + self._seconds / 10
                for log in [log for log, due in self._due.items() if due <= soon]:
                    self.discard(log)
                    log.commit_soon()
            self._has_any = trio.Event()


class Store:
    def __init__(self, store: FilePath, address: str | None) -> None:
        self.database = Database(dialect_for(store), address)
        self.title = self.database.title
        self.is_stalled = False
        self.commit_timers: list[Callable[[float], None]] = []
        self.on_letters: list[Callable[[], None]] = []  # called after a commit that holds letters
        self.with_input, self.with_ticks = Deadlines(0.1), Deadlines(1.0)
        self._logs: dict[Lease, Log | None] = {}
        self._queue: list[tuple[Write, ...]] = []  # Each group is committed whole or not at all.
        self._calls: deque[tuple[Callable[[], Any], Future[Any], trio.Event]] = deque()
        self._waiting: dict[trio.Event, None] = {}  # the callers that wait for an answer
        self._bases: dict[Lease, int] = {}  # the row up to which each log is pruned, or will be
        self._to_prune: dict[Lease, int] = {}
        self._to_release: list[Lease] = []
        self._chores_at, self._renew_at, self._chores_done = 0.0, 0.0, trio.Event()
        self._silence = -math.inf  # seconds for which the thread's current call has run
        self._has_work = trio.Event()

    @contextlib.asynccontextmanager
    async def running(self, nursery: trio.Nursery) -> AsyncIterator[None]:
        """Open the store for a block. Its tasks are shielded, so cancelled rooms still commit."""
        scope = trio.CancelScope(shield=True)

        async def run() -> None:
            with scope:
                async with trio.open_nursery() as tasks:
                    for task in (self._work, self._beat, self.with_input.run, self.with_ticks.run):
                        tasks.start_soon(task)

        nursery.start_soon(run, name="fsm_actors store")
        try:
            await self.call(self.database.open)
            yield
        finally:
            close = functools.partial(self.database.close, bool(self._to_release))
            with trio.move_on_after(_STALL_SECONDS, shield=True), contextlib.suppress(OSError):
                await self.call(close)
            scope.cancel()

    async def call(self, call: Callable[[], Result]) -> Result:
        """Run `call` in the store's thread. It may run twice, if an idle connection has broken."""
        future, done = Future[Result](), trio.Event()
        self._calls.append((call, future, done))
        self._has_work.set()
        self._waiting[done] = None
        try:
            await done.wait()
        finally:
            del self._waiting[done]
            is_done = future.done()
            future.cancel()
        if not is_done:
            raise OSError(f"The store {self.title} has not answered for {PATIENCE_SECONDS:g} s.")
        return future.result()

    async def list_rooms(self) -> list[RoomInfo]:
        """Uses a connection of its own, so that listing a large store delays no commit."""

        def look() -> list[RoomInfo]:
            with contextlib.closing(Connection(self.database.sql.dialect, read_only=True)) as sql:
                return list_rooms(sql)

        return await in_thread(look)

    # For a room that opens or closes.

    async def claim(self, name: str) -> tuple[Lease, list[Row], set[str]]:
        """Take the room's lease, and read its log and its labels."""

        def claim() -> tuple[Lease, list[Row], set[str]]:
            lease = self.database.claim(name)
            return lease, read_rows(self.database.sql, name), self.database.labels_of(lease)

        found = await self.call(claim)
        self._logs[found[0]] = None
        return found

    def attach(self, log: Log) -> None:
        self._logs[log.lease] = log
        log.push_back(self.is_stalled)

    async def release(self, lease: Lease) -> None:
        """Give up the lease. If the store is slow, the lease is left to expire."""
        self.lose([lease])
        self._to_release.append(lease)
        self._has_work.set()
        with trio.move_on_after(_STALL_SECONDS, shield=True):
            while lease in self._to_release:
                await self._chores_done.wait()

    def lose(self, leases: Iterable[Lease]) -> None:
        """End these rooms' logs, and drop their waiting rows.

        A room that shares an uncommitted move with one of them ends too. Otherwise the actor could
        be lost, or be in both.
        """
        lost, count = set(leases), 0
        ties = [{write.lease for write in group} for group in self._queue if len(group) > 1]
        while len(lost) > count:
            count = len(lost)
            lost.update(*(tied for tied in ties if not lost.isdisjoint(tied)))
        logs = [log for lease in lost if (log := self._logs.pop(lease, None)) is not None]
        if any(log.is_in_flight for log in logs):
            self._queue = [group for group in self._queue if group[0].lease not in lost]
        for log in logs:
            self._bases.pop(log.lease, None)
            log.lost()

    def submit(self, *group: Write) -> None:
        self._queue.append(group)
        self._has_work.set()

    # The task.

    async def _work(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work = trio.Event()
            if self._to_release or time.monotonic() > self._chores_at:
                await self._do_chores()
            if self._calls:
                for done in await self._in_thread(self._run_calls):
                    done.set()
            if self._queue:
                try:
                    await self._commit()
                except (OSError, SaveError) as error:
                    self._stall(error)
                    await trio.sleep(_BEAT_SECONDS)
            if self._calls or self._queue:
                self._has_work.set()
            else:
                self._stall(None)

    def _run_calls(self) -> list[trio.Event]:
        answered, until = [], time.perf_counter() + _CALLS_SECONDS
        while self._calls and time.perf_counter() < until:
            call, future, done = self._calls.popleft()
            if future.set_running_or_notify_cancel():
                answered.append(done)
                was_connected = self.database.sql.is_connected
                try:
                    try:
                        future.set_result(call())
                    except OSError:
                        if not was_connected:
                            raise
                        future.set_result(call())
                except Exception as error:
                    future.set_exception(error)
        return answered

    async def _commit(self) -> None:
        groups, began = self._queue.copy(), time.perf_counter()
        writes = [write for group in groups for write in group]
        try:
            await self._in_thread(lambda: self.database.commit(writes))
        except CommitRefused as refusal:
            self.lose(refusal.lost)
            for log in filter(None, map(self._logs.get, refusal.with_holes)):
                log.mend()
            return
        for timer in self.commit_timers:
            timer(time.perf_counter() - began)
        self._stall(None)
        written = set(map(id, groups))
        self._queue = [group for group in self._queue if id(group) not in written]
        for write in writes:
            if (writer := self._logs.get(write.lease)) is not None:
                if self._bases.get(write.lease) != write.base:
                    self._bases[write.lease] = self._to_prune[write.lease] = write.base
                writer.committed(write.row.number)
        for callback in self.on_letters if any(write.letters for write in writes) else ():
            callback()

    async def _do_chores(self) -> None:
        """Renew and release leases, and prune logs. A failure is retried, or shows in a commit."""
        database, now = self.database, time.monotonic()
        bases, self._to_prune = list(self._to_prune.items()), {}
        to_release, to_renew = self._to_release.copy(), []
        if now > self._renew_at:
            to_renew, self._renew_at = list(self._logs), now + RENEW_SECONDS - _BEAT_SECONDS

        def chores() -> list[Lease]:
            lost = database.renew(to_renew) if to_renew else []
            if bases:
                database.prune(bases)
            database.release(to_release)
            database.sql.tidy()
            return lost

        self._chores_at = now + _BEAT_SECONDS / 2
        if self._logs or to_release:
            try:
                self.lose(await self._in_thread(chores))
                del self._to_release[: len(to_release)]
            except (OSError, SaveError):
                self._renew_at = 0
        self._chores_done.set()
        self._chores_done = trio.Event()

    async def _in_thread(self, call: Callable[[], Result]) -> Result:
        self._silence = 0
        try:
            return await in_thread(call)
        finally:
            self._silence = -math.inf

    async def _beat(self) -> None:
        """Wake the worker regularly, and notice a store that hangs.

        Silence is counted in beats, not by the clock, so that a blocked event loop is not blamed on
        the store.
        """
        pulse = Pulse()
        for beat in itertools.count(1):
            await pulse.wait()
            self._has_work.set()
            for log in filter(None, self._logs.values()) if beat % _QUIET_BEATS == 0 else ():
                log.note_idle_time()
            self._silence += _BEAT_SECONDS
            if self._silence > _STALL_SECONDS and self._queue:
                self._stall(f"The store {self.title} does not answer.")
            if self._silence > PATIENCE_SECONDS:
                for done in self._waiting:
                    done.set()
                self._calls.clear()

    def _stall(self, cause: object) -> None:
        """Enter the stalled state, or with None leave it."""
        if self.is_stalled == (cause is not None):
            return
        self.is_stalled = cause is not None
        if self.is_stalled:
            logger.error("Nothing can be committed, so replies and input wait. %s", cause)
        else:
            logger.warning("The store %s works again.", self.title)
        for log in filter(None, self._logs.values()):
            log.push_back(self.is_stalled)
