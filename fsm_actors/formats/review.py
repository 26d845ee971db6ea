"""Finds what is legal in a chart but probably not meant."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..chart.chart import Chart, definition_of, preview
from ..chart.events import Pattern, covers
from ..chart.plan import Choice, Node, Plan, Row
from ..chart.routes import row_domain
from ..diagrams.captions import key_text, trigger_text, value_text
from ..errors import label
from .draft import Scripted

# Each row is compared with at most this many before it, so that no chart takes long.
_COMPARED = 200


def review(chart: Chart[Any]) -> list[str]:
    """Warnings of unreachable states, dead ends and shadowed rows, each after its place."""
    plan, declared = preview(chart), definition_of(chart)
    shadows = {row: earlier for node in plan.nodes for row, earlier in _shadowed(node)}
    live = {node: [row for row in node.rows if row not in shadows] for node in plan.nodes}
    reachable, leavable = _reachable(plan, live), _leavable(plan, live)
    warnings = []
    for node in plan.nodes[1:]:
        start = f"{declared.states[node.key].place}: the state {label(node.key)}"
        if not node.bit & reachable:
            if node.ancestors[0].bit & reachable and not node.history:
                warnings.append(
                    f"{start} is unreachable: no row leads to it. "
                    "Add one, unless code goes there with change_state."
                )
        elif not (node.children or node.history or node.final or node.bit & leavable):
            warnings.append(
                f"{start} is a dead end: no row leads out of it. Add one, or make it final."
            )
    for row, earlier in shadows.items():
        source = label(row.source.key) if row.source.parent else "any state"
        trigger = f" ({text})" if (text := trigger_text(row)) else ""
        warnings.append(
            f"{declared.rows[row.number].place}: this row from {source}{trigger} is shadowed: the "
            f"one at {declared.rows[earlier.number].place} always comes first. "
            "Remove one, or tell them apart with a condition or weights."
        )
    return warnings


def _possible(row: Row) -> list[Choice]:
    return [choice for choice in row.choices if choice.weight != 0]


def _reachable(plan: Plan, live: dict[Node, list[Row]]) -> int:
    root = plan.nodes[0]
    reached = by_default = 0
    # Targets, with the state inside which the way to them is entered.
    waiting: list[tuple[tuple[Node, ...], Node]] = [((root,), root)]
    while waiting:
        targets, domain = waiting.pop()
        wanted = 0
        for target in targets:
            wanted |= target.line
        for node in {node for target in targets for node in (target, *target.ancestors)}:
            if not node.bit & reached:
                reached |= node.bit
                waiting += [
                    (choice.targets, row_domain(row, choice.targets))
                    for row in live[node]
                    for choice in _possible(row)
                    if choice.targets
                ]
            if node.parallel and node.line & domain.bit:
                skipped = wanted | by_default
                waiting += [((each,), each) for each in node.children if not each.bit & skipped]
            if node in targets and not node.bit & by_default:
                by_default |= node.bit
                waiting.append((node.initial, node.ancestors[0] if node.history else node))
    return reached


def _leavable(plan: Plan, live: dict[Node, list[Row]]) -> int:
    """The states that some row may exit for a different one."""
    leavable = 0
    for node in plan.nodes:
        if node.behavior is not None and not _is_scripted(node.behavior):
            leavable |= node.bit | node.below  # Python may call change_state
        for choice in (choice for row in live[node] for choice in _possible(row)):
            if choice.targets is None:
                leavable |= node.bit | node.below
                continue
            wanted = sum(target.bit for target in choice.targets)
            left = node.bit | node.below
            for ancestor in node.ancestors:
                if ancestor.parallel and wanted & ~ancestor.below:
                    left |= ancestor.below  # leaving one region leaves them all
            leavable |= left & ~wanted
    return leavable


def _is_scripted(behavior: object) -> bool:
    return isinstance(behavior, type) and issubclass(behavior, Scripted)


def _shadowed(node: Node) -> Iterator[tuple[Row, Row]]:
    """Each row of `node` that can never fire, with one that is the reason."""
    certain: dict[str, list[Row]] = defaultdict(list)
    for row in filter(_is_certain, node.rows):
        for topic in {*map(_topic, row.on)} or {""}:
            certain[topic].append(row)
    for row in node.rows:
        if row.source.parent is None and row.on and not row.choices:
            continue  # a reaction always runs
        topics = [_topic(row.on[0]), "*"] if row.on else [""]
        if row.on and isinstance(row.on[0], type):
            topics += [base.__name__ for base in row.on[0].__mro__]
        for other in itertools.islice(
            itertools.chain(*map(certain.__getitem__, topics)), _COMPARED
        ):
            if other is not row and _hides(other, row):
                yield row, other
                break


def _topic(pattern: Pattern) -> str:
    """Patterns can overlap only if this is the same, or is "*" for one of them."""
    return "*" if isinstance(pattern, type) else key_text(pattern).partition(".")[0] or "*"


def _is_certain(row: Row) -> bool:
    """Whether it is taken whenever its event, time and condition allow."""
    if row.cooldown is not None:
        return False
    if not row.choices:
        return row.source.parent is not None and not row.plain_timer
    return any(c.targets and not callable(c.weight) for c in _possible(row))


def _hides(first: Row, row: Row) -> bool:
    condition = _condition(first)
    if condition and (condition != _condition(row) or "random(" in condition):
        return False
    soonest, latest = _delay(row)[0], _delay(first)[1]
    is_before = first.number < row.number
    if first.on:
        covered = bool(row.on) and all(any(covers(a, b) for a in first.on) for b in row.on)
        return is_before and covered and latest <= soonest
    if first.plain_timer and row.timer is not None and latest < soonest and _leaves(first):
        return True
    if row.on or (row.plain_timer and not row.choices) or latest > soonest:
        return False
    if first.immediate and not row.immediate:
        return _leaves(first)
    if first.plain_timer and not _leaves(first):
        return False  # it fires once, and then lets the others have their turn
    return is_before and first.immediate == row.immediate


def _condition(row: Row) -> str:
    if row.when is None:
        return ""
    # Two Python functions may share a name. Code from a file is named by its whole text.
    from_file = getattr(row.when, "__module__", "").startswith(__package__ or "")
    return value_text(row.when) if from_file else f"function {id(row.when)}"


def _leaves(row: Row) -> bool:
    """Whether firing is sure to end the visit to its source."""
    if row.source.parent is None or row.reenter is False or not row.choices:
        return False
    return all(not t.bit & row.source.below for c in _possible(row) for t in c.targets or ())


def _delay(row: Row) -> tuple[float, float]:
    delay = 0.0 if row.after is None else row.after
    if callable(delay):
        return 0, math.inf
    return delay if isinstance(delay, tuple) else (delay, delay)
