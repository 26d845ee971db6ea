"""What the example models on maps are known to do. `benchmarks/models.py` compares with Mesa."""

from statistics import fmean

import boltzmann
import life
import networkx as nx
import pytest
import schelling
import sugarscape
import virus
import wolf_sheep

from fsm_actors import Chart
from fsm_actors.simulation import Simulation, run

either_way = pytest.mark.parametrize("turns", [True, False], ids=["turns", "ticks"])


def places(refs):
    return [(ref.data.x, ref.data.y) for ref in refs]


# Wolves and sheep.


SCARECROW = Chart("scarecrow", wolf_sheep.Animal, public=("x", "y"))
SCARECROW.add_state("standing")


@pytest.fixture
def meadow(monkeypatch):
    """Makes an empty one, in which nobody has young."""
    monkeypatch.setattr(wolf_sheep, "FERTILITY", {"sheep": 0, "wolf": 0})
    return lambda **params: Simulation(wolf_sheep, {"sheep": 0, "wolves": 0} | params, seed=1)


def release(sim, species, x, y, energy=10):
    animal = wolf_sheep.Animal(x, y, species, energy)
    return sim.world.spawn(wolf_sheep.CHARTS[species], animal, tags=[species])


@either_way
def test_one_sheep_feeds_one_wolf_also_across_the_edge_and_all_grow_older(meadow, turns):
    sim = meadow(size=5, wolf_gain=100, turns=turns)
    prey, pack = release(sim, "sheep", 0, 0), [release(sim, "wolf", 4, 0) for _ in range(3)]
    for x, y in (1, 0), (0, 1), (0, 4):  # These leave the sheep no safe cell to go to.
        sim.world.spawn(SCARECROW, wolf_sheep.Animal(x, y, "wolf", 0), tags=["wolf"])
    sim.step(ticks := 1 if turns else 2)
    energies = sorted(ref.data.energy + ticks for ref in pack)
    assert (prey.alive, energies) == (False, [10, 10, 110])


def test_a_grazed_cell_stays_bare_for_as_long_as_regrowth_says(meadow):
    sim = meadow(size=1, regrowth=3)
    sim.step(4)
    sheep, energies = release(sim, "sheep", 0, 0), []
    for _ in range(6):
        sim.step()
        energies.append(sheep.data.energy)
    assert energies == [13, 12, 11, 10, 13, 12]


def test_a_wolf_that_finds_nothing_has_its_young_where_it_went(meadow):
    sim = meadow(size=5)
    wolf_sheep.FERTILITY["wolf"] = 1
    release(sim, "wolf", 2, 2, energy=9)
    sim.step()
    mother, cub = sim.world.actors()
    assert mother.data == cub.data
    assert (cub.data.energy, places([cub]) == [(2, 2)]) == (4, False)


@either_way
def test_wolves_die_out_without_sheep_but_sheep_live_on_without_wolves(turns):
    def left(**params):
        return run(wolf_sheep, {"size": 10, "turns": turns} | params, seed=1, ticks=80).rows[-1]

    assert left(sheep=0, wolves=20)["actors"] == 0
    assert 10 < left(sheep=20, wolves=0)["actors"] < 60  # 100 cells feed 100 * 4 / 11 of them.


# Schelling.


@either_way
def test_mild_preferences_segregate_and_no_lot_is_given_twice(turns):
    sim = Simulation(schelling, {"size": 16, "turns": turns}, seed=1)
    for _ in range(40):
        sim.step()
        assert len(set(places(sim.world.actors()))) == sim.world.count()
    assert sim.rows[1]["alike"] == pytest.approx(0.5, abs=0.06)
    assert sim.rows[-1]["alike"] > 0.75


def test_a_full_town_keeps_one_lot_to_move_to():
    sim = Simulation(schelling, {"size": 3, "density": 1, "wants": 1}, seed=1)
    before = places(sim.world.actors())
    sim.step(2)
    assert len(before) == 8
    assert places(sim.world.actors()) != before


