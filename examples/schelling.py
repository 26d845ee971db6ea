"""Schelling's segregation: households move until enough of their neighbours are like them.

    fsm-actors run examples/schelling.py --seed 1 --plot schelling.png

A generation is a second, and has two ticks: all look around, and then the unhappy move. With
`--set turns=false` two may choose the same lot, and one of them stays where it is for now.
"""

import attrs

from fsm_actors import Chart, Context, State, World
from fsm_actors.maps import Grid


@attrs.define
class Household:
    x: int
    y: int
    colour: str
    alike: float = 0  # the share of its neighbours


class LookAround(State[Household]):
    def update(self, me: Context[Household], dt: float) -> None:
        if me.now % 1 == 0.5:
            colours = [other.colour for other in me.neighbors()]
            me.data.alike = colours.count(me.data.colour) / (len(colours) or 1)


def move_out(me: Context[Household]) -> None:
    lot, size = me.cell, me.params["size"]
    while lot == me.cell or me.occupants(lot):
        lot = me.random.randrange(size), me.random.randrange(size)
    me.move_to(lot)


household = Chart("household", Household, public=("x", "y", "colour"))
household.add_state("housed", LookAround)
household.add_state("happy", parent="housed")
household.add_state("unhappy", parent="housed")
household.add_transition("happy", when=lambda me: me.data.alike < me.params["wants"], to="unhappy")
household.add_transition("unhappy", when=lambda me: me.data.alike >= me.params["wants"], to="happy")
household.add_transition("unhappy", when=lambda me: me.now % 1 == 0, do=move_out)


def setup(
    world: World, size: int = 40, density: float = 0.85, wants: float = 0.4, turns: bool = True
) -> None:
    lots = [lot for lot in world.space.open_cells() if world.random.random() < density]
    for x, y in lots[: size * size - 1]:  # One stays empty, to move to.
        colour = world.random.choice(["blue", "red"])
        world.spawn(household, Household(x, y, colour), tags=[colour])


def world_options(size: int, turns: bool) -> dict[str, object]:
    return {"space": Grid(size, size, capacity=1), "turns": turns, "tick_rate": 2}


def world_metrics(world: World) -> dict[str, float | None]:
    shares = [ref.data.alike for ref in world.actors()]
    # At tick 0 nobody has looked around yet.
    return {"alike": sum(shares) / len(shares) if shares and world.tick else None}


metrics_every = 2
default_ticks = 60
