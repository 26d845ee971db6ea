"""The same game as a hand-written loop on the same uvicorn. It checks and stores nothing."""

import asyncio
import contextlib
import itertools
import json

from fsm_actors.server import Limits
from fsm_actors.server.serving import listen, run

TICK = 1 / 30
SHOWN = "x", "y", "seen"

rooms = {}
tasks = []
ids = itertools.count(1)


async def run_room(dots):
    loop, told = asyncio.get_running_loop(), {}
    began = loop.time()
    for tick in itertools.count(1):
        await asyncio.sleep(began + tick * TICK - loop.time())
        for dot in dots.values():
            dot["x"] = (dot["x"] + 151 * dot["dx"] * TICK) % 1000
            dot["y"] = (dot["y"] + 151 * dot["dy"] * TICK) % 1000
        if tick % 3:
            continue
        changed = {}
        for key, dot in dots.items():
            old = told.setdefault(key, {})
            if news := {name: dot[name] for name in SHOWN if dot[name] != old.get(name)}:
                changed[key] = news
                old.update(news)
        text = json.dumps({"tick": tick, "changed": changed}, separators=(",", ":"))
        for dot in list(dots.values()):
            with contextlib.suppress(OSError, RuntimeError):
                await dot["send"]({"type": "websocket.send", "text": text})


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        for _ in range(2):
            await send({"type": (await receive())["type"] + ".complete"})
        return
    await receive()
    await send({"type": "websocket.accept"})
    hello = json.loads((await receive())["text"])
    if (dots := rooms.get(hello["room"])) is None:
        dots = rooms[hello["room"]] = {}
        tasks.append(asyncio.create_task(run_room(dots)))
    key = str(next(ids))
    await send({"type": "websocket.send", "text": json.dumps({"me": key})})
    dot = dots[key] = {**hello["options"], "dx": 1, "dy": 1, "seen": 0, "send": send}
    while text := (await receive()).get("text"):
        order = json.loads(text)
        dot["dx"], dot["dy"], dot["seen"] = order["dx"], order["dy"], order["number"]
    del dots[key]


listener = listen("127.0.0.1", 0)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
run(app, listener, Limits())
