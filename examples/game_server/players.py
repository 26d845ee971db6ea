"""One player's connection: input goes to the hero, and the room's changes come back."""

import contextlib
import hashlib
import logging
from collections.abc import AsyncIterator

import trio
from protocol import Refusal, Throttle, check_joining, parse_input
from rules import ARENA, HERO_HP, HERO_REACH, HERO_TEAM, Hero, hero
from starlette.websockets import WebSocket, WebSocketDisconnect

from fsm_actors import ActorRef, ActorStopped, SaveError, World, WorldClosed, Worlds
from fsm_actors.demo.arena import FULL_HP

logger = logging.getLogger("game")

HEROES_PER_ROOM = 50
TICKS_PER_UPDATE = 2
LAG_LIMIT = 0.1
REFUSED = 1008  # WebSocket's code for a breach of policy


class Players:
    def __init__(self, rooms: Worlds) -> None:
        self._rooms = rooms
        self.seats: dict[ActorRef[Hero], trio.CancelScope] = {}

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        reason = None
        try:
            reason = await self._play(socket)
        except* Refusal as refusals:
            reason = str(refusals.exceptions[0])
        except* trio.WouldBlock:
            reason = "The server has no space for another room."
        except* SaveError:
            reason = "This room's save cannot be read."
        except* (WebSocketDisconnect, ActorStopped, WorldClosed):
            pass
        # Whatever the client does next, the connection ends.
        socket.state.connection.relative_deadline = 1
        if reason is not None:
            await socket.close(REFUSED, reason)

    async def _play(self, socket: WebSocket) -> str | None:
        room = socket.path_params["room"]
        nick, key = socket.query_params.get("nick", ""), socket.query_params.get("key", "")
        check_joining(room, nick, key)
        async with self._rooms.use(room) as world:
            with trio.CancelScope() as seat:
                async with self._hero(world, nick, key, seat) as ref, trio.open_nursery() as tasks:
                    tasks.start_soon(_take_input, socket, ref, name=f"input of {nick!r}")
                    await _send_changes(socket, world, ref)
                    tasks.cancel_scope.cancel()
        return "You have joined from somewhere else." if seat.cancelled_caught else None

    @contextlib.asynccontextmanager
    async def _hero(
        self, world: World, nick: str, key: str, seat: trio.CancelScope
    ) -> AsyncIterator[ActorRef[Hero]]:
        # Everyone sees the name, so it must not give away the key that claims the hero.
        name = "hero-" + hashlib.sha256(key.encode()).hexdigest()[:16]
        if name in world:
            ref: ActorRef[Hero] = world[name]
        elif world.count(tag=HERO_TEAM) < HEROES_PER_ROOM:
            ref = world.spawn(hero, Hero(nick), name=name, tags=[HERO_TEAM])
        else:
            raise Refusal("This room is full.")
        if ref in self.seats:
            self.seats[ref].cancel()
        self.seats[ref] = seat
        logger.info("%r joined.", nick)
        try:
            await ref.send("returned")
            yield ref
        finally:
            if self.seats.get(ref) is seat:
                del self.seats[ref]
                logger.info("%r left.", nick)
                with trio.CancelScope(shield=True), contextlib.suppress(ActorStopped):
                    await ref.send("left")


async def _take_input(socket: WebSocket, ref: ActorRef[Hero]) -> None:
    throttle = Throttle()
    while (message := await socket.receive())["type"] == "websocket.receive":
        event = parse_input(message.get("text"))
        try:
            ref.send_nowait(event)  # saves a turn of the scheduler
        except trio.WouldBlock:
            await ref.send(event)
        await throttle.wait()
    raise WebSocketDisconnect(message["code"])


async def _send_changes(socket: WebSocket, world: World, ref: ActorRef[Hero]) -> None:
    rules = {"arena": ARENA, "hero_hp": HERO_HP, "enemy_hp": FULL_HP, "reach": HERO_REACH}
    await socket.send_json({"you": str(ref.id), **rules})
    async with world.changes(every=TICKS_PER_UPDATE) as feed:
        async for changes in feed:
            # While this waits for a slow client, the feed merges the ticks that go by.
            await socket.send_text(changes.json)
            if world.statistics().lag > LAG_LIMIT:
                await world.settle()  # A busy server sends fewer updates, not fewer ticks.
