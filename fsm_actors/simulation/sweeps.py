"""Many runs of a scenario, over settings of its parameters and seeds."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ..errors import ScenarioError, check_count
from ..extras import import_extra
from ..processes.pools import run_all
from ..values.files import FilePath
from .branches import check_changes
from .imprints import Imprinter, imprint
from .ledger import Ledger, series_path
from .parameters import Parameters, differs
from .plots import is_number, plot_means, plot_points
from .runner import notebook_progress
from .scenarios import Scenario, ScenarioLike, Values, parameters_of
from .signals import Ending
from .simulation import Simulation, load_start
from .starting import Origin, stored_params
from .tables import Row, frozen_value, one_type_each

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..cluster.connection import Scheduler
    from .jobs import Job

_MOST_PANELS = 12
_OWN_COLUMNS = ("seed", "ticks", "digest", "error")


@attrs.frozen(kw_only=True)
class SweepResult:
    """A row for each run: its parameters, `seed`, `ticks`, last metrics, `digest` and `error`."""

    scenario: str
    rows: list[Row] = attrs.field(repr=False)
    varied: list[str]  # the parameters that were given more than one value
    columns: list[str]  # the numeric columns worth comparing
    resumed: int  # how many rows came from an earlier, interrupted sweep
    # If asked for, each run's rows of metrics, after its parameters and `seed`.
    series: list[Row] = attrs.field(factory=list, repr=False)
    _of_points: bool = attrs.field(default=False, repr=False)

    @property
    def failed(self) -> list[Row]:
        """The rows whose `error` holds a traceback."""
        return [row for row in self.rows if row["error"] is not None]

    def plot(self, path: FilePath | None = None, columns: Iterable[str] | None = None) -> Figure:
        """Means with 95% confidence bands, against the first varied parameter.

        For points that vary several, a dot for each run, against each of those.
        """
        rows = [row for row in self.rows if row["error"] is None]
        chosen = self.columns[:_MOST_PANELS] if columns is None else list(columns)
        draw = plot_points if self._of_points and len(self.varied) > 1 else plot_means
        return draw(self.scenario, rows, self.varied, chosen, path)


def sweep(
    scenario: ScenarioLike | Simulation,
    grid: Mapping[str, object] | None = None,
    *,
    points: Any = None,
    seeds: int | Iterable[int] = 10,
    ticks: int | None = None,
    resume: FilePath | None = None,
    series: bool = False,
    every: int | None = None,
    actors_per_task: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: Scheduler | None = None,
    out: FilePath | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> SweepResult:
    """Run every combination in `grid` with each seed, on all cores or on `executor`.

    A list, range or flat array in `grid` gives the values to try; anything else is one fixed value.
    `points`, a list of dicts or a data frame, gives whole settings, each of which runs with all of
    `grid`. A number of `seeds` means 0, 1, 2 and so on. Each run branches off `resume`, a save, or
    off a `Simulation` given as the scenario. `series` keeps each run's metrics, `every` ticks.

    With `out`, a .csv or .jsonl file, an interrupted sweep carries on where it was.
    `progress(done, total)` is called after each run. `scheduler`, a Dask client or address, runs it
    on that cluster. After Ctrl-C, SIGTERM or SIGHUP, the finished runs are written and the workers
    ended, and then the signal has its usual effect.
    """
    import_extra("cloudpickle", "simulation", "A sweep")
    from .jobs import failure, make_jobs

    loaded, origin = load_start(scenario, resume)
    path = Path(scenario) if isinstance(scenario, str | os.PathLike) else None
    usual = {} if origin is None else stored_params(loaded, origin)
    design = _lay_out(parameters_of(loaded), grid or {}, points, usual)
    options = {
        "ticks": None if ticks is None else check_count(ticks, "ticks", least=0),
        "every": None if every is None else check_count(every, "every", least=1),
        "measured": bool(series) or every is not None,
        "actors_per_task": actors_per_task,
    }
    made = list(make_jobs(loaded, path, origin, design.settings, _as_seeds(seeds), options))
    if origin is not None:
        check_changes(loaded, origin, design.settings)
    identity, named = "", None
    if out is not None and made:
        identity, named = _identify(loaded, made[0][2], origin, design.settings, out)
    jobs = {key: attrs.evolve(job, sources=named) for key, _, job in made}
    # Two points may be the same. They run once, and have a row each.
    heads: dict[tuple[int, str], Row] = {}
    for key, number, job in made:
        point = {"point": design.points[number]} if design.points else {}
        head = point | frozen_value(design.settings[number]) | {"seed": job.seed}
        heads[point.get("point", 0), key] = head

    ending = Ending()
    with (
        _choose_executor(workers, executor, scheduler) as executor,
        contextlib.nullcontext(progress) if progress else notebook_progress("runs", 0) as report,
        ending.deferred(),
    ):
        carry_out = functools.partial(
            run_all,
            workers=workers,
            executor=executor,
            on_failure=failure,
            interrupted=ending.is_requested,
        )
        ledger = None if out is None else Ledger(out, identity)
        outcomes: dict[str, Row] = {}
        if ledger and (kept := [key for key in ledger.earlier if key in jobs]):
            # One run is repeated. That stamps the files on a worker, where runs read them, and
            # shows a change in anything else, such as a database.
            trial = attrs.evolve(jobs[kept[-1]], sources=ledger.sources())
            for key, again in list(carry_out({kept[-1]: trial})):
                ledger.check(key, again)
            if not ending.is_requested():  # which may have cut the check short
                outcomes = {key: ledger.earlier[key] for key in kept if key in ledger.earlier}
        resumed = len(outcomes)
        remaining = {key: job for key, job in jobs.items() if key not in outcomes}
        try:
            report(resumed, len(jobs))
            with contextlib.closing(carry_out(remaining)) as finished:
                for key, outcome in finished:
                    outcomes[key] = outcome
                    if ledger:
                        ledger.add(key, outcome)
                    report(len(outcomes), len(jobs))
        finally:
            runs = [(head, outcomes[key]) for (_, key), head in heads.items() if key in outcomes]
            (rows, values), over_time = _tabulate(runs), _join_series(runs)
            if ledger:
                ledger.write_out(rows, over_time)
        if ledger and not (ending.is_requested() or any(row["error"] for row in rows)):
            ledger.discard()
    if ending.is_requested():
        ending.pass_on()
        raise KeyboardInterrupt  # The signal has no effect on a container's first process.
    return SweepResult(
        scenario=loaded.name,
        rows=one_type_each(rows),
        varied=design.varied,
        columns=values,
        resumed=resumed,
        series=one_type_each(over_time),
        of_points=points is not None,
    )


def _as_seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, numbers.Number):
        return list(range(check_count(seeds, "seeds", least=1)))
    return [int(seed) for seed in seeds]


@contextlib.contextmanager
def _choose_executor(
    workers: int | None, executor: Executor | None, scheduler: Scheduler | None
) -> Iterator[Executor | None]:
    choices = {"workers": workers, "executor": executor, "scheduler": scheduler}
    if len(given := [name for name, choice in choices.items() if choice is not None]) > 1:
        raise ValueError(f"{' and '.join(given)} each say where a sweep runs. Give only one.")
    if scheduler is None:
        yield executor
        return
    from ..cluster.connection import connect

    with connect(scheduler) as cluster:
        cluster.wait_for_workers()
        yield cluster.client.get_executor(pure=False)


def _identify(
    scenario: Scenario, job: Job, origin: Origin | None, settings: object, out: FilePath
) -> tuple[str, list[str]]:
    """A hash of the code and the start, and the files that the code or a parameter names.

    Named files count because a library such as Polars opens them where Python cannot see it.
    """
    imprinter = Imprinter()
    code = imprinter.take(scenario)
    if job.files is not None:  # Each run makes the globals anew, so only the text counts.
        code = imprinter.take(job.files.code())
    start = imprinter.take(origin and attrs.evolve(origin, place=""))
    environment = {name: os.environ[name] for name in sorted(imprinter.texts & {*os.environ})}
    options = {**job.options, "actors_per_task": None}  # which affects only speed
    identity = imprint([code, start, environment, options, sys.version])[:16]
    imprinter.take(settings)
    folders = {os.getcwd(), job.folder or os.getcwd()}
    paths = {os.path.abspath(os.path.join(f, text)) for f in folders for text in imprinter.texts}
    own = {os.path.abspath(path) for path in (out, series_path(out), f"{out}.progress")}
    return identity, [
        path for path in paths - own if os.path.isfile(path) and os.path.getsize(path)
    ]


# The settings: a grid, a list of points, or each point with a whole grid.


class _Design(NamedTuple):
    settings: list[dict[str, Any]]
    points: list[int] | None  # the number of each setting's point
    varied: list[str]


def _lay_out(parameters: Parameters, grid: Values, points: Any, usual: Values) -> _Design:
    """A point that lacks a name which other points have takes it from `usual`, or its default."""
    check_names(grid)
    axes = {name: _as_values(name, values, parameters) for name, values in grid.items()}
    listed = [{}] if points is None else _as_points(points, parameters, usual)
    for name in axes.keys() & listed[0].keys():
        raise ScenarioError(f"{name} is in the points, and has values of its own too. Drop one.")
    crossed = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    varied = [n for n, first in listed[0].items() if any(differs(p[n], first) for p in listed)]
    return _Design(
        [point | setting for point in listed for setting in crossed],
        None if points is None else [n for n in range(len(listed)) for _ in crossed],
        varied + [name for name, values in axes.items() if len(values) > 1],
    )


def check_names(names: Iterable[str], taken: Iterable[str] = _OWN_COLUMNS) -> None:
    for name in sorted({*names} & {*taken}):
        hint = " Every setting runs with each of the seeds." if name == "seed" else ""
        raise ScenarioError(
            f"A swept parameter cannot be named {name!r}, like a built-in column.{hint}"
        )


def _as_points(points: Any, parameters: Parameters, usual: Values) -> list[dict[str, Any]]:
    """The points as checked dicts, which all have the same names."""
    if hasattr(points, "to_dicts"):  # Polars
        points = points.to_dicts()
    elif hasattr(points, "iloc") and hasattr(points, "columns"):  # pandas
        for name in points.columns[points.columns.duplicated()]:
            raise ScenarioError(f"points has two columns named {name!r}. Drop one.")
        rows = points.to_dict("records")
        points = [{name: None if _is_nan(v) else v for name, v in row.items()} for row in rows]
    is_list = isinstance(points, Iterable) and not isinstance(points, str | os.PathLike | Mapping)
    listed: list[Any] = list(points) if is_list else [None]
    if not all(isinstance(p, Mapping) and all(isinstance(n, str) for n in p) for p in listed):
        raise TypeError(
            "points must be a list of dicts, or a data frame, with the names of parameters. For an "
            "array use pandas.DataFrame(array, columns=names), and for a file pandas.read_csv."
        )
    if not listed:
        raise ScenarioError("There are no points. Give at least one.")
    names = {name: None for point in listed for name in point}
    check_names(names, (*_OWN_COLUMNS, "point"))
    fitted = []
    for number, point in enumerate(listed):
        try:
            fitted.append({name: parameters.pick(name, {**usual, **point}) for name in names})
        except ScenarioError as error:
            raise ScenarioError(f"In point {number}: {error}") from None
    return fitted


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _as_values(name: str, values: Any, parameters: Parameters) -> list[object]:
    if hasattr(values, "tolist") and not _is_one_array(name, values, parameters):
        values = values.tolist()
    listed = list(values) if isinstance(values, list | range) else [values]
    if not listed:
        raise ScenarioError(f"{name} has no values to try. Give it at least one.")
    return listed


def _is_one_array(name: str, array: Any, parameters: Parameters) -> bool:
    """A flat array gives the values to try, unless the parameter takes only whole arrays."""
    dimensions = getattr(array, "ndim", 1)
    if dimensions == 0 or not parameters.accepts(name, array):
        return False
    return dimensions > 1 or not all(parameters.accepts(name, item) for item in array.tolist())


# The tables. A run is its head, which has its parameters and seed, and its outcome.


def _tabulate(runs: list[tuple[Row, Row]]) -> tuple[list[Row], list[str]]:
    """A row for each run, and the numeric columns that are worth comparing."""
    own = {name: None for _, outcome in runs for name in outcome.get("values", ())}
    states = {name: 0 for _, outcome in runs for name in outcome.get("states", ())}
    rows = []
    for head, outcome in runs:
        failed = "error" in outcome
        measured = own | (dict.fromkeys(states) if failed else states)
        measured |= outcome.get("values", {}) | outcome.get("states", {})
        # The parameter `wolves` is how many there were at the start; the metric, at the end.
        renamed = {_column(name, head): value for name, value in measured.items()}
        ending = {"digest": outcome.get("digest"), "error": outcome.get("error")}
        rows.append(head | {"ticks": outcome.get("ticks")} | renamed | ending)
    columns = [_column(name, runs[0][0]) for name in own or states]
    if len({row["ticks"] for row in rows} - {None}) > 1:
        columns.append("ticks")
    return rows, [name for name in columns if any(is_number(row[name]) for row in rows)]


def _join_series(runs: list[tuple[Row, Row]]) -> list[Row]:
    """One table, in which a state or a transition that a run never had counts 0."""
    blanks: Row = {}
    for _, outcome in runs:
        own = outcome.get("values", ())
        for row in outcome.get("series", ())[:1]:  # A run's rows all have the same columns.
            blanks |= {name: None if name in own else 0 for name in row}
    rows = []
    for head, outcome in runs:
        names = {name: f"current_{name}" if name in head else name for name in blanks}
        for row in outcome.get("series", ()):
            rows.append(head | {names[name]: value for name, value in (blanks | row).items()})
    return rows


def _column(metric: str, head: Row) -> str:
    return f"final_{metric}" if metric in head or metric in _OWN_COLUMNS else metric
