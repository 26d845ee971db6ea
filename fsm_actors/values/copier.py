"""Deep copies of users' values, for forks, restarts and records.

`Copier` differs from `copy.deepcopy` in two ways. It is several times quicker on ordinary objects.
And it shares what is immutable all the way down, so `me.data.kind is WOLF` holds in a fork too. A
value with its own way of being copied or pickled is left to `copy.deepcopy`.
"""

from __future__ import annotations

import copy
import functools
import gc
import keyword
import operator
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, cast

from ..chart.annotations import field_names
from ..chart.chart import Chart
from .arrays import is_array_class, is_constant_array, owner_of
from .immutable import ATOMS, find_mutable
from .layout import is_frozen, layout_of
from .plain import is_plain

# The `__getstate__` methods that attrs and dataclasses generate, which only list the slots.
_PLAIN_GETSTATE = {"slots_getstate", "_dataclass_getstate"}
_TUPLES, _CONTAINERS = (tuple, frozenset), (dict, list, deque)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.items()), type({}.values()))
_HANDLES = (types.MappingProxyType, types.MethodType, types.BuiltinMethodType, *_DICT_VIEWS)
# Their channels, events and locks are made of plain values, but a copy would reach no other task.
_ASYNC_LIBRARIES = ("trio", "anyio")
_COPY_ITEM = "if type(item) not in ATOMS: same &= item is (item := copier.copy(item))"


def detached(value: object) -> object:
    """A copy of a mutable plain value, which could change before it is handed over after the tick.

    Any other value is returned as it is.
    """
    if type(value) in ATOMS or find_mutable(value) is None or not is_plain(value):
        return value
    return Copier().copy(value)


def unshared(value: object) -> object:
    """A copy of an outside value for an actor's data, so that the two share no mutable part."""
    return detached(value) if is_plain(value) else _separated([value])[0]


def separate(data: Any) -> Any:
    """Replaces each mutable value in a new actor's data by a copy, in place.

    Data that is itself immutable cannot be changed in place, so a copy is returned.
    """
    cls: type = type(data)
    if isinstance(data, _TUPLES) or is_frozen(data):
        return _separated([data])[0]
    places: list[tuple[Any, Any, Any]] = []  # a container or a slot, a key in it, and the value
    for slot in _slots_of(cls):
        try:
            if type(item := slot.__get__(data)) not in ATOMS and slot.__name__ != "__dict__":
                places.append((slot, None, item))
        except AttributeError:
            pass  # The slot is empty.
    for holder in (data, vars(data)) if cls.__dictoffset__ else (data,):
        if isinstance(holder, _CONTAINERS):
            items = holder.items() if isinstance(holder, dict) else enumerate(holder)
            places += [(holder, key, item) for key, item in items if type(item) not in ATOMS]
    twins = _separated([item for _, _, item in places], (data,))
    for (holder, key, item), twin in zip(places, twins, strict=True):
        if twin is not item:
            if type(holder) is types.MemberDescriptorType:
                holder.__set__(data, twin)
            else:
                holder[key] = twin
    return data


def _separated(values: list[Any], keep: Sequence[object] = ()) -> list[Any]:
    copier = _Separator(keep)
    try:
        twins = [copier.copy(value) for value in values]
    except Exception as error:
        error.add_note("Each actor gets its own copy of this value. Give it a __deepcopy__.")
        raise
    # A value that a shared handle refers to, such as the list behind an iterator, stays shared too.
    if not copier.handles:
        return twins
    held = [part for handle in copier.handles for part in _parts_of(handle)]
    tied = [part for part in held if copier.twins.get(id(part), part) is not part]
    return _separated(values, [*keep, *tied]) if tied else twins


def _parts_of(handle: object) -> list[object]:
    if isinstance(handle, type | types.ModuleType | types.FunctionType):
        return []
    return [*gc.get_referents(handle), *getattr(handle, "__dict__", {}).values()]


