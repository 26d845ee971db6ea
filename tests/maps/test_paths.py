import heapq
import itertools
import math
import pickle
import random
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph

from fsm_actors.maps import Grid, Network

BENCHMARKS = Path(__file__).parents[3] / "shared" / "maps" / "movingai"
STEPS = [(1, 1), (-1, 1), (-1, -1), (1, -1), (1, 0), (0, 1), (-1, 0), (0, -1)]


def random_grid(rng, most=9):
    width, height = rng.randint(1, most), rng.randint(1, most)
    cells = list(itertools.product(range(width), range(height)))
    return Grid(
        width,
        height,
        wrap=rng.random() < 0.3,
        diagonal=rng.random() < 0.6,
        blocked=[cell for cell in cells if rng.random() < rng.choice([0, 0.1, 0.4])],
        costs={c: rng.choice([0.5, 1, 3]) for c in cells} if rng.random() < 0.4 else None,
    )


def moves(grid, cell):
    x, y = cell
    for dx, dy in STEPS if grid.diagonal else STEPS[4:]:
        touched = [(x + dx, y + dy), (x + dx, y), (x, y + dy)]
        if not any(map(grid.is_blocked, touched)):
            after = grid.cell_at(touched[0])
            yield after, math.hypot(dx, dy) * grid.costs[after]


def cheapest(grid, start):
    costs, heap = {}, [(0, start)]
    while heap:
        cost, cell = heapq.heappop(heap)
        if cell not in costs:
            costs[cell] = cost
            for after, price in moves(grid, cell):
                heapq.heappush(heap, (cost + price, after))
    return costs


def cost_of(grid, path):
    return sum(
        min(price for after, price in moves(grid, a) if after == b)
        for a, b in itertools.pairwise(path)
    )


def unused(grid):
    return pickle.loads(pickle.dumps(grid))


