"""A world under inspection: what the page sees of it, and what the page's buttons do.

Each page chooses its own tick. It asks for a frame `at` a past tick, and gets either the frame or
the progress of its own rerun. So rewinding is not a command, and affects neither the world nor
other pages.
"""

from __future__ import annotations

import contextlib
import itertools
import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import trio

from ..diagrams.captions import key_text
from ..errors import WorldClosed, check_count
from ..kernel.postponing import postponed_letters
from ..watching.watcher import refused_edits
from ..world.sync import SyncDriver
from ..world.world import World, driver_of
from . import probe
from .events import make_event, make_value
from .frames import Painter, Part, parse_id
from .portrait import name_of
from .reasons import headline
from .values import brief, traceback_text

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..kernel.actor import Actor
    from .history import Diary, History

_COMMANDS = ("pause", "resume", "step", "speed", "send", "set", "break")
_SLICE = 0.015  # seconds for which one request may keep a running world waiting
_SLICE_AT_REST = 0.1
_SECONDS_FOR_AN_OUTCOME = 1
_GAP = (
    "Until tick {}, only this moment can be shown: the world did not do the same when it was run "
    "again. Its hooks must depend on something outside it, such as the time or a global, or its "
    "data was written to directly."
)


class Sight(NamedTuple):
    """The tick that a page is to be shown, as a history."""

    history: History
    progress: tuple[int, int, int] | None = None  # start, current and goal tick, while rerunning
    hit: Part | None = None
    gap: tuple[int, int] | None = None  # a stretch that cannot be rerun; its start is shown


