"""Restarting a command's run from the inspector, with no browser."""

import contextlib
import csv
import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from inspecting import served
from processes import PATIENCE, eventually, inspected

from fsm_actors import open_world
from fsm_actors.simulation import run

pytestmark = pytest.mark.slow

GARDEN = Path(__file__).with_name("garden.py")


class Player:
    def __init__(self, command, client):
        self.command, self.client = command, client

    def frame(self, **query):
        return self.client.get("/frame", params=query).raise_for_status().json()

    def until(self, condition, **query):
        return eventually(lambda: condition(frame := self.frame(**query)) and frame)

    def order(self, command, **details):
        return self.client.post("/command", json={"command": command, **details})

    def restart(self, seed="1", **settings):
        self.order("restart", seed=seed, settings=settings).raise_for_status()
        return self.ending()

    def ending(self):
        return self.until(lambda frame: frame["notice"] or frame["crash"])

    def summary(self):
        assert self.command.end(signal.SIGINT) == 0, self.command.output
        return json.loads(self.command.output.splitlines()[-1])


@contextlib.contextmanager
def playing(*options, command=("run", GARDEN), speed="flat out"):
    with inspected(*command, "--json", *options) as process:
        base, token = process.address.split("/?token=")
        headers = {"x-inspector-token": token}
        with httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=PATIENCE) as web:
            player = Player(process, web)
            player.order("speed", speed=speed).raise_for_status()
            yield player


def repeat(frame):
    """Runs the command line that the frame shows, through a shell."""
    line = frame["play"]["command"].removeprefix("fsm-actors")
    line = f"{shlex.quote(sys.executable)} -m fsm_actors {line} --json"
    return subprocess.run(line, shell=True, capture_output=True, text=True, check=False)


def heights(frame, which=0):
    return dict(frame["play"]["runs"][which]["curves"]["height"])


def test_the_command_line_repeats_the_run_and_any_tick_of_it():
    label = """a 'b' "c" $HOME; *=é"""
    with playing("--set", "plants=2") as player:
        first = player.ending()
        assert json.loads(repeat(first).stdout)["values"]["height"] == heights(first)[25]
        last = player.restart(None, plants=" 3", rain="7e-1", soil="clay", red="no", label=label)
        assert last["play"]["runs"][0]["seed"] != first["play"]["runs"][0]["seed"]
        assert heights(last, 1) == heights(first) != heights(last)
        assert list(heights(last)) == [*range(0, 25, 2), 25]
        past = player.until(lambda frame: not frame["progress"], at=6)
        assert json.loads(repeat(past).stdout)["values"]["height"] == heights(last)[6]
        summary, again = player.summary(), json.loads(repeat(last).stdout)
    assert summary["params"]["label"] == label
    assert (again["digest"], again["ticks"]) == (summary["digest"], 25)
    assert again["digest"] is not None


def test_a_restart_carries_no_global_over(tmp_path):
    source = GARDEN.read_text().replace("Plant(number,", "Plant(next(places),")
    (scenario := tmp_path / "garden.py").write_text(f"{source}places = iter(range(100))\n")
    with playing(command=("run", scenario)) as player:
        again = json.loads(repeat(player.restart()).stdout)
        assert again["digest"] == player.summary()["digest"]


def test_the_states_are_graphed_if_there_are_no_metrics(tmp_path):
    (scenario := tmp_path / "garden.py").write_text(GARDEN.read_text() + "del world_metrics\n")
    with playing(command=("run", scenario)) as player:
        curves = player.restart(rain="9")["play"]["runs"][0]["curves"]
    assert {name: (curve[0], curve[-1]) for name, curve in curves.items()} == {
        "plant.young": ([0, 4], [25, 0]),
        "plant.tall": ([0, 0], [25, 4]),
    }


def test_a_bad_value_gets_a_message_and_the_run_goes_on():
    with playing("--seed", 1) as player:
        before = player.ending()
        for order, message in [
            ({"settings": {"plants": "many"}}, "plants is 'many'. It must be a number."),
            ({"settings": {"rain": "nan"}}, "rain is 'nan'"),
            ({"settings": {"soil": "rock"}}, "one of SAND, CLAY"),
            ({"settings": {"plant": "1"}}, "no parameter 'plant'"),
            ({"settings": {"measure": "-" * 30_000 + "1"}}, "measure is"),
            ({"settings": {"plants": 3}}, "object of texts"),
            ({"settings": []}, "object of texts"),
            ({"seed": "1.5"}, "The seed is '1.5'"),
        ]:
            answer = player.order("restart", **order)
            assert (answer.status_code, message in answer.text) == (400, True), answer.text
        assert player.order("speed", speed="fast").status_code == 400
        assert player.frame()["key"] == before["key"]


def test_a_run_that_fails_at_any_stage_leaves_the_page_usable():
    with playing("--seed", 1) as player:
        good = heights(player.ending())
        for stage, message, has_started in [
            ("options", "tick_rate is -1", False),
            ("setup", "Nothing grows here.", False),
            ("exit", "The gardener has left.", False),
            ("hook", "It has wilted.", True),
            ("metric", "The ruler has snapped.", True),
        ]:
            frame = player.restart(fails=stage)
            assert message in frame["crash"]["traceback"]
            assert frame["play"]["started"] == has_started
            assert message in repeat(frame).stderr
        frame = player.restart()
        assert (frame["crash"], heights(frame)) == (None, good)
        player.restart(fails="setup")
        assert player.command.end(signal.SIGINT) == 1
        assert "Nothing grows here." in player.command.output


