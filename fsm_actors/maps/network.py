"""`Network`: nodes joined by edges."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, Self

import numpy as np

from ..chart.view import View
from ..errors import check_number, suggest
from .layers import Layer, PerCell, Values
from .paths import Edges, Graph, Paths, weight_scale, whole_weights
from .space import Capacity, Space

_LONGEST_SUGGESTING = 1000  # nodes
_MOST_REMEMBERED = 1_000_000  # nodes, in all the neighborhoods that are kept


class Network(Space):
    """A networkx graph, or a list of edges, each `(a, b)` or `(a, b, cost)`. A cell is a node.

    Nodes are numbers, strings, enum members, or tuples of those. In a graph an edge costs its
    `weight`, and leads one way if the graph is directed. `capacity` and `layers` are as for a
    `Grid`, with a layer's values in the order of `nodes`. `positions` is where to draw each node;
    by default, a graph's `pos` attributes.

    Raises `TypeError` for a node or an edge of another form, and `ValueError` for an empty graph, a
    cost of 0 or less, or a missing position.
    """

    fields = ("node",)

    def __init__(
        self,
        graph_or_edges: Any,
        *,
        capacity: Capacity = None,
        layers: Mapping[str, Layer | PerCell] | None = None,
        positions: Mapping[Any, Iterable[float]] | None = None,
    ) -> None:
        graph = graph_or_edges
        if hasattr(graph, "is_directed"):
            edges = list(graph.edges(data="weight", default=1))
            given, self._directed = list(graph.nodes), bool(graph.is_directed())
            if positions is None and all("pos" in data for _, data in graph.nodes(data=True)):
                positions = dict(graph.nodes(data="pos"))
        else:
            edges = [_read_edge(edge) for edge in graph]
            given, self._directed = [node for edge in edges for node in edge[:2]], False
        given = [_plain(node) for node in dict.fromkeys(given)]
        if not given:
            raise ValueError("A network needs a node. Pass a graph, or a list of edges.")
        # Sorted, so that one graph is one map, in whatever order it was built.
        self._nodes = tuple(sorted(given, key=_sort_key))
        self._in_order = not hasattr(graph, "is_directed") or list(self._nodes) == given
        self._numbers = {node: number for number, node in enumerate(self._nodes)}
        self._links = self._link(edges)
        self._closed: frozenset[Hashable] = frozenset()
        self._positions = None if positions is None else self._read_positions(positions)
        super().__init__((len(self._nodes),), capacity, layers)

    def __repr__(self) -> str:
        return f"<Network of {len(self._nodes)} nodes>"

    @property
    def nodes(self) -> tuple[Any, ...]:
        """All the nodes, sorted."""
        return self._nodes

    @property
    def edges(self) -> list[tuple[Any, Any]]:
        """All the edges, sorted. In a network that is not `directed`, each is listed once."""
        nodes = self._nodes
        return [(nodes[a], nodes[b]) for a, b, _ in self._each_link() if self._directed or a < b]

    @property
    def directed(self) -> bool:
        """Whether its edges lead one way."""
        return self._directed

    @property
    def positions(self) -> Mapping[Any, tuple[float, float]] | None:
        """Where to draw each node, if that was given."""
        return self._positions and dict(self._positions)

    # Cells.

    def __contains__(self, cell: object) -> bool:
        return isinstance(cell, Hashable) and cell in self._numbers

    def cell_at(self, place: Any) -> Any:
        if isinstance(place, View):
            if not hasattr(place, "node"):
                raise TypeError(f"{place!r} is not on the network, as it has no public `node`.")
            place = place.node
        return self._nodes[self.index_of(place)]

    def index_of(self, cell: Any) -> int:
        try:
            return self._numbers[cell]
        except (KeyError, TypeError):
            hint = suggest(cell, self._nodes[:_LONGEST_SUGGESTING])
            raise ValueError(f"The network has no node {cell!r}. {hint}") from None

    def flat_index(self, cell: Any) -> int:
        return self.index_of(cell)

    def is_blocked(self, cell: Any) -> bool:
        return cell not in self._numbers or cell in self._closed

    def open_cells(self) -> list[Any]:
        return [node for node in self._nodes if node not in self._closed]

    def with_blocked(self, changes: Mapping[Any, bool]) -> Self:
        changes = {self.cell_at(node): blocked for node, blocked in changes.items()}
        closed = frozenset(node for node in {*self._closed, *changes} if changes.get(node, True))
        return self._changed(_closed=closed)

    def can_see(self, a: Any, b: Any) -> bool:
        one, other = self.index_of(self.cell_at(a)), self.index_of(self.cell_at(b))
        return one == other or other in self._links[one] or one in self._links[other]

    def _around(self, cell: Any, radius: int) -> list[Any]:
        centre = self._numbers[cell]
        if radius == 1:
            return [self._nodes[number] for number in self._links[centre]]
        if (found := self._neighborhoods.get(key := (centre, radius))) is None:
            seen = edge = {centre}
            while edge and (radius := radius - 1) >= 0:
                edge = {other for number in edge for other in self._links[number]} - seen
                seen |= edge
            if len(self._neighborhoods) * len(seen) > _MOST_REMEMBERED:
                self._neighborhoods.clear()
            found = self._neighborhoods[key] = [self._nodes[n] for n in sorted(seen - {centre})]
        return found

    @functools.cached_property
    def _neighborhoods(self) -> dict[tuple[int, int], list[Any]]:
        """By a node's number and a radius. A feed asks for the same one again in every tick."""
        return {}

    def _layout(self) -> Iterator[bytes]:
        closed = sorted(self._numbers[node] for node in self._closed)
        yield ascii(([_sort_key(node) for node in self._nodes], self._links, closed)).encode()

    # Diffusion.

    def inflow(self, values: Values) -> Values:
        sources, targets, shares = self._ways
        flow, size = values[sources] * shares, len(self._nodes)
        return np.subtract(np.bincount(targets, flow, size), np.bincount(sources, flow, size))

    @functools.cached_property
    def _ways(self) -> tuple[Any, Any, Values]:
        """The ends of each open edge, and the share of its source's value that flows along it."""
        closed = {self._numbers[node] for node in self._closed}
        ends = [(a, b) for a, b, _ in self._each_link() if a not in closed and b not in closed]
        sources, targets = np.array(ends, np.intp).reshape(-1, 2).T
        return sources, targets, 1 / np.array([len(own) for own in self._links], float)[sources]

    # Paths.

    def _route(self, start: Any, goal: Any, whole: bool) -> tuple[Any, ...] | None:
        paths, graph = self._paths
        route = paths.route(lambda _: graph, None, self._numbers[start], self._numbers[goal], whole)
        return None if route is None else tuple([self._nodes[number] for number in route])

    @functools.cached_property
    def _paths(self) -> tuple[Paths, Graph]:
        closed = {self._numbers[node] for node in self._closed}
        links = [link for link in self._each_link() if closed.isdisjoint(link[:2])]
        sources, targets, costs = np.array(links, np.float64).reshape(-1, 3).T
        dearest = max((cost for _, _, cost in self._each_link()), default=1)
        weights = whole_weights(costs, weight_scale(dearest * len(self._nodes)))

        def edges(sources: Values, targets: Values) -> Edges:
            order = np.argsort(sources, kind="stable")
            starts = np.searchsorted(sources[order], np.arange(len(self._nodes) + 1))
            return Edges(starts.astype(np.int32), targets[order].astype(np.int32), weights[order])

        return Paths(), Graph(edges(sources, targets), edges(targets, sources), not self._directed)

    # Reading the graph.

    def _link(self, edges: Iterable[tuple[Any, Any, Any]]) -> list[dict[int, float]]:
        """For each node, the cost of the cheapest edge to each of the others that it leads to."""
        links: list[dict[int, float]] = [{} for _ in self._nodes]
        for a, b, given in edges:
            cost = check_number(given, f"The cost of the edge {a, b}", positive=True)
            one, other = self._numbers[a], self._numbers[b]
            if one != other and cost < links[one].get(other, math.inf):
                links[one][other] = cost
                if not self._directed:
                    links[other][one] = cost
        return [dict(sorted(own.items())) for own in links]

    def _each_link(self) -> Iterator[tuple[int, int, float]]:
        return ((a, b, cost) for a, own in enumerate(self._links) for b, cost in own.items())

    def _read_positions(self, positions: Mapping[Any, Any]) -> dict[Any, tuple[float, float]]:
        read = {}
        for node in self._nodes:
            try:
                x, y, *_ = _numbers_in(at) if isinstance(at := positions[node], str) else at
                read[node] = float(x), float(y)
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"positions has no (x, y) for the node {node!r}.") from None
        return read

    def _per_cell(self, given: PerCell, what: str, missing: float) -> Values:
        values = super()._per_cell(given, what, missing)
        if not self._in_order and not isinstance(given, Mapping) and len(np.unique(values)) > 1:
            raise ValueError(
                f"{what} could be in the graph's order of nodes, or in the network's, which is "
                "sorted. Pass a dict by node."
            )
        return values


