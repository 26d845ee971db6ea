"""`Game`: the ASGI app."""

from __future__ import annotations

import contextlib
import functools
import inspect
import ipaddress
import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio
import prometheus_client
import trio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from .. import asyncio as door
from ..errors import Refused
from ..kernel.options import Restart
from ..rooms.worlds import Worlds, keepers_of, open_worlds
from ..values.files import FilePath
from ..world.asyncio import call_trio, holding
from .connection import SHORTCUT, Connection
from .limits import Limits, Visitor
from .lobby import Lobby
from .protocol import Goodbye, Hello, guest_id
from .rules import Player, Rules

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..world.ref import ActorRef
    from ..world.world import World
    from .seats import Session

_USUAL_OPTIONS: dict[str, Any] = {
    "on_error": Restart(keep_data=True),
    "limit": 1000,
    "max_lag": 1,
    "actors_per_task": 1000,
}
_NOT_FOR_PLAYERS = (".py", ".pyc", ".db", "-wal", "-shm")
_AUTH_SECONDS = 10
_NOT_STARTED = "The Game has not started. Give the app that mounts it lifespan=game.lifespan."


class Game:
    """An ASGI app that serves rooms to players over WebSockets, on asyncio or Trio.

    `charts` are those of all actors, and `setup(world, room)` fills a new room. `join(world,
    player)` runs once per player and room, and returns the ref of the player's actor. A client can
    send that actor the events in `accepts`: frozen classes and strings. `leave(world, player, ref)`
    runs when a player leaves or stays away, and by default stops the actor.

    `auth(token)` returns a player's id. Without it, all players are guests. `seats` is the most
    players in a room; with it, players who name no room are matched. `feed` has the arguments of
    `world.changes`, or is a function of a world and a ref that returns them. `background(worlds,
    room)` is a task that runs while that room is open.

    `auth`, `setup` and `join` may raise `Refused` to turn a player away, and may be async. `auth`
    runs on the web server's loop, and the others on Trio.

    `static` is a folder to serve, `origins` are the other origins whose pages may connect, and
    `limits` bounds what clients may do. `store` and `options` are those of `open_worlds`. By
    default a crashed actor restarts with its data, at most 1,000 rooms are open, and a room that
    lags makes up at most a second.

    Raises `TypeError` or `ValueError` for an unusable argument, such as a mutable class in
    `accepts`.
    """

    def __init__(
        self,
        setup: Callable[[World, str], object] | None = None,
        *,
        charts: Iterable[Chart[Any]],
        join: Callable[[World, Player], ActorRef[Any] | Awaitable[ActorRef[Any]]],
        accepts: Iterable[type | str],
        leave: Callable[[World, Player, ActorRef[Any]], object] | None = None,
        auth: Callable[[str], str | int | Awaitable[str | int]] | None = None,
        seats: int | None = None,
        feed: Mapping[str, Any] | Callable[[World, ActorRef[Any]], Mapping[str, Any]] | None = None,
        background: Callable[[Worlds, str], Awaitable[object]] | None = None,
        store: FilePath | None = "rooms.db",
        static: FilePath | None = None,
        origins: Iterable[str] = (),
        limits: Limits | None = None,
        **options: Any,
    ) -> None:
        if options.get("paused"):
            raise TypeError("Players see nothing of a paused room. An idle one costs nothing.")
        accepts = accepts if isinstance(accepts, str | type) else list(accepts)
        self._rules = Rules(setup, join, leave, auth, accepts, feed, seats, background)
        classes = [*options.pop("classes", ()), *(e for e in accepts if isinstance(e, type))]
        self._options: dict[str, Any] = _USUAL_OPTIONS | options
        self._options |= {"charts": list(charts), "classes": classes, "store": store}
        self._limits, self._origins = limits or Limits(), set[str]()
        self._static: FilePath | None = None
        self.configure(static=static, origins=origins)
        self._lobby: Lobby | None = None
        self._is_on_asyncio = False
        self._connections: set[Connection] = set()
        self._visitors = defaultdict[object, Visitor](lambda: Visitor(self._limits))

    @property
    def worlds(self) -> Any:
        """The game's rooms, as a `Worlds` for the caller's loop, asyncio or Trio.

        Raises `RuntimeError` unless the game is running.
        """
        if self._lobby is None:
            raise RuntimeError(_NOT_STARTED)
        worlds = self._lobby.worlds
        is_on_trio = not self._is_on_asyncio or trio.lowlevel.in_trio_task()
        return worlds if is_on_trio else door.Worlds(keepers_of(worlds))

    def configure(
        self, *, static: FilePath | None = None, origins: Iterable[str] = (), **options: Any
    ) -> None:
        """@private For `fsm-actors serve`."""
        for origin in [origins] if isinstance(origins, str) else origins:
            if not (parts := urlsplit(origin)).netloc or parts.path.strip("/"):
                raise ValueError(f"origins has {origin!r}. Write it as https://example.com.")
            self._origins.add(f"{parts.scheme}://{parts.netloc}".lower())
        self._options |= options
        self._static = static or self._static
        routes: list[BaseRoute] = [
            Route("/health", self._health),
            Route("/metrics", self._metrics),
            Route("/client.js", functools.partial(_client_file, "client.js")),
            Route("/client.d.ts", functools.partial(_client_file, "client.d.ts")),
        ]
        if self._static is not None:
            routes.append(Mount("/", _Pages(directory=self._static, html=True)))
        self._app = Starlette(routes=routes, lifespan=self.lifespan)

    def adopt(self, edited: Game) -> None:
        """@private After a reload, take over the functions and events of the edited `Game`."""
        self._rules = edited._rules
        # The new functions refer to the edited Game, and may ask it for the rooms.
        edited._lobby, edited._is_on_asyncio = self._lobby, self._is_on_asyncio

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Run the rooms, for an app that mounts the game: `FastAPI(lifespan=game.lifespan)`.

        Raises `RuntimeError` if the game is running already.
        """
        if self._lobby is not None:
            raise RuntimeError("The Game is running already.")
        self._is_on_asyncio = not trio.lowlevel.in_trio_task()
        async with holding(self._open) if self._is_on_asyncio else self._open() as lobby:
            self._registry = prometheus_client.CollectorRegistry()
            self._registry.register(lobby.worlds.collector())
            players = prometheus_client.Gauge(
                "fsm_actors_players", "Who are connected.", registry=self._registry
            )
            players.set_function(lambda: sum(len(t.sessions) for t in lobby.tables.values()))
            self._lobby = lobby
            try:
                yield
            finally:
                self._lobby = None
                for connection in self._connections:
                    connection.end(Goodbye("The server is restarting.", retry=True))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            return await self._app(scope, receive, send)
        shortcut = (scope.get("extensions") or {}).get(SHORTCUT, {}).get("link")
        connection = Connection(receive, send, self._limits, shortcut)
        visitor = self._visitors[_address_of(scope)]
        objection = self._objection(scope, visitor)
        if objection is None:
            visitor.connections.add(connection)
            self._connections.add(connection)
        try:
            await connection.run(objection or functools.partial(self._admit, visitor))
        finally:
            visitor.connections.discard(connection)
            self._connections.discard(connection)

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[Lobby]:
        def setup(world: World, name: str) -> object:
            return self._rules.setup and self._rules.setup(world, name)

        async with open_worlds(setup, **self._options) as worlds, trio.open_nursery() as nursery:
            lobby = Lobby(worlds, nursery, lambda: self._rules, self._limits)
            nursery.start_soon(self._pulse, lobby, name="fsm_actors players")
            yield lobby
            nursery.cancel_scope.cancel()

    async def _pulse(self, lobby: Lobby) -> None:
        while True:
            await trio.sleep(0.5)
            for table in list(lobby.tables.values()):
                table.pulse()
            now = time.monotonic()
            for connection in self._connections:
                connection.pulse(now)
            for address in [address for address, each in self._visitors.items() if each.is_idle]:
                del self._visitors[address]

    def _objection(self, scope: Scope, visitor: Visitor) -> Goodbye | None:
        if self._lobby is None:
            return Goodbye(_NOT_STARTED, retry=True)
        if not self._is_welcome(scope):
            return Goodbye("Pages of that origin may not connect. List it in the Game's origins.")
        if len(self._connections) >= self._limits.connections:
            return Goodbye("The server is full.", retry=True)
        if len(visitor.connections) >= self._limits.connections_per_address or visitor.joins.take():
            return Goodbye("Too many connections have come from your address.", retry=True)
        return None

    def _is_welcome(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        origin, host = headers.get("origin"), headers.get("host", "").lower()
        if origin is None or origin.lower() in self._origins:
            # Only browsers send an origin, and only they can be tricked into connecting.
            return True
        if origin.lower().partition("://")[2] != host:
            return False
        # Against DNS rebinding: another site can point its own name at a server on loopback.
        name = re.sub(r":\d+$", "", host).strip("[]")
        return _is_loopback(name) or not _is_loopback((scope.get("server") or [""])[0])

    async def _admit(self, visitor: Visitor, hello: Hello) -> Session:
        auth, token = self._rules.auth, None
        if auth is None:
            player = guest_id(token := hello.token or hello.guest_token)
        elif hello.token is None:
            raise Refused("This server needs a token.")
        else:
            found = auth(hello.token)
            if inspect.isawaitable(found):
                with anyio.move_on_after(_AUTH_SECONDS) as patience:
                    found = await found
                if patience.cancelled_caught:
                    raise Goodbye("The token could not be checked in time.", retry=True)
            if type(found) not in (str, int) or found == "":
                raise TypeError(
                    f"auth returned a {type(found).__name__}. Return an id, or raise Refused."
                )
            player = str(found)
        if (lobby := self._lobby) is None:
            raise Goodbye("The server is restarting.", retry=True)
        admit = functools.partial(lobby.admit, player, hello, token, visitor)
        return await (call_trio(admit) if self._is_on_asyncio else admit())

    async def _health(self, _: Request) -> Response:
        store = self._lobby and keepers_of(self._lobby.worlds).settings.store
        status = (
            "stopped" if self._lobby is None else "stalled" if store and store.is_stalled else "ok"
        )
        return JSONResponse({"status": status}, 200 if status == "ok" else 503)

    async def _metrics(self, _: Request) -> Response:
        if self._lobby is None:
            return Response(_NOT_STARTED, 503)
        text = prometheus_client.generate_latest(self._registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)


class _Pages(StaticFiles):
    """Static files, except those in a game's folder that players must not get."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        full, _ = await anyio.to_thread.run_sync(self.lookup_path, path)
        is_hidden = any(part.startswith(".") for part in Path(path).parts)
        # A store is recognized by its WAL file. Opening and closing the store itself would release
        # this process's locks on it.
        if is_hidden or full.lower().endswith(_NOT_FOR_PLAYERS) or os.path.exists(f"{full}-wal"):
            raise HTTPException(404)
        return response


async def _client_file(name: str, _: Request) -> Response:
    text = (resources.files(__package__) / name).read_text("utf-8")
    kind = "text/javascript" if name.endswith(".js") else "text/plain"
    return Response(text, headers={"access-control-allow-origin": "*"}, media_type=kind)


def _address_of(scope: Scope) -> object:
    """The key of a client's limits. For IPv6 it is the /64, which one machine can have whole."""
    host = (scope.get("client") or [""])[0]
    with contextlib.suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return address.ipv4_mapped or int(address) >> 64
    return host


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def options_of(game: Game) -> dict[str, Any]:
    return game._options | {"limits": game._limits}  # noqa: SLF001
