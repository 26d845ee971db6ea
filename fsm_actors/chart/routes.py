"""Which states a transition exits and enters: the geometry of the W3C SCXML algorithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import attrs

from .configuration import Configuration, remember
from .fields import RouteFields

if TYPE_CHECKING:
    from .events import Key
    from .plan import Node, Plan, Row

History: TypeAlias = "dict[Node, tuple[Node, ...]]"


@attrs.define(eq=False)
class Route(RouteFields):
    """The states that one transition exits and enters, from one configuration."""

    exits: tuple[Node, ...]  # inner first
    enters: tuple[Node, ...]  # outer first
    exit_mask: int
    enter_mask: int
    left: tuple[Node, ...]  # the leaves among the exits
    source: Key | None  # the leaf that records give as the source
    target: Node  # the leaf that records give as the target
    again: tuple[Node, ...] = ()  # both exited and entered
    is_fixed: bool = True  # False if it depends on what a history state remembers

    def describe(self, cause: object) -> tuple[object, ...]:
        """The fields of the transition's `Changed` record."""
        exited = tuple(node.key for node in self.exits)
        entered = tuple(node.key for node in self.enters)
        return self.source, self.target.key, cause, exited, entered


def resolve(targets: tuple[Node, ...], history: History | None) -> tuple[Node, ...]:
    """`targets`, with each history state replaced by what it remembers or by its default."""
    if history is None:
        return targets
    real: list[Node] = []
    for target in targets:
        if target.history:
            real += history.get(target) or resolve(target.initial, history)
        else:
            real.append(target)
    return tuple(real)


def record_history(config: Configuration, domain: Node, history: History) -> None:
    for node in config.inside(domain):
        for memory in node.histories:
            if memory.history == "deep":
                history[memory] = tuple([n for n in config.inside(node) if not n.children])
            else:
                history[memory] = tuple([n for n in config.inside(node) if n.parent is node])


def row_domain(row: Row, targets: tuple[Node, ...]) -> Node:
    """The innermost state that a transition leaves active. All inside it is exited."""
    source, reenter = row.source, row.reenter
    if row.wildcard or (not reenter and all(map(source.contains, targets))):
        return source
    if reenter is False and len(targets) == 1 and targets[0].covers(source):
        return targets[0]
    return _around(source, targets, None)


def request_domain(config: Configuration, targets: tuple[Node, ...]) -> Node:
    """The domain of a `change_state`, which has no source and so disturbs as little as it can."""
    return _around(targets[0], targets, config)


def _around(node: Node, targets: tuple[Node, ...], among: Configuration | None) -> Node:
    for ancestor in node.ancestors[:-1]:
        fits = not ancestor.parallel and all(map(ancestor.contains, targets))
        if fits and (among is None or among.has(ancestor)):
            return ancestor
    return node.ancestors[-1]


def find_route(
    config: Configuration,
    source: Node,
    domain: Node,
    targets: tuple[Node, ...],
    history: History | None,
) -> Route:
    enters: list[Node] = []
    wanted: dict[Node, Node] = {}  # by parent
    is_fixed = True

    def want(nodes: tuple[Node, ...]) -> None:
        for node in nodes:
            while node.parent is not None and wanted.get(node.parent) is not node:
                wanted[node.parent] = node
                node = node.parent

    def descend(node: Node) -> None:
        nonlocal is_fixed
        if not node.children:
            return
        if not node.parallel and node not in wanted:
            is_fixed = is_fixed and not any(default.history for default in node.initial)
            want(resolve(node.initial, history))
        for child in node.children if node.parallel else (wanted[node],):
            enters.append(child)
            descend(child)

    want(targets)
    descend(domain)
    inside = config.inside(domain)
    left = tuple([node for node in inside if not node.children])
    return Route(
        exits=inside[::-1],
        enters=tuple(enters),
        exit_mask=config.mask & domain.inner_bits,
        enter_mask=sum(node.code for node in enters),
        left=left,
        source=_leaf_under(source, left).key if left else None,
        target=_leaf_under(targets[0], tuple(node for node in enters if not node.children)),
        again=tuple(set(inside).intersection(enters)),
        is_fixed=is_fixed,
    )


def first_mask(plan: Plan, states: tuple[Node, ...]) -> int:
    """The mask of a machine that starts in `states` or, with none, in the initial state."""
    root = plan.nodes[0]
    route = find_route(plan.configuration(1), root, root, resolve(states or root.initial, {}), {})
    return remember(plan.first_masks, states, 1 | route.enter_mask)


def _leaf_under(node: Node, leaves: tuple[Node, ...]) -> Node:
    return next(filter(node.covers, leaves), leaves[0])
