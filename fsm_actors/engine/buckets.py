"""A spatial index of square buckets, for a plane or a torus. Most moves stay within a bucket."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from math import dist, floor, hypot, inf, remainder
from typing import TYPE_CHECKING, TypeAlias

from ..chart.keys import has_key
from .nearest import Hit, Tree
from .public import LIMIT, POSITION, Point, Shown

if TYPE_CHECKING:
    from ..chart.events import Key
    from .views import Visible

Bucket: TypeAlias = "dict[Visible, Point]"

_FARTHEST = 4 * LIMIT
_PADDING = 1 + 1e-9
# Round to the first and the last bucket of a range, with a margin for error.
_LOW, _HIGH = 0.5 - 1e-6, 0.5 + 1e-6
_MOST_ACROSS = 2**28  # on a torus, so that the margin covers the error at its far edge too
_CROWD = 100  # actors, beyond which a tree finds the nearest sooner
_TREE_COST = 20  # to build, in passes over all the actors


def bucket_width(radius: float) -> float:
    """The nearest power of two, so that few indexes serve all radii."""
    return 2.0 ** round(math.log2(min(max(radius, 2.0**-10), _FARTHEST)))


class Buckets:
    """Of the actors with one tag, or of all.

    Buckets are centred on multiples of their width, so that queries from whole coordinates do not
    graze a further one. On a torus, positions are kept within its bounds.
    """

    def __init__(self, width: float, wrap: Sequence[float] | None, tag: Key | None) -> None:
        self._tag = tag
        self._wrap = wrap and (*wrap, inf)[:3]
        self._sizes, self._counts, self._farthest = (width, width), (0, 0), _FARTHEST
        if wrap:  # A whole number of buckets must fit.
            across, down = (max(1, int(min(side // width, _MOST_ACROSS))) for side in wrap[:2])
            self._sizes, self._counts = (wrap[0] / across, wrap[1] / down), (across, down)
            self._farthest = max(wrap[:2])
        self._columns: dict[int, dict[int, Bucket]] = {}
        self._homes: dict[Visible, tuple[int, int, Bucket]] = {}
        self._tree: Tree | None = None
        self._passed_over = 0  # in searches for the nearest, since the last move

    def update(self, changed: Mapping[Visible, Shown | None]) -> None:
        self._tree, self._passed_over = None, 0
        homes, tag, wrap = self._homes, self._tag, self._wrap
        (width, height), (across, down) = self._sizes, self._counts
        for actor, shown in changed.items():
            if tag is not None and tag not in actor.tags:
                continue
            home = homes.get(actor)
            if shown is None or (point := shown[POSITION]) is None:
                if home is not None:
                    self._remove(actor)
                continue
            x, y, z = point
            if wrap:
                point = x, y, z = x % wrap[0], y % wrap[1], z
                column, row = floor(x / width + 0.5) % across, floor(y / height + 0.5) % down
            else:
                column, row = floor(x / width + 0.5), floor(y / height + 0.5)
            if home is not None:
                if home[0] == column and home[1] == row:
                    home[2][actor] = point
                    continue
                self._remove(actor)
            if tag is None or has_key(actor.tags, tag):
                bucket = self._columns.setdefault(column, {}).setdefault(row, {})
                bucket[actor] = point
                homes[actor] = column, row, bucket

    def _remove(self, actor: Visible) -> None:
        column, row, bucket = self._homes.pop(actor)
        del bucket[actor]
        if not bucket:
            del self._columns[column][row]
            if not self._columns[column]:
                del self._columns[column]

    def near(self, centre: Point, radius: float, two_will_do: bool) -> list[Hit]:
        """In no order. If `two_will_do`, all but the two nearest may be left out."""
        x, y, z = centre
        if wrap := self._wrap:
            centre = x, y, z = x % wrap[0], y % wrap[1], z
        # Padded, so that rounding cannot hide a point that is exactly `radius` away.
        reach = radius * _PADDING if radius < self._farthest else self._farthest
        width, height = self._sizes
        # The ends are added to last, since a huge float would lose the 1.
        columns = range(floor((x - reach) / width + _LOW), floor((x + reach) / width + _HIGH) + 1)
        rows = range(floor((y - reach) / height + _LOW), floor((y + reach) / height + _HIGH) + 1)
        plain: list[Bucket] = []
        over_an_edge: list[Bucket] = []
        if wrap:
            self._gather_on_torus(columns, rows, plain, over_an_edge)
        else:
            for column in map(self._columns.get, columns):
                if column is not None:
                    for row in rows:
                        if row in column:
                            plain.append(column[row])
        if not plain and not over_an_edge:
            return []
        if two_will_do and (tree := self._tree_for(sum(map(len, plain + over_an_edge)))):
            return tree.two_nearest(centre, radius)
        hits = []
        for bucket in plain:
            for actor, at in bucket.items():
                if (gap := dist(at, centre)) <= radius:
                    hits.append((gap, actor.id, actor))
        if wrap:
            width, height, depth = wrap  # as in `distance`, but with no call for each
            for bucket in over_an_edge:
                for actor, (ax, ay, az) in bucket.items():
                    if abs(dx := remainder(ax - x, width)) > radius:
                        continue
                    dz = 0.0 if az == z else remainder(az - z, depth)
                    if (gap := hypot(dx, remainder(ay - y, height), dz)) <= radius:
                        hits.append((gap, actor.id, actor))
        return hits

    def _gather_on_torus(
        self, columns: range, rows: range, plain: list[Bucket], over_an_edge: list[Bucket]
    ) -> None:
        across, down = self._counts
        assert self._wrap is not None
        is_all_round = columns.stop - columns.start >= across or rows.stop - rows.start >= down
        if is_all_round or self._wrap[2] != inf:
            columns, rows, plain = columns[:across], rows[:down], over_an_edge
        for number in columns:
            if (column := self._columns.get(number % across)) is None:
                continue
            # Column 0 and row 0 straddle the edge.
            inside = plain if 0 < number < across else over_an_edge
            for row in rows:
                if 0 < row < down:
                    if row in column:
                        inside.append(column[row])
                elif (row := row % down) in column:
                    over_an_edge.append(column[row])

    def _tree_for(self, candidates: int) -> Tree | None:
        """Built once the searches without it have cost as much as that does."""
        if candidates <= _CROWD:
            return None
        self._passed_over += candidates
        if self._tree is None and self._passed_over > _TREE_COST * len(self._homes):
            places = {actor: bucket[actor] for actor, (_, _, bucket) in self._homes.items()}
            self._tree = Tree(places, self._wrap or (inf, inf, inf))
        return self._tree
