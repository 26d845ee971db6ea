"""One run of a scenario, on Trio, with its files."""

from __future__ import annotations

import contextlib
import errno
import functools
import itertools
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs
import trio

from ..engine.census import short_name
from ..errors import check_count
from ..kernel.records import Record
from ..kernel.witnesses import Profile
from ..values.files import FilePath
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import running
from ..world.world import World
from .metrics import Meter, MetricFiles
from .plots import check_picture, plot_over_time
from .runner import Runner, SaveCheck, notebook_progress
from .scenarios import Scenario, ScenarioLike, Values, own_modules, stop_condition
from .scenes import Film, Scene, take_scene
from .signals import run_interruptible
from .simulation import Simulation, load_start
from .starting import Origin
from .tables import Row, one_type_each, table_format

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..cluster.connection import Cluster, Scheduler

DEFAULT_TICKS = 600
OUTPUTS = ("metrics", "animation", "record", "plot", "save")  # the fields that name a file
_IN_ONE_PROCESS = {
    "companions": "The inspector needs a world in one process.",
    "realtime": "A world on workers runs flat out, and not in real time.",
    "record": "A world on workers cannot be recorded, but its seed repeats it exactly.",
    "profile": "A world on workers cannot be profiled.",
}


@attrs.frozen(kw_only=True)
class RunResult:
    """How a run ended, and what was measured on the way."""

    scenario: str
    params: dict[str, Any]
    seed: int
    ticks: int  # the world's, so those before a resume count too
    time: float
    digest: str | None  # None if the actors hold values that are not plain
    states: dict[str, int]
    values: Row  # the last of world_metrics
    ticks_per_second: float
    interrupted: bool
    rows: list[Row] = attrs.field(repr=False)
    actor_rows: list[Row] = attrs.field(repr=False)  # empty if they went to a file
    profile: list[Row] = attrs.field(repr=False)  # chart, state, turns, seconds; slowest first
    _panels: dict[str, dict[str, str]] = attrs.field(repr=False)
    _scene: Scene | None = attrs.field(default=None, repr=False, eq=False)

    def plot(self, path: FilePath | None = None) -> Figure:
        """The metrics that change, over time, and the map as it was at the end, if there is one."""
        title = f"{self.scenario}, seed {self.seed}"
        return plot_over_time(title, self.rows, self._panels, self._scene, path)


def run(
    scenario: ScenarioLike | Simulation,
    params: Values | None = None,
    *,
    seed: int | None = None,
    ticks: int | None = None,
    every: int | None = None,
    actors_per_task: int | None = None,
    realtime: bool = False,
    metrics: FilePath | None = None,
    animation: FilePath | None = None,
    save: FilePath | None = None,
    resume: FilePath | None = None,
    record: FilePath | None = None,
    profile: bool = False,
    workers: int | None = None,
    scheduler: Scheduler | None = None,
) -> RunResult:
    """Run a scenario for `ticks`, or until its stop condition holds, measuring `every` ticks.

    `metrics` streams the rows to a .csv or .jsonl file, and `animation` makes a .gif. `save` is
    written at the end; `resume` carries on from one, and `ticks` then counts further ticks. So
    does a `Simulation` given as the scenario, which stays as it is. From either, another `seed`
    or other `params` make a branch.

    `profile` times every turn, which slows the run. After Ctrl-C, SIGTERM or SIGHUP the files are
    written first, and one that fails costs none of the others.

    `workers` splits the world over that many processes. With `scheduler`, a Dask client or
    address, it runs on that cluster, by default in a part for each worker. The result is equal.
    """
    loaded, origin = load_start(scenario, resume)
    job = Run(
        scenario=loaded,
        params=params or {},
        seed=seed,
        ticks=ticks,
        every=every,
        actors_per_task=actors_per_task,
        realtime=realtime,
        metrics=metrics,
        animation=animation,
        save=save,
        resume=origin,
        record=record,
        profile=profile,
        workers=workers,
        scheduler=scheduler,
    )
    with notebook_progress("ticks") as update:
        job.show = lambda world, done: update(done, job.length)
        if not job.outputs:
            return trio.run(job.carry_out)
        return run_interruptible(job.carry_out, pass_on=True)


