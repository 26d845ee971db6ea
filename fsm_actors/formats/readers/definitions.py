"""The charts that a file defines under `charts`, and which includes which.

They are surveyed before any is read. That finds their data, which decides what the names in all
expressions mean, and it refuses a circle or a runaway product before any state is copied.
"""

from collections.abc import Callable, Iterator

import attrs

from ...errors import ChartError
from .. import limits
from ..draft import Draft, Includable
from ..includes import BoundCharts, Start, Starts, side_by_side
from ..problems import Unreadable, quote
from ..stand_ins import stand_in
from ..text import as_name, tidy
from .documents import DocumentReader, Value


@attrs.frozen
class _Survey:
    """Of a chart with all that it includes."""

    states: int
    rows: int
    depth: int
    starts: Starts


class Definitions(DocumentReader):
    def __init__(self, draft: Draft, read: Callable[[Value, Draft], None]) -> None:
        super().__init__(draft)
        self.read = read
        self.charts: dict[str, Value] = {}
        self.bound = BoundCharts(draft, self.charts)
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
        """Each chart is read once, so that its faults are said once."""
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
        includes = filter(None, (_entry(state, "include") for state in states))
        inner = [found for include in includes if (found := self._follow(include, path))]
        rows = _entry(chart, "transitions")
        survey = _Survey(
            len(states) + sum(each.states for each in inner),
            len(rows.items() if rows else ()) + sum(each.rows for each in inner),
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
            return None  # The reader will say so.
        if name in path:
            circle = " includes ".join(map(quote, [*path[path.index(name) :], name]))
            raise Unreadable(include.line, f"{circle}, without end. Remove one `include`.")
        if name not in self._surveys:
            if name in self.charts:
                limits.check_includes(len(path) + 1)
                self._surveys[name] = self._survey(self.charts[name], [*path, name])
            else:
                self._surveys[name] = _Survey(1, 0, 0, self.bound.starts(self.place(include), name))
        limits.check_includes(len(path) + 1 + self._surveys[name].depth)
        return self._surveys[name]

    def _starts(self, chart: Value, name: str) -> Starts:
        starts: Starts = {}
        if data := _entry(chart, "data"):
            with self.at(data):
                for field, entry in data.entries("data").items():
                    starts[tidy(field)] = [Start(self.place(entry), name, entry.plain())]
        return starts


def _entry(mapping: Value, key: str) -> Value | None:
    entries = mapping.content if isinstance(mapping.content, dict) else {}
    found = (entry for written, entry in entries.items() if tidy(written).lower() == key)
    return next((entry for entry in found if entry.content is not None), None)


def _states_in(parent: Value) -> Iterator[Value]:
    states = _entry(parent, "states")
    for item in states.items() if states else ():
        for state in item.content.values() if isinstance(item.content, dict) else [item]:
            yield state
            yield from _states_in(state)
