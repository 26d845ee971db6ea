"""Runs jobs in other processes, so that one which kills its process takes no other with it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent import futures
from typing import Any, TypeVar

from ..errors import check_count
from ..extras import import_extra

Key = TypeVar("Key")
Outcome = TypeVar("Outcome")


def run_all(
    jobs: Mapping[Key, Callable[[], Outcome]],
    workers: int | None,
    executor: futures.Executor | None,
    on_failure: Callable[[BaseException], Outcome],
) -> Generator[tuple[Key, Outcome], None, None]:
    """Each job's outcome, as it finishes."""
    if executor is None:
        yield from _on_own_processes(jobs, workers, on_failure)
        return
    running = {executor.submit(job): key for key, job in jobs.items()}
    try:
        for future in futures.as_completed(running):
            if future.cancelled():
                raise ConnectionError("The executor gave up its runs. Its cluster may have gone.")
            error = future.exception()
            yield running[future], future.result() if error is None else on_failure(error)
    finally:
        for future in running:
            future.cancel()


def _on_own_processes(
    jobs: Mapping[Key, Callable[[], Outcome]],
    workers: int | None,
    on_failure: Callable[[BaseException], Outcome],
) -> Generator[tuple[Key, Outcome], None, None]:
    loky = import_extra("loky", "simulation", "A sweep")
    count = loky.cpu_count() if workers is None else check_count(workers, "workers", least=1)
    waiting = deque(jobs.items())
    running: dict[futures.Future[Outcome], tuple[Key, Any]] = {}
    pools: set[Any] = set()

    def give_job(pool: Any = None) -> None:
        # A pool for each worker, because a worker that dies breaks its whole pool.
        if pool is None:
            pool = one_process()
            pools.add(pool)
        key, job = waiting.popleft()
        running[pool.submit(job)] = key, pool

    try:
        for _ in range(min(count, len(waiting))):
            give_job()
        while running:
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                key, pool = running.pop(future)
                if (error := future.exception()) is not None:
                    pools.remove(pool)
                    pool.shutdown(kill_workers=True)
                if waiting:
                    give_job(pool if error is None else None)
                yield key, future.result() if error is None else on_failure(error)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=any(pool is busy for _, busy in running.values()))


def one_process() -> Any:
    """An executor that, unlike the standard one, does not run the caller's script again."""
    loky = import_extra("loky", "simulation", "Running on several processes")
    return loky.ProcessPoolExecutor(1, initializer=_serve_only, initargs=(os.getpid(),))


def _serve_only(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == started_by:
            time.sleep(0.5)
        os._exit(1)

    started_by = parent if os.name == "posix" else os.getppid()
    threading.Thread(target=watch, daemon=True).start()
