import attrs
import pytest
import trio
from chart_files import SAMPLES, Run, errors, load, rehearsed

from fsm_actors import Signal, Stopped, load_chart, open_world


def machine(states, **root):
    initial = {} if root.get("type") else {"initial": next(iter(states))}
    return {"id": "m", **initial, "states": states, **root}


def emitting(text):
    return lambda me: me.emit(text)


def started(states, bind=(), **root):
    """Names such as `+a`, `-a` and `!x` are bound to actions that emit them."""
    tracing = {sign + word: emitting(sign + word) for sign in "+-!" for word in "abmpxy"}
    return Run(load("c.json", machine(states, **root), bind={**tracing, **dict(bind)}))


def traced(name, **state):
    return {"entry": f"+{name}", "exit": [{"type": f"-{name}"}], **state}


def test_the_merchant():
    bind = {"ring bell": lambda me: me.play("Bell"), "likes player": lambda me, event: True}
    run = Run(load_chart(SAMPLES / "merchant.json", bind=bind))
    assert run.feed("sun rises", "greet", 9.99) == ["Haggling"]
    assert run.feed(0.01) == ["Waiting"]
    assert run.feed("greet", Signal("pay", {"amount": 100}), "greet") == ["Retired"]
    assert (run.played, run.active, run.alive) == (["Bell"], ("Retired",), False)


def test_targets_and_the_keys_of_states_that_share_a_name():
    run = started(
        {
            "a": {
                "initial": "idle",
                "on": {"child": ".v1\\.5"},
                "states": {
                    "idle": {"on": {"path": "#m.b.idle"}},
                    "v1.5": {"on": {"id": "#other.idle"}},
                },
            },
            "b": {
                "id": "other",
                "initial": "idle",
                "states": {"idle": {}},
                "on": {"sibling": "a.idle"},
            },
        }
    )
    seen = [run.feed(event)[0] for event in ("path", "sibling", "child", "id")]
    assert seen == ["b.idle", "a.idle", "v1.5", "b.idle"]


def test_whole_names_come_first_then_the_longest_wildcard():
    on = {
        "*": {"actions": "!a"},
        "hit.*": {"actions": "!b"},
        "hit": {"actions": "!x"},
        "miss": {"actions": "!y"},
    }
    run = started({"a": {"on": on}})
    run.feed("hit", "hit.hard", "miss.badly")
    assert run.emitted == ["!x", "!b", "!a"]


@pytest.mark.parametrize(
    ("transition", "expected"),
    [
        ({"target": "a"}, "-b +b"),
        ({"target": ".b"}, "-b +b"),
        ({"target": "a", "reenter": True}, "-b -a +a +b"),
        ({"actions": "!x"}, "!x"),
    ],
)
def test_a_source_is_entered_again_only_on_request(transition, expected):
    run = started({"a": traced("a", initial="b", states={"b": traced("b")}, on={"e": transition})})
    run.send("e")
    assert run.emitted[2:] == expected.split()


def test_a_parent_gets_only_the_events_that_no_region_takes():
    regions = {"a": {"on": {"e": {"actions": "!a"}, "forbidden": None}}, "b": {}}
    run = started(
        regions, type="parallel", on={name: {"actions": "!m"} for name in ("e", "f", "forbidden")}
    )
    run.feed("e", "forbidden", "f")
    assert run.emitted == ["!a", "!m"]


def test_going_between_regions_stays_in_the_parallel_state():
    regions = {"a": traced("a", on={"e": "b"}), "b": traced("b")}
    run = started({"p": traced("p", type="parallel", states=regions)})
    run.send("e")
    assert run.emitted == ["+p", "+a", "+b", "-b", "-a", "+a", "+b"]


def test_the_guard_of_a_delay_is_asked_once_and_leaving_cancels_it():
    run = started(
        {
            "a": {
                "after": {"100": {"guard": "n > 0", "target": "b"}, "slow": "c"},
                "on": {"up": {"actions": "n += 1"}, "e": {"target": "a", "reenter": True}},
            },
            "b": {},
            "c": {},
        },
        {"slow": lambda me: 1000},
        context={"n": 0},
    )
    assert run.feed(0.9, "e", 0.2, "up", 0.79) == ["a"]
    assert run.feed(0.01) == ["c"]


def test_on_done_output_and_the_end_of_the_machine():
    def region(name):
        return {"initial": name, "states": {name: {"on": {name: "end"}}, "end": {"type": "final"}}}

    run = started(
        {
            "p": {
                "type": "parallel",
                "states": {"l": region("a"), "r": region("b")},
                "onDone": "z",
            },
            "z": {"type": "final"},
        },
        entry="+m",
        exit="-m",
        output={"score": 3},
    )
    assert run.feed("a") == ["p.l.end", "b"]
    assert run.feed("b") == ["z"]
    assert run.emitted[:2] == ["+m", "-m"]
    assert run.emitted[2].output.score == 3
    assert run.records[-1] == Stopped("finished")


