"""A resource serves by priority, takes back what a stopped holder had, and measures itself."""

import contextlib
import math
import pickle
import sqlite3
from fractions import Fraction
from pathlib import Path

import attrs
import pytest

from fsm_actors import ANY, Chart, Restart, State, open_worlds
from fsm_actors.queues import Granted, Release, Request, Resource, resource
from fsm_actors.simulation import Scenario, ScenarioError, Simulation, run, sweep


@attrs.define
class Visit:
    at: float
    priority: int = 0
    stay: float = 10
    patience: float = math.inf
    is_polite: bool = True
    served: float | None = None


class Waiting(State):
    def enter(self, me):
        me.send("desk", Request(me.data.priority))


def leave(me):
    if me.data.is_polite:
        me.send("desk", Release())
    else:
        me.stop()


customer = Chart("customer", Visit)
for state in "away", "waiting", "served", "done":
    customer.add_state(state, Waiting if state == "waiting" else None)
customer.add_transition("away", after=lambda me: me.data.at, to="waiting")
customer.add_transition("waiting", after=lambda me: me.data.patience, do=leave, to="done")
customer.add_transition("waiting", on=Granted, to="served")
customer.add_transition("served", after=lambda me: me.data.stay, do=leave, to="done")
customer.add_transition(ANY, on=Granted, do=lambda me, _: setattr(me.data, "served", me.now))


def shop(capacity, *visits, exact=True):
    simulation = Simulation(lambda world: None, seed=1, exact=exact, tick_rate=1)
    simulation.world.spawn(resource, Resource(capacity), name="desk")
    return simulation, [simulation.world.spawn(customer, visit) for visit in visits]


def served(simulation, refs, ticks=100):
    simulation.step(ticks)
    return [ref.data.served for ref in refs]


def test_the_lowest_priority_goes_first_and_equals_in_order_of_arrival():
    visits = Visit(0, 5), Visit(1, 2), Visit(2, 1), Visit(3, 2), Visit(4, 1)
    assert served(*shop(1, *visits)) == [0, 30, 10, 40, 20]


def test_with_ticks_the_mail_takes_its_time():
    assert served(*shop(1, Visit(1), Visit(2), exact=False)) == [2, 13]


@pytest.mark.parametrize("is_polite", [True, False], ids=["releases", "stops"])
def test_a_holder_gives_back_and_one_who_waits_gives_up(is_polite):
    first, second = Visit(0, is_polite=is_polite), Visit(1, patience=2, is_polite=is_polite)
    simulation, refs = shop(1, first, second, Visit(2))
    assert served(simulation, refs) == [0, None, 10]
    assert (simulation.world.view("desk").busy, simulation.world.view("desk").waiting) == (0, 0)


def test_metrics_are_weighted_by_time():
    simulation, _ = shop(2, Visit(0), Visit(0.5), Visit(4, 1), Visit(5, patience=1))
    simulation.step(40)
    assert {name: value for name, value in simulation.rows[-1].items() if "desk" in name} == {
        "desk.served": 3,
        "desk.wait": 6 / 3,
        "desk.queue": (6 + 1) / 40,
        "desk.utilization": 30 / 80,
        "desk.wait(0)": 0,
        "desk.wait(1)": 6,
    }


def test_a_new_capacity_serves_at_once_and_counts_from_then():
    simulation, refs = shop(0, Visit(0), Visit(0))
    simulation.step(5)
    simulation.set("desk", capacity=4)
    assert served(simulation, refs, 20) == [5, 5]
    assert simulation.world["desk"].data.metrics(25)["utilization"] == 20 / 80


def test_a_queue_is_saved(tmp_path):
    simulation, _ = shop(1, Visit(0), Visit(1, 1), Visit(2), Visit(2.5, patience=1))
    simulation.step(5)
    simulation.save(path := tmp_path / "shop.json")
    restored = Simulation(lambda world: None, resume=path, charts=[resource, customer])
    assert served(restored, restored.world.actors()[1:]) == [0, 20, 10, None]