def test_a_first_run_that_cannot_start_ends_the_command():
    arguments = ["run", GARDEN, "--inspect", "--set", "fails=setup"]
    command = [sys.executable, "-m", "fsm_actors", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert (ended.returncode, "Inspector:" in ended.stderr) == (1, False)
    assert "Nothing grows here." in ended.stderr


def test_only_the_first_run_writes_files(tmp_path):
    names = {"--metrics": "rows.csv", "--save": "end.json", "--record": "log.jsonl"}
    options = [part for flag, name in names.items() for part in (flag, tmp_path / name)]
    with playing(*options) as player:
        first = player.ending()
        assert "Only the first run writes" in first["play"]["notes"][0]
        player.restart(rain="0.9")
        written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        player.restart(fails="setup")
        player.restart(rain="0.1")
        assert player.summary()["params"]["rain"] == 0.1
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == written
    assert written.keys() == set(names.values())
    rows = csv.DictReader(written["rows.csv"].decode().splitlines())
    assert {int(row["tick"]): float(row["height"]) for row in rows} == heights(first)


def test_a_first_run_that_crashed_before_its_save_is_still_reported(tmp_path):
    with playing("--set", "fails=hook", "--save", tmp_path / "end.json") as player:
        player.ending()
        player.restart()
        assert player.command.end(signal.SIGINT) == 1
        assert "It has wilted." in player.command.output


def test_a_resumed_run_restarts_from_its_save(tmp_path):
    run(GARDEN, {"plants": 2}, seed=5, ticks=10, save=(save := tmp_path / "my save.json"))
    with playing("--resume", save) as player:
        first = player.ending()
        assert heights(player.restart("5")) == heights(first)
        assert "plants" in player.restart("5", plants="9")["crash"]["traceback"]
        last = player.restart("6", rain="0.9")
        assert last["crash"] is None, last["crash"]["traceback"]
        assert (min(heights(last)), max(heights(last))) == (10, 35)
        assert json.loads(repeat(last).stdout)["digest"] == player.summary()["digest"]
    with playing("--resume", save, "--save", save) as player:
        assert "which --save replaces" in player.ending()["play"]["notes"][0]
        assert heights(player.restart("5")) == heights(first)


def test_flat_out_pauses_steps_and_slows_down_like_any_speed():
    def tick():
        return player.frame()["statistics"]["tick"]

    with playing("--ticks", 10**9, "--set", "rain=0.01", speed=0.001) as player:
        player.order("break", actor="1", state=2).raise_for_status()
        player.order("speed", speed="flat out")
        frame = player.until(lambda frame: frame["hit"])
        reached = frame["hit"]["tick"]
        assert frame["paused"]
        assert reached == tick() > 500
        player.order("step")
        assert tick() == reached + 1
        player.order("resume")
        player.until(lambda frame: frame["statistics"]["tick"] > reached + 500)
        player.order("speed", speed=0.001)
        frame = player.frame()
        assert not frame["paused"]
        assert len(heights(frame)) <= 201
        player.order("pause")
        frame = player.frame()
        assert frame["play"]["notes"] == []
        assert json.loads(repeat(frame).stdout)["digest"] == player.summary()["digest"]
        assert "cannot keep up" not in player.command.output


def test_the_page_says_when_the_command_would_not_repeat_an_edit():
    with playing(speed=0.001) as player:
        player.order("set", actor="1", field="height", text="9").raise_for_status()
        assert "does not repeat" in player.frame()["play"]["notes"][0]
        player.order("restart")
        assert player.frame()["play"]["notes"] == []


def test_a_restart_under_watch_takes_the_edited_file_and_watches_on(tmp_path):
    (scenario := tmp_path / "garden.py").write_text(source := GARDEN.read_text())
    with playing("--watch", command=("run", scenario), speed=1) as player:
        for plants in (6, 7):
            scenario.write_text(source.replace("plants=4", f"plants={plants}"))
            assert player.until(lambda frame: frame["reloads"])["play"]["notes"]
            player.order("restart").raise_for_status()
            frame = player.frame()
            assert (frame["statistics"]["actors"], frame["play"]["notes"]) == (plants, [])


def test_a_restart_needs_the_token_and_the_pages_own_origin():
    with playing() as player:
        key = player.ending()["key"]
        for headers in ({"x-inspector-token": "wrong"}, {"origin": "http://localhost:1"}):
            answer = player.client.post("/command", json={"command": "restart"}, headers=headers)
            assert answer.status_code == 403
        assert player.frame()["key"] == key


def test_the_demo_runs_flat_out_but_has_no_controls():
    with playing("--ticks", 20, command=["demo"]) as player:
        assert "play" not in player.ending()
        assert player.order("restart").status_code == 400
        assert player.summary()["ticks"] == 20


@pytest.mark.parametrize(
    "order", [{"command": "restart"}, {"command": "speed", "speed": "flat out"}]
)
async def test_a_world_of_ones_own_has_no_controls(order):
    async with open_world() as world, served(world) as page:
        assert not {"play", "can_race"} & (await page.frame()).keys()
        assert (await page.command(**order)).status_code == 400
