"""What happens to a machine whose hook has raised."""

from . import steps
from .errors import label
from .instance import Instance


def annotate(machine: Instance, error: BaseException) -> None:
    error.add_note(f"Raised {_where(machine)}.")


def abort(machine: Instance, error: BaseException) -> None:
    """Stop the machine, running every exit hook that is owed, even if some fail as well."""
    machine.reason = "crashed"
    while True:
        try:
            steps.stop(machine, "crashed")
        except Exception as second:
            error.add_note(f"While stopping, {second!r} was raised {_where(machine)}.")
        else:
            break
    forget_step(machine)


def forget_step(machine: Instance) -> None:
    machine.hook = machine.event = machine.sender = machine.asker = machine.request = None
    machine.answers = None


def _where(machine: Instance) -> str:
    if machine.hook is not None and machine.visit is not None:
        place = f"in `{machine.hook}` of state {label(machine.visit.node.key)}"
    else:
        place = f"in state {label(machine.config.state)}"
    event = "no event" if machine.event is None else f"event {machine.event!r}"
    return f"{place}, handling {event}, by {machine.host.whereabouts()}"
