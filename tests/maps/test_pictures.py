"""Maps in plots and animations."""

import math
import pickle
import subprocess
import sys

import attrs
import networkx as nx
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from PIL import Image, ImageSequence
from scipy.spatial.distance import pdist

from fsm_actors import Chart
from fsm_actors.maps import Grid, Layer, Network
from fsm_actors.maps.sketch import shrink, sketch_of
from fsm_actors.simulation import Scenario, Simulation, run
from fsm_actors.simulation.scenes import Portrait

FLOOR, WALL, DOOR, FULL, BLUE, RED = (
    f"#{color}" for color in ("faf9f5", "565d6b", "a85a1e", "dfa73e", "2f6db5", "d1495b")
)
MATH = "$x^$"  # which Matplotlib could not parse as a formula


@attrs.define
class Mole:
    x: float = 0
    y: float = 0
    node: object = None


def dig(me, event):
    me.set_blocked((2, 0), False)
    me.set_blocked((1, 1), True)


mole = Chart("mole", Mole, public=("x", "y", "node"))
mole.add_state("rest")
mole.add_state("dig")
mole.add_transition("rest", to="dig", on="dig", do=dig)
mole.add_transition("rest", to="dig", on="stir")


def scenario(space, *moles, event=None):
    def setup(world):
        refs = [world.spawn(mole, attrs.evolve(one)) for one in moles]
        if event:
            refs[0].send_nowait(event)

    return Scenario(setup, world_options={"space": space})


def map_panels(figure):
    return [panel for panel in figure.axes if panel.yaxis_inverted()]


def colors_at(figure, *points, panel=0):
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]
    places = map_panels(figure)[panel].transData.transform(points).astype(int)
    return [to_hex(pixels[y, x] / 255) for x, y in places]


def legend_of(figure):
    (legend,) = map_panels(figure)[0].figure.legends
    return [text.get_text() for text in legend.get_texts()]


def test_a_plot_shows_walls_doors_and_actors_where_they_are():
    space = Grid.from_text("..##.\n.....\n.....")
    figure = run(scenario(space, Mole(0, 0), Mole(3, 1.9), event="dig"), ticks=2).plot()
    assert colors_at(figure, (2.5, 0.5), (3.5, 0.5), (1.5, 1.5)) == [FLOOR, WALL, DOOR]
    assert colors_at(figure, (0.5, 0.5), (3, 1.9), (3.5, 1.5)) == [RED, BLUE, FLOOR]
    assert legend_of(figure) == ["mole: rest", "mole: dig", "wall", "closed", "opened"]


def test_each_layer_has_a_panel_and_a_total():
    growing = Layer({(2, 0): 1}, lambda values, dt: 2 * values)
    space = Grid(3, 2, costs={(0, 1): 4}, layers={MATH: growing, "still": {(1, 1): 5}})
    result = run(scenario(space), ticks=2)
    assert [row[f"total({MATH})"] for row in result.rows] == [1, 2, 4]
    figure = pickle.loads(pickle.dumps(result)).plot()
    assert (len(map_panels(figure)), len(figure.axes)) == (3, 4)
    assert colors_at(figure, (0.5, 1.5), (0.5, 0.5)) == ["#9db38a", FLOOR]
    assert colors_at(figure, (2.5, 0.5), (1.5, 1.5), panel=1) == [FULL, FLOOR]
    assert colors_at(figure, (2.5, 0.5), (1.5, 1.5), panel=2) == [FLOOR, FULL]


def test_a_full_grid_is_tiles_on_a_pale_ground_and_the_curves_match():
    space = Grid(3, 3)
    with Simulation(scenario(space, *(Mole(*cell) for cell in space.open_cells()))) as simulation:
        simulation.send(simulation.world.actors()[0], "stir")
        simulation.step()
    figure = simulation.plot()  # Closing has stopped the actors, but they are still in the picture.
    assert colors_at(figure, (0.05, 0.05), (1.05, 0.05)) == [RED, "#e6edf6"]
    assert [line.get_color() for line in figure.axes[0].lines] == [BLUE, RED]


