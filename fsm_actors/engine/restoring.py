"""Puts actors into a world from their descriptions. No hook runs."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId
from ..machine.snapshot import names_of
from ..storage.errors import SaveError
from ..storage.machines import reinstate_saved
from .actor import Actor, create, stand_in
from .copier import Copier
from .map_description import restore_resident
from .options import OnError, Restart, check_on_error
from .public import VALUES, Shown

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.plan import Plan
    from .state import WorldState

Saved = dict[str, Any]


def restore_rank(saved: Saved) -> bool:
    """A sort key. The stopped come first, because one may have left its name to another."""
    return "reason" not in saved


def restore_actor(
    world: WorldState, plan: Plan, saved: Saved, worlds_policy: OnError | None = None
) -> Actor:
    """All of its description but its watchers. `worlds_policy` is that of the world it left."""
    if "reason" in saved:
        tags = saved.get("tags", ())
        actor = add_departed(world, saved["id"], plan, saved["name"], tags, saved["reason"])
    else:
        actor = _restore_running(world, plan, saved, worlds_policy or world.options.on_error)
    if world.map is not None:
        restore_resident(world.map, actor, saved)
    world.mail.post((actor.id, piece["to"], piece["event"]) for piece in saved.get("mail", ()))
    world.mail.new_watches.extend((actor.id, who) for who in saved.get("new_watches", ()))
    if saved["shown"]:
        present = world.views.pending[actor]
        shown = present if saved["shown"] is True else _read_shown(actor, saved["shown"], present)
        world.views.show({actor: shown})
    return actor


def add_departed(
    world: WorldState,
    actor_id: ActorId,
    plan: Plan,
    name: str | None,
    tags: Iterable[Key],
    reason: StopReason,
) -> Actor:
    """One that has stopped is kept until the next tick, for its mail, watchers and view."""
    actor = stand_in(world, actor_id, plan, name, tags, reason)
    world.views.pending[actor] = None
    world.departed.append(actor)
    return actor


def read_on_error(saved: Any) -> OnError:
    return Restart(**saved) if isinstance(saved, dict) else check_on_error(saved)


def _restore_running(world: WorldState, plan: Plan, saved: Saved, worlds_policy: OnError) -> Actor:
    if saved["id"] in world.actors or saved["name"] in world.directory.by_name:
        raise SaveError("another actor has the same id or name.")
    tags, policy = saved.get("tags", ()), read_on_error(saved["on_error"])
    actor = create(world, ActorId(saved["id"]), plan, saved["data"], saved["name"], tags, "stop")
    is_own = policy != worlds_policy or saved.get("own_on_error")
    restarts = isinstance(policy, Restart)
    if not restarts and not is_own and isinstance(world.options.on_error, Restart):
        # Nobody kept the data that it was spawned with, so it restarts from that in the save.
        saved, restarts = saved | {"spawn_data": Copier().copy(saved["data"])}, True
    actor.set_past(
        policy if is_own else None,
        saved["spawn_data"] if restarts else None,
        saved.get("restart_times", ()),
        int(saved["spawn_count"]),
    )
    world.add(actor)
    reinstate_saved(actor.instance, saved, world.time.now)
    if tasks := saved.get("tasks"):
        actor.machine.set_tasks({actor.make_task(): names_of(plan).node(key) for key in tasks})
    world.scheduler.add(actor)
    actor.end_turn()
    return actor


def _read_shown(actor: Actor, saved: Saved, present: Shown | None) -> Shown:
    names = actor.public.names
    # A field that has become public since shows its present value.
    values = dict(zip(names, present[VALUES] if present else [0] * len(names), strict=True))
    config = names_of(actor.plan).configuration(saved["states"])
    public = types.SimpleNamespace(**values | saved["public"])
    return config.mask, saved["animation"], *actor.public.read(public)
