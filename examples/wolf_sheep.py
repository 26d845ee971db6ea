"""Wolves eat sheep, and sheep eat grass, on a torus.

    fsm-actors run examples/wolf_sheep.py --seed 1 --plot wolf_sheep.png

A tick is a generation, in four phases: sheep graze, and breed or starve; then wolves hunt,
and do the same. With `--set turns=false` several animals may go for one meal, and only one gets it.
"""

import attrs
import numpy as np

from fsm_actors import Chart, Context, World
from fsm_actors.maps import Grid, Layer, Taken

PHASES = ("graze", "lamb", "hunt", "whelp")
SHEEP_GAIN = 4  # energy from a meal
FERTILITY = {"sheep": 0.04, "wolf": 0.05}  # the chance of young in a generation


@attrs.define
class Animal:
    x: int
    y: int
    species: str
    energy: float


def graze(me: Context[Animal]) -> None:
    safe = [cell for cell in me.cells() if not me.occupants(cell, "wolf")] or [me.cell]
    grown = [cell for cell in safe if me.layer("grass", cell) > me.params["regrowth"]]
    me.move_to(cell := me.random.choice(grown or safe))
    if grown:
        me.take("grass", at=cell)


def hunt(me: Context[Animal]) -> None:
    if flocks := [flock for cell in me.cells() if (flock := me.occupants(cell, "sheep"))]:
        me.move_to(prey := me.random.choice(me.random.choice(flocks)))
        me.send(prey.id, "bite")
    else:
        me.move_to(me.random.choice(me.cells()))


def eat_grass(me: Context[Animal], grass: Taken) -> None:
    me.data.energy += SHEEP_GAIN if grass.amount else 0


def eat_meat(me: Context[Animal], _: str) -> None:
    me.data.energy += me.params["wolf_gain"]


def grow_older(me: Context[Animal]) -> None:
    animal = me.data
    animal.energy -= 1
    if animal.energy < 0:
        me.change_state("dead")
    elif me.random.random() < FERTILITY[animal.species]:
        animal.energy /= 2
        me.spawn(CHARTS[animal.species], attrs.evolve(animal), tags=[animal.species])


sheep = Chart("sheep", Animal, public=("x", "y"))
sheep.add_state("alive")
sheep.add_state("dead", final=True)
wolf = sheep.copy("wolf")
CHARTS = {"sheep": sheep, "wolf": wolf}

sheep.add_transition("alive", phase="graze", do=graze)
sheep.add_transition("alive", on=Taken, do=eat_grass)
sheep.add_transition("alive", phase="lamb", do=grow_older)
sheep.add_transition("alive", on="bite", do=lambda me, _: me.reply("meat"), to="dead")

wolf.add_transition("alive", phase="hunt", do=hunt)
wolf.add_transition("alive", on="meat", do=eat_meat)
wolf.add_transition("alive", phase="whelp", do=grow_older)


def setup(
    world: World,
    size: int = 40,
    wolves: int = 30,
    sheep: int = 200,
    regrowth: int = 10,  # the generations for which a grazed cell stays bare
    wolf_gain: float = 8,
    turns: bool = True,
) -> None:
    for species, count, gain in ("sheep", sheep, SHEEP_GAIN), ("wolf", wolves, wolf_gain):
        for x, y in world.random.choices(world.space.open_cells(), k=count):
            animal = Animal(x, y, species, energy=world.random.uniform(0, 2 * gain))
            world.spawn(CHARTS[species], animal, tags=[species])


def world_options(size: int, regrowth: int, turns: bool, seed: int) -> dict[str, object]:
    """The layer is the age of the grass. Half of it starts out grown, and the rest at any age."""
    rng, grown = np.random.default_rng(abs(seed)), regrowth + 1
    ages = grown - rng.integers(2, size=(size, size)) * rng.integers(regrowth, size=(size, size))
    grass = Layer(ages, lambda ages, dt: np.minimum(ages + dt, grown))
    grid = Grid(size, size, wrap=True, diagonal=False, layers={"grass": grass})
    return {"space": grid, "phases": PHASES, "turns": turns, "tick_rate": 1}


def world_metrics(world: World, regrowth: int) -> dict[str, int]:
    return {"grass": int((world.layer("grass") > regrowth).sum())}


default_ticks = 500
