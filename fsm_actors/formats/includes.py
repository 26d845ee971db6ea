"""What a file takes from the charts that it includes: their states and rows, and their data.

A machine has one data object, so the fields of all those charts are declared on the outermost.
Where a chart and one that it includes both give a starting value, the outer one's counts.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

import attrs

from ..chart.chart import Chart, definition_of, freeze
from ..errors import ChartError
from . import data
from .draft import Draft, Includable
from .problems import hint, quote
from .stand_ins import stand_in


@attrs.frozen
class Start:
    """The starting value that one chart gives a field."""

    place: str
    chart: str
    value: object
    shown: str = attrs.field(init=False, default=attrs.Factory(lambda s: repr(s.value), True))


# By field. It has several if charts that are included side by side disagree.
Starts: TypeAlias = dict[str, list[Start]]


class BoundCharts:
    """Those that the program provides. Use `declare_data` before any expression is compiled."""

    def __init__(self, draft: Draft, defined: Collection[str] = ()) -> None:
        self.draft = draft
        self.defined = defined  # the charts of the file itself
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
        own, needed = draft.data_class, data.required_by(make)
        if own is not None and needed:
            return {}  # There is no sample to be had, so it is all up to the program's class.
        # The host may give the values that the class has no default for.
        given = {field: draft.values[field] for field in needed if field in draft.values}
        try:
            sample = make(**given)
        except (TypeError, ValueError) as error:
            text = f"the data of chart {quote(name)} cannot be made: {error}. Give it those values."
            draft.problems.add(place, text)
            return {}
        values = data.values_of(sample)
        if own is not None:
            # The program's class overrides whatever it has a value of its own for.
            has_value = draft.names.fields.keys() - data.required_by(own)
            values = {k: v for k, v in values.items() if k not in has_value and k[:1] != "_"}
        elif isinstance(sample, dict):
            draft.data_is_dict = True
        else:
            draft.add_members(data.members_of(type(sample)))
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
            draft.open_data()  # A chart that is not at hand may have any field.


def side_by_side(charts: Iterable[Mapping[str, list[Start]]]) -> Starts:
    merged: Starts = {}
    for starts in charts:
        for field, given in starts.items():
            known = merged.setdefault(field, [])
            for start in given:
                if len(known) < 2 and all(start.shown != k.shown for k in known):
                    known.append(start)
    return merged
