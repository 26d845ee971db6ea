"""The world as actors see it, which changes only at a commit.

An actor shows its states, its animation and its chart's public fields. After each turn that could
have changed those, it leaves them in `pending`. `publish` makes all of it visible at once. `View`
objects are made only when somebody looks.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from math import hypot
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from ..chart.view import view_class
from ..errors import suggest
from ..values.immutable import ATOMS, find_mutable
from . import mistakes
from .nearby import Plane

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import Address
    from ..chart.view import View
    from .actor import Actor
    from .nearest import Hit

Point: TypeAlias = tuple[float, float, float]

# The active states as a mask, animation, public values and position. It is a bare tuple because
# the garbage collector soon stops tracking those, so a moving crowd sets off no full collections.
Shown: TypeAlias = tuple[int, str | None, tuple[Any, ...], Point | None]
VALUES: Final = 2
POSITION: Final = 3

Updates: TypeAlias = "dict[Actor, Shown | None]"  # None for an actor that has stopped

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
            return x, y, z
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} is {point!r}. A position is (x, y) or (x, y, z), all finite numbers.")


class PublicFields:
    """Reads and checks a chart's public fields."""

    __slots__ = ("_axes", "_get", "_x", "_y", "has_node", "has_position", "names", "view_class")

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = tuple(map(sys.intern, names))  # which `getattr` finds sooner
        self.view_class = view_class(names)
        self.has_position = "x" in names and "y" in names
        self.has_node = "node" in names
        self._get: Any = operator.attrgetter(*names) if len(names) > 1 else None
        self._axes = [names.index(axis) for axis in "xyz" if axis in names]
        is_flat = self.has_position and "z" not in names
        self._x, self._y = self._axes if is_flat else (-1, -1)

    def look(self, data: object, mask: int, animation: str | None, shown: Shown | None) -> Shown:
        """What that data shows, or `shown` itself if nothing differs.

        Values are compared by identity, which is quick, and tells 1 from 1.0.
        """
        if shown is None:
            values, point = self.read(data)
        else:
            old_mask, old_animation, values, point = shown
            at = 0
            for name in self.names:
                if getattr(data, name) is not values[at]:
                    old = values
                    values = self._values(data) if self._get is None else self._get(data)
                    for value in values:
                        if type(value) is not float and type(value) not in ATOMS:
                            self._check_changed(values, old)
                            break
                    return mask, animation, values, self._point(values)
                at += 1  # noqa: SIM113 (enumerate is slower)
            if (mask is old_mask or mask == old_mask) and animation is old_animation:
                return shown
        return (mask, animation, values, point) if values else _shared(mask, animation)

    def read(self, data: object) -> tuple[tuple[Any, ...], Point | None]:
        """The values, and the position among them."""
        try:
            values = self._values(data)
        except AttributeError as error:
            known = [name for name in dir(data) if not name.startswith("_")]
            error.add_note(f"The chart lists it in `public`. {suggest(error.name, known)}")
            raise
        self._check_changed(values, ())
        return values, self._point(values)

    def locate(self, data: Any) -> Point:
        """Its position just now. The chart must give it one."""
        if self._x < 0:
            return check_point((data.x, data.y, data.z), "The public position")
        return _flat_point(data.x, data.y)

    def _values(self, data: object) -> tuple[Any, ...]:
        if self._get is not None:
            return self._get(data)  # type: ignore[no-any-return]
        return (getattr(data, self.names[0]),) if self.names else ()

    def _point(self, values: tuple[Any, ...]) -> Point | None:
        if self._x >= 0:
            return _flat_point(values[self._x], values[self._y])
        if self.has_position:
            return check_point(tuple([values[axis] for axis in self._axes]), "The public position")
        return None

    def _check_changed(self, values: tuple[Any, ...], old: tuple[Any, ...]) -> None:
        for at, value in enumerate(values):
            is_new = not old or value is not old[at]
            if is_new and type(value) not in ATOMS and (found := find_mutable(value)):
                raise TypeError(f"Public fields must be immutable, but {self.names[at]}{found}")


