"""The world as actors see it, which changes only at a commit.

An actor shows its states, its animation and its chart's public fields. After each turn that could
have changed those, they are its `latest`. `publish` makes that its `shown`, for all at once. `View`
objects are made only when somebody looks.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from math import hypot
from typing import TYPE_CHECKING, Any, TypeAlias

from ..chart.view import reader_of, view_class
from ..errors import suggest
from ..values.immutable import ATOMS, find_mutable
from . import counts, links, mistakes, readers
from .counts import Tally
from .nearby import Plane
from .readers import Readers

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import Address
    from ..chart.view import View
    from .actor import Actor
    from .nearest import Hit

Point: TypeAlias = tuple[float, float, float]

# The active states as a mask, the animation and the public values. It is a bare tuple because the
# garbage collector soon stops tracking those, so a moving crowd sets off no full collections.
Shown: TypeAlias = tuple[int, str | None, tuple[Any, ...]]

# Beyond this, the arithmetic of columns and distances could overflow.
_LIMIT = 1e150
_PLAINLY_WITHIN = _LIMIT / 2


def check_point(point: Any, what: str) -> Point:
    try:
        if len(point) == 2:
            (x, y), z = point, 0.0
        else:
            x, y, z = point
        # Adding refuses text, and makes floats of ints.
        x, y, z = x + 0.0, y + 0.0, z + 0.0
        if hypot(x, y, z) < _LIMIT:
            return float(x), float(y), float(z)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} is {point!r}. A position is (x, y) or (x, y, z), all finite numbers.")


class PublicFields:
    """Reads and checks a chart's public fields."""

    __slots__ = ("_get", "has_node", "has_position", "names", "view_class", "x_at", "y_at", "z_at")

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = tuple([sys.intern(str.__str__(name)) for name in names])  # for `getattr`
        self.view_class = view_class(names)
        self.has_position = "x" in names and "y" in names
        self.has_node = "node" in names
        self._get = reader_of(names)
        # The indexes of x, y and z among the values, or -1.
        self.x_at, self.y_at, self.z_at = [names.index(a) if a in names else -1 for a in "xyz"]

    def look(self, data: object, mask: int, animation: str | None, shown: Shown | None) -> Shown:
        """What an actor with that data shows, or `shown` itself if nothing differs.

        Values are compared by identity, which is quick, and tells 1 from 1.0.
        """
        old: tuple[Any, ...] = ()
        if shown is not None:
            old, at = shown[2], 0
            for name in self.names:
                if getattr(data, name) is not old[at]:
                    break
                at += 1  # noqa: SIM113 (enumerate is slower)
            else:
                if animation is shown[1] and (mask is shown[0] or mask == shown[0]):
                    return shown
                return (mask, animation, old) if old else _shared(mask, animation)
        elif not self.names:
            return _shared(mask, animation)
        values = self._get(data)
        for value in values:
            if type(value) is not float and type(value) is not int and type(value) not in ATOMS:
                self._check_immutable(values, old)
                break
        if self.has_position:
            x, y = values[self.x_at], values[self.y_at]
            if type(x) is float and type(y) is float:
                across, down = x, y
                is_plain = across * across + down * down < _PLAINLY_WITHIN
            else:
                is_plain = _is_plain(x) and _is_plain(y)
            if not is_plain or self.z_at >= 0:
                self.point(values)
        return mask, animation, values

    def read(self, data: object) -> tuple[Any, ...]:
        try:
            return self.look(data, 0, None, None)[2]
        except AttributeError as error:
            known = [name for name in dir(data) if not name.startswith("_")]
            error.add_note(f"The chart lists it in `public`. {suggest(error.name, known)}")
            raise

    def point(self, values: tuple[Any, ...]) -> Point | None:
        """The position among the values."""
        if not self.has_position:
            return None
        x, y = values[self.x_at], values[self.y_at]
        if self.z_at < 0:
            return _flat_point(x, y)
        return check_point((x, y, values[self.z_at]), "The public position")

    def locate(self, data: Any) -> Point:
        """The position in the data just now. The chart must give it one."""
        if self.z_at < 0:
            return _flat_point(data.x, data.y)
        return check_point((data.x, data.y, data.z), "The public position")

    def _check_immutable(self, values: tuple[Any, ...], old: tuple[Any, ...]) -> None:
        for at, value in enumerate(values):
            if (not old or value is not old[at]) and (found := find_mutable(value)):
                raise TypeError(f"Public fields must be immutable, but {self.names[at]}{found}")


