"""Custom properties, as Python values that cannot change."""

import math
from typing import Any

from .fields import Fields, as_flag, as_number, quote, within
from .files import follow
from .level import Properties
from .limits import deeper


def read_properties(owner: Fields, file: str, depth: int = 0) -> dict[str, Any]:
    """`file` is the one that holds them, from which their paths start."""
    if isinstance(by_name := owner.get("properties", []), dict):  # JSON before Tiled 1.2
        types = owner.child("propertytypes")
        entries = [
            Fields({"name": name, "type": types.text(name), "value": value}, "a property")
            for name, value in by_name.items()
        ]
    else:
        entries = owner.children("properties")
    values = {}
    for entry in entries:
        name = entry.text("name", None)
        with within(f"property {quote(name)}"):
            values[name] = _typed(entry, file, depth)
    return values


def _typed(entry: Fields, file: str, depth: int) -> Any:
    value = entry.get("value", "")
    match kind := entry.text("type"):
        case "bool":
            return as_flag(value or False)
        case "int" | "object" | "float":
            number = as_number(value or 0)
            if math.isnan(number) or not (kind == "float" or number.is_integer()):
                raise ValueError(f"{quote(value)} is not of its type, {kind}.")
            return number if kind == "float" else int(number)
        case "file":
            return follow(entry.text("value"), file)
        case "class" if "value" not in entry:  # XML, which gives the members their types
            return Properties.of(read_properties(entry, file, deeper(depth)))
    return _frozen(value, file, depth)


def _frozen(value: object, file: str, depth: int) -> Any:
    """In JSON the members of a class are bare values, but each item of a list has a type."""
    if isinstance(value, dict):
        return Properties.of({k: _frozen(item, file, deeper(depth)) for k, item in value.items()})
    if isinstance(value, list):
        return tuple(
            _typed(Fields(item, "an item"), file, deeper(depth))
            if isinstance(item, dict) and "value" in item
            else _frozen(item, file, deeper(depth))
            for item in value
        )
    return value
