"""Actors on a map: looking around, moving, doors and layers."""

import gc

import attrs
import networkx as nx
import numpy as np
import pytest
import trio
from click.testing import CliRunner

from fsm_actors import ANY, Chart, ChartError, Restart, SaveError, State, load_chart, open_world
from fsm_actors.cli import main
from fsm_actors.kernel.cells import Cell
from fsm_actors.maps import Blocked, Grid, Layer, Network, Taken
from fsm_actors.simulation import Scenario, Simulation, replay, run

ROOM = """
    .....
    .###.
    .....
"""


@attrs.define
class Piece:
    x: float = 0
    y: float = 0
    node: object = None
    heard: tuple = ()


@attrs.frozen
class Do:
    """Calls a method of `me`, and replies with the result."""

    method: str
    arguments: tuple = ()


def obey(me, order):
    if order.method == "assign":
        for name, value in order.arguments:
            setattr(me.data, name, value)
        return me.reply(None)
    if order.method == "breed":
        return me.reply(me.spawn(piece, Piece(*order.arguments)))
    found = getattr(me, order.method)
    me.reply(found(*order.arguments) if callable(found) else found)


def hear(me, event):
    me.data.heard += (event,)


def make_chart(name, public):
    chart = Chart(name, Piece, public=public)
    chart.add_state("here")
    chart.add_transition(ANY, on=Do, do=obey)
    chart.add_transition(ANY, on=(Blocked, Taken), do=hear)
    return chart


piece, rover, spirit = map(make_chart, ("piece", "rover", "spirit"), (("x", "y"), ("node",), ()))


class Board(Simulation):
    def put(self, x, y, **options):
        return self.world.spawn(piece, Piece(x, y), **options)

    def do(self, who, method, *arguments):
        return self.ask(who, Do(method, arguments))


def board(space, seed=1, **options):
    return Board(lambda world: None, seed=seed, space=space, **options)


def place(ref):
    return ref.data.x, ref.data.y


def ids(views):
    return [view.id for view in views]


# Looking.


def test_cells_are_those_around_that_are_open():
    sim = board(Grid.from_text(ROOM))
    one = sim.put(0.9, 0.2)
    assert sim.do(one, "cell") == (0, 0)
    assert sim.do(one, "cells") == [(0, 1), (1, 0)]
    assert len(sim.do(one, "cells", 10**9)) == 11
    assert sim.do(one, "cells", 0) == []


def test_neighborhoods_are_moore_or_von_neumann_and_hold_no_cell_twice():
    assert len(Grid(9, 9).around((4, 4), 2)) == 24
    assert len(Grid(9, 9, diagonal=False).around((4, 4), 2)) == 12
    assert sorted(Grid(2, 2, wrap=True).around((0, 0), 3)) == [(0, 1), (1, 0), (1, 1)]
    assert (8, 8) in Grid(9, 9, wrap=True).around((0, 0))


def test_neighbors_leave_out_the_own_cell_and_occupants_the_caller():
    sim = board(Grid(5, 5, wrap=True))
    sim.step()
    one, beside, left, far = (
        sim.put(0, 0),
        sim.put(0.5, 0),
        sim.put(-1, 0, tags="red"),
        sim.put(2, 0),
    )
    assert sim.do(one, "neighbors") == [], "they come on view with the next tick"
    sim.step()
    assert ids(sim.do(one, "neighbors")) == [left.id]
    assert ids(sim.do(one, "neighbors", 2)) == [left.id, far.id]
    assert ids(sim.do(one, "neighbors", 2, "red")) == [left.id]
    assert ids(sim.do(one, "occupants", (0, 0))) == [beside.id]
    assert ids(sim.do(far, "occupants", (5, 5))) == [one.id, beside.id]
    assert ids(sim.do(one, "nearby", 1)) == [beside.id, left.id], "round the torus"


