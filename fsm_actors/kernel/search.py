"""Chooses the rows that fire.

Each active leaf gets the first row whose conditions hold: its own, then its ancestors', then
`ANY`'s. Of two rows that would exit the same state, one from inside the other's source wins, and
otherwise the earlier region's. No condition is asked twice in one search.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..chart.configuration import remember
from ..chart.plan import innermost
from ..chart.routes import resolve, row_domain
from ..errors import ChartError, check_number, refuse_coroutine
from . import timers
from .suspensions import suspension_for

if TYPE_CHECKING:
    from ..chart.configuration import Candidate
    from ..chart.declarations import Animation
    from ..chart.plan import Choice, Node, Row
    from ..chart.routes import Route
    from .machine import Machine, Visit
    from .suspensions import Suspension


class Move:
    """A row that is about to fire, with its target settled."""

    __slots__ = (
        "animation",
        "domain",
        "leaves",
        "resumed",
        "route",
        "row",
        "targets",
        "visit",
        "ways_back",
    )

    def __init__(
        self,
        row: Row | None,
        visit: Visit,
        animation: Animation | None,
        targets: tuple[Node, ...] = (),
        domain: Node | None = None,
    ) -> None:
        self.row = row  # None for the start and for change_state
        self.visit = visit
        self.animation = animation
        self.targets = targets
        self.domain = domain  # None if the row stays in its state
        self.resumed: Suspension | None = None
        self.leaves = 0  # a mask of the active leaves that the move serves
        self.route: Route | None = None  # set when it fires
        self.ways_back: dict[Node, tuple[Node, ...]] | None = None


def select(machine: Machine, candidates: Sequence[Candidate], event: object) -> list[Move] | None:
    moves: list[Move] | None = None
    served = 0
    content = None  # the source of an ANY row whose target is already active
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
        if row.wildcard and event is None and _is_content(machine, row):
            if row.plain_timer:
                timers.spend_timer(machine, row)
            content = row.source
        elif (move := _aim(machine, row)) is not None:
            if moves is None:
                moves = [move]
                move.leaves = served = leaves
            else:
                moves.append(move)
                move.leaves = leaves & ~served
                served |= leaves
    if moves is not None and len(moves) > 1:
        return _without_conflicts(moves)
    return moves


def earliest_timers_first(machine: Machine, candidates: Sequence[Candidate]) -> list[Candidate]:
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


def _is_content(machine: Machine, row: Row) -> bool:
    """Whether an ANY row with no event has nothing to do, because one of its targets is active.

    Otherwise the row would draw again and again, until it left the state that it had chosen.
    """
    if not row.reenter:
        for choice in row.choices:
            if not choice.resumes and _is_there(machine, _targets(machine, row, choice)):
                return True
    return False


def _aim(machine: Machine, row: Row) -> Move | None:
    """Where the row leads this time, or None if it has nowhere to go."""
    visit = machine.visit
    if not row.choices:
        return Move(row, visit, row.animation)
    chosen: Choice | None = row.choices[0]
    if chosen is not None and chosen.weight is not None:
        chosen = _draw(machine, row)
    if chosen is None or not (targets := _targets(machine, row, chosen)):
        return None
    if chosen.resumes and (resumed := suspension_for(machine, row)):
        move = Move(row, visit, chosen.animation, targets, resumed.domain)
        move.resumed = resumed
        return move
    if row.wildcard and not row.reenter and _is_there(machine, targets):
        return Move(row, visit, None)
    real = targets if machine.history is None else resolve(targets, machine.history)
    if (domain := row.domains.get(real)) is None:
        domain = remember(row.domains, real, row_domain(row, real))
    return Move(row, visit, chosen.animation, targets, domain if domain.children else None)


def _targets(machine: Machine, row: Row, choice: Choice) -> tuple[Node, ...]:
    if choice.targets:
        return choice.targets
    if choice.resumes:
        suspension = suspension_for(machine, row)
        return innermost([visit.node for visit in suspension.visits]) if suspension else ()
    visit = machine.visits[row.source.ancestors[0].index] if row.is_exit else machine.visit
    # An included chart has no way back out of itself.
    if row.scope is not None and not all(map(row.scope.contains, visit.way_back)):
        return ()
    return visit.way_back


def _is_there(machine: Machine, targets: tuple[Node, ...]) -> bool:
    for target in targets:
        if not machine.is_active(target.ancestors[0] if target.history else target):
            return False
    return len(targets) > 0


def _draw(machine: Machine, row: Row) -> Choice | None:
    machine.hook = "weight"
    odds = []
    for choice in row.choices:
        weight = choice.weight
        if callable(weight):
            weight = check_number(weight(machine.me), "A weight", error=ChartError)
        if weight and _targets(machine, row, choice):
            odds.append((choice, weight))
    machine.hook = "when"
    return machine.generator().pick(odds) if odds else None


def _without_conflicts(moves: list[Move]) -> list[Move]:
    kept = dict.fromkeys(sorted(moves, key=lambda move: move.leaves & -move.leaves))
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
