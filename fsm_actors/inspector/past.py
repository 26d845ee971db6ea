"""A world's recent past: a fork now and then, and all the input since.

A `Past` listens to the engine, and changes nothing in it. A `Cursor` shows any tick of that past,
by copying the fork before it and giving the copy the same input at the same ticks. No task runs in
the copy, as their results are input too. A tick means the moment after it and the input that
followed it, as in a replay.
"""

from __future__ import annotations

import contextlib
import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ..chart.chart import freeze
from ..engine.collector import collector_paused
from ..engine.forking import fork_in_steps
from ..kernel.inbox import Input
from ..kernel.outside import Ask, Assignment, Command
from ..values.copier import Copier
from .history import Copy, History
from .values import brief, fields_of

if TYPE_CHECKING:
    from ..chart.chart import freeze
    from ..chart.ids import ActorId
from ..engine.engine import Engine, Work

SPAN = 120  # seconds of game time
BUDGET = 64 * 2**20  # bytes
_SECONDS_APART = 1
_SHARE_OF_TIME = 0.02  # that forking may take
_MOST_AHEAD = 60  # seconds' worth of that share

# What the library's own objects take, in bytes. Users' values are measured.
_PER_FORK, _PER_ACTOR, _PER_ENTRY, _PER_INPUT = 20_000, 2000, 300, 200

_REPEATABLE = (Command.START, Command.STOP, Command.EVENT)


class Given(NamedTuple):
    """One input, with no tie to the world that it was for."""

    actor: ActorId
    command: Command
    value: Any  # the event, or the arguments of the spawn
    is_ask: bool = False
    task: int | None = None  # its place among the actor's tasks, which a fork numbers anew


@attrs.define(eq=False, weakref_slot=False)
class Round:
    """A link in the chain of input. With no input, it is only a `serial` to check a cursor by."""

    tick: int
    serial: int  # of the history, before it
    total: int  # bytes, of all the rounds up to this one
    inputs: tuple[Given, ...] = ()
    outcome: Fork | None = None  # for one that cannot be repeated, such as a reload or a move
    next: Round | None = None


class Fork(NamedTuple):
    engine: Engine
    history: Copy
    after: Round
    size: int

    @property
    def tick(self) -> int:
        return self.engine.time.tick


@collector_paused()
def _copy(engine: Engine, copier: Copier) -> Engine:
    *_, twin = fork_in_steps(engine, None, engine.options.params, None, copier, keep_tasks=True)
    assert twin is not None
    return twin


def _fork(history: History, after: Round, shared: float = math.inf) -> Fork:
    """The entries up to the serial `shared` count towards another fork's size."""
    engine, copier = history.engine, Copier()
    twin, copy = _copy(engine, copier), history.copy()
    size = _PER_FORK + _PER_ACTOR * len(engine.actors) + _size_of(copier)
    entries = (entry for pages in copy.pages.values() for entry in pages.moves + pages.others)
    size += _PER_ENTRY * sum(entry.serial > shared for entry in entries)
    if engine.map is not None:
        size += sum(values.nbytes for values in engine.map.layers.values())
    return Fork(twin, copy, after, size)


def _size_of(copier: Copier) -> int:
    return sum(map(sys.getsizeof, copier.twins.values()))


class Past:
    def __init__(self, history: History, whole: bool) -> None:
        """If `whole`, it keeps its start and all input, and only spaces its forks further apart."""
        self.forks: list[Fork] = []
        self.problem = ""  # why there are none
        self.keep_from = math.inf  # a tick that someone is looking at
        self._history, self._engine, self._whole = history, history.engine, whole
        self._last = Round(0, 0, 0)
        self._charts = dict(self._engine.successors)
        self._needs_outcome = False
        self._due_tick = self._due_time = 0.0
        self._fork_if_due()

    @property
    def size(self) -> int:
        return sum(fork.size for fork in self.forks) + self._input_size()

    def _input_size(self) -> int:
        return self._last.total - self.forks[0].after.total if self.forks and not self._whole else 0

    # What the engine does.

    def after_tick(self) -> None:
        # A replay has its digests instead.
        if self.forks and not self._whole and self._history.serial != self._last.serial:
            self._append((), _PER_INPUT)
        self._fork_if_due()

    def before_round(self) -> None:
        engine = self._engine
        if not self.forks:
            return
        pending, copier = engine.inbox.pending, Copier()
        if self._charts != engine.successors or any(i.command not in _REPEATABLE for i in pending):
            self._charts, self._needs_outcome = dict(engine.successors), True
            return self._append((), _PER_INPUT)
        try:
            inputs = tuple(given for item in pending if (given := _note(item, copier)))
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
            return self.forks.clear()  # Such rounds come too often. It begins again later.
        self._take_fork()
        if self.forks:
            self._last.outcome = self.forks[-1]
            self._last.total += self.forks[-1].size  # It stays for as long as the round.

    def _append(self, inputs: tuple[Given, ...], size: int) -> None:
        latest = Round(
            self._engine.time.tick, self._history.serial, self._last.total + size, inputs
        )
        self._last.next, self._last = latest, latest

    # Forks.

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
            fork = _fork(self._history, self._last, serial)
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
        self._due_tick = self._engine.time.tick + SPAN * self._engine.time.rate

    def _trim(self) -> None:
        forks, engine = self.forks, self._engine
        wanted = min(self.keep_from, engine.time.tick - SPAN * engine.time.rate)
        while len(forks) > 1 and not self._whole:
            if forks[1].tick > wanted and self._input_size() <= BUDGET / 2:
                break
            del forks[0]
        room = BUDGET * 3 / 4  # The rest is for the input until the next fork.
        while self.size > room and len(forks) > 2:
            place = min(range(1, len(forks) - 1), key=self._gap_without)
            gone, heir = forks.pop(place), forks[place]
            # Entries that were counted with the one may live on in the next.
            forks[place] = heir._replace(size=max(heir.size, gone.size))
        if self.size > room and len(forks) > 1 and not self._whole:
            del forks[0]

    def _gap_without(self, place: int) -> float:
        """In a live world it weighs less the older it is, as most questions are about just now."""
        before, after = self.forks[place - 1].tick, self.forks[place + 1].tick
        age = 0 if self._whole else self._engine.time.tick - after
        return (after - before) / math.sqrt(1 + age / self._engine.time.rate)


