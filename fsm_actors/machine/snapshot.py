"""All that decides a machine's future, as nested built-in containers."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .instance import Instance, Visit
    from .state import State


def capture(machine: Instance, now: float) -> dict[str, object]:
    """The machine between two steps. `now` is given because a sleeper's own time is stale."""
    return {
        "chart": machine.plan.name,
        "data": machine.me.data,
        "random": machine.stream.state,
        "animation": machine.animation,
        "root_deadlines": machine.visits[0].deadlines,
        "states": {
            n.key: _capture_visit(machine.visits[n.index]) for n in machine.config.nodes[1:]
        },
        "history": [
            (memory.key, [node.key for node in nodes])
            for memory, nodes in sorted((machine.history or {}).items(), key=lambda h: h[0].index)
        ],
        "cooldowns": sorted(item for item in (machine.cooldowns or {}).items() if item[1] > now),
        "scheduled": [(entry.due, entry.key, entry.event) for entry in machine.scheduled or ()],
        "tasks": [owner.index and owner.key for owner in (machine.tasks or {}).values()],
        "postponed": [
            (letter.event, letter.sender, letter.holder and letter.holder.node.key, letter.reacted)
            for letter in sorted(machine.postponed or (), key=lambda letter: letter.serial)
        ],
    }


def _capture_visit(visit: Visit) -> dict[str, object]:
    return {
        "entered_at": visit.entered_at,
        "previous": visit.previous,
        "way_back": [node.key for node in visit.way_back],
        "deadlines": visit.deadlines,
        "finished": visit.finished,
        "behavior": visit.behavior,
    }


def behavior_attributes(behavior: State) -> dict[str, object]:
    """The attributes of a `State`, whether they live in its dict or in slots."""
    held = object.__getstate__(behavior)
    parts = held if isinstance(held, tuple) else (held,)
    return {name: value for part in parts if part for name, value in part.items()}
