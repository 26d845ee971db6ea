"""Where the instances of a user's class keep their state."""

import contextlib
import functools
import inspect
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import attrs

from ..chart.annotations import field_names
from .arrays import is_array_class

HASH_CACHE = "_attrs_cached_hash"
NOT_STATE = frozenset({HASH_CACHE, "__orig_class__", "__suppress_context__"})

# The built-in types that a class may derive from, each with the way to get an instance's contents
# as that exact type. None of them calls a method that the class may have overridden.
_CONTENTS: dict[type, Callable[[Any], object]] = {
    int: int.__int__,
    float: float.__float__,
    complex: complex.__complex__,
    str: str.__str__,
    bytes: bytes.__bytes__,
    bytearray: bytearray.copy,
    list: list.copy,
    tuple: lambda value: tuple(tuple.__iter__(value)),
    set: set,
    frozenset: frozenset,
    dict: lambda value: dict(dict.items(value)),
    deque: lambda value: deque(deque.__iter__(value), value.maxlen),
    OrderedDict: lambda value: OrderedDict(OrderedDict.items(value)),
    defaultdict: lambda value: defaultdict(value.default_factory, dict.items(value)),
}

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # in a class's __flags__


@attrs.frozen
class Layout:
    base: type  # `object`, a key of `_CONTENTS`, or a built-in exception
    fields: tuple[str, ...]  # the declared fields
    is_named_tuple: bool
    computed: frozenset[str]  # fields behind a property, which keeps its value somewhere else
    slots: dict[str, Any]  # the descriptors of the slots that are not fields
    caches: frozenset[str]  # the slots in which attrs keeps cached properties
    caches_hash: bool

    @property
    def is_error(self) -> bool:
        return issubclass(self.base, BaseException)

    @property
    def is_filled_later(self) -> bool:
        """Whether `fill` sets the contents. If not, they are passed to `base.__new__`."""
        return self.is_error or self.base.__hash__ is None

    def contents(self, value: Any) -> object:
        """What `value` holds as an instance of its built-in base."""
        return tuple(value.args) if self.is_error else _CONTENTS[self.base](value)

    def fill(self, blank: Any, contents: Any) -> None:
        base: Any = self.base
        if self.is_error:
            BaseException.__init__(blank, *contents)
        elif base is OrderedDict:  # whose __init__ would call the class's own __setitem__
            for key, item in contents.items():
                base.__setitem__(blank, key, item)
        elif base is defaultdict:
            base.__init__(blank, contents.default_factory, contents)
        elif base is deque:
            base.__init__(blank, contents, contents.maxlen)
        else:
            base.__init__(blank, contents)

    def read_slots(self, value: object) -> dict[str, object]:
        """The slots that are set and are not fields. No cached property is computed."""
        found = {}
        for name, slot in self.slots.items():
            with contextlib.suppress(AttributeError):
                item = slot.__get__(value)
                # A built-in error reads None from a slot that is empty.
                if item is not None or slot.__objclass__ not in self.base.__mro__:
                    found[name] = item
        return found


@functools.lru_cache(maxsize=1024)
def layout_of(cls: Any) -> Layout | None:
    """The layout, or None unless instances can be read whole and rebuilt without `__init__`."""
    base, declared = _built_in_base(cls), field_names(cls)
    is_error = issubclass(base, BaseException)
    if is_error:
        if base.__module__ != "builtins" or issubclass(base, BaseExceptionGroup):
            return None
    elif base is object:
        if declared is None and not (is_hashed_by_value(cls) and _is_ordinary(cls)):
            return None
    elif base not in _CONTENTS:
        return None
    is_named_tuple = base is tuple and declared is None and hasattr(cls, "_asdict")
    fields = tuple(cls._fields) if is_named_tuple else declared or ()
    slots, caches = {}, set()
    for owner in reversed(cls.__mro__):
        if is_error or owner not in base.__mro__:
            for name, member in vars(owner).items():
                is_slot = isinstance(member, types.MemberDescriptorType)
                if is_slot and name not in fields and name not in NOT_STATE:
                    slots[name] = member
                    if {"__attrs_attrs__", "__getattr__"} <= vars(owner).keys():
                        caches.add(name)
    hash_code = getattr(cls.__hash__, "__code__", None)
    return Layout(
        base,
        fields,
        is_named_tuple,
        frozenset(name for name in declared or () if _is_computed(cls, name)),
        slots,
        frozenset(caches),
        hash_code is not None and HASH_CACHE in hash_code.co_names,
    )


def _built_in_base(cls: Any) -> type:
    """The nearest base class that is written in C and holds data."""
    while cls is not object:
        in_c = cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE
        in_c = in_c or inspect.isbuiltin(vars(cls).get("__new__"))
        if in_c and cls.__basicsize__ > object.__basicsize__:
            return cls  # type: ignore[no-any-return]
        cls = cls.__base__
    return object


def _is_ordinary(cls: Any) -> bool:
    """False for a class that makes or pickles instances its own way, and so may hide state."""
    hooks = ("__new__", "__reduce__", "__reduce_ex__", "__getstate__")
    return all(getattr(cls, hook) is getattr(object, hook) for hook in hooks)


def _is_computed(cls: type, name: str) -> bool:
    member = inspect.getattr_static(cls, name, None)
    return inspect.isdatadescriptor(member) and not isinstance(member, types.MemberDescriptorType)


def is_hashed_by_value(cls: Any) -> bool:
    """By Python's convention, only immutable objects, such as dates, hash by value."""
    return cls.__hash__ not in (None, object.__hash__)


def is_immutable(value: Any) -> bool:
    """Whether the object itself is immutable, whatever it may hold."""
    cls: type = type(value)
    if isinstance(value, tuple | frozenset | BaseException | type):
        return True
    if field_names(cls) is not None:
        return is_frozen(value)
    return not value.flags.writeable if is_array_class(cls) else is_hashed_by_value(cls)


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
