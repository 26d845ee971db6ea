"""The numbers in a table's cells. What `1.500` means depends on how the others are written."""

import re
from collections.abc import Iterator

from ...errors import ChartError
from .. import quantities
from ..expressions.syntax import STRING
from ..problems import Problems, quote
from .cells import Cell
from .headers import Table, directive_in, meaning

_SEPARATED = re.compile(r"(?<![\d.,])\d*([.,])\d+(?![.,]?\d)")
_SECONDS_ELSEWHERE = re.compile(r"se[ckg]\w*|\u0441(?:\u0435\u043a\w*)?|[\u79d2\ucd08]|[\"\u2033]")


class Amounts:
    def __init__(self, table: Table, problems: Problems) -> None:
        self.problems = problems
        numbers = list(_separated_numbers(table))
        marks = {found[1] for _, found in numbers if not quantities.GROUPED.fullmatch(found[0])}
        separator = table.grid.separator
        self._comma: quantities.Comma = None if len(marks) > 1 else "," in marks
        if not marks and separator != ",":
            self._comma = separator == ";"
            for cell, found in numbers:
                problems.warn(
                    cell.place,
                    f"{found[0]!r} was read as a decimal, but {found[1]!r} may mark thousands. "
                    f"Write {found[0].replace(found[1], '')} or {found[0]}0.",
                )

    def comma(self, cell: Cell) -> quantities.Comma:
        return False if cell.is_number else self._comma

    def unit(self, cell: Cell, of_column: str) -> str:
        """Of a time: the one that the cell's format shows, or else the column's."""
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


def _separated_numbers(table: Table) -> Iterator[tuple[Cell, re.Match[str]]]:
    """The typed numbers with a point or a comma. Names, notes and expressions have no say."""
    columns = [
        index
        for index, cell in table.header.items()
        if table.states_column is None and meaning(cell)[0] in ("after", "weight", "cooldown")
    ]
    cells = [line[index] for line in table.body for index in columns if index in line]
    for kind, values in filter(None, map(directive_in, table.grid.lines)):
        cells += values.values() if kind == "data" else ()
    for cell in cells:
        if not cell.is_number and not re.search(r"\w\(|[*/+]", cell.text):
            text = re.sub(rf"{STRING}|\.{{2,3}}", " ", cell.text[:2000])
            yield from ((cell, found) for found in _SEPARATED.finditer(text))
