"""A chart as nested states with their rows in words, for the page to lay out."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING, Any

from ..diagrams.captions import key_text, trigger_text, value_text

if TYPE_CHECKING:
    from ..chart.plan import Choice, Node, Row


def outline(node: Node) -> dict[str, Any]:
    history = node.history and f"{node.history} history"
    return {
        "index": node.index,
        "name": "any state" if node.parent is None else key_text(node.key),
        "kind": history or ("final" if node.final else "parallel" if node.parallel else ""),
        "rows": [
            {
                "id": row_id(row),
                "trigger": trigger_text(row),
                "effect": _effect(row),
                "place": file_and_line(row.place),
            }
            for row in node.rows
        ],
        "children": [outline(child) for child in (*node.children, *node.histories)],
    }


def row_id(row: Row) -> str:
    return f"{row.source.index}.{row.number}"


@functools.lru_cache(maxsize=1024)
def row_text(row: Row) -> str:
    return f"{trigger_text(row)} {_effect(row)}".strip()


def file_and_line(place: str) -> str:
    """Of a declaration. In Python its `place` also says what was declared."""
    in_python = re.fullmatch(r"(?:row from|state) .*? \((.+:\d+)\)", place, re.DOTALL)
    return in_python[1] if in_python else place


def _effect(row: Row) -> str:
    parts = [] if row.do is None else [f"/ {value_text(row.do)}"]
    if row.choices:
        parts.append("\N{RIGHTWARDS ARROW} " + " | ".join(map(_choice, row.choices)))
    return " ".join([*parts, "(suspend)"] if row.suspend else parts)


def _choice(choice: Choice) -> str:
    targets = choice.targets or ()
    place = " + ".join(key_text(node.key) for node in targets)
    place = place or ("resume" if choice.resumes else "previous")
    return place if choice.weight is None else f"{place} {value_text(choice.weight)}"
