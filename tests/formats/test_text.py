"""Bytes to text."""

import pytest
from chart_files import Run, errors, load, write
from click.testing import CliRunner

from fsm_actors.cli import main


def table(first, second="Idle"):
    return f"From,On,To\n{first},go,{second}\n{second},stop,{first}\n"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Café", "cp1252"),
        ("Útěk", "cp1250"),
        ("Ησυχία", "cp1253"),
        ("Покой", "cp1251"),
        ("待機する", "cp932"),
        ("Café", "utf-16-le"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_an_encoding_is_never_guessed(name, encoding, end):
    saved = table(name).replace("\n", end).encode(encoding)
    assert errors("c.csv", saved) == (
        "c.csv:2: this is not utf-8 text. "
        "Save the file as UTF-8, or name its encoding (encoding=, --encoding)."
    )
    assert Run(load("c.csv", saved, encoding=encoding)).state == name


@pytest.mark.parametrize("command", ["check", "draw", "play"])
def test_the_commands_need_the_encoding_too(command):
    file = write("c.csv", table("Café").encode("cp1252"))
    refused = CliRunner().invoke(main, [command, file])
    assert (refused.exit_code, "--encoding" in refused.output) == (1, True)
    assert CliRunner().invoke(main, [command, file, "--encoding", "cp1252"]).exit_code == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["", "\x1a"])
def test_unicode_needs_no_warning(encoding, end, caplog):
    assert Run(load("c.csv", (table("Útěk") + end).encode(encoding))).state == "Útěk"
    assert not caplog.messages


def test_a_byte_order_mark_outranks_the_argument():
    assert Run(load("c.csv", table("Útěk").encode("utf-8-sig"), encoding="cp1250")).state == "Útěk"


@pytest.mark.parametrize(
    ("name", "declared", "actual"),
    [
        ("Útěk", "ISO-8859-2", "iso-8859-2"),
        ("待機", "Shift_JIS", "shift_jis"),
        ("Café", "ISO-8859-1", "utf-8"),
        ("Café", "UTF-16", "utf-8"),
        ("Café", "windows-1252", "utf-16"),
    ],
)
def test_xml_and_its_declaration(name, declared, actual, caplog):
    text = f'\n<?xml version="1.0" encoding="{declared}"?><scxml><state id="{name}"/></scxml>'
    assert Run(load("c.scxml", text.encode(actual))).state == name
    assert not caplog.messages


def test_what_is_not_text():
    assert "Save" in errors("c.csv", bytes(range(256)))
    assert "the file is empty" in errors("c.csv", b"")
