"""Runs and sweeps that start from a save or a `Simulation`."""

import itertools
import json
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import attrs
import pandas
import pytest
import sir
import trio
import virus
from support import Body, chart_of

from fsm_actors import RESUME, Chart, State, load_chart, open_world
from fsm_actors.maps import Grid, Layer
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


def test_a_parameter_that_only_setup_could_act_on_is_refused(threads):
    warm = warmed(sir, {"people": 50})
    with pytest.raises(ScenarioError, match=r"people is 60, but the run began with 50\. It decid"):
        sweep(warm, {"people": [50, 60]}, executor=threads)
    run(warm, {"r0": 3, "people": 50}, ticks=0)
    with pytest.raises(ScenarioError, match=r"^infected is 1, but the run began with 20\. It dec"):
        sweep(warm, {"infected": [1, 2], "r0": 3}, seeds=2, ticks=0, executor=threads)


@attrs.define
class Purse:
    gold: float = 0


RULES = {"bonus": 0}


def mint(
    world, period=1, wage=1, tip=0, luck=1, goal=99, growth=1, start=0, gift=0, bonus=0, odd=0
):
    @attrs.frozen
    class Tip:
        amount: float = tip

    class Work(State):
        extra = odd == 2

        def update(self, me, dt):
            me.data.gold += self.extra + RULES["bonus"]

    def earn(me, event=None):
        me.data.gold += wage if event is None else event.amount
        if event is None:
            me.send("ann", Tip())

    RULES["bonus"] = bonus
    chart = Chart("worker", Purse)
    chart.add_state("work", Work)
    chart.add_state("rest")
    chart.add_transition("work", every=period, do=earn)
    chart.add_transition("work", rate=luck, do=earn)
    chart.add_transition("work", on=Tip, do=earn)
    chart.add_transition("work", when=lambda me: me.data.gold > goal, immediate=True, to="rest")
    world.spawn(chart, name="ann").send_nowait(Tip(gift))


def meadow(growth, start):
    grass = Layer(start, update=lambda values, dt: values + growth * dt)
    return {"tick_rate": 1, "space": Grid(1, 1, layers={"grass": grass})}


MINT = Scenario(mint, world_options=meadow, world_metrics=lambda w: {"gold": w["ann"].data.gold})


@pytest.mark.parametrize("seed", [None, 1, 7])
@pytest.mark.parametrize(
    "change", [{"period": 3}, {"wage": 5}, {"luck": 4}, {"goal": 0}, {"growth": 9}, {"odd": 2}]
)
def test_a_parameter_in_a_chart_or_a_layer_takes_effect(change, seed, tmp_path, threads):
    warm = warmed(MINT, ticks=3)
    warm.save(tmp_path / "s")
    warm.fork(params={"odd": 1})  # One harmless value says nothing of the next.
    fork = after(warm.fork(seed=seed, params=change), 9)
    assert fork.digest() == run(warm, change, seed=seed, ticks=9).digest
    assert fork.digest() == run(MINT, change, seed=seed, resume=tmp_path / "s", ticks=9).digest
    (row,) = sweep(warm, change, seeds=[seed or 1], ticks=9, executor=threads).rows
    assert fork.digest() == row["digest"]
    assert fork.rows[:4] == [{**dict.fromkeys(fork.rows[0], 0), **row} for row in warm.rows]
    measures = ("gold", "total(grass)")
    unchanged = after(warm.fork(seed=seed), 9).rows[-1]
    assert [fork.rows[-1][name] for name in measures] != [unchanged[name] for name in measures]


def test_a_transition_that_a_new_parameter_sets_off_is_counted():
    chart = chart_of("open")
    chart.add_state("shut", final=True)
    chart.add_transition("open", when=lambda me: me.params["curfew"], immediate=True, to="shut")
    warm = warmed(lambda world, curfew=False: world.spawn(chart))
    (row,) = run(warm, {"curfew": True}, ticks=0).rows
    assert (row["actors"], row[f"{chart.name}.open>shut"]) == (0, 1)


def test_a_parameter_that_is_bound_in_a_chart_file_takes_effect(tmp_path):
    (path := tmp_path / "worker.yaml").write_text(
        "chart: worker\ndata: {gold: 0}\nstates: {work: }\n"
        "transitions: [{from: work, every: 1s, do: gold += wage}]"
    )

    def setup(world, wage=1, zeal=1):
        world.spawn(load_chart(path, bind={"wage": wage}), name="ann")

    warm = warmed(setup, ticks=2, tick_rate=1)
    forks = [after(warm.fork(params=change), 2) for change in ({"wage": 10}, {"zeal": 10})]
    assert [fork.world["ann"].data.gold for fork in forks] == [22, 4]
    assert type(forks[1].world["ann"].data) is type(warm.world["ann"].data)


