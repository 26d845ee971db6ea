"""On any number of workers, a run gives what it gives in one process."""

import importlib
from pathlib import Path

import attrs
import pytest

from fsm_actors.demo import arena
from fsm_actors.simulation import run
from fsm_actors.simulation.scenarios import load_scenario
from fsm_actors.world.world import driver_of

EXAMPLES = Path(__file__).parents[2] / "examples"
BAZAAR = Path(__file__).with_name("bazaar.py")
PASTURE = Path(__file__).with_name("pasture.py")


def outcome(result):
    assert result.digest is not None
    return result.digest, result.ticks, result.states, result.rows, result.actor_rows


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize(
    ("scenario", "params", "ticks"),
    [(arena.__file__, {"actors": 60}, 420), (PASTURE, {"size": 24}, 30)],
    ids=["demo", "pasture"],
)
def test_the_demo_and_a_pasture(client, scenario, params, ticks, workers):
    alone = run(scenario, params, seed=3, ticks=ticks)
    sharded = run(scenario, params, seed=3, ticks=ticks, scheduler=client, workers=workers)
    assert outcome(sharded) == outcome(alone)
    assert alone.rows[-1]["actors"] != alone.rows[0]["actors"]


@pytest.mark.parametrize(
    ("name", "params", "ticks"),
    [
        ("flocking", {"birds": 100}, 30),
        ("life", {"size": 16}, 15),
        ("virus", {"computers": 60, "turns": False}, 15),
        ("boltzmann", {"turns": False}, 15),
        ("sir", {"people": 200, "days_ill": 0.2}, None),
    ],
)
def test_the_other_models(client, name, params, ticks):
    options = {"scenario": EXAMPLES / f"{name}.py", "params": params, "seed": 1, "ticks": ticks}
    assert outcome(run(**options, scheduler=client)) == outcome(run(**options))


