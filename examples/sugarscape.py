"""Sugarscape with sugar and spice, and no trade: ants need both, and starve without either.

    fsm-actors run examples/sugarscape.py --seed 1 --plot sugarscape.png

With turns, an ant sees where those before it went. With `--set turns=false` several may choose one
cell, and only one of them gets each crop there.
"""

import math

import attrs
import numpy as np
from numpy.typing import NDArray

from fsm_actors import ANY, Chart, Context, State, World
from fsm_actors.maps import Grid, Layer, Taken

GOODS = ("sugar", "spice")


@attrs.define
class Ant:
    x: int
    y: int
    vision: int
    needs: dict[str, int]  # of each good, in a tick
    stock: dict[str, float]


class Forage(State[Ant]):
    """Goes to the free cell in sight that leaves it best off, and of those to the nearest."""

    def update(self, me: Context[Ant], dt: float) -> None:
        ant, here = me.data, me.cell

        def appeal(cell: tuple[int, int]) -> tuple[float, float]:
            sugar = ant.stock["sugar"] + me.layer("sugar", cell)
            spice = ant.stock["spice"] + me.layer("spice", cell)
            return sugar ** ant.needs["sugar"] * spice ** ant.needs["spice"], -math.dist(here, cell)

        taken = {(other.x, other.y) for other in me.neighbors(ant.vision)}
        free = [cell for cell in me.cells(ant.vision) if cell not in taken]
        me.random.shuffle(free)
        me.move_to(best := max(free, key=appeal, default=here))
        for good in GOODS:
            me.take(good, at=best)


def eat(me: Context[Ant], crop: Taken) -> None:
    me.data.stock[crop.layer] += crop.amount - me.data.needs[crop.layer]


ant = Chart("ant", Ant, public=("x", "y"))
ant.add_state("foraging", Forage)
ant.add_state("starved", final=True)
ant.add_transition(ANY, on=Taken, do=eat)
ant.add_transition(
    ANY, when=lambda me: min(me.data.stock.values()) <= 0, to="starved", immediate=True
)


def setup(world: World, ants: int = 200, size: int = 50, turns: bool = True) -> None:
    rng = world.random
    for x, y in rng.choices(world.space.open_cells(), k=ants):
        needs = {good: rng.randint(1, 5) for good in GOODS}
        stock = {good: float(rng.randint(25, 50)) for good in GOODS}
        world.spawn(ant, Ant(x, y, rng.randint(1, 5), needs, stock))


def hills(size: int) -> NDArray[np.float64]:
    """The most sugar that each cell can hold: two hills on a diagonal, in terraces from 4 to 0."""
    x, y = (np.indices((size, size)) + 0.5) / size
    to_a_top = np.minimum(np.hypot(x - 0.3, y - 0.3), np.hypot(x - 0.7, y - 0.7))
    return np.asarray(np.ceil(4 - 8 * to_a_top).clip(0))


def regrowing(most: NDArray[np.float64]) -> Layer:
    return Layer(most, lambda values, dt: np.minimum(values + dt, most))


def world_options(size: int, turns: bool) -> dict[str, object]:
    layers = {"sugar": regrowing(hills(size)), "spice": regrowing(np.fliplr(hills(size)))}
    grid = Grid(size, size, diagonal=False, layers=layers)
    return {"space": grid, "turns": turns, "tick_rate": 1}


def world_metrics(world: World) -> dict[str, float]:
    ants = [ref.data for ref in world.actors()]
    return {
        "vision": sum(ant.vision for ant in ants) / (len(ants) or 1),
        "needs": sum(sum(ant.needs.values()) for ant in ants) / (len(ants) or 1),
    }


default_ticks = 100
