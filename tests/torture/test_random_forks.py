"""A random world has one future: on Trio, in a Simulation, and across forks at random ticks."""

import logging
import random
from collections import Counter

import pytest
import trio
from random_charts import RandomChart, naming, random_input
from random_worlds import Audit

from fsm_actors import open_world
from fsm_actors.simulation import Simulation

OPTIONS = {"wrap": (12, 12), "on_error": "stop"}
ROUNDS = 14


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL, "fsm_actors")


def stir(world, audit, seed, number):
    """The input of one round. Gives the ticks that are to follow it."""
    rng = random.Random(f"{seed} {number}")
    for _ in range(rng.randint(0, 3)):
        audit.spawn(world, rng)
    for ref in world.actors():
        if rng.random() < 0.4:
            ref.send_nowait(job := audit.job("outside"))
            audit.accepted.add(job)
        if rng.random() < 0.04:
            ref.stop()
    return rng.randint(0, 4)


async def on_trio(seed):
    audit, digests = Audit(with_tasks=False), []
    async with open_world(seed=seed, paused=True, observer=audit, **OPTIONS) as world:
        for number in range(ROUNDS):
            await world.step(stir(world, audit, seed, number))
            digests.append(world.digest())
    return digests, audit


def stepped(simulation, audit, seed, rounds):
    digests = []
    for number in rounds:
        simulation.step(stir(simulation.world, audit, seed, number))
        digests.append(simulation.digest())
    return digests


async def test_a_simulation_has_the_digests_and_records_of_trio(seeds):
    tally = Counter()
    for seed in seeds(15):
        with naming(seed):
            expected, theirs = await on_trio(seed)
            audit = Audit(with_tasks=False)
            with Simulation(lambda world: None, seed=seed, observer=audit, **OPTIONS) as simulation:
                assert stepped(simulation, audit, seed, range(ROUNDS)) == expected
            audit.check()
            assert audit.tally == theirs.tally
            tally += audit.tally
    assert min(tally[kind] for kind in ("Crashed", "DeadLetter", "Unhandled", "Stopped")) > 10


async def test_a_fork_and_its_origin_each_have_that_future(seeds):
    for seed in seeds(20):
        with naming(seed) as rng:
            expected, _ = await on_trio(seed)
            audit, at = Audit(with_tasks=False), rng.randrange(1, ROUNDS)
            origin = Simulation(lambda world: None, seed=seed, actors_per_task=3, **OPTIONS)
            stepped(origin, audit, seed, range(at))
            ticks = stir(origin.world, audit, seed, at)  # So it is forked with input waiting.
            pair = [origin.fork().fork(), origin]
            rng.shuffle(pair)
            numbers = audit._numbers.copy()
            for simulation in pair:
                audit._numbers = numbers.copy()  # Both run the chart that numbers jobs with this.
                simulation.step(ticks)
                rest = stepped(simulation, audit, seed, range(at + 1, ROUNDS))
                assert [*rest, simulation.digest()] == [*expected[at + 1 :], expected[-1]]


@pytest.mark.slow
def test_random_charts_go_on_in_a_fork_as_in_its_origin(seeds):
    def play(simulation, script):
        for move in script:
            if isinstance(move, int):
                simulation.step(move)
            elif "it" in simulation.world:
                simulation.send("it", move)

    forked = 0
    for seed in seeds(80):
        with naming(seed) as rng:
            origin = Simulation(lambda world: None, seed=seed, on_error="stop")
            ref = origin.world.spawn(RandomChart(rng).chart, name="it")
            play(origin, [0, *random_input(rng, rng.randint(0, 25))])
            if ref.alive:
                forked += 1
                fork, rest = origin.fork(), random_input(rng, 20)
                twin = fork.world["it"]
                play(fork, rest)
                play(origin, rest)
                assert (twin.data, fork.digest()) == (ref.data, origin.digest())
    assert forked > 40


async def test_forking_a_live_world_at_any_moment_changes_neither(seeds, autojump_clock):
    async def fork_now_and_then(world, rng, forks):
        while True:
            await trio.sleep(0 if rng.random() < 0.8 else 1 / 60)
            forks.append((world._engine.busy, Simulation.from_world(world)))

    async def live(seed, forks):
        audit = Audit(with_tasks=False)
        async with open_world(seed=seed, **OPTIONS) as world, trio.open_nursery() as nursery:
            rng = random.Random(seed)
            for _ in range(8):
                audit.spawn(world, rng).send_nowait(audit.job("outside"))
            if forks is not None:
                forks.append((False, Simulation.from_world(world)))
                nursery.start_soon(fork_now_and_then, world, rng, forks)
            await trio.sleep(15.5 / 60)
            nursery.cancel_scope.cancel()
            await trio.lowlevel.cancel_shielded_checkpoint()
            return Simulation.from_world(world).digest()

    in_mid_tick = 0
    for seed in seeds(6):
        with naming(seed):
            forks = []
            expected = await live(seed, None)
            assert await live(seed, forks) == expected
            in_mid_tick += sum(busy for busy, _ in forks)
            assert {fork.world.tick for _, fork in forks} >= {0, 7, 14}
    assert in_mid_tick > 10
