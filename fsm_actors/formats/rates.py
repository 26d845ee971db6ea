"""Rates and periods as people write them: `0.8/s`, `3 per min`, `1/5s`, `40 Hz`, `25ms`."""

import re
from collections.abc import Callable

from ..errors import ChartError
from . import quantities
from .problems import quote
from .quantities import DIGITS, SECONDS_IN, Comma, plain

_TIMES = "|".join(SECONDS_IN)
# What follows the count. Its groups are the length and the unit of the time, if it has one.
UNIT = re.compile(rf" ?(?:hz|(?:x ?|times )?(?:/|per |an? ) ?({DIGITS})? ?({_TIMES}))$")


def rate(text: str, is_name: Callable[[str], bool], comma: Comma = False) -> float | None:
    """Events a second; None if `text` is an expression. `is_name` knows the chart's own names."""
    written = plain(text)
    unit = UNIT.search(written)
    count = written[: unit.start()] if unit else written
    number = quantities.number(count, comma)
    if unit and unit[2] and not unit[1] and is_name(name := text.rpartition("/")[2].strip()):
        if number is None:
            return None
        raise ChartError(
            f"{quote(text)} is ambiguous: {name} may be the unit, or the chart's own {name}. "
            f"Write {count} per {name}, or {count} / ({name})."
        )
    if number is None:
        _check_is_expression(text, count, has_unit=unit is not None)
        return None
    seconds = quantities.duration((unit[1] or "1") + unit[2], comma) if unit and unit[2] else 1
    if not seconds or number < 0:
        raise ChartError(f"{quote(text)} is out of range. Use a finite rate of 0 or more.")
    return number / seconds


def period(
    text: str, is_name: Callable[[str], bool], comma: Comma = False, unit: str = "s"
) -> float | tuple[float, float] | None:
    """A time, a range of times, or a rate as the time between its events; None if none of those."""
    if not (per := UNIT.search(plain(text))):
        return quantities.delay(text, comma, unit)
    if per[1]:
        raise ChartError(
            f"{quote(text)} is ambiguous: it may be a fraction of a time, or so many in that time. "
            "Write one time, such as 25ms, or a rate such as 40/s."
        )
    if (often := rate(text, is_name, comma)) == 0:
        raise ChartError(f"{quote(text)} has no period. Use a rate above 0, or remove the row.")
    return None if often is None else 1 / often


def _check_is_expression(text: str, count: str, has_unit: bool) -> None:
    if quantities.RANGE.fullmatch(count):
        problem = "is a range. Write one rate, or give `every` a range of times"
    elif count.endswith("%"):
        problem = "is a chance, not a rate. Write how often it happens, such as 0.8/s or 3/min"
    elif has_unit:
        problem = "has a unit, which only a number can have. An expression counts in seconds"
    elif not (found := quantities.QUANTITY.fullmatch(count)):
        return
    elif found[2] in SECONDS_IN:
        problem = f"is a time. For once in that time on average write 1/{count}, or use `every`"
    else:
        problem = f"has the unknown unit {found[2]!r}. Use /s, /min, /h or Hz"
    raise ChartError(f"{quote(text)} {problem}.")
