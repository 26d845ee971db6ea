"""All that decides a settled world's future, in an order that no schedule can change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..machine.snapshot import capture
from .actor import Actor
from .runtime import Runtime


def describe_world(runtime: Runtime) -> Iterator[tuple[str, Mapping[str, object]]]:
    options, post = runtime.options, runtime.post
    yield (
        "The world",
        {
            "seed": options.seed,
            "tick_rate": options.tick_rate,
            "wrap": options.wrap,
            "on_error": options.on_error,
            "tick": runtime.clock.tick,
            "spawned": runtime.outside_starts,
            "mail": sorted(post.mail, key=lambda piece: piece[0] or 0),
            "watchers": {who: sorted(post.watchers[who]) for who in sorted(post.watchers)},
            "new_watches": sorted(
                ((watcher.id, who) for watcher, who in post.new_watches), key=lambda w: w[0]
            ),
        },
    )
    for actor in sorted([*runtime.actors.values(), *post.departed], key=lambda actor: actor.id):
        if actor.stopped:
            yield f"The {actor}", {**_identity(actor), "reason": actor.machine.reason}
        elif actor.machine.alive:
            yield f"The {actor}", {**capture(actor.machine, runtime.clock.now), **_running(actor)}


def _identity(actor: Actor) -> dict[str, object]:
    # Until the next tick, others see what it showed as the last one ended.
    shown = actor.shown and (actor.shown[0].active, actor.shown[1], actor.shown[2])
    return {"id": actor.id, "name": actor.name, "tags": actor.tags, "shown": shown}


def _running(actor: Actor) -> dict[str, object]:
    return {
        **_identity(actor),
        "spawn_count": actor.spawn_count,
        "on_error": actor.on_error,
        "spawn_data": actor.spawn_data,
        "restart_times": actor.restart_times,
    }
