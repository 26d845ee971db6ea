"""A scenario whose actors do at random all that can be done on a random map."""

import random

import attrs
import networkx as nx

from fsm_actors import ANY, Chart, Down, Restart, State
from fsm_actors.maps import Blocked, Grid, Layer, Network, Taken

TAGS = ("red", "blue")


@attrs.define
class Ant:
    x: float = 0
    y: float = 0
    node: int = 0
    gold: float = 0
    seen: int = 0  # a checksum of all that it has been told


def notice(me, *things):
    me.data.seen = (me.data.seen * 31 + sum(repr(things).encode())) % 1_000_003


def act(me, _=None):
    ant, rng = me.data, me.random
    on_grid, near = isinstance(me.cell, tuple), [*me.cells(2), me.cell]
    anywhere = (rng.randint(-1, 8), rng.randint(-1, 8)) if on_grid else rng.randrange(12)
    others = me.neighbors(rng.randint(1, 3), rng.choice([None, *TAGS]))
    notice(me, others, me.occupants(anywhere), me.layer("gold"), me.layer("heat"))
    match rng.randrange(14 if me.params["changing"] else 11):
        case 0 | 1:
            me.move_to(rng.choice([anywhere, *near]))
        case 2:
            notice(me, me.path(anywhere), me.can_see(anywhere), me.step_towards(anywhere))
        case 3 if others:
            notice(me, me.step_towards(rng.choice(others).id))
        case 4 if on_grid:
            ant.x, ant.y = ant.x + rng.uniform(-1, 1), ant.y + rng.uniform(-1, 1)
        case 4:
            ant.node = anywhere
        case 5 if len(others) < 6:
            try:
                me.watch(spawn(me, rng.choice(near), rng))
            except ValueError as refusal:
                notice(me, "full" in str(refusal))
        case 6 if others:
            me.send(rng.choice(others).id, "poke")
        case 7:
            me.change_state(rng.choice(["busy", "dozing"]))
        case 8 if rng.random() < 0.3:
            me.stop()
        case 9 if rng.random() < 0.2:
            raise RuntimeError("on purpose")
        case 11:
            me.take("gold", rng.choice([None, 0.25, 3]), rng.choice(near))
        case 12:
            me.add("gold", amount := ant.gold // 2, rng.choice(near))
            me.emit(-amount)
            ant.gold -= amount
        case 13:
            me.set_blocked(rng.choice(near), rng.random() < 0.5)


def pocket(me, taken):
    me.data.gold += taken.amount
    me.emit(taken.amount)


class Busy(State):
    def enter(self, me):
        if me.previous is None and me.random.random() < 0.3:
            me.move_to(me.random.choice([*me.cells(), me.cell]))

    def update(self, me, dt):
        act(me)


def chart_with(name, place):
    chart = Chart(name, Ant, public=(*place, "seen"))
    chart.add_state("busy", Busy)
    chart.add_state("dozing")
    chart.add_transition("dozing", after=3, to="busy")
    chart.add_transition(
        "dozing", when=lambda me: me.cell in (0, (0, 0)), to="busy", immediate=True
    )
    chart.add_transition(ANY, on="poke", do=act)
    chart.add_transition(ANY, on=Taken, do=pocket)
    chart.add_transition(ANY, on=(Blocked, Down), do=notice)
    return chart


walker, rover = chart_with("walker", ("x", "y")), chart_with("rover", ("node",))


def spawn(spawner, cell, rng, **options):
    chart, data = (walker, Ant(*cell)) if isinstance(cell, tuple) else (rover, Ant(node=cell))
    return spawner.spawn(chart, data, tags=rng.sample(TAGS, rng.randint(0, 2)), **options)


def setup(world, changing: bool = True, turns: bool = False):
    """Unless `changing`, the map has no capacity, and its layers and doors stay as they are."""
    for cell in world.random.sample(world.space.open_cells(), 9):
        spawn(world, cell, world.random, on_error=world.random.choice([None, Restart()]))


def world_options(seed, changing, turns):
    rng = random.Random(seed)
    heat = Layer(1, (lambda values, dt: values * 0.5 + dt) if changing else None)
    common = {"layers": {"gold": 4, "heat": heat}}
    if changing:
        common["capacity"] = rng.choice([None, 1, 2, {"red": 1, "blue": 2}])
    if seed % 3 == 0:
        space = Network(nx.gnp_random_graph(12, 0.3, seed, directed=seed % 2), **common)
    else:
        walls = [(rng.randrange(8), rng.randrange(8)) for _ in range(12)]
        wrap, diagonal = rng.random() < 0.4, rng.random() < 0.6
        space = Grid(8, 8, wrap=wrap, diagonal=diagonal, blocked=walls, **common)
    return {"space": space, "turns": turns, "tick_rate": 1, "on_error": "stop"}
