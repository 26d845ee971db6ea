"""W3C SCXML, without a scripting data model."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any
from xml.parsers import expat

import attrs

from ...errors import ChartError
from ...kernel import primitives
from ...kernel.context import Context
from .. import limits, quantities
from ..draft import Draft, Reader
from ..expressions import javascript
from ..expressions.compiler import Step, in_turn
from ..expressions.names import Code
from ..expressions.syntax import parse_expression
from ..problems import Problems, Unreadable, hint, quote
from ..text import as_name, check_lookalikes, decode, tidy
from . import statecharts
from .statecharts import Part, Transition, announce_done, event_with

_NAMESPACES = ("http://www.w3.org/2005/07/scxml", "")
_PROCESSORS = ("http://www.w3.org/TR/scxml/#SCXMLEventProcessor", "scxml")
_STATES = ("state", "parallel", "final", "history")
_CONTENT = ("raise", "send", "cancel", "log", "if")
_IN_STATE = ("onentry", "onexit", "transition", "state", "parallel", "history")

# Each element's attributes, and its children.
_GRAMMAR: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "scxml": (("initial", "name", "version", "datamodel", "binding"), _STATES[:3]),
    "state": (("id", "initial"), (*_IN_STATE, "initial", "final")),
    "parallel": (("id",), _IN_STATE),
    "final": (("id",), ("onentry", "onexit", "donedata")),
    "history": (("id", "type"), ("transition",)),
    "initial": ((), ("transition",)),
    "transition": (("event", "cond", "target", "type"), _CONTENT),
    "onentry": ((), _CONTENT),
    "onexit": ((), _CONTENT),
    "donedata": ((), ("param",)),
    "param": (("name", "expr"), ()),
    "raise": (("event",), ()),
    "send": (("event", "eventexpr", "target", "type", "id", "delay", "delayexpr"), ("param",)),
    "cancel": (("sendid", "sendidexpr"), ()),
    "log": (("label", "expr"), ()),
    "if": (("cond",), (*_CONTENT, "elseif", "else")),
    "elseif": (("cond",), ()),
    "else": ((), ()),
}
_NEED_SCRIPTING = (
    *("script", "datamodel", "data", "assign", "foreach", "content"),
    *("namelist", "location", "idlocation", "targetexpr", "typeexpr"),
)


def read(raw: bytes, encoding: str | None, draft: Draft) -> None:
    root = read_xml(raw, encoding, draft.problems)
    if root.tag != "scxml" or root.namespace not in _NAMESPACES:
        raise Unreadable(root.line, f'the root is not SCXML. Use <scxml xmlns="{_NAMESPACES[0]}">.')
    _Reader(draft).document(root)


class _Reader(Reader):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.as_text: Callable[[object], str] = str
        self.parts: list[Part] = []
        self.transitions: list[Transition] = []

    def prune(self, element: Element) -> None:
        """Note and remove whatever cannot be honored, so that the rest can still be read."""
        attributes, children = _GRAMMAR[element.tag]
        for name in element.attributes:
            if name not in attributes:
                self.refuse(element, f"the attribute {name} of <{element.tag}>", name, attributes)
        if element.has_text:
            self.error(element, f"<{element.tag}> has text in it. Remove it.")
        kept = []
        for child in element.children:
            if child.namespace not in _NAMESPACES:
                # Editors keep their layout in foreign elements. Among actions, one is an action.
                if "raise" in children and child.tag.lower() not in ("editorinfo", "layout"):
                    self.refuse(child, f"the custom action <{child.tag}>", child.tag, children)
            elif child.tag in children:
                self.prune(child)
                kept.append(child)
            elif child.tag != "datamodel" or child.children:
                self.refuse(child, f"<{child.tag}> in <{element.tag}>", child.tag, children)
        element.children = kept

    def refuse(self, element: Element, what: str, name: str, allowed: tuple[str, ...]) -> None:
        if name in _NEED_SCRIPTING:
            fix = "It needs a scripting data model. Remove it, and keep data and logic in Python."
        elif name == "invoke":
            fix = "Remove it, and start the work from Python with me.start_task."
        else:
            fix = hint(name, allowed) if allowed else "Remove it."
        self.error(element, f"{what} is not supported. {fix}")

    def document(self, root: Element) -> None:
        draft, model = self.draft, root.attributes.get("datamodel", "null")
        if model not in ("null", "ecmascript", "python"):
            text = f"the data model {quote(model)} is not supported. Use datamodel='null'."
            self.error(root, text)
        if model == "ecmascript":
            draft.language, self.as_text = javascript.expression, javascript.as_text
        self.prune(root)
        draft.close_data()
        draft.name = tidy(root.attributes.get("name", "")) or draft.name
        draft.initial, draft.initial_place = _words(root, "initial"), self.place(root)
        for child in root.children:
            self.state(child, None)
        statecharts.declare(draft, self.parts, self.transitions)

    def state(self, element: Element, parent: Part | None) -> None:
        place, key = self.place(element), f"({element.tag} {len(self.parts) + 1})"
        limits.check(len(self.parts), limits.STATES, "states")
        kind: Any = element.tag
        with self.problems.at(place):
            if kind == "history":
                kind = "shallow"
                kind = _one_of(element, "type", ("shallow", "deep"))
            key = as_name(element.attributes.get("id", key))
        part = Part(key, place, kind, parent, f"done.state.{key}")
        part.initial = _words(element, "initial")
        self.parts.append(part)
        if part.is_history:
            with self.problems.at(place):
                self.default(element, part)
            return
        for child in element.children:
            with self.at(child):
                if child.tag in _STATES:
                    self.state(child, part)
                elif child.tag == "initial":
                    self.default(child, part)
                elif child.tag == "transition":
                    self.transition(child, part)
                elif child.tag == "donedata":
                    part.output = self.parameters(child)
                else:
                    (part.enter if child.tag == "onentry" else part.exit).extend(self.block(child))
        if kind == "final" and parent is not None:
            part.enter.append(Step(lambda me, dt: announce_done(me, part)))
        elif part.output:
            part.exit.append(Step(lambda me, dt: me.emit(event_with(me, "done", part.output))))

    def default(self, element: Element, part: Part) -> None:
        if element.tag == "history" and not element.children:
            return
        if part.initial:
            raise ChartError(f"{quote(part.key)} names its initial state twice. Keep one.")
        match element.children:
            case [only] if _words(only, "target") and not {"event", "cond"} & {*only.attributes}:
                part.initial, part.by_default = _words(only, "target"), self.block(only)
            case _:
                raise ChartError(
                    f"<{element.tag}> needs one <transition> with a target, and no event or cond."
                )

    def transition(self, element: Element, source: Part) -> None:
        limits.check_rows(len(self.transitions))
        targets, when = _words(element, "target"), None
        if "cond" in element.attributes:
            when = self.expression(element, "cond", "condition")
        internal = _one_of(element, "type", ("external", "internal")) == "internal"
        self.transitions.append(
            Transition(
                self.place(element),
                source,
                _words(element, "event"),
                when,
                targets,
                self.block(element),
                # By default the engine acts as SCXML's `internal`, which a <parallel> cannot have.
                None if internal and source.kind == "state" else True,
            )
        )

    def expression(self, element: Element, attribute: str, role: Any = "value") -> Step:
        return self.draft.step(self.place(element), _required(element, attribute), role)

    def parameters(self, element: Element) -> dict[str, Code]:
        return {_required(p, "name"): self.expression(p, "expr").code for p in element.children}

    def block(self, element: Element) -> list[Step]:
        steps = []
        for child in element.children:
            with self.at(child):
                steps.append(self.action(child))
        return steps

    def action(self, element: Element) -> Step:
        if element.tag == "raise":
            event = _required(element, "event")
            return Step(lambda me, dt: primitives.raise_any(me, event), f"raise {event}")
        if element.tag == "cancel":
            label = _literal(element, "sendid") or _required(element, "sendid")
            return Step(lambda me, dt: primitives.cancel_all(me, label), f"cancel {label}")
        return {"log": self.log, "send": self.send, "if": self.branches}[element.tag](element)

    def log(self, element: Element) -> Step:
        label = element.attributes.get("label", "")
        if not element.attributes.get("expr", "").strip():
            return Step(lambda me, dt: me.emit(label), "log")
        value, as_text = self.expression(element, "expr").code, self.as_text
        if label:
            return Step(lambda me, dt: me.emit(f"{label}: {as_text(value(me, dt))}"), "log")
        return Step(lambda me, dt: me.emit(value(me, dt)), "log")

    def send(self, element: Element) -> Step:
        name = _literal(element, "event") or _required(element, "event")
        label, fields = element.attributes.get("id"), self.parameters(element)
        _one_of(element, "type", _PROCESSORS)
        internal = _one_of(element, "target", ("", "#_internal")) == "#_internal"
        written, delay = _literal(element, "delay"), 0.0
        if written:
            seconds = quantities.duration(written)
            if seconds is None or (seconds and not written[-1].isalpha()):
                raise ChartError(f"the delay {quote(written)} needs a unit. Write 2s or 500ms.")
            if internal:
                raise ChartError("a <send> to #_internal cannot have a delay. Remove one of them.")
            delay = seconds

        def run(me: Context[Any], dt: None) -> None:
            event = event_with(me, name, fields)
            if internal:
                primitives.raise_any(me, event)
            elif delay:
                primitives.send_later(me, event, delay, label)
            else:
                primitives.send_to_self(me, event)

        return Step(run, f"send {name} in {written}" if delay else f"send {name}")

    def branches(self, element: Element) -> Step:
        first = self.expression(element, "cond", "condition")
        conditions: list[Code | None] = [first.code]
        bodies: list[list[Code]] = [[]]
        for child in element.children:
            with self.at(child):
                if child.tag not in ("elseif", "else"):
                    bodies[-1].append(self.action(child).code)
                    continue
                if conditions[-1] is None:
                    raise ChartError(f"<{child.tag}> comes after <else>. Put <else> last.")
                test = self.expression(child, "cond", "condition") if child.tag != "else" else None
                conditions.append(test.code if test else None)
                bodies.append([])
        options = list(zip(conditions, map(in_turn, bodies), strict=True))

        def run(me: Context[Any], dt: None) -> None:
            for holds, body in options:
                if holds is None or holds(me, dt):
                    body(me, dt)
                    break

        return Step(run, f"if {first.caption} ...")


def _words(element: Element, attribute: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tidy(element.attributes.get(attribute, "")).split()))


def _required(element: Element, attribute: str) -> str:
    if value := tidy(element.attributes.get(attribute, "")):
        return value
    raise ChartError(f"<{element.tag}> has no {attribute}. Add it.")


def _one_of(element: Element, attribute: str, allowed: tuple[str, ...]) -> str:
    """The attribute's value, which defaults to `allowed[0]`."""
    value = element.attributes.get(attribute, allowed[0]).strip()
    if value not in allowed:
        raise ChartError(
            f"{attribute}={quote(value)} on <{element.tag}> is not supported. "
            f"Leave it out, or use {allowed[1]!r}."
        )
    return value


