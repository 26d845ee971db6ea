"""All that decides a machine's future, as nested built-in containers, and the way back.

States and rows go by name, not by number, so that a snapshot outlives changes to its chart.
"""

from __future__ import annotations

import functools
from collections import Counter
from enum import Enum
from typing import TYPE_CHECKING, Any

from ..chart.configuration import remember
from ..chart.state import has_update
from ..errors import ChartError, label, suggest
from .instance import Instance, Letter, Scheduled, Visit, no_update
from .search import plan_polling
from .transition import draw_delay

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.events import Key
    from ..chart.plan import Node, Plan, Row


def key_name(key: Key) -> str:
    return label(key) if isinstance(key, Enum) else key


class Names:
    """What a plan's states and timed rows are called in snapshots."""

    def __init__(self, plan: Plan) -> None:
        self._chart = plan.name
        self._plan = plan
        self.of = {node: key_name(node.key) for node in plan.nodes}
        self._nodes = {name: node for node, name in self.of.items()}
        self._checked: dict[tuple[str, ...], Configuration] = {}
        sources: dict[int, list[Row]] = {}
        for node in plan.nodes:
            for row in node.rows:
                if row.gated:
                    sources.setdefault(row.number, []).append(row)
        self.rows: dict[int, str] = {}
        twins: Counter[str] = Counter()
        for number, rows in sorted(sources.items()):
            name = self._describe(rows)
            twins[name] += 1
            self.rows[number] = name if twins[name] == 1 else f"{name} #{twins[name]}"

    def node(self, name: str) -> Node:
        if name not in self._nodes:
            hint = suggest(name, list(self._nodes)[1:])
            raise ChartError(f"Chart {self._chart!r} has no state {name!r}. {hint}")
        return self._nodes[name]

    def configuration(self, names: list[str]) -> Configuration:
        if known := self._checked.get(tuple(names)):
            return known
        config = self._plan.configuration(sum({1, *(self.node(name).bit for name in names)}))
        for node in config.nodes:
            inside = sum(bool(child.bit & config.mask) for child in node.children)
            wanted = len(node.children) if node.parallel else bool(node.children)
            if inside != wanted or node.line & ~config.mask or node.history:
                raise ChartError(
                    f"In chart {self._chart!r}, the states {names} cannot be all that is active, "
                    f"now that {label(node.key) if node.index else 'it'} is nested differently."
                )
        remember(self._checked, tuple(names), config)
        return config

    def _describe(self, rows: list[Row]) -> str:
        row = rows[0]
        words = [
            f"from {sorted(self.of[r.source] for r in rows)}" if row.source.index else "from ANY"
        ]
        if row.on:
            events = (on.__name__ if isinstance(on, type) else key_name(on) for on in row.on)
            words.append("on " + "|".join(events))
        if row.choices:
            words.append(f"to {[self.of[n] for c in row.choices for n in c.targets or ()]}")
        return " ".join(words)


names_of = functools.lru_cache(maxsize=256)(Names)


def capture(machine: Instance, now: float) -> dict[str, object]:
    """The machine between two steps. `now` is given because a sleeper's own time is stale."""
    names = names_of(machine.plan)
    history = sorted((machine.history or {}).items(), key=lambda entry: entry[0].index)
    cooldowns = sorted((machine.cooldowns or {}).items())
    optional = {
        "timers": _timers(machine.visits[0], names),
        "history": [[names.of[node] for node in (memory, *kept)] for memory, kept in history],
        "cooldowns": {names.rows[row]: until for row, until in cooldowns if until > now},
        "scheduled": [
            {"due": entry.due, "key": entry.key, "event": entry.event}
            for entry in machine.scheduled or ()
        ],
        "postponed": [
            {
                "event": letter.event,
                "sender": letter.sender,
                "by": letter.holder and names.of[letter.holder.node],
                "reacted": letter.reacted,
            }
            for letter in sorted(machine.postponed or (), key=lambda letter: letter.serial)
            if not (letter.only_for and letter.only_for.ended)
        ],
        "tasks": [names.of[owner] for owner in (machine.tasks or {}).values()],
    }
    return {
        "chart": machine.plan.name,
        "data": machine.me.data,
        "random": machine.stream.state,
        "started_at": machine.visits[0].entered_at,
        "animation": machine.animation,
        "states": {
            names.of[node]: _capture_visit(machine.visits[node.index], names)
            for node in machine.config.nodes[1:]
        },
        **{name: part for name, part in optional.items() if part},
    }


