"""One player's connection: input goes to the hero, and what she perceives comes back."""

import asyncio
import contextlib
import hashlib
import logging
import math
import time
from collections.abc import AsyncIterator

from dungeon import new_hero
from heroes import PRIVATE, SIGHT, Hero, hero
from levels import FIRST, LEVELS, landing
from protocol import (
    ELSEWHERE,
    TRY_LATER,
    Goodbye,
    Throttle,
    check_room,
    parse_greeting,
    parse_input,
    welcome,
)
from starlette.websockets import WebSocket, WebSocketDisconnect

from fsm_actors import ActorStopped, SaveError, WorldBusy, WorldClosed
from fsm_actors.asyncio import ActorRef, World, Worlds

logger = logging.getLogger("game")

HEROES_PER_ROOM = 50
TICKS_PER_UPDATE = 3
LAG_LIMIT = 0.1  # seconds
PULSE = 2.0  # seconds
PATIENCE = 5.0  # seconds for a client to greet, or to take a message


class Players:
    def __init__(self, worlds: Worlds) -> None:
        self._worlds = worlds
        self.seats: dict[tuple[str, str], asyncio.Event] = {}  # each set to unseat its player
        self._vacated = asyncio.Condition()

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        goodbye = None
        try:
            await self._play(socket, socket.path_params["room"])
        except* Goodbye as group:
            goodbye = group.exceptions[0]
        except* WorldClosed:
            goodbye = Goodbye("The room has closed.", TRY_LATER)
        except* (WebSocketDisconnect, TimeoutError):
            pass
        if isinstance(goodbye, Goodbye):
            with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
                await asyncio.wait_for(socket.close(goodbye.code, goodbye.reason), PATIENCE)

    async def _play(self, socket: WebSocket, room: str) -> None:
        check_room(room)
        nick, key = parse_greeting(await asyncio.wait_for(receive(socket), PATIENCE))
        # Others see a hero's name, so it must not give away the key that claims her.
        name = "hero-" + hashlib.sha256(key.encode()).hexdigest()[:16]
        async with self._seat(room, name) as unseated, self._levels(room) as levels:
            level = next((level for level, world in levels.items() if name in world), None)
            if level is None:
                if sum(world.count(tag="hero") for world in levels.values()) >= HEROES_PER_ROOM:
                    raise Goodbye("This room is full. Try another.")
                await levels[level := FIRST].spawn(hero, new_hero(nick), name=name, tags=["hero"])
            logger.info("%r joined %s.", nick, room)
            await Player(socket, self._worlds, room, levels, level, name).play(unseated)

    @contextlib.asynccontextmanager
    async def _seat(self, room: str, name: str) -> AsyncIterator[asyncio.Event]:
        """A hero has one player at a time. An earlier one goes first, after any move under way."""
        async with self._vacated:
            while earlier := self.seats.get((room, name)):
                earlier.set()
                await self._vacated.wait()
            self.seats[room, name] = asyncio.Event()
        try:
            yield self.seats[room, name]
        finally:
            del self.seats[room, name]
            async with self._vacated:
                self._vacated.notify_all()

    @contextlib.asynccontextmanager
    async def _levels(self, room: str) -> AsyncIterator[dict[str, World]]:
        """All of them, always in one order, so that one server has both ends of the stairs."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                levels = {
                    level: await stack.enter_async_context(self._worlds.use(f"{room}/{level}"))
                    for level in LEVELS
                }
            except WorldBusy as busy:
                raise Goodbye(busy.owner or "", ELSEWHERE) from None
            except asyncio.QueueFull:
                raise Goodbye("The server has no space for another room.") from None
            except OSError:
                raise Goodbye("The server cannot reach its store.", TRY_LATER) from None
            except SaveError:
                raise Goodbye("This room cannot be loaded. The server's log says why.") from None
            yield levels


class Player:
    def __init__(
        self,
        socket: WebSocket,
        worlds: Worlds,
        room: str,
        levels: dict[str, World],
        level: str,
        name: str,
    ) -> None:
        self._socket, self._worlds, self._room = socket, worlds, room
        self._levels, self._level = levels, level
        self._hero: ActorRef[Hero] = levels[level][name]
        self._on_stairs = asyncio.Lock()
        self._sending_since = math.inf  # A timeout around each message would cost far more.

    async def play(self, unseated: asyncio.Event) -> None:
        """Ends only by an exception, which says why."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_alive())
                tasks.create_task(self._take_input())
                tasks.create_task(self._show_levels())
                await unseated.wait()
                raise Goodbye("You have joined from somewhere else.")
        finally:
            with contextlib.suppress(ActorStopped, WorldClosed, asyncio.QueueFull):
                self._hero.send_nowait("left")

    async def _tell_hero(self, event: object) -> None:
        async with self._on_stairs:
            with contextlib.suppress(ActorStopped):  # The end of her feed deals with that.
                try:
                    self._hero.send_nowait(event)
                except asyncio.QueueFull:
                    await self._hero.send(event)

    async def _keep_alive(self) -> None:
        """Without this she gives up, also after a kill. Its echo shows the page that all works."""
        while True:
            await self._tell_hero("here")
            await asyncio.sleep(PULSE)
            if time.monotonic() > self._sending_since + PATIENCE:
                raise TimeoutError

    async def _take_input(self) -> None:
        throttle = Throttle()
        while True:
            await self._tell_hero(parse_input(await receive(self._socket)))
            await throttle.wait()

    async def _show_levels(self) -> None:
        with contextlib.suppress(ActorStopped):
            while next_level := await self._show_level():
                x, y = landing(next_level, coming_from=self._level)
                to, fields = f"{self._room}/{next_level}", {"x": x, "y": y, "bound_for": None}
                async with self._on_stairs:
                    self._hero = await self._worlds.move(self._hero, to=to, fields=fields)
                self._level = next_level
        await self._levels[self._level].flush()  # Raises if it is the whole world that has ended.
        raise Goodbye("Your hero hit a bug too often, and has dropped her bag. Join for a new one.")

    async def _show_level(self) -> str | None:
        """Until she wants the stairs, or stops."""
        world = self._levels[self._level]
        await self._send(welcome(self._level, str(self._hero.id)))
        async with world.changes(
            TICKS_PER_UPDATE, viewer=self._hero, radius=SIGHT, sight=True, private=PRIVATE
        ) as feed:
            async for changes in feed:
                # While this waits for a slow client, the feed merges the ticks that go by.
                await self._send(changes.json)
                if self._hero.data.bound_for:
                    return self._hero.data.bound_for
                if world.statistics().lag > LAG_LIMIT:
                    await world.settle()  # A busy server sends fewer updates, not fewer ticks.
        return None

    async def _send(self, text: str) -> None:
        self._sending_since = time.monotonic()
        try:
            await self._socket.send_text(text)
        except RuntimeError:  # what uvicorn raises once it has begun to close the connection itself
            raise WebSocketDisconnect from None
        self._sending_since = math.inf


async def receive(socket: WebSocket) -> str | None:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    return message.get("text")
