"""Measures a world as it moves on: counts by state, transitions, and a scenario's own values."""

from __future__ import annotations

import contextlib
import copy
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..chart.annotations import opened
from ..chart.chart import freeze
from ..chart.events import Key
from ..chart.plan import Plan
from ..engine.census import Transitions, short_name
from ..errors import ScenarioError
from ..kernel.counts import text_of
from ..queues import Resource, metrics_of, resource
from ..values.copier import Copier
from ..values.files import FilePath
from ..world.ref import ActorRef, actor_of
from ..world.world import World, driver_of
from .scenarios import Scenario, Values, with_parameters
from .scenes import Film
from .tables import Row, TableWriter, frozen_value, one_type_each

_ROWS_THAT_POLARS_READS = 100

logger = logging.getLogger("fsm_actors")

_WARM_UP = "resources_in_warm_up"


class Meter:
    def __init__(
        self,
        scenario: Scenario,
        params: Values,
        every: int | None,
        *,
        files: MetricFiles | None = None,
        film: Film | None = None,
        keeps_actors: bool = False,
        most_rows: float = math.inf,
    ) -> None:
        """With no `every` it takes only the last row.

        It keeps at most `most_rows`, evenly spread, and the latest. The rows of actors go to the
        `files`, or else into memory if it `keeps_actors`.
        """
        self.scenario, self.params, self.every = scenario, dict(params), every
        self.rows: list[Row] = []
        self.actor_rows: list[Row] = []
        self._files, self._film, self._keeps_actors = files, film, keeps_actors
        self._most_rows, self._taken, self._stride = most_rows, 0, 1
        self._of_world = scenario.world_metrics and with_parameters(scenario.world_metrics, params)
        self._of_actor = scenario.actor_metrics and with_parameters(scenario.actor_metrics, params)
        self._plans: dict[Plan, None] = {}
        self.transitions = Transitions()
        # An observer makes the world write records, so transitions are counted only for rows.
        self.observer = self.transitions if every else None
        self._leaves: dict[str, dict[str, str]] = {}  # by chart and column
        self._ends: set[str] = set()  # the columns of top-level final states
        self.values: dict[str, None] = {}  # the columns of world_metrics, and of the resources
        self._totals: list[str] = []  # the columns of the map's layers
        self.counts: set[str] = set()  # all the columns that count something

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}  # It meets them again in its world.

    # Over time.

    def gap(self, tick: int) -> float:
        """Ticks until the next sample."""
        gap = self.every - tick % self.every if self.every else math.inf
        return min(gap, self._film.every - tick % self._film.every) if self._film else gap

    def sample(self, world: World, tick: int, last: bool = False) -> None:
        if self._film and not last and tick % self._film.every == 0:
            self._film.shoot(world)
        if self.rows and self.rows[-1]["tick"] == tick:
            return
        if not last and (not self.every or (self.rows and tick % self.every)):
            return
        self._keep(row := self._world_row(world))
        self.transitions.reset()
        if self._files is not None:
            self._files.write(row, self._actor_rows(world), self.counts)
        elif self._keeps_actors and self.every:
            self.actor_rows += self._actor_rows(world)

    def table(self, world: World | None = None) -> list[Row]:
        """Copies of the rows, each with every column, and one for `world` as it is now."""
        rows = self.rows
        if world is not None and not (rows and rows[-1]["tick"] == world.tick):
            rows = [*rows, self._world_row(world)]
        blanks = {name: 0 if name in self.counts else None for row in rows for name in row}
        return one_type_each([blanks | Copier().copy(row) for row in rows])

    def _keep(self, row: Row) -> None:
        if (self._taken - 1) % self._stride:
            self.rows.pop()  # It was there only as the latest.
        if len(self.rows) >= self._most_rows:
            del self.rows[1::2]
            self._stride *= 2
        self.rows.append(row)
        self._taken += 1

    # At one tick.

    def _world_row(self, world: World) -> Row:
        """The transitions are those since `transitions.reset()`."""
        counts = self.count_states(world) | dict(sorted(self.transitions.counts.items()))
        self.counts.update(counts)
        head = {"tick": world.tick, "time": world.now, "actors": world.count()}
        totals = _layer_totals(world)
        self._totals = list(totals)
        queues = _resource_metrics(world)
        for name in queues.keys() & counts.keys():
            raise ScenarioError(f"{name} is a column of a resource and of a state. Rename one.")
        built_in = head | totals | queues | counts
        own = self._own_values(self._of_world, world, "world_metrics", built_in) | queues
        self.values |= dict.fromkeys(own)
        return head | own | totals | counts

    def _actor_rows(self, world: World) -> list[Row]:
        rows = []
        for ref in world.actors() if self._of_actor else ():
            head = _actor_head(world, ref)
            if own := self._own_values(self._of_actor, ref, "actor_metrics", head):
                rows.append(head | own)
        return rows

    def actor_table(self, world: World, tag: Key | None) -> list[Row]:
        rows = []
        for ref in world.actors(tag):
            head = _actor_head(world, ref)
            own = self._own_values(self._of_actor, ref, "actor_metrics", head)
            head |= {"name": ref.name, "tags": " ".join(map(short_name, actor_of(ref).tags))}
            fields = _fields_of(ref.data).items()
            data = {f"data.{name}" if name in head else name: value for name, value in fields}
            rows.append(head | data | own)
        blanks = {name: None for row in rows for name in row}
        return _examples_first(one_type_each([blanks | row for row in rows]))

    def count_states(self, world: World) -> dict[str, int]:
        """For each state of every chart seen so far: those in it, or that ended there."""
        driver = driver_of(world)
        groups = driver.census()
        plans = {*driver.engine.plans.values(), *(group.plan for group in groups)}
        for plan in sorted(plans - self._plans.keys(), key=lambda plan: plan.name):
            self._plans[plan] = None
        counts = {}
        ended = driver.engine.endings.totals
        for plan in self._plans:
            leaves = self._leaves.setdefault(plan.name, {})
            for node in plan.nodes[1:]:
                if not node.history:
                    column = f"{plan.name}.{short_name(node.key)}"
                    counts[column] = ended.get((plan.name, text_of(node.key), None), 0)
                    if node.final and len(node.ancestors) == 1:
                        self._ends.add(column)
                    if not node.children:
                        leaves[column] = short_name(node.key)
        for plan, config, _, size in groups:
            for key in config.active:
                counts[f"{plan.name}.{short_name(key)}"] += size
        return counts

    def copy(self, params: Values) -> Meter:
        """One that carries on from here, for a fork."""
        twin = Meter(self.scenario, params, self.every)
        twin.rows += self.rows  # A row that is taken never changes, and users get copies.
        twin.transitions.counts.update(self.transitions.counts)
        twin._plans, twin._leaves = self._plans.copy(), copy.deepcopy(self._leaves)
        twin.values, twin.counts = self.values.copy(), self.counts.copy()
        twin._totals, twin._ends = self._totals, self._ends.copy()
        return twin

    def panels(self) -> dict[str, dict[str, str]]:
        """What to plot: under each heading, the label of each column."""
        own = {name: {name: ""} for name in [*self.values, *self._totals]}
        by_state: dict[str, dict[str, str]] = {}
        for chart, leaves in self._leaves.items():
            running = [column for column in leaves if column not in self._ends]
            most = max((sum(row.get(c, 0) for c in running) for row in self.rows), default=0)
            for column, label in leaves.items():
                # Over many generations, the count of the ended would flatten the other curves.
                is_apart = column in self._ends and any(r.get(column, 0) > most for r in self.rows)
                title = f"{chart}, {'ended' if is_apart else 'by state'}"
                by_state.setdefault(title, {})[column] = label
        return own | by_state

    def _own_values(
        self, measure: Callable[..., Values | None] | None, subject: object, what: str, taken: Row
    ) -> Row:
        values = measure(subject) if measure else None
        if values is None:
            return {}
        if not isinstance(values, Mapping):
            raise ScenarioError(
                f"{self.scenario.name}: {what} gave {values!r}. Return a dict of values."
            )
        for name in values.keys() & taken.keys():
            raise ScenarioError(
                f"{self.scenario.name}: {what} gave {name!r}, a built-in column. Rename it."
            )
        row: Row = frozen_value(values)
        return row


