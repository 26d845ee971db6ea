"""Puts actors into a world from their descriptions. No hook runs."""

from __future__ import annotations

import itertools
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId
from ..chart.names import Match, exact_match, names_of
from ..errors import ChartError
from ..kernel.actor import Actor
from ..kernel.inbox import Input
from ..kernel.links import check_kind
from ..kernel.options import OnError, Restart, check_on_error, needs_spawn_data
from ..kernel.outside import Command
from ..kernel.spawning import create, stand_in
from ..kernel.views import Shown, public_fields
from ..values.copier import Copier
from ..values.errors import SaveError
from ..values.files import Document
from .machine_files import reinstate_saved
from .map_description import restore_resident

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..chart.plan import Node, Plan
    from ..kernel.world import WorldState


def restore_rank(saved: Document) -> bool:
    """Sorts stopped actors first, because a running actor may have taken over their names."""
    return "reason" not in saved


def restore_actor(
    world: WorldState,
    plan: Plan,
    saved: Document,
    worlds_policy: OnError | None = None,
    match: Match | None = None,
) -> Actor:
    """Restore an actor, except for its watchers and links, which need the other actors.

    `worlds_policy` is the `on_error` of the world that it was saved in. With a `match`, its chart
    may have changed, and the next round enters any new states.
    """
    if "reason" in saved:
        tags = saved.get("tags", ())
        actor = add_departed(world, saved["id"], plan, saved["name"], tags, saved["reason"])
    else:
        policy = worlds_policy or world.options.on_error
        actor = _restore_running(world, plan, saved, policy, match or exact_match(plan))
    if world.map is not None:
        restore_resident(world.map, actor, saved)
    world.mail.post((actor.id, piece["to"], piece["event"]) for piece in saved.get("mail", ()))
    world.mail.new_watches.extend((actor.id, who) for who in saved.get("new_watches", ()))
    for to, kind, is_linked in saved.get("link_changes", ()):
        world.links.keep_request(actor, (to, check_kind(kind), bool(is_linked)))
    if saved["shown"]:
        present = actor.latest
        shown = present if saved["shown"] is True else read_shown(plan, saved["shown"], present)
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
    """Add a stopped actor, which stays until the next tick for its mail, watchers and view."""
    actor = stand_in(world, actor_id, plan, name, tags, reason)
    world.views.stage(actor, None)
    world.departed.append(actor)
    return actor


def read_on_error(saved: Any) -> OnError:
    return Restart(**saved) if isinstance(saved, dict) else check_on_error(saved)


def _restore_running(
    world: WorldState, plan: Plan, saved: Document, worlds_policy: OnError, match: Match
) -> Actor:
    if saved["id"] in world.actors or saved["name"] in world.names:
        raise SaveError("another actor has the same id or name.")
    tags, policy = saved.get("tags", ()), read_on_error(saved["on_error"])
    actor = create(world, ActorId(saved["id"]), plan, saved["data"], saved["name"], tags, "stop")
    is_own = policy != worlds_policy or saved.get("own_on_error")
    restarts = needs_spawn_data(policy)
    if not restarts and not is_own and needs_spawn_data(world.options.on_error):
        # Its spawn-time data was not saved, so it restarts from its data in the save.
        saved, restarts = saved | {"spawn_data": Copier().copy(saved["data"])}, True
    actor.set_past(
        policy if is_own else None,
        saved["spawn_data"] if restarts else None,
        read_spawn_state(plan, saved),
        saved.get("restart_times", ()),
        int(saved["spawn_count"]),
        saved.get("lenders"),
    )
    world.add(actor)
    if "seat" in saved:
        world.seats[actor] = saved["seat"]
    if new_states := reinstate_saved(actor, saved, world.time.now, match):
        world.inbox.accept(Input(actor, Command.ENTER, new_states))
    elif actor.config.immediate and (
        match.has_new_immediates or any(map(match.is_retimed, actor.config.gated_immediate))
    ):
        world.inbox.accept(Input(actor, Command.LOOK_AGAIN))
    if tasks := saved.get("tasks"):
        actor.expect_tasks(map(names_of(plan).node, tasks))
    world.scheduler.add(actor)
    actor.end_turn()
    world.views.readers.review_soon(actor)
    return actor


def read_spawn_state(plan: Plan, saved: Document) -> tuple[Node, ...]:
    return tuple(map(names_of(plan).node, saved.get("spawn_state", ())))


def read_shown(plan: Plan, saved: Document, present: Shown | None) -> Shown:
    """A saved view. If a public field is new or a state is gone, `present` fills the gap."""
    public, names = public_fields(plan.public), names_of(plan)
    values = dict(zip(plan.public, present[2] if present else itertools.repeat(0), strict=False))
    try:
        mask = names.configuration(saved["states"]).mask
    except ChartError:
        mask = present[0] if present else names.configuration([]).mask
    return mask, saved["animation"], public.read(types.SimpleNamespace(**values | saved["public"]))
