"""Writes a failure as a test that the user can paste."""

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
from ..chart.chart import Chart
from ..chart.ids import ActorId
from ..errors import label
from ..simulation.scenarios import Values
from ..simulation.simulation import Simulation
from ..values.immutable import FrozenDict
from .stories import Failure, Invariant, Wait


class Writer:
    """Names things as the code that called `frame` can, and imports those that it cannot."""

    def __init__(self, frame: FrameType | None, invariant: Invariant, *variables: str) -> None:
        """`variables` are the test's own. The invariant is given the first."""
        caller = frame and frame.f_back
        names = {**caller.f_globals, **caller.f_locals} if caller else {}
        self.names = {n: v for n, v in names.items() if n.isidentifier() and n not in variables}
        self._invariant, self._subject = invariant, variables[0]
        self._imports: set[str] = set()

    def machine_test(
        self, failure: Failure, chart: Chart[Any], data: object, params: Values, tick_rate: float
    ) -> str:
        name, steps, machine = self.name_of(chart) or "chart", failure.story.steps, failure.subject
        cls: type = type(data)
        if cls is chart.data_class and cls.__name__ not in self.names:
            self.names[f"{name}.data_class"] = cls
        arguments = [name] if data is None else [name, self.source(data)]
        arguments.append(f"seed={failure.story.seed}")
        arguments += [f"params={self.source(params)}"] if params else []
        lines = [f"machine = StateMachine({', '.join(arguments)})", "machine.start()"]
        for step in steps:
            if isinstance(step, Wait):
                lines.append(f"for _ in range({step.ticks}):  # {step.ticks / tick_rate:.4g} s")
                lines.append(f"    machine.update(1 / {str(tick_rate).removesuffix('.0')})")
            else:
                lines.append(f"machine.send({self.source(step.event)})")
        states = ", ".join(map(label, machine.active))
        when = f"{_count(len(steps), 'step')}, in {states} with data {machine.data!r}"
        return self._report(failure, when, chart.name, lines)

    def world_test(
        self,
        failure: Failure,
        scenario: object,
        name: str,
        params: Values | None,
        for_hooks: tuple[str, ...],
        options: Values,
    ) -> str:
        """`for_hooks` are those of `params` that the scenario's `setup` does not take."""
        if isinstance(scenario, str | os.PathLike):
            arguments = [repr(os.fspath(scenario))]
        else:
            arguments = [self.name_of(scenario) or self.imported(scenario) or "scenario"]
        if for_hooks:
            own = [f"{key}=params[{key!r}]" for key in params or () if key not in for_hooks]
            arguments = [f"lambda world, **params: {arguments[0]}({', '.join(['world', *own])})"]
        arguments += [self.source(dict(params))] if params else []
        options = {"seed": failure.story.seed, **options}
        arguments += [f"{key}={self.source(value)}" for key, value in options.items()]
        lines = [f"simulation = {self.source(Simulation)}({', '.join(arguments)})"]
        for step in failure.story.steps:
            if isinstance(step, Wait):
                lines.append(f"simulation.step({step.ticks})")
            else:
                lines.append(f"simulation.send({self.source(step.who)}, {self.source(step.event)})")
        events, ticks = failure.story.length
        when = f"{_count(events, 'event')} and {_count(ticks, 'tick')}"
        return self._report(failure, when, name, [*lines, "world = simulation.world"])

    def _report(self, failure: Failure, when: str, name: str, lines: list[str]) -> str:
        problem = "The invariant fails" if failure.error is None else f"{failure.error!r} is raised"
        head = f"def test_{re.sub(r'[^0-9a-zA-Z]+', '_', name)}_invariant():"
        assertion = self._assertion()  # which may need an import
        test = "\n    ".join([head, *sorted(self._imports), *lines, assertion])
        return f"{problem} after {when}. To reproduce it:\n\n{test}"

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

    def _assertion(self) -> str:
        function = self._invariant.function
        if (node := _find_lambda(function)) is None:
            name = self.name_of(function) or self.imported(function) or "invariant"
            check = f"{name}({self._subject})"
        else:
            for part in ast.walk(node.body):
                if isinstance(part, ast.Name) and part.id == node.args.args[0].arg:
                    part.id = self._subject
            check = ast.unparse(node.body)
        return f"assert {check}" + ("" if self._invariant.gives_verdict else " is not False")


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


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
