"""A world in a FastAPI lifespan, on uvicorn: doors that ask an asyncio service about a badge."""

import argparse
import asyncio
import contextlib
from collections.abc import AsyncIterator

import attrs
import uvicorn
from fastapi import FastAPI, HTTPException, Request

from fsm_actors import Chart, Context, TaskFailed
from fsm_actors.asyncio import ActorRef, World, call_asyncio, open_world
from fsm_actors.inspector import Inspector


@attrs.frozen
class Swipe:
    badge: str


@attrs.define
class Door:
    admitted: int = 0


async def check_badge(badge: str) -> str:
    await asyncio.sleep(0.05)  # where a real one would await its database
    return "granted" if badge.startswith("staff-") else "denied"


def start_check(me: Context[Door], swipe: Swipe) -> None:
    me.start_task(call_asyncio, check_badge, swipe.badge)
    me.reply("checking")


def admit(me: Context[Door], _: object) -> None:
    me.data.admitted += 1


door = Chart("door", Door)
door.add_state("locked")
door.add_state("checking", postpone=Swipe)
door.add_state("open")
door.add_transition("locked", on=Swipe, do=start_check, to="checking")
door.add_transition("checking", on="granted", do=admit, to="open")
door.add_transition("checking", on=("denied", TaskFailed), to="locked")
door.add_transition("checking", after=2, to="locked")  # Leaving the state cancels the check.
door.add_transition("open", on=Swipe, do=lambda me, _: me.reply("open"))
door.add_transition("open", after=3, to="locked")

worlds: dict[str, World] = {}
inspector = Inspector(worlds)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, World]]:
    async with open_world(tick_rate=20, on_error="stop") as worlds["building"]:
        for name in ("front", "back"):
            await worlds["building"].spawn(door, name=name)
        print(f"The inspector is at /inspector/?token={inspector.token}", flush=True)
        yield {"world": worlds["building"]}


app = FastAPI(lifespan=lifespan)
app.mount("/inspector", inspector)


def find_door(request: Request, name: str) -> ActorRef[Door]:
    world: World = request.state.world
    if name not in world:
        raise HTTPException(404, f"There is no door named {name!r}.")
    return world[name]


# Both are async, because FastAPI would run a plain function on another thread than the world's.
@app.get("/doors/{name}")
async def look(request: Request, name: str) -> dict[str, object]:
    ref = find_door(request, name)
    return {"state": ref.state, "admitted": ref.data.admitted}


@app.post("/doors/{name}/swipe")
async def swipe(request: Request, name: str, badge: str) -> dict[str, object]:
    return {"answer": await find_door(request, name).ask(Swipe(badge))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 is any free one")
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port)
