"""XState's actions, guards, delays and invoked actors, as steps."""

from __future__ import annotations

import ast
import contextlib
import copy
from collections.abc import Collection
from typing import Any

from ...chart.events import Signal
from ...errors import ChartError, check_number
from ...machine import primitives
from ...machine.context import Context
from .. import quantities
from ..expressions.compiler import Expression
from ..expressions.names import Code, Unset, accepts, is_async
from ..expressions.operations import FUNCTIONS, write
from ..expressions.syntax import parse_statements
from ..problems import hint, quote
from .documents import DocumentReader, Value
from .statecharts import Step

# What the editor and the type checker keep for themselves. None of it changes behavior.
METADATA = ("description", "meta", "tags", "$schema", "version", "types", "schemas")
_OF_VERSION_4 = {
    "cond": "Write `guard`.",
    "internal": "Write `reenter`, with the opposite value.",
    "in": "Write a guard: in_state('name').",
    "activities": "Write `invoke`.",
    "data": "Write `output` or `input`.",
}
_BUILT_IN_KEYS = {
    "xstate.raise": ("event", "delay", "id"),
    "xstate.emit": ("event",),
    "xstate.cancel": ("sendId", "id"),
    "xstate.log": ("value", "message", "label"),
}


class Logic(DocumentReader):
    def keys(self, value: Value, what: str, allowed: Collection[str]) -> dict[str, Value]:
        found = {}
        with self.at(value):
            for key, entry in value.entries(what).items():
                if key in allowed and entry.content is not None:
                    found[key] = entry
                elif key not in (*allowed, *METADATA):
                    fix = hint(key, allowed)
                    if key in _OF_VERSION_4:
                        fix = f"It is from XState 4. {_OF_VERSION_4[key]}"
                    self.problems.add(
                        self.place(entry), f"{quote(key)} on {what} is not supported. {fix}"
                    )
        return found

    def actions(self, value: Value | None, on_event: bool = False) -> list[Step]:
        steps = []
        for item in value.items() if value else ():
            with self.at(item):
                name = _type_of(item, "an action")
                if name.startswith("xstate.") and name not in self.draft.names.bound:
                    steps.append(self.built_in(name, item))
                else:
                    steps.append(self.named(name, item, "action", on_event))
        return steps

    def guard(self, value: Value, on_event: bool) -> Step:
        name = _type_of(value, "a guard")
        if name.startswith("xstate.") and name not in self.draft.names.bound:
            raise ChartError(
                f"the guard {quote(name)} is not supported. Name a guard, and bind it."
            )
        return self.named(name, value, "condition", on_event)

    def named(self, name: str, value: Value, role: Any, on_event: bool) -> Step:
        names, options = self.draft.names, None
        if isinstance(value.content, dict):
            given = self.keys(value, f"the {role} {quote(name)}", ("type", "params"))
            if "params" in given:
                params = constant(given["params"])
                # Frozen, because every machine is handed the same objects.
                options = params if isinstance(params, dict) else {"params": params}
                options = dict(Signal(name, options).fields)
        if not options and name not in names.bound and self.is_expression(name, role):
            return Step(self.draft.code(self.place(value), name, role, "hook"), name)
        shown = ", ".join(f"{key}={value!r}" for key, value in (options or {}).items())
        return Step(names.use(name, role, on_event, options), f"{name}({shown})" if shown else name)

    def is_expression(self, text: str, role: str) -> bool:
        """The editor allows any words as a name, so only what uses known names is not one."""
        try:
            statements = parse_statements(text)
        except ChartError:
            return False
        used = [n.id for s in statements for n in ast.walk(s) if isinstance(n, ast.Name)]
        knows = Expression(text, self.draft.names, "hook").knows
        if role == "action" and text in used:
            return False
        return bool(used) and all(knows(n) or (n in FUNCTIONS and n != text) for n in used)

    def built_in(self, name: str, value: Value) -> Step:
        given = value.content if isinstance(value.content, dict) else {}
        if name == "xstate.assign":
            return self.assign(self.keys(value, name, ("type", "assignment", "params")))
        if name not in _BUILT_IN_KEYS:
            raise ChartError(f"the action {quote(name)} is not supported. Bind it to a function.")
        allowed = _BUILT_IN_KEYS[name]
        entries = self.keys(value, name, ("type", "params", *allowed))
        if "params" in given:
            entries |= self.keys(given["params"], name, allowed)
        if name == "xstate.log":
            said = [constant(entries[k]) for k in ("label", "value", "message") if k in entries]
            return Step(lambda me, dt: me.emit(": ".join(map(str, said))), "log")
        needed = entries.get(allowed[0]) or (entries.get("id") if name == "xstate.cancel" else None)
        if needed is None:
            raise ChartError(f"{name} has no {allowed[0]}. Add it.")
        if name == "xstate.cancel":
            cancelled = needed.name()
            return Step(lambda me, dt: primitives.cancel_all(me, cancelled), f"cancel {cancelled}")
        kind = _type_of(needed, "an event")
        fields = constant(needed) if isinstance(needed.content, dict) else {}
        fields.pop("type", None)
        event = Signal(kind, fields) if fields else kind
        if name == "xstate.emit":
            return Step(lambda me, dt: me.emit(event), f"emit {kind}")
        if "delay" not in entries:
            return Step(lambda me, dt: me.raise_event(event), f"raise {kind}")
        label = entries["id"].name() if "id" in entries else None
        send, wait = self.later(event, entries["delay"].name(), label)
        return Step(send, f"raise {kind} in {wait}")

    def assign(self, entries: dict[str, Value]) -> Step:
        given = entries.get("assignment") or entries.get("params")
        if given is None or not isinstance(values := constant(given), dict):
            raise ChartError("xstate.assign has no values. Give it an `assignment`.")
        values = values.get("assignment", values)
        if not isinstance(values, dict):
            raise ChartError("the assignment of xstate.assign is not a mapping. Name its fields.")
        for field in values:
            if field not in self.draft.names.fields:
                raise ChartError(f"xstate.assign sets {quote(field)}. Add it to `context`.")

        def run(me: Context[Any], dt: None) -> None:
            for field, value in values.items():
                write(me.data, field, copy.deepcopy(value))

        return Step(run, f"assign {', '.join(values)}")

    def later(self, event: object, delay: str, label: str | None) -> tuple[Code, str]:
        """Code that sends `event` after `delay`, in milliseconds or by name; and that in words."""
        names = self.draft.names
        fixed = None if delay in names.bound else quantities.duration(delay, unit="ms")
        if fixed is not None:
            return lambda me, dt: primitives.send_later(me, event, fixed, label), f"{fixed:g}s"
        milliseconds = names.use(_without_code(delay), "delay", False)

        def send(me: Context[Any], dt: None) -> None:
            with contextlib.suppress(Unset):
                wait = check_number(milliseconds(me, dt), f"The delay {delay!r}", error=ChartError)
                primitives.send_later(me, event, wait / 1000, label)

        return send, delay

    def invocation(self, entries: dict[str, Value], actor: str) -> Step:
        if "src" not in entries:
            raise ChartError("an invoke has no src. Name one, and bind it to an async function.")
        name, names = _without_code(entries["src"].name()), self.draft.names
        arguments = [constant(entries["input"])] if "input" in entries else []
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


def constant(value: Value) -> Any:
    """The value as it stands, if there is no JavaScript in it."""
    if isinstance(value.content, str):
        _without_code(value.content)
    plain = value.plain()
    content = value.content
    if isinstance(content, dict | list):
        for inner in content.values() if isinstance(content, dict) else content:
            constant(inner)
    return plain


def _without_code(text: str) -> str:
    if text.startswith("{{") and text.endswith("}}"):
        raise ChartError(f"the JavaScript {quote(text)} cannot run. Use a name, and bind it.")
    return text


def _type_of(value: Value, what: str) -> str:
    named = value.content.get("type") if isinstance(value.content, dict) else value
    if named is None:
        raise ChartError(f"{what} has no type. Give it one.")
    return _without_code(named.name())
