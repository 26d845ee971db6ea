"""Decodes files, tidies names, and finds characters that only look like syntax."""

import json
import re
import unicodedata

from ..errors import ChartError
from . import limits
from .problems import Problems, Unreadable, quote

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_REMEDIES = "Save the file as UTF-8, or name its encoding (encoding=, --encoding)."
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u200e\u200f"))


def decode(raw: bytes, encoding: str | None) -> str:
    """The text of a file, with `\\n` for line ends. A byte-order mark outranks `encoding`."""
    marked = json.detect_encoding(raw)
    encoding = marked if marked in _MARKED else encoding or "utf-8"
    try:
        text = _with_plain_ends(raw.decode(encoding))
    except LookupError:
        raise Unreadable(None, f"unknown encoding {encoding!r}. Use one such as cp1251.") from None
    except UnicodeDecodeError as error:
        before = _with_plain_ends(raw[: error.start - len(error.object)].decode(encoding))
        line = line_of(before, len(before))
        raise Unreadable(line, f"this is not {encoding} text. {_REMEDIES}") from None
    if "\0" in text:
        line = line_of(text, text.index("\0"))
        raise Unreadable(line, f"this is not {encoding} text: it has a NUL character. {_REMEDIES}")
    if not text.strip():
        raise Unreadable(None, "the file is empty. A chart needs at least one state.")
    return text


def _with_plain_ends(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def tidy(text: str) -> str:
    """`text` without stray or invisible spaces, and with accents composed (NFC)."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).replace("\xa0", " ").strip()


def as_name(text: str) -> str:
    """The name of a state, an event or an animation."""
    name = tidy(text)
    if not name:
        raise ChartError("a name is empty. Write one.")
    if len(name) > limits.NAME_LENGTH:
        raise ChartError(f"{quote(name)} is over {limits.NAME_LENGTH} characters. Shorten it.")
    return name


# Pasted text brings along characters that look like syntax and are not.


_SPACES = "\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff"
_SIGNS = {"\u201c": '"', "\u201d": '"', "\u201e": '"', "\uff1a": ":", "\uff0c": ","}
# Quoted text and comments may hold anything.
_FREE = r""""(?:[^"\\\n]|\\.)*+"?|(?<!\w)'[^'\n]*+'|(?<!\S)#.*"""
_ANY = re.compile(f"{_FREE}|([{_SPACES}{''.join(_SIGNS)}])")
_YAML_SPACE = re.compile(f"{_FREE}|(?:^ *+-?|:)([{_SPACES}])", re.MULTILINE)


def character_name(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character').lower()})"


def check_lookalikes(text: str, number: int | None, problems: Problems) -> None:
    """Names any look-alike character on line `number`, where a parser gave up."""
    line = "".join(text.split("\n")[number - 1 : number]) if number else ""
    if found := _first(_ANY, line):
        problems.warn(problems.line(number), _complaint(found[1]), explains_errors=True)


def odd_yaml_space(text: str) -> Unreadable | None:
    """Finds a non-ASCII space used as syntax. YAML takes it for a letter, and fails elsewhere."""
    found = None if text.isascii() else _first(_YAML_SPACE, text)
    return found and Unreadable(line_of(text, found.start(1)), _complaint(found[1]))


def _first(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next((found for found in pattern.finditer(text) if found[1]), None)


def _complaint(character: str) -> str:
    meant = _SIGNS.get(character, "space")
    found = character_name(character)
    return f"this line has {found}, which does not count as a plain {meant}. Retype it."
