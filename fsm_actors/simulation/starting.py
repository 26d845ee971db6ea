"""How a scenario's world begins, afresh or from a file, whichever driver is to run it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import trio

from ..chart.chart import Chart
from ..engine.collector import collector_paused
from ..engine.engine import Engine
from ..errors import ScenarioError
from ..kernel.options import make_options
from ..kernel.randomness import choose_seed
from ..values.classes import reachable
from ..values.errors import reading
from ..values.files import Document, FilePath, Migrate, parse_save
from ..values.immutable import find_mutable, frozen
from ..values.plain import is_plain
from ..world.driver import Driver
from ..world.opening import Branch
from ..world.saving import KIND
from ..world.sync import SyncDriver, complete
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import running
from ..world.world import World
from .parameters import differs
from .scenarios import WORLD_OPTIONS, Scenario, Values, options_of, parameters_of, set_up

DEFAULT_ACTORS_PER_TASK = 1000


class Start(NamedTuple):
    params: dict[str, Any]
    options: dict[str, Any]  # of `open_world`, but for the charts and classes of a save
    first_seed: int  # the one that `setup` had
    earlier: dict[str, Any]  # what the parameters that a branch changes were before


@attrs.frozen
class Origin:
    """A save to carry on from, in a form that can go to another process."""

    place: str
    packed: bytes
    # What a `Simulation` has that its save has not, and that its scenario may not give.
    params: Values = attrs.Factory(dict)
    options: Values = attrs.Factory(dict)
    found: Found = attrs.Factory(lambda: Found([], []))
    reloaded: Collection[str] = ()

    @classmethod
    def of_file(cls, path: FilePath) -> Origin:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"resume is {path!r}. Pass the path of a save, or a Simulation in place of the "
                "scenario."
            )
        return cls(os.fspath(path), zlib.compress(Path(path).read_bytes(), 1))

    @collector_paused()
    def read(self, migrate: Migrate | None = None) -> Document:
        return parse_save(zlib.decompress(self.packed), self.place, KIND, migrate)

    def add_to(self, found: Found) -> Found:
        """Charts that `setup` has just built come first, as they have the new parameters."""
        own = {chart.name: chart for chart in self.found.charts}
        charts = own | {c.name: c for c in found.charts if c.name not in self.reloaded}
        built = {cls.__qualname__ for cls in found.classes}
        classes = [cls for cls in self.found.classes if cls.__qualname__ not in built]
        return Found(list(charts.values()), [*found.classes, *classes])


def plan_start(
    scenario: Scenario, params: Values, origin: Origin | None, given: Mapping[str, Any]
) -> Start:
    """`given` are options that override the scenario's, unless they are None."""
    given = {name: value for name, value in given.items() if value is not None}
    if origin is None:
        params, seed = parameters_of(scenario).complete(params), choose_seed(given.get("seed"))
        options: dict[str, Any] = options_of(scenario, params, seed)
        options["params"] = world_params(scenario, params)
        if options.get("seed") is None:
            options["seed"] = seed
        start = Start(params, options, seed, {})
    else:
        start = _plan_branch(scenario, params, origin, given.pop("seed", None))
    options = {"actors_per_task": DEFAULT_ACTORS_PER_TASK, **start.options, **given}
    options["metadata"] = {**options.get("metadata", {}), **run_metadata(scenario, start.params)}
    return start._replace(options=options)


def _plan_branch(scenario: Scenario, given: Values, origin: Origin, seed: int | None) -> Start:
    document, parameters = origin.read(), parameters_of(scenario)
    stored, first_seed = _stored_in(scenario, origin.place, document)
    before = dict(origin.params) | stored
    params = parameters.complete(before | dict(given))
    earlier = {n: before[n] for n in given if n in before and differs(params[n], before[n])}
    if scenario.migrate_save is not None:
        document = origin.read(scenario.migrate_save)
    with reading(origin.place):
        world = document["world"]
        if new_seed := seed is not None and choose_seed(seed) != world["seed"]:
            world["seed"] = choose_seed(seed)
            document["metadata"]["first_seed"] = first_seed
        # For one with no form as text, the save's own value is better than the default.
        kept = set(world.get("params", ())) - set(given)
    options = options_of(scenario, params, first_seed) | dict(origin.options)
    options |= {
        "seed": None,
        "restore": origin.place,
        "branch": Branch(document, new_seed, bool(earlier)),
        "params": {n: v for n, v in world_params(scenario, params).items() if n not in kept},
    }
    return Start(params, options, first_seed, earlier)