def test_a_fork_before_the_first_tick_is_a_fresh_start():
    change = {"wage": 5, "tip": 2, "growth": 3}
    fork = warmed(MINT, ticks=0).fork(params={"wage": 5}).fork(params=change)
    assert after(fork, 5).digest() == run(MINT, change, seed=1, ticks=5).digest


@pytest.mark.parametrize(
    ("name", "cause"),
    [("start", "first values of a layer"), ("gift", "events"), ("bonus", "test_branches.RULES")],
)
def test_what_cannot_take_effect_is_refused_by_each_way(name, cause, threads):
    warm, change = warmed(MINT, ticks=3), {"wage": 2, name: 5}
    for branch in (
        lambda: warm.fork(params=change),
        lambda: run(warm, change, ticks=1),
        lambda: sweep(warm, change, executor=threads),
    ):
        with pytest.raises(ScenarioError, match=f"^{name} is 5, but the run began with 0.*{cause}"):
            branch()
    assert after(warm, 2).digest() == run(MINT, seed=1, ticks=5).digest


def pay(me):
    me.data.gold += me.params["wage"]


@pytest.mark.parametrize("way", ["params", "closure", "file"])
def test_a_parameter_for_both_the_beginning_and_the_rules_acts_from_now_on(way, tmp_path, threads):
    (path := tmp_path / "worker.yaml").write_text(
        "states: [work]\ntransitions: [{from: work, every: 1s, do: gold += params.wage}]"
    )

    def setup(world, wage=1, gold=0, zeal=0):
        def earn(me):
            me.data.gold += wage

        chart = Chart("worker", Purse)
        chart.add_state("work")
        chart.add_transition("work", every=1, do=earn if way == "closure" else pay)
        chart = load_chart(path, Purse) if way == "file" else chart
        world.spawn(chart, Purse(100 * wage + gold), name="ann")

    warm, change = warmed(setup, ticks=2, tick_rate=1), {"wage": 10, "zeal": 1}
    fork = after(warm.fork(params=change), 3)
    assert fork.world["ann"].data.gold == 100 + 2 + 30
    assert fork.digest() == run(warm, change, ticks=3).digest
    with pytest.raises(ScenarioError, match=r"^gold is 5, .* Leave gold out"):
        warm.fork(params={"wage": 10, "gold": 5})


def test_a_parameter_for_both_the_first_values_and_the_update_of_a_layer_acts_from_now_on():
    scenario = Scenario(lambda world, size=1: None, world_options=lambda size: meadow(size, size))
    fork = after(warmed(scenario, ticks=2).fork(params={"size": 10}), 3)
    assert fork.world.layer("grass").sum() == 1 + 2 + 30


def test_each_run_of_a_sweep_refuses_for_itself(threads):
    warm = warmed(lambda world, n=0: world.spawn(chart_of("a"), Body(hp=n == 1)), ticks=0)
    rows = sweep(warm, {"n": [0, 1, 2]}, seeds=1, ticks=0, executor=threads).rows
    assert ["It decides the data" in (row["error"] or "") for row in rows] == [False, True, False]


def test_a_setup_that_does_not_repeat_itself_is_named_as_the_cause():
    chart, numbers = chart_of("a"), itertools.count()
    warm = warmed(lambda world, zeal=1: world.spawn(chart, Body(hp=next(numbers))))
    with pytest.raises(ScenarioError, match="other actors each time"):
        warm.fork(params={"zeal": 2})


def test_an_edited_chart_waits_for_a_reload_in_forks_and_runs_alike(threads):
    def version(wage):
        chart = Chart("worker", Purse)
        chart.add_state("work")
        chart.add_transition("work", every=1, do=lambda me: setattr(me.data, "gold", wage))
        return chart

    def futures(change):
        return {
            after(warm.fork(params=change), 2).rows[-1]["gold"],
            run(warm, change, ticks=2).values["gold"],
            sweep(warm, change, seeds=1, ticks=2, executor=threads).rows[0]["gold"],
        }

    cell = version(1)
    scenario = attrs.evolve(MINT, setup=lambda world, zeal=1: world.spawn(cell, name="ann"))
    warm = warmed(attrs.evolve(scenario, world_options={"tick_rate": 1}))
    cell = version(2)
    assert futures({}) == futures({"zeal": 2}) == {1}
    warm.reload([cell])
    assert futures({}) == futures({"zeal": 2}) == {2}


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


def test_a_parameter_that_a_save_cannot_hold_does_not_fall_back_to_its_default(tmp_path):
    scenario = Scenario(
        lambda world, score=min: None, world_metrics=lambda world, score: {"score": score(1, 2)}
    )
    run(scenario, ticks=0, save=tmp_path / "usual")
    assert run(scenario, resume=tmp_path / "usual", ticks=0).values == {"score": 1}
    run(scenario, {"score": max}, ticks=0, save=(save := tmp_path / "s"))
    with pytest.raises(ScenarioError, match="was given score, which a save cannot hold"):
        run(scenario, resume=save)
    assert run(scenario, {"score": max}, resume=save, ticks=0).values == {"score": 2}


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
