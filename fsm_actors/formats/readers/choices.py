"""Finds the weighted rows of a table that look like one choice, and would not be read as one.

Rows are one choice if they differ only in To, Weight, Animation and Id. A cell that was left blank
to mean "as above" splits the choice, and each part would then fire by itself.
"""

import math
from collections import defaultdict
from typing import Any

import attrs

from ...errors import ChartError
from ..problems import Problems, quote
from .cells import Cell

_LONGEST_RUN = 20
_WAITS = {"on", "after", "every", "rate"}


@attrs.define
class Choice:
    place: str
    target: str | None
    weight: Cell | None = None
    animation: str | None = None
    amount: Any = None  # the weight as a number, or as code
    id: str | None = None


@attrs.define
class Row:
    place: str
    sources: tuple[str, ...]
    options: dict[str, Any]
    choices: list[Choice]

    @property
    def shared(self) -> dict[str, object]:
        """What the rows of one choice have in common."""
        return {
            column: "".join(value.__name__.split()) if callable(value) else value
            for column, value in self.options.items()
            if (column, value) not in (("immediate", False), ("suspend", False))
        }

    @property
    def triggers(self) -> dict[str, object]:
        return {key: value for key, value in self.shared.items() if key in ("when", *_WAITS)}

    @property
    def total(self) -> float:
        amounts = [choice.amount for choice in self.choices if choice.weight]
        return math.nan if any(map(callable, amounts)) else sum(amounts)

    @property
    def in_percent(self) -> bool:
        return any(c.weight and "%" in c.weight.text + c.weight.unit for c in self.choices)

    def only_id(self) -> str | None:
        """That of a weighted choice, which any of its rows may give."""
        first, *others = dict.fromkeys(c.id for c in self.choices if c.id) or [None]
        if others:
            raise ChartError(
                f"one weighted choice has the ids {quote(first)} and {quote(others[0])}. Keep one; "
                "or, if the column only numbers the rows, start its name with #."
            )
        return first


def check_choices(rows: list[Row], problems: Problems) -> None:
    by_source: dict[frozenset[str], list[Row]] = defaultdict(list)
    for row in rows:
        if any(choice.weight for choice in row.choices):
            by_source[frozenset(row.sources)].append(row)
    for weighted in by_source.values():
        for index, row in enumerate(weighted):
            following = weighted[index + 1 : index + _LONGEST_RUN]
            if following and _add_up(row, following):
                problems.add(following[0].place, _ambiguous(row, following[0]))
            elif following and _one_never_fires(row, other := following[0]):
                # A column of 1s or 100% may be only filled in, and mean no choice at all.
                is_filler = all(_is_whole(each.total, [each]) for each in (row, other))
                (problems.warn if is_filler else problems.add)(other.place, _ambiguous(row, other))
            elif len(row.choices) == 1 and row.total > 0 and not _is_whole(row.total, [row]):
                text = "this row is a choice by itself, so it always wins, whatever its weight."
                problems.warn(row.place, f"{text} Add a row for the rest, with the same cells.")
            elif row.in_percent and row.total > 0 and not _is_whole(row.total, [row]):
                text = f"this choice adds up to {row.total:g}%, so its weights are only ratios."
                problems.warn(row.place, f"{text} Make them add up to 100%.")


def _ambiguous(row: Row, other: Row) -> str:
    mine, theirs = row.shared, other.shared
    columns = [column.title() for column in mine | theirs if mine.get(column) != theirs.get(column)]
    return (
        f"this row is ambiguous: it may be one choice with {row.place}, but differs in "
        f"{' and '.join(columns)}. Make those cells the same, or remove the weights."
    )


def _add_up(row: Row, following: list[Row]) -> bool:
    """Whether the weights of `row` and the next few make a whole only together."""
    parts, total, events = [row], row.total, {row.options.get("on")} - {None}
    for other in following:
        events |= {other.options.get("on")} - {None}
        if len(events) > 1 or _is_whole(total, parts) or total > 100:
            break
        parts.append(other)
        total += other.total
        # Plain weights may add up to 100 by chance, so they also need a lone row and a blank cell.
        mine, theirs = row.triggers.items(), other.triggers.items()
        if not (row.in_percent or mine <= theirs or theirs <= mine):
            break
        is_telling = row.in_percent or any(len(part.choices) == 1 for part in parts)
        if is_telling and _is_whole(total, parts) and not _is_whole(other.total, [other]):
            return True
    return False


def _is_whole(total: float, parts: list[Row]) -> bool:
    """Three thirds are often written 33% each."""
    wholes = (100,) if any(part.in_percent for part in parts) else (1, 100)
    return any(math.isclose(total, whole, rel_tol=0.015) for whole in wholes)


def _one_never_fires(first: Row, second: Row) -> bool:
    """Whether they have the same trigger, or one waits and the other has no trigger at all."""
    if not (first.total > 0 and second.total > 0) or "cooldown" in first.shared | second.shared:
        return False
    one, other = first.triggers, second.triggers
    return one == other or (not (one and other) and bool(_WAITS & {*one, *other}))
