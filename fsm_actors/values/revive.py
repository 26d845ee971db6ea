"""Decodes the trees of `plain.py`. It instantiates only known classes, without `__init__`."""

import builtins
import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable, Container
from typing import Any, Protocol, TypeGuard

import attrs

from ..chart.events import TaskFailed
from ..chart.ids import ActorId
from ..chart.view import VIEW_FIELDS, view_class
from ..errors import suggest
from .arrays import make_array, make_scalar
from .errors import MIGRATE, SaveError
from .layout import HASH_CACHE, Layout, is_immutable, layout_of
from .plain import FACTORIES, MAPPINGS, mark_of
from .standard import FORMS, find_member

# The tags that can be decoded without looking up a user's class.
_SIMPLE: dict[str, Callable[[Any], object]] = {form.tag: form.join for form in FORMS} | {
    "$float": float,
    "$str": "".join,
    "$id": lambda text: ActorId(int(text, 0)),
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$view": lambda fields: view_class(tuple(fields)[len(VIEW_FIELDS) :])(**fields),
    "$array": make_array,
    "$numpy": make_scalar,
}
_NESTED = frozenset({list, dict})
_BESIDE_A_TAG = ("$same", "$more")


class Classes(Protocol):
    def find(self, stored: str, chart: str | None, any_kind: bool = False) -> type: ...

    def find_exception(self, lineage: list[str]) -> type | None: ...


class Reviver:
    """Decodes the values of one actor, which may share objects among themselves."""

    def __init__(self, classes: Classes, chart: str | None = None) -> None:
        self._classes = classes
        self._chart = chart
        self._shared: dict[int, tuple[object, object]] = {}  # by mark, a tree and its value

    def revive(self, tree: Any) -> Any:
        if type(tree) is dict:
            if "$" not in tree and "$" not in "".join(tree):
                return self._values(tree)
        elif type(tree) is not list:
            return tree
        elif _NESTED.isdisjoint(map(type, tree)):
            return tree.copy()
        number = tree.get("$same") if type(tree) is dict else mark_of(tree)
        if number in self._shared:
            first, value = self._shared[number]
            # A migration may change an immutable value in one of its places only.
            if not is_immutable(value) or tree == first:
                return value
        if type(tree) is list:
            value = list(map(self.revive, tree if number is None else tree[1:]))
        elif "$" in tree:
            value = self._instance(tree)
        else:
            for tag in tree:
                if tag[:1] == "$" and tag not in _BESIDE_A_TAG:
                    value = self._tagged(tag, tree)
                    break
            else:
                value = self._values(tree)
                value.pop("$same", None)
        if number is not None:
            self._shared.setdefault(number, (tree, value))
        return value

    def _values(self, tree: dict[str, Any]) -> dict[str, Any]:
        values = tree.copy()
        for name, item in tree.items():
            if type(item) in _NESTED:
                values[name] = self.revive(item) if item else item.copy()
        return values

    def _tagged(self, tag: str, tree: dict[str, Any]) -> object:
        content = tree[tag]
        if tag in _SIMPLE:
            return _SIMPLE[tag](content if type(content) is str else self.revive(content))
        if tag == "$ref":
            return self._referred_to(content)
        if tag == "$enum":
            return find_member(self._classes.find(content, self._chart), self._values(tree))
        if tag == "$class":
            return self._classes.find(content, self._chart, any_kind=True)
        if tag == "$deque":
            return deque(self.revive(content), tree["maxlen"])
        if tag == "$failure":
            return TaskFailed(self._stand_in(self.revive(content), tree))
        if tag[1:] not in MAPPINGS:
            raise SaveError(f"it has a value of the unknown kind {tag!r}.")
        mapping: Any = MAPPINGS[tag[1:]]()
        if "factory" in tree:
            mapping.default_factory = FACTORIES[tree["factory"]]
        for key, item in content:
            key = self.revive(key)  # first, since the item may refer to it
            mapping[key] = self.revive(item)
        if "$more" in tree:
            vars(mapping).update(self.revive(tree["$more"]))
        return mapping

    def _referred_to(self, number: int) -> object:
        if number in self._shared:
            return self._shared[number][1]
        if (tree := getattr(number, "tree", None)) is None:
            raise SaveError(f"it is damaged; the object that $ref {number} stands for is missing.")
        return self.revive(tree)

    def _stand_in(self, lineage: list[str], tree: dict[str, Any]) -> Exception:
        """An exception like the original, under the nearest of its classes that is known."""
        known = (
            self._classes.find_exception(lineage[at:]) or getattr(builtins, name, None)
            for at, name in enumerate(lineage)
        )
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
        if (layout := layout_of(cls)) is None or hasattr(cls, "__members__"):
            raise SaveError(f"{cls.__name__} is no longer an attrs class or a dataclass.")
        values = self._values(tree)
        del values["$"]
        values.pop("$same", None)
        contents, more = values.pop("$base", None), values.pop("$more", None)
        unset = values.pop("$unset", ())
        for name in values:
            if name not in layout.fields:
                raise SaveError(
                    f"{cls.__name__} has no field {name!r}. {suggest(name, layout.fields)} "
                    f"Add the field, {MIGRATE}."
                )
        if layout.is_named_tuple:
            instance = _named_tuple(cls, values)
        else:
            instance = _blank(cls, layout, contents)
            for name, value in values.items():
                if name not in layout.computed:
                    object.__setattr__(instance, name, value)
        if layout.computed:
            # A property may have no setter, or one that needs what is under "$more".
            _set_undeclared(instance, layout, more or {})
            for name in filter(values.__contains__, layout.fields):
                with contextlib.suppress(AttributeError):
                    object.__setattr__(instance, name, values[name])
        if more:
            _set_undeclared(instance, layout, more)
        if len(values) < len(layout.fields) and not layout.is_named_tuple:
            _fill_defaults(instance, {*values, *unset, *(more or ())})
        if layout.caches_hash:
            object.__setattr__(instance, HASH_CACHE, None)
        return instance