class Copier:
    def __init__(self) -> None:
        self.twins: dict[int, Any] = {}  # by the id() of the original; `copy.deepcopy`'s memo too
        self._made: list[object] = []  # temporary values, kept alive so that no `id()` is reused

    def copy(self, value: Any) -> Any:
        cls: type = type(value)
        if cls in ATOMS or (cls is tuple and ATOMS.issuperset(map(type, value))):
            return value
        key = id(value)
        if (twin := self.twins.get(key)) is None:
            twin = self.twins[key] = _method_for(cls)(self, value, key)
        return twin

    # A method for each kind of value. So that cycles end, each stores its copy (the *twin*) under
    # `key` before filling it.

    def share(self, value: Any, key: int) -> Any:
        return value

    def copy_by_protocol(self, value: Any, key: int) -> Any:
        return copy.deepcopy(value, self.twins)

    def copy_tuple(self, value: Any, key: int) -> Any:
        """Also copies frozensets."""
        items = list(map(self.copy, value))
        if all(map(operator.is_, items, value)):
            return value
        base: Any = tuple if isinstance(value, tuple) else frozenset
        # A cycle through the tuple may have made its twin already.
        return self.twins.get(key) or base.__new__(type(value), items)

    def copy_collection(self, value: Any, key: int) -> Any:
        twin = self.twins[key] = value.copy()
        if not ATOMS.issuperset(map(type, value)):
            twin.clear()
            (twin.update if isinstance(twin, set) else twin.extend)(map(self.copy, value))
        return twin

    def copy_mapping(self, value: Any, key: int) -> Any:
        twin = self.twins[key] = value.copy()
        twin.clear()
        for name, item in value.items():
            twin[self.copy(name)] = self.copy(item)
        for name, item in getattr(value, "__dict__", {}).items():
            setattr(twin, name, self.copy(item))
        return twin

    def copy_derived(self, value: Any, key: int) -> Any:
        """Copy an instance of a subclass of a built-in type, from the parts that a save holds."""
        cls: Any = type(value)
        layout = layout_of(cls)
        assert layout is not None
        base: Any = layout.base
        self._made.append(contents := layout.contents(value))
        if layout.is_filled_later:
            twin = self.twins[key] = base.__new__(cls)
            layout.fill(twin, self.copy(contents))
        else:
            twin = base.__new__(cls, self.copy(contents))
            if self.twins.setdefault(key, twin) is not twin:  # A cycle has made a twin already.
                return self.twins[key]
        if (own := getattr(value, "__dict__", None)) is value:
            object.__setattr__(twin, "__dict__", twin)
        elif own:
            vars(twin).update({name: self.copy(item) for name, item in own.items()})
        for name, item in layout.read_slots(value).items():
            layout.slots[name].__set__(twin, self.copy(item))
        for name in layout.fields:
            slot = getattr(cls, name, None)
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                slot.__set__(twin, self.copy(slot.__get__(value)))
        return twin

    def copy_array(self, value: Any, key: int) -> Any:
        """`copy.deepcopy` would make an array writeable, and detach a view from its base."""
        if is_constant_array(value):
            return value
        owner = owner_of(value)
        if owner is value or not owner.flags.forc or value.dtype.hasobject or not value.size:
            twin = copy.deepcopy(value, self.twins)
        else:
            offset = value.ctypes.data - owner.ctypes.data
            twin = type(value)(value.shape, value.dtype, self.copy(owner), offset, value.strides)
        if not value.flags.writeable:
            twin.setflags(write=False)
        return twin


class _Separator(Copier):
    """A copier that shares *handles*: objects compared by identity, such as a sprite or a socket.

    A mutable plain value is copied however it is compared, because a save or a fork copies it too.
    """

    def __init__(self, keep: Sequence[object]) -> None:
        super().__init__()
        for value in keep:
            self.twins[id(value)] = value
        self.handles: list[object] = []

    def copy(self, value: Any) -> Any:
        cls: Any = type(value)
        if cls in ATOMS:
            return value
        if cls is not list and cls is not dict and id(value) not in self.twins:
            by_identity = cls.__eq__ is object.__eq__
            if cls in _HANDLES or (by_identity and not _is_mutable_value(value)):
                self.handles.append(value)
                return value
            if find_mutable(value) is None:
                return value
        return super().copy(value)


