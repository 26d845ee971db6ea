"""What a client may send and how often, and what it is told besides its feed."""

import asyncio
import json
import re
import time
import unicodedata

import heroes
from dungeon import ITEMS
from heroes import Move
from levels import LEVELS, places
from monsters import BREEDS
from trade import BAG_SIZE, REACH, Drop, Take

INPUTS_PER_SECOND = 30
BURST = 30
LONGEST_NICK = 20  # in characters that can be seen

# The codes with which a connection is closed. The page tries again after any but the first.
REFUSED = 1008
TRY_LATER = 1013
ELSEWHERE = 4000  # The reason is the address of the server that has the room.

BLANKS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\U0001d159"  # letters and symbols that show nothing
REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


class Goodbye(Exception):
    """Ends a connection, and tells the client why."""

    def __init__(self, reason: str, code: int = REFUSED) -> None:
        self.reason, self.code = reason, code


def check_room(room: str) -> None:
    if not re.fullmatch(r"[a-z0-9-]{1,24}", room):
        raise Goodbye("A room's name is 1 to 24 letters from a to z, digits or hyphens.")


def parse_greeting(text: str | None) -> tuple[str, str]:
    """The first message: a name, and the secret key that claims a hero."""
    match _decode(text):
        case {"nick": str(nick), "key": str(key)} if re.fullmatch(r"[\w-]{16,64}", key, re.ASCII):
            return clean_nick(nick), key
    raise Goodbye('Begin with {"nick": ..., "key": ...}. A key is 16 to 64 letters or digits.')


def clean_nick(nick: str) -> str:
    """Joiners, marks and wide spaces are parts of ordinary names, but cannot be all of one."""
    nick = unicodedata.normalize("NFC", nick).strip()
    if any(c in REORDERING or unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in nick):
        raise Goodbye("A name cannot hold line breaks or other control characters.")
    if not (length := sum(map(_is_visible, nick))):
        raise Goodbye("Type a name that others can see.")
    if length > LONGEST_NICK or len(nick) > 4 * LONGEST_NICK:
        raise Goodbye(f"That name is too long. Use {LONGEST_NICK} characters or fewer.")
    return nick


def _is_visible(character: str) -> bool:
    if "\U0001f000" <= character < "\U00040000":  # emoji and Han, also those newer than Python
        return True
    return unicodedata.category(character)[0] in "LNPS" and character not in BLANKS


def parse_input(text: str | None) -> object:
    match _decode(text):
        case {"type": "move", "dx": -1 | 0 | 1 as dx, "dy": -1 | 0 | 1 as dy}:
            return Move(int(dx), int(dy))
        case {"type": "strike" | "bash" | "drink" as action}:
            return action
        case {"type": "take", "loot": str(loot)} if re.fullmatch(r"[0-9a-fx]{1,40}", loot):
            return Take(loot)
        case {"type": "drop", "item": item, "price": price} if item in ITEMS:
            if price is None or price in ITEMS:
                return Drop(item, price)
    raise Goodbye("That is not a move, strike, bash, drink, take or drop, as protocol.py has them.")


def _decode(text: str | None) -> object:
    try:
        return json.loads(text or "")
    except (ValueError, RecursionError):
        return None


def welcome(level_name: str, hero_id: str) -> str:
    """Comes before each feed: on joining, and after the stairs."""
    level = LEVELS[level_name]
    rows = ["".join("#" if wall else "." for wall in row) for row in level.grid.walls.T]
    stairs = list(places(level, "stairs"))
    rules = {
        "full_hp": {"hero": heroes.FULL_HP} | {kind: breed.hp for kind, breed in BREEDS.items()},
        "sight": heroes.SIGHT,
        "rise": heroes.RISE,
        "bash_cooldown": heroes.BASH_COOLDOWN,
        "reach": REACH,
        "bag_size": BAG_SIZE,
        "items": ITEMS,
    }
    drawing = {"title": level.properties["title"], "walls": rows, "stairs": stairs}
    return json.dumps({"you": hero_id, "level": drawing, "rules": rules})


class Throttle:
    """Makes a hasty client wait. Its input stays in its own socket, so none is dropped."""

    def __init__(self) -> None:
        self._next = -float("inf")

    async def wait(self) -> None:
        now = time.monotonic()
        self._next = max(self._next, now - BURST / INPUTS_PER_SECOND) + 1 / INPUTS_PER_SECOND
        if self._next > now:
            await asyncio.sleep(self._next - now)
