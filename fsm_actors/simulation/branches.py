"""Worlds that go on from a save or a `Simulation`, perhaps with a new seed or other parameters.

A parameter reaches a world through `me.params`, and through whatever `setup` and `world_options`
make of it. To learn what that is, both run on scratch worlds, with the old values and the new:

- Charts, the updates of layers and options such as `on_error` are then taken from the new.
- The map, the clock and the number of actors cannot change, so a parameter for those is refused.
- What the actors and layers began with is past. A parameter that goes nowhere else is refused.
"""

from __future__ import annotations

import functools
import inspect
import keyword
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import trio

from ..chart.chart import Chart
from ..engine.engine import Engine
from ..engine.reloading import updates_in
from ..errors import ScenarioError
from ..kernel.outside import Command
from ..values.files import to_json
from ..world.cursor import describe_input
from ..world.driver import Driver
from ..world.sync import complete
from .imprints import CODE, Imprinter, imprint
from .scenarios import Scenario, Values, options_of
from .starting import (
    FIXED_OPTIONS,
    Found,
    Live,
    Origin,
    Start,
    found_in,
    plan_start,
    rehearse,
    world_params,
)

if TYPE_CHECKING:
    from ..maps import Space

_SIMULATION = "the Simulation"
_LAYER_RULES = ("update", "diffuse", "decay")