def _literal(element: Element, attribute: str) -> str:
    """The attribute, or the string in its `expr` twin; empty if there is neither."""
    computed = element.attributes.get(f"{attribute}expr")
    if computed is None:
        return tidy(element.attributes.get(attribute, ""))
    match parse_expression(computed):
        case ast.Constant(str() as value) if attribute not in element.attributes:
            return value
    raise ChartError(
        f"{attribute}expr={quote(computed)} is not supported. Use {attribute} alone, with a value."
    )


# XML as a tree of elements that know their line. A document type is never read.


@attrs.define
class Element:
    namespace: str
    tag: str
    attributes: dict[str, str]  # only the attributes without a namespace
    line: int
    children: list[Element] = attrs.Factory(list)
    has_text: bool = False


def read_xml(raw: bytes, encoding: str | None, problems: Problems) -> Element:
    text = decode(raw, encoding or _declared_code_page(raw))
    document = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(document))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    open_elements = [Element("", "", {}, 0)]
    count = limits.Tally(limits.VALUES, "XML elements and attributes")

    def start(name: str, attributes: dict[str, str]) -> None:
        count.add(1 + len(attributes))
        limits.check_nesting(len(open_elements))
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
        check_lookalikes(text, parser.ErrorLineNumber + skipped, problems)
        raise Unreadable(
            parser.ErrorLineNumber + skipped,
            f"not valid XML: {expat.ErrorString(parser.ErrorCode)}. "
            "Close every tag, and write < as &lt; and & as &amp;.",
        ) from None
    return open_elements[0].children[0]


def _declared_code_page(raw: bytes) -> str | None:
    """The encoding in the XML declaration. Expat itself cannot decode Shift JIS and its like."""
    declared = re.match(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""", raw)
    # An editor that saves the file as UTF-8 leaves its old declaration.
    is_utf_8 = raw.decode(errors="ignore").encode() == raw
    return declared[1].decode() if declared and not is_utf_8 else None