class Subject:
    """A live world under inspection. `Playback` and `Playground` vary how it is paced."""

    is_replay = False
    lasting_commands: tuple[str, ...] = ()  # the commands that still work after the world has ended

    def __init__(self, world: World) -> None:
        self.last_seen: float | None = None
        self._painter = Painter()
        self._probe: probe.Probe | None = None
        self._turn_to(world)

    def _turn_to(self, world: World) -> None:
        self.detach()
        self.world, self._driver = world, driver_of(world)
        self.key = secrets.token_hex(8)  # The name will not do: a reopened room has the same.
        self.commands: tuple[str, ...] = _COMMANDS
        self.notice = ""
        self._probe = None
        self._pauses = Pauses()
        self._hit: Part | None = None
        self._crash: Part | None = None
        self._painter.forget_map()

    # Who is looking.

    @property
    def is_watched(self) -> bool:
        return self.last_seen is not None and time.monotonic() < self.last_seen + probe.PATIENCE

    def attend(self, page: str = "") -> probe.Probe:
        """Note that a page is open."""
        attached = self._attach()
        attached.keep_cursor(page, attached.take_cursor(page))
        self.last_seen = time.monotonic()
        return attached

    def detach(self) -> None:
        if self._probe is not None:
            self._probe.listeners.pop(self._check_pauses, None)
            if not self._probe.listeners:
                self._probe.end()

    def _attach(self) -> probe.Probe:
        is_attached = self._probe is not None and self._probe.attached
        if not (is_attached and self.crash):
            self._driver.check_open("The inspector")
        if self._probe is None or not is_attached:
            self._probe = probe.probe_of(self._driver.engine, self.is_replay)
        self._probe.listeners[self._check_pauses] = None
        self._probe.touch()
        return self._probe

    # Crashes.

    @property
    def crash(self) -> Part | None:
        if self._crash is None and (errors := self._driver.engine.errors):
            who, error = min(errors, key=lambda each: each[0])
            self.fail(error, str(who) if who else None)
        return self._crash

    def fail(self, error: BaseException, actor: str | None = None) -> None:
        tick = self._driver.engine.time.tick
        self._crash = {"tick": tick, "actor": actor, "traceback": traceback_text(error)}
        self.commands = self.lasting_commands

    # Frames.

    @property
    def is_paused(self) -> bool:
        return self.world.paused

    def news(self) -> Part:
        """The breakpoint hit and the crash, which a hidden tab shows in its title."""
        return {"hit": self._hit, "crash": self.crash}

    async def frame(self, asked: Mapping[str, str]) -> Part:
        """Answers a page's query. `at` is the tick to show; breakpoints count after `playing`."""
        attached = self.attend(page := asked.get("page", ""))
        if attached.past.is_in_mid_step:  # Some actors would be a tick ahead of the others.
            with contextlib.suppress(WorldClosed):
                self._driver.settle_now()
        self._painter.prepare(attached.history)
        at, playing = _tick_in(asked, "at"), _tick_in(asked, "playing")
        # The page paces itself by the cost, so time only recurring work.
        began = time.perf_counter()
        sight = await self._go_to(attached, page, at, playing)
        engine, forks = sight.history.engine, attached.past.forks
        frame: Part = {
            "key": self.key,
            "crash": self.crash,
            "commands": self.commands,
            "pauses": self._pauses.describe(),
            "hit": sight.hit,
            "notice": _GAP.format(sight.gap[1]) if sight.gap else self.notice,
            "gap": sight.gap,
            "reloads": list(attached.past.reloads),
            "edit": "\n".join(filter(None, refused_edits.values())),
            "replay": self.is_replay,
            "paused": self.is_paused,
            "speed": self.world.speed,
            "tick_rate": engine.time.rate,
            "wrap": engine.options.wrap,
            "span": [forks[0].tick, self._last_tick()] if forks else None,
            "no_past": attached.past.problem,
            "progress": sight.progress,
        }
        if sight.progress is None:
            is_past = sight.history is not attached.history
            world = World(SyncDriver(engine)) if is_past else self.world
            frame |= self._painter.paint(sight.history, attached.history, asked)
            statistics = attrs.asdict(world.statistics()) | {
                "actors": len(sight.history.survivors) + len(engine.actors),
                "tick": engine.time.tick,
            }
            frame |= {"past": is_past, "statistics": statistics}
        return frame | {"cost": time.perf_counter() - began}

    def _last_tick(self) -> int:
        return self._driver.current_tick()

    async def _go_to(
        self, attached: probe.Probe, page: str, at: int | None, playing: int | None
    ) -> Sight:
        if at is None or not attached.past.forks:
            attached.take_cursor(page)
            return Sight(attached.history, hit=self._hit)
        return self._go_back(attached, page, min(at, self._last_tick()), playing)

    def _go_back(self, attached: probe.Probe, page: str, at: int, playing: int | None) -> Sight:
        goal, hits = max(at, attached.past.forks[0].tick), []

        def should_stop(history: History) -> bool:
            is_playing = playing is not None and history.engine.time.tick > playing
            if is_playing and (hit := self._pauses.hit(history)):
                hits.append(hit)
            return bool(hits)

        cursor = attached.cursor(page, goal, may_skip=playing is None)
        seconds = _SLICE_AT_REST if self.is_paused else _SLICE
        if not cursor.advance(goal, seconds, should_stop):
            return Sight(cursor.copy.history, (cursor.copy.began, cursor.tick, goal))
        return Sight(cursor.copy.history, None, next(iter(hits), None), cursor.gap)

    def _check_pauses(self, history: History) -> None:
        is_new = self._hit is None or self._hit["tick"] != history.engine.time.tick
        if is_new and not history.engine.closing and (hit := self._pauses.hit(history)):
            self._hit = hit
            self._halt()

    def _halt(self) -> None:
        self._driver.halt()

    # Commands.

    async def obey(self, order: dict[str, Any]) -> str:
        """Carries out a command. Returns a message, if a frame would not show the outcome."""
        self.attend()
        match order["command"]:
            case "pause":
                self.world.pause()
            case "resume":
                self._hit = None
                self.world.resume()
            case "step":
                self._hit = None
                self.world.pause()
                with contextlib.suppress(WorldClosed):  # The next frame shows the crash.
                    await self.world.step()
            case "speed":
                self.world.speed = order.get("speed")  # type: ignore[assignment]
            case "send":
                return await self._send(order)
            case "set":
                return await self._set(order)
            case "break" if "pause" in order:
                self._pauses.change(
                    order["pause"], order.get("on", True), bool(order.get("anyone"))
                )
            case "break":
                actor = self._diary(order, may_have_stopped=True).actor
                self._pauses.add(actor, order.get("state"), bool(order.get("anyone")))
        return ""

    def _diary(self, order: dict[str, Any], may_have_stopped: bool = False) -> Diary:
        if (who := parse_id(order.get("actor"))) is None:
            raise ValueError(f"{order.get('actor')!r} is not an actor's id.")
        diary = self._attach().find(who)
        if diary is None or not (may_have_stopped or who in self._driver.engine.actors):
            raise ValueError(f"Actor {who} is not running.")
        return diary

    async def _send(self, order: dict[str, Any]) -> str:
        actor, history = self._diary(order).actor, self._attach().history
        event = make_event(actor.plan, order.get("event"), order.get("fields", {}))
        before = history.serial
        self.world[actor.id].send_nowait(event)
        with trio.move_on_after(_SECONDS_FOR_AN_OUTCOME), contextlib.suppress(WorldClosed):
            await self.world.settle()
        diary = history.find(actor.id)
        outcome = [
            headline(entry)
            for entry in reversed(diary.entries() if diary else [])
            if entry.serial > before and entry.heard is not None and entry.heard.event is event
        ]
        if any(letter.event is event for letter, _ in postponed_letters(actor)):
            outcome.append("postponed")
        return f"Sent {brief(event)} to {name_of(actor)}: {', '.join(outcome) or 'it is waiting'}."

    async def _set(self, order: dict[str, Any]) -> str:
        actor, field = self._diary(order).actor, str(order.get("field"))
        value = make_value(actor.data, field, order.get("text"))
        try:
            await self.world[actor.id].set(**{field: value})
        except WorldClosed:
            raise
        except Exception as error:  # A validator may raise anything.
            reason = error.args[0] if error.args else "The data does not allow it."
            raise ValueError(f"{field} was not changed. {reason}") from None
        return f"Set {field} of {name_of(actor)} to {brief(value)}."


