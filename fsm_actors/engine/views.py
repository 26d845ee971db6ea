"""The world as actors see it, which changes only as a tick begins and as it ends.

After each turn that could have changed what it shows, an actor leaves that in `pending`. `publish`
makes all of it visible at once. `View` objects are made only when somebody looks.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from .public import Point, Shown, public_fields
from .space import Plane

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import ActorId
    from ..chart.plan import Plan
    from ..chart.view import View
    from .directory import Address
    from .nearest import Hit


class Visible:
    """As much of an actor as others can see."""

    __slots__ = ("cached_view", "id", "name", "plan", "public", "shown", "tags")

    def __init__(
        self, actor_id: ActorId, plan: Plan, name: str | None, tags: tuple[Key, ...]
    ) -> None:
        self.id = actor_id
        self.name = name
        self.become(plan, tags)
        self.shown: Shown | None = None  # as last published
        self.cached_view: View | None = None

    def become(self, plan: Plan, tags: tuple[Key, ...]) -> None:
        self.plan, self.tags, self.public = plan, tags, public_fields(plan.public)

    def __str__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"actor {self.id}{name} (chart {self.plan.name!r})"

    def view(self, later: Shown | None = None) -> View:
        """Of what is published, or else of `later`."""
        shown = later or self.shown
        assert shown is not None
        mask, animation, values, _ = shown
        config = self.plan.configuration(mask)
        head = (self.id, self.name, self.tags, config.state, config.active, animation)
        view: View = tuple.__new__(self.public.view_class, head + values)
        if later is None:
            self.cached_view = view
        return view


Updates: TypeAlias = dict[Visible, Shown | None]  # None for an actor that has stopped


class Views:
    is_partial = False  # as a shard's are, until `cover` has been called

    def __init__(self, space: Plane) -> None:
        self.space = space
        self.members: dict[Address, Visible] = {}  # by id and by name
        self.pending: Updates = {}
        self.trackers: list[Updates] = []
        self.newcomers = Plane(space.wrap)  # those not yet on view, whom outside code can find

    def publish(self) -> None:
        if self.pending:
            updates, self.pending = self.pending, {}
            self.show(updates)
            self.newcomers.indexes.clear()

    def show(self, updates: Mapping[Visible, Shown | None]) -> None:
        for actor, shown in updates.items():
            if shown is None:
                self._unlist(actor)
            elif actor.shown is None:
                self.members[actor.id] = actor
                if actor.name is not None:
                    self.members[actor.name] = actor
            actor.shown = shown
            actor.cached_view = None
        for tracker in self.trackers:
            tracker.update(updates)
        if self.space.indexes:
            self.space.note_changes(updates, len(self.members))

    def forget_indexes(self) -> None:
        """For when tags have changed."""
        self.space.indexes.clear()
        self.newcomers.indexes.clear()

    def track(self) -> Updates:
        """A dict that gains all that is published from now on. The caller empties it."""
        tracker: Updates = {}
        self.trackers.append(tracker)
        return tracker

    def untrack(self, tracker: Updates) -> None:
        # By identity, since empty trackers are all equal.
        self.trackers = [other for other in self.trackers if other is not tracker]

    def latest(self, actor: Visible) -> Shown | None:
        """What it will show after the next `publish`."""
        return self.pending.get(actor, actor.shown)

    def view_of(self, who: Address) -> View | None:
        actor = self.members.get(who)
        return None if actor is None else actor.cached_view or actor.view()

    def near(
        self, centre: Point, radius: float, tag: Key | None, two_will_do: bool = False
    ) -> list[Hit]:
        """In no order. If `two_will_do`, all but the two nearest may be left out."""
        return self.space.near(self._all_shown, centre, radius, tag, two_will_do)

    def _all_shown(self) -> Updates:
        return {actor: actor.shown for actor in self.members.values()}

    def cover(self, centre: Point | None, radius: float) -> None:
        """Make sure of all who are within `radius` or, with no centre, of everyone."""

    def outside_view(self, actor: Visible) -> View | None:
        """For outside code, which also sees who has started or stopped since the last tick."""
        if (latest := self.latest(actor)) is None:
            return None
        return actor.view(latest) if actor.shown is None else actor.cached_view or actor.view()

    def outside_near(self, centre: Point, radius: float, tag: Key | None) -> list[View]:
        def unshown() -> Updates:
            return {actor: shown for actor, shown in self.pending.items() if actor.shown is None}

        hits = self.near(centre, radius, tag)
        if self.pending:
            hits += self.newcomers.near(unshown, centre, radius, tag)
        return [view for _, _, actor in sorted(hits) if (view := self.outside_view(actor))]

    def _unlist(self, actor: Visible) -> None:
        for address in (actor.id,) if actor.name is None else (actor.id, actor.name):
            if self.members.get(address) is actor:
                del self.members[address]
