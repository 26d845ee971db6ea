"""What happens to a machine whose hook has raised."""

from ..chart.state import State
from ..chart.view import View
from ..errors import label, suggest
from . import steps
from .context import Context
from .instance import Instance


def annotate(machine: Instance, error: BaseException) -> None:
    if isinstance(error, AttributeError) and (fix := _attribute_fix(error.obj, error.name)):
        error.add_note(fix)
    if isinstance(error, AttributeError) and _was_restored(machine, error.obj):
        error.add_note(
            "This state was restored from a save, so its `enter` has not run here. If the save is "
            f"older than the attribute {error.name!r}, give {type(error.obj).__name__} a default "
            'for it in the class or in __init__, or add it to the "attributes" with migrate=.'
        )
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


def _was_restored(machine: Instance, behavior: object) -> bool:
    # A visit that began in this process has a serial of 1 or more.
    return isinstance(behavior, State) and any(
        visit and visit.behavior is behavior and visit.serial == 0 for visit in machine.visits
    )


def _attribute_fix(owner: object, name: str | None) -> str | None:
    # Said here because a `__getattr__` on these classes would slow every read that succeeds.
    if name is None:
        return None
    if isinstance(owner, Context):
        if name in dir(owner.data):
            return f"That is a field of the data. Write me.data.{name}."
        if name == "dt":
            return "Only a State's update(self, me, dt) is given dt."
        if name == "world":
            return "Hooks reach the world through me.send, me.spawn, me.view and me.nearby."
    if isinstance(owner, View):
        if name == "data":
            return "A view has its chart's public fields as attributes. Leave out `.data`."
        return f"A view has only the fields in its chart's `public`. {suggest(name, owner._fields)}"
    return None


def _where(machine: Instance) -> str:
    if machine.hook is not None and machine.visit is not None:
        place = f"in `{machine.hook}` of state {label(machine.visit.node.key)}"
    else:
        place = f"in state {label(machine.config.state)}"
    event = "no event" if machine.event is None else f"event {machine.event!r}"
    return f"{place}, handling {event}, by {machine.host.whereabouts()}"
