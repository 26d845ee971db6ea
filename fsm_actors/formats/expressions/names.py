"""What the names in a file stand for: fields of the data, or what the caller bound."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, TypeAlias

import attrs

from ...chart.annotations import check_function, signature_of
from ...chart.events import Attack, Damage, Death, Pattern, Signal, is_event_class
from ...errors import ChartError
from ...kernel.context import Context
from ..problems import hint, quote

# Compiled code. It is called with `me` and, in `update`, with `dt`.
Code: TypeAlias = Callable[[Context[Any], Any], Any]

BUILT_IN_EVENTS = {cls.__name__: cls for cls in (Attack, Damage, Death)}


class Unset(Exception):
    """In a rehearsal, an expression used a name that has no value yet."""


@attrs.define
class Rehearsal:
    """Stands in for the caller's bindings, so that a chart can be checked or played alone."""

    unbound: dict[str, str] = attrs.Factory(dict)  # what each name is used as
    of_world: set[str] = attrs.Factory(set)  # the unbound names that a world would provide
    values: dict[str, object] = attrs.Factory(dict)  # what the user has set in `play`
    skipped: list[str] = attrs.Factory(list)  # the actions that would have run

    def value_of(self, name: str) -> object:
        if name not in self.values:
            raise Unset(name)
        return self.values[name]


@attrs.define
class Names:
    bound: Mapping[str, Any]
    rehearsal: Rehearsal | None
    fields: dict[str, object] = attrs.Factory(dict)  # with their starting values, if known
    all_fields_known: bool = False

    def has(self, name: str) -> bool:
        return name in self.fields or name in self.bound

    def stand_in(self, name: str, role: str) -> Rehearsal:
        """Notes an unbound name in the rehearsal. Without one, raises `ChartError`."""
        if self.rehearsal is None:
            known = [*self.bound, *(self.fields if role in ("condition", "value") else ())]
            raise ChartError(
                f"the {role} {quote(name)} is not bound. {hint(name, known) + ' ' if known else ''}"
                f"To bind it, pass bind={{{quote(name)}: ...}} to load_chart."
            )
        self.rehearsal.unbound.setdefault(name, role)
        return self.rehearsal

    def unseen_fields(self) -> str:
        """A sentence for an error about a field, if the file is read without its program."""
        if self.rehearsal is None:
            return ""
        return " If the program passes a data_class, give this command its chart: file.py:name."

    def use(
        self, name: str, role: str, on_event: bool, options: Mapping[str, Any] | None = None
    ) -> Code:
        """Code for a name on its own: it calls the bound function, or gives the bound value."""
        if name not in self.bound:
            rehearsal = self.stand_in(name, role)
            if role == "action":
                return lambda me, dt: rehearsal.skipped.append(name)
            if role == "condition":
                return lambda me, dt: rehearsal.values.get(name, False)
            return lambda me, dt: rehearsal.value_of(name)
        function, keywords = self.bound[name], options or {}
        if role != "action" and (not callable(function) or isinstance(function, type)):
            return lambda me, dt: function
        takes_event = accepts(function, 2, keywords) and (
            on_event or not accepts(function, 1, keywords)
        )
        if not keywords:
            check_function(function, quote(name), ("me", "event") if takes_event else ("me",))
        elif not (takes_event or accepts(function, 1, keywords)) or is_async(function):
            raise ChartError(
                f"{quote(name)} is given parameters. "
                f"Bind a plain function that takes (me, {', '.join(keywords)})."
            )
        if takes_event:
            return lambda me, dt: function(me, me.event if dt is None else dt, **keywords)
        return lambda me, dt: function(me, **keywords)

    def pattern(self, name: str) -> Pattern:
        """What `on` is to match for that event name."""
        bound = self.bound.get(name)
        if isinstance(bound, Enum) or (isinstance(bound, type) and is_event_class(bound)):
            return bound
        return name

    def event_names(self) -> list[str]:
        return [*BUILT_IN_EVENTS, *(name for name in self.bound if self.pattern(name) is not name)]

    def event(self, name: object, fields: Mapping[str, object]) -> object:
        """An event of the class of that name, if there is one; else a string or a `Signal`."""
        if not isinstance(name, str):
            return name
        kind = self.pattern(name)
        if kind is name:
            kind = BUILT_IN_EVENTS.get(name, name)
            if isinstance(kind, type) and not fields.keys() <= attrs.fields_dict(kind).keys():
                kind = name
        if isinstance(kind, type):
            return kind(**fields)
        return Signal(name, fields) if fields else kind


def is_async(function: object) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def takes_field(make: Callable[..., Any] | None, field: str) -> bool:
    """Whether a data class, or another factory of data, has that parameter."""
    return make is not None and accepts(make, 0, {field: None}, partly=True)


def accepts(
    function: Any, positional: int, keywords: Mapping[str, object], partly: bool = False
) -> bool:
    try:
        signature = signature_of(function)
        (signature.bind_partial if partly else signature.bind)(*range(positional), **keywords)
    except TypeError:
        return False
    except ValueError:  # Some built-ins publish no signature.
        pass
    return True
