"""Schelling's segregation: households move until enough of their neighbours are like them.

    fsm-actors run examples/schelling.py --seed 1 --plot schelling.png

A tick is a generation, and has two phases: all look around, and then the unhappy move. With
`--set turns=false` two may choose the same lot, and one of them stays where it is for now.
"""

import attrs

from fsm_actors import Chart, Context, World
from fsm_actors.maps import Grid


@attrs.define
class Household:
    x: int
    y: int
    colour: str
    alike: float = 0  # the share of its neighbours


def look_around(me: Context[Household]) -> None:
    me.data.alike = me.count(tag=me.data.colour, radius=1) / (me.count(radius=1) or 1)
    mood = "happy" if me.data.alike >= me.params["wants"] else "unhappy"
    if mood != me.state:
        me.change_state(mood)


def move_out(me: Context[Household]) -> None:
    lot, size = me.cell, me.params["size"]
    while lot == me.cell or me.occupants(lot):
        lot = me.random.randrange(size), me.random.randrange(size)
    me.move_to(lot)


household = Chart("household", Household, public=("x", "y", "colour"))
household.add_state("happy")
household.add_state("unhappy")
household.add_transition(["happy", "unhappy"], phase="look", do=look_around)
household.add_transition("unhappy", phase="move", do=move_out)


def setup(
    world: World, size: int = 40, density: float = 0.85, wants: float = 0.4, turns: bool = True
) -> None:
    lots = [lot for lot in world.space.open_cells() if world.random.random() < density]
    for x, y in lots[: size * size - 1]:  # One stays empty, to move to.
        colour = world.random.choice(["blue", "red"])
        world.spawn(household, Household(x, y, colour), tags=[colour])


def world_options(size: int, turns: bool) -> dict[str, object]:
    town = Grid(size, size, capacity=1)
    return {"space": town, "phases": ("look", "move"), "turns": turns, "tick_rate": 1}


def world_metrics(world: World) -> dict[str, float | None]:
    shares = [ref.data.alike for ref in world.actors()]
    # At tick 0 nobody has looked around yet.
    return {"alike": sum(shares) / len(shares) if shares and world.tick else None}


default_ticks = 30
