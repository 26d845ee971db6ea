"""CSV, TSV and workbooks as rows of cells that know where they are."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import attrs

from ...extras import import_extra
from .. import limits
from ..problems import Problems, Unreadable, hint
from .cells import Cell, Line, cell_text, from_sheet, with_errors

_SEPARATORS = (",", ";", "\t", "|")
_END = "\0"  # no decoded text has one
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

    `also` is tried even if it is not there, as in a table of one column.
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
    start, count, fault = 1, 0, None
    # An open quote swallows the rest without any complaint from `csv`, this last line included.
    rows = io.StringIO(f"{text}\n{_END}")
    try:
        reader = csv.reader(rows, delimiter=separator, skipinitialspace=True)
        for number, row in enumerate(reader, 1):
            if row and row[-1].endswith(_END):
                if row != [_END]:
                    fault = Unreadable(start, 'a quote opens here and never closes. Add the ".')
                break
            count += len(row) + 1
            limits.check(count, limits.VALUES, "cells")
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
        # It warns of each feature that it would not save again, and nothing is saved here.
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
            reader = _SheetReader(problems)
            return [
                reader.grid(page, formulas[page.title])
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
        elements = 0
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(part.filename)
            with archive.open(part) as stream:
                content = stream.read(part.file_size).replace(b"\0", b"")
            if b"<!ENTITY" in content:
                raise Unreadable(None, "the workbook declares XML entities. Save it again.")
            elements += content.count(b"<") - content.count(b"</")
            limits.check(elements, limits.VALUES, "XML elements")


class _SheetReader:
    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.count = 0

    def spend(self, cells: int) -> None:
        self.count += cells
        limits.check(self.count, limits.VALUES, "cells")

    def grid(self, page: Any, formulas: Any) -> Grid:
        from openpyxl.utils import column_index_from_string as number_of

        # The size that a sheet states may be wrong, or take in a million formatted rows.
        page.reset_dimensions()
        formulas.reset_dimensions()
        lines: dict[int, Line] = {}
        for number, (row, written) in enumerate(zip(page.rows, formulas.rows, strict=True), 1):
            self.spend(len(row) + 1)
            for index, (cell, source) in enumerate(zip(row, written, strict=True)):
                if cell.value is not None or source.value is not None:
                    name = f"{column_letters(index)}{number}"
                    place = f"{self.problems.file}, sheet {page.title!r}, cell {name}"
                    if (read := from_sheet(cell, source, place)).text:
                        lines.setdefault(number, {})[index] = read
        lines = {number: with_errors(line) for number, line in lines.items()}

        # Merged cells all mean what the first says. A read-only sheet does not list them.
        with page._get_source() as stream:  # noqa: SLF001
            merged = _MERGED.findall(stream.read())
        for left, top, right, bottom in merged:
            columns = range(number_of(left.decode()) - 1, number_of(right.decode()))
            if first := lines.get(int(top), {}).get(columns.start):
                for number in range(int(top), int(bottom) + 1):
                    self.spend(len(columns) + 1)
                    lines.setdefault(number, {}).update(dict.fromkeys(columns, first))
        return Grid([dict(sorted(lines[n].items())) for n in sorted(lines)], sheet=page.title)
