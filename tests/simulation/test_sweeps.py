"""Sweeps, on real worker processes."""

import json
import math
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest

from fsm_actors import Chart
from fsm_actors.simulation import Scenario, ScenarioError, run, sweep
from fsm_actors.simulation.plots import mean_and_margin


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def test_rows_do_not_depend_on_the_workers_and_each_can_be_run_alone(herd, threads):
    grid = {"cows": [1, 3], "pace": 2}
    rows = sweep(herd, grid, seeds=3, workers=2).rows
    assert rows == sweep(herd, grid, seeds=3, executor=threads).rows
    assert [(row["cows"], row["seed"]) for row in rows] == [
        (c, s) for c in (1, 3) for s in range(3)
    ]
    assert {row["setups"] for row in rows} == {1}
    alone = run(herd, {"cows": 3, "pace": 2}, seed=1)
    assert (rows[4]["digest"], rows[4]["far"]) == (alone.digest, alone.values["far"])


def test_a_scenario_made_on_the_spot_travels_with_its_lambdas():
    chart = Chart("coin")
    for key in ("air", "heads", "tails"):
        chart.add_state(key)
    chart.add_transition("air", to={"heads": lambda me: 1, "tails": 1})
    scenario = Scenario(lambda world, coins: [world.spawn(chart) for _ in range(coins)])
    result = sweep(scenario, {"coins": range(10, 30, 10)}, seeds=[5], ticks=1, workers=1)
    assert [row["coin.heads"] + row["coin.tails"] for row in result.rows] == [10, 20]
    assert result.rows[0]["digest"] == run(scenario, {"coins": 10}, seed=5, ticks=1).digest


def test_a_run_that_fails_or_kills_its_worker_costs_no_other(herd, command):
    line = f"sweep {herd} --set doom=none,raise,kill --set coat=white --seeds 3 --workers 2"
    result = command(f"{line} --plot p.png")
    assert result.exit_code == 1
    assert "--seed 1 --set doom=raise --set coat=WHITE failed" in result.stderr
    assert "Raised in `update`" in result.stderr
    table = pandas.read_csv("herd-sweep.csv")
    assert list(table["error"].notna()) == [False] * 4 + [True, False, False, True, False]
    assert table["far"].notna().sum() == 7
    assert Path("p.png").stat().st_size > 5000


