"""What changes in the views from tick to tick, for sending to clients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import trio

from ..engine.waiters import Waiter
from ..errors import check_count
from ..machine.records import Played, Record
from ..storage.files import to_json
from ..storage.readable import readable

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..engine.views import Visible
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
        return to_json(attrs.asdict(self, recurse=False))


def follow_changes(driver: Driver, every: int) -> trio.abc.ReceiveChannel[Changes]:
    every = check_count(every, "every", least=1)
    for listener in driver.engine.journal.subscribers:
        if isinstance(listener, _Differ) and listener.every == every:
            return listener.add_feed()
    return _Differ(driver, every).add_feed()


def _merged(old: Changes, new: Changes) -> Changes:
    """No larger than the world, however many ticks it covers."""
    added, changed, played = old.added | new.added, dict(old.changed), old.played | new.played
    for who, fields in new.changed.items():
        into = added if who in added else changed
        into[who] = into.get(who, {}) | fields
    removed = list(old.removed)
    for who in new.removed:
        changed.pop(who, None)
        if added.pop(who, None) is None:
            removed.append(who)
        else:  # The reader never knew of it.
            played.pop(who, None)
    return Changes(new.tick, added, changed, removed, played)


class _Feed(trio.abc.ReceiveChannel[Changes]):
    def __init__(self, first: Changes, on_close: Callable[[_Feed], None]) -> None:
        self._unread: Changes | None = first
        self._on_close = on_close
        self._readers = trio.lowlevel.ParkingLot()
        self._ended = self._closed = False

    def offer(self, changes: Changes, merges: dict[int, tuple[Changes, Changes]]) -> None:
        """Readers that are equally far behind share one merge, and so one encoding."""
        if (old := self._unread) is not None:
            if id(old) not in merges:
                merges[id(old)] = old, _merged(old, changes)
            changes = merges[id(old)][1]
        self._unread = changes
        self._readers.unpark_all()

    def end(self) -> None:
        self._ended = True
        self._readers.unpark_all()

    async def receive(self) -> Changes:
        if self._unread is not None or self._ended:
            await trio.lowlevel.checkpoint()
        while self._unread is None and not self._ended:
            await self._readers.park()
        if self._closed:
            raise trio.ClosedResourceError("This channel of changes was closed.")
        if self._unread is None:
            raise trio.EndOfChannel
        changes, self._unread = self._unread, None
        return changes

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            self.end()
            self._on_close(self)
        await trio.lowlevel.checkpoint()


class _Differ:
    """Compares the views once for all the feeds of one pace. It lasts while there are any."""

    def __init__(self, driver: Driver, every: int) -> None:
        self.every = every
        self._driver = driver
        self._engine = engine = driver.engine
        self._compared = engine.time.tick - every
        self._feeds: dict[_Feed, None] = {}
        self._touched = engine.views.track()
        self._played: dict[ActorId, str] = {}
        self._views: dict[Visible, Any] = {
            actor: actor.cached_view or actor.view() for actor in engine.views.members.values()
        }
        engine.after_tick.append(self._after_tick)
        engine.journal.subscribe(self)

    def add_feed(self) -> _Feed:
        views = sorted(self._views.values(), key=lambda view: view.id)
        everything = {str(view.id): _whole(view) for view in views}
        feed = _Feed(Changes(self._driver.current_tick(), everything, {}, [], {}), self._drop)
        self._feeds[feed] = None
        return feed

    def offer(self, record: Record) -> None:
        if type(record) is Played and record.actor is not None:
            self._played[record.actor] = record.animation

    def end(self) -> None:
        self._engine.journal.unsubscribe(self)
        self._engine.views.untrack(self._touched)
        self._engine.after_tick.remove(self._after_tick)
        feeds, self._feeds = self._feeds, {}
        for feed in feeds:
            feed.end()

    def _drop(self, feed: _Feed) -> None:
        if feed in self._feeds:
            del self._feeds[feed]
            if not self._feeds:
                self.end()

    def _after_tick(self) -> None:
        tick = self._engine.time.tick
        if tick >= (due := self._compared + self.every) or self._driver.paused:
            self._compared = tick
            self._compare()
        elif self._touched or self._played:
            # If all fall asleep, that tick would be skipped unless something waited for it.
            self._engine.wake_at(due, Waiter())

    def _compare(self) -> None:
        added: dict[str, Fields] = {}
        changed: dict[str, Fields] = {}
        removed: list[str] = []
        for actor in sorted(self._touched, key=lambda actor: actor.id):
            who, old = str(actor.id), self._views.get(actor)
            if actor.shown is None:
                if old is None:
                    continue
                del self._views[actor]
                removed.append(who)
            else:
                new: Any = actor.cached_view or actor.view()
                self._views[actor] = new
                if old is None:
                    added[who] = _whole(new)
                elif old._fields != new._fields:  # A reload has changed what is public.
                    changed[who] = dict.fromkeys(old._fields) | _whole(new)
                elif old != new:
                    fields = zip(new._fields, old, new, strict=True)
                    changed[who] = {name: readable(now) for name, was, now in fields if was != now}
        played = self._take_played(removed)
        self._touched.clear()
        if added or changed or removed or played:
            changes = Changes(self._engine.time.tick, added, changed, removed, played)
            merges: dict[int, tuple[Changes, Changes]] = {}
            for feed in self._feeds:
                feed.offer(changes, merges)

    def _take_played(self, removed: list[str]) -> dict[str, str]:
        """Those of actors that readers know. One born in this tick is shown in the next."""
        waiting, self._played = self._played, {}
        leaving, played = set(removed), {}
        for who, animation in waiting.items():
            actor = self._engine.actors.get(who)
            if actor in self._views or str(who) in leaving:
                played[str(who)] = animation
            elif actor is not None:
                self._played[who] = animation
        return played


def _whole(view: Any) -> Fields:
    return {name: readable(value) for name, value in zip(view._fields, view, strict=True)}
