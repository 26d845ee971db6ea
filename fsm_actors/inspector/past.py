"""A world's recent past: a fork now and then, and all the input since.

A `Past` listens to the engine, and changes nothing in it. `rerun.py` shows any tick of it.
"""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections import deque
from enum import Enum
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs

from ..chart.chart import Chart
from ..engine.collector import collector_paused
from ..engine.forking import fork_in_steps
from ..kernel.inbox import Input
from ..kernel.outside import Command
from ..values.classes import reachable
from ..values.copier import Copier
from ..values.files import Document
from ..world.cursor import describe_input, is_void
from .history import Copy, History
from .values import brief, fields_of

if TYPE_CHECKING:
    from ..chart.plan import Plan
    from ..engine.engine import Engine

SPAN = 120  # seconds of game time, or ticks if those are longer
BUDGET = 64 * 2**20  # bytes
_SECONDS_APART = 1
_SHARE_OF_TIME = 0.02  # the most that forking may take
_MOST_AHEAD = 60  # seconds for which forced forks may use up that share in advance

# Estimated bytes of the library's own objects. Users' values are measured.
_PER_FORK, _PER_ACTOR, _PER_ENTRY, _PER_INPUT = 20_000, 2000, 300, 200

_MOST_RELOADS = 100
_DEFINITIONS = (ModuleType, type, FunctionType, Enum, Chart)
_REPEATABLE = (Command.START, Command.STOP, Command.EVENT, Command.LINK)


Namespace: TypeAlias = dict[str, Any]
# The values of the hooks' global names at a fork. A reload rebinds those names.
Names: TypeAlias = list[tuple[Namespace, str, object]]


@attrs.define(eq=False, weakref_slot=False)
class Round:
    """One round of input, in a linked list. An empty round only checks a rerun's `serial`."""

    tick: int
    serial: int  # the history's serial number before this round
    total: int  # bytes, of all the rounds up to this one
    inputs: tuple[Document, ...] = ()
    outcome: Fork | None = None  # the world after a round that cannot be rerun
    next: Round | None = None


class Fork(NamedTuple):
    """A copy of the world and its history, from which a rerun can start."""

    engine: Engine
    history: Copy
    after: Round
    size: int
    names: Names

    @property
    def tick(self) -> int:
        return self.engine.time.tick


@collector_paused()
def copy_engine(engine: Engine, copier: Copier) -> Engine:
    *_, twin = fork_in_steps(engine, None, engine.options.params, None, copier, keep_tasks=True)
    assert twin is not None
    return twin


def fork_of(history: History, after: Round, names: Names, shared: float = math.inf) -> Fork:
    """Forks a world. Entries up to the serial `shared` are counted in an earlier fork's size."""
    engine, copier = history.engine, Copier()
    twin, copy = copy_engine(engine, copier), history.copy()
    size = _PER_FORK + _PER_ACTOR * len(engine.actors) + _size_of(copier)
    entries = (entry for pages in copy.pages.values() for entry in pages.moves + pages.others)
    size += _PER_ENTRY * sum(entry.serial > shared for entry in entries)
    if engine.map is not None:
        size += sum(values.nbytes for values in engine.map.layers.values())
    return Fork(twin, copy, after, size, names)


def _size_of(copier: Copier) -> int:
    return sum(map(sys.getsizeof, copier.twins.values()))


