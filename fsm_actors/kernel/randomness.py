"""An actor's generator: one 128-bit integer, so it is cheap to seed, hold, digest and save.

It is a Lehmer generator (multiply modulo 2**128) of which only the top 64 bits are used.
"""

from __future__ import annotations

import bisect
import itertools
import math
import operator
import random
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..chart.ids import derive

if TYPE_CHECKING:
    from ..chart.plan import Choice, Row

_MULTIPLIER = 0xDA942042E4DD58B5
_MASK = (1 << 128) - 1


def choose_seed(seed: int | None) -> int:
    """The caller's seed, or a fresh one that is short enough to type."""
    if seed is None:
        return secrets.randbits(32)
    try:
        return operator.index(seed)
    except TypeError:
        raise TypeError(f"seed is {seed!r}. Use an int, or None for a fresh one.") from None


class Stream:
    """The generator's state, and the draws that the engine itself needs."""

    __slots__ = ("state",)

    def __init__(self, state: int) -> None:
        self.state = state

    @classmethod
    def seeded(cls, seed: int, actor: int, tick: int = 0) -> Stream:
        """`tick` is for a fork's new seed, so that even the old seed repeats no earlier draw."""
        return cls(derive(b"random", seed, actor, tick) | 1)

    def reseed(self, seed: int, actor: int, tick: int) -> None:
        self.state = self.seeded(seed, actor, tick).state

    def copy(self) -> Stream:
        return Stream(self.state)

    def random(self) -> float:
        self.state = state = self.state * _MULTIPLIER & _MASK
        return (state >> 75) * 2.0**-53

    def pick(self, odds: Sequence[tuple[Choice, float]]) -> Choice:
        """One of the choices, by its weight, which is above 0."""
        # Scaled, so that neither huge nor tiny weights leave the range of a float.
        largest = max([weight for _, weight in odds])
        bounds = list(itertools.accumulate([weight / largest for _, weight in odds]))
        point = self.random() * bounds.pop()
        return odds[bisect.bisect(bounds, point)][0]

    def wait(self, row: Row, rate: float) -> float:
        """The time until a row with that rate, which is above 0, falls due."""
        return -math.log(1 - self.random()) / rate

    def getrandbits(self, count: int) -> int:
        if count < 0:
            raise ValueError("number of bits must be non-negative")
        if 0 < count <= 64:
            self.state = state = self.state * _MULTIPLIER & _MASK
            return state >> 128 - count
        bits = 0
        for _ in range(0, count, 64):
            self.state = state = self.state * _MULTIPLIER & _MASK
            bits = bits << 64 | state >> 64
        return bits >> -count % 64


class StreamRandom(random.Random):
    """All of `random.Random`'s methods, drawing from a `Stream`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamRandom, (self._stream,)

    def random(self) -> float:
        return self._stream.random()

    def _randbelow(self, count: int) -> int:
        """What `choice`, `randrange` and `shuffle` call. It draws as the inherited one does."""
        if not 0 < count < 1 << 64:
            return super()._randbelow(count)  # type: ignore[misc, no-any-return]
        stream, unused = self._stream, 128 - count.bit_length()
        while True:
            stream.state = state = stream.state * _MULTIPLIER & _MASK
            if (drawn := state >> unused) < count:
                return drawn

    def getrandbits(self, k: int, /) -> int:
        return self._stream.getrandbits(k)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        # The inherited method keeps a spare value, which no digest would see.
        return self.normalvariate(mu, sigma)

    def seed(self, a: Any = None, version: int = 2) -> None:
        raise TypeError("me.random cannot be reseeded. Pass seed= to the world or the machine.")

    def getstate(self) -> tuple[Any, ...]:
        return (self._stream.state,)

    def setstate(self, state: tuple[Any, ...]) -> None:
        (self._stream.state,) = state
