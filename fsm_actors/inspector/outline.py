"""A chart as nested states with their rows in words, for the page to lay out."""

from __future__ import annotations

import ast
import functools
import linecache
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..storage.readable import readable

if TYPE_CHECKING:
    from ..machine.plan import Choice, Node, Row

_LONGEST_SOURCE = 60
_parse = functools.lru_cache(maxsize=2)(ast.parse)


@functools.lru_cache(maxsize=256)
def outline(node: Node) -> dict[str, Any]:
    history = node.history and f"{node.history} history"
    return {
        "index": node.index,
        "name": "any state" if node.parent is None else readable(node.key),
        "kind": history or ("final" if node.final else "parallel" if node.parallel else ""),
        "rows": [{"trigger": _trigger(row), "effect": _effect(row)} for row in node.rows],
        "children": [outline(child) for child in (*node.children, *node.histories)],
    }


def _name(thing: object) -> str:
    if not callable(thing):
        return str(readable(thing))
    name: str = getattr(thing, "__name__", type(thing).__name__)
    return (_body_of(thing.__code__) or name) if name == "<lambda>" else name


def _body_of(code: CodeType) -> str | None:
    """A lambda's source. Several may share a line, so its instructions' places tell which."""
    try:
        tree = _parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:  # The file has been edited since.
        return None
    ends = {(line, column) for _, line, _, column in code.co_positions() if column}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            text, last = ast.unparse(node.body), node.body
            if (last.end_lineno, last.end_col_offset) in ends:
                return text if len(text) <= _LONGEST_SOURCE else f"{text[:_LONGEST_SOURCE]}..."
    return None


def _trigger(row: Row) -> str:
    parts = [" or ".join(map(_name, row.on))] if row.on else []
    if row.timer is not None:
        delay = row.source.delays[row.timer]
        if callable(delay):
            parts.append(f"after {_name(delay)}")
        else:
            bounds = delay if isinstance(delay, tuple) else (delay,)
            parts.append(f"after {' to '.join(f'{bound:g}' for bound in bounds)} s")
    if row.when is not None:
        parts.append(f"if {_name(row.when)}")
    if row.cooldown is not None:
        parts.append(f"(cooldown {row.cooldown:g} s)")
    return " ".join(parts) or "always"


def _effect(row: Row) -> str:
    parts = [] if row.do is None else [f"/ {_name(row.do)}"]
    if row.choices:
        parts.append("\N{RIGHTWARDS ARROW} " + " | ".join(map(_choice, row.choices)))
    return " ".join(parts)


def _choice(choice: Choice) -> str:
    targets = choice.targets
    place = "previous" if targets is None else " + ".join(_name(node.key) for node in targets)
    if (weight := choice.weight) is None:
        return place
    return f"{place} {_name(weight) if callable(weight) else format(weight, 'g')}"
