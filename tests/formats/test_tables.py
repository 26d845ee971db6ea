import codecs
import csv
import datetime
import io
import itertools
import re
import zipfile

import openpyxl
import pytest
from chart_files import SAMPLES, SHARED, Run, errors, load, needs_shared, outline
from fighter import fighter
from support import Body

from fsm_actors import Attack, ChartError, Damage, Death, load_chart
from fsm_actors.chart.chart import definition_of

CLEAN = """\
From,On,When,After,To,Weight,Do,Animation
Rest,,,2.5,Café,70,,Trot
Rest,,,2.5,Rest,30,,Yawn
Café,,,0.5..2,Rest,,,
*,Damage,hp > 0,,,,hp -= 1,
"""


def workbook(*texts, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, text in enumerate(texts, 1):
        sheet = book.create_sheet(f"S{number}")
        for row in csv.reader(io.StringIO(text)):
            sheet.append([float(c) if c.replace(".", "", 1).isdigit() else c or None for c in row])
        change(sheet)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    "path",
    [
        SAMPLES / "fighter.csv",
        pytest.param(SHARED / "tables/fighter-matrix.csv", marks=needs_shared),
    ],
    ids=lambda path: path.name,
)
def test_the_fighter_table_plays_what_the_python_fighter_does(path):
    table = load_chart(path)
    for events in itertools.product([Attack(), Damage(), "Passive", Death()], repeat=4):
        ours, theirs = Run(table), Run(fighter)
        assert (ours.feed(*events), ours.played) == (theirs.feed(*events), theirs.played)


@needs_shared
def test_the_sentry_rows_run_on_whatever_data_they_are_given():
    chart = load_chart(SHARED / "tables/sentry-rows.csv")
    assert sum(
        Run(chart, Body(), seed).feed(2.5) == ["Walk"] for seed in range(200)
    ) == pytest.approx(140, abs=18)
    assert Run(chart, {"hp": 2}).feed(Damage(2), 0.01) == ["Die"]
    with pytest.raises(ChartError, match="has no field 'hp'"):
        Run(chart).feed(0.01)


def test_final_states_data_and_choices_with_the_same_target():
    chart = load_chart(SAMPLES / "wolf.csv")
    firsts = set()
    for seed in range(60):
        run = Run(chart, seed=seed)
        run.update(4)
        firsts.add((run.state, *run.played))
    assert firsts == {("Roam", "Trot"), ("Rest", "Yawn"), ("Rest", "Howl")}
    assert run.feed(Attack(), Damage(4), 0.01) == ["Dead"]
    assert (run.data.hp, run.data.bites, run.alive) == (0, 1, False)


EUROPEAN = CLEAN.replace(",", ";").replace(".5", ",5")
SAVED = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "decimal commas": EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Wolves, foxes, and others\nBy,me\n\n" + CLEAN,
    "blank rows and columns": "".join(
        f",{line.replace(',', ',,', 1)},\n,,\n\n" for line in CLEAN.splitlines()
    ),
    "spaces": CLEAN.replace(",", " \xa0, "),
    "header case": CLEAN.replace("From,On,When", "FROM,on,wHen"),
    "other headers": CLEAN.replace("From,On,When", "Source state,Event,Guard"),
    "percent": CLEAN.replace("70", "70%").replace("30", "30 %"),
    "units": CLEAN.replace("2.5", "2500ms", 1)
    .replace("2.5", "2.5 s")
    .replace("0.5..2", "500ms\u20132s"),
    "unit in header": CLEAN.replace("After", "After (ms)")
    .replace("2.5", "2500")
    .replace("0.5..2", "500-2000"),
    "headings": CLEAN.replace("\n", "\nMoving about\n", 1) + "Last changed in May\n",
    "comment": CLEAN + "# to be tuned, later\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(how):
    assert outline(load("c.CSV", SAVED[how])) == outline(load("clean.csv", CLEAN))