def _read_edge(edge: Any) -> tuple[Any, Any, Any]:
    match list(edge) if isinstance(edge, np.ndarray) else edge:
        case (a, b):
            return a, b, 1
        case (a, b, Mapping() as data):
            return a, b, data.get("weight", 1)
        case (a, b, cost):
            return a, b, cost
    raise TypeError(f"An edge is {edge!r}. Use (a, b), or (a, b, cost).")


def _numbers_in(text: str) -> list[str]:
    """Graph files hold a position as text: "27,162!" from Graphviz, or "(27, 162)"."""
    numbers = re.split(r"\s*[,;\s]\s*", text.strip("\"'()[]! "))
    if len(numbers) > 3:  # as with decimal commas
        raise ValueError(text)
    return numbers


def _plain(node: Any) -> Any:
    if isinstance(node, np.generic):
        return node.item()
    return tuple(map(_plain, node)) if type(node) is tuple else node


def _sort_key(node: object) -> tuple[Any, ...]:
    """An order for nodes that is the same in every process, even with mixed types."""
    if isinstance(node, Enum):
        return 0, type(node).__name__, node.name
    if isinstance(node, int | float) and not math.isnan(node):
        return 1, int(node) if isinstance(node, int) else node
    if isinstance(node, str):
        return 2, node
    if isinstance(node, tuple):
        return 3, tuple(map(_sort_key, node))
    raise TypeError(
        f"A node is {node!r}. Use a number, a string, an enum member, or a tuple of those."
    )
