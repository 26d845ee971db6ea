"""A compiled chart. It is worked out once and shared by all the chart's machines.

States are numbered in document order: a parent before its children, and siblings in the order
added. So the descendants of a state are a range of numbers.

A set of active states is one small int, its *mask*. Each state with children, unless they are
regions, has a few bits for the number of the one that is active. Siblings are never active
together, so what is inside them shares the bits that follow, while regions lie side by side. A mask
thus grows with the states that are active at once, and not with the chart. The lowest bit is the
root's, so a machine that has not started has the mask 1.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ..errors import ChartError, label, suggest
from .configuration import Configuration
from .declarations import as_keys
from .fields import ChoiceFields, NodeFields, PlanFields, RowFields
from .keys import KeyMap

if TYPE_CHECKING:
    from .declarations import Animation, Delay, Weight
    from .events import Key, Pattern
    from .routes import Route

# Regions multiply configurations, so a plan's cache of them is bounded. It has room for thousands
# of small ones, and one more for each state. The unit is the memory that one active state takes.
_ROOM = 2**19
_ROOM_PER_STATE = 256
_EMPTY_CONFIGURATION = 120


@attrs.define(eq=False, repr=False)
class Node(NodeFields):
    """A state, a history pseudo-state, or the root."""

    key: Key
    index: int
    parent: Node | None
    behavior: Callable[[], Any] | None = None
    animation: Animation | None = None
    final: bool = False
    parallel: bool = False
    history: str | None = None
    postpone: tuple[Pattern, ...] = ()
    initial: tuple[Node, ...] = ()
    children: list[Node] = attrs.Factory(list)
    histories: list[Node] = attrs.Factory(list)
    rows: list[Row] = attrs.Factory(list)
    timers: list[Row] = attrs.Factory(list)  # its transitions with `after`
    clocks: list[Row] = attrs.Factory(list)  # its transitions with `rate` or `every`
    eventless: list[Row] = attrs.Factory(list)  # its transitions with no `on`
    listeners: dict[str, list[Row]] = attrs.Factory(dict)  # its transitions with `on`, by topic
    includes: str | None = None  # the name of the chart that is nested as this state
    members: KeyMap[Node] = attrs.Factory(KeyMap)  # that chart's states, by unprefixed key
    aliases: dict[Node, Key] = attrs.Factory(dict)  # its key in each enclosing included chart
    scope: Node | None = None  # the state that its own chart was included as
    ancestors: tuple[Node, ...] = attrs.field(init=False)  # inner first
    end: int = 0  # the index that follows those of its descendants
    plan: Plan = attrs.field(init=False)
    routes: dict[Hashable, Route] = attrs.Factory(dict)  # cached, for transitions from it

    # Its bits in a mask.
    code: int = 0  # the bits that mark it as its parent's active child
    inner_bits: int = 0  # all the bits that its descendants use
    shift: int = 0  # the number of its active child is `mask >> shift & digits`
    digits: int = 0

    def __attrs_post_init__(self) -> None:
        self.ancestors = (self.parent, *self.parent.ancestors) if self.parent else ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan.node, (self.plan, self.index)

    def contains(self, other: Node) -> bool:
        """Whether `other` is a descendant of this state."""
        return self.index < other.index < self.end

    def covers(self, other: Node) -> bool:
        """Whether `other` is this state or a descendant."""
        return self.index <= other.index < self.end

    @property
    def holds_chart(self) -> bool:
        """True of the root, and of a state that a chart was included as."""
        return self.parent is None or self.includes is not None


@attrs.define(eq=False, repr=False)
class Choice(ChoiceFields):
    """One target of a transition."""

    targets: tuple[Node, ...] | None  # None is PREVIOUS, unless it `resumes`
    weight: Weight | None  # None unless there is a draw
    animation: Animation | None
    resumes: bool = False


@attrs.define(eq=False, repr=False)
class Row(RowFields):
    """A transition from one source. An `add_transition` with several sources makes several."""

    number: int  # the same for all its sources, which therefore share a cooldown
    source: Node
    on: tuple[Pattern, ...]
    when: Callable[..., object] | None
    do: Callable[..., object] | None
    animation: Animation | None  # for a transition with no target
    choices: tuple[Choice, ...]
    after: Delay | None
    timer: int | None  # its place among the source's `timers`
    rate: Weight | None
    every: Delay | None
    clock: int | None  # its place among the source's `clocks`
    phase: str | None
    cooldown: float | None
    immediate: bool
    reenter: bool | None
    suspend: bool
    id: str | None
    scope: Node | None  # the state that its own chart was included as
    wildcard: bool  # written with ANY, so `source` is the root or an included chart's state
    is_exit: bool
    place: str
    gated: bool = attrs.field(init=False)  # whether a timer or a cooldown can disable it
    plain_timer: bool = attrs.field(init=False)
    domains: dict[tuple[Node, ...], Node] = attrs.field(factory=dict, init=False)  # by targets

    def __attrs_post_init__(self) -> None:
        self.gated = self.timer is not None or self.cooldown is not None
        self.plain_timer = self.timer is not None and not self.on and self.when is None


@attrs.define(eq=False, repr=False)
class Plan(PlanFields):
    chart: Any  # the `Chart`, which imports this module
    name: str
    data_class: Callable[[], Any] | None
    public: tuple[str, ...]
    nodes: list[Node]  # in document order, from the root
    by_key: KeyMap[Node]
    has_history: bool
    has_includes: bool
    phases: tuple[str, ...]  # in the order in which transitions first name them
    max_postponed: float
    # `by_key` as a plain dict: quicker, but it confuses equal members of different enums.
    _quick: dict[Key, Node] = attrs.field(init=False)
    configurations: dict[int, Configuration] = attrs.field(factory=dict, init=False)
    taken: dict[object, bool] = attrs.field(factory=dict, init=False)  # by kind of event
    first_masks: dict[tuple[Node, ...], int] = attrs.field(factory=dict, init=False)  # by states
    _room: int = attrs.field(default=0, init=False)  # left in `configurations`

    def __attrs_post_init__(self) -> None:
        allot_bits(self.nodes[0])
        for node in self.nodes:
            node.plan = self
        self._quick = dict(self.by_key)
        plans_in_use.add(self)

    # A copied machine shares its plan, and a pickled one compiles it again from the chart.

    def __deepcopy__(self, memo: object) -> Plan:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("_freeze"), (self.chart,)

    def node(self, index: int) -> Node:
        return self.nodes[index]

    def configuration(self, mask: int) -> Configuration:
        return self.configurations.get(mask) or self._add_configuration(mask)

    def _add_configuration(self, mask: int) -> Configuration:
        if self._room <= 0:
            self.configurations.clear()
            self._room = _ROOM + _ROOM_PER_STATE * len(self.nodes)
        config = self.configurations[mask] = Configuration(self, mask)
        self._room -= _EMPTY_CONFIGURATION + len(config.nodes)
        return config

    def find(self, key: Key) -> Node:
        try:
            node = self._quick[key]
            return node if node.key is key or type(key) is str else self.by_key[key]
        except (KeyError, TypeError):
            raise ChartError(
                f"Chart {self.name!r} has no state {label(key)}. {suggest(key, self.by_key)}"
            ) from None

    def find_in(self, scope: Node | None, key: Key) -> Node:
        """Like `find`, for an included chart's hook: its own states first, then its hosts'."""
        try:
            return self.find(self.full_key(scope, key))
        except ChartError:
            if scope is None:
                raise
        raise ChartError(
            f"Chart {scope.includes!r}, included in {self.name!r} as {label(scope.key)}, has no "
            f"state {label(key)}. {suggest(key, scope.members)}"
        )

    def full_key(self, scope: Node | None, key: Key) -> Key:
        """The prefixed key of a state that a hook in `scope` names, or else `key` itself."""
        while scope is not None:
            if isinstance(key, Hashable) and key in scope.members:
                return scope.members[key].key
            scope = scope.scope
        return key

    def find_together(self, keys: Key | tuple[Key, ...]) -> tuple[Node, ...]:
        """Like `find`, for states that are to be entered at once."""
        nodes = tuple(map(self.find, as_keys(keys, "state")))
        if problem := why_not_together(nodes):
            raise ChartError(f"In chart {self.name!r}, {problem}")
        return nodes

    def find_real(self, key: Key, scope: Node | None = None) -> Node:
        """Like `find`, but refuses a history state, which is never active."""
        node = self.find(key) if scope is None else self.find_in(scope, key)
        if node.history:
            raise ChartError(
                f"Chart {self.name!r}: the history state {label(key)} is never active. "
                "Name its parent or one of the parent's children."
            )
        return node

    def make_data(self, data: object) -> Any:
        """The data for a new machine: what it was given, or else the default."""
        cls = self.data_class
        if cls is None:
            return data
        if data is None:
            try:
                return cls()
            except TypeError as error:
                error.add_note(f"Chart {self.name!r} was given no data. Pass it after the chart.")
                raise
        if isinstance(data, type) or (_is_checkable(cls) and not isinstance(data, cls)):  # type: ignore[arg-type]
            raise TypeError(
                f"Chart {self.name!r} was given {data!r} as data. Pass {cls.__name__}(...), "
                "which is the chart's data_class."
            )
        return data


def why_not_together(nodes: Sequence[Node]) -> str | None:
    if len(nodes) < 2:
        return None
    # If any two clash, then so do two that are next to each other in document order.
    in_order = sorted(nodes, key=lambda node: _extent(node).index)
    if not any(itertools.starmap(_clash, itertools.pairwise(in_order))):
        return None
    first, second = next(pair for pair in itertools.combinations(nodes, 2) if _clash(*pair))
    return (
        f"{label(first.key)} and {label(second.key)} cannot be entered together. "
        "Name states in different regions of a parallel state."
    )


def _clash(first: Node, second: Node) -> bool:
    one, other = _extent(first), _extent(second)
    meeting = next(node for node in (one, *one.ancestors) if node.covers(other))
    return meeting in (one, other) or not meeting.parallel


def _extent(node: Node) -> Node:
    """A history state can stand for anything inside its parent."""
    return node.ancestors[0] if node.history else node


def innermost(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The states that contain none of the others."""
    outer = {ancestor for node in nodes for ancestor in node.ancestors}
    return tuple(node for node in nodes if node not in outer)


