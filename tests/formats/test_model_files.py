"""Phases, counts, links and resources in chart files and their commands."""

import pytest
from chart_files import errors, load, write
from test_commands import command, play

from fsm_actors import Chart
from fsm_actors.formats.review import review
from fsm_actors.queues import Release, Request, Resource, resource
from fsm_actors.simulation import Simulation

PHASED = {
    "c.yaml": """
data: {log: ''}
states: [a]
transitions:
  - {from: a, phase: move, do: log += 'm'}
  - {from: a, phase: look, do: log += 'l'}
""",
    "c.csv": "From,To,Phase,Do\na,,move,log += 'm'\na,,look,log += 'l'\nData:,log = ''",
}
EPIDEMIC = {
    "c.yaml": """
states: [well, ill]
transitions:
  - {from: well, rate: "3 * count('ill', linked='home')", to: ill}
""",
    "c.csv": "From,To,Rate\nwell,ill,\"3 * count('ill', linked='home')\"",
}


@pytest.mark.parametrize("file", PHASED)
def test_phases_run_in_the_order_of_the_world_and_are_played_and_drawn(file):
    chart = load(file, PHASED[file])
    town = Simulation(lambda world: world.spawn(chart, name="it"), phases=("look", "move"))
    town.step(2)
    assert town.world["it"].data.log == "lmlm"
    assert play(file, "wait 0")[0][-1]["data"] == {"log": "ml"}
    assert "phase look" in command("draw", file).output
    assert "shadowed" not in command("check", file).output


@pytest.mark.parametrize(
    ("first", "second", "is_shadowed"),
    [
        ("look,", "move,", False),
        (",", "move,", False),
        ("move,", ",", False),
        (",yes", "move,", True),
    ],
)
def test_an_immediate_row_shadows_a_phase_and_a_row_of_another_phase_does_not(
    first, second, is_shadowed
):
    chart = load("c.csv", f"From,To,Phase,Immediate\na,b,{first}\na,c,{second}")
    assert any("is shadowed" in warning for warning in review(chart)) == is_shadowed


def test_a_row_that_follows_an_unguarded_row_of_its_phase_is_refused():
    found = errors("c.csv", "From,To,Phase\na,b,move\na,c,move")
    assert "earlier row that always fires in that phase (c.csv:2" in found


def test_each_phase_of_a_table_has_its_own_weighted_choice():
    rows = "From,To,Phase,Weight\na,b,look,1\na,c,look,2\na,b,move,3\na,c,move,4"
    assert "2 rows" in command("check", write("c.csv", rows)).output
    assert "differs in Phase" in errors("c.csv", "From,To,Phase,Weight\na,b,look,70%\na,c,,30%")
    assert "fires in any phase" in errors("c.csv", "From,On,To,Phase\na,hit,b,look")


def test_a_matrix_may_still_have_an_event_called_phase():
    write("c.csv", "State,Phase,Hit\na,b,\nb,,a")
    assert play("c.csv", "Phase")[0][-1]["states"] == ["b"]


@pytest.mark.parametrize("file", EPIDEMIC)
def test_a_force_of_infection_is_live_as_it_is_in_python(file):
    python = Chart("c")
    python.add_state("well")
    python.add_state("ill")
    python.add_transition("well", rate=lambda me: 3 * me.count("ill", linked="home"), to="ill")

    def cases(chart):
        def setup(world):
            line = [world.spawn(chart, state="ill"), *(world.spawn(chart) for _ in range(6))]
            for n in range(6):
                world.link(line[n], line[n + 1], "home" if n < 5 else "work")

        outbreak = Simulation(setup, seed=1, exact=True, tick_rate=4)
        outbreak.step(40)
        return [row["c.ill"] for row in outbreak.rows]

    from_file = cases(load(file, EPIDEMIC[file]))
    assert (from_file, from_file[-1]) == (cases(python), 6)
    assert "it needs a world, for count." in command("check", file).output
    lines, _ = play(file, "wait 100", "set count=2", "wait 100")
    assert [line["states"] for line in lines[1::2]] == [["well"], ["ill"]]


def test_a_file_makes_reads_and_cuts_links():
    text = """
data: {seen: []}
states: [a]
transitions:
  - {from: a, on: meet, do: "link('bob', 'friend'); link('cy')"}
  - {from: a, on: part, do: "unlink(linked('friend')[0].id)"}
  - {from: a, on: look, do: "seen = [len(linked()), count(linked='friend'), count('a')]"}
"""
    chart = load("c.yaml", text)
    party = Simulation(lambda world: [world.spawn(chart, name=n) for n in ("ann", "bob", "cy")])
    for event, seen in ("meet", [2, 1, 3]), ("part", [1, 0, 3]):
        party.send("ann", event)
        party.step()
        party.send("ann", "look")
        assert party.world["ann"].data.seen == seen
    assert "Give count the arguments" in errors("c.yaml", text.replace("linked=", "linkd="))


def test_a_file_queues_for_a_resource():
    text = """
data: {priority: 0}
states:
  waiting: {enter: "send('pump', 'Request', priority=priority)"}
  filling: {exit: "send('pump', 'Release')"}
  full:
transitions:
  - {from: waiting, on: Granted, to: filling}
  - {from: filling, after: 4, to: full}
"""
    car = load("c.yaml", text, bind={"Request": Request, "Release": Release})

    def setup(world):
        world.spawn(resource, Resource(capacity=1), name="pump")
        for _ in range(3):
            world.spawn(car, car.data_class(priority=2))

    station = Simulation(setup, exact=True, tick_rate=1)
    station.step(16)
    metrics = station.world["pump"].data.metrics(16)
    assert metrics == {"served": 3, "wait": 4.0, "queue": 0.75, "utilization": 0.75}
