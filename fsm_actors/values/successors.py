"""The chart that a reload has put in the place of others of its name.

Code that was not reloaded may still hold the old chart, or make events of the old classes.
"""

from __future__ import annotations

import gc
from enum import Enum
from typing import TYPE_CHECKING, Any

from .immutable import ATOMS
from .plain import is_opaque
from .renewing import new_version, renewed

if TYPE_CHECKING:
    from ..chart.plan import Plan
    from .classes import KnownClasses


class Successor:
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
        """At any depth, since older code may put an old member into an object of a new class."""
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