@pytest.mark.parametrize("seed", range(60))
def test_paths_are_cheapest_whatever_was_asked_before(seed):
    rng = random.Random(seed)
    grid = random_grid(rng)
    cells = grid.open_cells()
    for _ in range(25 if cells else 0):
        start, goal = rng.choice(cells), rng.choice(cells[:3] if rng.random() < 0.5 else cells)
        step, path, best = (
            grid.next_step(start, goal),
            grid.path(start, goal),
            cheapest(grid, start),
        )
        assert path == unused(grid).path(start, goal)
        if goal not in best:
            assert path is step is None
        else:
            assert (path[0], path[-1]) == (start, goal)
            assert cost_of(grid, path) == pytest.approx(best[goal])
            assert step == (path[1] if start != goal else None)
            # So an actor that follows next_step walks this very path.
            assert grid.path(path[len(path) // 2], goal) == path[len(path) // 2 :]


@pytest.mark.parametrize("diagonal", [True, False])
@pytest.mark.parametrize("with_costs", [True, False])
def test_short_cuts_give_what_a_whole_search_gives(diagonal, with_costs, monkeypatch):
    rng = np.random.default_rng(1)
    walls = rng.random((340, 320)) < np.linspace(0, 0.3, 320)
    walls[100, 10:200] = True  # so that some short hops are long ways
    costs = rng.integers(1, 3, walls.shape) if with_costs else None
    grid = Grid(340, 320, diagonal=diagonal, blocked=walls, costs=costs)
    starts = [(98, 100), (98, 190), (0, 0), (339, 300), *rng.integers(0, 320, (16, 2)).tolist()]
    pairs = [((x, y), (x + 6, y + dy)) for x, y in starts for dy in (0, -9)]
    quick = [grid.path(*pair) for pair in pairs]
    monkeypatch.setattr("fsm_actors.maps.paths._LARGE", math.inf)
    monkeypatch.setattr("fsm_actors.maps.paths.GridPaths._beeline", lambda *_: None)
    plain = unused(grid)
    assert quick == [plain.path(*pair) for pair in pairs]
    assert max(len(path or ()) for path in quick) > 100


def test_ties_break_one_way():
    assert Grid(4, 3).path((0, 0), (3, 1)) == ((0, 0), (1, 1), (2, 1), (3, 1))
    assert Grid(3, 3, diagonal=False).path((0, 0), (1, 1)) == ((0, 0), (1, 0), (1, 1))
    ring = Grid(3, 3, blocked=[(1, 1)])
    assert ring.path((1, 0), (1, 2)) == ((1, 0), (2, 0), (2, 1), (2, 2), (1, 2))


def test_ends_that_are_blocked_or_off_the_map_have_no_path():
    grid = Grid(3, 1, blocked=[(2, 0)])
    for start, goal in [((0, 0), (2, 0)), ((2, 0), (0, 0)), ((0, 0), (-1, 0)), ((0, 0), (0, 7))]:
        assert grid.path(start, goal) is grid.next_step(start, goal) is None
    assert grid.path((0.5, 0.9), [0, 0]) == ((0, 0),)


@pytest.fixture
def searches(monkeypatch):
    made, search = [], csgraph.dijkstra
    monkeypatch.setattr(csgraph, "dijkstra", lambda *a, **k: made.append(k) or search(*a, **k))
    return made


def test_a_crowd_shares_its_searches(searches):
    grid = Grid(60, 60, blocked=[(30, y) for y in range(55)])
    assert all(grid.next_step((x, y), (50, 5)) for x in range(30) for y in range(60))
    assert len(searches) <= 3


def test_a_goal_out_of_reach_is_searched_for_once_however_it_moves(searches):
    grid = Grid(40, 40, blocked=[(20, y) for y in range(40)])
    assert grid.path((0, 0), (30, 0)) is None
    before = len(searches)
    assert not any(grid.next_step((y % 20, y), (25, y)) for y in range(40))
    assert not any(grid.path((25, y), (3, y)) for y in range(40))
    assert len(searches) == before


def test_an_actor_with_a_goal_of_its_own_searches_only_as_it_sets_out(searches):
    grid = Grid(40, 40, blocked=[(20, y) for y in range(39)])
    walkers = {(39, y): (0, y) for y in range(30)}
    for tick in range(10):
        walkers = {goal: grid.next_step(at, goal) for goal, at in walkers.items()}
        assert bool(searches) == (tick == 0)
        searches.clear()


@pytest.mark.skipif(not BENCHMARKS.exists(), reason="needs the Moving AI maps beside the checkout")
@pytest.mark.parametrize(("name", "stride"), [("arena", 1), ("den312d", 1), ("den520d", 6)])
def test_the_moving_ai_problems_get_their_optimal_lengths(name, stride):
    rows = (BENCHMARKS / f"{name}.map").read_text().splitlines()[4:]
    grid = Grid.from_text("\n".join(rows), walls="@OTW")
    problems = (BENCHMARKS / f"{name}.map.scen").read_text().strip().splitlines()[1::stride]
    assert len(problems) > 100
    for *_, x, y, goal_x, goal_y, length in map(str.split, problems):
        path = grid.path((int(x), int(y)), (int(goal_x), int(goal_y)))
        assert sum(map(math.dist, path, path[1:])) == pytest.approx(float(length), abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_paths_on_a_network_are_as_cheap_as_networkx_finds(seed):
    rng = random.Random(seed)
    graph = nx.gnp_random_graph(14, 0.17, seed=seed, directed=seed % 2)
    for *_, data in graph.edges(data=True):
        data["weight"] = rng.choice([0.1, 1, 2.5])
    network = Network(graph)
    best = dict(nx.all_pairs_dijkstra_path_length(graph))
    for start, goal in itertools.product(graph, repeat=2):
        path = network.path(start, goal)
        if goal in best[start]:
            assert nx.path_weight(graph, path, "weight") == pytest.approx(best[start][goal])
            assert network.next_step(start, goal) == (path[1] if start != goal else None)
        else:
            assert path is None


@pytest.mark.parametrize("seed", range(30))
def test_sight_is_symmetric_and_the_same_in_a_mirror(seed):
    grid = random_grid(random.Random(seed), most=7)
    mirror = Grid(grid.height, grid.width, blocked=grid.walls.T[::-1])
    cells = list(itertools.product(range(grid.width), range(grid.height)))
    for a, b in itertools.combinations(cells, 2):
        assert grid.can_see(a, b) == grid.can_see(b, a)
        if not grid.wrap:
            images = [(grid.height - 1 - y, x) for x, y in (a, b)]
            assert mirror.can_see(*images) == grid.can_see(a, b)


def test_walls_hide_what_is_behind_them_and_are_seen_themselves():
    grid = Grid.from_text(
        """
        ..#..
        .....
        #....
        .#...
        """
    )
    assert grid.can_see((0, 0), (2, 0))
    assert not grid.can_see((0, 0), (4, 0))
    assert grid.can_see((0, 1), (4, 1))
    assert not grid.can_see((0, 3), (1, 2)), "between two walls that touch"
    assert not grid.can_see((0, 0), (0, -1))
    assert Grid(5, 1, wrap=True, blocked=[(2, 0)]).can_see((0, 0), (3, 0))


@pytest.mark.parametrize("kind", ["whole map", "windows", "network"])
def test_crowds_after_many_goals_share_their_searches(kind, searches):
    size = 340 if kind == "windows" else 48
    places = range(16, size - 8, 32 if kind == "windows" else 4)
    spots = [(x, y) for x in places for y in places][:36]
    space = Grid(size, size, blocked=spots)
    if kind == "network":
        space = Network(nx.grid_2d_graph(size, size))
    for tick in range(3):
        searches.clear()
        # Each crowd is behind a wall from its goal, the farthest first. The crowds take turns.
        pairs = [((x - back, y), (x + 1 + tick, y)) for back in (3, 2, 1) for x, y in spots]
        found = [space.path(*pair) for pair in pairs]
    assert len(searches) <= len(spots)
    assert found[::7] == [unused(space).path(*pair) for pair in pairs[::7]]


def test_packed_searches_keep_within_their_memory(monkeypatch):
    monkeypatch.setattr("fsm_actors.maps.paths._MOST_PACKED_BYTES", 10 * 30 * 30)
    rng = np.random.default_rng(1)
    grid = Grid(30, 30, blocked=rng.random((30, 30)) < 0.3, costs=rng.integers(1, 4, (30, 30)))
    cells = grid.open_cells()
    pairs = [(cells[rng.integers(len(cells))], goal) for _ in range(8) for goal in cells[::15]]
    assert [grid.path(*pair) for pair in pairs] == [unused(grid).path(*pair) for pair in pairs]
    assert len(grid._paths._paths._packed) == 10


@pytest.mark.parametrize("text", ["27,162", '"27,162!"', "27,162,0", "(27.0, 162.0)", "27 162"])
def test_a_position_that_a_graph_file_holds_as_text(text):
    graph = nx.Graph([("a", "b")])
    nx.set_node_attributes(graph, text, "pos")
    assert Network(graph).positions["a"] == (27, 162)


@pytest.mark.parametrize("text", ["27", "2,5 3,5", "left"])
def test_text_that_is_no_position(text):
    with pytest.raises(ValueError, match="no \\(x, y\\) for the node 'a'"):
        Network([("a", "b")], positions={"a": text, "b": (0, 0)})


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("..\n##\n..", ".. \n##\n..\n"),
        ("..\n##\n..", "..  \r\n##  \r\n..  \r\n"),
        ("..\n##\n..", "..\t\n##\xa0\n..\n  \n\n\x1a"),
        ("..\n##\n..", " \n    .. \n    ##\n    ..\n    "),
        ("#  \n###\n#  ", "#   \n###\n#\n "),
        ("#  \n#  \n#  ", "#  \n#   \n#  "),
    ],
)
def test_white_space_that_nobody_sees_adds_no_cells(clean, typed):
    walls = np.array([[letter == "#" for letter in line] for line in clean.split("\n")]).T
    for text in clean, typed:
        assert np.array_equal(Grid.from_text(text).walls, walls)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("#.\n\n#.", "Row 1 of the map is empty"), ("type octile\nmap\n.@", "a Moving AI map")],
)
def test_lines_that_are_no_rows(text, cause):
    with pytest.raises(ValueError, match=cause):
        Grid.from_text(text)
