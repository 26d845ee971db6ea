"""The world as actors see it. It changes only as a tick begins and as it ends.

An actor leaves a note of what it shows after each turn that could have changed it. `View`
objects and grids are made from those notes when somebody looks.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..chart.configuration import remember
from ..chart.view import View, view_class
from ..errors import check_number, suggest
from .immutable import ATOMS, find_mutable
from .options import check_tag
from .space import Grid, Hit, Point, check_point, column_width

if TYPE_CHECKING:
    from ..chart.events import Key
    from .actor import Actor
    from .post import Address

# The active states as a mask, animation, public values and position. With no other object in it,
# the garbage collector soon stops tracking a note, and a moving crowd sets off no full collections.
Shown: TypeAlias = "tuple[int, str | None, tuple[Any, ...], Point | None]"


class PublicFields:
    """Reads and checks a chart's public fields."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.view_class = view_class(names)
        self.get: Callable[[object], tuple[Any, ...]] = (
            operator.attrgetter(*names)
            if len(names) > 1
            else lambda data: tuple([getattr(data, name) for name in names])
        )
        placed = "x" in names and "y" in names
        axes = [names.index(axis) for axis in "xyz" if axis in names]
        self._coordinates = operator.itemgetter(*axes) if placed else None
        self.locate = operator.attrgetter(*(names[axis] for axis in axes)) if placed else None

    def read(self, data: object) -> tuple[tuple[Any, ...], Point | None]:
        try:
            values = self.get(data)
        except AttributeError as error:
            known = [name for name in dir(data) if not name.startswith("_")]
            error.add_note(f"The chart lists it in `public`. {suggest(error.name, known)}")
            raise
        return values, self.check(values)

    def check(self, values: tuple[Any, ...]) -> Point | None:
        """Returns the position among them."""
        if not ATOMS.issuperset(map(type, values)):
            self._check_immutable(values)
        return self._coordinates and check_point(self._coordinates(values), "The public position")

    def _check_immutable(self, values: tuple[Any, ...]) -> None:
        for name, value in zip(self.names, values, strict=True):
            if found := find_mutable(value):
                raise TypeError(f"Public fields must be immutable, but {name}{found}")


public_fields = functools.cache(PublicFields)


def make_view(actor: Actor, shown: Shown) -> View:
    mask, animation, values, _ = shown
    config = actor.machine.config
    if config.mask != mask:
        config = actor.machine.plan.configuration(mask)
    head = (actor.id, actor.name, actor.tags, config.state, config.active, animation)
    view: View = tuple.__new__(actor.public.view_class, head + values)
    return view


class Board:
    def __init__(self, wrap: Sequence[float] | None) -> None:
        self._wrap = wrap
        self.members: dict[Address, Actor] = {}  # by id and by name
        self.notes: dict[Actor, Shown | None] = {}  # None for one that has stopped
        # Each is told of every actor whose note is published, and is emptied by its owner.
        self.trackers: list[dict[Actor, Shown | None]] = []
        self._widths: dict[float, float] = {}  # by radius
        # Each grid with the actors that have changed since it was last used.
        self._grids: dict[tuple[Key | None, float], tuple[Grid, dict[Actor, Any]]] = {}

    def publish(self) -> None:
        if self.notes:
            notes, self.notes = self.notes, {}
            self.put_up(notes)

    def put_up(self, notes: dict[Actor, Shown | None]) -> None:
        for actor, shown in notes.items():
            if shown is None or actor.shown is None:
                self._list(actor, shown)
            actor.shown = shown
            actor.cached_view = None
        for tracker in self.trackers:
            tracker.update(notes)
        for key, (_, stale) in list(self._grids.items()):
            stale.update(notes)
            if len(stale) > 2 * len(self.members):
                del self._grids[key]  # a new one would be less work

    def view(self, actor: Actor) -> View:
        view = actor.cached_view
        if view is None:
            assert actor.shown is not None
            view = actor.cached_view = make_view(actor, actor.shown)
        return view

    def view_of(self, who: Address) -> View | None:
        actor = self.members.get(who)
        return None if actor is None else actor.cached_view or self.view(actor)

    def near(self, centre: Point, radius: float, tag: Key | None) -> list[Hit]:
        """In no order."""
        try:
            grid, stale = self._grids[tag, self._widths[radius]]
        except (KeyError, TypeError):
            radius = check_number(radius, "radius", infinite=True)
            grid, stale = self._grid(tag, remember(self._widths, radius, column_width(radius)))
        if stale:
            for actor in stale:
                if tag is None or tag in actor.tags:
                    grid.place(actor, actor.shown and actor.shown[3])
            stale.clear()
        return grid.near(centre, radius)

    def outside_view(self, actor: Actor) -> View | None:
        """For outside code, which also sees who has started or stopped since the last tick."""
        if actor.stopped:
            return None
        if actor.shown is not None:
            return self.view(actor)
        shown = self.notes.get(actor)
        return None if shown is None else make_view(actor, shown)

    def outside_near(self, centre: Point, radius: float, tag: Key | None) -> list[View]:
        hits = self.near(centre, radius, tag)
        newcomers = Grid(column_width(radius), self._wrap)
        for actor, shown in self.notes.items():
            if actor.shown is None and shown and (tag is None or tag in actor.tags):
                newcomers.place(actor, shown[3])
        hits += newcomers.near(centre, radius)
        return [view for _, _, actor in sorted(hits) if (view := self.outside_view(actor))]

    def _list(self, actor: Actor, shown: Shown | None) -> None:
        """Add an actor, or with nothing to show, remove it."""
        for address in (actor.id,) if actor.name is None else (actor.id, actor.name):
            if shown is not None:
                self.members[address] = actor
            elif self.members.get(address) is actor:
                del self.members[address]

    def _grid(self, tag: Key | None, width: float) -> tuple[Grid, dict[Actor, Any]]:
        if tag is not None:
            check_tag(tag)
        if (tag, width) not in self._grids:
            self._grids[tag, width] = Grid(width, self._wrap), dict.fromkeys(self.members.values())
        return self._grids[tag, width]
