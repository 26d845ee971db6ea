"""Which states and rows a test run reached."""

from __future__ import annotations

import re
import weakref
from collections.abc import Mapping
from typing import Self

from ..chart.plan import Node, Plan, Row
from ..errors import label
from ..kernel.witnesses import tracers


class ChartCoverage:
    """Notes what every machine reaches inside a `with` block. Charts of one name count as one."""

    def __init__(self) -> None:
        self._reached: dict[str, dict[str, bool]] = {}
        self._places: dict[tuple[str, str], str] = {}  # by chart and row
        self._known: weakref.WeakKeyDictionary[Plan, dict[int, str]] = weakref.WeakKeyDictionary()

    def __enter__(self) -> Self:
        tracers.append(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        tracers.remove(self._note)

    def missed(self) -> dict[str, list[str]]:
        """For each chart that ran, the states that were never entered and rows that never fired."""
        return {
            chart: [part for part, reached in parts.items() if not reached]
            for chart, parts in sorted(self._reached.items())
        }

    def report(self) -> str:
        """`missed`, as text, with the file and line of each row."""
        lines = []
        for chart, missed in self.missed().items():
            total = len(self._reached[chart])
            lines.append(f"{chart}: {total - len(missed)} of {total} states and rows reached")
            for part in missed:
                place = self._places.get((chart, part))
                lines.append(f"  never: {part} ({place})" if place else f"  never: {part}")
        return "\n".join(lines) or "No chart ran."

    def reached(self) -> dict[str, dict[str, bool]]:
        """For each chart, whether each state and row was reached, as plain data for `merge`."""
        return {
            chart: {self._with_place(chart, part): seen for part, seen in parts.items()}
            for chart, parts in self._reached.items()
        }

    def merge(self, reached: Mapping[str, Mapping[str, bool]]) -> None:
        """Add what another process has `reached`."""
        for chart, parts in reached.items():
            own = self._reached.setdefault(chart, {})
            for text, seen in parts.items():
                part, _, place = text.partition("\t")
                own[part] = seen or own.get(part, False)
                self._places.setdefault((chart, part), place)

    def _with_place(self, chart: str, part: str) -> str:
        place = self._places.get((chart, part))
        return f"{part}\t{place}" if place else part

    def _note(self, plan: Plan, reached: Node | Row) -> None:
        parts = self._reached.setdefault(plan.name, {})
        if plan not in self._known:
            rows = sorted((row for node in plan.nodes for row in node.rows), key=lambda r: r.number)
            names = {id(n): f"state {label(n.key)}" for n in plan.nodes[1:] if not n.history}
            self._known[plan] = names = names | {id(row): _describe(row) for row in rows}
            for name in names.values():
                parts.setdefault(name, False)
            for row in rows:
                self._places.setdefault((plan.name, names[id(row)]), _file_and_line(row))
        parts[self._known[plan][id(reached)]] = True


def _file_and_line(row: Row) -> str:
    """A row's place is "row from ... (file.py:12)" in Python, and "file.yaml:12" in a file."""
    in_python = re.fullmatch(r".* \((.+?:\d+)\)", row.place)
    return in_python[1] if in_python else row.place


def _describe(row: Row) -> str:
    source = label(row.source.key)
    if row.wildcard:
        source = "ANY" if row.scope is None else f"ANY in {source}"
    words = [f"row {row.number + 1 if row.id is None else repr(row.id)} from {source}"]
    if row.clock is not None:
        words.append("at its rate" if row.every is None else "at its period")
    if row.phase is not None:
        words.append(f"in phase {row.phase!r}")
    if row.on:
        words.append("on " + ", ".join(getattr(on, "__name__", label(on)) for on in row.on))
    if row.choices:
        targets = (
            " + ".join(label(node.key) for node in choice.targets or ())
            or ("RESUME" if choice.resumes else "PREVIOUS")
            for choice in row.choices
        )
        words.append("to " + " or ".join(targets))
    return " ".join(words)
