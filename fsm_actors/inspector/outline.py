"""A chart as nested states with their rows in words, for the page to lay out."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from ..diagrams.captions import key_text, trigger_text, value_text

if TYPE_CHECKING:
    from ..chart.plan import Choice, Node, Row


@functools.lru_cache(maxsize=256)
def outline(node: Node) -> dict[str, Any]:
    history = node.history and f"{node.history} history"
    return {
        "index": node.index,
        "name": "any state" if node.parent is None else key_text(node.key),
        "kind": history or ("final" if node.final else "parallel" if node.parallel else ""),
        "rows": [{"trigger": trigger_text(row), "effect": _effect(row)} for row in node.rows],
        "children": [outline(child) for child in (*node.children, *node.histories)],
    }


def _effect(row: Row) -> str:
    parts = [] if row.do is None else [f"/ {value_text(row.do)}"]
    if row.choices:
        parts.append("\N{RIGHTWARDS ARROW} " + " | ".join(map(_choice, row.choices)))
    return " ".join(parts)


def _choice(choice: Choice) -> str:
    targets = choice.targets
    place = "previous" if targets is None else " + ".join(key_text(node.key) for node in targets)
    return place if choice.weight is None else f"{place} {value_text(choice.weight)}"
