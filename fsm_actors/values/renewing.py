"""Converts instances to the reloaded versions of their classes, by encoding and reviving them.

Unlike in a save, values that are not plain, and classes that the new charts do not know, pass
through unchanged.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Mapping
from enum import Enum
from typing import Any

from ..chart.events import TaskFailed
from ..chart.plan import Plan
from .classes import KnownClasses
from .errors import SaveError
from .immutable import ATOMS
from .plain import Encoder, is_opaque
from .revive import Reviver


class Renewal:
    """One conversion, of any number of values."""

    def __init__(self, known: KnownClasses) -> None:
        self._known = known
        self.kept: list[object] = []
        self.originals: dict[str, type] = {}
        self.renewed = 0  # how often a class was found to have a new version

    def encode(self, owner: str, fields: Mapping[str, object]) -> dict[str, Any]:
        return _Encoder(self).owned(owner, fields)

    def revive(self, tree: object, chart: str | None) -> Any:
        """Decodes for an actor of that chart. With None, the values keep their old classes."""
        return _Reviver(self, chart).revive(tree)

    def find(self, stored: str, chart: str | None, any_kind: bool = False) -> type:
        if (old := self.originals.get(stored)) is None:  # A migration added this class.
            return self._known.find(stored, chart, any_kind)
        new = old if chart is None else new_version(self._known, old, chart)
        self.renewed += new is not old
        return new

    def find_exception(self, lineage: list[str]) -> type | None:
        return self._known.find_exception(lineage)


def new_version(known: KnownClasses, old: type, chart: str) -> type:
    try:
        new = known.find(f"{old.__module__}:{old.__qualname__}", chart, True)
    except SaveError:
        return old
    # A namesake in another module is another class, unless this one has moved there.
    is_still_there = getattr(sys.modules.get(old.__module__), old.__qualname__, None) is old
    return old if new.__module__ != old.__module__ and is_still_there else new


def renewed(known: KnownClasses, value: Any, chart: str) -> Any:
    renewal = Renewal(known)
    return renewal.revive(renewal.encode(repr(value), {"value": value}), chart)["value"]


class _Encoder(Encoder):
    def __init__(self, renewal: Renewal | None = None, on_trial: bool = False) -> None:
        super().__init__(on_trial)
        self._renewal = renewal

    def encode(self, value: Any, depth: int) -> Any:
        if self._renewal is None or not (type(value) is TaskFailed or is_opaque(value)):
            return super().encode(value, depth)
        self._renewal.kept.append(value)
        return {"$kept": len(self._renewal.kept) - 1}

    def _name(self, cls: type) -> str:
        name = f"{cls.__module__}:{cls.__qualname__}"
        if self._renewal is not None:
            self._renewal.originals.setdefault(name, cls)
        return name


class _Reviver(Reviver):
    def __init__(self, renewal: Renewal, chart: str | None) -> None:
        super().__init__(renewal, chart)
        self._kept = renewal.kept

    def _tagged(self, tag: str, tree: dict[str, Any]) -> object:
        return self._kept[tree[tag]] if tag == "$kept" else super()._tagged(tag, tree)


class Successor:
    """The chart that a reload has put in the place of others of its name.

    Code that was not reloaded may still hold the old chart, or make events of the old classes.
    """

    def __init__(self, plan: Plan, classes: KnownClasses) -> None:
        self.plan = plan
        self._classes = classes
        self._is_stale: dict[type, bool] = {}

    def renew(self, value: Any) -> Any:
        """An event, a key or an actor's data, as the new chart knows it."""
        if type(value) is tuple:
            return tuple(map(self.renew, value))
        is_stale = type(value) not in ATOMS and self._holds_stale(value)
        return renewed(self._classes, value, self.plan.name) if is_stale else value

    def _holds_stale(self, value: object) -> bool:
        """Whether any part has an outdated class. Old code may put one inside a new object."""
        waiting, seen = [value], set()
        while waiting:
            part = waiting.pop()
            cls = part if isinstance(part, type) else type(part)
            if cls in ATOMS or id(part) in seen:
                continue
            if cls not in self._is_stale:
                self._is_stale[cls] = new_version(self._classes, cls, self.plan.name) is not cls
            if self._is_stale[cls]:
                return True
            seen.add(id(part))
            if not isinstance(part, type | Enum) and not is_opaque(part):
                waiting += gc.get_referents(part)
        return False
