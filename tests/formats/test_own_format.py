import copy
import inspect
import pickle
import sys
import tomllib

import attrs
import cloudpickle
import jsonschema
import pytest
import yaml
from chart_files import SAMPLES, SCHEMA, SHARED, Run, errors, load, needs_shared, outline

from fsm_actors import (
    Attack,
    Chart,
    Damage,
    Signal,
    State,
    load_chart,
    load_machine,
    open_world,
    save_machine,
)


def read_yaml(path):
    return yaml.safe_load(path.read_text().replace(" on:", ' "on":'))


@needs_shared
def test_the_sentry_loads_as_it_is():
    run = Run(load_chart(SHARED / "tables/sentry.yaml"))
    assert run.feed(Attack(), 1.49) == ["fire"]
    assert run.feed(0.01, Damage(2)) == ["walk"]
    assert run.feed(Damage(3)) == ["die"]
    assert (run.played, run.data.hp, run.alive) == (
        ["Passive", "Attack", "Walk", "Death"],
        0,
        False,
    )


def test_json_gives_the_chart_that_yaml_and_toml_do():
    for name, parse in (
        ("boss.yaml", read_yaml),
        ("chest.toml", lambda p: tomllib.loads(p.read_text())),
    ):
        document = parse(SAMPLES / name)
        jsonschema.validate(document, SCHEMA)
        assert outline(load("c.json", document)) == outline(load_chart(SAMPLES / name))


def keys_of(part):
    return set(SCHEMA["definitions"].get(part, SCHEMA)["properties"]) - {"description", "$schema"}


def test_the_schema_has_the_keys_of_the_python_api():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(list(inspect.signature(Chart.add_state).parameters)[2:]) <= keys_of("state")
    arguments = list(inspect.signature(Chart.add_transition).parameters)[2:]
    assert {"from", *arguments} == keys_of("transition")


@pytest.mark.parametrize("part", ["chart", "included", "state", "transition", "choice"])
def test_the_reader_reads_every_key_of_the_schema(part):
    for key in keys_of(part):
        choice, state, included = {"to": "a", "weight": 1}, {}, {"states": ["b"]}
        transition = {"from": "a", "on": "go", "to": [choice]}
        chart = {
            "charts": {"inner": included},
            "states": {"a": state, "c": {"include": "inner"}},
            "transitions": [transition],
        }
        load("c.json", chart)
        parts = {"chart": chart, "included": included, "state": state}
        parts |= {"transition": transition, "choice": choice}
        parts[part][key] = [["no key takes a list in a list"]]
        assert "unknown key" not in errors("c.json", chart), key


@pytest.mark.parametrize(
    "row",
    [
        {"to": "a"},
        {"from": "a", "too": "a"},
        {"from": "a", "to": {"a": -1}},
        {"from": "a", "to": "a", "after": [1, 2, 3]},
        {"from": "a", "to": "a", "rate": -1},
        {"from": "a", "to": "a", "rate": [1, 2]},
        {"from": "a", "to": "a", "id": ""},
    ],
)
def test_the_schema_and_the_reader_refuse_the_same_rows(row):
    document = {"states": ["a"], "transitions": [row]}
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(document)
    assert errors("c.json", document).startswith("c.json:")


def test_nesting_regions_postponing_and_cooldowns():
    run = Run(load_chart(SAMPLES / "boss.yaml"))
    assert run.feed(0.05, Damage(10)) == ["prowl", "furious"]
    assert (run.data.x, run.data.rage) == (pytest.approx(0.1), 50)
    run.change_state("slam")
    assert run.feed("Stun", 0.79) == ["slam", "furious"]
    assert run.feed(0.01) == ["stunned", "furious"]
    assert run.feed(2, "Stun") == ["prowl", "furious"]


