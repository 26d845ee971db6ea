"""Tools for testing charts and worlds. The pytest fixtures come from a plugin of their own."""

from .coverage import ChartCoverage
from .determinism import check_determinism
from .exploration import explore, explore_world
from .recorder import Recorder
from .steering import force_draw, starting_in

__all__ = [
    "ChartCoverage",
    "Recorder",
    "check_determinism",
    "explore",
    "explore_world",
    "force_draw",
    "starting_in",
]
