"""explore finds deep bugs, and hands over a short test that shows them."""

import enum

import attrs
import pytest
from hypothesis import strategies as st
from support import Body, Note, chart_of, fail

from fsm_actors import ANY, RESUME, Damage, State, StateMachine
from fsm_actors.testing import explore, stories

Button = enum.Enum("Button", list("ABCDEFGH"))


class Pace(State):
    def update(self, me, dt):
        me.data.x += dt


def take_hit(me, hit):
    me.data.hp -= hit.amount


def make_boss(mortal_in):
    chart = chart_of("asleep pacing angry windup roar dead.", None, pacing={"behavior": Pace})
    chart.add_transition("asleep", on="wake", to="pacing")
    chart.add_transition("pacing", after=(20, 30), to="asleep")
    chart.add_transition("pacing", on="taunt", to="angry")
    chart.add_transition("angry", on="calm", to="pacing")
    chart.add_transition("angry", after=7.3, to="windup")
    chart.add_transition("windup", on="block", after=0.4, to="roar")
    chart.add_transition("windup", after=0.6, to="pacing")
    chart.add_transition("roar", after=0.5, to="pacing")
    chart.add_transition(ANY, on=Damage, do=take_hit)
    chart.add_transition(mortal_in, when=lambda me: me.data.hp <= 0, to="dead", immediate=True)
    return chart


BOSS_EVENTS = ["wake", "taunt", "calm", "block", Damage(1), Damage(5)]


