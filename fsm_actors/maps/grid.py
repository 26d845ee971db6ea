"""`Grid`: square cells, with walls and terrain."""

from __future__ import annotations

import functools
import math
import statistics
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import floor
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import check_count
from .layers import Layer, PerCell, Values
from .paths import Cell, GridPaths, open_steps
from .space import Capacity, Space

MAX_CELLS = 2048 * 2048
_SMALL_RADIUS = 16  # Up to this radius, the offsets of a neighborhood are cached.


class Grid(Space):
    """`width` by `height` cells, each an `(x, y)`. With `wrap`, opposite edges meet.

    With `diagonal`, a cell has eight neighbors; without, four. `blocked` is the walls: cells, or an
    array of bools indexed `[x, y]`. `costs` is what it costs to step into each cell: an array, or a
    dict where those left out cost 1. `capacity` is how many actors a cell holds, or a dict of that
    by tag. `layers` are by name, each a `Layer` or just its values.

    Raises `ValueError` for over 4,194,304 cells, an array of the wrong shape, a cell outside the
    grid, or a cost of 0 or less.
    """

    fields = ("x", "y")

    def __init__(
        self,
        width: int,
        height: int,
        *,
        wrap: bool = False,
        diagonal: bool = True,
        blocked: Iterable[tuple[int, int]] | NDArray[Any] = (),
        costs: PerCell | None = None,
        capacity: Capacity = None,
        layers: Mapping[str, Layer | PerCell] | None = None,
    ) -> None:
        self._width = check_count(width, "width", least=1)
        self._height = check_count(height, "height", least=1)
        check_size(self._width, self._height)
        self._wrap, self._diagonal = bool(wrap), bool(diagonal)
        super().__init__((self._width, self._height), capacity, layers)
        walls = self._read_walls(blocked)
        self._costs: Values | None = None
        if costs is not None:
            terrain = self._per_cell(costs, "costs", missing=1)
            walls |= terrain == math.inf
            terrain[walls & ~((terrain > 0) & (terrain < math.inf))] = 1
            if (terrain <= 0).any():
                x, y = np.argwhere(terrain <= 0)[0].tolist()
                raise ValueError(f"The cost of {x, y} is {terrain[x, y]}. Use a number above 0.")
            terrain.flags.writeable = False
            self._costs = terrain if (terrain != 1).any() else None
        self._walls = walls.tobytes()  # Cell (x, y) is the byte at x * height + y.

    @classmethod
    def from_text(
        cls,
        text: str,
        *,
        walls: str = "#",
        wrap: bool = False,
        diagonal: bool = True,
        costs: PerCell | None = None,
        capacity: Capacity = None,
        layers: Mapping[str, Layer | PerCell] | None = None,
    ) -> Self:
        """A grid with a character for each cell, and y = 0 on the first line.

        The characters in `walls` are blocked, and `costs` may be by character. The other options
        are those of `Grid`. A text that opens with a line break, as one in triple quotes does,
        loses that line and its indentation. Short lines are filled with spaces. Trailing spaces
        make the map wider only if its floor is drawn with spaces.

        Raises `ValueError` for an empty text, an empty row or a tab.
        """
        by_character: dict[str, float] = {}
        if isinstance(costs, Mapping) and all(isinstance(key, str) for key in costs):
            by_character = {key: float(cost) for key, cost in costs.items()}
        lines = _rows_of(text, walls, "".join(by_character))
        width = max(map(len, lines))
        check_size(width, len(lines))
        characters = np.array([list(line.ljust(width)) for line in lines]).T
        if by_character:
            costs = np.ones(characters.shape)
            for key, cost in by_character.items():
                costs[np.isin(characters, list(key))] = cost
        return cls(
            width,
            len(lines),
            wrap=wrap,
            diagonal=diagonal,
            blocked=np.isin(characters, list(walls)),
            costs=costs,
            capacity=capacity,
            layers=layers,
        )

    def __repr__(self) -> str:
        return f"<Grid of {self._width} by {self._height}{', wrapped' if self._wrap else ''}>"

    @property
    def width(self) -> int:
        """Cells along x."""
        return self._width

    @property
    def height(self) -> int:
        """Cells along y."""
        return self._height

    @property
    def wrap(self) -> bool:
        """Whether opposite edges meet."""
        return self._wrap

    @property
    def diagonal(self) -> bool:
        """Whether a cell has eight neighbors, not four."""
        return self._diagonal

    @property
    def walls(self) -> NDArray[np.bool_]:
        """Which cells are blocked, as a read-only array indexed `[x, y]`."""
        return np.frombuffer(self._walls, np.bool_).reshape(self._shape)

    @property
    def costs(self) -> Values:
        """What it costs to step into each cell, as a read-only array indexed `[x, y]`."""
        return np.broadcast_to(1.0, self._shape) if self._costs is None else self._costs

    # Cells.

    def __contains__(self, cell: object) -> bool:
        x, y = self.cell_at(cell)
        return 0 <= x < self._width and 0 <= y < self._height

    def cell_at(self, place: Any) -> Cell:
        try:
            x, y = place if type(place) is tuple else _coordinates(place)
            if type(x) is not int or type(y) is not int:
                x, y = floor(x), floor(y)
        except (AttributeError, OverflowError, TypeError, ValueError):
            raise TypeError(
                f"{place!r} is not a place on a grid. Use (x, y), or a view with x and y."
            ) from None
        return (x % self._width, y % self._height) if self._wrap else (x, y)

    def index_of(self, cell: Cell) -> Cell:
        x, y = cell
        if 0 <= x < self._width and 0 <= y < self._height:
            return cell
        raise ValueError(f"{cell} is outside the map, which is {self._width} by {self._height}.")

    def flat_index(self, cell: Cell) -> int:
        x, y = self.index_of(cell)
        return x * self._height + y

    def is_blocked(self, cell: Cell) -> bool:
        x, y = cell
        if type(x) is int is type(y) and 0 <= x < self._width and 0 <= y < self._height:
            return self._walls[x * self._height + y] == 1
        return cell not in self or self.is_blocked(self.cell_at(cell))

    def open_cells(self) -> list[Cell]:
        xs, ys = np.nonzero(~self.walls)
        return list(zip(xs.tolist(), ys.tolist(), strict=True))

    def with_blocked(self, changes: Mapping[Cell, bool]) -> Self:
        walls = self.walls.copy()
        for cell, blocked in changes.items():
            walls[self.index_of(self.cell_at(cell))] = blocked
        return self._changed(_walls=walls.tobytes())

    def _around(self, cell: Cell, radius: int) -> list[Cell]:
        x, y = cell
        if radius <= min(x, y, self._width - 1 - x, self._height - 1 - y, _SMALL_RADIUS):
            return [(x + dx, y + dy) for dx, dy in _offsets(radius, self._diagonal)]
        rows = self._span(cell[1], radius, self._height)
        most = 2 * radius if self._diagonal else radius
        columns = self._span(cell[0], radius, self._width)
        return [(x, y) for x, dx in columns for y, dy in rows if 0 < dx + dy <= most]

    def _span(self, centre: int, radius: int, size: int) -> list[tuple[int, int]]:
        """Each coordinate within `radius` on one axis, once, with its distance."""
        if self._wrap:
            low, high = centre - min(radius, (size - 1) // 2), centre + min(radius, size // 2)
        else:
            low, high = max(centre - radius, 0), min(centre + radius, size - 1)
        return [(at % size, abs(at - centre)) for at in range(low, high + 1)]

    def _read_walls(self, blocked: Iterable[Cell] | NDArray[Any]) -> NDArray[np.bool_]:
        if isinstance(blocked, np.ndarray) and (
            blocked.dtype == np.bool_ or blocked.shape[1:] != (2,)
        ):
            return np.array(self._per_cell(blocked, "blocked", missing=0), np.bool_)
        walls = np.zeros(self._shape, np.bool_)
        for cell in blocked:
            walls[self.index_of(self.cell_at(cell))] = True
        return walls

    def _layout(self) -> Iterator[bytes]:
        yield repr((self._shape, self._wrap, self._diagonal)).encode()
        yield self._walls
        if self._costs is not None:
            yield self._costs.astype("<f8").tobytes()

    # Diffusion.

    def inflow(self, values: Values) -> Values:
        gains = np.zeros(self._shape)
        for (dx, dy), is_open in self._ways.items():
            flow = (np.roll(values, (-dx, -dy), (0, 1)) - values) * is_open
            gains += flow - np.roll(flow, (dx, dy), (0, 1))
        return gains / (2 * len(self._ways))

    @functools.cached_property
    def _ways(self) -> dict[Cell, NDArray[np.bool_]]:
        """For half of the directions, the cells from which a step can be taken that way."""
        steps = [(1, 0), (0, 1), (1, 1), (1, -1)][: 4 if self._diagonal else 2]
        return dict(zip(steps, open_steps(self.walls, steps, self._wrap), strict=True))

    # Sight.

    def can_see(self, a: Any, b: Any) -> bool:
        # Sorted, so that both directions choose the same way round a torus.
        (x, y), end = sorted([self.cell_at(a), self.cell_at(b)])
        if (x, y) not in self or end not in self:
            return False
        walls, width, height = self._walls, self._width, self._height
        dx, dy = self._offset((x, y), end)
        return _is_clear(lambda x, y: walls[x % width * height + y % height], x, y, dx, dy)

    def _offset(self, start: Cell, end: Cell) -> Cell:
        dx, dy = end[0] - start[0], end[1] - start[1]
        if self._wrap:
            return int(math.remainder(dx, self._width)), int(math.remainder(dy, self._height))
        return dx, dy

    # Paths.

    def _route(self, start: Cell, goal: Cell, whole: bool) -> tuple[Cell, ...] | None:
        return self._paths.route(start, self._offset(start, goal), goal, whole)

    @functools.cached_property
    def _paths(self) -> GridPaths:
        shape = self._width, self._height
        return GridPaths(self._walls, shape, self._costs, self._wrap, self._diagonal)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_CELLS:
        raise ValueError(
            f"A map of {width:,} by {height:,} has over {MAX_CELLS:,} cells, which is the limit."
        )


def _rows_of(text: str, walls: str, with_costs: str) -> list[str]:
    """The rows of a text map, without invisible white space that is not meant as cells."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    first, _, rest = text.partition("\n")
    if not first or (first.isspace() and len(first) != len(rest.partition("\n")[0])):
        text = textwrap.dedent(text).lstrip("\n")
    lines = text.removesuffix("\x1a").rstrip("\n").split("\n")
    if lines[0].startswith("type octile"):
        raise ValueError(
            "This is a Moving AI map. Pass the rows under its header, and walls='@OTW'."
        )
    blanks = "".join(set(" \t\xa0") - set(walls + with_costs))
    trimmed = [line.rstrip(blanks) for line in lines]
    seen = set("".join(trimmed))
    if " " in seen or seen <= set(walls):  # Spaces are cells, so the usual row's length counts.
        lengths = sorted(map(len, lines))
        width = max(*map(len, trimmed), statistics.mode(lengths))
        while len(lines) > 1 and not trimmed[-1] and len(lines[-1]) < width:
            del lines[-1], trimmed[-1]
        trimmed = [line.ljust(width) for line in trimmed]
    else:
        trimmed = "\n".join(trimmed).strip("\n").split("\n")
        if "" in trimmed:
            raise ValueError(f"Row {trimmed.index('')} of the map is empty. Remove it, or fill it.")
    if not any(trimmed):
        raise ValueError("The text of a map is empty. Write a line for each row.")
    if "\t" in seen and "\t" not in walls:
        row = next(y for y, line in enumerate(trimmed) if "\t" in line)
        raise ValueError(f"Row {row} of the map has a tab. Use one character for each cell.")
    return trimmed


def _coordinates(place: Any) -> Any:
    return (place.x, place.y) if hasattr(place, "x") else place


# A line of sight runs between the centres of two cells, through the nearest cell of each column or
# row that it crosses. Where it runs just between two, either side will do, which makes sight
# symmetric. The ends may be walls, so a wall or a closed door can itself be seen.


def _is_clear(is_wall: Callable[[int, int], object], x: int, y: int, dx: int, dy: int) -> bool:
    steps = max(abs(dx), abs(dy))
    return not steps or any(_follow(is_wall, x, y, dx, dy, steps, half) for half in (0, 1))


def _follow(
    is_wall: Callable[[int, int], object], x: int, y: int, dx: int, dy: int, steps: int, down: int
) -> bool:
    """Whether one line is clear. Whole numbers keep it exact; halves round up, unless `down`."""
    last_x, last_y, twice, half = x, y, 2 * steps, steps - down
    for step in range(2, twice + 1, 2):
        next_x, next_y = x + (step * dx + half) // twice, y + (step * dy + half) // twice
        if step < twice and is_wall(next_x, next_y):
            return False
        # No line slips between two walls that touch at a corner.
        is_diagonal = next_x != last_x and next_y != last_y
        if is_diagonal and is_wall(next_x, last_y) and is_wall(last_x, next_y):
            return False
        last_x, last_y = next_x, next_y
    return True


@functools.cache
def _offsets(radius: int, diagonal: bool) -> list[Cell]:
    span, most = range(-radius, radius + 1), 2 * radius if diagonal else radius
    return [(dx, dy) for dx in span for dy in span if 0 < abs(dx) + abs(dy) <= most]
