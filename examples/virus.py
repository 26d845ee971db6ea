"""A virus on a random network of computers. It needs networkx.

    fsm-actors run examples/virus.py --seed 1 --plot virus.png

With turns, a computer that is infected before its turn passes the virus on in the same tick. With
`--set turns=false` the virus crosses one link a tick, and the run can be split over `--workers`.
"""

import attrs
import networkx as nx

from fsm_actors import Chart, Context, State, World
from fsm_actors.maps import Network


@attrs.define
class Computer:
    node: int


class Infected(State[Computer]):
    def update(self, me: Context[Computer], dt: float) -> None:
        for other in me.neighbors():
            if other.state == "susceptible" and me.random.random() < me.params["spread"]:
                me.send(other.id, "virus")


computer = Chart("computer", Computer, public=("node",))
computer.add_state("susceptible")
computer.add_state("infected", Infected)
computer.add_state("resistant")
computer.add_transition("susceptible", on="virus", to="infected")
computer.add_transition(
    "infected",
    when=lambda me: me.random.random() < me.params["recovery"],
    to={
        "resistant": lambda me: me.params["resistance"],
        "susceptible": lambda me: 1 - me.params["resistance"],
    },
)


def setup(
    world: World,
    computers: int = 200,
    links: float = 3,  # of a computer, on average
    infected: int = 5,
    spread: float = 0.4,  # the chance in a tick, for each link
    recovery: float = 0.12,  # the chance in a tick
    resistance: float = 0.5,  # the chance that a recovery is for good
    turns: bool = True,
) -> None:
    cases = world.random.sample(world.space.nodes, infected)
    for node in world.space.nodes:
        world.spawn(computer, Computer(node), state="infected" if node in cases else "susceptible")


def world_options(computers: int, links: float, turns: bool, seed: int) -> dict[str, object]:
    graph = nx.gnp_random_graph(computers, links / computers, seed=seed)
    return {"space": Network(graph), "turns": turns, "tick_rate": 1}


default_ticks = 100
