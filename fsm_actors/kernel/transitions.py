"""Carries out chosen rows: exit hooks (inner first), each `do`, then enter hooks (outer first)."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from ..chart.configuration import remember
from ..chart.events import Finished
from ..chart.routes import find_route, record_history, resolve
from ..chart.state import has_update
from ..errors import refuse_coroutine
from . import mistakes, postponing, suspensions, timers
from .machine import Visit
from .records import Cause
from .witnesses import tracers

if TYPE_CHECKING:
    from ..chart.declarations import Animation
    from ..chart.plan import Node, Row
    from ..chart.routes import Route
    from .machine import Machine
    from .search import Move
    from .suspensions import Suspension


# Looking a member up on its enum is slow in Python 3.11.
_TIMER, _CONDITION = Cause.TIMER, Cause.CONDITION


def take(machine: Machine, moves: list[Move], cause: object) -> None:
    """Fire `moves` as one step. They are in document order, and no two exit the same state."""
    mask, moving = machine.config.mask, False
    if machine.witness is not None:
        machine.witness.begin([move.row for move in moves])
    for move in moves:
        row, domain = move.row, move.domain
        if domain is not None:
            move.route = route = _find_route(machine, move, domain)
            mask = mask ^ route.exit_mask | route.enter_mask
            moving = machine.in_transition = True
        # A timer whose visit is about to end needs no closing.
        if row is not None and row.gated:
            ends = domain is not None and domain.index < row.source.index and not row.suspend
            if row.cooldown is not None or not ends:
                timers.close_gate(machine, row)

    if moving:
        for move in reversed(moves):
            if move.route is not None:
                _depart(machine, move, move.route)

    for move in moves:
        if (row := move.row) is None:
            continue
        if move.route is None:
            # Another region's row may have just exited the source.
            owner = None if machine.visits[row.source.index] is None else row.source
            act(machine, row, move.visit, owner, move.animation)
        else:
            if move.visit.ended:
                move.visit.previous = move.route.source
            act(machine, row, move.visit, move.targets[0], None)

    if moving:
        _arrive(machine, moves, mask, cause)
        machine.in_transition = False
    if machine.witness is not None:
        machine.witness.end([move.route for move in moves], cause)


def _find_route(machine: Machine, move: Move, domain: Node) -> Route:
    config, history = machine.config, machine.history
    if history is not None:
        record_history(config, domain, history)
        move.targets = resolve(move.targets, history)
    source = domain if move.row is None else move.row.source
    key = (config.mask & domain.inner_bits, domain, move.targets)
    if (route := source.routes.get(key)) is None:
        route = find_route(config, source, domain, move.targets, history)
        if route.is_fixed:
            remember(source.routes, key, route)
    return route


def act(
    machine: Machine, row: Row, visit: Visit, task_owner: Node | None, animation: Animation | None
) -> None:
    """Run a row's `do`, and play `animation`, which a row has here only if it enters nothing."""
    if tracers:
        _trace(machine, row)
    if (do := row.do) is not None:
        machine.hook = "do"
        machine.visit = visit
        machine.scope, machine.task_owner = row.scope, task_owner
        result = do(machine.me, machine.event) if row.on else do(machine.me)
        if result is not None:
            refuse_coroutine(result, "`do`", "Use me.start_task.")
    if animation is not None:
        _animate(machine, animation, visit, row.scope)


def _trace(machine: Machine, reached: Node | Row) -> None:
    for tracer in tracers:
        tracer(machine.plan, reached)


# Leaving.


def _depart(machine: Machine, move: Move, route: Route) -> None:
    if route.again:  # A state that is entered again keeps its way back.
        move.ways_back = {node: machine.visit_of(node).way_back for node in route.again}
    if move.row is not None and move.row.suspend:
        assert move.domain is not None
        return suspensions.set_aside(machine, route, move.domain, move.targets[0])
    if (resumed := move.resumed) is not None:
        assert resumed.holder is not None
        suspensions.detach(machine, machine.visit_of(resumed.holder), None)
    for node in route.exits:
        visit = machine.visits[node.index]
        # A state that is only entered again, as by a second stun, still leads back.
        if (
            visit.suspension is not None
            and resumed is None
            and node in route.again
            and visit.suspension.domain not in route.exits
        ):
            suspensions.detach(machine, visit, node)
        leave(machine, visit)


def leave(machine: Machine, visit: Visit) -> None:
    node, was_active = visit.node, visit.held is None
    interrupted = None if visit.suspension is None else suspensions.detach(machine, visit, None)
    try:
        if visit.behavior is not None:
            machine.hook, machine.visit = "exit", visit
            visit.behavior.exit(machine.me)
    finally:
        visit.ended = True
        visit.update = None
        if was_active:
            machine.visits[node.index] = None  # type: ignore[call-overload]
        if machine.tasks is not None:
            machine.cancel_tasks(node)
    if node.final and was_active:
        machine.unfinish(node)
    if node.postpone:
        postponing.release(machine)
    if interrupted is not None:
        give_up(machine, interrupted)


