"""A sweep's points, from a table with a column for each parameter and a row for each point."""

import contextlib
import logging
import re
from collections.abc import Iterable
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path

from ..errors import ChartError, ScenarioError, suggest
from ..formats import limits, quantities
from ..formats.problems import Problems, Unreadable, quote
from ..formats.readers import grids
from ..formats.readers.grids import Cell, Line
from ..formats.text import decode
from ..simulation.parameters import Parameters
from ..simulation.sweeps import check_names

logger = logging.getLogger("fsm_actors")

_SPACED = re.compile(r"[-+]?\d{1,3}(?:[ '\u202f\u2019]\d{3})+(?:[.,]\d+)?")  # thousands
_DECIMAL = re.compile(r"[-+\u2212]?\d*([.,])\d+(?:[eE][-+]?\d+)? ?%?")


def read_points(path: str, parameters: Parameters) -> list[dict[str, object]]:
    problems = Problems(path)
    try:
        points = _read(_find_table(Path(path), parameters, problems), parameters, problems)
    except (Unreadable, limits.TooMuch) as error:
        # The readers' own advice is for charts.
        text = str(error).replace("A chart needs at least one state.", "Name the parameters in it.")
        text = text.replace("Split or simplify the chart.", "Pass so many points from Python.")
        text = text.replace(", or name its encoding (encoding=, --encoding)", "")
        raise problems.as_error(f"{problems.line(getattr(error, 'line', None))}: {text}") from None
    if problems.errors:
        raise problems.as_error()
    for warning in problems.warnings:
        logger.warning("%s", warning)
    return points


def _find_table(path: Path, parameters: Parameters, problems: Problems) -> grids.Grid:
    """Tries each sheet or separator, and returns the table whose header names most parameters."""
    with path.open("rb") as file:
        raw = file.read(limits.FILE_BYTES + 1)
    limits.check(len(raw), limits.FILE_BYTES, "bytes in a file")
    candidates: Iterable[grids.Grid]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        candidates = grids.from_workbook(raw, None, problems)
    else:
        candidates = grids.from_text(decode(raw, None), problems, also=";")
    names, tables = {_plain(name) for name in parameters}, []
    for grid in candidates:
        lines = [line for line in grid.lines if not _is_comment(line)]
        named = [sum(_plain(cell.text) in names for cell in line.values()) for line in lines]
        if any(named) or (lines and parameters.takes_any):
            start = named.index(max(named))
            fits = all(max(line) <= max(lines[start]) for line in lines[start:])
            table = grids.Grid(lines[start:], grid.sheet, grid.separator, grid.fault)
            tables.append(((max(named), fits), table))
    if not tables:
        known = ", ".join(parameters) or "this scenario has none"
        raise Unreadable(None, f"no row names a parameter ({known}). Put those in the first row.")
    best = max(tables, key=lambda entry: entry[0])[1]
    if best.sheet is not None and len(tables) > 1:
        sheets = " and ".join(repr(table.sheet) for _, table in tables)
        raise Unreadable(None, f"the sheets {sheets} could each be the points. Hide all but one.")
    if best.fault is not None:
        raise best.fault
    return best


def _read(table: grids.Grid, parameters: Parameters, problems: Problems) -> list[dict[str, object]]:
    header, *body = table.lines
    columns = _name_columns(header, body, parameters, problems)
    if problems.errors:
        return []
    if not body:
        raise Unreadable(None, "there are no points under the names. Add a row for each.")
    numeric = {index for index, name in columns.items() if parameters.accepts(name, 1)}
    cells = [cell for line in body for index, cell in line.items() if index in numeric]
    comma, points = _has_decimal_commas(cells, table.separator), []
    for line in body:
        for index, cell in line.items():
            # pandas and R write the numbers of the rows first, under no name.
            if index not in header and not (index < min(header) and cell.text.isdigit()):
                problems.add(
                    cell.place,
                    f"{quote(cell.text)} is under no name. Name its column, or if the comma "
                    "before it is part of a value, put that in quotes.",
                )
        point = {}
        for index, name in columns.items():
            found = line.get(index)
            place = found.place if found else line[min(line)].place.rpartition(", cell")[0]
            with problems.at(place):
                point[name] = _value(found, name, parameters, comma)
        points.append(point)
    return points


