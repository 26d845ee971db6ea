"""Counts of actors by their active states and tags."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, TypeAlias

from .options import check_tag

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.events import Key
    from ..chart.plan import Plan
    from .state import WorldState

Census: TypeAlias = "Counter[tuple[Plan, Configuration, tuple[Key, ...]]]"


def take_census(world: WorldState) -> Census:
    return Counter([(a.plan, a.instance.config, a.tags) for a in world.actors.values()])


def count_matching(census: Census, state: Key | None, tag: Key | None) -> int:
    if tag is not None:
        check_tag(tag)
    return sum(
        size
        for (_, config, tags), size in census.items()
        if (state is None or state in config.active) and (tag is None or tag in tags)
    )
