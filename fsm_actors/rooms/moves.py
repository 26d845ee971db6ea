"""Moves an actor between two open rooms, which both change in one commit."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..engine import moving
from ..engine.engine import Phase
from ..errors import WorldClosed
from ..values.copier import unshared
from ..values.plain import encode_owned
from ..world.ref import ActorRef
from .log import commit_together

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from .homes import Home, Host


async def move(
    actor: Actor, origin: Home, goal: Home, fields: Mapping[str, object], host: Host
) -> ActorRef[Any]:
    logs = [home.log for home in (origin, goal) if home.log is not None]
    # Nothing is awaited from here to the commit, so no task sees the actor in both rooms or
    # neither.
    for driver in (origin.driver, goal.driver):
        driver.check_can_move_on("worlds.move")
        driver.settle_now()
        driver.current_tick()
    old, new = origin.driver.engine, goal.driver.engine
    if not origin.driver.takes_calls(actor):
        raise actor.stopped_error()
    if new.phase is not Phase.OPEN:
        raise WorldClosed(f"{goal.title} is closing.")
    saved = moving.pack(actor, old, new, (origin.mark, goal.mark))
    fields = {name: unshared(value) for name, value in fields.items()}
    if successor := old.successors.get(actor.plan.name):
        fields = {name: successor.renew(value) for name, value in fields.items()}
    moving.check_arrival(new, actor.plan, saved, fields)
    if logs:
        encode_owned(str(actor), saved)  # Refuse what cannot be stored now, before it ends a room.

    with contextlib.ExitStack() as holds:
        for log in logs:
            holds.enter_context(log.held())
        twin = moving.arrive(new, actor.plan, saved)
        goal.driver.finish_now(new.handle_input())
        if new.errors:
            raise new.closed_error(f"The {actor} stays, as its arrival ended {goal.title}.")
        with old.inbox.set_aside():  # Input that the goal's observer has just sent must wait.
            moving.leave(old, actor)
            origin.driver.finish_now(old.handle_input())
        host.moved(actor, twin)
    if logs:
        commit_together(logs)
        await logs[1].flush()
    return ActorRef(goal.driver, twin)
