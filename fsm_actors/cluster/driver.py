"""Runs a world whose actors move to workers once it is set up.

Until `spread` it is an ordinary world on Trio. From then on the local engine never ticks, and is
only a mirror, which is refreshed when a scenario's metrics or stop condition read the actors.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import trio

from ..chart.ids import ActorId, is_child
from ..engine.census import Census, count_matching
from ..errors import ScenarioError
from ..kernel.links import outside_links
from ..kernel.spawning import stand_in
from ..world.trio.driver import TrioDriver
from . import messages
from .coordinator import Coordinator

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..engine.census import Transitions
    from ..engine.description import Described
    from ..engine.engine import Engine
    from ..values.files import FilePath
    from .connection import Cluster

_NEEDS_NO_ACTORS = frozenset(
    {"world.tick", "world.random", "world.pause", "world.settle", "world.step"}
    | {"world.count", "world.digest", "world.save", "world.space", "world.layer"}
)
_READS_ACTORS = frozenset(
    {"world.actors", "world.view", "world.nearby", "world[...]", "`in world`"}
    | {"ref.state", "ref.active", "ref.alive", "ref.data"}
)


class ClusterDriver(TrioDriver):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.coordinator: Coordinator | None = None  # while the actors are on workers
        self._transitions: Transitions | None = None
        self._hand_over: Callable[[], None] | None = None
        self._looked_at = 0
        self._children_known = False
        self._counted: Census | None = None

    @contextlib.contextmanager
    def spread(
        self,
        cluster: Cluster,
        shards: int | None,
        modules: Iterable[str],
        transitions: Transitions | None,
    ) -> Iterator[None]:
        """Move the actors of a settled world to workers. `modules` hold the scenario's own code."""
        _check_can_be_shared(self.engine)
        self._transitions = transitions

        def hand_over() -> None:
            self._hand_over = None
            counts = transitions is not None
            self.coordinator = Coordinator(cluster, shards, self.engine, modules, counts)
            self._note_look()
            self.coordinator.surely(lambda started: None)

        try:
            if self.engine.map is None:
                hand_over()
            else:
                self._hand_over = hand_over
            yield
            if self.coordinator is not None:
                self.coordinator.close()
        except Exception:
            if self.coordinator is not None:
                self.coordinator.close()
            raise
        finally:
            if self.coordinator is not None:
                self.coordinator.dismiss()
                self.coordinator = None
                self.abandon()  # Exit hooks run where the actors are.

    def check_caller(self, what: str) -> None:
        super().check_caller(what)
        if self.coordinator is None or what in _NEEDS_NO_ACTORS:
            return
        if what not in _READS_ACTORS:
            raise ScenarioError(
                f"{what} is not available once a world runs on workers: metrics and should_stop "
                "can only read its actors. Leave the call out, or run it in one process."
            )
        if self._looked_at != self.coordinator.tick:
            self._look(self.coordinator)

    async def step(self, ticks: int) -> None:
        if self._hand_over is not None and ticks:
            # The first tick runs here, and makes the changes to the map that `setup` led to.
            await super().step(1)
            self._hand_over()
            ticks -= 1
        if (coordinator := self.coordinator) is None:
            return await super().step(ticks)
        limit = coordinator.tick + ticks
        while coordinator.tick < limit:
            await trio.lowlevel.checkpoint()
            for report in coordinator.step(limit, self._children_known):
                for reading in report.last_readings:
                    self._mirror(reading, only_if_known=True)
                for ending, count in report.endings.items():
                    self.engine.endings.add(ending, count, 0)
                for plan in report.plans:
                    self.engine.plans.setdefault(plan.name, plan)
                if self._transitions is not None:
                    self._transitions.counts.update(report.transitions)
            self.engine.time.skip_to(coordinator.tick)
            self._counted = None

    def census(self) -> Census:
        if self.coordinator is None:
            return super().census()
        if self._counted is None:
            shares = self.coordinator.surely(lambda shards: shards.ask(messages.Count()))
            self._counted = [group for share in shares for group in share]
        return self._counted

    def count(self, state: Key | None, tag: Key | None) -> int:
        return count_matching(self.census(), state, tag)

    def actors_elsewhere(self) -> list[Described] | None:
        return None if self.coordinator is None else self.coordinator.describe()

    def saves_in_slices(self) -> bool:
        return False

    async def save_and_close(self, path: FilePath) -> None:
        if self.coordinator is None:
            return await super().save_and_close(path)
        self.write(path)
        self.coordinator.dismiss()

    def _look(self, coordinator: Coordinator) -> None:
        """Refreshes the mirror with every actor's state and data."""
        stopped = dict(self.engine.actors)
        for share in coordinator.surely(lambda shards: shards.ask(messages.Look())):
            for reading in share:
                stopped.pop(self._mirror(reading), None)
        for actor in stopped.values():
            actor.drop()
        self.engine.departed.clear()
        self.engine.views.publish()
        self._note_look()

    def _note_look(self) -> None:
        self._looked_at = self.engine.time.tick
        self._children_known = any(map(is_child, self.engine.actors))

    def _mirror(self, reading: messages.Reading, only_if_known: bool = False) -> ActorId:
        engine, (number, plan, name, tags, shown) = self.engine, reading.view
        if (actor := engine.actors.get(who := ActorId(number))) is None:
            if only_if_known:
                return who
            engine.add(actor := stand_in(engine, who, plan, name, tags))
        actor.mirror(reading.data, reading.mask)
        engine.views.stage(actor, shown)
        return who


def _check_can_be_shared(engine: Engine) -> None:
    state = engine.map
    for has_it, what in (
        (engine.options.turns, "turns=True, under which only one actor acts at a time"),
        (engine.options.exact, "exact=True, under which only one actor acts at a time"),
        (engine.options.phases, "phases"),
        (outside_links(engine), "links"),
        (state and state.base.capacity, "a map with a capacity, which all moves compete for"),
        (state and state.updates, "a layer with an update"),
        (state and state.base.spreads, "a layer that diffuses or decays"),
    ):
        if has_it:
            raise ScenarioError(f"A world on workers cannot have {what}. Run it in one process.")