def test_a_target_is_a_cell_a_view_an_id_a_name_or_nobody():
    sim = board(Grid.from_text(ROOM))
    one, other = sim.put(2, 0), sim.put(2, 2, name="prey")
    sim.step()
    for target in (2, 2), sim.world.view(other.id), other.id, "prey":
        assert len(sim.do(one, "path", target)) == 7
        assert sim.do(one, "can_see", target) is False
    for nobody in None, "gone":
        assert sim.do(one, "path", nobody) is sim.do(one, "step_towards", nobody) is None
        assert sim.do(one, "can_see", nobody) is False


# Moving.


def test_a_move_waits_for_the_tick_and_the_last_one_wins():
    sim = board(Grid(5, 5))
    one = sim.put(0, 0)
    sim.do(one, "move_to", (1, 1))
    sim.do(one, "move_to", (4, 2))
    assert place(one) == (0, 0)
    sim.step()
    assert place(one) == (4, 2) == sim.world.view(one.id)[-2:]


@pytest.mark.parametrize("cell", [(1, 1), (-1, 0), (0, 3)])
def test_a_wall_or_the_edge_blocks_a_move_and_undoes_an_assignment(cell):
    sim = board(Grid.from_text(ROOM))
    mover, assigner = sim.put(0, 0), sim.put(0.25, 0.5)
    sim.step()
    sim.do(mover, "move_to", cell)
    sim.do(assigner, "assign", *zip("xy", cell, strict=True))
    sim.step()
    assert (place(mover), place(assigner)) == ((0, 0), (0.25, 0.5))
    assert mover.data.heard == assigner.data.heard == (Blocked(cell),)


def test_an_assignment_that_nothing_blocks_stands_as_it_is():
    sim = board(Grid(5, 5, capacity=1))
    one, other = sim.put(0, 0), sim.put(2, 2)
    sim.do(one, "assign", ("x", 1.5), ("y", 1.25))
    sim.step()
    assert place(one) == (1.5, 1.25)
    assert ids(sim.do(other, "neighbors")) == [one.id]


def contest(seed):
    sim = board(Grid(3, 1, capacity=1), seed)
    rivals = sim.put(0, 0), sim.put(2, 0)
    for rival in rivals:
        sim.do(rival, "move_to", (1, 0))
    sim.step()
    assert sorted(len(rival.data.heard) for rival in rivals) == [0, 1]
    return [rival.data.x for rival in rivals].index(1)


def test_the_seed_settles_a_contest_fairly():
    winners = [contest(seed) for seed in range(200)]
    assert 75 < sum(winners) < 125
    assert winners[:20] == [contest(seed) for seed in range(20)]


@pytest.mark.parametrize("seed", range(5))
def test_a_queue_moves_up_as_one_but_two_cannot_swap(seed):
    sim = board(Grid(7, 2, capacity=1), seed)
    queue, pair = [sim.put(x, 0) for x in range(6)], [sim.put(0, 1), sim.put(1, 1)]
    for one in queue:
        sim.do(one, "step_towards", (6, 0))
    for one in pair:
        sim.do(one, "move_to", (1 - one.data.x, 1))
    sim.step()
    assert [one.data.x for one in queue + pair] == [1, 2, 3, 4, 5, 6, 0, 1]


def test_a_capacity_by_tag_counts_only_that_tag():
    sim = board(Grid(2, 1, capacity={"wolf": 1, "sheep": 2}))
    for tag in "wolf", "sheep", "sheep", "grass", "grass":
        sim.put(0, 0, tags=tag)
    with pytest.raises(
        ValueError, match=r"\(0, 0\), which is full for the tag 'sheep', with actor 2"
    ):
        sim.put(0, 0, tags="sheep")
    assert sim.world.count() == 5


@pytest.mark.parametrize(
    ("cell", "cause"),
    [((2, 1), "is a wall"), ((5, 0), "is outside the map, <Grid of 5 by 3>"), ((4, 0), "is full")],
)
def test_a_bad_spawn_names_its_cause(cell, cause):
    sim = board(Grid.from_text(ROOM, capacity=1), on_error="stop")
    parent, _ = sim.put(0, 0), sim.put(4, 0)
    with pytest.raises(ValueError, match=cause):
        sim.put(*cell)
    sim.step()
    with pytest.raises(ValueError, match=cause):
        sim.do(parent, "breed", *cell)