class MetricFiles:
    """Streams the rows of the world to `path`, and those of its actors to a file beside it."""

    def __init__(self, path: FilePath, is_resumed: bool) -> None:
        self.failures: list[Exception] = []
        self._path, self._is_resumed = Path(path), is_resumed
        self._tables: dict[Path, TableWriter | None] = {}  # None once it has failed
        self._first_tick: int | None = None
        self._tick = 0

    def write(self, row: Row, actor_rows: list[Row], counts: set[str]) -> None:
        self._tick = row["tick"]
        if self._first_tick is None and self._is_resumed:
            self._first_tick = self._tick
        self._write(self._path, [row], counts)
        if actor_rows:
            self._write(self._path.with_suffix(f".actors{self._path.suffix}"), actor_rows, counts)

    def finish(self) -> None:
        for path, table in self._tables.items():
            if table is not None:
                with self._writing(path):
                    table.fill_in()

    def _write(self, path: Path, rows: list[Row], counts: set[str]) -> None:
        with self._writing(path):
            if path not in self._tables:
                self._tables[path] = TableWriter(path, self._first_tick)
            if (table := self._tables[path]) and table.last_kept != self._tick:
                table.write(rows, counts)

    @contextlib.contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logger.error("%s ends before tick %d: %s", path, self._tick, error.strerror)
            self._tables[path] = None
            self.failures.append(OSError(error.errno, error.strerror, str(path)))


