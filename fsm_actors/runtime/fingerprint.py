"""All that decides a settled world's future, in an order that no schedule can change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..machine.snapshot import capture
from .actor import Actor
from .runtime import Runtime


def describe_world(runtime: Runtime) -> Iterator[tuple[str, Mapping[str, object]]]:
    options, post = runtime.options, runtime.post
    yield (
        "the world",
        {
            "seed": options.seed,
            "tick_rate": options.tick_rate,
            "wrap": options.wrap,
            "on_error": options.on_error,
            "tick": runtime.clock.tick,
            "spawned": runtime.outside_starts,
        },
    )
    sent, watches = defaultdict(list), defaultdict(list)
    for sender, to, event in post.mail:
        sent[sender].append((to, event))
    for watcher, who in post.new_watches:
        watches[watcher].append(who)
    for actor in sorted([*runtime.actors.values(), *post.departed], key=lambda actor: actor.id):
        if not actor.stopped and not actor.machine.alive:
            continue  # its spawn is input that is still to be handled
        shown = actor.shown
        yield (
            str(actor),
            {
                **({"reason": actor.machine.reason} if actor.stopped else _running(actor)),
                "id": actor.id,
                "name": actor.name,
                "tags": actor.tags,
                # Until the next tick, others see what it showed as the last one ended.
                "shown": shown and (shown[0].active, shown[1], shown[2]),
                "mail": sent.get(actor.id),
                "new_watches": watches.get(actor),
                "watchers": sorted(post.watchers.get(actor.id, ())),
            },
        )


def _running(actor: Actor) -> dict[str, object]:
    return {
        **capture(actor.machine, actor.runtime.clock.now),
        "spawn_count": actor.spawn_count,
        "on_error": actor.on_error,
        "spawn_data": actor.spawn_data,
        "restart_times": actor.restart_times,
    }
