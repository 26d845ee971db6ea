"""Chooses the rows that fire.

Each active leaf gets the first row whose conditions hold: its own, then its ancestors', then
`ANY`'s. Of two rows that would exit the same state, one from inside the other's source wins, and
otherwise the earlier region's. No condition is asked twice in one search.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from ..chart.configuration import remember
from ..chart.routes import resolve, row_domain
from ..errors import ChartError, check_number, refuse_coroutine
from .timers import spend_timer

if TYPE_CHECKING:
    from ..chart.configuration import Candidate
    from ..chart.declarations import Animation
    from ..chart.plan import Choice, Node, Row
    from ..chart.routes import Route
    from .instance import Instance, Suspension, Visit


@attrs.define(eq=False, weakref_slot=False)
class Move:
    """A row that is about to fire, with its target settled."""

    row: Row | None  # None for the start and for change_state
    visit: Visit
    targets: tuple[Node, ...] = ()
    domain: Node | None = None  # None if it stays
    animation: Animation | None = None
    already_there: bool = False  # an ANY row whose target is active
    resumed: Suspension | None = None
    first_leaf: int = 0
    route: Route | None = None  # set when it fires


def select(machine: Instance, candidates: Sequence[Candidate], event: object) -> list[Move] | None:
    moves = None
    served = 0
    content = None  # a chart whose ANY row has found it where it should be
    machine.hook = "when"
    for row, owner, leaves in candidates:
        if (served and not leaves & ~served) or (content is row.source and row.wildcard):
            continue
        if row.gated and machine.now < machine.opens_at(row):
            continue
        machine.visit = machine.visits[owner]
        machine.scope = row.scope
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
            content = row.source
            continue
        waiting = leaves & ~served
        move.first_leaf = waiting & -waiting
        served |= leaves
        moves = [*moves, move] if moves else [move]
    if moves and len(moves) > 1:
        return _without_conflicts(moves)
    return moves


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
    stays_if_there = row.wildcard and not row.reenter
    # Without an event, a draw would be repeated until it left the state it had chosen before.
    if stays_if_there and not row.on:
        for choice in row.choices:
            if not choice.resumes and _is_there(machine, _targets(machine, row, choice)):
                return Move(row, visit, already_there=True)
    chosen = row.choices[0] if row.choices[0].weight is None else _draw(machine, row)
    if chosen is None or not (targets := chosen.targets or _targets(machine, row, chosen)):
        return None
    if chosen.resumes and (resumed := _suspension_for(machine, row)):
        return Move(row, visit, targets, resumed.domain, chosen.animation, resumed=resumed)
    if stays_if_there and _is_there(machine, targets):
        return Move(row, visit, already_there=True)
    real = targets if machine.history is None else resolve(targets, machine.history)
    domain = row.domains.get(real) or remember(row.domains, real, row_domain(row, real))
    return Move(row, visit, targets, domain if domain.children else None, chosen.animation)


def _targets(machine: Instance, row: Row, choice: Choice) -> tuple[Node, ...]:
    if choice.targets:
        return choice.targets
    if choice.resumes:
        suspension = _suspension_for(machine, row)
        nodes = [visit.node for visit in suspension.visits] if suspension else []
        mask = sum(node.bit for node in nodes)
        return tuple(node for node in nodes if not node.below & mask)
    visit = machine.visits[row.source.ancestors[0].index] if row.is_exit else machine.visit
    # An included chart has no way back out of itself.
    if row.scope is not None and not all(node.bit & row.scope.below for node in visit.way_back):
        return ()
    return visit.way_back


def _suspension_for(machine: Instance, row: Row) -> Suspension | None:
    """That of the source or its nearest ancestor, or else, and first for ANY, one inside."""
    source = row.source
    around = [source, *source.ancestors]
    inside = [node for node in reversed(machine.config.nodes) if node.bit & source.below]
    for node in inside + around if row.wildcard else around + inside:
        if (suspension := machine.visits[node.index].suspension) is not None:
            return suspension
    return None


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
        if weight and _targets(machine, row, choice):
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
