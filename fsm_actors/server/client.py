"""The Python client, for bots and tests, on asyncio or Trio. It mirrors `client.js`."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import random
import re
import secrets
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, TypeVar

import anyio
import trio
import websockets.asyncio.client
import websockets.trio.client
from websockets.exceptions import WebSocketException

from ..chart.ids import ActorId
from ..errors import Refused
from ..values.files import to_json
from ..values.readable import readable
from .protocol import MOST_OPEN_ASKS, VERSION

Result = TypeVar("Result")
Fields = dict[str, Any]

_SILENCE_SECONDS = 5.0  # A live server sends a message at least every 2 s.
_MOST_UNCONFIRMED = 10_000
_CROWDED_OUT = "Too many later asks wait. The event was taken, but its answer is dropped."
_KINDS = ("update", "played", "emitted", "status", "refused")

logger = logging.getLogger("fsm_actors")


@contextlib.asynccontextmanager
async def connect(
    url: str | Iterable[str],
    *,
    room: str | None = None,
    token: str | None = None,
    options: Mapping[str, Any] | None = None,
    patience: float = 10.0,
) -> AsyncIterator[Room]:
    """Join the `Game` at `url`, or at any of several URLs, for an `async with` block.

    Without `room`, the server chooses one. `token` is for the game's `auth`, or is a guest's
    earlier `room.token`. `options` go to the game's `join`.

    Raises `Refused` if the server turns the player away, or cannot be reached in `patience`
    seconds. Once joined, the client reconnects for ever. Leaving the block only hangs up, so the
    player keeps the seat for a while; `await room.leave()` gives it up.
    """
    hello = {"hello": VERSION, "client": secrets.token_hex(16), "room": room}
    joined = Room([url] if isinstance(url, str) else url, hello | {"options": options or {}}, token)
    failure = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(joined.stay_connected, time.monotonic() + patience)
        try:
            await joined.until(lambda: joined.status == "connected")
            yield joined
        except Exception as error:  # Raised below, so that the task group does not wrap it.
            failure = error
        tasks.cancel_scope.cancel()
    if failure is not None:
        raise failure


class Room:
    """A player's connection to a `Game`. Made by `connect`.

    `actors` has each view as a dict, by id. `name` is the room's name, `id` the id of the player's
    actor, `player` the player's id, `token` the token to come back with, and `tick` that of the
    latest update. `status` is "connected", "reconnecting" or "closed", and `reason` says why.
    """

    def __init__(self, urls: Iterable[str], hello: Fields, token: str | None) -> None:
        """@private"""
        self.name = self.id = self.player = self.reason = ""
        self.status, self.token, self.tick = "connecting", token, 0
        self.actors: dict[str, Fields] = {}
        self._servers, self._hello = [re.sub("^http", "ws", url) for url in urls], hello
        self._listeners: defaultdict[str, list[Callable[..., object]]] = defaultdict(list)
        self._unconfirmed: deque[Fields] = deque()
        self._count = self._sent_up_to = self._attempts = 0
        self._answers: dict[int, Fields | None] = {}  # by the number of an open ask
        self._arriving: list[Fields] = []  # a welcome, and the updates that have followed it
        self._tracks: dict[str, list[tuple[float, Fields]]] = {}
        self._offset, self._is_leaving = math.inf, False
        self._changed, self._has_input = anyio.Event(), anyio.Event()
        self._connection = anyio.CancelScope()

    @property
    def me(self) -> Fields:
        """The view of the player's own actor. Raises `KeyError` once that actor has stopped."""
        return self.actors[self.id]

    def on(self, kind: str, listener: Callable[..., object]) -> None:
        """Call `listener` whenever something of that `kind` happens.

        The kinds, with the listener's arguments, are "update" (the update), "played" (animation,
        view), "emitted" (type, value, actor's id), "status" (status, reason) and "refused"
        (reason). Any other raises `ValueError`.
        """
        if kind not in _KINDS:
            raise ValueError(f"A room has no event {kind!r}. Choose from {', '.join(_KINDS)}.")
        self._listeners[kind].append(listener)

    def send(self, event: object, fields: Mapping[str, Any] | None = None) -> None:
        """Send an event object, or an event's name and `fields`. It is handled exactly once.

        Raises `ValueError` if the message is too long for the server, and `OverflowError` if 10,000
        inputs are unconfirmed. Does nothing once the room has closed.
        """
        self._add("send", event, fields)

    async def ask(self, event: object, fields: Mapping[str, Any] | None = None) -> Any:
        """Like `send`, but wait for the actor's reply, and return it as JSON data.

        Raises `Refused` if the event is not accepted, the actor does not reply, or the room closes.
        """
        self._answers[number := self._add("ask", event, fields)] = None
        try:
            answer = await self.until(lambda: self._answers.get(number))
        finally:
            self._answers.pop(number, None)
            self._has_input.set()
        assert answer is not None
        if "error" in answer:
            raise Refused(answer["error"])
        return answer["value"]

    async def until(self, condition: Callable[[], Result]) -> Result:
        """Wait until `condition()` is true, and return its value.

        Raises `Refused` if the room closes first.
        """
        await anyio.lowlevel.checkpoint()
        while not (result := condition()):
            if self.status == "closed":
                raise Refused(self.reason)
            await self._changed.wait()
        return result

    async def confirmed(self) -> None:
        """Wait until all input so far is stored. Raises `Refused` if the room closes first."""
        last, waiting = self._count, self._unconfirmed
        await self.until(lambda: not waiting or waiting[0]["n"] > last)

    async def leave(self) -> None:
        """Give up the seat, after all input so far. Tries to reach the server for up to 5 s."""
        self._is_leaving = True
        self._has_input.set()
        with anyio.move_on_after(_SILENCE_SECONDS):
            await self.until(lambda: self.status == "closed")
        if self.status != "closed":
            self._connection.cancel()
            self._set_status("closed", "You have left, but the server could not be told.")

    def at(self, when: float | None = None) -> dict[str, Fields]:
        """The views for drawing, by id, with `x`, `y` and `z` interpolated.

        `when` is a `time.monotonic()`, and by default now. Positions are 1.5 updates in the past.
        """
        welcome, views = self._welcome, self.actors.copy()
        seconds = (time.monotonic() if when is None else when) - self._offset
        tick = seconds * welcome["tick_rate"] - 1.5 * welcome["every"]
        for who, track in self._tracks.items():
            if (after := next((n for n, (at, _) in enumerate(track) if at > tick), None)) is None:
                continue
            (start, old), (end, new) = track[max(0, after - 1)], track[after]
            part, views[who] = (tick - start) / (end - start) if after else 0, dict(views[who])
            for axis, size in zip("xyz", [*(welcome["wrap"] or ()), 0, 0, 0], strict=False):
                if all(isinstance(view.get(axis), int | float) for view in (old, new)):
                    step = new[axis] - old[axis]
                    place = old[axis] + part * (math.remainder(step, size) if size else step)
                    views[who][axis] = place % size if size else place
        return views

    def _add(self, verb: str, event: object, fields: Mapping[str, Any] | None) -> int:
        name = event if isinstance(event, str) else type(event).__name__
        given = readable((fields or {}) if isinstance(event, str) else event, _id_as_text)
        message = {"n": self._count + 1, verb: name, "fields": given}
        most = self._welcome["message_size"] or math.inf
        if len(to_json(message)) + (8 * MOST_OPEN_ASKS if verb == "ask" else 0) > most:
            raise ValueError(f"The server takes at most {most:g} characters.")
        if self.status == "closed":
            return 0
        if len(self._unconfirmed) >= _MOST_UNCONFIRMED:
            raise OverflowError("Too much input waits. Now and then, `await room.confirmed()`.")
        self._unconfirmed.append(message)
        self._count += 1
        self._has_input.set()
        return self._count

    # The connection.

    async def stay_connected(self, give_up_at: float) -> None:
        """@private"""
        with self._connection:
            await self._reconnect(give_up_at)

    async def _reconnect(self, give_up_at: float) -> None:
        server, is_redirected = self._servers[0], False
        while True:
            bye = await self._converse(server, is_redirected)
            is_late = self.status == "connecting" and time.monotonic() > give_up_at
            if not bye["retry"] or is_late:
                return self._set_status("closed", bye["bye"])
            if self.status != "connecting":
                self._set_status("reconnecting", bye["bye"])
            if address := re.sub("^http", "ws", bye.get("address", "")):
                self._servers += [address] * (address not in self._servers)
            if is_redirected := bool(address) and not is_redirected:
                server = address
            else:
                self._attempts += 1
                server = self._servers[self._attempts % len(self._servers)]
                pause = min(2, 0.05 * 1.5 ** min(self._attempts, 20))
                await anyio.sleep(pause * (0.5 + random.random()))

    async def _converse(self, server: str, is_redirected: bool) -> Fields:
        """Run one connection. Returns the server's `bye`, or a made-up one if the socket broke."""
        loop: Any = websockets.trio if trio.lowlevel.in_trio_task() else websockets.asyncio
        is_local = re.match(r"wss?://(localhost|127\.|\[::1\])", server)
        settings = {"open_timeout": _SILENCE_SECONDS, "close_timeout": 0.5, "max_size": None}
        settings |= {"ping_interval": None, "compression": None, "proxy": not is_local or None}
        bye = {"bye": "The connection to the server was lost.", "retry": True}
        try:
            async with (
                loop.client.connect(server, **settings) as socket,
                anyio.create_task_group() as tasks,
            ):
                greeting = {"token": self.token, "redirected": is_redirected}
                await socket.send(to_json(self._hello | greeting))
                tasks.start_soon(self._write, socket)
                while True:
                    with anyio.fail_after(_SILENCE_SECONDS):
                        message = json.loads(await socket.recv())
                    if "bye" in message:
                        bye = message
                        break
                    self._take(message)
                tasks.cancel_scope.cancel()
        except* (
            OSError,
            EOFError,
            WebSocketException,
            trio.TooSlowError,
            trio.BrokenResourceError,
        ):
            pass
        return bye

    async def _write(self, socket: Any) -> None:
        while True:
            self._has_input = has_input = anyio.Event()
            while self.status == "connected" and self._sent_up_to < self._count:
                message = self._unconfirmed[self._sent_up_to - self._count]
                if "ask" in message:
                    open_asks = [
                        n for n, got in self._answers.items() if n < message["n"] and not got
                    ]
                    if len(open_asks) >= MOST_OPEN_ASKS:
                        if message is not self._unconfirmed[0]:
                            break
                        # The actor has postponed every open ask, perhaps until an input that is
                        # queued behind this one. So give up the oldest.
                        self._take({"answer": open_asks.pop(0), "error": _CROWDED_OUT})
                    message = message | {"open": open_asks}
                self._sent_up_to += 1
                with contextlib.suppress(WebSocketException):  # The reader may still get a `bye`.
                    await socket.send(to_json(message))
            if self._is_leaving and self.status == "connected" and self._sent_up_to == self._count:
                with contextlib.suppress(WebSocketException):
                    await socket.send('{"leave":true}')
            await has_input.wait()

    # What the server says.

    def _take(self, message: Fields) -> None:
        while self._unconfirmed and self._unconfirmed[0]["n"] <= message.get("handled", 0):
            self._unconfirmed.popleft()
            if self._sent_up_to < self._count:
                self._has_input.set()
        if "welcome" in message:
            self.token, self._hello["resume"] = message.get("token", self.token), True
            self._arriving, self._attempts = [message], 0
            # A welcome while connected means a move, so resend nothing.
            if self.status != "connected":
                self._sent_up_to = message["handled"]
        elif message.get("answer") in self._answers:
            self._answers[message["answer"]] = message
        elif "refused" in message and not self._tell("refused", message["error"]):
            logger.warning("The server refused an event: %s", message["error"])
        elif "tick" in message and not self._arriving:
            self._update(message)
        elif "tick" in message:
            self._arriving.append(message)
            if self._arriving[0]["me"] in message["added"]:
                self._arrive()
        self._changed.set()
        self._changed = anyio.Event()

    def _arrive(self) -> None:
        """Switch to the welcomed room. This waits for the player's view, so `me` never fails."""
        (self._welcome, *updates), self._arriving, self._offset = self._arriving, [], math.inf
        self.name, self.id, self.player = (self._welcome[key] for key in ("room", "me", "player"))
        self.actors.clear()
        self._tracks.clear()
        for update in updates:
            self._update(update)
        self._set_status("connected", "")

    def _update(self, update: Fields) -> None:
        self.tick = tick = update["tick"]
        # The shortest delay so far maps ticks to the local clock. The offset may grow slowly, to
        # follow a server that has lagged.
        offset, old = time.monotonic() - tick / self._welcome["tick_rate"], self._offset
        self._offset = old + 0.05 * (offset - old) if old < offset < old + 1 else offset
        self.actors |= update["added"]
        for who, fields in update["changed"].items():
            before, start = self.actors[who], tick - self._welcome["every"]
            self.actors[who] = before | fields
            if not fields.keys().isdisjoint("xyz"):
                track = self._tracks.get(who, [])[-4:]
                still = [] if track and track[-1][0] >= start else [(start, before)]
                self._tracks[who] = [*track, *still, (tick, self.actors[who])]
        for who, animation in update["played"].items():
            self._tell("played", animation, self.actors[who])
        for each in update.get("emitted", ()):
            self._tell("emitted", each["type"], each["value"], each["actor"])
        for who in update["removed"]:
            del self.actors[who]
            self._tracks.pop(who, None)
        if self.id in self.actors or self.id in update["removed"]:
            self._tell("update", update)

    def _set_status(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason
        self._has_input.set()
        self._changed.set()
        self._changed = anyio.Event()
        self._tell("status", status, reason)

    def _tell(self, kind: str, *values: object) -> int:
        for listener in self._listeners[kind]:
            listener(*values)
        return len(self._listeners[kind])


def _id_as_text(value: object) -> object:
    return str(value) if type(value) is ActorId else value
