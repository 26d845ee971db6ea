"""`explore` and `explore_world`: the arguments, one search (`search.py`), and the report."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ..chart.chart import Chart, freeze
from ..chart.events import check_event, is_event_class, matches
from ..engine.state_machine import StateMachine
from ..errors import NeedsWorld, check_count, check_number
from ..extras import import_extra
from ..kernel.mail import check_mail
from ..kernel.options import check_params
from ..kernel.randomness import choose_seed
from ..kernel.typos import no_row_takes, takes
from ..logs import silenced
from ..simulation.runs import check_writable
from ..simulation.scenarios import ScenarioLike, Values
from ..simulation.simulation import Simulation
from ..values.files import FilePath
from ..world.ref import actor_of
from ..world.world import World
from .pasteable import Writer
from .search import Events, Reach, search
from .stories import (
    Failure,
    Invariant,
    MachinePlay,
    Play,
    Send,
    Stage,
    Step,
    Story,
    Wait,
    WorldPlay,
    failure_of,
    shorten,
)
from .worlds import failing_on_typos, with_hook_params

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Data = TypeVar("Data")
Offer: TypeAlias = Iterable[object] | Callable[[World], Iterable[object]]

# In the units of `Stage.spent`:
_LEAST_BUDGET = 20_000  # enough for all the seeds of one draw
_BUDGET_PER_EXAMPLE = 1500
_BUDGET_PER_EFFORT = 1_300_000

_MACHINE_REACH = Reach(seeds_per_draw=64, seeds_per_contest=64, values_by_events=1000)
_WORLD_REACH = Reach(seeds_per_draw=48, seeds_per_contest=8, values_by_events=32)


def explore(
    chart: Chart[Data],
    events: Iterable[object] = (),
    *,
    invariant: Callable[[StateMachine[Data]], object],
    data: Data | None = None,
    params: Mapping[str, Any] | None = None,
    tick_rate: float = 60,
    max_examples: int = 200,
    seed: int = 0,
) -> None:
    """Raise `AssertionError`, with a test to paste, if some input breaks `invariant` or a hook.

    `events` holds events, or Hypothesis strategies for them. `invariant(machine)` is asked after
    the start, each event and each tick; it fails by raising, or by returning something false.
    Hooks read `params` as `me.params`. The effort grows with `max_examples`, and the same `seed`
    gives the same search.
    """
    __tracebackhide__ = True
    import_extra("hypothesis", "testing", "explore")
    from hypothesis import strategies as st

    check_count(max_examples, "max_examples", least=1)
    tick_rate = check_number(tick_rate, "tick_rate", positive=True)
    params = check_params(params)

    def open_machine(stage: Stage, seed: int) -> Play:
        machine = StateMachine(chart, copy.deepcopy(data), seed=seed, params=params)
        return MachinePlay(stage, machine, tick_rate)

    stage = Stage(open_machine, Invariant(invariant))
    samples: list[object] = []
    choices = []
    for kind in [events] if isinstance(events, str) else events:
        if isinstance(kind, st.SearchStrategy):
            _for_examples(kind, samples.append, 4, seed)
        else:
            check_event(kind)
            # A misspelt event would only make the search pass.
            if not takes(plan := freeze(chart), kind):
                raise ValueError(no_row_takes(plan, kind))
            samples.append(kind)
            kind = st.just(kind)
        choices.append(kind.map(functools.partial(Send, chart.name)))
    for event in samples:
        check_event(event)

    def extend(example: tuple[Story, int, list[Step]]) -> None:
        story, reseed, tail = example
        play = stage.begin(story.seed + reseed)
        play.start()
        play.tell([*story.steps, *tail])

    try:
        budget = _LEAST_BUDGET + max_examples * _BUDGET_PER_EXAMPLE
        stories = search(stage, {chart.name: lambda _: samples}, seed, budget, _MACHINE_REACH)
        # Long random tails reach what short stories do not, and try the strategies' other values.
        waits = st.builds(Wait, st.integers(1, round(5 * tick_rate) + 1))
        tails = st.lists(st.one_of(*choices, waits), max_size=50)
        examples = st.tuples(
            st.sampled_from(stories or [Story(seed)]), st.just(0) | st.integers(0, 999), tails
        )
        _for_examples(examples, extend, max_examples, seed)
        return
    except Failure as found:
        failure = shorten(stage, found, [Send(chart.name, event) for event in samples])
    if isinstance(failure.error, NeedsWorld):
        failure.error.add_note("explore runs a machine alone. Use explore_world, or paused_world.")
        raise failure.error
    writer = Writer(inspect.currentframe(), stage.invariant, "machine")
    message = writer.machine_test(failure, chart, data, params, tick_rate)
    raise AssertionError(message) from failure.error


def _for_examples(
    strategy: SearchStrategy[Any], use: Callable[[Any], None], count: int, seed: int
) -> None:
    import hypothesis

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def run(example: object) -> None:
        use(example)

    run()


def explore_world(
    scenario: ScenarioLike,
    events: Mapping[str, Offer],
    *,
    invariant: Callable[[World], object],
    params: Values | None = None,
    effort: float = 1,
    seed: int = 0,
    record: FilePath | None = None,
    **world_options: Any,
) -> None:
    """Raise `AssertionError`, with a test to paste, if some input breaks `invariant` or a hook.

    `events` lists what each named actor may be sent. A function of the world, in the list or in its
    place, gives further events that depend on it. `invariant(world)` is asked after the start, each
    event and each tick. The time taken grows with `effort`, and the same `seed` gives the same
    search. A failure is written to `record`, for `fsm-actors replay`.
    """
    __tracebackhide__ = True
    budget = check_number(effort, "effort", positive=True) * _BUDGET_PER_EFFORT
    seed = choose_seed(seed)
    if record is not None:
        check_writable(Path(record))
    loaded, params, for_hooks = with_hook_params(scenario, params)

    def simulate(seed: int, **more: Any) -> Simulation:
        try:
            return Simulation(loaded, params, **{"seed": seed, "every": 0, **world_options, **more})
        except Exception as error:
            error.add_note(f"Raised while the world was set up with seed {seed}.")
            raise

    def open_play(stage: Stage, seed: int) -> Play:
        return WorldPlay(stage, Story(seed), simulate(seed))

    stage = Stage(open_play, Invariant(invariant))
    offered = _read_events(events, simulate(seed).world)
    # A crash that the world survives would be logged for each of thousands of stories.
    with silenced("fsm_actors"):
        try:
            with failing_on_typos():
                search(stage, offered, seed, budget, _WORLD_REACH)
            return
        except Failure as found:
            failure = shorten(stage, found)
        # Once more from the start and with no fork, as the pasted test will run.
        simulation = simulate(seed := failure.story.seed, record=record)
        again = failure_of(WorldPlay(stage, Story(seed), simulation), failure.story.steps)
        with contextlib.suppress(Exception):  # An exit hook may raise because of the same bug.
            simulation.close()

    writer = Writer(inspect.currentframe(), stage.invariant, "world", "simulation")
    failure = again or failure
    message = writer.world_test(failure, scenario, loaded.name, params, for_hooks, world_options)
    if again is None:
        message += (
            "\n\nIt did not fail when it was run again from the start. Some hook, or the "
            "invariant, depends on more than the world; try check_determinism."
        )
    elif record is not None:
        message += f"\n\nTo watch it: fsm-actors replay SCENARIO {os.fspath(record)} --inspect"
    raise AssertionError(message) from failure.error


def _read_events(events: Mapping[str, Offer], start: World) -> Events:
    if not isinstance(events, Mapping):
        raise TypeError(f"events is {events!r}. Pass a dict from actors' names to lists of events.")
    offered = {}
    for name, given in events.items():
        # A misspelt name or event would only make the search pass.
        plan = actor_of(start[name]).plan
        offers = [given] if callable(given) or _is_event(given) else list(given)
        offered[name] = functools.partial(_checked_events, offers)
        for event in offered[name](start):
            if not any(matches(row.on, event) for node in plan.nodes for row in node.rows):
                raise ValueError(
                    f"events has {event!r} for {name!r}, but no row of chart {plan.name!r} takes "
                    "it. Mend its name, or leave it out."
                )
    return offered


def _checked_events(offers: Sequence[object], world: World) -> list[object]:
    events = [event for offer in offers for event in _events_of(offer, world)]
    for event in events:
        check_event(event)
        check_mail(event)
    return events


def _events_of(offer: Any, world: World) -> Iterable[object]:
    if not callable(offer) or isinstance(offer, type) or _is_event(offer):
        return [offer]
    found = offer(world)
    if not isinstance(found, Iterable) or _is_event(found):
        raise TypeError(
            f"{offer!r} returned {found!r}. Return a list of events, which may be empty."
        )
    return found


def _is_event(value: object) -> bool:
    cls: type = type(value)
    return is_event_class(cls)
