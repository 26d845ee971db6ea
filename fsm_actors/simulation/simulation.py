"""`Simulation`: a world that is stepped from plain code, and can be forked."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import attrs

from ..asyncio import World as AsyncioWorld
from ..chart.events import Key
from ..chart.ids import ActorId
from ..engine.forking import fork
from ..errors import ScenarioError, check_count, suggest
from ..extras import import_extra
from ..kernel.options import check_params
from ..kernel.records import Record, in_turn
from ..values.copier import Copier
from ..values.files import FilePath, Migrate
from ..world.driver import Driver
from ..world.opening import prepare
from ..world.ref import ActorRef, actor_of
from ..world.sync import SyncDriver, complete
from ..world.trio.lifetime import open_world
from ..world.world import World, driver_of
from .branches import Setups, check_changes, only_taking, origin_in
from .metrics import Meter
from .notebooks import in_notebook, notebook_progress
from .parameters import differs
from .plots import as_bytes, plot_over_time
from .portraits import Portrait
from .sampling import Sampler
from .scenarios import (
    WORLD_OPTIONS,
    Scenario,
    ScenarioLike,
    Values,
    load_scenario,
    parameters_of,
    set_up,
)
from .scenes import Scene, take_scene
from .starting import (
    DEFAULT_ACTORS_PER_TASK,
    Origin,
    find_charts,
    plan_start,
    run_metadata,
    world_params,
)
from .tables import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..chart.chart import Chart
    from ..engine.reloading import ReloadReport
    from ..kernel.actor import Actor

# A Simulation has no clock, and takes these from its own arguments or from the scenario.
_NOT_OPTIONS = ("paused", "restore", "params")
_OPTIONS = [name for name in inspect.signature(open_world).parameters if name not in _NOT_OPTIONS]


class Simulation:
    """A scenario's world, which stays open between calls and ticks only in `step`.

    It needs no event loop, and works inside one. It reaches the same digests as `run`. A row of
    metrics is taken `every` ticks, by default as the scenario says; with 0, none is kept.
    `resume` carries on from a save, or with another `seed` or `params`, branches off it.
    `world_options` are those of `open_world`. In a notebook it shows itself as a picture.

    Under `on_error="raise"`, a hook's error closes the world and comes out of the call that ran it.
    """

    _last_scene: Scene | None = None  # once closed, from before the actors stopped

    def __init__(
        self,
        scenario: ScenarioLike,
        params: Values | None = None,
        *,
        seed: int | None = None,
        resume: FilePath | None = None,
        every: int | None = None,
        **world_options: Any,
    ) -> None:
        loaded = load_scenario(scenario)
        names = set(parameters_of(loaded))
        for name in world_options.keys() - _OPTIONS:
            hint = "Use resume." if name == "restore" else suggest(name, _OPTIONS)
            hint = f"Pass params={{{name!r}: ...}}." if name in names else hint
            raise TypeError(f"A Simulation has no option {name!r}. {hint}")
        origin = None if resume is None else Origin.of_file(resume)
        overrides = {n: world_options[n] for n in WORLD_OPTIONS if world_options.get(n) is not None}
        # A parameter named for an option, as `turns` often is, must not tell hooks otherwise.
        named = names & overrides.keys() & {"turns", "tick_rate"}
        given = {name: overrides[name] for name in named} | dict(params or {})
        params, options, first_seed, earlier = plan_start(
            loaded, given, origin, world_options | {"seed": seed}
        )
        if origin is not None:
            if earlier:
                check_changes(loaded, attrs.evolve(origin, options=overrides), [given])
            found = find_charts(loaded, params, options | {"seed": first_seed})
            own = {chart.name: chart for chart in options.get("charts", ())}
            options["charts"] = ({chart.name: chart for chart in found.charts} | own).values()
            options["classes"] = [*found.classes, *options.get("classes", ())]
        every = check_count(loaded.metrics_every if every is None else every, "every", least=0)
        meter = Meter(loaded, params)
        options["observer"] = in_turn(_counter(meter, every), options.get("observer"))
        if "actors_per_task" not in world_options:  # With no tasks, small batches only cost time.
            options["actors_per_task"] = DEFAULT_ACTORS_PER_TASK
        driver = prepare(SyncDriver, **options)
        self._attach(driver, Sampler(meter, every or None, of_actors=False), overrides)
        try:
            if resume is None:
                complete(set_up(loaded, self._world, params))
            self.step(0)
        except BaseException:
            driver.close()
            raise

    def __repr__(self) -> str:
        engine = self._driver.engine
        size = "closed" if engine.closing else f"{len(engine.actors)} actors"
        return f"<Simulation {self._meter.scenario.name!r}: {size} at tick {engine.time.tick}>"

    def _repr_png_(self) -> bytes | None:
        if self._driver.engine.closing or importlib.util.find_spec("matplotlib") is None:
            return None
        self._settle("Showing a Simulation")
        return as_bytes(self._portrait.draw(self._world, self._title()), "png")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        lines = [repr(self)]
        if not self._driver.engine.closing and len(printer.stack) == 1:  # not inside a list
            self._settle("Showing a Simulation")
            counts = self._portrait.count(self._world)
            lines = [repr(self), *(f"{count:>9,}  {group}" for group, count in counts.items())]
            try:
                import_extra("matplotlib", "simulation", "A picture")
            except ImportError as error:
                lines.append(str(error))
        printer.text("\n".join(lines))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self.fork()

    def __copy__(self) -> Self:
        return self.fork()

    @property
    def world(self) -> World:
        """The world that `setup` and the metrics are given. The next call handles its input."""
        return self._world

    # Moving on.

    def step(self, ticks: int = 1) -> None:
        """Run that many ticks. It does not ask the scenario's `should_stop`."""
        driver, world = self._settle("Simulation.step"), self._world
        goal = world.tick + check_count(ticks, "ticks", least=0)
        self._sampler.sample(world)
        progress = _showing_progress(driver, goal) if ticks > 1 and in_notebook() else _QUIETLY
        with progress, driver.uninterrupted():  # so that no row is missed either
            while (left := goal - world.tick) > 0:
                driver.step_now(int(min(left, self._sampler.gap(world))))
                self._sampler.sample(world)

    def send(self, who: ActorRef[Any] | ActorId | str, event: object) -> None:
        """Have that actor handle an immutable event now. No time passes."""
        driver = self._driver
        driver.send_now(driver.checked_input(self._find(who, "Simulation.send"), event))

    def ask(self, who: ActorRef[Any] | ActorId | str, event: object) -> Any:
        """Like `send`, and return what `me.reply` is given. Raises `NoReply` if nothing is."""
        actor = self._find(who, "Simulation.ask")
        self._driver.checked_input(actor, event)
        return self._driver.ask_now(actor, event)

    def set(self, who: ActorRef[Any] | ActorId | str, /, **fields: Any) -> None:
        """Assign fields of that actor's data now, as `ref.set` does."""
        actor = self._find(who, "Simulation.set")
        self._driver.ask_now(actor, self._driver.checked_assignment(actor, fields))

    def reload(
        self, charts: Iterable[Chart[Any]], *, migrate: Migrate | None = None, dry_run: bool = False
    ) -> ReloadReport:
        """Give all actors the chart of the same name from `charts`, as `world.reload` does."""
        with self._driver.uninterrupted():
            return self._driver.reload(charts, migrate, dry_run)

    def close(self) -> None:
        """Handle the accepted input and run the exit hooks. May be repeated."""
        driver = self._driver
        if not driver.engine.closing:
            self._settle("Simulation.close")
            try:
                self._sampler.sample(self._world, last=True)
                self._last_scene = take_scene(self._world)
            finally:
                driver.close()

    # Looking on.

    def digest(self) -> str:
        """A hash of all that decides the world's future."""
        return self._settle("Simulation.digest").digest()

    def save(self, path: FilePath) -> None:
        """Write the world to `path` atomically, for `resume` here or in `run`."""
        self._settle("Simulation.save").write(path)

    @property
    def rows(self) -> list[Row]:
        """The metrics, as `run` gives them: for the first tick, every `every`, and this one."""
        if self._driver.engine.closing:
            return self._meter.filled(self._sampler.rows)
        self._settle("Simulation.rows")
        return self._meter.filled(self._sampler.rows_until_now(self._world))

    def actor_table(self, tag: Key | None = None) -> list[Row]:
        """A row for each actor as it is now, with its data's fields and its `actor_metrics`."""
        self._settle("Simulation.actor_table")
        return self._meter.actor_table(self._world, tag)

    def plot(self, path: FilePath | None = None) -> Figure:
        """The metrics that change, over time, and the map as it is now, if there is one."""
        rows, scene = self.rows, self._last_scene or take_scene(self._world)
        colors = scene and self._portrait.colors(self._world)
        return plot_over_time(
            self._title(), rows, self._meter.panels(), scene, path, colors or None
        )

    def _title(self) -> str:
        return f"{self._meter.scenario.name}, seed {self._world.seed}"

    # Forks.

    def fork(self, *, seed: int | None = None, params: Values | None = None) -> Self:
        """An independent copy, with the rows so far and, given no arguments, the same future.

        `seed` gives every actor a new generator. `params` replaces those that it names, for
        `me.params`, rates and the metrics. One that decides the map, the world's options or how
        many actors `setup` spawns cannot change. A fork has no observer, and is not recorded.
        """
        origin = self._settle("Simulation.fork")
        changed = self._check_changes(params or {})
        meter = self._meter.copy(self._meter.params | changed)
        constants = {**self._world.params, **self._as_constants(changed)}
        counter = _counter(meter, self._sampler.every)
        is_new = any(differs(value, self._meter.params.get(n)) for n, value in changed.items())
        driver = _fork(origin, seed, constants, counter, params_changed=is_new)
        if changed and meter.scenario is not _NO_SCENARIO:
            driver.metadata.update(run_metadata(meter.scenario, meter.params))
        twin = self._of(driver, self._sampler.copy(meter), self._overrides, self._portrait)
        twin._changeable = self._changeable  # noqa: SLF001
        return twin

    @classmethod
    def from_world(cls, world: World | AsyncioWorld) -> Self:
        """A fork of a live world, on Trio or asyncio, which carries on as it would have.

        A tick that is under way is finished first, and the accepted input handled. Tasks that are
        running stay behind, and in the fork each arrives as `TaskFailed`.
        """
        if not isinstance(world, World | AsyncioWorld):
            raise TypeError(f"world is {world!r}. Pass what open_world gave.")
        origin = driver_of(world)
        origin.check_can_move_on("Simulation.from_world")
        origin.settle_now()
        meter = Meter(_NO_SCENARIO, world.params)
        driver = _fork(origin, None, world.params, meter.transitions)
        overrides = {"space": origin.engine.options.space}
        return cls._of(driver, Sampler(meter, 1, of_actors=False), overrides)

    @classmethod
    def _of(cls, *parts: Any) -> Self:
        simulation = cls.__new__(cls)
        simulation._attach(*parts)  # noqa: SLF001
        simulation.step(0)
        return simulation

    def _attach(
        self,
        driver: SyncDriver,
        sampler: Sampler,
        overrides: Values,
        portrait: Portrait | None = None,
    ) -> None:
        """`overrides` are the world's options that did not come from the scenario."""
        self._driver = driver
        self._overrides = overrides
        self._changeable: set[str] = set()  # parameters that a fork was allowed to change
        self._portrait = portrait or Portrait()  # A fork shares it, and so has the same colors.
        self._world = World(driver)
        self._sampler = sampler
        self._meter = sampler.meter
        if sampler.every:
            sampler.meter.transitions.meet(driver.engine.actors.values())

    def _origin(self) -> tuple[Scenario, Origin]:
        driver, meter = self._settle("Starting from a Simulation"), self._meter
        scenario = only_taking(meter.params) if meter.scenario is _NO_SCENARIO else meter.scenario
        return scenario, origin_in(driver, scenario, meter.params, self._overrides)

    def _check_changes(self, params: Values) -> dict[str, Any]:
        scenario, known = self._meter.scenario, self._meter.params
        if scenario is _NO_SCENARIO:
            for name in params.keys() - known.keys():
                hint = suggest(name, known) if known else "It has none."
                raise ScenarioError(f"The world has no parameter {name!r}. {hint}")
            return check_params(params)
        if not params:
            return {}
        checked = parameters_of(scenario).complete(known | dict(params))
        seed = self._driver.metadata.get("first_seed", self._world.seed)
        setups = Setups(scenario, self._overrides, seed)
        # Once for each name, as a search may fork thousands of times.
        for name in [name for name in params if name not in self._changeable]:
            if differs(checked[name], known[name]):
                before = checked | {name: known[name]}
                setups.check_options(name, before, checked)
                setups.check_actors(name, before, checked, "the Simulation")
                self._changeable.add(name)
        return {name: checked[name] for name in params}

    def _as_constants(self, changed: Values) -> Values:
        if not changed or self._meter.scenario is _NO_SCENARIO:
            return changed
        constants = world_params(self._meter.scenario, changed)
        for name in (changed.keys() & self._world.params.keys()) - constants.keys():
            raise ScenarioError(
                f"{name} is {changed[name]!r}, which hooks could not read as me.params[{name!r}]. "
                "Use a value that is immutable and can be saved."
            )
        return constants

    def _settle(self, what: str) -> SyncDriver:
        self._driver.check_can_move_on(what)
        self._driver.settle_now()
        return self._driver

    def _find(self, who: ActorRef[Any] | ActorId | str, what: str) -> Actor:
        self._settle(what)
        if not isinstance(who, ActorRef):
            return actor_of(self._world[who])
        if (actor := actor_of(who)).world is not self._driver.engine:
            raise ValueError(f"{who!r} is of another world. In a fork, pass its id or name.")
        return actor


