"""Links join two actors both ways, change at the commit, and end with either."""

import pytest
from test_counts import askable, empty, seen

from fsm_actors import ActorStopped, Restart, open_worlds
from fsm_actors.errors import Misspelt
from fsm_actors.simulation import Simulation

CHART = askable("a b z.")


def town(**options):
    simulation, world = empty(**options)
    refs = [world.spawn(CHART, name=name) for name in ("ann", "bob", "cyd")]
    simulation.step()
    return simulation, world, refs


def linked(simulation, ref, kind=None):
    return [view.name for view in seen(simulation, ref, lambda me: me.linked(kind))]


def edges(world, kind=None):
    graph = world.graph(kind)
    names = graph.nodes(data="name")
    return {f"{names[a]}-{names[b]}": kinds for a, b, kinds in graph.edges(data="kinds")}


def test_a_link_leads_both_ways_from_the_commit_on():
    simulation, world, (ann, bob, cyd) = town()
    seen(simulation, cyd, lambda me: (me.link("bob", "work"), me.link(ann.id)))
    assert (linked(simulation, cyd), linked(simulation, ann)) == ([], [])
    assert edges(world) == {"ann-cyd": (None,), "bob-cyd": ("work",)}
    simulation.step()
    assert [linked(simulation, ref) for ref in (ann, bob, cyd)] == [
        ["cyd"],
        ["cyd"],
        ["ann", "bob"],
    ]
    assert seen(
        simulation, cyd, lambda me: (me.count(linked=True), me.count("a", linked="work"))
    ) == (2, 1)


def test_two_actors_have_one_link_of_each_kind():
    simulation, world, (ann, bob, _) = town()
    for kind in "home", "work", "work", "club":
        world.link(ann, "bob", kind)
    world.unlink(bob.id, ann, "club")
    simulation.step()
    assert edges(world) == edges(world, "home") == {"ann-bob": ("home", "work")}
    assert (linked(simulation, ann), linked(simulation, ann, "club")) == (["bob"], [])
    seen(simulation, bob, lambda me: me.unlink("ann"))
    simulation.step()
    assert (edges(world), linked(simulation, ann, "home")) == ({}, [])


def test_a_link_ends_with_either_but_outlasts_a_restart():
    simulation, world, (ann, bob, cyd) = town(on_error=Restart())
    world.link(ann, bob)
    world.link(cyd, bob)
    simulation.step()
    with pytest.raises(ZeroDivisionError):
        seen(simulation, bob, lambda me: 1 / 0)
    simulation.send(ann, "z")
    assert (linked(simulation, bob), edges(world)) == (["ann", "cyd"], {"bob-cyd": (None,)})
    simulation.step()
    assert linked(simulation, bob) == ["cyd"]


def test_a_parent_links_to_its_child_and_a_link_to_nobody_does_nothing():
    simulation, world, (ann, bob, _) = town()
    bob.stop()
    seen(simulation, ann, lambda me: (me.link(me.spawn(CHART)), me.link("bob")))
    simulation.step()
    assert (linked(simulation, ann), world.graph().number_of_edges()) == ([None], 1)


def test_links_and_requests_that_wait_are_saved_and_forked(tmp_path):
    simulation, world, (ann, bob, cyd) = town()
    plain = simulation.digest()
    world.link(ann, bob, "home")
    world.link(bob, cyd)
    simulation.step()
    world.link(ann, cyd, "work")
    bob.stop()
    simulation.save(path := tmp_path / "world.json")
    copies = [simulation.fork(), Simulation(lambda world: None, resume=path, charts=[CHART])]
    for each in copies:
        assert each.digest() == simulation.digest() != plain
        assert linked(each, each.world["ann"]) == ["bob"]
        each.step()
        assert linked(each, each.world["ann"], "work") == linked(each, each.world["ann"]) == ["cyd"]


async def test_an_actor_that_moves_to_another_room_leaves_its_links():
    async with open_worlds(charts=[CHART], paused=True) as rooms:
        async with rooms.use("hall") as hall, rooms.use("yard") as yard:
            ann, bob = hall.spawn(CHART), hall.spawn(CHART)
            stranger = yard.spawn(CHART)
            hall.link(ann, bob)
            with pytest.raises(ValueError, match="in another world"):
                hall.link(ann, stranger)
            await hall.step()
            await rooms.move(bob, "yard")
            await yard.step()
            assert [w.graph().number_of_edges() for w in (hall, yard)] == [0, 0]


def test_mistakes():
    simulation, world, (ann, bob, cyd) = town(on_error=Restart(10))
    world.link(ann, bob, "household")
    simulation.send(cyd, "z")
    simulation.step()
    with pytest.warns(Misspelt, match="Did you mean 'household'"):
        linked(simulation, ann, "houshold")
    for error, message, call in [
        (ValueError, "to itself", lambda: world.link(ann, "ann")),
        (ValueError, "to itself", lambda: seen(simulation, ann, lambda me: me.link("ann"))),
        (
            TypeError,
            "Pass its .id",
            lambda: seen(simulation, ann, lambda me: me.link(*me.linked())),
        ),
        (TypeError, "kind is 3", lambda: world.link(ann, bob, 3)),
        (
            TypeError,
            "both",
            lambda: seen(simulation, ann, lambda me: me.count(radius=1, linked=True)),
        ),
        (KeyError, "'dan'", lambda: world.link(ann, "dan")),
        (ActorStopped, "has ended", lambda: world.link(ann, cyd)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_between_two_ticks_the_latest_request_wins_whoever_made_it():
    simulation, world, (ann, bob, cyd) = town()
    seen(simulation, bob, lambda me: me.link("ann"))
    world.unlink(ann, bob)
    world.link(cyd, bob)
    seen(simulation, bob, lambda me: me.unlink("cyd"))
    before = edges(world)
    simulation.step()
    assert before == edges(world) == {}


def test_a_state_in_place_of_a_kind_is_pointed_out():
    simulation, world, (ann, bob, _) = town()
    world.link(ann, bob)
    simulation.step()
    with pytest.warns(Misspelt, match="That is a state"):
        linked(simulation, ann, "a")


def test_a_graph_refuses_a_bad_kind_even_with_no_links():
    with pytest.raises(TypeError, match="A link's kind is 5"):
        Simulation(lambda world: None).world.graph(5)
