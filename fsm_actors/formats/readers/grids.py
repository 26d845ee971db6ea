"""CSV, TSV and workbooks as rows of cells, each with its text, its place, and its unit or error."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import attrs

from ...extras import import_extra
from .. import limits
from ..problems import Problems, Unreadable, hint
from ..text import tidy

# Spreadsheets translate their errors. `_ERROR` lists the English ones and the irregular ones.
# `_LIKE_AN_ERROR` matches the usual form of the rest: capitals that end in ! or ?.
_ERROR = re.compile(
    r"#(?:REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!|SPILL!|N/[ABDV]|NV|I/T|YOK|\u041d/\u0414"
    r"|HI\xc1NYZIK|NEN\xcd_K_DISPOZICI|NEDOSTUPN\xdd|GETTING_DATA)|(?:Err|Fehler): ?[57]\d\d"
)
_LIKE_AN_ERROR = re.compile(
    r"#(?!TO-?DO|FIX|NOTE|WIP)[\xa1\xbf]?(?:\w[\w/.]{1,24}!|(?:N\w{2,5}|AD|[^\0-\x7f]{2,5})\?)"
)
_ESCAPED = re.compile(r"_x(000[9ABD]|0020)_", re.IGNORECASE)
_FORMAT_PIECE = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|General|E[-+]|(.)'
)


@attrs.frozen
class Cell:
    text: str
    place: str
    fault: str | None = None  # why the text is not what its author typed
    is_number: bool = False  # stored as a number, so a point in `text` is a decimal point
    unit: str = ""  # what a number's format shows beside it


Line = dict[int, Cell]  # the filled cells of a row, by column


def cell_text(raw: str) -> str:
    """Excel writes a carriage return as `_x000D_`, which also survives a conversion to CSV."""
    text = _ESCAPED.sub(lambda code: chr(int(code[1], 16)), raw)
    return tidy(re.sub(r"\r+\n?|\v", "\n", text))


def with_errors(line: Line) -> Line:
    """`line` with its spreadsheet errors as faults. Alone in a row, `#FIX!` is a comment."""
    marked = dict(line)
    for index, cell in line.items():
        text = cell.text
        if _ERROR.fullmatch(text) or (
            len(line) > 1 and _LIKE_AN_ERROR.fullmatch(text) and text.isupper()
        ):
            marked[index] = _error(text, cell.place)
    return marked


def _error(text: str, place: str) -> Cell:
    return Cell(text, place, f"the cell holds the error {text}. Mend its formula.")


def from_sheet(cell: Any, source: Any, place: str) -> Cell:
    """From openpyxl's two readings of a cell: with its saved result, and with its formula."""
    value = cell.value
    if value is None:
        if source.data_type == "f" and cell.data_type not in ("s", "str"):
            fault = "the formula has no saved result. Open the workbook and save it again."
            return Cell("=", place, fault)
        return Cell("", place)
    if cell.data_type == "e":
        return _error(str(value), place)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        fault = "the spreadsheet made this a date or time. Write 3..5 or 90s instead."
        return Cell(str(value), place, fault)
    if isinstance(value, bool):
        return Cell(str(value).lower(), place)
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}"), cell.number_format or "", place)
    return Cell(cell_text(str(value)), place)


def _number(value: Decimal, number_format: str, place: str) -> Cell:
    sections = [["", ""]]  # each section of the format: its digit codes, and its literal text
    for quoted, escaped, currency, code in _FORMAT_PIECE.findall(number_format):
        if code == ";":
            sections.append(["", ""])
        elif code and code in "0#?.,%@/":
            sections[-1][0] += code
        else:
            sections[-1][1] += quoted + escaped + currency + code
    codes, shown = sections[0]
    if "%" in codes:
        return Cell(f"{(value * 100).normalize():f}%", place, is_number=True)
    unit = tidy(shown).strip("~\u2248()[]+-. ")
    # A format with conditions has no single unit. A trailing comma shows the value in thousands.
    if re.search(r"\[[<>=]", number_format) and len({text.strip() for _, text in sections}) > 1:
        unit = number_format
    elif unit and codes.endswith(","):
        value = value.scaleb(-3 * (len(codes) - len(codes.rstrip(","))))
    return Cell(f"{value:f}", place, is_number=True, unit=unit)


# Rows of cells.


_SEPARATORS = (",", ";", "\t", "|")
_END = "\0"  # marks the end; `decode` refuses text that has a NUL
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})"')


@attrs.frozen
class Grid:
    lines: list[Line]  # without the blank ones
    sheet: str | None = None
    separator: str | None = None
    fault: Unreadable | None = None


def column_letters(index: int) -> str:
    before, last = divmod(index, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)


