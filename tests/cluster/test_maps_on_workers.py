import logging
from pathlib import Path

import attrs
import pytest

from fsm_actors import ANY, Chart
from fsm_actors.errors import ScenarioError
from fsm_actors.maps import Grid, Layer
from fsm_actors.simulation import Scenario, run

RANDOM_MAPS = Path(__file__).parents[1] / "torture" / "random_maps.py"


def test_a_map_that_does_not_change_gives_the_digest_of_one_process(client, request, caplog):
    caplog.set_level(logging.CRITICAL, "fsm_actors")
    for seed in range(6 * request.config.getoption("--torture")):
        options = {"params": {"changing": False}, "seed": seed, "ticks": 20 if seed != 4 else 0}
        alone = run(RANDOM_MAPS, **options)
        sharded = run(RANDOM_MAPS, **options, scheduler=client, workers=2 + seed % 3)
        assert (sharded.digest, sharded.rows) == (alone.digest, alone.rows), f"seed {seed}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"turns": True}, "cannot have turns=True"),
        ({"exact": True}, "cannot have exact=True"),
        ({"phases": ("dig",)}, "cannot have phases"),
        ({"space": Grid(2, 2, layers={"a": Layer(0, decay=1)})}, "diffuses or decays"),
        ({"space": Grid(2, 2, capacity=1)}, "cannot have a map with a capacity"),
        ({"space": Grid(2, 2, layers={"a": Layer(0, max)})}, "cannot have a layer with an update"),
        ({"space": Grid(2, 2, layers={"a": 0})}, "layers and doors cannot change"),
    ],
)
def test_the_rest_is_refused(client, options, message):
    chart = Chart("miner")
    chart.add_state("digging")
    chart.add_transition(ANY, after=0.1, do=lambda me: me.add("a", 1, (0, 0)))
    scenario = Scenario(lambda world: world.spawn(chart), world_options=options)
    with pytest.RaisesGroup(pytest.RaisesExc(ScenarioError, match=message), allow_unwrapped=True):
        run(scenario, ticks=20, scheduler=client)


@pytest.mark.parametrize(
    ("action", "message"),
    [(lambda me: me.link("b"), "uses me.link"), (lambda me: me.count(), "count with no radius")],
)
def test_what_needs_the_whole_world_is_refused_even_where_crashes_are_confined(
    client, action, message
):
    chart = Chart("gossip")
    chart.add_state("idle")
    chart.add_transition(ANY, after=0.1, do=action)
    scenario = Scenario(lambda world: world.spawn(chart), world_options={"on_error": "stop"})
    with pytest.RaisesGroup(pytest.RaisesExc(ScenarioError, match=message), allow_unwrapped=True):
        run(scenario, ticks=20, scheduler=client)


def test_links_from_setup_are_refused(client):
    chart = Chart("friend")
    chart.add_state("idle")
    with pytest.raises(ScenarioError, match="cannot have links"):
        run(lambda w: w.link(w.spawn(chart), w.spawn(chart)), ticks=2, scheduler=client)


def test_live_rates_and_endings_are_those_of_one_process(client):
    tree = Chart("tree", attrs.make_class("Place", ["x", "y"]), public=("x", "y"))
    for state in "green", "burning", "ash":
        tree.add_state(state, final=state == "ash")
    tree.add_transition("green", rate=lambda me: me.count("burning", radius=1), to="burning")
    tree.add_transition("burning", rate=0.5, to="ash")

    def setup(world):
        for x, y in world.space.open_cells():
            world.spawn(tree, tree.data_class(x, y), state="green" if x else "burning")

    scenario = Scenario(setup, world_options={"space": Grid(12, 6), "tick_rate": 4})
    alone, sharded = (run(scenario, seed=1, ticks=30, every=5, scheduler=s) for s in (None, client))
    assert (sharded.digest, sharded.rows) == (alone.digest, alone.rows)
    assert 20 < alone.rows[-1]["tree.ash"] < 72
