"""Finds what has changed in the views, and reports it to the feeds of `changes.py`.

A *source* notes the animations and emitted values of each tick, and compares the views when a
report is due: once for all its feeds, or once for each viewer.
"""

from __future__ import annotations

import abc
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import attrs

from ..errors import check_count
from ..kernel.outside import Waiter
from ..kernel.records import Emitted, Played, Record, Stopped
from ..values.readable import readable
from .changes import Feed, Fields, Report
from .perception import NOTHING, Perception, Picture, Sighting, sighting_of

if TYPE_CHECKING:
    from ..chart.view import View
    from ..engine.engine import Engine
    from ..kernel.actor import Actor
    from .driver import Driver

Reader = TypeVar("Reader")
# Each actor's latest animation, and the view to show if the actor is gone by the next report.
_Heard: TypeAlias = "dict[Actor, tuple[str, View]]"
_Plays: TypeAlias = "dict[Actor, tuple[str | None, Sighting]]"  # of one tick

_ID = operator.attrgetter("id")


def follow_changes(
    driver: Driver, every: int, perception: Perception | None, emitted: tuple[type, ...]
) -> Feed:
    every = check_count(every, "every", least=1)
    sources = [s for s in _sources_of(driver.engine) if (s.every, s.emitted) == (every, emitted)]
    if perception is None:
        differ = next((s for s in sources if isinstance(s, _Differ)), None)
        return (differ or _Differ(driver, every, emitted)).add_feed()
    first = perception.look()  # before anything is set up, as it may fail
    viewers = next((s for s in sources if isinstance(s, _Viewers)), None)
    return (viewers or _Viewers(driver, every, emitted)).add_feed(perception, first)


def report_now(engine: Engine) -> None:
    """Report at once. In a world that pauses or closes, the next due tick may never come."""
    for source in _sources_of(engine):
        source.report_now()


def _sources_of(engine: Engine) -> list[_Source[Any]]:
    return [source for source in engine.journal.subscribers if isinstance(source, _Source)]


class _Source(abc.ABC, Generic[Reader]):
    """Serves all feeds with the same `every` and `emitted`. It ends with the last of them."""

    def __init__(self, driver: Driver, every: int, emitted: tuple[type, ...]) -> None:
        self.every, self.emitted = every, emitted
        # Classes are matched by name, which survives a reload.
        self._wanted = {(cls.__module__, cls.__qualname__) for cls in emitted}
        self._values: list[tuple[Actor, Fields]] = []  # emitted since the last tick
        self._driver = driver
        self._engine = engine = driver.engine
        self._feeds: dict[Feed, Reader] = {}
        # Animations since the last tick. None marks an actor that played earlier and has now
        # stopped.
        self._played: dict[Actor, str | None] = {}
        self._players: set[Actor] = set()  # since the last report
        self._owes_report = False
        self._alarm = Waiter()  # An idle tick is skipped unless something waits for it.
        engine.after_tick.append(self._after_tick)
        engine.after_round.append(self._after_round)
        engine.journal.subscribe(self)

    def offer(self, record: Record) -> None:
        is_wanted = type(record) is Emitted and self._is_wanted(record.value)
        if is_wanted or type(record) is Played or type(record) is Stopped:
            assert record.actor is not None
            actor = self._engine.just_stopped.get(record.actor) or self._engine.actors[record.actor]
            if isinstance(record, Emitted):
                kind, value = type(record.value).__name__, readable(record.value)
                self._values.append((actor, {"actor": str(actor.id), "type": kind, "value": value}))
            elif type(record) is Played:
                self._played[actor] = record.animation
            elif actor in self._players:
                self._played.setdefault(actor)

    def _is_wanted(self, value: object) -> bool:
        classes = type(value).__mro__ if self._wanted else ()
        return any((cls.__module__, cls.__qualname__) in self._wanted for cls in classes)

    def end(self) -> None:
        self._engine.journal.unsubscribe(self)
        self._engine.after_tick.remove(self._after_tick)
        self._engine.after_round.remove(self._after_round)
        feeds, self._feeds = self._feeds, {}
        for feed in feeds:
            feed.end()

    def report_now(self) -> None:
        self._owes_report = self._engine.busy or self._engine.journal.flushing
        if not self._owes_report:
            self._report()
            self._players.clear()

    def _drop(self, feed: Feed) -> None:
        if feed in self._feeds:
            del self._feeds[feed]
            if not self._feeds:
                self.end()

    def _after_round(self) -> None:
        if self._played or self._values:  # These change no view, so request a tick for them.
            self._engine.wake_at(self._engine.time.tick + 1, self._alarm)
        if self._owes_report:
            self.report_now()

    def _after_tick(self) -> None:
        plays: _Plays = {}
        for actor, animation in list(self._played.items()):
            if actor.shown is not None or actor.stopped:  # A newborn waits for its first view.
                del self._played[actor]
                if (sighting := sighting_of(actor)) is not None:
                    plays[actor] = animation, sighting
        self._players.update(plays)
        values, self._values = self._values, []
        self._values += [each for each in values if each[0].shown is None and not each[0].stopped]
        self._hear(plays, [(a, value) for a, value in values if a.shown is not None or a.stopped])
        if self._is_due(self._engine.time.tick) or self._driver.paused or self._engine.errors:
            self.report_now()
        else:
            self._wait_for_report()

    @abc.abstractmethod
    def _hear(self, plays: _Plays, values: list[tuple[Actor, Fields]]) -> None:
        """Note the animations and emitted values of the tick that has just ended."""

    @abc.abstractmethod
    def _is_due(self, tick: int) -> bool: ...

    @abc.abstractmethod
    def _wait_for_report(self) -> None: ...

    @abc.abstractmethod
    def _report(self) -> None: ...


