"""Makes a machine from a snapshot, under a chart that may have changed. No hook runs.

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
from .agenda import Agenda, Scheduled
from .instance import EARLY, Clock, Instance, Letter, Suspension, Visit, no_update
from .postponing import add_letter
from .timers import ask_setting, draw_delay, next_clock, plan_polling

if TYPE_CHECKING:
    from ..chart.names import Match, Names
    from ..chart.plan import Node, Row

Saved = dict[str, Any]

_NEVER = Clock(math.inf, 0.0, 0.0)


def reinstate(machine: Instance, saved: Saved, now: float, match: Match) -> tuple[Node, ...]:
    """All but its tasks. Returns the states that are still to be entered."""
    names = match.names
    machine.config = config = names.configuration(saved["states"])
    machine.now = now
    machine.stream.state = int(saved["random"])
    machine.animation = saved["animation"]
    entries = {Visit(config.nodes[0], 0, float(saved["started_at"])): saved}
    entries |= _visits(saved["states"], names, None)
    for visit in entries:
        machine.visits[visit.node.index] = visit
    new = tuple(node for node in config.nodes if not machine.is_active(node))
    for node in new:
        machine.visits[node.index] = stand_in = Visit(node, 0, now)
        stand_in.deadlines = (math.inf,) * len(node.timers)
        stand_in.clocks = (_NEVER,) * len(node.clocks)

    suspensions: list[Suspension] = []
    for entry in saved.get("suspended", ()):
        holder = _addressed(machine, entry, suspensions, names)
        aside = _visits(entry["states"], names, ())
        holder.suspension = _suspension(names, entry, holder.node, list(aside))
        suspensions.append(holder.suspension)
        entries |= aside
    for entry in saved.get("postponed", ()):
        letter = Letter(entry["event"], entry["sender"], reacted=entry["reacted"])
        add_letter(machine, letter, _addressed(machine, entry, suspensions, names))
    for memory, *kept in saved.get("history", ()):
        _remember(machine, names.nodes.get(memory), _known(kept, names))
    if cooling := saved.get("cooldowns"):
        match.note_fired(cooling)
        machine.cooldowns = {
            number: float(cooling[old.name])
            for number, old in match.old.items()
            if old.name in cooling and names.named_rows[number].cooldown is not None
        }
    if waiting := saved.get("scheduled"):
        machine.scheduled = Agenda(
            Scheduled(float(s["due"]), s["key"], s["event"]) for s in waiting
        )

    for visit, entry in entries.items():
        if visit.node.timers or visit.node.clocks:
            _fit_times(machine, visit, entry, match)
    active = [machine.visits[node.index] for node in config.nodes]
    machine.updating = tuple(visit for visit in active if visit.update is not no_update)
    machine.alive = True
    plan_polling(machine)
    return new


def _visits(saved: Saved, names: Names, held: tuple[()] | None) -> dict[Visit, Saved]:
    return {_visit(names.node(name), entry, names, held): entry for name, entry in saved.items()}


def _visit(node: Node, saved: Saved, names: Names, held: tuple[()] | None) -> Visit:
    previous = None if saved["previous"] is None else names.nodes.get(saved["previous"])
    visit = Visit(
        node,
        0,
        float(saved["entered_at"]),
        None if previous is None else previous.key,
        _known(saved["way_back"], names),
        finished=bool(saved["finished"]),
        held=held if held is None else tuple(saved.get("held", ())),
    )
    if node.behavior is not None:
        visit.behavior = behavior = node.behavior()
        cls: type = type(behavior)
        if has_update(cls) and held is None:
            visit.update = behavior.update
    for name, value in saved["attributes"].items():
        try:
            object.__setattr__(visit.behavior, name, value)
        except AttributeError:
            raise ChartError(
                f"The behavior of state {label(node.key)} has no place for its attribute {name!r}."
            ) from None
    return visit


def _known(saved: list[str], names: Names) -> tuple[Node, ...]:
    """States to go back to, unless the chart no longer allows that."""
    nodes = tuple([names.nodes[name] for name in saved if name in names.nodes])
    return () if len(nodes) > 1 and why_not_together(nodes) else nodes


def _remember(machine: Instance, memory: Node | None, kept: tuple[Node, ...]) -> None:
    if machine.history is not None and memory is not None and memory.history:
        inside = memory.ancestors[0].contains
        if kept and all(inside(node) and not node.history for node in kept):
            machine.history[memory] = kept


def _addressed(machine: Instance, saved: Saved, within: list[Suspension], names: Names) -> Visit:
    node = names.node(saved["by"])
    visits = within[saved["within"]].visits if "within" in saved else machine.visits
    for visit in visits:
        if visit is not None and visit.node is node:
            return visit
    raise ChartError(f"Something is held back by {label(node.key)}, which is not active.")


def _suspension(names: Names, saved: Saved, holder: Node, visits: list[Visit]) -> Suspension:
    nodes = [holder, *names.leaves(saved["states"]), *(visit.node for visit in visits)]
    domain = names.node(saved["under"])
    if not visits or not all(map(domain.contains, nodes)):
        raise ChartError(
            f"In chart {names.plan.name!r}, the states {list(saved['states'])} could not be "
            f"resumed from {label(holder.key)}, now that they are nested differently."
        )
    return Suspension(domain, holder, sorted(visits, key=lambda visit: visit.node.index))


def _fit_times(machine: Instance, visit: Visit, saved: Saved, match: Match) -> None:
    now = machine.now
    try:
        machine.now = visit.entered_at
        timers = saved.get("timers", {})
        visit.deadlines = tuple(
            [_deadline(machine, visit, row, timers, match) for row in visit.node.timers]
        )
        machine.now = now if visit.held is None else 0.0
        clocks = saved.get("clocks", {})
        visit.clocks = tuple(
            [_clock(machine, visit, row, clocks, match) for row in visit.node.clocks]
        )
    finally:
        machine.now, machine.hook = now, None


def _deadline(machine: Instance, visit: Visit, row: Row, saved: Saved, match: Match) -> float:
    """One that is new or has changed counts from the entry into its state."""
    old = match.old.get(row.number)
    if old is not None and old.name in saved:
        due = float(saved[old.name])
        has_changed = old.timing != match.names.table[row.number].timing
        if due == math.inf and row.plain_timer and not (has_changed and row.choices):
            match.note_fired([old.name])
            return due
        if not has_changed and (match.has_table or _could_give(row, visit.entered_at, due)):
            return due
    return machine.deadline(draw_delay(machine, visit, row))


def _could_give(row: Row, entered_at: float, due: float) -> bool:
    if row.after is None or callable(row.after):
        return True
    low, high = row.after if isinstance(row.after, tuple) else (row.after, row.after)
    return (entered_at + low) * EARLY <= due <= (entered_at + high) / EARLY


def _clock(machine: Instance, visit: Visit, row: Row, saved: Saved, match: Match) -> Clock:
    """A changed period counts from when the row last fell due, and anything else from now."""
    old = match.old.get(row.number)
    if old is None or old.name not in saved:
        return next_clock(machine, row, ask_setting(machine, visit, row))
    clock = Clock(*map(float, saved[old.name]))
    if old.timing == match.names.table[row.number].timing:
        return clock
    setting = ask_setting(machine, visit, row)
    if row.every is None or not old.timing.startswith("every") or clock.due == math.inf:
        return next_clock(machine, row, setting)
    return Clock(max(clock.due - clock.setting + setting, machine.now), 0.0, setting)
