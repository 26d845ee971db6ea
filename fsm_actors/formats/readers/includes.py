"""What a file takes from the charts that it includes: their states and rows, and their data.

A machine has one data object, so the fields of all those charts are declared on the outermost.
Where a chart and one that it includes both give a starting value, the outer one's counts.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs

from ...chart.annotations import field_values, signature_of
from ...chart.chart import Chart, definition_of, freeze
from ...errors import ChartError
from .. import limits
from ..draft import Draft, Includable, Reader, stand_in
from ..problems import Unreadable, hint, quote
from ..text import as_name, tidy
from .documents import Value

_DEPTH = "includes, one inside another"


@attrs.frozen
class Start:
    """The starting value that one chart gives a field."""

    place: str
    chart: str
    value: object
    shown: str = attrs.field(init=False, default=attrs.Factory(lambda s: repr(s.value), True))


# Starting values by field. A field has several if charts that are included side by side disagree.
Starts: TypeAlias = dict[str, list[Start]]


class BoundCharts:
    """The charts that the program binds. Call `declare_data` before compiling any expression."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.defined: dict[str, Value] = {}  # the charts of the file itself
        self._charts: dict[str, Chart[Any] | None] = {}

    def find(self, place: str, name: str) -> Chart[Any] | None:
        if name not in self._charts:
            self._charts[name] = None
            with self.draft.problems.at(place):
                self._charts[name] = self._bound(place, name)
        return self._charts[name]

    def _bound(self, place: str, name: str) -> Chart[Any] | None:
        names = self.draft.names
        if isinstance(chart := names.bound.get(name), Chart):
            freeze(chart)
            return chart
        if name in names.bound:
            raise ChartError(f"{quote(name)} is bound to {quote(chart)}. Bind it to a Chart.")
        if names.rehearsal is None:
            known = [*self.defined, *(k for k, v in names.bound.items() if isinstance(v, Chart))]
            raise ChartError(
                f"there is no chart {quote(name)}. {hint(name, known) + ' ' if known else ''}"
                f"A file reads no other file, so pass bind={{{quote(name)}: chart}} to load_chart."
            )
        if name.lower().endswith((".yaml", ".yml", ".json", ".toml")):
            advice = f"Your program must load it, and pass bind={{{quote(name)}: chart}}."
            self.draft.problems.warn(place, f"a file reads no other file. {advice}")
        names.stand_in(name, "chart")
        return None

    def includable(self, place: str, name: str) -> Includable:
        if (chart := self.find(place, name)) is None:
            return Includable(stand_in(place, name))
        definition = definition_of(chart)
        return Includable(definition, len(definition.rows))

    def starts(self, place: str, name: str) -> Starts:
        draft, chart = self.draft, self.find(place, name)
        if chart is None or (make := chart.data_class) is None:
            return {}
        own, needed = draft.data_class, _required_by(make)
        if own is not None and needed:
            return {}  # No sample can be made, so the program's class must provide every field.
        # The host may give the values that the class has no default for.
        given = {field: draft.values[field] for field in needed if field in draft.values}
        try:
            sample = make(**given)
        except (TypeError, ValueError) as error:
            text = f"the data of chart {quote(name)} cannot be made: {error}. Give it those values."
            draft.problems.add(place, text)
            return {}
        fields = field_values(sample).items()
        values = {k: v for k, v in fields if isinstance(sample, dict) or hasattr(sample, k)}
        if own is not None:
            # The program's class overrides whatever it has a value of its own for.
            has_value = draft.names.fields.keys() - _required_by(own)
            values = {k: v for k, v in values.items() if k not in has_value and k[:1] != "_"}
        elif isinstance(sample, dict):
            draft.data_is_dict = True
        else:
            draft.add_members(_members_of(type(sample)))
        return {field: [Start(place, name, value)] for field, value in values.items()}

    def declare_data(self, starts: Starts) -> None:
        """Add the fields that the outermost chart has not declared itself."""
        draft = self.draft
        for field, (first, *others) in starts.items():
            if field in draft.values:
                continue
            draft.add_field(first.place, field, first.value)
            for other in others:
                draft.problems.add(
                    other.place,
                    f"{field} starts as {quote(other.value)} in chart {quote(other.chart)}, but as "
                    f"{quote(first.value)} in {quote(first.chart)}, and they share one data. "
                    "Give it a value in the chart that includes both.",
                )
        if None in self._charts.values():
            draft.open_data()  # An unbound chart may have any field.


def side_by_side(charts: Iterable[Mapping[str, list[Start]]]) -> Starts:
    merged: Starts = {}
    for starts in charts:
        for field, given in starts.items():
            known = merged.setdefault(field, [])
            for start in given:
                if len(known) < 2 and all(start.shown != k.shown for k in known):
                    known.append(start)
    return merged


# The charts that a file defines under `charts` are surveyed before any is read. That finds their
# data, which decides what the names in all expressions mean, and it refuses circular or
# multiplying includes before any state is copied.


