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

import attrs

from ..errors import ScenarioError
from ..values.digest import hash_part
from ..values.files import to_json
from ..world.driver import Driver
from .scenarios import Scenario, Values, options_of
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
    tried: dict[str, list[object]] = {}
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
            if name in start.earlier:
                before = start.params | {name: start.earlier[name]}
                setups = Setups(scenario, origin.options, start.first_seed)
                if setups.check_actors(name, before, start.params, origin.place):
                    break


@attrs.frozen
class Setups:
    """Finds what a changed parameter would have made differently from the start."""

    scenario: Scenario
    overrides: Values  # of the world's options
    seed: int

    def check_options(self, name: str, before: Values, after: Values) -> None:
        old, new = self._options(before), self._options(after)
        for option in "tick_rate", "wrap", "turns", "space":
            one, other = (getattr(o.get(option), "fingerprint", o.get(option)) for o in (old, new))
            if one != other:
                raise ScenarioError(
                    f"{self._change(name, before, after)}. It decides the world's {option}, which "
                    f"cannot change. Leave {name} out, or start a new Simulation."
                )

    def check_actors(self, name: str, before: Values, after: Values, place: str) -> bool:
        """True if it has warned."""
        old, new = self._population(before), self._population(after)
        if old is None or new is None or old == new:
            return False
        change = self._change(name, before, after)
        if len(old) != len(new):
            raise ScenarioError(
                f"{change}. It decides how many actors setup spawns, and those come from "
                f"{place}. Leave {name} out."
            )
        logger.warning(
            "%s. Hooks and metrics get the new value, but the data and states that setup "
            "made from it stay as they are in %s.",
            change,
            place,
        )
        return True

    def _change(self, name: str, before: Values, after: Values) -> str:
        return f"{name} is {after[name]!r:.80}, but the run began with {before[name]!r:.80}"

    def _options(self, params: Values) -> Values:
        options = options_of(self.scenario, params, self.seed)
        return {**options, **self.overrides, "seed": self.seed}

    def _population(self, params: Values) -> list[Any] | None:
        """What `setup` spawns, if that can be told."""
        try:
            engine = scratch_world(self.scenario, params, self._options(params)).engine
        except Exception:  # It may need Trio. If it is at fault, the run itself will say so.
            return None
        return [
            (a.plan.name, [node.index for node in a.spawn_state], _hash(a.data))
            for a in engine.actors.values()
        ]


def _hash(data: object) -> bytes | None:
    try:
        return hash_part("", {"": data})
    except TypeError:
        return None