def test_a_cell_is_free_once_its_actor_has_stopped():
    sim = board(Grid(1, 1, capacity=1))
    sim.send(sim.put(0, 0), Do("stop"))
    heir = sim.put(0, 0)
    sim.step()
    assert heir.alive


def test_of_two_children_for_one_cell_one_is_not_born():
    class Breeding(State):
        def update(self, me, dt):
            if me.now == dt:
                me.spawn(piece, Piece(1, 0))

    parent = piece.copy("parent")
    parent.add_state("breeding", Breeding, parent="here")
    sim = board(Grid(3, 1, capacity=1))
    parents = [sim.world.spawn(parent, Piece(x, 0)) for x in (0, 2)]
    sim.step(2)
    assert sim.world.count() == 3
    assert sorted((ref.data.heard for ref in parents), key=len) == [(), (Blocked((1, 0)),)]


def test_a_parent_can_leave_a_child_in_the_cell_that_it_leaves():
    class Crawling(State):
        def update(self, me, dt):
            me.spawn(piece, Piece(*me.cell))
            me.move_to((me.data.x + 1, 0))

    snail = piece.copy("snail")
    snail.add_state("crawling", Crawling, parent="here")
    sim = board(Grid(3, 1, capacity=1))
    sim.world.spawn(snail)
    sim.step(5)
    assert sorted(ref.data.x for ref in sim.world.actors()) == [0, 1, 2]


async def test_a_spawn_in_mid_tick_that_loses_its_cell_is_logged_and_replays(tmp_path, caplog):
    chart, began = piece.copy("eager"), trio.Event()
    chart.add_transition(ANY, after=1, do=lambda me: (began.set(), me.move_to((1, 0))))
    space, path = Grid(2, 1, capacity=1), tmp_path / "log.jsonl"
    async with open_world(space=space, paused=True, tick_rate=1, record=path) as world:
        world.spawn(chart)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(world.step)
            while not began.is_set():
                await trio.lowlevel.checkpoint()
            try:
                late = world.spawn(piece, Piece(1, 0))
            except ValueError:  # The tick was already over.
                late = None
        await world.step()
        assert world.count() == 1
        assert late is None or ("did not start" in caplog.text and not late.alive)
    result = await trio.to_thread.run_sync(lambda: replay([chart, piece], path, space=space))
    assert (result.divergence, result.digests_checked > 0) == (None, True)


def test_a_sleeper_that_is_moved_takes_its_immediate_row():
    chart = piece.copy("walker")
    chart.add_state("home")
    chart.add_transition("here", when=lambda me: me.cell == (2, 0), to="home", immediate=True)
    sim = board(Grid(3, 1))
    one = sim.world.spawn(chart)
    sim.do(one, "move_to", (2, 0))
    sim.step()
    assert one.state == "home"
    assert sim.world.statistics().dead_letters == 0


def test_a_restart_does_not_push_anyone_out_of_the_spawn_cell():
    sim = board(Grid(2, 1, capacity=1))
    one = sim.put(0, 0, on_error=Restart())
    sim.do(one, "move_to", (1, 0))
    sim.step()
    sim.put(0, 0)
    sim.send(one, Do("no such method"))
    sim.step()
    assert (place(one), one.data.heard) == ((1, 0), (Blocked((0, 0)),))


# Doors.


def test_doors_change_paths_and_sight_in_their_own_world_only():
    grid = Grid.from_text(ROOM)
    sim, other = board(grid), board(grid)
    walker, keeper = sim.put(2, 0), sim.world.spawn(spirit)
    sim.do(keeper, "set_blocked", (2, 1), False)
    assert len(sim.do(walker, "path", (2, 2))) == 7
    sim.step()
    assert sim.do(walker, "path", (2, 2)) == ((2, 0), (2, 1), (2, 2))
    assert sim.do(walker, "can_see", (2, 2))
    assert not sim.world.space.is_blocked((2, 1))
    assert grid.is_blocked((2, 1))
    assert other.world.space is grid