def test_the_boss_heals_by_the_second_but_not_while_it_is_stunned():
    run = Run(load_chart(SAMPLES / "boss.yaml"))
    before = run.feed(Damage(5), 1.9)
    assert (run.feed("Stun", 2), run.data.hp) == (before, 16)
    run.feed(0.1)
    assert run.data.hp == 17


def test_history():
    text = """
states: {work: {states: {a: , b: , back: {history: shallow}}}, rest: }
transitions: [{from: a, on: go, to: b}, {from: work, on: off, to: rest}, {from: rest, to: back}]
"""
    assert Run(load("c.yaml", text)).feed("go", "off", 0.01) == ["b"]


def test_previous_several_targets_reentry_and_computed_values():
    run = Run(
        load(
            "c.yaml",
            """
data: {wait: 0.5}
initial: rest
states:
  both: {parallel: true}
  left: {parent: both, states: [l1, l2]}
  right: {parent: both, states: [r1, r2]}
  rest: {animation: {expr: "'Again' if previous else 'First'"}}
transitions:
  - {from: rest, on: poke, to: rest, reenter: false}
  - {from: rest, after: wait * 2, to: [{to: [l2, r2], weight: 1}, {to: l1, weight: 0}]}
  - {from: both, on: back, to: PREVIOUS, cooldown: once}
""",
        )
    )
    assert run.feed(0.5, "poke", 0.5) == ["l2", "r2"]
    assert run.feed("back") == ["rest"]
    assert run.feed(1, "back") == ["l2", "r2"]
    assert run.played == ["First", "Again"]


def test_each_choice_plays_its_own_animation():
    chart = load_chart(SAMPLES / "chest.toml")
    runs = [Run(chart, seed=seed) for seed in range(400)]
    for run in runs:
        run.send("Pick")
    played = [run.played[1] for run in runs]
    assert (played.count("Open"), played.count("Rattle")) == pytest.approx((100, 300), abs=25)


def test_words_that_yaml_would_convert_stay_names():
    run = Run(
        load(
            "c.yaml",
            """
data: {mode: off, lit: false}
states: {on: , off: , no: , null: , 1.10: {final: yes}}
transitions:
  - {from: on, on: off, to: off}
  - {from: off, on: yes, to: {no: 1}}
  - {from: no, on: true, to: 1.10}
""",
        )
    )
    assert [run.feed(event) for event in ("off", "yes", "true")] == [["off"], ["no"], ["1.10"]]
    assert (run.data.mode, run.data.lit, run.alive) == ("off", False, False)


def test_a_no_that_would_count_as_true_is_refused():
    text = "data: {armed: no}\nstates: [a]\ntransitions: [{from: a, when: armed, to: a}]"
    assert "c.yaml:3: armed starts as the text 'no'" in errors("c.yaml", text)


def test_anchors_and_merges():
    chart = load("c.yaml", "states:\n a: &look {animation: Sit}\n b: {<<: *look, final: true}")
    assert outline(chart) == outline(
        load("d.yaml", "states: {a: {animation: Sit}, b: {animation: Sit, final: true}}")
    )


@attrs.define
class Knight:
    hp: float = 1
    bag: list = attrs.Factory(list)

    @property
    def weak(self):
        return self.hp < 2


@attrs.frozen
class Gift:
    item: str


class Resting(State):
    def enter(self, me):
        me.data.hp += 1


KNIGHT = """
data: {hp: 0, bag: [rope]}
states: {up: , rest: {behavior: Resting}}
transitions:
  - {from: up, on: Present, when: wanted, do: [keep, heal(BONUS)]}
  - {from: up, on: dusk, when: weak and safe, to: rest}
"""


