"""One WebSocket, from its hello to its goodbye. It runs on the web server's loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

import anyio
import trio
from starlette.types import Receive, Send

from ..errors import Refused
from .limits import Allowance, Limits
from .protocol import Goodbye, Hello, read_hello, read_input

if TYPE_CHECKING:
    from .seats import Session

SHORTCUT = "fsm_actors.shortcut"  # an ASGI extension, which `fsm-actors serve` offers

_PATIENCE_SECONDS = 10.0  # for a client to say hello, to take a message, or to stop flooding
_LAST_WORDS_SECONDS = 1.0
_QUIET_SECONDS = 0.9
_POLICY_VIOLATION, _TRY_AGAIN_LATER = 1008, 1013

logger = logging.getLogger("fsm_actors")


class _Gone(Exception):
    """The client has hung up."""


class Shortcut(Protocol):
    """Passes messages around ASGI's queues when they need not wait, to save waking a task."""

    on_text: Callable[[str], bool] | None  # If it returns False, the message goes through ASGI.

    @property
    def can_send(self) -> bool: ...

    def send_text(self, text: str) -> None: ...


class Connection:
    def __init__(
        self, receive: Receive, send: Send, limits: Limits, shortcut: Shortcut | None
    ) -> None:
        self._receive, self._send, self._limits = receive, send, limits
        self._shortcut, self._allowance = shortcut, Allowance(limits.inputs_per_second, 1)
        self._scope = anyio.CancelScope()
        self._goodbye: Goodbye | None = None
        self._make_event = trio.Event if trio.lowlevel.in_trio_task() else _Signal
        self._woken: Any = None
        self._is_pulse_due = False
        # `pulse` checks these times, which is far cheaper than a timeout around each message.
        self._waiting_since = time.monotonic()
        self._wrote_at = math.inf

    async def run(self, admit: Callable[[Hello], Awaitable[Session]] | Goodbye) -> None:
        """Serve the socket. If `admit` is a `Goodbye`, only turn the client away with it."""
        session = None
        with contextlib.suppress(_Gone), self._scope:
            try:
                await self._receive()  # websocket.connect
                await self._emit({"type": "websocket.accept"})
                if isinstance(admit, Goodbye):
                    with anyio.move_on_after(_LAST_WORDS_SECONDS):
                        # Wait for the hello, or the client may miss the reason.
                        await self._receive()
                    raise admit
                hello = read_hello(await self._next_text())
                self._waiting_since = math.inf
                session = await self._keeping_in_touch(admit(hello))
                if self._shortcut is None:
                    session.listen(self._wake)
                else:  # Deferred, because a session wakes its listener in the middle of a tick.
                    soon = asyncio.get_running_loop().call_soon
                    session.listen(functools.partial(soon, self._send_now, self._shortcut, session))
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._until_the_end, self._write, session)
                    await self._until_the_end(self._read, session)
            except (Goodbye, Refused) as error:
                self._goodbye = error if isinstance(error, Goodbye) else Goodbye(str(error))
            except _Gone:
                raise
            except Exception:
                logger.exception("A player could not join, or was cut off.")
                self._goodbye = Goodbye("The server failed. Its log says why.")
            finally:
                if session is not None:
                    session.end()
        if (goodbye := self._goodbye) is not None:
            with anyio.move_on_after(_LAST_WORDS_SECONDS), contextlib.suppress(_Gone):
                await self._emit({"type": "websocket.send", "text": goodbye.message})
                code = _TRY_AGAIN_LATER if goodbye.retry else _POLICY_VIOLATION
                await self._emit({"type": "websocket.close", "code": code})

    def end(self, goodbye: Goodbye | None) -> None:
        if not self._scope.cancel_called:
            self._goodbye = goodbye
            self._scope.cancel()

    def pulse(self, now: float) -> None:
        """Cut off a client that has stalled, or have a quiet connection send a sign of life."""
        if now > self._waiting_since + _PATIENCE_SECONDS:
            problem = "sent no hello" if self._wrote_at == math.inf else "taken no message"
            self.end(Goodbye(f"The client has {problem} for {_PATIENCE_SECONDS:g} s.", retry=True))
        elif now > self._wrote_at + _QUIET_SECONDS:
            self._is_pulse_due = True
            self._wake()

    async def _keeping_in_touch(self, admission: Awaitable[Session]) -> Session:
        """Send `{}` during a slow `auth` or `join`, since a client hangs up on a silent server."""

        async def reassure() -> None:
            with contextlib.suppress(_Gone):
                while True:
                    await anyio.sleep(_QUIET_SECONDS)
                    await self._emit({"type": "websocket.send", "text": "{}"})

        outcome: Session | Exception
        # A cancelled admission could leave a session that nobody ends.
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(reassure)
                try:
                    outcome = await admission
                except Exception as error:  # Raised below, so that the task group does not wrap it.
                    outcome = error
                tasks.cancel_scope.cancel()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _until_the_end(
        self, work: Callable[[Session], Awaitable[None]], session: Session
    ) -> None:
        try:
            await work(session)
        except (Goodbye, _Gone) as error:
            self.end(error if isinstance(error, Goodbye) else None)

    async def _read(self, session: Session) -> None:
        rate, allowance, flooding_since = self._limits.inputs_per_second, self._allowance, math.inf
        take_now = functools.partial(self._take_now, session)
        while True:
            text = await self._next_text(None if flooding_since < math.inf else take_now)
            if (sent := read_input(text)) is None:
                break
            if wait := allowance.take():
                flooding_since = min(flooding_since, now := time.monotonic())
                if now > flooding_since + _PATIENCE_SECONDS:
                    raise Goodbye(f"The client sends over {rate:g} inputs a second.", retry=True)
                while wait:
                    await anyio.sleep(wait)
                    wait = allowance.take()
            elif flooding_since < math.inf and allowance.is_half_full:
                flooding_since = math.inf
            while not session.has_room:  # The store has stalled, or the actor's mailbox is full.
                await anyio.sleep(0.02)
            session.take(sent)
        session.leave()
        await anyio.sleep_forever()  # The writer says goodbye.

    def _take_now(self, session: Session, text: str) -> bool:
        """Take an input from the shortcut. False leaves the message to `_read`."""
        if len(text) > self._limits.message_size or not session.has_room:
            return False
        try:
            if (sent := read_input(text)) is None or self._allowance.take():
                return False
            session.take(sent)
        except Goodbye as goodbye:
            session.end(goodbye)
        return True

    def _send_now(self, shortcut: Shortcut, session: Session) -> None:
        if self._waiting_since < math.inf or self._woken is None or not shortcut.can_send:
            return self._wake()
        try:
            for text in session.messages():
                shortcut.send_text(text)
                self._wrote_at = time.monotonic()
        except Goodbye as goodbye:
            self.end(goodbye)

    async def _write(self, session: Session) -> None:
        self._wrote_at = time.monotonic()
        while True:
            self._woken = woken = self._make_event()
            messages = session.messages()
            if self._is_pulse_due:
                self._is_pulse_due, messages = False, messages or [session.pulse()]
            for text in messages:
                self._waiting_since = self._wrote_at = time.monotonic()
                await self._emit({"type": "websocket.send", "text": text})
            self._waiting_since = math.inf
            await woken.wait()

    def _wake(self) -> None:
        if self._woken is not None:
            self._woken.set()

    async def _next_text(self, meanwhile: Callable[[str], bool] | None = None) -> str:
        if self._shortcut is None:
            message = await self._receive()
        else:
            self._shortcut.on_text = meanwhile
            try:
                message = await self._receive()
            finally:
                self._shortcut.on_text = None
        if message["type"] != "websocket.receive":
            raise _Gone
        if (text := message.get("text")) is None:
            raise Goodbye("A message is text, and not binary.")
        if len(text) > self._limits.message_size:
            raise Goodbye(f"A message has at most {self._limits.message_size:g} characters.")
        return text  # type: ignore[no-any-return]

    async def _emit(self, message: dict[str, Any]) -> None:
        try:
            await self._send(message)
        except (OSError, RuntimeError):  # uvicorn raises RuntimeError once it has begun to close.
            raise _Gone from None


class _Signal(asyncio.Future[None]):
    """An event for a single waiter, at a third of the cost of `asyncio.Event`."""

    def set(self) -> None:
        if not self.done():
            self.set_result(None)

    def wait(self) -> _Signal:
        return self
