"""Runs Hypercorn's Trio worker so that each connection can be cut off, or fail, alone.

`hypercorn.trio.serve` cannot do that. It shields its writes from cancellation, so a client that
stops reading would hold up a shutdown for ever, and one connection's error ends all the others.
"""

import contextlib
import logging
import socket
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

logger = logging.getLogger("game")

LARGEST_MESSAGE = 1024
SEND_TIMEOUT = 5.0
SEND_BUFFER = 32 * 1024  # a small one shows early that a client has stopped reading


class Connection(TCPServer):
    def __init__(self, app: Any, config: Config, stream: Any, scope: trio.CancelScope) -> None:
        state = ConnectionState({"connection": scope})
        super().__init__(ASGIWrapper(app), config, WorkerContext(None), state, stream)
        self._scope = scope
        self._socket = stream.socket
        self._direct = socket.fromfd(self._socket.fileno(), self._socket.family, socket.SOCK_STREAM)
        self._direct.setblocking(False)

    async def talk(self) -> None:
        await self.run()
        self._scope.cancel()

    def close(self) -> None:
        """Ends even a shielded write."""
        self._direct.close()
        self._socket.close()

    async def protocol_send(self, event: Event) -> None:
        if not isinstance(event, RawData):
            return await super().protocol_send(event)
        # Most writes fit in the buffer. Making them at once saves most of an update's cost.
        rest = event.data
        if not self.send_lock.locked():
            with contextlib.suppress(OSError):
                rest = rest[self._direct.send(rest) :]
        if rest:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._time_out)
                await super().protocol_send(RawData(rest))
                nursery.cancel_scope.cancel()

    async def _read_data(self) -> None:
        # Hypercorn's own also sets a timeout and tries a read in vain, for every message.
        with contextlib.suppress(OSError, trio.ClosedResourceError):
            while self._socket.fileno() >= 0:
                await trio.lowlevel.wait_readable(self._socket)
                with contextlib.suppress(BlockingIOError):
                    data = self._direct.recv(4096)
                    await self.protocol.handle(RawData(data))
                    if not data:
                        break
        await self.protocol.handle(Closed())

    async def _time_out(self) -> None:
        await trio.sleep(SEND_TIMEOUT)
        logger.info("A client has stopped reading, and is cut off.")
        self._scope.cancel()


async def serve(app: Any, listeners: list[trio.SocketListener]) -> None:
    """Serve until cancelled. Cancelling a request's `state.connection` hangs up on its client."""
    config = Config()
    config.websocket_max_message_size = LARGEST_MESSAGE
    config.errorlog = logger

    async def supervise(stream: trio.SocketStream) -> None:
        try:
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
            async with trio.open_nursery() as nursery:
                connection = Connection(app, config, stream, nursery.cancel_scope)
                with contextlib.closing(connection):
                    nursery.start_soon(connection.talk, name="connection")
                    await trio.sleep_forever()
        except Exception:
            logger.exception("A connection failed.")

    await trio.serve_listeners(supervise, listeners)
