"""Saved or copied at a random moment, random machines and worlds go on as they would have."""

import copy
import logging
import pickle
import random

import cloudpickle
import trio.testing
from random_charts import RandomChart, naming, random_input
from random_worlds import Audit

from fsm_actors import StateMachine, load_machine, open_world, save_machine


def play(machine, script):
    for move in script:
        for _ in range(move if isinstance(move, int) else 1):
            machine.update(1 / 60) if isinstance(move, int) else machine.send(move)


def test_a_machine(seeds, tmp_path):
    saved = 0
    for seed in seeds(60):
        with naming(seed) as rng:
            chart = RandomChart(rng).chart
            machine = StateMachine(chart, seed=seed)
            machine.start()
            play(machine, random_input(rng, rng.randint(0, 25)))
            if machine.alive:
                saved += 1
                save_machine(machine, tmp_path / "machine")
                twin, rest = load_machine(tmp_path / "machine", chart), random_input(rng, 20)
                twins = [twin, copy.deepcopy(machine), pickle.loads(cloudpickle.dumps(machine))]
                for each in (machine, *twins):
                    play(each, rest)
                assert [each.data for each in twins] == [machine.data] * 3
    assert saved > 30


async def test_a_world(seeds, tmp_path, caplog):
    async def stir(world, audit, seed, rounds):
        rng, digests = random.Random(seed), []
        for number in range(rounds):
            digests.append(world.digest())
            await world.step(rng.randint(0, 3))
            audit.spawn(world, rng)
            for ref in world.actors():
                if rng.random() < 0.3:
                    ref.send_nowait(audit.job((seed, number)))
                if rng.random() < 0.05:
                    ref.stop()
            await trio.testing.wait_all_tasks_blocked()
        return digests

    caplog.set_level(logging.CRITICAL, "fsm_actors")
    path = tmp_path / "world"
    for seed in seeds(15):
        with naming(seed) as rng:
            audit = Audit(with_tasks=False)
            async with open_world(paused=True, seed=seed, wrap=(12, 12), on_error="stop") as world:
                await stir(world, audit, seed, rng.randint(1, 15))
                await world.save(path)
                twin = audit.twin()
                expected = await stir(world, audit, -seed - 1, 8)
            async with open_world(paused=True, restore=path, charts=[twin.chart]) as world:
                assert await stir(world, twin, -seed - 1, 8) == expected
