"""A chart for the page: as nested states with their rows in words, and as a drawing."""

from __future__ import annotations

import functools
import re
import secrets
import textwrap
import threading
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..diagrams.captions import key_text, trigger_text, value_text
from ..diagrams.graph import Arrow, Box, Graph
from ..diagrams.pictures import lay_out, to_dot
from ..errors import ChartError
from .events import blank_fields, sendable_events

if TYPE_CHECKING:
    from ..chart.plan import Choice, Node, Plan, Row

_WIDTH = 16
_MOST_ARROWS = 200


class ChartPart:
    """A frame's description of one chart. A thread adds the drawing later, under a new key."""

    def __init__(self, plan: Plan) -> None:
        rows = [row for node in plan.nodes for row in node.rows]
        events = sendable_events(plan)
        self.content: dict[str, Any] = {
            "key": secrets.token_hex(8),
            "outline": outline(plan.nodes[0]),
            "events": {name: blank_fields(event) for name, event in events.items()},
            # The page finds a transition's edges in the SVG by the titles that Graphviz gives them.
            "arrows": {row_id(row): ["->".join(ends) for ends in _ends(row)] for row in rows},
        }
        graph = _graph(plan, rows)
        if find_spec("pygraphviz") is None:
            self.content["note"] = "With the 'draw' extra, the chart is drawn with its arrows."
        elif len(graph.arrows) > _MOST_ARROWS:
            self.content["note"] = f"With over {_MOST_ARROWS} arrows, the chart is not drawn."
        else:
            self.content["note"] = "Drawing the chart\N{HORIZONTAL ELLIPSIS}"
            threading.Thread(target=self._draw, args=(plan, graph), daemon=True).start()

    def _draw(self, plan: Plan, graph: Graph) -> None:
        source = to_dot(graph, tight=True).encode()
        try:
            drawn = {"svg": lay_out(plan.chart, source, "svg").decode(), "note": ""}
        except (ChartError, ImportError, OSError) as error:
            drawn = {"note": str(error)}
        self.content = self.content | drawn | {"key": secrets.token_hex(8)}


@functools.lru_cache(maxsize=64)
def chart_part(plan: Plan) -> ChartPart:
    return ChartPart(plan)


def _graph(plan: Plan, rows: list[Row]) -> Graph:
    """A compact graph, with one arrow between two boxes however many transitions join them."""
    labels: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        text = _printable("" if row.is_exit else trigger_text(row))
        for ends in _ends(row):
            labels.setdefault(ends, []).extend(textwrap.wrap(text, _WIDTH, max_lines=3))
    used = {end for ends in labels for end in ends}
    arrows = tuple(Arrow(*ends, tuple(lines)) for ends, lines in labels.items())
    return Graph(_box(plan.nodes[0], used), arrows)


def _box(node: Node, used: set[str]) -> Box:
    children = [_box(child, used) for child in (*node.children, *node.histories)]
    for marker in ("any", "previous", "resume"):
        if (name := f"{marker}{node.index}") in used:
            children.append(Box(name, None, marker, "marker"))
    key = node.key if node.scope is None else node.aliases[node.scope]
    title = _printable(key_text(key) if node.parent else node.plan.name)
    kind: Any = "history" if node.history else "final" if node.final else "state"
    initial = () if node.parallel else tuple(f"s{child.index}" for child in node.initial)
    kind = "parallel" if node.parallel else kind
    return Box(f"s{node.index}", node.key, title, kind, (), tuple(children), initial)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _ends(row: Row) -> Iterator[tuple[str, str]]:
    """The ids of the source and target boxes of each of a transition's arrows."""
    source = f"any{row.source.index}" if row.wildcard else f"s{row.source.index}"
    chart = 0 if row.scope is None else row.scope.index
    for choice in row.choices:
        if choice.targets is None:
            yield source, f"{'resume' if choice.resumes else 'previous'}{chart}"
        for target in choice.targets or ():
            yield source, f"s{target.index}"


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
    """The file and line in `place`, which for a Python chart also names what was declared."""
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
