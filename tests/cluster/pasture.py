"""Wolves, sheep and grass with no map, so that they can run on workers.

Many are born and die, and mail and replies cross every border. Each patch of grass is an actor.
"""

import attrs

from fsm_actors import ANY, Chart, Context, State, World

STEPS = [(1, 0), (-1, 0), (0, 1), (0, -1)]


@attrs.frozen
class Bite:
    pass


@attrs.frozen
class Meal:
    pass


@attrs.frozen
class Species:
    name: str
    eats: str
    fears: str | None
    gain: float  # energy from a meal
    fertility: float  # chance of young in a tick


@attrs.define
class Animal:
    x: int
    y: int
    energy: float
    species: Species


@attrs.define
class Patch:
    x: int
    y: int
    regrowth: int
    first_growth: int  # ticks until it is first grown


class Roam(State[Animal]):
    """Steps to a neighbouring cell: a sheep to one with no wolf, and either to one with food."""

    def update(self, me: Context[Animal], dt: float) -> None:
        animal, species = me.data, me.data.species
        steps = STEPS
        if species.fears and (threats := me.nearby(1, species.fears)):
            unsafe = [me.offset(threat) for threat in threats]
            steps = [step for step in STEPS if step not in unsafe] or [(0, 0)]
        meals = [
            view
            for view in me.nearby(1, species.eats)
            if view.state != "bare" and me.offset(view) in steps
        ]
        if meals:
            meal = me.random.choice(meals)
            me.send(meal.id, Bite())
            animal.x, animal.y = meal.x, meal.y
        else:
            dx, dy = me.random.choice(steps)
            animal.x, animal.y = animal.x + dx, animal.y + dy
        animal.energy -= 1
        if me.random.random() < species.fertility:
            animal.energy /= 2
            me.spawn(CHARTS[species.name], attrs.evolve(animal), tags=[species.name])


def feed(me: Context[Animal], _: Meal) -> None:
    me.data.energy += me.data.species.gain


wolf = Chart("wolf", Animal, public=("x", "y"))
wolf.add_state("roam", Roam)
wolf.add_state("dead", final=True)
wolf.add_transition(ANY, on=Meal, do=feed)
wolf.add_transition("roam", when=lambda me: me.data.energy < 0, to="dead", immediate=True)

sheep = wolf.copy("sheep")
sheep.add_transition("roam", on=Bite, do=lambda me, _: me.reply(Meal()), to="dead")

CHARTS = {"wolf": wolf, "sheep": sheep}

grass = Chart("grass", Patch, public=("x", "y"))
grass.add_state("bare")
grass.add_state("grown")
grass.add_transition(
    "bare",
    after=lambda me: me.data.regrowth if me.previous else me.data.first_growth,
    to="grown",
    immediate=True,  # so that with nothing to wait for it starts out grown
)
grass.add_transition("grown", on=Bite, do=lambda me, _: me.reply(Meal()), to="bare")


def setup(
    world: World,
    size: int = 40,
    wolves: int = 30,
    sheep: int = 200,
    regrowth: int = 10,
    wolf_gain: float = 14,
) -> None:
    rng = world.random
    for x in range(size):
        for y in range(size):
            first_growth = rng.choice([0, rng.randrange(regrowth)])
            world.spawn(grass, Patch(x, y, regrowth, first_growth), tags=["grass"])
    herds = {
        Species("sheep", "grass", "wolf", gain=4, fertility=0.04): sheep,
        Species("wolf", "sheep", None, gain=wolf_gain, fertility=0.05): wolves,
    }
    for species, count in herds.items():
        for _ in range(count):
            energy = rng.uniform(0, 2 * species.gain)
            animal = Animal(rng.randrange(size), rng.randrange(size), energy, species)
            world.spawn(CHARTS[species.name], animal, tags=[species.name])


def world_options(size: int) -> dict[str, object]:
    return {"tick_rate": 1, "wrap": (size, size)}


default_ticks = 500
