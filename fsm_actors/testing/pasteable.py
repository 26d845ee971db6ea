"""Writes a failure as a test."""

from __future__ import annotations

import ast
import inspect
import os
import re
import sys
from collections.abc import Callable
from enum import Enum
from types import FrameType
from typing import Any

import attrs

from ..chart.annotations import field_names
from ..chart.ids import ActorId
from ..errors import label
from ..simulation.simulation import Simulation
from ..values.immutable import FrozenDict
from .stories import Failure, Stage
from .trials import Invariant, Trial, Wait


def write_test(trial: Trial, caller: FrameType | None) -> str:
    subject, machine, writer = trial.subject, trial.machine, _Writer(caller, "machine")
    chart = writer.name_of(subject.chart) or "chart"
    cls: type = type(subject.data)
    if cls is subject.chart.data_class and cls.__name__ not in writer.names:
        writer.names[f"{chart}.data_class"] = cls
    data = "" if subject.data is None else f", {writer.source(subject.data)}"
    params = f", params={writer.source(subject.params)}" if subject.params else ""
    lines = [f"machine = StateMachine({chart}{data}, seed={trial.seed}{params})", "machine.start()"]
    for move in trial.moves:
        if isinstance(move, Wait):
            lines.append(f"for _ in range({move.ticks}):  # {move.ticks / subject.tick_rate:.4g} s")
            lines.append(f"    machine.update(1 / {str(subject.tick_rate).removesuffix('.0')})")
        else:
            lines.append(f"machine.send({writer.source(move)})")
    lines.append(writer.assertion(subject.invariant))
    return (
        f"{_problem(trial.error)} after {_count(len(trial.moves), 'step')}, in "
        f"{', '.join(map(label, machine.active))} with data {machine.data!r}. To reproduce it:\n\n"
        + writer.test(subject.chart.name, lines)
    )


def write_world_test(
    stage: Stage, scenario: object, failure: Failure, caller: FrameType | None
) -> str:
    story, writer = failure.story, _Writer(caller, "world", "simulation")
    if isinstance(scenario, str | os.PathLike):
        arguments = [repr(os.fspath(scenario))]
    else:
        arguments = [writer.name_of(scenario) or writer.imported(scenario) or "scenario"]
    if stage.for_hooks:
        own = [name for name in stage.params or () if name not in stage.for_hooks]
        passed = ", ".join(["world", *(f"{name}=params[{name!r}]" for name in own)])
        arguments = [f"lambda world, **params: {arguments[0]}({passed})"]
    arguments += [writer.source(dict(stage.params))] if stage.params else []
    options = {"seed": story.seed, **stage.options}
    arguments += [f"{name}={writer.source(value)}" for name, value in options.items()]
    lines = [f"simulation = {writer.source(Simulation)}({', '.join(arguments)})"]
    for step in story.steps:
        if isinstance(step, Wait):
            lines.append(f"simulation.step({step.ticks})")
        else:
            lines.append(f"simulation.send({writer.source(step.who)}, {writer.source(step.event)})")
    lines += ["world = simulation.world", writer.assertion(stage.invariant)]
    events, ticks = story.length
    return (
        f"{_problem(failure.error)} after {_count(events, 'event')} and {_count(ticks, 'tick')}. "
        f"To reproduce it:\n\n{writer.test(stage.scenario.name, lines)}"
    )


def _problem(error: Exception | None) -> str:
    return "The invariant fails" if error is None else f"{error!r} is raised"


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


class _Writer:
    """Refers to things as the caller can, and imports those that it cannot."""

    def __init__(self, caller: FrameType | None, subject: str, *taken: str) -> None:
        names = {**caller.f_globals, **caller.f_locals} if caller else {}
        self.names = {n: v for n, v in names.items() if n.isidentifier()}
        for name in subject, *taken:
            self.names.pop(name, None)
        self._subject = subject
        self._imports: set[str] = set()

    def test(self, name: str, lines: list[str]) -> str:
        head = f"def test_{re.sub(r'[^0-9a-zA-Z]+', '_', name)}_invariant():"
        return "\n    ".join([head, *sorted(self._imports), *lines])

    def name_of(self, value: object) -> str | None:
        """By a variable, or as an attribute of a module."""
        for name, known in self.names.items():
            if known is value:
                return name
        for name, module in self.names.items():
            for attribute, known in vars(module).items() if inspect.ismodule(module) else ():
                if known is value:
                    return f"{name}.{attribute}"
        return None

    def imported(self, value: Any) -> str | None:
        """The name of a class or a function that is at the top level of a module."""
        name, home = getattr(value, "__name__", ""), getattr(value, "__module__", "")
        parts = home.split(".")
        for module in (".".join(parts[:n]) for n in range(1, len(parts) + 1)):  # the public one
            if getattr(sys.modules.get(module), name, None) is value:
                self._imports.add(f"from {module} import {name}")
                return name
        return None

    def source(self, value: Any) -> str:
        """Like `repr`, but right for enum members and classes, wherever they are nested."""
        cls: type = type(value)
        if isinstance(value, type):
            return self.name_of(value) or self.imported(value) or value.__qualname__
        if isinstance(value, Enum):
            is_member = value.name in cls.__members__  # type: ignore[attr-defined]
            return self.source(cls) + (f".{value.name}" if is_member else f"({value.value!r})")
        if cls is ActorId:
            return f"{self.source(cls)}({value})"
        if (fields := getattr(cls, "_fields", field_names(cls))) is not None:
            keywords = {name: name for name in fields}
            if attrs.has(cls):
                keywords = {f.name: f.alias or f.name for f in attrs.fields(cls) if f.init}
            parts = (f"{to}={self.source(getattr(value, name))}" for name, to in keywords.items())
            return f"{self.source(cls)}({', '.join(parts)})"
        if cls in (list, tuple, frozenset):
            items = ", ".join(map(self.source, value))
            if cls is tuple:
                return f"({items}{',' * (len(value) == 1)})"
            return f"[{items}]" if cls is list else f"frozenset([{items}])"
        if cls in (dict, FrozenDict):
            pairs = (f"{self.source(key)}: {self.source(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if cls is float and value - value != 0:
            return f"float('{value}')"
        if cls.__module__ == "builtins" and not callable(value):
            return repr(value)
        return self.name_of(value) or self.imported(value) or repr(value)

    def assertion(self, invariant: Invariant[Any]) -> str:
        function = invariant.function
        if (node := _find_lambda(function)) is None:
            name = self.name_of(function) or self.imported(function) or "invariant"
            check = f"{name}({self._subject})"
        else:
            for part in ast.walk(node.body):
                if isinstance(part, ast.Name) and part.id == node.args.args[0].arg:
                    part.id = self._subject
            check = ast.unparse(node.body)
        return f"assert {check}" if invariant.gives_verdict else f"assert {check} is not False"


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
