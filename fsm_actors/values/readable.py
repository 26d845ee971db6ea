"""Any value as JSON-ready data for people to read. Unlike a save, it cannot be read back."""

import math
import numbers
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any

from ..chart.annotations import declared_fields, field_values
from ..chart.ids import ActorId

_EXACT_IN_JAVASCRIPT = 2**53
_MAX_DEPTH = 20
_CUT = "..."


def _for_a_browser(value: Any) -> Any:
    cls: type = type(value)
    if cls is float:
        return value if math.isfinite(value) else None
    if cls is ActorId or (cls is int and abs(value) >= _EXACT_IN_JAVASCRIPT):
        return str(value)
    return value


def readable(
    value: Any, adapt: Callable[[Any], Any] = _for_a_browser, within: tuple[int, ...] = ()
) -> Any:
    """A JSON-ready copy of `value`, which later changes do not reach. No iterator is used up.

    `adapt` sees each value first, and may put another in its place. `within` holds the ids of the
    containers around `value`.
    """
    given, value = value, adapt(value)
    cls: type = type(value)
    if cls is float or cls is str or cls is int or cls is bool or value is None:
        return value
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, numbers.Real):
        return adapt(int(value) if isinstance(value, numbers.Integral) else float(value))
    if id(given) in within or len(within) >= _MAX_DEPTH:
        return _CUT
    within = (*within, id(given))

    def part(item: object) -> Any:
        return readable(item, adapt, within)

    if hasattr(cls, "tolist"):  # NumPy's scalars and arrays
        return part(value.tolist())
    if isinstance(value, Mapping):
        return {str(part(key)): part(item) for key, item in value.items()}
    if declared_fields(cls) is not None:
        return {name: part(item) for name, item in field_values(value).items()}
    if isinstance(value, set | frozenset):
        return sorted(map(part, value), key=repr)
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return [part(item) for item in value]
    return str(value)
