"""Carries out chosen rows: exit hooks (inner first), each `do`, then enter hooks (outer first)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..chart.events import Finished
from ..chart.routes import Route, find_route, record_history, resolve
from ..chart.state import has_update
from ..errors import refuse_coroutine
from .instance import Instance, Suspension, Visit, no_update
from .leaving import attach, detach, give_up, leave, set_aside
from .records import Cause
from .search import Move
from .timers import plan_polling, shift_times, spend_timer, start_timers
from .tracing import trace, tracers

if TYPE_CHECKING:
    from ..chart.declarations import Animation
    from ..chart.plan import Node, Row

# Looking a member up on its enum is slow in Python 3.11.
_TIMER, _CONDITION = Cause.TIMER, Cause.CONDITION


def take(machine: Instance, moves: list[Move], cause: object = None) -> None:
    """Fire `moves` as one step. They are in document order, and no two exit the same state."""
    config, history, visits = machine.config, machine.history, machine.visits
    mask, moving = config.mask, False
    if machine.witness is not None:
        machine.witness.begin([move.row for move in moves])
    for move in moves:
        row = move.row
        if (domain := move.domain) is not None:
            if history is not None:
                record_history(config, domain, history)
                move.targets = resolve(move.targets, history)
            source = domain if row is None else row.source
            move.route = route = find_route(config, source, domain, move.targets, history)
            mask = mask & ~route.exit_mask | route.enter_mask
            moving = machine.in_transition = True
        # A timer whose visit is about to end needs no closing.
        if row is not None and row.gated:
            ends = domain is not None and domain.index < row.source.index and not row.suspend
            if row.cooldown is not None or not ends:
                close_gate(machine, row)

    ways_back: dict[Node, tuple[Node, ...]] = {}
    if moving:
        for move in reversed(moves):
            if move.route is not None:
                _depart(machine, move, move.route, ways_back)

    for move in moves:
        if (row := move.row) is None:
            continue
        if move.route is None:
            # Another region's row may have just exited the source.
            owner = row.source if visits[row.source.index] else None
            act(machine, row, move.visit, owner, move.animation)
        else:
            if move.visit.ended:
                move.visit.previous = move.route.source
            act(machine, row, move.visit, move.targets[0], None)

    if moving:
        _arrive(machine, moves, mask, ways_back, cause)
        machine.in_transition = False
    if machine.witness is not None:
        machine.witness.end([move.route for move in moves], cause)


def act(
    machine: Instance, row: Row, visit: Visit, task_owner: Node | None, animation: Animation | None
) -> None:
    """Run a row's `do`, and play `animation`, which a row has here only if it enters nothing."""
    if tracers:
        trace(machine.plan, row)
    if (do := row.do) is not None:
        machine.hook = "do"
        machine.visit = visit
        machine.scope, machine.task_owner = row.scope, task_owner
        result = do(machine.me, machine.event) if row.on else do(machine.me)
        if result is not None:
            refuse_coroutine(result, "`do`", "Use me.start_task.")
    if animation is not None:
        _animate(machine, animation, visit, row.scope)


def close_gate(machine: Instance, row: Row) -> None:
    """Start the cooldown of a row that fires, or use up its plain timer."""
    if row.cooldown is not None:
        if machine.cooldowns is None:
            machine.cooldowns = {}
        machine.cooldowns[row.number] = machine.deadline(row.cooldown)
        plan_polling(machine)
    elif row.plain_timer:
        spend_timer(machine, row)


def _depart(
    machine: Instance, move: Move, route: Route, ways_back: dict[Node, tuple[Node, ...]]
) -> None:
    if move.row is not None and move.row.suspend:
        ways_back |= {node: machine.visits[node.index].way_back for node in route.exits}
        assert move.domain is not None
        return set_aside(machine, route, move.domain, move.targets[0])
    if (resumed := move.resumed) is not None:
        assert resumed.holder is not None
        detach(machine, machine.visits[resumed.holder.index], None)
    for node in route.exits:
        visit = machine.visits[node.index]
        ways_back[node] = visit.way_back
        # A state that is only entered again, as by a second stun, still leads back.
        if (
            visit.suspension is not None
            and resumed is None
            and node in route.enters
            and visit.suspension.domain not in route.exits
        ):
            detach(machine, visit, node)
        leave(machine, visit)


