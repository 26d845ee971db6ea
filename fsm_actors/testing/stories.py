"""Plays a story on a world or a lone machine, asks the invariant at each step, and shortens it.

A *story* is a seed, and some events with waits between them.
"""

from __future__ import annotations

import abc
import copy
import inspect
import itertools
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ..engine.state_machine import StateMachine, solo_of
from ..errors import refuse_coroutine
from ..kernel.steps import wake_time
from ..kernel.time import GameTime
from ..world.world import World, driver_of

if TYPE_CHECKING:
    from ..engine.engine import Engine
    from ..kernel.machine import Machine
    from ..simulation.simulation import Simulation

_SHORTENING_BUDGET = 300_000  # in the units of `Stage.spent`


@attrs.frozen
class Wait:
    ticks: int


class Send(NamedTuple):
    who: str
    event: object


Step = Send | Wait


@attrs.frozen
class Story:
    seed: int
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Story:
        steps = self.steps
        if isinstance(step, Wait) and steps and isinstance(last := steps[-1], Wait):
            steps, step = steps[:-1], Wait(last.ticks + step.ticks)
        return Story(self.seed, steps if step == Wait(0) else (*steps, step))

    @property
    def length(self) -> tuple[int, int]:
        """The number of events, and of ticks."""
        waits = [step.ticks for step in self.steps if isinstance(step, Wait)]
        return len(self.steps) - len(waits), sum(waits)


class Failure(Exception):
    """The story ends where the invariant failed, or where `error` was raised."""

    def __init__(self, play: Play, error: Exception | None) -> None:
        self.story, self.subject, self.error = play.story, play.subject, error


