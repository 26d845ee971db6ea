"""Which states and rows a test run reached."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Self

from ..chart.plan import Node, Plan, Row
from ..errors import label
from ..machine.tracing import tracers


class ChartCoverage:
    """Notes what every machine reaches inside a `with` block. Charts of one name count as one."""

    def __init__(self) -> None:
        self._reached: dict[str, dict[str, bool]] = {}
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
        """`missed`, as text."""
        lines = []
        for chart, missed in self.missed().items():
            total = len(self._reached[chart])
            lines.append(f"{chart}: {total - len(missed)} of {total} states and rows reached")
            lines += [f"  never: {part}" for part in missed]
        return "\n".join(lines) or "No chart ran."

    def reached(self) -> dict[str, dict[str, bool]]:
        """For each chart, whether each state and row was reached, as plain data for `merge`."""
        return {chart: dict(parts) for chart, parts in self._reached.items()}

    def merge(self, reached: Mapping[str, Mapping[str, bool]]) -> None:
        """Add what another process has `reached`."""
        for chart, parts in reached.items():
            own = self._reached.setdefault(chart, {})
            own |= {part: seen or own.get(part, False) for part, seen in parts.items()}

    def _note(self, plan: Plan, reached: Node | Row) -> None:
        parts = self._reached.setdefault(plan.name, {})
        if plan not in self._known:
            rows = sorted((row for node in plan.nodes for row in node.rows), key=lambda r: r.number)
            names = {id(n): f"state {label(n.key)}" for n in plan.nodes[1:] if not n.history}
            self._known[plan] = names = names | {id(row): _describe(row) for row in rows}
            for name in names.values():
                parts.setdefault(name, False)
        parts[self._known[plan][id(reached)]] = True


def _describe(row: Row) -> str:
    source = label(row.source.key)
    if row.wildcard:
        source = "ANY" if row.scope is None else f"ANY in {source}"
    words = [f"row {row.number + 1 if row.id is None else repr(row.id)} from {source}"]
    if row.clock is not None:
        words.append("at its rate" if row.every is None else "at its period")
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
