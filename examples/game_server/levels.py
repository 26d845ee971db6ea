"""The levels, as drawn in Tiled. An object's class says what it is, and its name which one."""

from pathlib import Path
from typing import Any

from fsm_actors import Context
from fsm_actors.maps import Level, load_map

FOLDER = Path(__file__).parent / "maps"
LEVELS = {
    name: load_map(FOLDER / f"{name}.tmx", walls="Walls", capacity={"monster": 1})
    for name in ("cellar", "lair")
}
FIRST = "cellar"
EVERYWHERE = 1000  # a radius that covers any level


def level_of(me: Context[Any]) -> Level:
    return LEVELS[me.params["level"]]


def places(level: Level, kind: str) -> dict[tuple[int, int], str]:
    """The names of the objects of that class, by cell."""
    return {thing.cell: thing.name for thing in level.objects if thing.type == kind}


def entrance(level: Level) -> tuple[int, int]:
    return next(iter(places(level, "entrance")))


def landing(level: str, coming_from: str) -> tuple[int, int]:
    """Where the stairs from another level come out."""
    return next(at for at, name in places(LEVELS[level], "landing").items() if name == coming_from)
