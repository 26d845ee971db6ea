"""The inspector as an ASGI app. The page asks for each frame, so none is made for nobody."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeAlias

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from .. import asyncio as door
from ..asyncio.bridge import call_trio
from ..asyncio.handles import trio_world_of
from ..errors import ActorStopped, WorldClosed
from ..storage.files import to_json
from ..world.world import World
from .access import Gate
from .document import document
from .subject import Subject

logger = logging.getLogger("fsm_actors")

AnyWorld: TypeAlias = World | door.World
Endpoint: TypeAlias = Callable[[Request], Awaitable[Response]]

_LARGEST_ORDER = 64 * 1024
_HEADERS = {
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class Inspector:
    """An ASGI app to mount in a server that runs on the worlds' thread, on Trio or asyncio.

    `worlds` is a world, or a mapping of them by name that may change, such as a `Worlds`. Open
    the mount's path with `/?token=` and `inspector.token`, which is random unless given. It
    answers only to loopback names and those in `hosts`, where a proxy's public name belongs too.
    `read_only=False` lets the page pause, step and send events.
    """

    def __init__(
        self,
        worlds: AnyWorld | Mapping[str, AnyWorld],
        *,
        token: str | None = None,
        read_only: bool = True,
        hosts: Iterable[str] = (),
    ) -> None:
        if not isinstance(worlds, World | door.World | Mapping):
            raise TypeError(f"worlds is {worlds!r}. Pass a world, or a mapping of names to worlds.")
        self._worlds = worlds if isinstance(worlds, Mapping) else {"world": worlds}
        self._gate = Gate(token, hosts)
        self._read_only = read_only
        self._subjects: dict[AnyWorld, Subject] = {}
        self._router = Router(
            [
                Route("/", self._page),
                Route("/frame", _explained(self._frame)),
                Route("/command", _explained(self._command), methods=["POST"]),
            ]
        )

    @property
    def token(self) -> str:
        """What every request must carry."""
        return self._gate.token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (objection := self._gate.objection(Request(scope))):
            await PlainTextResponse(objection, 403, _HEADERS)(scope, receive, send)
        else:
            await self._router(scope, receive, send)

    async def _page(self, request: Request) -> Response:
        page, policy = document()
        return HTMLResponse(page, headers=_HEADERS | {"content-security-policy": policy})

    async def _frame(self, request: Request) -> Response:
        query = request.query_params
        name = query.get("world", next(iter(self._worlds), ""))
        frame: dict[str, Any] = {"worlds": list(self._worlds), "world": name}
        if name in self._worlds:
            subject = await self._subject(name)
            try:
                frame |= subject.frame(query)
            except ValueError as error:
                raise HTTPException(400, str(error)) from None
            if self._read_only:
                frame["commands"] = []
        return Response(to_json(frame), headers=_HEADERS, media_type="application/json")

    async def _command(self, request: Request) -> Response:
        if self._read_only:
            raise HTTPException(403, "This inspector is read-only. Pass read_only=False.")
        order = await _read_order(request)
        name = order.get("world", next(iter(self._worlds), ""))
        if not isinstance(name, str) or name not in self._worlds:
            raise HTTPException(404, f"No world named {name!r} is open.")
        subject = await self._subject(name)
        if order.get("command") not in subject.commands:
            raise HTTPException(400, f"The commands here are: {', '.join(subject.commands)}.")
        try:
            if trio.lowlevel.in_trio_task():
                await subject.obey(order)
            else:
                await call_trio(subject.obey, order)
        except (ValueError, TypeError, ActorStopped, trio.WouldBlock) as error:
            raise HTTPException(400, str(error)) from None
        logger.info("The inspector's command %r was carried out in %r.", order["command"], name)
        return Response(status_code=204, headers=_HEADERS)

    async def _subject(self, name: str) -> Subject:
        current = set(self._worlds.values())
        for gone in self._subjects.keys() - current:
            self._subjects.pop(gone).detach()
        world = self._worlds[name]
        if world not in self._subjects:
            self._subjects[world] = Subject(
                world if isinstance(world, World) else trio_world_of(world)
            )
        subject = self._subjects[world]
        await subject.ready()
        return subject


def subjects_of(inspector: Inspector) -> dict[AnyWorld, Subject]:
    return inspector._subjects  # noqa: SLF001


def _explained(endpoint: Endpoint) -> Endpoint:
    """Answers its own errors, which Starlette would hand to the app that it is mounted in."""

    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except HTTPException as error:
            status, problem = error.status_code, error.detail
        except WorldClosed:
            status, problem = 404, "The world has closed."
        except ClientDisconnect:
            status, problem = 400, "The command was cut off."
        return PlainTextResponse(problem, status, _HEADERS)

    return answer


async def _read_order(request: Request) -> dict[str, Any]:
    body = b""
    async with contextlib.aclosing(request.stream()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > _LARGEST_ORDER:
                raise HTTPException(413, "The command is too large.")
    try:
        order = json.loads(body)
    except (ValueError, RecursionError):
        order = None
    if not isinstance(order, dict):
        raise HTTPException(400, "A command is a JSON object.")
    return order
