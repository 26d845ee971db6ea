"""Visits that are set aside.

Visits that a row suspends hang on the visit of the state that interrupted them. So they go where it
goes: they are set aside with it, come back with it, and get their `exit` just after its own. While
they hang on none they are `machine.loose`, where a stop finds them if a hook fails.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import attrs

from ..errors import ChartError, label
from .timers import shift_times

if TYPE_CHECKING:
    from ..chart.plan import Node, Row
    from ..chart.routes import Route
    from .machine import Machine, Visit

MAX_SUSPENSIONS = 32  # one inside another


@attrs.define(eq=False, weakref_slot=False)
class Suspension:
    """Visits that are set aside. Their times count from the moment at which they are resumed."""

    domain: Node  # the innermost state that stayed active
    holder: Node | None  # the state whose visit holds it; None once it is resumed or given up
    visits: list[Visit] = attrs.Factory(list)  # outer first


def detach(machine: Machine, visit: Visit, next_holder: Node | None) -> Suspension:
    suspension, visit.suspension = visit.suspension, None
    assert suspension is not None
    suspension.holder = next_holder
    machine.loose = [*(machine.loose or ()), suspension]
    return suspension


def attach(machine: Machine, visit: Visit) -> None:
    """Give a new visit the suspension that is meant for its state, if one is."""
    assert machine.loose
    for suspension in machine.loose:
        if suspension.holder is visit.node:
            visit.suspension = suspension
            return machine.loose.remove(suspension)


def set_aside(machine: Machine, route: Route, domain: Node, target: Node) -> None:
    """Suspend what `route` would exit. The outermost state that is new will hold it."""
    new = (node for node in route.enters if node.covers(target) and node not in route.exits)
    holder = next(new, target)
    visits = [machine.visits[node.index] for node in route.exits]
    if _depth(visits) >= MAX_SUSPENSIONS:
        raise ChartError(
            f"Going to {label(target.key)} would nest over {MAX_SUSPENSIONS} suspensions, which is "
            "the limit. Keep the row from firing again there, or count the effects in the data."
        )
    suspension = Suspension(domain, holder)
    machine.loose = [*(machine.loose or ()), suspension]
    for visit in visits:
        if visit.behavior is not None:
            machine.hook, machine.visit = "suspend", visit
            visit.behavior.suspend(machine.me)
        machine.visits[visit.node.index] = None  # type: ignore[call-overload]
        visit.update, visit.held = None, ()
        shift_times(machine, visit, -1)
        suspension.visits.insert(0, visit)
        if visit.node.final:
            machine.unfinish(visit.node)


def suspensions_under(visits: Iterable[Visit]) -> Iterator[Suspension]:
    """The suspensions that those visits hold, each before the suspensions inside it."""
    for visit in visits:
        if visit is not None and visit.suspension is not None:
            yield visit.suspension
            yield from suspensions_under(visit.suspension.visits)


def find_aside(machine: Machine, node: Node) -> Visit | None:
    aside = (visit for each in suspensions_under(machine.visits) for visit in each.visits)
    return next((visit for visit in aside if visit.node is node), None)


def _depth(visits: list[Visit]) -> int:
    return max((1 + _depth(v.suspension.visits) for v in visits if v.suspension), default=0)


def suspension_for(machine: Machine, row: Row) -> Suspension | None:
    """The suspension that a RESUME row resumes.

    That is the one held by its source or the nearest ancestor, or else one inside the source. An
    ANY row looks inside first.
    """
    source = row.source
    around = [source, *source.ancestors]
    inside = [*reversed(machine.config.inside(source))]
    for node in inside + around if row.wildcard else around + inside:
        if (suspension := machine.visits[node.index].suspension) is not None:
            return suspension
    return None
