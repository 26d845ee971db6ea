"""A tick goes through its phases, with a commit after each."""

import pytest
from support import chart_of, hooks, log, started

from fsm_actors import ANY, Chart, ChartError, Emitted, ReloadError, open_world
from fsm_actors.simulation import Simulation

PHASES = ("look", "move")
every_way = pytest.mark.parametrize(
    "options", [{}, {"turns": True}, {"exact": True}, {"turns": True, "exact": True}], ids=str
)


def world_of(chart, count=1, phases=PHASES, **options):
    options = {"seed": 1, "tick_rate": 1, "phases": phases, **options}
    return Simulation(lambda world: [world.spawn(chart) for _ in range(count)], **options)


def logs(simulation):
    return [ref.data.log for ref in simulation.world.actors()]


@every_way
def test_a_row_is_polled_only_in_its_phase_and_all_else_in_the_first(options):
    chart = chart_of("a", hooks(update=log("update")))
    chart.add_transition("a", phase="move", do=log("move"))
    chart.add_transition("a", phase="look", do=log("look"))
    chart.add_transition("a", when=lambda me: True, do=log("polled"))
    (simulation := world_of(chart, **options)).step(2)
    assert logs(simulation) == [["update", "polled", "look", "move"] * 2]


@every_way
def test_a_phase_sees_the_views_mail_and_children_of_the_one_before(options):
    child = Chart("child")
    child.add_state("born")

    def look(me):
        me.send(me.id, "note")
        me.spawn(child)

    def move(me):
        me.data.log.append((me.now, me.count("b") + me.count("c"), me.count("born")))

    chart = chart_of("a b c", None)
    chart.add_transition("a", phase="look", do=look, to="b")
    chart.add_transition("b", on="note", to="c")
    chart.add_transition("c", phase="move", do=move)
    (simulation := world_of(chart, 3, **options)).step()
    assert [ref.data.log for ref in simulation.world.actors()[:3]] == [[(1, 3, 3)]] * 3


@every_way
def test_records_come_phase_by_phase(options):
    chart, seen = chart_of("a", None), []
    for phase in PHASES:
        chart.add_transition(ANY, phase=phase, do=lambda me, phase=phase: me.emit(phase))
    world_of(chart, 2, observer=seen.append, **options).step()
    assert [r.value for r in seen if isinstance(r, Emitted)] == ["look", "look", "move", "move"]


def test_with_turns_each_phase_has_an_order_of_its_own():
    chart, seen = chart_of("a", None), []
    for phase in PHASES:
        chart.add_transition("a", phase=phase, do=lambda me: seen.append(me.id))
    world_of(chart, 20, turns=True).step()
    assert sorted(seen[:20]) == sorted(seen[20:])
    assert seen[:20] != seen[20:]


def test_after_and_cooldown_hold_in_a_phase():
    chart = chart_of("a", None)
    chart.add_transition("a", phase="move", after=2, do=lambda me: me.data.log.append(me.now))
    chart.add_transition("a", phase="look", cooldown=3, do=lambda me: me.data.log.append(-me.now))
    (simulation := world_of(chart)).step(5)
    assert logs(simulation) == [[-1, 2, -4]]


def test_a_machine_alone_takes_the_phases_in_the_order_of_its_rows():
    chart = chart_of("a", None)
    chart.add_transition("a", phase="move", do=log("move"))
    chart.add_transition("a", phase="look", do=log("look"))
    (machine := started(chart)).update(1)
    assert machine.data.log == ["move", "look"]


@pytest.mark.parametrize(
    ("phases", "message"),
    [(None, r"Open it with phases=\('mvoe',\)"), (PHASES, "Did you mean 'move'")],
)
def test_a_phase_that_the_world_lacks_is_refused_at_the_spawn(phases, message):
    chart = chart_of("a", None)
    chart.add_transition("a", phase="mvoe", do=log("move"))
    with pytest.raises(ChartError, match=message):
        world_of(chart, phases=phases)


def test_a_reload_refuses_a_new_phase_and_a_restore_may_be_given_one(tmp_path):
    (new := (old := chart_of("a", None)).copy("test")).add_transition(
        "a", phase="eat", do=log("eat")
    )
    with pytest.raises(ReloadError, match="no such phase"):
        (simulation := world_of(old)).reload([new])
    simulation.save(path := tmp_path / "world.json")
    options = {"resume": path, "charts": [new], "phases": (*PHASES, "eat")}
    (simulation := Simulation(lambda world: None, **options)).step()
    assert logs(simulation) == [["eat"]]


@pytest.mark.parametrize("other", [{"on": "x"}, {"immediate": True}, {"rate": 1}, {"every": 1}])
def test_a_phase_goes_only_with_polling(other):
    with pytest.raises(ChartError, match="`phase`"):
        chart_of("a").add_transition("a", phase="look", to="a", **other)


@pytest.mark.parametrize("phases", ["look", ("a", "a"), ("a", ""), {"a", "b"}, (1, 2)])
async def test_bad_phases(phases):
    with pytest.raises(ValueError, match="Use distinct names, in order"):
        async with open_world(phases=phases):
            pass


def test_a_row_that_another_of_its_phase_always_beats_is_a_mistake():
    chart = chart_of("a b", None)
    chart.add_transition("a", phase="look", when=lambda me: me.data.hp, to="b")
    chart.add_transition("a", phase="look", do=log("eat"))
    chart.add_transition("a", phase="move", do=log("age"))
    chart.check()
    chart.add_transition("a", phase="look", do=log("age"))
    with pytest.raises(ChartError, match="always fires in that phase"):
        chart.check()
