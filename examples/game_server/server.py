"""A multiplayer game with a world for each room. A signal to end saves the rooms first."""

import argparse
import gc
import logging
import signal
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import attrs
import trio
from hosting import serve
from players import Players
from rules import CHARTS, setup
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from fsm_actors import Restart, Worlds, open_worlds
from fsm_actors.inspector import Inspector

ENDINGS = [signal.SIGTERM, signal.SIGINT]
# Windows has no SIGHUP, and under `nohup` it is to be ignored.
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
    ENDINGS.append(signal.SIGHUP)


def open_rooms(saves: Path) -> AbstractAsyncContextManager[Worlds]:
    return open_worlds(
        setup,
        saves=saves,
        charts=CHARTS,
        limit=32,
        tick_rate=30,
        max_lag=1,
        actors_per_task=1000,
        on_error=Restart(),
    )


def make_app(rooms: Worlds, inspector: Inspector) -> Starlette:
    players = Players(rooms)

    async def statistics(request: Request) -> JSONResponse:
        by_room = {name: attrs.asdict(world.statistics()) for name, world in rooms.items()}
        return JSONResponse({"players": len(players.seats), "rooms": by_room})

    return Starlette(
        routes=[
            WebSocketRoute("/play/{room}", players.serve),
            Route("/statistics", statistics),
            Mount("/inspector", inspector),
            Mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True)),
        ]
    )


async def main(host: str, port: int, saves: Path) -> None:
    with trio.open_signal_receiver(*ENDINGS) as signals:
        async with open_rooms(saves) as rooms, trio.open_nursery() as nursery:
            inspector = Inspector(rooms)
            listeners = await trio.open_tcp_listeners(port, host=host)
            nursery.start_soon(serve, make_app(rooms, inspector), listeners, name="web server")
            address = f"http://{host}:{listeners[0].socket.getsockname()[1]}"
            print(f"Play at {address}/")
            print(f"Inspect at {address}/inspector/?token={inspector.token}", flush=True)
            await anext(signals)
            nursery.cancel_scope.cancel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 is any free one")
    parser.add_argument("--saves", type=Path, default=Path("rooms"), help="the folder of saves")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    gc.set_threshold(20_000)  # Nearly all that a message allocates is freed without it.
    try:
        trio.run(main, arguments.host, arguments.port, arguments.saves)
    except* OSError as errors:
        raise SystemExit(f"Error: {errors.exceptions[0]}") from None
