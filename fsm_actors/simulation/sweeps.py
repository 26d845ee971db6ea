"""Many runs of a scenario, over a grid of parameters and seeds."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from ..cluster.pools import run_all
from ..errors import ScenarioError, check_count
from ..extras import import_extra
from ..storage.files import FilePath
from .ledger import Ledger
from .parameters import Parameters
from .plots import is_number, plot_means
from .scenarios import ScenarioLike, load_scenario, parameters_of, read_source
from .signals import Ending
from .tables import Row, frozen_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..cluster.connection import Scheduler

_OWN_COLUMNS = ("seed", "ticks", "digest", "error")
_MOST_PANELS = 12


@attrs.frozen(kw_only=True)
class SweepResult:
    """A row for each run: its parameters, `seed`, `ticks`, last metrics, `digest` and `error`."""

    scenario: str
    rows: list[Row] = attrs.field(repr=False)
    varied: list[str]  # the parameters that were given more than one value
    columns: list[str]  # the numeric columns worth comparing
    resumed: int  # how many rows came from an earlier, interrupted sweep

    @property
    def failed(self) -> list[Row]:
        """The rows whose `error` holds a traceback."""
        return [row for row in self.rows if row["error"] is not None]

    def plot(self, path: FilePath | None = None, columns: Iterable[str] | None = None) -> Figure:
        """Means with 95% confidence bands, against the first varied parameter."""
        rows = [row for row in self.rows if row["error"] is None]
        chosen = self.columns[:_MOST_PANELS] if columns is None else list(columns)
        return plot_means(self.scenario, rows, self.varied, chosen, path)


def sweep(
    scenario: ScenarioLike,
    grid: Mapping[str, object] | None = None,
    *,
    seeds: int | Iterable[int] = 10,
    ticks: int | None = None,
    actors_per_task: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: Scheduler | None = None,
    out: FilePath | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> SweepResult:
    """Run every combination in `grid` with each seed, on all cores or on `executor`.

    A list, range or flat array in `grid` gives the values to try; anything else is one fixed value.
    A number of `seeds` means 0, 1, 2 and so on. With `out`, a .csv or .jsonl file, an interrupted
    sweep carries on where it was. `progress(done, total)` is called after each run. `scheduler`, a
    Dask client or address, runs it on that cluster. After Ctrl-C, SIGTERM or SIGHUP, the finished
    runs are written and the workers ended, and then the signal has its usual effect.
    """
    import_extra("cloudpickle", "simulation", "A sweep")
    from .jobs import failure, make_jobs

    loaded = load_scenario(scenario)
    path = Path(scenario) if isinstance(scenario, str | os.PathLike) else None
    parameters = parameters_of(loaded)
    axes = {name: _as_values(name, values, parameters) for name, values in (grid or {}).items()}
    settings = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    seeds = range(check_count(seeds, "seeds", least=1)) if isinstance(seeds, int) else seeds
    if ticks is not None:
        check_count(ticks, "ticks", least=0)
    made = list(make_jobs(loaded, path, settings, [*map(int, seeds)], ticks, actors_per_task))
    jobs = {key: job for key, _, job in made}
    heads = {key: {**frozen_value(setting), "seed": job.seed} for key, setting, job in made}
    report = progress or (lambda done, total: None)

    ending = Ending()
    with _choose_executor(workers, executor, scheduler) as executor, ending.deferred():
        carry_out = functools.partial(
            run_all,
            workers=workers,
            executor=executor,
            on_failure=failure,
            interrupted=ending.is_requested,
        )
        ledger = Ledger(out, _identify(path, loaded.setup, ticks))
        outcomes = {key: outcome for key, outcome in ledger.earlier.items() if key in jobs}
        # One run is done again, to notice changes in whatever the scenario imports or reads.
        for key, again in list(carry_out({key: jobs[key] for key in list(outcomes)[-1:]})):
            if json.dumps(again) != json.dumps(outcomes[key]):
                ledger.start_afresh()
                outcomes = {}
        resumed = len(outcomes)
        remaining = {key: job for key, job in jobs.items() if key not in outcomes}
        try:
            report(resumed, len(jobs))
            with contextlib.closing(carry_out(remaining)) as finished:
                for key, outcome in finished:
                    outcomes[key] = outcome
                    ledger.add(key, outcome)
                    report(len(outcomes), len(jobs))
        finally:
            rows, values = _tabulate([(heads[k], outcomes[k]) for k in jobs if k in outcomes])
            ledger.write_out(rows)
        if not (ending.is_requested() or any(row["error"] for row in rows)):
            ledger.discard()
    if ending.is_requested():
        ending.pass_on()
        raise KeyboardInterrupt  # The signal has no effect on a container's first process.
    varied = [name for name, values_tried in axes.items() if len(values_tried) > 1]
    return SweepResult(
        scenario=loaded.name, rows=rows, varied=varied, columns=values, resumed=resumed
    )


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


def _as_values(name: str, values: Any, parameters: Parameters) -> list[object]:
    if name in _OWN_COLUMNS:
        raise ScenarioError(f"A swept parameter cannot be named {name!r}, like a built-in column.")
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


def _identify(path: Path | None, setup: Callable[..., object], ticks: object) -> str:
    """Changes when earlier rows would no longer be valid, as far as can be told."""
    code = getattr(setup, "__code__", None)
    source = path or (Path(code.co_filename) if code else None)
    text = read_source(source) if source and source.is_file() else repr(code and code.co_code)
    return blake2b(repr((text, ticks)).encode(), digest_size=8).hexdigest()


def _tabulate(runs: list[tuple[Row, Row]]) -> tuple[list[Row], list[str]]:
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


def _column(metric: str, head: Row) -> str:
    return f"final_{metric}" if metric in head or metric in _OWN_COLUMNS else metric
