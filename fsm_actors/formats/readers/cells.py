"""What a spreadsheet's cell says: its text, the unit that its format shows, or its error."""

import datetime
import re
from decimal import Decimal
from typing import Any

import attrs

from ..text import tidy

# Spreadsheets translate their errors. Most are in capitals and end in ! or ?, but not these.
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
    is_number: bool = False  # so its point is a decimal point, whatever the author's language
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
    sections = [["", ""]]  # the codes of each, and the text that it shows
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
    # A condition picks the unit by the value, and a last comma shows the value in thousands.
    if re.search(r"\[[<>=]", number_format) and len({text.strip() for _, text in sections}) > 1:
        unit = number_format
    elif unit and codes.endswith(","):
        value = value.scaleb(-3 * (len(codes) - len(codes.rstrip(","))))
    return Cell(f"{value:f}", place, is_number=True, unit=unit)
