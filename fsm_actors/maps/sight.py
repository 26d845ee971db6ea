"""Lines of sight on a grid.

A line runs between the centres of two cells, through the nearest cell of each column or row that it
crosses. Where it runs just between two, either side will do, which makes sight symmetric. The ends
may be walls, so a wall or a closed door can itself be seen.
"""

from collections.abc import Callable


def is_clear(is_wall: Callable[[int, int], object], x: int, y: int, dx: int, dy: int) -> bool:
    steps = max(abs(dx), abs(dy))
    return not steps or any(_follow(is_wall, x, y, dx, dy, steps, half) for half in (0, 1))


def _follow(
    is_wall: Callable[[int, int], object], x: int, y: int, dx: int, dy: int, steps: int, down: int
) -> bool:
    """In whole numbers, with halves rounded up, or `down`."""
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
