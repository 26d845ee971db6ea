"""Prints all that comes of random charts, random worlds and hooks that misuse `me`.

The test runs it compiled and uncompiled, and compares the lines.
"""

import hashlib
import logging
import math
import random
import sys
import warnings

import numpy as np
import random_maps
import test_random_forks
import test_random_maps
from random_charts import RandomChart, random_input
from random_worlds import Audit
from test_random_charts import run_alone

from fsm_actors import ANY, ActorId, Chart, Context, Damage, State
from fsm_actors.demo import arena
from fsm_actors.maps import Grid, Network
from fsm_actors.simulation import Simulation


class Name(str):
    pass


ODD_VALUES = [
    *(None, True, 0, 1, 2, -1, 2**64, -(2**200), 0.5, -0.0, 1e308, math.inf, math.nan, 1j),
    *("", "a", "soil", Name("soil"), b"a", ActorId(1), ActorId(2**130), Damage(), Damage),
    *((), (1,), (1, 2), (1.5, -7), (2**70, 0), (1, 2, 3), ("a", None), (math.nan, 0), [1, 2], {}),
    *(np.int64(1), np.float32(1.1), np.array([1, 2]), (np.float32(0.1), 2)),
]
VERBS = sorted(name for name in dir(Context) if name[0] != "_" and name != "start_task")


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except Exception as error:
        return "refused" if isinstance(error, TypeError | ValueError) else type(error).__name__
    return "generator" if isinstance(result, random.Random) else repr(result)


def misuse(me, rng):
    verb, arguments = rng.choice(VERBS), rng.choices(ODD_VALUES, k=rng.randint(0, 3))
    if isinstance(getattr(Context, verb), property) or verb == "data":
        return verb, outcome(getattr, me, verb)[:8]
    return verb, outcome(getattr(me, verb), *arguments)


class Piece:
    def __init__(self, x, y):
        self.x, self.y, self.node = x, y, x


def mischief(seed):
    """Hooks give `me` anything, assign anything, spawn, and keep `me` beyond their actor's end."""
    rng, lines, kept, ended = random.Random(seed), [], [], []

    def dice(me):
        """No order of turns changes them."""
        return random.Random(repr((seed, me.id, me.now, me.event, me.random.random())))

    class Rogue(State):
        def update(self, me, dt):
            rng = dice(me)
            lines.extend(misuse(rng.choice([me] * 20 + ended[-1:]), rng) for _ in range(6))
            if rng.random() < 0.1:
                setattr(me.data, rng.choice(["x", "y", "node"]), rng.choice(ODD_VALUES))
            if rng.random() < 0.05:
                lines.append(outcome(me.spawn, chart, Piece(1, 1)))

        def exit(self, me):
            kept.append(me)
            lines.append(misuse(me, dice(me)))

    chart = Chart("rogue", public=("x", "y", "node"))
    chart.add_state("a", Rogue)
    chart.add_transition(ANY, on="*", do=lambda me, _: lines.append(misuse(me, dice(me))))
    layers = {"soil": 1}
    space = [None, Grid(4, 4, layers=layers), Network([(0, 1), (1, 2), (2, 3)], layers=layers)]
    options = {"space": space[seed % 3], "turns": seed % 2 == 1, "on_error": "stop"}
    with Simulation(lambda world: None, seed=seed, **options) as simulation:
        for _ in range(12):
            piece = Piece(rng.randrange(4), rng.randrange(4))
            lines.append(outcome(simulation.world.spawn, chart, piece))
            simulation.step(2)
            ended = sorted(kept, key=lambda me: me.id)
        lines.append([(ref.id, ref.state) for ref in simulation.world.actors()])
    lines += [misuse(me, rng) for me in [*ended, *[Context()] * 20]]
    return sorted(map(repr, lines))


def outcomes(seed):
    rng = random.Random(seed)
    for _ in range(5):
        yield "chart", run_alone(RandomChart(rng), seed, random_input(rng, 50))
    audit, options = Audit(with_tasks=False), test_random_forks.OPTIONS
    with Simulation(lambda world: None, seed=seed, **options) as simulation:
        yield "world", test_random_forks.stepped(simulation, audit, seed, range(14))
    with Simulation(random_maps, {"turns": seed % 2 == 1}, seed=seed) as simulation:
        yield "map", test_random_maps.stepped(simulation, seed, range(12))
    with Simulation(arena, {"actors": 10}, seed=seed) as simulation:
        simulation.step(300)
        yield "demo", simulation.digest()
    yield "mischief", mischief(seed)


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    for seed in map(int, sys.argv[1:]):
        for what, found in outcomes(seed):
            print(seed, what, hashlib.sha256(repr(found).encode()).hexdigest())