def _flat_point(x: Any, y: Any) -> Point:
    if type(x) is float and type(y) is float:
        across, down = x, y
        if abs(across) < _PLAINLY_WITHIN and abs(down) < _PLAINLY_WITHIN:
            return x, y, 0.0
    elif type(x) is int and type(y) is int and x >> 60 == 0 and y >> 60 == 0:
        return x + 0.0, y + 0.0, 0.0
    return check_point((x, y), "The public position")


public_fields = functools.cache(PublicFields)


@functools.lru_cache(maxsize=4096, typed=True)  # typed, as an enum member may equal a string
def _shared(mask: int, animation: str | None) -> Shown:
    """One for a whole crowd with no public fields, which saves memory."""
    return mask, animation, (), None


class Views:
    __slots__ = ("is_partial", "members", "newcomers", "pending", "space", "trackers")

    def __init__(self, wrap: Sequence[float] | None, is_partial: bool = False) -> None:
        self.is_partial = is_partial  # as a shard's are, until `cover` has been called
        self.members: dict[Address, Actor] = {}  # by id and by name
        self.pending: Updates = {}
        self.trackers: list[Updates] = []
        self.space = Plane(wrap, self._all_shown)
        self.newcomers = Plane(wrap, self._unshown)  # whom only outside code can find as yet

    def note_newcomer(self, actor: Actor, shown: Shown) -> None:
        if self.newcomers.indexes:
            self.newcomers.note_changes({actor: shown}, len(self.pending))

    def publish(self) -> None:
        if self.pending:
            self.show(self.pending)
            self.pending.clear()
            if self.newcomers.indexes:
                self.newcomers.indexes.clear()

    def show(self, updates: Updates) -> None:
        for actor, shown in updates.items():
            if shown is None:
                self._unlist(actor, actor.id)
                self._unlist(actor, actor.name)
            elif actor.shown is None:
                self.members[actor.id] = actor
                if actor.name is not None:
                    self.members[actor.name] = actor
            actor.shown = shown
            actor.cached_view = None
            if actor.cell is not None:
                actor.cell.views = None
        for tracker in self.trackers:
            tracker.update(updates)
        if self.space.indexes:
            self.space.note_changes(updates, len(self.members))

    def _unlist(self, actor: Actor, address: Address | None) -> None:
        if address is not None and self.members.get(address) is actor:
            del self.members[address]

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

    def latest(self, actor: Actor) -> Shown | None:
        """What it will show after the next `publish`."""
        return self.pending.get(actor, actor.shown)

    def view_of(self, who: Address) -> View | None:
        if (actor := self.members.get(who)) is None:
            return None
        return actor.view() if actor.cached_view is None else actor.cached_view

    def near(
        self, centre: Point, radius: float, tag: Key | None, two_will_do: bool = False
    ) -> list[Hit]:
        """In no order. If `two_will_do`, all but the two nearest may be left out."""
        return self.space.near(centre, radius, tag, two_will_do)

    def cover(self, centre: Point | None, radius: float) -> None:
        """Make sure of all who are within `radius` or, with no centre, of everyone."""

    def _all_shown(self) -> Updates:
        return {actor: actor.shown for actor in self.members.values()}

    # For outside code, which also sees who has started or stopped since the last tick.

    def _unshown(self) -> Updates:
        return {actor: shown for actor, shown in self.pending.items() if actor.shown is None}

    def outside_view(self, actor: Actor) -> View | None:
        if (latest := self.latest(actor)) is None:
            return None
        return actor.view_of(latest) if actor.shown is None else actor.view()

    def outside_near(self, centre: Point, radius: float, tag: Key | None) -> list[View]:
        hits = self.near(centre, radius, tag)
        if self.pending:
            hits += self.newcomers.near(centre, radius, tag, False)
        found = [self.outside_view(hit[2]) for hit in sorted(hits)]
        return [view for view in found if view is not None]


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
    if not hits and tag is not None:
        caller.world.note_missing_tag(tag, "a hook")
    return found
