"""Finds a player's room and actor, or has the game's `join` make one. It runs on Trio."""

from __future__ import annotations

import contextlib
import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import trio

from ..errors import Refused, WorldBusy, WorldClosed
from ..rooms.homes import Home, Host
from ..rooms.worlds import Worlds, keepers_of
from ..values.errors import SaveError
from ..world.ref import BaseRef, actor_of
from .protocol import Goodbye, Hello
from .rules import Player, Rules
from .seats import MATCH, VACANT, Session, Table, label_of

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..world.world import World
    from .limits import Limits, Visitor

_COMMON_ROOM = "lobby"  # for players who name no room, in a game with no `seats`
_JOIN_SECONDS = 10
_FULL = "The room is full."

logger = logging.getLogger("fsm_actors")


class Lobby(Host):
    def __init__(
        self,
        worlds: Worlds,
        nursery: trio.Nursery,
        rules: Callable[[], Rules],
        limits: Limits,
    ) -> None:
        self.worlds, self._keepers = worlds, keepers_of(worlds)
        self.tables: dict[str, Table] = {}
        self._nursery, self._rules, self._limits = nursery, rules, limits
        self._backgrounds: dict[str, trio.CancelScope] = {}
        self._matching = trio.StrictFIFOLock()
        self._keepers.host = self

    # From the rooms.

    def opened(self, home: Home, world: World) -> None:
        self.tables[home.name] = Table(home, world, self._rules, self._limits)
        if (background := self._rules().background) is not None:
            self._backgrounds[home.name] = scope = trio.CancelScope()
            self._nursery.start_soon(self._accompany, background, home.name, scope)

    def closed(self, name: str) -> None:
        if (scope := self._backgrounds.pop(name, None)) is not None:
            scope.cancel()
        self.tables.pop(name, None)

    def moved(self, actor: Actor, twin: Actor) -> None:
        origin, goal = self._table_of(actor), self._table_of(twin)
        if origin is not None and goal is not None and twin in goal.seats:
            if (session := origin.sessions.get(actor)) is not None:
                session.follow(goal, twin)
            goal.review()
            origin.review()

    def needs(self, name: str) -> bool:
        """Whether the room has players, or players who joined it and have moved on.

        Those reconnect by this room's name, which must lead them to this server.
        """
        if name in self.tables and self.tables[name].taken:
            return True
        seats = (seat for table in self.tables.values() for seat in table.seats.values())
        return any(seat["asked_for"] == name and not seat["has_left"] for seat in seats)

    async def _accompany(
        self,
        background: Callable[[Worlds, str], Awaitable[object]],
        name: str,
        scope: trio.CancelScope,
    ) -> None:
        with scope:
            try:
                await background(self.worlds, name)
            except Exception as error:
                if not isinstance(error, WorldClosed):
                    logger.exception("The background task of World %r failed.", name)

    # From a connection.

    async def admit(
        self, player: str, hello: Hello, token: str | None, visitor: Visitor
    ) -> Session:
        if hello.room is None and self._rules().seats is None:
            hello = hello._replace(room=_COMMON_ROOM)
        try:
            table, actor = await self._find(player, hello) or await self._join(
                player, hello, visitor
            )
            # Nothing is awaited from here, so the seat cannot have gone.
            table.driver.check_open("connect")
            table.driver.settle_now()  # handles any input from an earlier connection
            if actor not in table.seats:
                raise Goodbye("Your actor has just stopped or moved.", retry=True)
            if table.seats[actor]["has_left"] and not table.has_room:
                raise Goodbye(_FULL)
            if table.seats[actor]["has_left"] and table.admitting.locked():
                raise Goodbye("Another player may be taking the seat.", retry=True)
            return Session(table, actor, hello, token)
        except WorldBusy as busy:
            raise Goodbye("The room is on another server.", True, busy.owner) from None
        except trio.WouldBlock:
            raise Goodbye("The server has no space for another room.", retry=True) from None
        except WorldClosed:
            raise Goodbye("The room has closed.", retry=True) from None
        except SaveError:  # Clients retry, since the deploy may yet be mended or rolled back.
            raise Goodbye("The room cannot be opened. The server's log says why.", True) from None
        except OSError:
            raise Goodbye("The server cannot reach its store.", retry=True) from None

    async def _find(self, player: str, hello: Hello) -> tuple[Table, Actor] | None:
        """The player's existing actor. Open rooms are searched first, being ahead of the store."""
        if found := self._seated(player, hello):
            return found
        for name in await self._labelled(label_of(player, hello.room), only_open=False):
            # Open the room that the player named first, so that one server owns both it and the
            # room that the actor has moved to.
            for room in dict.fromkeys([hello.room or name, name]):
                with contextlib.suppress(KeyError):
                    async with self.worlds.use(room, create=False):
                        pass
        if (found := self._seated(player, hello)) or not hello.is_resuming:
            return found
        if hello.room is not None:
            with contextlib.suppress(KeyError):
                async with self.worlds.use(hello.room, create=False):
                    found = self._seated(player, hello)
        if found is None:
            raise Goodbye("Your actor stopped while you were away. Connect again to join anew.")
        return found

    def _seated(self, player: str, hello: Hello) -> tuple[Table, Actor] | None:
        for table in self.tables.values():
            if not table.driver.engine.closing and (actor := table.actor_of(player, hello.room)):
                return table, actor
        return None

    async def _join(self, player: str, hello: Hello, visitor: Visitor) -> tuple[Table, Actor]:
        if hello.room is not None:
            return await self._join_room(hello.room, player, hello, visitor)
        # One at a time, or players who come together would each get a new room.
        async with self._matching:
            if found := self._seated(player, hello):
                return found
            here = [name for name, table in self.tables.items() if table.is_vacant]
            here.sort(key=lambda name: -self.tables[name].taken)
            for name in here:
                with contextlib.suppress(Refused, WorldClosed):
                    return await self._join_room(name, player, hello, visitor)
            for name in () if hello.is_redirected else await self._labelled(VACANT, only_open=True):
                if name not in self.tables:
                    try:
                        return await self._join_room(name, player, hello, visitor)
                    except (Refused, WorldBusy) as error:
                        if isinstance(error, WorldBusy) and error.owner is not None:
                            raise
            name = MATCH + secrets.token_hex(6)
            try:
                return await self._join_room(name, player, hello, visitor)
            except Refused:
                await self.worlds.close(name)
                with contextlib.suppress(KeyError):
                    await self.worlds.delete(name)
                raise

    async def _join_room(
        self, name: str, player: str, hello: Hello, visitor: Visitor
    ) -> tuple[Table, Actor]:
        if name not in self._keepers and visitor.rooms.take():
            raise Goodbye("Too many rooms were opened from your address.", retry=True)
        async with self.worlds.use(name), (table := self.tables[name]).admitting:
            if found := self._seated(player, hello):
                return found
            if not table.has_room:
                raise Refused(_FULL)
            ref = self._rules().join(table.world, Player(player, hello.options, name))
            if inspect.isawaitable(ref):
                # Other players wait for the lock.
                with trio.move_on_after(_JOIN_SECONDS) as patience:
                    ref = await ref
                if patience.cancelled_caught:
                    raise Goodbye(f"Joining took over {_JOIN_SECONDS} s.", retry=True)
            if not isinstance(ref, BaseRef) or not (goal := self._table_of(actor := actor_of(ref))):
                raise TypeError(f"join returned {ref!r}. Return the ref of the player's actor.")
            if actor in goal.seats and not goal.seats[actor]["has_left"]:
                raise ValueError(f"join returned the {actor}, which another player has.")
            with goal.in_one_commit():
                if not actor.stopped:
                    goal.seat(actor, player, hello)
                goal.driver.settle_now()
                goal.review()
            if actor.stopped:
                raise Goodbye("Your actor stopped as it started. The server's log may say why.")
            return goal, actor

    async def _labelled(self, label: str, only_open: bool) -> list[str]:
        if (store := self._keepers.settings.store) is None:
            return []
        return await store.call(lambda: store.database.labelled(label, only_open))

    def _table_of(self, actor: Actor) -> Table | None:
        return next((t for t in self.tables.values() if t.driver.engine is actor.world), None)
