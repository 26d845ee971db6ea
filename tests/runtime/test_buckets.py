"""The spatial index, also where floats run out."""

import math
import random

import pytest

from fsm_actors import ActorId, Chart
from fsm_actors.chart.chart import freeze
from fsm_actors.engine.engine import Engine
from fsm_actors.kernel.actor import Actor
from fsm_actors.kernel.nearby import Buckets, bucket_width
from fsm_actors.kernel.nearest import distance
from fsm_actors.kernel.options import make_options
from fsm_actors.kernel.views import Views

dot = Chart("dot", public=("x", "y", "z"))
dot.add_state("still")
WORLD = Engine(make_options())
DOTS = [Actor(WORLD, ActorId(n), freeze(dot), None, (), None) for n in range(400)]


def put(index, points):
    Views(None).show({DOTS[n]: point and (0, None, point) for n, point in points.items()})
    index.stale.extend(DOTS[n] for n in points)


def found(points, centre, radius, wrap=None):
    put(index := Buckets(bucket_width(radius), wrap, None, False), dict(enumerate(points)))
    return sorted(who for _, who, _ in index.near(centre, radius, False))


@pytest.mark.parametrize("seed", range(24))
def test_it_finds_what_looking_at_everyone_finds(seed):
    dice = random.Random(seed)
    wrap = [None, (30, 20), (30, 20, 4)][seed % 3]
    radius = [1, 3.5, 12, math.inf][seed % 4]
    draw = dice.randint if seed % 8 < 4 else dice.uniform  # Whole numbers give ties.

    def somewhere():
        side = dice.choice([2, 19])
        return float(draw(0, side)), float(draw(0, side)), float(dice.randrange(2))

    index, points = Buckets(bucket_width(radius), wrap, None, False), {}
    for _ in range(2):
        moved = {n: somewhere() if n % 9 else None for n in dice.sample(range(400), 300)}
        put(index, moved)
        points |= moved
        for centre in [somewhere() for _ in range(50)]:
            gaps = [(distance(at, centre, wrap), n, DOTS[n]) for n, at in points.items() if at]
            within = sorted(hit for hit in gaps if hit[0] <= radius)
            assert sorted(index.near(centre, radius, False)) == within
            assert sorted(index.near(centre, radius, True))[:2] == within[:2]
        assert index._tree is not None or radius < 12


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
