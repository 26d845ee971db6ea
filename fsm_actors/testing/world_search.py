"""Searches a world's futures for one that fails.

Each event is tried at a *moment* (`moments.py`), in a fork, which then runs on for a while and so
finds further moments. One that has been seen is skipped. There are far too many of the others, so
they wait in queues by how new they are:

- `FACT`: something is so for the first time, such as a state, a value, a piece of mail in flight,
  or a timer with two ticks left;
- `PAIR`: two such things are so together for the first time;
- `REST`: only the whole is new;
- `SIDE`: not moments, but stories to tell again with another seed, and long waits.

The queues share the effort, and within each the shortest story goes first. `novelty.py` chooses the
queue, and holds back what is least likely to matter, such as a new value of a number.
"""

from __future__ import annotations

import functools
import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping

from ..world.world import World
from .moments import LEAD, ClockReaders, Moment, is_in_flux, outline
from .novelty import FACT, PAIR, REST, Novelty
from .stories import Play, Send, Stage, Step, Story
from .trials import Wait

SIDE = REST + 1
_SHARES = {FACT: 6, PAIR: 2, REST: 1, SIDE: 1}
_PATIENCE = {FACT: 24, PAIR: 8, REST: 4}  # further moments for which a fork then runs on
_COASTING = 30  # ticks after those, with only the invariant looking on
_LONGEST_RUN = 200  # moments, before the rest goes back into a queue
_MOMENTS_PER_EVENT = 40  # A story is as long for one more event as for that many more moments.
_TICKS_PER_JOB = 200  # of a long wait, or of one in which nothing can be foreseen
_SEEDS_PER_DRAW = 48
_SEEDS_PER_CONTEST = 8  # and wherever it is not known that anything was drawn

Events = Mapping[str, Callable[[World], Iterable[object]]]