Companion: TypeAlias = Callable[[World, Meter], contextlib.AbstractAsyncContextManager[object]]


class Outcome(NamedTuple):
    result: RunResult
    failures: list[Exception]  # of outputs, and of the world as it closed


@attrs.define(kw_only=True)
class Run:
    """`run`'s arguments, and what the commands need besides."""

    scenario: Scenario
    params: Values
    seed: int | None = None
    ticks: int | None = None
    every: int | None = None
    actors_per_task: int | None = None
    realtime: bool = False
    metrics: FilePath | None = None
    animation: FilePath | None = None
    save: FilePath | None = None
    resume: FilePath | Origin | None = None
    record: FilePath | None = None
    profile: bool = False
    workers: int | None = None
    scheduler: Scheduler | None = None
    plot: FilePath | None = None
    measured: bool = True  # else only the last row is taken, and no transition is counted
    most_rows: int | None = None  # to keep in memory, spread over the run, and none of actors
    observer: Callable[[Record], object] | None = None
    # Called between ticks with the ticks run so far: at the start, now and then, and at the end.
    show: Callable[[World, int], None] = lambda world, done: None
    # Entered once the world is set up, and left after the last tick.
    companions: list[Companion] = attrs.Factory(list)
    # Runs that many ticks, for a companion that sets the pace itself.
    advance: Callable[[int], Awaitable[None]] | None = None
    endless: bool = False  # unless `ticks` or the scenario's `should_stop` ends it

    @property
    def length(self) -> float:
        if self.endless and self.ticks is None:
            return math.inf
        ticks = self.scenario.default_ticks if self.ticks is None else self.ticks
        if ticks is None:
            return math.inf if self.scenario.should_stop else DEFAULT_TICKS
        return check_count(ticks, "ticks", least=0)

    @property
    def outputs(self) -> list[Path]:
        return [Path(path) for name in OUTPUTS if (path := getattr(self, name)) is not None]

    async def carry_out(self, interrupt: trio.CancelScope | None = None) -> RunResult:
        result, failures = await self.attempt(interrupt)
        for other in failures[1:]:
            failures[0].add_note(f"Also: {other!r}")
        if failures:
            raise failures[0]
        return result

    async def attempt(self, interrupt: trio.CancelScope | None = None) -> Outcome:
        """Raises only if the run itself fails. Each output is tried, whichever fail."""
        self._check_files()
        film = None if self.animation is None else Film(self.animation)
        files = None if self.metrics is None else MetricFiles(self.metrics, self.resume is not None)
        result, failures = None, files.failures if files else []
        try:
            async with self._open(files, film) as runner:
                try:
                    result = await self._run(runner, interrupt or trio.CancelScope())
                finally:
                    if files is not None:
                        files.finish()
                if self.save is not None:
                    with _noting(failures):
                        await runner.world.save(self.save, close=True)
        except Exception as error:
            if result is None:
                raise
            failures.append(error)
        assert result is not None
        if self.plot is not None:
            with _noting(failures):
                result.plot(self.plot)
        if film is not None:
            with _noting(failures):
                film.write(self.scenario.name)
        return Outcome(result, failures)

    async def _run(self, runner: Runner[TrioDriver], interrupt: trio.CancelScope) -> RunResult:
        driver, meter, world = runner.driver, runner.meter, runner.world
        save_check = None if self.save is None else SaveCheck(driver)
        if save_check is not None and self.resume is None:
            save_check.require()
        profile = Profile(time.perf_counter) if self.profile else None
        driver.engine.scheduler.measure(profile)
        advance = self.advance or (world.wait_ticks if self.realtime else world.step)
        show = functools.partial(self._show, world)
        should_stop = stop_condition(self.scenario, meter.params)
        async with contextlib.AsyncExitStack() as stack:
            for companion in self.companions:
                await stack.enter_async_context(companion(world, meter))
            first_tick, began = world.tick, time.perf_counter()
            with interrupt:
                if self.realtime:
                    world.resume()
                for ticks in runner.strides(self.length, should_stop, show):
                    await advance(ticks)
                    if save_check is not None and save_check.is_due:
                        save_check.warn()
                driver.halt()
            world.pause()
            await world.settle()
            speed = (world.tick - first_tick) / (time.perf_counter() - began)
            show(world.tick - first_tick)
            meter.sample(world, world.tick, last=True)
        return RunResult(
            scenario=self.scenario.name,
            params=meter.params,
            seed=world.seed,
            ticks=world.tick,
            time=world.now,
            digest=digest_if_plain(world),
            states=meter.count_states(world),
            values={name: meter.rows[-1].get(name) for name in meter.values},
            ticks_per_second=round(speed, 1),
            interrupted=interrupt.cancelled_caught,
            rows=meter.table(),
            actor_rows=one_type_each(meter.actor_rows),
            profile=_profile_rows(profile) if profile else [],
            panels=meter.panels(),
            scene=take_scene(world) if self.measured else None,
        )

    def _show(self, world: World, done: int) -> None:
        with contextlib.suppress(OSError):  # The terminal has gone, and SIGHUP is on its way.
            self.show(world, done)

    def _check_files(self) -> None:
        """Mistakes in them should show before a long run, and before anything is overwritten."""
        if self.metrics is not None:
            table_format(self.metrics)
        if self.plot is not None:
            check_picture(self.plot)
        paths = self.outputs
        for path in paths:
            check_writable(path)
        for one, other in itertools.combinations(paths, 2):
            if one.resolve() == other.resolve():
                raise ValueError(f"{one} is given for two outputs. Choose a file for each.")

    def origin(self) -> Origin | None:
        """What it carries on from. A file is read once, as the run may save over it."""
        if self.resume is not None and not isinstance(self.resume, Origin):
            self.resume = Origin.of_file(self.resume)
        return self.resume

    def _connection(self) -> contextlib.AbstractContextManager[Cluster] | None:
        if self.workers is None and self.scheduler is None:
            return None
        count = 1 if self.workers is None else check_count(self.workers, "workers", least=1)
        for option in _IN_ONE_PROCESS:
            if getattr(self, option):
                raise ValueError(_IN_ONE_PROCESS[option] + " Leave out workers and scheduler.")
        from ..cluster.connection import connect, start_cluster

        return start_cluster(count) if self.scheduler is None else connect(self.scheduler)

    @contextlib.asynccontextmanager
    async def _open(
        self, files: MetricFiles | None, film: Film | None
    ) -> AsyncIterator[Runner[TrioDriver]]:
        every = self.scenario.metrics_every if self.every is None else self.every
        make_meter = functools.partial(
            Meter,
            self.scenario,
            every=check_count(every, "every", least=1) if self.measured else None,
            files=files,
            film=film,
            keeps_actors=self.most_rows is None,
            most_rows=self.most_rows or math.inf,
        )
        given = {n: getattr(self, n) for n in ("seed", "actors_per_task", "observer", "record")}
        connection = self._connection()
        make_driver: Callable[..., TrioDriver] = TrioDriver
        if connection is not None:
            from ..cluster.driver import ClusterDriver

            make_driver = ClusterDriver
        runner = await Runner.open(
            make_driver, make_meter, self.scenario, self.params, self.origin(), given
        )
        if self.save is not None:
            runner.driver.name_charts()
        with connection or contextlib.nullcontext() as cluster:
            async with running(driver := runner.driver):
                await runner.set_up()
                if cluster is None:
                    yield runner
                    return
                assert isinstance(driver, ClusterDriver)
                modules = own_modules(self.scenario)
                with driver.spread(cluster, self.workers, modules, runner.meter.observer):
                    yield runner


@contextlib.contextmanager
def _noting(failures: list[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failures.append(error)


def _profile_rows(profile: Profile) -> list[Row]:
    return [
        {
            "chart": chart,
            "state": short_name(state),
            "turns": profile.turns[chart, state],
            "seconds": seconds,
        }
        for (chart, state), seconds in sorted(profile.seconds.items(), key=lambda item: -item[1])
    ]


def digest_if_plain(world: World) -> str | None:
    try:
        return world.digest()
    except TypeError:
        return None


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "It is a folder; name a file", str(path))
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", str(path))
