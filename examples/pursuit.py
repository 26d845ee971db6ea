"""Hunters learn to catch hares that run on a statechart. Needs the `learning` extra.

    python examples/pursuit.py
    fsm-actors replay examples/pursuit.py pursuit.jsonl --inspect

The first trains the hunters, compares them with random play, and records one of their episodes.
`parallel_env()` is a PettingZoo environment, for any other learner.
"""

import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fsm_actors import ANY, ActorRef, Chart, Context, State, World
from fsm_actors.learning import Role, ScenarioEnv
from fsm_actors.maps import Grid

FIELD = """
    ............
    ............
    ..##....#...
    ........#...
    ............
    .....#......
    ......#.....
    ............
    ...#........
    ...#....##..
    ............
    ............
"""
MOVES = [(0, 0), (0, -1), (1, 0), (0, 1), (-1, 0)]
SIGHT = 3  # Further than this along an axis, a hunter knows only the direction.

# The world. A tick is a second.


@attrs.define
class Animal:
    x: int
    y: int
    catches: int = 0  # in this step


@attrs.frozen
class Move:
    dx: int
    dy: int


def move(me: Context[Animal], step: Move) -> None:
    me.data.catches = 0
    me.move_to((me.data.x + step.dx, me.data.y + step.dy))


def count_catch(me: Context[Animal], _: str) -> None:
    me.data.catches += 1


hunter = Chart("hunter", Animal, public=("x", "y"))
hunter.add_state("hunting")
hunter.add_transition("hunting", on=Move, do=move)
hunter.add_transition("hunting", on="caught", do=count_catch)


class Grazing(State[Animal]):
    def update(self, me: Context[Animal], dt: float) -> None:
        if me.random.random() < 0.3:
            me.move_to(me.random.choice(me.cells()))


class Fleeing(State[Animal]):
    def update(self, me: Context[Animal], dt: float) -> None:
        if threat := me.nearest(6, "hunter"):
            cells = me.random.sample(me.cells(), len(me.cells()))
            me.move_to(max(cells, key=lambda c: abs(c[0] - threat.x) + abs(c[1] - threat.y)))


def captors(me: Context[Animal]) -> list[Any]:
    return [*me.occupants(me.cell, "hunter"), *me.neighbors(tag="hunter")]


hare = Chart("hare", Animal, public=("x", "y"))
hare.add_state("grazing", Grazing)
hare.add_state("fleeing", Fleeing)
hare.add_state("winded")
hare.add_state("caught", final=True)
hare.add_transition(
    ANY, when=captors, do=lambda me: me.send(captors(me)[0].id, "caught"), to="caught"
)
hare.add_transition("grazing", when=lambda me: me.nearby(3, "hunter"), to="fleeing")
hare.add_transition("fleeing", after=(4, 7), to="winded")
hare.add_transition("winded", after=2, to="grazing")


def setup(world: World, hunters: int = 2, hares: int = 6) -> None:
    for number, (x, y) in enumerate(world.random.sample(world.space.open_cells(), hunters + hares)):
        chart = hunter if number < hunters else hare
        world.spawn(chart, Animal(x, y), tags=[chart.name])


def should_stop(world: World) -> bool:
    return not world.count(tag="hare")


# With turns, a hunter hears of its catch in the same tick.
world_options = {"space": Grid.from_text(FIELD, diagonal=False), "tick_rate": 1, "turns": True}
default_ticks = 40

# The environment.


def observe(world: World, me: ActorRef[Animal]) -> NDArray[np.int64]:
    """The offset of the nearest hare, counted from -SIGHT."""
    x, y = me.data.x, me.data.y
    offsets = [(each.data.x - x, each.data.y - y) for each in world.actors("hare")]
    nearest = min(offsets, key=lambda offset: abs(offset[0]) + abs(offset[1]), default=(0, 0))
    return np.array([max(-SIGHT, min(SIGHT, part)) + SIGHT for part in nearest], np.int64)


HUNTERS = Role(
    "hunter",
    observation_space=spaces.MultiDiscrete([2 * SIGHT + 1] * 2),
    action_space=spaces.Discrete(len(MOVES)),
    observe=observe,
    act=lambda world, me, action: Move(*MOVES[action]),
    reward=lambda world, me: me.data.catches,
)


def parallel_env(
    render_mode: str | None = None, max_cycles: int | None = None, **params: int
) -> ScenarioEnv:
    scenario = sys.modules[__name__]
    return ScenarioEnv(scenario, HUNTERS, params, render_mode=render_mode, max_cycles=max_cycles)


# The learner: Q-learning, with one table for all hunters.

Policy = Callable[[NDArray[np.int64]], int]


def train(env: ScenarioEnv, episodes: int, seed: int = 0) -> Policy:
    chance = random.Random(seed)
    table: dict[bytes, list[float]] = defaultdict(lambda: [0.0] * len(MOVES))

    def choose(seen: NDArray[np.int64], curiosity: float = 0.05) -> int:
        values = table[seen.tobytes()]
        floor = -np.inf if chance.random() < curiosity else max(values)
        return chance.choice([action for action, value in enumerate(values) if value >= floor])

    env.reset(seed)
    for episode in range(episodes):
        seen, _ = env.reset()
        left = 1 - episode / episodes
        while env.agents:
            actions = {agent: choose(seen[agent], left) for agent in env.agents}
            following, rewards, terminated, _, _ = env.step(actions)
            for agent, action in actions.items():
                ahead = 0 if terminated[agent] else 0.8 * max(table[following[agent].tobytes()])
                values = table[seen[agent].tobytes()]
                values[action] += 0.1 * left * (rewards[agent] + ahead - values[action])
            seen = following
    return choose


def play(env: ScenarioEnv, policy: Policy, seed: int, record: str | None = None) -> float:
    """The hares caught in one episode."""
    seen, _ = env.reset(seed, {"record": record})
    caught = 0.0
    while env.agents:
        seen, rewards, *_ = env.step({agent: policy(seen[agent]) for agent in env.agents})
        caught += sum(rewards.values())
    env.close()
    return caught


def main(episodes: int = 500, trials: int = 200) -> None:
    env, dice = parallel_env(), random.Random(0)
    learned = train(env, episodes)
    policies: dict[str, Policy] = {
        "random": lambda _: dice.randrange(len(MOVES)),
        "learned": learned,
    }
    for name, policy in policies.items():
        caught = [play(env, policy, seed) for seed in range(1, trials + 1)]
        error = statistics.stdev(caught) / trials**0.5
        print(f"{name}: {statistics.mean(caught):.2f} ± {error:.2f} hares an episode")
    play(env, learned, seed=1, record="pursuit.jsonl")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
