"""A scenario with a parameter of each type, and a way to fail at each stage of a run."""

import enum
import sys
from typing import Literal

import attrs

from fsm_actors import Chart, State


class Soil(enum.Enum):
    SAND = 1
    CLAY = 2


@attrs.define
class Plant:
    x: float
    y: float
    label: str
    height: float = 0


class Grow(State):
    def update(self, me, dt):
        me.data.height += me.random.random() * me.params["rain"] * me.params["soil"].value
        if me.params["fails"] == "hook" and me.data.height > 3:
            raise RuntimeError("It has wilted.")


plant = Chart("plant", Plant, public=("x", "y"))
plant.add_state("young", Grow)
plant.add_state("tall", Grow)
plant.add_transition("young", when=lambda me: me.data.height > 5, to="tall")


def setup(
    world,
    plants=4,
    rain: float = 0.5,
    red: bool = True,
    soil: Soil = Soil.SAND,
    fails: Literal["never", "options", "setup", "exit", "hook", "metric"] = "never",
    label="bed",
    measure=sum,
):
    if fails == "setup":
        raise ValueError("Nothing grows here.")
    if fails == "exit":
        sys.exit("The gardener has left.")
    for number in range(plants):
        tags = ["red" if red and number % 2 else "plain"]
        world.spawn(plant, Plant(number, number, label), name=f"p{number}", tags=tags)


def world_options(fails):
    return {"tick_rate": -1 if fails == "options" else 10}


def world_metrics(world, fails, measure):
    if fails == "metric" and world.tick > 4:
        raise RuntimeError("The ruler has snapped.")
    height = measure(ref.data.height for ref in world.actors())
    return {"height": height, "odd": float("nan"), "word": "tall"}


metrics_every = 2
default_ticks = 25
