"""A chart as Mermaid, DOT, SVG or PNG."""

import html
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..chart.chart import Chart
from ..errors import ChartError
from ..extras import import_extra
from .graph import Box, Graph, graph_of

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


def picture(chart: Chart[Any], kind: str) -> bytes:
    """The chart in one of `FORMATS`."""
    graph = graph_of(chart)
    if kind == "mermaid":
        return to_mermaid(graph).encode()
    if kind == "markdown":
        return f"```mermaid\n{to_mermaid(graph)}```\n".encode()
    if kind == "dot":
        return to_dot(graph).encode()
    if len(graph.arrows) > _MOST_ARROWS:
        raise _not_laid_out(chart, f"it has over {_MOST_ARROWS:,} arrows")
    return lay_out(chart, to_dot(graph).encode(), kind)


def lay_out(chart: Chart[Any], source: bytes, kind: str) -> bytes:
    """Has Graphviz turn `source`, the chart's DOT, into SVG or PNG."""
    import_extra("pygraphviz", "draw", "Drawing SVG or PNG")
    # Graphviz aborts its process on a few nested charts, so it runs in a child process, and
    # gets a second try with its other ranking algorithm.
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
    except ChartError as error:  # The chart may be unfinished.
        return {"text/plain": f"{chart!r}\n{error}"}
    try:
        return {"image/svg+xml": picture(chart, "svg").decode()}
    except (ImportError, ChartError):
        return {"text/markdown": picture(chart, "markdown").decode()}


# Graphviz's DOT language.


_INK, _FAINT = "#334155", "#64748b"
_FONT = 'fontname="Helvetica"'
_TIGHT = ("  graph [pad=0.08 nodesep=0.12 ranksep=0.16]", "  node [width=0.3 height=0.28]")
_LOOKS = {
    "state": 'fillcolor="#eff6ff"',
    "final": 'fillcolor="#f1f5f9" peripheries=2',
    "history": 'fillcolor="#ffffff" shape=ellipse',
    "marker": 'fillcolor="#ffffff" style="rounded,dashed,filled"',
}


def to_dot(graph: Graph, tight: bool = False) -> str:
    """The graph in DOT. `tight` leaves little space around the text, for the inspector."""
    groups = {box.id: box for box in graph.root.descendants() if box.children}
    inside = {name: {name, *(b.id for b in box.descendants())} for name, box in groups.items()}

    # An arrow between a state and its own inside ends at a dot that stands for the state.
    dotted = {
        end
        for arrow in graph.arrows
        for end, other in ((arrow.source, arrow.target), (arrow.target, arrow.source))
        if other in inside.get(end, ())
    }

    def edge(source: str, target: str, *attributes: str) -> str:
        # An edge can end at a cluster's border only if its other end is outside.
        if source in groups and target not in inside[source]:
            attributes += (f"ltail=cluster_{source}",)
        if target in groups and source not in inside[target]:
            attributes += (f"lhead=cluster_{target}",)
        return f"  {source} -> {target} [{' '.join(attributes)}]"

    lines = [
        "digraph chart {",
        f"  graph [compound=true pad=0.2 nodesep=0.4 {_FONT}]",
        f"  graph [labelloc=t label={_dot_label(graph.root)}]",
        f'  node [shape=box style="rounded,filled" color="{_INK}" fontsize=12 {_FONT}]',
        f'  edge [color="{_FAINT}" fontcolor="{_INK}" arrowsize=0.8 fontsize=10 {_FONT}]',
        *(_TIGHT if tight else ()),
        *_dot_contents(graph.root, "  "),
    ]
    lines += [f"  {name} [style=invis]" for name in groups if name not in dotted]
    for box in (graph.root, *graph.root.descendants()):
        source = box.id if box.kind == "history" else f"{box.id}_start"
        style = ["style=dashed"] if box.kind == "history" else []
        for target in box.initial:
            lines.append(edge(source, target, *style))
    for arrow in graph.with_single_loops():
        label = [f"label=<{_dot_text(arrow.lines, ' ')}>"] if arrow.lines else []
        style = ["style=dashed"] if arrow.is_interruption else []
        lines.append(edge(arrow.source, arrow.target, *label, *style))
    return "\n".join([*lines, "}", ""])


