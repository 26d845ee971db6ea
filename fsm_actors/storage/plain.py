"""Plain values as JSON-ready trees that are the same in every process.

`None`, bools, finite floats, strings and small ints stand for themselves. Everything else is a
list whose first item says what it is.
"""

import dataclasses
import functools
import json
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import attrs

from ..machine.errors import label
from ..machine.events import TaskFailed
from ..machine.ids import ActorId
from ..machine.snapshot import behavior_attributes
from ..machine.state import State

_MAX_DEPTH = 100
_EXACT_IN_JSON = 2**53
_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)


class NotPlain(TypeError):
    """A value that cannot be encoded. The path to it grows as the error travels outward."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def located(self, owner: str) -> TypeError:
        path = "".join(reversed(self.path[-12:])).removeprefix(".")
        return TypeError(
            f"In {owner}, {path} {self}. To be digested or saved, data holds only primitives, "
            "containers, enums, attrs classes, dataclasses and actor ids. Keep other things "
            "outside the actor, and drive them from its records."
        )


@functools.lru_cache(maxsize=1024)
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of an attrs class or a dataclass; None for any other class."""
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return None


def encode(value: Any, depth: int = 0) -> object:
    cls: type = type(value)
    if value is None or cls is bool or cls is str:
        return value
    if cls is int:
        return value if abs(value) < _EXACT_IN_JSON else ["int", hex(value)]
    if cls is float:
        return value if math.isfinite(value) else ["float", repr(value)]
    if cls is ActorId:
        return ["id", hex(value)]
    if isinstance(value, Enum):
        # A combination of flags may have no name.
        return ["enum", cls.__name__, value.name or value.value]
    if isinstance(value, float):
        return encode(float(value))
    if cls is bytes or cls is bytearray:
        return [cls.__name__, value.hex()]
    if cls is complex:
        return ["complex", encode(value.real), encode(value.imag)]
    if depth >= _MAX_DEPTH:
        raise NotPlain(f"contains itself, or is nested over {_MAX_DEPTH} deep")
    return _encode_composite(value, cls, depth + 1)


def encode_owned(owner: str, fields: Mapping[str, object]) -> dict[str, object]:
    """`owner` is named in the error if a value is not plain."""
    try:
        return encode_fields(fields.items())
    except NotPlain as error:
        raise error.located(owner) from None


def encode_fields(fields: Iterable[tuple[str, object]], depth: int = 0) -> dict[str, object]:
    return {name: _encode_at(f".{name}", value, depth) for name, value in fields}


def _encode_composite(value: Any, cls: type, depth: int) -> object:
    if cls is TaskFailed:
        return ["failure", type(value.error).__name__, str(value.error)]
    if isinstance(value, State):
        return ["state", encode_fields(sorted(behavior_attributes(value).items()), depth)]
    if (names := field_names(cls)) is not None:
        # Attributes set beside the declared fields decide the future just as much.
        fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
        fields.update(sorted(getattr(value, "__dict__", {}).items()))
        fields.pop("__orig_class__", None)
        return ["object", cls.__name__, encode_fields(fields.items(), depth)]
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return ["object", cls.__name__, encode_fields(value._asdict().items(), depth)]
    if cls is list or cls is tuple:
        return [cls.__name__, _encode_items(value, depth)]
    if cls is deque:
        return ["deque", _encode_items(value, depth), value.maxlen]
    if cls is set or cls is frozenset:
        return [cls.__name__, sorted(_encode_items(value, depth), key=json.dumps)]
    if cls in _MAPPINGS:
        pairs = [
            [_encode_at(" (a key)", key, depth), _encode_at(key, item, depth, keyed=True)]
            for key, item in value.items()
        ]
        return [cls.__name__, pairs]
    raise NotPlain(f"is a {cls.__name__}, which is not a plain value")


def _encode_items(items: Iterable[object], depth: int) -> list[object]:
    return [_encode_at(index, item, depth, keyed=True) for index, item in enumerate(items)]


def _encode_at(step: object, value: object, depth: int, keyed: bool = False) -> object:
    try:
        return encode(value, depth)
    except NotPlain as error:
        error.path.append(f"[{label(step)}]" if keyed else str(step))
        raise
