"""A world whose actors run on workers, as a scenario's metrics and stop condition see it.

The world in which `setup` ran stays open, and never ticks. Its actors are brought up to date when
something reads them, so that `World` and `ActorRef` need no second implementation.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import trio

from ...chart.ids import ActorId, is_child
from ...runtime.census import Census, count_matching
from ...runtime.description import Part, describe_world, digest
from ...runtime.saving import write_world
from ...runtime.world import World
from ..parameters import ScenarioError
from . import messages
from .coordinator import Coordinator
from .outlook import stand_in

if TYPE_CHECKING:
    from ...chart.events import Key
    from ...storage.files import FilePath
    from ..metrics import Transitions
    from .connection import Cluster

_NEEDS_NO_ACTORS = frozenset({"world.tick", "world.random", "world.pause", "world.settle"})
_READS_ACTORS = frozenset(
    {"world.actors", "world.count", "world.view", "world.nearby", "world[...]", "`in world`"}
    | {"ref.state", "ref.active", "ref.alive", "ref.data"}
)


@contextlib.contextmanager
def spread(
    world: World,
    cluster: Cluster,
    shards: int | None,
    modules: Iterable[str],
    transitions: Transitions | None,
) -> Iterator[ShardedWorld]:
    """Move the actors of a settled world to workers. `modules` hold the scenario's own code."""
    runtime = world._runtime
    coordinator = Coordinator(cluster, shards, runtime, modules, transitions is not None)
    sharded = ShardedWorld(world, coordinator, transitions)
    try:
        coordinator.surely(lambda started: None)
        runtime.before_call = sharded.prepare_for
        yield sharded
        coordinator.close()
    except Exception:
        coordinator.close()
        raise
    finally:
        coordinator.dismiss()
        runtime.before_call = None
        runtime.suspended = True  # Exit hooks run where the actors are.


class ShardedWorld(World):
    def __init__(
        self, world: World, coordinator: Coordinator, transitions: Transitions | None
    ) -> None:
        super().__init__(world._runtime)
        self._random = world.random
        self.coordinator = coordinator
        self._transitions = transitions
        self._looked_at = coordinator.tick
        self._children_known = any(map(is_child, self._runtime.actors))
        self._counted: Census | None = None

    async def step(self, ticks: int = 1) -> None:
        runtime, coordinator = self._runtime, self.coordinator
        limit = coordinator.tick + ticks
        while coordinator.tick < limit:
            await trio.lowlevel.checkpoint()
            for report in coordinator.step(limit, self._children_known):
                for glimpse in report.last_glimpses:
                    if glimpse[0][0] in runtime.actors:
                        self._update(glimpse)
                runtime.plans = {plan.name: plan for plan in report.plans} | runtime.plans
                if self._transitions is not None:
                    self._transitions.counts.update(report.transitions)
            runtime.clock.begin_at(coordinator.tick)
            self._counted = None

    def count(self, state: Key | None = None, tag: Key | None = None) -> int:
        return count_matching(self._census(), state, tag)

    def digest(self) -> str:
        return digest(describe_world(self._runtime, self._describe()))

    async def save(self, path: FilePath, *, close: bool = False) -> None:
        plans = {plan for plan, _, _ in self._census()}
        write_world(self._runtime, path, plans, self._describe())
        if close:
            self.coordinator.dismiss()

    def prepare_for(self, call: str) -> None:
        if call in _READS_ACTORS:
            if self._looked_at != self.coordinator.tick:
                self._look()
        elif call not in _NEEDS_NO_ACTORS:
            raise ScenarioError(
                f"{call} is not available once a world runs on workers: metrics and should_stop "
                "can only read its actors. Leave the call out, or run it in one process."
            )

    def _census(self) -> Census:
        if self._counted is None:
            shares = self.coordinator.surely(lambda shards: shards.ask(messages.Count()))
            self._counted = Counter()
            for share in shares:
                for plan, mask, tags, size in share:
                    self._counted[plan, plan.configuration(mask), tags] += size
        return self._counted

    def _describe(self) -> list[Part]:
        return [(owner, fields) for owner, _, fields in self.coordinator.describe()]

    def _look(self) -> None:
        runtime, stopped = self._runtime, dict(self._runtime.actors)
        for share in self.coordinator.surely(lambda shards: shards.ask(messages.Look())):
            for glimpse in share:
                self._update(glimpse)
                stopped.pop(glimpse[0][0], None)
        for actor in stopped.values():
            actor.stopped = True
            runtime.evict(actor)
        runtime.board.publish()
        self._looked_at = self.coordinator.tick
        self._children_known = any(map(is_child, runtime.actors))

    def _update(self, glimpse: messages.Glimpse) -> None:
        runtime, (card, mask, data) = self._runtime, glimpse
        if (actor := runtime.actors.get(ActorId(card[0]))) is None:
            actor = stand_in(runtime, card)
            runtime.actors[actor.id] = actor
        actor.replace_data(data)
        actor.machine.config = actor.machine.plan.configuration(mask)
        runtime.board.notes[actor] = card[4]
