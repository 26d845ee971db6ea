"""The counts behind metrics: of actors by their active states and tags, and of transitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..chart.events import Key
from ..chart.keys import has_key
from ..kernel.actor import Actor
from ..kernel.options import check_tag
from ..kernel.records import Changed, Record, Spawned, Stopped

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.plan import Plan
    from ..kernel.world import WorldState


class Group(NamedTuple):
    """The actors that share a chart, active states and tags."""

    plan: Plan
    config: Configuration
    tags: tuple[Key, ...]
    size: int


Census: TypeAlias = list[Group]


def take_census(world: WorldState) -> Census:
    alike = [(actor.config, actor.tags) for actor in world.actors.values()]
    groups: Iterable[tuple[tuple[Configuration, tuple[Key, ...]], int]] = Counter(alike).items()
    if not all(isinstance(tag, str) for (_, tags), _ in groups for tag in tags):
        # Members of different enums may be equal, so group by the tags' types too.
        sizes = Counter((each, tuple([type(tag) for tag in each[1]])) for each in alike)
        groups = [(each, size) for (each, _), size in sizes.items()]
    return [Group(config.nodes[0].plan, config, tags, size) for (config, tags), size in groups]


def count_matching(census: Census, state: Key | None, tag: Key | None) -> int:
    if tag is not None:
        check_tag(tag)
    return sum(
        size
        for _, config, tags, size in census
        if (state is None or has_key(config.active, state)) and (tag is None or has_key(tags, tag))
    )


def short_name(key: Key | None) -> str:
    return key.name if isinstance(key, Enum) else str(key)


class Transitions:
    """An observer that counts a world's transitions from its records."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.chart_of: dict[object, str] = {}

    def meet(self, actors: Iterable[Actor]) -> None:
        """Learn the charts of restored actors, which make no `Spawned` record."""
        self.chart_of |= {actor.id: actor.plan.name for actor in actors}

    def reset(self) -> Counter[str]:
        """Count from 0 again, and give the counts so far."""
        counts, self.counts = self.counts, Counter(dict.fromkeys(self.counts, 0))
        return counts

    def __call__(self, record: Record) -> None:
        if isinstance(record, Changed):
            if record.source is not None:
                step = f"{short_name(record.source)}>{short_name(record.target)}"
                self.counts[f"{self.chart_of[record.actor]}.{step}"] += 1
        elif isinstance(record, Spawned):
            self.chart_of[record.actor] = record.chart
        elif isinstance(record, Stopped):
            self.chart_of.pop(record.actor, None)
