"""Where actors are, and who is near whom. `Views` is given its space, and tells it of each move."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import remainder
from typing import TYPE_CHECKING, Any

from ..chart.configuration import remember
from ..chart.keys import has_key
from ..errors import check_number
from .columns import Columns, Hit, column_width
from .options import check_tag
from .public import POSITION, Point

if TYPE_CHECKING:
    from ..chart.events import Key
    from .directory import Address
    from .views import Visible


class Plane:
    """Continuous space, which with `wrap` is a torus.

    It has an index for each tag and rough size of radius that hooks ask for, and brings one up to
    date only when it is next used.
    """

    def __init__(self, wrap: Sequence[float] | None) -> None:
        self._wrap = wrap
        self._widths: dict[float, float] = {}  # of columns, by radius
        # Each index with the actors that have changed since it was last used.
        self._indexes: dict[tuple[Key | None, type, float], tuple[Columns, dict[Visible, Any]]] = {}

    def note_changes(self, changed: Mapping[Visible, object], population: int) -> None:
        for key, (_, stale) in list(self._indexes.items()):
            stale.update(changed)
            if len(stale) > 2 * population:
                del self._indexes[key]  # a new one would be less work

    def near(
        self, everyone: Mapping[Address, Visible], centre: Point, radius: float, tag: Key | None
    ) -> list[Hit]:
        """In no order."""
        try:
            index, stale = self._indexes[tag, type(tag), self._widths[radius]]
        except (KeyError, TypeError):
            radius = check_number(radius, "radius", infinite=True)
            if tag is not None:
                check_tag(tag)
            width = remember(self._widths, radius, column_width(radius))
            if (key := (tag, type(tag), width)) not in self._indexes:
                unplaced = dict.fromkeys(everyone.values())
                self._indexes[key] = Columns(width, self._wrap), unplaced
            index, stale = self._indexes[key]
        if stale:
            for actor in stale:
                if tag is None or has_key(actor.tags, tag):
                    index.place(actor, actor.shown and actor.shown[POSITION])
            stale.clear()
        return index.near(centre, radius)

    def near_among(
        self, places: Iterable[tuple[Visible, Point | None]], centre: Point, radius: float
    ) -> list[Hit]:
        """For actors that it has not been told of."""
        index = Columns(column_width(radius), self._wrap)
        for actor, point in places:
            index.place(actor, point)
        return index.near(centre, radius)

    def offset(self, start: Any, end: Any) -> tuple[float, float]:
        """The shortest step between two things that have an `x` and a `y`."""
        dx, dy, wrap = end.x - start.x, end.y - start.y, self._wrap
        return (remainder(dx, wrap[0]), remainder(dy, wrap[1])) if wrap else (dx, dy)