def test_a_door_shuts_before_anyone_steps_in_and_traps_nobody():
    sim = board(Grid(3, 1))
    door, walker = sim.put(1, 0), sim.put(0, 0)
    sim.do(walker, "move_to", (1, 0))
    sim.do(door, "set_blocked", (1, 0), True)
    sim.step()
    assert walker.data.heard == (Blocked((1, 0)),)
    assert ids(sim.do(walker, "neighbors")) == [door.id]
    assert sim.do(walker, "path", (2, 0)) is None
    assert sim.do(door, "step_towards", (2, 0)) == (2, 0)
    with pytest.raises(ValueError, match="which is blocked"):
        sim.put(1, 0)


# Layers.


def test_takers_share_no_more_than_there_is():
    sim = board(Grid(2, 1, layers={"sugar": [[5], [9]]}))
    ants = [sim.put(0, 0) for _ in range(4)]
    for ant in ants:
        sim.do(ant, "take", "sugar", 2)
    assert sim.do(ants[0], "layer", "sugar") == 5
    sim.step()
    assert sorted(ant.data.heard[0].amount for ant in ants) == [0, 1, 2, 2]
    sim.do(ants[0], "add", "sugar", 0.5, (1, 0))
    sim.do(ants[0], "take", "sugar", None, (1, 0))
    sim.step()
    assert ants[0].data.heard[1] == Taken("sugar", 9.5)
    assert sim.world.layer("sugar").tolist() == [[0], [0]]


def test_an_update_runs_each_tick_after_the_actors_though_all_are_asleep():
    most = np.array([[3.0, 100.0]])
    grow = Layer(0, update=lambda values, dt: np.minimum(values + dt, most))
    sim = board(Grid(1, 2, layers={"grass": grow}), tick_rate=2, every=0)
    before = sim.world.layer("grass")
    sim.step(10)
    assert (before.tolist(), sim.world.layer("grass").tolist()) == ([[0, 0]], [[3, 5]])
    with pytest.raises(ValueError, match="read-only"):
        before[0, 0] = 1


def test_what_a_dying_actor_adds_arrives():
    sim = board(Grid(1, 1, layers={"gold": 0}))
    one = sim.put(0, 0)
    sim.do(one, "add", "gold", 7)
    sim.do(one, "stop")
    fork = sim.fork()
    for each in sim, fork:
        each.step()
        assert each.world.layer("gold")[0, 0] == 7


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        (lambda v, dt: None, "is None"),
        (lambda v, dt: v.T, "transpose"),
        (lambda v, dt: 1 / 0, "zero"),
    ],
)
def test_a_failing_update_names_its_layer(update, cause):
    sim = board(Grid(2, 3, layers={"heat": Layer(0, update)}))
    with pytest.raises(Exception, match=cause) as caught:
        sim.step()
    assert "layer 'heat', at tick 1" in caught.value.__notes__[0]


# Networks.


def test_actors_on_a_network():
    roads = [("inn", "mill"), ("mill", "keep"), ("inn", "keep", 5), ("keep", "cave")]
    sim = board(Network(roads, capacity=1, layers={"ore": {"cave": 3}}))
    one, other = (sim.world.spawn(rover, Piece(node=node)) for node in ("inn", "cave"))
    sim.step()
    assert sim.do(one, "cells") == ["keep", "mill"]
    assert ids(sim.do(one, "neighbors", 2)) == [other.id]
    assert sim.do(one, "path", other.id) == ("inn", "mill", "keep", "cave")
    assert (sim.do(one, "can_see", "keep"), sim.do(one, "can_see", "cave")) == (True, False)
    assert sim.do(one, "layer", "ore", "cave") == 3
    sim.do(other, "set_blocked", "mill", True)
    sim.step()
    for _ in range(2):
        sim.do(one, "step_towards", "cave")
        sim.step()
    assert (one.data.node, one.data.heard) == ("keep", (Blocked("cave"),))


