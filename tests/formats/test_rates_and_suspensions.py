"""`rate`, `every`, `suspend` and `id` in chart files and tables."""

import openpyxl
import pytest
from chart_files import Run, errors, load, outline, rehearsed

from fsm_actors import ChartError, load_chart, load_machine, save_machine
from fsm_actors.chart.chart import definition_of


def one_row(**keys):
    return {"states": ["a"], "transitions": [{"from": "a", "to": "a", **keys}]}


def first_row(chart):
    return definition_of(chart).rows[0]


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        *[("rate", text, 0.5) for text in (0.5, "0.5/s", "30/min", "30 per minute", "1/2s")],
        ("rate", "40 Hz", 40),
        ("rate", 0, 0),
        *[("every", text, 0.025) for text in (0.025, "25ms", "40 Hz", "40/s")],
        *[("every", text, (1, 2)) for text in ([1, 2], "1..2s")],
    ],
)
def test_ways_to_write_them(key, written, expected):
    assert getattr(first_row(load("c.json", one_row(**{key: written}))), key) == expected
    assert getattr(first_row(load("c.csv", f'From,{key},To\na,"{written}",a')), key) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"rate": "5s"}, "is a time. For once in that time on average write 1/5s"),
        ({"rate": "5%"}, "is a chance, not a rate"),
        ({"rate": "1..2"}, "is a range"),
        ({"rate": "3 fps"}, "unknown unit 'fps'"),
        ({"rate": "1/0s"}, "out of range"),
        ({"rate": "3/day"}, "'day'"),
        ({"rate": "2/h"}, "h may be the unit, or the chart's own h"),
        ({"every": 0}, "every"),
        ({"every": "0 Hz"}, "has no period"),
        ({"every": "1/40s"}, "is ambiguous"),
        ({"every": 1, "on": "go"}, "`every` alone says when the row fires"),
        ({"suspend": True, "to": "RESUME"}, "suspend needs a state to go to"),
    ],
)
def test_mistakes(keys, expected):
    assert expected in errors("c.json", one_row(**keys) | {"data": {"h": 1}})


def test_a_rate_or_a_period_may_be_an_expression():
    text = """
data: {heat: 0, sparks: 0, beats: 0}
states: [a]
transitions:
  - {from: a, rate: heat * 100, do: sparks += 1}
  - {from: a, every: 1 / (heat + 4), do: beats += 1}
  - {from: a, on: stoke, do: heat = 4}
"""
    run = Run(load("c.yaml", text))
    run.feed(1)
    assert (run.data.sparks, run.data.beats) == (0, 4)
    run.feed("stoke", 1)
    assert (run.data.sparks, run.data.beats) == (pytest.approx(400, abs=60), 4 + 1 + 6)


CASTER = """
states:
  cast: {enter: emit('enter'), suspend: emit('suspend'), resume: emit('resume'), exit: emit('exit')}
  done:
  stunned:
transitions:
  - {from: cast, after: 2, to: done}
  - {from: cast, on: stun, to: stunned, suspend: true}
  - {from: stunned, after: 1, to: RESUME}
"""
CASTER_TABLE = """From,On,After,To,Suspend
cast,,2,done,
cast,stun,,stunned,x
stunned,,1,RESUME,
"""


@pytest.mark.parametrize(("name", "text"), [("c.yaml", CASTER), ("c.csv", CASTER_TABLE)])
def test_a_stunned_cast_goes_on_where_it_was(name, text):
    run = Run(load(name, text))
    assert [run.feed(1.9, "stun", 1.09), run.feed(0.01)] == [["cast"], ["done"]]
    assert run.emitted == (["enter", "suspend", "resume", "exit"] if name == "c.yaml" else [])


def test_a_matrix_suspends_and_resumes():
    run = Run(load("c.csv", "State,stun,wake\ncast,stunned (suspend) / Ouch,\nstunned,,RESUME"))
    assert [run.feed("stun"), run.feed("wake"), run.played] == [["stunned"], ["cast"], ["Ouch"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "states: [a, RESUME]\ntransitions: [{from: a, on: go, to: RESUME}]"),
        ("c.csv", "From,On,To\na,go,RESUME"),
        ("c.csv", "From,On,To,Suspend\na,go,RESUME,\nRESUME,back,a,"),
        ("c.csv", "State,go\na,RESUME\nRESUME,a"),
        ("c.csv", "State,go,Rate,Id,Suspend,Every\na,RESUME,a,a,a,a\nRESUME,a,a,a,a,a"),
        ("c.csv", "Include: all states\nFrom,On,To,#rate,# id\na,go,RESUME,high,7\na,x,a,low,7"),
    ],
)
def test_the_same_words_may_be_states_events_titles_and_notes(name, text):
    assert Run(load(name, text)).feed("go") == ["RESUME"]


