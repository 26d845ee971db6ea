"""How a scenario's code and parameters reach the runs of a sweep."""

import array
import enum
import functools
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy
import numpy.typing
import pandas
import polars
import pytest

from fsm_actors import Chart, State
from fsm_actors.simulation import Scenario, ScenarioError, run, sweep
from fsm_actors.simulation.scenarios import load_scenario

pytestmark = pytest.mark.slow


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """Writes modules into a folder of their own, and imports the first."""
    monkeypatch.syspath_prepend(tmp_path)
    before = set(sys.modules)

    def write(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        return importlib.import_module(next(iter(sources)))

    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


def column(name, scenario, grid=None, **where):
    result = sweep(scenario, grid, seeds=1, ticks=3, **where or {"workers": 1})
    assert [row["error"] for row in result.failed] == []
    return [row[name] for row in result.rows]


def test_a_sweep_ships_what_a_world_on_workers_does():
    class Gait(enum.Enum):
        TROT = (2, 1.5)

        def __init__(self, beats, speed):
            self.speed = speed

    @attrs.frozen
    class Saddle:
        weight: int

    @attrs.define
    class Horse:
        x: float = 0

        @functools.cached_property
        def stride(self):
            return 2

    @functools.cache
    def drag(weight):
        return 1 / weight

    def setup(world, gait: Gait, saddle: Saddle):
        class Ride(State):
            def update(self, me, dt):
                me.data.x += gait.speed * drag(saddle.weight) * me.data.stride

        horse = Chart("horse", Horse)
        horse.add_state("ridden", Ride)
        world.spawn(horse)

    scenario = Scenario(setup, world_metrics=lambda world: {"x": world.actors()[0].data.x})
    assert column("x", scenario, {"gait": Gait.TROT, "saddle": [Saddle(1), Saddle(2)]}) == [9, 4.5]


TOLLS = """
from __future__ import annotations
from typing import Optional
import rates
def setup(world, cars: Optional[float] = 1):
    rates.paid.append(cars * rates.TOLL)
def world_metrics(world):
    return {"paid": sum(rates.paid)}
"""
RATES = "TOLL = 1\npaid = []\n"


def test_each_run_has_its_own_copy_of_the_modules_as_they_are_now(modules, caplog):
    tolls = modules(tolls=TOLLS, rates=RATES)
    tolls.rates.TOLL = 10
    assert column("paid", tolls, {"cars": [1, 2.5]}) == [10, 25]
    assert caplog.text == ""


def test_setup_can_change_the_globals_that_another_modules_functions_read(modules):
    shop = modules(
        shop="import tax\ndef setup(world, rate): tax.RATE = rate\n"
        "def world_metrics(world): return {'due': tax.due(10)}",
        tax="import shop\nRATE = 0\ndef due(price): return price * RATE",
    )
    assert column("due", shop, {"rate": [2, 3]}) == [20, 30]


PARTS = """
from __future__ import annotations
import enum, importlib, pickle, sys, typing
SIZE = 1
class Part:
    fits: Bolt
class Bolt(Part): pass
class Side(enum.Flag):
    NONE, LEFT, RIGHT, BOTH, PORT = 0, 1, 2, 3, 1
def setup(world): pass
def world_metrics(world):
    import parts, late
    return {"found": [
        parts.SIZE,
        late.Bolt is Bolt,
        globals()["SIZE"],
        sys.modules[__name__].SIZE,
        type(pickle.loads(pickle.dumps(Part()))) is Part,
        typing.get_type_hints(Part)["fits"].__name__,
        [kind.__name__ for kind in Part.__subclasses__()],
        [Side(3).name, Side(0).name, Side["PORT"].name],
    ]}
"""


def test_a_copy_is_found_by_name_as_the_module_would_be(modules, caplog):
    parts = modules(parts=PARTS, late="from parts import Bolt")
    parts.SIZE = 8
    found = [8, True, 8, 8, True, "Bolt", ["Bolt"], ["BOTH", "NONE", "LEFT"]]
    assert [row.get("found") for row in sweep(parts, seeds=2, ticks=1, workers=1).rows] == [
        found
    ] * 2
    with ThreadPoolExecutor(1) as thread:
        assert column("found", parts, executor=thread) == [found]
    assert (sys.modules["parts"], caplog.text) == (parts, "")


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("import threading\nlock = threading.Lock()", "cannot pickle '_thread.lock' object"),
        ("class Car:\n def __init_subclass__(cls): paid.append(0)", "Car runs code whenever"),
    ],
    ids=["lock", "registry"],
)
def test_modules_that_cannot_be_copied_are_refused_but_run_from_their_file(modules, more, reason):
    tolls = modules(tolls=TOLLS, rates=RATES + more)
    with pytest.raises(ScenarioError, match=f"a copy of .*tolls.*{reason}.*Pass the path"):
        sweep(tolls)
    assert column("paid", tolls.__file__, {"cars": [3, 4]}) == [3, 4]


