"""A graph as a Mermaid state diagram."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ..chart.events import Key
from .graph import Box, Graph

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
# Mermaid takes these for instructions wherever they stand on a line.
_KEYWORD = re.compile(r"(?<=direction)\s(?=\s*(?:TB|BT|LR|RL))", re.IGNORECASE)


def to_mermaid(graph: Graph, active: Collection[Key] = ()) -> str:
    """The `active` states are lit."""
    boxes = list(graph.root.descendants())
    parents = {c.id: box.id for box in boxes if box.kind != "parallel" for c in box.children}
    # Mermaid's layout can fail on an arrow between two siblings that is written outside their
    # parent. Any other arrow has to be at the top, or it would move a state out of its own.
    arrows: dict[str | None, list[str]] = defaultdict(list)
    for arrow in graph.with_single_loops():
        home = parents.get(arrow.source)
        label = f" : {_text(arrow.lines)}" if arrow.lines else ""
        line = f"{arrow.source} --> {arrow.target}{label}"
        arrows[home if home == parents.get(arrow.target) else None].append(line)
    lines = ["stateDiagram-v2", *_contents(graph.root, arrows, "  ")]
    for box in boxes:
        if box.kind == "history":
            lines += [f"  {box.id} --> {target}" for target in box.initial]
    lines += [f"  {line}" for line in arrows[None]]
    if lit := [box.id for box in boxes if box.key in active and not box.children]:
        lines += ["  classDef active fill:#fde68a", f"  class {','.join(lit)} active"]
    return "\n".join([*lines, ""])


def _contents(group: Box, arrows: dict[str | None, list[str]], indent: str) -> Iterator[str]:
    for index, box in enumerate(group.children):
        if index and group.kind == "parallel" and box.kind != "history":
            yield f"{indent}--"
        title = _text([box.title]).strip() or "?"
        if box.children:
            # A composite state has room for one line only.
            details = f" ({_text(box.details, ', ')})" if box.details else ""
            yield f'{indent}state "{title}{details}" as {box.id} {{'
            yield from _contents(box, arrows, f"{indent}  ")
            yield f"{indent}}}"
            continue
        yield f'{indent}state "{title}" as {box.id}'
        for line in box.details:
            yield f"{indent}{box.id} : {_text([line])}"
        if box.kind == "final":
            yield f"{indent}{box.id} --> [*]"
    for target in group.initial:
        # Naming a deeper state here would move it out of its own parent.
        holders = (c for c in group.children if target in (b.id for b in (c, *c.descendants())))
        yield f"{indent}[*] --> {next(holders).id}"
    yield from (f"{indent}{line}" for line in arrows[group.id])


def _text(lines: Iterable[str], between: str = "<br>") -> str:
    escaped = (_MEANINGFUL.sub(lambda sign: f"#{ord(sign[0])};", line) for line in lines)
    return _KEYWORD.sub("#32;", between.join(escaped))
