"""Turns what shards exchange into bytes.

The scenario's code travels once, by value, in a kit. Later messages name its charts, classes and
functions by their place in the kit, so that each process has one of each.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import importlib
import io
import marshal
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any

import attrs
import cloudpickle

from ...machine.chart import Chart, freeze
from ...machine.plan import Plan
from ...machine.randomness import StreamRandom
from ...machine.view import VIEW_FIELDS, View, view_class
from ...runtime.collector import collector_paused
from ...storage.plain import is_frozen
from ..parameters import ScenarioError

_CACHED_FUNCTION: Any = type(functools.cache(len))

_registry = threading.Lock()  # cloudpickle has one for the whole process


class Wire:
    def __init__(self, kit: Sequence[object]) -> None:
        self._kit = kit
        self._places = {id(thing): place for place, thing in enumerate(kit)}
        self._imported: dict[Chart[Any], tuple[str, str]] = {}

    def pack(self, value: object) -> bytes:
        file = io.BytesIO()
        _Packer(file, self._places, self._address_of).write(value, "An actor's data or mail")
        return file.getvalue()

    @collector_paused()
    def unpack(self, packed: bytes) -> Any:
        return _Unpacker(packed, self._kit, self._chart_at).load()

    def _address_of(self, chart: Chart[Any]) -> tuple[str, str]:
        """Code that each worker imports for itself spawns that module's charts, not the kit's."""
        if chart not in self._imported:
            self._imported[chart] = _find_in_modules(chart)
        return self._imported[chart]

    def _chart_at(self, module: str, name: str, title: str) -> Chart[Any]:
        chart = getattr(importlib.import_module(module), name, None)
        if not isinstance(chart, Chart) or chart.name != title:
            raise _refuse_chart(title)
        self._imported.setdefault(chart, (module, name))
        return chart


def _find_in_modules(chart: Chart[Any]) -> tuple[str, str]:
    for title, module in sys.modules.copy().items():
        # Exactly that type, because a look at a lazy module would load it.
        if type(module) is types.ModuleType and getattr(module.__spec__, "name", None) == title:
            for name, value in vars(module).copy().items():
                if value is chart:
                    return title, name
    raise _refuse_chart(chart.name)


def _refuse_chart(name: str) -> ScenarioError:
    return ScenarioError(
        f"Chart {name!r} was built inside a hook, or by a module that gives it no name, so other "
        "workers cannot find it. Build it in setup, or assign it at the top level of its file."
    )


def make_kit(
    charts: Iterable[Chart[Any]], actors: object, modules: Iterable[str]
) -> tuple[Wire, bytes]:
    """All the code that `charts` and `actors` lead to. Workers need not have `modules`."""
    with _by_value(modules):
        collector = _Collector()
        collector.write(list(charts), "Something that the charts' hooks use")
        collector.keeps_constants = False
        collector.write(actors, "An actor's data or mail")
        file = io.BytesIO()
        kit = collector.kit, _attributes_of_members(collector.kit)
        _KitPacker(file).write(kit, "Something that the charts' hooks use")
    return Wire(collector.kit), file.getvalue()


@contextlib.contextmanager
def _by_value(modules: Iterable[str]) -> Iterator[None]:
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


def open_kit(packed: bytes) -> Wire:
    kit, members = pickle.loads(packed)
    for member, attributes in members:
        vars(member).update(attributes)
    return Wire(kit)


def _attributes_of_members(kit: list[object]) -> list[tuple[Enum, dict[str, object]]]:
    """What an enum's `__init__` has set, which cloudpickle leaves out."""
    enums = (thing for thing in kit if isinstance(thing, type) and issubclass(thing, Enum))
    return [
        (member, {k: value for k, value in vars(member).items() if not k[0] == k[-1] == "_"})
        for enum in enums
        for member in enum
    ]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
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
        if type(thing) is Plan:
            return freeze, (thing.chart,)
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
        cls: type = type(thing)
        if slots := _irregular_slots(cls):
            state = _read_slots(thing, slots)
            return object.__new__, (cls,), state, None, None, _fill_slots
        return super().reducer_override(thing)


@functools.lru_cache(maxsize=1024)
def _irregular_slots(cls: type) -> tuple[str, ...]:
    """All, if attrs' own pickling could fail on an unset field or drop a cached property."""
    if not attrs.has(cls) or cls.__getstate__.__name__ != "slots_getstate":
        return ()
    slots = tuple(copyreg._slotnames(cls))  # type: ignore[attr-defined]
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


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


class _Collector(_Pickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.kit: list[object] = []
        self.keeps_constants = True  # so that `me.data.kind is WOLF` holds after a move

    def reducer_override(self, thing: object) -> Any:
        is_code = isinstance(thing, Chart | type | types.FunctionType)
        is_constant = is_frozen(thing) or isinstance(thing, tuple) or type(thing) is object
        if is_code or (self.keeps_constants and is_constant):
            self.kit.append(thing)
        return super().reducer_override(thing)


class _KitPacker(_Pickler):
    def reducer_override(self, thing: object) -> Any:
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2:
            # A class by value. Given its tracking id, cloudpickle would let two shards in one
            # process share it, and its methods would use the globals of the later one.
            make, (*definition, _, extra), *rest = reduced
            if "__slots__" in vars(thing) and not issubclass(thing, Enum | tuple):
                _keep_slots(thing, namespace=definition[3], attributes=rest[0][0])
            return make, (*definition, None, extra), *rest
        return reduced


def _keep_slots(cls: type, namespace: dict[str, object], attributes: dict[str, object]) -> None:
    """cloudpickle sets `__slots__` once the class is made, when it has no effect."""
    namespace["__slots__"] = vars(cls)["__slots__"]
    for name, value in vars(cls).items():
        if isinstance(value, types.MemberDescriptorType) and value.__objclass__ is cls:
            attributes.pop(name, None)


class _Packer(_Pickler):
    def __init__(
        self,
        file: io.BytesIO,
        places: dict[int, int],
        address_of: Callable[[Chart[Any]], tuple[str, str]],
    ) -> None:
        super().__init__(file)
        self._places, self._address_of = places, address_of

    def reducer_override(self, thing: object) -> Any:
        if (place := self._places.get(id(thing))) is not None:
            return _from_kit, (place,)
        if type(thing) is Chart:
            return _from_module, (*self._address_of(thing), thing.name)
        return super().reducer_override(thing)


def _from_kit(place: int) -> object:
    raise pickle.UnpicklingError("Only Wire.unpack can read this.")


def _from_module(module: str, name: str, title: str) -> object:
    raise pickle.UnpicklingError("Only Wire.unpack can read this.")


class _Unpacker(pickle.Unpickler):
    def __init__(
        self, packed: bytes, kit: Sequence[object], chart_at: Callable[[str, str, str], object]
    ) -> None:
        super().__init__(io.BytesIO(packed))
        self._kit, self._chart_at = kit, chart_at

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _from_kit.__name__):
            return self._kit.__getitem__
        if (module, name) == (__name__, _from_module.__name__):
            return self._chart_at
        return super().find_class(module, name)
