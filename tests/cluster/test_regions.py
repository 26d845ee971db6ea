import math
import random
from collections import Counter

import pytest

from fsm_actors.cluster.regions import divide, home_of


@pytest.mark.parametrize("wrap", [None, (50.0, 30.0)])
@pytest.mark.parametrize("count", [2, 3, 7, 16])
def test_regions_are_even_and_their_distances_never_hide_a_neighbour(wrap, count):
    rng = random.Random(count)
    points = [(rng.uniform(-60, 60), rng.gauss(0, 20), 0.0) for _ in range(800)]
    regions = divide(points, count, wrap)
    homes = [home_of(point, regions) for point in points]
    assert max(Counter(homes).values()) <= 800 / count + 2
    for point, home in zip(points, homes, strict=True):
        other, region = rng.choice(points), rng.choice(regions)
        offsets = [a - b for a, b in zip(point[:2], other[:2], strict=True)]
        apart = math.hypot(*(map(math.remainder, offsets, wrap) if wrap else offsets))
        assert regions[home].distance(point) <= 0
        assert region.distance(other) <= region.distance(point) + apart + 1e-9
        assert region is regions[home] or region.gap(regions[home]) <= region.distance(point)


@pytest.mark.parametrize("wrap", [None, (5.0, 5.0)])
@pytest.mark.parametrize("points", [[], [(2.0, 2.0, 0.0)] * 9])
def test_regions_cover_space_even_with_nothing_to_divide(points, wrap):
    regions = divide(points, 5, wrap)
    for point in [(2.0, 2.0, 0.0), (-7.5, 1e6, 0.0), (0.0, 0.0, 0.0)]:
        assert regions[home_of(point, regions)].distance(point) <= 0
