import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from chart_files import ROOT, SAMPLES, load, write
from click.testing import CliRunner

from fsm_actors import Chart, load_chart
from fsm_actors.cli import main
from fsm_actors.diagrams import pictures
from fsm_actors.diagrams.pictures import picture
from fsm_actors.formats.review import review


@pytest.fixture(autouse=True)
def keep_the_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def command(*arguments, typed=""):
    return CliRunner().invoke(main, list(map(str, arguments)), typed, catch_exceptions=False)


def play(file, *lines, seed=1):
    result = command("play", file, "--json", "--seed", seed, typed="\n".join([*lines, ""]))
    return [json.loads(line) for line in result.stdout.splitlines()], result


def test_the_samples_check_cleanly():
    result = command("check", "--strict", *SAMPLES.iterdir(), ROOT / "examples/boss.py:boss")
    assert (result.exit_code, result.output.count(": ok")) == (0, 7)
    assert "ring bell (action), likes player (condition)" in result.output


def test_a_table_may_compute_with_fields_that_only_its_program_declares():
    write("c.csv", "From,After,To,Weight\na,reload * 2,b,aim\nb,1,a,")
    result = command("check", "c.csv")
    assert result.exit_code == 0
    assert "warning: c.csv:2, cell B2: 'reload * 2' is not a time" in result.output
    assert "must provide reload (field), aim (field)" in result.output
    assert command("draw", "c.csv").exit_code == 0
    lines, _ = play("c.csv", "set aim=1", "wait 5")
    assert lines[-1]["states"] == ["a"]


@pytest.mark.parametrize("cell", ["NA", "3-may", "3-Mar", "a few", "reload\nData:,hp = 1"])
def test_other_text_in_a_column_of_times_fails_the_check(cell):
    result = command("check", write("c.csv", f"From,To,After\na,b,{cell}"))
    assert (result.exit_code, "is not a time" in result.output) == (1, True)


def test_a_missing_field_may_be_in_the_programs_data_class():
    write("c.csv", "From,To,Do\na,b,shots += 1\nData:,hp = 1\nPublic:,x")
    assert command("check", "c.csv").output.count("its chart: file.py:name") == 2


def test_errors_fail_the_check_and_warnings_only_when_strict():
    write("warns.csv", "From,On,To\na,go,b")
    write("bad.py", "x = 1\n1 / 0")
    result = command("check", "missing.yaml", "bad.py:x", "warns.csv")
    assert result.exit_code == 1
    assert [line.split(": ")[:2] for line in result.output.splitlines()] == [
        ["error", "missing.yaml"],
        ["error", "bad.py:2"],
        ["warning", "warns.csv:2, cell C2"],
        ["warns.csv", "ok, 2 states, 1 row, 1 warning"],
    ]
    assert [command("check", *strict, "warns.csv").exit_code for strict in ([], ["--strict"])] == [
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("first", "second", "shadowed"),
    [
        ("on: hit", "on: hit.hard, when: hp > 1", True),
        ("on: hit.hard", "on: hit", False),
        ("on: hit", "on: [hit, miss]", False),
        ("on: hit, when: hp > 1", "on: hit, when: hp > 1", True),
        ("on: hit, when: hp > 1", "on: hit", False),
        ("on: hit, when: random() > 0.5", "on: hit, when: random() > 0.5", False),
        ("on: hit, cooldown: 1", "on: hit", False),
        ("on: hit, after: 1", "on: hit", False),
        ("after: 1", "after: 2", True),
        ("after: 1..3", "after: 2", False),
        ("after: 1", "when: hp > 1", False),
        ("immediate: true", "after: 2", True),
        ("immediate: true", "rate: 2", True),
        ("rate: 1", "rate: 1", False),
        ("rate: 100", "after: 2", False),
        ("after: 1", "rate: 0.1", False),
        ("after: 1", "every: 2", True),
        ("after: 3", "every: 2..4", False),
        ("every: 1", "after: 2", True),
        ("every: 1", "every: 2", True),
        ("every: 1", "when: hp > 1", False),
        ("every: 1, when: hp > 1", "every: 2, when: hp > 1", False),
    ],
)
def test_shadowed_rows(first, second, shadowed):
    rows = f"- {{from: a, to: z, {first}}}\n- {{from: a, to: z, {second}}}"
    warnings = review(load("c.yaml", f"states: {{a: , z: {{final: true}}}}\ntransitions:\n{rows}"))
    assert [w.startswith("c.yaml:4: this row") and "c.yaml:3" in w for w in warnings] == [
        True
    ] * shadowed