def _is_mutable_value(value: object) -> bool:
    is_async = str(type(value).__module__).partition(".")[0] in _ASYNC_LIBRARIES
    return not is_async and find_mutable(value) is not None and is_plain(value)


@functools.lru_cache(maxsize=1024)
def _slots_of(cls: Any) -> list[Any]:
    members = (member for base in cls.__mro__ for member in vars(base).values())
    return [member for member in members if isinstance(member, types.MemberDescriptorType)]


@functools.lru_cache(maxsize=1024)
def _method_for(cls: Any) -> Callable[[Copier, Any, int], Any]:
    if cls is object or issubclass(cls, Enum | Chart | type | types.FunctionType):
        return Copier.share
    if cls in (list, set, deque):
        return Copier.copy_collection
    if cls in (dict, defaultdict, OrderedDict, Counter):
        return Copier.copy_mapping
    if is_array_class(cls):
        return Copier.copy_array
    layout = layout_of(cls)
    base = object if layout is None else Counter if issubclass(cls, Counter) else layout.base
    if _has_own_protocol(cls, base):
        return Copier.copy_by_protocol
    if cls is frozenset or (issubclass(cls, tuple) and not cls.__dictoffset__):
        return Copier.copy_tuple
    if base is not object and base is not cls:
        return Copier.copy_derived
    if cls.__new__ is not object.__new__:
        return Copier.copy_by_protocol
    return _object_copier(cls)


def _object_copier(cls: Any) -> Callable[[Copier, Any, int], Any]:
    """Generate a copy function for the class, since a generic loop takes three times as long."""
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    slots = _slots_of(cls)
    hooked = cls.__setattr__ is not object.__setattr__ or hasattr(cls, "__getattr__")
    lines = ["twin = copier.twins[key] = new(cls)", "same = True"]
    for number, slot in enumerate(slots):
        name = slot.__name__
        direct = not hooked and getattr(cls, name, None) is slot and not keyword.iskeyword(name)
        lines += [
            f"try: item = value.{name}"
            if direct
            else f"try: item = slots[{number}].__get__(value)",
            "except AttributeError: pass",
            "else:",
            f"    {_COPY_ITEM}",
            f"    twin.{name} = item" if direct else f"    slots[{number}].__set__(twin, item)",
        ]
    if cls.__dictoffset__:
        # Prefer `setattr`: CPython keeps an object smaller and quicker until its `__dict__` is
        # accessed.
        own = [member for base in cls.__mro__[:-1] for member in vars(base).items()]
        guarded = hooked or any(hasattr(m, "__set__") and name[:2] != "__" for name, m in own)
        lines += [
            "for name, item in value.__dict__.items():",
            f"    {_COPY_ITEM}",
            "    twin.__dict__[name] = item" if guarded else "    setattr(twin, name, item)",
        ]
    # A frozen object with a cached property still changes, when that is first read.
    caches = hasattr(cls, "__getattr__") or any(
        type(m) is functools.cached_property for m in members
    )
    if field_names(cls) is not None and hooked and not caches:
        lines += ["if same and is_frozen(value): return value"]
    scope: dict[str, Any] = {"cls": cls, "new": object.__new__, "slots": slots, "ATOMS": ATOMS}
    scope["is_frozen"] = is_frozen
    exec("\n    ".join(["def copy(copier, value, key):", *lines, "return twin"]), scope)
    return cast("Callable[[Copier, Any, int], Any]", scope["copy"])


def _has_own_protocol(cls: Any, base: Any) -> bool:
    getstate = cls.__getstate__
    return (
        hasattr(cls, "__deepcopy__")
        or cls.__reduce_ex__ is not base.__reduce_ex__
        or cls.__reduce__ is not base.__reduce__
        or (getstate is not object.__getstate__ and getstate.__name__ not in _PLAIN_GETSTATE)
        or (getstate is object.__getstate__ and _setstate(cls) is not _setstate(base))
    )


def _setstate(cls: type) -> object:
    return getattr(cls, "__setstate__", None)
