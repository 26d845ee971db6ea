"""Copies a settled world.

The copy shares with its origin only what cannot change: charts, mail, views and constants. Nothing
is described or encoded on the way, so data that could not be saved can still be forked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from ..kernel.actor import Actor
from ..kernel.inbox import Input
from ..kernel.options import check_params
from ..kernel.outside import Command
from ..kernel.randomness import choose_seed, first_state
from ..kernel.snapshots import copy_into
from ..kernel.timers import redraw_rates
from ..values.copier import Copier
from .collector import collector_paused
from .engine import Engine
from .restoring import add_departed

if TYPE_CHECKING:
    from ..kernel.records import Record
    from ..kernel.views import Shown


@collector_paused()
def fork(
    origin: Engine,
    seed: int | None,
    params: Mapping[str, Any],
    observer: Callable[[Record], object] | None,
    params_changed: bool = False,
) -> Engine:
    """A copy of `origin`, with `params` as all its parameters. `seed` gives new generators."""
    assert not origin.inbox.pending
    *_, world = fork_in_steps(origin, seed, params, observer)
    assert world is not None
    diverge(world, new_params=params_changed)
    return world


def fork_in_steps(
    origin: Engine,
    seed: int | None,
    params: Mapping[str, Any],
    observer: Callable[[Record], object] | None,
    copier: Copier | None = None,
    keep_tasks: bool = False,
) -> Iterator[Engine | None]:
    """Yields None after each actor, and last the fork. Input that still waits is left out.

    Between the steps the origin may accept input, but must not tick or run a round. With
    `keep_tasks`, the fork's actors still wait for their tasks, and the caller must supply the
    results.
    """
    assert not origin.busy
    running = [actor for actor in origin.actors.values() if actor.alive]
    options = attrs.evolve(
        origin.options,
        seed=origin.options.seed if seed is None else choose_seed(seed),
        params=check_params(params),
        space=origin.starting_map(),
        observer=observer,
    )
    tick = origin.time.tick
    world = Engine(options, tick, origin.spawned - origin.inbox.count_spawns())
    world.use_typos(origin.typos.copy())
    world.plans.update(origin.plans)
    world.successors.update(origin.successors)
    world.counts.update(origin.counts)
    world.endings.restore(origin.endings.describe())
    world.mail.post(origin.mail.waiting())
    world.mail.new_watches.extend(origin.mail.new_watches)
    for watcher, target in origin.mail.watches.links():
        world.mail.watches.link(watcher, target)

    shown: dict[Actor, Shown | None] = {}
    departed = {}
    for actor in origin.departed:
        reason = actor.reason or "stopped"
        departed[actor] = twin = add_departed(
            world, actor.id, actor.plan, actor.name, actor.tags, reason
        )
        if actor.shown is not None:
            shown[twin] = actor.shown
    copier = copier or Copier()
    twins: dict[Any, Any] = {}
    for actor in running:
        try:
            twins[actor] = twin = _copy_actor(actor, world, copier)
        except Exception as error:
            error.add_note(
                f"Raised while a fork copied the data or states of {actor}. "
                "Keep that value outside the actor, or give it a __deepcopy__."
            )
            raise
        world.add(twin)
        world.views.readers.review_soon(twin)
        if actor in origin.seats:
            world.seats[twin] = copier.copy(origin.seats[actor])
        if actor.shown is not None:
            shown[twin] = actor.shown
        if actor.latest is not actor.shown:
            world.views.stage(twin, actor.latest)
        yield None
    world.scheduler.add_copies(twins)
    world.views.show(shown)
    world.links.copy_from(origin.links, twins | departed)
    if world.map is not None and origin.map is not None:
        world.map.copy_from(origin.map, twins | departed)
    if not keep_tasks:
        world.fail_tasks("the world was forked")
    diverge(world, new_seed=seed is not None)
    yield world


def _copy_actor(actor: Actor, world: Engine, copier: Copier) -> Actor:
    twin = Actor(world, actor.id, actor.plan, actor.name, actor.tags, None)
    copy_into(twin, actor, copier)
    if actor.tasks:
        twin.expect_tasks(actor.tasks.values())
    if (past := actor.extras) is not twin.extras:  # Most actors share one blank `extras`.
        data = copier.copy(past.spawn_data)
        state, restarts = actor.spawn_state, past.restart_times
        twin.set_past(past.on_error, data, state, restarts, past.spawn_count, past.lenders)
    return twin


def diverge(world: Engine, new_seed: bool = False, new_params: bool = False) -> None:
    """Make the actors of a copied or restored world use its new seed or parameters."""
    for actor in world.actors.values() if new_seed or new_params else ():
        if new_seed:
            # In place, since data and states may keep `me.random`.
            actor.generator().jump_to(first_state(world.options.seed, actor.id, world.time.tick))
            if actor.config.clocked or any(v and v.suspension for v in actor.visits):
                redraw_rates(actor, world.time.now)
                actor.end_turn()
        if new_params and actor.config.eager:
            world.inbox.accept(Input(actor, Command.LOOK_AGAIN))