def _flat_point(x: Any, y: Any) -> Point:
    if _is_plain(x) and _is_plain(y):
        return float(x), float(y), 0.0
    return check_point((x, y), "The public position")


def _is_plain(coordinate: Any) -> bool:
    if type(coordinate) is float:
        return abs(float(coordinate)) < _PLAINLY_WITHIN
    return type(coordinate) is int and (coordinate >> 30 == 0 or coordinate >> 30 == -1)


public_fields = functools.cache(PublicFields)


@functools.lru_cache(maxsize=4096, typed=True)  # typed, as an enum member may equal a string
def _shared(mask: int, animation: str | None) -> Shown:
    """One `Shown` for a whole crowd with no public fields, which saves memory."""
    return mask, animation, ()


class Views:
    __slots__ = (
        "_tally", "is_partial", "members", "newcomers", "pending", "readers", "space", "trackers"
    )  # fmt: skip

    def __init__(self, wrap: Sequence[float] | None, is_partial: bool = False) -> None:
        self.is_partial = is_partial  # true on a shard, where a query must call `cover` first
        self.members: dict[Address, Actor] = {}  # by id and by name
        self.pending: list[Actor] = []  # the actors whose `latest` is still to be published
        self.trackers: list[dict[Actor, None]] = []
        self.readers = Readers()
        self._tally: Tally | None = None
        self.space = Plane(wrap, self.members.values, False)
        # The actors that have started since the last tick, as outside code finds them.
        self.newcomers = Plane(wrap, self.pending.copy, True)

    def stage(self, actor: Actor, latest: Shown | None) -> None:
        """Set what the actor is to show from the next commit on. None means that it has stopped."""
        actor.latest = latest
        if actor.slot < 0:
            actor.slot = len(self.pending)
            self.pending.append(actor)
        if self.newcomers.indexes and actor.is_newcomer():
            self.newcomers.note_changes([actor], len(self.pending))

    def withdraw(self, actor: Actor) -> None:
        """Cancel a staged change, so that the actor goes on showing what it does."""
        actor.latest = actor.shown
        if actor.slot >= 0:
            last = self.pending.pop()
            if last is not actor:
                self.pending[actor.slot], last.slot = last, actor.slot
            actor.slot = -1
            if self.newcomers.indexes:
                self.newcomers.note_changes([actor], len(self.pending))

    def publish(self) -> None:
        if self.pending:
            self._show_latest(self.pending, True)
            self.pending.clear()
            if self.newcomers.indexes:
                self.newcomers.indexes.clear()

    def show(self, updates: dict[Actor, Shown | None]) -> None:
        """Publish these views at once. Pending views stay pending."""
        later = [(actor, actor.latest) for actor in updates if actor.slot >= 0]
        for actor, shown in updates.items():
            actor.latest = shown
        self._show_latest(list(updates), False)
        for actor, shown in later:
            actor.latest = shown

    def _show_latest(self, actors: list[Actor], were_pending: bool) -> None:
        for actor in actors:
            if actor.latest is None:
                self._unlist(actor, actor.id)
                self._unlist(actor, actor.extras.name)
            elif actor.shown is None:
                self.members[actor.id] = actor
                if actor.extras.name is not None:
                    self.members[actor.extras.name] = actor
            if self._tally is not None or self.readers.by_topic:
                self._note_change(actor, actor.shown, actor.latest)
            actor.shown, actor.cached_view = actor.latest, None
            if actor.cell is not None:
                actor.cell.views = None
            if were_pending:
                actor.slot = -1
        for tracker in self.trackers:
            tracker.update(dict.fromkeys(actors))
        if self.space.indexes:
            self.space.note_changes(actors, len(self.members))

    def _note_change(self, actor: Actor, old: Shown | None, new: Shown | None) -> None:
        before, after = None if old is None else old[0], None if new is None else new[0]
        if self._tally is not None and before != after:
            self._tally.move(actor, before, after, 1)
        if self.readers.by_topic:
            self.readers.note_view(actor, old, new)
            if actor.ties is not None:
                links.tell_linked(actor, old, new, self.readers)

    def _unlist(self, actor: Actor, address: Address | None) -> None:
        if address is not None and self.members.get(address) is actor:
            del self.members[address]

    def forget_indexes(self) -> None:
        """Drop the tally and the spatial indexes, after tags or charts have changed."""
        self._tally = None
        self.space.indexes.clear()
        self.newcomers.indexes.clear()

    def track(self) -> dict[Actor, None]:
        """A dict that gains each actor that is published from now on. The caller empties it."""
        tracker: dict[Actor, None] = {}
        self.trackers.append(tracker)
        return tracker

    def untrack(self, tracker: dict[Actor, None]) -> None:
        # By identity, since empty trackers are all equal.
        self.trackers = [other for other in self.trackers if other is not tracker]

    def view_of(self, who: Address) -> View | None:
        if (actor := self.members.get(who)) is None:
            return None
        return actor.view() if actor.cached_view is None else actor.cached_view

    def count(self, state: Key | None, tag: Key | None) -> int:
        if self._tally is None:
            self._tally = Tally(self.readers)
            self._tally.fill(self.members)
        return self._tally.count(state, tag)

    def near(
        self, centre: Point, radius: float, tag: Key | None, two_will_do: bool = False
    ) -> list[Hit]:
        """The actors within `radius`, in no order.

        If `two_will_do`, all but the two nearest may be left out.
        """
        return self.space.near(centre, radius, tag, two_will_do)

    def cover(self, centre: Point | None, radius: float) -> None:
        """On a shard, fetch the views within `radius` or, with no centre, all views."""

    # For outside code, which also sees who has started or stopped since the last tick.

    def outside_count(self, state: Key | None, tag: Key | None) -> int:
        count = self.count(state, tag)
        for actor in self.pending:
            if counts.is_among(tag, actor.tags):
                count += is_in(actor, actor.latest, state) - is_in(actor, actor.shown, state)
        return count

    def outside_view(self, actor: Actor) -> View | None:
        if actor.latest is None:
            return None
        return actor.view_of(actor.latest) if _is_ahead(actor) else actor.view()

    def outside_near(self, centre: Point, radius: float, tag: Key | None) -> list[View]:
        hits = self.near(centre, radius, tag)
        if self.pending:
            hits = [hit for hit in hits if not _is_ahead(hit[2])]
            hits += self.newcomers.near(centre, radius, tag, False)
        found = [self.outside_view(hit[2]) for hit in sorted(hits)]
        return [view for view in found if view is not None]


