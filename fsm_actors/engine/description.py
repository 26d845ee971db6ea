"""All that decides a settled world's future, in an order that no schedule can change.

Digests hash this description, and saves store it.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ..chart.names import names_of
from ..kernel.links import lower_links
from ..kernel.options import OnError, Restart, needs_spawn_data
from ..kernel.snapshots import capture
from ..values.digest import DIGEST_VERSION, combine, hash_part
from .collector import collector_paused
from .map_description import describe_map, describe_resident

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..chart.plan import Plan
    from ..kernel.actor import Actor
    from .engine import Engine

# `own_on_error` and `seat` matter only to a restore. `ended` is left out so that digests stay
# equal to those of releases that did not count ended actors.
_NOT_IN_DIGESTS = frozenset({"own_on_error", "seat", "ended"})


class Described(NamedTuple):
    """The complete description of one actor."""

    owner: str  # what errors call it
    plan: Plan
    fields: dict[str, Any]


Part: TypeAlias = tuple[str, dict[str, Any]]  # a name for use in errors, and the description


@collector_paused()
def digest(parts: Iterable[Part]) -> str:
    return combine(fingerprint(owner, fields) for owner, fields in parts)


def fingerprint(owner: str, fields: dict[str, Any], version: int = DIGEST_VERSION) -> bytes:
    if not _NOT_IN_DIGESTS.isdisjoint(fields):
        fields = {name: part for name, part in fields.items() if name not in _NOT_IN_DIGESTS}
    return hash_part(owner, fields, version)


def describe_world(engine: Engine, actors: Iterable[Described] | None = None) -> Iterator[Part]:
    """The world's settings and then each actor. Pass `actors` if they run on workers."""
    yield "the world", describe_settings(engine)
    if actors is None:
        actors = _describe_each(engine, engine.mail.watches.watchers)
    for actor in actors:
        yield actor.owner, actor.fields


@collector_paused()
def describe_actors(engine: Engine, watchers: Mapping[ActorId, set[ActorId]]) -> list[Described]:
    return list(_describe_each(engine, watchers))


def _describe_each(engine: Engine, watchers: Mapping[ActorId, set[ActorId]]) -> Iterator[Described]:
    """Each actor in order of id, with the mail that it sent and the watches that concern it."""
    sent, watches = defaultdict(list), defaultdict(list)
    for sender, to, event in engine.mail.waiting():
        sent[sender].append({"to": to, "event": event})
    for watcher, who in engine.mail.new_watches:
        watches[watcher].append(who)
    for actor in sorted([*engine.actors.values(), *engine.departed], key=operator.attrgetter("id")):
        if not actor.stopped and not actor.alive:
            continue  # its spawn is input that is still to be handled
        fields = describe_actor(actor)
        if (who := actor.id) in sent:
            fields["mail"] = sent[who]
        if who in watches:
            fields["new_watches"] = watches[who]
        if watchers.get(who):
            fields["watchers"] = sorted(watchers[who])
        yield Described(str(actor), actor.plan, fields)


def describe_actor(actor: Actor) -> dict[str, Any]:
    fields = {"id": actor.id, "name": actor.name, "shown": _describe_shown(actor)}
    if actor.stopped:
        fields |= {"chart": actor.plan.name, "reason": actor.reason}
    else:
        fields |= capture(actor)
        fields |= _describe_policy(actor)
        if actor in actor.world.seats:
            fields["seat"] = actor.world.seats[actor]
    if actor.world.map is not None:
        fields |= describe_resident(actor.world.map, actor)
    if actor.ties is not None and (lower := lower_links(actor)):
        fields["links"] = [[other.id, *kinds] for other, kinds in lower]
    if (requests := actor.world.links.requests.get(actor)) is not None:
        fields["link_changes"] = [list(request) for request in requests]
    if actor.tags:
        fields["tags"] = list(actor.tags)
    return fields


def describe_settings(engine: Engine) -> dict[str, Any]:
    options = engine.options
    optional = {
        "params": options.params,
        "turns": options.turns,
        "exact": options.exact,
        "phases": list(options.phases),
        "ended": engine.endings.describe(),
        "map": engine.map and describe_map(engine.map),
    }
    return {
        "seed": options.seed,
        "tick_rate": options.tick_rate,
        "wrap": options.wrap and list(options.wrap),
        "on_error": describe_on_error(options.on_error),
        "tick": engine.time.tick,
        "spawned": engine.spawned - engine.inbox.count_spawns(),
    } | {name: part for name, part in optional.items() if part}


def describe_on_error(policy: OnError) -> object:
    if isinstance(policy, Restart):
        limits = {"max_restarts": policy.max_restarts, "within": float(policy.within)}
        return limits | {"keep_data": True} if policy.keep_data else limits
    return policy


def _describe_policy(actor: Actor) -> dict[str, object]:
    part = {"spawn_count": actor.extras.spawn_count, "on_error": describe_on_error(actor.on_error)}
    if actor.extras.on_error == actor.world.options.on_error:
        part["own_on_error"] = True  # A policy that differs from the world's needs no such mark.
    if needs_spawn_data(actor.on_error):
        part["spawn_data"] = actor.extras.spawn_data
    if isinstance(actor.on_error, Restart):
        part["restart_times"] = list(actor.extras.restart_times)
        if actor.extras.lenders:
            part["lenders"] = list(actor.extras.lenders)
        if actor.spawn_state:
            part["spawn_state"] = [names_of(actor.plan).of[node] for node in actor.spawn_state]
    return part


def _describe_shown(actor: Actor) -> object:
    """The actor's published view: False for none, True if it is current, or else its contents."""
    if actor.shown is None:
        return False
    mask, animation, values = actor.shown
    later = actor.latest
    if later is actor.shown:
        return True
    if later and later[:2] == (mask, animation) and _are_alike(later[2], values):
        return True
    names = names_of(actor.plan)
    return {
        "states": [names.of[node] for node in actor.plan.configuration(mask).nodes[1:]],
        "animation": animation,
        "public": dict(zip(actor.shows.names, values, strict=True)),
    }


def _are_alike(one: tuple[object, ...], other: tuple[object, ...]) -> bool:
    """Compare by hash, since `==` takes 1 for 1.0, and `repr` shortens an array."""
    if all(map(operator.is_, one, other)):
        return True
    try:
        return hash_part("", {"": one}) == hash_part("", {"": other})
    except TypeError:  # Not plain. Encoding the description will report which field.
        return False
