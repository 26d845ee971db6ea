"""Links in plots, animations and a notebook's pictures."""

import pickle

import numpy as np
import pytest
from matplotlib.collections import EllipseCollection, LineCollection
from PIL import Image, ImageSequence
from test_pictures import Mole, mole

from fsm_actors import Chart
from fsm_actors.maps import Grid
from fsm_actors.maps.layout import LinkLayout
from fsm_actors.simulation import Scenario, Simulation, run, scenes
from fsm_actors.simulation.scenes import Portrait

bead = Chart("bead")
bead.add_state("dull")
bead.add_state("shiny")
bead.add_transition("dull", after=0.05, to="shiny")


def necklace(world, beads=12):
    refs = [world.spawn(bead, name=f"bead {n}") for n in range(beads)]
    for n in range(beads):
        world.link(refs[n - 1], refs[n])


def drawn(figure, kind):
    return [each for panel in figure.axes for each in panel.collections if type(each) is kind]


def lines_of(figure):
    segments = [s for each in drawn(figure, LineCollection) for s in each.get_segments()]
    return {frozenset(map(tuple, segment.tolist())) for segment in segments}


def dots_of(figure):
    return {tuple(dot) for dot in drawn(figure, EllipseCollection)[0].get_offsets().tolist()}


@pytest.mark.parametrize(("space", "shift"), [(Grid(5, 5), 0.5), (None, 0)])
def test_a_line_joins_linked_actors_where_they_are(space, shift):
    def setup(world):
        one, other, _ = (world.spawn(mole, Mole(x, y)) for x, y in [(0, 0), (3, 1), (4, 4)])
        world.link(one, other)
        world.link(one, world.spawn(bead))  # which has no place

    figure = run(Scenario(setup, world_options={"space": space}), ticks=1).plot()
    assert lines_of(figure) == {frozenset([(shift, shift), (3 + shift, 1 + shift)])}


@pytest.mark.parametrize("ticks", [0, 5])
def test_actors_with_no_position_are_laid_out_by_their_links(ticks):
    figure = pickle.loads(pickle.dumps(run(necklace, ticks=ticks))).plot()
    lengths = [np.hypot(*np.subtract(*line)) for line in lines_of(figure)]
    assert len(lengths) == len(dots_of(figure)) == 12
    assert 0.4 < min(lengths) < max(lengths) < 0.6  # the sides of a dodecagon in a unit circle


def test_a_notebook_keeps_the_actors_still_as_links_and_actors_change():
    simulation, portrait = Simulation(necklace), Portrait()
    world = simulation.world
    before = portrait.draw(world, "")
    world.unlink(world["bead 0"], world["bead 1"])
    world.link(world["bead 5"], world.spawn(bead))
    simulation.step()
    after = portrait.draw(world, "")
    (new_dot,) = dots_of(after) - dots_of(before)
    (new_line,) = lines_of(after) - lines_of(before)
    assert len(lines_of(before) - lines_of(after)) == 1
    assert new_dot in new_line
    assert 0 < np.hypot(*np.subtract(*new_line)) < 0.3


def test_a_layout_starts_anew_once_the_links_have_doubled():
    layout, ring = LinkLayout(), np.array([(n, (n + 1) % 12) for n in range(12)])
    layout.place(range(12), ring[:0])
    assert np.array_equal(layout.place(range(12), ring), LinkLayout().place(range(12), ring))


def test_an_animation_changes_only_the_colors_of_a_fixed_network(tmp_path):
    run(necklace, ticks=6, animation=tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as film:
        first, *_, last = (np.array(f.convert("RGB"), int) for f in ImageSequence.Iterator(film))
    dull, shiny = (np.ptp(frame, axis=2) > 80 for frame in (first, last))  # the colored pixels
    assert (dull & shiny).sum() > 0.7 * dull.sum() > 100
    assert (first[dull] != last[dull]).any(axis=1).mean() > 0.7


def test_many_links_are_drawn_as_a_sample_that_hardly_changes():
    simulation, portrait = Simulation(necklace, {"beads": 6000}), Portrait()
    before = lines_of(portrait.draw(world := simulation.world, ""))
    world["bead 0"].stop()
    simulation.step()
    assert len(before) == scenes.MOST_LINES
    assert len(lines_of(portrait.draw(world, "")) - before) <= 2


def test_without_scipy_a_plot_has_only_its_curves(monkeypatch, tmp_path):
    monkeypatch.setattr(scenes, "find_spec", lambda name: name != "scipy")
    assert lines_of(run(necklace, ticks=5).plot()) == set()
    with pytest.raises(ValueError, match="'maps' extra"):
        run(necklace, ticks=1, animation=tmp_path / "a.gif")
