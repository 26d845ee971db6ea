"""Conway's Game of Life, on a torus. One tick is one generation.

    fsm-actors run examples/life.py --seed 1 --animation life.gif

All cells change at once, by what they saw as the generation began. That is just what a tick does,
so there is no `turns` here: with turns it would be another automaton.
"""

import attrs

from fsm_actors import Chart, World
from fsm_actors.maps import Grid


@attrs.define
class Cell:
    x: int
    y: int


cell = Chart("cell", Cell, public=("x", "y"))
cell.add_state("dead")
cell.add_state("alive")
cell.add_transition("dead", when=lambda me: me.count("alive", radius=1) == 3, to="alive")
cell.add_transition("alive", when=lambda me: me.count("alive", radius=1) not in (2, 3), to="dead")


def setup(world: World, size: int = 50, density: float = 0.2) -> None:
    for x, y in world.space.open_cells():
        world.spawn(cell, Cell(x, y), state="alive" if world.random.random() < density else "dead")


def world_options(size: int) -> dict[str, object]:
    return {"space": Grid(size, size, wrap=True), "tick_rate": 1}


default_ticks = 100