def test_one_graph_is_one_map_however_it_was_built():
    graph = nx.Graph([(2, 0), (1, 2)])
    same = [graph, [(0, 2), (2, 1), (1, 2)], np.array([[0, 2], [1, 2]]), graph.edges(data=True)]
    assert len({Network(each).fingerprint for each in same}) == 1
    assert (
        Network(graph).fingerprint
        != Network(graph.to_directed().reverse().subgraph([0, 2])).fingerprint
    )
    with pytest.raises(ValueError, match="Pass a dict by node"):
        Network(graph, layers={"ore": [1, 2, 3]})


# Mistakes.


@pytest.mark.parametrize(
    ("space", "chart", "call", "error", "message"),
    [
        (None, piece, ["cell"], ChartError, "me.cell needs a map"),
        (Grid(2, 2), spirit, ["move_to", (0, 0)], ChartError, r"Declare public=\('x', 'y'\)"),
        (Grid(2, 2), piece, ["move_to", 3], TypeError, "3 is not a place on a grid"),
        (Grid(2, 2), piece, ["cells", 1.5], ValueError, "radius is 1.5"),
        (Grid(2, 2, layers={"sugar": 1}), piece, ["take", "suger"], KeyError, "mean 'sugar'"),
        (Grid(2, 2, layers={"a": 1}), piece, ["take", "a", -1], ValueError, "amount is -1"),
        (Grid(2, 2, layers={"a": 1}), piece, ["add", "a", "1"], ValueError, "amount is '1'"),
        (
            Grid(2, 2, layers={"a": 1}),
            piece,
            ["layer", "a", (-1, 0)],
            ValueError,
            "outside the map",
        ),
        (Network([("inn", "mill")]), rover, ["move_to", "mil"], ValueError, "mean 'mill'"),
        (Network([("inn", "mill")]), rover, ["path", "mil"], ValueError, "mean 'mill'"),
    ],
)
def test_a_mistake_in_a_hook_names_its_cause(space, chart, call, error, message):
    sim = board(space)
    with pytest.raises(error, match=message):
        sim.do(sim.world.spawn(chart, Piece(node="inn")), *call)


def test_assigning_an_unknown_node_is_an_error_that_moves_nobody(caplog):
    sim = board(Network([("inn", "mill")]), on_error="stop")
    one = sim.world.spawn(rover, Piece(node="inn"))
    sim.do(one, "assign", ("node", "moon"))
    sim.step()
    assert one.data.node == "inn"
    assert "no node 'moon'" in caplog.text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Grid(10**6, 10**6), "over 4,194,304 cells"),
        (lambda: Grid(2, 3, blocked=[(2, 0)]), "outside the map"),
        (lambda: Grid(2, 3, layers={"a": np.zeros((3, 2))}), "pass its transpose"),
        (lambda: Grid(2, 3, costs={(1, 2): 0}), r"cost of \(1, 2\) is 0"),
        (lambda: Grid(2, 3, capacity=0), "capacity is 0"),
        (lambda: Grid.from_text("\n \n"), "is empty"),
        (lambda: Grid.from_text("#\t#"), "has a tab"),
        (lambda: Network([(1, 2, -1)]), r"cost of the edge \(1, 2\)"),
        (lambda: Network([(object(), 2)]), "A node is"),
        (lambda: board(Grid(2, 2), wrap=(2, 2)), r"Use Grid\(wrap=True\)"),
        (lambda: board("level.tmx"), "Pass a Grid or a Network"),
    ],
)
def test_a_bad_map_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("text", ["#.~\n.", "\ufeff#.~\r\n.\r\n", "\n    #.~\n    .\n  "])
def test_text_as_people_type_and_save_it(text):
    grid = Grid.from_text(text, costs={"~": 4})
    assert grid.fingerprint == Grid(3, 2, blocked=[(0, 0)], costs={(2, 0): 4}).fingerprint


# Saves.