@pytest.mark.parametrize(("kind", "expected"), [("shallow", "x"), ("deep", "y")])
def test_history(kind, expected):
    inner = {"initial": "x", "states": {"x": {"on": {"next": "y"}}, "y": {}}}
    states = {"first": {}, "b": inner, "h": {"type": "history", "history": kind, "target": "b"}}
    run = started(
        {
            "out": {"on": {"in": "a.h"}},
            "a": {"initial": "first", "states": states, "on": {"out": "out"}},
        }
    )
    assert run.feed("in", "next", "out", "in") == [expected]


def test_built_in_actions_parameters_and_metadata():
    entry = [
        {"type": "xstate.assign", "assignment": {"n": 2}},
        {"type": "xstate.raise", "event": {"type": "never"}, "delay": 10, "id": "k"},
        {"type": "xstate.cancel", "sendId": "k"},
        {"type": "xstate.raise", "params": {"event": {"type": "go", "by": 5}}},
    ]
    go = {
        "guard": {"type": "over", "params": {"least": 4}},
        "target": "b",
        "description": "",
        "meta": {},
    }
    run = started(
        {"a": {"entry": entry, "tags": ["t"], "on": {"go": go}}, "b": {"on": {"never": "a"}}},
        {"over": lambda me, event, least: event.by > least},
        context={"n": 0},
    )
    assert (run.feed(0.01), run.data.n) == (["b"], 2)
    assert [record.target for record in run.records] == ["a", "b"]


@pytest.mark.parametrize(
    ("divisor", "state", "result"), [(2, "ok", 3), (0, "bad", "ZeroDivisionError")]
)
async def test_invoke_runs_a_task(divisor, state, result):
    async def divide(given):
        await trio.lowlevel.checkpoint()
        return 6 // given["by"]

    invoke = {
        "src": "divide",
        "input": {"by": divisor},
        "onDone": {"target": "ok", "actions": "result = event.output"},
        "onError": {"target": "bad", "actions": "result = event.error"},
    }
    document = machine({"a": {"invoke": invoke}, "ok": {}, "bad": {}}, context={"result": None})
    async with open_world() as world:
        ref = world.spawn(load("c.json", document, bind={"divide": divide}))
        await ref.wait_for(state)
        assert str(ref.data.result).startswith(str(result))


@pytest.mark.parametrize(
    ("state", "named"),
    [
        ({"on": {"e": {"cond": "ok", "target": "a"}}}, "XState 4. Write `guard`"),
        ({"on": {"e": {"gaurd": "ok", "target": "a"}}}, "Did you mean 'guard'?"),
        ({"on": {"": "a"}}, "Write `always`"),
        ({"on": {"e": "#nowhere"}}, "no state has the id 'nowhere'"),
        ({"on": {"e": "b"}}, "no state 'b' in 'm'"),
        ({"entry": {"type": "xstate.sendTo"}}, "'xstate.sendTo' is not supported"),
        ({"entry": "{{() => alert(1)}}"}, "JavaScript"),
        ({"entry": "say hello"}, "'say hello' is not bound"),
        ({"invoke": {"src": "job", "onSnapshot": "a"}}, "'onSnapshot'"),
        ({"invoke": {"src": "plain"}}, "Bind an async function"),
        ({"after": {"soon": "a"}}, "the delay 'soon' is not bound"),
        ({"states": {"x": {}}}, "no `initial`"),
        ({"always": {"actions": "plain"}}, "for ever"),
        ({"type": "choice"}, "the type 'choice' is unknown"),
    ],
)
def test_what_cannot_be_honored_is_named(state, named):
    assert named in errors("c.json", machine({"a": state}), bind={"plain": lambda me: None})


def on_e(**transition):
    return {"a": {"on": {"e": {"target": "b", **transition}}}, "b": {}}


@pytest.mark.parametrize(
    "name",
    ["finished", "not finished", "state", "event", "now", "dt", "round = 3", "max > 3", "n = 3"],
)
def test_a_guards_name_is_only_a_name(name):
    document = machine(on_e(guard=name), context={"n": 0})
    assert rehearsed("c.json", document)[2] == {name: "condition"}
    assert f"{name!r} is not bound" in errors("c.json", document)
    assert Run(load("c.json", document, bind={name: lambda me: True})).feed("e") == ["b"]


@pytest.mark.parametrize("name", ["n + 1", "n > 1", "n", "round = 3", "x" * 600])
def test_an_actions_name_is_only_a_name(name):
    document = machine(on_e(actions=name), context={"n": 0})
    assert rehearsed("c.json", document)[2] == {name: "action"}


@pytest.mark.parametrize("name", ["2 ticks", "1,500", "3 days", "{{ context.wait }}"])
def test_a_delays_name_is_only_a_name(name):
    document = machine({"a": {"after": {name: "b"}}, "b": {}})
    assert rehearsed("c.json", document)[2] == {name: "delay"}
    run = Run(load("c.json", document, bind={name: 100}))
    assert (run.feed(0.09), run.feed(0.01)) == (["a"], ["b"])