class Past:
    def __init__(self, history: History, whole: bool) -> None:
        """With `whole`, as for a replay, the first fork and all input are kept for good."""
        self.forks: list[Fork] = []
        self.problem = ""  # why the world cannot be rewound
        self.keep_from = math.inf  # the earliest tick that a page is showing
        self._history, self._engine, self._whole = history, history.engine, whole
        self._last = Round(0, 0, 0)
        self.reloads: deque[int] = deque(maxlen=_MOST_RELOADS)  # the ticks of reloads
        self._namespaces: tuple[set[Plan], list[Namespace]] = set(), []  # plans, and their globals
        self._charts = dict(self._engine.successors)
        self._needs_outcome = False
        self._due_tick = self._due_time = 0.0
        self._fork_if_due()

    @property
    def tick(self) -> int:
        return self._engine.time.tick

    @property
    def is_in_mid_step(self) -> bool:
        return self._engine.busy and not self._engine.closing

    @property
    def size(self) -> int:
        return sum(fork.size for fork in self.forks) + self._input_size()

    def _input_size(self) -> int:
        return self._last.total - self.forks[0].after.total if self.forks and not self._whole else 0

    # The engine's callbacks.

    def after_tick(self) -> None:
        # Note the serial, to check reruns against. A replay has recorded digests for that.
        if self.forks and not self._whole and self._history.serial != self._last.serial:
            self._append((), _PER_INPUT)
        self._fork_if_due()

    def before_reload(self) -> None:
        """Takes a fork, against which a rerun of the ticks before the reload is checked."""
        if self.forks and self.forks[-1].tick < self.tick:
            self._take_fork()

    def before_round(self) -> None:
        engine = self._engine
        if not self.forks:
            return
        pending, copier = engine.inbox.pending, Copier()
        if is_reload := self._charts != engine.successors:
            self.reloads.append(engine.time.tick)
        if is_reload or any(item.command not in _REPEATABLE for item in pending):
            self._charts, self._needs_outcome = dict(engine.successors), True
            return self._append((), _PER_INPUT)
        try:
            inputs = tuple(_note(item, copier) for item in pending if not is_void(item))
        except Exception as error:
            return self._give_up(f"Its input cannot be copied: {brief(error)}")
        events = (i.event for i in pending if i.event is not None)
        parts = (part for event in events for part in (event, *fields_of(event).values()))
        size = _PER_INPUT * (1 + len(inputs)) + _size_of(copier) + sum(map(sys.getsizeof, parts))
        self._append(inputs, size)

    def after_round(self) -> None:
        if not self._needs_outcome:
            return self._fork_if_due()
        self._needs_outcome = False
        if self._due_time > time.perf_counter() + _MOST_AHEAD and not self._whole:
            self._due_tick = 0
            return self.forks.clear()  # Forced forks cost too much: start afresh later.
        self._take_fork()
        if self.forks:
            self._last.outcome = self.forks[-1]
            self._last.total += self.forks[-1].size  # The round keeps this fork alive.

    def _append(self, inputs: tuple[Document, ...], size: int) -> None:
        latest = Round(
            self._engine.time.tick, self._history.serial, self._last.total + size, inputs
        )
        self._last.next, self._last = latest, latest

    # Forks.

    def present(self) -> Fork | None:
        """A temporary fork of the present. None if the world has crashed or cannot be copied."""
        if not (self._engine.errors or self._engine.closing):
            with contextlib.suppress(Exception):
                return fork_of(self._history, self._last, [])
        return None

    def _names(self) -> Names:
        if (plans := set(self._engine.plans.values())) != self._namespaces[0]:
            code = reachable([plan.chart for plan in plans], subclasses=False)
            found = {id(f.__globals__): f.__globals__ for f in code if isinstance(f, FunctionType)}
            self._namespaces = plans, list(found.values())
        return [
            (namespace, name, value)
            for namespace in self._namespaces[1]
            for name, value in namespace.copy().items()
            if issubclass(type(value), _DEFINITIONS)
        ]

    def _fork_if_due(self) -> None:
        engine = self._engine
        is_full = bool(self.forks) and not self._whole
        is_full = is_full and self._last.total - self.forks[-1].after.total > BUDGET / 4
        is_due = engine.time.tick >= self._due_tick and time.perf_counter() >= self._due_time
        if (is_full or is_due) and not engine.busy and not engine.errors:
            self._take_fork()

    def _take_fork(self) -> None:
        engine, began = self._engine, time.perf_counter()
        self._charts = dict(engine.successors)
        too_large = f"A fork of it would take over {BUDGET // 2**21} MB."
        if _PER_ACTOR * len(engine.actors) > BUDGET / 2 and not self._whole:
            return self._give_up(too_large)  # before it costs any time
        serial = self.forks[-1].history.serial if self.forks else 0
        try:
            fork = fork_of(self._history, self._last, self._names(), serial)
        except Exception as error:
            return self._give_up(" ".join([brief(error), *getattr(error, "__notes__", ())]))
        if fork.size > BUDGET / 2 and not self._whole:
            return self._give_up(too_large)
        self.problem = ""
        self.forks.append(fork)
        self._trim()
        self._due_tick = fork.tick + _SECONDS_APART * engine.time.rate
        self._due_time = max(self._due_time, began) + (time.perf_counter() - began) / _SHARE_OF_TIME

    def _give_up(self, problem: str) -> None:
        self.forks.clear()
        self._last = Round(0, 0, 0)
        self.problem = f"This world cannot be rewound. {problem}"
        self._due_tick = self._engine.time.tick + SPAN * max(1, self._engine.time.rate)

    def _trim(self) -> None:
        forks, engine = self.forks, self._engine
        wanted = min(self.keep_from, engine.time.tick - SPAN * max(1, engine.time.rate))
        while len(forks) > 1 and not self._whole:
            if forks[1].tick > wanted and self._input_size() <= BUDGET / 2:
                break
            del forks[0]
        room = BUDGET * 3 / 4  # The rest is for the input until the next fork.
        while self.size > room and len(forks) > 2:
            place = min(range(1, len(forks) - 1), key=self._gap_without)
            gone, heir = forks.pop(place), forks[place]
            # Entries that were counted in the dropped fork may live on in the next one.
            forks[place] = heir._replace(size=max(heir.size, gone.size))
        if self.size > room and len(forks) > 1 and not self._whole:
            del forks[0]

    def _gap_without(self, place: int) -> float:
        """The cost of dropping a fork. Old gaps weigh less, as users mostly rewind a little."""
        before, after = self.forks[place - 1].tick, self.forks[place + 1].tick
        age = 0 if self._whole else self._engine.time.tick - after
        return (after - before) / math.sqrt(1 + age / self._engine.time.rate)


def _note(item: Input, copier: Copier) -> Document:
    fields = detached_input(describe_input(item, task_by_place=True), copier)
    return fields | {"spawn": item.actor.plan.chart} if "spawn" in fields else fields


def detached_input(fields: Document, copier: Copier) -> Document:
    """A copy of an input that shares no mutable data. Events are immutable, and are shared."""
    return fields | {name: copier.copy(fields[name]) for name in ("data", "set") if name in fields}
