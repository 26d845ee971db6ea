"""A scenario's code, which travels by value to the shards of a world and the runs of a sweep.

A bundle is a list of charts, classes, functions and constants. Each `open_bundle` makes new copies
of them. Later messages refer to them by their index in the list, so that a process never gets a
second copy.
"""

from __future__ import annotations

import importlib
import io
import pickle
import sys
import types
from collections.abc import Iterable, Sequence
from typing import Any

from ..chart.chart import Chart
from ..engine.collector import collector_paused
from ..errors import ScenarioError
from ..values.layout import is_frozen
from .pickling import CopyingPickler, Pickler, by_value

_CODE = "Something that the charts' hooks use"
_DATA = "An actor's data or mail"


def make_bundle(
    rules: Iterable[object], data: object, modules: Iterable[str], what: str = _DATA
) -> tuple[Codec, bytes]:
    """Packs all the code that `data` and `rules` (the charts and parameters) refer to.

    The code of `modules` is included, so workers need not have them. Raises `ScenarioError` if
    something cannot be pickled; `what` is that message's name for `data`.
    """
    with by_value(modules):
        collector = _Collector()
        collector.write(list(rules), _CODE)
        collector.keeps_constants = False
        collector.write(data, what)
        CopyingPickler(file := io.BytesIO()).write(collector.bundle, _CODE)
    return Codec(collector.bundle), file.getvalue()


def open_bundle(packed: bytes) -> Codec:
    return Codec(pickle.loads(packed))


class _Collector(CopyingPickler):
    """Lists the code that pickling meets. The pickle itself is thrown away."""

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


class Codec:
    """Turns messages into bytes and back, between processes that have opened the same bundle."""

    def __init__(self, bundle: Sequence[object]) -> None:
        self.bundle = bundle
        # By id(): an index in the bundle, or the module, variable and name of an imported chart.
        self._addresses: dict[int, tuple[Any, ...]] = {id(x): (n,) for n, x in enumerate(bundle)}
        self._imported: list[object] = []  # keeps those charts alive, so that no id is reused

    def pack(self, value: object, what: str = _DATA) -> bytes:
        _Packer(file := io.BytesIO(), self).write(value, what)
        return file.getvalue()

    @collector_paused()
    def unpack(self, packed: bytes) -> Any:
        return _Unpacker(packed, self).load()

    def address_of(self, thing: object) -> tuple[Any, ...] | None:
        # A module that each worker imports for itself spawns its own charts, not the bundle's.
        if type(thing) is Chart and id(thing) not in self._addresses:
            self.find(*_find_in_modules(thing))
        return self._addresses.get(id(thing))

    def find(self, *address: Any) -> object:
        if len(address) == 1:
            return self.bundle[address[0]]
        module, variable, name = address
        chart = getattr(importlib.import_module(module), variable, None)
        if not isinstance(chart, Chart) or chart.name != name:
            raise _refuse_chart(name)
        if self._addresses.setdefault(id(chart), address) is address:
            self._imported.append(chart)
        return chart


def _find_in_modules(chart: Chart[Any]) -> tuple[str, str, str]:
    for title, module in sys.modules.copy().items():
        # Exactly that type, because a look at a lazy module would load it.
        if type(module) is types.ModuleType and getattr(module.__spec__, "name", None) == title:
            for variable, value in vars(module).copy().items():
                if value is chart:
                    return title, variable, chart.name
    raise _refuse_chart(chart.name)


def _refuse_chart(name: str) -> ScenarioError:
    return ScenarioError(
        f"Chart {name!r} was built inside a hook, or by a module that gives it no name, so other "
        "workers cannot find it. Build it in setup, or assign it at the top level of its file."
    )


class _Packer(Pickler):
    def __init__(self, file: io.BytesIO, codec: Codec) -> None:
        super().__init__(file)
        self._address_of = codec.address_of

    def reducer_override(self, thing: object) -> Any:
        if address := self._address_of(thing):
            return _look_up, address
        return super().reducer_override(thing)


def _look_up(*address: object) -> object:
    """Stands for `Codec.find` in pickles. `persistent_id` would be called for every value."""
    raise pickle.UnpicklingError("Only Codec.unpack can read this.")


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, codec: Codec) -> None:
        super().__init__(io.BytesIO(packed))
        self._codec = codec

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _look_up.__name__):
            return self._codec.find
        return super().find_class(module, name)