async def open_options(
    scenario: Scenario, params: Values, origin: Origin | None, given: Values, on_trio: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """All the parameters, and the arguments of `prepare`."""
    start = plan_start(scenario, params, origin, given)
    if origin is None:
        return start.params, start.options
    rules = await _new_rules(scenario, start, origin, on_trio)
    if origin.live is None:
        scratch = start.options | {"seed": start.first_seed}
        found = await rehearse(scenario, start.params, scratch, on_trio)
    elif rules is None:
        found = origin.live.found
    else:
        built = {cls.__qualname__ for cls in rules.found.classes}
        kept = [cls for cls in origin.live.found.classes if cls.__qualname__ not in built]
        found = Found([*origin.live.found.charts, *rules.found.charts], rules.found.classes + kept)
        start.options["space"] = origin.live.space if rules.space is None else rules.space
    charts = {chart.name: chart for chart in (*found.charts, *(given.get("charts") or ()))}
    classes = [*found.classes, *(given.get("classes") or ())]
    return start.params, start.options | {"charts": charts.values(), "classes": classes}


def origin_in(driver: Driver, scenario: Scenario, params: Values, options: Values) -> Origin:
    """A Simulation's world as a save in memory, from which runs can start."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            driver.write(path := Path(folder, "world.json"))
        except TypeError as error:
            error.add_note(
                "run, sweep and pickle start from a Simulation's save. Its fork() needs none, "
                "unless a changed parameter goes into a chart or into world_options."
            )
            raise
        packed, text = Origin.of_file(path).packed, path.read_text("utf-8")
    reloaded = list(driver.engine.successors)
    # The search for classes follows subclasses, even into unrelated code. Workers need only the
    # charts and classes that the save names.
    found = found_in(driver, scenario)
    named = Found(
        [chart for chart in found.charts if chart.name in reloaded or to_json(chart.name) in text],
        [cls for cls in found.classes if f":{to_json(cls.__qualname__)[1:]}" in text],
    )
    live = Live(params, named, reloaded, driver.engine.starting_map())
    return Origin(_SIMULATION, packed, options, live)


def only_taking(params: Values) -> Scenario:
    """A scenario that takes `params` and spawns nothing, for a world that came from none."""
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
    """Tries each parameter's extreme values, so that a sweep is refused before its first run."""
    tried: dict[str, list[object]] = {}
    for setting in settings:
        for name, value in setting.items():
            tried.setdefault(name, []).append(value)
    on_trio = not trio.lowlevel.in_trio_run()
    for name, values in tried.items():
        if all(isinstance(value, int | float) for value in values):
            values.sort(key=float)  # type: ignore[arg-type]
        for value in {id(value): value for value in (values[0], values[-1])}.values():
            rest = {other: each[0] for other, each in tried.items()}
            start = plan_start(scenario, rest | {name: value}, origin, {})
            check = functools.partial(_new_rules, scenario, start, origin, on_trio)
            try:
                trio.run(check) if on_trio else complete(check())
            except Exception as error:
                # If `setup` is at fault, its own run will say so, and the other runs go on.
                if isinstance(error, ScenarioError):
                    raise


async def _new_rules(
    scenario: Scenario, start: Start, origin: Origin, on_trio: bool
) -> Rules | None:
    reloaded = origin.live and origin.live.reloaded
    setups = Setups(scenario, origin.options, start.first_seed, origin.place, reloaded, on_trio)
    return await setups.compare(start.before, start.params, start.changed)


class Rules(NamedTuple):
    """The charts, classes and map that `setup` and `world_options` build from new parameters."""

    found: Found
    space: Space | None


class _Trial(NamedTuple):
    """What `setup` and `world_options` did on a scratch world."""

    options: Values
    found: Found
    spawns: int
    inputs: str  # an imprint of all that `setup` gave the world

    def layers(self, *parts: str) -> str:
        layers = getattr(self.options.get("space"), "layers", {})
        return imprint({name: [getattr(layer, p) for p in parts] for name, layer in layers.items()})


@attrs.frozen
class Setups:
    """Finds what changed parameters would have made differently from the start."""

    scenario: Scenario
    overrides: Values  # of the world's options
    seed: int
    place: str = _SIMULATION
    reloaded: Collection[str] | None = None  # names of charts. None if the origin is a save.
    on_trio: bool = False

    async def compare(self, before: Values, after: Values, names: Collection[str]) -> Rules | None:
        """The new rules, or None if the parameters `names` reach only `me.params` and the metrics.

        Raises `ScenarioError` for a change that cannot take effect.
        """
        if not names:
            return None
        # A parameter that takes effect must not excuse another that does not. So if several
        # together seem to change the beginning, each is tried alone.
        outcome = await self._compare(before, after, names if len(names) == 1 else ())
        if isinstance(outcome, str) and len(names) > 1:
            for name in names:
                outcome = await self._compare(before, {**before, name: after[name]}, [name])
                if isinstance(outcome, str):
                    names = [name]
                    break
            else:
                outcome = await self._compare(before, after, names)
        if not isinstance(outcome, str):
            return outcome
        changes = (
            f"{n} is {after[n]!r:.80}, but the run began with {before.get(n)!r:.80}" for n in names
        )
        raise ScenarioError(
            f"{'; '.join(changes)}. {outcome} Leave {' and '.join(names)} out, or start a new run."
        )

    async def _compare(
        self, before: Values, after: Values, names: Collection[str]
    ) -> Rules | str | None:
        """As `compare`, but returns the reason for a refusal as text.

        A change to the world's beginning is allowed if its rules also use one of `names`.
        """
        scenario = self.scenario
        for name in world_params(scenario, before).keys() - world_params(scenario, after).keys():
            return f"Hooks could not read that as me.params[{name!r}], which must be immutable."
        old = await self._try(before)
        users = [scenario.world_metrics, scenario.actor_metrics, scenario.should_stop]
        read_globals = _reader_of_globals([old.found.charts, users])
        first = read_globals()
        new = await self._try(after)
        second = read_globals()
        if second != first or new.inputs != old.inputs:
            # A third trial tells the parameter's effect from chance, and puts the globals back.
            if (await self._try(before)).inputs != old.inputs:
                return (
                    "What it changes cannot be told, as setup makes other actors each time. "
                    "Draw its chance from world.random."
                )
            for name, third in read_globals().items() if self.reloaded is not None else ():
                if third == first[name] != second[name]:
                    return (
                        f"setup puts it in {name}, which a Simulation shares with its branches. "
                        "Hooks can read me.params instead."
                    )
        if refusal := self._fixed_part(old, new):
            return refusal
        if (refusal := self._past_part(old, new)) and not (names and _rules_use(names, old, new)):
            return refusal
        return self._rules(old, new)

    def _fixed_part(self, old: _Trial, new: _Trial) -> str | None:
        for option in *FIXED_OPTIONS, "space":
            one, other = (trial.options.get(option) for trial in (old, new))
            if getattr(one, "fingerprint", one) != getattr(other, "fingerprint", other):
                return f"It decides the world's {option}, which cannot change."
        if old.spawns != new.spawns:
            return f"It decides how many actors setup spawns, and those come from {self.place}."
        return None

    def _past_part(self, old: _Trial, new: _Trial) -> str | None:
        if old.layers("values") != new.layers("values"):
            return f"It decides the first values of a layer, and those come from {self.place}."
        if old.inputs != new.inputs:
            return (
                "It decides the data, states or events that setup gives the actors, and those "
                f"come from {self.place}. No hook names it in me.params[...]. To change actors, "
                "use `set` on a fork."
            )
        return None

    def _rules(self, old: _Trial, new: _Trial) -> Rules | str | None:
        earlier = {chart.name: chart for chart in old.found.charts}
        built = [chart for chart in new.found.charts if chart is not earlier.get(chart.name)]
        changed = {c.name for c in built if imprint(c) != imprint(earlier.get(c.name))}
        reloaded = self.reloaded or ()
        for name in changed.intersection(reloaded):
            return f"setup builds it into the chart {name!r}, which a reload has replaced."
        space = (
            new.options["space"] if old.layers(*_LAYER_RULES) != new.layers(*_LAYER_RULES) else None
        )
        if not changed:
            others = [{**trial.options, "space": None} for trial in (old, new)]
            return (
                Rules(Found([], []), space) if space is not None or others[0] != others[1] else None
            )
        # Unchanged charts are replaced too, as they may share classes that `setup` defines.
        charts = [chart for chart in built if chart.name not in reloaded]
        return Rules(Found(charts, new.found.classes), space)

    async def _try(self, params: Values) -> _Trial:
        inputs: list[str] = []
        spawns = 0

        def note(engine: Engine) -> None:
            nonlocal spawns
            for item in engine.inbox.pending:
                spawns += item.command is Command.START
                fields = describe_input(item, task_by_place=False)
                inputs.append(imprint((engine.time.tick, fields), by_name=(type,)))

        options = {**options_of(self.scenario, params, self.seed), **self.overrides}
        scratch = options | {"seed": self.seed}
        found = await rehearse(self.scenario, params, scratch, self.on_trio, note)
        return _Trial(options, found, spawns, "".join(inputs))


def _rules_use(names: Collection[str], old: _Trial, new: _Trial) -> bool:
    """Whether a hook names one of these parameters, or a chart or a layer's update has changed."""
    updates = updates_in(new.options.get("space"))
    (imprinter := Imprinter()).take([new.found.charts, updates])
    # Classes count by name, since a default of the data is only another way to begin.
    before, after = (imprint(trial.found.charts, by_name=(type,)) for trial in (old, new))
    return (
        not imprinter.parameters.isdisjoint(names)
        or before != after
        or old.layers(*_LAYER_RULES) != new.layers(*_LAYER_RULES)
    )


def _reader_of_globals(code: object) -> Callable[[], dict[str, str]]:
    """Gives imprints of the variables that `code` uses, which `setup` may assign."""
    (imprinter := Imprinter()).take(code)
    return lambda: {
        label: imprint(namespace.get(name), by_name=(*CODE, Chart))
        for label, (namespace, name) in imprinter.variables.items()
    }
