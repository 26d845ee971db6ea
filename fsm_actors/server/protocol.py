"""Parses and checks clients' messages. `docs/protocol.md` is the contract."""

from __future__ import annotations

import json
import time
from hashlib import sha256
from typing import Any, NamedTuple, NoReturn

from ..values.files import to_json
from ..values.immutable import frozen

VERSION = 1
MOST_OPEN_ASKS = 32
_LONGEST_ROOM = 64
_SHORTEST_SECRET = 16
_MOST_BRACKETS = 20  # levels of nesting in a message


class Goodbye(Exception):
    """Ends a connection. With `retry` the client comes back, at `address` if there is one."""

    def __init__(self, reason: str, retry: bool = False, address: str | None = None) -> None:
        self.retry = retry
        fields = {"bye": reason, "retry": retry} | ({"address": address} if address else {})
        self.message = to_json(fields)


class Hello(NamedTuple):
    client: str  # a digest of the secret that all of one client's connections send
    token: str | None
    guest_token: str
    room: str | None
    options: Any
    is_resuming: bool
    is_redirected: bool
    heard_at: float


class Sent(NamedTuple):
    number: int
    event: str
    fields: dict[str, Any]
    open_asks: list[Any] | None  # for an ask: the earlier ones that have had no answer


def read_hello(text: str) -> Hello:
    message = _decode(text)
    if message.get("hello") != VERSION:
        raise Goodbye(
            f'This server speaks version {VERSION}. Begin with {{"hello": {VERSION}, ...}}.'
        )
    client, token, room = (message.get(name) for name in ("client", "token", "room"))
    if not isinstance(client, str) or len(client) < _SHORTEST_SECRET:
        raise Goodbye(f"client must be random text of {_SHORTEST_SECRET} characters or more.")
    if not isinstance(token, str | None):
        raise Goodbye("token must be text.")
    if room is not None and not (
        isinstance(room, str) and room.isprintable() and 0 < len(room.strip()) == len(room)
    ):
        raise Goodbye("A room's name is text that can be printed, with no space at its ends.")
    if room is not None and len(room) > _LONGEST_ROOM:
        raise Goodbye(f"A room's name has at most {_LONGEST_ROOM} characters.")
    if not isinstance(options := message.get("options", {}), dict):
        raise Goodbye("options must be an object.")
    # The guest token comes from the secret, so a client whose welcome was lost gets the same token
    # again, and the same actor.
    secrets = _digest("client", client), token, _digest("token", client)
    flags = bool(message.get("resume")), bool(message.get("redirected"))
    return Hello(*secrets, room, frozen(options), *flags, time.monotonic())


def guest_id(token: str) -> str:
    if len(token) < _SHORTEST_SECRET:
        raise Goodbye(f"A guest's token has {_SHORTEST_SECRET} characters or more. Leave it out.")
    return _digest("guest", token)


def read_input(text: str) -> Sent | None:
    """Parse a message that follows the hello. None means that the client is leaving."""
    message = _decode(text)
    number, event, open_asks = message.get("n"), message.get("send"), None
    if event is None and type(open_asks := message.get("open")) is list:
        event = message.get("ask")
        if len(open_asks) >= MOST_OPEN_ASKS:
            raise Goodbye(f"At most {MOST_OPEN_ASKS} asks may wait for their answers.")
    if type(number) is not int or type(event) is not str:
        if message.get("leave") is True:
            return None
        raise Goodbye('A message is {"n", "send"}, {"n", "ask", "open"} or {"leave": true}.')
    if not isinstance(fields := message.get("fields", {}), dict):
        raise Goodbye("fields must be an object.")
    return Sent(number, event, fields, open_asks)


def _refuse_constant(name: str) -> NoReturn:
    raise Goodbye(f"{name} is not JSON.")


def _finite(text: str) -> float:
    if (number := float(text)) - number:
        raise Goodbye(f"The number {text:.20} is too large.")
    return number


_decoder = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite)


def _decode(text: str) -> dict[str, Any]:
    try:
        message = _decoder.decode(text)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise Goodbye("A message is a JSON object.")
    if text.count("[") + text.count("{") > _MOST_BRACKETS and _is_too_deep(message):
        raise Goodbye(f"A message is nested at most {_MOST_BRACKETS} deep.")
    return message


def _is_too_deep(message: object) -> bool:
    """Deep values are refused here, because a store could not hold them."""
    level: list[Any] = [message]
    for _ in range(_MOST_BRACKETS):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [part for parts in inner for part in parts if isinstance(part, dict | list)]
    return bool(level)


def _digest(purpose: str, secret: str) -> str:
    return sha256(f"{purpose} {secret}".encode(errors="surrogatepass")).hexdigest()[:32]