def test_an_interrupted_sweep_resumes(herd, threads):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    options = {"seeds": 4, "executor": threads, "out": "out.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        sweep(herd, {"cows": [1, 2]}, progress=interrupt, **options)
    assert len(Path("out.jsonl").read_text().splitlines()) == 3
    with open("out.jsonl.progress", "a") as ledger:
        ledger.write('\n["cut off by a ki')
    result = sweep(herd, {"cows": [1, 2]}, **options)
    assert result.resumed == 3
    assert result.rows == sweep(herd, {"cows": [1, 2]}, seeds=4, executor=threads).rows
    assert [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()] == result.rows
    assert not Path("out.jsonl.progress").exists()


def test_rows_of_a_scenario_that_has_changed_are_not_reused(herd, threads, caplog):
    options = {"seeds": 2, "executor": threads, "out": "out.csv"}
    assert len(sweep(herd, {"doom": "raise"}, **options).failed) == 1
    assert sweep(herd, {"doom": "raise"}, **options).resumed == 1
    Path(herd).write_text(Path(herd).read_text().replace("1 / 0", "pass"))
    result = sweep(herd, {"doom": "raise"}, **options)
    assert (result.resumed, result.failed) == (0, [])
    assert "all runs are new" in caplog.text


def test_a_bad_grid_fails_before_any_run(herd):
    with pytest.raises(ScenarioError, match="cows is 'many'"):
        sweep(herd, {"cows": [1, "many"]})


def test_the_plot_shows_the_means(herd, threads):
    result = sweep(herd, {"pace": [2, 1], "cows": [1, 2]}, seeds=3, executor=threads)
    panel = result.plot(columns=["far"]).axes[0]
    means = pandas.DataFrame(result.rows).query("cows == 1").groupby("pace")["far"].mean()
    assert panel.lines[0].get_xydata().ravel() == pytest.approx([1, means[1], 2, means[2]])
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["cows = 1", "cows = 2"]


@pytest.mark.parametrize(("size", "t"), [(2, 12.706), (6, 2.571), (10, 2.262), (30, 2.045)])
def test_the_band_is_students_interval(size, t):
    sample = [-1, 1] * (size // 2)
    assert mean_and_margin(sample) == pytest.approx((0, t / math.sqrt(size - 1)), rel=1e-3)


def test_a_kind_that_has_died_out_is_counted_as_none(threads):
    chart = Chart("mayfly")
    chart.add_state("alive")
    chart.add_state("dead", final=True)
    chart.add_transition("alive", to="dead")
    (row,) = sweep(lambda world: world.spawn(chart), seeds=1, ticks=5, executor=threads).rows
    assert row["mayfly.alive"] == 0


def test_settings_that_print_alike_are_still_different_runs(threads):
    def timer(wait):
        chart = Chart("timer")
        chart.add_state("on")
        chart.add_state("off")
        chart.add_transition("on", after=wait, to="off")
        return chart

    grid = {"chart": [timer(0.1), timer(5)]}
    result = sweep(
        lambda world, chart: world.spawn(chart), grid, seeds=1, ticks=9, executor=threads
    )
    assert [row["timer.off"] for row in result.rows] == [1, 0]


SIBLING_USER = """
import herd_rules
def setup(world, fail: bool = False):
    assert not fail
    herd_rules.calls.append(1)
def world_metrics(world):
    return {"calls": len(herd_rules.calls), "rule": herd_rules.RULE}
default_ticks = 0
"""


def test_modules_beside_a_scenario_are_its_own_and_fresh_in_each_run(tmp_path, threads):
    def rows(folder, rule):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "model.py").write_text(SIBLING_USER)
        (tmp_path / folder / "herd_rules.py").write_text(f"calls = []\nRULE = {rule}")
        options = {"seeds": 2, "executor": threads, "out": tmp_path / folder / "out.csv"}
        result = sweep(tmp_path / folder / "model.py", {"fail": [False, True]}, **options)
        return result.resumed, [(row["calls"], row["rule"]) for row in result.rows[:2]]

    assert rows("one", 1) == (0, [(1, 1), (1, 1)])
    assert rows("two", 2) == (0, [(1, 2), (1, 2)])
    assert rows("two", 2) == (2, [(1, 2), (1, 2)])
    assert rows("two", 333) == (0, [(1, 333), (1, 333)])


TAXES = """
import os, pathlib, polars
{}
def setup(world, income: int = 0):
    assert income
    with open("visits.log", "a") as log:
        log.write("a run's own output is no source")
def world_metrics(world, income):
    return {{"tax": 50 if income > 99 else {}}}
default_ticks = 0
"""


@pytest.mark.parametrize(
    ("top", "tax"),
    [
        ("import rules", "rules.TAX"),
        ("", "__import__('rules').TAX"),
        ("", "int(pathlib.Path(f'{income}.txt').read_text())"),
        ("", "polars.read_csv('rates.csv').item()"),
        ("", "int(os.environ['TAX'])"),
    ],
    ids=["module", "late import", "file", "file read in Rust", "environment"],
)
def test_a_change_that_only_some_rows_show_is_noticed(tmp_path, monkeypatch, threads, top, tax):
    def taxes(rate):
        Path("rules.py").write_text(f"TAX = {rate}")
        Path("20.txt").write_text(str(rate))
        Path("rates.csv").write_text(f"tax\n{rate}\n")
        monkeypatch.setenv("TAX", str(rate))
        result = sweep("taxes.py", {"income": [0, 20, 200]}, seeds=1, executor=threads, out="o.csv")
        return result.resumed, [row["tax"] for row in result.rows]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("taxes.py").write_text(TAXES.format(top, tax))
    assert [taxes(1), taxes(1)] == [(0, [None, 1, 50]), (2, [None, 1, 50])]
    assert [taxes(2), taxes(2)] == [(0, [None, 2, 50]), (2, [None, 2, 50])]


NOTEBOOK = """
import enum, sys, attrs
from concurrent.futures import ThreadPoolExecutor
from fsm_actors import Chart
from fsm_actors.simulation import Scenario, sweep

TAX, TOWNS = int(sys.argv[1]), set("abcdefgh")
Kind = enum.Enum("Kind", "RICH POOR")
@attrs.frozen
class Payer:
    kind: Kind = Kind.POOR
    def tax(self, income):
        return len(TOWNS) if income > 99 else TAX
payer = Chart("payer", Payer)
payer.add_state("paying")
def setup(world, income, towns):
    assert income
    world.spawn(payer)
model = Scenario(setup, world_metrics=lambda world, income: {"tax": Payer().tax(income)})
grid = {"income": [0, 20, 200], "towns": frozenset(TOWNS)}
result = sweep(model, grid, seeds=1, ticks=0, executor=ThreadPoolExecutor(1), out="o.csv")
print(result.resumed, result.rows[1]["tax"])
"""


def test_code_with_no_file_is_known_again_by_another_process_until_it_changes(tmp_path):
    def printed(tax, hash_seed):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        command = [sys.executable, "-c", NOTEBOOK, tax]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert [printed("1", "1"), printed("1", "2"), printed("3", "2")] == ["0 1", "2 1", "0 3"]


def test_an_executor_that_gives_up_is_an_error_that_keeps_the_rows_so_far(herd):
    class Failing(ThreadPoolExecutor):
        def submit(self, job):
            if job.seed < 2:
                future = super().submit(job)
                future.result()
                return future
            future = Future()
            threading.Timer(
                0.2, lambda: future.cancel() and future.set_running_or_notify_cancel()
            ).start()
            return future

    with Failing(1) as executor, pytest.raises(ConnectionError, match="gave up its runs"):
        sweep(herd, seeds=3, executor=executor, out="out.csv")
    assert sweep(herd, seeds=3, workers=1, out="out.csv").resumed == 2
