"""The data class of a chart whose file gives starting values."""

import copy
import functools
import inspect
import keyword
import unicodedata
from collections.abc import Callable
from typing import Any

import attrs

from ..chart.annotations import annotations_of, field_names, signature_of
from ..errors import ChartError
from .problems import quote

# The generated `__init__` uses these itself.
_RESERVED = ("self", "NOTHING", "attr_dict")


def can_be_field(name: str) -> bool:
    usable = name.isidentifier() and name == unicodedata.normalize("NFKC", name)
    return usable and not (name.startswith("_") or keyword.iskeyword(name) or name in _RESERVED)


def check_field(name: str) -> None:
    if not can_be_field(name):
        raise ChartError(
            f"{quote(name)} cannot be a field of the data. Use letters, digits and underscores, "
            "start with a letter, and avoid Python's own words."
        )


def readable_names(cls: type) -> tuple[list[str], bool]:
    """The public fields and properties of `cls`, and whether an instance can have no others."""
    declared = field_names(cls)
    names = list(declared or ())
    for base in cls.__mro__:
        names += annotations_of(base)
        names += [name for name, member in vars(base).items() if not inspect.isroutine(member)]
    return [name for name in names if not name.startswith("_")], declared is not None


def required_by(make: Callable[..., Any]) -> list[str]:
    """The fields that a class, or another factory of data, has no default for."""
    try:
        parameters = signature_of(make, follow_wrapped=False).parameters.values()
    except ValueError:  # Some built-ins publish no signature.
        return []
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [parameter.name for parameter in named if parameter.default is parameter.empty]


def members_of(cls: type) -> dict[str, Any]:
    """Its methods, properties and constants, which code that was written for it may use."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if not name.startswith("__") and not inspect.ismemberdescriptor(member)
    }


def make_class(chart: str, values: dict[str, Any], members: dict[str, Any]) -> type:
    words = "".join(c if c.isascii() and c.isalnum() else " " for c in chart).title().split()
    fields = {
        name: attrs.field(default=value)
        if isinstance(value, str | int | float | None)
        else attrs.field(factory=functools.partial(copy.deepcopy, value))
        for name, value in values.items()
    }
    cls = attrs.make_class("".join([*words, "Data"]).lstrip("0123456789"), fields, slots=True)
    for name in members.keys() - fields.keys():
        setattr(cls, name, members[name])
    return cls


def with_defaults(cls: type, values: dict[str, Any]) -> Callable[..., Any]:
    """A factory for the caller's class. `inspect.unwrap` gives the class back."""

    def make(**overrides: object) -> Any:
        return cls(**{**copy.deepcopy(values), **overrides})

    return functools.update_wrapper(make, cls, updated=())
