"""`explore_world`. The search itself is in `world_search.py`."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ..chart.events import check_event, is_event_class, matches
from ..errors import check_number
from ..kernel.mail import check_mail
from ..kernel.randomness import choose_seed
from ..logs import silenced
from ..simulation.runs import check_writable
from ..simulation.scenarios import ScenarioLike, Values
from ..values.files import FilePath
from ..world.ref import actor_of
from ..world.world import World
from .moments import ClockReaders
from .pasteable import write_world_test
from .stories import Failure, Stage, retell, shorten, with_hook_params
from .strictness import failing_on_typos
from .trials import Invariant
from .world_search import Events, Search

Offer: TypeAlias = Iterable[object] | Callable[[World], Iterable[object]]

_BUDGET = 1_300_000  # for an effort of 1, in the units of `Stage.spent`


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
    budget = check_number(effort, "effort", positive=True) * _BUDGET
    seed = choose_seed(seed)
    if record is not None:
        check_writable(Path(record))
    loaded, params, for_hooks = with_hook_params(scenario, params)
    stage = Stage(loaded, params, world_options, Invariant(invariant), for_hooks)
    offered = _read_events(events, stage.open(seed).world)
    readers = ClockReaders()
    # A crash that the world survives would be logged for each of thousands of stories.
    with silenced("fsm_actors"):
        try:
            with readers.listening(), failing_on_typos():
                while not Search(stage, offered, readers).run(seed, budget):
                    pass
            return
        except Failure as found:
            failure = shorten(stage, found)
        again = retell(stage, failure.story, record=record)

    caller = inspect.currentframe()
    message = write_world_test(stage, scenario, again or failure, caller and caller.f_back)
    if again is None:
        message += (
            "\n\nIt did not fail when it was run again from the start. Some hook, or the "
            "invariant, depends on more than the world; try check_determinism."
        )
    elif record is not None:
        message += f"\n\nTo watch it: fsm-actors replay SCENARIO {os.fspath(record)} --inspect"
    raise AssertionError(message) from (again or failure).error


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
