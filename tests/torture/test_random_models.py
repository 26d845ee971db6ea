"""Random models have one history, in exact time at any tick rate, and however they are resumed."""

import contextlib
import sqlite3
from functools import partial

import pytest
import trio
from random_models import history, random_model

from fsm_actors import open_world, open_worlds
from fsm_actors.simulation import Simulation, replay

SECONDS = 8
TICKS = 16  # of a model that needs ticks


@pytest.fixture(autouse=True)
def _no_crash_but_at_a_closed_door(caplog):
    yield
    errors = [r.exc_info[1] for r in caplog.get_records("call") if r.exc_info]
    assert [error for error in errors if "cannot be spawned" not in str(error)] == []


def begun(model, ticks, **options):
    simulation = Simulation(model.scenario(), seed=model.seed, every=0, **options)
    simulation.step(ticks)
    return simulation


def ended(simulation, ticks):
    simulation.step(ticks)
    return history(simulation.world)


def restored(model, simulation, path):
    simulation.save(path)
    options = {"charts": model.charts, "every": 0}
    return Simulation(model.scenario(), resume=path, **options)


@pytest.mark.slow
def test_in_exact_time_the_tick_rate_changes_nothing_also_across_a_save_and_a_fork(seeds, tmp_path):
    entries = 0
    for seed in seeds(40):
        model, histories = random_model(seed), {}
        for rate in 0.25, 1, 3, 60:
            half = int(SECONDS / 2 * rate)
            simulation = begun(model, half, tick_rate=rate)
            histories[rate, "fork"] = ended(simulation.fork(), half)
            histories[rate, "save"] = ended(restored(model, simulation, tmp_path / "w.json"), half)
            histories[rate] = ended(simulation, half)
        assert histories == dict.fromkeys(histories, histories[1]), seed
        entries += sum(len(getattr(r.data, "diary", ())) for r in simulation.world.actors())
    assert entries > 50 * len(seeds(40))


@pytest.mark.parametrize("ticking", [False, True])
@pytest.mark.slow
def test_no_rate_misses_a_change(seeds, tmp_path, ticking):
    """A fork, a restore or a reload has all rates asked again, which then must change nothing."""
    for seed in seeds(25):
        model = random_model(seed, ticking)
        plain, other = begun(model, 0, tick_rate=2), begun(model, 0, tick_rate=2)
        for tick in range(TICKS):
            if tick % 3 == 0:
                other = other.fork()
            elif tick % 3 == 1:
                other = restored(model, other, tmp_path / "world.json")
            else:
                other.reload(model.charts)
            assert ended(other, 1) == ended(plain, 1), (seed, tick)
            assert other.digest() == plain.digest(), (seed, tick)


async def test_trio_and_a_replay_agree_with_a_simulation(seeds, tmp_path):
    for seed in seeds(15):
        model, path = random_model(seed, ticking=True), tmp_path / f"{seed}.jsonl"
        options = {"seed": seed, "paused": True, "record": path, **model.options}
        async with open_world(**options) as world:
            model.setup(world)
            await world.step(TICKS)
            found = history(world)
        assert found == ended(begun(model, 0), TICKS), seed
        space = model.options["space"]
        result = await trio.to_thread.run_sync(partial(replay, model.charts, path, space=space))
        assert (result.divergence, result.digests_checked > 0) == (None, True), seed


async def test_a_store_holds_all_of_a_model_after_a_kill(seeds, tmp_path):
    for seed in seeds(12):
        model, store = random_model(seed, ticking=True), tmp_path / f"{seed}.db"
        options = {"seed": seed, "paused": True, "charts": model.charts, **model.options}
        for _ in range(4):
            async with open_worlds(model.setup, store=store, **options) as rooms:
                async with rooms.use("town") as world:
                    for _ in range(TICKS // 4):
                        await world.step(1)
                        await world.flush()
                    found = history(world)
                    with contextlib.closing(sqlite3.connect(store)) as database, database:
                        database.execute("DELETE FROM fsm_actors_leases")  # so no last snapshot
        assert found == ended(begun(model, 0), TICKS), seed
