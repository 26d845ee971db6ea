"""Chart files that include other charts, and spawn them."""

import enum
import json
import pickle

import attrs
import cloudpickle
import jsonschema
import pytest
from chart_files import ROOT, Run, errors, load, outline, rehearsed

from fsm_actors import ANY, PREVIOUS, Chart, Damage, load_machine, save_machine
from fsm_actors.formats.review import review
from fsm_actors.simulation import Simulation

COMBAT = {
    "states": {"chase": None, "swing": None, "lost": {"final": True}, "won": {"final": True}},
    "transitions": [
        {"from": "chase", "on": "reach", "to": "swing"},
        {"from": "swing", "after": 2, "to": "won", "id": "blow"},
        {"from": "*", "on": "gone", "to": "lost"},
    ],
}
ORC = {
    "chart": "orc",
    "states": {
        "patrol": None,
        "fight": {"include": "combat", "exits": {"lost": "patrol", "won": "PREVIOUS"}},
    },
    "transitions": [{"from": "patrol", "on": "see", "to": "fight"}],
}


@attrs.define
class Fighter:
    hp: float = 10
    scars: list = attrs.Factory(list)

    def hurt(self, amount):
        self.hp -= amount
        self.scars.append(amount)


def python_combat(data_class=None):
    combat = Chart("combat", data_class)
    for key in ("chase", "swing", "lost", "won"):
        combat.add_state(key, final=key in ("lost", "won"))
    combat.add_transition("chase", on="reach", to="swing")
    combat.add_transition("swing", after=2, to="won", id="blow")
    combat.add_transition(ANY, on="gone", to="lost")
    if data_class:
        combat.add_transition(ANY, on=Damage, do=lambda me, hit: me.data.hurt(hit.amount))
    return combat


def test_a_chart_from_the_file_or_a_bound_one_is_included_as_python_includes_it():
    orc = Chart("orc")
    orc.add_state("patrol")
    orc.include(python_combat(), "fight", exits={"lost": "patrol", "won": PREVIOUS})
    orc.add_transition("patrol", on="see", to="fight")
    whole = ORC | {"charts": {"combat": COMBAT}}
    schema = (ROOT / "fsm_actors/formats/chart.schema.json").read_bytes()
    jsonschema.validate(whole, json.loads(schema))
    for chart in (
        load("c.json", whole),
        load("c.json", ORC, bind={"combat": python_combat()}),
        load("c.json", ORC, bind={"combat": load("combat.json", COMBAT)}),
    ):
        assert outline(chart) == outline(orc)
        run = Run(pickle.loads(cloudpickle.dumps(chart)))
        assert run.feed("see", "reach", 1.99) == ["fight.swing"]
        assert [run.feed(0.01), run.feed("see", "gone")] == [["patrol"], ["patrol"]]


def test_an_included_chart_names_its_own_states_and_shares_the_data():
    text = """
data: {hp: 3}
charts:
  blink:
    data: {blinks: 0, hp: 99}
    public: blinks
    max_postponed: 5000
    states: {open: , shut: {enter: "blinks += 1; emit([state, in_state('shut'), in_state('all')])"}}
    transitions: [{from: open, on: wink, to: shut}]
  face:
    states: {eyes: {parallel: true, states: {left: {include: blink}, right: {include: blink}}}}
states: {all: {states: {head: {include: face}}}}
"""
    run = Run(load("c.yaml", text))
    assert run.feed("wink") == ["head.left.shut", "head.right.shut"]
    assert (run.data.hp, run.data.blinks) == (3, 2)
    assert run.emitted == [["shut", True, True]] * 2


