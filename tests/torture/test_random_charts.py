"""Random charts under random input keep their invariants, alone and as actors."""

from collections import Counter

import attrs
import pytest
from random_charts import RandomChart, naming, random_input

from fsm_actors import Changed, Spawned, StateMachine, open_world

pytestmark = pytest.mark.slow


def run_alone(model, seed, script):
    records = []
    machine = StateMachine(model.chart, seed=seed, observer=records.append)
    machine.start()
    for move in script:
        for _ in range(move if isinstance(move, int) else 1):
            machine.update(1 / 60) if isinstance(move, int) else machine.send(move)
            model.check_legal(machine.active)
            assert sorted(machine.data.inside) == (sorted(machine.active) if machine.alive else [])
    machine.stop()
    assert machine.data.inside == []
    return machine.data, records


async def run_as_actor(model, seed, script):
    records, slept = [], 0
    async with open_world(seed=seed, paused=True, observer=records.append) as world:
        ref = world.spawn(model.chart)
        for move in script:
            await world.settle()
            if not ref.alive:
                break
            if isinstance(move, int):
                slept += not world.statistics().awake
                await world.step(move)
            else:
                ref.send_nowait(move)
    return ref.data, [record for record in records if not isinstance(record, Spawned)], slept


def changes(records):
    return [attrs.evolve(r, actor=None) for r in records if isinstance(r, Changed)]


async def test_a_machine_keeps_its_invariants_and_an_actor_agrees_with_it(seeds):
    tally = Counter()
    for seed in seeds(150):
        with naming(seed) as rng:
            model, script = RandomChart(rng), random_input(rng, 50)
            alone, alone_records = run_alone(model, seed, script)
            actor, actor_records, slept = await run_as_actor(model, seed, script)
            assert actor == alone
            assert changes(actor_records) == changes(alone_records)
        tally["waits asleep"] += slept
        for change in changes(alone_records):
            tally.update(model.kind[key] for key in change.entered)
            tally[str(change.cause)] += 1
    wanted = ("waits asleep", "parallel", "final", "timer", "condition", "change_state", "e3")
    assert min(tally[kind] for kind in wanted) > 50, tally
