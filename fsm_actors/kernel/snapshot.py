"""All that decides a machine's future, as nested built-in containers. `fitting.py` is the way back.

States and rows go by name, not by number, so that a snapshot outlives changes to its chart.
"""

from __future__ import annotations

from typing import Any

from ..chart.names import Names, key_name, names_of
from .instance import EARLY, Instance, Visit
from .leaving import suspensions_under
from .postponing import postponed_letters


def capture(machine: Instance, now: float) -> dict[str, object]:
    """The machine between two steps. `now` is given because a sleeper's own time is stale."""
    names, visits = names_of(machine.plan), machine.visits
    root, states, has_suspensions = visits[0], {}, False
    for node in machine.config.nodes[1:]:
        states[names.of[node]] = _visit(visit := visits[node.index], names)
        has_suspensions |= visit.suspension is not None
    fields: dict[str, object] = {
        "chart": machine.plan.name,
        "data": machine.me.data,
        "random": machine.stream.state,
        "started_at": root.entered_at,
        "animation": machine.animation,
        "states": states,
    }
    # The rest is left out where it is empty, as it mostly is.
    if root.deadlines:
        fields["timers"] = _timers(root, names)
    if root.clocks:
        fields["clocks"] = _clocks(root, names)
    if machine.history:
        history = sorted(machine.history.items(), key=lambda entry: entry[0].index)
        fields["history"] = [[names.of[n] for n in (memory, *kept)] for memory, kept in history]
    if machine.cooldowns:
        cooldowns = sorted(machine.cooldowns.items())
        if running := {names.rows[row]: until for row, until in cooldowns if until > now}:
            fields["cooldowns"] = running
    if machine.scheduled:
        fields["scheduled"] = [
            {"due": entry.due, "key": entry.key, "event": entry.event}
            for entry in machine.scheduled
        ]
    if machine.postponed or machine.tasks or has_suspensions:
        fields |= {name: part for name, part in _held_by_visits(machine, names).items() if part}
    return fields


def _held_by_visits(machine: Instance, names: Names) -> dict[str, list[object]]:
    visits = [machine.visits[node.index] for node in machine.config.nodes]
    suspensions = list(suspensions_under(visits))
    # Which suspension each visit that is set aside is in.
    places = {visit: place for place, each in enumerate(suspensions) for visit in each.visits}
    holders = {visit.suspension: visit for visit in (*visits, *places)}

    def address(visit: Visit) -> dict[str, object]:
        name = names.of[visit.node]
        return {"by": name, "within": places[visit]} if visit in places else {"by": name}

    return {
        "postponed": [
            {"event": letter.event, "sender": letter.sender, **address(holder)}
            | {"reacted": letter.reacted}
            for letter, holder in (postponed_letters(machine) if machine.postponed else ())
        ],
        "tasks": [names.of[owner] for owner in (machine.tasks or {}).values()],
        "suspended": [
            {"under": names.of[each.domain]}
            | {"states": {names.of[visit.node]: _visit(visit, names) for visit in each.visits}}
            | address(holders[each])
            for each in suspensions
        ],
    }


def _timers(visit: Visit, names: Names) -> dict[str, float]:
    if not visit.deadlines:
        return {}
    return dict(zip(names.timers[visit.node], visit.deadlines, strict=True))


def _clocks(visit: Visit, names: Names) -> dict[str, list[float]]:
    return {
        names.rows[r.number]: list(c) for r, c in zip(visit.node.clocks, visit.clocks, strict=True)
    }


def _attributes(behavior: object) -> dict[str, object]:
    """Whether they live in a dict or in slots."""
    own: Any = object.__getstate__(behavior)
    if isinstance(own, tuple):
        own = (own[0] or {}) | own[1]
    return dict(sorted(own.items())) if own else {}


def _visit(visit: Visit, names: Names) -> dict[str, object]:
    fields: dict[str, object] = {
        "entered_at": visit.entered_at,
        "previous": None if visit.previous is None else key_name(visit.previous),
        "way_back": list(map(names.of.__getitem__, visit.way_back)),
        "timers": _timers(visit, names),
        "finished": visit.finished,
        "attributes": {} if visit.behavior is None else _attributes(visit.behavior),
    }
    if visit.clocks:
        fields["clocks"] = _clocks(visit, names)
    if visit.held:
        fields["held"] = list(visit.held)
    return fields


def shift(saved: dict[str, Any], by: float) -> None:
    """Move a snapshot's times on by that many seconds."""
    # What is due comes early by enough to cover the rounding of the larger of the two times.
    slack = abs(by) * (1 - EARLY)
    saved["started_at"] += by
    for visit in saved["states"].values():
        visit["entered_at"] += by
    for owner in (saved, *saved["states"].values()):
        _shift_waits(owner, by - slack)
    for suspension in saved.get("suspended", ()):
        for visit in suspension["states"].values():
            _shift_waits(visit, -slack)  # Its times count from when it was set aside.
    for entry in saved.get("scheduled", ()):
        entry["due"] += by - slack


def _shift_waits(owner: dict[str, Any], by: float) -> None:
    for part in owner.keys() & {"timers", "cooldowns"}:
        owner[part] = {name: due + by for name, due in owner[part].items()}
    for clock in owner.get("clocks", {}).values():
        clock[0] += by
