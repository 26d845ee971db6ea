"""Takes an actor out of one world and into another, as the description that a save would hold.

`pack` changes nothing, and neither does `check_arrival`. `arrive` and `leave` each put input in the
inbox, and the caller has it handled in a round of its own.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..chart.events import Down
from ..chart.ids import ActorId
from ..kernel.inbox import Input
from ..kernel.outside import Command
from ..kernel.snapshots import shift
from ..kernel.spawning import create
from ..values.assigning import assign
from ..values.classes import KnownClasses
from ..values.files import Document, to_json
from ..values.likeness import check_alike
from ..values.renewing import Renewal
from .description import describe_actor
from .restoring import read_on_error, restore_actor

if TYPE_CHECKING:
    from ..chart.plan import Plan
    from ..kernel.actor import Actor
    from .engine import Engine

# An id from another world carries that world's *mark* above these bits, so it matches no local id.
_ID_BITS = 96
_NO_CLASSES = KnownClasses(())


def pack(actor: Actor, origin: Engine, goal: Engine, marks: tuple[int, int]) -> Document:
    """A copy of the actor's description, with the ids and times that it has in `goal`.

    `marks` are those of `origin` and `goal`.
    """

    def translate(who: int) -> int:
        return goal.spawned + 1 if who == actor.id else _at_home(_marked(who, marks[0]), marks[1])

    fields = describe_actor(actor) | {"shown": False, "arriving": _mail_for(actor, origin)}
    for left_behind in ("cell", "move", "map_changes", "links", "link_changes", "lenders"):
        fields.pop(left_behind, None)
    if actor.extras.on_error:
        fields["own_on_error"] = True
    saved: Document = _with_ids(str(actor), fields, translate)
    shift(saved, by := goal.time.now - origin.time.now)
    if "restart_times" in saved:
        saved["restart_times"] = [time + by for time in saved["restart_times"]]
    return saved


def for_abroad(event: object, mark: int) -> object:
    """An event that leaves the world with that mark, its ids marked to match no stranger."""
    return _with_ids("mail", {"event": event}, lambda who: _marked(who, mark))["event"]


def from_abroad(event: object, mark: int) -> object:
    """An event that enters the world with that mark, with that world's own ids unmarked."""
    return _with_ids("mail", {"event": event}, lambda who: _at_home(who, mark))["event"]


def _marked(who: int, mark: int) -> int:
    return who if who >> _ID_BITS else mark << _ID_BITS | who


def _at_home(who: int, mark: int) -> int:
    return who ^ mark << _ID_BITS if who >> _ID_BITS == mark else who


def _with_ids(owner: str, fields: Document, translate: Callable[[int], int]) -> Any:
    """A deep copy of `fields`, with each actor id translated."""

    def replace(tree: Document) -> Document:
        return {"$id": str(ActorId(translate(int(tree["$id"], 0))))} if "$id" in tree else tree

    renewal = Renewal(_NO_CLASSES)
    text = to_json(renewal.encode(owner, fields))
    return renewal.revive(json.loads(text, object_hook=replace), None)


def _mail_for(actor: Actor, origin: Engine) -> list[tuple[ActorId | None, object]]:
    mail, find = origin.mail, origin.find
    letters = [(sender, event) for sender, to, event in mail.waiting() if find(to) is actor]
    letters.sort(key=lambda letter: letter[0] or 0)
    # Watches do not cross worlds, so each actor that it watches is reported as missing now.
    new = [who for watcher, who in mail.new_watches if watcher == actor.id]
    watched = [target.id if (target := find(who)) else who for who in new]
    lost = dict.fromkeys([*mail.watches.targets_of(actor.id), *watched])
    return letters + [(None, Down(who, "missing")) for who in lost if who != actor.id]


def check_arrival(goal: Engine, plan: Plan, saved: Document, fields: Mapping[str, object]) -> None:
    """Assign `fields` in the description, and raise if `goal` could not spawn that actor."""
    check_alike(goal.plans.get(plan.name, plan), plan)
    if saved["name"] is not None and (holder := goal.find(saved["name"])):
        raise ValueError(f"In that world the name is taken by {holder}.")
    # `spawn_data` too, or a restart would return the actor to a place on the old map.
    for part in saved.keys() & {"data", "spawn_data"}:
        assign(saved[part], fields, lambda: None)
    trial = create(goal, saved["id"], plan, saved["data"], None, saved.get("tags", ()), "stop")
    if goal.map is not None:
        goal.map.check_spawn(trial)


def arrive(goal: Engine, plan: Plan, saved: Document) -> Actor:
    # Without `own_on_error`, the actor takes on the policy of its new world.
    usual = None if saved.get("own_on_error") else read_on_error(saved["on_error"])
    actor = restore_actor(goal, plan, saved | {"id": goal.take_id()}, usual)
    goal.inbox.accept(Input(actor, Command.ARRIVE, saved["arriving"]))
    goal.fail_tasks("its actor moved to another world", [actor])
    return actor


def leave(origin: Engine, actor: Actor) -> None:
    find = origin.find
    origin.mail.post([piece for piece in origin.mail.take() if find(piece[1]) is not actor])
    origin.inbox.accept(Input(actor, Command.LEAVE))
