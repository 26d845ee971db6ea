"""Text for the parts of a transition, for diagrams and messages."""

import ast
import functools
import inspect
import linecache
import math
from enum import Enum
from types import CodeType
from typing import Any

from ..chart.events import Descriptor, Pattern
from ..chart.plan import Row


def key_text(key: object) -> str:
    return str(key.name) if isinstance(key, Enum) else str(key)


def event_text(pattern: Pattern) -> str:
    if isinstance(pattern, Descriptor) and pattern.caption:
        return pattern.caption
    return pattern.__name__ if isinstance(pattern, type) else key_text(pattern)


def value_text(value: Any) -> str:
    """A caption for a name, a number or a function. A lambda is shown as its source."""
    if isinstance(value, float | int):
        return f"{value:g}"
    if not callable(value):
        return str(value)
    while isinstance(value, functools.partial):
        value = value.func
    name = str(getattr(value, "__name__", type(value).__name__))
    if name == "<lambda>" and inspect.isfunction(value):
        return _lambda_source(value.__code__) or "lambda"
    return name


def trigger_text(row: Row) -> str:
    """A transition's trigger in statechart notation: `event after 2s [condition]`."""
    # A matrix registers both its header's spelling and the event class's. Show only one.
    events = {text.casefold(): text for text in map(event_text, row.on)}
    words = [", ".join(events.values()), "at once" if row.immediate else ""]
    for word, delay in (("after", row.after), ("every", row.every)):
        if isinstance(delay, tuple):
            words.append(f"{word} {delay[0]:g}..{delay[1]:g}s")
        elif delay is not None:
            words.append(f"{word} {value_text(delay)}{'' if callable(delay) else 's'}")
    if row.rate is not None:
        words.append(f"rate {value_text(row.rate)}{'' if callable(row.rate) else '/s'}")
    if row.phase is not None:
        words.append(f"phase {row.phase}")
    if row.when is not None and (condition := value_text(row.when)):
        words.append(f"[{condition}]")
    if row.cooldown is not None:
        words.append("(once)" if row.cooldown == math.inf else f"(cooldown {row.cooldown:g}s)")
    return " ".join(filter(None, words))


def _lambda_source(code: CodeType) -> str | None:
    spans = [
        (line, column)
        for line, _, column, end in code.co_positions()
        if line and column is not None and (column, end) != (0, 0)
    ]
    for node in _lambdas("".join(linecache.getlines(code.co_filename))):
        start = node.body.lineno, node.body.col_offset
        end = node.body.end_lineno or 0, node.body.end_col_offset or 0
        if node.lineno == code.co_firstlineno and spans and start <= max(spans) <= end:
            return ast.unparse(node.body).replace("me.data.", "")
    return None


@functools.lru_cache(maxsize=8)
def _lambdas(source: str) -> list[ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]
    except SyntaxError:  # a notebook's cell with magics, or a file that has changed since
        return []
