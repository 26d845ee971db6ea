"""A scenario: how to fill a world, what to measure in it, and when to stop."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import tokenize
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import attrs

from ..chart.annotations import signature_of
from ..engine.collector import collector_paused
from ..errors import ScenarioError, refuse_coroutine, suggest
from ..values.files import Migrate
from ..world.world import World
from .parameters import Parameters

Result = TypeVar("Result")
Values: TypeAlias = Mapping[str, Any]

WORLD_OPTIONS = (
    "tick_rate",
    "wrap",
    "on_error",
    "mailbox",
    "max_lag",
    "actors_per_task",
    "seed",
    "space",
    "turns",
    "exact",
    "phases",
)

_CHART_FILES = (".csv", ".tsv", ".xlsx", ".yaml", ".yml", ".json", ".toml", ".scxml", ".xml")

_loading = threading.RLock()
_siblings: list[str] = []  # the modules that the latest file imported from its own folder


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
    migrate_save: Migrate | None = attrs.field(default=None, kw_only=True)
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
    if not callable(source):
        raise TypeError(f"{source!r:.80} is not a scenario. Pass a path, a module or its setup.")
    return Scenario(source)


def read_source(path: Path) -> str:
    if path.suffix.lower() in _CHART_FILES:
        raise ScenarioError(
            f"{path} is not a scenario, which is a Python file with setup(world, ...). "
            "To try a chart file, use `fsm-actors play`. To go on from a save, pass it as resume."
        )
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (SyntaxError, UnicodeDecodeError):
        raise ScenarioError(f"{path} is not Python source in UTF-8. Save it as that.") from None


def from_source(path: Path, source: str) -> Scenario:
    return _from_module(run_source(path, source), path.stem)


def module_name(path: str | os.PathLike[str]) -> str:
    return f"scenario_{Path(path).stem}"


def run_source(path: Path, source: str) -> types.ModuleType:
    """Runs it afresh, with the modules beside it, so that nothing carries over between runs."""
    module = types.ModuleType(module_name(path))
    module.__file__ = str(path)
    folder = path.resolve().parent
    with _loading:
        for name in _siblings:
            sys.modules.pop(name, None)
        sys.modules[module.__name__] = module  # dataclasses and type hints look it up there
        sys.path[:] = [str(folder), *(p for p in sys.path if p != str(folder))]  # as for a script
        before = set(sys.modules)
        try:
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        finally:
            _siblings[:] = [name for name in set(sys.modules) - before if _lies_in(folder, name)]
    return module


def own_modules(scenario: Scenario) -> list[str]:
    """The name of the module that defines `setup`, and unless it is installed, those beside it."""
    name, folder = home_of(scenario)
    return [name, *modules_in(folder)]


def home_of(scenario: Scenario) -> tuple[str, Path | None]:
    """The module that defines `setup`, and unless it is installed, its folder."""
    setup = scenario.setup
    while isinstance(setup, functools.partial):
        setup = setup.func
    name = getattr(setup, "__module__", "__main__")
    # A notebook has no file, and imports from the working folder.
    folder = Path(getattr(sys.modules.get(name), "__file__", None) or "notebook").resolve().parent
    return name, None if {"site-packages", "dist-packages"} & {*folder.parts} else folder


def modules_in(folder: Path | None) -> list[str]:
    return [name for name in sys.modules.copy() if folder and _lies_in(folder, name)]


def _lies_in(folder: Path, name: str) -> bool:
    top = name.partition(".")[0]
    text = getattr(sys.modules.get(name), "__file__", None) or ""
    if not os.path.normcase(text).startswith(os.path.normcase(folder)):
        return False  # quickly, as a sweep asks about every module after every run
    file = Path(text)
    beside = file == folder / f"{top}.py" or file.is_relative_to(folder / top)
    return beside and file.suffix == ".py" and top != __name__.partition(".")[0]


def _from_module(module: types.ModuleType, name: str) -> Scenario:
    if not callable(getattr(module, "setup", None)):
        raise ScenarioError(f"{name} is not a scenario. Define setup(world, ...) in it.")
    declared = {f: vars(module)[f] for f in attrs.fields_dict(Scenario) if f in vars(module)}
    declared["name"] = name
    return Scenario(**declared)


def parameters_of(scenario: Scenario) -> Parameters:
    return Parameters(scenario.name, scenario.setup)


def with_parameters(function: Callable[..., Result], params: Values) -> Callable[..., Result]:
    taken = signature_of(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    return functools.partial(
        function, **{n: v for n, v in params.items() if takes_all or n in taken}
    )


def stop_condition(scenario: Scenario, params: Values) -> Callable[[World], bool] | None:
    if scenario.should_stop is None:
        return None
    ask = with_parameters(scenario.should_stop, params)

    def holds(world: World) -> bool:
        refuse_coroutine(answer := ask(world), "should_stop", "Make it a plain function.")
        return bool(answer)

    return holds


def options_of(scenario: Scenario, params: Values, seed: int) -> dict[str, Any]:
    """`world_options` gets `seed` too if it asks for it, so that a map can be drawn from it."""
    declared = scenario.world_options
    if callable(declared):
        asked = signature_of(declared).parameters.get("seed")
        if asked is not None and asked.default is asked.empty:
            params = {"seed": seed, **params}
        declared = with_parameters(declared, params)()
    options = dict(declared)
    for name in options:
        if name not in WORLD_OPTIONS:
            raise ScenarioError(
                f"{scenario.name}: world_options has {name!r}. {suggest(name, WORLD_OPTIONS)}"
            )
    return options


async def set_up(scenario: Scenario, world: World, params: Values) -> None:
    with collector_paused():  # An async one only begins later, as it may run for long.
        result = scenario.setup(world, **params)
    if inspect.isawaitable(result):
        await result
