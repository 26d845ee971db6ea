"""Turns what shards exchange into bytes.

The scenario's code travels once, by value, in a kit. Later messages name its charts, classes and
functions by their place in the kit, so that each process has one of each.
"""

from __future__ import annotations

import functools
import io
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any

import cloudpickle

from ...machine.chart import Chart, freeze
from ...machine.plan import Plan
from ...machine.view import VIEW_FIELDS, View, view_class
from ...runtime.collector import collector_paused
from ...storage.plain import is_frozen
from ..parameters import ScenarioError

_CACHED_FUNCTION: Any = type(functools.cache(len))


class Wire:
    def __init__(self, kit: Sequence[object]) -> None:
        self._kit = kit
        self._places = {id(thing): place for place, thing in enumerate(kit)}

    def pack(self, value: object) -> bytes:
        file = io.BytesIO()
        _Packer(file, self._places).write(value, "An actor's data or mail")
        return file.getvalue()

    @collector_paused()
    def unpack(self, packed: bytes) -> Any:
        return _Unpacker(packed, self._kit).load()


def make_kit(
    charts: Iterable[Chart[Any]], actors: object, modules: Iterable[str]
) -> tuple[Wire, bytes]:
    """All the code that `charts` and `actors` lead to. Workers need not have `modules`."""
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [sys.modules[name] for name in set(modules) - registered if name in sys.modules]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        collector = _Collector()
        collector.write(list(charts), "Something that the charts' hooks use")
        collector.keeps_constants = False
        collector.write(actors, "An actor's data or mail")
        file = io.BytesIO()
        kit = collector.kit, _attributes_of_members(collector.kit)
        _KitPacker(file).write(kit, "Something that the charts' hooks use")
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    return Wire(collector.kit), file.getvalue()


def open_kit(packed: bytes) -> Wire:
    kit, members = pickle.loads(packed)
    for member, attributes in members:
        vars(member).update(attributes)
    return Wire(kit)


def _attributes_of_members(kit: list[object]) -> list[tuple[Enum, dict[str, object]]]:
    """What an enum's `__init__` has set, which cloudpickle leaves out."""
    enums = (thing for thing in kit if isinstance(thing, type) and issubclass(thing, Enum))
    return [
        (member, {name: value for name, value in vars(member).items() if name[-1] != "_"})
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
        return super().reducer_override(thing)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


class _Collector(_Pickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.kit: list[object] = []
        self.keeps_constants = True  # so that `me.data.kind is WOLF` holds after a move

    def reducer_override(self, thing: object) -> Any:
        is_code = isinstance(thing, Chart | type | types.FunctionType)
        if is_code or (self.keeps_constants and is_frozen(thing)):
            self.kit.append(thing)
        return super().reducer_override(thing)


class _KitPacker(_Pickler):
    def reducer_override(self, thing: object) -> Any:
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2:
            # A class by value. Given its tracking id, cloudpickle would let two shards in one
            # process share it, and its methods would use the globals of the later one.
            make, (*definition, _, extra), *rest = reduced
            return make, (*definition, None, extra), *rest
        return reduced


class _Packer(_Pickler):
    def __init__(self, file: io.BytesIO, places: dict[int, int]) -> None:
        super().__init__(file)
        self._places = places

    def reducer_override(self, thing: object) -> Any:
        if (place := self._places.get(id(thing))) is not None:
            return _from_kit, (place,)
        if type(thing) is Chart:
            raise ScenarioError(
                f"Chart {thing.name!r} was built inside a hook, so other workers do not have it. "
                "Build it in setup, or at the top level of the scenario."
            )
        return super().reducer_override(thing)


def _from_kit(place: int) -> object:
    raise pickle.UnpicklingError("Only Wire.unpack can read this.")


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, kit: Sequence[object]) -> None:
        super().__init__(io.BytesIO(packed))
        self._kit = kit

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _from_kit.__name__):
            return self._kit.__getitem__
        return super().find_class(module, name)
