"""A rate that is a function follows what it reads, and spends one draw against it."""

import math
from statistics import fmean

import attrs
import pytest
from support import chart_of, hooks, started

from fsm_actors import Chart, Restart, StateMachine
from fsm_actors.maps import Network
from fsm_actors.simulation import Simulation

either_time = pytest.mark.parametrize("exact", [False, True], ids=["ticks", "exact"])


def firing(rate, **states):
    chart = chart_of("a b", None, public=("hp",), **states)
    chart.add_transition("a", rate=rate, to="b", do=lambda me: me.data.log.append(me.now))
    return chart


@either_time
def test_an_infection_spreads_along_a_line(exact):
    person = Chart("person", attrs.make_class("Place", ["node"]), public=("node",))
    person.add_state("S")
    person.add_state("I")
    person.add_transition("S", rate=lambda me: 5 * me.count("I", radius=1), to="I")
    options = {"space": Network([(n, n + 1) for n in range(9)]), "tick_rate": 10, "exact": exact}
    world = (simulation := Simulation(lambda world: None, seed=1, **options)).world
    for node in range(10):
        world.spawn(person, person.data_class(node), state="S" if node else "I")
    simulation.step(1000)
    assert world.count("I") == 10


@either_time
def test_a_rate_follows_the_time_of_day(exact):
    chart = chart_of("a", None)
    day = lambda me: 8 if 8 <= me.now % 24 < 16 else 0  # noqa: E731
    chart.add_transition("a", rate=day, do=lambda me: me.data.log.append(me.now % 24))
    simulation = Simulation(lambda w: w.spawn(chart), seed=1, tick_rate=1, exact=exact, every=0)
    simulation.step(24 * 300)
    arrivals = simulation.world.actors()[0].data.log
    assert 8 < min(arrivals) <= max(arrivals) <= 16
    assert len(arrivals) == pytest.approx(19_200, abs=3 * 19_200**0.5)


@pytest.mark.parametrize("rate", [1, 4])
def test_without_exact_time_a_rate_of_the_time_is_that_of_each_ticks_start(rate):
    def count(function):
        chart = chart_of("a", None)
        chart.add_transition("a", rate=function, do=lambda me: me.data.log.append(0))
        simulation = Simulation(lambda w: w.spawn(chart), seed=1, tick_rate=rate, every=0)
        simulation.step(400 * rate)
        return len(simulation.world.actors()[0].data.log)

    assert count(lambda me: 50 * (me.now % 2 < 1)) == pytest.approx(10_000, abs=300)


def test_one_draw_is_spent_against_the_rate_as_it_goes():
    def fired(rate):
        tap = Chart("tap")
        for state in "on", "off", "double":
            tap.add_state(state)
        tap.add_transition("on", after=0.001, to="off")
        tap.add_transition("off", after=5, to="double")
        world = (simulation := Simulation(lambda world: None, seed=1, exact=True, every=0)).world
        ref = world.spawn(firing(rate))
        world.spawn(tap, name="tap")
        simulation.step(6000)
        return ref.data.log[0]

    steady = fired(lambda me: 1)
    varied = fired(lambda me: {"on": 1, "off": 0, "double": 2}[me.view("tap").state])
    assert varied == pytest.approx(5.001 + (steady - 0.001) / 2)


def test_a_rate_of_constant_data_has_the_draws_of_a_number():
    def fired(rate):
        simulation = Simulation(lambda w: w.spawn(firing(rate)), seed=3, exact=True, every=0)
        simulation.step(6000)
        return simulation.world.actors()[0].data.log

    assert fired(lambda me: me.data.hp) == fired(5) != []


def test_an_actor_whose_rate_reads_views_sleeps_until_one_changes():
    asked = []
    reader = firing(lambda me: asked.append(me.view("sign").hp) or 0)
    world = (simulation := Simulation(lambda world: None, seed=1, tick_rate=1, every=0)).world
    world.spawn(reader)
    sign, other = (world.spawn(reader.copy(n), name=n, state="b") for n in ("sign", "other"))
    simulation.step(5)
    asked.clear()
    simulation.set(other, hp=1)
    simulation.step(10**9)
    simulation.set(sign, hp=1)
    simulation.step(10**9)
    assert asked == [1]


