"""Keeps rates live: what each actor's rate functions have read, and who must be asked again.

While a rate is asked, `me` notes a *topic* for each thing that it reads of the world. A commit
touches the topics that it changes, and their readers then get a `REVIEW`. A needless review does
no harm (see `timers.review_rates`). So topics of different kinds may be equal, and none of this is
saved: an actor that is restored or copied simply follows `TICK` until its first review.

| Topic | Touched when |
|---|---|
| An id or a name | that actor's view changes |
| A cell's key | a view or a layer's value in that cell changes |
| A state and a tag | their count changes |
| A final state, as text | an actor ends there |
| `LINKED`, `LINK_COUNTS` | never: `links.py` finds who is concerned, and makes them `stale` |
| `MOVES` | any actor comes or moves |
| `MAP` | a door changes, or a whole layer |
| `TICK` | a tick begins |
| `EVENT` | never: it marks a rate that has read `me.event` or `me.sender` |
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .actor import Actor
    from .mail import Delivery
    from .views import Shown

LINKED, LINK_COUNTS, MOVES, MAP, TICK, EVENT, REVIEW = [object() for _ in range(7)]


class Readers:
    __slots__ = ("by_topic", "stale", "touched")

    def __init__(self) -> None:
        self.by_topic: dict[Any, dict[Actor, None]] = {}
        self.touched: dict[Any, None] = {}
        self.stale: dict[Actor, None] = {}

    def follow(self, actor: Actor, topics: list[Any] | None) -> None:
        """Have the actor follow `topics`, in place of those that it followed."""
        for topic in actor.topics or ():
            if (readers := self.by_topic.get(topic)) is not None:
                readers.pop(actor, None)
                if not readers:
                    del self.by_topic[topic]
        actor.topics = topics
        if actor.ties is not None and (topics is None or LINK_COUNTS not in topics):
            actor.ties.counts = None
        for topic in topics or ():
            if (readers := self.by_topic.get(topic)) is None:
                self.by_topic[topic] = readers = {}
            readers[actor] = None

    def review_soon(self, actor: Actor) -> None:
        """Review in the next tick an actor whose topics and rules are new, as after a restore."""
        if actor.config.varying:
            self.follow(actor, [TICK])

    def touch(self, topic: object) -> None:
        if self.by_topic and topic in self.by_topic:
            self.touched[topic] = None

    def note_view(self, actor: Actor, old: Shown | None, new: Shown | None) -> None:
        self.touch(actor.id)
        if actor.extras.name is not None:
            self.touch(actor.extras.name)
        if actor.cell is not None:
            self.touch(actor.cell.key)
        if MOVES in self.by_topic and new is not None and actor.shows.has_position:
            has_moved = old is None or actor.shows.point(old[2]) != actor.shows.point(new[2])
            if has_moved:
                self.touch(MOVES)

    def need_tick(self) -> bool:
        return bool(self.touched or self.stale) or TICK in self.by_topic

    def take_reviews(self) -> list[Delivery]:
        """A `REVIEW` for each actor that is stale, or follows a topic that was touched."""
        for topic in self.touched:
            if (readers := self.by_topic.get(topic)) is not None:
                self.stale.update(readers)
        self.touched.clear()
        reviews: list[Delivery] = [
            (actor, None, REVIEW) for actor in self.stale if not actor.stopped
        ]
        self.stale.clear()
        return reviews
