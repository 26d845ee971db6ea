"""Counts of actors by their active states and tags."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..chart.keys import has_key
from ..kernel.options import check_tag

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.events import Key
    from ..chart.plan import Plan
    from ..kernel.world import WorldState


class Group(NamedTuple):
    """Actors that are alike."""

    plan: Plan
    config: Configuration
    tags: tuple[Key, ...]
    size: int


Census: TypeAlias = list[Group]


def take_census(world: WorldState) -> Census:
    alike = [(actor.config, actor.tags) for actor in world.actors.values()]
    groups: Iterable[tuple[tuple[Configuration, tuple[Key, ...]], int]] = Counter(alike).items()
    if not all(isinstance(tag, str) for (_, tags), _ in groups for tag in tags):
        # Such tags may be equal and yet not the same.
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
