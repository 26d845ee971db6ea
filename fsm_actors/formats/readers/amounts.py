"""The numbers in a table's cells. What `1.500` means depends on how the others are written."""

import math
import re
from collections.abc import Iterator
from typing import Any

import attrs

from ...errors import ChartError
from .. import quantities
from ..draft import Draft
from ..expressions.syntax import STRING, parse_expression
from ..problems import quote
from .grids import Cell
from .headers import Table, column_of, directive_in

_OF_NUMBERS = ("after", "every", "rate", "weight", "cooldown")
_SEPARATED = re.compile(r"(?<![\d.,])\d*([.,])\d+(?![.,]?\d)")
_SECONDS_ELSEWHERE = re.compile(r"se[ckg]\w*|\u0441(?:\u0435\u043a\w*)?|[\u79d2\ucd08]|[\"\u2033]")


class Amounts:
    def __init__(self, table: Table, draft: Draft) -> None:
        self.draft = draft
        self.problems = draft.problems
        numbers = _separated_numbers(table)
        marks = {found[1] for found in numbers if not quantities.GROUPED.fullmatch(found[0])}
        # A comma-separated file has decimal points. Other separators go with either mark.
        is_known = len(marks) == 1 or (not marks and table.grid.separator == ",")
        self._comma: quantities.Comma = "," in marks if is_known else None

    def comma(self, cell: Cell) -> quantities.Comma:
        return False if cell.is_number else self._comma

    def unit(self, cell: Cell, of_column: str) -> str:
        """The unit of a time: the one that the cell's format shows, or else the column's."""
        shown = cell.unit.casefold()
        if shown in quantities.SECONDS_IN:
            return shown
        if _SECONDS_ELSEWHERE.fullmatch(shown):
            return "s"
        if any(map(str.isalpha, shown)):
            text = f"the cell's format shows the unknown unit {quote(cell.unit)}"
            if of_column == "s":
                raise ChartError(f"{text}. Use ms, s, min or h.")
            self.problems.warn(cell.place, f"{text}, so it is in the column's {of_column}.")
        return of_column

    def delay(self, cell: Cell, unit: str) -> Any:
        fixed = quantities.delay(cell.text, self.comma(cell), self.unit(cell, unit))
        return self._computed_time(cell, unit) if fixed is None else fixed

    def period(self, cell: Cell, unit: str) -> Any:
        fixed = quantities.period(
            cell.text, self.draft.names.has, self.comma(cell), self.unit(cell, unit)
        )
        return self._computed_time(cell, unit) if fixed is None else fixed

    def rate(self, cell: Cell, unit: str) -> Any:
        """A bare number has the unit that its format shows, or else the column's."""
        text, comma = cell.text, self.comma(cell)
        shown = cell.unit if any(map(str.isalpha, cell.unit)) else unit
        if quantities.number(text, comma) is not None:
            text = f"{text} {shown.replace('/', 'per ')}".strip()
        if (fixed := quantities.rate(text, self.draft.names.has, comma)) is not None:
            return fixed
        if unit and quantities.rate(f"1 {unit}", lambda name: False) != 1:
            raise ChartError("an expression gives events a second. Remove the column's unit.")
        return self._computed(attrs.evolve(cell, text=text), 0, "a rate. Write 0.8/s, 3/min, 40 Hz")

    def weight(self, cell: Cell) -> Any:
        fixed = quantities.weight(cell.text, self.comma(cell))
        return self._computed(cell, 0, "a weight. Write 70, 70%") if fixed is None else fixed

    def _computed_time(self, cell: Cell, unit: str) -> Any:
        if quantities.SECONDS_IN.get(unit) != 1:
            raise ChartError(f"an expression gives seconds, not {unit}. Remove the column's unit.")
        return self._computed(cell, math.inf, "a time. Write 2.5, 500ms, 3..5")

    def _computed(self, cell: Cell, unset: float, kind: str) -> Any:
        """An expression in a column of numbers, where most text is a slip or a mangled number."""
        names = self.draft.names
        words = re.findall(r"[^\W\d]\w*", cell.text)
        if not any(names.has(w) or f"{w}(" in cell.text for w in words):
            text = (
                f"{quote(cell.text)} is not {kind}, an expression of declared data, "
                f"or a call of a bound name: name().{names.unseen_fields()}"
            )
            # A rehearsal has not seen the program's data class, which may have these fields.
            if not names.rehearsal or names.all_fields_known or not _may_be_code(cell.text):
                raise ChartError(text)
            self.problems.warn(cell.place, text, explains_errors=True)
        return self.draft.amount(cell.place, cell.text, unset)


def _may_be_code(text: str) -> bool:
    """False for text such as `NA`, or the `3-may` that a spreadsheet makes of 3-5."""
    if not text.islower() or re.search(r"\d[-/][^\W\d]|[^\W\d][-/]\d", text):
        return False
    try:
        parse_expression(text)
    except ChartError:
        return False
    return True


def _separated_numbers(table: Table) -> Iterator[re.Match[str]]:
    """The typed numbers with a point or a comma. Names, notes and expressions are skipped."""
    columns = [
        index
        for index, cell in table.header.items()
        if table.states_column is None and column_of(cell)[0] in _OF_NUMBERS
    ]
    cells = [line[index] for line in table.body for index in columns if index in line]
    for kind, values in filter(None, map(directive_in, table.grid.lines)):
        cells += values.values() if kind == "data" else ()
    for cell in cells:
        if not cell.is_number and not re.search(
            r"\w\(|[*/+]", quantities.RATE_UNIT.sub("", cell.text[:2000])
        ):
            text = re.sub(rf"{STRING}|\.{{2,3}}", " ", cell.text[:2000])
            yield from _SEPARATED.finditer(text)
