import json
import math
from xml.sax.saxutils import quoteattr

import pytest
from chart_files import SAMPLES, SHARED, Run, errors, load, needs_shared, outline

from fsm_actors import Unhandled, load_chart

CASES = sorted((SHARED / "scxml").glob("*/*.scxml"))


def document(body, attributes=""):
    return f'<scxml xmlns="http://www.w3.org/2005/07/scxml" {attributes}>\n{body}</scxml>'


def started(body, attributes="", **options):
    return Run(load("c.scxml", document(body, attributes), **options))


def log(text):
    return f"<log expr=\"'{text}'\"/>"


def traced(name):
    return f"<onentry>{log('+' + name)}</onentry><onexit>{log('-' + name)}</onexit>"


# Logs every event that nothing inside takes.
LISTEN = '<transition event="*"><log expr="event.name"/></transition>'


@needs_shared
@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_conformance(path):
    script = json.loads(path.with_suffix(".json").read_text())
    run = Run(load_chart(path))
    assert set(run.feed()) == set(script["initialConfiguration"])
    for step in script["events"]:
        leaves = run.feed(step.get("after", 0) / 1000, step["event"]["name"])
        assert set(leaves) == set(step["nextConfiguration"])


def test_a_cancelled_send_never_arrives():
    run = Run(load_chart(SAMPLES / "gate.scxml"))
    assert run.feed("push", 2, "close", "push", 2.99) == ["open", "powered"]
    assert run.feed(0.01, "power.off", "push") == ["closed", "dark"]


def test_raised_events_come_before_sent_ones_and_those_before_outside_ones():
    run = started(f"""<state id="a"><onentry>
        <send event="late" delayexpr="'1s'"/><send event="sent"/><raise event="raised"/>
        <send event="internal" target="#_internal"/></onentry>{LISTEN}</state>""")
    run.feed("outside", 1)
    assert run.emitted == ["raised", "internal", "sent", "outside", "late"]


def test_sends_may_share_an_id():
    run = started(f"""<state id="a"><onentry>
        <send id="x" event="one" delay="1s"/><send id="x" event="two" delay="2s"/>
        <send id="x" event="three" delay="3s"/></onentry>
        <transition event="stop"><cancel sendid="x"/></transition>{LISTEN}</state>""")
    run.feed(1, "stop", 3)
    assert run.emitted == ["one"]


def test_done_events_are_seen_everywhere_once_and_in_order():
    run = started(f"""<parallel id="p">{LISTEN}
        <state id="a"><final id="a1"><donedata><param name="n" expr="2"/></donedata></final></state>
        <state id="b">
          <state id="b1"><transition event="done.state.a" cond="event.n == 2" target="b2"/></state>
          <final id="b2"/>
        </state></parallel>""")
    assert run.emitted == ["done.state.a", "done.state.b", "done.state.p"]
    assert run.feed() == ["a1", "b2"]


def test_a_done_event_that_nothing_takes_is_not_unhandled():
    run = started('<state id="a"><final id="z"/></state>')
    assert not [record for record in run.records if isinstance(record, Unhandled)]


@pytest.mark.parametrize(
    ("tag", "kind", "target", "expected"),
    [
        ("state", "internal", "b", "-b +b"),
        ("state", "external", "b", "-b -a +a +b"),
        ("state", "internal", "a", "-b -a +a +b"),
        ("parallel", "internal", "b", "-b -a +a +b"),
    ],
)
def test_only_a_compound_source_stays_for_an_internal_transition(tag, kind, target, expected):
    run = started(f"""<{tag} id="a">{traced("a")}<state id="b">{traced("b")}</state>
        <transition event="e" type="{kind}" target="{target}"/></{tag}>""")
    run.send("e")
    assert run.emitted[2:] == expected.split()


DEFAULTS = f"""<state id="out"><transition event="plain" target="a"/>
    <transition event="direct" target="a1"/><transition event="back" target="h"/></state>
    <state id="a"><onentry>{log("a")}</onentry><transition event="leave" target="out"/>
    <initial><transition target="a1">{log("initial")}</transition></initial>
    <history id="h"><transition target="a1">{log("history")}</transition></history>
    <state id="a1"><onentry>{log("a1")}</onentry></state></state>"""


@pytest.mark.parametrize(
    ("start", "events", "expected"),
    [
        ("out", "plain", "a initial a1"),
        ("out", "direct leave plain", "a a1 a initial a1"),
        ("out", "back leave back", "a history a1 a a1"),
        ("a", "", "a initial a1"),
        ("a1", "leave plain", "a a1 a initial a1"),
    ],
)
def test_content_of_initial_and_history_runs_only_when_they_are_followed(start, events, expected):
    run = started(DEFAULTS, f'initial="{start}"')
    run.feed(*events.split())
    assert run.emitted == expected.split()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("true", "true", 1), ("In('b')", "ready", 2), ("!In('a')", "0", 3)],
)
def test_if_takes_one_branch(first, second, expected):
    run = started(
        f"""<state id="a"><onentry><if cond="{first}"><log expr="1"/>
        <elseif cond="{second}"/><log expr="2"/><else/><log expr="3"/></if>
        <log label="n" expr="4"/></onentry></state><state id="b"/>""",
        bind={"ready": lambda me: True},
    )
    assert run.emitted == [expected, "n: 4"]


