"""Many runs of a scenario, over a grid of parameters and seeds."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import trio

from ..cluster.pools import run_all
from ..errors import ScenarioError, check_count
from ..extras import import_extra
from ..storage.files import FilePath
from .plots import is_number, plot_means
from .runs import Run, check_writable
from .scenarios import ScenarioLike, from_source, load_scenario, parameters_of, read_source
from .tables import Row, frozen_value, table_format, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..cluster.connection import Scheduler

_OWN_COLUMNS = ("seed", "ticks", "digest", "error")
_MOST_PANELS = 12

logger = logging.getLogger("fsm_actors")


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


@attrs.frozen
class _Job:
    """All that a worker needs, so that it need not see this machine's files."""

    scenario: tuple[str, str] | bytes  # a path with its source, or a pickle
    params: bytes  # as text where possible, since the classes of a file do not travel
    seed: int
    ticks: int | None
    actors_per_task: int | None

    def __call__(self) -> Row:
        try:
            if isinstance(self.scenario, bytes):
                scenario = pickle.loads(self.scenario)
            else:
                scenario = from_source(Path(self.scenario[0]), self.scenario[1])
            parse = parameters_of(scenario).parse
            texts, others = pickle.loads(self.params)
            job = Run(
                scenario=scenario,
                params={name: parse(name, text) for name, text in texts.items()} | others,
                seed=self.seed,
                ticks=self.ticks,
                actors_per_task=self.actors_per_task,
                measured=False,
            )
            result = trio.run(job.carry_out)
        except (Exception, SystemExit) as error:
            return failure(error)
        return {
            "ticks": result.ticks,
            "values": result.values,
            "states": result.states,
            "digest": result.digest,
        }


def failure(error: BaseException) -> Row:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return {"error": "".join(traceback.format_exception(error, limit=-3)).rstrip()}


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

    A list or range in `grid` gives the values to try; anything else is one fixed value. A number
    of `seeds` means 0, 1, 2 and so on. With `out`, a .csv or .jsonl file, an interrupted sweep
    carries on where it was. `progress(done, total)` is called after each run. `scheduler`, a Dask
    client or address, runs it on that cluster.
    """
    cloudpickle = import_extra("cloudpickle", "simulation", "A sweep")
    loaded = load_scenario(scenario)
    parameters = parameters_of(loaded)
    axes = {name: _as_values(name, values) for name, values in (grid or {}).items()}
    settings = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    seeds = range(check_count(seeds, "seeds", least=1)) if isinstance(seeds, int) else list(seeds)
    if ticks is not None:
        check_count(ticks, "ticks", least=0)

    packed: tuple[str, str] | bytes
    if isinstance(scenario, str | Path):
        packed = (str(Path(scenario).resolve()), read_source(Path(scenario)))
    else:
        packed = cloudpickle.dumps(loaded)
    jobs: dict[str, _Job] = {}
    heads: dict[str, Row] = {}
    for setting in settings:
        checked = parameters.complete(setting)
        texts = parameters.as_texts({name: checked[name] for name in setting})
        others = {name: value for name, value in setting.items() if name not in texts}
        params = cloudpickle.dumps((texts, others))
        hashes = {n: blake2b(cloudpickle.dumps(v)).hexdigest()[:32] for n, v in others.items()}
        for seed in map(int, seeds):
            key = json.dumps([texts, hashes, seed], sort_keys=True)
            jobs[key] = _Job(packed, params, seed, ticks, actors_per_task)
            heads[key] = {**frozen_value(setting), "seed": seed}

    with (
        _choose_executor(workers, executor, scheduler) as executor,
        contextlib.closing(_Ledger(out, _identify(packed, loaded.setup, ticks))) as ledger,
    ):
        outcomes = {key: outcome for key, outcome in ledger.earlier.items() if key in jobs}
        if outcomes and not _still_holds(jobs, outcomes, executor):
            ledger.start_afresh()
            outcomes = {}
        resumed = len(outcomes)
        remaining = {key: job for key, job in jobs.items() if key not in outcomes}
        report = progress or (lambda done, total: None)
        try:
            report(resumed, len(jobs))
            with contextlib.closing(run_all(remaining, workers, executor, failure)) as finished:
                for key, outcome in finished:
                    outcomes[key] = outcome
                    ledger.add(key, outcome)
                    report(len(outcomes), len(jobs))
        finally:
            rows, values = _tabulate(
                [(heads[key], outcomes[key]) for key in jobs if key in outcomes]
            )
            if out is not None and rows:
                write_table(out, rows)
        if not any(row["error"] for row in rows):
            ledger.discard()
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


def _still_holds(jobs: dict[str, _Job], earlier: dict[str, Row], executor: Executor | None) -> bool:
    """Runs one job again, to notice changes in whatever the scenario imports or reads."""
    key = list(earlier)[-1]
    ((_, again),) = run_all({key: jobs[key]}, None, executor, failure)
    return json.dumps(again) == json.dumps(earlier[key])


def _as_values(name: str, values: Any) -> list[object]:
    if name in _OWN_COLUMNS:
        raise ScenarioError(f"A swept parameter cannot be named {name!r}, like a built-in column.")
    values = values.tolist() if hasattr(values, "tolist") else values
    listed = list(values) if isinstance(values, list | range) else [values]
    if not listed:
        raise ScenarioError(f"{name} has no values to try. Give it at least one.")
    return listed


def _identify(packed: tuple[str, str] | bytes, setup: Callable[..., object], ticks: object) -> str:
    """Changes when earlier rows would no longer be valid, as far as can be told."""
    if isinstance(packed, bytes):  # A pickle differs from one process to the next.
        code = getattr(setup, "__code__", None)
        source = Path(code.co_filename) if code else None
        text = read_source(source) if source and source.is_file() else repr(code and code.co_code)
    else:
        text = packed[1]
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


class _Ledger:
    """The runs that succeeded so far, kept beside the output until all have."""

    def __init__(self, out: FilePath | None, identity: str) -> None:
        self.earlier: dict[str, Row] = {}
        self._file = None
        if out is None:
            return
        table_format(out)
        check_writable(Path(out))
        self._identity = identity
        self._path = Path(f"{out}.progress")
        entries = list(self._entries())
        self.earlier = {key: outcome for sweep, key, outcome in entries if sweep == identity}
        self._file = self._path.open("a", encoding="utf-8")
        if entries and not self.earlier:
            self.start_afresh()

    def start_afresh(self) -> None:
        logger.warning("The scenario or ticks changed since %s, so all runs are new.", self._path)
        if self._file is not None:
            self._file.truncate(0)

    def _entries(self) -> Iterator[tuple[str, str, Row]]:
        with contextlib.suppress(FileNotFoundError):
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # cut off by a kill
                    identity, key, outcome = json.loads(line)
                    yield identity, key, outcome

    def add(self, key: str, outcome: Row) -> None:
        if self._file is not None and "error" not in outcome:
            self._file.write("\n" + json.dumps([self._identity, key, outcome]))
            self._file.flush()

    def discard(self) -> None:
        if self._file is not None:
            self._file.close()
            self._path.unlink()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
