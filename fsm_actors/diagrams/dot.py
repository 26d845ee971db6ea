"""A graph in Graphviz's DOT language."""

import html
from collections.abc import Collection, Iterator, Sequence

from ..chart.events import Key
from .graph import Box, Graph

_INK, _FAINT, _LIT = "#334155", "#64748b", "#fde68a"
_FONT = 'fontname="Helvetica"'
_TIGHT = ("  graph [pad=0.08 nodesep=0.12 ranksep=0.16]", "  node [width=0.3 height=0.28]")
_LOOKS = {
    "state": 'fillcolor="#eff6ff"',
    "final": 'fillcolor="#f1f5f9" peripheries=2',
    "history": 'fillcolor="#ffffff" shape=ellipse',
    "marker": 'fillcolor="#ffffff" style="rounded,dashed,filled"',
}


def to_dot(graph: Graph, active: Collection[Key] = (), tight: bool = False) -> str:
    """The `active` states are lit. A `tight` one has little space around its text."""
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
        f"  graph [labelloc=t label={_label(graph.root)}]",
        f'  node [shape=box style="rounded,filled" color="{_INK}" fontsize=12 {_FONT}]',
        f'  edge [color="{_FAINT}" fontcolor="{_INK}" arrowsize=0.8 fontsize=10 {_FONT}]',
        *(_TIGHT if tight else ()),
        *_contents(graph.root, active, "  "),
    ]
    lines += [f"  {name} [style=invis]" for name in groups if name not in dotted]
    for box in (graph.root, *graph.root.descendants()):
        source = box.id if box.kind == "history" else f"{box.id}_start"
        style = ["style=dashed"] if box.kind == "history" else []
        for target in box.initial:
            lines.append(edge(source, target, *style))
    for arrow in graph.with_single_loops():
        label = [f"label=<{_text(arrow.lines, ' ')}>"] if arrow.lines else []
        style = ["style=dashed"] if arrow.is_interruption else []
        lines.append(edge(arrow.source, arrow.target, *label, *style))
    return "\n".join([*lines, "}", ""])


def _contents(group: Box, active: Collection[Key], indent: str) -> Iterator[str]:
    if group.initial:
        yield f'{indent}{group.id}_start [shape=point width=0.12 fillcolor="{_INK}"]'
    for box in group.children:
        lit = f' fillcolor="{_LIT}"' if box.key in active else ""
        if not box.children:
            yield f"{indent}{box.id} [id={box.id} label={_label(box)} {_LOOKS[box.kind]}{lit}]"
            continue
        border = "rounded,dashed" if group.kind == "parallel" else "rounded"
        width = 2.5 if lit else 1
        yield f"{indent}subgraph cluster_{box.id} {{"
        yield (
            f'{indent}  graph [id={box.id} label={_label(box)} style="{border}" '
            f'color="{_FAINT}" penwidth={width} fontsize=12 margin=12]'
        )
        # Edges join nodes, so a cluster has one to stand for it.
        yield f'{indent}  {box.id} [shape=square label="" width=0.06 height=0.06 color="{_FAINT}"]'
        yield from _contents(box, active, f"{indent}  ")
        yield f"{indent}}}"


def _label(box: Box) -> str:
    title = f"<b>{_text([box.title.strip() or '?'])}</b>"
    if not box.details:
        return f"<{title}>"
    return f'<{title}<br/><font point-size="10" color="{_INK}">{_text(box.details)}</font>>'


def _text(lines: Sequence[str], margin: str = "") -> str:
    # Graphviz replaces \N and its kin even in HTML labels.
    escaped = (html.escape(line, quote=False).replace("\\", "\\\\") for line in lines)
    return "<br/>".join(f"{margin}{line}{margin}" for line in escaped)
