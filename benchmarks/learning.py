"""What `ScenarioEnv` adds to stepping a `Simulation` and calling the same functions by hand."""

import functools
import random
import sys
from pathlib import Path

import attrs
from gymnasium.spaces import Discrete
from measure import Sample, race

from fsm_actors import Chart, Context, World
from fsm_actors.learning import Role, ScenarioEnv
from fsm_actors.simulation import Scenario, Simulation
from fsm_actors.simulation.scenarios import load_scenario

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
import pursuit

STEPS = 40
Plans = list[list[list[int]]]  # by episode, step and agent


# The hardest case for an adapter: a world and functions that do next to nothing.


@attrs.define
class Dial:
    value: int = 0


def turn(me: Context[Dial], _: str) -> None:
    me.data.value = 1 - me.data.value


dial = Chart("dial", Dial)
dial.add_state("on")
dial.add_transition("on", on="turn", do=turn)


def dials(world: World, agents: int) -> None:
    for _ in range(agents):
        world.spawn(dial, tags=["dial"])


DIALS = Role(
    "dial",
    observation_space=Discrete(2),
    action_space=Discrete(5),
    observe=lambda world, me: me.data.value,
    act=lambda world, me, action: "turn",
    reward=lambda world, me: me.data.value,
)


def by_hand(scenario: Scenario, role: Role, params: dict[str, int], plans: Plans) -> Sample:
    """With no names, no dicts, and no looking for actors that have stopped or been born."""
    sample = Sample(len(plans))
    with sample.timed():
        for seed, plan in enumerate(plans):
            simulation = Simulation(scenario, params, seed=seed, every=0)
            world = simulation.world
            agents = world.actors(role.tag)
            seen = [role.observe(world, me) for me in agents]
            for actions in plan:
                for me, action in zip(agents, actions, strict=True):
                    me.send_nowait(role.act(world, me, action))
                simulation.step()
                seen = [role.observe(world, me) for me in agents]
                sample.work += sum([role.reward(world, me) for me in agents]) + len(seen)
                if scenario.should_stop and scenario.should_stop(world):
                    break
    return sample


def adapted(scenario: Scenario, role: Role, params: dict[str, int], plans: Plans) -> Sample:
    env = ScenarioEnv(scenario, role, params, max_cycles=STEPS)
    named = [[dict(zip(env.possible_agents, a, strict=True)) for a in plan] for plan in plans]
    sample = Sample(len(plans))
    with sample.timed():
        for seed, plan in enumerate(named):
            env.reset(seed)
            for actions in plan:
                seen, rewards, *_ = env.step(actions)
                sample.work += sum(rewards.values()) + len(seen)
                if not env.agents:
                    break
    return sample


if __name__ == "__main__":
    chance, hunt = random.Random(0), load_scenario(pursuit)
    for scenario, role, params, episodes in (
        (hunt, pursuit.HUNTERS, {"hunters": 2, "hares": 6}, 10),
        (hunt, pursuit.HUNTERS, {"hunters": 50, "hares": 50}, 3),
        (Scenario(dials), DIALS, {"agents": 1}, 50),
        (Scenario(dials), DIALS, {"agents": 500}, 1),
    ):
        count = next(iter(params.values()))
        plans = [[chance.choices(range(5), k=count) for _ in range(STEPS)] for _ in range(episodes)]
        ways = {
            way.__name__: functools.partial(way, scenario, role, params, plans)
            for way in (by_hand, adapted)
        }
        seconds = race(ways, rounds=15, tolerance=0)
        print(f"{params}: {seconds['adapted'] / seconds['by_hand'] - 1:+.0%}")
