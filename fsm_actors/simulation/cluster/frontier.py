"""Decides which of a shard's actors the other shards must see, and which move to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .messages import Card, Interest, Need
from .outlook import Outlook, card_of
from .regions import Region, home_of

if TYPE_CHECKING:
    from ...runtime.actor import Actor
    from ...runtime.board import Shown
    from ...runtime.runtime import Runtime
    from ...runtime.space import Point


class Frontier:
    def __init__(
        self, runtime: Runtime, outlook: Outlook, number: int, regions: Sequence[Region]
    ) -> None:
        self._runtime = runtime
        self._outlook = outlook
        self._number = number
        self._regions = regions
        self._gaps = [regions[number].gap(region) for region in regions]
        # Those that are outside the region, or at most `_depth` inside it.
        self._near_edge: dict[Actor, Point] = {}
        self._depth = -1.0
        self._changed: dict[Actor, Shown | None] = {}
        outlook.trackers.append(self._changed)

    def survey(
        self, interests: Sequence[Interest]
    ) -> tuple[dict[Actor, int], dict[int, list[Card]]]:
        """Between ticks: who moves where, and the cards for each shard, this one included."""
        runtime, notes, own = self._runtime, self._outlook.notes, self._regions[self._number]
        # Twice, as rounding may differ from one region's distances to another's.
        self._update_edge(2 * max(interest.margin for interest in interests))
        outside = {a: point for a, point in self._near_edge.items() if own.distance(point) > 0}
        homes = {actor: home_of(point, self._regions) for actor, point in outside.items()}
        moves = {actor: home for actor, home in homes.items() if home != self._number}

        cards: dict[int, list[Card]] = defaultdict(list)
        for number, (region, interest) in enumerate(zip(self._regions, interests, strict=True)):
            is_near = number != self._number and self._gaps[number] <= self._depth
            seen = _within(region, interest, (self._near_edge if is_near else outside).items())
            for who in interest.addresses:
                if (found := runtime.find(who)) is not None:
                    seen[found] = None
            for actor in seen:
                if moves.get(actor, self._number) != number:
                    cards[number].append(card_of(actor, notes.get(actor, actor.shown)))
        return moves, cards

    def answer(self, asker: int, need: Need) -> list[Card]:
        """This shard may have finished the tick that the asker is still in."""
        outlook, interest = self._outlook, need.interest
        shown = {actor: actor.shown for actor in outlook.members.values() if outlook.is_own(actor)}
        if need.tick < self._runtime.clock.tick:
            shown |= outlook.before
        points = ((actor, note[3]) for actor, note in shown.items() if note and note[3])
        seen = _within(self._regions[asker], interest, points)
        return [
            card_of(actor, note)
            for actor, note in shown.items()
            if note is not None
            and (
                interest.everyone
                or actor in seen
                or actor.id in interest.addresses
                or actor.name in interest.addresses
            )
        ]

    def _update_edge(self, depth: float) -> None:
        actors, notes, near_edge = self._runtime.actors, self._outlook.notes, self._near_edge
        changed: Iterable[Actor] = [*self._changed, *notes]
        self._changed.clear()
        if depth != self._depth:
            self._depth, changed = depth, actors.values()
            near_edge.clear()
        distance = self._regions[self._number].distance
        for actor in changed:
            shown = notes.get(actor, actor.shown)
            point = shown and shown[3]
            if point and distance(point) >= -depth and actors.get(actor.id) is actor:
                near_edge[actor] = point
            elif actor in near_edge:
                del near_edge[actor]


def _within(
    region: Region, interest: Interest, points: Iterable[tuple[Actor, Point]]
) -> dict[Actor, None]:
    return {actor: None for actor, point in points if region.distance(point) <= interest.margin}