class _Differ(_Source[None]):
    """Compares the views once for all the feeds that show the whole world."""

    def __init__(self, driver: Driver, every: int, emitted: tuple[type, ...]) -> None:
        super().__init__(driver, every, emitted)
        self._emitted: list[Fields] = []
        engine = driver.engine
        self._due = self._reported = driver.current_tick()
        self._touched = engine.views.track()
        self._heard: _Heard = {}
        members = engine.views.members.values()
        self._views: dict[Actor, View] = {a: a.view() for a in members if not a.is_newcomer()}
        self._touched.update({actor: None for actor in members if actor.is_newcomer()})
        self._wholes: dict[Actor, Fields] = {}  # those views as fields, for readers who join
        self._first: Report | None = None

    def add_feed(self) -> Feed:
        tick = self._reported if self._touched else self._driver.current_tick()
        if self._first is None or self._first.tick != tick:
            self._first = Report(tick)
            for actor in sorted(self._views, key=_ID):
                if actor not in self._wholes:
                    self._wholes[actor] = _difference(None, self._views[actor])
                self._first.add(str(actor.id), self._wholes[actor])
        feed = Feed(self._driver, self._first, self._drop)
        self._feeds[feed] = None
        return feed

    def end(self) -> None:
        self._engine.views.untrack(self._touched)
        super().end()

    def _hear(self, plays: _Plays, values: list[tuple[Actor, Fields]]) -> None:
        self._emitted += [value for _, value in values]
        for actor, (animation, sighting) in plays.items():
            _note(self._heard, actor, animation, sighting.view)

    def _is_due(self, tick: int) -> bool:
        return tick >= self._due

    def _wait_for_report(self) -> None:
        if self._touched or self._heard or self._emitted:
            self._engine.wake_at(self._due, self._alarm)

    def _report(self) -> None:
        if not self._engine.time.started:  # Before the first tick, views are provisional.
            return
        item = Report(tick := self._engine.time.tick)
        self._reported, self._due = tick, tick + self.every
        heard, self._heard = self._heard, {}
        item.emitted, self._emitted = self._emitted, []
        for actor in sorted(self._touched.keys() | heard.keys(), key=_ID):
            self._wholes.pop(actor, None)
            old, new = self._views.pop(actor, None), None
            if actor.shown is not None:
                new = self._views[actor] = actor.view()
            _tell(item, str(actor.id), old, new, heard.get(actor), _difference)
        self._touched.clear()
        if item:
            self._first = None
            for feed in self._feeds:
                feed.offer(item)


@attrs.define
class _Viewer:
    perception: Perception
    picture: Picture  # as last reported
    heard: _Heard = attrs.Factory(dict)
    emitted: list[Fields] = attrs.Factory(list)
    has_stopped: bool = False  # before this tick


