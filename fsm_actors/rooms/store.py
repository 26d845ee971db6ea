"""Commits the logs of all a process's rooms together, and keeps their leases.

One task does all the work, on one connection, in a thread. Whatever was handed in during one commit
goes into the next. While commits fail or hang, it tries again, and every room pushes input back.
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

PATIENCE_SECONDS = 10.0  # with a store that does not answer
_STALL_SECONDS = 1.0
_BEAT_SECONDS = 0.25
_QUIET_BEATS = 16  # between two commits of a room in which only time passes
_CALLS_SECONDS = 0.01  # between two commits, so that a crowd of opening rooms delays none

logger = logging.getLogger("fsm_actors")


class Pulse:
    """For a task that has work a few times a second, or sooner if it is woken."""

    def __init__(self) -> None:
        self._woken = trio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def wait(self, has_work: bool = True) -> None:
        if not has_work:
            await self._woken.wait()
        pause, began = _BEAT_SECONDS, time.monotonic()
        # On a mock clock a week may pass in a moment, which needs no million beats.
        while not self._woken.is_set() and time.monotonic() < began + _BEAT_SECONDS / 2:
            with trio.move_on_after(pause):
                await self._woken.wait()
            pause = min(2 * pause, 3600)
        self._woken = trio.Event()


class Deadlines:
    """The logs with changes that nobody waits for. Each is committed within `seconds`."""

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
                soon = trio.current_time() + self._seconds / 10  # Those share a commit.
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
        self.on_letters: list[Callable[[], None]] = []  # that have just been committed
        self.with_input, self.with_ticks = Deadlines(0.1), Deadlines(1.0)
        self._logs: dict[Lease, Log | None] = {}
        self._queue: list[tuple[Write, ...]] = []  # The rooms of a group stand or fall together.
        self._calls: deque[tuple[Callable[[], Any], Future[Any], trio.Event]] = deque()
        self._waiting: dict[trio.Event, None] = {}  # for those calls
        self._bases: dict[Lease, int] = {}  # to which logs have been pruned, or are about to be
        self._to_prune: dict[Lease, int] = {}
        self._to_release: list[Lease] = []
        self._chores_at, self._renew_at, self._chores_done = 0.0, 0.0, trio.Event()
        self._silence = -math.inf  # seconds for which the thread has been at one thing
        self._has_work = trio.Event()

    @contextlib.asynccontextmanager
    async def running(self, nursery: trio.Nursery) -> AsyncIterator[None]:
        """Its tasks outlast a cancellation, since the rooms then close."""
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
        """In the store's thread. It is tried twice, since an idle connection may have broken."""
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
        """On a connection of its own, as a large store must not hold up the commits."""

        def look() -> list[RoomInfo]:
            with contextlib.closing(Connection(self.database.sql.dialect, read_only=True)) as sql:
                return list_rooms(sql)

        return await in_thread(look)

    # For a room that opens or closes.

    async def claim(self, name: str) -> tuple[Lease, list[Row], set[str]]:
        """With the room's log and its labels."""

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
        """If that takes long, the lease is left to expire."""
        self.lose([lease])
        self._to_release.append(lease)
        self._has_work.set()
        with trio.move_on_after(_STALL_SECONDS, shield=True):
            while lease in self._to_release:
                await self._chores_done.wait()

    def lose(self, leases: Iterable[Lease]) -> None:
        """A room with a move still to be committed goes with the other, or the actor could too."""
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
        """What fails here is made up for later, or is noticed by the next commit."""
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
        """Beats are counted, and not seconds, since it may be the loop that has hung."""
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
        if self.is_stalled == (cause is not None):
            return
        self.is_stalled = cause is not None
        if self.is_stalled:
            logger.error("Nothing can be committed, so replies and input wait. %s", cause)
        else:
            logger.warning("The store %s works again.", self.title)
        for log in filter(None, self._logs.values()):
            log.push_back(self.is_stalled)