def test_unreachable_states_and_dead_ends():
    warnings = review(
        load(
            "c.yaml",
            """
states:
  start:
  both: {parallel: true, states: {l: {states: [skipped, l2]}, r: {states: [r1]}}}
  trap:
  island: {states: [inside]}
  unlucky:
transitions:
  - {from: start, on: go, to: {l2: 1, unlucky: 0}}
  - {from: r1, on: go, to: trap}
  - {from: trap, on: go, to: trap}
""",
        )
    )
    assert [warning.split(": ")[1] for warning in warnings] == [
        "the state 'skipped' is unreachable",
        "the state 'trap' is a dead end",
        "the state 'island' is unreachable",
        "the state 'unlucky' is unreachable",
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["a, every: 1, to: b, suspend: true", "b, rate: 1, to: RESUME"], []),
        (["a, after: 1, to: b, suspend: true", "a, after: 2, to: a", "'*', on: x, to: RESUME"], []),
        (["a, on: x, to: b, suspend: true", "b, on: x, to: a"], ["is never resumed"]),
        (["a, on: x, to: b", "b, on: x, to: RESUME"], ["'b' is a dead end", "nothing to resume"]),
        (["a, rate: 0, to: b"], ["'a' is a dead end", "'b' is unreachable"]),
    ],
)
def test_check_follows_rates_and_suspensions(rows, expected):
    listed = "".join(f"\n- {{from: {row}}}" for row in rows)
    warnings = review(load("c.yaml", f"states: [a, b]\ntransitions:{listed}"))
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


INCLUDING = """
charts:
  combat:
    states: {chase: , lost: {final: true}}
    transitions:
      - {from: "*", on: gone, to: lost}
      - {from: "*", on: gone, to: chase}
      - {from: "*", on: hit, do: emit(1)}
      - {from: "*", on: hit, do: emit(2)}
states: {one: {include: combat, exits: {lost: two}}, two: {include: combat}, stunned: }
transitions:
  - {from: one, rate: 1/min, to: stunned, suspend: true}
  - {from: one, on: stun, to: stunned, suspend: true}
  - {from: stunned, every: 1..2s, to: RESUME}
"""


def test_check_says_a_fault_of_an_included_chart_once_and_finds_a_missing_exit():
    assert [warning.split(": ")[:2] for warning in review(load("c.yaml", INCLUDING))] == [
        ["c.yaml:4", "the state 'two.lost' is a dead end"],
        ["c.yaml:7", "this row from any state (gone) is shadowed"],
    ]


def test_play_shows_what_is_suspended():
    output = command("play", write("c.yaml", INCLUDING), "--seed", 1, typed="stun\nwait 2\n").output
    assert "[stunned; suspended: one.chase]\n  stunned -> one.chase\n[one.chase]" in output


def test_a_diagram_frames_an_included_chart_and_marks_interruptions():
    chart = load("c.yaml", INCLUDING)
    text = picture(chart, "mermaid").decode()
    frame = text[text.index('state "one (includes combat)" as s1 {') : text.index("}")]
    assert 'state "chase" as s2' in frame
    assert 'state "any state" as any1' in frame
    assert "any1 --> s3 : gone" in frame
    for arrow in (
        "s1 --> s7 : rate 0.0166667/s<br>(suspend)",
        "s7 --> resume : every 1..2s<br>(resume)",
    ):
        assert arrow in text
    assert picture(chart, "dot").decode().count("style=dashed") == 3