plans_in_use: weakref.WeakSet[Plan] = weakref.WeakSet()


def misspelt_state(key: Key, charts: Iterable[str]) -> str | None:
    """A warning's text if no chart has the state `key`. Hints come from the `charts` named.

    A state of any chart in the process is accepted, since that chart's actors may be spawned later.
    """
    plans = list(plans_in_use)
    if plans and not any(key in plan.by_key for plan in plans):
        names = set(charts)
        keys = [k for plan in plans if not names or plan.name in names for k in plan.by_key]
        hint = suggest(key, sorted(set(keys), key=label))
        return f"No chart has a state {label(key)}. {hint}"
    return None


def _is_checkable(cls: object) -> bool:
    """Protocols, typed dicts and factories cannot be used with `isinstance`."""
    try:
        isinstance(None, cls)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True


def allot_bits(node: Node, first: int = 1) -> int:
    """Give mask bits, from `first` on, to the descendants of `node`. Returns the next free bit."""
    free = first
    if node.parallel:
        for region in node.children:
            free = allot_bits(region, free)
    elif node.children:
        width = len(node.children).bit_length()
        node.shift, node.digits = first, (1 << width) - 1
        for number, child in enumerate(node.children, 1):
            child.code = number << first
            free = max(free, allot_bits(child, first + width))
    node.inner_bits = (1 << free - first) - 1 << first
    return free