class Search:
    def __init__(self, stage: Stage, events: Events, readers: ClockReaders) -> None:
        self._stage, self._events, self._readers = stage, events, readers
        self._novelty = Novelty()
        self._seen: set[int] = set()
        self._seen_but_for_tallies: set[int] = set()
        self._tried: set[Hashable] = set()  # draws, and long waits
        self._queues: list[list[tuple[float, int, Callable[[], None]]]] = [[] for _ in _SHARES]
        self._spent = [0.0 for _ in _SHARES]
        self._serial = itertools.count()

    def run(self, seed: int, budget: float) -> bool:
        """Raises `Failure`. Returns False if it must start again, having found a clock's reader."""
        readers = len(self._readers)
        self._retell(Story(seed))
        self._try_other_seeds("setup", Story(seed), _SEEDS_PER_CONTEST)
        while self._stage.spent < budget and len(self._readers) == readers and any(self._queues):
            turn = min((n for n in _SHARES if self._queues[n]), key=self._spent.__getitem__)
            before = self._stage.spent
            heapq.heappop(self._queues[turn])[-1]()
            least = self._spent[turn]
            self._spent[turn] += (self._stage.spent - before) / _SHARES[turn]
            # A queue that was empty has saved nothing up.
            self._spent = [max(spent, least) for spent in self._spent]
        return len(self._readers) == readers

    def _add(self, queue: int, length: float, job: Callable[[], None]) -> None:
        heapq.heappush(self._queues[queue], (length, next(self._serial), job))

    # The jobs. To save memory a moment is kept as an earlier fork, and the steps from there.

    def _branch(self, base: Play, steps: tuple[Step, ...], who: str, length: float) -> None:
        here = _after(base, steps)
        moment = self._look(here, None)
        for event in self._events[who](here.simulation.world):
            self._run_on(here, (Send(who, event),), length + 1, moment)

    def _retell(self, story: Story) -> None:
        play = self._stage.begin(story.seed)
        play.check()
        play.tell(story.steps)
        self._run_on(play, (), story.length[0])

    def _wait_long(self, base: Play, steps: tuple[Step, ...], goal: int, length: float) -> None:
        play = _after(base, steps)
        for _ in range(_TICKS_PER_JOB):
            if play.engine.time.tick >= goal:
                return self._run_on(play, (), length)
            play.tick(goal)
        self._add(SIDE, length, functools.partial(self._wait_long, play, (), goal, length + 0.1))

    def _run_on(
        self, base: Play, steps: tuple[Step, ...], length: float, before: Moment | None = None
    ) -> None:
        """Queues the moments from there on, until they are no longer new."""
        play, patience = _after(base, steps), 0
        start = play.engine.time.tick
        for count in itertools.count():
            moment = self._look(play, before)
            if before is not None:
                self._note_chance(before, moment, play.story)
                self._novelty.note_changes(before, moment)
            if (key := moment.key()) in self._seen:
                return
            way = (*steps, Wait(play.engine.time.tick - start))
            queue, delay, subject = self._novelty.note(moment.facts)
            rough_key = moment.key(without=self._novelty.tallies)
            is_repeat = rough_key in self._seen_but_for_tallies and queue != FACT
            is_over = is_repeat or (queue == REST and count and patience <= 0)
            if before is not None and (is_over or count >= _LONGEST_RUN):
                later = length + is_repeat
                self._add(
                    REST if is_over else queue,
                    later,
                    functools.partial(self._run_on, base, way, later),
                )
                return None if is_repeat else _coast(play)
            self._seen.add(key)
            self._seen_but_for_tallies.add(rough_key)
            for who in filter(play.simulation.world.__contains__, self._events):
                is_bystander = subject != who and subject in self._events
                job = functools.partial(self._branch, base, way, who, length)
                self._add(queue, length + delay + is_bystander, job)
            for timer, tick in moment.deadlines.items():
                if timer not in self._tried:
                    self._tried.add(timer)
                    job = functools.partial(self._wait_long, base, way, tick - LEAD, length)
                    self._add(SIDE, length, job)
            patience = max(patience - 1, _PATIENCE[queue] if queue != REST or not count else 0)
            if not _advance(play, moment):
                return
            before, length = moment, length + 1 / _MOMENTS_PER_EVENT

    def _look(self, play: Play, earlier: Moment | None) -> Moment:
        moment = Moment(play.engine, self._readers, earlier)
        self._stage.spent += 2 * play.size + 8 * moment.described
        return moment

    def _note_chance(self, before: Moment, after: Moment, story: Story) -> None:
        last = story.steps[-1]
        cause = repr(last) if isinstance(last, Send) else None
        for who in before.actors | after.actors:
            was, now = before.actors.get(who), after.actors.get(who)
            if was and now and was.stream != now.stream:
                self._try_other_seeds((was.who, was.here, cause), story, _SEEDS_PER_DRAW)
            elif (only := None if was and now else was or now) is not None:
                # It may have drawn as it started or stopped.
                self._try_other_seeds((only.who, only.here, only is was), story, _SEEDS_PER_CONTEST)
        for contest in before.contests if cause is None else ():
            self._try_other_seeds(contest, story, _SEEDS_PER_CONTEST)

    def _try_other_seeds(self, draw: Hashable, story: Story, count: int) -> None:
        if draw not in self._tried:
            self._tried.add(draw)
            for other in range(1, count):
                again = Story(story.seed + other, story.steps)
                self._add(SIDE, other / 4, functools.partial(self._retell, again))


def _after(base: Play, steps: tuple[Step, ...]) -> Play:
    play = base.fork()
    play.tell(steps)
    return play


def _coast(play: Play) -> None:
    for _ in range(_COASTING):
        if (tick := play.engine.next_needed_tick()) is not None:
            play.tick(tick)


def _advance(play: Play, moment: Moment) -> bool:
    """To the next moment. False if nothing more will happen."""
    engine = play.engine
    if moment.next is None and engine.next_needed_tick() is None:
        return False
    goal, shape = moment.next or engine.time.tick + _TICKS_PER_JOB, outline(engine)
    while True:
        play.tick(goal)
        if engine.time.tick >= goal or is_in_flux(engine) or outline(engine) != shape:
            return True
