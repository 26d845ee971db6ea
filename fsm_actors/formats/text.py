"""Bytes to text, however the file was saved, and names as they were meant."""

import re
import unicodedata

import chardet

from ..errors import ChartError
from . import limits
from .problems import Problems, Unreadable, quote

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNICODE = (*_MARKED, "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# A chart has too few words to tell more code pages apart.
_CODE_PAGES = ("cp1252", "cp1251", "cp932", "gb18030", "cp949")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u200e\u200f"))


def decode(
    raw: bytes, encoding: str | None, problems: Problems, declared: str | None = None
) -> str:
    """The text of a file, with `\\n` for line ends.

    A byte-order mark outranks the caller's `encoding`. The code page that the file has `declared`
    holds unless the bytes are Unicode, since editors change the encoding and leave the declaration.
    """
    found = _detect(raw)
    if found in _MARKED or (found in _UNICODE and not encoding):
        encoding = found
    given = encoding or declared
    encoding = given or found or "utf-8"
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise Unreadable(None, f"unknown encoding {encoding!r}. Use one such as cp1251.") from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Unreadable(line, f"this is not {encoding} text. Save the file as UTF-8.") from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if "\0" in text:
        line = line_of(text, text.index("\0"))
        raise Unreadable(line, "there is a NUL character, so this is not text. Save it as UTF-8.")
    if not text.strip():
        raise Unreadable(None, "the file is empty. A chart needs at least one state.")
    if not given and found in _CODE_PAGES and (first := re.search(r"[^\0-\x7f]", text)):
        start = max(first.start() - 10, text.rfind("\n", 0, first.start()) + 1)
        sample = text[start : first.end() + 10].partition("\n")[0]
        problems.warn(
            problems.line(line_of(text, start)),
            f"not UTF-8, so it was read as {encoding}, which gives {sample!r}. "
            "Save it as UTF-8, or name its encoding (encoding=, --encoding).",
            explains_errors=True,
        )
    return text


def _detect(raw: bytes) -> str | None:
    # With only an accent here and there to go by, chardet may take the é of Café for Cyrillic.
    code_pages = _CODE_PAGES if re.search(rb"[\x80-\xff]{3}", raw) else _CODE_PAGES[:1]
    if b"\0" not in raw:
        # DOS's end mark would look binary, and a last é like UTF-8 that was cut short.
        raw = raw.removesuffix(b"\x1a") + b"\n"
    return chardet.detect(
        raw,
        include_encodings=("ascii", *_UNICODE, *code_pages),
        max_bytes=len(raw) + 1,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def tidy(text: str) -> str:
    """Without stray or invisible spaces, and with each accent in its usual form."""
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
    """For the line at which a parser gave up."""
    line = "".join(text.split("\n")[number - 1 : number]) if number else ""
    if found := _first(_ANY, line):
        problems.warn(problems.line(number), _complaint(found[1]), explains_errors=True)


def odd_yaml_space(text: str) -> Unreadable | None:
    """YAML takes one for a letter, and then fails on some other line, or nests things wrongly."""
    found = None if text.isascii() else _first(_YAML_SPACE, text)
    return found and Unreadable(line_of(text, found.start(1)), _complaint(found[1]))


def _first(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next((found for found in pattern.finditer(text) if found[1]), None)


def _complaint(character: str) -> str:
    meant = _SIGNS.get(character, "space")
    found = character_name(character)
    return f"this line has {found}, which does not count as a plain {meant}. Retype it."
