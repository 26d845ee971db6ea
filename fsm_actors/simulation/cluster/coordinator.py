"""Keeps a sharded world going: it takes checkpoints, and starts over from one after a loss."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from ...runtime.collector import collector_paused
from ...runtime.lifetime import hook_failures
from ...storage.plain import encode_owned
from ..parameters import ScenarioError
from .crew import Crew, WorkerLost
from .exchange import Exchange
from .failures import arrived
from .kit import make_kit
from .shard import dossiers, refuse_task

if TYPE_CHECKING:
    from ...runtime.runtime import Runtime
    from .connection import Cluster
    from .messages import Dossier, Report

Result = TypeVar("Result")

LEAST_SECONDS_BETWEEN_CHECKPOINTS = 5.0
CHECKPOINT_SHARE = 0.05  # of the time, at most
_MOST_LOSSES = 4  # in a row, with no new tick done

logger = logging.getLogger("fsm_actors")


class Coordinator:
    def __init__(
        self,
        cluster: Cluster,
        shards: int | None,
        runtime: Runtime,
        modules: Iterable[str],
        counts_transitions: bool,
    ) -> None:
        """Takes over the actors of a settled world."""
        self._cluster, self._shards = cluster, shards
        self._options, self._counts_transitions = runtime.options, counts_transitions
        for actor in runtime.actors.values():
            if actor.machine.tasks:
                raise refuse_task(actor)
        actors = dossiers(runtime, runtime.post.watches.watchers)
        try:
            charts = {plan.chart for _, plan, _ in actors}
            self._wire, self._kit = make_kit(charts, actors, modules)
        except ScenarioError:
            for owner, _, fields in actors:
                encode_owned(owner, fields)  # If data is to blame, this names the field.
            raise
        self.tick = runtime.clock.tick
        self.traffic: Counter[str] = Counter()
        self._checkpoint = self.tick, [self._wire.pack(actors)]
        self._checkpoint_due = 0.0
        self._crew: Crew | None = None
        self._exchange: Exchange | None = None
        self._first_excess = 0.0
        self._losses = 0

    def step(self, limit: int, children_known: bool) -> list[Report]:
        """Run one tick, and any idle ones before it, but none after `limit`."""
        if time.monotonic() >= self._checkpoint_due:
            self._take_checkpoint()
        exchange = self.surely(lambda exchange: _stepped(exchange, limit, children_known))
        self.tick, self._losses = exchange.tick, 0
        for report in exchange.reports:
            _log(report.log)
        if exchange.closed:
            self.close()
        return exchange.reports

    @collector_paused()
    def describe(self) -> list[Dossier]:
        """In order of id."""
        if self._checkpoint[0] != self.tick:
            self._checkpoint = self.tick, self.surely(Exchange.describe)
        actors = [actor for packed in self._checkpoint[1] for actor in self._wire.unpack(packed)]
        return sorted(actors, key=lambda actor: actor[2]["id"])

    def close(self) -> None:
        """Run the exit hooks, and raise what any hook has raised."""
        if (exchange := self._exchange) is None:
            return
        try:
            exchange.close()
        except WorkerLost:
            logger.warning("A worker was lost as the world closed, so some exit hooks did not run.")
        finally:
            self.dismiss()
        for closed in exchange.closed.values():
            _log(closed.log)
        if errors := [entry for closed in exchange.closed.values() for entry in closed.errors]:
            raise hook_failures([arrived(e) for _, e in sorted(errors, key=lambda entry: entry[0])])

    def dismiss(self) -> None:
        """Drop the shards, without exit hooks."""
        crew, self._crew, self._exchange = self._crew, None, None
        if crew is not None:
            crew.dismiss()

    def surely(self, work: Callable[[Exchange], Result]) -> Result:
        """Do `work` with the shards at `self.tick`, again if a worker is lost meanwhile."""
        while True:
            try:
                return work(self._exchange or self._start())
            except WorkerLost:
                self.dismiss()
            except BaseException:
                self.dismiss()  # in the middle of a round, they can take no other order
                raise
            self._losses += 1
            if self._losses > _MOST_LOSSES:
                raise ConnectionError(
                    f"A worker was lost {self._losses} times before tick {self.tick + 1} was done. "
                    "A hook may be crashing its process, or using up its memory."
                )
            logger.warning("A worker was lost. Going on from tick %d.", self._checkpoint[0])

    def _start(self) -> Exchange:
        self._crew = Crew(self._cluster, self._shards)
        self._crew.hire(self._kit)
        began = time.monotonic()
        tick, shares = self._checkpoint
        actors = [actor for packed in shares for actor in self._wire.unpack(packed)]
        exchange = Exchange(self._crew, self._wire, self.traffic)
        exchange.start(actors, tick, self._options, self._counts_transitions)
        self._first_excess = exchange.excess()
        self._plan_checkpoint(began)
        self._exchange = exchange
        # What these ticks report was passed on the first time.
        while exchange.tick < self.tick:
            exchange.step(self.tick)
            if exchange.closed:
                self.close()
        return exchange

    def _take_checkpoint(self) -> None:
        began = time.monotonic()
        self._checkpoint = self.tick, self.surely(Exchange.describe)
        self._plan_checkpoint(began)
        if self.surely(self._is_lopsided):
            self.dismiss()  # Starting over draws the borders anew.

    def _is_lopsided(self, exchange: Exchange) -> bool:
        """Whether a crowd has gathered in one region since the borders were drawn."""
        share = len(exchange.homes) / len(exchange.reports)
        return exchange.excess() > 2 * self._first_excess + share / 5 + 50

    def _plan_checkpoint(self, began: float) -> None:
        now = time.monotonic()
        pause = max(LEAST_SECONDS_BETWEEN_CHECKPOINTS, (now - began) / CHECKPOINT_SHARE)
        self._checkpoint_due = now + pause


def _stepped(exchange: Exchange, limit: int, children_known: bool) -> Exchange:
    exchange.step(limit, children_known)
    return exchange


def _log(lines: list[tuple[int, str]]) -> None:
    for level, text in lines:
        logger.log(level, "%s", text)
