"""A file that is given to the wrong reader is named for what it is."""

import contextlib
import io
import json
import pickle
import sqlite3

import openpyxl
import pytest
from chart_files import ROOT, SAMPLES, errors, write
from click.testing import CliRunner

from fsm_actors import SaveError
from fsm_actors.cli import main
from fsm_actors.maps import load_map
from fsm_actors.simulation import Simulation, replay

MARKET = ROOT / "tests" / "fixtures" / "market.py"
SAVE = MARKET.with_name("market-v1.json").read_bytes()


def store():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table rooms as select ? as snapshot", [SAVE[:200]])
        return database.serialize()


def workbook():
    openpyxl.Workbook().save(saved := io.BytesIO())
    return saved.getvalue()


FILES = {
    "rooms.db": (store(), "an SQLite database. If it is a store"),
    "cave.ldtk": (json.dumps({"__header__": {"app": "LDtk"}, "levels": []}), "an LDtk level"),
    "cave.json": (json.dumps({"identifier": "Cave", "layerInstances": []}), "an LDtk level"),
    "ogmo.json": (json.dumps({"ogmoVersion": "3.4.0", "layers": []}), "an Ogmo level"),
    "cave.lua": ('return {\n  version = "1.5",\n  tiledversion = "1.8.2"\n}', "a map that Tiled"),
    "arena.map": ("type octile\nheight 1\nwidth 1\nmap\n.\n", "a Moving AI map"),
    "door.mmd": ("---\ntitle: Door\n---\nstateDiagram-v2\n  [*] --> shut\n", "a Mermaid diagram"),
    "door.txt": ("%% A door\r\nflowchart LR\r\n  shut --> open\r\n", "a Mermaid diagram"),
    "door.md": ("# Door\n\n```mermaid\nstateDiagram-v2\n```\n", "Markdown with a Mermaid"),
    "pasted.yaml": ("```yaml\nstates: [a]\n```\n", "Markdown. Remove"),
    "door.puml": ("\ufeff@startuml\n[*] --> shut\n@enduml\n", "a PlantUML diagram"),
    "door.yaml": ("@startuml\n[*] --> shut\n@enduml\n", "a PlantUML diagram"),
    "door.dot": ("digraph door {\n  shut -> open\n}\n", "a Graphviz diagram"),
    "door.xml": ('<?xml version="1.0"?>\n<mxfile host="app"/>', "a draw.io diagram"),
    "door.ts": ('import { createMachine } from "xstate";', "XState's JavaScript"),
    "door.csv": (workbook(), "a workbook. Name it .xlsx"),
    "door.xlsx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an old or locked Office file"),
    "door.scxml": ("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    "world.pickle": (pickle.dumps({}), "a Python pickle"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_reader_says_what_the_file_is(name):
    content, kind = FILES[name]
    assert errors(name, content).startswith(f"{name}: it is {kind}")
    with pytest.raises(ValueError, match=f"{name}: it is {kind}"):
        load_map(name)
    with pytest.raises(SaveError, match=f"{name}: it is {kind}"):
        Simulation(MARKET, resume=name)
    with pytest.raises(SaveError, match=f"{name}: it is {kind}"):
        replay(MARKET, name)


def test_our_own_files_in_each_others_places():
    level = ROOT / "examples" / "game_server" / "maps" / "lair.tmx"
    assert "it is a Tiled map. Read it with load_map" in errors("c.xml", level.read_bytes())
    assert "it is a save" in errors("c.json", SAVE)
    with pytest.raises(ValueError, match="it is a chart file"):
        load_map(SAMPLES / "boss.yaml")
    with pytest.raises(SaveError, match="it is an SCXML chart"):
        Simulation(MARKET, resume=SAMPLES / "gate.scxml")


def test_a_store_given_to_resume():
    result = CliRunner().invoke(main, ["run", str(MARKET), "--resume", write("rooms.db", store())])
    assert (result.exit_code, "If it is a store" in result.output) == (1, True)


def test_a_chart_that_only_mentions_another_kind_has_its_own_errors():
    text = "description: |\n  @startuml\n  stateDiagram\nstates: [a]\ninitial: b"
    assert "unknown state 'b'" in errors("c.yaml", text)
