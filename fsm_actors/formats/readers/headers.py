"""Finds a table's header among titles and notes, and with it the table's shape."""

import re
import unicodedata
from collections.abc import Iterable

import attrs

from ..problems import Unreadable, quote
from .grids import Cell, Grid, Line

_SYNONYMS = {
    "from": ("from", "source", "state", "fromstate", "sourcestate", "currentstate"),
    "on": ("on", "event", "trigger", "onevent"),
    "when": ("when", "condition", "guard", "if"),
    "after": ("after", "delay", "timer"),
    "to": ("to", "target", "tostate", "targetstate", "nextstate", "next"),
    "weight": ("weight", "chance", "probability"),
    "do": ("do", "action", "actions"),
    "animation": ("animation", "anim"),
    "cooldown": ("cooldown",),
    "immediate": ("immediate",),
    "reenter": ("reenter",),
    "notes": ("note", "notes", "comment", "comments", "description", "remarks"),
}
_MEANINGS = {word: column for column, words in _SYNONYMS.items() for word in words}
_CORNERS = (*_SYNONYMS["from"], "states", "stateevent", "statesevents", "fromon", "fromevent")
_SEARCHED = 100  # rows

COLUMNS = tuple(column.title() for column in _SYNONYMS)
_DIRECTIVE = re.compile(r"(final|data|public)\s*:(.*)", re.IGNORECASE | re.DOTALL)


@attrs.frozen
class Table:
    grid: Grid
    header: Line
    body: list[Line]
    states_column: int | None  # of a matrix; None for a row per transition
    certain: bool = True


def meaning(cell: Cell) -> tuple[str | None, str | None]:
    """The column that a header cell names, and the unit in `After (ms)`."""
    text = unicodedata.normalize("NFKC", cell.text[:100]).casefold()
    if text.startswith("#"):
        return "notes", None
    unit = re.search(r"[(\[]\s*(\w+|%)\s*[)\]]$", text)
    return _MEANINGS.get(_letters(text[: unit.start()] if unit else text)), unit[
        1
    ] if unit else None


def first_cell(line: Line) -> Cell:
    return next(iter(line.values()))


def directive_in(line: Line) -> tuple[str, Line] | None:
    """For a row such as `Final:, Dead`: its kind, and the cells with its values."""
    first = first_cell(line)
    for index, cell in line.items():
        if (found := _DIRECTIVE.match(cell.text)) and (cell is first or not found[2]):
            values = {at: other for at, other in line.items() if other != cell}
            if rest := found[2].strip():
                values = {index: Cell(rest, cell.place), **values}
            return found[1].lower(), values
    return None


def find_table(grids: Iterable[Grid]) -> Table:
    """The one sheet, or the best way of splitting a text, that makes a table."""
    tables, fault = [], None
    for grid in grids:
        fault = fault or grid.fault
        if table := _table_in(grid):
            tables.append(table)
            if table.certain and grid.sheet is None:
                break
    tables = [table for table in tables if table.certain] or tables
    if not tables:
        raise fault or Unreadable(
            None,
            "no header row was found. Name the columns From, On and To, "
            "or for a matrix, State and then the events.",
        )
    if len(tables) > 1 and tables[0].grid.sheet is not None:
        sheets = ", ".join(quote(table.grid.sheet) for table in tables)
        raise Unreadable(
            None, f"the sheets {sheets} each hold a chart. Name one (sheet=, --sheet)."
        )
    if tables[0].grid.fault:
        raise tables[0].grid.fault
    return tables[0]


def _table_in(grid: Grid) -> Table | None:
    lines = [line for line in grid.lines if not _is_aside(line)]
    top = [
        (index, line)
        for index, line in enumerate(lines[:_SEARCHED])
        if len({cell.text for cell in line.values()}) > 1
    ]
    for index, line in top:
        named = {meaning(cell)[0] for cell in line.values()} - {None, "notes"}
        most = len(named) >= 3 and 2 * len(named) > len(line)
        if {"from", "to"} <= named or most:
            return Table(grid, line, lines[index + 1 :], None)
    for index, line in top:
        corners = [at for at, cell in line.items() if _letters(cell.text.casefold()) in _CORNERS]
        if corners and (table := Table(grid, line, lines[index + 1 :], corners[0])).body:
            # A row of particulars above the table, such as `Source, wiki`, is narrower than it.
            widest = max(len(each) for each in table.body[:_SEARCHED])
            if widest <= len(line) or first_cell(line).text.casefold().startswith("state"):
                return table
    # A matrix whose corner is empty, or in another language.
    for index, line in enumerate(lines[:_SEARCHED]):
        body = lines[index + 1 :]
        if body and _heads_matrix(line, body[:_SEARCHED]):
            return Table(grid, line, body, min(body[0]), certain=False)
    return None


def _heads_matrix(header: Line, body: list[Line]) -> bool:
    column = min(body[0])
    events = {cell.text for index, cell in header.items() if index > column}
    if not events or len(events) < len(header) - 1 or any("/" in text for text in events):
        return False
    if not all(min(line) == column and line.keys() - {column} <= header.keys() for line in body):
        return False
    states = {line[column].text for line in body}
    cells = [cell.text for line in body for index, cell in line.items() if index > column]
    named = sum(text in states or text.partition("/")[0].strip() in states for text in cells)
    return named > 0 and 2 * named >= len(cells)


def _is_aside(line: Line) -> bool:
    """A comment, a rule of dashes, or a row such as `Final: Dead`."""
    first = first_cell(line)
    is_comment = first.text.startswith("#") and first.text != "#" and not first.fault
    is_rule = all(re.fullmatch(r"[-=_:]{3,}|```\w*", cell.text) for cell in line.values())
    return is_comment or is_rule or directive_in(line) is not None


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
