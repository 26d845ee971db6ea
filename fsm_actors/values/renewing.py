"""Turns instances of classes into instances of their reloaded versions, by way of a save's trees.

Unlike a save, it lets through as they are the values that no file could hold, and the classes that
the new charts do not know.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..chart.events import TaskFailed
from .classes import KnownClasses
from .errors import SaveError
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
