"""XState's actions, guards, delays and invoked actors, as steps."""

from __future__ import annotations

import ast
import contextlib
import copy
import difflib
import re
from collections.abc import Collection
from typing import Any

from ...chart.events import Signal
from ...errors import ChartError, check_number
from ...kernel import primitives
from ...kernel.context import Context
from .. import quantities
from ..draft import Draft, Reader
from ..expressions.compiler import OF_ME, Expression, Role, Step
from ..expressions.names import Code, Unset, accepts, is_async
from ..expressions.operations import FUNCTIONS, write
from ..expressions.syntax import parse_statements
from ..problems import hint, quote
from ..text import tidy
from .documents import Value

# Keys for Stately's editor and for TypeScript. They do not change behavior.
METADATA = ("description", "meta", "tags", "$schema", "version", "types", "schemas")
_OF_VERSION_4 = {
    "cond": "Write `guard`.",
    "internal": "Write `reenter`, with the opposite value.",
    "in": "Write a guard: in_state('name').",
    "activities": "Write `invoke`.",
    "data": "Write `output` or `input`.",
}
# XState 5 acts on these keys or refuses them, so they are errors. It ignores other unknown keys.
_REFUSED = ("cond", "onSnapshot", "route")
_BUILT_IN_KEYS = {
    "xstate.raise": ("event", "delay", "id"),
    "xstate.emit": ("event",),
    "xstate.cancel": ("sendId", "id"),
    "xstate.log": ("value", "message", "label"),
}


