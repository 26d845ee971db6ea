"""What `ScenarioEnv` adds to stepping a `Simulation` and calling the same functions by hand."""

import functools
import random
import sys
from pathlib import Path

from measure import Sample, race

from fsm_actors.learning import ScenarioEnv
from fsm_actors.simulation import Simulation

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
import pursuit

ROLE, STEPS = pursuit.HUNTERS, pursuit.default_ticks


def by_hand(params: dict[str, int], plans: list[list[list[int]]]) -> Sample:
    """With no dicts, no names, and no looking for actors that have stopped or been born."""
    sample = Sample(len(plans))
    with sample.timed():
        for seed, plan in enumerate(plans):
            simulation = Simulation(pursuit, params, seed=seed, every=0)
            world = simulation.world
            hunters = world.actors("hunter")
            seen = [ROLE.observe(world, me) for me in hunters]
            for actions in plan:
                for me, action in zip(hunters, actions, strict=True):
                    me.send_nowait(ROLE.act(world, me, action))
                simulation.step()
                seen = [ROLE.observe(world, me) for me in hunters]
                sample.work += sum([ROLE.reward(world, me) for me in hunters]) + seen[0][0]
                if pursuit.should_stop(world):
                    break
    return sample


def adapted(params: dict[str, int], plans: list[list[list[int]]]) -> Sample:
    env = ScenarioEnv(pursuit, ROLE, params)
    named = [[dict(zip(env.possible_agents, a, strict=True)) for a in plan] for plan in plans]
    sample = Sample(len(plans))
    with sample.timed():
        for seed, plan in enumerate(named):
            env.reset(seed)
            for actions in plan:
                seen, rewards, *_ = env.step(actions)
                sample.work += sum(rewards.values()) + seen["hunter_0"][0]
                if not env.agents:
                    break
    return sample


if __name__ == "__main__":
    chance = random.Random(0)
    for hunters, hares, episodes in (1, 1, 20), (2, 6, 10), (50, 50, 3):
        plans = [
            [chance.choices(range(5), k=hunters) for _ in range(STEPS)] for _ in range(episodes)
        ]
        params = {"hunters": hunters, "hares": hares}
        ways = {way.__name__: functools.partial(way, params, plans) for way in (by_hand, adapted)}
        seconds = race(ways, rounds=15, tolerance=0)
        print(f"{params}: {seconds['adapted'] / seconds['by_hand'] - 1:+.0%}")
