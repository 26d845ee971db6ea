"""Attaches a history and a past to a world, for as long as a browser is watching."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from .history import Diary, History
from .past import Past
from .rerun import Rerun

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..engine.engine import Engine

PATIENCE = 5.0  # seconds without a request, after which the browser counts as gone
_MOST_CURSORS = 4

# Keyed by the engine's id(), so that inspectors of one world share a probe. The engine's callbacks
# keep the probe alive.
_probes: weakref.WeakValueDictionary[int, Probe] = weakref.WeakValueDictionary()


def probe_of(engine: Engine, is_replay: bool) -> Probe:
    if (probe := _probes.get(id(engine))) is None:
        probe = _probes[id(engine)] = Probe(engine, is_replay)
    return probe


class Probe:
    def __init__(self, engine: Engine, is_replay: bool) -> None:
        """A replay's probe stays attached without a browser, and keeps the whole past."""
        self._engine, self._is_replay = engine, is_replay
        self._cursors: dict[str, tuple[Rerun, float]] = {}  # by page, with when it expires
        self.history = History(engine, on_close=self._leave_unless_crashed)
        self.past = Past(self.history, whole=is_replay)
        self.listeners: dict[Callable[[History], None], None] = {}  # after each tick and round
        self.attached = True
        self.touch()
        for callbacks, callback in self._hooks():
            callbacks.append(callback)

    def touch(self) -> None:
        self._expires = time.monotonic() + PATIENCE

    def end(self) -> None:
        if self.attached:
            self.attached = False
            del _probes[id(self._engine)]
            for callbacks, callback in self._hooks():
                callbacks.remove(callback)
            self.history.close()
            self.past.forks.clear()
            self._cursors.clear()

    def find(self, who: ActorId) -> Diary | None:
        """An actor's diary, from the present or from a past tick that a page is showing."""
        histories = [self.history, *(cursor.copy.history for cursor, _ in self._cursors.values())]
        return next((diary for history in histories if (diary := history.find(who))), None)

    def cursor(self, page: str, goal: int, may_skip: bool) -> Rerun:
        """The page's own rerun, aimed at the tick `goal`."""
        cursor = self.take_cursor(page) or Rerun(self.past, goal)
        cursor.aim_at(goal, may_skip)
        self.keep_cursor(page, cursor)
        return cursor

    def take_cursor(self, page: str) -> Rerun | None:
        return self._cursors.pop(page, (None, 0))[0]

    def keep_cursor(self, page: str, cursor: Rerun | None) -> None:
        if cursor is not None:
            self._cursors[page] = cursor, time.monotonic() + PATIENCE
            if len(self._cursors) > _MOST_CURSORS:
                del self._cursors[next(iter(self._cursors))]

    def _hooks(self) -> list[tuple[list[Callable[[], None]], Callable[[], None]]]:
        engine = self._engine
        return [
            (engine.after_tick, self._after_tick),
            (engine.before_reload, self.past.before_reload),
            (engine.before_round, self._before_round),
            (engine.after_round, self._after_round),
        ]

    def _after_tick(self) -> None:
        if self._is_watched():
            self.past.after_tick()
            self._tell_listeners()

    def _before_round(self) -> None:
        if self._is_watched():
            self.past.before_round()

    def _after_round(self) -> None:
        if self._is_watched():
            self.past.after_round()
            self._tell_listeners()

    def _tell_listeners(self) -> None:
        if self.history.entered:
            for listener in self.listeners:
                listener(self.history)
            self.history.entered.clear()

    def _is_watched(self) -> bool:
        """Drops whatever has expired, and returns whether the probe is still attached."""
        now, forks = time.monotonic(), self.past.forks
        if now > self._expires and not self._is_replay:
            self.end()
        # A cursor that is older than every fork would keep all input since then in memory.
        self._cursors = {
            page: (cursor, expires)
            for page, (cursor, expires) in self._cursors.items()
            if expires > now and forks and cursor.tick >= forks[0].tick
        }
        ticks = [cursor.tick for cursor, _ in self._cursors.values()]
        self.past.keep_from = min(ticks, default=float("inf"))
        return self.attached

    def _leave_unless_crashed(self) -> None:
        if not self._engine.errors and not self._is_replay:
            self.end()
