"""A Dask client: the caller's, one for an address, or one for a cluster started here."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeAlias

from ..extras import import_extra
from ..logs import silenced
from ..processes.pools import one_process

distributed = import_extra("distributed", "cluster", "Running on Dask")

Scheduler: TypeAlias = Any  # an address, or a distributed.Client

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_JOIN = 60


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    def workers(self) -> list[str]:
        """The addresses of the scheduler's present workers."""
        try:
            if self.client.status != "running":
                raise OSError(f"its client is {self.client.status}")
            return sorted(self.client.nthreads())
        except OSError as error:
            raise ConnectionError(f"The Dask scheduler is out of reach: {error}") from None

    def wait_for_workers(self) -> list[str]:
        deadline = time.monotonic() + _SECONDS_TO_JOIN
        while not self._is_staffed(workers := self.workers()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"The Dask scheduler has {len(workers)} workers after {_SECONDS_TO_JOIN} s. "
                    f"Start one with `dask worker {self.client.scheduler.address}`."
                )
            time.sleep(0.05)
        return workers

    def _is_staffed(self, workers: list[str]) -> bool:
        return bool(workers)


class _OwnCluster(Cluster):
    """A local cluster. It starts its own workers, as Dask's nannies rerun the caller's script."""

    def __init__(self, client: Any, count: int, folder: str) -> None:
        super().__init__(client)
        self._folder = folder
        self._processes = [self._start() for _ in range(count)]

    def stop(self) -> None:
        for pool, _ in self._processes:
            pool.shutdown(kill_workers=True)

    def _start(self) -> tuple[Any, Future[None]]:
        pool = one_process()
        return pool, pool.submit(_work, self.client.scheduler.address, self._folder)

    def _is_staffed(self, workers: list[str]) -> bool:
        """Whether all workers have joined. Replaces one that was killed."""
        for index, (pool, work) in enumerate(self._processes):
            if work.done():
                if not isinstance(work.exception(), BrokenExecutor):
                    work.result()  # raises: the worker failed by itself, and would do so again
                pool.shutdown(kill_workers=True)
                self._processes[index] = self._start()
                return False
        return len(workers) == len(self._processes)


@contextlib.contextmanager
def connect(scheduler: Scheduler) -> Iterator[Cluster]:
    if isinstance(scheduler, distributed.Client):
        if scheduler.asynchronous:
            raise ValueError("scheduler is an asynchronous client. Pass its scheduler's address.")
        yield Cluster(scheduler)
        return
    if not isinstance(scheduler, str):
        raise TypeError(f"scheduler is {scheduler!r}. Pass an address or a distributed.Client.")
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with contextlib.closing(client):
        yield Cluster(client)


@contextlib.contextmanager
def start_cluster(workers: int) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(silenced("distributed"))
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        scheduler = distributed.LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",  # Dask serves its health check even without one
            scheduler_kwargs={"dashboard": False, "local_directory": folder},
            silence_logs=False,  # True would mute handlers that the user's loggers may share.
        )
        stack.enter_context(scheduler)
        client = distributed.Client(scheduler, set_as_default=False, direct_to_workers=True)
        cluster = _OwnCluster(stack.enter_context(contextlib.closing(client)), workers, folder)
        stack.callback(cluster.stop)
        yield cluster


def _work(scheduler: str, folder: str) -> None:
    async def serve() -> None:
        async with distributed.Worker(
            scheduler,
            nthreads=1,
            host=_LOOPBACK,
            dashboard=False,
            dashboard_address=f"{_LOOPBACK}:0",
            memory_limit=0,
            local_directory=folder,
        ) as worker:
            gc.freeze()  # or each full collection would walk all of Dask
            await worker.finished()

    warnings.filterwarnings("ignore", module="distributed")
    dask = import_extra("dask", "cluster", "Running on Dask")
    with silenced("distributed"), dask.config.set({"distributed.worker.profile.enabled": False}):
        asyncio.run(serve())
