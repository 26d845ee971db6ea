import pytest


@pytest.fixture
def seeds(request, world_seed):
    """`seeds(n)` is the seeds to try: n of them, or more under --torture."""

    def each(count):
        count *= request.config.getoption("torture")
        return range(world_seed * count, (world_seed + 1) * count)

    return each
