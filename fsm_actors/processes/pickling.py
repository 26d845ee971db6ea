"""Picklers built on cloudpickle, for the things in a scenario that it would refuse or change."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import marshal
import operator
import pickle
import sys
import threading
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from importlib.machinery import SourceFileLoader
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
_FUNCTION_FIELDS = ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "dict")

_registry = threading.Lock()  # cloudpickle has one registry of modules for the whole process


@contextlib.contextmanager
def by_value(modules: Iterable[str]) -> Iterator[None]:
    """Inside this block, pickles hold the code of `modules`, and not only its names."""
    with _registry:
        registered = cloudpickle.list_registry_pickle_by_value()
        own = [sys.modules[name] for name in set(modules) - registered if name in sys.modules]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)


def pickled(value: object, modules: Iterable[str], what: str) -> bytes:
    """Pickles `value` with the code of `modules`, for a process that need not have them."""
    with by_value(modules):
        Pickler(file := io.BytesIO()).write(value, what)
    return file.getvalue()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    _aliases: frozenset[object] = frozenset()  # the `type` aliases met so far

    @collector_paused()
    def write(self, value: object, what: str) -> None:
        """Dumps `value`. Raises `ScenarioError`, naming it as `what`, if it cannot be pickled."""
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
        # cloudpickle sends a cached function by name, and fails on the lock of a cached property.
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
        if type(thing) is typing.ForwardRef:  # A ForwardRef holds compiled code and its scope.
            return typing.ForwardRef, (thing.__forward_arg__,)
        if type(thing) is types.FunctionType:
            try:
                return super().reducer_override(thing)
            except (NameError, AttributeError):  # from annotations, which Python 3.14 evaluates now
                return super().reducer_override(_twin_of(thing))
        cls: type = type(thing)
        if isinstance(thing, Enum) and type(thing).__members__.get(thing.name) is thing:
            return operator.getitem, (cls, thing.name)  # A copy of its value may not equal it.
        if is_array_class(cls) and not (array := cast(Any, thing)).flags.writeable:
            return _read_only, (array.copy("K"),)  # NumPy keeps that flag only for some arrays.
        if cls is _ALIAS and _goes_by_value(thing.__module__):
            return self._reduce_alias(thing)
        if slots := _irregular_slots(cls):
            state = _read_slots(thing, slots)
            return object.__new__, (cls,), state, None, None, _fill_slots
        return super().reducer_override(thing)

    def _reduce_alias(self, alias: Any) -> Any:
        """Reduces a `type` alias. A recursive or unresolved alias keeps only its name."""
        value: object = typing.ForwardRef(alias.__name__)
        if alias not in self._aliases:
            self._aliases |= {alias}
            with contextlib.suppress(NameError):
                value = alias.__value__
        return functools.partial(_ALIAS, type_params=alias.__type_params__), (alias.__name__, value)


class CopyingPickler(Pickler):
    """Each load of this pickle makes separate copies of the modules and classes sent by value.

    With cloudpickle alone, the functions of a copied module would not see `config.SPEED = 2`. Two
    loads in one process would also share their classes, and those would lack slots and enum
    aliases.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._shells: dict[str, _Call] = {}

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is types.ModuleType and (shell := self._shell_of(vars(thing))):
            contents = {k: v for k, v in vars(thing).items() if k != "__builtins__"}
            if not isinstance(thing.__loader__, SourceFileLoader):  # such as pytest's
                contents |= {"__loader__": None, "__spec__": None}
            return _same, (shell,), contents
        if type(thing) is types.FunctionType and (shell := self._shell_of(thing.__globals__)):
            # cloudpickle would give the function globals of its own. So let it pickle a twin, and
            # fill a new function of the copied module from that.
            twin = _Call(*super().reducer_override(_twin_of(thing)))
            return _new_function, (thing.__code__, shell), twin, None, None, _fill_function
        reduced = super().reducer_override(thing)
        # A class that is pickled by name has no state, which would follow the second item.
        if not isinstance(thing, type) or reduced is NotImplemented or len(reduced) == 2:
            return reduced
        if issubclass(thing, Enum):
            return _reduce_enum(thing)
        # These attributes take effect only if they are there when the class is created.
        early = {k: v for k, v in vars(thing).items() if k in ("__module__", "__slots__")}
        if isinstance(attributes := vars(thing).get("__dict__"), property):
            early["__dict__"] = attributes
        if issubclass(thing, tuple):  # NamedTuple sets its own slots.
            early.pop("__slots__", None)
        bases = vars(thing).get("__orig_bases__", thing.__bases__)
        return _new_class, (type(thing), thing.__name__, bases, early), *reduced[2:]

    def _shell_of(self, namespace: dict[str, Any]) -> _Call | None:
        """An empty module to be filled, if `namespace` belongs to a module that goes by value."""
        name = namespace.get("__name__", "")
        is_modules = getattr(sys.modules.get(name), "__dict__", None) is namespace
        if not (is_modules and _is_registered(name)):
            return None
        names = {k: namespace[k] for k in ("__package__", "__path__", "__file__") if k in namespace}
        return self._shells.setdefault(name, _Call(types.ModuleType, (name,), names))


