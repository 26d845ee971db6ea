"""Plain values from their trees. It makes instances only of known classes, without `__init__`."""

import builtins
import dataclasses
from collections import deque
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeGuard

import attrs

from ..chart.events import TaskFailed
from ..chart.ids import ActorId
from ..chart.view import VIEW_FIELDS, view_class
from ..errors import suggest
from .classes import KnownClasses
from .errors import SaveError
from .plain import FACTORIES, MAPPINGS, field_names

_SIMPLE: dict[str, Callable[[Any], object]] = {
    "$float": float,
    "$int": lambda text: int(text, 16),
    "$id": lambda text: ActorId(int(text, 0)),
    "$bytes": bytes.fromhex,
    "$bytearray": bytearray.fromhex,
}
_COLLECTIONS: dict[str, Callable[[Any], object]] = {
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$complex": lambda parts: complex(*parts),
}
_MIGRATE = "or change the file's contents with migrate="


class Reviver:
    """Decodes the values of one actor, which may share objects among themselves."""

    def __init__(self, classes: KnownClasses, chart: str | None = None) -> None:
        self._classes = classes
        self._chart = chart
        self._shared: dict[int, object] = {}

    def revive(self, tree: Any) -> Any:
        if type(tree) is list:
            if tree and type(tree[0]) is dict and "$shared" in tree[0]:
                return self._once(tree[0]["$shared"], tree[1:])
            return [self.revive(item) for item in tree]
        if type(tree) is not dict:
            return tree
        if "$same" in tree:
            return self._once(tree["$same"], {k: v for k, v in tree.items() if k != "$same"})
        if "$" in tree:
            return self._instance(tree)
        for tag in tree:
            if tag[:1] == "$":
                return self._tagged(tag, tree)
        return {name: self.revive(item) for name, item in tree.items()}

    def _once(self, number: int, tree: object) -> object:
        if number not in self._shared:
            self._shared[number] = self.revive(tree)
        return self._shared[number]

    def _tagged(self, tag: str, tree: dict[str, Any]) -> object:
        content = self.revive(tree[tag])
        if tag in _SIMPLE:
            return _SIMPLE[tag](content)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](content)
        if tag == "$deque":
            return deque(content, tree["maxlen"])
        if tag == "$enum":
            return _member(self._classes.find(content, self._chart), tree)
        if tag == "$view":
            return view_class(tuple(content)[len(VIEW_FIELDS) :])(**content)
        if tag == "$failure":
            return TaskFailed(self._stand_in(content, tree))
        if tag[1:] not in MAPPINGS:
            raise SaveError(f"it has a value of the unknown kind {tag!r}.")
        mapping: Any = MAPPINGS[tag[1:]]()
        if "factory" in tree:
            mapping.default_factory = FACTORIES[tree["factory"]]
        for key, item in content:
            mapping[key] = item
        return mapping

    def _stand_in(self, lineage: list[str], tree: dict[str, Any]) -> Exception:
        """An exception like the original, under the nearest of its classes that is known."""
        known = (self._classes.find_exception(n) or getattr(builtins, n, None) for n in lineage)
        base = next((cls for cls in known if _can_be_made(cls)), Exception)
        members = {"__str__": lambda _: tree["message"], "stands_in_for": lineage}
        cls: Any = type(lineage[0], (base,), members)
        args = tuple(self.revive(tree["args"]))
        # An OSError takes its errno from these.
        error: Exception = (OSError if issubclass(cls, OSError) else Exception).__new__(cls, *args)
        error.args = args
        vars(error).update(self.revive(tree["attributes"]))
        return error

    def _instance(self, tree: dict[str, Any]) -> object:
        cls: Any = self._classes.find(tree["$"], self._chart)
        values = {name: self.revive(item) for name, item in tree.items() if name[:1] != "$"}
        names = getattr(cls, "_fields", None) if issubclass(cls, tuple) else field_names(cls)
        if names is None:
            raise SaveError(f"{cls.__name__} is no longer an attrs class or a dataclass.")
        for name in values:
            if name not in names:
                raise SaveError(
                    f"{cls.__name__} has no field {name!r}. {suggest(name, names)} "
                    f"Add the field, {_MIGRATE}."
                )
        if issubclass(cls, tuple):
            return cls(**values)
        instance: object = object.__new__(cls)
        for name, value in (values | self.revive(tree.get("$more", {}))).items():
            object.__setattr__(instance, name, value)
        if len(values) < len(names):
            _fill_defaults(instance, values)
        if hasattr(cls, "_attrs_cached_hash"):
            object.__setattr__(instance, "_attrs_cached_hash", None)
        return instance


def _can_be_made(cls: object) -> TypeGuard[type]:
    is_exception = isinstance(cls, type) and issubclass(cls, Exception)
    return is_exception and not issubclass(cls, BaseExceptionGroup)  # type: ignore[arg-type]


def _member(cls: type, tree: dict[str, Any]) -> Enum:
    if not issubclass(cls, Enum):
        raise SaveError(f"{cls.__name__} is no longer an enum.")
    if "value" in tree:
        return cls(tree["value"])
    if tree["name"] not in cls.__members__:
        raise SaveError(f"{cls.__name__} has no member {tree['name']!r}. Add it, {_MIGRATE}.")
    return cls[tree["name"]]


def _fill_defaults(instance: Any, present: dict[str, object]) -> None:
    cls = type(instance)
    fields: Any = attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(cls)
    for field in fields:
        if field.name in present:
            continue
        value = field.default
        if hasattr(value, "takes_self"):
            value = value.factory(instance) if value.takes_self else value.factory()
        elif getattr(field, "default_factory", dataclasses.MISSING) is not dataclasses.MISSING:
            value = field.default_factory()
        elif value is attrs.NOTHING or value is dataclasses.MISSING:
            if not field.init:
                continue
            raise SaveError(
                f"{cls.__name__}.{field.name} is not in the file. Give it a default, {_MIGRATE}."
            )
        if callable(converter := getattr(field, "converter", None)):
            value = converter(value)
        object.__setattr__(instance, field.name, value)
