"""A tick in which actors act one at a time, and each turn has a commit of its own.

With `turns=True`, every actor has a rank, drawn from the seed and the tick, and acts when its rank
comes up. That is so even if it was asleep as the tick began, and mail has woken it since. Those
born in the tick wait for the next.

With `exact=True`, the moments that lie within the tick come first, each as such a turn. Actors that
share a moment go in an order drawn from the seed and the moment. Then comes the tick itself, in
turns or all at once.

Nothing can run beside a turn, so all the actors are in one batch, and all the turns in one job.
"""

from __future__ import annotations

import bisect
from collections import Counter
from typing import TYPE_CHECKING

from . import mistakes, scheduler, timers
from .randomness import Shuffle

if TYPE_CHECKING:
    from .actor import Actor
    from .mail import Delivery
    from .scheduler import Batch, Tick
    from .world import WorldState

# How much mail may follow from one turn, and how many turns may be taken while exact time stands
# still: this many, and so many more for each actor.
MAX_CHAIN = 100_000
_PER_ACTOR = 20
_STANDSTILL = 0.001  # of a tick. In a room it is a whole tick, as the other rooms are kept waiting.
_GRACE = 1000  # further turns, after which a chart is blamed for a standstill


class Turns:
    __slots__ = (
        "_batch", "_born", "_chains", "_line", "_most", "_present", "_shuffle", "_tick", "_world"
    )  # fmt: skip

    def __init__(self, world: WorldState, batch: Batch, tick: Tick) -> None:
        self._world, self._batch, self._tick = world, batch, tick
        self._shuffle: Shuffle | None = None
        self._line: list[Actor] = []  # in order of rank
        self._born: set[Actor] = set()  # since the line was formed
        self._present: Actor | None = None  # the actor whose turn in the line it is
        self._chains: Counter[object] | None = None  # of spawns, with their sizes
        self._most = MAX_CHAIN

    def run(self) -> None:
        world = self._world
        self._deliver(self._tick.mail)
        self._commit()
        self._take_moments()
        world.time.reach(self._tick.now)
        if world.options.turns:
            self._take_turns()
        else:
            world.journal.next_step()
            world.scheduler.run_all(self._batch, self._tick)
            self._commit()
        self._take_moments()  # of the timers of 0 that the tick has started

    def _take_turns(self) -> None:
        world = self._world
        self._shuffle = Shuffle(b"turns", world.options.seed, world.time.beat())
        actors = scheduler.actors_for(self._batch, self._tick)
        self._line = scheduler.in_order(actors, self._shuffle)
        for actor in self._line:
            actor.in_line = True
        for actor in self._line:  # which may grow meanwhile
            self._present, actor.in_line = actor, False
            if world.journal.listening:
                world.journal.next_step()
            world.scheduler.run_turn(actor, self._tick)
            self._commit()
        self._present = None

    def _take_moments(self) -> None:
        world, time = self._world, self._world.time
        span = (_STANDSTILL if world.limits is None else 1.0) / time.rate
        until, left = -1.0, 0
        excess: dict[str, int] = {}  # turns beyond those that are allowed, by chart
        while (due := world.scheduler.first_moment()) <= self._tick.now:
            time.reach(max(due / timers.EARLINESS, time.now))
            if time.now > until:
                until, left = time.now + span, self._most + _PER_ACTOR * len(world.actors)
                excess.clear()
            if len(actors := world.scheduler.pop_moment(due)) > 1:
                shuffle = Shuffle(b"moment", world.options.seed, time.beat())
                actors = scheduler.in_order(actors, shuffle)
            for actor in actors:
                if actor.due != due:
                    continue  # Mail has changed its plans.
                if world.journal.listening:
                    world.journal.next_step()
                left -= 1
                if left < 0:
                    excess[actor.plan.name] = excess.get(actor.plan.name, 0) + 1
                if left < 0 and excess[actor.plan.name] > _GRACE:
                    actor.crash(mistakes.endless_moments(actor, MAX_CHAIN), None, for_good=True)
                else:
                    world.scheduler.run_moment(actor)
                self._commit()

    def _rank(self, actor: Actor) -> int:
        assert self._shuffle is not None
        return self._shuffle.rank(actor.number)

    def _commit(self) -> None:
        """Commit, and then deliver the mail, with a commit after each wave, until none is left."""
        world, mail, readers = self._world, self._world.mail, self._world.views.readers
        allowed = self._most + _PER_ACTOR * len(world.actors)
        while True:
            world.commit()
            if world.newborn:
                self._start_children()
            has_news = bool(mail.outbox or mail.new_watches or world.departed.actors)
            if has_news and (letters := world.collect_mail()):
                allowed -= len(letters)
            elif world.time.is_exact and (readers.touched or readers.stale):
                letters = readers.take_reviews()
                allowed -= 1
            else:
                return
            if allowed >= 0 or not letters:
                self._deliver(letters)
            else:
                self._break_chain(letters)
                allowed = self._most  # for the mail that the crash leads to

    def _start_children(self) -> None:
        world = self._world
        if self._chains is None:
            self._chains = Counter()
        while world.newborn:
            for child in world.newborn if self._present is not None else ():
                self._born.add(child.actor)
            for job in world.child_jobs(self._chains).values():
                world.deliver(job)
        self._chains.clear()
        world.journal.next_step()
        world.commit()

    def _deliver(self, letters: list[Delivery]) -> None:
        if self._world.journal.listening:
            self._world.journal.next_step()
        self._world.scheduler.deliver(letters, self._world.time.now)
        if self._present is None:
            return
        for actor, _, _ in letters:
            if actor.in_line or not scheduler.has_turn(actor, self._tick):
                continue
            if self._rank(actor) > self._rank(self._present) and actor not in self._born:
                actor.in_line = True
                bisect.insort(self._line, actor, key=self._rank)

    def _break_chain(self, letters: list[Delivery]) -> None:
        letters.sort(key=lambda letter: letter[0].id)
        culprit, _, event = letters[0]
        self._world.journal.next_step()
        for actor, _, lost in letters:
            self._world.dead_letter(lost, actor.id)
        culprit.crash(mistakes.endless_mail(culprit, event, MAX_CHAIN), event, for_good=True)
