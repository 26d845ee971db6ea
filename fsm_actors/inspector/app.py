"""The inspector as an ASGI app. The page polls for frames, so none is made unless it is open."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import functools
import hashlib
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib import resources
from typing import Any, TypeAlias

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from .. import asyncio as door
from ..errors import ActorStopped, WorldClosed
from ..values.files import to_json
from ..world.asyncio import call_trio
from ..world.world import World, driver_of
from . import probe
from .access import Gate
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
_SCRIPTS = "common ground map graphs history chart actor timeline playground main"


class Inspector:
    """An ASGI app that shows worlds in a browser.

    Mount it in a server that runs on the worlds' thread, on Trio or asyncio, and open the mount's
    path with `/?token=` and `inspector.token`.

    `worlds` is a world, or a mapping of names to worlds that may change, such as a `Worlds`.
    `token` is random unless given. The app answers only to loopback names and to those in `hosts`,
    which must include a proxy's public name. `read_only=False` lets the page pause, step, send
    events and edit data.

    Raises `TypeError` if `worlds` is anything else, and `ValueError` for a token of fewer than 16
    characters.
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
                Route("/wait", _explained(self._wait)),
                Route("/command", _explained(self._command), methods=["POST"]),
            ]
        )

    @property
    def token(self) -> str:
        """The secret that every request must carry, as `?token=` or in `X-Inspector-Token`."""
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
        if (subject := self._subject(name, query.get("key"))) is not None:
            try:
                frame |= await subject.frame(query)
            except ValueError as error:
                raise HTTPException(400, str(error)) from None
            if self._read_only:
                frame["commands"] = []
        return _as_json(frame)

    async def _wait(self, request: Request) -> Response:
        """A long poll that keeps a hidden tab attached, since browsers slow its timers."""
        query = request.query_params
        if (subject := self._subject(query.get("world", ""), query.get("key"))) is None:
            raise HTTPException(404, "No world is open.")
        subject.attend(query.get("page", ""))
        await (trio.sleep if trio.lowlevel.in_trio_task() else asyncio.sleep)(probe.PATIENCE / 5)
        return _as_json(subject.news())

    async def _command(self, request: Request) -> Response:
        if self._read_only:
            raise HTTPException(403, "This inspector is read-only. Pass read_only=False.")
        order = await _read_order(request)
        name = order.get("world", next(iter(self._worlds), ""))
        if not isinstance(name, str) or (subject := self._subject(name, None)) is None:
            raise HTTPException(404, f"No world named {name!r} is open.")
        if order.get("command") not in subject.commands:
            raise HTTPException(400, f"The commands here are: {', '.join(subject.commands)}.")
        try:
            if trio.lowlevel.in_trio_task():
                outcome = await subject.obey(order)
            else:
                outcome = await call_trio(subject.obey, order)
        except (ValueError, TypeError, ActorStopped, trio.WouldBlock) as error:
            raise HTTPException(400, str(error)) from None
        logger.info("The inspector's command %r was carried out in %r.", order["command"], name)
        return PlainTextResponse(outcome, 200 if outcome else 204, _HEADERS)

    def _subject(self, name: str, key: str | None) -> Subject | None:
        """The subject for the world called `name`, or None if there is no such world.

        A page that passes the `key` of a crashed world keeps that world, even if its name now
        belongs to another.
        """
        crashed = next((s for s in self._subjects.values() if s.key == key and s.crash), None)
        for gone in self._subjects.keys() - set(self._worlds.values()):
            subject = self._subjects[gone]
            if subject is not crashed and not (subject.crash and subject.is_watched):
                self._subjects.pop(gone).detach()
        if crashed is not None or (world := self._worlds.get(name)) is None:
            return crashed
        if world not in self._subjects:
            self._subjects[world] = Subject(World(driver_of(world)))
        return self._subjects[world]


def _as_json(content: dict[str, Any]) -> Response:
    return Response(to_json(content), headers=_HEADERS, media_type="application/json")


def subjects_of(inspector: Inspector) -> dict[AnyWorld, Subject]:
    return inspector._subjects  # noqa: SLF001


def _explained(endpoint: Endpoint) -> Endpoint:
    """Turns an endpoint's errors into responses. Starlette would pass them to the outer app."""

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


@functools.cache
def document() -> tuple[str, str]:
    """The page, and a content security policy that lets nothing else load or run."""
    style, script = _read("style.css"), "\n".join(_read(f"{name}.js") for name in _SCRIPTS.split())
    page = _read("index.html").replace("<style></style>", f"<style>{style}</style>")
    page = page.replace("<script></script>", f"<script>{script}</script>")
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return page, policy


def _read(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
