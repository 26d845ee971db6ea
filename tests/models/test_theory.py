"""The examples in exact time, and the ants, agree with theory. Each interval is of 99.7%."""

import math
from statistics import fmean, stdev

import ants
import emergency
import networkx as nx
import pytest
import seir
from scipy.optimize import brentq
from support import chart_of

from fsm_actors.simulation import Simulation, run

pytestmark = pytest.mark.slow


def agrees(samples, theory):
    return fmean(samples) == pytest.approx(theory, abs=3 * stdev(samples) / len(samples) ** 0.5)


def final_size(r0, seeded):
    return brentq(lambda z: 1 - (1 - seeded) * math.exp(-r0 * z) - z, 1e-9, 1)


def outbreaks(seeds, **params):
    return [run(seir, params, seed=seed).rows[-1]["ever infected"] for seed in range(seeds)]


@pytest.mark.parametrize(("detection", "r0"), [(0, 2), (0.05, 1.6)])
def test_a_well_mixed_epidemic_has_the_final_size(detection, r0):
    alone = {"household": 1, "workplace": 1, "people": 1000, "infected": 20}
    sizes = outbreaks(12, strangers=0.4, detection=detection, **alone)
    assert agrees(sizes, final_size(r0, 0.02))
    assert not agrees(sizes, final_size(r0 * 1.15, 0.02))


def test_a_force_of_infection_from_the_count_gives_the_final_size_too():
    person = chart_of("S I R.", None)
    person.add_transition("S", rate=lambda me: 2 * me.count("I") / 200, to="I")
    person.add_transition("I", rate=1, to="R")

    def size(seed):
        simulation = Simulation(lambda world: None, seed=seed, exact=True, tick_rate=0.01)
        for number in range(200):
            simulation.world.spawn(person, state="I" if number < 10 else "S")
        simulation.step()
        return simulation.world.count("R") / 200

    assert agrees([size(seed) for seed in range(20)], final_size(2, 0.05))


@pytest.mark.parametrize(
    ("kind", "out"), [("home", 1 / 5), ("work", 1 / 5 + 0.3)], ids=["home", "work"]
)
def test_between_two_people_infection_races_recovery_and_at_work_quarantine(kind, out):
    params = {"people": 2000, "infected": 1000, "strangers": 0, "detection": 0.3}
    params |= {"household": 2, "workplace": 2, "home": 0, "work": 0, kind: 0.2}
    mixed = 1000 / 1999  # the chance that a healthy person's partner is one of the first cases
    assert agrees(outbreaks(6, **params), 0.5 + 0.5 * mixed * 0.2 / (0.2 + out))


def test_quarantine_cuts_the_links_to_work_only():
    (
        simulation := Simulation(seir, {"people": 200, "detection": 0.3, "infected": 50}, seed=1)
    ).step(4)
    home, work = simulation.world.graph("home"), simulation.world.graph("work")
    confined = [who for who, state in home.nodes(data="state") if state == "quarantined"]
    assert {(home.degree(who), work.degree(who)) for who in confined} == {(3, 0)}
    assert max(map(len, nx.connected_components(work))) <= 10


def erlang_c(servers, load):
    waiting = load**servers / math.factorial(servers) / (1 - load / servers)
    return waiting / (waiting + sum(load**n / math.factorial(n) for n in range(servers)))


def test_the_department_has_the_waits_of_erlang_and_cobham():
    rows = [run(emergency, seed=seed, ticks=100).rows[-1] for seed in range(10)]
    residual = erlang_c(5, 4) / 5
    loads = [0, 0.2 * 0.8, 0.55 * 0.8, 0.8]  # of all up to each priority
    theory = {f"wait({n})": residual / (1 - loads[n - 1]) / (1 - loads[n]) for n in (1, 2, 3)}
    theory |= {"wait": (wait := erlang_c(5, 4) / (5 - 4)), "queue": 4 * wait, "utilization": 0.8}
    for name, value in theory.items():
        assert agrees([row[f"doctors.{name}"] for row in rows], value), name
    assert [round(value, 2) for value in theory.values()][:4] == [0.13, 0.24, 0.99, 0.55]


def test_the_pheromone_is_what_was_dropped_less_its_decay_and_no_food_is_lost():
    simulation = Simulation(ants, {"size": 31, "ants": 50}, seed=1)
    world, expected = simulation.world, 0
    food = world.layer("food").sum()
    for _ in range(200):
        finders = {ref.id for ref in world.actors() if ref.state == "searching"}
        carriers = world.count("carrying")
        simulation.step()
        carriers += sum(ref.id in finders and ref.state == "carrying" for ref in world.actors())
        expected = (expected + 30 * carriers) * math.exp(-0.04)
        assert world.layer("pheromone").sum() == pytest.approx(expected)
    in_hand = food - world.layer("food").sum() - simulation.rows[-1]["delivered"]
    assert expected > 0
    assert world.count("carrying") <= in_hand <= 50


def test_trails_bring_the_food_home_sooner():
    def delivered(drop):
        params = {"drop": drop, "ants": 50}
        return [run(ants, params, seed=seed, ticks=300).rows[-1]["delivered"] for seed in range(3)]

    assert min(delivered(30)) > max(delivered(0))
