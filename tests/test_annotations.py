"""Annotations that name what only a type checker imports, or what is defined further down."""

import subprocess
import sys

import pytest

SCRIPT = """
import abc, dataclasses, functools, pathlib, typing
import attrs
from fsm_actors import Chart, State, load_chart
from fsm_actors.chart.chart import freeze
from fsm_actors.inspector.events import blank_fields, make_event
from fsm_actors.simulation import Scenario, run, sweep
if typing.TYPE_CHECKING:
    from collections.abc import Sized
    from fsm_actors import Context, World
ALIASES

@attrs.define
class Miner:
    best: Ore | None = None
    sack: Sized = ()
    dug: Weight = 0
    seams: Seam = ()

    @functools.cached_property
    def pace(self) -> int:
        return 2

@dataclasses.dataclass(frozen=True)
class Ore:
    weight: Weight
    finder: Context | None = None
    notes: typing.Unheard = None

class Vein(typing.NamedTuple):
    ore: Ore
    beside: list[Sized] = ()

def logged(hook):
    @functools.wraps(hook)
    def call(*arguments: Sized):
        return hook(*arguments)
    return call

@functools.cache
def ore_of(weight: Sized) -> Ore:
    return Vein(Ore(weight)).ore

class Work(State, abc.ABC):
    boss: Context

class Dig(Work):
    def update(self, me: Context[Miner], dt: float, *, more: Sized = 1) -> None:
        me.data.best = ore_of(me.data.pace)
        me.data.dug += me.data.best.weight * more

def rest(length: Sized = 1) -> State:
    return State()

@logged
def weigh(me: Context, ore: Ore) -> None: ...

mine = Chart("mine", Miner)
mine.add_state("digging", Dig)
mine.add_state("resting", rest)
mine.add_transition("digging", on=Ore, do=weigh, to="resting")

def setup(world: World, miners: Weight = 1, sacks: Sized = ()) -> None:
    for _ in range(miners):
        world.spawn(mine)

def metrics(world: World, miners: int) -> dict[str, Sized]:
    return {"dug": sum(ref.data.dug for ref in world.actors())}

def options(miners: int) -> dict[str, Sized]:
    return {"tick_rate": 10}

scenario = Scenario(setup, world_options=options, world_metrics=metrics)
run(scenario, {"miners": 2, "sacks": "ab"}, seed=0, ticks=2, save="mine.json")
alone = run(scenario, {"sacks": "ab"}, ticks=1, resume="mine.json")
(row,) = sweep(scenario, {"miners": 2, "sacks": "ab"}, seeds=1, ticks=3, workers=1).rows
assert row["error"] is None, row["error"]
assert (row["dug"], row["digest"]) == (12, alone.digest)

assert blank_fields(Ore) == {"weight": None, "finder": None, "notes": None}
assert make_event(freeze(mine), "Ore", {"weight": 3}) == Ore(3)
try:
    make_event(freeze(mine), "Ore", {"weight": "heavy"})
except ValueError as error:
    print(error)

def tired(me: Context) -> bool:
    return True

pathlib.Path("shift.yaml").write_text(
    "{states: {work: {}, home: {}}, transitions: [{from: work, when: tired(), to: home}]}"
)
print(load_chart("shift.yaml", data_class=Miner, bind={"tired": tired}).name)
"""
ALIASES = (
    "type Weight = int\ntype Many[T] = tuple[T, ...]\ntype Seam = Many[Seam] | Ore"
    if sys.version_info >= (3, 12)
    else "Weight, Seam = int, tuple"
)


@pytest.mark.parametrize("first_line", ["from __future__ import annotations", ""])
def test_charts_saves_sweeps_and_the_inspector_take_them(tmp_path, first_line):
    if not first_line and sys.version_info < (3, 14):
        pytest.skip("Annotations are lazy from Python 3.14.")
    (tmp_path / "mine.py").write_text(first_line + SCRIPT.replace("ALIASES", ALIASES))
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout == 'Ore.weight is "heavy". It takes int.\nshift\n'
