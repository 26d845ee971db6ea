"""Turns what shards exchange into bytes.

Messages name the scenario's charts, classes and functions by their place in the bundle, so that
each process has one of each.
"""

from __future__ import annotations

import importlib
import io
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from ..chart.chart import Chart
from ..engine.collector import collector_paused
from ..errors import ScenarioError
from .pickling import Pickler


class Codec:
    def __init__(self, bundle: Sequence[object]) -> None:
        self.bundle = bundle
        self._places = {id(thing): place for place, thing in enumerate(bundle)}
        self._imported: dict[Chart[Any], tuple[str, str]] = {}

    def pack(self, value: object, what: str = "An actor's data or mail") -> bytes:
        file = io.BytesIO()
        _Packer(file, self._places, self._address_of).write(value, what)
        return file.getvalue()

    @collector_paused()
    def unpack(self, packed: bytes) -> Any:
        return _Unpacker(packed, self.bundle, self._chart_at).load()

    def _address_of(self, chart: Chart[Any]) -> tuple[str, str]:
        """Code that each worker imports for itself spawns its own charts, not the bundle's."""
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


class _Packer(Pickler):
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
            return _from_bundle, (place,)
        if type(thing) is Chart:
            return _from_module, (*self._address_of(thing), thing.name)
        return super().reducer_override(thing)


def _from_bundle(place: int) -> object:
    raise pickle.UnpicklingError("Only Codec.unpack can read this.")


def _from_module(module: str, name: str, title: str) -> object:
    raise pickle.UnpicklingError("Only Codec.unpack can read this.")


class _Unpacker(pickle.Unpickler):
    def __init__(
        self, packed: bytes, bundle: Sequence[object], chart_at: Callable[[str, str, str], object]
    ) -> None:
        super().__init__(io.BytesIO(packed))
        self._bundle, self._chart_at = bundle, chart_at

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _from_bundle.__name__):
            return self._bundle.__getitem__
        if (module, name) == (__name__, _from_module.__name__):
            return self._chart_at
        return super().find_class(module, name)
