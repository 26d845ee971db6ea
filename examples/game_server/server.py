"""Serves the dungeon. Each level of each room is a world, kept in a store."""

import argparse
import contextlib
import gc
import logging
import signal
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import attrs
import dungeon
import uvicorn
from players import Players
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.staticfiles import StaticFiles

from fsm_actors.asyncio import World, Worlds, open_worlds
from fsm_actors.inspector import Inspector


def level_in(name: str) -> str:
    """A world is named for its room and level, as in "lobby/cellar"."""
    return name.partition("/")[2]


async def setup(world: World, name: str) -> None:
    for chart, data, tags in dungeon.inhabitants(level_in(name)):
        await world.spawn(chart, data, tags=tags)


def world_options(name: str) -> dict[str, Any]:
    return dungeon.world_options(level_in(name)) | {"params": {"level": level_in(name)}}


def open_rooms(store: str | None, address: str) -> contextlib.AbstractAsyncContextManager[Worlds]:
    return open_worlds(
        setup,
        store=store,
        address=address,
        charts=dungeon.CHARTS,
        world_options=world_options,
        limit=64,
        max_lag=1,
        actors_per_task=1000,
    )


def make_app(store: str | None, address: str) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with open_rooms(store, address) as worlds:
            players, inspector = Players(worlds), Inspector(worlds)

            async def statistics(_: object) -> JSONResponse:
                by_name = {name: attrs.asdict(world.statistics()) for name, world in worlds.items()}
                return JSONResponse({"players": len(players.seats), "worlds": by_name})

            app.router.add_websocket_route("/play/{room}", players.serve)
            app.add_route("/statistics", statistics)
            app.mount("/inspector", inspector)
            app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
            print(f"Play at {address}/")
            print(f"Inspect at {address}/inspector/?token={inspector.token}", flush=True)
            yield

    return Starlette(lifespan=lifespan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 is any free one")
    parser.add_argument("--store", default="dungeon.db", help="an SQLite file, or postgresql://...")
    parser.add_argument("--no-store", dest="store", action="store_const", const=None)
    parser.add_argument("--address", help="at which players reach this server, if not host:port")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    gc.set_threshold(20_000)  # Nearly all that a message allocates is freed without it.
    gc.freeze()  # or each collection would walk through all that is imported

    try:
        listener = socket.create_server((options.host, options.port))
    except (OSError, OverflowError) as error:
        raise SystemExit(f"Error: {error}") from None
    # Connections inherit these. A small buffer shows early that a client has fallen behind.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32 * 1024)
    address = options.address or f"http://{options.host}:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        make_app(options.store, address.rstrip("/")),
        lifespan="on",
        log_level="warning",
        timeout_graceful_shutdown=2,
        ws_max_size=1024,
        ws_ping_interval=5,
        ws_ping_timeout=10,
        ws_per_message_deflate=False,
    )
    # Uvicorn closes the rooms on Ctrl-C and SIGTERM. Under `nohup`, SIGHUP is to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    server = uvicorn.Server(config)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
    raise SystemExit(not server.started)


if __name__ == "__main__":
    main()