@pytest.mark.parametrize(
    "header",
    [
        "State,Attack,Off",
        "Source,wiki\nFrom,Attack,Off",
        "STATE,ATTACK,Off",
        ",Attack,Off",
        "Состояние,Attack,Off",
        "Title\nstate \\ event,attack,Off",
    ],
)
def test_matrix_headers(header):
    run = Run(load("c.csv", f"{header}\nup/down,b / In/Out,-\nb,/ Shrug,up/down\n"))
    assert run.feed("Off", Attack(), Attack(), "Off") == ["up/down"]
    assert run.played == ["In/Out", "Shrug"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('From,After,To\na,"1,500",b', "c.csv:2, cell B2: '1,500' is ambiguous"),
        ("From;After;To\na;1.500;b", "cell B2: '1.500' is ambiguous"),
        ("From,To,Weight\na,b,50%\na,a,0.5", "'50%' and '0.5', which is ambiguous"),
        ("From,To,Weight\na,b,5\na,a,", "cell B3: this row is part of a weighted choice"),
        ("From,To,Weight\na,b,-5", "cell C2: '-5' is out of range"),
        ("From,To,Weight\na,b,NA", "cell C2: 'NA' is not a weight"),
        ("From,After,To\na,5..3,b", "runs backwards"),
        ("From,After,To\na,2,5,b", "cell D2: 'b' has no header"),
        ("From,To\nIdle,b\nb,idle", "cell B3: 'idle' is ambiguous"),
        ("From,To\na,b\n,a", "cell B3: the row has no From"),
        ("From,To\na,#REF!", "cell B2: the cell holds the error"),
        ("From,To,Wieght\na,b,1", "cell C1: unknown column 'Wieght'. Did you mean 'Weight'?"),
        ("From,On,After\na,b,1", "there is no To column"),
        ('From,To\na,"b\nb,a\n', "c.csv:2: a quote opens here and never closes"),
        ("From,To\na,b\nFinal:,c", "cell B3: unknown final state 'c'"),
        ("From,To\na,b\nData:,5", "cell B3: '5' sets no field"),
        ("State,go\nidle,idel / Wave", "cell B2: unknown state 'idel'. Did you mean 'idle'?"),
        ("From,On,To\nAny State,die,b", "cell A2: 'Any State' would be a state that no row"),
        ("State,die\na,a\nany,a", "For any state, write *"),
        ("From,To\na,b\nFinal,b", "Write Final: with its colon"),
        ("From,To\na,b\nStart:,b", "Write Initial:, Final:"),
        ("From,To\na,b\nInitial:,c", "cell B3: unknown state 'c'"),
        ("From,To\na,b\nInitial:,a,b", "cell C3: a second initial state"),
        ("From,On,To\nDead\nIdle,hit,Dead\nFinal:,Dead", "'Dead', which is final"),
        ("State,Cue,Then\na,b,b\na,a,a\nb,a,a", "was read as a matrix of the events"),
        ("one,two\n1,2", "no header row"),
    ],
)
def test_mistakes(text, expected):
    assert expected in errors("c.csv", text)


def test_states_may_have_the_names_of_special_rows():
    run = Run(load("c.csv", "From,On,To\nData,go,Any\nAny,go,Final\nFinal,go,Any"))
    assert run.feed("go", "go") == ["Final"]


def test_every_bad_cell_is_reported_at_once():
    message = errors("c.csv", "From,When,After,To,Weight\na,x <,1y,b,lots\nb,,-1,a,\n")
    places = sorted(line.split(": ")[0][-2:] for line in message.split("\n"))
    assert places == ["B2", "C2", "C3", "E2"]


def test_a_workbook_with_percent_cells_merged_cells_and_a_page_of_notes():
    def restyle(sheet):
        if sheet.title == "S2":
            for name, share in ("F2", 0.7), ("F3", 0.3):
                sheet[name], sheet[name].number_format = share, "0%"
            sheet.merge_cells("A2:A3")
            sheet.merge_cells("D2:D3")

    chart = load("c.xlsx", workbook("Read me,first", CLEAN, change=restyle))
    assert outline(chart) == outline(load("c.csv", CLEAN))


def test_a_workbook_with_two_charts_needs_the_sheet():
    book = workbook(CLEAN, "From,To\nx,y")
    assert "the sheets 'S1', 'S2' each hold a chart" in errors("c.xlsx", book)
    assert Run(load("c.xlsx", book, sheet="S2")).state == "x"
    assert "there is no sheet 'S3'" in errors("c.xlsx", book, sheet="S3")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("=1+1", "the formula has no saved"),
        (datetime.date(2024, 3, 5), "the spreadsheet made this a date"),
    ],
)
def test_cells_that_are_not_what_was_typed(value, reason):
    book = workbook(CLEAN, change=lambda sheet: sheet.cell(4, 4, value))
    assert f"c.xlsx, sheet 'S1', cell D4: {reason}" in errors("c.xlsx", book)


