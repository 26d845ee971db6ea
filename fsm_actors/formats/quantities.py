"""Numbers, durations, rates, percentages and yes or no, as people write them."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from ..errors import ChartError
from .problems import quote

DIGITS = r"(?:\d+(?:[.,]\d+)*|[.,]\d+)(?:e[-+]?\d{1,3})?"
QUANTITY = re.compile(rf"([-+]?{DIGITS}) ?([a-z]+|%)?")
RANGE = re.compile(rf"({DIGITS}) ?([a-z]*?) ?(?:\.{{2,3}}|-|to) ?({DIGITS}) ?([a-z]*)")
_PAIR = re.compile(r"[\[(] ?([^,;]+?) ?(?:, |;) ?([^,;]+?) ?[\])]")
_DASHES = dict.fromkeys(map(ord, "\u2212\u2013\u2014"), "-")
_LONGEST = 60

# Whether the file has decimal commas; None if it has both those and decimal points.
Comma: TypeAlias = bool | None
GROUPED = re.compile(r"[-+]?([1-9]\d{0,2})([.,])(\d{3})")

SECONDS_IN = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), Decimal("0.001")),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Decimal(1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Decimal(60)),
    **dict.fromkeys(("h", "hour", "hours"), Decimal(3600)),
}
YES = frozenset({"true", "yes", "y", "on", "x", "1", "wahr", "vrai", "\u2713", "\u2714"})
NO = frozenset({"false", "no", "n", "off", "0", "falsch", "faux"})


def flag(text: str) -> bool:
    word = text.strip().casefold()
    if word not in YES | NO:
        raise ChartError(f"{quote(text)} is neither yes nor no. Write true or false.")
    return word in YES


def number(text: str, comma: Comma = False) -> float | None:
    """The signed number that `text` is, if it is one."""
    found = QUANTITY.fullmatch(plain(text))
    if not found or found[2]:
        return None
    value = _decimal(found[1], comma)
    return int(value) if found[1].lstrip("+-").isdigit() else float(value)


def duration(text: str, comma: Comma = False, unit: str = "s") -> float | None:
    """The seconds in `2`, `2s` or `500 ms`; None if `text` is not of that form."""
    found = QUANTITY.fullmatch(plain(text))
    if not found:
        return None
    unit = found[2] or unit
    if unit not in SECONDS_IN:
        raise ChartError(f"{quote(text)} has the unknown unit {unit!r}. Use ms, s, min or h.")
    return _amount(_decimal(found[1], comma) * SECONDS_IN[unit], text)


def delay(text: str, comma: Comma = False, unit: str = "s") -> float | tuple[float, float] | None:
    """A duration, or a range such as `3..5` or `300-500ms`."""
    if (seconds := duration(text, comma, unit)) is not None:
        return seconds
    if found := RANGE.fullmatch(plain(text)):
        unit = found[4] or found[2] or unit
        ends = found[1] + found[2], found[3]
    elif found := _PAIR.fullmatch(plain(text)):
        ends = found[1], found[2]
    else:
        return None
    low, high = (duration(end, comma, unit) for end in ends)
    if low is None or high is None:
        return None
    if low > high:
        raise ChartError(f"the range {quote(text)} runs backwards. Put the shorter time first.")
    return low, high


def cooldown(text: str, comma: Comma = False, unit: str = "s") -> float:
    if plain(text) in ("once", "inf", ".inf", "infinity"):
        return math.inf
    if (seconds := duration(text, comma, unit)) is None:
        raise ChartError(f"the cooldown {quote(text)} is not a time. Write 2s, 500ms or once.")
    return seconds


def weight(text: str, comma: Comma = False) -> float | None:
    """`70` or `70%`; None if `text` is not of that form."""
    found = QUANTITY.fullmatch(plain(text))
    if not found or found[2] not in (None, "%"):
        return None
    return _amount(_decimal(found[1], comma), text)


def check_same_scale(weights: list[str]) -> None:
    """Refuses a mix such as `50%` and `0.5`, which may mean a half or half a percent."""
    percent = [text for text in weights if plain(text).endswith("%")]
    bare = [text for text in weights if QUANTITY.fullmatch(plain(text)) and text not in percent]
    if percent and (bare := [text for text in bare if text.strip("0., ")]):
        raise ChartError(
            f"one choice has the weights {quote(percent[0])} and {quote(bare[0])}, which is "
            "ambiguous. Write all of them as percentages, or none."
        )


def check_percentages(weights: list[Any]) -> None:
    """Requires a total near 100. Weights are ratios, so a lone 30% would always win."""
    if all(isinstance(each, int | float) for each in weights):
        total = sum(weights)
        if total and not math.isclose(total, 100, rel_tol=0.015):
            raise ChartError(
                f"this choice adds up to {total:g}%. Make it 100%, with a choice for the rest, "
                "or write ratios without the %."
            )


def plain(text: str) -> str:
    if len(text) > _LONGEST:
        return ""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).lower().split())


def _decimal(digits: str, comma: Comma) -> Decimal:
    if len(re.findall("[.,]", digits)) > 1:
        raise ChartError(f"{digits!r} has several separators. Write thousands without any.")
    grouped = GROUPED.fullmatch(digits)
    if grouped and (grouped[2] == ",") != comma:
        whole, _, rest = grouped.groups()
        raise ChartError(
            f"{digits!r} is ambiguous: {grouped[2]!r} may mark thousands or decimals. "
            f"Write {whole}{rest} or {whole}{',' if comma else '.'}{rest}{'0' * (comma is None)}."
        )
    return Decimal(digits.replace(",", "."))


def _amount(value: Decimal, text: str) -> float:
    if not 0 <= float(value) < math.inf:
        raise ChartError(f"{quote(text)} is out of range. Use a finite number of 0 or more.")
    return float(value)


# Rates and periods: `0.8/s`, `3 per min`, `1/5s`, `40 Hz`, `25ms`.


_TIMES = "|".join(SECONDS_IN)
# What follows the count. Its groups are the length and the unit of the time, if it has one.
RATE_UNIT = re.compile(rf" ?(?:hz|(?:x ?|times )?(?:/|per |an? ) ?({DIGITS})? ?({_TIMES}))$")


def rate(text: str, is_name: Callable[[str], bool], comma: Comma = False) -> float | None:
    """Events a second; None if `text` is an expression. `is_name` knows the chart's own names."""
    written = plain(text)
    unit = RATE_UNIT.search(written)
    count = written[: unit.start()] if unit else written
    times = number(count, comma)
    if unit and unit[2] and not unit[1] and is_name(name := text.rpartition("/")[2].strip()):
        if times is None:
            return None
        raise ChartError(
            f"{quote(text)} is ambiguous: {name} may be the unit, or the chart's own {name}. "
            f"Write {count} per {name}, or {count} / ({name})."
        )
    if times is None:
        _check_is_expression(text, count, has_unit=unit is not None)
        return None
    seconds = duration((unit[1] or "1") + unit[2], comma) if unit and unit[2] else 1
    if not seconds or times < 0:
        raise ChartError(f"{quote(text)} is out of range. Use a finite rate of 0 or more.")
    return times / seconds


