import pytest
import trio
from chart_files import SAMPLES, Run, errors, load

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
