"""The data class of a chart whose file gives starting values."""

import copy
import functools
import inspect
import keyword
import unicodedata
from collections.abc import Callable
from typing import Any

import attrs

from ..chart.annotations import annotations_of
from ..errors import ChartError
from ..storage.layout import field_names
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


def fields_of(cls: type) -> tuple[list[str], bool]:
    """The public fields and properties of `cls`, and whether an instance can have no others."""
    declared = field_names(cls)
    names = list(declared or ())
    for base in cls.__mro__:
        names += annotations_of(base)
        names += [name for name, member in vars(base).items() if not inspect.isroutine(member)]
    return [name for name in names if not name.startswith("_")], declared is not None


def make_class(chart: str, values: dict[str, Any]) -> type:
    words = "".join(c if c.isascii() and c.isalnum() else " " for c in chart).title().split()
    fields = {
        name: attrs.field(factory=functools.partial(copy.deepcopy, value))
        if isinstance(value, list | dict)
        else attrs.field(default=value)
        for name, value in values.items()
    }
    return attrs.make_class("".join([*words, "Data"]).lstrip("0123456789"), fields, slots=True)


def with_defaults(cls: type, values: dict[str, Any]) -> Callable[..., Any]:
    """A factory for the caller's class. `inspect.unwrap` gives the class back."""

    def make(**overrides: object) -> Any:
        return cls(**{**copy.deepcopy(values), **overrides})

    return functools.update_wrapper(make, cls, updated=())
