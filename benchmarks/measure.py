"""Times contenders against each other, interleaved, and checks that they did the same work."""

import argparse
import contextlib
import gc
import time
from collections.abc import Callable, Collection, Iterator, Mapping

import attrs


@attrs.define
class Sample:
    """What a contender reports. Set-up is not timed."""

    units: float  # actor-ticks, messages or generations
    seconds: float = 0.0
    work: float = 0.0  # a figure that only doing the work can produce

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        gc.collect()
        # Processor time, of all threads, so that other programs disturb it less.
        began = time.process_time()
        yield
        self.seconds = time.process_time() - began


Contender = Callable[[], Sample]


def race(contenders: Mapping[str, Contender], rounds: int, tolerance: float) -> dict[str, float]:
    """Each contender's best seconds for a unit."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            samples[name].append(contender())
    work = {name: taken[0].work for name, taken in samples.items()}
    if min(work.values()) <= 0 or max(work.values()) > min(work.values()) * (1 + tolerance):
        raise SystemExit(f"The contenders did not do the same work: {work}")
    return {name: min(s.seconds / s.units for s in taken) for name, taken in samples.items()}


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def parse_cases(parser: argparse.ArgumentParser, known: Collection[str]) -> argparse.Namespace:
    """The command line, whose `cases` are those that it names, or else all."""
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(known)}")
    given = parser.parse_args()
    if unknown := set(given.cases).difference(known):
        parser.error(f"no such case: {', '.join(unknown)}")
    given.cases = given.cases or list(known)
    return given
