"""The recorder, steering and coverage."""

import inspect

import pytest
from support import Call, chart_of, scripted, started

from fsm_actors import ANY, RESUME, ChartError, Damage, StateMachine, load_chart
from fsm_actors.testing import ChartCoverage, force_draw, starting_in


def walker():
    chart = chart_of("idle walk run", None, walk={"animation": "Walk"}, run={"animation": "Run"})
    chart.add_transition("idle", on="go", to={"walk": 1e9, "run": 1, "idle": 0})
    chart.add_transition(["walk", "run"], on="halt", to="idle", do=lambda me, _: me.emit("phew"))
    return chart


def test_the_recorder_lists_and_asserts(recorder):
    machine = started(walker(), observer=recorder)
    for event in ("go", "halt", "go"):
        machine.send(event)
    assert recorder.states == ["idle", "walk", "idle", "walk"]
    assert (recorder.animations, recorder.emitted) == (["Walk", "Walk"], ["phew"])
    recorder.assert_visited("idle", "idle", "walk")
    recorder.assert_played("Walk", "Walk")
    recorder.assert_never_visited("run")
    recorder.assert_all_handled()

    machine.send(Damage(2))
    assert recorder.unhandled == [Damage(2)]
    for assertion, arguments, message in [
        (recorder.assert_visited, ["walk", "walk", "idle"], "'idle' was not visited after 'walk'"),
        (recorder.assert_played, ["Run"], "'Run' was not played. Played: 'Walk', 'Walk'"),
        (recorder.assert_never_visited, ["run", "walk"], "'idle' -> 'walk' on 'go'"),
        (recorder.assert_all_handled, [], r"tick 0 +Unhandled\(Damage\(amount=2\)\)"),
    ]:
        with pytest.raises(AssertionError, match=message):
            assertion(*arguments)


@pytest.mark.parametrize("arguments", [[], [["idle"]]])
def test_an_assertion_that_could_never_fail_is_refused(recorder, arguments):
    started(walker(), observer=recorder)
    with pytest.raises(TypeError, match="assert_never_visited"):
        recorder.assert_never_visited(*arguments)


async def test_the_recorder_of_one_actor_is_live(paused_world, recorder):
    one, two = paused_world.spawn(walker()), paused_world.spawn(walker(), name="two")
    first = recorder.of(one)
    await one.send("go")
    await paused_world.settle()
    assert first.states == ["idle", "walk"]
    first.clear()
    assert (first.states, recorder.of("two").states, recorder.of(two.id).states) == (
        [],
        ["idle"],
        ["idle"],
    )
    with pytest.raises(LookupError, match="No actor 'tow'"):
        recorder.of("tow").assert_all_handled()


def test_forced_draws_come_in_order_and_leave_other_chance_alone(recorder):
    def play(*forced):
        chart = walker()
        chart.add_transition(ANY, on="roll", do=lambda me, _: me.emit(me.random.random()))
        machine = started(chart, observer=recorder)
        machine.send("roll")
        recorder.clear()
        force_draw(machine, *forced)
        for event in ("go", "roll", "halt") * 4:
            machine.send(event)
        return recorder.animations, recorder.emitted

    fair, forced = play(), play("run", "walk", "run")
    assert (fair[0], forced[0]) == (["Walk"] * 4, ["Run", "Walk", "Run", "Walk"])
    assert fair[1] == forced[1]


async def test_a_draw_can_be_forced_on_an_actor(paused_world):
    ref = paused_world.spawn(walker())
    force_draw(ref, "run")
    await ref.send("go")
    await ref.wait_for("run")
    with pytest.raises(ChartError, match=r"No weighted row .* Did you mean 'run'"):
        force_draw(ref, "rnu")


def patient():
    chart = chart_of("well sick dead. faint")
    chart.add_transition("well", rate=1e-9, to="sick")
    chart.add_transition("sick", after=1, to="well")
    chart.add_transition("sick", rate=1e-9, to="dead", id="fatal")
    chart.add_transition("well", every=100, to="faint", suspend=True)
    chart.add_transition("faint", on="salts", to={RESUME: 1, "dead": 1e9})
    return chart