def test_a_declared_encoding_and_an_editors_layout():
    plain = '<state id="Покой"/>'
    laid_out = '<state id="Покой" e:x="1"><e:editorinfo><e:box/></e:editorinfo></state>'
    saved = '<?xml version="1.0" encoding="windows-1251"?>' + document(laid_out, 'xmlns:e="urn:e"')
    assert outline(load("c.scxml", saved.encode("cp1251"))) == outline(
        load("d.xml", document(plain))
    )


@pytest.mark.parametrize(
    ("inside", "named"),
    [
        ('<invoke src="other.scxml"/>', "<invoke>"),
        ('<datamodel><data id="x"/></datamodel>', "<datamodel>"),
        ("<onentry><script>x = 1</script></onentry>", "<script>"),
        ('<onentry><assign location="x" expr="1"/></onentry>', "<assign>"),
        ('<onentry><foreach array="x" item="y"/></onentry>', "<foreach>"),
        ('<onentry><x:beep xmlns:x="urn:x"/></onentry>', "<beep>"),
        ('<onentry><send event="e" target="#_parent"/></onentry>', "#_parent"),
        ('<onentry><send event="e" type="basichttp"/></onentry>', "basichttp"),
        ('<onentry><send event="e" idlocation="x"/></onentry>', "idlocation"),
        ('<onentry><send eventexpr="x + 1"/></onentry>', "eventexpr"),
        ('<onentry><send event="e" delay="5"/></onentry>', "needs a unit"),
        ('<transition cond="Math.random() > 0.5" target="a"/>', "Math.random()"),
        ('<transition cond="x > 1" target="a"/>', "'x' is not bound"),
        ('<transition evnet="e" target="a"/>', "Did you mean 'event'?"),
        ('<transition target="b"/>', "unknown state 'b'"),
        ('<state id="a"/>', "'a' is already at"),
        ("<state>", "not valid XML"),
    ],
)
def test_what_cannot_be_honored_is_named(inside, named):
    message = errors("c.scxml", document(f'<state id="a">\n{inside}</state>'))
    assert message.startswith("c.scxml:3: ")
    assert named in message


def task(name):
    return f"""<state id="{name}"><state id="{name}1"><transition event="{name}" target="{name}2"/>
        </state><final id="{name}2"/></state>"""


@pytest.mark.parametrize("order", ["abc", "acb", "bac", "bca", "cab", "cba"])
def test_parallel_states_inside_each_other_finish_in_any_order(order):
    run = started(f"""<parallel id="p">{task("a")}
        <parallel id="q">{task("b")}<parallel id="r">{task("c")}</parallel></parallel>
        <transition event="done.state.p" target="end"/></parallel><state id="end"/>""")
    assert "end" not in run.feed(*order[:2])
    assert run.feed(order[2]) == ["end"]


def logged(text, model, label=""):
    body = f'<state id="a"><onentry><log label="{label}" expr={quoteattr(text)}/></onentry></state>'
    return started(body, f'datamodel="{model}"', bind={"bag": [], "odd": math.nan}).emitted[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-1 % 2 == -1", True),
        ("5 % -3", 2),
        ("-5.5 % 2", -1.5),
        ("-1 / 0", -math.inf),
        ("'1' == 1", True),
        ("'1' === 1", False),
        ("1 === true", False),
        ("1 !== 1.0", False),
        ("null == 0", False),
        ("null < 1", True),
        ("'===' + 4 / 2 + true", "===2true"),
        ("'6' * '7'", 42),
        ("3 > 2 > 1", False),
        ("true == 1 < 2", True),
        ("2 in [2, 3]", False),
        ("bag == []", False),
        ("!bag", False),
        ("!odd", True),
        ("bag || 1", []),
        ("[7, 8][-1]", None),
        ("bag.length + 'abc'.length", 3),
        ("2 ** 53 + 1 == 2 ** 53", True),
    ],
)
def test_ecmascript_gives_javascripts_values(text, expected):
    value = logged(text, "ecmascript")
    assert (value, isinstance(value, bool)) == (expected, isinstance(expected, bool))


def test_a_labelled_log_spells_values_as_its_data_model_does():
    assert logged("[4 / 2, true]", "ecmascript", "n") == "n: 2,true"
    assert logged("[4 / 2, true]", "python", "n") == "n: [2.0, True]"


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("0 < 7 < 5", True, "comparisons do not chain"),
        ("'a' in ['a']", False, "array's indexes"),
        ("7 // 2", 3, "is not JavaScript"),
        ("true and -1 % 2", 1, "is not JavaScript"),
    ],
)
def test_python_habits_in_ecmascript_are_warned_of(text, expected, warning, caplog):
    assert logged(text, "ecmascript") == expected
    assert warning in caplog.text


@pytest.mark.parametrize("model", ["null", "python"])
def test_other_data_models_keep_pythons_values(model):
    assert logged("[-1 % 2, 3 > 2 > 1]", model) == [1, True]


@pytest.mark.parametrize("text", ["_event.name == 'e'", "_event.data.n > 1", "_sessionid"])
def test_system_variables_get_a_hint(text):
    body = f'<state id="a"><transition event="e" cond="{text}"/></state>'
    assert "`event`" in errors("c.scxml", document(body, 'datamodel="ecmascript"'))
