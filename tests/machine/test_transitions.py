"""Hook order, nesting, regions, history, priority, and staying or re-entering."""

import enum

import attrs
import pytest
from support import Updating, chart_of, drain, hooks, log, only, run, started

from fsm_actors import (
    ANY,
    PREVIOUS,
    Cause,
    Changed,
    Chart,
    Damage,
    Death,
    Played,
    State,
    StateMachine,
    Unhandled,
)

REGIONS = "out p| p/one one/a one/b p/two two/x two/y"


def played(records):
    return [record.animation for record in only(records, Played)]


def test_exits_run_inner_first_then_do_then_enters_outer_first():
    chart = chart_of("p p/a q q/b")
    chart.add_transition("a", on="go", to="b", do=log("do"))
    machine = started(chart)
    machine.send("go")
    assert drain(machine) == "-a -p do +q +b"
    assert (machine.state, machine.active) == ("b", ("q", "b"))


def test_regions_exit_act_and_enter_together():
    chart = chart_of(REGIONS)
    chart.add_transition("x", on="go", to="y", do=log("2"))
    chart.add_transition("a", on="go", to="b", do=log("1"))
    machine = started(chart)
    machine.change_state("p")
    drain(machine)
    machine.send("go")
    assert drain(machine) == "-x -a 1 2 +b +y"


@pytest.mark.parametrize(
    ("to", "trace"),
    [
        ("y", "+p +one +a +two +y"),
        ("b", "+p +one +b +two +x"),
        (("y", "b"), "+p +one +b +two +y"),
    ],
)
def test_a_jump_into_a_region_enters_only_the_others_defaults(to, trace):
    chart = chart_of(REGIONS)
    chart.add_transition("out", on="go", to=to)
    machine = started(chart)
    machine.send("go")
    assert drain(machine) == f"-out {trace}"


def test_initial_may_name_deep_states_in_several_regions():
    chart = Chart("c", initial=("b", "y"))
    chart.add_state("out")
    chart.add_state("p", parallel=True)
    for key, parent in ["1p", "2p", "a1", "b1", "x2", "y2"]:
        chart.add_state(key, parent=parent)
    machine = StateMachine(chart)
    assert (machine.state, machine.active, machine.alive) == (None, (), False)
    machine.start()
    assert (machine.state, machine.active) == ("b", ("p", "1", "b", "2", "y"))


@pytest.mark.parametrize(("kind", "leaf"), [("shallow", "b1"), ("deep", "b2")])
def test_history_returns_to_what_was_active(kind, leaf):
    chart = chart_of("out p p/h p/a p/b b/b1 b/b2 p/c", h={"history": kind, "initial": "c"})
    chart.add_transition("out", on="in", to="h")
    machine = started(chart)
    machine.send("in")
    assert machine.state == "c"
    machine.change_state("b2")
    machine.change_state("out")
    machine.send("in")
    assert machine.state == leaf


def test_deep_history_restores_every_region_and_may_be_the_initial_state():
    chart = chart_of(
        "out q q/h q/p| p/one one/a one/b p/two two/x two/y",
        q={"initial": "h"},
        h={"history": "deep"},
    )
    machine = started(chart)
    for key in ("q", "b", "y", "out", "q"):
        machine.change_state(key)
    assert machine.active == ("q", "p", "one", "b", "two", "y")


def test_each_visit_gets_a_new_state_object():
    class Counting(State):
        entries = 0

        def enter(self, me):
            self.entries += 1
            me.data.log.append(self.entries)

    machine = started(chart_of("a", Counting))
    machine.change_state("a")
    assert machine.data.log == [1]


def test_the_transitions_animation_stands_in_for_the_states():
    records = []
    chart = chart_of("a p p/b", a={"animation": "A"}, p={"animation": "P"}, b={"animation": "B"})
    chart.add_transition("a", on="plain", to="p")
    chart.add_transition("a", on="special", to="p", animation=lambda me: f"from-{me.previous}")
    chart.add_transition("b", on="back", to="a", animation=lambda me: None)
    chart.add_transition("b", on="flinch", animation="Flinch")
    machine = started(chart, observer=records.append)
    for event in ("plain", "back", "special", "flinch"):
        machine.send(event)
    assert played(records) == ["A", "P", "B", "A", "from-a", "Flinch"]


