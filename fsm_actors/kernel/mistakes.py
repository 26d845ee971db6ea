"""The wording of what the kernel raises, and of the notes on a hook's error. It is not compiled."""

from __future__ import annotations

import math
from collections.abc import Container
from enum import Enum
from numbers import Real
from typing import TYPE_CHECKING

from ..chart.ids import ActorId
from ..chart.state import State
from ..chart.view import View
from ..errors import ChartError, NeedsWorld, ScenarioError, label, suggest

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Plan, Row
    from .actor import Actor
    from .machine import Machine

KEYS = (str, Enum)
COPIED_FOR_RESTART = "Restart keeps a deep copy of the data. Give this value a __deepcopy__."

# Notes on the error of a hook.


def annotate(machine: Machine, error: BaseException) -> None:
    if isinstance(error, AttributeError) and (
        fix := _attribute_fix(machine, error.obj, error.name)
    ):
        error.add_note(fix)
    if isinstance(error, AttributeError) and _was_restored(machine, error.obj):
        error.add_note(
            "This state was restored from a save, so its `enter` has not run here. If the save is "
            f"older than the attribute {error.name!r}, give {type(error.obj).__name__} a default "
            'for it in the class or in __init__, or add it to the "attributes" with migrate=.'
        )
    error.add_note(f"Raised {where(machine)}.")


def _was_restored(machine: Machine, behavior: object) -> bool:
    # A visit that began in this process has a serial of 1 or more.
    return isinstance(behavior, State) and any(
        visit and visit.behavior is behavior and visit.serial == 0 for visit in machine.visits
    )


def _attribute_fix(machine: Machine, owner: object, name: str | None) -> str | None:
    # Said here because a `__getattr__` on these classes would slow every read that succeeds.
    if name is None:
        return None
    if owner is machine.me:
        if name in dir(machine.data):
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


def where(machine: Machine) -> str:
    if machine.hook is not None and machine.visit is not None:
        place = f"in `{machine.hook}` of state {label(machine.visit.node.key)}"
    else:
        place = f"in state {label(machine.config.state)}"
    event = "no event" if machine.event is None else f"event {machine.event!r}"
    return f"{place}, handling {event}, by {machine.whereabouts()}"


# Misuse of `me`.


def out_of_reach(machine: Machine, name: str) -> Exception:
    if machine.hook is None:
        return RuntimeError(
            f"me.{name} was used outside this machine's hooks. "
            "Send the machine an event instead; a task can return one."
        )
    return NeedsWorld(
        f"me.{name} needs a world, but this StateMachine runs alone. "
        "Run the chart with world.spawn(chart)."
    )


def no_map(name: str) -> Exception:
    return ChartError(
        f"me.{name} needs a map, but this world has none. "
        "Open it with space=Grid(...), from fsm_actors.maps."
    )


def not_on_workers(actor: Actor, name: str) -> Exception:
    """The error for a call that a shard cannot answer.

    This also ends the world, since `on_error` could turn the error into another result.
    """
    error = ScenarioError(
        f"The {actor} uses me.{name}, which needs the whole world. Run it in one process."
    )
    actor.world.fail(error, actor.id)
    return error


def check_known_phases(plan: Plan, phases: tuple[str, ...]) -> None:
    for phase in plan.phases:
        if phase not in phases:
            fix = suggest(phase, phases) if phases else f"Open it with phases={plan.phases}."
            raise ChartError(
                f"Chart {plan.name!r} has a row with phase={phase!r}, and the world has no such "
                f"phase. {fix}"
            )


def change_of_state(machine: Machine, key: Key) -> Exception:
    return ChartError(
        f"me.change_state({label(key)}) cannot be called from `{machine.hook}`. "
        "Call it from `enter`, `update` or `do`, or raise an event."
    )


