"""Each mistake gets an error with the place, the problem and the fix, and changes nothing."""

import enum
import functools

import attrs
import pytest
from support import Body, Call, chart_of, hooks, scripted, started

from fsm_actors import ANY, PREVIOUS, Chart, ChartError, Damage, State, StateMachine, open_world

NAN = float("nan")


@pytest.mark.parametrize("parent", [None, "life"])
def test_a_chart_starts_in_a_final_state_only_if_asked(parent):
    def build(**asked):
        chart = Chart("orc", Body, **({} if parent else asked))
        if parent:
            chart.add_state(parent, **asked)
        chart.add_state("dead", parent=parent, final=True)
        chart.add_state("idle", parent=parent)
        return chart

    with pytest.raises(ChartError, match=r"would start in 'dead', which is final.*`initial`"):
        started(build())
    assert [started(build(initial=key)).state for key in ("dead", "idle")] == ["dead", "idle"]


async def coroutine(me):
    pass


def generator(me):
    yield


class NoDt(State):
    def update(self, me):
        pass


class AsyncEnter(State):
    async def enter(self, me):
        pass


@pytest.mark.parametrize(
    ("source", "row", "message"),
    [
        ("idle", {"to": "wlak"}, "unknown target 'wlak'. Did you mean 'walk'?"),
        ("Idle", {"to": "walk"}, "unknown source 'Idle'. Did you mean 'idle'?"),
        ("*", {"to": "walk"}, "For every state, import ANY"),
        ("idle", {"to": "zzz"}, "Choose from 'idle', 'walk'"),
        ("idle", {"to": ("idle", "walk")}, "cannot be entered together"),
        ("idle", {"to": ANY}, "to is ANY"),
        (PREVIOUS, {"to": "idle"}, "source is PREVIOUS"),
        (["idle", "idle"], {"to": "walk"}, "names a state twice"),
        ([], {"to": "walk"}, "source is empty"),
        ("dead", {"to": "walk"}, "can never fire: 'dead' is final"),
        ("h", {"to": "walk"}, "can never fire: 'h' is a history state"),
        ("walk", {"on": Damage, "to": "idle"}, "can never fire: 'walk' postpones"),
        ("idle", {"to": {}}, "can never fire"),
        ("idle", {"on": (), "to": "walk"}, "can never fire"),
        ("idle", {"to": {"walk": -1}}, "the weight of 'walk' is -1. Use a finite number of 0"),
        ("idle", {"to": {"walk": NAN}}, "the weight of 'walk' is nan"),
        ("idle", {"to": "walk", "after": -1}, "after is -1"),
        ("idle", {"to": "walk", "after": NAN}, "after is nan"),
        ("idle", {"to": "walk", "after": "2s"}, "after is '2s'"),
        ("idle", {"to": "walk", "after": (3, 2)}, "low <= high"),
        ("idle", {"to": "walk", "after": (1, NAN)}, "a bound of after is nan"),
        ("idle", {"to": "walk", "cooldown": -1}, "cooldown is -1"),
        ("idle", {"on": Damage(), "to": "walk"}, "Pass the class, Damage"),
        ("idle", {"on": int, "to": "walk"}, "on is int, which no event is"),
        ("idle", {"on": Damage, "do": lambda me: 0}, "do takes (me). Make it take (me, event)"),
        ("idle", {"to": "walk", "when": lambda me, e: 0}, "Make it take (me)"),
        ("idle", {"to": "walk", "when": True}, "when is True. Pass a function"),
        ("idle", {"do": coroutine}, "do is async"),
        ("idle", {"do": functools.partial(coroutine)}, "do is async"),
        ("idle", {"do": generator}, "do is a generator"),
        ("idle", {"on": Damage, "immediate": True}, "Remove `on` or `immediate`"),
        ("idle", {"after": 1}, "the row has no effect"),
        ("idle", {"on": Damage, "reenter": True}, "Add `to`"),
        ("idle", {"animation": 3}, "animation is 3"),
    ],
)
def test_a_bad_row(source, row, message):
    chart = chart_of("idle walk walk/h walk/w dead.", h={"history": "deep"}, walk={"postpone": "*"})
    with pytest.raises(ChartError) as caught:
        chart.add_transition(source, **row)
        chart.check()
    assert message in str(caught.value)
    assert str(caught.value).startswith("Chart 'test', row from ")
    assert "test_mistakes.py:" in str(caught.value)