def test_names_are_bound_to_functions_classes_and_constants():
    def heal(me, amount):
        me.data.hp += amount

    bind = {
        "Resting": Resting,
        "Present": Gift,
        "wanted": lambda me, gift: gift.item != "rock",
        "keep": lambda me, gift: me.data.bag.append(gift.item),
        "safe": lambda me: True,
        "heal": heal,
        "BONUS": 0.5,
    }
    chart = load("c.yaml", KNIGHT, Knight, bind=bind)
    run = Run(chart)
    assert run.feed(Gift("rock"), Gift("gem"), "dusk") == ["rest"]
    assert run.data == Knight(1.5, ["rope", "gem"])
    assert chart.data_class(hp=9) == Knight(9, ["rope"])
    assert inspect.unwrap(chart.data_class) is Knight


def test_every_unbound_name_is_reported():
    message = errors("c.yaml", KNIGHT, Knight, bind={"heals": print})
    for name in ("Resting", "wanted", "keep", "BONUS", "safe"):
        assert f"{name!r} is not bound" in message


BROKEN = {
    "c.yaml": """states:
  a: {finale: true}
transitions:
  - from: a
    after: 2 parsecs

  - {from: a, to: b}""",
    "c.json": """{"states":
{"a": {"finale": true}},
"transitions": [
{"from": "a",
"after": "2 parsecs"},

{"from": "a", "to": "b"}]}""",
    "c.toml": """[states.a] # [x]
"finale" = true
[[transitions]]
from = ["a"]
after = "2 parsecs"

[[transitions]]
from = '''
a'''
to = 'b'""",
}


@pytest.mark.parametrize("name", BROKEN)
def test_all_problems_come_at_once_with_their_lines_and_fixes(name):
    assert errors(name, BROKEN[name]).split("\n") == [
        f"{name}:2: the state 'a' has the unknown key 'finale'. Did you mean 'final'?",
        f"{name}:5: '2 parsecs' has the unknown unit 'parsecs'. Use ms, s, min or h.",
        f"{name}:7: unknown state 'b'. Choose from 'a'.",
    ]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("c.yaml", "states:\n  a:\n  a:", "c.yaml:3: 'a' is already on line 2"),
        ("c.json", '{"states": {"a": {},\n"a": {}}}', "c.json:2: 'a' is already on line 1"),
        ("c.yaml", "states: [a]\ntransitions:\n- {from: *, to: a}", "c.yaml:3: not valid YAML"),
        ("c.yaml", "states: !!python/object/apply:os.getcwd []", "c.yaml:1: the tag"),
        ("c.yaml", "states: [a]\n---\nstates: [b]", "c.yaml:3: a second document"),
        ("c.yaml", "states:\n  a: {final: true, states: [b]}", "c.yaml:2: a final state cannot"),
        ("c.yaml", "data: {_x: 1}\nstates: [a]", "c.yaml:1: '_x' cannot be a field"),
        ("c.yaml", "data: {hp: 1}\npublic: hq\nstates: [a]", "c.yaml:2: the data has no field"),
        ("c.json", '{"states": ["a",]}', "c.json:1: not valid JSON"),
        ("c.json", "null", "c.json:1: a chart is a mapping"),
        ("c.toml", "\nstates = [a]", "c.toml:2: not valid TOML"),
        ("c.yaml", " \n", "c.yaml: the file is empty"),
        ("c.yaml", "chart: c", "c.yaml: there are no states"),
        ("c.docx", "x", "c.docx: its format is unknown"),
    ],
)
def test_mistakes(name, text, expected):
    assert expected in errors(name, text)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("c.yaml", "yaml", "yaml"), ("c.xlsx", "openpyxl", "xlsx")]
)
def test_a_missing_library_names_its_extra(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"fsm-actors\[{extra}\]"):
        load(name, "states: [a]")


def test_signals_are_immutable_values_that_match_by_name():
    signal = Signal("hit.hard", {"by": {"id": 3}, "at": [1, 2]})
    assert (signal.by.id, signal.at) == (3, (1, 2))
    assert {copy.deepcopy(signal)} == {signal}
    text = "states: [a, b]\ntransitions: [{from: a, on: hit, when: event.by.id == 3, to: b}]"
    run = Run(load("c.yaml", text))
    assert [run.feed(Signal("miss", {"by": 1})), run.feed(signal)] == [["a"], ["b"]]


