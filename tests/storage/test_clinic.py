"""Stored files with exact time, links and a queue open, and have the future that they had."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fsm_actors import open_worlds
from fsm_actors.simulation import Simulation, replay
from fsm_actors.simulation.scenarios import load_scenario

FIXTURES = Path(__file__).parents[1] / "fixtures"
CLINIC = FIXTURES / "clinic.py"


def check_future(world):
    """The files are of tick 6. These values are those of a run that went on unbroken."""
    people = [ref for ref in world.actors() if ref.name != "doctor"]
    new_cases = {p.name: round(p.data.ill_at, 6) for p in people if (p.data.ill_at or 0) > 6}
    assert new_cases == {"p6": 14.356357, "p10": 14.497485, "p11": 12.233729}
    assert (world.tick, world.count("cured"), world.graph().number_of_edges()) == (16, 4, 8)
    assert round(world["doctor"].data.metrics(world.now)["wait"], 6) == 5.376341
    assert round(world.layer("germs")[0, 0], 6) == 0.494007


# The second has the hash of each chart's immediate transitions, which a save may lack.
@pytest.mark.parametrize("name", ["clinic-v3.json", "clinic-v3-hashed.json"])
def test_the_save(name):
    with Simulation(CLINIC, resume=FIXTURES / name) as clinic:
        clinic.step(10)
        check_future(clinic.world)


def test_the_recording():
    result = replay(CLINIC, FIXTURES / "clinic-v3.jsonl")
    assert result.divergence is None
    assert result.digests_checked > 0


async def test_the_store(tmp_path):
    with closing(sqlite3.connect(store := tmp_path / "rooms.db")) as database:
        database.executescript((FIXTURES / "clinic-store-v2.sql").read_text())
    clinic = load_scenario(CLINIC).setup.__globals__
    options = {"charts": [clinic["person"], clinic["resource"]], **clinic["world_options"]}
    async with (
        open_worlds(store=store, paused=True, **options) as rooms,
        rooms.use("clinic") as world,
    ):
        await world.step(10)
        check_future(world)
