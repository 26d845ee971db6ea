"""Chooses the rows that fire.

Each active leaf gets the first row whose conditions hold: its own, then its ancestors', then
`ANY`'s. Of two rows that would exit the same state, one from inside the other's source wins, and
otherwise the earlier region's. No condition is asked twice in one search.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from ..chart.configuration import remember
from ..chart.routes import resolve, row_domain
from ..errors import ChartError, check_number, refuse_coroutine

if TYPE_CHECKING:
    from ..chart.configuration import Candidate
    from ..chart.declarations import Animation
    from ..chart.plan import Choice, Node, Row
    from ..chart.routes import Route
    from .instance import Instance, Visit


@attrs.define(eq=False, weakref_slot=False)
class Move:
    """A row that is about to fire, with its target settled."""

    row: Row | None  # None for the start and for change_state
    visit: Visit
    targets: tuple[Node, ...] = ()
    domain: Node | None = None  # None if it stays
    animation: Animation | None = None
    already_there: bool = False  # an ANY row whose target is active
    first_leaf: int = 0
    route: Route | None = None  # set when it fires


def select(machine: Instance, candidates: Sequence[Candidate], event: object) -> list[Move] | None:
    moves = None
    served = 0
    machine.hook = "when"
    for row, owner, leaves in candidates:
        if served and not leaves & ~served:
            continue
        if row.gated and machine.now < machine.opens_at(row):
            continue
        machine.visit = machine.visits[owner]
        when = row.when
        if when is not None:
            if event is not None:
                held = when(machine.me, event)
            else:
                held = machine.answers.pop() if machine.answers else when(machine.me)
            if not held:
                continue
            if held is not True:
                refuse_coroutine(held, "`when`", "Use me.start_task.")
        move = _aim(machine, row)
        if move is None:
            continue
        if move.already_there and event is None:
            if row.plain_timer:
                spend_timer(machine, row)
            break
        waiting = leaves & ~served
        move.first_leaf = waiting & -waiting
        served |= leaves
        moves = [*moves, move] if moves else [move]
    if moves and len(moves) > 1:
        return _without_conflicts(moves)
    return moves


def spend_timer(machine: Instance, row: Row) -> None:
    """Keep a plain timer off for the rest of its visit."""
    visit = machine.visits[row.source.index]
    visit.deadlines = tuple(
        math.inf if timer == row.timer else due for timer, due in enumerate(visit.deadlines)
    )
    plan_polling(machine)


def plan_polling(machine: Instance) -> None:
    earliest = math.inf
    for row in machine.config.timed:
        if (opens := machine.opens_at(row)) < earliest:
            earliest = opens
    machine.poll_at = earliest
    machine.changed = True


def earliest_timers_first(machine: Instance, candidates: Sequence[Candidate]) -> list[Candidate]:
    """`candidates`, with each state's expired plain timers swapped into order of expiry."""
    ordered = list(candidates)
    expired = [
        place
        for place, (row, _, _) in enumerate(candidates)
        if row.plain_timer and machine.opens_at(row) <= machine.now
    ]
    for _, group in itertools.groupby(expired, key=lambda place: candidates[place][0].source):
        places = list(group)
        by_expiry = sorted(places, key=lambda place: machine.opens_at(candidates[place][0]))
        for place, winner in zip(places, by_expiry, strict=True):
            ordered[place] = candidates[winner]
    return ordered


def _aim(machine: Instance, row: Row) -> Move | None:
    """Where the row leads this time, or None if it has nowhere to go."""
    visit = machine.visit
    if not row.choices:
        return Move(row, visit, animation=row.animation)
    stays_if_there = row.source.parent is None and not row.reenter
    # Without an event, a draw would be repeated until it left the state it had chosen before.
    if stays_if_there and not row.on:
        for choice in row.choices:
            if _is_there(machine, choice.targets or visit.way_back):
                return Move(row, visit, already_there=True)
    chosen = row.choices[0] if row.choices[0].weight is None else _draw(machine, row)
    if chosen is None or not (targets := chosen.targets or visit.way_back):
        return None
    if stays_if_there and _is_there(machine, targets):
        return Move(row, visit, already_there=True)
    real = targets if machine.history is None else resolve(targets, machine.history)
    domain = row.domains.get(real) or remember(
        row.domains, real, row_domain(row.source, real, row.reenter)
    )
    return Move(row, visit, targets, domain if domain.children else None, chosen.animation)


def _is_there(machine: Instance, targets: tuple[Node, ...]) -> bool:
    return bool(targets) and all(
        machine.is_active(target.ancestors[0] if target.history else target) for target in targets
    )


def _draw(machine: Instance, row: Row) -> Choice | None:
    machine.hook = "weight"
    odds = []
    for choice in row.choices:
        weight = choice.weight
        if callable(weight):
            weight = check_number(weight(machine.me), "A weight", error=ChartError)
        if weight and (choice.targets or machine.visit.way_back):
            odds.append((choice, weight))
    machine.hook = "when"
    return machine.stream.pick(odds) if odds else None


def _without_conflicts(moves: list[Move]) -> list[Move]:
    kept: list[Move] = []
    for move in sorted(moves, key=lambda move: move.first_leaf):
        rivals = [other for other in kept if _reach(move) & _reach(other)]
        if all(_source_line(move) & _source_line(r) == _source_line(r) for r in rivals):
            kept = [other for other in kept if other not in rivals]
            kept.append(move)
    return kept


def _reach(move: Move) -> int:
    return move.domain.below if move.domain else 0


def _source_line(move: Move) -> int:
    return move.row.source.line if move.row else 0