@pytest.mark.parametrize("name", [path.name for path in sorted(SAMPLES.iterdir())])
async def test_worlds_of_loaded_charts_can_be_digested(name):
    async def digests():
        chart = load_chart(SAMPLES / name, bind={"ring bell": id, "likes player": True})
        async with open_world(seed=1, paused=True) as world:
            ref = world.spawn(chart)
            await world.settle()
            before = world.digest()
            for event in ("push", "sun rises", "greet", Signal("Pick", {"skill": [1]}), Attack()):
                await ref.send(event)
            await world.step(30)
            return before, world.digest()

    first = await digests()
    assert first == await digests()
    assert first[0] != first[1]


@pytest.mark.parametrize(
    ("name", "before", "then"),
    [
        ("boss.yaml", ["Stun", Damage(12), 1], [1.5, "Stun", 6]),
        ("wolf.csv", [Attack(), 0.2], [20]),
        ("gate.scxml", ["push", 2], [1.01]),
        ("merchant.json", ["sun rises", "greet", Signal("pay", {"amount": 5}), "greet", 4], [6]),
    ],
)
def test_a_saved_machine_carries_on_with_its_chart_loaded_again(name, before, then):
    def chart():
        return load_chart(SAMPLES / name, bind={"ring bell": id, "likes player": True})

    run = Run(chart())
    at_save = run.feed(*before), repr(run.data)
    save_machine(run, "saved")
    restored = load_machine("saved", chart())
    restored.parents = run.parents
    after = run.feed(*then), repr(run.data)
    assert (Run.feed(restored, *then), repr(restored.data)) == after != at_save


def test_the_callers_class_and_a_scheduled_signal_are_saved():
    text = """
data: {hp: 2}
states: {a: {enter: "schedule('gift', 1, items=['gem'])"}}
transitions: [{from: a, on: gift, do: "bag = [event.items[0]]"}]
"""
    save_machine(Run(load("c.yaml", text, Knight)), "saved")
    restored = load_machine("saved", load("c.yaml", text, Knight))
    restored.update(1)
    assert restored.data == Knight(2, ["gem"])


def test_a_loaded_chart_can_travel_to_a_worker_process():
    chart = load_chart(SAMPLES / "merchant.json", bind={"ring bell": id, "likes player": True})
    run = Run(pickle.loads(cloudpickle.dumps(chart)))
    assert run.feed("sun rises", "greet", Signal("pay", {"amount": 5})) == ["Waiting"]
    assert run.data.gold == 5


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("c.yaml", "states:\xa0[a]\ninitial: a", "c.yaml:1: this line has U+00A0 (no-break space)"),
        ("c.yaml", "states:\n\u3000a:", "c.yaml:2: this line has U+3000"),
        ("c.yaml", "states:\n  a: {}\xa0\n  b:", "c.yaml:2: this line has U+00A0"),
        ("c.yaml", "states: [é]\n\nchart: a\x0b", "c.yaml:3: YAML allows no U+000B"),
        ("c.json", '{\n\xa0"states": ["a"]}', "c.json:2: this line has U+00A0"),
        ("c.json", "{\n\u201cstates\u201d: []}", "c.json:2: this line has U+201C"),
        ("c.toml", 'chart = "a\xa0b"\nstates\xa0= ["a"]', "c.toml:2: this line has U+00A0"),
        ("c.scxml", '<scxml>\n<state\xa0id="a"/></scxml>', "c.scxml:2: this line has U+00A0"),
    ],
)
def test_a_character_that_only_looks_like_syntax_is_named(name, text, expected):
    lines = errors(name, text).split("\n")
    assert lines[0].startswith(expected)
    assert {line.split(": ")[0] for line in lines} == {expected.split(": ")[0]}


