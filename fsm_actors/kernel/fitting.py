"""Fits the parts of a snapshot to a chart that may have changed.

Restores and reloads both come this way. What still has a place is kept. A timer or a clock that is
new or has changed is worked out again. A memory of a state that is gone is forgotten. A state that
is active or set aside must still exist, and the caller has the machine enter any that are new.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..chart.plan import why_not_together
from ..chart.state import has_update
from ..errors import ChartError, label
from .machine import Machine, Visit
from .suspensions import Suspension
from .timers import EARLY, Clock, ask_setting, deadline, draw, next_clock

if TYPE_CHECKING:
    from ..chart.names import Match
    from ..chart.plan import Node, Row
    from ..chart.routes import History

Saved = dict[str, Any]

_NEVER = (math.inf, 0.0, 0.0)


class Fitting:
    def __init__(self, machine: Machine, match: Match, now: float) -> None:
        self.machine, self.match, self.names, self.now = machine, match, match.names, now
        self._suspensions: list[Suspension] = []

    def known(self, saved: list[str]) -> tuple[Node, ...]:
        """The saved states to go back to, unless the chart no longer allows that."""
        nodes = tuple([self.names.nodes[name] for name in saved if name in self.names.nodes])
        return () if len(nodes) > 1 and why_not_together(nodes) else nodes

    def activate(self, visits: list[Visit]) -> tuple[Node, ...]:
        """Make the saved visits active.

        Returns the active states that the chart has gained, which get stand-in visits.
        """
        machine = self.machine
        for visit in visits:
            machine.visits[visit.node.index] = visit
        new = tuple([node for node in machine.config.nodes if not machine.is_active(node)])
        for node in new:
            machine.visits[node.index] = stand_in = Visit(node, 0, self.now)
            stand_in.deadlines = (math.inf,) * len(node.timers)
            stand_in.clocks = (_NEVER,) * len(node.clocks)
        return new

    def holder_of(self, saved: Saved) -> Visit:
        node = self.names.node(saved["by"])
        among = self._suspensions[saved["within"]] if "within" in saved else self.machine
        for visit in among.visits:
            if visit is not None and visit.node is node:
                return visit
        raise ChartError(f"Something is held back by {label(node.key)}, which is not active.")

    def suspend(self, saved: Saved, visits: list[Visit]) -> None:
        names, holder = self.names, self.holder_of(saved)
        nodes = [holder.node, *names.leaves(saved["states"]), *(visit.node for visit in visits)]
        domain = names.node(saved["under"])
        if not visits or not all(map(domain.contains, nodes)):
            raise ChartError(
                f"In chart {names.plan.name!r}, the states {list(saved['states'])} could not be "
                f"resumed from {label(holder.node.key)}, now that they are nested differently."
            )
        visits.sort(key=lambda visit: visit.node.index)
        holder.suspension = Suspension(domain, holder.node, visits)
        self._suspensions.append(holder.suspension)


def fit_behavior(visit: Visit, attributes: Saved, fit: Fitting) -> object:
    behavior = None if visit.node.behavior is None else visit.node.behavior()
    cls: type = type(behavior)
    if behavior is not None and has_update(cls) and visit.held is None:
        visit.update = behavior.update
    for name, value in attributes.items():
        try:
            object.__setattr__(behavior, name, value)
        except AttributeError:
            raise ChartError(
                f"The behavior of state {label(visit.node.key)} has no place for its attribute "
                f"{name!r}."
            ) from None
    return behavior


def fit_history(machine: Machine, saved: list[list[str]], fit: Fitting) -> History | None:
    for name, *states in saved:
        memory, kept = fit.names.nodes.get(name), fit.known(states)
        if machine.history is not None and memory is not None and memory.history:
            inside = memory.ancestors[0].contains
            if kept and all(inside(node) and not node.history for node in kept):
                machine.history[memory] = kept
    return machine.history


def fit_cooldowns(machine: Machine, saved: dict[str, float], fit: Fitting) -> dict[int, float]:
    fit.match.note_fired(saved)
    return {
        number: float(saved[old.name])
        for number, old in fit.match.old.items()
        if old.name in saved and fit.names.named_rows[number].cooldown is not None
    }


def fit_timers(visit: Visit, saved: Saved, fit: Fitting) -> tuple[float, ...]:
    machine = fit.machine
    machine.now = visit.entered_at
    deadlines = [_deadline(machine, visit, row, saved, fit.match) for row in visit.node.timers]
    machine.now, machine.hook = fit.now, None
    return tuple(deadlines)


def fit_clocks(visit: Visit, saved: Saved, fit: Fitting) -> tuple[Clock, ...]:
    machine = fit.machine
    machine.now = fit.now if visit.held is None else 0.0
    clocks = [_clock(machine, visit, row, saved, fit.match) for row in visit.node.clocks]
    machine.now, machine.hook = fit.now, None
    return tuple(clocks)


def _deadline(machine: Machine, visit: Visit, row: Row, saved: Saved, match: Match) -> float:
    """A timer's deadline.

    A timer that is new or has changed counts from the entry into its state.
    """
    old = match.old.get(row.number)
    if old is not None and old.name in saved:
        due, has_changed = float(saved[old.name]), match.is_retimed(row)
        if due == math.inf and row.plain_timer and not (has_changed and row.choices):
            match.note_fired([old.name])
            return due
        if not has_changed and (match.has_table or _could_give(row, visit.entered_at, due)):
            return due
    return deadline(machine, draw(machine, visit, row, row.after, "after"))


def _could_give(row: Row, entered_at: float, due: float) -> bool:
    if row.after is None or callable(row.after):
        return True
    low, high = row.after if isinstance(row.after, tuple) else (row.after, row.after)
    return (entered_at + low) * EARLY <= due <= (entered_at + high) / EARLY


def _clock(machine: Machine, visit: Visit, row: Row, saved: Saved, match: Match) -> Clock:
    """A row's clock.

    A changed period counts from when the row last fell due, and any other change from now.
    """
    old = match.old.get(row.number)
    if old is None or old.name not in saved:
        return next_clock(machine, row, ask_setting(machine, visit, row))
    due, rest, old_setting = map(float, saved[old.name])
    if not match.is_retimed(row):
        return due, rest, old_setting
    setting = ask_setting(machine, visit, row)
    if row.every is None or not old.timing.startswith("every") or due == math.inf:
        return next_clock(machine, row, setting)
    return max(due - old_setting + setting, machine.now), 0.0, setting