class _Call:
    """Unpickles as the result of a call, which is given as for `__reduce__`."""

    def __init__(self, *reduced: object) -> None:
        self._reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _same(thing: object) -> object:
    return thing


def _is_registered(module: str) -> bool:
    """Whether the module, or a package that contains it, is registered to go by value."""
    registered = cloudpickle.list_registry_pickle_by_value()
    return any(f"{module}.".startswith(f"{name}.") for name in registered)


def _goes_by_value(module: str) -> bool:
    return module == "__main__" or module not in sys.modules or _is_registered(module)


# Functions and classes. Each is made empty and then filled, since it may refer to itself.


def _twin_of(function: types.FunctionType) -> types.FunctionType:
    """A copy of `function` whose annotations can be read even if they name what is not imported."""
    twin = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    _copy_fields(function, twin)
    return twin


def _copy_fields(source: types.FunctionType, target: types.FunctionType) -> None:
    for name in _FUNCTION_FIELDS:
        setattr(target, f"__{name}__", getattr(source, f"__{name}__"))
    target.__annotations__ = annotations_of(source)


def _new_function(code: types.CodeType, module: types.ModuleType) -> types.FunctionType:
    cells = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, vars(module), closure=cells)


def _fill_function(function: types.FunctionType, twin: types.FunctionType) -> None:
    _copy_fields(twin, function)
    function.__globals__.update(twin.__globals__)
    for cell, filled in zip(function.__closure__ or (), twin.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # an empty cell
            setattr(cell, "cell_contents", filled.cell_contents)  # noqa: B010


def _new_class(metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        for key, value in body.items():
            namespace[key] = value

    return types.new_class(name, bases, {"metaclass": metaclass}, fill)


def _reduce_enum(cls: type[Enum]) -> tuple[Any, ...]:
    """Reduces an enum with its aliases, and with what its `__init__` has set on each member."""
    members = cls.__members__
    body = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    body |= {name: member.value for name, member in members.items()}
    # Names such as `_member_map_` and `_value_` are set as the enum is made.
    attributes = {
        name: value
        for name, value in vars(cls).items()
        if name not in (*members, "__dict__", "__weakref__")
        and not (name[0] == name[-1] == "_" and isinstance(value, list | dict))
    }
    fields = {
        name: {key: value for key, value in vars(member).items() if not key[0] == key[-1] == "_"}
        for name, member in members.items()
    }
    definition = type(cls), cls.__name__, cls.__bases__, body
    return _new_class, definition, (attributes, fields), None, None, _fill_enum


def _fill_enum(cls: type[Enum], state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, fields = state
    for name, value in attributes.items():
        setattr(cls, name, value)
    for name, member in cls.__members__.items():
        vars(member).update(fields[name])


# Values.


@functools.lru_cache(maxsize=1024)
def _irregular_slots(cls: type) -> tuple[str, ...]:
    """The slots of an attrs class whose own pickling could miss a cached or an unset field."""
    if not attrs.has(cls) or cls.__getstate__.__name__ != "slots_getstate":
        return ()
    if (cls.__reduce__, cls.__reduce_ex__) != (object.__reduce__, object.__reduce_ex__):
        return ()  # The class has its own way of pickling.
    slots = tuple(name for name, _ in inspect.getmembers_static(cls, inspect.ismemberdescriptor))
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
