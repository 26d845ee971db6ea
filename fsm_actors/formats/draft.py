"""What every reader fills in: states, rows and data with their places, until it is a `Chart`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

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
from ..chart.plan import Node
from ..chart.state import State, check_behavior
from ..errors import ChartError
from ..kernel.context import Context
from . import data, limits
from .expressions.compiler import Expression, Role, Setting, captioned, in_turn
from .expressions.names import Code, Names, accepts
from .problems import Problems, hint, quote

_TARGETS = {"PREVIOUS": PREVIOUS, "RESUME": RESUME}


class Scripted(State[Any]):
    """The base of behaviors from files. Their code is on the class, so a visit holds nothing."""

    __slots__ = ()
    captions: tuple[str, ...] = ()


def scripted(captions: Iterable[str], **hooks: Sequence[Code]) -> type[Scripted] | None:
    def method(code: Code) -> Callable[..., None]:
        def hook(self: Scripted, me: Context[Any], dt: float | None = None) -> None:
            code(me, dt)

        return hook

    methods = {name: method(in_turn(steps)) for name, steps in hooks.items() if steps}
    members = {"__slots__": (), "captions": tuple(captions), **methods}
    return type("Scripted", (Scripted,), members) if methods else None


@attrs.frozen
class Includable:
    """A chart that is ready to be nested in a draft."""

    definition: Definition
    size: int = 0  # in rows, as the limit counts them
    mentions: tuple[tuple[str, str], ...] = ()  # states that it asks about and leaves to its host


class Draft:
    """Declare the data first, since it decides what the names in expressions mean."""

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
        self._stand_ins: dict[Key | None, StateDeclaration] = {}  # a state of each, by its parent
        self._public: list[tuple[str, str]] = []
        self._rows: list[RowDeclaration] = []
        self._size = 0
        self._mentions: list[tuple[str, str]] = []
        # Those of each included chart, once however often it is included.
        self._left_to_me: dict[int, tuple[tuple[str, str], ...]] = {}
        self._compiled: dict[tuple[str, Role, Setting], Code] = {}
        if data_class is not None:
            fields, names.all_fields_known = data.readable_names(data_class)
            names.fields.update(dict.fromkeys(fields))

    def for_included(self, place: str, name: str) -> Draft:
        """A draft of another chart in the same file. The data remains this one's."""
        draft = Draft(name, self.problems, self.names, None)
        draft.initial_place, draft.characters = place, self.characters
        return draft

    def advise(self, place: str, text: str) -> None:
        """Warn of what is well read and may well be meant: `check` says it, a program does not."""
        if self.names.rehearsal:
            self.problems.warn(place, text)

    def close_data(self) -> None:
        """From now on, a name that is not declared is not taken for a field."""
        self.names.all_fields_known |= self.data_class is None

    def open_data(self) -> None:
        """From now on, it is taken for one again."""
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
            if not self.data_is_dict:
                data.check_field(name)
            if name in self.values:
                raise ChartError(f"the field {name!r} is given twice. Keep one.")
            if (cls := self.data_class) and not _takes(cls, name):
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

    def code(self, place: str, text: str, role: Role, setting: Setting) -> Code:
        """Compiled `text`. A mistake is noted, and what is returned then is never run."""
        key = (text.strip(), role, setting)
        if key not in self._compiled:
            self.characters.add(min(len(text), limits.EXPRESSION_LENGTH))
            with self.problems.at(place):
                expression = self.language(key[0], self.names, setting)
                self._compiled[key] = expression.compile(role)
                self._mentions += [(place, state) for state in expression.states]
                for doubt in expression.doubts:
                    self.problems.warn(place, doubt)
        return self._compiled.get(key, lambda me, dt: None)

    def function(self, place: str, text: str, role: Role, on_event: bool) -> Callable[..., Any]:
        code = self.code(place, text, role, "event" if on_event else "eventless")
        return captioned(code, text.strip())

    def amount(self, place: str, text: str, unset: float) -> Callable[..., Any]:
        """A computed weight, time or rate. In a rehearsal it is `unset` while a name is."""
        code = self.code(place, text, "value", "hook")
        if self.names.rehearsal is None:
            return captioned(code, text)
        return captioned(lambda me, dt: unset if (n := code(me, dt)) is None else n, text)

    def add_state(self, place: str, key: str, **options: Any) -> None:
        if not self._is_free(place, key):
            return
        self._spend(len(options.get("initial") or ()) ** 2 + len(options.get("postpone") or ()))
        # A faulty state still exists, so that the rows which name it are not blamed too.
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
        self._left_to_me[id(chart.mentions)] = chart.mentions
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
        """Take it on trust that a chart which is not at hand has that state."""
        for dot in re.finditer(r"\.", key) if key not in self.states else ():
            if (known := self._stand_ins.get(key[: dot.start()])) and self._is_free("", key):
                self.states[key], row = state_beside(known, key, final)
                return self._rows.append(row)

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
        self._mentions += dict.fromkeys(m for each in self._left_to_me.values() for m in each)
        for key in self._named_states() if self._stand_ins else ():
            self._guess_state(key)
        public = [*self._checked_public(), *(f for each in self._included for f in each.public)]
        definition = Definition(
            place=self.initial_place,
            name=self.name,
            data_class=self._make_data_class(),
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

    def _make_data_class(self) -> Any:
        if not self.values:
            return self.data_class
        if self.data_class is None and not self.data_is_dict:
            return data.make_class(self.name, self.values, self._members)
        return data.with_defaults(self.data_class or dict, self.values)


def _listed(keys: tuple[Key, ...] | Marker) -> tuple[Any, ...]:
    return () if isinstance(keys, Marker) else keys


def _states_of(row: RowDeclaration) -> list[Any]:
    return [*_listed(row.source), *(key for outcome in row.to for key in _listed(outcome.target))]


def _takes(cls: type, field: str) -> bool:
    return accepts(cls, 0, {field: None}, partly=True)


# A stand-in takes the place of an included chart that is not at hand, so that its host can be
# checked. It has whichever states the host names, and an event such as `fight.lost` leads to each.


class Unbound(State[Any]):
    """Marks the states of a stand-in."""

    __slots__ = ()
    captions = ()


def stand_in(place: str, name: str) -> Definition:
    state = StateDeclaration(place=place, key="unbound", behavior=Unbound)
    return Definition(place=place, name=name, states=KeyMap([(state.key, state)]))


def state_beside(
    known: StateDeclaration, key: str, final: bool
) -> tuple[StateDeclaration, RowDeclaration]:
    """A further state for the stand-in that `known` is in, and the row that leads to it."""
    state = StateDeclaration(
        place=known.place,
        key=key,
        behavior=Unbound,
        final=final,
        parent=known.parent,
        aliases=tuple((scope, key.removeprefix(f"{scope}.")) for scope, _ in known.aliases),
    )
    return state, RowDeclaration(place=known.place, source=ANY, on=key, to=key, scope=known.parent)


def is_in_stand_in(node: Node) -> bool:
    return node.behavior is Unbound