@pytest.mark.parametrize("own_class", [None, Fighter])
def test_a_bound_charts_hooks_get_the_data_that_they_were_written_for(own_class):
    def chart():
        bind = {"combat": python_combat(Fighter)}
        return load("c.json", ORC | {"data": {"hp": 7}}, own_class, bind=bind)

    run = Run(chart())
    run.feed("see", Damage(2))
    save_machine(run, "saved")
    restored = load_machine("saved", chart())
    restored.send(Damage(1))
    assert (restored.data.hp, restored.data.scars, Run(chart()).data.scars) == (4, [2, 1], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("states: {a: {include: x}}", ":1: there is no chart 'x'. Choose from 'combat'."),
        ("states: {a: {include: LOW}}", "'LOW' is bound to 3. Bind it to a Chart."),
        ("states: {a: {include: combat, final: true}}", "has no `final` of its own"),
        ("states: {a: {exits: {b: a}}}", "`exits` leads out of an included chart"),
        ("states: {a: {include: combat, exits: {lots: a}}}", "Did you mean 'lost'?"),
        ("states: {a: {include: combat, exits: {lost: b}}}", "unknown state 'b'"),
        ("states: {a: {include: combat, exits: {lost: }}}", "c.yaml:1: "),
        ("states: {a: {include: combat, exits: [lost]}}", "c.yaml:1: "),
        ("states: {a.chase: , a: {include: combat}}", "'a.chase' is already at c.yaml:1"),
        ("charts: {x: }\nstates: {a: {include: x}}", "there are no states"),
        ("charts: [x]\nstates: [a]", "c.yaml:1: "),
        (
            "charts: {x: {states: [a], transitions: [{from: a, to: b}]}}\n"
            "states: {b: {include: x}, c: {include: x}}",
            "c.yaml:1: unknown state 'b'",
        ),
        (
            "charts: {x: {data: {n: 1}, states: [a]}, y: {data: {n: 2}, states: [a]}}\n"
            "states: {b: {include: x}, c: {include: y}}",
            "n starts as 2 in chart 'y', but as 1 in 'x'",
        ),
        (
            "charts:\n x: {states: {a: {include: y}}}\n y: {states: {a: {include: x}}}\n"
            "states: {a: {include: x}}",
            "c.yaml:3: 'x' includes 'y' includes 'x', without end",
        ),
    ],
)
def test_mistakes_are_said_once(text, expected):
    message = errors("c.yaml", text, bind={"combat": python_combat(), "LOW": 3})
    assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("levels", "width", "expected"), [(9, 9, "10,000 states"), (2000, 1, "10 includes")]
)
def test_includes_that_multiply_are_refused_before_any_is_copied(
    levels, width, expected, monkeypatch
):
    monkeypatch.delattr("fsm_actors.formats.draft.include")
    charts = {
        f"c{n}": {"states": {f"s{i}": {"include": f"c{n + 1}"} for i in range(width)}}
        for n in range(levels)
    }
    charts[f"c{levels}"] = {"states": ["a"]}
    document = {"charts": charts, "states": {"a": {"include": "c0"}}}
    assert f"over the limit of {expected}" in errors("c.json", document)


def test_the_commands_stand_in_for_a_chart_that_only_the_program_has():
    rows = [{"from": "patrol", "when": "hp < 3", "to": "fight.swing"}]
    chart, warnings, unbound = rehearsed("c.json", ORC | {"transitions": rows})
    assert (warnings, review(chart), unbound) == ("", [], {"combat": "chart", "hp": "field"})
    run = Run(rehearsed("c.json", ORC)[0])
    assert [run.feed("see"), run.feed("fight.lost")] == [["fight.unbound"], ["patrol"]]


def test_check_tells_of_a_chart_that_nothing_includes():
    _, warnings, _ = rehearsed("c.yaml", "states: [a]\ncharts: {x: {states: [b]}}")
    assert "c.yaml:2: no state includes the chart 'x'" in warnings


@pytest.mark.parametrize("row", ["Include:,fight = combat", "fight = combat,,,Include:"])
def test_a_table_includes_a_bound_chart(row):
    text = f"From,On,To,Immediate\npatrol,see,fight\nfight.lost,,patrol,x\n{row}"
    run = Run(load("c.csv", text, bind={"combat": python_combat(Fighter)}))
    assert (run.feed("see", Damage(1)), run.data.hp) == (["fight.chase"], 9)
    assert run.feed("gone") == ["patrol"]
    assert "there is no chart 'combat'" in errors("c.csv", text)


Mood = enum.Enum("Mood", "AWAKE ASLEEP")


def make_pup():
    pup = Chart("pup", Fighter)
    for mood in Mood:
        pup.add_state(mood)
    return pup


def den(action):
    return {"states": {"a": {"enter": action}}}


def test_a_file_spawns_a_bound_chart_in_a_state():
    action = "spawn(pup); spawn(pup, state='ASLEEP', tags='litter', hp=1 + 1)"
    chart = load("c.json", den(action), bind={"pup": make_pup()})

    def setup(world):
        world.spawn(chart)

    with Simulation(setup) as simulation:
        simulation.step(2)
        pups = [ref for ref in simulation.world.actors() if ref.state != "a"]
        assert {(ref.state, ref.data.hp) for ref in pups} == {(Mood.AWAKE, 10), (Mood.ASLEEP, 2)}
        assert [ref.data.hp for ref in simulation.world.actors("litter")] == [2]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("spawn(pop)", "the chart 'pop' is not bound. Did you mean 'pup'?"),
        ("spawn('pup')", "does not name one chart"),
        ("spawn(pup, state='ASLEP')", "has no state 'ASLEP'"),
        ("spawn(pup, hq=1)", "has no field 'hq'"),
    ],
)
def test_a_wrong_spawn_is_found_on_loading(action, expected):
    assert expected in errors("c.json", den(action), bind={"pup": make_pup()})


def test_a_programs_own_spawn_stays_its_own():
    document = den("spawn('rat', 2)")
    bind = {"spawn": lambda me, kind, count: me.emit(kind * count)}
    assert Run(load("c.json", document, bind=bind)).emitted == ["ratrat"]
    assert rehearsed("c.json", document)[2] == {"spawn": "action"}


def test_including_a_file_by_its_name_is_pointed_out():
    _, warnings, _ = rehearsed("c.yaml", "states: {search: {include: search.yaml}}")
    assert "a file reads no other file" in warnings
