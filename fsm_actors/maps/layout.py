"""Where to draw the nodes of a network, or linked actors, that have no positions.

The aim is that nodes lie as far apart as there are edges between them. Each is measured only
against its neighbors and a sample of all nodes, the *pivots*, so the work grows in step with the
network. Pivot MDS gives the rough shape, stress majorization evens it out, and nodes that crowd
each other are then pushed apart. The spring layout of networkx compares all pairs of nodes, which
is too slow for thousands.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..extras import import_extra

Points = NDArray[np.complex128]  # x + iy, which keeps the arithmetic short

_PAIRS = 100_000  # the budget of pairs of a node and a pivot
_FEWEST_PIVOTS = 20
_MOST_ROUNDS = 100
_WORK = 6_000_000  # pairs, over all rounds
_SPREADING_WORK = 150_000  # nodes, over all rounds


def lay_out(count: int, edges: NDArray[np.intp]) -> Points:
    """Positions for `count` nodes, with a pair of node numbers in `edges` for each edge.

    The same input always gives the same layout.
    """
    if count < 3:
        return np.arange(count, dtype=np.complex128)
    random = np.random.RandomState(0)
    pivots = random.permutation(count)[: max(_FEWEST_PIVOTS, _PAIRS // count)]
    hops = _hops(count, edges, pivots)
    # Twins, such as the leaves of one branch, would otherwise stay on one spot.
    points = _rough_shape(hops, pivots) + random.normal(0, 0.1, (count, 2)) @ np.array([1, 1j])

    # A pivot pulls for all the nodes that it stands for, but only for itself on those near it.
    weights = np.minimum(count / len(pivots), hops**2) / np.maximum(hops, 1) ** 2
    weights[hops == 1] = 0  # Neighbors are pulled by their edges instead.
    ends, others = np.concatenate([edges, edges[:, ::-1]]).T
    totals = weights.sum(axis=1) + np.bincount(ends, minlength=count) + 1e-9
    for _ in range(min(_MOST_ROUNDS, 1 + _WORK // (hops.size + len(ends)))):
        pulls = (weights * _correction(points[:, None] - points[pivots], hops)).sum(axis=1)
        np.add.at(pulls, ends, _correction(points[ends] - points[others], 1))
        points += 0.9 * pulls / totals  # A whole step would oscillate.
    return _spread(points + random.normal(0, 0.01, (count, 2)) @ np.array([1, 1j]))


class LinkLayout:
    """Places linked actors, and keeps them still from one picture to the next.

    A newcomer goes beside the actors that it is linked to. All are laid out anew only once the
    links, or the actors that have been placed, have doubled in number.
    """

    def __init__(self) -> None:
        self._points: dict[Hashable, complex] = {}
        self._most_actors = self._most_links = -1

    def place(self, ids: Sequence[Hashable], links: NDArray[np.intp]) -> NDArray[np.float64]:
        """An x and y, between about -1 and 1, for each id. `links` has pairs of indexes."""
        known = self._points
        is_new = np.array([who not in known for who in ids], np.bool_)
        if len(known) + is_new.sum() > self._most_actors or len(links) > self._most_links:
            self._most_actors, self._most_links = 2 * len(ids), 2 * len(links)
            points = lay_out(len(ids), links)
            points -= points.sum() / max(1, len(ids))
            points /= np.abs(points).max(initial=0) or 1
            known.clear()
        else:
            points = np.array([known.get(who, 0) for who in ids], np.complex128)
            ends, others = np.concatenate([links, links[:, ::-1]]).T
            joins = is_new[ends] & ~is_new[others]
            counts = np.bincount(ends[joins], minlength=len(ids))
            np.add.at(points, ends[joins], points[others[joins]] / counts[ends[joins]])
            # Each newcomer steps aside in its own direction: to the rim, if it has no neighbor.
            aside = np.exp(2.4j * (len(known) + np.cumsum(is_new)))
            points += is_new * aside * np.where(counts, 1 / np.sqrt(len(ids) + 8), 1)
        known.update(zip(ids, points.tolist(), strict=True))
        return np.column_stack([points.real, points.imag])


def _spread(points: Points) -> Points:
    spatial = import_extra("scipy.spatial", "maps", "A picture of a network")
    gap = min(0.7, 1.6 * points.std() / len(points) ** 0.5)
    for _ in range(min(_MOST_ROUNDS, _SPREADING_WORK // len(points))):
        plane = np.column_stack([points.real, points.imag])
        nearest = spatial.KDTree(plane).query(plane, k=range(2, min(len(points), 5) + 1))[1]
        offsets = points[:, None] - points[nearest]
        points = points + 0.4 * (_correction(offsets, gap) * (abs(offsets) < gap)).sum(axis=1)
    return points


def _hops(count: int, edges: NDArray[np.intp], pivots: NDArray[np.intp]) -> NDArray[np.float64]:
    """The edges from each node to each pivot. Unconnected parts get a small finite distance."""
    sparse = import_extra("scipy.sparse", "maps", "A picture of a network")
    graphs = import_extra("scipy.sparse.csgraph", "maps", "A picture of a network")
    links = sparse.csr_matrix((np.ones(len(edges)), tuple(edges.T)), (count, count))
    hops = graphs.dijkstra(links, directed=False, indices=pivots, unweighted=True).T.copy()
    joined = np.isfinite(hops)
    parts = 1 / joined.mean()  # roughly the number of sizeable components
    hops[~joined] = 0.6 * hops[joined].max() + 1.5 * parts**0.5
    return np.asarray(hops)


def _rough_shape(hops: NDArray[np.float64], pivots: NDArray[np.intp]) -> Points:
    centred = hops**2 - (hops**2).mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    strengths, axes = np.linalg.eigh(centred.T @ centred)
    axes = axes[:, -2:] / np.maximum(strengths[-2:], 1e-9) ** 0.25
    points: Points = centred @ axes @ np.array([1j, 1])
    return points * float(hops.mean() / (np.abs(points[:, None] - points[pivots]).mean() or 1))


def _correction(offsets: Points, wanted: NDArray[np.float64] | float) -> Points:
    """The moves that would give those offsets the lengths wanted."""
    return offsets * (wanted / (np.abs(offsets) + 1e-9) - 1)
