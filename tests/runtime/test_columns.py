"""The spatial index, where floats run out."""

import attrs
import pytest

from fsm_actors.engine.columns import Columns, column_width


@attrs.frozen
class Dot:
    id: int


def found(points, centre, radius, wrap=None):
    grid = Columns(column_width(radius), wrap)
    for number, point in enumerate(points):
        grid.place(Dot(number), point)
    return sorted(who for _, who, _ in grid.near(centre, radius))


@pytest.mark.parametrize("x", [1e14, -1e17, 1e100])
@pytest.mark.parametrize("radius", [0, 1])
def test_neighbours_far_from_the_origin(x, radius):
    assert found([(x, 0.0, 0.0), (x, 1.0, 0.0)], (x, 0.0, 0.0), radius) == [0, 1][: radius + 1]


@pytest.mark.parametrize("size", [1e15, 1e149])
def test_the_far_edge_of_a_huge_torus(size):
    point = (0.999 * size, 5.0, 0.0)
    assert found([point], point, 0, wrap=(size, size)) == [0]


def test_a_query_goes_round_a_thin_torus_only_once():
    assert found([(0.0, 0.0, 0.0)], (0.5, 9.0, 0.0), 1e12, wrap=(1, 1e13)) == [0]
