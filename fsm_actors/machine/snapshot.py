"""All that decides a machine's future, as nested built-in containers. `fitting.py` is the way back.

States and rows go by name, not by number, so that a snapshot outlives changes to its chart.
"""

from __future__ import annotations

from typing import Any

from .instance import EARLY, Instance, Visit
from .leaving import suspensions_under
from .names import Names, key_name, names_of
from .postponing import postponed_letters


def capture(machine: Instance, now: float) -> dict[str, object]:
    """The machine between two steps. `now` is given because a sleeper's own time is stale."""
    names = names_of(machine.plan)
    visits = [machine.visits[node.index] for node in machine.config.nodes]
    history = sorted((machine.history or {}).items(), key=lambda entry: entry[0].index)
    cooldowns = sorted((machine.cooldowns or {}).items())
    suspensions = list(suspensions_under(visits))
    # Which suspension each visit that is set aside is in.
    places = {visit: place for place, each in enumerate(suspensions) for visit in each.visits}
    holders = {visit.suspension: visit for visit in (*visits, *places)} if places else {}

    def address(visit: Visit) -> dict[str, object]:
        name = names.of[visit.node]
        return {"by": name, "within": places[visit]} if visit in places else {"by": name}

    optional = {
        "timers": _timers(visits[0], names),
        "clocks": _clocks(visits[0], names),
        "history": [[names.of[node] for node in (memory, *kept)] for memory, kept in history],
        "cooldowns": {names.rows[row]: until for row, until in cooldowns if until > now},
        "scheduled": [
            {"due": entry.due, "key": entry.key, "event": entry.event}
            for entry in machine.scheduled or ()
        ],
        "postponed": [
            {"event": letter.event, "sender": letter.sender, **address(holder)}
            | {"reacted": letter.reacted}
            for letter, holder in (postponed_letters(machine) if machine.postponed else ())
        ],
        "tasks": [names.of[owner] for owner in (machine.tasks or {}).values()],
        "suspended": [
            {"under": names.of[each.domain], "states": _visits(each.visits, names)}
            | address(holders[each])
            for each in suspensions
        ],
    }
    return {
        "chart": machine.plan.name,
        "data": machine.me.data,
        "random": machine.stream.state,
        "started_at": visits[0].entered_at,
        "animation": machine.animation,
        "states": _visits(visits[1:], names),
        **{name: part for name, part in optional.items() if part},
    }


def _timers(visit: Visit, names: Names) -> dict[str, float]:
    if not visit.deadlines:
        return {}
    return {
        names.rows[r.number]: due for r, due in zip(visit.node.timers, visit.deadlines, strict=True)
    }


def _clocks(visit: Visit, names: Names) -> dict[str, list[float]]:
    if not visit.clocks:
        return {}
    return {
        names.rows[r.number]: list(c) for r, c in zip(visit.node.clocks, visit.clocks, strict=True)
    }


def _visits(visits: list[Visit], names: Names) -> dict[str, object]:
    return {names.of[visit.node]: _visit(visit, names) for visit in visits}


def _visit(visit: Visit, names: Names) -> dict[str, object]:
    # Whether they live in a dict or in slots.
    own: Any = object.__getstate__(visit.behavior) if visit.behavior is not None else None
    parts = own if isinstance(own, tuple) else (own,)
    fields: dict[str, object] = {
        "entered_at": visit.entered_at,
        "previous": None if visit.previous is None else key_name(visit.previous),
        "way_back": [names.of[node] for node in visit.way_back],
        "timers": _timers(visit, names),
        "finished": visit.finished,
        "attributes": dict(sorted(item for part in parts if part for item in part.items())),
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
