"""Bytes to text."""

import itertools

import pytest
from chart_files import Run, errors, load, write
from click.testing import CliRunner

from fsm_actors.cli import main


def table(first, second="Idle"):
    return f"From,On,To\n{first},go,{second}\n{second},stop,{first}\n"


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (("Café", "Rückzug"), "cp1252"),
        (("Покой", "Атака"), "cp1251"),
        (("待機する", "攻撃する"), "cp932"),
        (("巡逻状态", "攻击敌人"), "gb18030"),
        (("대기하다", "공격하다"), "cp949"),
    ],
)
def test_a_code_page_is_found_and_named(names, encoding, caplog):
    assert Run(load("c.csv", table(*names).encode(encoding))).state == names[0]
    [message] = caplog.messages
    assert message.startswith(f"c.csv:2: not UTF-8, so it was read as {encoding}")
    assert "encoding=" in message


@pytest.mark.parametrize(("name", "encoding"), [("Útěk", "cp1250"), ("Ησυχία", "cp1253")])
def test_another_code_page_is_never_misread_in_silence(name, encoding, caplog):
    saved = table(name).encode(encoding)
    assert Run(load("c.csv", saved, encoding=encoding)).state == name
    assert not caplog.messages
    load("c.csv", saved)
    assert "encoding=" in caplog.text


@pytest.mark.parametrize("command", ["draw", "play"])
def test_the_commands_name_the_code_page_too(command):
    file = write("c.csv", table("Café").encode("cp1252"))
    assert "read as cp1252" in CliRunner().invoke(main, [command, file]).stderr


def test_short_western_tables_are_not_taken_for_another_script():
    names = ["Café", "Mañana", "Paß", "Él", "Größe", "Ação", "Løb", "Run"]
    for first, second in itertools.permutations(names, 2):
        run = Run(load("c.csv", table(first, second).encode("cp1252")))
        assert (run.state, *run.feed("go")) == (first, second)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("end", ["", "\x1a"])
def test_unicode_needs_no_warning(encoding, end, caplog):
    assert Run(load("c.csv", (table("Útěk") + end).encode(encoding))).state == "Útěk"
    assert not caplog.messages


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_the_last_letter_of_a_long_file(encoding):
    text = ("#" + "x" * 999 + "\n") * 400 + "From,On,To\na,go,Café"
    assert Run(load("c.csv", text.encode(encoding))).feed("go") == ["Café"]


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
