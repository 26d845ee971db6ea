"""What players may call themselves and their rooms, and the name of each one's hero."""

import hashlib
import re
import unicodedata

from levels import LEVELS

from fsm_actors.server import Refused

LONGEST_NICK = 20  # in characters that can be seen
BLANKS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\U0001d159"  # letters and symbols that show nothing
REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def hero_name(key: str) -> str:
    """Others see a hero's name, so it must not give away the key that claims her."""
    if not re.fullmatch(r"[\w-]{16,64}", key, re.ASCII):
        raise Refused("A key is 16 to 64 letters, digits or hyphens.")
    return "hero-" + hashlib.sha256(key.encode()).hexdigest()[:16]


def split(name: str) -> tuple[str, str]:
    """A world is named for its room and level, as in "lobby/cellar"."""
    room, _, level = name.rpartition("/")
    if level not in LEVELS:
        raise Refused('Name a room and a level, as in "lobby/cellar".')
    if not re.fullmatch(r"[a-z0-9-]{1,24}", room):
        raise Refused("A room's name is 1 to 24 letters from a to z, digits or hyphens.")
    return room, level


def clean_nick(nick: str) -> str:
    """Joiners, marks and wide spaces are parts of ordinary names, but cannot be all of one."""
    nick = unicodedata.normalize("NFC", nick).strip()
    if any(c in REORDERING or unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in nick):
        raise Refused("A name cannot hold line breaks or other control characters.")
    if not (length := sum(map(_is_visible, nick))):
        raise Refused("Type a name that others can see.")
    if length > LONGEST_NICK or len(nick) > 4 * LONGEST_NICK:
        raise Refused(f"That name is too long. Use {LONGEST_NICK} characters or fewer.")
    return nick


def _is_visible(character: str) -> bool:
    if "\U0001f000" <= character < "\U00040000":  # emoji and Han, also those newer than Python
        return True
    return unicodedata.category(character)[0] in "LNPS" and character not in BLANKS
