"""Makes actors, and cuts off chains of spawns that would never let a tick end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from gc import get_referents
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId, child_id
from ..values.copier import separate
from ..values.immutable import ATOMS, find_mutable
from . import mistakes
from .actor import Actor
from .inbox import Input
from .options import OnError, check_tags
from .outside import Command

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.plan import Plan
    from .world import WorldState

MAX_GENERATIONS = 1000
MAX_DESCENDANTS = 10_000
# These are not counted, so that a spawner may make any number, each with helpers of its own.
_FREE_GENERATIONS = 2

_START = Command.START


def create(
    world: WorldState,
    actor_id: ActorId,
    plan: Plan,
    data: object,
    name: str | None,
    tags: Iterable[Key],
    on_error: OnError | None,
    state: Any = None,
    is_new: bool = False,
) -> Actor:
    """Make an actor that is checked and ready to start, but not yet in its world.

    Unless the actor `is_new`, it already owns `data`, and its states may refer to parts of that.
    """
    tags = () if type(tags) is tuple and not tags else check_tags(tags)
    if world.successors and (new := world.successors.get(plan.name)) is not None:
        plan, data, state = new.plan, new.renew(data), new.renew(state)
        tags = check_tags(new.renew(tags))
    if plan.phases:
        mistakes.check_known_phases(plan, world.options.phases)
    if type(data) is not plan.data_class:
        data = plan.make_data(data)
    if world.holds(data) and find_mutable(data):
        raise mistakes.shared_data(data)
    if is_new and _may_share(data):
        data = separate(data)
    actor = Actor(world, actor_id, plan, name, tags, on_error)
    actor.prepare(data, () if state is None else plan.find_together(state))
    actor.check_data()  # so that bad data fails the call that spawns
    return actor


def _may_share(data: object) -> bool:
    """Whether anything in `data` is mutable.

    The garbage collector can list the fields of any class.
    """
    if data is not None:
        parts = get_referents(data)
        for part in parts:
            cls = type(part)
            if cls is int or cls is float or cls is str or cls is type or cls in ATOMS:
                continue
            if cls is dict and part is not data and part is getattr(data, "__dict__", None):
                if _may_share(part):
                    return True
            elif cls is list or find_mutable(part):
                return True
    return False


def stand_in(
    world: WorldState,
    actor_id: ActorId,
    plan: Plan,
    name: str | None,
    tags: Iterable[Key],
    reason: StopReason | None = None,
) -> Actor:
    """An actor that never runs here: it runs elsewhere or, with `reason`, it has stopped."""
    actor = Actor(world, actor_id, plan, name, check_tags(tags), "stop")
    actor.prepare(None, ())
    if reason is not None:
        actor.never_start(reason)
    return actor


def spawn_child(
    parent: Actor, plan: Plan, data: object, tags: Iterable[Key], state: Any
) -> ActorId:
    world = parent.world
    if world.children >= world.child_mark:
        world.limits.check_spawn(parent, plan)
    parent.touch()
    who = child_id(parent.id, parent.extras.spawn_count)
    child = create(world, who, plan, data, None, tags, None, state, True)
    if world.map is not None:
        world.map.check_spawn(child, parent)
    cause, generation = world.journal.origin
    child.birth = parent.id, child.birth[1]
    if generation:
        child.own_extras().founder = parent.extras.founder or parent.parent
    extras = parent.own_extras()
    extras.spawn_count += 1
    world.add(child)
    item = Input(child, _START)
    item.origin = cause, generation + 1
    world.newborn.append(item)
    return who


def next_generation(world: WorldState, sizes: Counter[object]) -> list[Input]:
    """The children that may start now.

    A whole generation is judged at once, so that the order of tasks cannot matter.
    """
    children, world.newborn = world.newborn, []
    generation = children[0].origin[1]
    if not world.child_mark:
        return world.limits.cull(children)  # type: ignore[no-any-return]
    if generation <= _FREE_GENERATIONS:
        return children
    sizes.update([(child.origin[0], child.actor.extras.founder) for child in children])
    allowed, blamed = [], set()
    for _, child in sorted([(child.actor.id, child) for child in children]):
        actor = child.actor
        chain = (child.origin[0], actor.extras.founder)
        if generation <= MAX_GENERATIONS and sizes[chain] <= MAX_DESCENDANTS:
            allowed.append(child)
        elif chain in blamed:
            actor.stop("crashed", world.time.now)
        else:
            blamed.add(chain)
            world.journal.origin = child.origin
            error = mistakes.endless_spawns(actor.extras.founder, MAX_GENERATIONS, MAX_DESCENDANTS)
            actor.crash(error, for_good=True)
    return allowed
