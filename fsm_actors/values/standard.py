"""The values of the standard library that are plain. Each is written as a few simpler values."""

import datetime
import ipaddress
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple
from uuid import UUID

from .errors import MIGRATE, NotPlain, SaveError
from .immutable import FrozenDict


class Form(NamedTuple):
    tag: str
    cls: type | None
    split: Callable[[Any], object]
    join: Callable[[Any], object]


def _as_text(cls: type) -> Form:
    return Form(f"${cls.__name__}", cls, str, cls)


def _as_arguments(cls: type, *names: str) -> Form:
    return Form(
        f"${cls.__name__}",
        cls,
        lambda value: [getattr(value, name) for name in names],
        lambda parts: cls(*parts),
    )


def _with_zone(cls: Any) -> Form:
    return Form(
        f"${cls.__name__}",
        cls,
        lambda value: [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold],
        lambda parts: cls.fromisoformat(parts[0]).replace(tzinfo=parts[1], fold=parts[2]),
    )


def _key_of(zone: Any) -> object:
    if zone.key is None:
        raise NotPlain("is a ZoneInfo with no key, by which to find it again")
    return zone.key


def _find_zone(key: str) -> object:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError  # which is slow to import

    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError:
        raise SaveError(f"the time zone {key!r} is not known here. Install tzdata.") from None


_ZONE = Form("$ZoneInfo", None, _key_of, _find_zone)
FORMS = (
    Form("$int", int, hex, lambda text: int(text, 16)),
    Form("$bytes", bytes, bytes.hex, bytes.fromhex),
    Form("$bytearray", bytearray, bytearray.hex, bytearray.fromhex),
    Form("$frozendict", FrozenDict, dict, FrozenDict),
    _as_arguments(complex, "real", "imag"),
    _as_arguments(range, "start", "stop", "step"),
    _as_arguments(slice, "start", "stop", "step"),
    _as_arguments(Fraction, "numerator", "denominator"),
    _as_text(Decimal),
    _as_text(UUID),
    Form("$date", datetime.date, str, datetime.date.fromisoformat),
    _with_zone(datetime.datetime),
    _with_zone(datetime.time),
    _as_arguments(datetime.timedelta, "days", "seconds", "microseconds"),
    Form(
        "$timezone",
        datetime.timezone,
        lambda zone: list(zone.__getinitargs__()),  # the offset, and a name only if it has one
        lambda parts: datetime.timezone(*parts),
    ),
    _ZONE,
    # Under one tag and with forward slashes, so that it loads on any system.
    Form("$Path", type(Path()), Path.as_posix, Path),
    _as_text(PurePosixPath),
    _as_text(PureWindowsPath),
    Form("$Pattern", re.Pattern, lambda it: [it.pattern, it.flags], lambda it: re.compile(*it)),
    *map(_as_text, (ipaddress.IPv4Address, ipaddress.IPv4Network, ipaddress.IPv4Interface)),
    *map(_as_text, (ipaddress.IPv6Address, ipaddress.IPv6Network, ipaddress.IPv6Interface)),
)


def form_of(cls: type) -> Form | None:
    if cls is getattr(sys.modules.get("zoneinfo"), "ZoneInfo", None):
        return _ZONE
    return next((form for form in FORMS if form.cls is cls), None)


# Enum members go by name, since their numbers change when a member is added.


def describe_member(member: Any) -> dict[str, object]:
    members, name = type(member).__members__, member._name_
    is_named = members.get(name) is member
    # A named combination such as ALL is stored by its parts too, since it may later gain more.
    if isinstance(member, Flag) and (not is_named or member.value.bit_count() > 1):
        names, rest = [], member.value
        for name, part in sorted(members.items(), key=lambda entry: entry[1].value.bit_count()):
            if part.value & rest and part.value & member.value == part.value:
                names.append(name)
                rest &= ~part.value
        return {"names": names, "value": rest} if rest else {"names": names}
    return {"name": name} if is_named else {"value": member.value}


def find_member(cls: Any, parts: dict[str, Any]) -> object:
    if not issubclass(cls, Enum):
        raise SaveError(f"{cls.__name__} is no longer an enum.")
    if "name" in parts:
        return _named(cls, parts["name"])
    if "names" not in parts:  # a member that `_missing_` made, or flags in a file of version 1
        return cls(parts["value"])
    if not issubclass(cls, Flag):
        raise SaveError(f"{cls.__name__} is no longer a Flag.")
    bits = unnamed = parts.get("value", 0)
    for name, member in cls.__members__.items():
        if member.value and member.value & unnamed == member.value:
            raise SaveError(
                f"bits that had no name in {cls.__name__} are now {name}. "
                f"Give that another value, {MIGRATE}."
            )
    for name in parts["names"]:
        bits |= _named(cls, name).value
    return cls(bits)


def _named(cls: Any, name: str) -> Any:
    if name not in cls.__members__:
        raise SaveError(f"{cls.__name__} has no member {name!r}. Add it, {MIGRATE}.")
    return cls[name]