def run_metadata(scenario: Scenario, params: Values) -> dict[str, Any]:
    return {"scenario": scenario.name, "parameters": parameters_of(scenario).as_texts(params)}


def world_params(scenario: Scenario, params: Values) -> dict[str, Any]:
    """Those of a scenario's parameters that hooks get as `me.params`. They are frozen."""
    # By way of text, so that 2 for a float is 2.0 here, on the command line and after a resume.
    parameters = parameters_of(scenario)
    texts = parameters.as_texts(params)
    params = {**params, **{name: parameters.parse(name, text) for name, text in texts.items()}}
    constants = {name: frozen(value) for name, value in params.items()}
    return {name: value for name, value in constants.items() if _is_constant(value)}


def _is_constant(value: object) -> bool:
    return is_plain(value) and find_mutable(value) is None


def read_origin(
    scenario: Scenario, path: FilePath, document: Document, given: Values
) -> tuple[dict[str, Any], int]:
    """The parameters and the seed of the run that made a save or a recording.

    Only parameters that it could not store need be given.
    """
    stored, seed = _stored_in(scenario, os.fspath(path), document)
    for name, value in given.items():
        if stored.get(name, value) != value:
            raise ScenarioError(
                f"{name} is {value!r}, but the run began with {stored[name]!r}. Leave {name} out."
            )
    return parameters_of(scenario).complete(stored | dict(given)), seed


def stored_params(scenario: Scenario, origin: Origin) -> dict[str, Any]:
    return dict(origin.params) | _stored_in(scenario, origin.place, origin.read())[0]


def _stored_in(scenario: Scenario, place: str, document: Document) -> tuple[dict[str, Any], int]:
    with reading(place):
        metadata = dict(document["metadata"])
        texts = metadata.get("parameters", {})
        seed = metadata.get("first_seed", document["world"]["seed"])  # A fork may have a new one.
    parameters = parameters_of(scenario)
    stored = {name: parameters.parse(name, text) for name, text in texts.items()}
    return stored, seed if type(seed) is int else 0


# A file knows charts and classes by name. `setup` may build some, so it runs on a scratch world.


class Found(NamedTuple):
    charts: list[Chart[Any]]
    classes: list[type]


def find_charts(scenario: Scenario, params: Values, options: Values) -> Found:
    return found_in(scratch_world(scenario, params, options), scenario)


def scratch_world(scenario: Scenario, params: Values, options: Values) -> Driver:
    driver = SyncDriver(_scratch_engine(scenario, params, options), on_task=lambda _: None)
    driver.name_charts()
    complete(set_up(scenario, World(driver), params))
    return driver


async def find_charts_on_trio(scenario: Scenario, params: Values, options: Values) -> Found:
    """For a `setup` that may need Trio."""
    driver = TrioDriver(_scratch_engine(scenario, params, options), runs_tasks=False)
    driver.name_charts()
    async with running(driver) as world:
        try:
            await _set_up_without_tasks(scenario, world, driver.engine, params)
        finally:
            driver.abandon()
    return found_in(driver, scenario)


def _scratch_engine(scenario: Scenario, params: Values, options: Values) -> Engine:
    own = {name: options[name] for name in WORLD_OPTIONS if options.get(name) is not None}
    return Engine(make_options(**own, params=world_params(scenario, params)))


def found_in(driver: Driver, scenario: Scenario) -> Found:
    actors = [*driver.engine.actors.values(), *driver.engine.departed]
    data_classes = {type(actor.data) for actor in actors}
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
            actor.tasks for actor in engine.actors.values()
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