def from_text(text: str, problems: Problems, also: str = "") -> Iterator[Grid]:
    """The text as split by each separator that it may have, the most frequent first.

    The separator `also` is tried even if the text lacks it, as a table of one column does.
    """
    if declared := re.match(r'\s*"?sep=(.)"?[,;\t ]*(?=\n|\Z)', text, re.IGNORECASE):
        separators = [declared[1]]
        text = "\n" * declared[0].count("\n") + text[declared.end() :]
    else:
        found = (s for s in _SEPARATORS if s in text or s == also)
        separators = sorted(found, key=text.count, reverse=True)
    for separator in separators:
        yield _split(text, separator, problems)


def _split(text: str, separator: str, problems: Problems) -> Grid:
    lines: list[Line] = []
    start, fault, count = 1, None, limits.Tally(limits.VALUES, "cells")
    # `csv` lets an unclosed quote swallow the rest of the text. Then it swallows the end mark too.
    rows = io.StringIO(f"{text}\n{_END}")
    try:
        reader = csv.reader(rows, delimiter=separator, skipinitialspace=True)
        for number, row in enumerate(reader, 1):
            if row and row[-1].endswith(_END):
                if row != [_END]:
                    fault = Unreadable(start, 'a quote opens here and never closes. Add the ".')
                break
            count.add(len(row) + 1)
            place = problems.line(start)
            cells = {
                index: Cell(content, f"{place}, cell {column_letters(index)}{number}")
                for index, raw in enumerate(row)
                if (content := cell_text(raw))
            }
            if cells:
                lines.append(with_errors(cells))
            start = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        fault = Unreadable(start, f"not valid CSV: {error}. Check the quotes on this line.")
    return Grid(lines, separator=separator, fault=fault)


def from_workbook(raw: bytes, sheet: str | None, problems: Problems) -> list[Grid]:
    """The named sheet, or else all the visible ones."""
    openpyxl = import_extra("openpyxl", "xlsx", "Reading a workbook")
    try:
        _check_archive(raw)
        # openpyxl warns of each feature that it could not save again. Nothing is saved here.
        with warnings.catch_warnings(action="ignore"):
            values, formulas = (
                openpyxl.load_workbook(
                    io.BytesIO(raw), read_only=True, data_only=data_only, keep_links=False
                )
                for data_only in (True, False)
            )
            titles = [page.title for page in values.worksheets]
            if sheet is not None and sheet not in titles:
                raise Unreadable(None, f"there is no sheet {sheet!r}. {hint(sheet, titles)}")
            count = limits.Tally(limits.VALUES, "cells")
            return [
                _sheet(page, formulas[page.title], problems.file, count)
                for page in values.worksheets
                if (page.title == sheet if sheet else page.sheet_state == "visible")
            ]
    except (Unreadable, limits.TooMuch):
        raise
    except Exception as error:  # A damaged workbook can fail in any way at all.
        raise Unreadable(
            None,
            f"not a readable workbook ({type(error).__name__}). "
            "Save it again as .xlsx, without a password.",
        ) from error


def _check_archive(raw: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        parts = archive.infolist()
        limits.check(sum(p.file_size for p in parts), limits.UNPACKED_BYTES, "bytes unpacked")
        elements = limits.Tally(limits.VALUES, "XML elements")
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(part.filename)
            with archive.open(part) as stream:
                content = stream.read(part.file_size).replace(b"\0", b"")
            if b"<!ENTITY" in content:
                raise Unreadable(None, "the workbook declares XML entities. Save it again.")
            elements.add(content.count(b"<") - content.count(b"</"))


def _sheet(page: Any, formulas: Any, file: str, count: limits.Tally) -> Grid:
    from openpyxl.utils import column_index_from_string as number_of

    # The size that a sheet states may be wrong, or take in a million formatted rows.
    page.reset_dimensions()
    formulas.reset_dimensions()
    lines: dict[int, Line] = {}
    for number, (row, written) in enumerate(zip(page.rows, formulas.rows, strict=True), 1):
        count.add(len(row) + 1)
        for index, (cell, source) in enumerate(zip(row, written, strict=True)):
            if cell.value is not None or source.value is not None:
                name = f"{column_letters(index)}{number}"
                place = f"{file}, sheet {page.title!r}, cell {name}"
                if (read := from_sheet(cell, source, place)).text:
                    lines.setdefault(number, {})[index] = read
    lines = {number: with_errors(line) for number, line in lines.items()}

    # Merged cells all get the first one's value. openpyxl's read-only mode does not list them.
    with page._get_source() as stream:  # noqa: SLF001
        merged = _MERGED.findall(stream.read())
    for left, top, right, bottom in merged:
        columns = range(number_of(left.decode()) - 1, number_of(right.decode()))
        if first := lines.get(int(top), {}).get(columns.start):
            for number in range(int(top), int(bottom) + 1):
                count.add(len(columns) + 1)
                lines.setdefault(number, {}).update(dict.fromkeys(columns, first))
    return Grid([dict(sorted(lines[n].items())) for n in sorted(lines)], sheet=page.title)
