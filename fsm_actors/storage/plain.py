"""Plain values as JSON-ready trees that are the same in every process.

What JSON can say exactly stands for itself. Anything else is an object with a key that begins
with `$`. The table in docs/saving.md lists them.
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

from ..chart.events import TaskFailed
from ..chart.ids import ActorId
from ..chart.view import View
from ..errors import label

MAPPINGS = {cls.__name__: cls for cls in (dict, defaultdict, OrderedDict, Counter)}
FACTORIES = {cls.__name__: cls for cls in (int, float, bool, str, list, set, dict, deque, Counter)}

_MAX_DEPTH = 100
_EXACT_IN_JSON = 2**53
_AS_IS = frozenset({type(None), bool, str})
_NOT_DATA = frozenset({"__orig_class__", "_attrs_cached_hash"})


class NotPlain(TypeError):
    """A value that cannot be encoded. The path to it grows as the error travels outward."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []


@functools.lru_cache(maxsize=1024)
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of an attrs class or a dataclass; None for any other class."""
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return None


def encode(value: object) -> Any:
    return _Encoder(False).encode(value, 0)


def encode_owned(owner: str, fields: Mapping[str, object], to_store: bool = False) -> Any:
    """`owner` is named in the error if a value is not plain.

    A stored class has its module too, to tell it from a namesake. A digest leaves that out,
    because a script's module has another name when it is imported.
    """
    try:
        return _Encoder(to_store).fields(fields.items(), 0)
    except NotPlain as error:
        path = "".join(reversed(error.path[-12:])).removeprefix(".")
        raise TypeError(
            f"In {owner}, {path} {error}. To be digested or saved, data holds only primitives, "
            "containers, enums, attrs classes, dataclasses and actor ids. Keep other things "
            "outside the actor, and drive them from its records."
        ) from None


class _Encoder:
    def __init__(self, with_modules: bool) -> None:
        self._with_modules = with_modules
        self._mutables: dict[int, tuple[object, Any]] = {}
        self._shared = 0

    def encode(self, value: Any, depth: int) -> Any:
        cls: type = type(value)
        if cls in _AS_IS:
            return value
        if cls is float:
            return value if math.isfinite(value) else {"$float": repr(value)}
        if cls is int:
            return value if -_EXACT_IN_JSON < value < _EXACT_IN_JSON else {"$int": hex(value)}
        if cls is ActorId:
            return {"$id": str(value)}
        if isinstance(value, Enum):
            if value.name in cls.__members__:  # type: ignore[attr-defined]
                return {"$enum": self._name(cls), "name": value.name}
            return {"$enum": self._name(cls), "value": value.value}  # a combination of flags
        if isinstance(value, float):
            return self.encode(float(value), depth)
        if cls is bytes:
            return {"$bytes": value.hex()}
        if cls is complex:
            return {"$complex": self._items((value.real, value.imag), depth)}
        if depth >= _MAX_DEPTH:
            raise NotPlain(f"contains itself, or is nested over {_MAX_DEPTH} deep")
        if isinstance(value, tuple | frozenset) or is_frozen(value):
            return self._composite(value, cls, depth + 1)
        if (earlier := self._mutables.get(id(value))) is not None:
            return self._mark_shared(earlier[1])
        tree = self._composite(value, cls, depth + 1)
        self._mutables[id(value)] = value, tree
        return tree

    def fields(self, fields: Iterable[tuple[str, object]], depth: int) -> dict[str, Any]:
        tree = {}
        try:
            for name, value in fields:
                tree[name] = value if type(value) in _AS_IS else self.encode(value, depth)
        except NotPlain as error:
            error.path.append(f".{name}" if name.isidentifier() else f"[{name!r}]")
            raise
        return tree

    def _mark_shared(self, tree: Any) -> Any:
        """Two paths to one mutable object must lead to one object after a restore too."""
        if isinstance(tree, list):
            if not tree or not isinstance(tree[0], dict) or "$shared" not in tree[0]:
                self._shared += 1
                tree.insert(0, {"$shared": self._shared})
        elif "$same" not in tree:
            self._shared += 1
            tree["$same"] = self._shared
        return tree

    def _composite(self, value: Any, cls: type, depth: int) -> Any:
        if cls is list:
            return self._items(value, depth)
        if cls is dict and all(type(key) is str and key[:1] != "$" for key in value):
            return self.fields(value.items(), depth)
        if cls is tuple:
            return {"$tuple": self._items(value, depth)}
        if cls is TaskFailed:
            return self._failure(value.error, depth)
        if (names := field_names(cls)) is not None:
            return self._instance(value, names, depth)
        if isinstance(value, View):
            return {"$view": self.fields(value._asdict().items(), depth)}
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return {"$": self._name(cls), **self.fields(value._asdict().items(), depth)}
        if cls is set or cls is frozenset:
            return {f"${cls.__name__}": sorted(self._items(value, depth), key=_by_content)}
        if cls is deque:
            return {"$deque": self._items(value, depth), "maxlen": value.maxlen}
        if cls is bytearray:
            return {"$bytearray": value.hex()}
        if MAPPINGS.get(cls.__name__) is cls:
            return self._mapping(value, depth)
        raise NotPlain(f"is a {cls.__name__}, which is not a plain value")

    def _instance(self, value: object, names: tuple[str, ...], depth: int) -> dict[str, Any]:
        declared = [(name, getattr(value, name)) for name in names if hasattr(value, name)]
        tree = {"$": self._name(type(value)), **self.fields(declared, depth)}
        # Attributes set beside the declared fields decide the future just as much.
        if (own := getattr(value, "__dict__", None)) and (more := own.keys() - names - _NOT_DATA):
            tree["$more"] = self.fields([(name, own[name]) for name in sorted(more)], depth)
        return tree

    def _failure(self, error: Exception, depth: int) -> dict[str, Any]:
        """As much of an exception as is plain."""

        def is_plain(value: object) -> bool:
            try:
                _Encoder(False).encode(value, depth)
            except NotPlain:
                return False
            return True

        lineage = getattr(error, "stands_in_for", None) or [c.__name__ for c in type(error).__mro__]
        args = error.args if is_plain(error.args) else (str(error),)
        attributes = [(k, v) for k, v in vars(error).items() if k[:2] != "__" and is_plain(v)]
        return {
            "$failure": list(lineage),
            "message": str(error),
            "args": self._items(args, depth),
            "attributes": self.fields(attributes, depth),
        }

    def _mapping(self, value: Any, depth: int) -> dict[str, Any]:
        pairs = []
        try:
            for key, item in value.items():
                pairs.append([self.encode(key, depth), self.encode(item, depth)])
        except NotPlain as error:
            error.path.append(f"[{label(key)}]")
            raise
        tree: dict[str, Any] = {f"${type(value).__name__}": pairs}
        if (factory := getattr(value, "default_factory", None)) is not None:
            if factory not in FACTORIES.values():
                raise NotPlain("is a defaultdict whose factory is not a built-in type")
            tree["factory"] = factory.__name__
        return tree

    def _items(self, items: Iterable[object], depth: int) -> list[Any]:
        trees: list[Any] = []
        try:
            for item in items:
                trees.append(self.encode(item, depth))
        except NotPlain as error:
            error.path.append(f"[{len(trees)}]")
            raise
        return trees

    def _name(self, cls: type) -> str:
        return f"{cls.__module__}:{cls.__qualname__}" if self._with_modules else cls.__name__


def _by_content(tree: object) -> str:
    return json.dumps(tree)


_frozen_classes: dict[type, bool] = {}


def is_frozen(value: object) -> bool:
    """Whether it is an instance of a frozen attrs class or dataclass, or of one with no fields."""
    cls: type = type(value)
    if (known := _frozen_classes.get(cls)) is None:
        if len(_frozen_classes) > 1024:
            _frozen_classes.clear()
        known = _frozen_classes[cls] = _probe_frozen(value, cls)
    return known


def _probe_frozen(value: object, cls: type) -> bool:
    names = field_names(cls)
    if not names:
        return names is not None
    if not attrs.has(cls):
        return bool(value.__dataclass_params__.frozen)  # type: ignore[attr-defined]
    try:
        delattr(value, "no such attribute")
    except AttributeError as error:
        return isinstance(error, attrs.exceptions.FrozenInstanceError)
    return False