class Logic(Reader):
    def keys(self, value: Value, what: str, allowed: Collection[str]) -> dict[str, Value]:
        found = {}
        with self.at(value):
            for key, entry in value.entries(what).items():
                if key in allowed and entry.content is not None:
                    found[key] = entry
                elif key not in (*allowed, *METADATA):
                    self.unknown_key(entry, key, what, allowed)
        return found

    def unknown_key(self, entry: Value, key: str, what: str, allowed: Collection[str]) -> None:
        fix = hint(key, allowed)
        if key in _OF_VERSION_4:
            fix = f"It is from XState 4. {_OF_VERSION_4[key]}"
        is_slip = key not in _OF_VERSION_4 and difflib.get_close_matches(key[:80], allowed, 1, 0.8)
        if key in _REFUSED or is_slip:
            self.error(entry, f"{quote(key)} on {what} is not supported. {fix}")
        else:
            self.ignore(entry, f"{quote(key)} on {what}", fix)

    def ignore(self, value: Value, what: str, fix: str = "Remove it.") -> None:
        self.problems.warn(self.place(value), f"{what} has no effect, as in XState 5. {fix}")

    def constant(self, value: Value) -> Any:
        """The plain value, with each piece of JavaScript replaced by what is bound to its text."""
        for inner in value.walk():
            if _is_code(code := inner.content):
                self.check_bound(str(code), "value", inner)
        return self._with_bound(value.plain())

    def _with_bound(self, plain: Any) -> Any:
        if isinstance(plain, dict):
            return {key: self._with_bound(part) for key, part in plain.items()}
        if isinstance(plain, list):
            return list(map(self._with_bound, plain))
        if _is_code(plain) and callable(plain := self.draft.names.bound.get(plain, plain)):
            raise ChartError("JavaScript in a value is bound to a function. Bind it to a value.")
        return plain

    def actions(self, value: Value | None, on_event: bool = False) -> list[Step]:
        steps = []
        for item in value.items() if value else ():
            with self.at(item):
                name = type_of(item, "an action")
                if not name:
                    self.ignore(item, "an action with an empty name", "Name it.")
                else:
                    own = None if name in self.draft.names.bound else self.built_in(name, item)
                    steps.append(own or self.named(name, item, "action", on_event))
        return steps

    def named(self, name: str, value: Value, role: Any, on_event: bool) -> Step:
        names, options = self.draft.names, {}
        if isinstance(value.content, dict):
            # XState's own actions have their arguments beside `type`.
            own = [key for key in value.content if key not in METADATA and name[:7] == "xstate."]
            given = self.keys(value, f"the {role} {quote(name)}", ("type", "params", *own))
            options = {key: self.constant(entry) for key, entry in given.items() if key != "type"}
            if isinstance(options.get("params"), dict):
                options |= options.pop("params")
            # Frozen, because every machine is handed the same objects.
            options = dict(Signal(name, options).fields)
        if not options and is_expression(name, role, self.place(value), self.draft):
            return self.draft.step(self.place(value), name, role)
        self.check_bound(name, role, value)
        shown = ", ".join(f"{key}={value!r}" for key, value in options.items())
        return Step(names.use(name, role, on_event, options), f"{name}({shown})" if shown else name)

    def check_bound(self, name: str, role: str, value: Value) -> None:
        """Reports unbound JavaScript and `xstate.` names, which their author may expect to run."""
        if name in self.draft.names.bound:
            return
        if _is_code(name):
            text = f"the JavaScript {quote(name)} cannot run. Bind that text, or replace it."
        elif name.startswith("xstate."):
            text = f"the {role} {quote(name)} is not supported in this form. Bind it to a function."
        else:
            return
        if self.draft.names.rehearsal is None:
            raise ChartError(text)
        self.problems.warn(self.place(value), text)

    def built_in(self, name: str, value: Value) -> Step | None:
        """One of XState's own actions. None if it is not, or if it lacks what it needs to run."""
        if (assignment := assigned_by(value)) is not None:
            self.keys(value, name, ("type", "assignment", "params"))
            return self.assign(assignment)
        given = dict(value.content) if isinstance(value.content, dict) else {}
        params = given.pop("params").content if "params" in given else None
        if name not in _BUILT_IN_KEYS or not isinstance(params, dict | None):
            return None
        given = {
            k: v for k, v in [*given.items(), *(params or {}).items()] if v.content is not None
        }
        needed = (
            given.get("sendId", given.get("id")) if name == "xstate.cancel" else given.get("event")
        )
        if needed is None and name != "xstate.log":
            return None
        entries = self.keys(Value(given, value.line), name, ("type", *_BUILT_IN_KEYS[name]))
        if needed is None or name == "xstate.log":
            said = [
                self.constant(entries[k]) for k in ("label", "value", "message") if k in entries
            ]
            return Step(lambda me, dt: me.emit(": ".join(map(str, said))), "log")
        fields = self.constant(needed)
        if name == "xstate.cancel":
            cancelled = needed.name()
            return Step(lambda me, dt: primitives.cancel_all(me, cancelled), f"cancel {cancelled}")
        kind = type_of(needed, "an event")
        fields = fields if isinstance(fields, dict) else {}
        fields.pop("type", None)
        event = Signal(kind, fields) if fields else kind
        if name == "xstate.emit":
            return Step(lambda me, dt: me.emit(event), f"emit {kind}")
        if "delay" not in entries:
            return Step(lambda me, dt: primitives.raise_any(me, event), f"raise {kind}")
        label = entries["id"].name() if "id" in entries else None
        send, wait = self.later(event, tidy(entries["delay"].text()), label, entries["delay"])
        return Step(send, f"raise {kind} in {wait}")

    def assign(self, assignment: dict[str, Value]) -> Step:
        values = {field: self.constant(value) for field, value in assignment.items()}

        def run(me: Context[Any], dt: None) -> None:
            for field, value in values.items():
                write(me.data, field, copy.deepcopy(value))

        return Step(run, f"assign {', '.join(values)}")

    def later(self, event: object, delay: str, label: str | None, value: Value) -> tuple[Code, str]:
        """Code that sends `event` after `delay` (milliseconds or a name), and the delay as text."""
        draft, place = self.draft, self.place(value)
        fixed = None if delay in draft.names.bound else _seconds(delay)
        if fixed is not None:
            return lambda me, dt: primitives.send_later(me, event, fixed, label), f"{fixed:g}s"
        if is_expression(delay, "value", place, draft):
            milliseconds = draft.step(place, delay, "value").code
        else:
            self.check_bound(delay, "delay", value)
            milliseconds = draft.names.use(delay, "delay", False)

        def send(me: Context[Any], dt: None) -> None:
            with contextlib.suppress(Unset):
                wait = check_number(milliseconds(me, dt), f"The delay {delay!r}", error=ChartError)
                primitives.send_later(me, event, wait / 1000, label)

        return send, delay

    def invocation(self, name: str, entries: dict[str, Value], actor: str) -> Step:
        names = self.draft.names
        self.check_bound(name, "actor", entries["src"])
        arguments = [self.constant(entries["input"])] if "input" in entries else []
        if name not in names.bound:
            skipped = names.stand_in(name, "actor").skipped
            return Step(lambda me, dt: skipped.append(f"invoke {name}"), f"invoke {name}")
        function = names.bound[name]
        if arguments == [{}] and accepts(function, 0, {}):
            arguments = []  # the editor writes an empty input where none was given
        if not is_async(function) or not accepts(function, len(arguments), {}):
            takes = "its input" if arguments else "no arguments"
            raise ChartError(
                f"{quote(name)} is invoked. Bind an async function that takes {takes}."
            )

        async def work() -> Signal:
            try:
                output = await function(*copy.deepcopy(arguments))
            except Exception as error:
                if "onError" not in entries:
                    raise
                reason = f"{type(error).__name__}: {error}"
                return Signal(f"xstate.error.actor.{actor}", {"error": reason})
            return Signal(f"xstate.done.actor.{actor}", {"output": output})

        return Step(lambda me, dt: me.start_task(work), f"invoke {name}")


