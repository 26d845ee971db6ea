"""Runs jobs in other processes, so that a job which kills its process harms no other job."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent import futures
from multiprocessing import resource_tracker
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ..errors import check_count
from ..extras import import_extra

Key = TypeVar("Key")
Outcome = TypeVar("Outcome")

# A terminal sends these signals to the workers as well as to their parent.
_FROM_TERMINAL = [getattr(signal, name) for name in ("SIGINT", "SIGHUP") if hasattr(signal, name)]
_SECONDS_PER_CHECK = 0.1


def run_all(
    jobs: Mapping[Key, Callable[[], Outcome]],
    workers: int | None,
    executor: futures.Executor | None,
    on_failure: Callable[[BaseException], Outcome],
    interrupted: Callable[[], bool],
) -> Generator[tuple[Key, Outcome], None, None]:
    """Yields each job's outcome as it finishes. Once `interrupted`, it waits for no more."""
    own = _OwnProcesses(workers) if executor is None else None
    submit = own.submit if own else executor.submit  # type: ignore[union-attr]
    waiting = deque(jobs.items())
    running: dict[futures.Future[Outcome], Key] = {}
    finished: SimpleQueue[futures.Future[Outcome]] = SimpleQueue()
    try:
        while waiting or running:
            while waiting and not interrupted() and (own is None or len(running) < own.count):
                key, job = waiting.popleft()
                running[future := submit(job)] = key
                future.add_done_callback(finished.put)
            try:
                future = finished.get(block=not interrupted(), timeout=_SECONDS_PER_CHECK)
            except Empty:
                if interrupted() and finished.empty():
                    return
                continue
            key = running.pop(future)
            if future.cancelled():
                raise ConnectionError("The executor gave up its runs. Its cluster may have gone.")
            if own:
                own.release(future)
            if (error := future.exception()) is None:
                yield key, future.result()
            elif not interrupted():  # If the signal ended the worker, the job has not failed.
                yield key, on_failure(error)
    finally:
        if own:
            own.close()
        else:
            for future in running:
                future.cancel()


class _OwnProcesses:
    """A pool for each worker, because a worker that dies breaks its whole pool."""

    def __init__(self, workers: int | None) -> None:
        loky = import_extra("loky", "simulation", "A sweep")
        self.count = (
            loky.cpu_count() if workers is None else check_count(workers, "workers", least=1)
        )
        self._earlier_threads = set(threading.enumerate())
        self._idle: list[Any] = []
        self._busy: dict[futures.Future[Any], Any] = {}

    def submit(self, job: Callable[[], Outcome]) -> futures.Future[Outcome]:
        pool = self._idle.pop() if self._idle else one_process()
        future: futures.Future[Outcome] = pool.submit(job)
        self._busy[future] = pool
        return future

    def release(self, future: futures.Future[Any]) -> None:
        pool = self._busy.pop(future)
        if future.exception() is None:
            self._idle.append(pool)
        else:
            pool.shutdown(kill_workers=True)

    def close(self) -> None:
        for pool in self._busy.values():
            pool.shutdown(kill_workers=True)
        for pool in self._idle:
            pool.shutdown()
        # loky does not wait for these threads, which free its semaphores. If the program ended in
        # the middle of that, loky would warn of a leak.
        for thread in set(threading.enumerate()) - self._earlier_threads:
            if thread.name == "QueueFeederThread":
                thread.join(_SECONDS_PER_CHECK)


def one_process() -> Any:
    """An executor with one worker. Unlike the standard one, it does not rerun the main script."""
    loky = import_extra("loky", "simulation", "Running on several processes")
    reader, _ = _parent_pipe()
    with _terminal_blocked():
        pool = loky.ProcessPoolExecutor(1, initializer=_serve_only, initargs=(reader,))
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # unblocks Ctrl-C, so it must precede the worker
    with _terminal_blocked():
        pool.submit(int)  # starts the worker
    return pool


@contextlib.contextmanager
def _terminal_blocked() -> Iterator[None]:
    """Blocks the terminal's signals. A new process inherits the block, and so starts safely."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            usual = signal.pthread_sigmask(signal.SIG_BLOCK, _FROM_TERMINAL)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, usual)
        yield


@functools.cache
def _parent_pipe() -> tuple[Any, Any]:
    """A pipe that reaches end of file when this process dies, so that workers notice."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=writer.close)
        os.register_at_fork(after_in_child=_parent_pipe.cache_clear)
    return reader, writer


def _serve_only(parent: Any) -> None:
    """Leave the terminal's signals to the parent, and end if the parent is killed."""
    for number in _FROM_TERMINAL:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _FROM_TERMINAL)

    def watch() -> None:
        multiprocessing.connection.wait([parent])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
