"""Layers that diffuse and decay, and updates that read their surroundings."""

import math

import networkx as nx
import numpy as np
import pytest
from test_counts import askable, empty, seen

from fsm_actors.maps import Grid, Layer, Network
from fsm_actors.simulation import Scenario, Simulation


def after(seconds, space, rate=1):
    simulation, world = empty(space=space, tick_rate=rate)
    simulation.step(round(seconds * rate))
    return world.layer("scent")


@pytest.mark.parametrize("rate", [0.25, 1, 20])
@pytest.mark.parametrize(("diagonal", "squared_step"), [(False, 1), (True, 1.5)])
def test_a_drop_spreads_and_fades_as_theory_says_at_any_tick_rate(rate, diagonal, squared_step):
    layer = Layer({(30, 30): 1}, diffuse=1.5, decay=0.1)
    values = after(8, Grid(61, 61, diagonal=diagonal, layers={"scent": layer}), rate)
    x, y = np.indices(values.shape) - 30
    assert values.min() >= 0
    assert values.sum() == pytest.approx(math.exp(-0.8))
    assert np.average(x**2 + y**2, weights=values) == pytest.approx(1.5 * 8 * squared_step)


@pytest.mark.parametrize("wrap", [False, True])
def test_nothing_is_lost_at_an_edge_or_passes_a_wall_or_its_corner(wrap):
    text = "..#.#\n..#.#\n##..#\n#####"
    layers = {"scent": Layer({(0, 0): 8}, diffuse=2)}
    expected = np.zeros((5, 4))
    expected[:2, :2] = 2
    assert after(100, Grid.from_text(text, wrap=wrap, layers=layers)) == pytest.approx(expected)


def test_it_goes_round_a_torus():
    values = after(
        1, Grid(5, 1, wrap=True, diagonal=False, layers={"scent": Layer({(0, 0): 8}, diffuse=0.5)})
    )
    assert values[:, 0].tolist() == [6, 1, 0, 0, 1]


def test_a_closed_door_holds_it_back():
    simulation, world = empty(space=Grid(3, 1, layers={"scent": Layer({(0, 0): 1}, diffuse=60)}))
    keeper = world.spawn(askable("a"))
    for shut, far_end in (True, 0), (False, 1 / 3):
        seen(simulation, keeper, lambda me, shut=shut: me.set_blocked((1, 0), shut))
        simulation.step(500)
        assert world.layer("scent")[2, 0] == pytest.approx(far_end)


def test_on_a_network_it_takes_the_edges_in_equal_parts():
    layers = {"scent": Layer({0: 6}, diffuse=1)}
    assert after(100, Network(nx.star_graph(3), layers=layers)) == pytest.approx([3, 1, 1, 1])
    assert after(100, Network(nx.DiGraph([(0, 1)]), layers=layers)) == pytest.approx([0, 6])
    assert after(1, Network(nx.empty_graph(2), layers=layers)).tolist() == [6, 0]


@pytest.mark.parametrize("order", [1, -1])
def test_an_update_reads_the_parameters_and_the_other_layers_as_the_actors_left_them(order):
    def grow(values, dt, around):
        values += around.params["growth"] * around.layer("b")
        return values

    layers = [("a", Layer(1, grow)), ("b", Layer(10, lambda _, dt, around: around.layer("a")))]
    scenario = Scenario(
        lambda world, growth=2: None,
        world_options={"space": Grid(1, 1, layers=dict(layers[::order]))},
    )
    (simulation := Simulation(scenario)).step()
    assert [simulation.world.layer(name).item() for name in "ab"] == [21, 1]
    (fork := simulation.fork(params={"growth": 5})).step()
    assert fork.world.layer("a").item() == 26


def test_a_third_parameter_with_a_default_is_left_alone():
    layer = Layer(0, lambda values, dt, top=3: np.minimum(values + 2, top))
    assert after(2, Grid(1, 1, layers={"scent": layer})).item() == 3


def test_a_fork_takes_a_new_rate_of_decay():
    scenario = Scenario(
        lambda world, decay=0: None,
        world_options=lambda decay: {
            "space": Grid(1, 1, layers={"scent": Layer(1, decay=decay)}),
            "tick_rate": 1,
        },
    )
    (fork := Simulation(scenario).fork(params={"decay": 1})).step()
    assert fork.world.layer("scent").item() == pytest.approx(1 / math.e)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Layer(0, diffuse=-1), "diffuse is -1"),
        (lambda: Layer(0, decay=math.nan), "decay is nan"),
        (lambda: Layer(0, diffuse=1e9), "Tick faster"),
        (lambda: Layer(math.inf, diffuse=1), "cannot diffuse"),
        (lambda: Layer(0, lambda v, dt, around: around.layer("sent")), "Did you mean 'scent'"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises((ValueError, KeyError), match=message):
        after(1, Grid(2, 2, layers={"scent": make()}))


def test_too_much_diffusion_is_refused_as_the_world_opens():
    with pytest.raises(ValueError, match="'scent': diffuse is 1000 a tick"):
        empty(space=Grid(2, 2, layers={"scent": Layer(0, diffuse=1000)}), tick_rate=1)
