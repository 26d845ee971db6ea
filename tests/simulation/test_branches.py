"""Runs and sweeps that start from a save or a `Simulation`."""

import json
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
import sir
import trio
import virus
from support import Body, chart_of

from fsm_actors import RESUME, Chart, State, open_world
from fsm_actors.maps import Grid
from fsm_actors.simulation import Scenario, ScenarioError, Simulation, replay, run, sweep


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def warmed(scenario, params=None, ticks=20, **options):
    simulation = Simulation(scenario, params, seed=1, **options)
    simulation.step(ticks)
    return simulation


def after(simulation, ticks):
    simulation.step(ticks)
    return simulation


@pytest.mark.parametrize(
    ("scenario", "size", "change"),
    [(sir, {"people": 40}, {"r0": 0.5}), (virus, {"computers": 30}, {"recovery": 0.5})],
)
def test_every_way_to_branch_gives_one_future(scenario, size, change, tmp_path, threads):
    warm, save = warmed(scenario, size, ticks=3), tmp_path / "warm.json"
    warm.save(save)
    before, futures = warm.digest(), set()
    for seed, params in (None, {}), (7, {}), (None, change), (7, change):
        options = {"seeds": [seed or 1], "ticks": 4, "executor": threads}
        digests = {
            after(warm.fork(seed=seed, params=params), 4).digest(),
            after(Simulation(scenario, params, seed=seed, resume=save), 4).digest(),
            run(warm, params, seed=seed, ticks=4).digest,
            run(scenario, params, seed=seed, resume=save, ticks=4).digest,
            sweep(warm, params, **options).rows[0]["digest"],
            sweep(scenario.__file__, params, resume=save, **options).rows[0]["digest"],
        }
        assert len(digests) == 1
        futures |= digests
    assert (len(futures), warm.digest()) == (4, before)


def test_a_branch_can_be_saved_and_replayed_on_the_map_of_its_first_seed(tmp_path):
    files = {"save": tmp_path / "s.json", "record": tmp_path / "r.jsonl"}
    warm = warmed(virus, {"computers": 30}, ticks=2)
    branch = run(warm, {"recovery": 0.01}, seed=9, ticks=2, **files)
    assert (branch.seed, branch.ticks, branch.params["computers"]) == (9, 4, 30)
    assert replay(virus, files["record"]).digest == branch.digest
    assert run(virus, resume=files["save"], ticks=0).digest == branch.digest


atom = Chart("atom")
for key in ("whole", "split", "frozen"):
    atom.add_state(key)
atom.add_transition("whole", rate=lambda me: me.params["decay"], to="split")
atom.add_transition("whole", on="freeze", to="frozen", suspend=True)
atom.add_transition("frozen", after=1, to=RESUME)


def atoms(world, decay=0):
    for _ in range(100):
        world.spawn(atom)


@pytest.mark.parametrize("suspended", [False, True])
def test_replicates_vary_as_chance_says_though_every_wait_was_drawn_before(suspended):
    warm = warmed(atoms, {"decay": 0.7}, ticks=0, tick_rate=1)
    for ref in warm.world.actors() * suspended:
        warm.send(ref, "freeze")
    split = [after(warm.fork(seed=s), 1 + suspended).world.count("split") for s in range(30)]
    # Binomial, with 100 trials and a chance of 0.503.
    assert statistics.mean(split) == pytest.approx(50.3, abs=3)
    assert statistics.stdev(split) == pytest.approx(5, abs=2)


def test_a_new_rate_wakes_actors_that_would_have_slept_for_ever():
    warm = warmed(atoms, tick_rate=1)
    assert after(warm.fork(params={"decay": 50}), 1).world.count("split") == 100
    assert run(warm, {"decay": 50}, ticks=1).states["atom.split"] == 100


