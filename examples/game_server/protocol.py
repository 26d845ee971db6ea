"""What a client may send, and how often."""

import json
import re

import trio
from rules import Move, Strike

INPUTS_PER_SECOND = 30
BURST = 30


class Refusal(Exception):
    """Ends a connection. The message goes to the client."""


def check_joining(room: str, nick: str, key: str) -> None:
    if not re.fullmatch(r"[a-z0-9-]{1,24}", room):
        raise Refusal("A room's name is 1 to 24 small letters, digits or hyphens.")
    if not (nick.strip() and len(nick) <= 16 and nick.isprintable()):
        raise Refusal("A nickname is 1 to 16 printable characters.")
    if not re.fullmatch(r"[\w-]{16,64}", key, re.ASCII):
        raise Refusal("A key is 16 to 64 letters, digits or hyphens.")


def parse_input(text: str | None) -> Move | Strike:
    try:
        message = json.loads(text or "")
    except (ValueError, RecursionError):
        message = None
    match message:
        case {"type": "strike"}:
            return Strike()
        case {"type": "move", "dx": dx, "dy": dy} if _is_unit(dx) and _is_unit(dy):
            return Move(float(dx), float(dy))
    raise Refusal('Send {"type": "strike"}, or {"type": "move", "dx": -1..1, "dy": -1..1}.')


def _is_unit(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and -1 <= value <= 1


class Throttle:
    """Makes a hasty client wait. Its input stays in its own socket, so none is dropped."""

    def __init__(self) -> None:
        self._next = -float("inf")

    async def wait(self) -> None:
        now = trio.current_time()
        self._next = max(self._next, now - BURST / INPUTS_PER_SECOND) + 1 / INPUTS_PER_SECOND
        if self._next > now:
            await trio.sleep_until(self._next)
