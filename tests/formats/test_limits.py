"""Files that are too much, or are damaged, get a `ChartError` and nothing worse."""

import io
import json
import random
import re
import zipfile

import pytest
from chart_files import SAMPLES, SCHEMA, errors, load, write
from test_tables import CLEAN, workbook

from fsm_actors import ChartError
from fsm_actors.diagrams.pictures import picture
from fsm_actors.formats.expressions.names import Names, Rehearsal
from fsm_actors.formats.files import read_chart
from fsm_actors.formats.problems import Problems
from fsm_actors.formats.readers import documents, xstate
from fsm_actors.formats.review import review


def archive(content):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("xl/workbook.xml", content)
    return saved.getvalue()


def nested(depth):
    return "".join(f'{{"states": {{"s{n}": ' for n in range(depth)) + "{}" + "}}" * depth


def huge_merge(sheet):
    sheet.merged_cells.add("A2:XFD1048576")


MANY = [f"s{n}" for n in range(400)]
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
TOO_MUCH = {
    "large.csv": (lambda: b"a" * (4 * 2**20 + 1), "bytes in a file"),
    "cells.csv": (lambda: "," * 600_000, "250,000 cells"),
    "states.csv": (
        lambda: "From,To\n" + "".join(f"s{n},s0\n" for n in range(10_001)),
        "10,000 states",
    ),
    "problems.csv": (lambda: "From,To\n" + ",b,c\n" * 500, "stopped after 100 problems"),
    "laughs.yaml": (lambda: LAUGHS, "250,000 values"),
    "circle.yaml": (lambda: "states: &a {x: *a}", "no finished value"),
    "deep.yaml": (lambda: "- " * 100_000, "levels of nesting"),
    "deep.json": (lambda: "[" * 100_000, "levels of nesting"),
    "deep.toml": (lambda: "a = " + "[" * 100_000, "levels of nesting"),
    "dotted.toml": (lambda: "a." * 100_000 + "a = 1", "levels of nesting"),
    "deep.scxml": (lambda: "<scxml>" + "<state>" * 100_000, "levels of nesting"),
    "states.json": (lambda: nested(101), "nested over 100 deep"),
    "rows.json": (
        lambda: {"states": MANY, "transitions": [{"from": MANY, "on": MANY}]},
        "25,000 rows",
    ),
    "code.csv": (
        lambda: "From,To,When\n" + "".join(f"a,b,x == '{n:1900}'\n" for n in range(300)),
        "characters of expressions",
    ),
    "entity.scxml": (
        lambda: '<!DOCTYPE s [<!ENTITY e SYSTEM "c.txt">]><scxml>&e;</scxml>',
        "DOCTYPE",
    ),
    "packed.xlsx": (lambda: archive(b" " * (16 * 2**20 + 1)), "bytes unpacked"),
    "entity.xlsx": (lambda: archive(b'<!DOCTYPE a [<!ENTITY e "e">]>'), "entities"),
    "merged.xlsx": (lambda: workbook(CLEAN, change=huge_merge), "250,000 cells"),
    "text.xlsx": (lambda: CLEAN, "not a readable workbook"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_is_refused(name):
    content, reason = TOO_MUCH[name]
    assert reason in errors(name, content())


def test_the_deepest_legal_chart_loads_and_draws():
    assert b"s100" in picture(load("c.json", nested(100)), "dot")


SEED, ROUNDS = 1, 250
PIECES = [
    *"{}[]<>\"',;:=*&!#|./\\-%\n\t ",
    "null",
    "1e999",
    "-1",
    "\0",
    "é",
    "[]",
    "{}",
    '""',
    "PREVIOUS",
]
ODD_VALUES = [
    None,
    True,
    -1,
    1e308,
    "",
    "*",
    "#",
    ".",
    "a b",
    "{{x}}",
    [],
    {},
    [[]],
    [{}],
    [None],
    {"type": []},
]


def reads_or_refuses(name, content):
    """Whether it was read. Any exception but a `ChartError` that names the file fails the test."""
    try:
        chart, _ = read_chart(write(name, content), Names({}, Rehearsal()))
    except ChartError as error:
        lines = str(error).split("\n")
    else:
        review(chart)
        picture(chart, "dot")
        return True
    assert all(line.startswith(name) for line in lines), lines
    return False


def damaged(text, draw):
    tokens = re.findall(r"\w+|.", text, re.DOTALL)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(tokens))
        tokens[at : at + draw.randint(0, 2)] = [draw.choice(draw.choice([PIECES, tokens]))]
    return "".join(tokens)


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_damaged_text(path):
    draw, text = random.Random(SEED), path.read_text("utf-8")
    assert {reads_or_refuses(path.name, damaged(text, draw)) for _ in range(ROUNDS)} == {
        True,
        False,
    }


def test_damaged_workbooks():
    draw, outcomes = random.Random(SEED), set()
    with zipfile.ZipFile(io.BytesIO(workbook(CLEAN))) as source:
        parts = {name: source.read(name).decode() for name in source.namelist()}
    for _ in range(ROUNDS // 4):
        victim = draw.choice(sorted(parts))
        with zipfile.ZipFile(saved := io.BytesIO(), "w") as zipped:
            for name, text in parts.items():
                zipped.writestr(name, damaged(text, draw) if name == victim else text)
        outcomes.add(reads_or_refuses("c.xlsx", saved.getvalue()))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["boss.yaml", "chest.toml", "merchant.json"])
def test_values_of_the_wrong_kind(name):
    reader = getattr(documents, f"read_{name.partition('.')[2]}")
    sample = reader((SAMPLES / name).read_text("utf-8"), Problems(name))
    draw, outcomes = random.Random(SEED), set()

    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from slots(value[key])

    parts = SCHEMA["definitions"]
    words = [*xstate._STATE_KEYS, *parts["state"]["properties"], *parts["transition"]["properties"]]
    for _ in range(ROUNDS):
        document = sample.plain()
        (owner, key), (donor, other) = draw.sample(list(slots(document)), 2)
        if isinstance(owner, dict) and draw.random() < 0.4:
            key = draw.choice(words)
        owner[key] = json.loads(json.dumps(draw.choice([*ODD_VALUES, *[donor[other]] * 8])))
        outcomes.add(reads_or_refuses("c.json", document))
    assert outcomes == {True, False}
