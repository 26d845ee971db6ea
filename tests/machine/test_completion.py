"""Run to completion, change_state, immediate rows and finishing."""

import pytest
from support import Body, Updating, chart_of, drain, fail, hooks, log, only, run, started

from fsm_actors import (
    ANY,
    ChartError,
    Damage,
    DeadLetter,
    Finished,
    StateMachine,
    Stopped,
    Unhandled,
)


def test_enter_ends_in_its_own_state_before_the_event_it_raised():
    def enter(me):
        me.raise_event("e1")
        me.data.log.append((me.state, me.in_state("b"), machine.state))

    chart = chart_of("a b c", b={"behavior": hooks(enter=enter, exit=log("-b"))})
    chart.add_transition("a", on="e0", to="b")
    chart.add_transition("b", on="e1", to="c")
    machine = started(chart)
    machine.send("e0")
    assert machine.data.log == ["-a", ("b", True, "b"), "-b", "+c"]


def test_immediate_rows_then_raised_events_then_outside_events():
    def act(me, _):
        machine.send("outside")
        me.raise_event("first")
        me.raise_event("second")

    chart = chart_of("a b c")
    chart.add_transition("a", on="go", to="b", do=act)
    chart.add_transition("b", to="c", immediate=True)
    chart.add_transition("c", on="*", do=lambda me, event: me.data.log.append(event))
    machine = started(chart)
    machine.send("go")
    assert drain(machine) == "-a +b -b +c first second outside"


@pytest.mark.parametrize("regions", ["p/one p/two", "p/two p/one"])
def test_a_region_takes_what_another_raised_on_entry(regions):
    raiser = hooks(enter=lambda me: me.raise_event("go"))
    chart = chart_of(f"p| {regions} one/a two/b two/c", a={"behavior": raiser})
    chart.add_transition("b", on="go", to="c")
    assert "c" in started(chart).active


def test_an_endless_chain_shows_its_cycle_and_stops_the_machine():
    chart = chart_of("idle a b")
    chart.add_transition("idle", on="go", to="a")
    chart.add_transition("a", to="b", immediate=True)
    chart.add_transition("b", to="a", immediate=True)
    machine = started(chart)
    with pytest.raises(ChartError, match=r"1,000 steps: '(a|b)'[^>]*> '(a|b)'[^>]*> '\1'"):
        machine.send("go")
    assert not machine.alive


@pytest.mark.parametrize("again", [lambda me: me.raise_event("x"), lambda me: me.change_state("a")])
def test_other_endless_chains_are_errors_too(again):
    chart = chart_of("a", hooks(enter=again))
    chart.add_transition("a", on="x", to="a")
    with pytest.raises(ChartError, match="did not settle"):
        StateMachine(chart).start()


def test_a_long_chain_that_settles_is_fine():
    def count(me):
        me.data.x += 1

    chart = chart_of("a")
    chart.add_transition("a", when=lambda me: me.data.x < 999, do=count, immediate=True)
    assert started(chart).data.x == 999


def test_change_state_waits_for_the_hook_and_the_last_call_wins():
    def update(me):
        me.change_state("b")
        me.change_state("c")
        me.data.log.append(f"still-{machine.state}")

    chart = chart_of("a b c", Updating, a={"behavior": hooks(update=update, exit=log("-a"))})
    machine = started(chart)
    run(machine, 1)
    assert drain(machine) == "still-a -a +c"


def test_change_state_waits_for_the_whole_transition():
    chart = chart_of("a p p/b c")
    chart.add_transition("a", on="go", to="p", do=lambda me, _: me.change_state("c"))
    machine = started(chart)
    machine.send("go")
    assert drain(machine) == "-a +p +b -b -p +c"


def test_change_state_replaces_the_search_but_not_in_other_regions():
    chart = chart_of(
        "p| p/one one/a one/b one/c p/two two/x two/y out",
        a={"behavior": hooks(update=lambda me: me.change_state("b"))},
    )
    chart.add_transition(["a", "b"], to="c")
    chart.add_transition("x", to="y")
    chart.add_transition(ANY, to="out")
    machine = started(chart)
    run(machine, 1)
    assert machine.active == ("p", "one", "b", "two", "y")


def test_change_state_from_a_parent_spares_the_child_its_update():
    leaving = hooks(update=lambda me: me.change_state("b"))
    machine = started(chart_of("p p/a b", Updating, p={"behavior": leaving}))
    run(machine, 1)
    assert drain(machine) == "-a +b"


def test_change_state_disturbs_only_what_it_must_and_reenters_an_active_state():
    machine = started(chart_of("p| p/one one/a one/b p/two two/x"))
    machine.change_state("b")
    assert drain(machine) == "-a +b"
    machine.change_state("b")
    assert drain(machine) == "-b +b"


@pytest.mark.parametrize("place", ["exit", "when", "unknown"])
def test_a_refused_change_state_changes_nothing(place):
    def attempt(me, *_):
        with pytest.raises(ChartError, match="Did you mean 'ccc'" if place == "unknown" else place):
            me.change_state("cc" if place == "unknown" else "ccc")
        me.data.hp = 0
        return True

    chart = chart_of("a b ccc", a={"behavior": hooks(exit=attempt if place == "exit" else None)})
    extra = {"when": {"when": attempt}, "unknown": {"do": attempt}}.get(place, {})
    chart.add_transition("a", on="go", to="b", **extra)
    machine = started(chart)
    machine.send("go")
    assert (machine.state, machine.data.hp) == ("b", 0)