def test_a_row_with_a_rate_and_a_draw_for_resume_can_be_forced():
    machine, states = started(patient()), []
    force_draw(machine, "sick", "sick")
    for _ in range(6):
        machine.update(1)
        states.append(machine.state)
    assert states == ["sick", "well", "sick", "well", "well", "well"]
    machine.update(100)
    force_draw(machine, RESUME)
    machine.send("salts")
    assert machine.state == "well"


@pytest.mark.parametrize("ticks_before", [0, 5])
async def test_a_forced_rate_wakes_its_actor(paused_world, ticks_before):
    ref = paused_world.spawn(patient())
    await paused_world.step(ticks_before)
    force_draw(ref, "sick", "dead")
    await paused_world.step(2)
    assert ref.state == "dead"


def test_coverage_tells_clocks_resumes_and_included_rows_apart():
    inner, chart = chart_of("a"), patient()
    inner.add_transition(ANY, on="x")
    chart.include(inner, "dream")
    with ChartCoverage() as coverage:
        started(chart).update(100)
    assert [part for part in coverage.missed()["test"] if part.startswith("row")] == [
        "row 1 from 'well' at its rate to 'sick'",
        "row 2 from 'sick' to 'well'",
        "row 'fatal' from 'sick' at its rate to 'dead'",
        "row 5 from 'faint' on 'salts' to RESUME or 'dead'",
        "row 6 from ANY in 'dream' on 'x'",
    ]


def test_starting_in_skips_the_initial_state_and_leaves_the_chart_alone(recorder):
    chart = chart_of("a p p/b p/c")
    started(starting_in(chart, "c"), observer=recorder)
    assert recorder.states == ["p", "c"]
    assert started(chart).state == "a"
    with pytest.raises(ChartError, match=r"^Chart 'test' has no state 'x'"):
        starting_in(chart, "x")


def test_coverage_names_what_was_never_reached_inside_its_block():
    with ChartCoverage() as coverage:
        machine = started(walker())
        machine.send("go")
        started(starting_in(walker(), "walk")).send("halt")
        started(scripted().copy("other")).send(Call(id))
    started(starting_in(walker(), "run"))
    assert coverage.missed() == {
        "other": ["row 1 from ANY on Note"],
        "test": ["state 'run'", "row 2 from 'run' on 'halt' to 'idle'"],
    }
    assert "test: 4 of 6 states and rows reached\n  never: state 'run'" in coverage.report()


def test_coverage_gives_the_file_and_line_of_each_missed_row_also_after_a_merge(tmp_path):
    path = tmp_path / "gate.yaml"
    path.write_text("states: {a: , b: }\ntransitions:\n  - {from: a, on: Push, to: b}\n")
    chart = chart_of("a b")
    chart.add_transition("a", on="go", to="b")
    line = inspect.currentframe().f_lineno - 1
    with ChartCoverage() as coverage:
        started(chart)
        StateMachine(load_chart(path)).start()
    merged = ChartCoverage()
    merged.merge(coverage.reached())
    assert merged.missed() == coverage.missed()
    assert f"on 'go' to 'b' (test_helpers.py:{line})" in merged.report()
    assert f"on 'Push' to 'b' ({path}:3)" in merged.report()


async def test_the_fixtures_recorder_takes_account_of_what_was_just_sent(paused_world, recorder):
    chart = chart_of("idle hurt")
    chart.add_transition("idle", on="hit", to="hurt")
    ref = paused_world.spawn(chart)
    ref.send_nowait("hit")
    with pytest.raises(AssertionError, match="Expected no visit to 'hurt'"):
        recorder.of(ref).assert_never_visited("hurt")
    await ref.send("hit")
    with pytest.raises(AssertionError, match="Expected every event to be handled"):
        recorder.assert_all_handled()
