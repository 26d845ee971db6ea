"""A set of active states, with the rows to try in it laid out in advance.

Rows are listed children first, then their parent, and `ANY` last, each state's in the order
added. Each comes with the leaves it would serve, so that a search can tell when an inner row has
already spoken for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import attrs

from .events import Descriptor, Finished, Signal, matches
from .keys import same_key

if TYPE_CHECKING:
    from .events import Key
    from .plan import Node, Plan, Row
    from .routes import Route

# Regions multiply configurations, and outsiders choose event names, so caches need a bound.
_CACHE_SIZE = 4096

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

# The row, the index of the state that `me` then stands for, and the leaves under the source.
Candidate: TypeAlias = "tuple[Row, int, int]"


def remember(cache: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    if len(cache) >= _CACHE_SIZE:
        cache.clear()
    cache[key] = value
    return value


@attrs.frozen
class Dispatch:
    """What one kind of event meets in one configuration."""

    reactions: tuple[Candidate, ...]
    rows: tuple[Candidate, ...]
    holder: Node | None  # the state that postpones it, if no row takes it


class Configuration:
    __slots__ = (
        "_candidates",
        "active",
        "clocked",
        "dispatches",
        "eager",
        "eventless",
        "first_leaf",
        "gated_immediate",
        "has_rival_timers",
        "immediate",
        "late_timers",
        "leaves",
        "mask",
        "nodes",
        "polled",
        "routes",
        "state",
        "staying_timers",
        "timed",
        "varying",
    )

    def __init__(self, plan: Plan, mask: int) -> None:
        self.mask = mask
        self.nodes = _nodes_in(plan, mask)
        self.leaves = tuple(node for node in self.nodes[1:] if not node.children)
        self.active: tuple[Key, ...] = tuple(node.key for node in self.nodes[1:])
        self.state: Key | None = self.leaves[0].key if self.leaves else None
        self.first_leaf = self.leaves[0].index if self.leaves else 0
        self.dispatches: dict[object, Dispatch] = {}
        self.routes: dict[Hashable, Route] = {}

        leaf_mask = sum(leaf.bit for leaf in self.leaves)
        children_first = sorted(
            self.nodes, key=lambda node: ((node.bit | node.below).bit_length(), -node.index)
        )
        self._candidates = tuple(
            (row, self.owner_of(row), _served(row, leaf_mask))
            for node in (children_first if self.leaves else ())
            for row in node.rows
            if not (row.wildcard and row.scope and _has_ended(node, mask))
        )
        self.immediate = self._where(lambda row: row.immediate)
        self.staying_timers = self._where(lambda row: _is_polled(row) and _only_rings(row))
        self.polled = self._where(lambda row: _is_polled(row) and not _only_rings(row))
        self.timed = tuple(row for row, _, _ in self.polled + self.staying_timers)
        self.eventless = self.immediate + self.staying_timers + self.polled  # in the order tried
        self.gated_immediate = tuple(row for row, _, _ in self.immediate if row.gated)
        self.clocked = self._where(lambda row: row.clock is not None)
        self.varying = tuple(row for row, _, _ in self.clocked if callable(row.rate))
        self.eager = bool(self.immediate or self.varying)  # It looks again after each event.
        # A chart's own timers start once its first states have been entered.
        self.late_timers = tuple(
            node for node in children_first if node.holds_chart and (node.timers or node.clocks)
        )
        timed_states = [row.source for row, _, _ in self.polled if row.plain_timer]
        self.has_rival_timers = len(set(timed_states)) < len(timed_states)

    def __reduce__(self) -> tuple[Any, ...]:
        plan = self.nodes[0].plan
        return type(plan).configuration, (plan, self.mask)

    def owner_of(self, row: Row) -> int:
        """The index of the state that `me` stands for in that row: for `ANY`, the first leaf."""
        if not row.wildcard:
            return row.source.index
        return next(leaf.index for leaf in self.leaves if leaf.bit & row.source.below)

    def _where(self, wanted: Callable[[Row], bool]) -> tuple[Candidate, ...]:
        return tuple(candidate for candidate in self._candidates if wanted(candidate[0]))

    def dispatch(self, event: object) -> Dispatch:
        cls = type(event)
        if found := self.dispatches.get((cls, event) if cls is str else cls):
            return found
        kind = kind_of(event)
        return self.dispatches.get(kind) or remember(self.dispatches, kind, self._plan_for(event))

    def _plan_for(self, event: object) -> Dispatch:
        holders = [node for node in self.nodes if matches(node.postpone, event)]
        held_back = 0
        for node in holders:
            held_back |= node.line

        def wants(row: Row) -> bool:
            if isinstance(event, Finished) and row.source.parent:
                seen = row.source.below if row.wildcard else row.source.bit
                if not any(n.bit & seen and same_key(n.key, event.state) for n in self.nodes):
                    return False
            return matches(row.on, event)

        return Dispatch(
            reactions=self._where(lambda row: _is_reaction(row) and wants(row)),
            rows=self._where(
                lambda row: not _is_reaction(row) and not row.source.bit & held_back and wants(row)
            ),
            holder=holders[-1] if holders else None,
        )


def kind_of(event: object) -> Hashable:
    """All that rows can tell about an event. Some are matched by value as well as by class."""
    cls: type = type(event)
    if isinstance(event, Finished):
        return cls, type(event.state), event.state
    if isinstance(event, Signal):
        return cls, event.name
    return (cls, event) if isinstance(event, str | Enum) else cls


def _has_ended(included: Node, mask: int) -> bool:
    return any(child.final and child.bit & mask for child in included.children)


def _nodes_in(plan: Plan, mask: int) -> tuple[Node, ...]:
    nodes = []
    while mask:
        lowest = mask & -mask
        nodes.append(plan.nodes[lowest.bit_length() - 1])
        mask ^= lowest
    return tuple(nodes)


def _served(row: Row, leaf_mask: int) -> int:
    if row.on and isinstance(row.on[0], Descriptor):
        # A state's line is part of each descendant's, so any one inner row speaks for all of it.
        return row.source.line
    return (row.source.bit | row.source.below) & leaf_mask


def _is_polled(row: Row) -> bool:
    return not row.on and not row.immediate and row.clock is None


def _only_rings(row: Row) -> bool:
    return row.plain_timer and not row.choices


def _is_reaction(row: Row) -> bool:
    return row.wildcard and not row.choices