def test_mistakes_do_the_resource_no_harm(caplog):
    with pytest.raises(ValueError, match="capacity is -1"):
        Resource(-1)
    with pytest.raises(TypeError, match="priority is 'high'"):
        Request("high")
    simulation, refs = shop(1, Visit(0, Fraction(1, 2)), Visit(1))
    simulation.send("desk", Request())
    assert "comes from no actor" in caplog.text
    with pytest.raises(ValueError, match=r"capacity is 1\.5"):
        simulation.set("desk", capacity=1.5)
    assert served(simulation, refs) == [0, 10]
    assert simulation.rows[-1]["desk.wait(0.5)"] == 0


def test_a_release_from_an_exit_hook_covers_a_restart(caplog):
    class Using(Waiting):
        def exit(self, me):
            me.send("desk", Release())

    chart = Chart("flaky")
    chart.add_state("using", Using)
    chart.add_transition("using", after=5, do=lambda me: 1 / (me.now > 5))
    simulation, refs = shop(1, Visit(1))
    simulation.world.spawn(chart, Visit(0), on_error=Restart())
    assert (served(simulation, refs), "restarts" in caplog.text) == ([5], True)


flaky = customer.copy("flaky")
flaky.add_transition(ANY, on="trip", do=lambda me, _: 1 / 0)
flaky.add_transition("away", on="ask", do=lambda me, _: me.send("desk", Request()))


@pytest.mark.parametrize("keep_data", [False, True])
@pytest.mark.parametrize("way", ["plain", "fork", "save"])
@pytest.mark.parametrize(("capacity", "other_served"), [(1, 5), (0, None)], ids=["holds", "waits"])
def test_a_restart_gives_back_and_leaves_the_queue(
    capacity, other_served, way, keep_data, tmp_path
):
    simulation, _ = shop(capacity, Visit(3, stay=50))
    simulation.world.spawn(flaky, Visit(2), name="flaky", on_error=Restart(keep_data=keep_data))
    simulation.step(5)
    if way == "fork":
        simulation = simulation.fork()
    elif way == "save":
        simulation.save(path := tmp_path / "shop.json")
        simulation = Simulation(lambda world: None, resume=path, charts=[resource, customer, flaky])
    simulation.send("flaky", "trip")
    assert served(simulation, simulation.world.actors()[1:2], 1) == [other_served]
    desk = simulation.world.view("desk")
    assert (desk.busy, desk.waiting) == (capacity, 1 - capacity)


def test_a_save_of_version_3_knows_what_a_restart_is_to_give_back():
    path = Path(__file__).parents[1] / "fixtures" / "lenders-v3.json"
    simulation = Simulation(lambda world: None, resume=path, charts=[resource, customer, flaky])
    simulation.send("flaky", "trip")
    assert served(simulation, simulation.world.actors()[1:2], 1) == [5]


@pytest.mark.parametrize("exact", [False, True])
def test_a_request_that_follows_a_restart_stands(exact):
    simulation, _ = shop(3, exact=exact)
    simulation.world.spawn(flaky, Visit(50), name="flaky", on_error=Restart())
    for event in "ask", "ask", "trip", "ask":
        simulation.send("flaky", event)
    simulation.step(3)
    assert simulation.world.view("desk").busy == 1


async def test_a_stored_room_knows_what_a_restart_is_to_give_back(tmp_path):
    def setup(world, _):
        world.spawn(resource, Resource(1), name="desk")
        world.spawn(flaky, Visit(50), name="flaky", on_error=Restart())

    options = {"store": tmp_path / "rooms.db", "charts": [resource, flaky], "paused": True}
    for event, busy in ("ask", 1), ("trip", 0):
        async with open_worlds(setup, **options) as rooms, rooms.use("shop") as world:
            await world.step(2)
            await world.flush()
            await world["flaky"].send(event)
            await world.step(3)
            await world.flush()
            assert world.view("desk").busy == busy
            with contextlib.closing(sqlite3.connect(options["store"])) as database, database:
                database.execute("DELETE FROM fsm_actors_leases")  # As with a kill, no snapshot.