def _examples_first(rows: list[Row]) -> list[Row]:
    """Polars refuses a column that is empty in all its first rows, as a rare kind's fields are."""
    firsts = {
        next((place for place, row in enumerate(rows) if row[name] is not None), 0)
        for name in (rows[0] if rows else ())
    }
    if max(firsts, default=0) < _ROWS_THAT_POLARS_READS:
        return rows
    return [rows[place] for place in sorted(range(len(rows)), key=lambda p: p not in firsts)]


def _layer_totals(world: World) -> Row:
    if (state := driver_of(world).engine.map) is None:
        return {}
    import numpy as np  # which a world with no map does without

    with np.errstate(invalid="ignore", over="ignore"):  # A layer may hold infinities.
        return {f"total({name})": float(values.sum()) for name, values in state.layers.items()}


def _resource_sums(world: World) -> dict[str, dict[str, float]]:
    """Of the resources that have a name, by name."""
    engine = driver_of(world).engine
    charts = {name for name, plan in engine.plans.items() if plan.data_class is Resource}
    names = [name for name, a in engine.names.items() if a.plan.name in charts] if charts else ()
    return {name: world[name].data.sums(world.now) for name in sorted(names) if name in world}


def end_warm_up(world: World) -> None:
    """Have the resources' columns start from now. As metadata, that outlasts saves and forks."""
    if sums := {str(world[name].id): each for name, each in _resource_sums(world).items()}:
        world.metadata[_WARM_UP] = sums


def _resource_metrics(world: World) -> Row:
    row: Row = {}
    for name, sums in _resource_sums(world).items():
        before = world.metadata.get(_WARM_UP, {}).get(str(world[name].id), {})
        since = metrics_of({part: total - before.get(part, 0) for part, total in sums.items()})
        row |= {f"{name}.{column}": value for column, value in since.items()}
    return row


def _actor_head(world: World, ref: ActorRef[Any]) -> Row:
    return {
        "tick": world.tick,
        "actor": frozen_value(ref.id),
        "chart": actor_of(ref).plan.name,
        "state": short_name(ref.state),
    }


def _fields_of(data: object) -> Row:
    if isinstance(data, Resource):
        return {name: getattr(data, name) for name in freeze(resource).public}
    fields = frozen_value(opened(data))
    return fields if isinstance(fields, dict) else {} if fields is None else {"data": fields}
