"""Scenarios, their parameters, metrics and pictures."""

import contextlib
import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import pandas
import polars
import pytest
from PIL import Image
from support import Body, chart_of, hooks

from fsm_actors import rename_state
from fsm_actors.simulation import Scenario, ScenarioError, run


def test_a_run_is_decided_by_its_seed_and_parameters(herd):
    first = run(herd, seed=1)
    assert (first.ticks, first.time, first.params["cows"]) == (20, 2, 4)
    assert first.rows == run(herd, seed=1, actors_per_task=1).rows
    assert first.digest == run(herd, seed=1, every=7).digest
    assert len({first.digest, run(herd, seed=2).digest, run(herd, {"pace": 2}, seed=1).digest}) == 3


@pytest.mark.parametrize("fails", [False, True])
def test_a_new_column_in_every_row_loses_none(tmp_path, fails):
    def measure(world):
        if fails and world.tick == 300:
            raise KeyError("broken")
        return {f"c{world.tick}": 1}

    with pytest.raises(KeyError) if fails else contextlib.nullcontext():
        run(Scenario(lambda _: None, world_metrics=measure), ticks=300, metrics=tmp_path / "m.csv")
    table = pandas.read_csv(tmp_path / "m.csv")
    assert list(table["tick"]) == list(range(301 - fails))
    assert all(list(table[f"c{tick}"].dropna().index) == [tick] for tick in table["tick"])


def test_counts_and_transitions_add_up(herd):
    rows = run(herd, {"cows": 30}, seed=1, ticks=23, every=5).rows
    assert [row["tick"] for row in rows] == [0, 5, 10, 15, 20, 23]
    walking = 0
    for row in rows:
        walking += row["cow.graze>walk"] - row["cow.walk>graze"]
        assert (row["cow.walk"], row["cow.graze"], row["actors"]) == (walking, 30 - walking, 30)
    assert rows[-1]["cow.walk>graze"] > 0


def test_rows_stay_as_they_were_when_a_list_changes_later(herd):
    meals = [len(row["meals"]) for row in run(herd, {"cows": 1}, seed=1).actor_rows]
    assert meals == sorted(meals)
    assert meals[0] == 0 < meals[-1]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_streamed_metrics_load_into_pandas_and_polars(herd, ending):
    result = run(herd, {"label": "Kühe"}, seed=1, metrics=f"m.{ending}")
    if ending == "csv":
        frames = pandas.read_csv("m.csv"), polars.read_csv("m.csv"), polars.read_csv("m.actors.csv")
        assert Path("m.csv").read_bytes().startswith(b"\xef\xbb\xbftick,")
    else:
        frames = (
            pandas.read_json("m.jsonl", lines=True),
            polars.read_ndjson("m.jsonl"),
            polars.read_ndjson("m.actors.jsonl"),
        )
    assert frames[1].to_dicts() == result.rows
    assert list(frames[0]["cow.walk>graze"]) == [row["cow.walk>graze"] for row in result.rows]
    assert (len(frames[2]), frames[2]["actor"][0]) == (4 * 21, "#1")


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-x", "@a", " =A1", "\t1", "007", "1/2", "TRUE", "MAR1", "1-Jan", "3 pm"]
)
def test_text_stays_text_in_a_spreadsheet(text, tmp_path):
    scenario = Scenario(
        lambda world: None, world_metrics=lambda w: {text: text, "n": -1, "s": "a,\n"}
    )
    run(scenario, ticks=0, metrics=tmp_path / "m.csv")
    with open(tmp_path / "m.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row[f"'{text}"], row["n"], row["s"]) == (f"'{text}", "-1", "a,\n")


def test_a_stop_condition_and_an_async_setup():
    async def setup(world, limit: int):
        await world.spawn(chart_of("a")).wait_for("a")

    scenario = Scenario(setup, should_stop=lambda world, limit: world.tick >= limit)
    assert [run(scenario, {"limit": 700}, ticks=t).ticks for t in (None, 5, 900)] == [700, 5, 700]
    with pytest.raises(ScenarioError, match="needs a value for limit"):
        run(scenario)


def test_data_that_is_not_plain_runs_without_a_digest():
    assert run(lambda world: world.spawn(chart_of("a"), Body(log=[print])), ticks=1).digest is None


def test_set_is_typed(herd, command):
    settings = "--set cows=2 --set pace=2 --set coat=white --set fenced=yes --set label=12"
    params = json.loads(command(f"run {herd} --json {settings}").stdout)["params"]
    assert repr(list(params.values())) == "[2, 2.0, 'WHITE', True, '12', 'none']"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set cow=2", "herd has no parameter 'cow'. Did you mean 'cows'?"),
        ("--set cows=2.5", "cows is '2.5'. It must be a whole number."),
        ("--set pace=nan", "It must be a number."),
        ("--set coat=red", "It must be one of BROWN, WHITE."),
        ("--set fenced=maybe", "It must be true or false."),
        ("--set doom=x", "It must be one of none, raise, kill."),
        ("--set cows", "'cows' is not NAME=VALUE"),
        ("--set cows=1 --set cows=2", "cows is set twice"),
        ("--metrics m.xls", "Use .csv or .jsonl."),
        ("--plot p.doc", "Use .png, .svg or .pdf."),
        ("--save no/folder.json", "Its folder does not exist"),
        ("--save a.csv --metrics a.csv", "given for two outputs"),
        ("--resume herd.py", "herd.py: it is damaged or cut off"),
    ],
)
def test_a_mistake_gets_a_message_before_anything_runs(herd, command, arguments, message):
    result = command(f"run {herd} {arguments}")
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in Path().iterdir()] == [herd]


