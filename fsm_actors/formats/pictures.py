"""A chart as Mermaid, DOT, SVG or PNG."""

from collections.abc import Collection
from typing import Any

from ..machine.chart import Chart
from ..machine.errors import ChartError
from ..machine.events import Key
from .dot import to_dot
from .graph import graph_of
from .mermaid import to_mermaid
from .problems import import_extra

FORMATS = ("mermaid", "markdown", "dot", "svg", "png")

# Laying out more than this takes minutes, and nobody could read the result.
_MOST_ARROWS = 1000
_MOST_IN_A_NOTEBOOK = 200


def picture(chart: Chart[Any], kind: str, active: Collection[Key] = ()) -> bytes:
    """The chart in one of `FORMATS`, with the `active` states lit."""
    graph = graph_of(chart)
    if kind == "mermaid":
        return to_mermaid(graph, active).encode()
    if kind == "markdown":
        return f"```mermaid\n{to_mermaid(graph, active)}```\n".encode()
    if kind == "dot":
        return to_dot(graph, active).encode()
    if len(graph.arrows) > _MOST_ARROWS:
        raise ChartError(
            f"Chart {chart.name!r} has over {_MOST_ARROWS:,} arrows, too many to lay out here. "
            "Draw it as DOT or Mermaid."
        )
    graphviz = import_extra("pygraphviz", "draw", "Drawing SVG or PNG")
    layout = graphviz.AGraph(string=to_dot(graph, active))
    if kind == "png":
        layout.graph_attr["dpi"] = "144"
    return bytes(layout.draw(format=kind, prog="dot"))


def for_notebook(chart: Chart[Any]) -> dict[str, str]:
    """SVG, or without Graphviz, Mermaid, which Jupyter draws itself."""
    try:
        if len(graph_of(chart).arrows) > _MOST_IN_A_NOTEBOOK:
            return {"text/plain": repr(chart)}
    except ChartError as error:  # It is still being written.
        return {"text/plain": f"{chart!r}\n{error}"}
    try:
        return {"image/svg+xml": picture(chart, "svg").decode()}
    except ImportError:
        return {"text/markdown": picture(chart, "markdown").decode()}