_NO_SCENARIO = Scenario(lambda world: None, name="world")
_QUIETLY = contextlib.nullcontext()


def params_of(simulation: Simulation) -> Values:
    return simulation._meter.params  # noqa: SLF001


def load_start(
    source: ScenarioLike | Simulation, resume: FilePath | None
) -> tuple[Scenario, Origin | None]:
    if not isinstance(source, Simulation):
        return load_scenario(source), None if resume is None else Origin.of_file(resume)
    if resume is not None:
        raise ValueError("A Simulation and resume each say where to start. Give only one.")
    return source._origin()  # noqa: SLF001


@contextlib.contextmanager
def _showing_progress(driver: Driver, goal: int) -> Iterator[None]:
    time, first = driver.engine.time, driver.engine.time.tick
    with notebook_progress("ticks") as update:
        driver.engine.after_tick.append(show := lambda: update(time.tick - first, goal - first))
        try:
            yield
        finally:
            driver.engine.after_tick.remove(show)


def _counter(meter: Meter, every: int | None) -> Callable[[Record], object] | None:
    """Counting transitions makes the world write records, so it is done only for rows."""
    return meter.transitions if every else None


def _fork(
    origin: Driver,
    seed: int | None,
    params: Values,
    observer: Callable[[Record], object] | None,
    params_changed: bool = False,
) -> SyncDriver:
    driver = SyncDriver(fork(origin.engine, seed, params, observer, params_changed))
    driver.metadata.update(Copier().copy(origin.metadata))
    driver.charts.update(origin.charts)
    if seed is None:
        driver.random.setstate(origin.random.getstate())
    else:  # The map and the charts may have been made from it.
        driver.metadata.setdefault("first_seed", origin.engine.options.seed)
    return driver