@pytest.mark.parametrize("moment", ["start", "event", "transition", "update"])
def test_immediate_rows_are_tried_after(moment):
    def hurt(me, *_):
        me.data.hp = 0

    chart = chart_of(
        "a b dead", a={"behavior": hooks(update=hurt)}, b={"behavior": hooks(enter=hurt)}
    )
    chart.add_transition(ANY, on=Damage, do=hurt)
    chart.add_transition(ANY, when=lambda me: me.data.hp <= 0, to="dead", immediate=True)
    machine = started(chart, Body(hp=0 if moment == "start" else 1))
    assert (machine.state == "dead") == (moment == "start")
    if moment == "event":
        machine.send(Damage())
    elif moment == "transition":
        machine.change_state("b")
    elif moment == "update":
        run(machine, 1)
    assert machine.state == "dead"


def test_finish_sets_the_flag_and_raises_finished_once():
    chart = chart_of("a", hooks(update=lambda me: me.finish()))
    chart.add_transition("a", on=Finished, do=lambda me, e: me.data.log.append((e, me.finished)))
    machine = started(chart)
    run(machine, 3)
    assert machine.data.log == [(Finished("a"), True)]


def test_finished_is_for_that_visit_alone():
    def finish_and_reenter(me, _):
        me.finish()
        me.change_state("a")

    records = []
    chart = chart_of("p p/a b")
    chart.add_transition("a", on="again", do=finish_and_reenter)
    chart.add_transition("a", on="finish", do=lambda me, _: me.finish())
    chart.add_transition("a", on=Finished, when=lambda me, _: me.data.hp > 0, to="b")
    chart.add_transition("p", on=Finished, to="b")
    machine = started(chart, observer=records.append)
    machine.send("again")
    machine.data.hp = 0
    machine.send("finish")
    assert machine.state == "a"
    assert not only(records, Unhandled)


def test_a_parent_finishes_with_its_final_child_and_a_parallel_state_with_all_regions():
    chart = chart_of("p| p/one one/a one/z1. p/two two/b two/z2. after")
    chart.add_transition("a", on="1", to="z1")
    chart.add_transition("b", on="2", to="z2")
    chart.add_transition("one", on="undo", to="a")
    chart.add_transition(ANY, on=Finished, do=lambda me, e: me.data.log.append(f"!{e.state}"))
    chart.add_transition("p", on=Finished, to="after")
    machine = started(chart)
    for event in ("1", "undo", "2"):
        machine.send(event)
    assert drain(machine) == "-a +z1 !one -z1 +a -b +z2 !two"
    machine.send("1")
    assert drain(machine) == "-a +z1 !one !p -z2 -two -z1 -one -p +after"


def test_a_top_level_final_state_ends_the_machine():
    records = []
    chart = chart_of("a z.")
    chart.add_transition("a", on="go", to="z")
    machine = started(chart, observer=records.append)
    for _ in range(2):
        machine.send("go")
        machine.update(1)
        machine.change_state("a")
        machine.stop()
    assert (machine.alive, machine.state, drain(machine)) == (False, "z", "-a +z -z")
    assert records[-2:] == [Stopped("finished"), DeadLetter("go")]


def test_me_stop_waits_for_the_transition():
    chart = chart_of("a b")
    chart.add_transition("a", on="go", to="b", do=lambda me, _: me.stop())
    machine = started(chart)
    machine.send("go")
    assert (machine.alive, drain(machine)) == (False, "-a +b -b")


@pytest.mark.parametrize(
    ("hook", "alive", "trace"),
    [
        ("when", True, ""),
        ("exit", False, "-p"),
        ("do", False, "-a -p"),
        ("enter", False, "-a -p"),
        ("after", False, "-a +b -b -p"),
        ("animation", False, "-a -p"),
    ],
)
def test_a_failing_hook_is_named_and_leaves_a_legal_or_stopped_machine(hook, alive, trace):
    options = {
        "exit": {"a": {"behavior": hooks(exit=fail)}},
        "enter": {"b": {"behavior": hooks(enter=fail, exit=log("unpaired"))}},
        "animation": {"b": {"animation": fail}},
    }
    chart = chart_of("p p/a p/b", **options.get(hook, {}))
    chart.add_transition("a", on="go", to="b", **({hook: fail} if hook in ("when", "do") else {}))
    chart.add_transition("b", after=fail if hook == "after" else 1, do=log("stray"))
    machine = started(chart)
    with pytest.raises(ZeroDivisionError, match=f"`{hook}` of state '[ab]', handling event 'go'"):
        machine.send("go")
    machine.update(5)
    assert (machine.alive, drain(machine)) == (alive, trace)


def test_a_machine_carries_on_after_a_failed_update_and_keeps_its_raised_events():
    def update(me):
        me.raise_event("go")
        me.change_state("a")
        fail()

    chart = chart_of("a b", a={"behavior": hooks(update=update)})
    chart.add_transition("a", on="go", to="b")
    machine = started(chart)
    with pytest.raises(ZeroDivisionError):
        machine.update(1)
    machine.update(1)
    assert (machine.alive, machine.state) == (True, "b")


def test_every_exit_hook_runs_even_if_several_fail():
    failing = {"behavior": hooks(exit=fail)}
    machine = started(chart_of("p p/q q/a", q=failing, a=failing))
    with pytest.raises(ZeroDivisionError, match=r"While stopping, .* `exit` of state 'q'"):
        machine.stop()
    assert drain(machine) == "-p"
