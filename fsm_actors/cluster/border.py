"""Decides which of a shard's actors the other shards must see, and which move to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..kernel.views import Point, position_in
from .ghosts import ShardViews, parts_of
from .messages import Interest, Need, ViewParts
from .regions import Region, home_of

if TYPE_CHECKING:
    from ..engine.engine import Engine
    from ..kernel.actor import Actor


class Border:
    def __init__(
        self, engine: Engine, views: ShardViews, number: int, regions: Sequence[Region]
    ) -> None:
        self._engine = engine
        self._views = views
        self._number = number
        self._regions = regions
        self._gaps = [regions[number].gap(region) for region in regions]
        # The actors that are outside the region, or at most `_depth` inside it.
        self._near_edge: dict[Actor, Point] = {}
        self._depth = -1.0
        self._changed = views.track()

    def survey(
        self, interests: Sequence[Interest]
    ) -> tuple[dict[Actor, int], dict[int, list[ViewParts]]]:
        """Between ticks: each leaving actor's new shard, and the views to send to each shard.

        This shard gets views too, of the actors that are leaving it.
        """
        engine, own = self._engine, self._regions[self._number]
        # Twice the margin, as distances to different regions may be rounded differently.
        self._update_edge(2 * max(interest.margin for interest in interests))
        outside = {a: point for a, point in self._near_edge.items() if own.distance(point) > 0}
        homes = {actor: home_of(point, self._regions) for actor, point in outside.items()}
        moves = {actor: home for actor, home in homes.items() if home != self._number}

        to_show: dict[int, list[ViewParts]] = defaultdict(list)
        for number, (region, interest) in enumerate(zip(self._regions, interests, strict=True)):
            is_near = number != self._number and self._gaps[number] <= self._depth
            seen = _within(region, interest, (self._near_edge if is_near else outside).items())
            for who in interest.addresses:
                if (found := engine.find(who)) is not None:
                    seen[found] = None
            for actor in seen:
                if moves.get(actor, self._number) != number:
                    to_show[number].append(parts_of(actor, actor.latest))
        return moves, to_show

    def answer(self, asker: int, need: Need) -> list[ViewParts]:
        """The views that another shard needs, as of `need.tick`, which may be one tick ago."""
        views, interest = self._views, need.interest
        shown = {actor: actor.shown for actor in views.members.values() if views.is_own(actor)}
        if need.tick < self._engine.time.tick:
            shown |= views.before
        points = (
            (actor, at) for actor, parts in shown.items() if (at := position_in(actor, parts))
        )
        seen = _within(self._regions[asker], interest, points)
        return [
            parts_of(actor, parts)
            for actor, parts in shown.items()
            if parts is not None
            and (
                interest.everyone
                or actor in seen
                or actor.id in interest.addresses
                or actor.name in interest.addresses
            )
        ]

    def _update_edge(self, depth: float) -> None:
        actors, pending, near_edge = self._engine.actors, self._views.pending, self._near_edge
        changed: Iterable[Actor] = [*self._changed, *pending]
        self._changed.clear()
        if depth != self._depth:
            self._depth, changed = depth, actors.values()
            near_edge.clear()
        distance = self._regions[self._number].distance
        for actor in changed:
            point = position_in(actor, actor.latest)
            if point and distance(point) >= -depth and actors.get(actor.id) is actor:
                near_edge[actor] = point
            elif actor in near_edge:
                del near_edge[actor]


def _within(
    region: Region, interest: Interest, points: Iterable[tuple[Actor, Point]]
) -> dict[Actor, None]:
    return {actor: None for actor, point in points if region.distance(point) <= interest.margin}
