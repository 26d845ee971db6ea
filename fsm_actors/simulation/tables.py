"""Rows of values in CSV or JSON Lines files."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import math
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

from ..chart.ids import ActorId
from ..values.files import FilePath, replacing
from ..values.readable import readable

Row: TypeAlias = dict[str, Any]

_REWRITING_SHARE = 0.2  # of the time, at most
_FORMATS = {".csv": "csv", ".jsonl": "json", ".ndjson": "json"}
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DIGITS = r"[\d\s.,:/%eE+\-)]*"
_NOT_TEXT = re.compile(
    rf"\s*[=+\-@]|[\t\r']|\s*(true|false)\s*$"
    rf"|\s*([$(.]?\d{_DIGITS}({_MONTH}{_DIGITS}|[ap]m?)?|{_MONTH}[\s./\-]*\d{_DIGITS})$",
    re.IGNORECASE,
)


def frozen_value(value: Any) -> Any:
    """A JSON-ready copy for a table, which later changes to `value` do not reach."""
    return readable(value, _for_a_table)


def _for_a_table(value: object) -> object:
    if type(value) is ActorId:
        return f"#{value}"  # as text, since a child's id is too long for a spreadsheet's numbers
    return list(value) if isinstance(value, Iterator) else value


def one_type_each(rows: list[Row]) -> list[Row]:
    """In place, makes floats of the ints in each column that also has floats.

    Polars takes a column's type from its first 100 rows, and would cut a later 1.5 down to 1.
    """
    floats = {name for row in rows for name, value in row.items() if type(value) is float}
    for row in rows:
        for name in floats:
            if type(value := row.get(name)) is int and abs(value) <= 2**53:
                row[name] = float(value)
    return rows


def table_format(path: FilePath) -> str:
    if (kind := _FORMATS.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"{path} has no known ending. Use .csv or .jsonl.")
    return kind


class _Layout:
    """A table's columns, and its rows as text."""

    def __init__(self, path: FilePath) -> None:
        self._is_csv = table_format(path) == "csv"
        self._blanks: Row = {}  # by column: what a row that lacks it holds
        self._marked = False

    def lay_out(self, rows: list[Row], counts: Iterable[str] = ()) -> str:
        """`rows` as text, after adding their new columns. A missing cell of `counts` is 0."""
        new = {name: None for row in rows for name in row if name not in self._blanks}
        self._blanks |= new | dict.fromkeys(new.keys() & set(counts), 0)
        text = self._text(self._cells(row) for row in rows)
        # Excel reads UTF-8 only after a byte-order mark. ASCII gets none, for other readers.
        self._marked |= self._is_csv and not f"{new}{text}".isascii()
        return text

    def header(self) -> str:
        names = self._text([[_csv_cell(name) for name in self._blanks]])
        return "\ufeff" * self._marked + names if self._is_csv else ""

    def _cells(self, row: Row) -> Any:
        full = {name: row.get(name, blank) for name, blank in self._blanks.items()}
        return [_csv_cell(value) for value in full.values()] if self._is_csv else finite(full)

    def _text(self, lines: Iterable[Any]) -> str:
        if not self._is_csv:
            return "".join(json.dumps(line) + "\n" for line in lines)
        csv.writer(text := io.StringIO()).writerows(lines)
        return text.getvalue().encode(errors="backslashreplace").decode()


