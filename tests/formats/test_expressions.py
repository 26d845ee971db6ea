import random
import re

import attrs
import pytest
from chart_files import Run, errors, load

from fsm_actors import ChartError, Damage, Signal, open_world
from fsm_actors.simulation import Simulation

DATA = {"hp": 5, "name": "bo", "bag": [1, 2], "at": {"x": 3}, "сила": 2}


def document(**row):
    return {"data": DATA, "states": ["a", "b"], "transitions": [{"from": "a", "on": "*", **row}]}


def test_a_worlds_params_can_be_read_unless_the_data_has_that_field():
    def hp_after_a_hit(**more):
        chart = load("c.json", document(do="hp -= params.bite") | more)
        simulation = Simulation(lambda world, bite=2: world.spawn(chart, name="it"))
        simulation.send("it", "hit")
        return simulation.world["it"].data.hp

    assert hp_after_a_hit() == 3
    assert hp_after_a_hit(data={"hp": 5, "params": {"bite": 1}}) == 4


def after(action, event="go"):
    run = Run(load("c.json", document(do=action)))
    run.send(event)
    return run


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("hp - event.amount * 2", 1),
        ("0 < hp <= 5 != 4", True),
        ("name + '!' if hp > 1 else null", "bo!"),
        ("bag[-1] + at.x + at['x'] + len(bag) + сила", 12),
        ("max(0, min(hp, 3)) + abs(-1) + round(2.6)", 7),
        ("name in ('al', 'bo') and 3 not in bag", True),
        ("!hp === false && (false || In('a')) && !in_state('b')", True),
        ("hp \u2265 5 and name == \u201cbo\u201d and \u22121 < 0", True),
        ("'a && !b # c'", "a && !b # c"),
        ("[state, previous, time_in_state, finished]", ["a", None, 0, False]),
    ],
)
def test_values(text, value):
    assert after(f"emit({text})", Damage(2)).emitted == [value]


def test_arithmetic_and_logic_agree_with_python():
    draw = random.Random(1)

    def expression(depth):
        if not depth:
            return draw.choice(["hp", "0", "1", "2.5", "-3"])
        sign = draw.choice(["+", "-", "*", "<", "==", ">=", "and", "or", "and not", "if hp else"])
        right = expression(draw.randrange(depth))
        return f"({expression(depth - 1)} {sign} {right})"

    texts = [expression(4) for _ in range(500)]
    assert after([f"emit({text})" for text in texts]).emitted == [eval(t, {"hp": 5}) for t in texts]


def test_statements_run_in_order_and_share_no_container():
    run = after("hp -= 1; hp *= 3\nat.x += hp; name = bag; bag[0] = 7; play('Wave'); stop")
    assert attrs.astuple(run.data)[:4] == (12, [1, 2], [7, 2], {"x": 15})
    assert (run.played, run.alive) == (["Wave"], False)


async def test_actions_raise_schedule_and_mail_events():
    chart = load(
        "c.yaml",
        """
data: {hp: 5}
states: {a: {enter: "schedule('late', 0.1, n=2); schedule('never', 0.1, key='k'); cancel('k')"}}
transitions:
  - {from: a, on: late, do: "raise_event('now', n=event.n + 1)"}
  - {from: a, on: now, do: "send('self', 'Damage', amount=event.n)"}
  - {from: a, on: never, do: hp = 100}
  - {from: a, on: Hit, do: hp -= event.amount}
""",
        bind={"Hit": Damage},
    )
    async with open_world(paused=True) as world:
        ref = world.spawn(chart, name="self")
        await world.step(10)
        assert ref.data.hp == 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("__import__('os')", "private"),
        ("event.__class__", "private"),
        ("event.\uff3f\uff3fclass\uff3f\uff3f", "private|cannot read"),
        ("name.upper()", "not allowed"),
        ("f'{hp.real}'", "not allowed"),
        ("[n for n in bag]", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("(hp := 1)", "not allowed"),
        ("max(*bag)", "not allowed"),
        ("1 << 99", "not allowed"),
        ("open('c.json')", "'open' is not bound"),
        ("import os", "not one expression"),
        ("hp = 0", "To compare, write =="),
        ("hp <= 0,5", "decimals as 0.5"),
        ("hpp <= 0", "Did you mean 'hp'"),
        ("in_state('c')", "unknown state 'c'"),
        ("stop()", "belongs in an action"),
        ("abs(1, 2)", "arguments"),
        ("dt > 0", "update"),
        ("hp > 0 AND hp < 9", "in lower case"),
        ("not target lost", "join its words: 'target_lost'"),
        ("name == 'a b' and", "Write a name, or an expression"),
        ("me.data.hp <= 0", "write hp for me.data.hp"),
        ("-" * 60 + "1", "nested over 50"),
        ("(" * 900 + "1" + ")" * 900, "cannot read"),
        ("1+" * 1001 + "1", "limit of 2,000"),
    ],
    ids=lambda text: text[:20],
)
def test_conditions_that_are_refused(text, reason):
    assert re.search(reason, errors("c.json", document(when=text)))


@pytest.mark.parametrize(
    "text", ["hq -= 1", "event.amount = 1", "hp < 1", "del hp", "at._x = 1", "while 1: pass"]
)
def test_actions_that_are_refused(text):
    assert repr(text) in errors("c.json", document(do=text))


@pytest.mark.parametrize("text", ["self.hp -= 1", "me.data.hp = 0", "emit(me.state)"])
def test_me_is_not_taken_for_a_field_of_undeclared_data(text):
    assert "A field stands alone" in errors("c.csv", f"From,To,Do\na,b,{text}")


def test_a_row_without_an_event_cannot_use_one():
    assert "Add `on`" in errors("c.json", document(on=None, when="event.amount", to="b"))


@pytest.mark.parametrize(
    "text",
    [
        "hp = 9 ** 9 ** 9",
        "name *= 99",
        "name = '%9d' % 1",
        "hp *= hp;" * 20,
        "bag += bag;" * 20,
        "bag = [bag, bag];" * 20,
        "hp = round(1, -999)",
    ],
)
def test_values_cannot_grow_without_bound(text):
    with pytest.raises((OverflowError, TypeError)) as caught:
        after(text)
    assert caught.value.__notes__[0].startswith("In the action")


def test_public_attributes_do_not_lead_into_the_interpreter():
    with pytest.raises(ChartError, match="no field 'gi_frame'"):
        after("emit(event.task.gi_frame)", Signal("go", {"task": (n for n in ())}))
