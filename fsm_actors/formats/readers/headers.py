"""Finds a table's header among titles and notes, and with it the table's shape."""

import re
import unicodedata
from collections.abc import Iterable

import attrs

from ..problems import Problems, Unreadable, quote
from ..quantities import RATE_UNIT, SECONDS_IN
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
# These words could also be a matrix's events, so the cells below them decide the table's shape.
_FURTHER_SYNONYMS = {
    "from": "src start startstate old oldstate current presentstate origin originstate",
    "on": "events eventname triggers input signal message",
    "when": "conditions guards cond guardcondition",
    "after": "timeout wait",
    "to": "new newstate dest dst destination deststate destinationstate end endstate goto goesto "
    "result resultstate resultingstate",
    "weight": "prob odds",
    "do": "effect effects",
}
_MEANINGS = {word: column for column, words in _SYNONYMS.items() for word in words}
_FURTHER = {word: column for column, words in _FURTHER_SYNONYMS.items() for word in words.split()}
# These headers do not decide a table's shape, since a matrix may have an event called Suspend.
_ONLY_IN_ROWS = re.compile(
    r"(rate|every|period|interval|phase|suspend|id|row id)(?:[\s_]*[(\[] ?(.+?) ?[)\]]|[\s_]*(/.+)"
    r"|[\s_]+(?:in )?(.+))?"
)
_COLUMN_OF = {"period": "every", "interval": "every", "row id": "id"}
# These headers are hardly ever events.
_ONLY_TO = re.compile(r"(?:new|dest|destination|end|result|resulting)state|de?st|destination")
_ONLY_ON = re.compile(r"(?:on)?event(?:s|name)?")
_MATRIX_CORNERS = ("stateevent", "statesevents", "fromon", "fromevent")
_CORNERS = (*_SYNONYMS["from"], "states", *_MATRIX_CORNERS)
_SEARCHED = 100  # rows

NOTHING = ("-", "\u2013", "\u2014")
COLUMNS = (*(column.title() for column in _SYNONYMS), "Rate", "Every", "Phase", "Suspend", "Id")
SUSPENDING = re.compile(r"\( ?suspend ?\)", re.IGNORECASE)  # after the target in a matrix's cell
_DIRECTIVE = re.compile(r"(initial|final|data|public|include)\s*:(.*)", re.IGNORECASE | re.DOTALL)


@attrs.frozen
class Table:
    grid: Grid
    header: Line
    body: list[Line]
    states_column: int | None  # of a matrix; None for a row per transition
    certain: bool = True


def meaning(cell: Cell) -> tuple[str | None, str | None]:
    """The column that a header cell names, and the unit in `After (ms)`."""
    if cell.text.startswith("#"):
        return "notes", None
    word, unit = _word_and_unit(cell)
    return _MEANINGS.get(word) or _FURTHER.get(word), unit


def column_of(cell: Cell) -> tuple[str | None, str | None]:
    """Like `meaning`, in a table that is known to have a row per transition."""
    text = unicodedata.normalize("NFKC", cell.text[:100]).casefold().rstrip("?:*")
    if not (found := _ONLY_IN_ROWS.fullmatch(" ".join(text.split()))):
        return meaning(cell)
    column, unit = _COLUMN_OF.get(found[1], found[1]), found[2] or found[3] or found[4]
    if unit is None:
        return column, None
    if column == "rate":
        unit = re.sub(r"^(?:1|events) ?(?=/|per)", "", unit.replace("_", " "))
        return (column, unit) if RATE_UNIT.match(unit) else meaning(cell)
    return (column, unit) if column == "every" and unit in SECONDS_IN else meaning(cell)


def _word_and_unit(cell: Cell) -> tuple[str, str | None]:
    text = unicodedata.normalize("NFKC", cell.text[:100]).casefold()
    if unit := re.search(r"[(\[]\s*(\w+|%)\s*[)\]]$", text):
        return _letters(text[: unit.start()]), unit[1]
    unit = re.fullmatch(r"(after|delay|timer|timeout|cooldown)[\s_/]+(?:in )?(\w+)", text)
    if unit and unit[2] in SECONDS_IN:
        return unit[1], unit[2]
    return _letters(text), None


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
            kind = found[1].lower()
            # A title or a note may begin with "Include:" too.
            pairs = ["=" in value.text for value in values.values()]
            if kind != "include" or (any(pairs) and (cell is first or all(pairs))):
                return kind, values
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
        words = (_word_and_unit(cell)[0] for cell in line.values() if cell.text[0] != "#")
        named = {*map(_MEANINGS.get, words)} - {None, "notes"}
        most = len(named) >= 3 and 2 * len(named) > len(line)
        if {"from", "to"} <= named or most:
            return Table(grid, line, lines[index + 1 :], None)
    matrix = _matrix_in(grid, lines, top)
    if matrix and _is_rows(matrix):
        return attrs.evolve(matrix, states_column=None)
    if matrix and not _foreign_columns(matrix, share=0):
        return matrix
    for index, line in top:
        if matrix and line is matrix.header:
            break
        if {"from", "to"} <= {meaning(cell)[0] for cell in line.values()} and _is_telling(line):
            return Table(grid, line, lines[index + 1 :], None, certain=False)
    return matrix


