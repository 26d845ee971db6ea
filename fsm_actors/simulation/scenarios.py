"""A scenario: how to fill a world, what to measure in it, and when to stop."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import tokenize
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import attrs

from ..machine.chart import Chart
from ..machine.errors import suggest
from ..runtime.lifetime import running
from ..runtime.options import make_options
from ..runtime.runtime import Runtime
from ..runtime.world import World
from ..storage.classes import reachable
from .parameters import Parameters, ScenarioError

Result = TypeVar("Result")
Values: TypeAlias = Mapping[str, Any]

_WORLD_OPTIONS = ("tick_rate", "wrap", "on_error", "mailbox", "max_lag", "actors_per_task", "seed")


@attrs.frozen(eq=False)
class Scenario:
    """What a scenario file declares, under the same names. In a notebook, make one directly.

    Each function also gets those of `setup`'s parameters that it names.
    """

    setup: Callable[..., object]
    world_options: Values | Callable[..., Values] = attrs.field(factory=dict, kw_only=True)
    world_metrics: Callable[..., Values] | None = attrs.field(default=None, kw_only=True)
    actor_metrics: Callable[..., Values | None] | None = attrs.field(default=None, kw_only=True)
    metrics_every: int = attrs.field(default=1, kw_only=True)
    should_stop: Callable[..., object] | None = attrs.field(default=None, kw_only=True)
    default_ticks: int | None = attrs.field(default=None, kw_only=True)
    name: str = attrs.field(default="scenario", kw_only=True)


ScenarioLike: TypeAlias = (
    Scenario | str | os.PathLike[str] | types.ModuleType | Callable[..., object]
)


def load_scenario(source: ScenarioLike) -> Scenario:
    """The scenario in a Python file or a module, or one made of a bare `setup` function."""
    if isinstance(source, Scenario):
        return source
    if isinstance(source, str | os.PathLike):
        return from_source(Path(source), read_source(Path(source)))
    if isinstance(source, types.ModuleType):
        return _from_module(source, source.__name__.rpartition(".")[2])
    return Scenario(source)


def read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (SyntaxError, UnicodeDecodeError):
        raise ScenarioError(f"{path} is not Python source in UTF-8. Save it as that.") from None


def from_source(path: Path, source: str) -> Scenario:
    return _from_module(run_source(path, source), path.stem)


def run_source(path: Path, source: str) -> types.ModuleType:
    """Runs it afresh each time, so that nothing carries over from one run to the next."""
    module = types.ModuleType(f"scenario_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and type hints look it up there
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)  # as `python file.py` would
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return module


def _from_module(module: types.ModuleType, name: str) -> Scenario:
    if not callable(getattr(module, "setup", None)):
        raise ScenarioError(f"{name} is not a scenario. Define setup(world, ...) in it.")
    declared = {f: vars(module)[f] for f in attrs.fields_dict(Scenario) if f in vars(module)}
    declared["name"] = name
    return Scenario(**declared)


def parameters_of(scenario: Scenario) -> Parameters:
    return Parameters(scenario.name, scenario.setup)


def with_parameters(function: Callable[..., Result], params: Values) -> Callable[..., Result]:
    taken = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    return functools.partial(
        function, **{n: v for n, v in params.items() if takes_all or n in taken}
    )


def options_of(scenario: Scenario, params: Values) -> dict[str, Any]:
    declared = scenario.world_options
    options = dict(with_parameters(declared, params)() if callable(declared) else declared)
    for name in options:
        if name not in _WORLD_OPTIONS:
            raise ScenarioError(
                f"{scenario.name}: world_options has {name!r}. {suggest(name, _WORLD_OPTIONS)}"
            )
    return options


async def set_up(scenario: Scenario, world: World, params: Values) -> None:
    if inspect.isawaitable(result := scenario.setup(world, **params)):
        await result


def stored_parameters(scenario: Scenario, metadata: Values, given: Values) -> dict[str, Any]:
    """Those of the run that made a save or a recording. Only what it could not store is given."""
    parameters = parameters_of(scenario)
    texts = metadata.get("parameters", {})
    stored = {name: parameters.parse(name, text) for name, text in texts.items()}
    for name, value in given.items():
        if stored.get(name, value) != value:
            raise ScenarioError(
                f"{name} is {value!r}, but the run began with {stored[name]!r}. Leave {name} out."
            )
    return parameters.complete(stored | dict(given))


async def find_cast(
    scenario: Scenario, params: Values, seed: int
) -> tuple[list[Chart[Any]], list[type]]:
    """The scenario's charts and classes. `setup` may build some, so it runs on a scratch world."""
    options = options_of(scenario, params)
    options["seed"] = seed
    runtime = Runtime(make_options(**options), paused=True)
    runtime.runs_tasks = False
    async with running(runtime) as world:
        try:
            await set_up(scenario, world, params)
        finally:
            runtime.suspended = True
    data_classes = {type(actor.machine.me.data) for actor in runtime.post.departed}
    found = list(reachable([scenario.setup, *runtime.charts.values(), *data_classes]))
    charts = {thing.name: thing for thing in found if isinstance(thing, Chart)} | runtime.charts
    return list(charts.values()), [thing for thing in found if isinstance(thing, type)]
