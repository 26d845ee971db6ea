"""What every reader fills in: states, rows and data with their places, until it is a `Chart`."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import attrs

from ..chart.annotations import annotations_of, field_names
from ..chart.chart import Chart, chart_from
from ..chart.compiler import find_problems
from ..chart.declarations import (
    ANY,
    MAX_POSTPONED,
    PREVIOUS,
    RESUME,
    Definition,
    Marker,
    Outcome,
    RowDeclaration,
    StateDeclaration,
    as_public,
)
from ..chart.events import Key
from ..chart.including import include, prefixed
from ..chart.keys import KeyMap
from ..chart.state import State, check_behavior
from ..errors import ChartError
from ..kernel.context import Context
from . import limits
from .expressions.compiler import Expression, Role, Setting, Step, as_function, in_turn
from .expressions.names import Code, Names, takes_field
from .problems import Problems, hint, quote

_TARGETS = {"PREVIOUS": PREVIOUS, "RESUME": RESUME}


class Scripted(State[Any]):
    """The base of behaviors from files. The code is on the class, so instances hold no state."""

    __slots__ = ()
    captions: tuple[str, ...] = ()


def scripted(hooks: Mapping[str, Sequence[Step]]) -> type[Scripted] | None:
    """A behavior with those steps for `enter`, `exit` and so on. None if there are no steps."""

    def method(code: Code) -> Callable[..., None]:
        def hook(self: Scripted, me: Context[Any], dt: float | None = None) -> None:
            code(me, dt)

        return hook

    methods = {
        name: method(in_turn([s.code for s in hooks[name]])) for name in hooks if hooks[name]
    }
    captions = (f"{name} / {s.caption}" for name in hooks for s in hooks[name] if s.caption)
    members = {"__slots__": (), "captions": tuple(captions), **methods}
    return type("Scripted", (Scripted,), members) if methods else None


@attrs.frozen
class Includable:
    """A chart that is ready to be nested in a draft."""

    definition: Definition
    size: int = 0  # in rows, as the limit counts them
    mentions: tuple[tuple[str, str], ...] = ()  # (place, key) of each `in_state` of a host's state


class Draft:
    """A chart that is being read. Add its fields first: they decide what names in code mean."""

    def __init__(
        self, name: str, problems: Problems, names: Names, data_class: type | None
    ) -> None:
        self.name = name
        self.problems = problems
        self.names = names
        self.states: dict[str, StateDeclaration] = {}
        self.initial: tuple[str, ...] = ()
        self.initial_place = problems.file
        self.language: Callable[[str, Names, Setting], Expression] = Expression
        self.data_class = data_class
        self.data_is_dict = False  # for fields whose names no class could have
        self.values: dict[str, Any] = {}
        self.max_postponed: float = MAX_POSTPONED
        self.characters = limits.Tally(limits.ALL_EXPRESSIONS, "characters of expressions")
        self._members: dict[str, Any] = {}
        self._included: list[Definition] = []
        self._stand_ins: dict[Key | None, StateDeclaration] = {}  # by the including state
        self._public: list[tuple[str, str]] = []
        self._rows: list[RowDeclaration] = []
        self._size = 0
        self._mentions: list[tuple[str, str]] = []  # (place, key) of each `in_state`
        # The mentions of included charts, by id, since one chart may be included many times.
        self._inner_mentions: dict[int, tuple[tuple[str, str], ...]] = {}
        self._compiled: dict[tuple[str, Role, Setting], Code] = {}
        if data_class is not None:
            fields, names.all_fields_known = _readable_names(data_class)
            names.fields.update(dict.fromkeys(fields))

    def for_included(self, place: str, name: str) -> Draft:
        """A draft of another chart in the same file, which shares this draft's fields."""
        draft = Draft(name, self.problems, self.names, None)
        draft.initial_place, draft.characters = place, self.characters
        return draft

    def advise(self, place: str, text: str) -> None:
        """A warning that only the commands print, about something that is often intended."""
        if self.names.rehearsal:
            self.problems.warn(place, text)

    def close_data(self) -> None:
        """Stops taking undeclared names for fields."""
        self.names.all_fields_known |= self.data_class is None

    def open_data(self) -> None:
        """Takes undeclared names for fields again."""
        self.names.all_fields_known &= self.data_class is not None

    def add_members(self, members: dict[str, Any]) -> None:
        """Methods and properties for the class that is made from the data."""
        self._members = members | self._members
        for name in members:
            self.names.fields.setdefault(name)

    def add_field(self, place: str, name: str, value: object) -> None:
        limits.check(len(self.values) + 1, limits.FIELDS, "fields")
        self.close_data()
        with self.problems.at(place):
            if not (self.data_is_dict or can_be_field(name)):
                raise ChartError(
                    f"{quote(name)} cannot be a field of the data. Use letters, digits and "
                    "underscores, start with a letter, and avoid Python's own words."
                )
            if name in self.values:
                raise ChartError(f"the field {name!r} is given twice. Keep one.")
            if (cls := self.data_class) and not takes_field(cls, name):
                fix = hint(name, self.names.fields)
                raise ChartError(f"{cls.__name__} takes no field {name!r}. {fix}")
            if isinstance(value, str) and re.fullmatch(r"[-+]?\d+([.,_]\d+)*", value):
                self.advise(
                    place, f"{name} starts as text. Write a number like 1200.5, without quotes."
                )
            self.values[name] = self.names.fields[name] = value

    def add_public(self, place: str, name: str) -> None:
        limits.check(len(self._public) + 1, limits.FIELDS, "public fields")
        self._public.append((place, name))

    def step(self, place: str, text: str, role: Role, setting: Setting = "hook") -> Step:
        """Compiles `text`. After a mistake, which is noted as a problem, the step does nothing."""
        key = (text.strip(), role, setting)
        if key not in self._compiled:
            self.characters.add(min(len(text), limits.EXPRESSION_LENGTH))
            with self.problems.at(place):
                expression = self.language(key[0], self.names, setting)
                self._compiled[key] = expression.compile(role)
                self._mentions += [(place, state) for state in expression.states]
                for doubt in expression.doubts:
                    self.problems.warn(place, doubt)
        return Step(self._compiled.get(key, lambda me, dt: None), key[0])

    def amount(self, place: str, text: str, unset: float) -> Callable[..., Any]:
        """A computed weight, time or rate. A rehearsal gives `unset` while a name has no value."""
        step = self.step(place, text, "value")
        if self.names.rehearsal is None:
            return as_function(step)
        return as_function(
            Step(lambda me, dt: unset if (n := step.code(me, dt)) is None else n, text)
        )

    def add_state(self, place: str, key: str, **options: Any) -> None:
        if not self._is_free(place, key):
            return
        self._spend(len(options.get("initial") or ()) ** 2 + len(options.get("postpone") or ()))
        # A faulty state is still added, so that transitions which name it get no errors too.
        self.states[key] = StateDeclaration(place=place, key=key, parent=options.get("parent"))
        with self.problems.at(place):
            state = StateDeclaration(place=place, key=key, **options)
            if state.behavior is not None:
                check_behavior(state.behavior)
            self.states[key] = state

    def _is_free(self, place: str, key: str) -> bool:
        limits.check(len(self.states) + 1, limits.STATES, "states")
        if key in self.states:
            first = self.states[key].place
            self.problems.add(place, f"the state {quote(key)} is already at {first}. Rename one.")
        return key not in self.states

    def add_include(self, place: str, key: str, parent: str | None, chart: Includable) -> None:
        if not self._is_free(place, key):
            return
        self._spend(chart.size)
        longest = max(len(prefixed(key, inner)) for inner in chart.definition.states)
        limits.check(longest, limits.NAME_LENGTH, "characters in a name, with its prefixes")
        empty = Definition(place=place, name=self.name)
        nested = include(empty, chart.definition, place, key, parent, {})
        for state in nested.states.values():
            if self._is_free(place, str(state.key)):
                self.states[str(state.key)] = state
            if state.behavior is Unbound:
                self._stand_ins[state.parent] = state
        self._rows += nested.rows
        self._inner_mentions[id(chart.mentions)] = chart.mentions
        self._included.append(nested)

    def add_exit(self, place: str, at: str, final: str, to: list[Outcome]) -> None:
        """Lead on from a final state of the chart that is included as `at`."""
        self._guess_state(key := prefixed(at, final), final=True)
        state = self.states.get(key)
        if state is None or not state.final or state.parent != at:
            finals = [
                k[len(at) + 1 :] for k, s in self.states.items() if s.final and s.parent == at
            ]
            raise ChartError(
                f"{quote(final)} is not a final state at the top of the included chart. "
                + (hint(final, finals) if finals else "It has none.")
            )
        self.add_row(place, key, to=to, immediate=True, is_exit=True)

    def _guess_state(self, key: str, final: bool = False) -> None:
        """If `key` lies inside a stand-in, adds that state to the stand-in."""
        for dot in re.finditer(r"\.", key) if key not in self.states else ():
            if (known := self._stand_ins.get(key[: dot.start()])) and self._is_free("", key):
                aliases = tuple((at, key.removeprefix(f"{at}.")) for at, _ in known.aliases)
                self.states[key] = attrs.evolve(
                    known, key=key, final=final, initial=None, aliases=aliases
                )
                return self.add_row(known.place, ANY, on=key, to=key, scope=known.parent)

    def add_row(self, place: str, source: object, **options: Any) -> None:
        with self.problems.at(place):
            row = RowDeclaration(place=place, source=source, **options)
            sources = _listed(row.source)
            held = sum(len(self.states[k].postpone) for k in sources if k in self.states)
            # The engine compares a row's targets in pairs, and its events with those postponed.
            targets = sum(len(_listed(outcome.target)) ** 2 or 1 for outcome in row.to)
            self._spend((len(sources) + held or 1) * (len(row.on) or 1) * (targets or 1))
            self._rows.append(row)

    def _spend(self, rows: int) -> None:
        self._size += rows
        limits.check_rows(self._size)

    def source(self, keys: Sequence[str]) -> tuple[str, ...] | Marker:
        if any(key in ("*", "ANY") and key not in self.states for key in keys):
            if len(keys) > 1:
                raise ChartError("* already stands for every state. Remove the others.")
            return ANY
        return tuple(keys)

    def outcome(self, keys: Sequence[str], weight: Any = None, animation: Any = None) -> Outcome:
        if not keys or len(set(keys)) < len(keys):
            raise ChartError("a choice needs a target. Name each of its states once.")
        marker = _TARGETS.get(keys[0]) if len(keys) == 1 and keys[0] not in self.states else None
        return Outcome(marker or tuple(keys), weight, animation)

    def finish(self) -> Chart[Any]:
        """The chart, or a `ChartError` with every problem that was found."""
        definition = self._define()
        for place, key in self._mentions:
            self._all_exist(place, [key])
        if self.problems.errors:
            raise self.problems.as_error()
        return chart_from(definition)

    def includable(self) -> Includable:
        """In place of `finish`, for a chart that another in its file includes."""
        definition = self._define()
        unknown = dict.fromkeys(each for each in self._mentions if each[1] not in self.states)
        return Includable(definition, self._size, tuple(unknown))

    def _define(self) -> Definition:
        self._spend(len(self.initial) ** 2)
        self._mentions += dict.fromkeys(m for each in self._inner_mentions.values() for m in each)
        for key in self._named_states() if self._stand_ins else ():
            self._guess_state(key)
        public = [*self._checked_public(), *(f for each in self._included for f in each.public)]
        definition = Definition(
            place=self.initial_place,
            name=self.name,
            data_class=self._data_factory(),
            public=tuple(dict.fromkeys(public)),
            initial=self.initial if self._all_exist(self.initial_place, self.initial) else (),
            max_postponed=max([self.max_postponed, *(d.max_postponed for d in self._included)]),
        )
        for place, key in self._mentions:
            if key in self.states and self.states[key].history:
                self.problems.add(
                    place, f"the history state {key!r} is never active. Name another."
                )
        for key, state in self.states.items():
            sound = self._all_exist(state.place, [*state.initial, *filter(None, [state.parent])])
            definition.states[key] = (
                state if sound else StateDeclaration(place=state.place, key=key)
            )
        for row in self._rows:
            if self._all_exist(row.place, _states_of(row)):
                definition.rows.append(row)
        if self.states:
            for problem in find_problems(definition):
                self.problems.add(problem.place, problem.text)
        elif not self.problems.errors:
            self.problems.add(self.initial_place, "there are no states. Add at least one.")
        return definition

    def _named_states(self) -> list[str]:
        keys = [*self.initial, *(key for _, key in self._mentions)]
        keys += [str(key) for state in self.states.values() for key in state.initial]
        return keys + [key for row in self._rows for key in _states_of(row)]

    def _all_exist(self, place: str, keys: Iterable[Key]) -> bool:
        unknown = [str(key) for key in keys if key not in self.states]
        for key in unknown:
            self.problems.add(place, f"unknown state {quote(key)}. {hint(key, self.states)}")
        return not unknown

    def _checked_public(self) -> Iterable[str]:
        names = self.names
        fields: dict[str, None] = {}
        for place, name in self._public:
            with self.problems.at(place):
                as_public([name])
                if names.all_fields_known and name not in names.fields:
                    fix = hint(name, names.fields) + names.unseen_fields()
                    raise ChartError(f"the data has no field {name!r} to make public. {fix}")
                fields[name] = None
        return fields

    def _data_factory(self) -> Any:
        if not self.values:
            return self.data_class
        if self.data_class is None and not self.data_is_dict:
            return _make_class(self.name, self.values, self._members)
        return _with_defaults(self.data_class or dict, self.values)


