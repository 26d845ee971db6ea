"""Searches for a sequence of events and waits that breaks an invariant.

Random sequences alone rarely get six steps right. So a breadth-first pass first collects one short
sequence for each new fact about the machine, and Hypothesis then extends those at random.
"""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ..chart.chart import Chart, definition_of, freeze
from ..chart.events import check_event
from ..engine.state_machine import StateMachine
from ..errors import check_count, check_number
from ..extras import import_extra
from ..kernel.options import check_params
from ..kernel.typos import no_row_takes, takes
from .pasteable import write_test
from .trials import Invariant, Subject, Trial, Wait, WaitForChange, WaitForLast

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Data = TypeVar("Data")

_COST_PER_EXAMPLE = 3000  # the breadth-first pass's budget, in ticks
_SEEDS_PER_DRAW = 64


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
    subject = Subject(chart, data, Invariant(invariant), tick_rate, check_params(params))

    kinds = [events] if isinstance(events, str) else list(events)
    samples: list[object] = []
    for kind in kinds:
        if isinstance(kind, st.SearchStrategy):
            _for_examples(kind, samples.append, 4, seed)
        else:
            check_event(kind)
            # A misspelt event would only make the search pass.
            if not takes(plan := freeze(chart), kind):
                raise ValueError(no_row_takes(plan, kind))
            samples.append(kind)
    for event in samples:
        check_event(event)

    moves = [*samples, WaitForChange(), Wait(1)]
    if any(row.rate or row.every for row in definition_of(chart).rows):
        moves.append(WaitForLast())
    found, frontier = _breadth_first(subject, moves, seed, max_examples * _COST_PER_EXAMPLE)
    if found is None:
        choices = [kind if isinstance(kind, st.SearchStrategy) else st.just(kind) for kind in kinds]
        waits = st.builds(Wait, st.integers(1, round(5 * tick_rate) + 1))
        tails = st.lists(st.one_of(*choices, st.just(WaitForChange()), waits), max_size=50)
        found = _at_random(subject, frontier, tails, max_examples, seed)
    if found is not None:
        shortest = _shorten(found, moves)
        caller = inspect.currentframe()
        raise AssertionError(write_test(shortest, caller and caller.f_back)) from shortest.error


def _breadth_first(
    subject: Subject, moves: list[object], seed: int, budget: int
) -> tuple[Trial | None, list[tuple[int, list[object]]]]:
    """The first failure, if any, and a sequence for each set of states that was reached."""
    queue = deque([(seed, list[object]())])
    seen: set[Hashable] = set()
    frontier: dict[object, tuple[int, list[object]]] = {}
    while queue and budget > 0:
        trial_seed, sequence = queue.popleft()
        trial = Trial(subject, trial_seed, sequence)
        budget -= trial.cost
        if trial.failed:
            return trial, []
        frontier.setdefault(trial.machine.active, (trial_seed, sequence))
        if trial.drew_in is not None and trial.drew_in not in seen:
            seen.add(trial.drew_in)
            queue.extend((trial_seed + other, sequence) for other in range(1, _SEEDS_PER_DRAW))
        if trial.machine.alive and not (facts := trial.features()) <= seen:
            seen |= facts
            queue.extend((trial_seed, [*sequence, move]) for move in moves)
    return None, list(frontier.values())


def _at_random(
    subject: Subject,
    frontier: list[tuple[int, list[object]]],
    tails: SearchStrategy[list[object]],
    max_examples: int,
    seed: int,
) -> Trial | None:
    from hypothesis import strategies as st

    failures: list[Trial] = []

    def attempt(example: tuple[tuple[int, list[object]], int, list[object]]) -> None:
        (trial_seed, head), reseed, tail = example
        trial = Trial(subject, trial_seed + reseed, [*head, *tail])
        if trial.failed:
            failures.append(trial)
            raise _Found

    examples = st.tuples(st.sampled_from(frontier), st.just(0) | st.integers(0, 999), tails)
    try:
        _for_examples(examples, attempt, max_examples, seed)
    except _Found:
        return failures[-1]  # Hypothesis ends on the smallest
    return None


class _Found(Exception):
    pass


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


def _shorten(trial: Trial, moves: list[object]) -> Trial:
    """A failure from which no run of moves can be cut, and no two replaced by one."""
    while True:
        attempts = (Trial(trial.subject, trial.seed, s) for s in _shorter(trial.moves, moves))
        better = next((attempt for attempt in attempts if attempt.failed), None)
        if better is None:
            return trial
        trial = better


def _shorter(sequence: Sequence[object], moves: list[object]) -> Iterator[list[object]]:
    size = len(sequence)
    for length in sorted({size, size // 2, size // 4, 3, 2, 1} - {0}, reverse=True):
        for start in range(size - length + 1):
            yield [*sequence[:start], *sequence[start + length :]]
    for start in range(size - 1):
        pair = sequence[start : start + 2]
        merged = [Wait(sum(move.ticks for move in pair if isinstance(move, Wait)) or 1)]
        for move in merged + moves:
            yield [*sequence[:start], move, *sequence[start + 2 :]]
