"""Paths against a plain A*, and a crowd that chases one player. Give it Moving AI `.map` files."""

import argparse
import heapq
import math
import time
from functools import partial
from pathlib import Path

import attrs
import numpy as np
from measure import Sample, race

from fsm_actors import Chart, Context, State, World
from fsm_actors.maps import Grid
from fsm_actors.simulation import Simulation

Cell = tuple[int, int]
Problem = tuple[Cell, Cell]

STEPS = [(x, y, math.hypot(x, y)) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]


def a_star(free: set[Cell], start: Cell, goal: Cell) -> list[Cell]:
    best, came_from, heap = {start: 0.0}, {}, [(0.0, 0.0, start)]
    while (entry := heapq.heappop(heap))[2] != goal:
        _, cost, (x, y) = entry
        if cost > best[x, y]:
            continue
        for dx, dy, length in STEPS:
            cell = (x + dx, y + dy)
            if cell not in free or (
                dx and dy and not ((x + dx, y) in free and (x, y + dy) in free)
            ):
                continue
            if (total := cost + length) < best.get(cell, math.inf):
                best[cell], came_from[cell] = total, (x, y)
                a, b = abs(cell[0] - goal[0]), abs(cell[1] - goal[1])
                heapq.heappush(heap, (total + max(a, b) + (2**0.5 - 1) * min(a, b), total, cell))
    path = [goal]
    while path[-1] in came_from:
        path.append(came_from[path[-1]])
    return path[::-1]


def solve(text: str, problems: list[Problem], plainly: bool) -> Sample:
    grid = Grid.from_text(text, walls="@OTW")  # anew, so that it remembers nothing
    find = partial(a_star, set(grid.open_cells())) if plainly else grid.path
    with (sample := Sample(len(problems))).timed():
        paths = [find(*problem) or () for problem in problems]
    sample.work = sum(sum(map(math.dist, path, path[1:])) for path in paths)
    return sample


def compare_paths(path: Path) -> None:
    text = "\n".join(path.read_text().splitlines()[4:])
    rows = [line.split() for line in Path(f"{path}.scen").read_text().strip().splitlines()[1:]]
    problems = [((int(r[4]), int(r[5])), (int(r[6]), int(r[7]))) for r in rows]
    grid = Grid.from_text(text, walls="@OTW")
    found = (grid.path(*problem) or () for problem in problems)
    lengths = (sum(map(math.dist, way, way[1:])) for way in found)
    optimal = sum(abs(got - float(row[8])) < 1e-3 for got, row in zip(lengths, rows, strict=True))
    contenders = {name: partial(solve, text, problems, name == "A*") for name in ("ours", "A*")}
    times = race(contenders, 2, 1e-9)
    print(
        f"{path.stem}: {optimal} of {len(rows)} optimal, {times['ours'] * 1e3:.2f} ms each against "
        f"{times['A*'] * 1e3:.2f} ms, {times['A*'] / times['ours']:.1f} times as fast"
    )


@attrs.define
class Body:
    x: int
    y: int


class Chasing(State[Body]):
    def update(self, me: Context[Body], dt: float) -> None:
        me.step_towards("player")


class Fleeing(State[Body]):
    def update(self, me: Context[Body], dt: float) -> None:
        # It jumps, so that no goal is ever asked for twice.
        me.move_to(me.random.choice(me.cells(6)))


def chase(monsters: int = 500, size: int = 256, ticks: int = 90) -> None:
    monster, player = (Chart(name, Body, public=("x", "y")) for name in ("monster", "player"))
    monster.add_state("chasing", Chasing)
    player.add_state("fleeing", Fleeing)

    def setup(world: World) -> None:
        first, *others = world.random.sample(world.space.open_cells(), 1 + monsters)
        world.spawn(player, Body(*first), name="player")
        for cell in others:
            world.spawn(monster, Body(*cell))

    rng = np.random.default_rng(1)
    walls = rng.random((size, size)) < 0.2
    for name, costs in ("walls", None), ("walls and terrain", rng.integers(1, 4, walls.shape)):
        grid = Grid(size, size, blocked=walls, costs=costs, capacity=1)
        simulation, times = Simulation(setup, seed=1, space=grid, every=0), []
        simulation.step()
        for _ in range(ticks):
            began = time.process_time()
            simulation.step()
            times.append(time.process_time() - began)
        print(
            f"{monsters} monsters, {size} by {size}, {name}: {ticks / sum(times):.0f} ticks a "
            f"second; the slowest took {max(times) * 1e3:.0f} ms"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*", type=Path, help="each with its .map.scen beside it")
    for file in parser.parse_args().maps:
        compare_paths(file)
    chase()
