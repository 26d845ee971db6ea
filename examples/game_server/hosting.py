"""Runs Hypercorn's Trio worker one connection at a time, so that each can be cut off alone.

`hypercorn.trio.serve` cannot do that. It shields its writes from cancellation, so a client that
stops reading would hold up a shutdown for ever, and one connection's error ends all the others.
"""

import logging
import socket
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

logger = logging.getLogger("game")

LARGEST_MESSAGE = 1024
SEND_BUFFER = 32 * 1024  # a small one shows early that a client has stopped reading


async def serve(app: Any, listeners: list[trio.SocketListener]) -> None:
    """Serve until cancelled. Cancelling a request's `state.connection` hangs up on its client."""
    config = Config()
    config.websocket_max_message_size = LARGEST_MESSAGE
    config.errorlog = logger
    context = WorkerContext(None)

    async def talk(stream: Any, connection: trio.CancelScope) -> None:
        state = ConnectionState({"connection": connection})
        await TCPServer(ASGIWrapper(app), config, context, state, stream).run()
        connection.cancel()

    async def supervise(stream: trio.SocketStream) -> None:
        try:
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(talk, stream, nursery.cancel_scope, name="connection")
                try:
                    await trio.sleep_forever()
                finally:
                    stream.socket.close()  # This ends even a shielded write.
        except Exception:
            logger.exception("A connection failed.")

    await trio.serve_listeners(supervise, listeners)