@pytest.mark.parametrize("result", ["1.5", ""])
def test_a_formula_counts_as_its_saved_result(result):
    book = workbook(CLEAN, change=lambda sheet: sheet.cell(4, 4, "=X1"))
    cell = f'<c r="D4" t="{"n" if result else "str"}"><f>X1</f><v>{result}</v></c>'
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile("c.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub('<c r="D4".*?</c>', cell, old.read(name).decode()))
    assert outline(load_chart("c.xlsx")) == outline(load("c.csv", CLEAN.replace("0.5..2", result)))


@pytest.mark.parametrize(
    "header",
    [
        "State,Event,New_State",
        "State,Event,New State",
        "source,trigger,dest",
        "src,event,dst",
        "Start state,Input,End state",
        "Current state,Signal,Destination state",
    ],
)
@pytest.mark.parametrize("rows", ["a,go,b\nb,stop,a", "a,b,b\nb,a,a"])
def test_usual_names_for_the_columns(header, rows, caplog):
    chart = load("c.csv", f"{header}\n{rows}")
    assert outline(chart) == outline(load("d.csv", f"From,On,To\n{rows}"))
    assert not caplog.messages


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("State,Event,Afterwards\na,b,b\nb,a,a", "cell C1: unknown column 'Afterwards'"),
        ("State,Trigger,Afterwards\na,go,b\nb,go,a", "cell C1: unknown column 'Afterwards'"),
        ("State,End\na,b", "unknown state 'b'"),
        ("State,Cue,Dest\na,go,b\nb,go,a", "cell B1: unknown column 'Cue'"),
        ("State,Cue,Afterwards\na,go,b\nb,go,a", "matrix, but the column 'Cue' has no states"),
        ('From,On,To\na,go,b\n"""",stop,b', "does not repeat the cell above"),
    ],
)
def test_a_table_in_doubt_names_the_cell(text, expected):
    assert expected in errors("c.csv", text)


@pytest.mark.parametrize(
    "text",
    [
        "State,On,Off\na,b,\nb,,a",
        "State,Input,End\na,b,\nb,,a\nStart,End,Start\nEnd,,",
        "State,Trigger,Result\na,b / Snap,a\nb,b,a",
        "State \\ Event,Trigger,Reset\na,b,a\nb,b,a",
    ],
)
def test_events_may_be_named_like_columns(text, caplog):
    assert Run(load("c.csv", text)).feed(text.split(",")[1]) == ["b"]
    assert not caplog.messages


def test_a_matrix_that_could_be_rows_says_how_it_was_read(caplog):
    assert Run(load("c.csv", "State,Trigger,Reset\na,b,a\nb,b,a")).feed("Trigger") == ["b"]
    assert "was read as a matrix of the events" in caplog.text


def test_a_sheet_of_changes_is_not_a_second_chart():
    assert Run(load("c.xlsx", workbook("Old,New\n3,4", CLEAN))).state == "Rest"


CHOICE = "From,On,When,After,Do,To,Weight\n"


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        ("a,,,2,,b,60%\na,,,,,c,40%", "After"),
        ("a,,,,,b,0.6\na,,,2,,c,0.4", "After"),
        ("a,,,2,,b,3\na,,,,,c,1", "After"),
        ("a,,,2,,b,33%\na,,,3,,c,33%\na,,,4,,a,33%", "After"),
        ("a,go,,,,b,50\na,,,,,c,25\na,,,,,a,25", "On"),
        ("a,go,hp < 2,,,b,60%\nb,go,,,,a,\na,go,,,,c,40%", "When"),
        ("a,go,,,hp = 1,b,2\na,go,,,hp = 2,c,3", "Do"),
    ],
)
def test_a_choice_that_falls_apart_is_ambiguous(rows, column):
    message = errors("c.csv", CHOICE + rows)
    assert "is ambiguous: it may be one choice with c.csv:2" in message
    assert f"differs in {column}." in message


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("a,go,,,,b,50\na,go,,,,b,49\na,,,2,,c,1", ""),
        ("a,go,,,,b,33%\na,go,,,,b,33%\na,go,,,,b,33%", ""),
        ("a,go,,,,b,1\na,,,,,c,1", "it may be one choice"),
        ("a,go,true,,,b,100%\na,go,,,,c,60%\na,go,,,,a,40%", ""),
        ("a,go,true,,,b,30\na,go,true,,,b,20\na,go,,,,c,25\na,go,,,,a,25", ""),
    ],
)
def test_weights_that_have_one_reading_load(rows, warning, caplog):
    assert Run(load("c.csv", CHOICE + rows)).feed("go") == ["b"]
    assert warning in caplog.text
    assert len(caplog.messages) == bool(warning)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,go,,,,b,30%", "so it always wins"),
        ("a,go,,,,b,0.3", "so it always wins"),
        ("a,go,,,,b,30%\na,go,,,,c,20%", "adds up to 50%"),
    ],
)
def test_a_chance_that_would_not_be_kept_is_refused(rows, cause):
    assert cause in errors("c.csv", CHOICE + rows)


@pytest.mark.parametrize("text", ["{rows}Initial:,Rest", "Initial: Rest\n{rows}"])
def test_sorted_rows_start_in_the_state_that_is_named(text):
    rows = "From,On,To,Animation\nBite,calm,Rest,Yawn\nRest,hit,Bite,Snap\n"
    run = Run(load("c.csv", text.format(rows=rows)))
    assert (run.state, run.played) == ("Rest", ["Yawn"])


