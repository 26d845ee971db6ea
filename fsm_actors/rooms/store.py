"""Commits the logs of all a process's worlds, in groups, and keeps their leases.

One task writes, on one connection, in a thread. Whatever was handed in during one commit goes into
the next. While commits fail or hang, it tries again and has every world push its input back.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import trio

from ..values.errors import SaveError
from ..values.files import FilePath
from ..world.trio.slices import in_thread
from .checks import Allowance
from .database import LEASE_SECONDS, Database, Lease, Row
from .dialects import dialect_for

Result = TypeVar("Result")

_RENEW_SECONDS = LEASE_SECONDS / 4
_RETRY_SECONDS = 0.25
_STALL_SECONDS = 1.0
_MOST_GROUPS = 500  # in one statement

logger = logging.getLogger("fsm_actors")


class Client(Protocol):
    """A world's log, as the store knows it."""

    lease: Lease

    def committed(self, row: Row, step: int) -> None: ...

    def lost(self) -> None:
        """None of the rows that still wait will be committed."""

    def push_back(self, is_on: bool) -> None: ...


class Write(NamedTuple):
    client: Client
    row: Row
    step: int  # how far its world had got


Group: TypeAlias = tuple[Write, ...]  # committed together or not at all


class Store:
    def __init__(self, store: FilePath, address: str | None) -> None:
        self._database = database = Database(dialect_for(store), address)
        self.title = database.title
        self.is_stalled = False
        self.allowance = Allowance()
        self.commit_timers: list[Callable[[float], None]] = []
        self._turn = trio.StrictFIFOLock()
        # Worlds that open or close line up here first, so that a crowd delays no commit or renewal.
        self._door = trio.StrictFIFOLock()
        self._to_release: list[Lease] = []
        self._in_use = threading.Lock()  # also by a thread whose caller was cancelled
        self._leases: dict[Lease, Client | None] = {}
        self._queue: deque[Group] = deque()
        self._has_work = trio.Event()
        self._alarm = trio.CancelScope()  # goes off when a commit hangs

    @contextlib.asynccontextmanager
    async def running(self, nursery: trio.Nursery) -> AsyncIterator[None]:
        """Its tasks outlast a cancellation, since the worlds then close."""
        scope = trio.CancelScope(shield=True)

        async def run() -> None:
            with scope:
                async with trio.open_nursery() as tasks:
                    for task in (self._write, self._keep_leases, self._notice_hangs):
                        tasks.start_soon(task)

        try:
            await self._call(self._database.open)
            nursery.start_soon(run, name="fsm_actors store")
            yield
        finally:
            scope.cancel()
            with trio.move_on_after(_STALL_SECONDS, shield=True):
                await self._call(self._database.close)

    # For a world that opens or closes.

    async def claim(self, name: str) -> tuple[Lease, list[Row]]:
        def claim() -> tuple[Lease, list[Row]]:
            return (lease := self._database.claim(name)), self._database.read(lease)

        async with self._door:
            try:
                lease, rows = await self._call(claim)
            except OSError:  # The connection may have broken while it was idle.
                lease, rows = await self._call(claim)
        self._leases[lease] = None
        return lease, rows

    def attach(self, client: Client) -> None:
        self._leases[client.lease] = client
        client.push_back(self.is_stalled)

    async def release(self, lease: Lease) -> None:
        """If that fails, it expires."""
        self._lose([lease])
        self._to_release.append(lease)
        with trio.move_on_after(_STALL_SECONDS, shield=True), contextlib.suppress(OSError):
            async with self._door:
                leases, self._to_release = self._to_release, []
                if leases:
                    await self._call(lambda: self._database.release(leases))

    # Commits.

    def submit(self, *group: Write) -> None:
        self._queue.append(group)
        self._has_work.set()

    async def _write(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work = trio.Event()
            while self._queue:
                try:
                    await self._commit(list(itertools.islice(self._queue, _MOST_GROUPS)))
                except (OSError, SaveError) as error:
                    self._stall(error)
                    await trio.sleep(_RETRY_SECONDS)
            self._stall(None)

    async def _commit(self, groups: list[Group]) -> None:
        writes = [write for group in groups for write in group]
        rows = [(write.client.lease, write.row) for write in writes]
        began, self._alarm.deadline = time.perf_counter(), trio.current_time() + _STALL_SECONDS
        try:
            lost = await self._call(lambda: self._database.append(rows))
        finally:
            self._alarm.deadline = math.inf
        if lost:
            return self._lose(lost)
        for timer in self.commit_timers:
            timer(time.perf_counter() - began)
        self._stall(None)
        for group in groups:
            if self._queue and self._queue[0] is group:  # unless it was given up meanwhile
                self._queue.popleft()
        for client, row, step in writes:
            client.committed(row, step)
        if snapshots := {lease for lease, row in rows if row.snapshot}:
            with contextlib.suppress(OSError):  # The next snapshot makes up for it.
                await self._call(lambda: self._database.prune(snapshots))

    def _lose(self, leases: Iterable[Lease]) -> None:
        """A world with a move still to be committed goes with the other, or the actor could too."""
        lost, count = set(leases), 0
        while len(lost) > count:
            count = len(lost)
            for group in self._queue:
                if not lost.isdisjoint(tied := {write.client.lease for write in group}):
                    lost |= tied
        self._queue = deque(group for group in self._queue if group[0].client.lease not in lost)
        for lease in lost:
            if (client := self._leases.pop(lease, None)) is not None:
                client.lost()

    def _stall(self, cause: object) -> None:
        if self.is_stalled == (cause is not None):
            return
        self.is_stalled = cause is not None
        if self.is_stalled:
            logger.error("Nothing can be committed, so replies and input wait. %s", cause)
        else:
            logger.warning("The store %s works again.", self.title)
        for client in filter(None, self._leases.values()):
            client.push_back(self.is_stalled)

    async def _notice_hangs(self) -> None:
        while True:
            with self._alarm:
                await trio.sleep_forever()
            self._alarm = trio.CancelScope()
            # It may be the loop that hung, with the answer waiting to be read.
            first = self._queue and self._queue[0]
            await trio.sleep(_RETRY_SECONDS)
            if self._queue and self._queue[0] is first:
                self._stall(f"The store {self.title} does not answer.")

    async def _keep_leases(self) -> None:
        renewed_at = time.monotonic()
        while True:
            await trio.sleep(_RENEW_SECONDS)
            # On a mock clock, hardly any time may have passed.
            if self._leases and time.monotonic() > renewed_at + _RENEW_SECONDS / 2:
                renewed_at, leases = time.monotonic(), list(self._leases)
                with contextlib.suppress(OSError, SaveError):  # The next commit will tell.
                    self._lose(await self._call(functools.partial(self._database.renew, leases)))

    async def _call(self, call: Callable[[], Result]) -> Result:
        def alone() -> Result:
            with self._in_use:
                return call()

        async with self._turn:
            return await in_thread(alone)