def test_an_error_in_a_hook_shows_the_users_line_and_keeps_the_metrics(herd, command):
    result = command(f"run {herd} --seed 1 --set doom=raise --metrics m.csv")
    assert result.exit_code == 1
    assert "1 / 0" in result.stderr
    assert "Raised in `update` of state 'walk'" in result.stderr
    assert "fsm_actors" not in result.stderr
    assert len(pandas.read_csv("m.csv")) > 1


def test_pictures(herd, command):
    result = command(f"run {herd} --seed 1 --ticks 8 --plot p.png --animation a.gif")
    assert "cow.graze" in result.stdout
    with Image.open("p.png") as plot, Image.open("a.gif") as film:
        assert (plot.format, film.n_frames) == ("PNG", 9)
    figure = run(herd, seed=1).plot()
    assert [panel.get_title("left") for panel in figure.axes] == ["far", "cow, by state"]


def test_odd_names_are_drawn_as_text(tmp_path):
    chart = chart_of("_hidden $\\bad{$", None)
    figure = run(lambda world: world.spawn(chart), ticks=2).plot(tmp_path / "p.png")
    assert len(figure.axes[0].get_legend().get_texts()) == 2


def test_a_run_saved_at_a_random_tick_resumes_in_a_new_process(herd, command):
    def in_new_process(line):
        arguments = [sys.executable, "-m", "fsm_actors", *line.split(), "--json"]
        return json.loads(subprocess.check_output(arguments))

    wolves = Path(__file__).parents[2] / "examples" / "wolf_sheep.py"
    rng = random.Random(1)
    for scenario, settings, total in [
        (f"run {herd}", "--set pace=3", 40),
        (f"run {wolves}", "--set size=10 --set sheep=30 --set wolves=5", 30),
        ("demo", "--actors 12", 500),
    ]:
        first = rng.randrange(1, total)
        whole = json.loads(command(f"{scenario} {settings} --seed 3 --ticks {total} --json").stdout)
        command(f"{scenario} {settings} --seed 3 --ticks {first} --save s.json")
        rest = in_new_process(f"{scenario} --resume s.json --ticks {total - first}")
        assert (rest["ticks"], rest["digest"]) == (total, whole["digest"])
    assert "the run began with 12" in command("demo --resume s.json --actors 13").stderr


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_resumed_run_carries_on_its_metrics_file(herd, ending):
    read = polars.read_csv if ending == "csv" else polars.read_ndjson
    run(herd, {"label": "é"}, seed=1, ticks=30, metrics=f"whole.{ending}")
    run(herd, {"label": "é"}, seed=1, ticks=12, metrics=f"parts.{ending}", save="s.json")
    for _ in range(2):
        run(herd, resume="s.json", ticks=18, metrics=f"parts.{ending}")
        for name in ("", ".actors"):
            assert read(f"parts{name}.{ending}").equals(read(f"whole{name}.{ending}"))


def test_resuming_finds_charts_in_a_table_and_migrates_and_waits_for_no_task(tmp_path):
    async def load():
        return "loaded"

    def scenario(key):
        kinds = {"imp": chart_of(key, None).copy("imp")}
        chart = chart_of(
            "loading ready", None, loading={"behavior": hooks(enter=lambda me: me.start_task(load))}
        )
        chart.add_transition(
            "loading", on="loaded", to="ready", do=lambda me, _: me.spawn(kinds["imp"])
        )

        async def setup(world):
            await world.spawn(chart).wait_for("ready")

        return Scenario(setup, migrate_save=lambda save: rename_state(save, "imp", "old", key))

    run(scenario("old"), ticks=1, save=tmp_path / "s.json")
    assert run(scenario("new"), ticks=1, resume=tmp_path / "s.json").states["imp.new"] == 1


def test_profile_lists_charts_and_states(herd, command):
    assert "Microseconds a turn" in command(f"run {herd} --profile").stdout
    rows = json.loads(command(f"run {herd} --profile --json").stdout)["profile"]
    assert {(row["chart"], row["state"]) for row in rows} == {("cow", "graze"), ("cow", "walk")}


def test_a_chart_file_given_as_a_scenario_points_to_play(herd, command):
    Path("tower.csv").write_text("From,To\nidle,firing\n")
    assert "use `fsm-actors play`" in command("run tower.csv").output
