"""Measures a world: counts by state, transitions, and a scenario's own values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from enum import Enum

from ..chart.events import Key
from ..chart.plan import Plan
from ..machine.records import Changed, Record, Spawned, Stopped
from ..runtime.actor import Actor
from ..runtime.world import World
from .parameters import ScenarioError
from .scenarios import Scenario, Values, with_parameters
from .tables import Row, frozen_value


def short_name(key: Key | None) -> str:
    return key.name if isinstance(key, Enum) else str(key)


class Transitions:
    """An observer that counts them."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.chart_of: dict[object, str] = {}

    def meet(self, actors: Iterable[Actor]) -> None:
        """Restored actors were never seen to spawn."""
        self.chart_of |= {actor.id: actor.machine.plan.name for actor in actors}

    def __call__(self, record: Record) -> None:
        if isinstance(record, Changed):
            if record.source is not None:
                step = f"{short_name(record.source)}>{short_name(record.target)}"
                self.counts[f"{self.chart_of[record.actor]}.{step}"] += 1
        elif isinstance(record, Spawned):
            self.chart_of[record.actor] = record.chart
        elif isinstance(record, Stopped):
            self.chart_of.pop(record.actor, None)


class Meter:
    def __init__(self, scenario: Scenario, params: Values) -> None:
        self._name = scenario.name
        self._of_world = scenario.world_metrics and with_parameters(scenario.world_metrics, params)
        self._of_actor = scenario.actor_metrics and with_parameters(scenario.actor_metrics, params)
        self._plans: dict[Plan, None] = {}
        self.transitions = Transitions()  # counts only if the world has it as its observer
        self._leaves: dict[str, dict[str, str]] = {}  # by chart and column
        self.values: dict[str, None] = {}  # the columns of world_metrics
        self.counts: set[str] = set()  # all the columns that count something

    def world_row(self, world: World) -> Row:
        """The transitions are those since the last row."""
        transitions = self.transitions.counts
        counts = self.count_states(world) | dict(sorted(transitions.items()))
        self.transitions.counts = Counter(dict.fromkeys(transitions, 0))
        self.counts.update(counts)
        head = {"tick": world.tick, "time": world.now, "actors": world.count()}
        own = self._own_values(self._of_world, world, "world_metrics", head | counts)
        self.values |= dict.fromkeys(own)
        return head | own | counts

    def actor_rows(self, world: World) -> list[Row]:
        rows = []
        for ref in world.actors() if self._of_actor else ():
            head = {
                "tick": world.tick,
                "actor": frozen_value(ref.id),
                "chart": ref._actor.machine.plan.name,
                "state": short_name(ref.state),
            }
            if own := self._own_values(self._of_actor, ref, "actor_metrics", head):
                rows.append(head | own)
        return rows

    def count_states(self, world: World) -> dict[str, int]:
        """For every state in which an actor can be, of every chart seen so far."""
        groups = world._census()
        plans = {*world._runtime.plans.values(), *(plan for plan, _, _ in groups)}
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
        for (plan, config, _), size in groups.items():
            for key in config.active:
                counts[f"{plan.name}.{short_name(key)}"] += size
        return counts

    def panels(self) -> dict[str, dict[str, str]]:
        """What to plot: under each heading, the label of each column."""
        own = {name: {name: ""} for name in self.values}
        return own | {f"{chart}, by state": leaves for chart, leaves in self._leaves.items()}

    def _own_values(
        self, measure: Callable[..., Values | None] | None, subject: object, what: str, taken: Row
    ) -> Row:
        values = measure(subject) if measure else None
        if values is None:
            return {}
        if not isinstance(values, Mapping):
            raise ScenarioError(f"{self._name}: {what} gave {values!r}. Return a dict of values.")
        for name in values.keys() & taken.keys():
            raise ScenarioError(
                f"{self._name}: {what} gave {name!r}, a built-in column. Rename it."
            )
        row: Row = frozen_value(values)
        return row
