"""What one actor perceives, as a `Picture`. A feed with a viewer reports how pictures differ.

An actor that is in neither of two pictures cannot affect their difference, so nothing about hidden
actors can leak.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..chart.view import VIEW_FIELDS
from ..errors import check_count, check_number, suggest
from ..kernel.nearest import distance
from ..kernel.views import Point, position_in
from ..values.readable import readable

if TYPE_CHECKING:
    from ..chart.view import View
    from ..engine.engine import Engine
    from ..kernel.actor import Actor
    from ..maps.space import Space

# Keyed by `Space`, so a door that opens or closes, making a new one, also resets the cache.
_SIGHTS: weakref.WeakKeyDictionary[Space, dict[Any, _Sight]]
_SIGHTS = weakref.WeakKeyDictionary()
_PLACELESS: weakref.WeakKeyDictionary[Engine, tuple[object, list[Any]]]
_PLACELESS = weakref.WeakKeyDictionary()
_MOST_EYES, _MOST_CELLS = 512, 256
_FEW = 16  # Up to this many actors, testing each is quicker than a search of the range.


class Picture(NamedTuple):
    views: dict[Actor, View]  # including the viewer's own, unless empty
    private: dict[str, Any]  # copies, so that a change in place shows


NOTHING = Picture({}, {})


class Sighting(NamedTuple):
    view: View
    point: Point | None


def sighting_of(actor: Actor) -> Sighting | None:
    """The actor's published view or, if it has stopped, its last. None if it has neither."""
    if actor.shown is not None:
        return Sighting(actor.view(), position_in(actor, actor.shown))
    if not actor.stopped:
        return None
    try:
        return Sighting(*actor.last_view())
    except Exception:
        return None  # The actor crashed on a public field that cannot be read.