class Invariant:
    """The user's check, which either returns a verdict, or only asserts and returns None."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        if inspect.iscoroutinefunction(function):
            raise TypeError("invariant is async, and nothing would await it. Use a plain function.")
        self.function = function
        # If so, None counts as false. A lambda cannot assert, and a function shows it by returning.
        self.gives_verdict = getattr(function, "__name__", "") == "<lambda>"

    def holds(self, subject: object) -> bool:
        if (verdict := self.function(subject)) is None:
            return not self.gives_verdict
        refuse_coroutine(verdict, "`invariant`", "Use a plain function.")
        self.gives_verdict = True
        return bool(verdict)


@attrs.define
class Stage:
    """What all the stories of one search share."""

    open: Callable[[Stage, int], Play]  # given a seed
    invariant: Invariant
    spent: int = 0  # the work done, roughly in turns of one actor

    def begin(self, seed: int) -> Play:
        play = self.open(self, seed)
        self.spent += 20 * play.size
        return play


class Play(abc.ABC):
    """A running world or machine, and its story so far. The methods raise `Failure`."""

    stage: Stage
    story: Story
    subject: Any  # what the invariant is given
    time: GameTime
    engine: Engine | None = None
    machines: Mapping[Any, Machine]  # the running ones, by id
    names: World | Container[str]  # of the actors that can be sent events

    @property
    def size(self) -> int:
        return len(self.machines) + 6 if self.engine else 1  # A world costs as much as six actors.

    @abc.abstractmethod
    def fork(self) -> Play: ...

    @abc.abstractmethod
    def next_needed_tick(self) -> int | None:
        """The first tick in which anything could happen."""

    @abc.abstractmethod
    def _perform(self, step: Step) -> None: ...

    def tell(self, steps: Sequence[Step]) -> None:
        """Leaves out events for actors that have stopped."""
        for step in steps:
            if isinstance(step, Wait):
                goal = self.time.tick + step.ticks
                while self.time.tick < goal:
                    self.tick(goal)
            elif step.who in self.names:
                self._take(step)

    def tick(self, limit: int) -> None:
        """Runs through the next needed tick, but not past `limit`."""
        self._take(Wait(min(limit, self.next_needed_tick() or limit) - self.time.tick))

    def start(self) -> None:
        self._take(Wait(0))

    def _take(self, step: Step) -> None:
        self.story = self.story.then(step)
        self.stage.spent += self.size
        try:
            self._perform(step)
            holds = self.stage.invariant.holds(self.subject)
        except Exception as error:
            raise Failure(self, error) from None
        if not holds:
            raise Failure(self, None)


class WorldPlay(Play):
    def __init__(self, stage: Stage, story: Story, simulation: Simulation) -> None:
        self.stage, self.story, self._simulation = stage, story, simulation
        self.subject = self.names = simulation.world
        self.engine: Engine = driver_of(simulation.world).engine
        self.time, self.machines = self.engine.time, self.engine.actors

    def fork(self) -> Play:
        self.stage.spent += 4 * self.size
        return WorldPlay(self.stage, self.story, self._simulation.fork())

    def next_needed_tick(self) -> int | None:
        return self.engine.next_needed_tick()

    def _perform(self, step: Step) -> None:
        if isinstance(step, Send):
            self._simulation.send(*step)
        elif step.ticks:
            self._simulation.step(step.ticks)


class MachinePlay(Play):
    """A `StateMachine`, which is sent events under the name of its chart."""

    def __init__(self, stage: Stage, machine: StateMachine[Any], tick_rate: float) -> None:
        self.stage, self.story, self.subject = stage, Story(machine.seed), machine
        self._solo, self._dt = solo_of(machine), 1 / tick_rate
        self.time = GameTime(1 / self._dt, 0, False)  # rounded as the machine's own clock is
        self.machines = self.names = {}

    def fork(self) -> Play:
        """Plays the story again, because a state may hold what cannot be copied."""
        twin = self.stage.begin(self.story.seed)
        if self.subject.active:
            twin.start()
            twin.tell(self.story.steps)
        return twin

    def next_needed_tick(self) -> int | None:
        if (wake := wake_time(self._solo)) == math.inf:
            return None
        return max(self.time.tick + 1, self.time.first_tick_at(max(wake, 0)))

    def _perform(self, step: Step) -> None:
        solo = self._solo
        if isinstance(step, Send):
            self.subject.send(copy.deepcopy(step.event))
        elif step.ticks:
            # The machine would do nothing before the last of these ticks, so they are only counted.
            idle = self.time.tick + step.ticks - 1
            solo.set_timing(idle, [solo.now, 0.0, self._dt, idle])
            self.time.skip_to(idle + 1)
            solo.update(self._dt)
        else:
            self.subject.start()
        self.machines = self.names = {solo.plan.name: solo} if solo.alive else {}


def failure_of(play: Play, steps: Sequence[Step]) -> Failure | None:
    try:
        play.start()
        play.tell(steps)
    except Failure as failure:
        return failure
    return None


def shorten(stage: Stage, failure: Failure, merged: Sequence[Send] = ()) -> Failure:
    """A failure of the same kind, with the fewest events and ticks that limited work can find.

    Each of `merged` is also tried in place of two steps.
    """
    start, limit = stage.begin(failure.story.seed), stage.spent + _SHORTENING_BUDGET
    # A success does not reset `place`, because the cuts that did not work mostly still do not.
    place = misses = 0
    candidates = list(_shorter(failure.story.steps, merged))
    while misses < len(candidates) and stage.spent <= limit:
        # After a cut, the failure may come later than it did.
        patience = Wait(failure.story.length[1] + 1)
        other = failure_of(start.fork(), (*candidates[place % len(candidates)], patience))
        is_alike = other is not None and type(other.error) is type(failure.error)
        if other is not None and is_alike and _rank(other.story) < _rank(failure.story):
            failure, misses, candidates = other, 0, list(_shorter(other.story.steps, merged))
        else:
            place, misses = (place + 1) % len(candidates), misses + 1
    return failure


def _rank(story: Story) -> tuple[object, ...]:
    waits = [step.ticks if isinstance(step, Wait) else 0 for step in story.steps]
    return *story.length, len(story.steps), waits


def _shorter(steps: tuple[Step, ...], merged: Sequence[Send]) -> Iterator[tuple[Step, ...]]:
    size = len(steps)
    yield tuple(Wait(1) if isinstance(step, Wait) else step for step in steps)
    for length in sorted({size, size // 2, 3, 2, 1} - {0}, reverse=True):
        for start in range(size - length + 1):
            yield steps[:start] + steps[start + length :]
    for place, step in enumerate(steps[:-1]):
        before, event, after = steps[:place], steps[place + 1], steps[place + 2 :]
        yield from ((*before, one, *after) for one in merged)
        if isinstance(step, Wait):
            cuts = [step.ticks >> n for n in range(step.ticks.bit_length())]
            for cut in cuts:
                yield *before, Wait(step.ticks - cut), event, *after
                yield *before, Wait(step.ticks - cut), event, Wait(cut), *after
    sends = [place for place, step in enumerate(steps) if isinstance(step, Send)]
    for pair in itertools.combinations(sends, 2):  # last, as there are so many
        yield tuple(step for place, step in enumerate(steps) if place not in pair)