@pytest.fixture
def saved(tmp_path):
    sim = board(Grid.from_text(ROOM, layers={"gold": 1}))
    sim.do(one := sim.put(0, 0), "take", "gold")
    sim.do(one, "set_blocked", (2, 1), False)
    sim.step()
    sim.save(path := tmp_path / "save.json")
    return path


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (None, "Pass that as space="),
        (Grid(4, 3), "<Grid of 4 by 3> is not <Grid of 5 by 3>"),
        (Grid(5, 3, layers={"gold": 1}), "another map: its walls"),
        (Grid.from_text(ROOM), "has the layer 'gold', which this map has not"),
    ],
)
async def test_a_restore_with_another_map_is_refused(saved, space, message):
    with pytest.raises(SaveError, match=message):
        async with open_world(restore=saved, charts=[piece], space=space):
            pass


async def test_a_migration_accepts_an_edited_map_if_everyone_fits(saved):
    def accept(document):
        document["world"]["map"]["fingerprint"] = None

    options = {"restore": saved, "charts": [piece], "migrate": accept}
    async with open_world(**options, space=Grid(5, 3, layers={"gold": 1, "new": 2})) as world:
        assert (world.layer("gold").sum(), world.layer("new").sum()) == (14, 30)
    with pytest.raises(SaveError, match=r"is at \(0, 0\), which on this map is a wall"):
        async with open_world(**options, space=Grid(5, 3, blocked=[(0, 0)], layers={"gold": 1})):
            pass


def test_a_map_drawn_from_the_seed_is_found_again_by_resumes_and_replays(tmp_path):
    scenario = Scenario(
        lambda world: world.spawn(rover, Piece(node=world.space.edges[0][1])),
        world_options=lambda seed: {"space": Network(nx.gnp_random_graph(12, 0.3, seed=seed))},
    )
    result = run(scenario, ticks=3, record=tmp_path / "log.jsonl")
    assert replay(scenario, tmp_path / "log.jsonl").digest == result.digest
    fork = Simulation(scenario, seed=1).fork(seed=2)
    fork.save(tmp_path / "save.json")
    assert Simulation(scenario, resume=tmp_path / "save.json").digest() == fork.digest()
    assert fork.world.space.edges != Simulation(scenario, seed=2).world.space.edges


# Chart files.

GUARD = """
chart: guard
data: {x: 0, y: 0, gold: 0}
public: [x, y]
states:
  watching: {}
  chasing:
    update: step_towards('thief')
  looting:
    enter: take('gold', 2); set_blocked([0, 1], true)
transitions:
  - {from: watching, when: "can_see('thief') and steps_to('thief') < 9", to: chasing}
  - {from: chasing, when: len(neighbors()) > 0, to: looting}
  - from: looting
    on: Taken
    do: gold += event.amount + layer('gold', [0, 0]); wander()
"""


def test_a_chart_file_uses_the_map(tmp_path):
    (path := tmp_path / "guard.yaml").write_text(GUARD)
    sim = board(Grid.from_text(ROOM, layers={"gold": 5}))
    guard, _ = sim.world.spawn(load_chart(path)), sim.put(4, 0, name="thief")
    sim.step(10)
    assert (guard.state, guard.data.gold) == ("looting", 7)
    assert sim.world.space.is_blocked((0, 1))
    said = CliRunner().invoke(main, ["check", str(path)]).output
    assert "needs a world with a map, for " in said
    assert "must provide" not in said


def test_cells_that_were_looked_at_are_let_go_though_no_tick_runs():
    @attrs.define
    class Scout:
        x: int = 0
        y: int = 0

    def survey(me, event):
        me.move_to((1, 1))
        for x in range(1000):
            me.occupants((x, int(event)))

    chart = Chart("scout", Scout, public=("x", "y"))
    chart.add_state("idle")
    chart.add_transition("idle", on="*", do=survey)
    with Simulation(lambda world: world.spawn(chart, name="it"), space=Grid(1000, 1000)) as game:
        for row in range(200):
            game.send("it", str(row))
        assert sum(type(thing) is Cell for thing in gc.get_objects()) < 100_000
        game.step()
        assert game.world["it"].data == Scout(1, 1)
