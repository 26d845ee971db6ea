"""How a visit ends, or is set aside.

Visits that a row suspends hang on the visit of the state that interrupted them. So they go where it
goes: they are set aside with it, come back with it, and get their `exit` just after its own. While
they hang on none they are `machine.loose`, where a stop finds them if a hook fails.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..errors import ChartError, label
from .instance import Instance, Suspension, Visit, no_update
from .postponing import release
from .timers import shift_times

if TYPE_CHECKING:
    from ..chart.plan import Node
    from ..chart.routes import Route

MAX_SUSPENSIONS = 32  # one inside another


def leave(machine: Instance, visit: Visit) -> None:
    node, was_active = visit.node, visit.held is None
    interrupted = None if visit.suspension is None else detach(machine, visit, None)
    try:
        if visit.behavior is not None:
            machine.hook, machine.visit = "exit", visit
            visit.behavior.exit(machine.me)
    finally:
        visit.ended = True
        visit.update = no_update
        if was_active:
            machine.visits[node.index] = None  # type: ignore[call-overload]
        if machine.tasks:
            for task in [task for task, owner in machine.tasks.items() if owner is node]:
                del machine.tasks[task]
                task.cancel()
    if node.final and was_active:
        _unfinish(machine, node)
    if node.postpone and machine.postponed:
        release(machine)
    if interrupted is not None:
        give_up(machine, interrupted)


def give_up(machine: Instance, suspension: Suspension) -> None:
    while suspension.visits:
        shift_times(machine, visit := suspension.visits.pop(), 1)
        leave(machine, visit)
    assert machine.loose
    machine.loose.remove(suspension)


def detach(machine: Instance, visit: Visit, next_holder: Node | None) -> Suspension:
    suspension, visit.suspension = visit.suspension, None
    assert suspension is not None
    suspension.holder = next_holder
    machine.loose = [*(machine.loose or ()), suspension]
    return suspension


def attach(machine: Instance, visit: Visit) -> None:
    """Give a new visit the suspension that is meant for its state, if one is."""
    assert machine.loose
    for suspension in machine.loose:
        if suspension.holder is visit.node:
            visit.suspension = suspension
            return machine.loose.remove(suspension)


def set_aside(machine: Instance, route: Route, domain: Node, target: Node) -> None:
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
        visit.update, visit.held = no_update, ()
        shift_times(machine, visit, -1)
        suspension.visits.insert(0, visit)
        if visit.node.final:
            _unfinish(machine, visit.node)


def suspensions_under(visits: Iterable[Visit]) -> Iterator[Suspension]:
    """Each before those inside it."""
    for visit in visits:
        if visit is not None and visit.suspension is not None:
            yield visit.suspension
            yield from suspensions_under(visit.suspension.visits)


def find_aside(machine: Instance, node: Node) -> Visit | None:
    aside = (visit for each in suspensions_under(machine.visits) for visit in each.visits)
    return next((visit for visit in aside if visit.node is node), None)


def _depth(visits: list[Visit]) -> int:
    return max((1 + _depth(v.suspension.visits) for v in visits if v.suspension), default=0)


def _unfinish(machine: Instance, final: Node) -> None:
    for depth, ancestor in enumerate(final.ancestors):
        if depth and not ancestor.parallel:
            break
        machine.visits[ancestor.index].finished = False
