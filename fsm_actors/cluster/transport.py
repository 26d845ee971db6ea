"""The Dask actors that host a world's shards, and the only place that talks to them."""

from __future__ import annotations

import contextlib
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from ..processes.bundle import Codec, open_bundle
from .connection import Cluster, distributed
from .failures import portable
from .messages import Broken
from .shard import Dismissed, Shard

_SECONDS_PER_CHECK = 0.5


class WorkerLost(Exception):
    pass


class Transport:
    def __init__(self, cluster: Cluster, size: int | None) -> None:
        """`size` is the number of shards. By default there is one for each worker."""
        workers = cluster.wait_for_workers()
        self._cluster = cluster
        self.addresses = [workers[n % len(workers)] for n in range(size or len(workers))]
        self._futures: list[Any] = []
        self._hosts: list[Any] = []

    def start(self, bundle: bytes) -> None:
        client = self._cluster.client
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # such as a large map
            # Pin each host to its worker, or Dask would replace a lost host with an empty one.
            self._futures = [
                client.submit(Host, bundle, actor=True, pure=False, workers=[address])
                for address in self.addresses
            ]
        for future, address in zip(self._futures, self.addresses, strict=True):
            if (error := self._wait(future.exception)) is not None:
                if isinstance(error, distributed.KilledWorker):
                    raise WorkerLost
                error.add_note(
                    f"Raised as worker {address} loaded the scenario. It needs the same versions "
                    "of Python and fsm_actors, and the packages that the scenario imports."
                )
                raise error
            with client.as_current():
                self._hosts.append(distributed.Actor(Host, address, future.key))

    def send(self, orders: Mapping[int, bytes]) -> dict[int, bytes]:
        """Sends each shard its order, all at once, and returns the replies by shard number."""
        try:
            calls = {number: self._hosts[number].obey(order) for number, order in orders.items()}
        except RuntimeError as error:  # Dask already knows that the worker is lost.
            raise WorkerLost from error
        return {number: self._wait(call.result) for number, call in calls.items()}

    def dismiss(self) -> None:
        if self._futures and self._cluster.client.status == "running":
            with contextlib.suppress(OSError):
                self._cluster.client.cancel(self._futures, force=True)
        self._futures, self._hosts = [], []

    def _wait(self, result: Callable[..., Any]) -> Any:
        while True:
            try:
                return result(timeout=_SECONDS_PER_CHECK)
            except TimeoutError:
                is_whole = set(self.addresses).issubset(self._cluster.workers())
                if not is_whole or any(f.status in ("lost", "cancelled") for f in self._futures):
                    raise WorkerLost from None
            except OSError as error:
                raise WorkerLost from error


class Host:
    """The Dask actor on a worker. It passes orders to its shard's thread, and replies back."""

    def __init__(self, bundle: bytes) -> None:
        self._orders: SimpleQueue[bytes | None] = SimpleQueue()
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        arguments = (open_bundle(bundle), self._orders, self._replies)
        threading.Thread(
            target=_serve, args=arguments, name="fsm_actors shard", daemon=True
        ).start()
        # Dask drops an actor when its client releases it, or goes away.
        weakref.finalize(self, self._orders.put, None)

    def obey(self, order: bytes) -> bytes:
        self._orders.put(order)
        return self._replies.get()


def _serve(codec: Codec, orders: SimpleQueue[bytes | None], replies: SimpleQueue[bytes]) -> None:
    def next_order() -> bytes | None:
        if (order := orders.get()) is None:
            orders.put(None)  # so that later calls get None too
        return order

    def reply(packed: bytes) -> bytes | None:
        print(end="", flush=True)  # A local worker ends by a kill, which loses buffered output.
        replies.put(packed)
        return next_order()

    try:
        if (start := next_order()) is not None:
            Shard(codec.unpack(start), codec, reply).serve()
        error: Exception = RuntimeError("A shard got an order after its world had closed.")
    except Dismissed:
        return
    except Exception as failure:
        error = failure
    except BaseException as failure:  # such as a hook's sys.exit()
        error = RuntimeError(f"A worker's world was ended by {failure!r}.")
        error.__cause__ = failure
    while reply(codec.pack(Broken(portable(error, codec)))) is not None:
        pass
