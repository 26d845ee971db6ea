"""Room folders and chart files of the first release open, and do just what they did there."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from fsm_actors import open_worlds
from fsm_actors.cli import main
from fsm_actors.simulation.scenarios import load_scenario

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLAYS = map(json.loads, (FIXTURES / "charts-v1.jsonl").read_text("utf-8").splitlines())


@pytest.mark.parametrize(
    ("room", "tick", "digest"),
    [
        ("lobby", 57, "f3aa5ab501a9dbb7ea7055cdda26d9d4"),
        ("Höhle/2", 71, "40cd9afaedff4f09592f1af1c71ffe95"),
    ],
)
async def test_a_folder_of_rooms(tmp_path, room, tick, digest):
    camp = load_scenario(FIXTURES / "camp.py").setup.__globals__
    options = {
        "saves": shutil.copytree(FIXTURES / "camp-rooms-v1", tmp_path / "rooms"),
        "store": tmp_path / "rooms.db",
        "charts": [camp["camper"], camp["fly"]],
    }
    async with open_worlds(paused=True, **options) as rooms, rooms.use(room) as world:
        await world.step(40)
        assert (world.tick, world.digest()) == (tick, digest)


@pytest.mark.parametrize("play", list(PLAYS), ids=lambda play: play["file"])
def test_a_chart_file(play):
    arguments = ["play", str(FIXTURES / "charts-v1" / play["file"]), "--seed", "1", "--json"]
    result = CliRunner().invoke(main, arguments, input="\n".join([*play["typed"], ""]))
    assert list(map(json.loads, result.stdout.splitlines())) == play["printed"]
