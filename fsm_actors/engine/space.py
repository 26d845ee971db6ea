"""Where actors are, and who is near whom. `Views` is given its space, and tells it of each move."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from ..chart.configuration import remember
from ..errors import check_number
from .buckets import Buckets, bucket_width
from .options import check_tag

if TYPE_CHECKING:
    from ..chart.events import Key
    from .nearest import Hit
    from .public import Point, Shown
    from .views import Updates, Visible


class Plane:
    """Continuous space, which with `wrap` is a torus.

    It has an index for each tag and rough size of radius that hooks ask for, and brings one up to
    date only when it is next used.
    """

    def __init__(self, wrap: Sequence[float] | None) -> None:
        self.wrap = wrap
        self._widths: dict[float, float] = {}  # of buckets, by radius
        # Each index with the actors that have changed since it was last used.
        self.indexes: dict[tuple[Key | None, type, float], tuple[Buckets, Updates]] = {}

    def note_changes(self, changed: Mapping[Visible, Shown | None], population: int) -> None:
        for key, (_, stale) in list(self.indexes.items()):
            stale.update(changed)
            if len(stale) > 2 * population:
                del self.indexes[key]  # a new one would be less work

    def near(
        self,
        everyone: Callable[[], Updates],
        centre: Point,
        radius: float,
        tag: Key | None,
        two_will_do: bool = False,
    ) -> list[Hit]:
        """As for `Buckets.near`."""
        try:
            index, stale = self.indexes[tag, type(tag), self._widths[radius]]
        except (KeyError, TypeError):
            radius = check_number(radius, "radius", infinite=True)
            if tag is not None:
                check_tag(tag)
            width = remember(self._widths, radius, bucket_width(radius))
            if (key := (tag, type(tag), width)) not in self.indexes:
                self.indexes[key] = Buckets(width, self.wrap, tag), everyone()
            index, stale = self.indexes[key]
        if stale:
            index.update(stale)
            stale.clear()
        return index.near(centre, radius, two_will_do)