def _listed(keys: tuple[Key, ...] | Marker) -> tuple[Any, ...]:
    return () if isinstance(keys, Marker) else keys


def _states_of(row: RowDeclaration) -> list[Any]:
    return [*_listed(row.source), *(key for outcome in row.to for key in _listed(outcome.target))]


class _Located(Protocol):
    line: int


class Reader:
    """The base of the readers of documents and of XML, whose nodes know their lines."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.problems = draft.problems

    def place(self, node: _Located) -> str:
        return self.problems.line(node.line)

    def at(self, node: _Located) -> contextlib.AbstractContextManager[None]:
        return self.problems.at(self.place(node))

    def error(self, node: _Located, text: str) -> None:
        self.problems.add(self.place(node), text)


# The class of the data.


# The generated `__init__` uses these names itself.
_RESERVED = ("self", "NOTHING", "attr_dict")


def can_be_field(name: str) -> bool:
    usable = name.isidentifier() and name == unicodedata.normalize("NFKC", name)
    return usable and not (name.startswith("_") or keyword.iskeyword(name) or name in _RESERVED)


def _readable_names(cls: type) -> tuple[list[str], bool]:
    """The public fields and properties of `cls`, and whether an instance can have no others."""
    declared = field_names(cls)
    names = list(declared or ())
    for base in cls.__mro__:
        names += annotations_of(base)
        names += [name for name, member in vars(base).items() if not inspect.isroutine(member)]
    return [name for name in names if not name.startswith("_")], declared is not None


def _make_class(chart: str, values: dict[str, Any], members: dict[str, Any]) -> type:
    words = "".join(c if c.isascii() and c.isalnum() else " " for c in chart).title().split()
    fields = {
        name: attrs.field(default=value)
        if isinstance(value, str | int | float | None)
        else attrs.field(factory=functools.partial(copy.deepcopy, value))
        for name, value in values.items()
    }
    cls = attrs.make_class("".join([*words, "Data"]).lstrip("0123456789"), fields, slots=True)
    for name in members.keys() - fields.keys():
        setattr(cls, name, members[name])
    return cls


def _with_defaults(cls: type, values: dict[str, Any]) -> Callable[..., Any]:
    """A factory for the caller's class. `inspect.unwrap` gives the class back."""

    def make(**overrides: object) -> Any:
        return cls(**{**copy.deepcopy(values), **overrides})

    return functools.update_wrapper(make, cls, updated=())


# A stand-in takes the place of an included chart that is unbound or faulty, so that the host can be
# checked. It has whichever states the host names, and an event such as `fight.lost` leads to each.


class Unbound(State[Any]):
    """Marks the states of a stand-in."""

    __slots__ = ()
    captions = ()


def stand_in(place: str, name: str) -> Definition:
    state = StateDeclaration(place=place, key="unbound", behavior=Unbound)
    return Definition(place=place, name=name, states=KeyMap([(state.key, state)]))
