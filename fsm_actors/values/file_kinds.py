"""Identifies a file that a reader has refused, which often belongs to another program."""

import re

_TILED = "Export it as a Tiled map, and read that with load_map"
_DRAWING = "A drawing is not read as a chart. Write its states and transitions in YAML or a table"
# Front matter and comments before a diagram.
_NOTES = r"(?s:---\s.*?\s---\s+)?+(?:(?:%%|//|'|```).*+\s*+)*+"

# What a file is, how it begins, and what to do with it. The first that matches counts.
_KINDS = (
    ("an SQLite database", "SQLite format 3", "If it is a store, pass it to open_worlds as store="),
    ("a save", r'\{(?s:.*)"format": ?"fsm_actors \w+ save', "Restore it, or pass it to --resume"),
    ("a recording", r'\{.*"format": ?"fsm_actors recording', "Replay it"),
    ("a workbook", r"PK\x03\x04(?s:.*)xl/", "Name it .xlsx, and read it with load_chart"),
    ("an OpenDocument file", r"PK\x03\x04(?s:.*)opendocument", "Save a table as .xlsx or .csv"),
    (
        "an old or locked Office file",
        r"\xd0\xcf\x11\xe0",
        "Save a table as .xlsx, without a password",
    ),
    ("an archive", r"PK\x03\x04|\x1f\x8b|7z\xbc\xaf", "Unpack it"),
    ("a picture", r"\x89PNG|\xff\xd8\xff|GIF8|%PDF|(?:<[?!][^>]*>\s*)*+<svg", "Use its source"),
    ("a Python pickle", r"\x80[\x02-\x05]", "Only the program that wrote it can read it"),
    ("rich text", r"\{\\rtf", "Save it as plain text"),
    ("a web page", r"(?i:<!doctype html|<html)", "Download the raw file"),
    ("a Git LFS pointer", r"version https://git-lfs", "Fetch the file with git lfs pull"),
    (
        "an LDtk level",
        r'\{(?s:.*)(?:: ?"LDtk(?: Project JSON)?"|"(?:layerInstances|defaultGridSize)":)',
        _TILED,
    ),
    ("an Ogmo level", r'\{(?s:.*)"ogmoVersion"', _TILED),
    ("a Godot scene", r"\[gd_(?:scene|resource)", "Only Godot reads that"),
    ("a Unity asset", r"%YAML.*\s+%TAG !u!", "Only Unity reads that"),
    ("a Moving AI map", r"type octile\s", "Pass the rows under its header to Grid.from_text"),
    (
        "a map that Tiled exported as a script",
        r"return \{(?s:.*)tiledversion|\(function\(name, ?data\)",
        "Use its .tmx or .tmj",
    ),
    ("a Tiled project", r'\{(?s:.*)"automappingRulesFile"', "Name one of its maps"),
    ("a Tiled world", r'\{(?s:.*)"type": ?"world"', "Name one of its maps"),
    (
        "a Tiled map",
        r'(?:<[?!][^>]*>\s*)*+<map\s|\{(?=(?s:.*)"layers":)(?s:.*)"(?:tilewidth|infinite)":',
        "Read it with load_map",
    ),
    ("a PlantUML diagram", rf"{_NOTES}@start[a-z]+\b", _DRAWING),
    ("a Mermaid diagram", rf"{_NOTES}(?:stateDiagram|(?:flowchart|graph) [TBLR]\w\b)", _DRAWING),
    ("Markdown with a Mermaid diagram", r"(?s:.*)^```mermaid", _DRAWING),
    ("Markdown", "```", "Remove the lines with ```"),
    ("a Graphviz diagram", rf"{_NOTES}(?:strict )?(?:di)?graph\b[^{{:=,\n]*\s*\{{", _DRAWING),
    ("a draw.io diagram", r"(?:<\?[^>]*>\s*)?<mx(?:file|GraphModel)", _DRAWING),
    (
        "XState's JavaScript",
        rf"{_NOTES}(?:import|export|const) (?s:.*)createMachine",
        "Export the machine as JSON",
    ),
    (
        "an SCXML chart",
        r"(?:<[?!][^>]*>\s*)*+<scxml",
        "Name it .scxml, and read it with load_chart",
    ),
    ("a chart file", r'(?s:.*)(?:^states:|^\[states|"states": ?[{[])', "Read it with load_chart"),
)
_LOOKED_AT = 100_000  # bytes


def other_kind(content: bytes, *expected: str) -> str | None:
    """A message that says what the file is and what to do. None if it is unknown or `expected`."""
    start = content[:_LOOKED_AT].removeprefix(b"\xef\xbb\xbf").lstrip()
    for kind, opening, advice in _KINDS:
        if re.match(opening.encode(), start, re.MULTILINE):
            return None if kind in expected else f"it is {kind}. {advice}."
    return None
