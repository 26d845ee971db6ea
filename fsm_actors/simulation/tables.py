"""Rows of values in CSV or JSON Lines files."""

from __future__ import annotations

import contextlib
import csv
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

from ..chart.ids import ActorId
from ..storage.files import FilePath, replacing
from ..storage.readable import readable

Row: TypeAlias = dict[str, Any]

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


def table_format(path: FilePath) -> str:
    if (kind := _FORMATS.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"{path} has no known ending. Use .csv or .jsonl.")
    return kind


class TableWriter:
    """Streams rows. When a new column turns up, the file is written again with it in every row."""

    def __init__(self, path: FilePath, keep_until: int | None = None) -> None:
        """`keep_until` carries on an existing file from that tick."""
        self._path = Path(path)
        self._is_csv = table_format(path) == "csv"
        self._blanks: Row = {}  # by column: what a row that lacks it holds
        self._marked = False
        self.last_kept: int | None = None
        if keep_until is not None and self._path.exists():
            self._cut_after(keep_until)
        self._file = self._open("w" if self.last_kept is None else "a")

    def _cut_after(self, tick: int) -> None:
        with replacing(self._path) as draft, self._open("r") as old:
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
                    lines = _body_of(old)
                else:
                    names, lines = [], map(json.loads, old)
                for line in lines:
                    if (at := int(line[0] if self._is_csv else line["tick"])) > tick:
                        break
                    self._emit(draft, [line])
                    self.last_kept = at
                    # Only the columns that count transitions have a ">".
                    self._blanks = {n: 0 if ">" in n else None for n in names or line}
            except (ValueError, LookupError, TypeError):
                raise ValueError(
                    f"{self._path} holds no metrics to carry on. Choose another file."
                ) from None

    def write(self, rows: list[Row], counts: Iterable[str] = ()) -> None:
        """A column among `counts` is 0 where it is absent; any other is empty."""
        new = {name: None for row in rows for name in row if name not in self._blanks}
        lines = [self._cells(row, self._blanks | new) for row in rows]
        # Excel takes a file for UTF-8 only if it has the mark, which other readers like less.
        mark = self._is_csv and not self._marked and not repr([new, lines]).isascii()
        if new or mark:
            self._rewrite(new | dict.fromkeys(new.keys() & set(counts), 0), mark)
            lines = [self._cells(row, self._blanks) for row in rows]
        self._emit(self._file, lines)
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _open(self, mode: str) -> IO[str]:
        return open(self._path, mode, encoding="utf-8", errors="backslashreplace", newline="")

    def _cells(self, row: Row, blanks: Row) -> Any:
        full = {name: row.get(name, blank) for name, blank in blanks.items()}
        return [_csv_cell(value) for value in full.values()] if self._is_csv else finite(full)

    def _emit(self, file: IO[str], lines: Iterable[Any]) -> None:
        if self._is_csv:
            csv.writer(file).writerows(lines)
        else:
            file.writelines(json.dumps(line) + "\n" for line in lines)

    def _rewrite(self, new: Row, mark: bool) -> None:
        self._file.close()
        self._blanks |= new
        self._marked |= mark
        with replacing(self._path) as draft, self._open("r") as old:
            if self._is_csv:
                draft.write("\ufeff" if self._marked else "")
                self._emit(draft, [[_csv_cell(name) for name in self._blanks]])
                self._emit(draft, ([*cells, *new.values()] for cells in _body_of(old)))
            else:
                self._emit(draft, (json.loads(line) | new for line in old))
        self._file = self._open("a")


def write_table(path: FilePath, rows: list[Row]) -> None:
    with contextlib.closing(TableWriter(path)) as table:
        table.write(rows)


def _body_of(file: IO[str]) -> Iterator[list[str]]:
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
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
