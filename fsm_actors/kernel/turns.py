"""A tick with `turns=True`: actors act one at a time, and each turn has a commit of its own.

Every actor has a rank, drawn from the seed and the tick, and acts when its rank comes up. That is
so even if it was asleep as the tick began, and mail has woken it since. Those born in the tick wait
for the next. Nothing can run beside a turn, so all the actors are in one batch, and all the turns
in one job.
"""

from __future__ import annotations

import bisect
from collections import Counter
from typing import TYPE_CHECKING

from . import mistakes, scheduler
from .randomness import Shuffle

if TYPE_CHECKING:
    from .actor import Actor
    from .mail import Delivery
    from .scheduler import Batch, Tick
    from .world import WorldState

# How much mail may follow from one turn.
MAX_MAIL = 100_000
MAX_MAIL_PER_ACTOR = 20


class Turns:
    __slots__ = (
        "_batch", "_born", "_line", "_most_mail", "_present", "_shuffle", "_steps", "_world"
    )  # fmt: skip

    def __init__(self, world: WorldState, batch: Batch) -> None:
        self._world, self._batch = world, batch
        self._shuffle = Shuffle(b"turns", world.options.seed, world.time.started)
        self._line: list[Actor] = []  # in order of rank
        self._born: set[Actor] = set()  # since the line was formed
        self._present: Actor | None = None  # whose turn it is
        self._steps = 0  # records are put in order by these
        self._most_mail = MAX_MAIL

    def run(self, tick: Tick) -> None:
        world = self._world
        views, mail, places = world.views, world.mail, world.map
        self._deliver(tick.mail)
        self._commit()
        world.time.end_tick()  # so mail is handled at the time at which the turns are taken
        self._line = scheduler.in_order([*self._batch.awake, *self._batch.lanes], self._shuffle)
        self._born.clear()
        for actor in self._line:
            actor.in_line = True
        for actor in self._line:  # which may grow meanwhile
            self._present, actor.in_line = actor, False
            if world.journal.listening:
                self._next_step()
            world.scheduler.run_turn(actor, tick)
            if (
                views.pending
                or mail.outbox
                or (places is not None and (places.movers or places.changes))
                or world.newborn
                or mail.new_watches
            ):
                self._commit()

    def _rank(self, actor: Actor) -> int:
        return self._shuffle.rank(actor.number)

    def _commit(self) -> None:
        world = self._world
        allowed = self._most_mail + MAX_MAIL_PER_ACTOR * len(world.actors)
        while True:
            if world.map is not None:
                world.map.settle()
            world.views.publish()
            if world.newborn:
                self._start_children()
            has_news = bool(world.mail.outbox or world.mail.new_watches or world.departed.actors)
            if not has_news or not (letters := world.collect_mail()):
                return
            allowed -= len(letters)
            if allowed >= 0:
                self._deliver(letters)
            else:
                self._break_chain(letters)
                allowed = self._most_mail  # for the news of that

    def _start_children(self) -> None:
        world = self._world
        chain_sizes: Counter[object] = Counter()
        while world.newborn:
            for child in world.newborn:
                self._born.add(child.actor)
            for job in world.child_jobs(chain_sizes).values():
                world.deliver(job)
        self._next_step()
        world.publish()

    def _deliver(self, letters: list[Delivery]) -> None:
        if self._world.journal.listening:
            self._next_step()
        self._world.scheduler.deliver(letters, self._world.time.now)
        for actor, _, _ in letters:
            is_woken = not actor.in_line and (actor.awake or actor.lane is not None)
            if is_woken and self._is_still_to_come(actor) and actor not in self._born:
                actor.in_line = True
                bisect.insort(self._line, actor, key=self._rank)

    def _is_still_to_come(self, actor: Actor) -> bool:
        return self._present is not None and self._rank(actor) > self._rank(self._present)

    def _break_chain(self, letters: list[Delivery]) -> None:
        letters.sort(key=lambda letter: letter[0].id)
        culprit, _, event = letters[0]
        self._next_step()
        for actor, _, lost in letters:
            self._world.dead_letter(lost, actor.id)
        culprit.crash(mistakes.endless_mail(culprit, event, MAX_MAIL), event, for_good=True)

    def _next_step(self) -> None:
        self._steps += 1
        self._world.journal.origin = self._steps, 0
