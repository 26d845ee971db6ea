"""Charts from tables: a row per transition, or a matrix of states and events."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs

from ...chart.events import Pattern
from ...errors import ChartError
from .. import limits, quantities
from ..draft import Draft
from ..expressions.compiler import Setting, as_function
from ..expressions.syntax import CONSTANTS
from ..problems import Problems, hint, quote
from ..text import as_name
from .amounts import Amounts
from .grids import Cell, Grid, Line
from .headers import (
    COLUMNS,
    NOTHING,
    SUSPENDING,
    Table,
    check_matrix,
    column_of,
    directive_in,
    find_table,
    first_cell,
    meaning,
)
from .includes import BoundCharts, side_by_side

_MARKERS = ("*", "ANY", "PREVIOUS")
_BETWEEN = r"[,;|\n]"  # the names in one cell
_DITTO = ('"', "''", "\u201d", "\u3003", "^", "ditto")


def read(grids: Iterable[Grid], draft: Draft) -> None:
    _Reader(find_table(grids), draft).read()


class _Reader:
    def __init__(self, table: Table, draft: Draft) -> None:
        self.table = table
        self.draft = draft
        self.problems = draft.problems
        self.amounts = Amounts(table, draft)
        self.states: dict[str, Cell] = {}  # by folded name, with the cell that first has it
        self.finals: dict[str, str] = {}
        self.includes: dict[str, Cell] = {}  # by state, with the chart's name
        self.bound = BoundCharts(draft)
        self.markers: tuple[str, ...] = _MARKERS
        self.rows: list[Row] = []

    def read(self) -> None:
        is_matrix = self.table.states_column is not None
        limits.check_rows(sum(len(line) - 1 if is_matrix else 1 for line in self.table.body))
        for cell in self.table.header.values():
            if cell.fault:
                self.problems.add(cell.place, cell.fault)
        notes = {at for at, cell in self.table.header.items() if meaning(cell)[0] == "notes"}
        for kind, values in filter(None, map(directive_in, self.table.grid.lines)):
            for cell in dict.fromkeys(values[at] for at in values if at not in notes):
                with self.problems.at(cell.place):
                    self.directive(kind, cell)
        starts = (self.bound.starts(cell.place, cell.text) for cell in self.includes.values())
        self.bound.declare_data(side_by_side(starts))
        self.table = attrs.evolve(self.table, body=list(self.without_headings()))
        if self.table.states_column is None:
            self.read_rows()
        else:
            self.read_matrix(self.table.states_column)
        self.declare()

    def without_headings(self) -> Iterator[Line]:
        """The body without headings: cells alone in their row that nothing else mentions."""
        body = self.table.body
        lone = [len({*line.values()}) == 1 for line in body]
        mentioned = {*self.finals, *self.includes, *self.draft.initial}
        for line, is_lone in zip(body, lone, strict=True):
            for cell in () if is_lone else line.values():
                mentioned.update([cell.text, *map(str.strip, re.split("[,;|/]", cell.text))])
                mentioned.add(cell.text.rpartition("/")[0].strip())
        for line, is_lone in zip(body, lone, strict=True):
            cell = first_cell(line)
            if is_lone and mentioned and cell.text not in mentioned:
                self.problems.warn(
                    cell.place,
                    f"{quote(cell.text)} stands alone, so it was taken for a heading and not for "
                    "an unreachable state. Start it with #, or add a row that leads to it.",
                )
            else:
                yield line

    def directive(self, kind: str, cell: Cell) -> None:
        if cell.fault:
            raise ChartError(cell.fault)
        if kind == "initial":
            if self.draft.initial:
                raise ChartError("a second initial state. Keep one.")
            self.draft.initial, self.draft.initial_place = (as_name(cell.text),), cell.place
        elif kind == "final":
            self.finals.update(dict.fromkeys(_split(cell.text), cell.place))
        elif kind == "include":
            state, equals, chart = cell.text.partition("=")
            if not equals or as_name(state) in self.includes:
                raise ChartError(
                    f"{quote(cell.text)} is no new state with its chart. Write Fight = combat."
                )
            self.includes[as_name(state)] = Cell(as_name(chart), cell.place)
        elif kind == "public":
            for name in _split(cell.text):
                self.draft.add_public(cell.place, name)
        else:
            for setting in re.split(r"[;,\n] *(?=\w+ *=)", cell.text):
                name, equals, value = setting.partition("=")
                if not equals or not value.strip():
                    raise ChartError(f"{quote(setting)} sets no field. Write it like hp = 5.")
                self.draft.add_field(cell.place, name.strip(), self.literal(value.strip(), cell))

    def literal(self, text: str, cell: Cell) -> object:
        if (number := quantities.number(text, self.amounts.comma(cell))) is not None:
            return number
        if quoted := re.fullmatch(r"[\"'\u201c\u2018](.*)[\"'\u201d\u2019]", text):
            return quoted[1]
        if not text[0].isalpha():
            raise ChartError(f"{quote(text)} is not a number. If it is text, put it in quotes.")
        return {**CONSTANTS, "none": None}.get(text.lower(), text)

    def usable(self, line: Line, known: Iterable[int]) -> Line:
        """The filled cells of the `known` columns. Empty if one of those cells is faulty."""
        cells, sound = {}, True
        for index, cell in line.items():
            if index not in self.table.header and index not in known:
                fix = "Name the column, or quote a cell that has the separator in it."
                self.problems.add(cell.place, f"{quote(cell.text)} has no header. {fix}")
            elif index not in known:
                continue
            elif cell.fault:
                self.problems.add(cell.place, cell.fault)
                sound = False
            elif cell.text not in NOTHING:
                cells[index] = cell
        return cells if sound else {}

    def note_state(self, name: str, place: str) -> str:
        is_included = any(name[: dot.start()] in self.includes for dot in re.finditer(r"\.", name))
        if name not in self.markers and not is_included:
            first = self.states.setdefault(_folded(name), Cell(name, place))
            if first.text != name:
                self.problems.add(
                    place,
                    f"{quote(name)} is ambiguous: it may be a new state, or {quote(first.text)} "
                    f"from {first.place}. Spell them alike, or further apart.",
                )
                return first.text
        return name

    def columns(self) -> tuple[dict[int, str], dict[str, str]]:
        columns: dict[int, str] = {}
        units = {}
        for index, cell in self.table.header.items():
            column, unit = column_of(cell)
            if column is None:
                fix = f"{hint(cell.text, COLUMNS)} To have it ignored, start its name with #."
                self.problems.add(cell.place, f"unknown column {quote(cell.text)}. {fix}")
            elif column in columns.values():
                self.problems.add(cell.place, f"a second {column.title()} column. Keep one.")
            elif column != "notes":
                columns[index] = column
                units[column] = unit or ("" if column == "rate" else "s")
        for column in ("from", "to"):
            if column not in columns.values():
                place = first_cell(self.table.header).place
                self.problems.add(place, f"there is no {column.title()} column. Add it.")
        return columns, units

    def read_rows(self) -> None:
        columns, units = self.columns()
        if not {"from", "to"} <= set(columns.values()):
            return
        header = [cell.text for cell in self.table.header.values()]
        rows = [
            {columns[index]: cell for index, cell in self.usable(line, columns).items()}
            for line in self.table.body
            if [cell.text for cell in line.values()] != header
        ]
        targets = {cells["to"].text for cells in rows if "to" in cells}
        # Any name in To is a state, so RESUME is one too unless the table shows otherwise.
        sources = (re.split(_BETWEEN, cells["from"].text) for cells in rows if "from" in cells)
        states = {*self.finals, *(name.strip() for names in sources for name in names)}
        if "suspend" in columns.values() and "RESUME" not in states:
            self.markers += ("RESUME",)
        elif "RESUME" in targets - states:
            place = first_cell(self.table.header).place
            self.draft.advise(place, "RESUME was read as a state. To resume, add a Suspend column.")
        alike: dict[object, Row] = {}
        for cells in filter(None, rows):
            place = next(iter(cells.values())).place
            with self.problems.at(place):
                if "from" not in cells:
                    raise ChartError(
                        "the row has no From. Name a state, or * for any. "
                        "A blank cell, as CSV saves a merged one, does not repeat the one above."
                    )
                self.read_row(cells, units, targets, alike)
        if not self.problems.errors:  # After an error, a choice may lack some of its rows.
            check_choices(self.rows, self.problems)

    def read_row(
        self,
        cells: dict[str, Cell],
        units: dict[str, str],
        targets: set[str],
        alike: dict[object, Row],
    ) -> None:
        draft, source, errors = self.draft, cells["from"], len(self.problems.errors)
        names = [as_name(source.text)] if source.text in targets else _split(source.text)
        sources = tuple(self.note_state(name, source.place) for name in names)
        amounts = self.amounts
        setting: Setting = "event" if "on" in cells else "eventless"
        readers: dict[str, Callable[[Cell], Any]] = {
            "to": lambda c: self.note_state(as_name(c.text), c.place),
            "animation": lambda c: as_name(c.text),
            "on": lambda c: tuple(map(draft.names.pattern, _split(c.text))),
            "when": lambda c: as_function(draft.step(c.place, c.text, "condition", setting)),
            "after": lambda c: amounts.delay(c, units["after"]),
            "every": lambda c: amounts.period(c, units["every"]),
            "rate": lambda c: amounts.rate(c, units["rate"]),
            "do": lambda c: as_function(draft.step(c.place, c.text, "action", setting)),
            "cooldown": lambda c: quantities.cooldown(
                c.text, amounts.comma(c), amounts.unit(c, units["cooldown"])
            ),
            "weight": amounts.weight,
            "immediate": lambda c: quantities.flag(c.text),
            "reenter": lambda c: quantities.flag(c.text),
            "suspend": lambda c: quantities.flag(c.text),
            "phase": lambda c: as_name(c.text),
            "id": lambda c: as_name(c.text),
        }
        options = {}
        for column, cell in cells.items():
            if column in readers:
                with self.problems.at(cell.place):
                    options[column] = readers[column](cell)
        if cells.keys() <= {"from", "id"}:
            return  # The row only declares a state.
        choice = Choice(
            cells.get("to", source).place,
            options.pop("to", None),
            cells.get("weight"),
            options.pop("animation", None),
            options.pop("weight", None),
            options.pop("id", None),
        )
        if len(self.problems.errors) > errors:
            return
        row = Row(source.place, sources, options, [])
        first = alike.setdefault((frozenset(sources), frozenset(row.shared.items())), row)
        if first is row:
            self.rows.append(row)
        first.choices.append(choice)

    def read_matrix(self, column: int) -> None:
        check_matrix(self.table, self.problems)
        lines = self.table.body
        for line in lines:
            if column in line:
                with self.problems.at(line[column].place):
                    self.note_state(as_name(line[column].text), line[column].place)
        events: dict[int, tuple[Pattern, ...]] = {}
        spellings = {_folded(name): name for name in self.draft.names.event_names()}
        spellings = {key: cell.text for key, cell in self.states.items()} | spellings
        for index, cell in self.table.header.items():
            if index != column and meaning(cell)[0] != "notes":
                with self.problems.at(cell.place):
                    # People restyle a header's case, so match the class's own spelling too.
                    names = _split(cell.text)
                    names += [spellings.get(_folded(name), name) for name in names]
                    events[index] = tuple(map(self.draft.names.pattern, dict.fromkeys(names)))
        for line in lines:
            cells = self.usable(line, {column, *events})
            state = cells.pop(column, None)
            for index, cell in cells.items():
                with self.problems.at(cell.place):
                    if state is None:
                        raise ChartError("the row has no state. Name it in the first column.")
                    self.rows.append(self.matrix_row(cell, state.text, events[index]))

    def matrix_row(self, cell: Cell, state: str, events: tuple[Pattern, ...]) -> Row:
        choice, options = self.matrix_choice(cell), dict[str, Any](on=events)
        target = choice.target or ""
        if _folded(target) not in self.states and SUSPENDING.search(target):
            choice.target, options["suspend"] = as_name(SUSPENDING.sub("", target)), True
        return Row(cell.place, (state,), options, [choice])

    def matrix_choice(self, cell: Cell) -> Choice:
        # The name of a state or an animation may have a slash of its own.
        cuts = [len(cell.text), *(slash.start() for slash in re.finditer("/", cell.text[:1000]))]
        known = (cut for cut in cuts if _folded(cell.text[:cut]) in self.states)
        cut = next(known, min(cuts))
        target, animation = cell.text[:cut].strip(), cell.text[cut + 1 :].strip()
        return Choice(
            cell.place,
            None if target in ("", *NOTHING) else as_name(target),
            animation=as_name(animation) if animation else None,
        )

    def declare(self) -> None:
        for state, chart in self.includes.items():
            self.note_state(state, chart.place)
            if state in self.finals:
                text = f"{quote(state)} includes a chart, so it cannot be final. Remove it here."
                self.problems.add(self.finals[state], text)
        names = [cell.text for cell in self.states.values()]
        for name, place in self.finals.items():
            if name not in names:
                self.problems.add(place, f"unknown final state {quote(name)}. {hint(name, names)}")
        self.check_lookalikes()
        first = next(iter([*self.draft.initial, *names]), None)
        for cell in self.states.values():
            if included := self.includes.get(cell.text):
                includable = self.bound.includable(included.place, included.text)
                self.draft.add_include(included.place, cell.text, None, includable)
                continue
            # The start has no row, so it plays what every row into the first state plays.
            animation = self.shared_animation(cell.text) if cell.text == first else None
            final = cell.text in self.finals
            self.draft.add_state(cell.place, cell.text, final=final, animation=animation)
        for row in self.rows:
            with self.problems.at(row.place):
                self.declare_row(row)

    def check_lookalikes(self) -> None:
        """Reports states that nothing leads to, and that look like a misspelt `*` or `Final:`."""
        targets = {choice.target for row in self.rows for choice in row.choices}
        for index, (name, cell) in enumerate(self.states.items()):
            if cell.text in targets:
                continue
            if name in ("any", "any state", "anystate"):
                fix = "For any state, write *"
            elif index and name in ("initial", "final", "data", "public"):
                fix = f"Write {name.title()}: with its colon"
            elif index and name in _DITTO:
                fix = "A mark does not repeat the cell above. Write the state's name"
            elif name.endswith(":"):
                fix = "Write Initial:, Final:, Data:, Public: or # here"
            else:
                continue
            self.problems.add(
                cell.place,
                f"{quote(cell.text)} would be a state that no row leads to. "
                f"{fix}; or, if it is a state, rename it.",
            )

    def shared_animation(self, state: str) -> str | None:
        played = {c.animation for row in self.rows for c in row.choices if c.target == state}
        return played.pop() if len(played) == 1 else None

    def declare_row(self, row: Row) -> None:
        draft, source = self.draft, self.draft.source(row.sources)
        weights = [choice.weight for choice in row.choices if choice.weight]
        if not weights:
            for choice in row.choices:
                to = [draft.outcome([choice.target])] if choice.target else None
                own = {"to": to, "animation": choice.animation, "id": choice.id}
                draft.add_row(choice.place, source, **own, **row.options)
            return
        quantities.check_same_scale([weight.text for weight in weights])
        outcomes = []
        for choice in row.choices:
            if choice.weight and choice.target:
                outcomes.append(draft.outcome([choice.target], choice.amount, choice.animation))
            else:
                missing = "To" if choice.weight else "Weight"
                text = f"this row is part of a weighted choice, but has no {missing}. Fill it in."
                self.problems.add(choice.place, text)
        if outcomes:
            draft.add_row(row.place, source, to=outcomes, id=row.only_id(), **row.options)


def _folded(name: str) -> str:
    """Equal for names that differ only as a slip of the hand would make them."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _split(text: str) -> list[str]:
    names = [as_name(name) for name in re.split(_BETWEEN, text) if name.strip()]
    if not names:
        raise ChartError(f"{quote(text)} has no name in it. Write one, or empty the cell.")
    return list(dict.fromkeys(names))


