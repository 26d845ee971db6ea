"""The scenario's code, which travels to each worker once, by value."""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

import cloudpickle

from ..chart.chart import Chart
from ..storage.layout import is_frozen
from .codec import Codec
from .pickling import Pickler

_registry = threading.Lock()  # cloudpickle has one for the whole process


def make_bundle(
    rules: Iterable[object], actors: object, modules: Iterable[str]
) -> tuple[Codec, bytes]:
    """All the code that `actors` and `rules`, the charts and parameters, lead to.

    Workers need not have `modules`.
    """
    with _by_value(modules):
        collector = _Collector()
        collector.write(list(rules), "Something that the charts' hooks use")
        collector.keeps_constants = False
        collector.write(actors, "An actor's data or mail")
        file = io.BytesIO()
        bundle = collector.bundle, _attributes_of_members(collector.bundle)
        _BundlePacker(file).write(bundle, "Something that the charts' hooks use")
    return Codec(collector.bundle), file.getvalue()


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


def open_bundle(packed: bytes) -> Codec:
    bundle, members = pickle.loads(packed)
    for member, attributes in members:
        vars(member).update(attributes)
    return Codec(bundle)


def _attributes_of_members(bundle: list[object]) -> list[tuple[Enum, dict[str, object]]]:
    """What an enum's `__init__` has set, which cloudpickle leaves out."""
    enums = (thing for thing in bundle if isinstance(thing, type) and issubclass(thing, Enum))
    return [
        (member, {k: value for k, value in vars(member).items() if not k[0] == k[-1] == "_"})
        for enum in enums
        for member in enum
    ]


class _Collector(Pickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.bundle: list[object] = []
        self.keeps_constants = True  # so that `me.data.kind is WOLF` holds after a move

    def reducer_override(self, thing: object) -> Any:
        is_code = isinstance(thing, Chart | type | types.FunctionType)
        is_constant = is_frozen(thing) or isinstance(thing, tuple) or type(thing) is object
        if is_code or (self.keeps_constants and is_constant):
            self.bundle.append(thing)
        return super().reducer_override(thing)


class _BundlePacker(Pickler):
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
