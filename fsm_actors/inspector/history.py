"""What each actor has lately done, and why.

Every actor of an inspected world has a `Diary` as its machine's witness. Entries never change, and
a diary keeps them in tuples, so each fork can cheaply have a copy of the whole `History`.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from ..chart.events import Blocked, Down, Taken
from ..diagrams.captions import value_text
from ..kernel.context import Context
from ..kernel.records import Cause
from ..kernel.timers import clock_of
from .portrait import describe_state
from .values import brief, fields_of, is_users, traceback_text

if TYPE_CHECKING:
    from ..chart.configuration import Dispatch
    from ..chart.ids import ActorId
    from ..chart.plan import Node, Row
    from ..chart.routes import Route
    from ..engine.engine import Engine
    from ..kernel.actor import Actor

KEPT = 20  # transitions kept for each actor, and as many other entries
STOPPED_KEPT = 1000
_LONGEST_COMPARED = 64

Kind = Literal["start", "row", "request", "unhandled", "set", "crashed", "stopped"]
Via = Literal["mail", "outside", "raised", "scheduled", "postponed", "map", "watch"]


class Heard(NamedTuple):
    """An event, and how it came."""

    event: object
    via: Via
    sender: ActorId | None


class Request(NamedTuple):
    """A call of `me.change_state`."""

    hook: str | None
    node: Node
    code: CodeType | None  # None in a chart file
    line: int


class Refusal(NamedTuple):
    """A transition that matched the event, but did not fire."""

    row: Row
    opens_in: float
    seen: tuple[tuple[str, object], ...]


class Crash(NamedTuple):
    summary: str
    traceback: str
    state: dict[str, Any]  # the actor as it was


@attrs.define(eq=False, weakref_slot=False)
class Entry:
    """One line of an actor's history."""

    serial: int
    tick: int
    kind: Kind
    heard: Heard | None = None  # the event that was being handled
    row: Row | None = None
    route: Route | None = None
    seen: tuple[tuple[str, object], ...] = ()  # the fields that the condition names
    changes: tuple[tuple[str, object, object], ...] = ()  # of the data: name, before and after
    detail: Any = None  # a Request, Refusals, a Crash, who spawned it, or why it stopped
    count: int = 1  # how many firings of a targetless timer this stands for
    time: float | None = None  # its moment, in exact time


class Pages(NamedTuple):
    """The part of a `Diary` that lasts between steps, and that a fork copies."""

    moves: tuple[Entry, ...] = ()
    others: tuple[Entry, ...] = ()  # kept apart, so that they cannot crowd out the transitions
    radius: float = 0  # the largest radius that the actor has searched
    goal: object = None  # the cell that the actor has sought a path to since its last transition