class _Viewers(_Source[_Viewer]):
    """Compares what each viewer perceives with what it perceived at the last report.

    It reports in the ticks that are multiples of `every`. If it counted from the latest change, the
    timing of reports would reveal changes that are out of sight.
    """

    def __init__(self, driver: Driver, every: int, emitted: tuple[type, ...]) -> None:
        super().__init__(driver, every, emitted)
        # Differences by the id() of two views. Each entry holds both views, so the ids are not
        # reused.
        self._differences: dict[tuple[int, int], tuple[Fields, object]] = {}

    def add_feed(self, perception: Perception, first: Picture) -> Feed:
        viewer = _Viewer(perception, NOTHING)
        item = self._look(viewer, first, self._driver.current_tick())
        feed = Feed(self._driver, item, self._drop)
        self._feeds[feed] = viewer
        return feed

    def _after_round(self) -> None:
        self._wait_for_report()  # Input may change only private fields.
        super()._after_round()

    def _hear(self, plays: _Plays, values: list[tuple[Actor, Fields]]) -> None:
        ended = [actor for actor in plays if actor.shown is None]
        emitters = {actor: seen for actor, _ in values if (seen := sighting_of(actor))}
        for viewer in self._feeds.values():
            perception, own = viewer.perception, viewer.perception.viewer
            if (plays or values) and not viewer.has_stopped and (eye := sighting_of(own)):
                try:
                    for actor in perception.likely_among(plays, ended):
                        animation, sighting = plays[actor]
                        if actor is own or perception.perceives(eye, sighting):
                            _note(viewer.heard, actor, animation, sighting.view)
                    near = {
                        a for a, at in emitters.items() if a is own or perception.perceives(eye, at)
                    }
                except Exception as error:
                    return self._fail(error, own)
                viewer.emitted += [value for actor, value in values if actor in near]
            viewer.has_stopped = own.stopped

    def _fail(self, error: Exception, viewer: Actor) -> None:
        error.add_note(f"Raised as a feed looked through the eyes of {viewer}.")
        self._engine.fail(error)

    def _is_due(self, tick: int) -> bool:
        return tick % self.every == 0

    def _wait_for_report(self) -> None:
        tick = self._engine.time.tick
        self._engine.wake_at(tick - tick % self.every + self.every, self._alarm)

    def _report(self) -> None:
        for feed, viewer in list(self._feeds.items()):
            actor = viewer.perception.viewer
            try:
                picture = viewer.perception.look()
            except Exception as error:
                return self._fail(error, actor)
            if item := self._look(viewer, picture, self._engine.time.tick):
                feed.offer(item)
            if actor.stopped and actor.is_newcomer():
                feed.end()
                self._drop(feed)
        self._differences.clear()

    def _look(self, viewer: _Viewer, new: Picture, tick: int) -> Report:
        item, old, heard = Report(tick), viewer.picture, viewer.heard
        item.emitted = viewer.emitted
        viewer.picture, viewer.heard, viewer.emitted = new, {}, []
        before, now = old.views.get, new.views.get
        actors = {actor for actor, view in new.views.items() if before(actor) is not view}
        actors.update(old.views.keys() - new.views.keys(), heard)
        # Sort by id, since the order of the spatial index depends on actors that are out of sight.
        for actor in sorted(actors, key=_ID):
            _tell(item, str(actor.id), before(actor), now(actor), heard.get(actor), self._shared)
        if new.private:
            own = str(viewer.perception.viewer.id)
            known = {} if own in item.added else old.private
            if news := {n: v for n, v in new.private.items() if _differs(known.get(n, ...), v)}:
                item.change(own, news)
        return item

    def _shared(self, old: View | None, new: View) -> Fields:
        if (known := self._differences.get(key := (id(old), id(new)))) is None:
            known = self._differences[key] = _difference(old, new), (old, new)
        return known[0]


def _note(heard: _Heard, actor: Actor, animation: str | None, view: View) -> None:
    if animation is not None:
        heard[actor] = animation, view
    elif actor in heard:
        heard[actor] = heard[actor][0], view


def _tell(
    item: Report,
    who: str,
    old: View | None,
    new: View | None,
    heard: tuple[str, View] | None,
    difference: Callable[[View | None, View], Fields],
) -> None:
    """Add one actor's change to `item`. A view of None means that the actor is absent."""
    last = new
    if heard is not None:
        item.played[who], last = heard[0], new or heard[1]
    if last is not None:
        if old is None:
            item.add(who, difference(None, last))
        elif type(old) is not type(last) and set(old._fields) - set(last._fields):
            item.replace(who, difference(None, last))
        elif fields := difference(old, last):
            item.change(who, fields)
    if new is None and (old or last):
        item.remove(who)


def _difference(old: Any, new: Any) -> Fields:
    if type(old) is not type(new):  # The actor is new, or a reload has changed what is public.
        return {name: readable(value) for name, value in zip(new._fields, new, strict=True)}
    # Compare values as the reader would get them, since `!=` on arrays gives no single answer.
    fields = {}
    for name, was, now in zip(new._fields, old, new, strict=True):
        if was is now:
            continue
        if type(now) is type(was) is float and was != now and math.isfinite(now):
            fields[name] = now  # the usual case, of a position
        elif _differs(readable(was), shown := readable(now)):
            fields[name] = shown
    return fields


def _differs(old: object, new: object) -> bool:
    """Whether two values differ as JSON, in which 1, 1.0 and True are distinct."""
    return old != new or repr(old) != repr(new)
