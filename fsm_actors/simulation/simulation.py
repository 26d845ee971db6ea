"""`Simulation`: a world that is stepped from plain code, and can be forked."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

import attrs

from ..asyncio import World as AsyncioWorld
from ..chart.configuration import waits_for_namesake
from ..chart.events import Key
from ..chart.ids import ActorId
from ..engine.forking import fork
from ..errors import check_count, suggest
from ..extras import import_extra
from ..kernel.randomness import choose_seed
from ..values.copier import Copier
from ..values.files import FilePath, Migrate
from ..world.driver import Driver
from ..world.ref import ActorRef, actor_of
from ..world.sync import SyncDriver, complete
from ..world.trio.lifetime import open_world
from ..world.world import World, driver_of
from .branches import Setups, only_taking, origin_in
from .imprints import imprint
from .metrics import Meter, end_warm_up
from .plots import as_bytes, plot_over_time
from .runner import Runner, in_notebook, notebook_progress
from .scenarios import (
    WORLD_OPTIONS,
    Scenario,
    ScenarioLike,
    Values,
    load_scenario,
    parameters_of,
)
from .scenes import Portrait, Scene, take_scene
from .starting import (
    DEFAULT_ACTORS_PER_TASK,
    Origin,
    changes_in,
    run_metadata,
    world_params,
)
from .tables import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..chart.chart import Chart
    from ..engine.reloading import ReloadReport, Updates
    from ..kernel.actor import Actor
    from ..kernel.inbox import Input

# Options of `open_world` that a Simulation replaces by its own arguments, or has no clock for.
_NOT_OPTIONS = ("paused", "restore", "params", "migrate")
_OPTIONS = [name for name in inspect.signature(open_world).parameters if name not in _NOT_OPTIONS]
_INSTEAD = {"restore": "Use resume.", "migrate": "Give the scenario a migrate_save."}


class Simulation:
    """A scenario's world, which stays open between calls and ticks only in `step`.

    It needs no event loop, and works inside one. It reaches the same digests as `run`. A row of
    metrics is taken `every` ticks, by default as the scenario says; with 0, none is kept.
    `resume` carries on from a save, or with another `seed` or `params`, branches off it.
    `world_options` are those of `open_world`. In a notebook it shows itself as a picture.

    Under `on_error="raise"`, a hook's error closes the world and comes out of the call that ran it.
    """

    _last_scene: Scene | None = None  # taken by `close`, before the actors stop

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
            hint = _INSTEAD.get(name) or suggest(name, _OPTIONS)
            hint = f"Pass params={{{name!r}: ...}}." if name in names else hint
            raise TypeError(f"A Simulation has no option {name!r}. {hint}")
        overrides = {n: world_options[n] for n in WORLD_OPTIONS if world_options.get(n) is not None}
        # A parameter that is named like an option, as `turns` often is, gets that option's value.
        named = names & overrides.keys() & {"turns", "exact", "tick_rate"}
        given = {name: overrides[name] for name in named} | dict(params or {})
        every = check_count(loaded.metrics_every if every is None else every, "every", least=0)
        # With no tasks, small batches only cost time.
        options = {"actors_per_task": DEFAULT_ACTORS_PER_TASK, **world_options, "seed": seed}
        origin = None if resume is None else attrs.evolve(Origin.of_file(resume), options=overrides)
        meter = functools.partial(Meter, loaded, every=every)
        runner = complete(Runner.open(SyncDriver, meter, loaded, given, origin, options))
        try:
            complete(runner.set_up())
            self._attach(runner, overrides, Portrait(), set())
        except BaseException:
            runner.driver.close()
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

    def __getstate__(self) -> tuple[Any, ...]:
        return self._origin()[1], self._meter, self._portrait, self._driver.random.getstate()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, meter, portrait, chance = state
        runner = complete(Runner.open(SyncDriver, meter.copy, meter.scenario, {}, saved, {}))
        runner.driver.random.setstate(chance)
        self._attach(runner, saved.options, portrait, set())

    @property
    def world(self) -> World:
        """The `World`, to read and to spawn in. The next call here handles its input."""
        return self._world

    # Stepping and input.

    def step(self, ticks: int = 1) -> None:
        """Run that many ticks. It does not ask the scenario's `should_stop`."""
        driver = self._driver
        driver.check_can_move_on("Simulation.step")
        if type(ticks) is not int or ticks < 0:
            ticks = check_count(ticks, "ticks", least=0)
        if ticks > 1 and in_notebook():
            with notebook_progress("ticks") as update:
                self._step_and_sample(ticks, lambda done: update(done, ticks))
        elif self._meter.every:
            self._step_and_sample(ticks, None)
        else:
            driver.step_now(ticks)

    def _step_and_sample(self, ticks: int, show: Callable[[int], object] | None) -> None:
        with self._driver.uninterrupted():  # so that Ctrl-C cannot come between a tick and its row
            self._driver.settle_now()
            for stride in self._runner.strides(ticks, show=show):
                self._driver.step_now(stride)

    def send(self, who: ActorRef[Any] | ActorId | str, event: object) -> None:
        """Have that actor handle an immutable event now. No time passes."""
        self._driver.send_now(self._input(self._find(who, "Simulation.send"), event))

    def ask(self, who: ActorRef[Any] | ActorId | str, event: object) -> Any:
        """Like `send`, and return what `me.reply` is given. Raises `NoReply` if nothing is."""
        actor = self._find(who, "Simulation.ask")
        self._input(actor, event)
        return self._driver.ask_now(actor, event)

    def set(self, who: ActorRef[Any] | ActorId | str, /, **fields: Any) -> None:
        """Assign fields of that actor's data now, as `ref.set` does."""
        actor = self._find(who, "Simulation.set")
        self._driver.ask_now(actor, self._driver.checked_assignment(actor, fields))

    def reload(
        self,
        charts: Iterable[Chart[Any]],
        *,
        migrate: Migrate | None = None,
        dry_run: bool = False,
        updates: Updates | None = None,
    ) -> ReloadReport:
        """Give all actors the chart of the same name from `charts`, as `world.reload` does."""
        with self._driver.uninterrupted():
            return self._driver.reload(charts, migrate, dry_run, updates)

    def close(self) -> None:
        """Handle the accepted input and run the exit hooks. May be repeated."""
        driver = self._driver
        if not driver.engine.closing:
            self._settle("Simulation.close")
            try:
                self._meter.sample(self._world, self._world.tick, last=True)
                self._last_scene = take_scene(self._world)
            finally:
                driver.close()

    # Results.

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
            return self._meter.table()
        self._settle("Simulation.rows")
        return self._meter.table(self._world)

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

        Another `seed` or other `params` give it the future that `run` gives from this Simulation.
        A parameter that decides the map, the clock or the actors that `setup` spawns is refused.
        A fork has no observer, and is not recorded.
        """
        origin, scenario = self._settle("Simulation.fork"), self._meter.scenario
        is_varied = bool(params) or seed is not None
        if seed is not None and (seed := choose_seed(seed)) == self._world.seed:
            seed = None
        before = after = self._meter.params
        if params:
            after = parameters_of(scenario).complete(before | dict(params))
        changed = changes_in(before, after, params or ())
        if changed and self._has_new_rules(after, changed):
            saved, given = self._origin()[1], {"seed": seed}
            runner = complete(
                Runner.open(SyncDriver, self._meter.copy, scenario, changed, saved, given)
            )
            runner.driver.engine.successors.update(origin.engine.successors)
        else:
            runner = _fork(origin, seed, self._meter.copy(after), changed)
        if is_varied:
            end_warm_up(runner.world)
        if seed is None:
            runner.driver.random.setstate(origin.random.getstate())
        return self._of(runner, self._overrides, self._portrait, self._harmless)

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
        meter = Meter(only_taking(world.params), world.params, every=1)
        runner = _fork(origin, None, meter, {})
        runner.driver.random.setstate(origin.random.getstate())
        return cls._of(runner, {}, Portrait(), set())

    @classmethod
    def _of(cls, *parts: Any) -> Self:
        simulation = cls.__new__(cls)
        simulation._attach(*parts)  # noqa: SLF001
        return simulation

    def _attach(
        self,
        runner: Runner[SyncDriver],
        overrides: Values,
        portrait: Portrait,
        harmless: builtins.set[str],
    ) -> None:
        """`overrides` are the world's options that did not come from the scenario."""
        self._runner, self._overrides = runner, overrides
        self._driver, self._meter, self._world = runner.driver, runner.meter, runner.world
        self._portrait = portrait  # shared with forks, so that they have the same colors
        self._harmless = harmless  # imprints of changes that have been found to need no new rules
        self.step(0)

    def _origin(self) -> tuple[Scenario, Origin]:
        driver, meter = self._settle("Starting from a Simulation"), self._meter
        return meter.scenario, origin_in(driver, meter.scenario, meter.params, self._overrides)

    def _has_new_rules(self, after: Values, changed: Values) -> bool:
        scenario, before = self._meter.scenario, self._meter.params
        if (key := imprint((before, changed))) in self._harmless:  # A search forks very often.
            return False
        seed = self._driver.metadata.get("first_seed", self._world.seed)
        setups = Setups(scenario, self._overrides, seed, reloaded=self._driver.engine.successors)
        if complete(setups.compare(before, after, changed)) is not None:
            return True
        self._harmless.add(key)
        return False

    def _settle(self, what: str) -> SyncDriver:
        self._driver.check_can_move_on(what)
        self._driver.settle_now()
        return self._driver

    def _input(self, actor: Actor, event: object) -> Input:
        plan = actor.plan
        cls: type = type(event)
        # A chart that was reloaded converts other versions of its classes.
        if plan.name not in self._driver.engine.successors and waits_for_namesake(plan, cls):
            raise TypeError(
                f"Chart {plan.name!r} waits for another class named {cls.__name__}, so the event "
                "would be lost. Was the class defined again? Build the chart again, and reload it."
            )
        return self._driver.checked_input(actor, event)

    def _find(self, who: ActorRef[Any] | ActorId | str, what: str) -> Actor:
        self._settle(what)
        if not isinstance(who, ActorRef):
            return actor_of(self._world[who])
        if (actor := actor_of(who)).world is not self._driver.engine:
            raise ValueError(f"{who!r} is of another world. In a fork, pass its id or name.")
        return actor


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


def _fork(origin: Driver, seed: int | None, meter: Meter, changed: Values) -> Runner[SyncDriver]:
    params = origin.engine.options.params
    if changed:
        params = params | world_params(meter.scenario, changed)
    driver = SyncDriver(fork(origin.engine, seed, params, meter.observer, bool(changed)))
    driver.metadata.update(Copier().copy(origin.metadata))
    driver.charts.update(origin.charts)
    if changed:
        driver.metadata.update(run_metadata(meter.scenario, meter.params))
    if seed is not None:  # The map and the charts may have been made from the first.
        driver.metadata.setdefault("first_seed", origin.engine.options.seed)
    return Runner(driver, meter)
