"""The Dask actor on a worker. It passes orders to its shard's thread, and replies back."""

from __future__ import annotations

import threading
import weakref
from queue import SimpleQueue

import trio

from .failures import portable
from .kit import open_kit
from .messages import Broken
from .shard import Dismissed, Shard
from .wire import Wire


class Host:
    def __init__(self, kit: bytes) -> None:
        self._orders: SimpleQueue[bytes | None] = SimpleQueue()
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        arguments = (open_kit(kit), self._orders, self._replies)
        threading.Thread(
            target=_serve, args=arguments, name="fsm_actors shard", daemon=True
        ).start()
        # Dask drops an actor when its client releases it, or goes away.
        weakref.finalize(self, self._orders.put, None)

    def obey(self, order: bytes) -> bytes:
        self._orders.put(order)
        return self._replies.get()


def _serve(wire: Wire, orders: SimpleQueue[bytes | None], replies: SimpleQueue[bytes]) -> None:
    def next_order() -> bytes | None:
        if (order := orders.get()) is None:
            orders.put(None)  # for whoever asks next
        return order

    def reply(packed: bytes) -> bytes | None:
        print(end="", flush=True)  # A local worker is killed at the end, with all that it buffers.
        replies.put(packed)
        return next_order()

    async def run_shard() -> None:
        if (start := next_order()) is not None:
            await Shard(wire.unpack(start), wire, reply).serve()

    try:
        trio.run(run_shard)
        error: Exception = RuntimeError("A shard got an order after its world had closed.")
    except Dismissed:
        return
    except Exception as failure:
        error = failure
    except BaseException as failure:  # such as a hook's sys.exit()
        error = RuntimeError(f"A worker's world was ended by {failure!r}.")
        error.__cause__ = failure
    while reply(wire.pack(Broken(portable(error, wire)))) is not None:
        pass
