"""What changes in the views from tick to tick, for sending to clients.

`reporting.py` offers each feed a `Report` every so often. The feed merges the reports that its
reader is too slow for. In a stored world it holds each report back until the store has committed
what the report tells.

A *passer* is an actor that came, played an animation and went between two of a reader's items. One
item then adds, plays and removes it.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import trio

from ..errors import WorldClosed
from ..values.files import to_json
from .channels import Outlet

if TYPE_CHECKING:
    from .driver import Driver

Fields: TypeAlias = dict[str, Any]

MOST_PASSERS = 10_000  # kept for a slow reader, besides those of the latest report


@attrs.frozen(slots=False)
class Changes:
    """How the views at the end of `tick` differ from those last received, by actor id as text.

    `added` has whole views, `changed` the fields that differ, and `removed` the ids that are gone.
    `played` has each actor's latest animation. `emitted` has the values of `me.emit`, each with its
    `actor`, `type` and `value`. `missed` counts the short-lived actors and emitted values that were
    left out because the reader was far behind.

    Readers share this object, so do not change it.
    """

    tick: int
    added: dict[str, Fields]
    changed: dict[str, Fields]
    removed: list[str]
    played: dict[str, str]  # also a repeated animation, or a stopped actor's last
    missed: int = 0
    emitted: list[Fields] = attrs.Factory(list)

    @functools.cached_property
    def json(self) -> str:
        """The changes as JSON text, encoded once. It omits an empty `missed` and `emitted`."""
        return to_json({k: v for k, v in vars(self).items() if v or k not in ("missed", "emitted")})


class Report:
    """The `Changes` that a reader is to get next. Readers that are equally far behind share it."""

    def __init__(self, tick: int) -> None:
        self.tick = tick
        self.added: dict[str, Fields] = {}
        self.changed: dict[str, Fields] = {}
        self.played: dict[str, str] = {}
        self.removed: dict[str, None] = {}
        self.emitted: list[Fields] = []
        self._replaced: set[str] = set()  # ids in `added` that the reader already knows
        self._passers: OrderedDict[str, None] = OrderedDict()
        self._missed = 0
        self._latest: Report | None = None  # the last report merged in, to avoid merging it twice
        self._changes: Changes | None = None

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.played or self.removed or self.emitted)

    def add(self, who: str, fields: Fields) -> None:
        if who in self.removed:  # Back in sight before the reader learnt that it had left.
            del self.removed[who]
            self._passers.pop(who, None)
            (self.added if who in self.added else self.changed)[who] = fields
        else:
            self.added[who] = fields

    def replace(self, who: str, fields: Fields) -> None:
        """Send a whole view again, because `changed` cannot say that a field is gone."""
        if who not in self.added:
            self._replaced.add(who)
            self.changed.pop(who, None)
        self.added[who] = fields

    def change(self, who: str, fields: Fields) -> None:
        into = self.added if who in self.added else self.changed
        into[who] = into[who] | fields if who in into else fields

    def remove(self, who: str) -> None:
        is_known = who not in self.added or who in self._replaced
        if who not in self.played:  # With no animation to show, its last view is of no use.
            self.added.pop(who, None)
            self.changed.pop(who, None)
            self._replaced.discard(who)
        elif not is_known:
            self._passers[who] = None
        if is_known or who in self.played:
            self.removed[who] = None

    def merge(self, new: Report) -> None:
        """Add a later report. The cost depends only on `new`, so a stalled reader adds none."""
        if new is self._latest:
            return
        self.tick, self._latest, self._changes = new.tick, new, None
        while len(self._passers) > MOST_PASSERS:
            who, _ = self._passers.popitem(last=False)
            del self.added[who], self.played[who], self.removed[who]
            self._missed += 1
        if (excess := len(self.emitted) - MOST_PASSERS) > 0:
            del self.emitted[:excess]
            self._missed += excess
        self.emitted += new.emitted
        for who, fields in new.added.items():
            (self.replace if new.replaces(who) else self.add)(who, fields)
        for who, fields in new.changed.items():
            self.change(who, fields)
        self.played |= new.played
        for who in new.removed:
            self.remove(who)

    def replaces(self, who: str) -> bool:
        return who in self._replaced

    def changes(self) -> Changes:
        if self._changes is None:
            parts = dict(self.added), dict(self.changed), list(self.removed), dict(self.played)
            self._changes = Changes(self.tick, *parts, self._missed, self.emitted.copy())
        return self._changes


class Feed(Outlet[Changes]):
    """One reader's channel of `Changes`."""

    def __init__(self, driver: Driver, first: Report, on_close: Callable[[Feed], None]) -> None:
        super().__init__()
        self._driver, self._on_close = driver, on_close
        self._unread: Report | None = first
        # The next item, and the log row whose commit it waits for. Later reports are not merged
        # into it, or it might wait for ever.
        self._held: tuple[Changes, int] | None = None

    @property
    def is_empty(self) -> bool:
        return self._held is None and self._unread is None

    def offer(self, item: Report) -> None:
        if self._unread is None:
            self._unread = item
        else:
            self._unread.merge(item)
        if self._readers and self._can_tell():  # Asks for the commit without waking them.
            self.wake_readers()

    def receive_nowait(self) -> Changes:
        if self._closed:
            raise trio.ClosedResourceError("This channel of changes was closed.")
        if not self._can_tell():
            raise trio.EndOfChannel if self._ended and self._held is None else trio.WouldBlock
        assert self._held is not None
        (changes, _), self._held = self._held, None
        return changes

    def _can_tell(self) -> bool:
        """Whether an item is ready to read. If it only awaits a commit, this requests one."""
        log = self._driver.log
        try:
            if self._held is None and self._unread is not None:
                self._held = self._unread.changes(), log.row_seen() if log else 0
                self._unread = None
            if self._held is None:
                return False
            if log is None or log.has_committed(row := self._held[1]):
                return True
            log.request(row, self.wake_readers)
        except WorldClosed:
            self._held = self._unread = None
            self.end()
        return False

    def close(self) -> None:
        super().close()
        self._on_close(self)