@pytest.mark.parametrize(
    ("key", "options", "message"),
    [
        ("idle", {}, "duplicate key; there is already a state 'idle' (support.py:"),
        (3, {}, "A key is a non-empty string or an enum member"),
        ("s", {"parent": "idel"}, "unknown parent 'idel'. Did you mean 'idle'?"),
        ("s", {"parent": "s"}, "its parents form a circle"),
        ("s", {"parent": "dead"}, "a final state cannot have children"),
        ("s", {"parent": "p", "final": True}, "a region cannot be final"),
        ("s", {"initial": "idle"}, "'idle' is not inside 's'"),
        ("s", {"initial": True}, "Give the parent, or the chart, the child's key"),
        ("s", {"parallel": True}, "needs regions"),
        ("s", {"parallel": True, "initial": "r"}, "Put `initial` on a region"),
        ("s", {"history": "deep"}, "Give it a parent"),
        ("s", {"history": True, "parent": "p"}, "Use 'shallow' or 'deep'"),
        ("s", {"history": "deep", "parent": "idle"}, "no children to remember"),
        ("s", {"history": "deep", "parent": "p", "initial": "s"}, "Name a real state"),
        ("s", {"history": "deep", "parent": "p", "animation": "A"}, "never active"),
        ("s", {"behavior": State()}, "Pass the class, State"),
        ("s", {"behavior": Body}, "Make it a subclass of State"),
        ("s", {"behavior": NoDt}, "NoDt.update takes (self, me). Make it take (self, me, dt)"),
        ("s", {"behavior": AsyncEnter}, "AsyncEnter.enter is async"),
        ("s", {"behavior": lambda me, dt: 0}, "Make it the enter, update or exit of a State"),
    ],
)
def test_a_bad_state(key, options, message):
    chart = chart_of("idle dead. p| p/r")
    with pytest.raises(ChartError) as caught:
        chart.add_state(key, **options)
        chart.check()
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"public": ["hpp"]}, "Body has no public field 'hpp'. Did you mean 'hp'"),
        ({"public": ["state"]}, "every view has already"),
        ({"public": ["_secret"]}, "no leading underscore"),
        ({"initial": "b"}, "unknown initial state 'b'"),
    ],
)
def test_a_bad_chart(options, message):
    with pytest.raises(ChartError, match=message):
        chart = Chart("c", Body, **options)
        chart.add_state("a")
        chart.check()


def test_an_empty_chart():
    with pytest.raises(ChartError, match="Call add_state"):
        StateMachine(Chart("c"))


def test_a_name_in_place_of_an_enum_member_is_pointed_out():
    mode = enum.Enum("Mode", ["IDLE"])
    chart = Chart("c")
    chart.add_state(mode.IDLE)
    with pytest.raises(ChartError, match=r"Did you mean Mode\.IDLE"):
        StateMachine(chart).change_state("idle")


def test_all_problems_come_at_once_and_can_still_be_mended():
    chart = chart_of("a")
    chart.add_transition("a", on="x", to="b")
    chart.add_transition("c", on="x", to="a")
    with pytest.raises(ChartError, match=r"unknown target 'b'.*\n.*unknown source 'c'"):
        StateMachine(chart)
    with pytest.raises(ChartError):
        chart.add_transition("a", on="x", to="a", after=-1)
    chart.add_state("b")
    chart.add_state("c")
    assert repr(chart) == "<Chart 'test': 3 states, 2 rows>"
    chart.check()


def test_a_chart_in_use_is_frozen_but_its_copy_is_not():
    chart = chart_of("a b")
    original = started(chart)
    with pytest.raises(ChartError, match=r"frozen. Extend chart\.copy"):
        chart.add_transition("a", on="go", to="b")
    twin = chart.copy("twin")
    twin.add_transition("a", on="go", to="b")
    machines = [original, started(chart), started(twin)]
    for machine in machines:
        machine.send("go")
    assert [machine.state for machine in machines] == ["a", "a", "b"]