def test_actors_that_look_and_reach_anywhere(client, request, caplog):
    for seed in range(6 * request.config.getoption("--torture")):
        params = {"torus": bool(seed % 2), "wildness": (0.2, 0.02, 0)[seed // 2 % 3]}
        options = {"params": params, "seed": seed, "actors_per_task": (1, 9)[seed % 4 // 2]}
        caplog.clear()
        alone, crashes = run(BAZAAR, **options), sorted(caplog.messages)
        caplog.clear()
        sharded = run(BAZAAR, **options, scheduler=client, workers=2 + seed % 5)
        assert outcome(sharded) == outcome(alone), f"seed {seed}"
        assert sorted(message.splitlines()[0] for message in caplog.messages) == crashes
        assert crashes or params["wildness"] < 0.1


def test_a_save_goes_from_any_number_of_workers_to_any_other(client, tmp_path):
    three, two, one = (tmp_path / name for name in ("three", "two", "one"))
    run(BAZAAR, seed=5, ticks=12, scheduler=client, save=three)
    run(BAZAAR, seed=5, ticks=12, save=one)
    assert three.read_text() == one.read_text()
    run(BAZAAR, resume=three, ticks=9, scheduler=client, workers=2, save=two)
    assert run(BAZAAR, resume=two, ticks=9).digest == run(BAZAAR, seed=5, ticks=30).digest


def test_metrics_files_are_equal(client, tmp_path):
    run(BAZAAR, seed=2, ticks=15, metrics=tmp_path / "alone.csv")
    run(BAZAAR, seed=2, ticks=15, metrics=tmp_path / "sharded.csv", scheduler=client)
    for ending in ("csv", "actors.csv"):
        alone, sharded = (tmp_path / f"{name}.{ending}" for name in ("alone", "sharded"))
        assert sharded.read_text() == alone.read_text()


BESIDE = """
import dataclasses

@dataclasses.dataclass
class Walker:
    x: float
    y: float
    boots: object
"""
KEEPS_THINGS = """
import attrs
from fsm_actors import Chart, load_chart
from beside import Walker

PACE = None

@attrs.frozen
class Boots:
    pass

BOOTS = Boots()

def walk(me):
    me.data.x += PACE if me.data.boots is BOOTS else 1

def setup(world, pace=1.0):
    global PACE, hero
    PACE = pace
    chart = Chart("walker", Walker, public=("x", "y"))
    chart.add_state("walking")
    chart.add_state("arrived", final=True)
    chart.add_transition("walking", when=lambda me: me.data.x > 20, to="arrived")
    chart.add_transition("walking", after=0, cooldown=0.01, do=walk)
    hero, *_ = [world.spawn(chart, Walker(x, 0, BOOTS)) for x in range(0, 12, 2)]
    for _ in range(3):
        world.spawn(load_chart(WOLF))

def world_metrics(world):
    return {"hero": hero.data.x, "state": hero.state}

def should_stop(world):
    return not hero.alive
"""


def test_what_setup_keeps_in_globals_closures_refs_and_chart_files(client, write):
    write(BESIDE, "beside.py")
    scenario = write(f"WOLF = {str(EXAMPLES / 'charts' / 'wolf.csv')!r}\n{KEEPS_THINGS}")
    sharded = run(scenario, {"pace": 2.0}, seed=1, scheduler=client)
    assert sharded.values == {"hero": 22, "state": "arrived"}
    assert outcome(sharded) == outcome(run(scenario, {"pace": 2.0}, seed=1))


def test_an_empty_world(client):
    def setup(world):
        pass

    assert outcome(run(setup, seed=1, ticks=5, scheduler=client)) == outcome(
        run(setup, seed=1, ticks=5)
    )


IDIOMS = """
import collections, dataclasses, enum, functools, re, typing
from fsm_actors import Chart, State

class Breed(enum.Enum):
    PONY = (1, "small")
    STEED = (3, "large")
    CHARGER = STEED

    def __init__(self, pace, build):
        self.pace, self.build = pace, build

class Gear(enum.Flag):
    SADDLE, SHOES = 1, 2

class Gait(enum.StrEnum):
    TROT = enum.auto()

class Mark(typing.NamedTuple):
    at: float

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

@dataclasses.dataclass
class Horse:
    x: float
    y: float
    breed: Breed
    gear: Gear = Gear.SADDLE | Gear.SHOES
    marks: collections.deque = dataclasses.field(default_factory=lambda: collections.deque([], 3))

    @functools.cached_property
    def stride(self):
        return self.breed.pace * fibonacci(4) + len(re.findall("l", self.breed.build))

class Trot(State[Horse]):
    __slots__ = ("steps",)

    def enter(self, me):
        super().enter(me)
        self.steps = 0

    def update(self, me, dt):
        self.steps += 1
        me.data.x += me.data.stride if Gear.SHOES in me.data.gear else 0
        me.data.marks.append(Mark(me.data.x + Breed.CHARGER.pace))

horse = Chart("horse", Horse, public=("x", "y", "breed"))
horse.add_state(Gait.TROT, Trot)

def setup(world):
    for number in range(9):
        world.spawn(horse, Horse(3 * number, 0, list(Breed)[number % 2]), tags=[Gait.TROT])
"""


def test_python_idioms_travel(client, write):
    options = {"scenario": write(IDIOMS), "seed": 1, "ticks": 6}
    assert outcome(run(**options, scheduler=client)) == outcome(run(**options))


LANE = """
import attrs
from fsm_actors import Chart

@attrs.define
class Car:
    x: float
    y: float
    seen: list = attrs.Factory(list)

def drive(me):
    me.data.x += 0.25
    me.data.seen += [view.id for view in me.nearby(4)]

car = Chart("car", Car, public=("x", "y"))
car.add_state("driving")
car.add_transition("driving", after=0, to="driving", do=drive)

def setup(world):
    for x in range(0, 16, 2):
        world.spawn(car, Car(x, 0))
"""


def test_an_actor_that_crosses_along_x_takes_the_place_of_its_ghost(client, write):
    options = {"scenario": write(LANE), "seed": 1, "ticks": 12}
    assert outcome(run(**options, scheduler=client, workers=2)) == outcome(run(**options))


WALK = """
import attrs, dataclasses, enum, functools, typing
from fsm_actors import Chart

@attrs.define
class Spot:
    x: float
    y: float
    held: object = None

HELD = None
{}

def walk(me):
    me.data.x += pace(me.data)

chart = Chart("walker", Spot, public=("x", "y"))
chart.add_state("walking")
chart.add_transition("walking", after=0, to="walking", do=walk)

def setup(world):
    for x in range(0, 12, 2):
        world.spawn(chart, Spot(x, 0) if HELD is None else Spot(x, 0, HELD))

def actor_metrics(ref):
    return dict(x=ref.data.x)

world_options = dict(on_error="stop")
"""
ODD_DATA = {
    "dataclass with slots": """
@dataclasses.dataclass(slots=True)
class Spot:
    x: float
    y: float
pace = lambda data: 1
""",
    "private slot": """
class Spot:
    __slots__ = ("x", "y", "__pace")
    def __init__(self, x, y):
        self.x, self.y, self.__pace = x, y, 2
pace = lambda data: data._Spot__pace
""",
    "misspelt field": """
def pace(data):
    if data.x > 11:
        data.hled = 1
    return 1
""",
    "overridden field": """
@attrs.define
class Spot(Spot):
    held: object = 2
pace = lambda data: data.held
""",
    "unset field": """
@attrs.define
class Spot(Spot):
    later: int = attrs.field(init=False)
pace = lambda data: 1 + hasattr(data, "later")
""",
    "cached property": """
@attrs.define
class Spot(Spot):
    @functools.cached_property
    def start(self):
        return self.x
pace = lambda data: 1 + data.start / 8
""",
    "sentinel": "HELD = object()\npace = lambda data: 1 + (data.held == HELD)",
    "named tuple": """
class Kind(typing.NamedTuple):
    legs: int
HELD = Kind(4)
pace = lambda data: 1 + (data.held is HELD)
""",
    "enum attribute": """
class Kind(enum.Enum):
    WOLF = 2
    def __init__(self, range_):
        self.range_ = range_
pace = lambda data: Kind.WOLF.range_
""",
}


@pytest.mark.parametrize("kind", ODD_DATA)
def test_data_that_pickles_oddly(client, write, kind):
    options = {"scenario": write(WALK.format(ODD_DATA[kind])), "seed": 1, "ticks": 5}
    alone, sharded = run(**options), run(**options, scheduler=client, workers=2)
    assert (sharded.digest, sharded.actor_rows) == (alone.digest, alone.actor_rows)
    assert alone.rows[-1]["actors"] > 0


def test_an_imported_chart_spawns_another_of_its_module(client, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    client.run(lambda folder: __import__("sys").path.append(folder), str(EXAMPLES))
    boss = importlib.import_module("boss").boss

    def setup(world):
        for _ in range(3):
            world.spawn(boss)

    options = {"scenario": setup, "seed": 1, "ticks": 250, "every": 50}
    alone = run(**options)
    assert sum(n for state, n in alone.states.items() if state.startswith("minion.")) == 12
    assert outcome(run(**options, scheduler=client)) == outcome(alone)


FLIES = """
import attrs
from fsm_actors import Chart

@attrs.define
class Fly:
    age: int = 0

fly = Chart("fly", Fly)
fly.add_state("flying")
fly.add_state("dead", final=True)
fly.add_transition("flying", after=0.05, to="dead", do=lambda me: setattr(me.data, "age", 3))
heap = Chart("heap")
heap.add_state("rotting")
heap.add_transition("rotting", after=0, cooldown=9, do=lambda me: me.spawn(fly, tags=["fly"]))
seen = []

def setup(world):
    world.spawn(heap)

def world_metrics(world):
    seen.extend(world.actors("fly"))
    return {"first": seen and (seen[0].alive, seen[0].state, seen[0].data.age)}
"""


def test_a_ref_to_a_child_shows_how_it_ended(client, write):
    options = {"scenario": write(FLIES), "seed": 1, "ticks": 6}
    alone = run(**options)
    assert list(alone.values["first"]) == [False, "dead", 3]
    assert outcome(run(**options, scheduler=client)) == outcome(alone)


def test_traffic_grows_with_the_border_and_not_the_population(client):
    def bytes_per_tick(birds, size):
        seen = []
        flocking = attrs.evolve(
            load_scenario(EXAMPLES / "flocking.py"),
            world_metrics=None,
            should_stop=lambda world: seen.append(driver_of(world).coordinator.traffic.copy()),
        )
        run(flocking, {"birds": birds, "size": size}, seed=1, ticks=9, scheduler=client, workers=2)
        assert seen[-1]["fetches"] == seen[3]["fetches"] > 0  # only until the reach is known
        return (seen[-1]["bytes"] - seen[3]["bytes"]) / 5

    assert 2 < bytes_per_tick(3200, 400) / bytes_per_tick(200, 100) < 6  # 16 times the birds


SWARM = """
import attrs
from fsm_actors import Chart

@attrs.define
class Ant:
    x: float
    y: float

ant = Chart("ant", Ant, public=("x", "y"))
ant.add_state("here")
queen = Chart("queen")
queen.add_state("laying")
lay = lambda me: [me.spawn(ant, Ant(100 + me.random.random(), 0)) for _ in range(300)]
queen.add_transition("laying", after=0, do=lay)

def setup(world):
    world.spawn(queen)
"""


def test_borders_are_drawn_anew_around_a_crowd(client, write, frequent_checkpoints):
    excess = []

    def should_stop(world):
        excess.append(driver_of(world).coordinator.surely(lambda router: router.excess()))
        return max(excess) >= 150 and excess[-1] <= 1

    swarm = load_scenario(write(SWARM))
    sharded = run(attrs.evolve(swarm, should_stop=should_stop), seed=1, ticks=200, scheduler=client)
    assert sharded.ticks < 200
    assert sharded.digest == run(swarm, seed=1, ticks=sharded.ticks).digest