def period(
    text: str, is_name: Callable[[str], bool], comma: Comma = False, unit: str = "s"
) -> float | tuple[float, float] | None:
    """A time, a range of times, or a rate as the time between its events; None if none of those."""
    if not (per := RATE_UNIT.search(plain(text))):
        return delay(text, comma, unit)
    if per[1]:
        raise ChartError(
            f"{quote(text)} is ambiguous: it may be a fraction of a time, or so many in that time. "
            "Write one time, such as 25ms, or a rate such as 40/s."
        )
    if (often := rate(text, is_name, comma)) == 0:
        raise ChartError(f"{quote(text)} has no period. Use a rate above 0, or remove the row.")
    return None if often is None else 1 / often


def _check_is_expression(text: str, count: str, has_unit: bool) -> None:
    if RANGE.fullmatch(count):
        problem = "is a range. Write one rate, or give `every` a range of times"
    elif count.endswith("%"):
        problem = "is a chance, not a rate. Write how often it happens, such as 0.8/s or 3/min"
    elif has_unit:
        problem = "has a unit, which only a number can have. An expression counts in seconds"
    elif not (found := QUANTITY.fullmatch(count)):
        return
    elif found[2] in SECONDS_IN:
        problem = f"is a time. For once in that time on average write 1/{count}, or use `every`"
    else:
        problem = f"has the unknown unit {found[2]!r}. Use /s, /min, /h or Hz"
    raise ChartError(f"{quote(text)} {problem}.")
