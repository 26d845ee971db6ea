"""Bytes to text, however the file was saved, and names as they were meant."""

import codecs
import re
import unicodedata

from ..errors import ChartError
from . import limits
from .problems import Problems, Unreadable, quote

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ("cp1251", "cp1253", "cp1250", "cp932", "cp936", "cp949")
_WORD = re.compile(rb"[@-~\x80-\x9f\xa1-\xff]{1,40}")
# Western text has an accent here and there, not rare signs or whole words of accents.
_NOT_WESTERN = re.compile(
    rb"[\x81-\x83\x86-\x89\x8b\x8d\x8f\x90\x98\x9b\x9d\xa4-\xa6\xa8\xac\xaf\xb3\xb8\xb9\xbc\xbe]"
    rb"|[\x80-\xff]{4}|\A(?=.*[\xc0-\xff])[\x80-\xff]{2,}\Z"
)
_UTF8_LETTER = re.compile(rb"[\xc3\xd0\xd1][\x80-\xbf]|[\xe2-\xe8][\x80-\xbf]{2}")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u200e\u200f"))


def decode(raw: bytes, encoding: str | None, problems: Problems) -> str:
    """The text of a file, with `\\n` for line ends. A byte-order mark outranks `encoding`."""
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), encoding)
    encoding = encoding or _guess(raw, problems)
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise Unreadable(None, f"unknown encoding {encoding!r}. Use one such as cp1251.") from None
    except UnicodeError as error:
        line = _line_of(raw, getattr(error, "start", 0))
        raise Unreadable(line, f"this is not {encoding} text. Save the file as UTF-8.") from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Unreadable(line, "there is a NUL character, so this is not text. Save it as UTF-8.")
    if not text.strip():
        raise Unreadable(None, "the file is empty. A chart needs at least one state.")
    return text


def _guess(raw: bytes, problems: Problems) -> str:
    even, odd = raw[:2000:2].count(0), raw[1:2000:2].count(0)
    if abs(even - odd) > len(raw[:2000]) / 16:
        return "utf-16-be" if even > odd else "utf-16-le"
    try:
        raw.decode("utf-8")
    except UnicodeDecodeError as error:
        first = error.start
    else:
        return "utf-8"
    fix = "Save it as UTF-8, or name its encoding (encoding=, --encoding)."
    words = (word for word in _WORD.finditer(raw) if _NOT_WESTERN.search(word[0]))
    if word := next(words, None):
        readings = ", ".join(f"{word[0].decode(p, 'replace')!r} in {p}" for p in _CODE_PAGES)
        raise Unreadable(
            _line_of(raw, word.start()),
            f"the file is not UTF-8, and its code page is ambiguous: it reads {readings}. {fix}",
        )
    if _UTF8_LETTER.search(raw):
        raise Unreadable(_line_of(raw, first), f"the file mixes UTF-8 with a code page. {fix}")
    problems.warn(
        problems.line(_line_of(raw, first)),
        f"not UTF-8, so it was read as Western European (cp1252). {fix}",
    )
    return "cp1252"


def _line_of(raw: bytes, offset: int) -> int:
    return raw.count(b"\n", 0, offset) + 1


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
