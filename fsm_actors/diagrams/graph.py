"""A chart as boxes and arrows with plain text on them, for any way of drawing."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal

import attrs

from ..chart.chart import Chart, preview
from ..chart.events import Key
from ..chart.plan import Choice, Node, Row
from .captions import event_text, key_text, trigger_text, value_text

_WIDTH = 36
_MOST_LINES = 6


@attrs.frozen
class Box:
    """A state, or a stand-in for `ANY`, `PREVIOUS` or `RESUME`. `id` is safe in any syntax."""

    id: str
    key: Key | None
    title: str
    kind: Literal["state", "parallel", "final", "history", "marker"]
    details: tuple[str, ...] = ()  # its animation, behavior and targetless transitions
    children: tuple[Box, ...] = ()
    initial: tuple[str, ...] = ()

    def descendants(self) -> Iterator[Box]:
        for child in self.children:
            yield child
            yield from child.descendants()


@attrs.frozen
class Arrow:
    source: str
    target: str
    lines: tuple[str, ...]
    is_interruption: bool = False  # whether the transition suspends or resumes


@attrs.frozen
class Graph:
    root: Box
    arrows: tuple[Arrow, ...]

    def with_single_loops(self) -> list[Arrow]:
        """The arrows, with each state's loops joined, since layouts draw them over each other."""
        loops: dict[str, list[str]] = {}
        for arrow in self.arrows:
            if arrow.source == arrow.target:
                lines = loops.setdefault(arrow.source, [])
                lines += ["or", *arrow.lines] if lines else arrow.lines
        others = [arrow for arrow in self.arrows if arrow.source != arrow.target]
        return [*others, *(Arrow(box, box, tuple(lines)) for box, lines in loops.items())]


def graph_of(chart: Chart[Any]) -> Graph:
    """Describe the chart, without freezing it."""
    plan = preview(chart)
    root = plan.nodes[0]
    arrows = [arrow for node in plan.nodes for row in node.rows for arrow in _arrows(row)]
    children = _children(root, {arrow.target for arrow in arrows})
    title = _printable(plan.name)
    return Graph(Box("root", None, title, "state", (), children, _ids(root.initial)), tuple(arrows))


def _ids(nodes: tuple[Node, ...]) -> tuple[str, ...]:
    return tuple(f"s{node.index}" for node in nodes)


def _marker_id(kind: str, parent: Node) -> str:
    return f"{kind}{parent.index or ''}"


def _children(node: Node, targets: set[str]) -> tuple[Box, ...]:
    boxes = [_box(child, targets) for child in (*node.children, *node.histories)]
    if wildcards := [row for row in node.rows if row.wildcard]:
        boxes.append(Box(_marker_id("any", node), None, "any state", "marker", _staying(wildcards)))
    for kind, title in (("previous", "previous state"), ("resume", "suspended state")):
        if (name := _marker_id(kind, node)) in targets:
            boxes.append(Box(name, None, title, "marker"))
    return tuple(boxes)


def _box(node: Node, targets: set[str]) -> Box:
    # The frame around an included chart shows the prefix of its keys.
    title = _printable(key_text(node.key if node.scope is None else node.aliases[node.scope]))
    kind: Any = "final" if node.final else "parallel" if node.parallel else "state"
    if node.history:
        kind, title = "history", f"{title} ({'H*' if node.history == 'deep' else 'H'})"
    details = [] if node.includes is None else [f"includes {node.includes}"]
    if node.animation is not None:
        details.append(f"plays {value_text(node.animation)}")
    if node.behavior is not None:
        details += getattr(node.behavior, "captions", [f"runs {value_text(node.behavior)}"])
    if node.postpone:
        details.append(f"postpones {', '.join(map(event_text, node.postpone))}")
    return Box(
        _ids((node,))[0],
        node.key,
        title,
        kind,
        (*_wrapped(details), *_staying([row for row in node.rows if not row.wildcard])),
        _children(node, targets),
        () if node.parallel else _ids(node.initial),
    )


def _staying(rows: list[Row]) -> tuple[str, ...]:
    rows = [row for row in rows if not row.choices]
    return _wrapped([" ".join([trigger_text(r), *_effects(r, r.animation)]) for r in rows])


def _effects(row: Row, animation: object) -> list[str]:
    action = "" if row.do is None else value_text(row.do)
    played = [] if animation is None else [f"plays {value_text(animation)}"]
    return [f"/ {action}", *played] if action else played


def _arrows(row: Row) -> Iterator[Arrow]:
    source = _marker_id("any", row.source) if row.wildcard else _ids((row.source,))[0]
    for choice in row.choices:
        lines = [
            "" if row.is_exit else trigger_text(row),
            "(suspend)" if row.suspend else "(resume)" if choice.resumes else "",
            _odds(row, choice),
            *_effects(row, choice.animation),
        ]
        for target in _ids(choice.targets) if choice.targets else (_marker_for(row, choice),):
            yield Arrow(source, target, _wrapped(lines), row.suspend or choice.resumes)


def _marker_for(row: Row, choice: Choice) -> str:
    """The id of a choice's marker box. `PREVIOUS` has one per chart; `RESUME` is by the source."""
    if not choice.resumes:
        return _marker_id("previous", row.scope or row.source.plan.nodes[0])
    around = [node for node in row.source.ancestors if not node.parallel]
    return _marker_id("resume", row.source if row.wildcard else around[0])


def _odds(row: Row, choice: Choice) -> str:
    if choice.weight is None:
        return ""
    fixed = [each.weight for each in row.choices if isinstance(each.weight, float | int)]
    if callable(choice.weight) or len(fixed) < len(row.choices) or not sum(fixed):
        return f"weight {value_text(choice.weight)}"
    share = f"{100 * choice.weight / sum(fixed):.3g}%"
    return share if sum(fixed) == 100 else f"weight {choice.weight:g} ({share})"


def _wrapped(texts: list[str]) -> tuple[str, ...]:
    return tuple(
        line
        for text in texts
        for line in textwrap.wrap(
            _printable(text), _WIDTH, max_lines=_MOST_LINES, break_on_hyphens=False
        )
    )


def _printable(text: str) -> str:
    """Blanks control characters, which SVG forbids and which end a line in other formats."""
    unfit = ("Cc", "Cs", "Cn", "Zl", "Zp", "Zs")
    return "".join(" " if unicodedata.category(letter) in unfit else letter for letter in text)
