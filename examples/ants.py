"""Ants that carry food home, and leave a pheromone which leads others to it.

    fsm-actors run examples/ants.py --seed 1 --animation ants.gif

The pheromone is a layer that diffuses and decays, so a trail lasts only while it is used. With
`--set drop=0` there are no trails, and the colony takes much longer.
"""

import attrs
import numpy as np

from fsm_actors import Chart, Context, State, World
from fsm_actors.maps import Grid, Layer, Taken

PILES = ((0.85, 0.5), (0.2, 0.25), (0.15, 0.85))  # as shares of the map's size


@attrs.define
class Ant:
    x: int
    y: int
    nest: tuple[int, int]
    heading: tuple[int, int] = (0, 0)
    delivered: int = 0


class Search(State[Ant]):
    """Walks on ahead, or a little to one side, and prefers the cell with the most pheromone."""

    def update(self, me: Context[Ant], dt: float) -> None:
        ant, (dx, dy) = me.data, me.data.heading
        if me.layer("food") >= 1:
            return me.take("food", 1)
        cells = me.cells()
        ahead = [(x, y) for x, y in cells if (x - ant.x) * dx + (y - ant.y) * dy > 0] or cells
        appeal = [(1 + me.layer("pheromone", cell)) ** 3 for cell in ahead]
        [(x, y)] = me.random.choices(ahead, appeal)
        ant.heading = x - ant.x, y - ant.y
        me.move_to((x, y))


class Carry(State[Ant]):
    def update(self, me: Context[Ant], dt: float) -> None:
        me.add("pheromone", me.params["drop"] * dt)
        if step := me.step_towards(me.data.nest):
            me.data.heading = me.data.x - step[0], me.data.y - step[1]  # back along its trail


def deliver(me: Context[Ant]) -> None:
    me.data.delivered += 1


ant = Chart("ant", Ant, public=("x", "y"))
ant.add_state("searching", Search)
ant.add_state("carrying", Carry)
ant.add_transition("searching", on=Taken, when=lambda me, food: food.amount > 0, to="carrying")
ant.add_transition("carrying", when=lambda me: me.cell == me.data.nest, do=deliver, to="searching")


def setup(
    world: World,
    ants: int = 100,
    size: int = 61,
    drop: float = 30,  # pheromone, in a second
    diffusion: float = 0.05,
    evaporation: float = 0.04,
) -> None:
    nest = size // 2, size // 2
    for _ in range(ants):
        world.spawn(ant, Ant(*nest, nest))


def world_options(size: int, diffusion: float, evaporation: float) -> dict[str, object]:
    x, y = np.indices((size, size))
    food = sum(10 * (np.hypot(x - a * size, y - b * size) < 3) for a, b in PILES)
    layers = {"pheromone": Layer(0, diffuse=diffusion, decay=evaporation), "food": Layer(food)}
    return {"space": Grid(size, size, layers=layers), "tick_rate": 1}


def world_metrics(world: World) -> dict[str, int]:
    return {"delivered": sum(ref.data.delivered for ref in world.actors())}


default_ticks = 300
