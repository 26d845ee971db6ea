"""All that decides a settled world's future, in an order that no schedule can change.

Digests hash this description, and saves store it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ..machine.snapshot import capture, names_of
from ..storage.digest import combine, hash_part
from .collector import collector_paused
from .options import OnError, Restart

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from .actor import Actor
    from .runtime import Runtime

Part: TypeAlias = tuple[str, dict[str, Any]]  # a name for use in errors, and the description


@collector_paused()
def digest(parts: Iterable[Part]) -> str:
    return combine(hash_part(owner, fields) for owner, fields in parts)


def describe_world(runtime: Runtime, actors: Iterable[Part] | None = None) -> Iterator[Part]:
    """The world itself and then each actor. `actors` is for those that run elsewhere."""
    yield "the world", describe_settings(runtime)
    if actors is None:
        described = describe_actors(runtime, runtime.post.watches.watchers)
        actors = ((str(actor), fields) for actor, fields in described)
    yield from actors


def describe_actors(
    runtime: Runtime, watchers: Mapping[ActorId, set[ActorId]]
) -> Iterator[tuple[Actor, dict[str, Any]]]:
    """In order of id, each with its dealings with the others."""
    post = runtime.post
    sent, watches = defaultdict(list), defaultdict(list)
    for sender, to, event in post.mail():
        sent[sender].append({"to": to, "event": event})
    for watcher, who in post.new_watches:
        watches[watcher].append(who)
    for actor in sorted([*runtime.actors.values(), *post.departed], key=lambda actor: actor.id):
        if not actor.stopped and not actor.machine.alive:
            continue  # its spawn is input that is still to be handled
        optional = {
            "mail": sent.get(actor.id),
            "new_watches": watches.get(actor.id),
            "watchers": sorted(watchers.get(actor.id, ())),
        }
        yield actor, describe_actor(actor) | {name: part for name, part in optional.items() if part}


def describe_actor(actor: Actor) -> dict[str, Any]:
    machine = actor.machine
    fields = {"id": actor.id, "name": actor.name, "shown": _describe_shown(actor)}
    if actor.stopped:
        fields |= {"chart": machine.plan.name, "reason": machine.reason}
    else:
        fields |= capture(machine, actor.runtime.clock.now) | _describe_policy(actor)
    return fields | {"tags": list(actor.tags)} if actor.tags else fields


def describe_settings(runtime: Runtime) -> dict[str, Any]:
    options = runtime.options
    return {
        "seed": options.seed,
        "tick_rate": options.tick_rate,
        "wrap": options.wrap and list(options.wrap),
        "on_error": describe_on_error(options.on_error),
        "tick": runtime.clock.tick,
        "spawned": runtime.outside_starts,
    }


def describe_on_error(policy: OnError) -> object:
    if isinstance(policy, Restart):
        return {"max_restarts": policy.max_restarts, "within": float(policy.within)}
    return policy


def _describe_policy(actor: Actor) -> dict[str, object]:
    part = {"spawn_count": actor.spawn_count, "on_error": describe_on_error(actor.on_error)}
    if isinstance(actor.on_error, Restart):
        part |= {"spawn_data": actor.spawn_data, "restart_times": list(actor.restart_times)}
    return part


def _describe_shown(actor: Actor) -> object:
    """What others see of it until the next tick: nothing, its present self, or an earlier one."""
    if actor.shown is None:
        return False
    mask, animation, values, _ = actor.shown
    later = actor.runtime.board.notes.get(actor, actor.shown)
    if later and (later[0], later[1], repr(later[2])) == (
        mask,
        animation,
        repr(values),
    ):
        return True
    names = names_of(actor.machine.plan)
    return {
        "states": [names.of[node] for node in actor.machine.plan.configuration(mask).nodes[1:]],
        "animation": animation,
        "public": dict(zip(actor.public.names, values, strict=True)),
    }
