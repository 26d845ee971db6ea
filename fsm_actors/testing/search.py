"""Searches the futures of a world or a lone machine for one that fails.

Each event is tried at a *moment* (`moments.py`), in a fork, which then runs on for a while and so
finds further moments. A moment seen before is skipped. There are far too many new moments, so
they wait in queues by how new they are:

- `FACT`: something is true for the first time, such as a state, a value, a piece of mail in flight,
  or a timer with two ticks left;
- `PAIR`: two such facts are true together for the first time;
- `REST`: only the combination of all facts is new;
- `SIDE`: not moments, but stories to tell again with another seed, and long waits.

The queues share the effort, and within each the shortest story goes first. `_Novelty` chooses the
queue, and holds back what is least likely to matter, such as a new value of a number.
"""

from __future__ import annotations

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from .moments import LEAD, ClockReaders, Fact, Moment, Time, is_in_flux, outline
from .stories import Play, Send, Stage, Step, Story, Wait

FACT, PAIR, REST, SIDE = range(4)
_SHARES = {FACT: 6, PAIR: 2, REST: 1, SIDE: 1}
_PATIENCE = {FACT: 24, PAIR: 8, REST: 4}  # further moments for which a fork then runs on
_COASTING = 30  # ticks run after those moments, in which only the invariant is checked
_LONGEST_RUN = 200  # moments, before the rest goes back into a queue
_MOMENTS_PER_EVENT = 40  # A story is as long for one more event as for that many more moments.
_TICKS_PER_JOB = 200  # of a long wait, or of one in which nothing can be foreseen

# A counter or a position would give new facts for ever, so only its first few values count.
_MOST_VALUES = 32
_MOST_PAIRED = 12
_MOST_PAIRED_NUMBERS = 3
_NUMBERS_DELAY = 2.0

Events = Mapping[str, Callable[[Any], Iterable[object]]]  # by name, given the world or the machine


class Reach(NamedTuple):
    seeds_per_draw: int
    seeds_per_contest: int  # also used where something may or may not have been drawn
    values_by_events: int  # takes the place of `_MOST_VALUES` for a number that an event changes


def search(stage: Stage, events: Events, seed: int, budget: float, reach: Reach) -> list[Story]:
    """Raises `Failure`, or else returns a story for each new set of states that was reached."""
    readers = ClockReaders()
    with readers.listening():
        while not (attempt := _Search(stage, events, readers, reach)).run(seed, budget):
            pass
    return list(attempt.reached.values())


class _Search:
    def __init__(self, stage: Stage, events: Events, readers: ClockReaders, reach: Reach) -> None:
        self._stage, self._events, self._readers, self._reach = stage, events, readers, reach
        self.reached: dict[Hashable, Story] = {}
        self._novelty = _Novelty(reach.values_by_events)
        self._seen: set[int] = set()
        self._seen_but_for_tallies: set[int] = set()
        self._tried: set[Hashable] = set()  # draws, and long waits
        self._queues: list[list[tuple[float, int, Callable[[], None]]]] = [[] for _ in _SHARES]
        self._spent = [0.0 for _ in _SHARES]
        self._serial = itertools.count()

    def run(self, seed: int, budget: float) -> bool:
        """Raises `Failure`. Returns False if more code turned out to read the clock.

        Such code has moments that were skipped, so the search must start again.
        """
        readers = len(self._readers)
        self._retell(Story(seed))
        self._try_other_seeds("setup", Story(seed), self._reach.seeds_per_contest)
        while self._stage.spent < budget and len(self._readers) == readers and any(self._queues):
            turn = min((n for n in _SHARES if self._queues[n]), key=self._spent.__getitem__)
            before = self._stage.spent
            heapq.heappop(self._queues[turn])[-1]()
            least = self._spent[turn]
            self._spent[turn] += (self._stage.spent - before) / _SHARES[turn]
            # A queue earns no credit while it is empty.
            self._spent = [max(spent, least) for spent in self._spent]
        return len(self._readers) == readers

    def _add(self, queue: int, length: float, job: Callable[[], None]) -> None:
        heapq.heappush(self._queues[queue], (length, next(self._serial), job))

    # The jobs. To save memory a moment is kept as an earlier fork, and the steps from there.

    def _branch(self, base: Play, steps: tuple[Step, ...], who: str, length: float) -> None:
        here = _after(base, steps)
        moment = self._look(here, None)
        for event in self._events[who](here.subject):
            self._run_on(here, (Send(who, event),), length + 1, moment)

    def _retell(self, story: Story) -> None:
        play = self._stage.begin(story.seed)
        play.start()
        play.tell(story.steps)
        self._run_on(play, (), story.length[0])

    def _wait_long(self, play: Play, steps: tuple[Step, ...], goal: int, length: float) -> None:
        if steps:  # Otherwise this job goes on with the fork that the previous one made.
            play = _after(play, steps)
        for _ in range(_TICKS_PER_JOB):
            if play.time.tick >= goal:
                return self._run_on(play, (), length)
            play.tick(goal)
        self._add(SIDE, length, functools.partial(self._wait_long, play, (), goal, length + 0.1))

    def _run_on(
        self, base: Play, steps: tuple[Step, ...], length: float, before: Moment | None = None
    ) -> None:
        """Queues the moments from there on, until they are no longer new."""
        play, patience = _after(base, steps), 0
        start = play.time.tick
        for count in itertools.count():
            moment = self._look(play, before)
            changed: set[Hashable] = set()
            if before is not None:
                self._note_chance(before, moment, play.story)
                changed = self._novelty.note_changes(before, moment)
            if (key := moment.key()) in self._seen:
                return
            way = (*steps, Wait(play.time.tick - start))
            queue, delay, subject = self._novelty.note(moment.facts, changed)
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
            if queue == FACT:
                self.reached.setdefault(outline(play), play.story)
            self._seen.add(key)
            self._seen_but_for_tallies.add(rough_key)
            for who in filter(play.names.__contains__, self._events):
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
        moment = Moment(play, self._readers, earlier)
        self._stage.spent += 2 * play.size + 8 * moment.described
        return moment

    def _note_chance(self, before: Moment, after: Moment, story: Story) -> None:
        last = story.steps[-1]
        cause = repr(last) if isinstance(last, Send) else None
        changes = set()
        for who in before.actors | after.actors:
            was, now = before.actors.get(who), after.actors.get(who)
            if was and now and (was.rest, was.numbers) != (now.rest, now.numbers):
                changes.add((was.who, was.here, now.here))
            if was and now and was.stream != now.stream:
                self._try_other_seeds((was.who, was.here, cause), story, self._reach.seeds_per_draw)
            elif (only := None if was and now else was or now) is not None:
                # It may have drawn as it started or stopped.
                self._try_other_seeds(
                    (only.who, only.here, only is was), story, self._reach.seeds_per_contest
                )
        # Where ties cannot be foreseen, each new outcome of a tick may have come of one.
        unseen = [frozenset(changes)] if before.has_inner_ties and changes else []
        for contest in before.contests + unseen if cause is None else ():
            self._try_other_seeds(contest, story, self._reach.seeds_per_contest)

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
        if (tick := play.next_needed_tick()) is not None:
            play.tick(tick)