@attrs.define(eq=False, repr=False, weakref_slot=False)
class Diary:
    """One actor's history. It is the kernel's `Witness` for that actor."""

    _history: History
    actor: Actor
    # As in `Pages`.
    moves: tuple[Entry, ...] = ()
    others: tuple[Entry, ...] = ()
    radius: float = 0
    goal: object = None

    _heard: Heard | None = None
    _request: tuple[Request, Row | None] | None = None
    # The `change_state` that began the current step. Its hooks may overwrite `_request`.
    _asked: tuple[Request, Row | None] | None = None
    _rows: Sequence[Row | None] = ()
    _before: dict[str, Any] = attrs.Factory(dict)
    _way: object = None  # `goal` as the current step began
    _rate: float | None = None  # the value of the current transition's rate function

    def pages(self) -> Pages:
        return Pages(self.moves, self.others, self.radius, self.goal)

    def entries(self) -> list[Entry]:
        """All entries, latest first."""
        return sorted(self.moves + self.others, key=lambda entry: -entry.serial)

    # The methods of `Witness`.

    def hear(self, how: Literal["sent", "raised", "released"]) -> None:
        machine = self.actor
        in_round = self._history.engine.inbox.in_round
        event, sender = machine.event, machine.sender
        via: Via
        if how == "raised":
            via, sender = "raised", None
        elif how == "released":
            via = "postponed"
        elif isinstance(event, Down) and not in_round:
            via = "watch"
        elif isinstance(event, Blocked | Taken) and sender == self.actor.id:
            via, sender = "map", None
        else:
            via = "mail" if sender is not None else "outside" if in_round else "scheduled"
        self._heard = Heard(event, via, sender)

    def begin(self, rows: Sequence[Row | None]) -> None:
        self._rows, self._before = rows, _snapshot(self.actor.data)
        self._asked, self._way = self._request, self.goal
        row = rows[0] if rows else None  # A transition with a rate fires alone.
        self._rate = clock_of(self.actor, row)[2] if row and callable(row.rate) else None

    def end(self, routes: Sequence[Route | None], cause: object) -> None:
        rows, before = self._rows, self._before
        self._rows, self._before = (), {}
        changes = _changes(before, fields_of(self.actor.data))
        for row, route in zip(rows, routes, strict=True):
            entry = self._entry("row", row, route)
            entry.changes, changes = changes, ()
            if row is not None:
                entry.seen = (
                    _seen_by(row, before) if self._rate is None else (("rate", self._rate),)
                )
            elif cause is Cause.START:
                entry.kind, entry.heard, entry.detail = "start", None, self.actor.parent
            else:
                entry.kind = "request"
                entry.detail, entry.row = self._asked or (None, None)
            if route is not None:
                self._history.entered.append((self.actor, route))
                if self.goal is self._way:
                    self.goal = None
            self._add(entry)

    def request(self) -> None:
        machine, frame = self.actor, inspect.currentframe()
        caller = frame and frame.f_back
        # Skip the frame of `Context.change_state`, which exists only if it is not compiled.
        if caller and caller.f_globals["__name__"] == Context.__module__:
            caller = caller.f_back
        code = caller.f_code if caller and is_users(caller.f_code.co_filename) else None
        node = machine.visit.node
        rows = (row for row in self._rows if row and row.source.covers(node))
        request = Request(machine.hook, node, code, caller.f_lineno if caller else 0)
        self._request = request, next(rows, None) if machine.hook == "do" else None

    def refuse(self, dispatch: Dispatch) -> None:
        machine = self.actor
        fields = fields_of(machine.data)
        entry = self._entry("unhandled")
        entry.detail = (
            machine.config,
            [
                Refusal(row, machine.opens_at(row) - machine.now, _seen_by(row, fields))
                for row, _, _ in dispatch.reactions + dispatch.rows
            ],
        )
        self._add(entry)

    def assign(self, before: Mapping[str, object]) -> None:
        entry = self._entry("set")
        entry.changes = _changes(before, fields_of(self.actor.data))
        self._add(entry)

    def look(self, radius: float) -> None:
        if radius > self.radius:
            self.radius = radius

    def head_for(self, cell: object) -> None:
        self.goal = cell

    def fail(self, error: Exception) -> None:
        entry = self._entry("crashed", next(iter(self._rows), None))
        entry.detail = Crash(brief(error), traceback_text(error), describe_state(self.actor))
        self._rows, self._before = (), {}
        self._add(entry)

    def stop(self) -> None:
        if (reason := self.actor.reason) != "closed":
            entry = self._entry("stopped")
            entry.heard, entry.detail = None, reason
            self._add(entry)
        self._history.note_stop(self)

    # Storing entries.

    def _entry(self, kind: Kind, row: Row | None = None, route: Route | None = None) -> Entry:
        history, heard = self._history, self._heard
        history.serial += 1
        if heard is not None and heard.event is not self.actor.event:
            heard = self._heard = None
        time = history.engine.time
        moment = time.now if time.is_exact else None
        return Entry(history.serial, time.started, kind, heard, row, route, time=moment)

    def _add(self, entry: Entry) -> None:
        if entry.route is not None or entry.kind in ("crashed", "stopped"):
            self.moves = (*self.moves[1 - KEPT :], entry)
            return
        others = self.others
        if entry.kind == "row" and entry.heard is None:
            # A targetless timer gets one entry, with a count, until the state changes.
            since = self.moves[-1].serial if self.moves else 0
            for place, old in enumerate(others):
                if old.row is entry.row and old.serial > since and old.heard is None:
                    entry.count += old.count
                    others = others[:place] + others[place + 1 :]
                    break
        if len(others) >= KEPT:
            # Drop from the commonest transition, so that a rare hit outlasts many moves.
            rows = [old.row for old in others]
            place = rows.index(max(dict.fromkeys(rows), key=rows.count))
            others = others[:place] + others[place + 1 :]
        self.others = (*others, entry)


