"""Plays a sequence of events and waits on a fresh machine, checking an invariant all the way."""

from __future__ import annotations

import copy
import dis
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import attrs

from ..chart.annotations import field_values
from ..chart.chart import Chart
from ..engine.state_machine import StateMachine, solo_of
from ..errors import NeedsWorld, refuse_coroutine
from ..kernel import steps
from ..kernel.postponing import postponed_letters
from ..kernel.suspensions import suspensions_under
from ..kernel.timers import clock_of

Checked = TypeVar("Checked")

# Seconds for which to wait on a state that nothing says will ever change.
_LONGEST_BLIND_WAIT = 10
_BUSIEST_WAIT = 3000  # ticks that are run, and not slept through, in one `WaitForLast`


@attrs.frozen
class Wait:
    ticks: int


class WaitForChange:
    """Waits until the state changes or a timer runs out, and is then noted as a plain `Wait`."""


class WaitForLast:
    """Waits for the latest deadline, past the quicker rows with `rate` or `every`."""


@attrs.frozen
class Invariant(Generic[Checked]):
    function: Callable[[Checked], object]
    gives_verdict: bool = attrs.field(init=False)  # and is not made of assert statements

    def __attrs_post_init__(self) -> None:
        if inspect.iscoroutinefunction(self.function):
            raise TypeError("invariant is async, and nothing would await it. Use a plain function.")

    @gives_verdict.default
    def _has_return_value(self) -> bool:
        function = getattr(self.function, "func", self.function)
        if not inspect.isfunction(function):
            return False
        for before, step in itertools.pairwise(dis.get_instructions(function)):
            loads_none = before.opname == "LOAD_CONST" and before.argval is None
            if step.opname == "RETURN_VALUE" and (step.is_jump_target or not loads_none):
                return True
            if step.opname == "RETURN_CONST" and step.argval is not None:
                return True
        return False

    def holds(self, checked: Checked) -> bool:
        verdict = self.function(checked)
        refuse_coroutine(verdict, "`invariant`", "Use a plain function.")
        return bool(verdict) or (verdict is None and not self.gives_verdict)


@attrs.frozen
class Subject:
    chart: Chart[Any]
    data: object
    invariant: Invariant[StateMachine[Any]]
    tick_rate: float
    params: Mapping[str, Any]


class Trial:
    def __init__(self, subject: Subject, seed: int, moves: Iterable[object] = ()) -> None:
        self.subject = subject
        self.seed = seed
        self.moves: list[object] = []  # those made so far; it makes none after a failure
        self.cost = 20  # roughly, in ticks
        self.failed = False
        self.drew_in: Hashable = None  # the states from which the latest move used chance
        self.error: Exception | None = None
        data = copy.deepcopy(subject.data)
        self.machine = StateMachine(subject.chart, data, seed=seed, params=subject.params)
        self._solo = solo_of(self.machine)
        self._run(self.machine.start)
        for move in moves:
            self.play(move)

    def play(self, move: object) -> None:
        if self.failed or not self.machine.alive:
            return
        self.drew_in = None
        if isinstance(move, Wait):
            self._wait(move.ticks)
        elif isinstance(move, WaitForChange):
            self._wait(self._ticks_to(min), until_change=True)
        elif isinstance(move, WaitForLast):
            self._wait(self._ticks_to(max), effort=_BUSIEST_WAIT)
        else:
            self.moves.append(move)
            self.cost += 3
            self._run(self.machine.send, copy.deepcopy(move))

    def features(self) -> set[Hashable]:
        """Single facts about where it has got to. With no new one, it is not worth extending."""
        instance, fields = self._solo, field_values(self.machine.data)
        leaves = instance.config.leaves
        facts: list[object] = [
            *((name, repr(value)) for name, value in fields.items()),
            tuple(due > instance.now for due in self._deadlines()),
            (
                "postponed",
                frozenset(repr(letter.event) for letter, _ in postponed_letters(instance)),
            ),
            ("history", frozenset((instance.history or {}).items())),
            ("back", self.machine.alive and instance.visits[leaves[0].index].way_back),
            ("flags", tuple(value for value in fields.values() if isinstance(value, bool))),
        ]
        if aside := [v.node.index for s in suspensions_under(instance.visits) for v in s.visits]:
            facts.append(("aside", frozenset(aside)))
        return {(instance.config.mask, fact) for fact in facts}

    def _deadlines(self) -> list[float]:
        instance = self._solo
        if not instance.alive:
            return []
        gates = [instance.opens_at(r) for n in instance.config.nodes for r in n.rows if r.gated]
        gates += [clock_of(instance, row).due for row, _, _ in instance.config.clocked]
        return [*gates, instance.scheduled.first_due()] if instance.scheduled else gates

    def _ticks_to(self, choose: Callable[..., float]) -> int:
        now = self._solo.now
        waits = [due - now for due in self._deadlines() if now < due < math.inf]
        return math.ceil(choose(waits, default=_LONGEST_BLIND_WAIT) * self.subject.tick_rate)

    def _wait(self, ticks: int, until_change: bool = False, effort: float = math.inf) -> None:
        machine, instance, rate = self.machine, self._solo, self.subject.tick_rate
        config, done, most = instance.config, 0, self.cost + effort
        while done < ticks and self.cost < most and machine.alive and not self.failed:
            self._run(machine.update, 1 / rate)
            done += 1
            self.cost += 1
            if until_change and instance.config is not config:
                break
            # An actor would sleep through these ticks, so they are only counted.
            asleep = min((steps.wake_time(instance) - instance.now) * rate, ticks - done) - 1
            if asleep >= 1 and not self.failed and machine.alive:
                self._solo.skip(int(asleep))
                done += int(asleep)
        self.moves.append(Wait(done))

    def _run(self, step: Callable[..., None], *arguments: object) -> None:
        stream, active = self._solo.generator(), self.machine.active
        before = stream.state
        try:
            step(*arguments)
            if stream.state != before:
                self.drew_in = (active, repr(arguments))
            self.failed = not self.subject.invariant.holds(self.machine)
        except NeedsWorld as error:
            error.add_note("explore runs a machine alone. Use explore_world, or paused_world.")
            raise
        except Exception as error:
            self.failed, self.error = True, error
