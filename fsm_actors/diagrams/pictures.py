"""A chart as Mermaid, DOT, SVG or PNG."""

import subprocess
import sys
from collections.abc import Collection
from typing import Any

from ..chart.chart import Chart
from ..chart.events import Key
from ..errors import ChartError
from ..extras import import_extra
from .dot import to_dot
from .graph import graph_of
from .mermaid import to_mermaid

FORMATS = ("mermaid", "markdown", "dot", "svg", "png")

# Laying out more than this takes minutes, and nobody could read the result.
_MOST_ARROWS = 1000
_MOST_IN_A_NOTEBOOK = 200
_PATIENCE = 120

_LAY_OUT = """
import sys, pygraphviz
kind, newrank = sys.argv[1:]
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
graph.graph_attr.update(newrank=newrank, dpi="144" if kind == "png" else "72")
sys.stdout.buffer.write(graph.draw(format=kind, prog="dot"))
"""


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
        raise _not_laid_out(chart, f"it has over {_MOST_ARROWS:,} arrows")
    return lay_out(chart, to_dot(graph, active).encode(), kind)


def lay_out(chart: Chart[Any], source: bytes, kind: str) -> bytes:
    """The chart's DOT, as SVG or PNG."""
    import_extra("pygraphviz", "draw", "Drawing SVG or PNG")
    # Graphviz aborts its whole process on a rare nested chart, which its other ranking can draw.
    for other_ranking in ("false", "true"):
        command = [sys.executable, "-P", "-c", _LAY_OUT, kind, other_ranking]
        try:
            result = subprocess.run(command, input=source, capture_output=True, timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            raise _not_laid_out(chart, f"it took over {_PATIENCE} seconds") from None
        if result.returncode == 0:
            return result.stdout
    raise _not_laid_out(chart, result.stderr.decode(errors="replace").strip().rpartition("\n")[2])


def _not_laid_out(chart: Chart[Any], reason: str) -> ChartError:
    return ChartError(f"Chart {chart.name!r} could not be laid out: {reason}. Draw it as Mermaid.")


def for_notebook(chart: Chart[Any]) -> dict[str, str]:
    """SVG, or without Graphviz, Mermaid, which Jupyter draws itself."""
    try:
        if len(graph_of(chart).arrows) > _MOST_IN_A_NOTEBOOK:
            return {"text/plain": repr(chart)}
    except ChartError as error:  # It is still being written.
        return {"text/plain": f"{chart!r}\n{error}"}
    try:
        return {"image/svg+xml": picture(chart, "svg").decode()}
    except (ImportError, ChartError):
        return {"text/markdown": picture(chart, "markdown").decode()}