def test_play_prints_a_line_for_every_line_even_after_the_end():
    lines, result = play(
        SAMPLES / "wolf.csv",
        "Attack",
        "",
        "Damage amount=3",
        "Damage",
        "wait 20ms",
        "Attack",
        "wait 1",
    )
    assert [line["states"] for line in lines] == [["Rest"], *[["Bite"]] * 4, *[["Dead"]] * 3]
    assert [line["data"]["hp"] for line in lines] == [4, 4, 4, 1, 0, 0, 0, 0]
    assert lines[1] == {"states": ["Bite"], "played": ["Bite"], "data": {"hp": 4, "bites": 1}}
    assert result.exit_code == 0


def test_the_seed_decides_the_choices():
    played = [play(SAMPLES / "wolf.csv", "wait 60", seed=seed)[0] for seed in (1, 1, 2)]
    assert played[0] == played[1] != played[2]


def test_waits_are_exact_however_long():
    write("c.csv", "From,After,To\na,0.505,b\nb,100h,c")
    lines, _ = play("c.csv", "wait 0.5", "wait 0.005", "wait 359999.9", "wait 0.1")
    assert [line["states"] for line in lines] == [["a"], ["a"], ["b"], ["b"], ["c"]]


def test_unbound_actions_are_shown_and_conditions_are_false_until_set():
    typed = ["sun rises", "greet", "set likes player", "greet", "set gold = 100"]
    lines, result = play(SAMPLES / "merchant.json", *typed)
    assert [line["states"][0] for line in lines[2:]] == [
        "Waiting",
        "Waiting",
        "Haggling",
        "Retired",
    ]
    assert "ring bell" in result.stderr
    told = command("play", SAMPLES / "merchant.json", typed="sun rises\ngreat\n").output
    assert "Shop closed -> Waiting\n  action (not run): ring bell" in told
    assert "Did you mean 'greet'?" in told


def test_a_field_that_is_not_declared_waits_to_be_set():
    write("c.csv", "From,On,When,To,Do\na,hit,,,hp -= event.n\na,,hp <= 0,b,")
    lines, _ = play("c.csv", "hit n=1", "wait 1", "set hp=2", "hit n=2", "wait 1")
    assert [(*line["states"], line["data"]) for line in lines[2:]] == [
        ("a", {}),
        ("a", {"hp": 2}),
        ("a", {"hp": 0}),
        ("b", {"hp": 0}),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "wait",
        "wait -1",
        "wait nan",
        "set hq=1",
        "Damage 2",
        "Damage amount=",
        "Damage amount=x",
        "Damage amuont=2",
    ],
)
def test_a_mistyped_line_changes_nothing_and_play_goes_on(line):
    lines, result = play(SAMPLES / "wolf.csv", line, "Attack")
    assert (lines[1], lines[2]["states"]) == (lines[0], ["Bite"])
    assert (result.exit_code, result.stderr[:6]) == (1, "error:")


def test_python_charts_take_their_own_events():
    lines, _ = play(ROOT / "examples/sentry.py:sentry", "F", "S")
    assert lines[2] == {"states": ["FIRE"], "played": [], "data": {"hp": 4}}
    lines, _ = play(ROOT / "examples/fighter.py", "Damage", "Attack")
    assert lines[2]["played"] == ["Damage_Attack"]


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("mmd", b"stateDiagram"),
        ("md", b"```mermaid"),
        ("dot", b"digraph"),
        ("SVG", b"<?xml"),
        ("png", b"\x89PNG"),
    ],
)
def test_draw_writes_each_format(suffix, start):
    assert command("draw", SAMPLES / "boss.yaml", "-o", f"out.{suffix}").exit_code == 0
    assert Path(f"out.{suffix}").read_bytes().startswith(start)


def test_a_failed_drawing_overwrites_nothing():
    write("out.svg", "old")
    assert command("draw", write("bad.csv", "From,To"), "-o", "out.svg").exit_code == 1
    assert (
        command("draw", write("c.csv", "From,To\na,b"), "-o", "c.csv", "--format", "dot").exit_code
        == 2
    )
    assert (Path("out.svg").read_text(), Path("c.csv").read_text()) == ("old", "From,To\na,b")