def _note(item: Input, copier: Copier) -> Given | None:
    actor = item.actor
    if item.command is Command.START:
        policy = actor.on_error if actor.own_on_error else None
        state = tuple(node.key for node in actor.spawn_state) or None
        data = copier.copy(actor.data)
        spawn = actor.plan.chart, data, actor.name, actor.tags, policy, state
        return Given(actor.id, item.command, spawn)
    if item.task is not None:
        tasks: list[object] = list(actor.tasks or ())
        if item.task not in tasks:
            return None  # Its state has ended, so nothing comes of it.
        return Given(actor.id, item.command, item.event, task=tasks.index(item.task))
    event = item.event
    if type(event) is Assignment:
        event = Assignment(copier.copy(event.fields))
    return Given(actor.id, item.command, event, item.ask is not None)


def _give(engine: Engine, given: Given) -> None:
    who, command, value, is_ask, place = given
    if command is Command.START:
        chart, data, name, tags, policy, state = value
        data = Copier().copy(data)
        item = engine.spawn(freeze(chart), data, name, tags, policy, state, None, False)
    elif (actor := engine.actors.get(who)) is None:
        return engine.dead_letter(value, who)
    else:
        if type(value) is Assignment:
            value = Assignment(Copier().copy(value.fields))
        tasks: list[Any] = list(actor.tasks or ())
        task = None if place is None else tasks[place]
        item = Input(actor, command, value, Ask(value) if is_ask else None, task)
    engine.inbox.accept(item)


class Cursor:
    """A copy of the world, at a tick of its past."""

    def __init__(self, past: Past, fork: Fork) -> None:
        self._past = past
        self._foothold: Fork | None = None  # its own fork, so that stepping back is quick
        self._begin_at(fork)

    def _begin_at(self, fork: Fork) -> None:
        self.engine = _copy(fork.engine, Copier())
        self.history = History(self.engine, fork.history)
        self.began = fork.tick
        self.astray = False  # It has not done what the world did.
        self._after = fork.after

    @property
    def tick(self) -> int:
        return self.engine.time.tick

    def aim_at(self, goal: int, may_skip: bool) -> None:
        """Start again from a fork if `goal` lies behind, or one lies nearer."""
        forks, own = self._past.forks, self._foothold
        if own is not None and own.tick < forks[0].tick:
            own = self._foothold = None
        fork = next(fork for fork in reversed(forks) if fork.tick <= goal)
        if own is not None and fork.tick < own.tick <= goal:
            fork = own
        if not forks[0].tick <= self.tick <= goal or (may_skip and fork.tick > self.tick):
            self._begin_at(fork)

    def advance(self, goal: int, seconds: float, should_stop: Callable[[History], bool]) -> bool:
        """For about that long. True once it is at `goal`, or at a tick at which it should stop."""
        deadline = time.perf_counter() + seconds
        near = goal - math.ceil(_SECONDS_APART * self.engine.time.rate)
        wants_foothold = near - self.began > goal - near
        with _unlogged():
            while True:
                self._handle_input()
                stops = should_stop(self.history)
                self.history.entered.clear()
                if stops or self.tick >= goal:
                    return True
                if wants_foothold and self.tick == near:
                    self._foothold, self.began = _fork(self.history, self._after), near
                if time.perf_counter() > deadline:
                    return False
                limit = goal if (coming := self._after.next) is None else min(goal, coming.tick)
                self.engine.skip_idle_ticks(limit)
                if self.tick < limit:
                    self._run(self.engine.tick())

    def _handle_input(self) -> None:
        while (coming := self._after.next) is not None and coming.tick <= self.tick:
            self._after = coming
            if coming.outcome is not None:
                self._begin_at(coming.outcome)
                continue
            self.astray |= coming.serial != self.history.serial
            for given in coming.inputs:
                try:
                    _give(self.engine, given)
                except Exception:  # The world took it, so this is another.
                    self.astray = True
            if self.engine.inbox.pending:
                self._run(self.engine.handle_input())

    def _run(self, work: Work) -> None:
        for jobs in work:
            for batch, job in jobs.items():
                self.engine.perform(batch, job)
        self.engine.task_requests.clear()


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """What the copy would log, such as a crash, the world has logged already."""
    logger, own = logging.getLogger("fsm_actors"), threading.get_ident()

    def is_anothers(record: logging.LogRecord) -> bool:
        return record.thread != own

    logger.addFilter(is_anothers)
    try:
        yield
    finally:
        logger.removeFilter(is_anothers)
