"""A misspelt tag, name or event is named once, with what was meant."""

import enum
import re
import warnings

import pytest
from support import Body, Call, Note, chart_of, hooks, scripted, started

from fsm_actors import ANY, ChartError, Damage
from fsm_actors.kernel.typos import resembled
from fsm_actors.maps import Grid
from fsm_actors.simulation import Simulation
from fsm_actors.testing import Recorder, check_determinism, explore, explore_world

Side = enum.Enum("Side", "WOLVES")


def wolf_chart():
    chart = scripted(public=("x", "y"))
    chart.add_transition(ANY, on="thaw")
    return chart.copy("beast")


wolf = wolf_chart()


def pack(world):
    world.spawn(wolf, name="leader", tags=["wolves"])
    world.spawn(wolf, Body(1), tags=["wolves"])


def in_a_hook(action):
    return lambda simulation: simulation.send("leader", Call(action))


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (in_a_hook(lambda me: me.nearby(5, "wolvs")), "tag 'wolvs'.*mean 'wolves'"),
        (in_a_hook(lambda me: me.nearest(5, "wolf")), "tag 'wolf'.*mean 'wolves'"),
        (in_a_hook(lambda me: me.neighbors(tag="Wolves")), "mean 'wolves'"),
        (in_a_hook(lambda me: me.occupants((1, 0), Side.WOLVES)), "Side.WOLVES.*mean 'wolves'"),
        (in_a_hook(lambda me: me.nearby(5, "beast")), r"chart's name.*tags=\['beast'\]"),
        (in_a_hook(lambda me: me.nearby(5, "leader")), "That is a name"),
        (in_a_hook(lambda me: me.send("leadr", "thaw")), "name 'leadr'.*me.send.*mean 'leader'"),
        (in_a_hook(lambda me: me.send("wolves", "thaw")), "That is a tag"),
        (in_a_hook(lambda me: me.view("laeder")), "mean 'leader'"),
        (in_a_hook(lambda me: me.watch("laeder")), "mean 'leader'"),
        (in_a_hook(lambda me: me.step_towards("laeder")), "mean 'leader'"),
        (in_a_hook(lambda me: me.can_see("laeder")), "mean 'leader'"),
        (in_a_hook(lambda me: me.send(me.id, "thwa")), "takes 'thwa'.*mean 'thaw'"),
        (lambda simulation: simulation.send("leader", "thwa"), "mean 'thaw'"),
        (lambda simulation: simulation.world.count(tag="wolvs"), "world.count.*mean 'wolves'"),
        (lambda simulation: simulation.world.actors("wolvs"), "world.actors"),
        (lambda simulation: simulation.world.nearby(1, "wolvs", at=(0, 0)), "world.nearby"),
        (lambda simulation: simulation.world.view("leadr"), "world.view"),
    ],
)
def test_a_slip_is_named_once(slip, words, recwarn):
    simulation = Simulation(pack, space=Grid(3, 3))
    simulation.step()
    warnings.simplefilter("always")
    for _ in range(3):
        slip(simulation)
        simulation.step(2)
        simulation = simulation.fork()
    [warning] = recwarn
    assert re.search(words, str(warning.message))


def test_a_slip_is_named_although_what_was_meant_comes_later():
    simulation = Simulation(lambda world: world.spawn(wolf))
    simulation.world.count(tag="crep")
    simulation.world.spawn(wolf, tags=["creep"])
    with pytest.warns(UserWarning, match="mean 'creep'"):
        simulation.world.count(tag="crep")


def test_a_key_of_a_capacity_is_checked():
    with pytest.warns(UserWarning, match=r"'wolvs', which the map's capacity.*mean 'wolves'"):
        Simulation(pack, space=Grid(3, 3, capacity={"wolvs": 1}))


def test_mail_that_is_still_on_its_way_as_the_world_closes_is_checked():
    simulation = Simulation(pack)
    simulation.send("leader", Call(lambda me: me.send("leadr", "thaw")))
    with pytest.warns(UserWarning, match="mean 'leader'"):
        simulation.close()


def test_what_is_gone_or_still_to_come_is_no_slip(recwarn):
    simulation = Simulation(pack)
    simulation.world.spawn(wolf, name="leaders", tags=["wolver"]).stop()
    simulation.step()
    simulation.send("leader", Call(lambda me: (me.send("leaders", "thaw"), me.nearby(1, "wolver"))))
    simulation.send("leader", Call(lambda me: (me.view("boss"), me.nearby(1, "sheep"))))
    simulation.send("leader", "howl")
    simulation.step()
    assert recwarn.list == []


@pytest.mark.parametrize(
    "pair",
    [
        *("team1 team2", "team_a team_b", "red_team blue_team", "prey grey", "male female"),
        *("p1 p10", "hunter hunted", "employer employee", "open opened", "close closed"),
    ],
)
def test_siblings_are_not_alike(pair):
    one, other = pair.split()
    assert resembled(one, [other]) == resembled(other, [one]) == []


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda me: me.schedule("thwa", 1), "takes 'thwa'. Did you mean 'thaw'"),
        (lambda me: me.schedule(Damage(), 1), "No row of chart 'beast' takes Damage"),
        (lambda me: me.raise_event("thwa"), "Did you mean 'thaw'"),
    ],
)
def test_an_event_for_itself_that_nothing_could_take_is_an_error(action, words):
    machine = started(wolf)
    machine.send(Call(lambda me: (me.schedule("thaw.soon", 1), me.schedule(Note(), 1))))
    with pytest.raises(ChartError, match=words):
        machine.send(Call(action))


def test_the_testing_kit_fails_on_a_slip(recwarn):
    def setup(world):
        pack(world)
        world["leader"].send_nowait(Call(lambda me: me.nearby(1, "wolvs")))

    with pytest.raises(AssertionError, match="mean 'wolves'"):
        check_determinism(setup, ticks=1)
    with pytest.raises(AssertionError, match="mean 'wolves'"):
        explore_world(setup, {"leader": ["thaw"]}, invariant=lambda _: True, effort=0.001)
    with pytest.raises(ValueError, match="mean 'thaw'"):
        explore(wolf, ["thwa"], invariant=lambda _: True)
    with pytest.raises(AssertionError, match="No chart has a state 'lurkng'"):
        Recorder().assert_never_visited("lurkng")


@pytest.mark.parametrize(("hook", "ticks"), [("enter", 0), ("update", 1), ("update", 5)])
def test_a_hook_that_returns_a_state_is_told_how_to_go_there(hook, ticks):
    behavior = hooks(**{hook: lambda me: "b" if me.now * 60 >= ticks - 0.5 else "no state"})
    chart = chart_of("a b", None, a={"behavior": behavior})
    with pytest.raises(ChartError, match=rf"`{hook}` returned .* me.change_state\('b'\)"):
        Simulation(lambda world: world.spawn(chart)).step(ticks)
