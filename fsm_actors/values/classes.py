"""Finds the classes that a file may name, among those that the charts' code already has at hand.

Nothing is imported. The search follows each chart's data class, keys, events and hooks, and from
there annotations, closures, containers, and the globals of the modules that they were written in.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import inspect
import itertools
import sys
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

from ..chart import events
from ..chart.annotations import field_names, type_hints
from ..chart.chart import Chart, definition_of
from ..chart.state import State
from .errors import SaveError
from .layout import layout_of

_PACKAGE = __name__.partition(".")[0]
_CORE = tuple(f"{_PACKAGE}.{name}." for name in ("chart", "kernel", "engine", "world"))
_FOREIGN = {"attr", "attrs", "trio", *sys.stdlib_module_names} - {"__main__"}
_CONTAINERS = (dict, list, tuple, set, frozenset)
_MOST_ITEMS = 1000  # of one container; a larger one is data, not a table of charts


class KnownClasses:
    def __init__(self, charts: Iterable[Chart[Any]], extra: Iterable[type] = ()) -> None:
        self._charts = {chart.name: chart for chart in charts}
        self._extra = list(extra)
        self._found = functools.cache(self._find)
        self._missed: set[str] = set()
        self._search()

    def _search(self) -> None:
        self._by_name: dict[str, list[type]] = defaultdict(list)
        for thing in reachable([*self._charts.values(), *self._extra, *vars(events).values()]):
            if isinstance(thing, type):
                self._by_name[thing.__name__].append(thing)

    def find(self, stored: str, chart: str | None, any_kind: bool = False) -> type:
        """The class for a stored name, in an actor of `chart`. Raises `SaveError` unless one fits.

        `any_kind` allows classes whose instances cannot be loaded, for a class that is itself the
        value.
        """
        return self._found(stored, chart, any_kind)

    def find_exception(self, lineage: list[str]) -> type | None:
        """The exception class for the stored names of a class and its bases, if one is known."""
        named = [cls for cls in self._by_name.get(lineage[0], ()) if issubclass(cls, Exception)]
        alike = [cls for cls in named if [base.__name__ for base in cls.__mro__] == lineage]
        edited = [cls for cls in named if _home(cls.__module__) != _PACKAGE]
        return next(iter(alike or edited), None)

    def _find(self, stored: str, chart: str | None, any_kind: bool) -> type:
        module, _, full_name = stored.rpartition(":")
        name = full_name.rpartition(".")[2]
        if name not in self._by_name and name not in self._missed:
            self._missed.add(name)
            self._search()  # The class's module may have been imported since the last search.
        found = self._by_name.get(name, [])
        if module == "builtins" and isinstance(built_in := getattr(builtins, name, None), type):
            found = [built_in]
        found = [cls for cls in found if any_kind or _can_be_loaded(cls)]
        own = self._charts.get(chart or "")
        for preferred in (
            lambda cls: cls.__qualname__ == full_name,
            lambda cls: _home(cls.__module__) == _home(module),
            _is_plain,
            lambda cls: own is not None and cls is own.data_class,
            lambda cls: own is not None and any(cls is part for part in _parts_of(own)),
            lambda cls: own is not None and any(cls is thing for thing in reachable([own])),
            _is_current,
            lambda cls: not any(_supersedes(other, cls) for other in self._by_name[name]),
            lambda cls: cls in self._extra,
        ):
            if len(found) > 1:
                found = [cls for cls in found if preferred(cls)] or found
        if len(found) == 1:
            return found[0]
        if found:
            raise SaveError(f"several classes could be {stored!r}. Give each a name of its own.")
        raise SaveError(f"the charts know of no class named {name!r}. Pass it in classes=[...].")


def reachable(roots: Iterable[object], subclasses: bool = True) -> Iterator[object]:
    """The charts, classes and functions that `roots` lead to.

    With `subclasses`, the search may reach earlier versions of a reloaded module, and their charts.
    """
    queue = list(roots)
    seen: dict[int, object] = {}
    while queue:
        thing = queue.pop()
        if id(thing) not in seen:
            seen[id(thing)] = thing
            yield thing
            queue += _neighbours(thing, subclasses)


def _home(module: str) -> str:
    """The module for comparing classes. The library counts as one, as its classes may move."""
    return _PACKAGE if module.startswith(f"{_PACKAGE}.") else module


def _is_current(cls: type) -> bool:
    """False for a class that a reload of its module has replaced."""
    return getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls


def _supersedes(cls: type, other: type) -> bool:
    """Whether `other` was only made in order to build `cls`, which has the same name."""
    if cls is other or cls.__module__ != other.__module__:
        return False
    if other in cls.__bases__:  # class Point(namedtuple("Point", ...))
        return True
    # To add slots, attrs and dataclasses make a second class, and the first may linger.
    gained_slots = "__slots__" in vars(cls) and "__slots__" not in vars(other)
    return gained_slots and (cls.__qualname__, cls.__bases__) == (
        other.__qualname__,
        other.__bases__,
    )


def _can_be_loaded(cls: Any) -> bool:
    return layout_of(cls) is not None or issubclass(cls, Enum)


def _is_plain(cls: Any) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return issubclass(cls, Enum) or is_named_tuple or field_names(cls) is not None


def _neighbours(thing: Any, subclasses: bool) -> list[object]:
    if isinstance(thing, Chart):
        return _parts_of(thing)
    if isinstance(thing, type):
        is_followed = _is_plain(thing) or issubclass(thing, State)
        return _around_class(thing, subclasses) if is_followed else []
    if isinstance(thing, Enum):
        return [type(thing)]
    if isinstance(thing, _CONTAINERS):
        items = thing.values() if isinstance(thing, dict) else thing
        sample = list(itertools.islice(items, _MOST_ITEMS))  # Inspecting items may change `thing`.
        return [
            item for item in sample if callable(item) or isinstance(item, (Chart, *_CONTAINERS))
        ]
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if inspect.ismethod(thing):
        return [thing.__func__]
    if inspect.isfunction(thing):
        return _around_function(thing)
    return list(typing.get_args(thing))


def _parts_of(chart: Chart[Any]) -> list[object]:
    declared = definition_of(chart)
    parts: list[object] = [declared.data_class]
    for state in declared.states.values():
        parts += [state.key, state.behavior, state.animation, *state.postpone]
        parts += [key for _, key in state.aliases]
    for row in declared.rows:
        parts += [*row.on, row.when, row.do, row.after, row.rate, row.every, row.animation]
    return parts


def _around_class(cls: type, subclasses: bool) -> list[object]:
    found: list[object] = list(cls.__bases__)
    if subclasses and cls is not State and cls.__module__ != "enum":
        found += type.__subclasses__(cls)
    found += [v for v in vars(cls).values() if isinstance(v, type) or inspect.isfunction(v)]
    # An annotation that cannot be resolved only leaves its classes unfound.
    with contextlib.suppress(Exception):
        found += type_hints(cls).values()
    with contextlib.suppress(Exception):
        found += [getattr(f.default, "factory", f.default) for f in cls.__attrs_attrs__]  # type: ignore[attr-defined]
    module = sys.modules.get(cls.__module__)
    return found + _globals_of(vars(module)) if module else found


def _around_function(function: Any) -> list[object]:
    found = _globals_of(function.__globals__)
    if _is_foreign(function.__globals__):
        return found
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an empty cell
            found.append(cell.cell_contents)
    # What the function reaches as `module.Name`, and the helpers that it calls.
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if inspect.ismodule(value):
            found += [vars(value).get(attribute) for attribute in function.__code__.co_names]
        elif inspect.isfunction(value) or isinstance(value, _CONTAINERS):
            found.append(value)
    return found + list(function.__defaults__ or ())


def _is_foreign(namespace: dict[str, Any]) -> bool:
    package = str(namespace.get("__name__", "")).partition(".")[0]
    return package in _FOREIGN


def _globals_of(namespace: dict[str, Any]) -> list[object]:
    name = str(namespace.get("__name__", ""))
    if _is_foreign(namespace) or name.startswith(_CORE):
        return []
    return [value for value in list(namespace.values()) if isinstance(value, type | Chart)]