def _arrive(
    machine: Instance,
    moves: list[Move],
    mask: int,
    ways_back: dict[Node, tuple[Node, ...]],
    cause: object,
) -> None:
    machine.config = machine.plan.configuration(mask)
    machine.poll_at = math.inf
    for move in moves:
        if (route := move.route) is not None:
            machine.host.moved(route, cause if cause is not None else _cause_of(move))
            for node in route.enters:
                machine.serial = serial = machine.serial + 1
                if move.resumed is not None and _resume(machine, node, move, move.resumed):
                    continue
                way_back = ways_back.get(node, route.left)
                enter(machine, Visit(node, serial, machine.now, route.source, way_back), move)
            if move.resumed is not None:
                give_up(machine, move.resumed)  # It is empty by now.
    take_stock(machine)


def take_stock(machine: Instance) -> None:
    """Once all the states have been entered."""
    config, visits = machine.config, machine.visits
    for node in config.late_timers:
        if not (visit := visits[node.index]).deadlines and not visit.clocks:
            start_timers(machine, visit)
    updating: tuple[Visit, ...] = ()
    for node in config.nodes:
        if node.behavior is not None and visits[node.index].update is not no_update:
            updating += (visits[node.index],)
    machine.updating = updating
    plan_polling(machine)


def _cause_of(move: Move) -> Cause:
    row = move.row
    return _TIMER if row and (row.plain_timer or row.clock is not None) else _CONDITION


def enter(machine: Instance, visit: Visit, move: Move | None) -> None:
    node = visit.node
    machine.visits[node.index] = visit
    if machine.loose:
        attach(machine, visit)
    if tracers:
        trace(machine.plan, node)
    if node.animation is not None or (move is not None and move.animation is not None):
        _animate_entry(machine, visit, move)
    machine.visit = visit
    if node.behavior is not None:
        machine.hook = "enter"
        behavior = node.behavior()
        cls: type = type(behavior)
        if has_update(cls):
            visit.update = behavior.update
        behavior.enter(machine.me)
        visit.behavior = behavior  # only now is an `exit` owed
    if (node.timers or node.clocks) and node.includes is None:
        start_timers(machine, visit)
    if node.final:
        _finish_parent(machine, node)


def _resume(machine: Instance, node: Node, move: Move, suspension: Suspension) -> bool:
    """False for a state that the chart has gained since."""
    visit = next((visit for visit in suspension.visits if visit.node is node), None)
    if visit is None:
        return False
    suspension.visits.remove(visit)
    machine.visits[node.index] = visit
    held, visit.held, visit.serial = visit.held, None, machine.serial
    shift_times(machine, visit, 1)
    for event in held or ():
        machine.raise_event(event, visit if isinstance(event, Finished) else None)
    _animate_entry(machine, visit, move)
    if (behavior := visit.behavior) is not None:
        cls: type = type(behavior)
        if has_update(cls):
            visit.update = behavior.update
        machine.hook, machine.visit = "resume", visit
        behavior.resume(machine.me)
    if node.final:
        _finish_parent(machine, node)
    return True


def _finish_parent(machine: Instance, final: Node) -> None:
    parent = final.ancestors[0]
    if parent.parent is None:
        machine.stop_soon("finished")
    else:
        machine.finish(machine.visits[parent.index])


def _animate_entry(machine: Instance, visit: Visit, move: Move | None) -> None:
    node = visit.node
    # The row's animation stands in for those of all the states on the way to its target.
    if move and move.route and move.animation is not None and node.covers(move.route.target):
        scope = None if move.row is None else move.row.scope
        if node is not move.route.target or _animate(machine, move.animation, move.visit, scope):
            return
    if node.animation is not None:
        _animate(machine, node.animation, visit, node.scope)


def _animate(machine: Instance, animation: Animation, visit: Visit, scope: Node | None) -> bool:
    machine.hook, machine.visit, machine.scope = "animation", visit, scope
    name = animation if isinstance(animation, str) else animation(machine.me)
    if name is not None:
        machine.play(name)
    return name is not None
