"""Carries out chosen rows: exit hooks (inner first), each `do`, then enter hooks (outer first)."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING

from ..chart.routes import Route, find_route, record_history, resolve
from ..chart.state import has_update
from ..errors import ChartError, check_number, refuse_coroutine
from .instance import Instance, Visit, no_update
from .records import Cause
from .search import Move, plan_polling, spend_timer
from .tracing import trace, tracers

if TYPE_CHECKING:
    from ..chart.declarations import Animation, Delay
    from ..chart.plan import Node, Row

# Looking a member up on its enum is slow in Python 3.11.
_TIMER, _CONDITION = Cause.TIMER, Cause.CONDITION


def take(machine: Instance, moves: list[Move], cause: object = None) -> None:
    """Fire `moves` as one step. They are in document order, and no two exit the same state."""
    config, history, visits = machine.config, machine.history, machine.visits
    mask, moving = config.mask, False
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
            ends = domain is not None and domain.below & row.source.bit
            if row.cooldown is not None or not ends:
                close_gate(machine, row)

    ways_back: dict[Node, tuple[Node, ...]] = {}
    if moving:
        for move in reversed(moves):
            for node in move.route.exits if move.route else ():
                ways_back[node] = visits[node.index].way_back
                leave(machine, node)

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


def act(
    machine: Instance, row: Row, visit: Visit, task_owner: Node | None, animation: Animation | None
) -> None:
    """Run a row's `do`, and play `animation`, which a row has here only if it enters nothing."""
    if tracers:
        trace(machine.plan, row)
    if (do := row.do) is not None:
        machine.hook = "do"
        machine.visit = visit
        machine.task_owner = task_owner
        result = do(machine.me, machine.event) if row.on else do(machine.me)
        if result is not None:
            refuse_coroutine(result, "`do`", "Use me.start_task.")
    if animation is not None:
        _animate(machine, animation, visit)


def close_gate(machine: Instance, row: Row) -> None:
    """Start the cooldown of a row that fires, or use up its plain timer."""
    if row.cooldown is not None:
        if machine.cooldowns is None:
            machine.cooldowns = {}
        machine.cooldowns[row.number] = machine.deadline(row.cooldown)
        plan_polling(machine)
    elif row.plain_timer:
        spend_timer(machine, row)


def leave(machine: Instance, node: Node) -> None:
    visit = machine.visits[node.index]
    try:
        if visit.behavior is not None:
            machine.hook, machine.visit = "exit", visit
            visit.behavior.exit(machine.me)
    finally:
        visit.ended = True
        visit.update = no_update
        machine.visits[node.index] = None  # type: ignore[call-overload]
        if machine.tasks:
            for task in [task for task, owner in machine.tasks.items() if owner is node]:
                del machine.tasks[task]
                task.cancel()
    if node.final:
        _unfinish(machine, node)
    if node.postpone and machine.postponed:
        letters = machine.take_postponed()
        machine.postponed = [e for e in letters if e.holder and not e.holder.ended]
        machine.released = deque(e for e in letters if not e.holder or e.holder.ended)
        machine.pending = True


def set_timers(machine: Instance, visit: Visit) -> None:
    machine.hook = "after"
    for delay in visit.node.delays:
        visit.deadlines += (machine.deadline(draw_delay(machine, delay)),)


def draw_delay(machine: Instance, delay: Delay) -> float:
    if isinstance(delay, tuple):
        return delay[0] + (delay[1] - delay[0]) * machine.stream.random()
    if callable(delay):
        return check_number(delay(machine.me), "after", infinite=True, error=ChartError)
    return delay


def _arrive(
    machine: Instance,
    moves: list[Move],
    mask: int,
    ways_back: dict[Node, tuple[Node, ...]],
    cause: object,
) -> None:
    machine.config = config = machine.plan.configuration(mask)
    machine.poll_at = math.inf
    for move in moves:
        if (route := move.route) is not None:
            machine.host.moved(route, cause if cause is not None else _cause_of(move))
            for node in route.enters:
                machine.serial = serial = machine.serial + 1
                way_back = ways_back.get(node, route.left)
                _enter(
                    machine, Visit(node, serial, machine.now, route.source, way_back), move, route
                )

    visits = machine.visits
    if config.nodes[0].delays and not visits[0].deadlines:
        machine.visit = visits[config.first_leaf]
        set_timers(machine, visits[0])
    updating: tuple[Visit, ...] = ()
    for node in config.nodes:
        if node.behavior is not None and visits[node.index].update is not no_update:
            updating += (visits[node.index],)
    machine.updating = updating
    plan_polling(machine)


def _cause_of(move: Move) -> Cause:
    return _TIMER if move.row and move.row.plain_timer else _CONDITION


def _enter(machine: Instance, visit: Visit, move: Move, route: Route) -> None:
    node = visit.node
    machine.visits[node.index] = visit
    if tracers:
        trace(machine.plan, node)
    # The row's animation stands in for those of all the states on the way to its target.
    override = move.animation if node.bit & route.target.line else None
    played = override is not None and (
        node is not route.target or _animate(machine, override, move.visit)
    )
    if node.animation is not None and not played:
        _animate(machine, node.animation, visit)

    machine.visit = visit
    if node.behavior is not None:
        machine.hook = "enter"
        behavior = node.behavior()
        cls: type = type(behavior)
        if has_update(cls):
            visit.update = behavior.update
        behavior.enter(machine.me)
        visit.behavior = behavior  # only now is an `exit` owed
    if node.delays:
        set_timers(machine, visit)
    if node.final:
        parent = node.ancestors[0]
        if parent.parent is None:
            machine.stop_soon("finished")
        else:
            machine.finish(machine.visits[parent.index])


def _unfinish(machine: Instance, final: Node) -> None:
    for depth, ancestor in enumerate(final.ancestors):
        if depth and not ancestor.parallel:
            break
        machine.visits[ancestor.index].finished = False


def _animate(machine: Instance, animation: Animation, visit: Visit) -> bool:
    machine.hook, machine.visit = "animation", visit
    name = animation if isinstance(animation, str) else animation(machine.me)
    if name is not None:
        machine.play(name)
    return name is not None
