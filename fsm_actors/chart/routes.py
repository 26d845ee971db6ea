"""Which states a transition exits and enters: the geometry of the W3C SCXML algorithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import attrs

from .configuration import Configuration, remember

if TYPE_CHECKING:
    from .events import Key
    from .plan import Node, Row

History: TypeAlias = "dict[Node, tuple[Node, ...]]"


@attrs.define(eq=False)
class Route:
    exits: tuple[Node, ...]  # inner first
    enters: tuple[Node, ...]  # outer first
    exit_mask: int
    enter_mask: int
    left: tuple[Node, ...]  # the leaves among the exits
    source: Key | None  # the leaf that it is said to lead from
    target: Node  # and to

    def describe(self, cause: object) -> tuple[object, ...]:
        """The fields of its `Changed` record."""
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
    for node in config.nodes:
        if node.histories and node.bit & domain.below:
            for memory in node.histories:
                kept = config.leaves if memory.history == "deep" else node.children
                history[memory] = tuple(n for n in kept if n.bit & config.mask & node.below)


def row_domain(row: Row, targets: tuple[Node, ...]) -> Node:
    """The innermost state that a row leaves active. All that is active inside it is exited."""
    source, reenter, wanted = row.source, row.reenter, sum(target.bit for target in targets)
    if row.wildcard or (not reenter and not wanted & ~source.below):
        return source
    if reenter is False and len(targets) == 1 and wanted & source.line:
        return targets[0]
    return _around(source, wanted, ~0)


def request_domain(config: Configuration, targets: tuple[Node, ...]) -> Node:
    """The domain of a `change_state`, which has no source and so disturbs as little as it can."""
    return _around(targets[0], sum(target.bit for target in targets), config.mask)


def _around(node: Node, wanted: int, allowed: int) -> Node:
    for ancestor in node.ancestors:
        if not ancestor.parallel and ancestor.bit & allowed and not wanted & ~ancestor.below:
            break
    return ancestor


def find_route(
    config: Configuration,
    source: Node,
    domain: Node,
    targets: tuple[Node, ...],
    history: History | None,
) -> Route:
    key = (source, domain, targets)
    if route := config.routes.get(key):
        return route

    enters: list[Node] = []
    wanted = 0
    cacheable = True

    def want(nodes: tuple[Node, ...]) -> None:
        nonlocal wanted
        for node in nodes:
            wanted |= node.line

    def descend(node: Node) -> None:
        nonlocal cacheable
        if not node.parallel and not wanted & node.below:
            cacheable = cacheable and not any(default.history for default in node.initial)
            want(resolve(node.initial, history))
        for child in node.children:
            if node.parallel or child.bit & wanted:
                enters.append(child)
                descend(child)

    want(targets)
    descend(domain)
    exits = tuple(node for node in reversed(config.nodes) if node.bit & domain.below)
    left = tuple(leaf for leaf in config.leaves if leaf.bit & domain.below)
    route = Route(
        exits=exits,
        enters=tuple(enters),
        exit_mask=config.mask & domain.below,
        enter_mask=sum(node.bit for node in enters),
        left=left,
        source=_leaf_under(source, left).key if left else None,
        target=_leaf_under(targets[0], tuple(node for node in enters if not node.children)),
    )
    return remember(config.routes, key, route) if cacheable else route


def _leaf_under(node: Node, leaves: tuple[Node, ...]) -> Node:
    return next((leaf for leaf in leaves if leaf.line & node.bit), leaves[0])