def check_result(machine: Machine, result: object) -> None:
    """Refuse a state's key that a hook returns. In other libraries, that would change the state."""
    if not isinstance(result, KEYS) or machine.request is not None:
        return
    try:
        machine.plan.find_in(machine.hook_scope(), result)
    except ChartError:
        return
    raise ChartError(
        f"`{machine.hook}` returned the state {label(result)}, which would do nothing. "
        f"Call me.change_state({label(result)})."
    )


def no_position(actor: Actor) -> Exception:
    return ChartError(
        f"Chart {actor.plan.name!r} gives its actors no position. "
        "Declare public=('x', 'y'), or pass at=(x, y) to me.nearby."
    )


def no_place(actor: Actor, fields: tuple[str, ...]) -> Exception:
    return ChartError(
        f"Chart {actor.plan.name!r} gives its actors no place on the map. "
        f"Declare public={fields!r}, or say which cell you mean."
    )


def check_amount(amount: float) -> float:
    if not isinstance(amount, float | Real) or not math.isfinite(amount):
        raise ValueError(f"amount is {amount!r}. Use a finite number.")
    return float(amount)


def check_address(who: object) -> None:
    if not isinstance(who, (ActorId, str)):
        fix = "Pass its .id" if hasattr(who, "id") else "Pass an ActorId or a name"
        raise TypeError(f"{who!r} does not name an actor. {fix}.")


# Maps and spawns.


def blockage(space: Container[object], cell: object, is_door: bool) -> str:
    if cell not in space:
        return f"is outside the map, {space}"
    return "is blocked" if is_door else "is a wall"


def fullness(rival: Actor, tag: Key | None) -> str:
    return f"is full{'' if tag is None else f' for the tag {label(tag)}'}, with {rival}"


def bad_spawn(actor: Actor, cell: object, obstacle: str) -> Exception:
    return ValueError(
        f"An actor of chart {actor.plan.name!r} cannot be spawned at {cell!r}, which "
        f"{obstacle}. Choose another place."
    )


def shared_data(data: object) -> Exception:
    return ValueError(
        f"Another actor has this {type(data).__name__} as its data, and sharing it would "
        "let task order decide the outcome. Pass a new one, or copy.deepcopy(data)."
    )


# Chains that would never end.


def describe_step(machine: Machine) -> str:
    leaves = machine.config.leaves
    states = " + ".join(label(leaf.key) for leaf in leaves[:10]) + " + ..." * (len(leaves) > 10)
    return states if machine.event is None else f"{states} (on {machine.event!r})"


def endless_steps(machine: Machine, limit: int, trail: list[str]) -> Exception:
    period = next((n for n in range(1, len(trail) // 2) if trail[n:] == trail[:-n]), 10)
    return ChartError(
        f"Chart {machine.plan.name!r} did not settle in {limit:,} steps: "
        f"{' -> '.join(trail[-period - 1 :])} -> ... "
        "Break the cycle with a condition, a timer, or a row that is not immediate."
    )


def endless_firings(machine: Machine, limit: int, row: Row) -> Exception:
    return ChartError(
        f"In chart {machine.plan.name!r}, rows with `rate` or `every` fell due over "
        f"{limit:,} times in one tick, lastly the {row.place}. Slow it, or tick more often."
    )


def endless_moments(culprit: Actor, limit: int) -> Exception:
    return ChartError(
        f"Exact time has nearly stood still for over {limit:,} turns, lately those of {culprit}. "
        "Break a cycle of timers that are 0, or slow a rate. If it is meant, tick more often."
    )


def endless_mail(culprit: Actor, event: object, limit: int) -> Exception:
    return ChartError(
        f"The mail that followed from one turn did not settle: {culprit} was still being sent "
        f"{event!r} after over {limit:,} pieces. With turns=True or exact=True, mail is "
        "handled at once. "
        "End the chain with a condition, or answer later with me.schedule."
    )


def endless_spawns(founder: ActorId | None, generations: int, actors: int) -> Exception:
    return ChartError(
        f"The descendants of actor {founder} keep spawning as they start (the "
        f"limits are {generations:,} generations and {actors:,} actors). "
        "End the chain with a condition, or spawn from a timer."
    )
