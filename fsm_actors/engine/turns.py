"""A tick with `turns=True`: actors act one at a time, and each turn has a commit of its own.

Every actor has a rank, drawn from the seed and the tick, and acts when its rank comes up. That is
so even if it was asleep as the tick began, and mail has woken it since. Those born in the tick wait
for the next. Nothing can run beside a turn, so all the actors are in one batch, and all the turns
in one job.
"""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from ..chart.ids import shuffled
from ..errors import ChartError
from .journal import Origin

if TYPE_CHECKING:
    from .actor import Actor
    from .engine import Engine
    from .scheduler import Batch, Delivery, Schedulable, Tick

# How much mail may follow from one turn.
MAX_MAIL = 100_000
MAX_MAIL_PER_ACTOR = 20


class Turns:
    def __init__(self, engine: Engine, batch: Batch) -> None:
        self._engine, self._batch = engine, batch
        self._rank = shuffled(b"turns", engine.options.seed, engine.time.started)
        self._line: list[Schedulable] = []  # in order of rank
        self._seen: set[Schedulable] = set()  # in the line, or too late for it
        self._present: Schedulable | None = None  # whose turn it is
        self._steps = 0  # records are put in order by these

    def run(self, tick: Tick) -> None:
        engine, batch, views, mail = (
            self._engine,
            self._batch,
            self._engine.views,
            self._engine.mail,
        )
        self._deliver(list(tick.mail))
        self._commit()
        engine.time.end_tick()  # so mail is handled at the time at which the turns are taken
        self._seen = {*batch.awake, *batch.lanes}
        self._line = sorted(self._seen, key=self._rank_of)
        run_turn, places = engine.scheduler.turn_runner(), engine.map
        for actor in self._line:  # which may grow meanwhile
            self._present = actor
            if engine.journal.listening:
                self._next_step()
            run_turn(actor, tick)
            if (
                views.pending
                or mail.outbox
                or (places is not None and (places.moves or places.changes))
                or engine.newborn
                or mail.new_watches
            ):
                self._commit()

    def _rank_of(self, actor: Schedulable) -> int:
        return self._rank(actor.id)

    def _commit(self) -> None:
        engine = self._engine
        allowed = MAX_MAIL + MAX_MAIL_PER_ACTOR * len(engine.actors)
        while True:
            engine.publish()
            if engine.newborn:
                self._start_children()
            has_news = engine.mail.outbox or engine.mail.new_watches or engine.departed
            if not has_news or not (bags := engine.collect_mail()):
                return
            mail = list(bags[self._batch])
            if (allowed := allowed - len(mail)) >= 0:
                self._deliver(mail)
            else:
                self._break_chain(mail)
                allowed = MAX_MAIL  # for the news of that

    def _start_children(self) -> None:
        engine, chain_sizes = self._engine, Counter[object]()
        while engine.newborn:
            self._seen.update(child.actor for child in engine.newborn)
            for job in engine.child_jobs(chain_sizes).values():
                engine.deliver(job)
        self._next_step()
        engine.publish()

    def _deliver(self, mail: list[Delivery]) -> None:
        batch = self._batch
        if self._engine.journal.listening:
            self._next_step()
        self._engine.scheduler.deliver(mail, self._engine.time.now)
        for actor, _, _ in mail:
            if actor not in self._seen and (actor in batch.lanes or actor in batch.awake):
                self._seen.add(actor)
                if self._present and self._rank_of(actor) > self._rank_of(self._present):
                    bisect.insort(self._line, actor, key=self._rank_of)

    def _break_chain(self, mail: Iterable[Delivery]) -> None:
        ordered = sorted(mail, key=lambda piece: piece[0].id)
        culprit, _, event = ordered[0]
        self._next_step()
        for actor, _, lost in ordered:
            self._engine.dead_letter(lost, actor.id)
        error = ChartError(
            f"The mail that followed from one turn did not settle: {culprit} was still being sent "
            f"{event!r} after over {MAX_MAIL:,} pieces. With turns=True, mail is handled at once. "
            "End the chain with a condition, or answer later with me.schedule."
        )
        cast("Actor", culprit).crash(error, event, for_good=True)

    def _next_step(self) -> None:
        self._steps += 1
        self._engine.journal.attribute_to(Origin(self._steps, 0))
