"""On a random map the rules hold, and there is one future, whoever runs it."""

import logging
import random
from collections import Counter

import pytest
import random_maps
import trio
from random_charts import naming

from fsm_actors import DeadLetter, Emitted, open_world
from fsm_actors.maps import Taken
from fsm_actors.simulation import Simulation, replay
from fsm_actors.testing import check_determinism

ROUNDS = 12

pytestmark = pytest.mark.parametrize("turns", [False, True], ids=["ticks", "turns"])


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL, "fsm_actors")


def stir(world, seed, number):
    """Gives the ticks that are to follow."""
    rng = random.Random(f"{seed} {number}")
    for _ in range(rng.randint(0, 2) if world.space.open_cells() else 0):
        try:
            random_maps.spawn(world, rng.choice(world.space.open_cells()), rng)
        except ValueError as refusal:
            assert "is full" in str(refusal)  # noqa: PT017
    for ref in world.actors():
        if rng.random() < 0.25:
            ref.send_nowait("poke")
    return rng.randint(0, 3)


def stepped(simulation, seed, rounds):
    digests = []
    for number in rounds:
        simulation.step(stir(simulation.world, seed, number))
        digests.append(simulation.digest())
    return digests


def begin(seed, turns, **options):
    return Simulation(random_maps, {"turns": turns}, seed=seed, **options)


def check_places(world, base, tally):
    views = [world.view(ref.id) for ref in world.actors()]
    crowds = Counter((base.cell_at(view), tag) for view in views for tag in (None, *view.tags))
    limits = base.capacity if hasattr(base.capacity, "keys") else {None: base.capacity}
    for (cell, tag), count in crowds.items():
        assert not base.is_blocked(cell)
        assert count <= (limits.get(tag) or count)
        tally["full"] += count == limits.get(tag)
    tally["doors"] += len(base.open_cells()) - len(world.space.open_cells())


def test_no_cell_is_overfull_and_no_gold_is_lost(seeds, turns):
    tally = Counter()
    for seed in seeds(20):
        with naming(seed):
            records = []
            simulation = begin(seed, turns, observer=records.append)
            world = simulation.world
            base, at_first = world.space, world.layer("gold").sum()
            for number in range(ROUNDS):
                for _ in range(1 + stir(world, seed, number)):
                    simulation.step()
                    check_places(world, base, tally)
                    assert world.layer("gold").min() >= 0
            for ref in world.actors():
                ref.stop()
            simulation.step()
            pocketed = sum(r.value for r in records if isinstance(r, Emitted))
            too_late = [r.event for r in records if isinstance(r, DeadLetter)]
            unclaimed = sum(event.amount for event in too_late if isinstance(event, Taken))
            assert world.layer("gold").sum() + pocketed + unclaimed == at_first
            tally["gold"] += pocketed
    assert min(tally[kind] for kind in ("full", "doors", "gold")) > 100


@pytest.mark.parametrize("actors_per_task", [1, 4])
def test_trio_and_a_replay_have_the_digests_of_a_simulation(
    seeds, turns, actors_per_task, tmp_path
):
    async def on_trio(seed, records):
        options = random_maps.world_options(seed, True, turns)
        options |= {
            "params": {"changing": True, "turns": turns},
            "actors_per_task": actors_per_task,
        }
        digests = []
        async with open_world(
            seed=seed, paused=True, record=path, observer=records.append, **options
        ) as world:
            random_maps.setup(world)
            await world.settle()
            for number in range(ROUNDS):
                await world.step(stir(world, seed, number))
                digests.append(world.digest())
        return digests

    path = tmp_path / "log.jsonl"
    for seed in seeds(6):
        with naming(seed):
            ours, theirs = [], []
            with begin(seed, turns, observer=ours.append) as simulation:
                expected = stepped(simulation, seed, range(ROUNDS))
            assert trio.run(on_trio, seed, theirs) == expected
            assert repr(theirs) == repr(ours)
            result = replay(random_maps, path)
            assert (result.divergence, result.digest) == (None, expected[-1])


def test_forks_and_saves_made_at_any_point_have_the_same_future(seeds, turns, tmp_path):
    path = tmp_path / "save.json"
    for seed in seeds(9):
        with naming(seed) as rng:
            expected = stepped(begin(seed, turns), seed, range(ROUNDS))
            origin, at = begin(seed, turns), rng.randrange(ROUNDS - 3)
            stepped(origin, seed, range(at))
            ticks = stir(origin.world, seed, at)  # So there are changes waiting.
            origin.save(path)
            for twin in origin.fork(), Simulation(random_maps, resume=path), origin:
                twin.step(ticks)
                assert [twin.digest(), *stepped(twin, seed, range(at + 1, ROUNDS))] == expected[at:]


def test_the_order_of_tasks_does_not_matter(seeds, turns):
    for seed in seeds(6):
        with naming(seed):
            check_determinism(random_maps, params={"turns": turns}, ticks=15, seed=seed)
