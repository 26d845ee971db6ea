"""What changes in the views from tick to tick, for sending to clients.

A feed merges the items that its reader is too slow for. In a stored world it holds each back until
a kill could no longer undo what it tells.
"""

from __future__ import annotations

import abc
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast

import attrs
import trio

from ..engine.waiters import Waiter
from ..errors import WorldClosed, check_count
from ..kernel.records import Played, Record
from ..values.files import to_json
from ..values.readable import readable
from .channels import Outlet
from .perception import NOTHING, Perception, Picture

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..engine.actor import Actor
    from ..engine.views import Visible
    from .driver import Driver

Fields: TypeAlias = dict[str, Any]

Reader = TypeVar("Reader")

_ID = operator.attrgetter("id")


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


def follow_changes(driver: Driver, every: int, perception: Perception | None = None) -> Feed:
    every = check_count(every, "every", least=1)
    sources = [s for s in driver.engine.journal.subscribers if isinstance(s, _Source)]
    sources = [source for source in sources if source.every == every]
    if perception is None:
        differ = next((s for s in sources if isinstance(s, _Differ)), None)
        return (differ or _Differ(driver, every)).add_feed()
    first = perception.look()  # before anything is set up, as it may fail
    viewers = next((s for s in sources if isinstance(s, _Viewers)), None)
    return (viewers or _Viewers(driver, every)).add_feed(perception, first)


class _Source(abc.ABC, Generic[Reader]):
    """Serves all the feeds of one kind and pace. It lasts while there are any."""

    def __init__(self, driver: Driver, every: int) -> None:
        self.every = every
        self._driver = driver
        self._engine = driver.engine
        self._feeds: dict[Feed, Reader] = {}
        self._played: dict[ActorId, str] = {}
        self._engine.after_tick.append(self._after_tick)
        self._engine.journal.subscribe(self)

    def offer(self, record: Record) -> None:
        if type(record) is Played and record.actor is not None:
            self._played[record.actor] = record.animation

    def end(self) -> None:
        self._engine.journal.unsubscribe(self)
        self._engine.after_tick.remove(self._after_tick)
        feeds, self._feeds = self._feeds, {}
        for feed in feeds:
            feed.end()

    def _drop(self, feed: Feed) -> None:
        if feed in self._feeds:
            del self._feeds[feed]
            if not self._feeds:
                self.end()

    @abc.abstractmethod
    def _after_tick(self) -> None: ...


class _Differ(_Source[None]):
    """Compares the views once for all the feeds that show the whole world."""

    def __init__(self, driver: Driver, every: int) -> None:
        super().__init__(driver, every)
        engine = driver.engine
        self._compared = engine.time.tick - every
        self._touched = engine.views.track()
        self._views: dict[Visible, Any] = {
            actor: actor.cached_view or actor.view() for actor in engine.views.members.values()
        }

    def add_feed(self) -> Feed:
        views = sorted(self._views.values(), key=lambda view: view.id)
        everything = {str(view.id): _whole(view) for view in views}
        feed = Feed(
            self._driver, Changes(self._driver.current_tick(), everything, {}, [], {}), self._drop
        )
        self._feeds[feed] = None
        return feed

    def end(self) -> None:
        self._engine.views.untrack(self._touched)
        super().end()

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
                elif fields := _difference(old, new):
                    changed[who] = fields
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


class _Viewers(_Source[tuple[Perception, Picture]]):
    """Compares what each viewer perceives with what it did before.

    It looks in the ticks that are multiples of `every`. Were it to count from the latest change, a
    feed's ticks would tell when something had stirred out of sight.
    """

    def __init__(self, driver: Driver, every: int) -> None:
        super().__init__(driver, every)
        self._alarm = Waiter()
        self._engine.after_round.append(self._look_soon)  # Input may change only private fields.

    def add_feed(self, perception: Perception, first: Picture) -> Feed:
        tick = self._driver.current_tick()
        feed = Feed(self._driver, _between(NOTHING, first, perception, tick, {}, {}), self._drop)
        self._feeds[feed] = perception, first
        return feed

    def end(self) -> None:
        self._engine.after_round.remove(self._look_soon)
        super().end()

    def _look_soon(self) -> None:
        tick = self._engine.time.tick
        self._engine.wake_at(tick - tick % self.every + self.every, self._alarm)

    def _after_tick(self) -> None:
        tick = self._engine.time.tick
        if tick % self.every and not self._driver.paused:
            return self._look_soon()
        played, self._played = self._played, {}
        shared: _Shared = {}
        for feed, (perception, old) in list(self._feeds.items()):
            try:
                new = perception.look()
            except Exception as error:
                error.add_note(f"Raised as a feed read the private fields of {perception.viewer}.")
                return self._engine.fail(error)
            self._feeds[feed] = perception, new
            changes = _between(old, new, perception, tick, played, shared)
            if changes.changed or changes.added or changes.removed or changes.played:
                feed.offer(changes, {})
            if perception.viewer.stopped:
                feed.end()
                self._drop(feed)


# By the identities of two views, their actor's id as text and how they differ.
_Shared: TypeAlias = dict[tuple[int, int], tuple[str, Fields, object]]


def _between(
    old: Picture,
    new: Picture,
    perception: Perception,
    tick: int,
    played: dict[ActorId, str],
    shared: _Shared,
) -> Changes:
    changes = Changes(tick, {}, {}, [], {})
    before, views = old.views.get, new.views
    # In order of id, as that of the spatial index depends on actors that are out of sight.
    for actor in sorted([a for a, view in views.items() if before(a) is not view], key=_ID):
        was, view = before(actor), views[actor]
        if (known := shared.get(key := (id(was), id(view)))) is None:
            fields = _whole(view) if was is None else _difference(was, view)
            # `was` is kept, so that no other view gets its identity.
            known = shared[key] = str(actor.id), fields, was
        if known[1]:
            (changes.added if was is None else changes.changed)[known[0]] = known[1]
    if played:
        for who in sorted([a.id for a in views if a.id in played and a in old.views]):
            changes.played[str(who)] = played[who]
    if new.views and new.private != old.private:
        own, earlier = str(perception.viewer.id), old.private
        into = changes.changed if old.views else changes.added
        news = {name: now for name, now in new.private.items() if earlier.get(name, ...) != now}
        into[own] = into.get(own, {}) | news
    for actor in sorted(old.views.keys() - new.views.keys(), key=_ID):
        changes.removed.append(str(actor.id))
        leaver = cast("Actor", actor)
        if actor.id in played and leaver.stopped and perception.sees_end_of(leaver):
            changes.played[str(actor.id)] = played[actor.id]
    return changes


def _whole(view: Any) -> Fields:
    return {name: readable(value) for name, value in zip(view._fields, view, strict=True)}


def _difference(old: Any, new: Any) -> Fields:
    if old._fields != new._fields:  # A reload has changed what is public.
        return dict.fromkeys(old._fields) | _whole(new)
    fields = zip(new._fields, old, new, strict=True)
    # As the reader would see them, since `!=` gives no plain answer for an array.
    return {
        name: shown
        for name, was, now in fields
        if was is not now and (shown := readable(now)) != readable(was)
    }