@attrs.frozen
class _Survey:
    """The size and the starting values of a chart, with everything that it includes."""

    states: int
    rows: int
    depth: int
    starts: Starts


class Definitions(Reader):
    """The charts under `charts`."""

    def __init__(self, draft: Draft, read: Callable[[Value, Draft], None]) -> None:
        super().__init__(draft)
        self.read = read
        self.bound = BoundCharts(draft)
        self.charts = self.bound.defined
        self._surveys: dict[str, _Survey] = {}
        self._built: dict[str, Includable] = {}

    def add(self, charts: Value) -> None:
        for name, chart in charts.entries("charts").items():
            if self.charts.setdefault(as_name(name), chart) is not chart:
                raise ChartError(f"the chart {quote(name)} is given twice. Keep one.")

    def declare_data(self, outermost: Value) -> None:
        self.bound.declare_data(self._survey(outermost, []).starts)
        for name, chart in self.charts.items():
            if name not in self._surveys:
                text = f"no state includes the chart {quote(name)}, so it was not read."
                self.draft.advise(self.place(chart), f"{text} Include it, or remove it.")

    def includable(self, place: str, name: str) -> Includable:
        """Each chart is read once, so that its errors are reported once."""
        if name not in self.charts:
            return self.bound.includable(place, name)
        if name not in self._built:
            errors, chart = len(self.problems.errors), self.charts[name]
            draft = self.draft.for_included(self.place(chart), name)
            self.read(chart, draft)
            built = draft.includable()
            is_sound = draft.states and len(self.problems.errors) == errors
            self._built[name] = built if is_sound else Includable(stand_in(place, name))
        return self._built[name]

    def _survey(self, chart: Value, path: list[str]) -> _Survey:
        states = list(_states_in(chart))
        includes = (_entry(state, "include") for state in states)
        inner = [found for include in includes if (found := self._follow(include, path))]
        survey = _Survey(
            len(states) + sum(each.states for each in inner),
            len(_entry(chart, "transitions").items()) + sum(each.rows for each in inner),
            max((each.depth + 1 for each in inner), default=0),
            side_by_side({id(each): each.starts for each in inner}.values())
            | (self._starts(chart, path[-1]) if path else {}),
        )
        if inner:
            limits.check(survey.states, limits.STATES, "states, counting each include's")
            limits.check(survey.rows, limits.ROWS, "rows, counting each include's")
            limits.check(len(survey.starts), limits.FIELDS, "fields")
        return survey

    def _follow(self, include: Value, path: list[str]) -> _Survey | None:
        try:
            name = include.name()
        except ChartError:
            return None  # There is no `include`, or `native.py` will report its bad name.
        if name in path:
            circle = " includes ".join(map(quote, [*path[path.index(name) :], name]))
            raise Unreadable(include.line, f"{circle}, without end. Remove one `include`.")
        if name not in self._surveys:
            if name in self.charts:
                limits.check(len(path) + 1, limits.INCLUDES, _DEPTH)
                self._surveys[name] = self._survey(self.charts[name], [*path, name])
            else:
                self._surveys[name] = _Survey(1, 0, 0, self.bound.starts(self.place(include), name))
        limits.check(len(path) + 1 + self._surveys[name].depth, limits.INCLUDES, _DEPTH)
        return self._surveys[name]

    def _starts(self, chart: Value, name: str) -> Starts:
        starts: Starts = {}
        with self.at(data := _entry(chart, "data")):
            for field, entry in data.entries("data").items():
                starts[tidy(field)] = [Start(self.place(entry), name, entry.plain())]
        return starts


def _entry(mapping: Value, key: str) -> Value:
    """The entry under that key, or an empty value. `native.py` reports what is misshapen."""
    entries = mapping.content if isinstance(mapping.content, dict) else {}
    found = (entry for written, entry in entries.items() if tidy(written).lower() == key)
    return next((entry for entry in found if entry.content is not None), Value(None, 0))


def named_states(states: Value) -> Iterator[tuple[Value, Value]]:
    """Each name with its state, from a mapping, or from a list of names and mappings."""
    for item in states.items():
        if isinstance(item.content, dict):
            yield from ((Value(name, item.line), state) for name, state in item.content.items())
        else:
            yield item, Value(None, item.line)


def _states_in(parent: Value) -> Iterator[Value]:
    for _, state in named_states(_entry(parent, "states")):
        yield state
        yield from _states_in(state)


def _required_by(make: Callable[..., Any]) -> list[str]:
    """The fields that a class, or another factory of data, has no default for."""
    try:
        parameters = signature_of(make, follow_wrapped=False).parameters.values()
    except ValueError:  # Some built-ins publish no signature.
        return []
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [parameter.name for parameter in named if parameter.default is parameter.empty]


def _members_of(cls: type) -> dict[str, Any]:
    """The methods, properties and constants of a data class, which its chart's code may use."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if not name.startswith("__") and not inspect.ismemberdescriptor(member)
    }