def give_up(machine: Machine, suspension: Suspension) -> None:
    """End the visits that the suspension holds, with no resuming."""
    while suspension.visits:
        visit = suspension.visits.pop()
        timers.shift_times(machine, visit, 1)
        leave(machine, visit)
    assert machine.loose
    machine.loose.remove(suspension)


# Entering.


def _arrive(machine: Machine, moves: list[Move], mask: int, cause: object) -> None:
    machine.config = machine.configuration(mask)
    machine.poll_at = inf
    for move in moves:
        if (route := move.route) is not None:
            machine.moved(route, cause if cause is not None else _cause_of(move.row))
            for node in route.enters:
                machine.serial += 1
                if move.resumed is not None and _resume(machine, node, move, move.resumed):
                    continue
                way_back = move.ways_back.get(node, route.left) if move.ways_back else route.left
                visit = Visit(node, machine.serial, machine.now, route.source, way_back)
                enter(machine, visit, move)
            if move.resumed is not None:
                give_up(machine, move.resumed)  # The suspension is empty by now.
    take_stock(machine)


def take_stock(machine: Machine) -> None:
    """Once all states are entered, start their late timers, and list the updates to run."""
    config, visits = machine.config, machine.visits
    for node in config.late_timers:
        visit = visits[node.index]
        if not visit.deadlines and not visit.clocks:
            timers.start_timers(machine, visit)
    updating: tuple[Visit, ...] = ()
    for node in config.nodes:
        visit = visits[node.index]
        if visit.update is not None:
            updating += (visit,)
    machine.updating = updating
    timers.plan_polling(machine)


def _cause_of(row: Row | None) -> Cause:
    return _TIMER if row is not None and (row.plain_timer or row.clock is not None) else _CONDITION


def enter(machine: Machine, visit: Visit, move: Move | None) -> None:
    node = visit.node
    machine.visits[node.index] = visit
    if machine.loose:
        suspensions.attach(machine, visit)
    if tracers:
        _trace(machine, node)
    if node.animation is not None or (move is not None and move.animation is not None):
        _animate_entry(machine, visit, move)
    machine.visit = visit
    if node.behavior is not None:
        machine.hook = "enter"
        behavior = node.behavior()
        cls: type = type(behavior)
        if has_update(cls):
            visit.update = behavior.update
        result = behavior.enter(machine.me)
        visit.behavior = behavior  # only now is an `exit` owed
        if result is not None:
            mistakes.check_result(machine, result)
    if (node.timers or node.clocks) and node.includes is None:
        timers.start_timers(machine, visit)
    if node.final:
        _finish_parent(machine, node)


def _resume(machine: Machine, node: Node, move: Move, suspension: Suspension) -> bool:
    """Resume a suspended state. Returns False for a state that the chart has gained since."""
    for visit in suspension.visits:
        if visit.node is node:
            break
    else:
        return False
    suspension.visits.remove(visit)
    machine.visits[node.index] = visit
    held, visit.held, visit.serial = visit.held, None, machine.serial
    timers.shift_times(machine, visit, 1)
    for event in held or ():
        machine.raise_event(event, visit if isinstance(event, Finished) else None)
    _animate_entry(machine, visit, move)
    if (behavior := visit.behavior) is not None:
        cls: type = type(behavior)
        if has_update(cls):
            visit.update = behavior.update
        machine.hook, machine.visit = "resume", visit
        if (result := behavior.resume(machine.me)) is not None:  # type: ignore[func-returns-value]
            mistakes.check_result(machine, result)
    if node.final:
        _finish_parent(machine, node)
    return True


def _finish_parent(machine: Machine, final: Node) -> None:
    parent = final.ancestors[0]
    if parent.parent is None:
        machine.stop_soon("finished")
    else:
        # An included chart ends here as it would alone, whatever `change_state` it had pending.
        goal = machine.request
        if goal is not None and parent.includes is not None and parent in goal.ancestors:
            machine.request = None
        machine.finish(machine.visit_of(parent))


def _animate_entry(machine: Machine, visit: Visit, move: Move | None) -> None:
    node = visit.node
    # The row's animation stands in for those of all the states on the way to its target.
    if move and move.animation is not None and move.route and node.covers(move.route.target):
        scope = None if move.row is None else move.row.scope
        if node is not move.route.target or _animate(machine, move.animation, move.visit, scope):
            return
    if node.animation is not None:
        _animate(machine, node.animation, visit, node.scope)


def _animate(machine: Machine, animation: Animation, visit: Visit, scope: Node | None) -> bool:
    machine.hook, machine.visit, machine.scope = "animation", visit, scope
    name = animation if isinstance(animation, str) else animation(machine.me)
    if name is not None:
        machine.play(name)
    return name is not None
