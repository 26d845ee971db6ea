"""A channel of changes. It merges those that its reader is too slow for.

In a stored world it holds each back until a kill could no longer undo what it tells.
"""

from __future__ import annotations

import functools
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

    @functools.cached_property
    def json(self) -> str:
        """All five fields as one JSON object. It is encoded once for all readers."""
        return to_json(vars(self))


def _merged(old: Changes, new: Changes) -> Changes:
    """No larger than the world, however many ticks it covers."""
    added, changed, played = dict(old.added), dict(old.changed), old.played | new.played
    removed = dict.fromkeys(old.removed)
    for who, view in new.added.items():
        if who in removed:  # It is back in sight, and the reader never knew that it had left.
            del removed[who]
            changed[who] = view
        else:
            added[who] = view
    for who, fields in new.changed.items():
        into = added if who in added else changed
        into[who] = into.get(who, {}) | fields
    for who in new.removed:
        changed.pop(who, None)
        if added.pop(who, None) is None:
            removed[who] = None
        else:  # The reader never knew of it.
            played.pop(who, None)
    return Changes(new.tick, added, changed, list(removed), played)


class Feed(Outlet[Changes]):
    def __init__(self, driver: Driver, first: Changes, on_close: Callable[[Feed], None]) -> None:
        super().__init__()
        self._driver, self._on_close = driver, on_close
        self._unread: Changes | None = first
        # With the step that it waits for. Were later ones merged into it, it might wait for ever.
        self._held: tuple[Changes, int] | None = None

    def offer(self, changes: Changes, merges: dict[int, tuple[Changes, Changes]]) -> None:
        """As a tick ends. Readers that are equally far behind share one merge and one encoding."""
        if (old := self._unread) is not None:
            if id(old) not in merges:
                merges[id(old)] = old, _merged(old, changes)
            changes = merges[id(old)][1]
        self._unread = changes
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
                self._held, self._unread = (self._unread, log.step_seen() if log else 0), None
            if self._held is None:
                return False
            if log is None or log.has_committed(step := self._held[1]):
                return True
            log.request(step, self.wake_readers)
        except WorldClosed:
            self._held = self._unread = None
            self.end()
        return False

    def close(self) -> None:
        super().close()
        self._on_close(self)
