"""Scenarios as PettingZoo environments."""

import copy
import pickle
import random
import statistics
import subprocess
import sys
from pathlib import Path

import attrs
import pursuit
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

from fsm_actors import Chart
from fsm_actors.learning import Role, ScenarioEnv
from fsm_actors.simulation import Scenario, ScenarioError, replay


@attrs.define
class Cell:
    meals: int = 0


def eat(me, _):
    me.data.meals += 1


cell = Chart("cell", Cell)
cell.add_state("alive")
cell.add_state("dead", final=True)
cell.add_transition("alive", on="eat", do=eat)
cell.add_transition("alive", on="split", do=lambda me, _: me.spawn(cell, tags=["cell"]))
cell.add_transition("alive", on="die", to="dead")
WAIT, EAT, SPLIT, DIE = range(4)

CELLS = Role(
    "cell",
    observation_space=Discrete(1000),
    action_space=Discrete(4, seed=1),
    observe=lambda world, me: world[me.id].data.meals,
    act=lambda world, me, action: [None, "eat", "split", "die"][action],
    reward=lambda world, me: 1 if me.alive else -1,
    most=3,
)


def dish(world, cells=2):
    world.spawn(cell, tags=["bystander"])
    for _ in range(cells):
        world.spawn(cell, tags=["cell"])


def test_pursuit_passes_pettingzoos_own_tests():
    parallel_api_test(pursuit.parallel_env(), num_cycles=100)
    parallel_seed_test(pursuit.parallel_env)
    turn_based = parallel_to_aec(pursuit.parallel_env())
    turn_based.reset(seed=1)
    assert turn_based.observation_space("hunter_0").contains(turn_based.last()[0])


# Which of the possible agents are born is up to the play, and PettingZoo remarks on that.
@pytest.mark.filterwarnings("ignore:No agents present but not all possible_agents")
def test_so_does_a_world_of_births_and_deaths():
    def make():
        return ScenarioEnv(dish, attrs.evolve(CELLS, most=300), {"cells": 8})

    parallel_api_test(make(), num_cycles=10)
    parallel_seed_test(make, num_cycles=10)


def test_actors_that_stop_or_are_born_end_or_join_the_episode():
    env = ScenarioEnv(dish, CELLS, max_cycles=3)
    assert env.possible_agents == ["cell_0", "cell_1", "cell_2"]
    assert env.reset()[0] == {"cell_0": 0, "cell_1": 0}

    def step(*actions):
        results = env.step(dict(zip(env.agents, actions, strict=True)))[:4]
        return {agent[-1]: tuple(each[agent] for each in results) for agent in results[0]}

    going_on = (False, False)
    assert step(EAT, SPLIT) == {
        "0": (1, 1, *going_on),
        "1": (0, 1, *going_on),
        "2": (0, 0, *going_on),
    }
    assert step(DIE, WAIT, EAT) == {
        "0": (1, -1, True, False),
        "1": (0, 1, *going_on),
        "2": (1, 1, *going_on),
    }
    assert (env.agents, env.actor("cell_0").state) == (["cell_1", "cell_2"], "dead")
    assert step(DIE, EAT) == {"1": (0, -1, True, False), "2": (2, 1, False, True)}
    with pytest.raises(RuntimeError, match="The episode is over"):
        env.step({})
    env.reset()
    with pytest.raises(ScenarioError, match="Raise the role's `most`"):
        step(SPLIT, SPLIT)


def test_the_stop_condition_is_asked_after_every_tick_and_roles_can_differ():
    scenario = Scenario(dish, should_stop=lambda world, cells: world.tick == 3 + cells)
    other = attrs.evolve(CELLS, tag="bystander", action_space=Discrete(2), most=None)
    env = ScenarioEnv(scenario, [CELLS, other], ticks_per_step=3)
    env.reset(options={"params": {"cells": 1}})
    assert [env.step({})[2] for _ in range(2)] == [
        {"bystander_0": ended, "cell_0": ended} for ended in (False, True)
    ]
    assert (env.simulation.world.tick, env.action_space("bystander_0").n) == (4, 2)


def test_a_seed_decides_its_episode_and_those_after_it():
    def starts(seed):
        env = pursuit.parallel_env()
        return [env.reset(each) and env.simulation.digest() for each in (seed, None, None)]

    assert starts(1) == starts(1)
    assert len({*starts(1), *starts(2)}) == 6


def test_it_renders_and_its_recording_replays_from_the_file(tmp_path):
    env = pursuit.parallel_env("rgb_array")
    env.reset(1, {"record": tmp_path / "episode.jsonl"})
    first = env.render()
    while env.agents:
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    last, digest = env.render(), env.simulation.digest()
    env.close()
    assert (first.shape, last.shape, first.dtype) == ((480, 800, 3), (480, 800, 3), "uint8")
    assert (first != last).any()
    result = replay(pursuit.__file__, tmp_path / "episode.jsonl")
    assert (result.digest, result.divergence, result.cut_off) == (digest, None, False)


def test_the_examples_learner_beats_random_play():
    env, dice = pursuit.parallel_env(), random.Random(0)
    learned, by_chance = (
        statistics.mean(pursuit.play(env, policy, seed) for seed in range(10))
        for policy in (pursuit.train(env, 40), lambda seen: dice.randrange(5))
    )
    assert learned > by_chance + 1


def test_mistakes():
    with pytest.raises(ScenarioError, match="Did you mean 'cell'"):
        ScenarioEnv(dish, attrs.evolve(CELLS, tag="cells", most=None))
    env = ScenarioEnv(dish, CELLS)
    with pytest.raises(RuntimeError, match="Call reset"):
        env.step({})
    env.reset()
    with pytest.raises(KeyError, match="'cel_1', which is no agent"):
        env.step({"cell_0": EAT, "cel_1": EAT})
    assert env.step({})[0]["cell_0"] == 0
    env = ScenarioEnv(pursuit.__file__, pursuit.HUNTERS)
    env.reset()
    with pytest.raises(ScenarioError, match="another class of that name"):
        env.step({"hunter_0": 1})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_has_the_same_future_and_a_life_of_its_own(clone, caplog):
    def future(env):
        steps = [env.step({"cell_1": action}) for action in (SPLIT, EAT, WAIT)]
        ending = env.simulation.digest(), env.actor("cell_1").data
        return steps, ending, env.reset(), env.simulation.world.seed

    env = ScenarioEnv(dish, CELLS)
    assert clone(env).reset(seed=1) == env.reset(seed=1)
    env.step({"cell_0": DIE, "cell_1": EAT})
    theirs = future(clone(env))
    assert (env.agents, env.actor("cell_1").data.meals) == (["cell_1"], 1)
    assert theirs == future(env)
    assert (list(theirs[0][-1][0]), caplog.text) == (["cell_1", "cell_2"], "")
    env.close()
    assert clone(env).agents == []


def test_an_environment_of_a_file_goes_on_in_another_process(herd):
    Path(herd).write_text(Path(herd).read_text().replace("random()))", "random()), tags=['cell'])"))
    role = Role(
        "cell",
        observation_space=Discrete(1000),
        action_space=Discrete(1),
        observe=lambda world, me: int(10 * me.data.x),
        act=lambda world, me, action: None,
        reward=lambda world, me: len(me.data.meals),
    )
    env = ScenarioEnv(herd, role, {"pace": 3}, ticks_per_step=7)
    env.reset(seed=1)
    env.step({})
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).step({}))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(env))
    assert printed.decode().strip() == str(env.step({}))