@pytest.mark.parametrize(("going", "gone"), [("Flee", "Fled"), ("Explode", "Exploded")])
def test_states_may_be_spelt_nearly_alike(going, gone):
    text = f"From,On,To\nIdle,hit,{going}\n{going},done,{gone}\n"
    assert list(definition_of(load("c.csv", text)).states) == ["Idle", going, gone]


@pytest.mark.parametrize(
    "names", ["Attack1 Attack2", "Head Dead", "StateA StateB", "Win Won", "待機する 待避する"]
)
def test_names_that_are_alike_on_purpose(names):
    first, second = names.split()
    assert Run(load("c.csv", f"From,On,To\n{first},go,{second}")).feed("go") == [second]


def timers(*values, number_format="General", header="After"):
    """A workbook with a chain of states, each left after one of `values`."""

    def fill(sheet):
        for number, value in enumerate(values):
            sheet.append([f"s{number}", value, f"s{number + 1}"])
            sheet.cell(number + 2, 2).number_format = number_format

    return workbook(f"From,{header},To", change=fill)


def delays(name, content):
    return [row.after for row in definition_of(load(name, content)).rows]


def test_text_in_a_workbook_follows_its_decimal_commas_and_numbers_do_not():
    assert "cell B3: '1.200' is ambiguous" in errors("c.xlsx", timers("0,5", "1.200"))
    assert delays("c.xlsx", timers("0,5", "1,250", 1.125)) == [0.5, 1.25, 1.125]


@pytest.mark.parametrize("other", ["0,5..2", "1,5 min", "0,5\na\t0.5"])
def test_any_time_with_a_decimal_comma_puts_a_point_in_doubt(other):
    text = f"From\tAfter\tTo\na\t1.200\tb\nb\t{other}\ta"
    assert "'1.200' is ambiguous" in errors("c.tsv", text)


def test_a_name_with_a_comma_does_not_make_it_decimal():
    assert "'1,500' is ambiguous" in errors("c.tsv", "From\tAfter\tTo\n1,2\t1,500\t3")


@pytest.mark.parametrize("text", ["From\tAfter\tTo\na\t1.200\tb", "From;After;To\na;1,200;b"])
def test_a_lone_number_that_may_have_thousands_is_refused(text):
    assert "may mark thousands or decimals. Write 1200 or 1.2000" in errors("c.csv", text)
    assert delays("c.csv", text.replace("200", "2000")) == [1.2]


@pytest.mark.parametrize(
    ("number_format", "header", "seconds"),
    [
        ('0" ms"', "After", 0.5),
        ("#,##0\\ \\m\\s", "After", 0.5),
        ('General" ms";[Red]-General" ms"', "After", 0.5),
        ("0 [$ms]", "After", 0.5),
        ('0.0_ "min"', "After", 30_000),
        ('0.0," s"', "After", 0.5),
        ('0" s"', "After (ms)", 500),
        ('0" Sek."', "After", 500),
        ("0.00E+00", "After", 500),
        ("#,##0_);(#,##0)", "Delay in ms", 0.5),
    ],
)
def test_a_number_has_the_unit_that_its_format_shows(number_format, header, seconds):
    assert delays("c.xlsx", timers(500, number_format=number_format, header=header)) == [seconds]


@pytest.mark.parametrize("number_format", ['0" frames"', '[<1000]0" ms";0.0," s"'])
def test_a_format_with_no_one_known_unit_is_refused(number_format):
    assert "shows the unknown unit" in errors("c.xlsx", timers(30, number_format=number_format))


@pytest.mark.parametrize("name", ["c.xlsx", "c.csv"])
def test_an_escaped_line_break(name):
    text = 'From,On,To\na,"go_x000D_\nrun",b_x000D_\nb,back,tile_x1000_'
    run = Run(load(name, workbook(text) if name == "c.xlsx" else text))
    assert (run.feed("go"), run.feed("back")) == (["b"], ["tile_x1000_"])


@pytest.mark.parametrize("error", ["#CALC!", "#NV", "#BEZUG!", "#¿NOMBRE?", "#ЗНАЧ!", "Err:502"])
@pytest.mark.parametrize(
    "text",
    ["From,To\na,{}", "From,To\na,b\n{},a", "State,go,{}\na,a,a", "From,To\na,b\nFinal:,{}"],
)
def test_an_error_in_any_language_and_any_cell(error, text):
    for name, content in ("c.csv", text.format(error)), ("c.xlsx", workbook(text.format(error))):
        assert f"the cell holds the error {error}" in errors(name, content)


def test_comments_are_not_errors():
    text = "From,To,#WHY?,Notes\n#LOOK!\n#OLD,b\n#FIX!,later\na,b,,#REF!"
    assert outline(load("c.csv", text)) == outline(load("d.csv", "From,To\na,b"))
