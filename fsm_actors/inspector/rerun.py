"""Shows a past tick, by copying the fork before it and giving the copy the same input.

As in a replay, a tick includes the input that followed it.

Hooks may depend on what no fork holds, such as a global or the time. So before any tick between two
forks is shown, a copy runs from the first fork to the second, and must end as the world did. If it
does not, that stretch is a *gap*, in which only the first fork can be shown.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

from ..engine.description import describe_world, fingerprint
from ..values.copier import Copier
from ..values.digest import DIGEST_VERSION
from ..world.cursor import Cursor, input_from
from .history import History
from .past import Fork, Past, Round, copy_engine, detached_input, fork_of
from .values import fields_of

if TYPE_CHECKING:
    from ..engine.engine import Engine, Work
    from ..values.files import Document


class _Copy(Cursor):
    def __init__(self, fork: Fork, last: Round | None = None) -> None:
        """A world that reruns the input after `fork`, up to and including the round `last`."""
        self._last = last
        self.begin_at(fork)

    def begin_at(self, fork: Fork) -> None:
        super().__init__(copy_engine(fork.engine, Copier()), self._rounds_after(fork.after))
        self.history = History(self.engine, fork.history)
        self.began = fork.tick
        self.astray = False  # whether the copy has diverged from the original
        self._after, self._names = fork.after, fork.names

    def fork(self) -> Fork:
        return fork_of(self.history, self._after, self._names)

    def ticks(self, goal: int) -> Iterator[bool]:
        """Yields at each tick before `goal`, once its input is handled."""
        return filter(None, self.run(self.play, goal))

    def play(self, entry: Document) -> bool:
        self._after = played = entry["round"]
        self.astray |= played.serial != self.history.serial
        if played.outcome is not None:
            if not self.astray:
                self.begin_at(played.outcome)
            return False
        for fields in played.inputs:
            try:
                if item := input_from(self.engine, detached_input(fields, Copier())):
                    self.engine.inbox.accept(item)
                elif "event" in fields:
                    self.engine.dead_letter(fields["event"], fields["actor"])
            except Exception:  # The original accepted this input, so the copy has diverged.
                self.astray = True
        return bool(self.engine.inbox.pending)

    def perform(self, work: Work) -> None:
        """Runs `work` with the hooks' globals bound as they were before any later reload."""
        edited = [
            (space, name, then, now)
            for space, name, then in self._names
            if (now := space.get(name, then)) is not then
        ]
        try:
            for space, name, then, _ in edited:
                space[name] = then
            super().perform(work)
        finally:
            for space, name, _, now in edited:
                space[name] = now

    def _rounds_after(self, played: Round) -> Iterator[Document | None]:
        while played is not self._last:
            if played.next is None:
                yield None
            else:
                played = played.next
                yield {"tick": played.tick, "round": played}