def _tick_in(asked: Mapping[str, str], name: str) -> int | None:
    if (text := asked.get(name)) is None:
        return None
    if not text.isdecimal() or len(text) > 18:
        raise ValueError(f"{name} is {text!r}. Use a tick.")
    return int(text)


@attrs.define
class Pause:
    """A breakpoint: the world pauses when an actor enters `state`."""

    chart: str
    state: str  # by name, which outlasts a reload
    actor: ActorId  # the actor that the breakpoint was set on
    name: str
    anyone: bool  # whether every actor of the chart counts

    def concerns(self, actor: Actor) -> bool:
        return self.chart == actor.plan.name and (self.anyone or self.actor == actor.id)


class Pauses:
    def __init__(self) -> None:
        self._pauses: dict[int, Pause] = {}
        self._numbers = itertools.count(1)

    def __bool__(self) -> bool:
        return bool(self._pauses)

    def describe(self) -> list[dict[str, Any]]:
        return [
            attrs.asdict(pause) | {"number": number, "actor": str(pause.actor)}
            for number, pause in self._pauses.items()
        ]

    def add(self, actor: Actor, index: object, anyone: bool) -> None:
        plan, index = actor.plan, check_count(index, "state", least=1)
        if index >= len(plan.nodes):
            raise ValueError(f"Chart {plan.name!r} has no state number {index}.")
        state = key_text(plan.find_real(plan.nodes[index].key).key)
        pause = Pause(plan.name, state, actor.id, name_of(actor), anyone)
        if pause not in self._pauses.values():
            self._pauses[next(self._numbers)] = pause

    def change(self, number: object, on: bool, anyone: bool) -> None:
        if not isinstance(number, int) or number not in self._pauses:
            raise ValueError("That pause has been removed.")
        if on:
            self._pauses[number].anyone = anyone
        else:
            del self._pauses[number]

    def hit(self, history: History) -> dict[str, Any] | None:
        """The breakpoint that the latest tick or round hit, if any. The lowest actor id wins."""
        hits = [
            (actor, pause)
            for pause in self._pauses.values()
            for actor, route in history.entered
            if pause.concerns(actor) and any(key_text(n.key) == pause.state for n in route.enters)
        ]
        if not hits:
            return None
        actor, pause = min(hits, key=lambda hit: hit[0].id)
        tick = history.engine.time.tick
        return {"actor": str(actor.id), "name": name_of(actor), "state": pause.state, "tick": tick}
