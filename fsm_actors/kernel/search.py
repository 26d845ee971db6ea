"""Chooses the rows that fire.

Each active leaf gets the first row whose conditions hold: its own, then its ancestors', then
`ANY`'s. Of two rows that would exit the same state, one from inside the other's source wins, and
otherwise the earlier region's. No condition is asked twice in one search.
"""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from ..chart.configuration import remember
from ..chart.plan import innermost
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


_first_leaf = operator.attrgetter("first_leaf")


def select(machine: Instance, candidates: Sequence[Candidate], event: object) -> list[Move] | None:
    moves: list[Move] | None = None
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
        if moves:
            moves.append(move)
        else:
            moves = [move]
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
        return innermost([visit.node for visit in suspension.visits]) if suspension else ()
    visit = machine.visits[row.source.ancestors[0].index] if row.is_exit else machine.visit
    # An included chart has no way back out of itself.
    if row.scope is not None and not all(map(row.scope.contains, visit.way_back)):
        return ()
    return visit.way_back


def _suspension_for(machine: Instance, row: Row) -> Suspension | None:
    """That of the source or its nearest ancestor, or else, and first for ANY, one inside."""
    source = row.source
    around = [source, *source.ancestors]
    inside = [*reversed(machine.config.inside(source))]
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
    kept = dict.fromkeys(sorted(moves, key=_first_leaf))
    # The domains of those that have passed so far. None is inside another, so in document order
    # both their indexes and their ends ascend.
    starts: list[int] = []
    ends: list[int] = []
    passed: list[Move] = []
    for move in list(kept):
        if (domain := move.domain) is None:
            continue
        first, last = (
            bisect.bisect_right(ends, domain.index),
            bisect.bisect_left(starts, domain.end),
        )
        if first < last and not all(_beats(move, passed[rival]) for rival in range(first, last)):
            del kept[move]
            continue
        for rival in passed[first:last]:
            del kept[rival]
        starts[first:last], ends[first:last], passed[first:last] = (
            [domain.index],
            [domain.end],
            [move],
        )
    return list(kept)


def _beats(move: Move, earlier: Move) -> bool:
    assert move.row is not None
    assert earlier.row is not None
    return earlier.row.source.covers(move.row.source)