def texts_in(svg):
    return {
        "".join(t.itertext()).strip() for t in ElementTree.fromstring(svg).findall(".//{*}text")
    }


def test_arrows_carry_weights_timers_and_conditions():
    wanted = {"after 2..4s", "60%", "[hp <= 0]", "/ bites += 1", "plays Howl"}
    assert wanted <= texts_in(picture(load_chart(SAMPLES / "wolf.csv"), "svg"))
    assert "at once [hp <= 0]" in command("draw", ROOT / "examples/sentry.py").output


ODD_NAMES = [
    'a"b',
    "<b>x</b>",
    "a\\Nb\\",
    "&amp;",
    "x --> y",
    "[*]",
    "%%{init}%%",
    "a;b:c",
    "}",
    "待機",
    "node",
    "`x`",
    "direction LR",
]


def test_names_stay_text():
    chart = Chart("<c>")
    for name in ODD_NAMES:
        chart.add_state(name)
        chart.add_transition(name, on=f"on {name}", to=ODD_NAMES[0])
    assert texts_in(picture(chart, "svg")) == {"<c>", *ODD_NAMES, *(f"on {n}" for n in ODD_NAMES)}
    mermaid = picture(chart, "mermaid").decode()
    assert mermaid.count("-->") == len(ODD_NAMES) + 1
    assert not [
        name for name in ODD_NAMES if name in mermaid.replace("[*] -->", "") and not name.isalpha()
    ]


def test_a_notebook_draws_a_chart_without_freezing_it(monkeypatch):
    chart = Chart("c")
    assert "it has no states" in chart._repr_mimebundle_()["text/plain"]
    chart.add_state("a")
    assert texts_in(chart._repr_mimebundle_()["image/svg+xml"]) == {"c", "a"}
    chart.add_state("b")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert 'state "b"' in chart._repr_mimebundle_()["text/markdown"]
    assert "[draw]" in command("draw", SAMPLES / "wolf.csv", "-o", "c.png").output


def test_a_crash_of_graphviz_is_survived(monkeypatch):
    chart = load("c.csv", "From,To\na,b")
    crash = "import os, sys\nif sys.argv[2] == 'false': os._exit(3)\n"
    monkeypatch.setattr(pictures, "_LAY_OUT", crash + pictures._LAY_OUT)
    assert texts_in(picture(chart, "svg")) == {"c", "a", "b"}
    monkeypatch.setattr(pictures, "_LAY_OUT", "raise SystemExit('no luck')")
    assert "could not be laid out: no luck" in command("draw", "c.csv", "-o", "c.svg").output


def test_a_chart_that_needs_a_world_is_played_in_an_empty_one():
    lines, result = play(ROOT / "examples/boss.py:boss", "wait 5", "Damage amount=300")
    assert (lines[1]["states"][1], lines[2]["states"]) == ("guarded", ["dead"])
    assert "spawn minion as actor 2" in result.stderr
    assert result.exit_code == 0


def test_a_played_chart_counts_nobody_and_shows_its_links():
    source = """
from fsm_actors import Chart
chart = Chart("loner")
chart.add_state("well")
chart.add_state("ill")
chart.add_transition("well", rate=lambda me: me.count("ill") + len(me.linked()), to="ill")
chart.add_transition("well", on="meet", do=lambda me, _: (me.link("ann"), me.unlink("bob")))
"""
    lines, result = play(write("loner.py", source), "wait 100", "meet")
    assert (lines[-1]["states"], result.exit_code) == (["well"], 0)
    assert "link to ann\naction (not run): unlink from bob" in result.stderr


def test_the_schema_is_printed():
    assert json.loads(command("schema").output)["required"] == ["states"]


def test_play_refuses_piped_text_that_is_not_utf_8():
    file = write("c.csv", "From,On,To\na,café,b\nb,café,a\n")
    result = command("play", file, "--json", typed="café\n".encode() + "café\n".encode("cp1252"))
    assert [json.loads(line)["states"] for line in result.stdout.splitlines()] == [["a"], ["b"]]
    assert (result.exit_code, "line 2 of the input is not UTF-8" in result.stderr) == (1, True)