class Rerun:
    """One page's copy of the world, at a tick of its past."""

    def __init__(self, past: Past, goal: int) -> None:
        self._past = past
        self.copy = _Copy(self._fork_before(goal))
        self.gap: tuple[int, int] | None = None  # the ticks of the forks around a gap
        self._foothold: Fork | None = None  # a fork just before the goal, for stepping back quickly
        self._sure = range(self.tick, self.tick)  # the ticks that have been found to repeat
        self._checking: Iterator[None] | None = None

    @property
    def tick(self) -> int:
        return self.copy.tick

    def aim_at(self, goal: int, may_skip: bool) -> None:
        """Restarts from a fork if `goal` is behind or, with `may_skip`, if a fork is nearer."""
        forks, own, fork = self._past.forks, self._foothold, self._fork_before(goal)
        if self.gap is not None and self.gap[0] <= goal < self.gap[1]:
            return
        if own is not None and own.tick < forks[0].tick:
            own = self._foothold = None
        start = own if own is not None and fork.tick < own.tick <= goal else fork
        is_lost = self.gap is not None or not forks[0].tick <= self.tick <= goal
        if is_lost or (may_skip and start.tick > self.tick):
            if start.tick not in self._sure:
                start, self._sure, self._checking = fork, range(fork.tick, fork.tick), None
            self.copy.begin_at(start)
            self.gap = None

    def advance(self, goal: int, seconds: float, should_stop: Callable[[History], bool]) -> bool:
        """Runs for about `seconds`. Returns True at `goal`, at a gap, or once `should_stop`."""
        deadline = time.perf_counter() + seconds
        with _unlogged():
            while self.gap is None and goal >= self._sure.stop:
                self._checking = self._checking or self._check_next_stretch()
                if next(self._checking, True):
                    self._checking = None
                elif time.perf_counter() > deadline:
                    return False
            return self.gap is not None or self._run_to(goal, deadline, should_stop)

    def _run_to(self, goal: int, deadline: float, should_stop: Callable[[History], bool]) -> bool:
        copy = self.copy
        near = goal - math.ceil(copy.engine.time.rate)  # a second before
        wants_foothold = near - copy.began > goal - near
        ticks = copy.ticks(goal)
        while True:
            is_there = not next(ticks, False)
            if copy.astray:  # although this stretch passed its check
                self._fall_back(self._fork_before(self.tick), self._sure.stop)
                return True
            stops = should_stop(copy.history)
            copy.history.entered.clear()
            if stops or is_there:
                return True
            if wants_foothold and self.tick == near:
                self._foothold, copy.began = copy.fork(), near
            if time.perf_counter() > deadline:
                return False

    def _check_next_stretch(self) -> Iterator[None]:
        """Reruns from one fork to the next and compares. It yields often, to be resumed later."""
        past, first = self._past, self._sure.stop
        start = self._fork_before(max(first, past.forks[0].tick))
        end = next((fork for fork in past.forks if fork.tick > max(first, start.tick)), None)
        if is_last := end is None:
            while past.is_in_mid_step:
                yield
            end = past.present()
        # A crashed world cannot be forked, so only its count of history entries is compared.
        tick = past.tick if end is None else end.tick
        scout = _Copy(start, end and end.after)
        for _ in scout.ticks(tick):
            if scout.astray:
                break
            yield
        if scout.astray or (end and not (yield from _are_alike(scout.engine, end.engine))):
            self._fall_back(start, tick + is_last)
        else:
            self._sure = range(self._sure.start, tick + is_last)

    def _fall_back(self, fork: Fork, until: int) -> None:
        self.copy.begin_at(fork)
        self.gap, self._foothold = (fork.tick, until), None
        self._sure = range(fork.tick, fork.tick)

    def _fork_before(self, tick: int) -> Fork:
        return next(fork for fork in reversed(self._past.forks) if fork.tick <= tick)


def _are_alike(one: Engine, other: Engine) -> Generator[None, None, bool]:
    for ours, theirs in itertools.zip_longest(_hashes(one), _hashes(other), fillvalue=b"?"):
        if ours != theirs:
            return False
        yield
    return True


def _hashes(engine: Engine) -> Iterator[object]:
    for owner, fields in describe_world(engine):
        try:
            yield fingerprint(owner, fields, DIGEST_VERSION)
        except TypeError:  # Some value is not plain, so compare the actor's other parts.
            yield _hash_of_parts(owner, fields)


def _hash_of_parts(owner: str, fields: dict[str, object]) -> list[bytes]:
    hashes = []
    for name, part in [*fields.items(), *fields_of(fields.get("data")).items()]:
        with contextlib.suppress(TypeError):
            hashes.append(fingerprint(owner, {name: part}, DIGEST_VERSION))
    return hashes


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """Silences this thread's logging, since the original world has logged it all already."""
    logger, own = logging.getLogger("fsm_actors"), threading.get_ident()

    def is_anothers(record: logging.LogRecord) -> bool:
        return record.thread != own

    logger.addFilter(is_anothers)
    try:
        yield
    finally:
        logger.removeFilter(is_anothers)
