"""Serves the dungeon. Each level of each room is a world, kept in a store."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import dungeon
import trio
from heroes import INPUTS, PRIVATE, SIGHT, hero, journey
from keeper import keeper
from levels import FIRST, LEVELS
from names import clean_nick, hero_name, split

from fsm_actors import ActorRef, ActorStopped, World, WorldBusy, Worlds
from fsm_actors.cli import main
from fsm_actors.server import Game, Player, Refused

GONE = (
    "Your last hero is gone, as you were away for over a minute or she hit a bug too often. "
    "What she carried lies where she stood."
)


def world_options(name: str) -> dict[str, Any]:
    _, level = split(name)
    return dungeon.world_options(level) | {"params": {"level": level}}


def setup(world: World, name: str) -> None:
    dungeon.populate(world, split(name)[1])


async def join(world: World, player: Player) -> ActorRef[Any]:
    room, level = split(player.room)
    if level != FIRST:
        raise Refused(f"Heroes begin in {room}/{FIRST}.")
    nick = player.options.get("nick")
    data = dungeon.new_hero(clean_nick(nick if isinstance(nick, str) else ""))
    # A hero from a schema 1 store has no seat by which the Game could find her.
    places = [world]
    for other in LEVELS.keys() - {FIRST}:
        async with game.worlds.use(f"{room}/{other}") as place:
            places.append(place)
    for place in places:
        if player.id in place:
            place[player.id].send_nowait("claimed")
            return place[player.id]
    if player.options.get("had_hero"):
        data.tell(GONE)
    return world.spawn(hero, data, name=player.id, tags=["hero"])


def leave(world: World, player: Player, ref: ActorRef[Any]) -> None:
    ref.send_nowait("give_up")


async def work_the_stairs(worlds: Worlds, name: str) -> None:
    world, (room, level) = worlds[name], split(name)
    if "keeper" not in world:  # as in a schema 1 store
        world.spawn(keeper, name="keeper")
    while True:
        await world.wait_ticks(3)
        for ref in world.actors("hero"):
            # If the other level cannot take her just now, she is still waiting in the next round.
            with contextlib.suppress(ActorStopped, WorldBusy, trio.WouldBlock, OSError, ValueError):
                if trip := journey(ref.data, level):
                    await worlds.move(ref, to=f"{room}/{trip[0]}", fields=trip[1])


game: Game = Game(
    setup,
    charts=dungeon.CHARTS,
    auth=hero_name,
    join=join,
    leave=leave,
    seats=50,
    accepts=INPUTS,
    feed={"every": 3, "radius": SIGHT, "sight": True, "private": PRIVATE},
    background=work_the_stairs,
    world_options=world_options,
    store="dungeon.db",
    accept_divergence=True,  # or a schema 1 store that was killed would be refused
    static=Path(__file__).parent / "page",
)

if __name__ == "__main__":
    main(["serve", __file__, "--inspect", *sys.argv[1:]])
