"""The scenario's code, which travels by value to the shards of a world and the runs of a sweep.

Each opening of a bundle makes new classes, functions and globals, which no other opening shares.
"""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from enum import Enum
from importlib.machinery import SourceFileLoader
from typing import Any

import cloudpickle

from ..chart.chart import Chart
from ..values.layout import is_frozen
from .codec import Codec
from .pickling import Pickler, is_registered

_MODULE_NAMES = ("__package__", "__path__", "__file__")

_registry = threading.Lock()  # cloudpickle has one for the whole process


def make_bundle(
    rules: Iterable[object],
    data: object,
    modules: Iterable[str],
    what: str = "An actor's data or mail",
) -> tuple[Codec, bytes]:
    """All the code that `data` and `rules`, the charts and parameters, lead to.

    Workers need not have `modules`. An error calls the data `what`.
    """
    with _by_value(modules):
        collector = _Collector()
        collector.write(list(rules), "Something that the charts' hooks use")
        collector.keeps_constants = False
        collector.write(data, what)
        file = io.BytesIO()
        bundle = collector.bundle, _attributes_of_members(collector.bundle)
        _BundlePacker(file).write(bundle, "Something that the charts' hooks use")
    return Codec(collector.bundle), file.getvalue()


def pickled(value: object, modules: Iterable[str], what: str) -> bytes:
    """For `pickle.loads`, in a process that need not have `modules`."""
    with _by_value(modules):
        Pickler(file := io.BytesIO()).write(value, what)
    return file.getvalue()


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


class _Call:
    """Is unpickled as the result of the call."""

    def __init__(self, *reduced: object) -> None:
        self._reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class _ModulePickler(Pickler):
    """Keeps the copy of a module and the globals of its functions one and the same.

    cloudpickle gives each its own dict, so that they would not see `config.SPEED = 2`.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._shells: dict[str, _Call] = {}

    def reducer_override(self, thing: object) -> Any:
        if type(thing) is types.ModuleType and (shell := self._shell_of(vars(thing))):
            contents = {k: v for k, v in vars(thing).items() if k != "__builtins__"}
            if not isinstance(thing.__loader__, SourceFileLoader):  # such as pytest's
                contents |= {"__loader__": None, "__spec__": None}
            return _same, (shell,), contents
        reduced = super().reducer_override(thing)
        is_copied = type(thing) is types.FunctionType and reduced is not NotImplemented
        if is_copied and len(reduced) > 2 and (shell := self._shell_of(thing.__globals__)):  # type: ignore[attr-defined]
            make, (code, _, *arguments), *rest = reduced
            return make, (code, _Call(vars, (shell,)), *arguments), *rest
        return reduced

    def _shell_of(self, namespace: dict[str, Any]) -> _Call | None:
        """The copy while it is empty, if `namespace` is that of a module that goes by value."""
        name = namespace.get("__name__", "")
        is_modules = getattr(sys.modules.get(name), "__dict__", None) is namespace
        if not (is_modules and is_registered(name)):
            return None
        names = {key: namespace[key] for key in _MODULE_NAMES if key in namespace}
        return self._shells.setdefault(name, _Call(_empty_module, (name,), names))


def _empty_module(name: str) -> types.ModuleType:
    return types.ModuleType(name)


def _same(thing: object) -> object:
    return thing


class _Collector(_ModulePickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.bundle: list[object] = []
        self.keeps_constants = True  # so that `me.data.kind is WOLF` holds after a move

    def reducer_override(self, thing: object) -> Any:
        is_code = isinstance(thing, Chart | type | types.FunctionType | types.ModuleType)
        is_constant = is_frozen(thing) or isinstance(thing, tuple) or type(thing) is object
        if is_code or (self.keeps_constants and is_constant):
            self.bundle.append(thing)
        return super().reducer_override(thing)


class _BundlePacker(_ModulePickler):
    def reducer_override(self, thing: object) -> Any:
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2:
            # A class by value. Given its tracking id, cloudpickle would let two openings in one
            # process share it, and its methods would use the globals of the later one.
            make, (*definition, _, extra), *rest = reduced
            if issubclass(thing, Enum):
                _keep_aliases(thing, members=definition[3], attributes=rest[0][0])
            elif "__slots__" in vars(thing) and not issubclass(thing, tuple):
                _keep_slots(thing, namespace=definition[3], attributes=rest[0][0])
            return make, (*definition, None, extra), *rest
        return reduced


def _keep_aliases(cls: type[Enum], members: dict[str, Any], attributes: dict[str, object]) -> None:
    """cloudpickle leaves out second names, and a flag's names for none and for several."""
    members.clear()
    for name, member in cls.__members__.items():
        members[name] = member.value
        attributes.pop(name, None)


def _keep_slots(cls: type, namespace: dict[str, object], attributes: dict[str, object]) -> None:
    """cloudpickle sets `__slots__` once the class is made, when it has no effect."""
    namespace["__slots__"] = vars(cls)["__slots__"]
    for name, value in vars(cls).items():
        if isinstance(value, types.MemberDescriptorType) and value.__objclass__ is cls:
            attributes.pop(name, None)