def _blank(cls: Any, layout: Layout, contents: Any) -> object:
    """An instance with the contents of its built-in base, and no attributes yet."""
    base: Any = layout.base
    if base is object and contents is None:
        return object.__new__(cls)
    if type(contents) is not (tuple if layout.is_error else base):
        raise SaveError(
            f"{cls.__name__} derives from {base.__name__}, and the file does not hold it as such. "
            f"Change the class, {MIGRATE}."
        )
    if not layout.is_filled_later:
        return base.__new__(cls, contents)
    layout.fill(instance := base.__new__(cls), contents)
    return instance


def _named_tuple(cls: Any, values: dict[str, object]) -> object:
    values = getattr(cls, "_field_defaults", {}) | values
    for name in cls._fields:
        if name not in values:
            raise _missing(cls, name)
    return tuple.__new__(cls, [values[name] for name in cls._fields])


def _set_undeclared(instance: object, layout: Layout, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        if name in layout.slots:
            layout.slots[name].__set__(instance, value)
        elif hasattr(instance, "__dict__") and (
            name in layout.computed or name not in layout.fields
        ):
            vars(instance)[name] = value
        else:  # The class has changed since the save, and the attribute may now be a field.
            object.__setattr__(instance, name, value)


def _missing(cls: type, name: str) -> SaveError:
    return SaveError(f"{cls.__name__}.{name} is not in the file. Give it a default, {MIGRATE}.")


def _can_be_made(cls: object) -> TypeGuard[type]:
    is_exception = isinstance(cls, type) and issubclass(cls, Exception)
    return is_exception and not issubclass(cls, BaseExceptionGroup)  # type: ignore[arg-type]


def _fill_defaults(instance: Any, present: Container[str]) -> None:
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
            raise _missing(cls, field.name)
        if converter := getattr(field, "converter", None):
            value = _convert(converter, value, instance, field)
        object.__setattr__(instance, field.name, value)


def _convert(converter: Any, value: object, instance: object, field: object) -> object:
    if not hasattr(converter, "takes_field"):
        return converter(value)
    # An `attrs.Converter`, which may want more than the value.
    more = [instance] * converter.takes_self + [field] * converter.takes_field
    return converter.converter(value, *more)
