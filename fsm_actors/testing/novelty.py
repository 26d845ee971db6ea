"""Says how new a moment is, by the facts in it and the pairs of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from .moments import Fact, Moment, Time

FACT, PAIR, REST = range(3)

# A counter or a position would give new facts for ever, so only its first few values count.
_MOST_VALUES = 32
_MOST_PAIRED = 12
_MOST_PAIRED_NUMBERS = 3
_NUMBERS_DELAY = 2.0


class News(NamedTuple):
    queue: int
    delay: float  # in that queue, as if its story had so many more events
    who: Hashable = None  # whom the new fact is about


class Novelty:
    def __init__(self) -> None:
        self._values = Counter[Hashable]()
        self._bits: dict[Fact, int] = {}  # 0 for one that is not paired
        self._seen_with: dict[int, int] = {}
        self._urgent = 0  # the bits of the facts that have no delay
        self.tallies: set[Hashable] = set()  # numbers that have only ever counted up
        self._not_tallies: set[Hashable] = set()

    def note_changes(self, before: Moment, after: Moment) -> None:
        """A tally of input would make each event that does nothing look like one that does."""
        for who, now in after.actors.items():
            if (was := before.actors.get(who, now)) is now:
                continue
            for about, number in now.numbers.items():
                step = number - was.numbers.get(about, number)
                if step == 1 and about not in self._not_tallies:
                    self.tallies.add(about)
                elif step and number:  # A restart sets it back to 0.
                    self.tallies.discard(about)
                    self._not_tallies.add(about)

    def note(self, facts: list[Fact]) -> News:
        news, paired = [News(REST, 0.0)], {}
        for fact in facts:
            if fact not in self._bits and self._admit(fact):
                news.append(News(FACT, _delay(fact), fact[0][0]))
            if (bit := self._bits.get(fact)) and fact[0] not in self.tallies:
                paired[bit] = fact
        together = sum(paired)
        for bit, fact in paired.items():
            if new := together & ~self._seen_with[bit]:
                self._seen_with[bit] |= new
                news.append(News(PAIR, _delay(fact) + (0 if new & self._urgent else 1)))
        best = min(news, key=lambda each: each[:2])
        is_about_several = any(each[:2] == best[:2] and each != best for each in news)
        return best._replace(who=None) if is_about_several else best

    def _admit(self, fact: Fact) -> bool:
        about, value = fact
        count = 0 if about[1:] == ("states",) else self._values[about]
        if count >= _MOST_VALUES:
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
