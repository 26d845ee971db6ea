"""How a scenario's world begins, afresh or from a file, whichever driver is to run it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import trio

from ..chart.chart import Chart
from ..engine.engine import Engine
from ..engine.immutable import find_mutable
from ..engine.options import make_options
from ..errors import ScenarioError
from ..machine.randomness import choose_seed
from ..runtime.driver import TrioDriver
from ..runtime.lifetime import running
from ..storage.classes import reachable
from ..storage.errors import reading
from ..storage.files import Document, FilePath, read_save
from ..storage.plain import is_plain
from ..world.driver import Driver
from ..world.saving import KIND
from ..world.sync import SyncDriver, complete
from ..world.world import World
from .scenarios import WORLD_OPTIONS, Scenario, Values, options_of, parameters_of, set_up

DEFAULT_ACTORS_PER_TASK = 1000


class Start(NamedTuple):
    params: dict[str, Any]
    options: dict[str, Any]  # of `open_world`, but for the charts and classes of a save
    first_seed: int  # the one that `setup` had


def plan_start(
    scenario: Scenario, params: Values, resume: FilePath | None, given: Mapping[str, Any]
) -> Start:
    """`given` are options that override the scenario's, unless they are None."""
    if resume is None:
        params, seed = parameters_of(scenario).complete(params), choose_seed(given.get("seed"))
        options, kept = options_of(scenario, params, seed), set[str]()
        if options.get("seed") is None:
            options["seed"] = seed
    else:
        document, named = read_save(resume, KIND), set(params)
        params, seed = read_origin(scenario, resume, document, params)
        # For one with no form as text, the save's own value is better than the default.
        kept = set(document["world"].get("params", ())) - named
        options = options_of(scenario, params, seed)
        options |= {"seed": None, "restore": resume, "migrate": scenario.migrate_save}
    options = {"actors_per_task": DEFAULT_ACTORS_PER_TASK} | options
    options |= {name: value for name, value in given.items() if value is not None}
    options["params"] = {n: v for n, v in world_params(scenario, params).items() if n not in kept}
    options["metadata"] = {**options.get("metadata", {}), **run_metadata(scenario, params)}
    return Start(dict(params), options, seed)


def run_metadata(scenario: Scenario, params: Values) -> dict[str, Any]:
    return {"scenario": scenario.name, "parameters": parameters_of(scenario).as_texts(params)}


def world_params(scenario: Scenario, params: Values) -> dict[str, Any]:
    """Those of a scenario's parameters that hooks get as `me.params`. Lists become tuples."""
    # By way of text, so that 2 for a float is 2.0 here, on the command line and after a resume.
    parameters = parameters_of(scenario)
    texts = parameters.as_texts(params)
    params = {**params, **{name: parameters.parse(name, text) for name, text in texts.items()}}
    frozen = {name: _frozen(value) for name, value in params.items()}
    return {name: value for name, value in frozen.items() if _is_constant(value)}


def _frozen(value: Any) -> Any:
    if type(value) in (list, tuple):
        return tuple(map(_frozen, value))
    return frozenset(value) if type(value) is set else value


def _is_constant(value: object) -> bool:
    return is_plain(value) and find_mutable(value) is None


def read_origin(
    scenario: Scenario, path: FilePath, document: Document, given: Values
) -> tuple[dict[str, Any], int]:
    """The parameters and the seed of the run that made a save or a recording.

    Only parameters that it could not store need be given.
    """
    with reading(os.fspath(path)):
        metadata = dict(document["metadata"])
        texts = metadata.get("parameters", {})
        seed = metadata.get("first_seed", document["world"]["seed"])  # A fork may have a new one.
    parameters = parameters_of(scenario)
    stored = {name: parameters.parse(name, text) for name, text in texts.items()}
    for name, value in given.items():
        if stored.get(name, value) != value:
            raise ScenarioError(
                f"{name} is {value!r}, but the run began with {stored[name]!r}. Leave {name} out."
            )
    return parameters.complete(stored | dict(given)), seed if type(seed) is int else 0


# A file knows charts and classes by name. `setup` may build some, so it runs on a scratch world.


class Found(NamedTuple):
    charts: list[Chart[Any]]
    classes: list[type]


def find_charts(scenario: Scenario, params: Values, options: Values) -> Found:
    driver = SyncDriver(_scratch_engine(scenario, params, options), on_task=lambda _: None)
    driver.name_charts()
    complete(set_up(scenario, World(driver), params))
    return _found_in(driver, scenario)


async def find_charts_on_trio(scenario: Scenario, params: Values, options: Values) -> Found:
    """For a `setup` that may need Trio."""
    driver = TrioDriver(_scratch_engine(scenario, params, options), runs_tasks=False)
    driver.name_charts()
    async with running(driver) as world:
        try:
            await _set_up_without_tasks(scenario, world, driver.engine, params)
        finally:
            driver.abandon()
    return _found_in(driver, scenario)


def _scratch_engine(scenario: Scenario, params: Values, options: Values) -> Engine:
    own = {name: options[name] for name in WORLD_OPTIONS if options.get(name) is not None}
    return Engine(make_options(**own, params=world_params(scenario, params)))


def _found_in(driver: Driver, scenario: Scenario) -> Found:
    actors = [*driver.engine.actors.values(), *driver.engine.departed]
    data_classes = {type(actor.machine.data) for actor in actors}
    roots = [scenario.setup, *driver.charts.values(), *data_classes]
    found = list(reachable(roots))
    latest_last = [*found, *reachable(roots, subclasses=False), *driver.charts.values()]
    charts = {thing.name: thing for thing in latest_last if isinstance(thing, Chart)}
    return Found(list(charts.values()), [thing for thing in found if isinstance(thing, type)])


async def _set_up_without_tasks(
    scenario: Scenario, world: World, engine: Engine, params: Values
) -> None:
    """Gives up on a `setup` that has come to wait for a task, since none is started."""

    async def give_up_when_stuck() -> None:
        progress = None
        while progress != (progress := (engine.inbox.accepted, engine.time.tick)) or not any(
            actor.instance.tasks for actor in engine.actors.values()
        ):
            await trio.sleep(0.1)
        nursery.cancel_scope.cancel()

    failure = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(give_up_when_stuck)
        try:
            await set_up(scenario, world, params)
        except Exception as error:  # held back, or the nursery would wrap it
            failure = error
        nursery.cancel_scope.cancel()
    if failure is not None:
        raise failure
