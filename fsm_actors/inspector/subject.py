"""A world under inspection: what the page sees of it, and what the page's buttons do."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from ..chart.ids import ActorId
from ..errors import check_count
from ..storage.readable import readable
from ..world.world import World, driver_of
from .events import make_event
from .frames import crowd, portrait, sort_by_state
from .probe import Breakpoint, Probe

if TYPE_CHECKING:
    from ..engine.actor import Actor
    from ..machine.records import Changed
    from .map_feed import MapFeed


class Subject:
    """One that runs by its own clock."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.commands: tuple[str, ...] = ("pause", "resume", "step", "speed", "send", "break")
        self.notice = ""
        self.last_seen: float | None = None
        self._probe: Probe | None = None
        self._breakpoints: dict[Breakpoint, int] = {}  # with the state's index
        self._hit: dict[str, Any] | None = None
        self._roster: list[ActorId] = []
        self._roster_key = ""
        self._feed: MapFeed | None = None

    async def ready(self) -> None:
        """Wait until it has a world to show."""

    def frame(self, asked: Mapping[str, str]) -> dict[str, Any]:
        """`asked` is the page's query: what it has chosen, and the keys of what it has."""
        probe, engine = self._attach(), driver_of(self.world).engine
        if engine.map is not None and self._feed is None:
            from .map_feed import MapFeed  # which needs NumPy

            self._feed = MapFeed(engine.map)
        began = time.perf_counter()  # The page paces itself by this, so it is only what recurs.
        self.last_seen = time.monotonic()
        actors = list(engine.actors.values())
        if (roster := list(engine.actors)) != self._roster or not self._roster_key:
            self._roster, self._roster_key = roster, secrets.token_hex(8)
        states, kinds = sort_by_state(actors)
        if engine.map is None or self._feed is None:
            frame = crowd(actors, kinds)
        else:
            frame = self._feed.crowd(engine.map, actors, kinds)
            frame["map"] = self._feed.news(engine.map, asked)
        frame |= self._clock() | {
            "states": states,
            "statistics": attrs.asdict(self.world.statistics()),
            "tick_rate": self.world.tick_rate,
            "wrap": engine.options.wrap,
            "commands": self.commands,
            "notice": self.notice,
            "hit": self._hit,
            "roster_key": self._roster_key,
            "breakpoints": [
                {"chart": at.chart, "state": index, "actor": readable(at.actor)}
                for at, index in self._breakpoints.items()
            ],
        }
        if asked.get("roster") != self._roster_key:
            frame["roster"] = [[str(actor.id), actor.name] for actor in actors]
        if (chosen := asked.get("actor")) and (actor := probe.find(_parse_id(chosen))):
            history = {"history": probe.history(actor.id), "since": probe.since}
            frame["actor"] = portrait(actor) | history
        return frame | {"cost": time.perf_counter() - began}

    async def obey(self, order: dict[str, Any]) -> None:
        self._attach()
        match order["command"]:
            case "pause":
                self._pause()
            case "resume":
                self._hit = None
                self._resume()
            case "step":
                self._hit = None
                self._pause()
                await self._step()
            case "speed":
                self._set_speed(order.get("speed"))
            case "send":
                actor = self._actor(order)
                event = make_event(actor.plan, order.get("event"), order.get("fields", {}))
                self.world[actor.id].send_nowait(event)
            case "break":
                self._set_breakpoint(order)

    def detach(self) -> None:
        if self._probe is not None:
            self._probe.end()

    def _clock(self) -> dict[str, Any]:
        return {"paused": self.world.paused, "speed": self.world.speed}

    def _pause(self) -> None:
        self.world.pause()

    def _resume(self) -> None:
        self.world.resume()

    async def _step(self) -> None:
        await self.world.step()

    def _set_speed(self, speed: Any) -> None:
        self.world.speed = speed

    def _halt(self) -> None:
        driver_of(self.world).halt()

    def _attach(self) -> Probe:
        driver_of(self.world).check_open("The inspector")
        if self._probe is None or not self._probe.attached:
            self._probe = Probe(driver_of(self.world).engine, self._check_breakpoints)
        self._probe.touch()
        return self._probe

    def _actor(self, order: dict[str, Any]) -> Actor:
        actor = self._attach().find(_parse_id(order.get("actor")))
        if actor is None or (actor.stopped and order["command"] == "send"):
            raise ValueError(f"Actor {order['actor']} is not running.")
        return actor

    def _set_breakpoint(self, order: dict[str, Any]) -> None:
        actor = self._actor(order)
        plan, index = actor.plan, check_count(order.get("state"), "state", least=1)
        if index >= len(plan.nodes):
            raise ValueError(f"Chart {plan.name!r} has no state number {index}.")
        key = plan.find_real(plan.nodes[index].key).key
        for who in (actor.id, None):
            self._breakpoints.pop(Breakpoint(plan.name, key, who), None)
        if order.get("on", True):
            who = None if order.get("anyone") else actor.id
            self._breakpoints[Breakpoint(plan.name, key, who)] = index

    def _check_breakpoints(self, actor: Actor, change: Changed) -> None:
        if self._hit is not None and self._hit["tick"] == change.tick:
            return
        for at in self._breakpoints:
            concerned = at.actor in (None, actor.id) and at.chart == actor.plan.name
            if (
                concerned
                and at.state in change.entered
                and not driver_of(self.world).engine.closing
            ):
                state = readable(at.state)
                self._hit = {"actor": str(actor.id), "state": state, "tick": change.tick}
                return self._halt()


def _parse_id(text: object) -> ActorId:
    try:
        return ActorId(int(str(text), 0))
    except ValueError:
        raise ValueError(f"{text!r} is not an actor's id.") from None
