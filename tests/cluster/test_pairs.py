"""Any two features work together, and give the future of a plain run, or are refused clearly."""

import contextlib
import itertools
import sqlite3

import farm
import pytest
import trio
from click.testing import CliRunner

from fsm_actors import open_worlds
from fsm_actors.cli import main
from fsm_actors.simulation import Scenario, ScenarioError, Simulation, run

RULES = ("maps", "turns", "suspension", "rates")
HALF = 15


def params_with(*rules):
    return {name: name in rules for name in RULES} | {"clutch": 1}


def charts_for(params):
    return [farm.make_chart(params["suspension"], params["rates"])]


def halfway(params):
    simulation = Simulation(farm, params, seed=1)
    simulation.step(HALF)
    return simulation


def finished(simulation):
    simulation.step(HALF)
    return simulation.digest()


def reloaded(params):
    (simulation := halfway(params)).reload(charts_for(params))
    return simulation


async def recovered(params, store, before=None, after=None):
    """The digest after a first half that ends as with a kill, and a second from the store."""
    options = farm.world_options(params["maps"], params["turns"])
    options |= {"params": params, "seed": 1, "paused": True, "charts": charts_for(params)}
    for is_first in True, False:
        async with open_worlds(
            lambda w, _: farm.setup(w, **params), store=store, **options
        ) as rooms:
            async with rooms.use("farm") as world:
                if not is_first and after:
                    return after(world)
                await world.step(HALF - 5)
                if before:
                    await before(rooms)
                await world.step(5)
                await world.flush()
                digest = world.digest()
                with contextlib.closing(sqlite3.connect(store)) as database, database:
                    database.execute("DELETE FROM fsm_actors_leases")  # so no last snapshot
    return digest


COMBINED = [rules for size in (1, 2, 4) for rules in itertools.combinations(RULES, size)]


def test_each_rule_changes_the_future():
    def flock(rules):
        return repr([ref.data for ref in halfway(params_with(*rules)).world.actors()])

    assert len(set(map(flock, [(), *COMBINED]))) == 1 + len(COMBINED)


@pytest.mark.parametrize("rules", COMBINED, ids="+".join)
def test_the_rules_with_reloads_forks_and_stores(rules, tmp_path):
    async def reload(rooms):
        await rooms.reload(charts_for(params))

    def look_ahead(world):
        return finished(Simulation.from_world(world))

    params = params_with(*rules)
    (fork := halfway(params).fork()).reload(charts_for(params))
    futures = {
        "reload": finished(reloaded(params)),
        "fork": finished(halfway(params).fork()),
        "reload, fork": finished(reloaded(params).fork()),
        "fork, reload": finished(fork),
        "store": trio.run(recovered, params, tmp_path / "a.db"),
        "store, reload": trio.run(recovered, params, tmp_path / "b.db", reload),
        "store, fork": trio.run(recovered, params, tmp_path / "c.db", None, look_ahead),
    }
    assert futures == dict.fromkeys(futures, finished(halfway(params)))


@pytest.mark.parametrize("rules", COMBINED, ids="+".join)
def test_the_rules_on_shards(rules, client):
    params = params_with(*rules)
    if params["turns"]:
        with pytest.raises(ScenarioError, match="cannot have turns=True"):
            run(farm, params, ticks=1, scheduler=client)
    else:
        sharded = run(farm, params, seed=1, ticks=2 * HALF, scheduler=client)
        assert sharded.digest == finished(halfway(params))


def test_a_fork_and_a_reloaded_world_carry_on_on_shards(client):
    params = params_with("maps", "suspension", "rates")
    for origin in halfway(params).fork(seed=2, params={"clutch": 2}), reloaded(params):
        assert run(origin, ticks=HALF, scheduler=client).digest == finished(origin)


def test_a_world_on_shards_is_not_forked(client):
    scenario = Scenario(farm.setup, world_metrics=lambda w: Simulation.from_world(w) and {})
    with pytest.raises(ScenarioError, match="from_world is not available once a world runs on"):
        run(scenario, ticks=2, scheduler=client)


def test_a_world_on_shards_is_not_reloaded(loopback_only):
    result = CliRunner().invoke(main, ["run", farm.__file__, "--watch", "--workers", "2"])
    assert result.exit_code == 1
    assert "Leave out workers" in result.output


async def test_a_stored_world_is_not_put_on_shards(tmp_path):
    with pytest.raises(TypeError, match="workers"):
        async with open_worlds(
            store=tmp_path / "a.db", charts=charts_for(params_with()), workers=2
        ):
            pass
