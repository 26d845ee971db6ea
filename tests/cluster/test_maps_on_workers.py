import logging
from pathlib import Path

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
