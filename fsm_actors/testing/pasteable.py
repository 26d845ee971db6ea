"""Writes a failed trial as a test."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from enum import Enum
from types import FrameType

import attrs

from ..errors import label
from ..storage.layout import field_names
from .trials import Trial, Wait


def write_test(trial: Trial, caller: FrameType | None) -> str:
    subject, machine = trial.subject, trial.machine
    names = {**caller.f_globals, **caller.f_locals} if caller else {}
    chart = _name_of(subject.chart, names) or "chart"
    data = "" if subject.data is None else f", {_source(subject.data)}"
    cls: type = type(subject.data)
    if cls is subject.chart.data_class and cls.__name__ not in names:
        data = data.replace(cls.__name__, f"{chart}.data_class", 1)
    lines = [f"machine = StateMachine({chart}{data}, seed={trial.seed})", "machine.start()"]
    for move in trial.moves:
        if isinstance(move, Wait):
            lines.append(f"for _ in range({move.ticks}):  # {move.ticks / subject.tick_rate:.4g} s")
            lines.append(f"    machine.update(1 / {str(subject.tick_rate).removesuffix('.0')})")
        else:
            lines.append(f"machine.send({_source(move)})")
    check = _check(subject.invariant, names)
    lines.append(f"assert {check}" if subject.gives_verdict else f"assert {check} is not False")

    problem = "The invariant fails" if trial.error is None else f"{trial.error!r} is raised"
    count = f"{len(trial.moves)} step{'s' * (len(trial.moves) != 1)}"
    name = re.sub(r"[^0-9a-zA-Z]+", "_", subject.chart.name)
    return (
        f"{problem} after {count}, in {', '.join(map(label, machine.active))} "
        f"with data {machine.data!r}. To reproduce it:\n\n"
        f"def test_{name}_invariant():\n" + "\n".join(f"    {line}" for line in lines)
    )


def _name_of(value: object, names: dict[str, object]) -> str | None:
    """How the caller can refer to `value`: by a variable, or as an attribute of a module."""
    usable = {name: known for name, known in names.items() if name.isidentifier()}
    for name, known in usable.items():
        if known is value and name != "machine":
            return name
    for name, module in usable.items():
        for attribute, known in vars(module).items() if inspect.ismodule(module) else ():
            if known is value:
                return f"{name}.{attribute}"
    return None


def _source(value: object) -> str:
    """Like `repr`, but right for enum members, wherever they are nested."""
    cls: type = type(value)
    if isinstance(value, Enum):
        return label(value)
    if (fields := field_names(cls)) is not None:
        keywords = (
            {f.name: f.alias for f in attrs.fields(cls) if f.init} if attrs.has(cls) else None
        )
        keywords = {name: name for name in fields} if keywords is None else keywords
        arguments = (f"{alias}={_source(getattr(value, name))}" for name, alias in keywords.items())
        return f"{cls.__name__}({', '.join(arguments)})"
    if isinstance(value, list | tuple) and cls in (list, tuple):
        items = ", ".join(map(_source, value))
        return f"[{items}]" if cls is list else f"({items}{',' * (len(value) == 1)})"
    return repr(value)


def _check(invariant: Callable[..., object], names: dict[str, object]) -> str:
    if (node := _find_lambda(invariant)) is None:
        return f"{_name_of(invariant, names) or 'invariant'}(machine)"
    for part in ast.walk(node.body):
        if isinstance(part, ast.Name) and part.id == node.args.args[0].arg:
            part.id = "machine"
    return ast.unparse(node.body)


def _find_lambda(function: Callable[..., object]) -> ast.Lambda | None:
    if not inspect.isfunction(function) or function.__name__ != "<lambda>":
        return None
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == function.__code__.co_firstlineno
    ]
    return found[0] if len(found) == 1 and len(found[0].args.args) == 1 else None