def _advance(play: Play, moment: Moment) -> bool:
    """Runs to the next moment. False if nothing more will happen."""
    if moment.next is None and play.next_needed_tick() is None:
        return False
    goal, shape = moment.next or play.time.tick + _TICKS_PER_JOB, outline(play)
    while True:
        play.tick(goal)
        if play.time.tick >= goal or is_in_flux(play.engine) or outline(play) != shape:
            return True


class _News(NamedTuple):
    queue: int
    delay: float  # in that queue, as if its story had so many more events
    who: Hashable = None  # whom the new fact is about


class _Novelty:
    """Says how new a moment is, by the facts in it and the pairs of them."""

    def __init__(self, values_by_events: int) -> None:
        self._values_by_events = values_by_events
        self._values = Counter[Hashable]()
        self._bits: dict[Fact, int] = {}  # 0 for a fact that is not paired
        self._seen_with: dict[int, int] = {}
        self._urgent = 0  # the bits of the facts that have no delay
        self.tallies: set[Hashable] = set()  # numbers that have only ever counted up
        self._not_tallies: set[Hashable] = set()

    def note_changes(self, before: Moment, after: Moment) -> set[Hashable]:
        """Finds the tallies, and returns the numbers that an event has changed.

        A number that merely counts events would make every event seem to lead somewhere new.
        """
        changed: set[Hashable] = set()
        for who, now in after.actors.items():
            if (was := before.actors.get(who, now)) is now:
                continue
            for about, number in now.numbers.items():
                step = number - was.numbers.get(about, number)
                if step and before.now == after.now:
                    changed.add(about)
                if step == 1 and about not in self._not_tallies:
                    self.tallies.add(about)
                elif step and number:  # A restart sets it back to 0.
                    self.tallies.discard(about)
                    self._not_tallies.add(about)
        return changed

    def note(self, facts: list[Fact], changed: set[Hashable]) -> _News:
        news, paired = [_News(REST, 0.0)], {}
        for fact in facts:
            if fact not in self._bits and self._admit(fact, changed):
                news.append(_News(FACT, _delay(fact), fact[0][0]))
            if (bit := self._bits.get(fact)) and fact[0] not in self.tallies:
                paired[bit] = fact
        together = sum(paired)
        for bit, fact in paired.items():
            if new := together & ~self._seen_with[bit]:
                self._seen_with[bit] |= new
                news.append(_News(PAIR, _delay(fact) + (0 if new & self._urgent else 1)))
        best = min(news, key=lambda each: each[:2])
        is_about_several = any(each[:2] == best[:2] and each != best for each in news)
        return best._replace(who=None) if is_about_several else best

    def _admit(self, fact: Fact, changed: set[Hashable]) -> bool:
        about, value = fact
        count = 0 if about[1:] == ("states",) else self._values[about]
        if count >= (self._values_by_events if about[:3] in changed else _MOST_VALUES):
            return False
        self._values[about] += 1
        self._bits[fact] = 0
        if count < (_MOST_PAIRED_NUMBERS if type(value) in (int, float) else _MOST_PAIRED):
            self._bits[fact] = bit = 1 << len(self._seen_with)
            self._seen_with[bit] = 0
            self._urgent |= 0 if _delay(fact) else bit
        return True


def _delay(fact: Fact) -> float:
    value = fact[1]
    if isinstance(value, Time):
        return value.delay
    return _NUMBERS_DELAY if type(value) in (int, float) else 0.0
