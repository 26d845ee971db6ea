"""The events that a chart takes, by the names under which a person can send them."""

from collections.abc import Callable
from enum import Enum

from ..chart.events import Pattern
from ..chart.plan import Plan
from ..diagrams.captions import key_text

_RAISED_WITHIN = ("xstate.after.", "xstate.done.state.", "done.state.")


def events_of(plan: Plan, name_of: Callable[[Enum], str] = key_text) -> dict[str, Pattern]:
    """The events that the chart takes or postpones. An enum counts as each of its members."""
    found: dict[str, Pattern] = {}
    for node in plan.nodes:
        for pattern in (*(on for row in node.rows for on in row.on), *node.postpone):
            if isinstance(pattern, Enum):
                found[name_of(pattern)] = pattern
            elif isinstance(pattern, str):
                found.setdefault(str(pattern), str(pattern))
            elif issubclass(pattern, Enum):
                found |= {name_of(member): member for member in pattern}
            else:
                found[pattern.__name__] = pattern
    return found


def worth_offering(name: str) -> bool:
    """False for the wildcard, and for what a machine raises by itself."""
    return name not in ("*", "Finished") and not name.startswith(_RAISED_WITHIN)