class TableWriter(_Layout):
    """Streams rows, each at once, so that a kill loses none.

    A new column goes into a CSV's header at once too. Adding it to the earlier rows rewrites the
    file, so that waits if it would take more than a share of the run's time.
    """

    def __init__(self, path: FilePath, keep_until: int | None = None) -> None:
        """`keep_until` carries on an existing file from that tick."""
        super().__init__(path)
        self._path = Path(path)
        self._has_short_rows = False
        self._next_filling = -math.inf
        self.last_kept: int | None = None
        if keep_until is not None and self._path.is_file():
            self._cut_after(keep_until)
        if self.last_kept is None:
            self._marked = False
            self._path.write_bytes(b"")

    def _cut_after(self, tick: int) -> None:
        widths = set()
        with replacing(self._path) as draft, self._open() as old:
            self._marked = old.read(1) == "\ufeff"
            old.seek(0)
            try:
                lines: Iterable[Any]
                line: Any
                if self._is_csv:
                    draft.write(header := old.readline())
                    names = [
                        n.removeprefix("'") for n in next(csv.reader([header.lstrip("\ufeff")]), [])
                    ]
                    old.seek(0)
                    lines = _body_of(_whole_lines(old))
                else:
                    names, lines = [], map(json.loads, _whole_lines(old))
                for line in lines:
                    if (at := int(line[0] if self._is_csv else line["tick"])) > tick:
                        break
                    draft.write(self._text([line]))
                    self.last_kept = at
                    widths.add(len(line))
                    # Only the columns that count transitions have a ">".
                    self._blanks = {n: 0 if ">" in n else None for n in names or line}
            except (ValueError, LookupError, TypeError):
                raise ValueError(
                    f"{self._path} holds no metrics to carry on. Choose another file."
                ) from None
        self._has_short_rows = bool(widths - {len(self._blanks)})  # left by a kill

    def write(self, rows: list[Row], counts: Iterable[str] = ()) -> None:
        columns, marked = len(self._blanks), self._marked
        text = self.lay_out(rows, counts)
        if not columns:
            return self._append(self.header() + text)
        is_wider = (len(self._blanks), self._marked) != (columns, marked)
        self._has_short_rows |= is_wider
        if self._has_short_rows and time.monotonic() >= self._next_filling:
            self.fill_in()
        elif is_wider and self._is_csv:
            with replacing(self._path) as draft, self._open() as old:
                next(csv.reader(old))
                draft.write(self.header())
                shutil.copyfileobj(old, draft)
        self._append(text)

    def fill_in(self) -> None:
        """Give the earlier rows the columns that they lack."""
        if not self._has_short_rows:
            return
        began, blanks = time.monotonic(), list(self._blanks.values())
        with replacing(self._path) as draft, self._open() as old:
            draft.write(self.header())
            if self._is_csv:
                csv.writer(draft).writerows(row + blanks[len(row) :] for row in _body_of(old))
            else:
                draft.writelines(self._text([self._blanks | json.loads(line)]) for line in old)
        self._has_short_rows = False
        self._next_filling = began + (time.monotonic() - began) / _REWRITING_SHARE

    def _append(self, text: str) -> None:
        """Writes all of `text` or, on a full disk, none."""
        rest = memoryview(text.encode())
        with open(self._path, "ab", buffering=0) as file:
            size = file.tell()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                with contextlib.suppress(OSError):
                    file.truncate(size)
                raise

    def _open(self) -> IO[str]:
        return open(self._path, encoding="utf-8", errors="backslashreplace", newline="")


def write_table(path: FilePath, rows: list[Row]) -> None:
    """Writes atomically, so that a failure leaves an earlier file as it was."""
    layout = _Layout(path)
    text = layout.lay_out(rows)
    with replacing(path) as file:
        file.write(layout.header() + text)


def _whole_lines(file: IO[str]) -> Iterator[str]:
    """Leaves out a last line that a kill has cut short."""
    return (line for line in file if line.endswith("\n"))


def _body_of(file: Iterable[str]) -> Iterator[list[str]]:
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        lines = csv.reader(file)
        next(lines, None)
        yield from lines
    finally:
        csv.field_size_limit(usual_limit)


def _csv_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(finite(value), ensure_ascii=False)
    if isinstance(value, float) and math.isnan(value):
        return None
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value


def finite(value: Any) -> Any:
    """`value` with None for NaN and infinity, which JSON does not have."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