def test_only_the_requests_that_follow_a_withdrawal_are_served():
    def ask(me):
        for event in Request(0), Request(0), Release(), Request(2), Request(1), Request(3):
            me.send("desk", event)

    greedy = Chart("greedy")
    greedy.add_state("on")
    greedy.add_transition("on", after=1, do=ask)
    greedy.add_transition("on", on=Granted, do=lambda me, _: me.send("desk", Release()))
    simulation, _ = shop(1, Visit(0))
    simulation.world.spawn(greedy)
    simulation.step(20)
    desk = simulation.world["desk"].data
    assert (desk.busy, desk.waiting) == (0, 0)
    waits = {name: value for name, value in desk.metrics(20).items() if "(" in name}
    assert waits == {"wait(0)": 0, "wait(1)": 9, "wait(2)": 9, "wait(3)": 9}


def rush(world, stay: float = 1):
    """A desk that is in use for the first 5 seconds, and again from 12 to 14."""
    world.spawn(resource, name="desk")
    for visit in Visit(0, stay=3), Visit(1, stay=2), Visit(12, stay=2):
        world.spawn(customer, visit)


@pytest.mark.parametrize("way", ["run", "seed", "params", "sweep", "saved branch", "resume"])
def test_a_branch_measures_a_resource_without_the_warm_up(way, tmp_path):
    scenario = Scenario(rush, world_options={"exact": True, "tick_rate": 1})
    (warm := Simulation(scenario, seed=1)).step(10)
    (warm.fork(seed=2) if way == "saved branch" else warm).save(path := tmp_path / "warm.json")
    if way in ("seed", "params"):
        # The warm-up's own seed and value, as in the control of an experiment.
        (fork := warm.fork(seed=1) if way == "seed" else warm.fork(params={"stay": 1})).step(10)
        row = fork.rows[-1]
    elif way == "sweep":
        (row,) = sweep(scenario, {}, seeds=[1], resume=path, ticks=10, workers=1).rows
    else:
        row = (
            run(warm, seed=1, ticks=10) if way == "run" else run(scenario, resume=path, ticks=10)
        ).values
    expected = [3, 2 / 3, 0.1, 0.35] if way == "resume" else [1, 0, 0, 0.2]
    columns = "served", "wait", "queue", "utilization"
    assert [row[f"desk.{column}"] for column in columns] == pytest.approx(expected)


def test_units_that_outlast_a_cut_in_capacity_count_as_offered():
    simulation, _ = shop(2, Visit(0), Visit(0))
    simulation.step()
    simulation.set("desk", capacity=0)
    simulation.step(5)
    assert simulation.rows[-1]["desk.utilization"] == 1


def test_close_priorities_have_columns_of_their_own():
    simulation, _ = shop(1, Visit(0, 1_000_001), Visit(1, 1_000_002))
    simulation.step(12)
    assert [simulation.rows[-1][f"desk.wait({n})"] for n in (1_000_001, 1_000_002)] == [0, 9]


def test_a_resource_and_a_state_cannot_share_a_column():
    (chart := Chart("desk")).add_state("wait")
    with pytest.raises(ScenarioError, match=r"desk\.wait is a column of a resource and of a state"):
        Simulation(lambda world: (world.spawn(chart), world.spawn(resource, name="desk")))


def only_a_desk(world):
    world.spawn(resource, Resource(3))


def test_a_resource_is_pickled_and_tabled():
    (row,) = pickle.loads(pickle.dumps(Simulation(only_a_desk))).actor_table()
    assert list(row.items())[-3:] == [("capacity", 3), ("busy", 0), ("waiting", 0)]
