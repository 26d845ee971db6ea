"""Keeps a sharded world going: it takes checkpoints, and starts over from one after a loss."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from ..engine.collector import collector_paused
from ..engine.description import Described, describe_actors
from ..engine.map_description import describe_map
from ..errors import ScenarioError
from ..processes.bundle import make_bundle
from ..values.plain import encode_owned
from ..world.trio.lifetime import hook_failures
from .failures import arrived
from .router import Router
from .shard import task_refusal
from .transport import Transport, WorkerLost

if TYPE_CHECKING:
    from ..engine.engine import Engine
    from .connection import Cluster
    from .messages import Report

Result = TypeVar("Result")

LEAST_SECONDS_BETWEEN_CHECKPOINTS = 5.0
CHECKPOINT_SHARE = 0.05  # of the time, at most
_MOST_LOSSES = 4  # workers lost with no tick done in between

logger = logging.getLogger("fsm_actors")


class Coordinator:
    def __init__(
        self,
        cluster: Cluster,
        shards: int | None,
        engine: Engine,
        modules: Iterable[str],
        counts_transitions: bool,
    ) -> None:
        """Takes over the actors of a settled world."""
        self._cluster, self._shards = cluster, shards
        self._options, self._counts_transitions = engine.options, counts_transitions
        self._map = None if engine.map is None else describe_map(engine.map)
        for actor in engine.actors.values():
            if actor.tasks:
                raise task_refusal(actor)
        actors = describe_actors(engine, engine.mail.watches.watchers)
        try:
            charts = {plan.chart for _, plan, _ in actors}
            self._codec, self._bundle = make_bundle(
                [*charts, engine.options.params, engine.options.space], actors, modules
            )
        except ScenarioError:
            for owner, _, fields in actors:
                encode_owned(owner, fields)  # If data is to blame, this names the field.
            raise
        self.tick = engine.time.tick
        self.traffic: Counter[str] = Counter()
        self._checkpoint = self.tick, [self._codec.pack(actors)]
        self._checkpoint_due = 0.0
        self._transport: Transport | None = None
        self._router: Router | None = None
        self._first_excess = 0.0
        self._losses = 0

    def step(self, limit: int, children_known: bool) -> list[Report]:
        """Run one tick, and any idle ones before it, but none after `limit`."""
        if time.monotonic() >= self._checkpoint_due:
            self._take_checkpoint()
        router = self.surely(lambda router: _stepped(router, limit, children_known))
        self.tick, self._losses = router.tick, 0
        for report in router.reports:
            _log(report.log)
        if router.closed:
            self.close()
        return router.reports

    @collector_paused()
    def describe(self) -> list[Described]:
        """Every actor's description, in order of id. It also serves as a checkpoint."""
        if self._checkpoint[0] != self.tick:
            self._checkpoint = self.tick, self.surely(Router.describe)
        actors = [actor for packed in self._checkpoint[1] for actor in self._codec.unpack(packed)]
        return sorted(actors, key=lambda actor: actor.fields["id"])

    def close(self) -> None:
        """Run the exit hooks, and raise what any hook has raised."""
        if (router := self._router) is None:
            return
        try:
            router.close()
        except WorkerLost:
            logger.warning("A worker was lost as the world closed, so some exit hooks did not run.")
        finally:
            self.dismiss()
        for closed in router.closed.values():
            _log(closed.log)
        if errors := [entry for closed in router.closed.values() for entry in closed.errors]:
            raise hook_failures([arrived(e) for _, e in sorted(errors, key=lambda entry: entry[0])])

    def dismiss(self) -> None:
        """Drop the shards, without exit hooks."""
        transport, self._transport, self._router = self._transport, None, None
        if transport is not None:
            transport.dismiss()

    def surely(self, work: Callable[[Router], Result]) -> Result:
        """Do `work` with the shards at `self.tick`, again if a worker is lost meanwhile."""
        while True:
            try:
                return work(self._router or self._start())
            except WorkerLost:
                self.dismiss()
            except BaseException:
                self.dismiss()  # Shards that were interrupted in mid-order can take no other.
                raise
            self._losses += 1
            if self._losses > _MOST_LOSSES:
                raise ConnectionError(
                    f"A worker was lost {self._losses} times before tick {self.tick + 1} was done. "
                    "A hook may be crashing its process, or using up its memory."
                )
            if self._losses == 1:  # Starting over may meet the same dead worker again.
                logger.warning("A worker was lost. Going on from tick %d.", self._checkpoint[0])

    def _start(self) -> Router:
        self._transport = Transport(self._cluster, self._shards)
        self._transport.start(self._bundle)
        began = time.monotonic()
        tick, shares = self._checkpoint
        actors = [actor for packed in shares for actor in self._codec.unpack(packed)]
        router = Router(self._transport, self._codec, self.traffic)
        router.start(actors, tick, self._options, self._counts_transitions, self._map)
        self._first_excess = router.excess()
        self._plan_checkpoint(began)
        self._router = router
        # Catch up from the checkpoint. These ticks' reports were delivered before the loss.
        while router.tick < self.tick:
            router.step(self.tick)
            if router.closed:
                self.close()
        return router

    def _take_checkpoint(self) -> None:
        began = time.monotonic()
        self._checkpoint = self.tick, self.surely(Router.describe)
        self._plan_checkpoint(began)
        if self.surely(self._is_lopsided):
            self.dismiss()  # Starting over draws the borders anew.

    def _is_lopsided(self, router: Router) -> bool:
        """Whether a crowd has gathered in one region since the borders were drawn."""
        return router.excess() > 2 * self._first_excess + router.average_size() / 5 + 50

    def _plan_checkpoint(self, began: float) -> None:
        now = time.monotonic()
        pause = max(LEAST_SECONDS_BETWEEN_CHECKPOINTS, (now - began) / CHECKPOINT_SHARE)
        self._checkpoint_due = now + pause


def _stepped(router: Router, limit: int, children_known: bool) -> Router:
    router.step(limit, children_known)
    return router


def _log(lines: list[tuple[int, str]]) -> None:
    for level, text in lines:
        logger.log(level, "%s", text)