# Weighted rows are one choice if they differ only in To, Weight, Animation and Id. A cell that was
# left blank to mean "as above" splits the choice, and each part would then fire by itself.


_WAITS = {"on", "after", "every", "rate"}


@attrs.define
class Choice:
    place: str
    target: str | None
    weight: Cell | None = None
    animation: str | None = None
    amount: Any = None  # the weight as a number, or as code
    id: str | None = None


@attrs.define
class Row:
    place: str
    sources: tuple[str, ...]
    options: dict[str, Any]
    choices: list[Choice]

    @property
    def shared(self) -> dict[str, object]:
        """What the rows of one choice have in common."""
        return {
            column: "".join(value.__name__.split()) if callable(value) else value
            for column, value in self.options.items()
            if (column, value) not in (("immediate", False), ("suspend", False))
        }

    @property
    def triggers(self) -> dict[str, object]:
        columns = ("when", "phase", *_WAITS)
        return {key: value for key, value in self.shared.items() if key in columns}

    @property
    def total(self) -> float:
        amounts = [choice.amount for choice in self.choices if choice.weight]
        return math.nan if any(map(callable, amounts)) else sum(amounts)

    @property
    def in_percent(self) -> bool:
        return any(c.weight and "%" in c.weight.text + c.weight.unit for c in self.choices)

    @property
    def is_whole(self) -> bool:
        """Whether its weights add up to 1 or 100, loosely: thirds are often written as 33%."""
        wholes = (100,) if self.in_percent else (1, 100)
        return any(math.isclose(self.total, whole, rel_tol=0.015) for whole in wholes)

    @property
    def is_incomplete(self) -> bool:
        """Whether its weights need further rows. Several plain ratios may add up to anything."""
        return self.total > 0 and not self.is_whole and (self.in_percent or len(self.choices) == 1)

    def only_id(self) -> str | None:
        """The id of a weighted choice, which any of its rows may give."""
        first, *others = dict.fromkeys(c.id for c in self.choices if c.id) or [None]
        if others:
            raise ChartError(
                f"one weighted choice has the ids {quote(first)} and {quote(others[0])}. Keep one; "
                "or, if the column only numbers the rows, start its name with #."
            )
        return first