def _name_columns(
    header: Line, body: list[Line], parameters: Parameters, problems: Problems
) -> dict[int, str]:
    exact, columns = list(parameters), dict[int, str]()
    names = {_plain(name): name for name in exact}
    headings = {_plain(cell.text) for cell in header.values()}
    absent = [name for name in exact if _plain(name) not in headings]
    for index, cell in header.items():
        if cell.text.startswith("#"):
            continue
        name = cell.text if cell.text in exact else names.get(_plain(cell.text), cell.text)
        try:
            check_names([name])
        except ScenarioError as error:
            problems.add(cell.place, str(error))
            continue
        is_unknown = name not in exact and not parameters.takes_any
        texts = [line[index].text for line in body if index in line]
        is_meant = get_close_matches(_plain(name), names) or _suit_any(texts, absent, parameters)
        if is_unknown and _are_notes(texts) and not is_meant:
            problems.warn(cell.place, f"{quote(name)} is no parameter, so its column is skipped.")
            continue
        if is_unknown:
            hint = f"{suggest(name, exact)} To skip a column, begin its name with #."
            problems.add(cell.place, f"there is no parameter {quote(name)}. {hint}")
        elif name in columns.values():
            problems.add(cell.place, f"{name} has two columns. Delete one.")
        columns[index] = name
    return columns


def _suit_any(texts: list[str], names: list[str], parameters: Parameters) -> bool:
    """Whether `texts` parse as one of the parameters `names`, which suggests a misspelt header."""
    for name in names:
        with contextlib.suppress(ScenarioError):
            return bool([parameters.parse(name, text) for text in texts])
    return False


def _are_notes(texts: list[str]) -> bool:
    return not any(re.fullmatch(r"[-+\d.,eE% ]+|true|false", text, re.IGNORECASE) for text in texts)


def _value(cell: Cell | None, name: str, parameters: Parameters, comma: quantities.Comma) -> object:
    if cell is None:
        if parameters.allows_none(name):
            return None
        if parameters.accepts(name, "") and not parameters.accepts(name, 1):
            return ""
        raise ChartError(f"{name} is empty. Fill it in.")
    if cell.fault is not None:
        raise ChartError(cell.fault)
    text = cell.text
    if parameters.accepts(name, 1):
        text = re.sub(r"[ '\u202f\u2019]", "", text) if _SPACED.fullmatch(text) else text
        digits = text.removesuffix("%")
        if (number := quantities.number(digits, False if cell.is_number else comma)) is not None:
            number = number if digits == text else float(Decimal(str(number)) / 100)
            text = str(parameters.fit(name, number))
    elif parameters.accepts(name, True) and text.casefold() in quantities.YES | quantities.NO:
        return quantities.flag(text)
    try:
        return parameters.parse(name, text)
    except ScenarioError:
        raise ChartError(f"{name} is {quote(cell.text)}. {parameters.demand(name)}") from None


def _has_decimal_commas(cells: list[Cell], separator: str | None) -> quantities.Comma:
    """Whether the decimal mark is a comma. None if the cells do not show that."""
    found = (_DECIMAL.fullmatch(cell.text) for cell in cells if not cell.is_number)
    marks = {each[1] for each in found if each and not quantities.GROUPED.fullmatch(each[0])}
    if len(marks) == 1:
        return "," in marks
    return False if not marks and separator == "," else None


def _is_comment(line: Line) -> bool:
    """Whether a line is a comment. A header may start with `#` too, to skip its first column."""
    first = line[min(line)]
    is_prose = len(line) == 1 or first.text.startswith("# ")
    return first.text.startswith("#") and first.fault is None and is_prose


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())
