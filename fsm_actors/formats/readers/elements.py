"""XML as a tree of elements that know their line. A document type is never read."""

from __future__ import annotations

import contextlib
from xml.parsers import expat

import attrs

from .. import limits
from ..problems import Problems, Unreadable
from ..text import decode
from . import lookalikes


@attrs.define
class Element:
    namespace: str
    tag: str
    attributes: dict[str, str]  # those in no namespace
    line: int
    children: list[Element] = attrs.Factory(list)
    has_text: bool = False


def read_xml(raw: bytes, encoding: str | None, problems: Problems) -> Element:
    text = decode(raw, encoding, problems, _declared_code_page(raw))
    document = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(document))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    open_elements = [Element("", "", {}, 0)]
    count = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1 + len(attributes)
        limits.check(count, limits.VALUES, "XML elements and attributes")
        limits.check(len(open_elements), limits.NESTING, "levels of nesting")
        namespace, _, tag = name.rpartition(" ")
        own = {key: value for key, value in attributes.items() if " " not in key}
        element = Element(namespace, tag, own, parser.CurrentLineNumber + skipped)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def characters(data: str) -> None:
        open_elements[-1].has_text |= bool(data.strip())

    def doctype(*_: object) -> None:
        raise Unreadable(
            parser.CurrentLineNumber + skipped,
            "a <!DOCTYPE> is not read, since its entities could grow without bound "
            "or name other files. Remove it.",
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda name: open_elements.pop()
    parser.CharacterDataHandler = characters
    parser.StartDoctypeDeclHandler = doctype
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, UnicodeError):
        lookalikes.check_line(text, parser.ErrorLineNumber + skipped, problems)
        raise Unreadable(
            parser.ErrorLineNumber + skipped,
            f"not valid XML: {expat.ErrorString(parser.ErrorCode)}. "
            "Close every tag, and write < as &lt; and & as &amp;.",
        ) from None
    return open_elements[0].children[0]


def _declared_code_page(raw: bytes) -> str | None:
    """Expat reads the declaration, but cannot decode Shift JIS and its like."""
    declared: list[str | None] = [None]
    parser = expat.ParserCreate("latin-1")
    parser.XmlDeclHandler = lambda version, encoding, standalone: declared.append(encoding)
    with contextlib.suppress(expat.ExpatError):
        parser.Parse(b"".join(raw.lstrip().partition(b">")[:2]))
    name = declared[-1]
    return None if name is None or name.lower().startswith("utf") else name