def test_check_says_when_a_table_took_resume_for_a_state():
    assert "RESUME was read as a state" in rehearsed("c.csv", "From,On,To\na,go,RESUME")[1]


@pytest.mark.parametrize(
    "text",
    [
        "From,Rate,Every,To\na,0.5,,b\nb,,0.25,a",
        "From,Rate (per min),Period (ms),To\na,30,,b\nb,,250,a",
        "From,rate/min,Interval [ms],To\na,30,,b\nb,,4 Hz,a",
        "From;Rate (1/s);Every;To\na;0,5;;b\nb;;0,25;a",
        "From;Rate;Every;To\na;0,5/s;;b\nb;;250 ms;a",
    ],
)
def test_a_columns_unit_and_decimal_commas(text):
    first, second = definition_of(load("c.csv", text)).rows
    assert (first.rate, second.every) == (0.5, 0.25)


def test_a_workbooks_rate_has_the_unit_that_its_format_shows():
    def saved(value, number_format):
        book = openpyxl.Workbook()
        book.active.append(["From", "Rate", "To"])
        book.active.append(["a", value, "a"])
        book.active["B2"].number_format = number_format
        book.save("c.xlsx")
        return load_chart("c.xlsx")

    assert first_row(saved(30, '0"/min"')).rate == 0.5
    assert first_row(saved(30, '0" Hz"')).rate == 30
    with pytest.raises(ChartError, match="is a chance, not a rate"):
        saved(0.05, "0%")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("From,Rate,To\na,high,a", "'high' is not a rate"),
        ("From,Rate (%),To\na,5,a", "unknown column 'Rate (%)'"),
        ("From,Rate/min,To\na,hp,a\nData:,hp = 1", "an expression gives events a second"),
        ("From,Rate,To,Weight\na,1,b,60%\na,,c,40%", "is ambiguous"),
        ("Id,From,On,To,Weight\n1,a,go,b,60%\n2,a,go,c,40%", "has the ids '1' and '2'"),
        ("Id,From,On,To\nx,a,go,b\nx,b,go,a", "the id 'x' is that of"),
    ],
)
def test_a_table_does_not_guess(text, expected):
    assert expected in errors("c.csv", text)


def test_a_weighted_choice_at_a_rate():
    rows = [{"from": "a", "rate": 2, "to": {"b": 60, "c": 40}, "id": "fate"}]
    table = load("c.csv", "From,Rate,To,Weight,Id\na,2,b,60,fate\na,2,c,40,")
    assert outline(table) == outline(load("c.json", {"states": [*"abc"], "transitions": rows}))
    assert first_row(table).id == "fate"


def test_an_id_keeps_a_once_only_row_off_when_a_row_is_added_above_it():
    header, loot = "From,On,To,Do,Cooldown,Id\n", "a,open,,emit('gold'),once,loot\n"
    run = Run(load("c.csv", header + loot))
    run.feed("open")
    save_machine(run, "saved")
    records = []
    edited = load("c.csv", header + "a,open,,emit('dust'),once,dust\n" + loot)
    restored = load_machine("saved", edited, observer=records.append)
    for _ in range(3):
        restored.send("open")
    assert run.emitted + [r.value for r in records if hasattr(r, "value")] == ["gold", "dust"]


def test_the_limit_on_postponed_events():
    def queue(limit):
        return {"max_postponed": limit, "states": {"busy": {"postpone": "job"}}}

    assert Run(load("c.json", queue("unlimited"))).feed(*["job"] * 1001) == ["busy"]
    with pytest.raises(ChartError, match="postpone"):
        Run(load("c.json", queue(2))).feed(*["job"] * 3)
    assert "Use a whole number above 0, or unlimited" in errors("c.json", queue(1.5))