def _is_code(content: object) -> bool:
    """Whether it is JavaScript, which the editor writes as `{{...}}`."""
    return isinstance(content, str) and content.startswith("{{") and content.endswith("}}")


def assigned_by(action: Value) -> dict[str, Value] | None:
    """The fields that an `xstate.assign` sets. None for any other action."""
    if not isinstance(action.content, dict) or "type" not in action.content:
        return None
    given = action.content.get("assignment") or action.content.get("params")
    if given and isinstance(given.content, dict):
        given = given.content.get("assignment", given)
    is_assign = action.content["type"].content == "xstate.assign"
    return given.content if is_assign and given and isinstance(given.content, dict) else None


def _seconds(delay: str) -> float | None:
    """A delay in milliseconds, as seconds. None for a name, such as `2 ticks`."""
    if re.fullmatch(r"-\d+(\.\d+)?", delay):
        return 0
    try:
        return quantities.duration(delay, unit="ms")
    except ChartError:
        return None


def type_of(value: Value, what: str) -> str:
    named = value.content.get("type") if isinstance(value.content, dict) else value
    if named is None:
        raise ChartError(f"{what} has no type. Give it one.")
    return tidy(named.text())


# To XState every guard and action is a name, and its editor allows any words in one.


_LOGIC = (
    ast.Module,
    ast.Expr,
    ast.Name,
    ast.Load,
    ast.BoolOp,
    ast.boolop,
    ast.UnaryOp,
    ast.unaryop,
)


def is_expression(text: str, role: Role, place: str, draft: Draft) -> bool:
    """Whether `text` computes with the context, the event or what is bound, and nothing unknown."""
    names = draft.names
    if text in names.bound:
        return False
    try:
        nodes = [node for statement in parse_statements(text) for node in ast.walk(statement)]
    except ChartError:
        return False
    expression = Expression(text, names, "hook")
    calls = {node.func for node in nodes if isinstance(node, ast.Call)}
    used = [node for node in nodes if isinstance(node, ast.Name)]
    words = {node.id for node in used}
    if not used or (role == "action" and text in words):
        return False
    if not all(expression.knows(n.id) or (n in calls and n.id in FUNCTIONS) for n in used):
        return False
    has_data = any(word in names.fields or word in names.bound for word in words)
    only_words = all(isinstance(node, _LOGIC) for node in nodes)
    if not has_data and only_words and words & {*OF_ME, "event"}:
        return False  # such as `finished` and `not now`
    try:
        expression.compile(role)
    except ChartError as error:
        if has_data:
            text = f"{quote(text)} is taken for a name. As an expression: {error}"
            draft.problems.warn(place, text, explains_errors=True)
        return False
    if not (has_data or words & {"event", "in_state", "In"}):
        text = f"{quote(text)} is computed, though it uses no context. If it is a name, bind it."
        draft.problems.warn(place, text)
    return True
