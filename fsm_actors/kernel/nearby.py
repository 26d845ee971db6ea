"""Who is near whom, on a plane or a torus: indexes of square buckets."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from math import hypot, inf, remainder
from typing import TYPE_CHECKING

from ..chart.configuration import remember
from ..chart.keys import has_key
from ..errors import check_number
from .nearest import Tree
from .options import check_tag

if TYPE_CHECKING:
    from ..chart.events import Key
    from .actor import Actor
    from .nearest import Hit
    from .views import Point

_FARTHEST = 4e150  # more than the distance between any two positions
_PADDING = 1 + 1e-9
# Round to the first and the last bucket of a range, with a margin for error.
_LOW, _HIGH = 0.5 - 1e-6, 0.5 + 1e-6
_MOST_ACROSS = 2**28  # on a torus, so that the margin covers the error at its far edge too
_MOST_STALE = 3  # changes for each actor, beyond which an unused index is dropped
_CROWD = 100  # actors, beyond which a tree finds the nearest sooner
_TREE_COST = 20  # to build, in passes over all the actors


class Plane:
    """Finds the actors near a point.

    It has an index for each tag and rough radius that hooks ask for. An index is brought up to date
    only when it is next used.
    """

    __slots__ = ("_everyone", "_of_newcomers", "_widths", "_wrap", "indexes")

    def __init__(
        self,
        wrap: Sequence[float] | None,
        everyone: Callable[[], Iterable[Actor]],
        of_newcomers: bool,
    ) -> None:
        self._wrap, self._everyone, self._of_newcomers = wrap, everyone, of_newcomers
        self._widths: dict[float, float] = {}  # of buckets, by radius
        self.indexes: dict[tuple[Key | None, type, float], Buckets] = {}

    def note_changes(self, changed: list[Actor], population: int) -> None:
        for key, index in list(self.indexes.items()):
            index.stale += changed
            if len(index.stale) > _MOST_STALE * population:
                del self.indexes[key]  # Building a new index would be less work.

    def near(self, centre: Point, radius: float, tag: Key | None, two_will_do: bool) -> list[Hit]:
        """As for `Buckets.near`."""
        try:
            index = self.indexes[tag, type(tag), self._widths[radius]]
        except (KeyError, TypeError):
            radius = check_number(radius, "radius", infinite=True)
            if tag is not None:
                check_tag(tag)
            width = remember(self._widths, radius, bucket_width(radius))
            if (key := (tag, type(tag), width)) not in self.indexes:
                self.indexes[key] = index = Buckets(width, self._wrap, tag, self._of_newcomers)
                index.stale += self._everyone()
            index = self.indexes[key]
        return index.near(centre, float(radius), two_will_do)


def bucket_width(radius: float) -> float:
    """The nearest power of two, so that few indexes serve all radii."""
    return math.ldexp(1, round(math.log2(min(max(radius, 2.0**-10), _FARTHEST))))


class Spot:
    """Where an index has one actor. Its column and row are whole numbers."""

    __slots__ = ("actor", "bucket", "column", "row", "slot", "x", "y", "z")

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.bucket: list[Spot] | None = None
        self.slot = 0  # in the bucket
        self.x = self.y = self.z = self.column = self.row = 0.0


class Buckets:
    """An index of the actors with one tag, or of all actors. Most moves stay within a bucket.

    Buckets are centred on multiples of their width, so that a query from whole coordinates does not
    graze a further bucket. On a torus, positions are kept within its bounds.
    """

    __slots__ = (
        "_across", "_columns", "_down", "_farthest", "_height", "_of_newcomers", "_passed_over",
        "_spots", "_tag", "_tree", "_width", "_wrap", "stale",
    )  # fmt: skip

    def __init__(
        self, width: float, wrap: Sequence[float] | None, tag: Key | None, of_newcomers: bool
    ) -> None:
        self._tag = tag
        self._wrap = (*(wrap or ()), inf, inf, inf)[:3]
        self._width = self._height = width  # of a bucket
        self._across = self._down = 0  # buckets, round a torus
        self._farthest = _FARTHEST
        if wrap:  # A whole number of buckets must fit.
            counts = [max(1, int(min(side // width, _MOST_ACROSS))) for side in wrap[:2]]
            self._across, self._down = counts
            self._width, self._height = wrap[0] / self._across, wrap[1] / self._down
            self._farthest = max(wrap[:2])
        self._columns: dict[float, dict[float, list[Spot]]] = {}
        self._spots: dict[Actor, Spot] = {}
        self._of_newcomers = of_newcomers  # whether it indexes the actors' `latest` positions
        self.stale: list[Actor] = []  # the actors that have changed since the index was last used
        self._tree: Tree | None = None
        self._passed_over = 0  # actors that searches for the nearest have read since the last move

    def _update(self) -> None:
        self._tree, self._passed_over = None, 0
        tag, width, height, is_torus = self._tag, self._width, self._height, self._across > 0
        wrap_x, wrap_y, _ = self._wrap
        with_tag = without_tag = None  # the latest tags that were found so; most are shared
        for actor in self.stale:
            if tag is not None and actor.tags is not with_tag:
                if actor.tags is without_tag:
                    continue
                if tag not in actor.tags or (type(tag) is not str and not has_key(actor.tags, tag)):
                    without_tag = actor.tags
                    continue
                with_tag = actor.tags
            shown, shows, spot = actor.shown, actor.shows, self._spots.get(actor)
            if self._of_newcomers:
                shown = actor.latest if actor.slot >= 0 and actor.is_newcomer() else None
            if shown is None or not shows.has_position:
                if spot is not None:
                    self._take_out(self._spots.pop(actor))
                continue
            if spot is None:
                self._spots[actor] = spot = Spot(actor)
            values = shown[2]
            x, y = float(values[shows.x_at]), float(values[shows.y_at])
            spot.z = 0.0 if shows.z_at < 0 else float(values[shows.z_at])
            if is_torus:
                x, y = x % wrap_x, y % wrap_y
                column = (x / width + 0.5) // 1.0 % self._across
                row = (y / height + 0.5) // 1.0 % self._down
            else:
                column, row = (x / width + 0.5) // 1.0, (y / height + 0.5) // 1.0
            spot.x, spot.y = x, y
            if column != spot.column or row != spot.row or spot.bucket is None:
                self._take_out(spot)
                spot.bucket = bucket = self._columns.setdefault(column, {}).setdefault(row, [])
                spot.column, spot.row, spot.slot = column, row, len(bucket)
                bucket.append(spot)
        self.stale.clear()

    def _take_out(self, spot: Spot) -> None:
        if (bucket := spot.bucket) is None:
            return
        last = bucket.pop()
        if last is not spot:
            bucket[spot.slot], last.slot = last, spot.slot
        elif not bucket:
            del self._columns[spot.column][spot.row]
            if not self._columns[spot.column]:
                del self._columns[spot.column]

    def near(self, centre: Point, radius: float, two_will_do: bool) -> list[Hit]:
        """The actors within `radius`, in no order.

        If `two_will_do`, all but the two nearest may be left out.
        """
        if self.stale:
            self._update()
        x, y, z = centre
        width, height, depth = self._wrap
        if self._across:
            x, y = x % width, y % height
        # Padded, so that rounding cannot hide a point that is exactly `radius` away.
        reach = radius * _PADDING
        buckets = self._buckets_around(x, y, reach if radius < self._farthest else self._farthest)
        if two_will_do and buckets and (tree := self._tree_for(buckets)) is not None:
            return tree.two_nearest((x, y, z), radius)
        hits = []
        half_width, half_height, most = width / 2, height / 2, reach * reach + 1e-300
        for bucket in buckets:
            for spot in bucket:
                # Within the bounds of a torus these give the IEEE remainder, exactly.
                if (dx := abs(spot.x - x)) > half_width:
                    dx = width - dx
                if dx > radius:
                    continue
                if (dy := abs(spot.y - y)) > half_height:
                    dy = height - dy
                if dx * dx + dy * dy <= most:
                    # Python's own `hypot` decides, since C's may round otherwise.
                    gap = hypot(dx, dy, 0.0 if spot.z == z else remainder(spot.z - z, depth))
                    if gap <= radius:
                        hits.append((gap, spot.actor.id, spot.actor))
        return hits

    def _buckets_around(self, x: float, y: float, reach: float) -> list[list[Spot]]:
        rows = _span(y, reach, self._height, self._down)
        found = []
        for number in _span(x, reach, self._width, self._across):
            if (column := self._columns.get(number)) is not None:
                for row in rows:
                    if (bucket := column.get(row)) is not None:
                        found.append(bucket)
        return found

    def _tree_for(self, buckets: list[list[Spot]]) -> Tree | None:
        """A k-d tree for the index, once searches without one have cost as much as building it."""
        candidates = 0
        for bucket in buckets:
            candidates += len(bucket)
        if candidates <= _CROWD:
            return None
        self._passed_over += candidates
        if self._tree is None and self._passed_over > _TREE_COST * len(self._spots):
            places = {actor: (spot.x, spot.y, spot.z) for actor, spot in self._spots.items()}
            self._tree = Tree(places, self._wrap)
        return self._tree


def _span(centre: float, reach: float, size: float, count: int) -> list[float]:
    """The numbers of the buckets on one axis, each once. `count` of them go round a torus."""
    first, last = ((centre - reach) / size + _LOW) // 1.0, ((centre + reach) / size + _HIGH) // 1.0
    if count and last - first >= count:
        first, last = 0.0, count - 1.0
    numbers = []
    while first <= last:
        numbers.append(first % count if count else first)
        # Adding 1 would leave a huge float as it is.
        first = first + 1.0 if abs(first) < 2.0**53 else math.nextafter(first, inf)
    return numbers
