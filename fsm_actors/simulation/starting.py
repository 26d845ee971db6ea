"""How a scenario's world begins, afresh or from a file, whichever driver is to run it."""

from __future__ import annotations

import functools
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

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
from ..world.sync import SyncDriver
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import running
from ..world.world import World
from .parameters import differs
from .scenarios import WORLD_OPTIONS, Scenario, Values, options_of, parameters_of, set_up

if TYPE_CHECKING:
    from ..maps import Space

DEFAULT_ACTORS_PER_TASK = 1000
# These cannot change once a world has begun.
FIXED_OPTIONS = ("tick_rate", "wrap", "turns", "exact", "phases", "seed")


class Start(NamedTuple):
    params: dict[str, Any]
    options: dict[str, Any]  # of `open_world`, but for the charts and classes of a save
    first_seed: int  # the one that `setup` had
    changed: Collection[str] = ()  # the parameters that a branch changes
    before: Values = MappingProxyType({})  # all of them, as they were before that


class Live(NamedTuple):
    """What a `Simulation` has that its save has not, and that its scenario may no longer give."""

    params: Values
    found: Found
    reloaded: Collection[str]
    space: Space | None


@attrs.frozen
class Origin:
    """A save to carry on from, in a form that can go to another process."""

    place: str
    packed: bytes
    options: Values = attrs.Factory(dict)  # of the world, that override the scenario's
    live: Live | None = None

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
        start = Start(params, options, seed)
    else:
        start = _plan_branch(scenario, params, origin, given.pop("seed", None))
    options = {"actors_per_task": DEFAULT_ACTORS_PER_TASK, **start.options, **given}
    options["metadata"] = {**options.get("metadata", {}), **run_metadata(scenario, start.params)}
    return start._replace(options=options)


def _plan_branch(scenario: Scenario, given: Values, origin: Origin, seed: int | None) -> Start:
    document, parameters = origin.read(), parameters_of(scenario)
    stored, first_seed = _stored_in(scenario, origin.place, document)
    before = dict(origin.live.params if origin.live else {}) | stored
    params = parameters.complete(before | dict(given))
    if origin.live is None:  # A save does not hold those that have no form as text.
        before = params | stored
        with reading(origin.place):
            held = {*given, *stored, *document["world"].get("params", ())}
            lost = [n for n in document["metadata"].get("unsaved_parameters", ()) if n not in held]
        if lost:
            raise ScenarioError(
                f"The run in {origin.place} was given {' and '.join(lost)}, which a save cannot "
                "hold. Pass the same in params again."
            )
    changed = changes_in(before, params, given)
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
    if origin.live is not None:
        options |= dict.fromkeys(FIXED_OPTIONS) | {"space": origin.live.space}
    options |= {
        "seed": None,
        "restore": origin.place,
        "branch": Branch(document, new_seed, bool(changed)),
        "params": {n: v for n, v in world_params(scenario, params).items() if n not in kept},
    }
    return Start(params, options, first_seed, changed, before)


def changes_in(before: Values, after: Values, names: Iterable[str]) -> dict[str, Any]:
    return {n: after[n] for n in names if n not in before or differs(after[n], before[n])}


def run_metadata(scenario: Scenario, params: Values) -> dict[str, Any]:
    parameters = parameters_of(scenario)
    texts = parameters.as_texts(params)
    metadata: dict[str, Any] = {"scenario": scenario.name, "parameters": texts}
    if unsaved := [n for n in params if n not in texts and not parameters.is_default(n, params[n])]:
        metadata["unsaved_parameters"] = unsaved
    return metadata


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
    stored, _ = _stored_in(scenario, origin.place, origin.read())
    return dict(origin.live.params if origin.live else {}) | stored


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


async def rehearse(
    scenario: Scenario,
    params: Values,
    options: Values,
    on_trio: bool = True,
    on_input: Callable[[Engine], None] = lambda engine: None,
) -> Found:
    """Runs `setup` on a scratch world. Without `on_trio`, this never suspends.

    `on_input` is called while each batch of its input is still pending.
    """
    own = {name: options[name] for name in WORLD_OPTIONS if options.get(name) is not None}
    engine = Engine(make_options(**own, params=world_params(scenario, params)))
    engine.before_round.append(note := functools.partial(on_input, engine))
    driver: Driver
    if on_trio:
        (driver := TrioDriver(engine, runs_tasks=False)).name_charts()
        async with running(driver) as world:
            try:
                await _set_up_without_tasks(scenario, world, engine, params)
                note()
            finally:
                engine.before_round.remove(note)
                driver.abandon()
    else:
        (driver := SyncDriver(engine, on_task=lambda _: None)).name_charts()
        await set_up(scenario, World(driver), params)
        note()
    return found_in(driver, scenario)


def found_in(driver: Driver, scenario: Scenario) -> Found:
    actors = [*driver.engine.actors.values(), *driver.engine.departed]
    data_classes = {type(actor.data) for actor in actors}
    in_use = [*driver.charts.values(), *(plan.chart for plan in driver.engine.plans.values())]
    roots = [scenario.setup, *in_use, *data_classes]
    found = list(reachable(roots))
    latest_last = [*found, *reachable(roots, subclasses=False), *in_use]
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
