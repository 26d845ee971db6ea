"""Runs an app on uvicorn, with the settings that a game needs."""

from __future__ import annotations

import contextlib
import gc
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from .connection import SHORTCUT
from .limits import Limits

_BUFFER_BYTES = 32 * 1024
_MOST_UNREAD_BYTES = 64 * 1024  # the most bytes of frames that make no message, such as pings


class _Protocol(WebSocketsSansIOProtocol):
    """Offers the app a `Shortcut`, and cuts off floods of pings or empty fragments.

    The app cannot limit those frames itself, since ASGI hides them.
    """

    _unread = 0
    on_text: Callable[[str], bool] | None = None

    async def run_asgi(self) -> None:
        self.scope["extensions"][SHORTCUT] = {"link": self}
        await super().run_asgi()

    @property
    def can_send(self) -> bool:
        return self.writable.is_set() and not (self.close_sent or self.transport.is_closing())

    def send_text(self, text: str) -> None:
        self.conn.send_text(text.encode())
        self.transport.write(b"".join(self.conn.data_to_send()))

    def handle_text(self, event: Frame) -> None:
        try:
            is_next = event.fin and self.queue.empty()
            if is_next and self.on_text is not None and self.on_text(str(event.data, "utf-8")):
                self._unread = 0
                return
        except UnicodeDecodeError:
            pass
        super().handle_text(event)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.read_paused:  # A message has come, and the app sets the pace.
            self._unread = 0
        else:
            self._unread += len(data)
            if self._unread > _MOST_UNREAD_BYTES + self.config.ws_max_size:
                self.transport.abort()

    def handle_ping(self) -> None:
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.transport.abort()

    def handle_pong(self, event: Frame) -> None:
        # A pong that answers our ping is no part of a flood.
        if self.pending_ping_payload is not None:
            self._unread = max(0, self._unread - 10)
        super().handle_pong(event)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    # Connections inherit these. Small buffers show early that a client has fallen behind, and
    # bound the time for which one client's flood is parsed.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES // 4)
    if sys.platform == "linux":  # A socket that is closed with unsent data must not last for ever.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000)
    return listener


def run(app: ASGIApp, listener: socket.socket, limits: Limits) -> bool:
    """Serve until Ctrl-C, SIGTERM or SIGHUP, then close the rooms. False if it did not start."""
    config = uvicorn.Config(
        app,
        lifespan="on",
        log_level="warning",
        timeout_graceful_shutdown=2,
        ws=_Protocol,
        ws_max_size=int(min(4 * limits.message_size, 2**24)),  # A character has up to four bytes.
        ws_ping_interval=10,
        ws_ping_timeout=20,
        ws_per_message_deflate=False,
    )
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):  # The usual 1,024 files are too few.
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under `nohup`
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    gc.set_threshold(20_000)  # Reference counting frees nearly all that a message allocates.
    gc.freeze()  # Otherwise each collection would walk through every imported module.
    server = uvicorn.Server(config)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
    return server.started