def _timers(visit: Visit, names: Names) -> dict[str, float]:
    rows = visit.node.rows if visit.deadlines else ()
    return {names.rows[r.number]: visit.deadlines[r.timer] for r in rows if r.timer is not None}


def _capture_visit(visit: Visit, names: Names) -> dict[str, object]:
    # Whether they live in a dict or in slots.
    held: Any = object.__getstate__(visit.behavior) if visit.behavior is not None else None
    parts = held if isinstance(held, tuple) else (held,)
    return {
        "entered_at": visit.entered_at,
        "previous": None if visit.previous is None else key_name(visit.previous),
        "way_back": [names.of[node] for node in visit.way_back],
        "timers": _timers(visit, names),
        "finished": visit.finished,
        "attributes": dict(sorted(item for part in parts if part for item in part.items())),
    }


def reinstate(machine: Instance, saved: dict[str, Any], now: float) -> None:
    """Make a new machine what `capture` saw, all but its tasks. No hook runs."""
    names = names_of(machine.plan)
    machine.config = config = names.configuration(list(saved["states"]))
    machine.now = now
    machine.stream.state = int(saved["random"])
    machine.animation = saved["animation"]
    machine.visits[0] = Visit(config.nodes[0], 0, float(saved["started_at"]))
    timers = {config.nodes[0]: saved.get("timers", {})}
    for name, entry in saved["states"].items():
        visit = _reinstate_visit(names.node(name), entry, names)
        machine.visits[visit.node.index] = visit
        timers[visit.node] = entry["timers"]

    for memory, *kept in saved.get("history", ()):
        if machine.history is not None and names.node(memory).history:
            machine.history[names.node(memory)] = tuple(map(names.node, kept))
    cooling = saved.get("cooldowns", {})
    machine.cooldowns = {
        row: float(cooling[name]) for row, name in names.rows.items() if name in cooling
    } or None
    machine.scheduled = [
        Scheduled(float(entry["due"]), entry["key"], entry["event"])
        for entry in saved.get("scheduled", ())
    ] or None
    machine.postponed = [
        _reinstate_letter(machine, entry, names) for entry in saved.get("postponed", ())
    ] or None

    for node, known in timers.items():
        _reinstate_timers(machine, machine.visits[node.index], known, names)
    visits = [machine.visits[node.index] for node in config.nodes]
    machine.updating = tuple(visit for visit in visits if visit.update is not no_update)
    machine.alive = True
    plan_polling(machine)


def _reinstate_visit(node: Node, saved: dict[str, Any], names: Names) -> Visit:
    visit = Visit(
        node,
        0,
        float(saved["entered_at"]),
        None if saved["previous"] is None else names.node(saved["previous"]).key,
        tuple(map(names.node, saved["way_back"])),
        finished=bool(saved["finished"]),
    )
    if node.behavior is not None:
        visit.behavior = behavior = node.behavior()
        cls: type = type(behavior)
        if has_update(cls):
            visit.update = behavior.update
    for name, value in saved["attributes"].items():
        try:
            object.__setattr__(visit.behavior, name, value)
        except AttributeError:
            raise ChartError(
                f"The behavior of state {label(node.key)} has no place for its attribute {name!r}."
            ) from None
    return visit


def _reinstate_letter(machine: Instance, saved: dict[str, Any], names: Names) -> Letter:
    holder = names.node(saved["by"])
    if not machine.is_active(holder):
        raise ChartError(f"An event is postponed by {label(holder.key)}, which is not active.")
    return Letter(
        saved["event"],
        saved["sender"],
        holder=machine.visits[holder.index],
        serial=machine.next_serial(),
        reacted=saved["reacted"],
    )


def _reinstate_timers(
    machine: Instance, visit: Visit, saved: dict[str, float], names: Names
) -> None:
    """A timer that the chart has gained runs from the entry into its state."""
    now, machine.now = machine.now, visit.entered_at
    machine.hook = "after"
    machine.visit = machine.visits[visit.node.index or machine.config.first_leaf]
    visit.deadlines = tuple(
        float(saved[name])
        if (name := names.rows[row.number]) in saved
        else machine.deadline(draw_delay(machine, visit.node.delays[row.timer]))
        for row in visit.node.rows
        if row.timer is not None
    )
    machine.now, machine.hook = now, None
