"""Measures a world: counts by state, transitions, and a scenario's own values."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from ..chart.annotations import field_names
from ..chart.events import Key
from ..chart.plan import Plan
from ..engine.transitions import Transitions, short_name
from ..errors import ScenarioError
from ..values.copier import Copier
from ..world.ref import ActorRef, actor_of
from ..world.world import World, driver_of
from .scenarios import Scenario, Values, with_parameters
from .tables import Row, frozen_value, one_type_each

_ROWS_THAT_POLARS_READS = 100


class Meter:
    def __init__(self, scenario: Scenario, params: Values) -> None:
        self.scenario = scenario
        self.params = dict(params)
        self._of_world = scenario.world_metrics and with_parameters(scenario.world_metrics, params)
        self._of_actor = scenario.actor_metrics and with_parameters(scenario.actor_metrics, params)
        self._plans: dict[Plan, None] = {}
        self.transitions = Transitions()  # counts only if the world has it as its observer
        self._leaves: dict[str, dict[str, str]] = {}  # by chart and column
        self.values: dict[str, None] = {}  # the columns of world_metrics
        self._totals: list[str] = []  # the columns of the map's layers
        self.counts: set[str] = set()  # all the columns that count something

    def world_row(self, world: World) -> Row:
        """The transitions are those since `transitions.reset()`."""
        counts = self.count_states(world) | dict(sorted(self.transitions.counts.items()))
        self.counts.update(counts)
        head = {"tick": world.tick, "time": world.now, "actors": world.count()}
        totals = _layer_totals(world)
        self._totals = list(totals)
        own = self._own_values(self._of_world, world, "world_metrics", head | totals | counts)
        self.values |= dict.fromkeys(own)
        return head | own | totals | counts

    def actor_rows(self, world: World) -> list[Row]:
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
        """For every state in which an actor can be, of every chart seen so far."""
        driver = driver_of(world)
        groups = driver.census()
        plans = {*driver.engine.plans.values(), *(group.plan for group in groups)}
        for plan in sorted(plans - self._plans.keys(), key=lambda plan: plan.name):
            self._plans[plan] = None
        counts = {}
        for plan in self._plans:
            leaves = self._leaves.setdefault(plan.name, {})
            for node in plan.nodes[1:]:
                if not node.history and not (node.final and len(node.ancestors) == 1):
                    counts[column := f"{plan.name}.{short_name(node.key)}"] = 0
                    if not node.children:
                        leaves[column] = short_name(node.key)
        for plan, config, _, size in groups:
            for key in config.active:
                counts[f"{plan.name}.{short_name(key)}"] += size
        return counts

    def filled(self, rows: list[Row]) -> list[Row]:
        """Copies, each with every column."""
        blanks = {name: 0 if name in self.counts else None for row in rows for name in row}
        return one_type_each([blanks | Copier().copy(row) for row in rows])

    def copy(self, params: Values) -> Meter:
        """One that carries on from here, for a fork."""
        twin = Meter(self.scenario, params)
        twin.transitions.counts.update(self.transitions.counts)
        twin._plans, twin._leaves = self._plans.copy(), copy.deepcopy(self._leaves)
        twin.values, twin.counts = self.values.copy(), self.counts.copy()
        twin._totals = self._totals
        return twin

    def panels(self) -> dict[str, dict[str, str]]:
        """What to plot: under each heading, the label of each column."""
        own = {name: {name: ""} for name in [*self.values, *self._totals]}
        return own | {f"{chart}, by state": leaves for chart, leaves in self._leaves.items()}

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


def _actor_head(world: World, ref: ActorRef[Any]) -> Row:
    return {
        "tick": world.tick,
        "actor": frozen_value(ref.id),
        "chart": actor_of(ref).plan.name,
        "state": short_name(ref.state),
    }


def _fields_of(data: object) -> Row:
    # An ordinary object's own text would say only its class and address.
    cls: type = type(data)
    is_ordinary = field_names(cls) is None and not isinstance(data, Enum | Mapping)
    fields = frozen_value(getattr(data, "__dict__", data) if is_ordinary else data)
    return fields if isinstance(fields, dict) else {} if fields is None else {"data": fields}
