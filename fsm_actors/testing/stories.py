"""Plays a story, which is a seed and some events with waits between them, checking all the way."""

from __future__ import annotations

import contextlib
import difflib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from ..kernel.options import check_params
from ..simulation.scenarios import Scenario, ScenarioLike, Values, load_scenario, parameters_of
from ..simulation.simulation import Simulation
from ..world.world import World, driver_of
from .trials import Invariant, Wait

_SHORTENING_BUDGET = 300_000  # in the units of `Stage.spent`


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
        """Its events, and its ticks."""
        waits = [step.ticks for step in self.steps if isinstance(step, Wait)]
        return len(self.steps) - len(waits), sum(waits)


class Failure(Exception):
    """The story ends where the invariant failed, or where `error` was raised."""

    def __init__(self, story: Story, error: Exception | None) -> None:
        self.story, self.error = story, error


@attrs.define
class Stage:
    """What all the stories of one search share."""

    scenario: Scenario
    params: Values | None
    options: Mapping[str, Any]
    invariant: Invariant[World]
    for_hooks: tuple[str, ...] = ()  # those of `params` that the user's `setup` does not take
    spent: int = 0  # roughly, in the turns of one actor

    def open(self, seed: int, **more: Any) -> Simulation:
        options = {"seed": seed, "every": 0, **self.options, **more}
        try:
            return Simulation(self.scenario, self.params, **options)
        except Exception as error:
            error.add_note(f"Raised while the world was set up with seed {seed}.")
            raise

    def begin(self, seed: int, **more: Any) -> Play:
        play = Play(self, self.open(seed, **more), Story(seed))
        self.spent += 20 * play.size
        return play


class Play:
    """A simulation and its story so far. Its methods raise `Failure`."""

    def __init__(self, stage: Stage, simulation: Simulation, story: Story) -> None:
        self._stage, self.simulation, self.story = stage, simulation, story
        self.engine = driver_of(simulation.world).engine

    @property
    def size(self) -> int:
        return len(self.engine.actors) + 6  # The world itself costs as much as several.

    def fork(self) -> Play:
        self._stage.spent += 4 * self.size
        return Play(self._stage, self.simulation.fork(), self.story)

    def tell(self, steps: tuple[Step, ...]) -> None:
        """Leaves out events for actors that have stopped."""
        for step in steps:
            if isinstance(step, Wait):
                goal = self.engine.time.tick + step.ticks
                while self.engine.time.tick < goal:
                    self.tick(goal)
            elif step.who in self.simulation.world:
                self._take(step, lambda: self.simulation.send(*step))  # noqa: B023

    def tick(self, limit: int) -> None:
        """Up to the first tick in which anything could happen, but not past `limit`."""
        ticks = min(limit, self.engine.next_needed_tick() or limit) - self.engine.time.tick
        self._take(Wait(ticks), lambda: self.simulation.step(ticks))

    def check(self) -> None:
        self._take(Wait(0), lambda: None)

    def _take(self, step: Step, act: Callable[[], None]) -> None:
        self.story = self.story.then(step)
        self._stage.spent += self.size
        try:
            act()
            holds = self._stage.invariant.holds(self.simulation.world)
        except Exception as error:
            raise Failure(self.story, error) from None
        if not holds:
            raise Failure(self.story, None)


def failure_of(play: Play, steps: tuple[Step, ...]) -> Failure | None:
    try:
        play.check()
        play.tell(steps)
    except Failure as failure:
        return failure
    return None


def retell(stage: Stage, story: Story, **options: Any) -> Failure | None:
    """From the start and with no fork, as the pasted test will."""
    play = stage.begin(story.seed, **options)
    failure = failure_of(play, story.steps)
    with contextlib.suppress(Exception):  # An exit hook may mind what has gone wrong.
        play.simulation.close()
    return failure


def shorten(stage: Stage, failure: Failure) -> Failure:
    """A like failure with as few events and as short waits as a limited amount of work finds."""
    start, limit = stage.begin(failure.story.seed), stage.spent + _SHORTENING_BUDGET
    # After a success it goes on from the same place, since what failed before mostly fails again.
    place = misses = 0
    candidates = list(_shorter(failure.story.steps))
    while misses < len(candidates) and stage.spent <= limit:
        # After a cut, the failure may come later than it did.
        patience = Wait(failure.story.length[1] + 1)
        other = failure_of(start.fork(), (*candidates[place % len(candidates)], patience))
        is_alike = other is not None and type(other.error) is type(failure.error)
        if other is not None and is_alike and _rank(other.story) < _rank(failure.story):
            failure, misses, candidates = other, 0, list(_shorter(other.story.steps))
        else:
            place, misses = (place + 1) % len(candidates), misses + 1
    return failure


def _rank(story: Story) -> tuple[object, ...]:
    waits = [step.ticks if isinstance(step, Wait) else 0 for step in story.steps]
    return *story.length, len(story.steps), waits


def _shorter(steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    size = len(steps)
    yield tuple(Wait(1) if isinstance(step, Wait) else step for step in steps)
    for length in sorted({size, size // 2, 3, 2, 1} - {0}, reverse=True):
        for start in range(size - length + 1):
            yield steps[:start] + steps[start + length :]
    for place, step in enumerate(steps[:-1]):
        if isinstance(step, Wait):
            before, event, after = steps[:place], steps[place + 1], steps[place + 2 :]
            cuts = [step.ticks >> n for n in range(step.ticks.bit_length())]
            for cut in cuts:
                yield *before, Wait(step.ticks - cut), event, *after
                yield *before, Wait(step.ticks - cut), event, Wait(cut), *after
    sends = [place for place, step in enumerate(steps) if isinstance(step, Send)]
    for pair in itertools.combinations(sends, 2):  # last, as there are so many
        yield tuple(step for place, step in enumerate(steps) if place not in pair)


def with_hook_params(
    given: ScenarioLike, params: Values | None
) -> tuple[Scenario, Values | None, tuple[str, ...]]:
    """The scenario, its parameters, and the names among them that are only for `me.params`.

    A bare `setup` function need not declare those, as one written for `open_world` would not.
    """
    scenario = load_scenario(given)
    if not params or not callable(given) or (own := parameters_of(scenario)).takes_any:
        return scenario, params, ()
    # A name that is nearly one of its own is left for `complete` to refuse.
    others = {n: params[n] for n in params if not difflib.get_close_matches(n, own, cutoff=0.8)}
    if not others:
        return scenario, params, ()
    check_params(others)

    def setup(world: World, **values: object) -> object:
        return scenario.setup(world, **{name: values[name] for name in own})

    declared = own.complete({name: params[name] for name in params if name not in others})
    return Scenario(setup), declared | others, tuple(others)
