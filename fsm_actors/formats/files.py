"""Opens a chart file, and hands it to the reader of its format."""

import os
from pathlib import Path
from typing import Any

from ..chart.chart import Chart
from ..errors import ChartError
from ..values.file_kinds import other_kind
from . import limits
from .draft import Draft
from .expressions.names import Names
from .problems import Problems, Unreadable
from .readers import documents, grids, native, scxml, tables, xstate
from .text import check_lookalikes, decode, tidy

_DOCUMENTS = {
    ".yaml": documents.read_yaml,
    ".yml": documents.read_yaml,
    ".json": documents.read_json,
    ".toml": documents.read_toml,
}
_WORKBOOKS = (".xlsx", ".xlsm")
_XML = (".scxml", ".xml")
_SUFFIXES = (*_DOCUMENTS, ".csv", ".tsv", ".txt", *_WORKBOOKS, *_XML)
# What `other_kind` calls the files that may have each suffix.
_KINDS = {
    **dict.fromkeys(_WORKBOOKS, ("a workbook", "an archive")),
    **dict.fromkeys(_XML, ("an SCXML chart",)),
}


def read_chart(
    path: str | os.PathLike[str],
    names: Names,
    data_class: type | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[Chart[Any], list[str]]:
    """The chart, and warnings about how the file was read."""
    file = Path(path)
    problems = Problems(os.fspath(path))
    draft = Draft(tidy(file.stem) or "chart", problems, names, data_class)
    suffix = file.suffix.lower()
    with file.open("rb") as stream:
        raw = stream.read(limits.FILE_BYTES + 1)
    try:
        _read(raw, suffix, draft, encoding, sheet)
        return draft.finish(), list(problems.warnings)
    except (Unreadable, limits.TooMuch, ChartError) as error:
        if other := other_kind(raw, "a chart file", *_KINDS.get(suffix, ())):
            raise ChartError(f"{problems.file}: {other}") from None
        if isinstance(error, ChartError):
            raise
        place = problems.line(getattr(error, "line", None))
        raise problems.as_error(f"{place}: {error}") from None


def _read(raw: bytes, suffix: str, draft: Draft, encoding: str | None, sheet: str | None) -> None:
    problems = draft.problems
    if suffix not in _SUFFIXES:
        raise Unreadable(None, f"its format is unknown. Save it as one of {', '.join(_SUFFIXES)}.")
    if sheet is not None and suffix not in _WORKBOOKS:
        raise Unreadable(None, "only a workbook has sheets. Leave the sheet out.")
    limits.check(len(raw), limits.FILE_BYTES, "bytes in a file")

    if suffix in _WORKBOOKS:
        tables.read(grids.from_workbook(raw, sheet, problems), draft)
    elif suffix in _XML:
        scxml.read(raw, encoding, draft)
    elif suffix not in _DOCUMENTS:
        tables.read(grids.from_text(decode(raw, encoding), problems), draft)
    else:
        text = decode(raw, encoding)
        try:
            document = _DOCUMENTS[suffix](text, problems)
        except Unreadable as error:
            check_lookalikes(text, error.line, problems)
            raise
        if not isinstance(document.content, dict):
            raise Unreadable(document.line, "a chart is a mapping with `states`. Start with that.")
        is_xstate = suffix == ".json" and xstate.recognizes(document)
        (xstate.read if is_xstate else native.read)(document, draft)
