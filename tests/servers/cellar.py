"""A scenario with a small map, whose door shuts and whose gold is taken at tick 20."""

import attrs
import networkx as nx
from walkers import MARKUP

from fsm_actors import Chart
from fsm_actors.maps import Grid, Network

ROOMS = """
    ######
    #..#.#
    #~...#
    ######
"""


@attrs.define
class Thief:
    x: float = 1
    y: float = 1
    node: str = MARKUP


def rob(me):
    me.take("gold")
    me.set_blocked((3, 2) if me.cell == (1, 1) else "vault", True)


thief = Chart("thief", Thief, public=("x", "y", "node"))
thief.add_state("wait")
thief.add_state("rich")
thief.add_transition("wait", to="rich", after=2, do=rob)


def world_options(network):
    if network:
        roads = nx.DiGraph([(MARKUP, "inn"), ("inn", "vault")])
        return {"tick_rate": 10, "space": Network(roads, layers={"gold": {MARKUP: 7}})}
    layers = {"gold": {(1, 1): 7, (4, 1): 7}, MARKUP: {(2, 1): 0.25}}
    return {"tick_rate": 10, "space": Grid.from_text(ROOMS, costs={"~": 3}, layers=layers)}


def setup(world, network: bool = False):
    world.spawn(thief, name="ann")
    if network:
        world.spawn(thief, name="bob")
