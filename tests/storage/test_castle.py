"""Stored files with a map, clocks and suspended states open, and have the future that they had."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fsm_actors import open_worlds
from fsm_actors.simulation import Simulation, replay
from fsm_actors.simulation.scenarios import load_scenario

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASTLE = FIXTURES / "castle.py"


def knights(world):
    return [
        (k.name, k.data.x, k.data.y, round(k.data.gold, 6), k.data.omens) for k in world.actors()
    ]


def test_the_save():
    with Simulation(CASTLE, resume=FIXTURES / "castle-v2.json") as castle:
        assert castle.world["bob"].state == "stunned"
        castle.step(30)
        assert knights(castle.world) == [
            ("ann", 1, 2, 14.3, 16),
            ("bob", 2, 0, 14.5, 12),
            ("cyd", 2, 2, 16.6, 10),
        ]


def test_the_recording():
    result = replay(CASTLE, FIXTURES / "castle-v2.jsonl")
    assert result.divergence is None
    assert result.digests_checked > 0


@pytest.mark.parametrize(
    ("room", "tick", "future"),
    [
        ("hall", 16, [("ann", 2, 2, 12.9, 13), ("cyd", 2, 2, 107.3, 9)]),
        ("yard", 3, [("bob", 0, 0, 13, 11)]),
    ],
)
@pytest.mark.parametrize(("version", "later"), [(1, 0), (2, 8)])  # The second is 8 ticks on.
async def test_the_store(tmp_path, room, tick, future, version, later):
    with closing(sqlite3.connect(store := tmp_path / "rooms.db")) as database:
        database.executescript((FIXTURES / f"castle-store-v{version}.sql").read_text())
    castle = load_scenario(CASTLE).setup.__globals__
    options = {"charts": [castle["knight"]], "paused": True, **castle["world_options"]}
    async with open_worlds(store=store, **options) as rooms, rooms.use(room) as world:
        assert world.tick == tick + later
        await world.step(20 - later)
        assert knights(world) == future