# Sugarscape.


def test_the_ants_that_survive_see_further_and_need_less():
    first, *_, last = run(sugarscape, {"size": 30, "ants": 100}, seed=1, ticks=40).rows
    assert 15 < last["actors"] < 70
    assert last["vision"] > first["vision"]
    assert last["needs"] < first["needs"] - 1


@pytest.mark.parametrize("short", sugarscape.GOODS)
def test_an_ant_goes_for_the_good_that_it_is_short_of(short):
    sim = Simulation(sugarscape, {"size": 10, "ants": 0}, seed=1)
    needs = dict.fromkeys(sugarscape.GOODS, 1)
    stock = dict.fromkeys(sugarscape.GOODS, 1000.0) | {short: 2.0}
    ant = sim.world.spawn(sugarscape.ant, sugarscape.Ant(4, 4, 5, needs, stock))
    sim.step()
    assert ant.data.stock[short] == 2 + 4 - 1
    assert sim.world.layer(short)[ant.data.x, ant.data.y] == 1  # It has begun to grow back.


# Boltzmann.


def test_with_turns_every_coin_is_in_a_purse_and_the_gini_nears_two_thirds():
    # Wealth tends to the geometric distribution with a mean of 1: half have none.
    sim = Simulation(boltzmann, seed=1)
    for _ in range(100):
        sim.step()
        assert sum(ref.data.coins for ref in sim.world.actors()) == 100
    assert fmean(row["gini"] for row in sim.rows[40:]) == pytest.approx(2 / 3, abs=0.03)
    assert fmean(row["broke"] for row in sim.rows[40:]) == pytest.approx(50, abs=3)


def test_with_ticks_the_coins_in_the_mail_make_the_gini_look_higher():
    sim = Simulation(boltzmann, {"turns": False}, seed=1)
    sim.step(100)
    assert sum(ref.data.coins for ref in sim.world.actors()) < 85
    assert fmean(row["gini"] for row in sim.rows[40:]) > 0.72


# The virus.


def sure_outbreak(**params):
    """A simulation, and how many links lie between the first case and each that it can reach."""
    sim = Simulation(virus, {"infected": 1, "spread": 1} | params, seed=1)
    (first,) = in_state(sim, "infected")
    return sim, nx.shortest_path_length(nx.Graph(sim.world.space.edges), first)


def in_state(sim, state):
    return {ref.data.node for ref in sim.world.actors() if ref.state == state}


def test_the_virus_crosses_one_link_a_tick_and_with_turns_more():
    (ticks, links), (turns, _) = (sure_outbreak(recovery=0, turns=t) for t in (False, True))
    ticks.step(4)  # The last tick's mail has yet to arrive.
    turns.step(3)
    assert in_state(ticks, "infected") == {node for node in links if links[node] <= 3}
    assert in_state(turns, "infected") > in_state(ticks, "infected")


@either_way
def test_a_sure_virus_leaves_resistant_all_that_it_can_reach_and_no_others(turns):
    sim, links = sure_outbreak(recovery=1, resistance=1, turns=turns)
    sim.step(30)
    assert in_state(sim, "resistant") == set(links)
    assert 150 < len(links) < sim.world.count() == 200


# Life.


def test_a_glider_moves_one_cell_in_four_generations_also_round_the_torus():
    glider = {(1, 0), (2, 1), (0, 2), (1, 2), (2, 2)}
    sim = Simulation(lambda world: None, seed=1, **life.world_options(size=6))
    cells = {
        at: sim.world.spawn(life.cell, life.Cell(*at), state="alive" if at in glider else "dead")
        for at in sim.world.space.open_cells()
    }
    for shift in range(1, 7):
        sim.step(4)
        alive = {place for place, ref in cells.items() if ref.state == "alive"}
        assert alive == {((x + shift) % 6, (y + shift) % 6) for x, y in glider}
