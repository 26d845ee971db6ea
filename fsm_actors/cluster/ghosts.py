"""What a shard's actors see: its own actors, and ghosts that stand for those of other shards.

Other shards send the views that this shard is known to need. A hook that looks further waits until
the rest is fetched, so every query's result is complete.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..chart.ids import ActorId
from ..kernel.actor import Actor
from ..kernel.views import Views
from .messages import Interest, Need, ViewParts

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import Address
    from ..chart.view import View
    from ..engine.engine import Engine
    from ..kernel.nearest import Hit
    from ..kernel.views import Point, Shown
    from .regions import Region

_HEADROOM = 1.25
_TICKS_PER_PERIOD = 50  # an interest lapses after a whole period without use
_MOST_FETCHES = 3  # in a tick; the last fetch asks for all views
_MOST_REMEMBERED = 100_000


def parts_of(actor: Actor, shown: Shown | None) -> ViewParts:
    return int(actor.id), actor.plan, actor.name, actor.tags, shown


class ShardViews(Views):
    world: Engine  # set by `serve`, because the engine is made after its views

    def __init__(self, region: Region, fetch: Callable[[Need], Iterable[ViewParts]]) -> None:
        super().__init__(region.wrap, is_partial=True)
        self._region = region
        self._fetch = fetch
        self._extent = 1 + sum(region.wrap or ())
        self.ghosts: dict[int, Actor] = {}
        self.before: dict[Actor, Shown | None] = {}  # views as they were before the latest tick
        self._gone: dict[ActorId, None] = {}  # stopped actors, whose views need no fetch

        # The ghosts cover `_known`, as of the end of the tick `_known_at`.
        self._known, self._known_at = Interest(), -1
        self._fetches = 0

        self._margin = self._farthest = 0.0
        self._wanted: set[Address] = set()
        self._wanted_earlier: set[Address] = set()
        self._period_ends = 0

    @property
    def interest(self) -> Interest:
        return Interest(self._margin, frozenset(self._wanted | self._wanted_earlier))

    def serve(self, world: Engine) -> None:
        self.world = world

    def publish(self) -> None:
        self.before = {actor: actor.shown for actor in self.pending}
        super().publish()

    def prepare(self, views: Iterable[ViewParts], interest: Interest, tick: int) -> None:
        """Publishes the views as of the end of `tick`, and lets unused interests lapse."""
        super().publish()
        self.before, self._fetches = {}, 0
        self._replace_ghosts(views, interest, tick)
        if tick >= self._period_ends:
            self._period_ends = tick + _TICKS_PER_PERIOD
            self._wanted, self._wanted_earlier = set(), self._wanted
            self._margin, self._farthest = min(self._margin, 2 * self._farthest), 0.0

    def note_stopped(self, actors: Iterable[Actor]) -> None:
        self._gone |= {actor.id: None for actor in actors}
        if len(self._gone) > _MOST_REMEMBERED:
            self._gone = dict.fromkeys(itertools.islice(self._gone, _MOST_REMEMBERED // 2, None))

    def is_own(self, actor: Actor) -> bool:
        return self.ghosts.get(actor.id) is not actor

    def view_of(self, who: Address) -> View | None:
        actor = self.members.get(who)
        if actor is None or not self.is_own(actor):
            if who in self._gone:
                return None
            self._wanted.add(who)
            known = self._known
            is_current = self._known_at == self.world.time.tick
            if not is_current or not (actor or known.everyone or who in known.addresses):
                self._widen()
        return super().view_of(who)

    def near(
        self, centre: Point, radius: float, tag: Key | None, two_will_do: bool = False
    ) -> list[Hit]:
        hits = super().near(centre, radius, tag, two_will_do)  # first, to check the arguments
        if self._reach(centre, radius):
            return super().near(centre, radius, tag, two_will_do)
        return hits

    def cover(self, centre: Point | None, radius: float) -> None:
        if centre is not None:
            self._reach(centre, radius)
        elif self._known_at != self.world.time.tick or not self._known.everyone:
            self._widen(everyone=True)

    def _reach(self, centre: Point, radius: float) -> bool:
        """Makes sure that the ghosts cover a query. Returns True if that took a fetch."""
        rounding = 1e-9 * (abs(centre[0]) + abs(centre[1]) + radius + self._extent)
        reach = self._region.distance(centre) + radius + rounding
        if reach > self._farthest:
            self._farthest = reach
            if reach > self._margin:
                self._margin = _HEADROOM * max(reach, radius)
        known = self._known
        if self._known_at != self.world.time.tick or (reach > known.margin and not known.everyone):
            self._widen()
            return True
        return False

    def _widen(self, everyone: bool = False) -> None:
        self._fetches += 1
        everyone = everyone or self._fetches >= _MOST_FETCHES
        interest, tick = (
            Interest(everyone=True) if everyone else self.interest,
            self.world.time.tick,
        )
        self._replace_ghosts(self._fetch(Need(tick, interest)), interest, tick)

    def _replace_ghosts(self, views: Iterable[ViewParts], interest: Interest, tick: int) -> None:
        earlier, ghosts = self.ghosts, {}
        updates: dict[Actor, Shown | None] = {}
        for number, plan, name, tags, shown in views:
            ghost = earlier.pop(number, None) or Actor(
                self.world, ActorId(number), plan, name, tags, None
            )
            ghosts[number] = ghost
            updates[ghost] = shown
        self.ghosts = ghosts
        self.show(dict.fromkeys(earlier.values()) | updates)
        self._known, self._known_at = interest, tick
        if (state := self.world.map) is not None:
            for ghost in (*earlier.values(), *updates):
                is_there = ghost.shown is not None and state.has_place(ghost)
                state.place(ghost, state.find(state.place_of(ghost.view())) if is_there else None)
