"""Sweeps over lists of points, their time series, and the tables that points come from."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import polars
import pytest

from fsm_actors import ChartError
from fsm_actors.cli.points import read_points
from fsm_actors.simulation import Scenario, ScenarioError, Simulation, run, sweep
from fsm_actors.simulation.scenarios import parameters_of


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def setup(world, herd_size: int = 1, pace=1, fenced: bool = False, label: str | None = "x"):
    range(herd_size)


def test_numpys_numbers_and_fractions_of_a_whole_default(threads):
    given = {"herd_size": np.float64(3), "pace": np.float32(0.5), "fenced": np.True_}
    simulation = Simulation(setup, given | {"label": np.str_("a")}, seed=np.int64(1))
    assert repr(list(simulation.world.params.values())) == "[True, 3, 'a', 0.5]"
    assert repr(simulation.fork(params={"pace": np.int8(2)}).world.params["pace"]) == "2"
    grid = {"pace": np.linspace(0, 1, 3), "herd_size": [np.int64(2)]}
    rows = sweep(setup, grid, seeds=np.int64(1), ticks=np.int64(0), executor=threads).rows
    assert [(row["pace"], row["error"]) for row in rows] == [(0, None), (0.5, None), (1, None)]
    parse = parameters_of(Scenario(setup)).parse
    assert repr([parse("pace", "0.5"), parse("pace", "2")]) == "[0.5, 2]"
    with pytest.raises(ScenarioError, match="It must be a whole number"):
        run(setup, {"herd_size": np.float64(2.5)})


POINTS = [{"cows": 1, "pace": 0.5, "label": None}, {"cows": 3, "pace": 2.0, "label": "b"}] * 2


@pytest.mark.parametrize("form", [list, pandas.DataFrame, polars.DataFrame])
def test_each_point_has_its_rows_in_order_even_if_it_is_repeated(herd, threads, form):
    study = sweep(herd, {"fenced": True}, points=form(POINTS), seeds=2, ticks=9, executor=threads)
    assert [(row["point"], row["cows"], row["seed"]) for row in study.rows] == [
        (number, point["cows"], seed) for number, point in enumerate(POINTS) for seed in (0, 1)
    ]
    assert (
        study.rows[5]["digest"] == run(herd, POINTS[0] | {"fenced": True}, seed=1, ticks=9).digest
    )
    assert study.varied == ["cows", "pace", "label"]


def test_what_a_point_leaves_out_has_its_default_and_the_plot_has_every_run(herd, threads):
    study = sweep(herd, points=[{"cows": 2}, {"pace": 3}], seeds=1, executor=threads)
    assert [(row["cows"], row["pace"]) for row in study.rows] == [(2, 1), (4, 3)]
    dots = study.plot(columns=["far"]).axes[1].collections[0].get_offsets().tolist()
    assert dots == [[row["pace"], row["far"]] for row in study.rows]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": [{"cows": 1}, {"cows": 1.5}]}, "In point 1: herd: cows is 1.5"),
        ({"points": pandas.DataFrame({"pace": [1, np.nan]})}, "In point 1: herd: pace is None"),
        ({"points": [{"cow": 1}]}, "Did you mean 'cows'"),
        ({"points": [{"seed": 1}]}, "Every setting runs with each of the seeds"),
        ({"points": [{"cows": 1}], "grid": {"cows": 2}}, "cows is in the points"),
        ({"points": []}, "no points"),
        ({"points": np.ones((2, 2))}, "columns=names"),
        ({"points": "points.csv"}, "read_csv"),
    ],
)
def test_bad_points_fail_before_any_run(herd, options, message):
    with pytest.raises((ScenarioError, TypeError), match=message):
        sweep(herd, **options)


def test_series_are_the_rows_of_each_run_and_survive_an_interruption(herd, threads):
    def interrupt(done, total):
        if done == 1:
            raise KeyboardInterrupt

    options = {"points": POINTS[:2], "seeds": 1, "every": 8, "executor": threads, "out": "o.csv"}
    with pytest.raises(KeyboardInterrupt):
        sweep(herd, progress=interrupt, **options)
    study = sweep(herd, **options)
    alone = run(herd, POINTS[1], seed=0, every=8).rows
    assert study.resumed == 1
    assert study.series[4:] == [{"point": 1, **POINTS[1], "seed": 0, **row} for row in alone]
    assert polars.read_csv("o.series.csv").to_dicts() == study.series


def test_a_series_keeps_a_metric_apart_from_the_parameter_of_its_name(threads):
    study = sweep(
        lambda world, actors: None, {"actors": 5}, seeds=1, series=True, ticks=0, executor=threads
    )
    assert (study.series[0]["actors"], study.series[0]["current_actors"]) == (5, 0)


def test_the_command_takes_a_table(herd, command):
    Path("p.csv").write_text("Cows;Coat;pace\n1;white;0,5\n2;brown;1,25\n")
    line = f"sweep {herd} --points p.csv --seeds 1 --workers 1 --series --every 10"
    assert "2 runs, in herd-sweep.csv and herd-sweep.series.csv" in command(line).stdout
    table = pandas.read_csv("herd-sweep.csv")[["cows", "coat", "pace"]]
    assert table.to_numpy().tolist() == [[1, "WHITE", 0.5], [2, "BROWN", 1.25]]
    assert list(pandas.read_csv("herd-sweep.series.csv")["tick"]) == [0, 10, 20] * 2
    assert "would overwrite p.csv" in command(f"{line} --out p.csv").stderr


def read(tmp_path, content):
    (path := tmp_path / "p.csv").write_bytes(content.encode() if type(content) is str else content)
    return read_points(str(path), parameters_of(Scenario(setup)))


CLEAN = [
    {"herd_size": 1200, "pace": 0.5, "fenced": True, "label": "é, 1"},
    {"herd_size": 7, "pace": 2, "fenced": False, "label": None},
]


@pytest.mark.parametrize(
    "content",
    [
        'herd_size,pace,fenced,label\n1200,0.5,true,"é, 1"\n7,2,false,\n',
        "Plan\r\n;;\r\nHerd size;Pace;Fenced;Label\r\n1 200;0,5;WAHR;é, 1\r\n7;2;FALSCH;\r\n;",
        "herd_size\tpace\tfenced\tlabel\n1200\t50%\tyes\té, 1\n7\t200%\tno\n".encode("utf-16"),
        ',herd_size,pace,fenced,label\n0,1200.0,5e-1,1,"é, 1"\n# a note\n1,7.0,2.0,0,\n',
        '#run,herd_size,pace,fenced,label,Remarks\n1,1200,.5,x,"é, 1",good\n2,7,2,no,,',
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    assert repr(read(tmp_path, content)) == repr(CLEAN)


@pytest.mark.parametrize("content", ["pace\n0.5\n2", "pace\n0,5\n2", 'pace\n"0,5"\n2'])
def test_one_column(tmp_path, content):
    assert read(tmp_path, content) == [{"pace": 0.5}, {"pace": 2}]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [list(CLEAN[0]), *(list(point.values()) for point in CLEAN)]:
        book.active.append(row)
    book.create_sheet("Notes").append(["by hand"])
    book.save(tmp_path / "p.xlsx")
    assert read_points(str(tmp_path / "p.xlsx"), parameters_of(Scenario(setup))) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("herd_size;pace\n1.200;2", r"p.csv:2, cell A2: '1.200' is ambiguous"),
        ("herd_size,pace\n1,\n", "p.csv:2: pace is empty"),
        ("herd_size,pace\n1,0,5\n", "cell C2: '5' is under no name"),
        ("herd_size,lable\n1,a\n", "cell B1: there is no parameter 'lable'. Did you mean 'label'"),
        ("herd_size,weight\n1,2\n", "there is no parameter 'weight'"),
        ("herd_size,Name\n1,Daisy\n", "there is no parameter 'Name'"),
        ("pace,Pace\n1,2\n", "pace has two columns"),
        ("pace,seed\n1,2\n", "each of the seeds"),
        ("pace\n#DIV/0!\n", "holds the error"),
        ("herd_size\n1.5\n", "It must be a whole number"),
        (b"label\n\xe9\n", r"p.csv:2: this is not utf-8 text. Save the file as UTF-8\.$"),
        ("1,2\n3,4\n", "no row names a parameter"),
        ("pace\n", "no points"),
        ("", "the file is empty. Name the parameters"),
        pytest.param("pace\n" + "1\n" * 2**21, "Pass so many points from Python", id="huge"),
    ],
)
def test_a_table_that_cannot_be_trusted_says_where_and_why(tmp_path, content, message):
    with pytest.raises(ChartError, match=message):
        read(tmp_path, content)