def test_a_no_break_space_that_changes_the_nesting_is_refused():
    text = "states:\n  a:\n    states:\n      b:\n      \xa0\xa0c:"
    assert "c.yaml:5: this line has U+00A0" in errors("c.yaml", text)


def test_no_break_spaces_in_text_and_around_values_do_no_harm(caplog):
    text = "# Note:\xa0hi\ndescription: 'a:\xa0b'\nstates: [a,\xa0b]\ndata: {hp: 5\xa0}"
    assert Run(load("c.yaml", text)).data.hp == 5
    assert not caplog.messages


def test_the_numbers_of_yaml_1_2():
    run = Run(
        load("c.yaml", "states: [0x1F]\ndata: {v: [0x1F, 0o17, 017, .nan, -.Inf, '0x1', 0b1]}")
    )
    assert repr(run.data.v) == "[31, 15, 17, nan, -inf, '0x1', '0b1']"
    assert run.state == "0x1F"


@pytest.mark.parametrize("action", ['schedule("x", 2)', "move_to([1, 2])"])
def test_an_expression_cut_by_a_comma_is_explained(action):
    text = f"states: [a]\ntransitions:\n  - {{from: a, on: go, do: {action}}}"
    assert "Inside {...}" in errors("c.yaml", text)


@pytest.mark.parametrize("key", ["after", "on", "when", "to", "do", "rate", "every", "cooldown"])
def test_a_key_of_a_row_with_no_value_is_refused(key):
    chart = {"states": ["a", "b"], "transitions": [{"from": "a", "on": "go", "to": "b", key: None}]}
    assert f"`{key}` of a transition has no value" in errors("c.json", chart)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("initial:\nstates: [a, b]", "initial"),
        ("initial: []\nstates: [a, b]", "initial"),
        ("states: {a: , b: {final: }}", "final"),
        ("states: {a: {enter: }}", "enter"),
        ("states: {a: {exit: ''}}", "exit"),
        ("states: [a, b]\ntransitions: [{from: a, on: [], to: b}]", "on"),
    ],
)
def test_so_is_any_other_but_a_section(text, key):
    assert f"`{key}` of " in errors("c.yaml", text)
    assert Run(load("c.yaml", "data:\npublic:\nstates: {a: }\ntransitions:")).state == "a"


@pytest.mark.parametrize(
    ("text", "owner"),
    [
        ("states: {dead: {final: true}, idle: }", "the chart"),
        ("states: {life: {states: {dead: {final: true}, idle: }}}", "'life'"),
        ("charts: {c: {states: {dead: {final: true}, idle: }}}\nstates: {a: {include: c}}", ""),
    ],
)
def test_a_chart_starts_in_a_final_state_only_if_asked(text, owner):
    message = errors("c.yaml", text)
    assert f"{owner} would start in 'dead', which is final" in message
    assert "`initial`" in message
    load(
        "c.yaml",
        text.replace("states: {dead", "initial: dead, states: {dead").join("{}").replace("\n", ","),
    )


def test_keys_that_happen_to_be_in_the_alphabets_order_are_read_as_any_others():
    text = "states: {closed: , open: }\ntransitions: [{after: 5, from: open, to: closed}]"
    assert Run(load("c.yaml", text)).state == "closed"


def test_the_nan_that_pandas_writes_for_a_blank_is_no_name():
    chart = {"states": ["a"], "transitions": [{"from": "a", "after": float("nan"), "to": "a"}]}
    assert "NaN is no amount" in errors("c.json", chart)


@pytest.mark.parametrize(("to", "total"), [("{b: 30%}", 30), ("{a: 70%, b: 40%}", 110)])
def test_percentages_must_add_up(to, total):
    text = f"states: [a, b]\ntransitions: [{{from: a, on: go, to: {to}}}]"
    assert f"adds up to {total}%" in errors("c.yaml", text)
