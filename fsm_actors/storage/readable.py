"""Any value as JSON-ready data for a client to show. Unlike a save, it cannot be read back."""

import math
import numbers
from collections import deque
from collections.abc import Mapping
from enum import Enum
from typing import Any

from ..machine.ids import ActorId
from .plain import field_names

_EXACT_IN_JAVASCRIPT = 2**53
_MAX_DEPTH = 20
_CUT = "..."


def readable(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Never uses up an iterator. `within` holds the ids of the containers around `value`."""
    cls: type = type(value)
    if cls is float:
        return value if math.isfinite(value) else None
    if cls is str or cls is bool or value is None:
        return value
    if cls is ActorId:
        return str(value)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) < _EXACT_IN_JAVASCRIPT else str(value)
    if isinstance(value, numbers.Real):
        return readable(float(value))
    if id(value) in within or len(within) >= _MAX_DEPTH:
        return _CUT
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return {str(readable(key, within)): readable(item, within) for key, item in value.items()}
    if (names := field_names(cls) or getattr(cls, "_fields", None)) is not None:
        return {name: readable(getattr(value, name, None), within) for name in names}
    if isinstance(value, set | frozenset):
        return sorted((readable(item, within) for item in value), key=repr)
    if isinstance(value, list | tuple | deque):
        return [readable(item, within) for item in value]
    return str(value)