def test_changed_records_say_what_happened_and_why():
    records = []
    chart = chart_of("a p p/b c d")
    chart.add_transition("a", on=Damage, to="p")
    chart.add_transition("p", after=1, to="c")
    chart.add_transition("c", when=lambda me: True, to="d")
    machine = started(chart, observer=records.append)
    machine.send(Damage(2))
    run(machine, 2, dt=1)
    machine.change_state("a")
    assert records == [
        Changed(None, "a", Cause.START, (), ("a",)),
        Changed("a", "b", Damage(2), ("a",), ("p", "b")),
        Changed("b", "c", Cause.TIMER, ("b", "p"), ("c",), tick=1),
        Changed("c", "d", Cause.CONDITION, ("c",), ("d",), tick=2),
        Changed("d", "a", Cause.CHANGE_STATE, ("d",), ("a",), tick=2),
    ]


@pytest.mark.parametrize("on", [None, "go"])
@pytest.mark.parametrize("winner", range(4))
def test_own_rows_in_order_then_ancestors_then_any(winner, on):
    chart = chart_of("p p/a t0 t1 t2 t3")
    for rank, source in [(3, ANY), (2, "p"), (0, "a"), (1, "a")]:
        chart.add_transition(source, on=on, to=f"t{rank}", when=lambda *_, r=rank: r >= winner)
    machine = started(chart)
    machine.send("go") if on else machine.update(1)
    assert machine.state == f"t{winner}"


@pytest.mark.parametrize(
    ("rows", "leaves"),
    [
        ([("a", "out"), ("x", "y")], {"out"}),
        ([("a", "b"), ("x", "out")], {"b", "x"}),
        ([("p", "out"), ("x", "y")], {"a", "y"}),
        ([(ANY, "out"), ("a", "b")], {"b", "x"}),
    ],
)
def test_conflicts_go_to_the_inner_row_then_the_earlier_region(rows, leaves):
    chart = chart_of(REGIONS)
    for source, target in rows:
        chart.add_transition(source, on="go", to=target)
    machine = started(chart)
    machine.change_state("p")
    machine.send("go")
    assert set(machine.active) - {"p", "one", "two"} == leaves


def test_a_row_shared_by_regions_is_asked_and_fired_once():
    chart = chart_of("p| p/a p/b p/c")
    chart.add_transition("p", on="no", when=log("asked"))
    chart.add_transition("p", on="yes", do=log("fired"))
    machine = started(chart)
    machine.send("no")
    machine.send("yes")
    assert drain(machine) == "asked fired"


def test_all_reactions_run_first_and_leave_the_event_for_the_rows():
    chart = chart_of("p| p/a p/b c")
    chart.add_transition("a", on=Damage, to="c")
    chart.add_transition(ANY, on=Damage, do=log("one"))
    chart.add_transition(ANY, on=Damage, do=log("never"), when=lambda me, _: False)
    chart.add_transition(ANY, on=Damage, do=log("two"))
    machine = started(chart)
    machine.send(Damage())
    assert drain(machine) == "one two -b -a -p +c"


def test_a_reaction_that_changes_state_hands_the_event_to_the_new_state():
    chart = chart_of("a b")
    chart.add_transition(ANY, on="go", do=lambda me, _: me.change_state("b"))
    chart.add_transition(["a", "b"], on="go", do=lambda me, _: me.data.log.append(me.state))
    machine = started(chart)
    machine.send("go")
    assert drain(machine) == "-a +b b"


def test_only_an_event_that_nothing_took_is_unhandled():
    records = []
    chart = chart_of("a")
    chart.add_transition(ANY, on="reacted", do=log("r"))
    chart.add_transition("a", on="swallowed")
    chart.add_transition("a", on="refused", when=lambda me, _: False)
    machine = started(chart, observer=records.append)
    for event in ("reacted", "swallowed", "refused", "unknown"):
        machine.send(event)
    assert only(records, Unhandled) == [Unhandled("refused"), Unhandled("unknown")]


@attrs.frozen
class Burn(Damage):
    pass


Color = enum.IntEnum("Color", ["RED", "BLUE"], start=0)
Shape = enum.IntEnum("Shape", ["BOX"], start=0)
EVENTS = [Damage(), Burn(), Death(), Color.RED, Color.BLUE, Shape.BOX, "hit", "hit.hard", "hitch"]


@pytest.mark.parametrize(
    ("on", "matched"),
    [
        (Damage, [0, 1]),
        (Burn, [1]),
        ("Damage", [0, 1]),
        (Color.RED, [3]),
        (Color, [3, 4]),
        ("BLUE", [4]),
        ("hit", [6, 7]),
        ("hit.*", [6, 7]),
        ("hit.hard", [7]),
        ((Death, "hitch"), [2, 8]),
        ("*", list(range(9))),
    ],
)
def test_what_on_matches(on, matched):
    chart = chart_of("a")
    chart.add_transition("a", on=on, do=lambda me, event: me.data.log.append(repr(event)))
    machine = started(chart)
    for event in EVENTS * 2:
        machine.send(event)
    assert machine.data.log == [repr(EVENTS[index]) for index in matched] * 2