def found(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        explore(*arguments, **options)
    return str(caught.value)


def run_pasted(message, **names):
    namespace = globals() | names
    exec(message[message.index("def test_") :], namespace)
    namespace["test_test_invariant"]()


@pytest.mark.parametrize("seed", range(3))
def test_a_boss_that_cannot_die_for_half_a_second(seed):
    boss = make_boss(["asleep", "pacing", "angry", "windup"])
    with pytest.raises(AssertionError) as caught:
        explore(
            boss,
            BOSS_EVENTS,
            invariant=lambda m: m.data.hp > 0 or m.state == "dead",
            seed=seed,
        )
    assert str(caught.value).startswith("The invariant fails after 5 steps, in 'roar'")
    assert str(caught.value).endswith(f"""
def test_test_invariant():
    machine = StateMachine(boss, seed={seed})
    machine.start()
    machine.send('wake')
    machine.send('taunt')
    for _ in range(462):  # 7.7 s
        machine.update(1 / 60)
    machine.send('block')
    machine.send(Damage(amount=5))
    assert machine.data.hp > 0 or machine.state == 'dead'""")
    with pytest.raises(AssertionError):
        run_pasted(str(caught.value), boss=boss)
    run_pasted(str(caught.value), boss=make_boss(ANY))


def test_a_sound_chart_passes_and_is_searched_to_its_end():
    def mortal(machine):
        reached.add(machine.state)
        assert machine.data.hp > 0 or machine.state == "dead"

    reached = set()
    explore(make_boss(ANY), BOSS_EVENTS, invariant=mortal)
    assert len(reached) == 6


def test_a_combination_lock_kept_in_data():
    code = [Button[letter] for letter in "HACFAD"]

    def press(me, button):
        me.data.hp = me.data.hp + 1 if button is code[me.data.hp] else 0

    chart = chart_of("a", None)
    chart.add_transition("a", on=Button, do=press)
    message = found(chart, Button, data=Body(hp=0), invariant=lambda machine: machine.data.hp < 6)
    assert "".join(line[-2] for line in message.splitlines() if ".send(Button." in line) == "HACFAD"
    with pytest.raises(AssertionError):
        run_pasted(message, chart=chart)


def test_a_bug_behind_a_long_timer_and_an_unlikely_draw():
    chart = chart_of("a b safe odd", None)
    chart.add_transition("a", after=3600, to="b")
    chart.add_transition("b", on="roll", to={"safe": 9, "odd": 1})
    assert "range(216000)" in found(chart, ["roll"], invariant=lambda m: m.state != "odd")


def test_strategies_are_shrunk():
    chart = chart_of("a", None)
    chart.add_transition("a", on=Note, when=lambda me, note: 700 <= note.value <= 800, do=fail)
    with pytest.raises(AssertionError, match=r"ZeroDivisionError.* after 1 step,") as caught:
        explore(chart, [st.builds(Note, st.integers(0, 1000))], invariant=lambda m: True)
    assert "machine.send(Note(value=700))" in str(caught.value)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_violation_that_lasts_one_tick():
    chart = chart_of("a", Pace)
    assert "range(90)" in found(chart, invariant=lambda m: abs(m.data.x - 1.5) > 1e-6)


def test_the_data_given_is_never_changed_and_a_class_is_not_an_event():
    data = Body(hp=2)
    found(make_boss("roar"), [Damage()], data=data, invariant=lambda m: m.data.hp > 0)
    assert attrs.astuple(data) == attrs.astuple(Body(hp=2))
    with pytest.raises(TypeError, match="is a class"):
        explore(make_boss(ANY), [Damage], invariant=StateMachine.start)


def test_an_invariant_that_computes_none_has_failed_and_one_name_is_one_event():
    chart = chart_of("idle chase", None)
    chart.add_transition("idle", on="go", to="chase")
    assert "send('go')" in found(chart, "go", invariant=lambda m: m.state == "idle" or None)


def test_a_hook_that_needs_a_world_is_not_reported_as_a_bug():
    chart = chart_of("a", None)
    chart.add_transition("a", on="go", do=lambda me, _: me.send("base", "hello"))
    with pytest.raises(RuntimeError, match="explore runs a machine alone"):
        explore(chart, ["go"], invariant=lambda m: True)


def test_the_tick_in_an_errors_note_counts_those_slept_through():
    chart = chart_of("a", None)
    chart.add_transition("a", after=2, do=fail)
    with pytest.raises(AssertionError, match=r"range\(120\)") as caught:
        explore(chart, invariant=lambda m: True)
    assert caught.value.__cause__.__notes__[0].endswith("at tick 120.")


def test_an_async_invariant_is_refused():
    async def holds(machine):
        return False

    with pytest.raises(TypeError, match="nothing would await it"):
        explore(chart_of("a"), ["poke"], invariant=holds)


def test_a_slow_rate_is_reached_past_a_quick_period_in_another_region():
    chart = chart_of("all| all/eyes eyes/open eyes/shut all/body body/well body/sick body/dead")
    chart.add_transition("open", every=0.5, to="shut")
    chart.add_transition("shut", every=0.5, to="open")
    chart.add_transition("well", rate=1 / 600, to="sick")
    chart.add_transition("sick", on="bleed", to="dead")
    message = found(chart, ["bleed"], invariant=lambda m: "dead" not in m.active, max_examples=3)
    with pytest.raises(AssertionError):
        run_pasted(message, chart=chart)


def test_the_rarer_of_two_rates_is_reached():
    chart = chart_of("sick well dead")
    chart.add_transition("sick", rate=1, to="well")
    chart.add_transition("sick", rate=0.1, to="dead")
    assert "in 'dead'" in found(chart, invariant=lambda m: m.state != "dead", max_examples=1)


def test_each_state_that_can_be_suspended_is_resumed():
    class Fragile(State):
        def resume(self, me):
            raise ValueError("resumed")

    chart = chart_of("up up/a up/b down down/c down/d down/e", None, b={"behavior": Fragile})
    chart.add_transition("a", on="A", to="b")
    chart.add_transition("up", on="B", to="down", suspend=True)
    chart.add_transition("c", on="C", to="d")
    chart.add_transition("d", on="D", to="e")
    chart.add_transition("e", every=30, to=RESUME)
    chart.add_transition("a", on=tuple("EFGH"))
    assert "resumed" in found(chart, [*"ABCDEFGH"], invariant=lambda m: True, max_examples=5)


def test_params_reach_hooks_also_in_the_pasted_test():
    chart = chart_of("a", None)
    chart.add_transition(
        ANY, on="hit", do=lambda me, _: take_hit(me, Damage(me.params["orc"]["bite"]))
    )
    options = {"invariant": lambda machine: machine.data.hp > 0, "params": {"orc": {"bite": 3}}}
    with pytest.raises(AssertionError, match="fails after 2 steps") as failure:
        explore(chart, ["hit"], **options)
    exec(str(failure.value).split("\n\n")[1], names := {"chart": chart, **globals()})
    with pytest.raises(AssertionError):
        names["test_test_invariant"]()


@pytest.mark.parametrize("to", [None, "hurt"])
@pytest.mark.slow
def test_a_hundred_small_hits_add_up(to):
    chart = chart_of("a hurt", None)
    chart.add_transition("a", on=Damage, do=take_hit, to=to)
    chart.add_transition("hurt", on="rest", to="a")
    options = {"data": Body(hp=100 if to is None else 50), "invariant": lambda m: m.data.hp > 0}
    message = found(chart, [Damage(1), "rest"], **options)
    assert message.count("machine.send(") == (100 if to is None else 99)


def test_a_window_that_no_timer_marks():
    chart = chart_of("a b", None)
    chart.add_transition("a", on="go", when=lambda me, _: 7.21 < me.time_in_state < 7.5, to="b")
    assert "range(433)" in found(chart, ["go"], invariant=lambda m: m.state == "a")


def test_a_state_may_hold_what_cannot_be_copied():
    class Patrol(State):
        def enter(self, me):
            self.route = (x for x in (1, 2, 3))

        def update(self, me, dt):
            me.data.x = next(self.route, me.data.x)

    chart = chart_of("a b", None, a={"behavior": Patrol})
    chart.add_transition("a", on="go", when=lambda me, _: me.data.x == 3, to="b")
    assert "range(3)" in found(chart, ["go"], invariant=lambda m: m.state == "a")


def test_a_hook_that_raises_at_the_start_is_a_failure_of_no_steps():
    class Broken(State):
        def enter(self, me):
            fail(me)

    assert "is raised after 0 steps" in found(chart_of("a", Broken), invariant=lambda m: True)


def test_none_is_false_from_a_lambda_and_from_a_function_that_has_given_a_verdict():
    def is_idle(machine):
        return {"idle": True}.get(machine.state)

    chart = chart_of("idle chase", None)
    chart.add_transition("idle", on="go", to="chase")
    assert found(chart, "go", invariant=is_idle).endswith(
        "send('go')\n    assert invariant(machine)"
    )
    assert "after 0 steps" in found(chart, "go", invariant=lambda m: {}.get(m.state))


def test_shortening_merges_two_events_into_one():
    chart = chart_of("a", None)
    chart.add_transition("a", on=Damage, do=take_hit)
    stage = stories.Stage(
        lambda stage, seed: stories.MachinePlay(stage, StateMachine(chart, seed=seed), 60),
        stories.Invariant(lambda machine: machine.data.hp > 0),
    )
    small, large = (stories.Send("test", Damage(amount)) for amount in (1, 5))
    failure = stories.failure_of(stage.begin(0), [small] * 5)
    assert stories.shorten(stage, failure).story.steps == (small,) * 5
    assert stories.shorten(stage, failure, [large]).story.steps == (large,)