class Copy(NamedTuple):
    """A history as it was between two ticks."""

    since: int
    serial: int
    pages: dict[ActorId, Pages]
    stopped: dict[ActorId, Diary]


class History:
    """The diaries of all of a world's actors, including those that stopped lately."""

    def __init__(
        self, engine: Engine, copy: Copy | None = None, on_close: Callable[[], None] | None = None
    ) -> None:
        self.engine = engine
        self.since, self.serial, pages, stopped = copy or Copy(engine.time.tick, 0, {}, {})
        self.stopped = dict(stopped)  # oldest first
        self.survivors: dict[ActorId, Diary] = {}  # actors that ran until the world closed
        self.entered: list[tuple[Actor, Route]] = []  # for breakpoints; the reader clears it
        self._on_close = on_close
        engine.witness_for = lambda actor: Diary(self, actor)
        for who, actor in engine.actors.items():
            actor.report_to(Diary(self, actor, *pages.get(who, ())))

    def close(self) -> None:
        self.engine.witness_for = None
        for actor in self.engine.actors.values():
            actor.report_to(None)
        # A ref to a stopped actor would otherwise keep the whole history alive.
        for diary in (*self.stopped.values(), *self.survivors.values()):
            diary.actor.report_to(None)
        self.stopped, self.survivors = {}, {}

    def copy(self) -> Copy:
        pages = {who: diary.pages() for who in self.engine.actors if (diary := self.find(who))}
        return Copy(self.since, self.serial, pages, self.stopped.copy())

    def running(self) -> list[Actor]:
        return [*(d.actor for d in self.survivors.values()), *self.engine.actors.values()]

    def find(self, who: ActorId) -> Diary | None:
        """The diary of an actor that is running, or that stopped lately."""
        if (actor := self.engine.actors.get(who)) is None:
            return self.stopped.get(who) or self.survivors.get(who)
        witness = actor.witness
        return witness if isinstance(witness, Diary) else Diary(self, actor)

    def note_stop(self, diary: Diary) -> None:
        actor = diary.actor
        actor.report_to(None)
        if actor.reason == "closed":
            self.survivors[actor.id] = diary
            if self._on_close is not None:
                self._on_close()
        else:
            self.stopped[actor.id] = diary
            if len(self.stopped) > STOPPED_KEPT:
                del self.stopped[next(iter(self.stopped))]


def _snapshot(data: object) -> dict[str, Any]:
    """A copy of the fields and of small containers in them, to detect changes in place."""
    fields = fields_of(data)
    for name, value in fields.items():
        if type(value) in (list, dict, set) and len(value) <= _LONGEST_COMPARED:
            fields[name] = value.copy()
    return fields


def _changes(
    before: Mapping[str, object], after: Mapping[str, object]
) -> tuple[tuple[str, object, object], ...]:
    return tuple(
        (name, _kept(old), _kept(new))
        for name, old in before.items()
        if (new := after.get(name)) is not old and _differ(old, new)
    )


def _differ(old: object, new: object) -> bool:
    try:
        return bool(old != new)
    except Exception:  # NumPy's arrays raise, and inspecting must never crash a hook.
        return True


def _kept(value: object) -> object:
    """A float or a short text for `value`, so that an entry holds nothing large or mutable."""
    return value if type(value) is float else brief(value)


def _seen_by(row: Row, fields: Mapping[str, object]) -> tuple[tuple[str, object], ...]:
    if row.when is None:
        return ()
    return tuple((name, _kept(fields[name])) for name in _names_in(row) if name in fields)


@functools.lru_cache(maxsize=1024)
def _names_in(row: Row) -> tuple[str, ...]:
    """The names in a transition's condition, some of which are fields of the data."""
    code = getattr(row.when, "__code__", None)
    is_python = isinstance(code, CodeType) and is_users(code.co_filename)
    names = code.co_names if code and is_python else re.findall(r"\w+", value_text(row.when))
    return tuple(dict.fromkeys(names))