def test_a_parameter_that_only_setup_could_act_on_is_pointed_out(caplog, threads):
    warm = warmed(sir, {"people": 50})
    with pytest.raises(ScenarioError, match=r"people is 60, but the run began with 50\. It decid"):
        sweep(warm, {"people": [50, 60]}, executor=threads)
    run(warm, {"r0": 3, "people": 50}, ticks=0)
    assert caplog.text == ""
    sweep(warm, {"infected": [1, 2], "r0": 3}, seeds=2, ticks=0, executor=threads)
    (record,) = caplog.records
    assert "infected is 1, but the run began with 20" in record.message


def test_a_simulation_brings_its_options_its_other_charts_and_its_tables(threads):
    table = pandas.DataFrame({"x": [1, 2]})
    chart, guest = chart_of("a", public=("x", "y")), chart_of("b").copy("guest")
    scenario = Scenario(
        lambda world, table: [world.spawn(chart, Body(int(x), 0)) for x in table["x"]],
        world_options={"tick_rate": 5},
        world_metrics=lambda world, table: {"rows": len(table)},
    )
    warm = warmed(scenario, {"table": table}, space=Grid(3, 1), tick_rate=2)
    warm.world.spawn(guest)
    (row,) = sweep(warm, seeds=[4], ticks=2, executor=threads).rows
    assert (row["error"], row["rows"], row["guest.b"]) == (None, 2, 1)
    assert row["digest"] == after(warm.fork(seed=4), 2).digest()


async def test_a_live_world_can_be_swept(threads):
    async with open_world(paused=True, params={"decay": 0}) as world:
        atoms(world)
        warm = Simulation.from_world(world)
    rows = sweep(warm, {"decay": [0, 1e6]}, seeds=1, ticks=1, executor=threads).rows
    assert [row["atom.split"] for row in rows] == [0, 100]
    with pytest.raises(ScenarioError, match="Did you mean 'decay'"):
        sweep(warm, {"decoy": 1})


def test_the_commands_branch_and_another_save_starts_a_sweep_afresh(herd, command, threads):
    command(f"run {herd} --seed 3 --save s.json")
    line = f"{herd} --resume s.json --seed 5 --set pace=3 --ticks 4 --json"
    alone = json.loads(command(f"run {line}").stdout)
    (row,) = json.loads(command(f"sweep {line} --seeds 1 --workers 1").stdout)["rows"]
    assert (row["digest"], row["ticks"]) == (alone["digest"], 24)

    def failing_sweep():
        options = {"seeds": 1, "ticks": 1, "executor": threads, "out": "o.csv"}
        return sweep(herd, {"doom": ["none", "raise"]}, resume="s.json", **options)

    run(herd, {"cows": 20}, seed=1, save="s.json")
    assert [failing_sweep().resumed for _ in range(2)] == [0, 1]
    run(herd, {"cows": 20}, seed=1, ticks=21, save="s.json")
    assert failing_sweep().resumed == 0


def test_a_setup_that_needs_trio_can_be_branched(tmp_path):
    async def setup(world, decay=0):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep, 0.01)
        atoms(world)

    run(setup, ticks=1, save=tmp_path / "s")
    assert run(setup, {"decay": 1e6}, resume=tmp_path / "s", ticks=1).states["atom.split"] == 100


def test_mistakes():
    warm = warmed(atoms)
    with pytest.raises(TypeError, match="a Simulation in place of the scenario"):
        run(atoms, resume=warm)
    with pytest.raises(ValueError, match="Give only one"):
        run(warm, resume="s.json")
    with pytest.raises(TypeError, match="needs none"):
        run(warmed(lambda world: world.spawn(chart_of("a"), Body(log=[print]))))


def test_an_unrelated_subclass_is_not_sent_to_workers(threads):
    lock = threading.Lock()

    class Base(State):
        pass

    class Unrelated(Base):
        def enter(self, me):
            assert not lock.locked()

    chart = Chart("plain")
    chart.add_state("a", Base)
    warm = warmed(Scenario(lambda world: world.spawn(chart)))
    assert sweep(warm, seeds=1, ticks=1, executor=threads).rows[0]["error"] is None