def test_a_delay_may_compute_with_the_context():
    run = started({"a": {"after": {"n * 50": "b"}}, "b": {}}, context={"n": 2})
    assert (run.feed(0.09), run.feed(0.01)) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("guard", "warns"),
    [
        ("n", False),
        ("n > 0 && !finished", False),
        ("event.name == 'e'", False),
        ("in_state('a')", False),
        ("time_in_state >= 0", True),
        ("true", True),
    ],
)
def test_guards_that_compute(guard, warns, caplog):
    assert started(on_e(guard=guard), context={"n": 1}).feed("e") == ["b"]
    assert ("uses no context" in caplog.text) == warns


def test_a_slip_in_an_expression_is_explained():
    document = machine(on_e(guard="n = 3"), context={"n": 0})
    assert "To compare, write ==" in errors("c.json", document)


def test_javascript_in_values_must_be_bound():
    code = "{{ input.n }}"
    entry = [
        {"type": "note", "params": {"what": code}},
        {"type": "xstate.assign", "assignment": {"m": code}},
    ]
    document = machine({"a": {"entry": entry}}, context={"n": [code], "m": 0})
    bind = {"note": lambda me, what: me.emit(what)}
    assert errors("c.json", document, bind=bind).count("cannot run") == 3
    assert "Bind it to a value" in errors("c.json", document, bind=bind | {code: len})
    run = Run(load("c.json", document, bind=bind | {code: 7}))
    assert (run.data.n, run.data.m, run.emitted) == ([7], 7, [7])


def test_a_context_that_is_all_javascript():
    @attrs.define
    class Lamp:
        watts: int = 40

    document = machine({"a": {}}, context="{{build()}}")
    assert "cannot run" in errors("c.json", document)
    assert Run(load("c.json", document, Lamp)).data == Lamp()


def test_a_context_with_keys_that_no_class_could_have():
    context = {"in": [], "full name": "", "_id": 1, "$ref": None, "self": 0, "n": 0}
    assign = {"type": "xstate.assign", "assignment": {"full name": "Ada"}}
    document = machine(on_e(guard="n == 0", actions=[assign, "n += 1"]), context=context)
    chart, warnings, _ = rehearsed("c.json", document)
    run = Run(chart)
    run.send("e")
    run.data["in"].append(1)
    assert run.data == {**context, "in": [1], "full name": "Ada", "n": 1}
    assert Run(chart).data == context
    assert "so the data is a dict" in warnings


def test_assign_may_add_a_field():
    run = started(on_e(actions={"type": "xstate.assign", "assignment": {"n": 2}}))
    assert run.data.n is None
    run.send("e")
    assert run.data.n == 2


@pytest.mark.parametrize("target", ["z", "z.x"])
def test_the_children_of_a_final_state_are_not_entered(target):
    final = {"type": "final", "initial": "x", "states": {"x": traced("x")}}
    inner = {"initial": "a", "states": {"a": {"on": {"e": target}}, "z": final}, "onDone": "b"}
    run = started({"p": inner, "b": {}})
    assert (run.feed("e"), run.emitted) == (["b"], [])


@pytest.mark.parametrize(
    ("last", "warning"),
    [
        ({"type": "final", "on": {"e": "a"}}, "is never taken"),
        ({"type": "final", "states": {"x": {}}}, "`states` on this kind of state has no effect"),
        ({"initial": "x", "states": {}}, "`initial` on this kind"),
        ({"output": {"n": 1}}, "`output` on this kind"),
        ({"history": "deep", "type": "atomic"}, "`history` on this kind"),
        ({"on": {"f": {"internal": True}}}, "from XState 4"),
        ({"colour": "red"}, "'colour' on the state 'b' has no effect"),
        ({"invoke": {"id": "job"}}, "without a src"),
        ({"entry": {"type": ""}}, "an empty name"),
        ({"always": {"actions": []}}, "an empty `always`"),
        ({"id": "m"}, "is used twice"),
        ({"entry": {"type": "xstate.sendTo", "to": "x"}}, "Bind it to a function"),
        ({"entry": {"type": "xstate.assign", "assignment": "{{f}}"}}, "Bind it to a function"),
        ({"entry": "{{() => 1}}"}, "cannot run"),
    ],
)
def test_what_xstate_passes_over_is_a_warning(last, warning):
    chart, warnings, _ = rehearsed("c.json", machine({**on_e(), "b": last}))
    assert Run(chart).feed("e") == ["b"]
    assert warning in warnings


def test_an_action_of_xstates_own_may_be_bound():
    action = {"type": "xstate.sendTo", "to": "door", "params": {"event": "knock"}}
    bind = {"xstate.sendTo": lambda me, to, event: me.emit((to, event))}
    assert started({"a": {"entry": action}}, bind).emitted == [("door", "knock")]


def test_names_with_stray_spaces_and_dots():
    states = {
        "a ": {"initial": "x", "states": {"x": {"on": {"e": "#m.a"}}}},
        "a": {"on": {"e": "b .y"}},
        "b ": {"initial": "x", "states": {"x": {}, "y": {"on": {"e": "#m.b\\.x"}}}},
        "b.x": {},
    }
    run = started(states)
    assert [run.feed("e") for _ in range(3)] == [["a"], ["y"], ["b.x (2)"]]


def test_a_machine_without_states():
    assert Run(load("c.json", {"id": "m"})).state == "#m"
