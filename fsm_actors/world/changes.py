"""What changes in the views from tick to tick, for sending to clients.

A feed is offered a `Report` every so often, by `reporting.py`, and merges those that its reader is
too slow for. In a stored world it holds each back until a kill could no longer undo what it tells.

A *passer* is an actor that came, played an animation and went between two of a reader's items. It
is added, played and removed in one.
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

MOST_PASSERS = 10_000  # that wait for a slow reader, besides those of the latest report


@attrs.frozen(slots=False)
class Changes:
    """How the views at the end of `tick` differ from those last received, by actor id as text.

    Readers share it, so do not change it.
    """

    tick: int
    added: dict[str, Fields]  # whole views
    changed: dict[str, Fields]  # only the fields that differ
    removed: list[str]
    played: dict[str, str]  # each actor's latest animation, also a repeated or a dying one
    missed: int = 0  # passing actors and emitted values, left out as the reader was far behind
    emitted: list[Fields] = attrs.Factory(list)  # each with its `actor`, `type` and `value`

    @functools.cached_property
    def json(self) -> str:
        """One JSON object, encoded once for all. It has `missed` and `emitted` only if any."""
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
        self._replaced: set[str] = set()  # those in `added` whom the reader already knows
        self._passers: OrderedDict[str, None] = OrderedDict()
        self._missed = 0
        self._latest: Report | None = None  # that was merged into this one
        self._changes: Changes | None = None

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.played or self.removed or self.emitted)

    def add(self, who: str, fields: Fields) -> None:
        if who in self.removed:  # It is back in sight, and the reader never knew that it had left.
            del self.removed[who]
            self._passers.pop(who, None)
            (self.added if who in self.added else self.changed)[who] = fields
        else:
            self.added[who] = fields

    def replace(self, who: str, fields: Fields) -> None:
        """For a view that has lost a field, which `changed` cannot say."""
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
        """Takes time in step with `new`, so a stalled reader costs no more than a prompt one."""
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
    def __init__(self, driver: Driver, first: Report, on_close: Callable[[Feed], None]) -> None:
        super().__init__()
        self._driver, self._on_close = driver, on_close
        self._unread: Report | None = first
        # With the row that it waits for. Were later ones merged into it, it might wait for ever.
        self._held: tuple[Changes, int] | None = None

    @property
    def is_empty(self) -> bool:
        return self._held is None and self._unread is None

    def offer(self, item: Report) -> None:
        if self._unread is None:
            self._unread = item
        else:
            self._unread.merge(item)
        if self._readers and self._can_tell():  # They need not wake just to ask for a commit.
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
        """If only a commit is lacking, it asks for one."""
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
