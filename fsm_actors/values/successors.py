"""The chart that a reload has put in the place of others of its name.

Code that was not reloaded may still hold the old chart, or make events of the old classes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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
        cls = type(value)
        if cls is tuple:
            return tuple(map(self.renew, value))
        if cls not in self._is_stale:
            self._is_stale[cls] = new_version(self._classes, cls, self.plan.name) is not cls
        return renewed(self._classes, value, self.plan.name) if self._is_stale[cls] else value