def _is_telling(header: Line) -> bool:
    """False for a header of two vague words such as `Start, End`, which could head any table."""
    return len(header) > 2 or any(_ONLY_TO.fullmatch(_word_and_unit(c)[0]) for c in header.values())


def _is_rows(matrix: Table) -> bool:
    """Whether a header such as `State, Trigger, ...` names columns after all, and not events."""
    foreign = _foreign_columns(matrix) if _is_telling(matrix.header) else []
    if any(meaning(cell)[0] for cell in foreign):
        return True
    if foreign and any(meaning(cell)[0] == "to" for cell in matrix.header.values()):
        return True
    words = {index: _word_and_unit(cell)[0] for index, cell in matrix.header.items()}
    if any(_ONLY_ON.fullmatch(words[index]) for index in _columns_of_names(matrix)):
        return True
    has_on = len(words) == 2 or any(meaning(cell)[0] == "on" for cell in matrix.header.values())
    return has_on and any(map(_ONLY_TO.fullmatch, words.values()))


def check_matrix(table: Table, problems: Problems) -> None:
    """Reports a table that was read as a matrix, but may be rows under unknown headers."""
    fix = "For a row per transition, name the columns From, On and To"
    for cell in _foreign_columns(table)[:1]:
        text = f"the table was read as a matrix, but the column {quote(cell.text)} has no states"
        problems.warn(cell.place, f"{text}. {fix}.", explains_errors=True)
    corner = table.header.get(table.states_column or 0)
    if corner and _letters(corner.text.casefold()) in _MATRIX_CORNERS:
        return
    names = [table.header[index] for index in _columns_of_names(table)]
    states = [line[at].text for line in table.body if (at := table.states_column or 0) in line]
    if len(names) > 1 and (len(set(states)) < len(states) or any(meaning(c)[0] for c in names)):
        # A state with two full rows could only ever use the first.
        (problems.add if len(set(states)) < len(states) else problems.warn)(
            first_cell(table.header).place,
            f"the table was read as a matrix of the events {quote([c.text for c in names])}. "
            f"{fix}. If it is a matrix, write State \\ Event in its corner.",
        )


def _event_columns(matrix: Table) -> dict[int, list[str]]:
    columns: dict[int, list[str]] = {
        index: []
        for index, cell in matrix.header.items()
        if index != matrix.states_column and meaning(cell)[0] != "notes"
    }
    for line in matrix.body:
        for index, cell in line.items():
            # A merged heading is one cell across its row.
            if index in columns and cell.text not in NOTHING and cell is not first_cell(line):
                columns[index].append(cell.text)
    return columns


def _columns_of_names(matrix: Table) -> list[int]:
    """The columns that look like On or To: a name in every filled row, and no animation."""
    columns = _event_columns(matrix)
    rows = sum(len({*line.values()}) > 1 for line in matrix.body)
    return [
        index
        for index, texts in columns.items()
        if len(texts) >= max(rows, 1) and not any("/" in text for text in texts)
    ]


def _foreign_columns(matrix: Table, share: float = 0.5) -> list[Cell]:
    """The headers of the columns in which more than `share` of the cells name no state."""
    column = matrix.states_column
    states = {"previous", *(line[column].text.casefold() for line in matrix.body if column in line)}
    columns = _event_columns(matrix)
    if suspending := [t for texts in columns.values() for t in texts if SUSPENDING.search(t)]:
        states |= {"resume", *map(str.casefold, suspending)}
    return [
        matrix.header[index]
        for index, texts in columns.items()
        if sum(t.casefold() not in states and "/" not in t for t in texts) > share * len(texts)
    ]


def _matrix_in(grid: Grid, lines: list[Line], top: list[tuple[int, Line]]) -> Table | None:
    for index, line in top:
        corners = [at for at, cell in line.items() if _letters(cell.text.casefold()) in _CORNERS]
        if corners and (table := Table(grid, line, lines[index + 1 :], corners[0])).body:
            # A note above the table, such as `Source, wiki`, is narrower than the rows below.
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
