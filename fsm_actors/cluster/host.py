"""The Dask actor on a worker. It passes orders to its shard's thread, and replies back."""

from __future__ import annotations

import threading
import weakref
from queue import SimpleQueue

from ..processes.bundle import Codec, open_bundle
from .failures import portable
from .messages import Broken
from .shard import Dismissed, Shard


class Host:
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
            orders.put(None)  # for whoever asks next
        return order

    def reply(packed: bytes) -> bytes | None:
        print(end="", flush=True)  # A local worker is killed at the end, with all that it buffers.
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
