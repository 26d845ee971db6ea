"""Names the characters that pasted text brings along, which look like syntax and are not."""

import re
import unicodedata

from ..problems import Problems, Unreadable
from ..text import line_of

_SPACES = "\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff"
_SIGNS = {"\u201c": '"', "\u201d": '"', "\u201e": '"', "\uff1a": ":", "\uff0c": ","}
# Quoted text and comments may hold anything.
_FREE = r""""(?:[^"\\\n]|\\.)*+"?|(?<!\w)'[^'\n]*+'|(?<!\S)#.*"""
_ANY = re.compile(f"{_FREE}|([{_SPACES}{''.join(_SIGNS)}])")
_YAML_SPACE = re.compile(f"{_FREE}|(?:^ *+-?|:)([{_SPACES}])", re.MULTILINE)


def named(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character').lower()})"


def check_line(text: str, number: int | None, problems: Problems) -> None:
    """For the line at which a parser gave up."""
    line = "".join(text.split("\n")[number - 1 : number]) if number else ""
    if found := _first(_ANY, line):
        problems.warn(problems.line(number), _complaint(found[1]), explains_errors=True)


def yaml_space(text: str) -> Unreadable | None:
    """YAML takes one for a letter, and then fails on some other line, or nests things wrongly."""
    found = None if text.isascii() else _first(_YAML_SPACE, text)
    return found and Unreadable(line_of(text, found.start(1)), _complaint(found[1]))


def _first(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next((found for found in pattern.finditer(text) if found[1]), None)


def _complaint(character: str) -> str:
    meant = _SIGNS.get(character, "space")
    return f"this line has {named(character)}, which does not count as a plain {meant}. Retype it."
