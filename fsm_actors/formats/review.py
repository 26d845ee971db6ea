"""Finds what is legal in a chart but probably not meant."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ..chart.chart import Chart, definition_of, preview
from ..chart.events import Pattern, covers
from ..chart.plan import Choice, Node, Plan, Row
from ..chart.routes import row_domain
from ..diagrams.captions import key_text, trigger_text, value_text
from ..errors import label
from .draft import Scripted, Unbound

# Each row is compared with at most this many before it, so that no chart takes long.
_COMPARED = 200


def review(chart: Chart[Any]) -> list[str]:
    """Warnings of unreachable states, dead ends and rows that are no use, each after its place."""
    plan, declared = preview(chart), definition_of(chart)
    shadows = {row: earlier for node in plan.nodes for row, earlier in _shadowed(node)}
    rows = [row for node in plan.nodes for row in node.rows if row not in shadows and row.rate != 0]
    never_resumed, nothing_to_resume = _unpaired(plan, rows)
    live: dict[Node, list[Row]] = defaultdict(list)
    for row in rows:
        if row not in nothing_to_resume or len(row.choices) > 1:
            live[row.source].append(row)
    reachable, leavable = _reachable(plan, live), _leavable(plan, live)
    warnings = []
    for node in (node for node in plan.nodes[1:] if node.behavior is not Unbound):
        start = f"{declared.states[node.key].place}: the state {label(node.key)}"
        if not _bit(node) & reachable:
            if _bit(node.ancestors[0]) & reachable and not node.history:
                warnings.append(
                    f"{start} is unreachable: no row leads to it. "
                    "Add one, unless code goes there with change_state."
                )
        elif not (node.children or node.history or node.final or _bit(node) & leavable):
            warnings.append(
                f"{start} is a dead end: no row leads out of it. Add one, or make it final."
            )
        elif _ends_an_included_chart(node) and not _bit(node) & leavable:
            warnings.append(
                f"{start} is a dead end: it ends the chart that {label(node.ancestors[0].key)} "
                "includes, and no row leads on. Name it in `exits`."
            )
    for row, earlier in shadows.items():
        warnings.append(
            f"{_this_row(row)} is shadowed: the one at {earlier.place} always comes first. "
            "Remove one, or tell them apart with a condition or weights."
        )
    warnings += [
        f"{_this_row(row)} is never resumed: no row leads from its target to RESUME. "
        "Add one, or remove `suspend`."
        for row in never_resumed
    ]
    warnings += [
        f"{_this_row(row)} has nothing to resume: no row that leads there has `suspend`. "
        "Add that, or name a state in place of RESUME."
        for row in nothing_to_resume
    ]
    return list(dict.fromkeys(warnings))  # A chart may be included many times.


def _this_row(row: Row) -> str:
    node = row.source
    key = node.key if row.scope is None else node.aliases.get(row.scope)
    trigger = f" ({text})" if (text := trigger_text(row)) else ""
    return f"{row.place}: this row from {'any state' if row.wildcard else label(key)}{trigger}"


def _ends_an_included_chart(node: Node) -> bool:
    """False inside a parallel state, where one region may stay finished while others go on."""
    is_end = node.final and node.ancestors[0].includes is not None
    return is_end and not any(ancestor.parallel for ancestor in node.ancestors)


def _unpaired(plan: Plan, rows: list[Row]) -> tuple[list[Row], dict[Row, None]]:
    """The suspending rows that no row resumes, and the resuming rows with nothing suspended."""
    suspending = {row: _may_hold(row) for row in rows if row.suspend}
    resuming = {
        row: _line(row.source) | _below(row.source)
        for row in rows
        if any(choice.resumes for choice in _possible(row))
    }
    # The chart behind a stand-in may have a row that resumes.
    in_reach = _union(_line(node) for node in plan.nodes if node.behavior is Unbound)
    holders, in_reach = _union(suspending.values()), in_reach | _union(resuming.values())
    return (
        [row for row, states in suspending.items() if not states & in_reach],
        dict.fromkeys(row for row, states in resuming.items() if not states & holders),
    )


def _may_hold(row: Row) -> int:
    """The states that a suspending row enters. One of them will hold the suspension."""
    if not all(choice.targets for choice in row.choices):
        return ~0
    ways = (
        _line(c.targets[0]) & _below(row_domain(row, c.targets)) for c in row.choices if c.targets
    )
    # A history state stands for any of its siblings.
    histories = (t for choice in row.choices for t in choice.targets or () if t.history)
    return _union(ways) | _union(_below(target.ancestors[0]) for target in histories)


# A set of states is an int here, with a bit for each index.


def _bit(node: Node) -> int:
    return 1 << node.index


def _below(node: Node) -> int:
    return (1 << node.end) - (2 << node.index)


def _line(node: Node) -> int:
    return _union(map(_bit, (node, *node.ancestors)))


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def _possible(row: Row) -> list[Choice]:
    return [choice for choice in row.choices if choice.weight != 0]


def _reachable(plan: Plan, live: dict[Node, list[Row]]) -> int:
    root = plan.nodes[0]
    reached = by_default = 0
    # Targets still to visit, each with the domain of the transition that enters them.
    waiting: list[tuple[tuple[Node, ...], Node]] = [((root,), root)]
    while waiting:
        targets, domain = waiting.pop()
        wanted = 0
        for target in targets:
            wanted |= _line(target)
        for node in {node for target in targets for node in (target, *target.ancestors)}:
            if not _bit(node) & reached:
                reached |= _bit(node)
                waiting += [
                    (choice.targets, row_domain(row, choice.targets))
                    for row in live[node]
                    for choice in _possible(row)
                    if choice.targets
                ]
            if node.parallel and _line(node) & _bit(domain):
                skipped = wanted | by_default
                waiting += [((each,), each) for each in node.children if not _bit(each) & skipped]
            if node in targets and not _bit(node) & by_default:
                by_default |= _bit(node)
                waiting.append((node.initial, node.ancestors[0] if node.history else node))
    return reached


def _leavable(plan: Plan, live: dict[Node, list[Row]]) -> int:
    """The states that some row may exit for a different one."""
    leavable = 0
    for node in plan.nodes:
        if node.behavior is not None and not _is_scripted(node.behavior):
            leavable |= _bit(node) | _below(node)  # Python may call change_state
        # An included chart's ANY rows are off in its final states.
        ends = _union(_bit(child) for child in node.children if child.final)
        for row, choice in [(each, c) for each in live[node] for c in _possible(each)]:
            left = (_bit(node) | _below(node)) & ~(ends if row.wildcard else 0)
            if choice.targets is None:
                leavable |= left
                continue
            wanted = sum(_bit(target) for target in choice.targets)
            for ancestor in node.ancestors:
                if ancestor.parallel and wanted & ~_below(ancestor):
                    left |= _below(ancestor)  # leaving one region leaves them all
            leavable |= left & ~wanted
    return leavable


def _is_scripted(behavior: object) -> bool:
    return isinstance(behavior, type) and issubclass(behavior, Scripted)


def _shadowed(node: Node) -> Iterator[tuple[Row, Row]]:
    """Each row of `node` that can never fire, with the row that always comes before it."""
    if node.children and node.children[0].behavior is Unbound:
        rows = [row for row in node.rows if not row.wildcard]
    else:
        rows = node.rows
    certain: dict[str, list[Row]] = defaultdict(list)
    for row in filter(_is_certain, rows):
        for topic in {*map(_topic, row.on)} or {""}:
            certain[topic].append(row)
    for row in rows:
        if row.wildcard and row.on and not row.choices:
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
    """Two patterns can match one event only if their topics are equal, or one topic is "*"."""
    return "*" if isinstance(pattern, type) else key_text(pattern).partition(".")[0] or "*"


def _is_certain(row: Row) -> bool:
    """Whether the row fires whenever its event, time and condition allow."""
    if row.cooldown is not None or row.rate is not None:
        return False
    if not row.choices:
        return not (row.wildcard or row.plain_timer or row.every)
    return any(c.targets and not callable(c.weight) for c in _possible(row))


def _hides(first: Row, row: Row) -> bool:
    condition = _condition(first)
    if condition and (condition != _condition(row) or "random(" in condition):
        return False
    if first.wildcard != row.wildcard:
        return False  # The included chart's own rows are off once it has ended.
    if first.phase != row.phase and not first.immediate:
        return False  # Each phase has its own poll, and the state may be entered between two.
    soonest, latest = _delay(row)[0], _delay(first)[1]
    if first.clock is not None or row.clock is not None:
        # Rows with `rate` or `every` fire independently, unless the state is left before then.
        is_sooner = latest < soonest or (first.immediate and not latest)
        return is_sooner and not (first.on or condition) and _leaves(first)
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
        return False  # `first` fires only once, so `row` gets its turn later.
    return is_before and first.immediate == row.immediate


def _condition(row: Row) -> str:
    if row.when is None:
        return ""
    # Two Python functions may share a name. Code from a file is named by its whole text.
    from_file = getattr(row.when, "__module__", "").startswith(__package__ or "")
    return value_text(row.when) if from_file else f"function {id(row.when)}"


def _leaves(row: Row) -> bool:
    """Whether firing is sure to end the visit to its source."""
    if row.wildcard or row.suspend or row.reenter is False or not row.choices:
        return False
    return all(not _bit(t) & _below(row.source) for c in _possible(row) for t in c.targets or ())


def _delay(row: Row) -> tuple[float, float]:
    delay = row.every or row.after or 0.0
    if callable(delay):
        return 0, math.inf
    return delay if isinstance(delay, tuple) else (delay, delay)