def test_data_of_the_wrong_kind():
    @attrs.define
    class Needy:
        hp: int

    chart = Chart("c", Needy)
    chart.add_state("a")
    for data in (Needy, Body()):
        with pytest.raises(TypeError, match=r"Pass Needy\(\.\.\.\)"):
            StateMachine(chart, data)
    with pytest.raises(TypeError, match="was given no data"):
        StateMachine(chart)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda m: m.send(Damage), TypeError, r"Send an instance: Damage\(\)"),
        (lambda m: m.send({"hp": 1}), TypeError, "is not an event"),
        (lambda m: m.update(-1), ValueError, "dt is -1"),
        (lambda m: m.update(NAN), ValueError, "dt is nan"),
        (lambda m: m.start(), RuntimeError, "only once"),
        (lambda m: m.change_state("aa"), ChartError, "Did you mean 'a'"),
        (lambda m: m.send(Call(lambda me: m.update(1))), RuntimeError, "from a hook"),
        (lambda m: m.send(Call(lambda me: me.raise_event(Damage))), TypeError, "is a class"),
        (lambda m: m.send(Call(lambda me: me.schedule("x", -1))), ValueError, "delay is -1"),
        (lambda m: m.send(Call(lambda me: me.in_state("aa"))), ChartError, "Did you mean 'a'"),
        (lambda m: m.send(Call(lambda me: me.send("b", "x"))), RuntimeError, "needs a world"),
        (lambda m: m.send(Call(lambda me: me.id)), RuntimeError, "needs a world"),
        (lambda m: m.send(Call(lambda me: me.random.seed(1))), TypeError, "cannot be reseeded"),
        (lambda m: m.send(Call(lambda me: setattr(me, "data", 1))), AttributeError, "fields"),
        (lambda m: m.send(Call(coroutine)), ChartError, "returned a coroutine"),
    ],
)
def test_misuse_of_a_machine_leaves_it_running(misuse, error, message):
    machine = started(scripted())
    with pytest.raises(error, match=message):
        misuse(machine)
    assert (machine.alive, machine.state) == (True, "a")


def test_use_before_the_start():
    with pytest.raises(RuntimeError, match=r"Call start\(\) before send"):
        StateMachine(chart_of("a")).send("x")


def test_me_does_not_act_outside_its_hooks():
    kept = []
    machine = started(chart_of("a b", hooks(enter=kept.append)))
    machine.update(1)
    with pytest.raises(RuntimeError, match="outside this machine's hooks"):
        kept[0].change_state("b")


@pytest.mark.parametrize(
    ("name", "hook"),
    [("on_enter", "enter"), ("OnEntry", "enter"), ("Update", "update"), ("ExitState", "exit")],
)
def test_a_hook_under_another_name_is_refused_unless_the_real_one_is_there(name, hook):
    misnamed = type("S", (State,), {name: lambda *_: None})
    with pytest.raises(ChartError, match=f"S.{name} is not a hook.* Rename it to {hook} "):
        chart_of("a", misnamed)
    started(chart_of("a", type("Adapter", (misnamed,), {hook: lambda *_: None})))
    started(chart_of("a", type("Flag", (State,), {name: False})))


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda me: me.hp, r"Write me\.data\.hp"),
        (lambda me: me.dt, r"update\(self, me, dt\)"),
        (lambda me: me.world, r"through me\.send"),
        (lambda me: me.view(me.id).data.x, r"Leave out `\.data`"),
        (lambda me: me.view(me.id).hp, "only the fields in its chart's `public`.* 'x', 'y'"),
        (lambda me: setattr(me.view(me.id), "x", 1), "read-only.* Send that actor an event"),
        (lambda me: me.offset(me.id), "Pass a view"),
        (lambda me: me.offset(me.nearest(1)), "was given None"),
    ],
)
async def test_slips_with_me_and_views_say_what_to_write(slip, message):
    async with open_world(paused=True, on_error="stop") as world:
        ref = world.spawn(scripted(public=("x", "y")))
        await world.step()
        with pytest.raises((AttributeError, TypeError), match=message):
            await ref.ask(Call(slip))


def test_an_event_class_that_was_defined_again_is_pointed_out(caplog):
    old, new = (attrs.make_class("Arrest", [], frozen=True) for _ in range(2))
    chart = chart_of("a b c")
    chart.add_transition("a", on=old, to="b")
    machine = started(chart)
    for event in Damage(), old(), old():
        machine.send(event)
    assert (machine.state, caplog.messages) == ("b", [])
    for _ in range(2):
        started(chart).send(new())
    assert ["another class of that name" in message for message in caplog.messages] == [True]


def test_including_a_chart_whose_fields_the_host_lacks_is_pointed_out():
    search = Chart(
        "search", attrs.make_class("Search", {"hp": attrs.field(), "clue": attrs.field()})
    )
    search.add_state("looking")
    with pytest.warns(UserWarning, match=r"'search' has the fields \['clue'\]"):
        chart_of("a").include(search, "search")
