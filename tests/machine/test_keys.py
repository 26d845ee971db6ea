"""Keys that are merely equal are different, and a misspelt one gets a warning."""

import enum

import pytest
from support import Body, chart_of, hooks, started

from fsm_actors import ANY, Chart, ChartError, Finished, StateMachine
from fsm_actors.testing import Recorder


class Team(enum.IntEnum):
    RED = 1
    BLUE = 2


class Kind(enum.IntEnum):
    ARCHER = 1
    KNIGHT = 2


async def test_tags_of_two_int_enums(paused_world):
    world, chart = paused_world, chart_of("a", public=("x", "y"))
    one = world.spawn(chart, tags=[Team.RED, Kind.KNIGHT])
    other = world.spawn(chart, tags=[Kind.ARCHER, Team.BLUE])
    both = world.spawn(chart, tags=[Team.RED, Kind.ARCHER])
    expected = {"RED": [one, both], "BLUE": [other], "ARCHER": [other, both], "KNIGHT": [one]}
    for ticks in (0, 1):
        await world.step(ticks)
        for tag in (*Team, *Kind):
            refs = expected[tag.name]
            assert (world.actors(tag), world.count(tag=tag)) == (refs, len(refs))
            assert [view.id for view in world.nearby(1, tag, at=(0, 0))] == [r.id for r in refs]


async def test_states_of_two_int_enums(paused_world, recorder):
    chart = Chart("unit", Body)
    chart.add_state(Team.RED)
    chart.add_state(Kind.ARCHER, hooks(enter=lambda me: me.finish()), parent=Team.RED)
    chart.add_state(Kind.KNIGHT, parent=Team.RED)
    chart.add_state(Team.BLUE)
    chart.add_transition(Team.RED, on=Finished, to=Team.BLUE)
    chart.add_transition([Team.BLUE, Kind.KNIGHT], on="back", to=Team.RED)
    chart.add_transition(ANY, on="knight", do=lambda me, _: me.change_state(Kind.KNIGHT))
    ref = paused_world.spawn(chart)
    await paused_world.settle()
    assert ref.state is Kind.ARCHER
    await ref.send("knight")
    await paused_world.settle()
    assert ref.state is Kind.KNIGHT
    assert [paused_world.count(key) for key in (*Team, *Kind)] == [1, 0, 0, 1]
    recorder.assert_never_visited(Team.BLUE)
    with pytest.raises(AssertionError, match=r"Team\.BLUE was not visited"):
        recorder.assert_visited(Team.BLUE)


def test_another_enums_member_is_no_state_but_a_bare_value_still_is():
    chart = Chart("unit")
    chart.add_state(Team.RED)
    chart.add_state(Team.BLUE)
    machine = StateMachine(chart)
    machine.start()
    with pytest.raises(ChartError, match=r"has no state Kind\.KNIGHT"):
        machine.change_state(Kind.KNIGHT)
    machine.change_state(2)
    assert machine.state is Team.BLUE


async def test_a_misspelt_state_is_named_with_the_nearest(paused_world, recorder):
    paused_world.spawn(chart_of("dozing prowling"))
    to_come = started(chart_of("howling").copy("cub"))
    await paused_world.settle()
    alone = Recorder()
    words = r"'prowlnig'\. Did you mean 'prowling'"
    with pytest.warns(UserWarning, match=words) as caught:
        paused_world.count("prowlnig")
    assert caught[0].filename == __file__
    for each in recorder, alone:
        with pytest.raises(AssertionError, match=words):
            each.assert_never_visited("prowlnig")
    for ask in (paused_world.count, recorder.assert_never_visited, alone.assert_never_visited):
        assert not ask("prowling")
        assert not ask(to_come.state)


async def has_key(me):
    return False


@pytest.mark.parametrize("conditions", [1, 2])
@pytest.mark.parametrize("options", [{"on": "push"}, {}, {"immediate": True}])
@pytest.mark.world(on_error="stop")
async def test_a_coroutine_is_no_answer_to_a_condition(paused_world, caplog, options, conditions):
    chart = chart_of("locked open")
    for _ in range(conditions):
        chart.add_transition("locked", when=lambda me, *_: has_key(me), to="open", **options)
    ref = paused_world.spawn(chart)
    ref.send_nowait("push")
    await paused_world.step()
    assert ref.state == "locked"
    assert "`when` returned a coroutine" in caplog.text