def _dot_contents(group: Box, indent: str) -> Iterator[str]:
    if group.initial:
        yield f'{indent}{group.id}_start [shape=point width=0.12 fillcolor="{_INK}"]'
    for box in group.children:
        if not box.children:
            yield f"{indent}{box.id} [id={box.id} label={_dot_label(box)} {_LOOKS[box.kind]}]"
            continue
        border = "rounded,dashed" if group.kind == "parallel" else "rounded"
        yield f"{indent}subgraph cluster_{box.id} {{"
        yield (
            f'{indent}  graph [id={box.id} label={_dot_label(box)} style="{border}" '
            f'color="{_FAINT}" fontsize=12 margin=12]'
        )
        # Edges can only join nodes, so each cluster gets a small node that stands for it.
        yield f'{indent}  {box.id} [shape=square label="" width=0.06 height=0.06 color="{_FAINT}"]'
        yield from _dot_contents(box, f"{indent}  ")
        yield f"{indent}}}"


def _dot_label(box: Box) -> str:
    title = f"<b>{_dot_text([box.title.strip() or '?'])}</b>"
    if not box.details:
        return f"<{title}>"
    return f'<{title}<br/><font point-size="10" color="{_INK}">{_dot_text(box.details)}</font>>'


def _dot_text(lines: Sequence[str], margin: str = "") -> str:
    # Graphviz expands escapes such as \N even in HTML labels.
    escaped = (html.escape(line, quote=False).replace("\\", "\\\\") for line in lines)
    return "<br/>".join(f"{margin}{line}{margin}" for line in escaped)


# Mermaid's state diagrams.


# Punctuation that means something to Mermaid, Markdown or HTML is written as a character code.
_MEANINGFUL = re.compile(
    r"""[^-\w .,/?!+=()'%<>\[\]\x80-\U0010ffff]
    | (?<![^\W_])_ | _(?![^\W_])     # emphasis
    | ^[-+>=] | (?<=^\d)[.)]         # lists and quotations
    | -(?=[->]) | %(?=%) | <(?![= ]) | (?<! )>
    | \[(?=\[) | \](?=[(\[])         # forks and links
    """,
    re.VERBOSE,
)
# Mermaid takes `direction LR` and the like for an instruction, anywhere on a line.
_KEYWORD = re.compile(r"(?<=direction)\s(?=\s*(?:TB|BT|LR|RL))", re.IGNORECASE)


def to_mermaid(graph: Graph) -> str:
    boxes = list(graph.root.descendants())
    parents = {c.id: box.id for box in boxes if box.kind != "parallel" for c in box.children}
    # Mermaid's layout can fail on an arrow between two siblings that is written outside their
    # parent. Any other arrow has to be at the top, or it would move a state out of its own.
    arrows: dict[str | None, list[str]] = defaultdict(list)
    for arrow in graph.with_single_loops():
        home = parents.get(arrow.source)
        label = f" : {_mermaid_text(arrow.lines)}" if arrow.lines else ""
        line = f"{arrow.source} --> {arrow.target}{label}"
        arrows[home if home == parents.get(arrow.target) else None].append(line)
    lines = ["stateDiagram-v2", *_mermaid_contents(graph.root, arrows, "  ")]
    for box in boxes:
        if box.kind == "history":
            lines += [f"  {box.id} --> {target}" for target in box.initial]
    lines += [f"  {line}" for line in arrows[None]]
    return "\n".join([*lines, ""])


def _mermaid_contents(
    group: Box, arrows: dict[str | None, list[str]], indent: str
) -> Iterator[str]:
    for index, box in enumerate(group.children):
        if index and group.kind == "parallel" and box.kind != "history":
            yield f"{indent}--"
        title = _mermaid_text([box.title]).strip() or "?"
        if box.children:
            # A composite state has room for one line only.
            details = f" ({_mermaid_text(box.details, ', ')})" if box.details else ""
            yield f'{indent}state "{title}{details}" as {box.id} {{'
            yield from _mermaid_contents(box, arrows, f"{indent}  ")
            yield f"{indent}}}"
            continue
        yield f'{indent}state "{title}" as {box.id}'
        for line in box.details:
            yield f"{indent}{box.id} : {_mermaid_text([line])}"
        if box.kind == "final":
            yield f"{indent}{box.id} --> [*]"
    for target in group.initial:
        # Naming a deeper state here would move it out of its own parent.
        holders = (c for c in group.children if target in (b.id for b in (c, *c.descendants())))
        yield f"{indent}[*] --> {next(holders).id}"
    yield from (f"{indent}{line}" for line in arrows[group.id])


def _mermaid_text(lines: Iterable[str], between: str = "<br>") -> str:
    escaped = (_MEANINGFUL.sub(lambda sign: f"#{ord(sign[0])};", line) for line in lines)
    return _KEYWORD.sub("#32;", between.join(escaped))