class Perception:
    """The rules by which one viewer sees other actors: radius, sight and `visible`."""

    def __init__(
        self,
        engine: Engine,
        viewer: Actor,
        radius: float | None,
        sight: bool,
        private: Iterable[str],
        visible: Callable[[View, View], object] | None,
    ) -> None:
        if not (visible is None or callable(visible)):
            raise TypeError(f"visible is {visible!r}. Pass a function of two views.")
        self.viewer, self._visible = viewer, visible
        self._engine = engine
        self._on_network = engine.map is not None and engine.map.base.fields == ("node",)
        self._place = ("node",) if self._on_network else ("x", "y")
        self._sees_all = radius is None and not sight
        self._radius = self._check_radius(radius)
        self._sight = self._check_sight(sight)
        self._private = self._check_private(private)
        if not self._sees_all and not self._has_place(viewer):
            raise ValueError(
                f"The {viewer} has no place to look from. Declare public={self._place!r} in its "
                "chart, or leave out radius and sight."
            )

    def look(self) -> Picture:
        viewer = self.viewer
        if viewer.is_newcomer():
            return NOTHING
        seen, visible = self._in_range(), self._visible
        if self._sight and (on_map := self._engine.map) is not None and viewer.cell is not None:
            in_sight = _sight_from(on_map.space, viewer.cell.key)
            seen = [actor for actor in seen if in_sight[actor.cell and actor.cell.key]]
        if visible is not None:
            own, seen = viewer.view(), dict.fromkeys([*seen, *self._placeless()])
            seen = [a for a in seen if a is not viewer and a.shown and visible(own, a.view())]
        views = {a: a.view() for a in (viewer, *seen) if a.shown is not None}
        data = viewer.data
        return Picture(views, {name: readable(_field(data, name)) for name in self._private})

    def likely_among(self, actors: Collection[Actor], ended: list[Actor]) -> Iterable[Actor]:
        """Narrow `actors` to those that `perceives` might accept. `ended` are the stopped ones."""
        if len(actors) <= _FEW or self.viewer.shown is None or self._visible:
            return actors
        return [*(actor for actor in (self.viewer, *self._in_range()) if actor in actors), *ended]

    def perceives(self, eye: Sighting, other: Sighting) -> bool:
        """Whether the viewer, at `eye`, sees `other`. Unlike `look`, it works on stopped actors."""
        if self._visible is None:
            return self._is_in_range(eye, other)
        has_place = all(field in other.view._fields for field in self._place)
        is_near = not has_place or self._is_in_range(eye, other)
        return is_near and bool(self._visible(eye.view, other.view))

    def _placeless(self) -> list[Actor]:
        """The actors with no position. Cached for a tick, or each viewer would scan them all."""
        views, now = self._engine.views, self._engine.time.started
        if self._sees_all:
            return []
        if _PLACELESS.get(self._engine, (None,))[0] != (moment := (now, len(views.members))):
            found = [actor for actor in views.members.values() if not self._has_place(actor)]
            _PLACELESS[self._engine] = moment, [actor.id for actor in found]
        return [views.members[who] for who in _PLACELESS[self._engine][1] if who in views.members]

    def _is_in_range(self, eye: Sighting, other: Sighting) -> bool:
        if self._sees_all:
            return True
        if not self._on_network and (
            eye.point is None
            or other.point is None
            or distance(other.point, eye.point, self._engine.options.wrap) > self._radius
        ):
            return False
        if (on_map := self._engine.map) is None or not (self._sight or self._on_network):
            return True
        try:
            start, cell = on_map.space.cell_at(eye.view), on_map.space.cell_at(other.view)
            if self._on_network and cell not in self._nodes_around(start):
                return False
            return not self._sight or _sight_from(on_map.space, start)[cell]
        except (TypeError, ValueError):
            return False  # One of them is off the map, and may have crashed for that reason.

    def _in_range(self) -> Iterable[Actor]:
        viewer, views, on_map = self.viewer, self._engine.views, self._engine.map
        if self._sees_all:
            return views.members.values()
        if not self._has_place(viewer):  # A reload has removed its position.
            return ()
        if self._on_network and on_map is not None:
            nodes = self._nodes_around(on_map.space.cell_at(viewer.view()))
            return [actor for node in nodes for actor in on_map.find(node).residents]
        centre = position_in(viewer, viewer.shown)
        assert centre is not None
        return [actor for _, _, actor in views.near(centre, self._radius, None)]

    def _nodes_around(self, node: object) -> tuple[Any, ...]:
        assert self._engine.map is not None
        edges = min(self._radius, 1) if self._sight else self._radius
        return (node, *self._engine.map.space.around(node, int(edges)))

    def _has_place(self, actor: Actor) -> bool:
        return all(field in actor.shows.names for field in self._place)

    def _check_radius(self, radius: float | None) -> float:
        if radius is None:
            return math.inf
        if self._on_network:
            return check_count(radius, "radius, which on a network counts edges,", least=0)
        return check_number(radius, "radius", infinite=True)

    def _check_sight(self, sight: bool) -> bool:
        if not isinstance(sight, bool):
            raise TypeError(f"sight is {sight!r}. Use True or False, and radius for how far.")
        if sight and self._engine.map is None:
            raise ValueError("sight needs a map. Give the world a space, or use radius alone.")
        return sight

    def _check_private(self, private: Iterable[str]) -> tuple[str, ...]:
        if isinstance(private, str) or not isinstance(private, Iterable):
            raise TypeError(f"private is {private!r}. Use a list of names, such as ['bag'].")
        names, data = tuple(private), self.viewer.data
        known = list(data) if isinstance(data, Mapping) else [n for n in dir(data) if n[:2] != "__"]
        for name in names:
            if not isinstance(name, str) or name not in known:
                raise AttributeError(
                    f"private names {name!r}, but the data of {self.viewer} has no such field. "
                    f"{suggest(name, known)}"
                )
            if name in VIEW_FIELDS:
                raise ValueError(f"private names {name!r}, which every view has. Rename the field.")
            if name in self.viewer.shows.names:
                raise ValueError(
                    f"private names {name!r}, which chart {self.viewer.plan.name!r} shows to "
                    "everyone. Take it out of `public`, or out of `private`."
                )
        return names


class _Sight(dict[Any, bool]):
    """Which cells can be seen from one, worked out as they are asked about."""

    def __init__(self, space: Space, eye: Any) -> None:
        self._space = weakref.proxy(space)  # or an entry of `_SIGHTS` would keep its key alive
        self._eye = eye

    def __missing__(self, cell: Any) -> bool:
        if len(self) > _MOST_CELLS:
            self.clear()
        self[cell] = is_seen = cell is not None and bool(self._space.can_see(self._eye, cell))
        return is_seen


def _sight_from(space: Space, eye: Any) -> _Sight:
    """The cached sight from one cell, shared by the viewers of all worlds on that map."""
    if (sights := _SIGHTS.get(space)) is None or len(sights) > _MOST_EYES:
        sights = _SIGHTS[space] = {}
    if eye not in sights:
        sights[eye] = _Sight(space, eye)
    return sights[eye]


def _field(data: object, name: str) -> object:
    """A field of the data, or None if the field has since been removed."""
    return data.get(name) if isinstance(data, Mapping) else getattr(data, name, None)
