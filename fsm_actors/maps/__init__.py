"""Grids and networks for actors to live on, with paths, sight and layers of resources."""

from ..extras import import_extra

import_extra("numpy", "maps", "A map")

from ..chart.events import Blocked, Taken  # noqa: E402
from ..formats.load import load_map  # noqa: E402
from .grid import Grid  # noqa: E402
from .layers import Layer, Surroundings  # noqa: E402
from .level import Level, MapObject  # noqa: E402
from .network import Network  # noqa: E402
from .space import Space  # noqa: E402

__all__ = [
    "Blocked",
    "Grid",
    "Layer",
    "Level",
    "MapObject",
    "Network",
    "Space",
    "Surroundings",
    "Taken",
    "load_map",
]
