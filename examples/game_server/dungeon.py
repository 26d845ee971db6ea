"""One level of the dungeon, as a scenario.

fsm-actors run examples/game_server/dungeon.py --set level=lair --inspect
"""

from collections import Counter
from typing import Any

from bots import Bot, bot
from heroes import Hero, hero
from keeper import keeper
from levels import FIRST, LEVELS, entrance, places
from monsters import Den, den, guardian, prowler
from trade import Loot, loot

from fsm_actors import Chart, Restart, World

CHARTS: list[Chart[Any]] = [hero, loot, den, prowler, guardian, keeper, bot]
TICK_RATE = 30


def world_options(level: str) -> dict[str, Any]:
    policy = Restart(keep_data=True)
    return {"space": LEVELS[level].grid, "tick_rate": TICK_RATE, "on_error": policy}


def populate(world: World, level: str) -> None:
    world.spawn(keeper, name="keeper")
    for cell, kind in places(LEVELS[level], "monster").items():
        world.spawn(den, Den(kind, cell))
    for cell, item in places(LEVELS[level], "loot").items():
        world.spawn(loot, Loot(*cell, item, is_prize=item == "crown"), tags=["loot"])


def setup(world: World, level: str = FIRST, heroes: int = 2, bots: bool = True) -> None:
    """The heroes are named hero1, hero2 and so on. Without bots, they wait for your events."""
    populate(world, level)
    for name in (f"hero{number + 1}" for number in range(heroes)):
        world.spawn(hero, new_hero(name, level), name=name, tags=["hero"])
        if bots:
            world.spawn(bot, Bot(name))


def new_hero(nick: str, level: str = FIRST) -> Hero:
    x, y = entrance(LEVELS[level])
    return Hero(nick=nick, x=x, y=y)


def items(*worlds: World) -> Counter[str] | None:
    """All that is in bags and on floors, or None while something may be changing hands.

    Only potions are ever used up. Monsters drop more, and a keeper counts all else that is made.
    """
    floor = [ref for world in worlds for ref in world.actors("loot")]
    if any(ref.state != "lying" for ref in floor):
        return None
    bags = [item for world in worlds for ref in world.actors("hero") for item in ref.data.bag]
    return Counter(bags + [ref.data.item for ref in floor])


def world_metrics(world: World) -> dict[str, int]:
    return {"carried": sum(len(ref.data.bag) for ref in world.actors("hero"))}


metrics_every = TICK_RATE
default_ticks = 120 * TICK_RATE