def test_a_rate_follows_data_that_an_update_changes_in_a_world_and_alone():
    def age(me):
        me.data.x += 0.02

    chart = firing(lambda me: me.data.x, a={"behavior": hooks(update=age)})
    simulation = Simulation(
        lambda w: [w.spawn(chart) for _ in range(1000)], seed=1, tick_rate=50, every=0
    )
    simulation.step(300)
    times = [ref.data.log[0] for ref in simulation.world.actors()]
    assert fmean(times) == pytest.approx(math.sqrt(math.pi / 2), abs=0.07)  # Rayleigh's
    (machine := StateMachine(chart, seed=1)).start()
    while machine.state == "a":
        machine.update(1 / 50)
    assert machine.data.log == times[:1]


def test_a_machine_alone_follows_the_time():
    machine = started(firing(lambda me: 1e6 * (me.time_in_state >= 3)))
    for _ in range(10):
        machine.update(1)
    assert machine.data.log == [4]


def test_a_rate_that_only_draws_keeps_its_value_through_updates_and_forks():
    chart = firing(
        lambda me: me.random.random() / 100, a={"behavior": hooks(update=lambda me: None)}
    )

    def fired(chart, forks):
        simulation = Simulation(lambda w: w.spawn(chart), seed=1, tick_rate=0.1, every=0)
        for _ in range(500):
            (simulation := simulation.fork() if forks else simulation).step()
        return simulation.world.actors()[0].data.log

    assert fired(chart, True) == fired(firing(lambda me: me.random.random() / 100), False) != []


def test_a_rate_that_fails_in_a_review_is_that_actors_crash():
    reader = firing(lambda me: 0 / me.view("sign").hp)
    world = (simulation := Simulation(lambda world: None, seed=1)).world
    world.spawn(reader)
    simulation.set(world.spawn(reader, name="sign", state="b"), hp=0)
    with pytest.raises(ZeroDivisionError) as caught:
        simulation.step()
    assert "in `rate` of state 'a'" in caught.value.__notes__[0]


@pytest.mark.parametrize("options", [{}, {"turns": True}, {"exact": True}], ids=str)
@pytest.mark.parametrize("by_mail", [True, False], ids=["mail", "update"])
def test_a_rate_that_is_switched_at_each_ticks_end_loses_no_firing(options, by_mail):
    def flip(me, *_):
        me.data.hp = 5 - me.data.hp

    chart = chart_of("a", None if by_mail else hooks(update=flip))
    chart.add_transition("a", rate=lambda me: me.data.hp, do=lambda me: me.data.log.append(0))
    chart.add_transition("a", on="flip", do=flip)
    switch = chart_of("a", hooks(update=lambda me: me.send("lamp", "flip"))).copy("switch")
    simulation = Simulation(lambda world: None, seed=1, tick_rate=1, every=0, **options)
    lamp = simulation.world.spawn(chart, name="lamp")
    if by_mail:
        simulation.world.spawn(switch)
    simulation.step(4000)
    assert len(lamp.data.log) == pytest.approx(10_000, abs=300)


def test_a_fork_keeps_a_rate_that_came_from_an_event():
    chart = chart_of("a b c", None)
    chart.add_transition("a", on="dose", to="b")
    chart.add_transition("b", rate=lambda me: 100 if me.event else 0, to="c")
    simulation = Simulation(lambda world: world.spawn(chart, name="x"), seed=1, tick_rate=1)
    simulation.send("x", "dose")
    (fork := simulation.fork()).step(2)
    assert fork.world["x"].state == "c"


@pytest.mark.parametrize("seed", range(5))
def test_a_fork_has_the_future_of_an_actor_that_a_rate_has_crashed(seed):
    chart = chart_of("a", None)
    crash = lambda me: 1 / (me.random.random() > 0.1)  # noqa: E731
    chart.add_transition("a", rate=lambda me: me.random.uniform(1, 3), do=crash)
    chart.add_transition("a", after=2, cooldown=2, immediate=True, do=lambda me: None)
    options = {"seed": seed, "tick_rate": 1, "on_error": Restart(100, 1)}
    simulation = Simulation(lambda world: world.spawn(chart), **options)
    for _ in range(20):
        (fork := simulation.fork()).step()
        simulation.step()
        assert fork.digest() == simulation.digest()
