"""cloudpickle, mended for what scenarios hold and it would refuse or change."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import marshal
import pickle
import sys
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any, cast

import attrs
import cloudpickle

from ..chart.annotations import annotations_of
from ..chart.view import VIEW_FIELDS, View, view_class
from ..engine.collector import collector_paused
from ..errors import ScenarioError
from ..kernel.randomness import StreamRandom
from ..values.arrays import is_array_class

_CACHED_FUNCTION: Any = type(functools.cache(len))
_ALIAS: Any = getattr(typing, "TypeAliasType", None)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    _aliases: frozenset[object] = frozenset()  # those met so far

    @collector_paused()
    def write(self, value: object, what: str) -> None:
        try:
            self.dump(value)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise ScenarioError(
                f"{what} cannot be sent to another process: {error}. On workers, hooks cannot "
                "hold the world, a ref, an open file or a lock."
            ) from None

    def reducer_override(self, thing: object) -> Any:
        if thing is attrs.evolve:  # On Python 3.13, attrs renames it for each class that it makes.
            return getattr, (attrs, "evolve")
        if type(thing) is types.CodeType:  # cloudpickle would drop the file's name from tracebacks
            return marshal.loads, (marshal.dumps(thing),)
        # These would go by name, and hold a lock.
        if isinstance(thing, _CACHED_FUNCTION):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if type(thing) is functools.cached_property:
            return type(thing), (thing.func,), {"attrname": thing.attrname}
        if isinstance(thing, type) and View in thing.__bases__:
            return view_class, (thing._fields[len(VIEW_FIELDS) :],)  # type: ignore[attr-defined]
        if type(thing) is StreamRandom:
            raise ScenarioError(
                "me.random is kept in an actor's data or state, and cannot be sent to another "
                "process. Ask `me` for it in each hook."
            )
        if type(thing) is typing.ForwardRef:  # It holds code, and the scope that it came from.
            return typing.ForwardRef, (thing.__forward_arg__,)
        if type(thing) is types.FunctionType:
            try:
                return super().reducer_override(thing)
            except (NameError, AttributeError):  # from annotations, which Python 3.14 evaluates now
                return super().reducer_override(_with_forward_references(thing))
        cls: type = type(thing)
        if is_array_class(cls) and not (array := cast(Any, thing)).flags.writeable:
            return _read_only, (array.copy("K"),)  # NumPy keeps that flag only for some arrays.
        if cls is _ALIAS and _goes_by_value(thing.__module__):
            return self._reduce_alias(thing)
        if slots := _irregular_slots(cls):
            state = _read_slots(thing, slots)
            return object.__new__, (cls,), state, None, None, _fill_slots
        return super().reducer_override(thing)

    def _reduce_alias(self, alias: Any) -> Any:
        """A `type` statement's. One that is recursive or cannot be resolved keeps only its name."""
        value: object = typing.ForwardRef(alias.__name__)
        if alias not in self._aliases:
            self._aliases |= {alias}
            with contextlib.suppress(NameError):
                value = alias.__value__
        return functools.partial(_ALIAS, type_params=alias.__type_params__), (alias.__name__, value)


def is_registered(module: str) -> bool:
    """Whether it, or a package that it is in, is registered to go by value."""
    registered = cloudpickle.list_registry_pickle_by_value()
    return any(f"{module}.".startswith(f"{name}.") for name in registered)


def _goes_by_value(module: str) -> bool:
    return module == "__main__" or module not in sys.modules or is_registered(module)


def _with_forward_references(function: types.FunctionType) -> types.FunctionType:
    twin = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "dict"):
        setattr(twin, f"__{name}__", getattr(function, f"__{name}__"))
    twin.__annotations__ = annotations_of(function)
    return twin


@functools.lru_cache(maxsize=1024)
def _irregular_slots(cls: type) -> tuple[str, ...]:
    """All, if attrs' own pickling could fail on an unset field or drop a cached property."""
    if not attrs.has(cls) or cls.__getstate__.__name__ != "slots_getstate":
        return ()
    if (cls.__reduce__, cls.__reduce_ex__) != (object.__reduce__, object.__reduce_ex__):
        return ()  # it pickles itself
    slots = tuple(copyreg._slotnames(cls))  # type: ignore[attr-defined]  # noqa: SLF001
    always_set = {f.name for f in attrs.fields(cls) if f.init or f.default is not attrs.NOTHING}
    return () if always_set.issuperset(slots) or cls.__new__ is not object.__new__ else slots


def _read_slots(thing: object, slots: Iterable[str]) -> dict[str, object]:
    state = dict(getattr(thing, "__dict__", ()))
    for name in slots:
        with contextlib.suppress(AttributeError):
            state[name] = object.__getattribute__(thing, name)  # computes no cached property
    return state


def _fill_slots(thing: object, state: dict[str, object]) -> None:
    for name, value in state.items():
        object.__setattr__(thing, name, value)


def _read_only(array: Any) -> object:
    twin = array.copy("K")  # which owns its memory, so that nothing else can write there
    twin.setflags(write=False)
    return twin


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
