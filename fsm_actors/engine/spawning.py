"""Makes actors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId, child_id
from ..kernel.randomness import Stream
from ..values.immutable import find_mutable
from .actor import Actor
from .options import OnError, check_tags

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.plan import Plan
    from .state import WorldState


def make_child(parent: Actor, plan: Plan, data: object, tags: Iterable[Key], state: Any) -> Actor:
    world = parent.world
    child = create(
        world, child_id(parent.id, parent.spawn_count), plan, data, None, tags, None, state
    )
    if world.map is not None:
        world.map.check_child(child, parent)
    parent.adopt(child)
    return child


def create(
    world: WorldState,
    actor_id: ActorId,
    plan: Plan,
    data: object,
    name: str | None,
    tags: Iterable[Key],
    on_error: OnError | None,
    state: Any = None,
) -> Actor:
    """An actor that is checked and ready to start, but not yet in its world."""
    if (new := world.successors.get(plan.name)) is not None:
        plan, data, state = new.plan, new.renew(data), new.renew(state)
        tags = new.renew(check_tags(tags))
    data = plan.make_data(data)
    if world.holds(data) and find_mutable(data):
        raise ValueError(
            f"Another actor has this {type(data).__name__} as its data, and sharing it would "
            "let task order decide the outcome. Pass a new one, or copy.deepcopy(data)."
        )
    stream = Stream.seeded(world.options.seed, actor_id)
    actor = Actor(world, actor_id, plan, name, check_tags(tags), on_error, stream)
    actor.prepare(data, () if state is None else plan.find_together(state))
    actor.check_data()  # so that bad data fails the call that spawns
    return actor


def stand_in(
    world: WorldState,
    actor_id: ActorId,
    plan: Plan,
    name: str | None,
    tags: Iterable[Key],
    reason: StopReason | None = None,
) -> Actor:
    """An actor that never runs: it runs elsewhere or, with `reason`, it has stopped."""
    actor = Actor(world, actor_id, plan, name, check_tags(tags), "stop", Stream(1))
    actor.prepare(None, ())
    if reason is not None:
        actor.never_start(reason)
    return actor