def test_a_tick_updates_outer_first_then_changes_each_region_once():
    chart = chart_of("p| p/one one/a one/b one/c p/two two/x two/y", Updating)
    for source, target in ["ab", "bc", "xy"]:
        chart.add_transition(source, to=target)
    machine = started(chart)
    run(machine, 1)
    assert drain(machine) == "~p ~one ~a ~two ~x -x -a +b +y"
    run(machine, 1)
    assert drain(machine) == "~p ~one ~b ~two ~y -b +c"


def test_a_state_entered_during_a_tick_is_polled_next_tick_but_its_parent_now():
    chart = chart_of("p p/a p/b p/c", a={"behavior": hooks(update=lambda me: me.raise_event("go"))})
    chart.add_transition("a", on="go", to="b")
    chart.add_transition("b", to="c")
    chart.add_transition("p", do=log("parent"))
    machine = started(chart)
    run(machine, 1)
    assert drain(machine) == "+b parent"


def test_me_stands_for_the_state_that_owns_the_hook_or_row():
    def look(me, *_):
        me.data.log.append((me.state, me.time_in_state, me.now))

    chart = chart_of("p p/a p/b", None, p={"behavior": hooks(update=look)})
    chart.add_transition("a", after=1, to="b")
    chart.add_transition(ANY, on="look", do=look)
    chart.add_transition("p", on="look", do=look)
    machine = started(chart)
    run(machine, 3, dt=1)
    machine.send("look")
    assert machine.data.log[2:] == [("p", 3, 3), ("b", 2, 3), ("p", 3, 3)]


@pytest.mark.parametrize(
    ("source", "row", "trace"),
    [
        ("a", {}, "do"),
        ("a", {"to": "a"}, "-a do +a"),
        ("a", {"to": "a", "reenter": False}, "do"),
        ("p", {"to": "p"}, "-a -p do +p +a"),
        ("p", {"to": "p", "reenter": False}, "-a do +a"),
        ("p", {"to": "b"}, "-a do +b"),
        ("p", {"to": "b", "reenter": True}, "-a -p do +p +b"),
        ("a", {"to": "p"}, "-a -p do +p +a"),
        (ANY, {"to": "a"}, "do"),
        (ANY, {"to": "p"}, "do"),
        (ANY, {"to": "a", "reenter": True}, "-a -p do +p +a"),
    ],
)
def test_staying_and_reentering(source, row, trace):
    chart = chart_of("p p/a p/b")
    chart.add_transition(source, on="go", do=log("do"), **row)
    machine = started(chart)
    machine.send("go")
    assert drain(machine) == trace


def test_any_enters_its_target_once():
    records = []
    chart = chart_of("a dead")
    chart.add_transition(ANY, on=Death, to="dead", animation="Die")
    machine = started(chart, observer=records.append)
    machine.send(Death())
    machine.send(Death())
    assert (drain(machine), played(records)) == ("-a +dead", ["Die"])


@pytest.mark.parametrize("immediate", [False, True])
@pytest.mark.parametrize("to", ["dead", {"dead": 1, "gone": 1}])
def test_an_any_row_at_its_target_ends_the_search(immediate, to):
    chart = chart_of("a dead gone flee", None)
    chart.add_transition(ANY, to=to, do=log("died"), immediate=immediate)
    chart.add_transition(ANY, to="flee", immediate=immediate)
    machine = StateMachine(chart, seed=1)
    machine.start()
    run(machine, 30)
    assert machine.state in ("dead", "gone")
    assert drain(machine) == "died"


def test_previous_returns_to_the_last_different_state():
    chart = chart_of("a b stun", hooks(enter=lambda me: me.data.log.append(me.previous)))
    chart.add_transition(["a", "b", "stun"], on="stun", to="stun")
    chart.add_transition(ANY, on="back", to=PREVIOUS)
    machine = started(chart)
    machine.send("back")
    machine.change_state("b")
    for event in ("stun", "stun", "back"):
        machine.send(event)
    assert (machine.state, drain(machine)) == ("b", "a b stun stun")


def test_previous_restores_all_regions_and_is_kept_per_region():
    chart = chart_of(REGIONS)
    chart.add_transition(["out", "b"], on="back", to=PREVIOUS)
    machine = started(chart)
    for key in ("p", "b", "y", "out"):
        machine.change_state(key)
    machine.send("back")
    assert machine.active == ("p", "one", "b", "two", "y")
    for key in ("a", "b", "x"):
        machine.change_state(key)
    machine.send("back")
    assert machine.active == ("p", "one", "a", "two", "x")
