"""A set of active states, with the transitions to try in it sorted in advance.

Transitions are listed children first, then their parent, and `ANY` last, each state's in the order
added. Each comes with the active leaves under its source, so that a search can skip it once inner
transitions have been chosen for all those leaves. The leaves are an int, with a bit for each place
in `nodes`.
"""

from __future__ import annotations

import bisect
import functools
import logging
import operator
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import attrs

from .events import Descriptor, Finished, Key, Signal, matches, topics_of
from .fields import ConfigurationFields, DispatchFields
from .keys import same_key

if TYPE_CHECKING:
    from .plan import Node, Plan, Row

# Outsiders choose event names, and regions multiply routes, so caches need a bound.
_CACHE_SIZE = 4096

_index = operator.attrgetter("index")
_number = operator.attrgetter("number")

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

# A transition, the index of the state that `me` refers to in it, and the leaves under its source.
Candidate: TypeAlias = "tuple[Row, int, int]"


def remember(cache: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    if len(cache) >= _CACHE_SIZE:
        cache.clear()
    cache[key] = value
    return value


@attrs.frozen
class Dispatch(DispatchFields):
    """The transitions that one kind of event may trigger in one configuration."""

    reactions: tuple[Candidate, ...]
    rows: tuple[Candidate, ...]
    holder: Node | None  # the state that postpones the event, if no transition takes it


class Configuration(ConfigurationFields):
    __slots__ = ("_postponing", "_served", "leaves")

    def __init__(self, plan: Plan, mask: int) -> None:
        self.mask = mask
        nodes: list[Node] = []
        leaves: list[Node] = []
        # Leaves under each state with transitions, children first.
        self._served: dict[Node, int] = {}
        if mask > 1:
            _collect(plan.nodes[0], mask, nodes, leaves, self._served)
        self.nodes = tuple(nodes or plan.nodes[:1])
        self.leaves = tuple(leaves)
        self.active: tuple[Key, ...] = tuple([node.key for node in nodes[1:]])
        self.state: Key | None = leaves[0].key if leaves else None
        self.first_leaf = leaves[0].index if leaves else 0
        self.dispatches: dict[object, Dispatch] = {}
        self._postponing: list[Node] | None = None

        immediate, clocked, staying, polled, late = [], [], [], [], []
        phased: dict[str, tuple[Candidate, ...]] = {}
        has_rivals = False
        for node, served in self._served.items():
            has_timer = False
            for row in node.eventless:
                if row.wildcard and self._is_off(row):
                    continue
                candidate = row, self.owner_of(row) if row.wildcard else node.index, served
                if row.immediate:
                    immediate.append(candidate)
                elif row.phase is not None:
                    phased[row.phase] = (*phased.get(row.phase, ()), candidate)
                elif row.clock is not None:
                    clocked.append(candidate)
                elif not row.plain_timer:
                    polled.append(candidate)
                elif row.choices:
                    polled.append(candidate)
                    has_rivals, has_timer = has_rivals or has_timer, True
                else:
                    staying.append(candidate)
            if node.children and node.holds_chart and (node.timers or node.clocks):
                late.append(node)
        self.immediate: tuple[Candidate, ...] = tuple(immediate)
        self.staying_timers: tuple[Candidate, ...] = tuple(staying)
        self.polled: tuple[Candidate, ...] = tuple(polled)
        self.leaving_timers = tuple([c for c in polled if _has_a_moment(c[0])])
        self.phased = phased
        self.clocked: tuple[Candidate, ...] = tuple(clocked)
        self.timed = tuple([row for row, _, _ in polled + staying])
        self.eventless = self.immediate + self.staying_timers + self.polled  # in the order tried
        self.gated_immediate = tuple([row for row, _, _ in immediate if row.gated])
        self.varying = tuple([row for row, _, _ in clocked if callable(row.rate)])
        self.eager = bool(immediate or self.varying)  # must be evaluated again after each event
        # A chart's own timers start once its first states have been entered.
        self.late_timers = tuple(late)
        self.has_rival_timers = has_rivals

    def __reduce__(self) -> tuple[Any, ...]:
        plan = self.nodes[0].plan
        return type(plan).configuration, (plan, self.mask)

    def owner_of(self, row: Row) -> int:
        """The index of the state that `me` refers to in `row`: for `ANY`, the first leaf."""
        if not row.wildcard:
            return row.source.index
        if row.scope is None:
            return self.first_leaf
        return self.leaves[bisect.bisect(self.leaves, row.source.index, key=_index)].index

    def inside(self, node: Node) -> tuple[Node, ...]:
        """The active descendants of `node`, in document order."""
        start = bisect.bisect_right(self.nodes, node.index, key=_index)
        return self.nodes[start : bisect.bisect_left(self.nodes, node.end, start, key=_index)]

    def has(self, node: Node) -> bool:
        return self.nodes[self._place(node)] is node

    def _place(self, node: Node) -> int:
        return bisect.bisect(self.nodes, node.index, key=_index) - 1

    def _is_off(self, wildcard: Row) -> bool:
        """An included chart's `ANY` transitions are disabled once it reaches a final state."""
        return wildcard.scope is not None and self.nodes[self._place(wildcard.source) + 1].final

    def dispatch(self, event: object) -> Dispatch:
        kind = kind_of(event)
        return self.dispatches.get(kind) or remember(self.dispatches, kind, self._plan_for(event))

    def _plan_for(self, event: object) -> Dispatch:
        if self._postponing is None:
            self._postponing = [node for node in self.nodes if node.postpone]
        holders = [node for node in self._postponing if matches(node.postpone, event)]
        held_back = {node for holder in holders for node in (holder, *holder.ancestors)}
        reactions, rows = [], []
        for row in self._rows_for(event):
            if row.wildcard and not row.choices:
                reactions.append(self._candidate(row))
            elif row.source not in held_back:
                rows.append(self._candidate(row))
        if not (reactions or rows or holders):
            cls: type = type(event)
            _warn_of_namesake(self.nodes[0].plan, cls)
        return Dispatch(tuple(reactions), tuple(rows), holders[-1] if holders else None)

    def _rows_for(self, event: object) -> Iterator[Row]:
        topics, finished = topics_of(event), None
        sources: Iterable[Node] = self._served
        if isinstance(event, Finished):
            finished = self._named(event.state)
            around = {self.nodes[0], *finished, *(a for n in finished for a in n.ancestors)}
            sources = sorted(
                filter(self._served.__contains__, around), key=lambda node: (node.end, -node.index)
            )
        for node in sources:
            filed = {row for topic in topics for row in node.listeners.get(topic, ())}
            for row in sorted(filed, key=_number):
                if finished is not None and node.parent and not _sees(row, finished):
                    continue
                if matches(row.on, event) and not (row.wildcard and self._is_off(row)):
                    yield row

    def _named(self, key: object) -> list[Node]:
        """The active states with that key. A bare value may equal the members of several enums."""
        node = self.nodes[0].plan.by_key.get(key) if isinstance(key, Key) else None
        if node is not None:
            return [node] if self.has(node) else []
        return [node for node in self.nodes if same_key(node.key, key)]

    def _candidate(self, row: Row) -> Candidate:
        source, served = row.source, self._served[row.source]
        if isinstance(row.on[0], Descriptor):
            # In XState, any inner transition overrides this one. So claim the source and its
            # ancestors, and not the leaves: every inner transition claims those too.
            served = sum(1 << self._place(node) for node in (source, *source.ancestors))
        return row, self.owner_of(row), served


@functools.lru_cache(maxsize=1024)
def waits_for_namesake(plan: Plan, cls: type) -> bool:
    """Whether the chart awaits another class of the same name, as after a notebook cell reran."""
    name = cls.__module__, cls.__qualname__
    wanted = (on for node in plan.nodes for row in node.rows for on in row.on)
    alike = [
        on for on in wanted if isinstance(on, type) and (on.__module__, on.__qualname__) == name
    ]
    return bool(alike) and not issubclass(cls, tuple(alike))


@functools.lru_cache(maxsize=1024)
def _warn_of_namesake(plan: Plan, cls: type) -> None:
    if waits_for_namesake(plan, cls):
        logging.getLogger("fsm_actors").warning(
            "Chart %r got a %s, but its rows wait for another class of that name, so none takes "
            "it. Was the class defined again? Build the chart again too, and reload it.",
            plan.name,
            cls.__name__,
        )


def kind_of(event: object) -> Hashable:
    """The key for caching an event's dispatch: its class and any value that `on` can match."""
    cls: type = type(event)
    if isinstance(event, Finished):
        return cls, type(event.state), event.state
    if isinstance(event, Signal):
        return cls, event.name
    if cls is str:
        return event
    return (cls, event) if isinstance(event, str | Enum) else cls


def _collect(
    node: Node, mask: int, nodes: list[Node], leaves: list[Node], served: dict[Node, int]
) -> int:
    """Add `node` and its active descendants. Returns the bits of the leaves among them."""
    nodes.append(node)
    if not node.children:
        leaves.append(node)
        under = 1 << len(nodes) - 1
    elif node.parallel:
        under = 0
        for region in node.children:
            under |= _collect(region, mask, nodes, leaves, served)
    else:
        child = node.children[(mask >> node.shift & node.digits) - 1]
        under = _collect(child, mask, nodes, leaves, served)
    if node.rows:
        served[node] = under
    return under


def _sees(row: Row, finished: list[Node]) -> bool:
    """Whether the transition gets the `Finished` event of one of those states."""
    return any(map(row.source.contains, finished)) if row.wildcard else row.source in finished


def _has_a_moment(row: Row) -> bool:
    """Whether a polled row fires between the ticks of exact time.

    One with a `when` and no cooldown must leave its source, or it would fire again at each try.
    """
    if row.timer is None or not row.choices:
        return False
    if row.plain_timer or row.cooldown:
        return True
    if row.wildcard:
        return not row.reenter
    stays = row.source.covers if row.reenter is False else row.source.contains
    return row.reenter or not any(
        stays(to) for choice in row.choices for to in choice.targets or ()
    )