def _is_ahead(actor: Actor) -> bool:
    """Whether outside code sees the actor's `latest` view, while hooks still see `shown`."""
    return actor.slot >= 0 and actor.is_newcomer()


def is_in(actor: Actor, shown: Shown | None, state: Key | None) -> bool:
    """Whether `shown` has that state active. None means any state."""
    if shown is None or state is None:
        return shown is not None
    return counts.is_among(state, active_in(actor, shown))


def active_in(actor: Actor, shown: Shown) -> tuple[Key, ...]:
    config = actor.config
    if config is None or shown[0] is not config.mask:  # A shard's ghost has no states of its own.
        config = actor.configuration(shown[0])
    return config.active


def position_in(actor: Actor, shown: Shown | None) -> Point | None:
    return None if shown is None else actor.shows.point(shown[2])


def views_near(
    caller: Actor, radius: float, tag: Key | None, at: Sequence[float] | None, only_first: bool
) -> list[View]:
    """For `me.nearby` and `me.nearest`."""
    if at is not None:
        centre = check_point(at, "at")
    elif caller.shows.has_position:
        centre = caller.shows.locate(caller.data)
    else:
        raise mistakes.no_position(caller)
    hits = caller.world.views.near(centre, radius, tag, only_first)
    if caller.witness is not None and at is None:
        caller.witness.look(radius)
    hits.sort()
    if only_first:
        del hits[2:]
    found = []
    for _, _, actor in hits:
        if actor is not caller:
            found.append(actor.view() if actor.cached_view is None else actor.cached_view)
    if caller.reads is not None:
        caller.reads += [readers.MOVES, *[view.id for view in found]]
    if not hits and tag is not None:
        caller.world.note_missing_tag(tag, "a hook")
    return found
