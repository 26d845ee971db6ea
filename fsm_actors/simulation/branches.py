"""Runs that start from a save or a `Simulation`, perhaps with a new seed or other parameters.

A `Simulation` is saved first, so both take one road: `setup` runs on a scratch world, only to build
the charts, and the actors come from the save.
"""

from __future__ import annotations

import inspect
import keyword
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import ScenarioError
from ..storage.digest import hash_part
from ..storage.files import to_json
from ..world.driver import Driver
from .scenarios import Scenario, Values, options_of, parameters_of
from .starting import Found, Origin, found_in, plan_start, scratch_world

logger = logging.getLogger("fsm_actors")


def origin_in(driver: Driver, scenario: Scenario, params: Values, options: Values) -> Origin:
    with tempfile.TemporaryDirectory() as folder:
        try:
            driver.write(path := Path(folder, "world.json"))
        except TypeError as error:
            error.add_note("run and sweep start from a Simulation's save. Its fork() needs none.")
            raise
        packed, text = Origin.of_file(path).packed, path.read_text("utf-8")
    reloaded = list(driver.engine.successors)
    # Subclasses lead far, even to other programs' objects, and workers need only what is named.
    found = found_in(driver, scenario)
    named = Found(
        [chart for chart in found.charts if chart.name in reloaded or to_json(chart.name) in text],
        [cls for cls in found.classes if f":{to_json(cls.__qualname__)[1:]}" in text],
    )
    return Origin("the Simulation", packed, params, options, named, reloaded)


def only_taking(params: Values) -> Scenario:
    """For a world that came from no scenario: one that spawns nothing, and has its parameters."""
    setup: Any = lambda world, /, **params: None  # noqa: E731
    world, rest = inspect.signature(setup).parameters.values()
    named = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=None)
        for name in params
        if name.isidentifier() and not keyword.iskeyword(name) and name != world.name
    ]
    vars(setup)["__signature__"] = inspect.Signature(
        [world, *named, *[rest] * (len(named) < len(params))]
    )
    return Scenario(setup, name="world")


def check_changes(scenario: Scenario, origin: Origin, settings: Iterable[Values]) -> None:
    """Says so if a changed parameter is one that `setup` makes its actors from."""
    parameters, tried = parameters_of(scenario), dict[str, list[object]]()
    for setting in settings:
        for name, value in setting.items():
            tried.setdefault(name, []).append(value)
    # The two ends of each parameter's values stand for all, and one of them may be no change.
    for name, values in tried.items():
        if all(isinstance(value, int | float) for value in values):
            values.sort(key=float)  # type: ignore[arg-type]
        for value in {id(value): value for value in (values[0], values[-1])}.values():
            rest = {other: each[0] for other, each in tried.items()}
            start = plan_start(scenario, rest | {name: value}, origin, {})
            if name not in start.earlier:
                continue
            before, after = (
                _population(scenario, origin, params, start.first_seed)
                for params in (start.params | {name: start.earlier[name]}, start.params)
            )
            if before is None or after is None or before == after:
                continue
            change = (
                f"{name} is {parameters.fit(name, value)!r:.80}, but the run began with "
                f"{start.earlier[name]!r:.80}"
            )
            if len(before) != len(after):
                raise ScenarioError(
                    f"{change}. It decides how many actors setup spawns, and those come from "
                    f"{origin.place}. Leave {name} out."
                )
            logger.warning(
                "%s. Hooks and metrics get the new value, but the data and states that setup "
                "made from it stay as they are in %s.",
                change,
                origin.place,
            )
            break


def _population(scenario: Scenario, origin: Origin, params: Values, seed: int) -> list[Any] | None:
    """What `setup` spawns, if that can be told."""
    try:
        options = options_of(scenario, params, seed) | dict(origin.options) | {"seed": seed}
        actors = scratch_world(scenario, params, options).engine.actors.values()
    except Exception:  # It may need Trio. If it is at fault, the run itself will say so.
        return None
    return [
        (actor.plan.name, [node.index for node in actor.spawn_state], _hash(actor.machine.data))
        for actor in actors
    ]


def _hash(data: object) -> bytes | None:
    try:
        return hash_part("", {"": data})
    except TypeError:
        return None