def test_a_module_that_another_imports_is_not_split_in_two(modules, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/statutes.py").write_text("from contest import Entry")
    (tmp_path / "elsewhere/judges.py").write_text(
        "import statutes\ndef admits(entry): return isinstance(entry, statutes.Entry)"
    )
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    contest = modules(
        contest="class Entry: pass\ndef setup(world, judge): pass\n"
        "def world_metrics(world, judge): return {'admitted': judge(Entry())}"
    )
    judge = importlib.import_module("judges").admits
    with pytest.raises(ScenarioError, match="statutes imports contest"):
        sweep(contest, {"judge": judge})


DICE = """
import random, time
def setup(world, sides: int):
    random.seed(sides)
    time.sleep(0.02)  # lets other threads run
    rolls.append(random.randrange(sides))
rolls = []
def world_metrics(world):
    return {"roll": rolls[-1]}
"""


def test_runs_on_the_threads_of_one_worker_do_not_disturb_each_other(modules):
    dice, sides = modules(dice=DICE), [1000, 2000, 3000, 4000]
    with ThreadPoolExecutor(4) as threads:
        rolls = column("roll", dice, {"sides": sides}, executor=threads)
    assert rolls == [run(dice, {"sides": n}, ticks=3).values["roll"] for n in sides]


def test_a_file_takes_the_modules_beside_it_along_and_runs_its_top_level_each_time(tmp_path):
    (tmp_path / "yard").mkdir()
    (tmp_path / "yard/__init__.py").write_text("from .sizes import WIDTH")
    (sizes := tmp_path / "yard/sizes.py").write_text("WIDTH = 1000")
    (tmp_path / "visits.py").write_text("seen = []")
    (tmp_path / "model.py").write_text(
        "import random, threading, yard\nrandom.seed(1)\nlock = threading.Lock()\n"
        "def setup(world, n):\n    with lock: import visits; visits.seen.append(n)\n"
        "def world_metrics(world):\n    import visits\n"
        "    return {'all': [random.randrange(yard.WIDTH), visits.seen]}"
    )
    options = {"workers": 1, "progress": lambda *_: sizes.unlink(missing_ok=True)}
    rows = column("all", tmp_path / "model.py", {"n": [1, 2]}, **options)
    assert rows == [[137, [1]], [137, [2]]]


def test_a_files_enum_arrives_as_the_member_that_the_run_has_made(tmp_path):
    (tmp_path / "zoo.py").write_text(
        "import enum\nclass Kind(enum.Enum):\n    WOLF, LAMB = object(), object()\n"
        "def setup(world, kind=Kind.WOLF, pace=1.0): pass\n"
        "def world_metrics(world, kind, pace): return {'got': [kind is Kind.LAMB, repr(pace)]}"
    )
    grid = {"kind": list(load_scenario(tmp_path / "zoo.py").setup.__globals__["Kind"]), "pace": 2}
    assert column("got", tmp_path / "zoo.py", grid) == [[False, "2.0"], [True, "2.0"]]


def kinds_given(value, annotation=None):
    def setup(world, thing):
        pass

    setup.__annotations__ = {"thing": annotation} if annotation else {}
    scenario = Scenario(setup, world_metrics=lambda world, thing: {"kind": type(thing).__name__})
    with ThreadPoolExecutor(1) as thread:
        return column("kind", scenario, {"thing": value}, executor=thread)


@pytest.mark.parametrize(
    ("value", "annotation", "kinds"),
    [
        (numpy.eye(2), None, ["ndarray"]),
        ([numpy.eye(2), numpy.eye(3)], None, ["ndarray"] * 2),
        (numpy.arange(3), numpy.ndarray, ["ndarray"]),
        (numpy.arange(3.0), numpy.typing.NDArray[numpy.float64], ["ndarray"]),
        (pandas.Series([1, 2]), pandas.Series, ["Series"]),
        (pandas.DataFrame({"age": [1, 2]}), None, ["DataFrame"]),
        (polars.DataFrame({"age": [1, 2]}), None, ["DataFrame"]),
        (numpy.linspace(0, 1, 3), None, ["float"] * 3),
        (array.array("i", [1, 2]), int, ["int"] * 2),
        (numpy.int64(3), None, ["int"]),
        (numpy.eye(2), list, ["list"] * 2),
    ],
)
def test_only_a_flat_array_is_a_list_of_values(value, annotation, kinds):
    assert kinds_given(value, annotation) == kinds
