"""Listens to a world while a browser is attached: recent history, and states to pause at."""

from __future__ import annotations

import reprlib
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from ..chart.ids import ActorId
from ..machine.records import Cause, Changed, Crashed, Record, Stopped, Unhandled
from ..storage.readable import readable

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..engine.actor import Actor
    from ..engine.engine import Engine

PATIENCE = 5.0  # seconds without a request, after which the browser counts as gone
_RECORDS_PER_ACTOR = 20
_STOPPED_KEPT = 200

_brief = reprlib.Repr()
_brief.maxother = _brief.maxstring = 200


@attrs.frozen
class Breakpoint:
    chart: str
    state: Key
    actor: ActorId | None  # None for any


class Probe:
    def __init__(self, engine: Engine, on_change: Callable[[Actor, Changed], None]) -> None:
        self._engine = engine
        self._on_change = on_change
        self._histories: dict[ActorId, deque[Record]] = {}
        # An actor has left the world by the time that its last records come.
        self._actors = dict(engine.actors)
        self._stopped: deque[ActorId] = deque()
        self.since = engine.time.tick
        self.attached = True
        self.touch()
        engine.journal.subscribe(self)
        engine.after_tick.append(self._leave_if_unwatched)

    def touch(self) -> None:
        self._expires = time.monotonic() + PATIENCE

    def find(self, who: ActorId) -> Actor | None:
        """Also one that stopped lately."""
        return self._engine.actors.get(who) or self._actors.get(who)

    def history(self, who: ActorId) -> list[dict[str, Any]]:
        """The latest first."""
        return [_describe(record) for record in reversed(self._histories.get(who, ()))]

    def offer(self, record: Record) -> None:
        who = record.actor
        if who is None or not isinstance(record, Changed | Unhandled | Crashed | Stopped):
            return
        if (actor := self.find(who)) is None:
            return
        if who not in self._histories:
            self._actors[who] = actor
            self._histories[who] = deque(maxlen=_RECORDS_PER_ACTOR)
        self._histories[who].append(record)
        if isinstance(record, Changed):
            self._on_change(actor, record)
        elif isinstance(record, Stopped):
            self._stopped.append(who)
            if len(self._stopped) > _STOPPED_KEPT:
                oldest = self._stopped.popleft()
                del self._actors[oldest], self._histories[oldest]

    def end(self) -> None:
        if self.attached:
            self.attached = False
            self._engine.journal.unsubscribe(self)
            self._engine.after_tick.remove(self._leave_if_unwatched)
            self._histories.clear()
            self._actors.clear()

    def _leave_if_unwatched(self) -> None:
        if time.monotonic() > self._expires:
            self.end()


def _describe(record: Record) -> dict[str, Any]:
    entry: dict[str, Any] = {"tick": record.tick}
    match record:
        case Changed(source, target, cause):
            why = cause.value if isinstance(cause, Cause) else _brief.repr(cause)
            entry |= {"source": readable(source), "target": readable(target), "cause": why}
        case Unhandled(event):
            entry |= {"note": "unhandled", "cause": _brief.repr(event)}
        case Crashed(error):
            lines = [_brief.repr(error), *getattr(error, "__notes__", ())]
            entry |= {"note": "crashed", "cause": "\n".join(lines)}
        case Stopped(reason):
            entry |= {"note": "stopped", "cause": reason}
    return entry
