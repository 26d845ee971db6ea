"""Boltzmann wealth: people wander, and give a coin to someone they meet. Few end up with many.

    fsm-actors run examples/boltzmann.py --seed 1 --plot boltzmann.png

With turns, a coin arrives before the next person acts. With `--set turns=false` it arrives in the
next tick, so the metrics miss the coins that are in the mail.
"""

import attrs

from fsm_actors import ANY, Chart, Context, State, World
from fsm_actors.maps import Grid


@attrs.define
class Person:
    x: int
    y: int
    coins: int = 1


class Wander(State[Person]):
    def update(self, me: Context[Person], dt: float) -> None:
        me.move_to(cell := me.random.choice(me.cells()))
        if me.data.coins and (others := me.occupants(cell)):
            me.data.coins -= 1
            me.send(me.random.choice(others).id, "coin")


def pocket(me: Context[Person], _: str) -> None:
    me.data.coins += 1


person = Chart("person", Person, public=("x", "y"))
person.add_state("wandering", Wander)
person.add_transition(ANY, on="coin", do=pocket)


def setup(world: World, people: int = 100, size: int = 10, turns: bool = True) -> None:
    for x, y in world.random.choices(world.space.open_cells(), k=people):
        world.spawn(person, Person(x, y))


def world_options(size: int, turns: bool) -> dict[str, object]:
    return {"space": Grid(size, size), "turns": turns, "tick_rate": 1}


def world_metrics(world: World, people: int) -> dict[str, float]:
    purses = sorted(ref.data.coins for ref in world.actors())
    gaps = sum((2 * rank - people + 1) * coins for rank, coins in enumerate(purses))
    return {"gini": gaps / (people * sum(purses) or 1), "broke": purses.count(0)}


default_ticks = 100