def check_choices(rows: list[Row], problems: Problems) -> None:
    by_source: dict[frozenset[str], list[Row]] = defaultdict(list)
    for row in rows:
        if any(choice.weight for choice in row.choices):
            by_source[frozenset(row.sources)].append(row)
    for weighted in by_source.values():
        for row, other in itertools.zip_longest(weighted, weighted[1:]):
            if other and (_may_be_one_choice(row, other) or _one_never_fires(row, other)):
                if not (row.is_whole and other.is_whole):
                    problems.add(other.place, _ambiguous(row, other))
                    break  # The other parts of a split choice would get errors too.
                # A column full of 1 or 100% may be mere filler, so that is only a warning.
                problems.warn(other.place, _ambiguous(row, other))
            elif row.is_incomplete and len(row.choices) == 1:
                text = "this row is a choice by itself, so it always wins, whatever its weight."
                problems.add(row.place, f"{text} Add a row for the rest, or remove the weight.")
            elif row.is_incomplete:
                with problems.at(row.place):
                    quantities.check_percentages([choice.amount for choice in row.choices])


def _ambiguous(row: Row, other: Row) -> str:
    mine, theirs = row.shared, other.shared
    columns = [column.title() for column in mine | theirs if mine.get(column) != theirs.get(column)]
    return (
        f"this row is ambiguous: it may be one choice with {row.place}, but differs in "
        f"{' and '.join(columns)}. Make those cells the same, or remove the weights."
    )


def _may_be_one_choice(first: Row, second: Row) -> bool:
    events = {row.options["on"] for row in (first, second) if "on" in row.options}
    lacks_rows = first.is_incomplete or second.is_incomplete
    return lacks_rows and len(events) < 2 and not (first.is_whole or second.is_whole)


def _one_never_fires(first: Row, second: Row) -> bool:
    """Whether they have the same trigger, or one waits and the other has no trigger at all."""
    if not (first.total > 0 and second.total > 0) or "cooldown" in first.shared | second.shared:
        return False
    one, other = first.triggers, second.triggers
    return one == other or (not (one and other) and bool(_WAITS & {*one, *other}))