def test_a_network_has_arrows_and_names_and_keeps_its_positions():
    positions = {MATH: (0, 0), "top": (0, 1), "_end": (1, 1)}
    space = Network(nx.DiGraph([(MATH, "top"), ("top", "_end")]), positions=positions)
    figure = run(scenario(space, Mole(node="top")), ticks=1).plot()
    bottom, end, top = sketch_of(space).points
    assert (bottom[1] > top[1], end[0] > top[0]) == (True, True)
    assert colors_at(figure, top, end) == [BLUE, FLOOR]
    near_each_end = end + np.array([-0.72, 0.05]), top + np.array([0.72, 0.05])
    assert [color == "#9aa1ad" for color in colors_at(figure, *near_each_end)] == [True, False]
    assert [text.get_text() for text in figure.axes[0].texts] == [r"\$x^\$", " _end", "top"]


def test_an_animation_shows_a_layer_change_with_no_actor(tmp_path):
    space = Grid(4, 4, layers={"tide": Layer({(0, 0): 1}, lambda v, dt: np.maximum(v, v[::-1]))})
    run(scenario(space), ticks=1, animation=tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as film:
        frames = [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(film)]
    before, after = ((abs(f - (0xDF, 0xA7, 0x3E)).sum(axis=2) < 12).sum() for f in frames)
    assert after / before == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("wrap", "second"), [(None, (13, -2)), ((10, 5), (3, 3))])
def test_actors_with_no_map_are_drawn_where_they_are_with_y_upwards(wrap, second):
    simulation = Simulation(scenario(None, Mole(1, 1), Mole(13, -2), event="stir"), wrap=wrap)
    figure = Portrait().draw(simulation.world, "moles")
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels, panel = np.asarray(canvas.buffer_rgba())[::-1], figure.axes[0]
    places = panel.transData.transform([(1, 1), second, (2, 0.5)]).astype(int)
    assert [to_hex(pixels[y, x] / 255) for x, y in places] == [RED, BLUE, FLOOR]
    assert not panel.yaxis_inverted()


def test_an_animation_of_nothing_says_what_is_missing(tmp_path):
    with pytest.raises(ValueError, match="No actor has a position"):
        run(scenario(None), ticks=1, animation=tmp_path / "a.gif")


@pytest.mark.parametrize(
    "space",
    [
        Grid(1, 1),
        Grid(3000, 1, blocked=[(5, 0)], layers={"far": {(0, 0): math.inf, (1, 0): -1e300}}),
        Grid(2, 2, wrap=True, layers={str(number): number - 3 for number in range(8)}),
        Network(nx.empty_graph(1, nx.DiGraph)),
        Network([(0, 1), (1, 2)], positions=dict.fromkeys(range(3), (0, 0))),
    ],
    ids=repr,
)
def test_odd_maps_are_drawn_too(space):
    figure = run(scenario(space, Mole(node=0)), ticks=1).plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert legend_of(figure)[0] == "mole: rest"


@pytest.mark.parametrize("count", [1, 2, 6, 7, 50])
def test_actors_in_one_cell_stay_inside_it_and_apart(count):
    sketch = sketch_of(Grid(4, 4, wrap=True))
    spots = sketch.spots(sketch.locate([(1, 1), *[(-1, 2)] * count, None]))[1:-1]
    assert (abs(spots[:, :2] - (3.5, 2.5)) + spots[:, 2:] < 0.5).all()
    assert (pdist(spots[:, :2]) > 1.5 * spots[0, 2]).all()


def test_a_layout_is_repeatable_and_keeps_neighbors_close_and_all_nodes_apart():
    graph = nx.disjoint_union(nx.grid_2d_graph(30, 30), nx.empty_graph(5))
    one, other = sketch_of(Network(graph)), sketch_of(Network(graph))
    assert (one.points == other.points).all()
    lengths = np.linalg.norm(np.subtract(*one.points[one.edges.T]), axis=1)
    assert lengths.max() < pdist(one.points).mean() / 4
    assert pdist(one.points).min() > 0.1


def test_a_large_layer_shrinks_to_the_means_of_its_blocks():
    assert shrink(np.arange(15.0).reshape(5, 3), most=3).tolist() == [
        [2, 3.5],
        [8, 9.5],
        [12.5, 14],
    ]


def test_a_world_with_no_map_needs_no_numpy():
    code = """
import sys, fsm_actors.inspector
from fsm_actors.simulation import Simulation, run
run(lambda world: None, ticks=1)
Simulation(lambda world: None).close()
print("numpy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
