"""Chance: each actor's generator, and the orders that are drawn for a tick.

The generator is one 128-bit integer, so it is cheap to seed, hold, digest and save. It is a Lehmer
generator (multiply modulo 2**128) of which only the top 64 bits are used.
"""

from __future__ import annotations

import operator
import random
import secrets
from collections.abc import MutableSequence, Sequence
from math import log
from typing import TYPE_CHECKING, Any

from ..chart.ids import derive

if TYPE_CHECKING:
    from ..chart.plan import Choice, Row

# As text, because C has no literals of 128 bits.
_MASK = int("F" * 32, 16)
_MULTIPLIER = int("DA942042E4DD58B5", 16)
_ODD = int("9E3779B97F4A7C15F39CC0605CEDC835", 16)  # from the golden ratio


def choose_seed(seed: int | None) -> int:
    """The caller's seed, or a fresh one that is short enough to type."""
    if seed is None:
        return secrets.randbits(32)
    try:
        return operator.index(seed)
    except TypeError:
        raise TypeError(f"seed is {seed!r}. Use an int, or None for a fresh one.") from None


def first_state(seed: int, actor: int, tick: int = 0) -> int:
    """The first state of an actor's generator.

    `tick` is given for a fork's new seed, so that even the old seed repeats no earlier draw.
    """
    return derive(b"random", seed, actor, tick) | 1


class Stream:
    """The generator's state, and the draws that the kernel itself needs."""

    __slots__ = ("state",)

    def __init__(self, state: int) -> None:
        self.state = state

    def __getstate__(self) -> object:
        return object.__getstate__(self)

    def jump_to(self, state: int) -> None:
        state = operator.index(state) % 2**128
        # From such a state, the cycle could be too short for a draw ever to end.
        if state and not state % 2**64:
            raise ValueError(f"{state} is not a state that the generator can be in.")
        self.state = state

    def copy(self) -> Stream:
        return Stream(self.state)

    def random(self) -> float:
        self.state = state = self.state * _MULTIPLIER & _MASK
        return (state >> 75) * 2.0**-53

    def below(self, count: int) -> int:
        """A number below `count`, drawn as `random.Random._randbelow` would.

        `count` is above 0 and below 2**63.
        """
        unused, rest = 128, count
        while rest:
            unused, rest = unused - 1, rest >> 1
        while True:
            self.state = state = self.state * _MULTIPLIER & _MASK
            if (drawn := state >> unused) < count:
                return drawn

    def bits(self, count: int) -> int:
        if count < 0:
            raise ValueError("number of bits must be non-negative")
        bits = 0
        for _ in range(0, count, 64):
            self.state = self.state * _MULTIPLIER & _MASK
            bits = bits << 64 | self.state >> 64
        return bits >> -count % 64

    def pick(self, odds: list[tuple[Choice, float]]) -> Choice:
        """One of the choices, by its weight, which is above 0."""
        # Scaled, so that neither huge nor tiny weights leave the range of a float.
        largest, total, bound = max([weight for _, weight in odds]), 0.0, 0.0
        for _, weight in odds:
            total += weight / largest
        point = self.random() * total
        for choice, weight in odds:
            bound += weight / largest
            if point < bound:
                return choice
        return odds[-1][0]

    def wait(self, row: Row, rate: float) -> float:
        """The time until a row with that rate, which is above 0, falls due."""
        logarithm = log(1 - self.random())
        return -logarithm / rate


class StreamRandom(random.Random):
    """All of `random.Random`'s methods, drawing from a `Stream`.

    `choice` and `shuffle` draw just what the inherited methods would, in fewer calls.
    """

    __slots__ = ("_stream",)

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamRandom, (self._stream,)

    def random(self) -> float:
        return _typed(self._stream).random()

    def getrandbits(self, k: int, /) -> int:
        return _typed(self._stream).bits(k)

    def _randbelow(self, count: int) -> int:
        if 0 < count < 2**62:
            return _typed(self._stream).below(count)
        return super()._randbelow(count)  # type: ignore[misc, no-any-return]

    def choice(self, seq: Sequence[Any]) -> Any:  # type: ignore[override]
        if not (count := len(seq)):
            raise IndexError("Cannot choose from an empty sequence")
        return seq[_typed(self._stream).below(count)]

    def shuffle(self, x: MutableSequence[Any]) -> None:
        stream = _typed(self._stream)
        for last in range(len(x) - 1, 0, -1):
            other = stream.below(last + 1)
            x[last], x[other] = x[other], x[last]

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        # The inherited method keeps a spare value, which no digest would see.
        return self.normalvariate(mu, sigma)

    def seed(self, a: Any = None, version: int = 2) -> None:
        raise TypeError("me.random cannot be reseeded. Pass seed= to the world or the machine.")

    def getstate(self) -> tuple[Any, ...]:
        return (self._stream.state,)

    def setstate(self, state: tuple[Any, ...]) -> None:
        (number,) = state
        self._stream.jump_to(number)


def _typed(stream: Stream) -> Stream:
    """Tells Cython the class of a Python object's field, so that it calls C methods."""
    return stream


class Shuffle:
    """An order of ids for one tick, with no ties. An id's rank does not depend on the other ids."""

    __slots__ = ("_salt",)

    def __init__(self, purpose: bytes, seed: int, tick: int) -> None:
        self._salt = derive(purpose, seed, tick)

    def rank(self, number: int) -> int:
        mixed = (number + self._salt) * _ODD & _MASK
        return (mixed ^ mixed >> 64) * _ODD & _MASK
