"""Enum members by name, since their numbers change when a member is added."""

from enum import Enum, Flag
from typing import Any

from .errors import MIGRATE, SaveError


def describe_member(member: Any) -> dict[str, object]:
    members, name = type(member).__members__, member._name_
    is_named = members.get(name) is member
    # Also one with a name of its own, such as ALL, which may come to hold more.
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
    if "names" not in parts:  # one that `_missing_` made up, or flags in a file of version 1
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
