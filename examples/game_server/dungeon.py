"""One level of the dungeon, as a scenario.

fsm-actors run examples/game_server/dungeon.py --set level=lair --inspect
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from bots import Bot, bot
from heroes import Hero, hero
from levels import FIRST, LEVELS, places
from monsters import Den, den, guardian, prowler
from trade import Loot, loot

from fsm_actors import Chart, Restart, World

CHARTS: list[Chart[Any]] = [hero, loot, den, prowler, guardian, bot]
ITEMS = ("sword", "shield", "potion", "gem", "crown")
TICK_RATE = 30


def world_options(level: str) -> dict[str, Any]:
    return {"space": LEVELS[level].grid, "tick_rate": TICK_RATE, "on_error": Restart()}


def inhabitants(level: str) -> Iterator[tuple[Chart[Any], object, list[str]]]:
    """The chart, data and tags of each actor with which a level begins."""
    for cell, kind in places(LEVELS[level], "monster").items():
        yield den, Den(kind, cell), []
    for cell, item in places(LEVELS[level], "loot").items():
        yield loot, Loot(*cell, item), ["loot"]


def setup(world: World, level: str = FIRST, heroes: int = 2, bots: bool = True) -> None:
    """The heroes are named hero1, hero2 and so on. Without bots, they wait for your events."""
    for chart, data, tags in inhabitants(level):
        world.spawn(chart, data, tags=tags)
    for name in (f"hero{number + 1}" for number in range(heroes)):
        world.spawn(hero, new_hero(name, level), name=name, tags=["hero"])
        if bots:
            world.spawn(bot, Bot(name))


def new_hero(nick: str, level: str = FIRST) -> Hero:
    """Her bag must be empty, because each restart would give her its contents again."""
    x, y = next(iter(places(LEVELS[level], "entrance")))
    return Hero(nick=nick, x=x, y=y)


def items(*worlds: World) -> Counter[str] | None:
    """All that is in bags and on floors, or None while something may be changing hands.

    Only potions are ever made or used up.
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
