"""The few things that other standards need of a running machine, and that `me` does not offer."""

from typing import Any

from ..chart.events import Key
from ..chart.routes import resolve
from ..errors import check_number
from .context import Context, machine_behind
from .machine import Letter
from .postponing import add_released
from .timers import schedule


def announce(me: Context[Any], event: object) -> None:
    """Raise an event that nothing has to take: it makes no `Unhandled` record."""
    machine = machine_behind(me)
    machine.raise_event(event, machine.visits[0])


def raise_any(me: Context[Any], event: object) -> None:
    """Like `me.raise_event`, but with no check of the event's spelling."""
    machine_behind(me).raise_event(event, None)


def send_to_self(me: Context[Any], event: object) -> None:
    """Have `event` handled after all raised events, but before any more from outside."""
    add_released(machine_behind(me), Letter(event))


def send_later(me: Context[Any], event: object, delay: float, label: str | None) -> None:
    """Like `me.schedule`, but several events may share a label, and no row need take them."""
    taken = set(_keys_under(me, label))
    free = next(n for n in range(len(taken) + 1) if (label, n) not in taken)
    key = None if label is None else (label, free)
    schedule(machine_behind(me), event, check_number(delay, "delay"), key)


def cancel_all(me: Context[Any], label: str) -> None:
    for key in _keys_under(me, label):
        me.cancel(key)


def _keys_under(me: Context[Any], label: str | None) -> list[tuple[object, ...]]:
    keys = (entry.key for entry in machine_behind(me).scheduled or ())
    return [key for key in keys if isinstance(key, tuple) and key[:1] == (label,)]


def end_as_finished(me: Context[Any]) -> None:
    machine = machine_behind(me)
    if (scope := machine.hook_scope()) is None:
        machine.stop_soon("finished")
    else:
        machine.finish(machine.visits[scope.index])


def has_finished(me: Context[Any]) -> bool:
    return machine_behind(me).reason == "finished"


def remembers(me: Context[Any], history: Key) -> bool:
    machine = machine_behind(me)
    return machine.plan.find_in(machine.hook_scope(), history) in (machine.history or ())


def states_above(me: Context[Any], targets: tuple[Key, ...]) -> list[Key]:
    """The ancestors of `targets`, with each history state replaced by where it leads."""
    machine = machine_behind(me)
    scope = machine.hook_scope()
    nodes = resolve(tuple(machine.plan.find_in(scope, key) for key in targets), machine.history)
    above = (ancestor for node in nodes for ancestor in node.ancestors[:-1])
    return [
        n.key if scope is None else n.aliases[scope] for n in above if scope in (None, *n.aliases)
    ]
