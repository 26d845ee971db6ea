"""The project's own format, in YAML, JSON or TOML: `add_state` and `add_transition` as data."""

import json
import math
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

from ...chart.declarations import Outcome
from ...chart.events import Pattern
from ...errors import ChartError
from .. import quantities
from ..draft import Draft, Reader, scripted
from ..expressions.compiler import Setting, Step, as_function
from ..problems import hint, quote
from ..text import as_name, tidy
from .documents import Value
from .includes import Definitions, named_states

# The schema that editors get is also the list of the keys that each part may have.
_SCHEMA = json.loads((resources.files("fsm_actors.formats") / "chart.schema.json").read_bytes())
_PARTS = {"chart": _SCHEMA, **_SCHEMA["definitions"]}

_HOOKS = ("enter", "update", "exit", "suspend", "resume")
_QUOTE_COMMAS = "Inside {...}, a comma ends a value, so quote the whole expression."
_INCLUDE_KEYS = ("include", "exits", "parent")
_SECTIONS = ("$schema", "data", "public", "charts", "states", "transitions", "exits", "postpone")
_NEED_A_NAME = ("on", "initial")  # For these, an empty list would silently mean the default.


def read(document: Value, draft: Draft) -> None:
    _Reader(draft).file(document)


class _Reader(Reader):
    def __init__(self, draft: Draft, definitions: Definitions | None = None) -> None:
        super().__init__(draft)
        self.definitions = definitions or Definitions(draft, self.read_included)
        self.exits: list[tuple[str, Value]] = []  # each including state, with its `exits`

    def keys(self, value: Value, what: str, part: str) -> dict[str, Value]:
        """The entries of that `part` of the schema, by lower-case key. Reports the wrong ones."""
        allowed = [key for key in _PARTS[part]["properties"] if key != "description"]
        found: dict[str, Value] = {}
        with self.at(value):
            for written, entry in value.entries(what).items():
                key = tidy(written).lower()
                if key in found:
                    self.error(entry, f"{key!r} is given twice. Keep one.")
                elif key in allowed:
                    found[key] = entry
                elif key != "description":
                    is_cut = key.count(")") > key.count("(")
                    advice = _QUOTE_COMMAS if is_cut else hint(key, allowed)
                    text = f"{what} has the unknown key {quote(written)}. {advice}"
                    self.error(entry, text)
        for key, entry in found.items():
            is_empty = entry.content in (None, "") or (entry.content == [] and key in _NEED_A_NAME)
            if is_empty and key not in _SECTIONS:
                text = f"`{key}` of {what} has no value. Give it one, or remove the key."
                self.error(entry, text)
        return {key: entry for key, entry in found.items() if entry.content not in (None, "")}

    def convert(
        self, entries: dict[str, Value], readers: Mapping[str, Callable[[Value], Any]]
    ) -> dict[str, Any]:
        options = {}
        for key, reader in readers.items():
            if key in entries:
                with self.at(entries[key]):
                    options[key] = reader(entries[key])
        return options

    def file(self, document: Value) -> None:
        top = self.keys(document, "the chart", "chart")
        given = self.convert(
            top, {"chart": Value.name, "data": self.data, "charts": self.definitions.add}
        )
        self.draft.name = given.get("chart", self.draft.name)
        self.definitions.declare_data(document)
        self.chart(top)

    def read_included(self, chart: Value, draft: Draft) -> None:
        entries = self.keys(chart, f"the chart {quote(draft.name)}", "included")
        _Reader(draft, self.definitions).chart(entries)

    def chart(self, top: dict[str, Value]) -> None:
        draft = self.draft
        given = self.convert(top, {"initial": _names, "public": _names, "max_postponed": _limit})
        draft.max_postponed = given.get("max_postponed", draft.max_postponed)
        if "initial" in given:
            draft.initial, draft.initial_place = given["initial"], self.place(top["initial"])
        for field in given.get("public", ()):
            draft.add_public(self.place(top["public"]), field)
        if "states" in top:
            self.states(top["states"], None)
        for key, exits in self.exits:
            with self.at(exits):
                for final, to in exits.entries("exits").items():
                    with self.at(to):
                        draft.add_exit(self.place(to), key, as_name(final), self.outcomes(to))
        for row in top["transitions"].items() if "transitions" in top else ():
            self.row(row)

    def data(self, value: Value) -> None:
        for name, entry in value.entries("data").items():
            with self.at(entry):
                self.draft.add_field(self.place(entry), tidy(name), entry.plain())

    def states(self, value: Value, parent: str | None) -> None:
        for name, state in named_states(value):
            with self.at(state):
                self.state(name.name(), state, parent)

    def state(self, key: str, value: Value, parent: str | None) -> None:
        entries = self.keys(value, f"the state {quote(key)}", "state")
        options = self.convert(
            entries,
            {
                "behavior": self.behavior,
                "animation": self.animation,
                "final": _flag,
                "parent": Value.name,
                "initial": _names,
                "parallel": _flag,
                "history": lambda kind: kind.name().lower(),
                "postpone": self.events,
                "include": Value.name,
            },
        )
        if parent is not None and options.setdefault("parent", parent) != parent:
            text = f"{quote(key)} is already inside {quote(parent)}. Remove `parent`."
            self.error(value, text)
        if "include" in options:
            return self.include(key, self.place(value), entries, options)
        if "exits" in entries and "include" not in entries:
            text = "`exits` leads out of an included chart. Add `include`, or write transitions."
            self.error(entries["exits"], text)
        hooks = [hook for hook in _HOOKS if hook in entries]
        if hooks and "behavior" in entries:
            self.error(value, f"a behavior has its own `{hooks[0]}`. Use one or the other.")
        elif hooks:
            options["behavior"] = scripted(
                {h: self.actions(entries[h], "update" if h == "update" else "hook") for h in hooks}
            )
        self.draft.add_state(self.place(value), key, **options)
        if "states" in entries:
            self.states(entries["states"], key)

    def include(
        self, key: str, place: str, entries: dict[str, Value], options: dict[str, Any]
    ) -> None:
        for other in (each for each in entries if each not in _INCLUDE_KEYS):
            self.error(
                entries[other],
                f"a state that includes a chart has no `{other}` of its own. "
                "Put that in the included chart, or on a state around this one.",
            )
        chart = self.definitions.includable(self.place(entries["include"]), options["include"])
        self.draft.add_include(place, key, options.get("parent"), chart)
        if "exits" in entries:
            self.exits.append((key, entries["exits"]))

    def behavior(self, value: Value) -> Any:
        name, names = value.name(), self.draft.names
        if name in names.bound:
            return names.bound[name]
        skipped = names.stand_in(name, "behavior").skipped
        stand_in = scripted({"enter": [Step(lambda me, dt: skipped.append(name))]})
        # Wrapped, so that `review` takes it for Python code, which may change the state.
        return lambda: stand_in and stand_in()

    def row(self, value: Value) -> None:
        errors = len(self.problems.errors)
        entries = self.keys(value, "a transition", "transition")
        if "from" not in entries and isinstance(value.content, dict | None):
            text = 'a transition has no `from`. Name a state, or "*" for any.'
            self.error(value, text)
        draft, has = self.draft, self.draft.names.has
        setting: Setting = "event" if "on" in entries else "eventless"
        options = self.convert(
            entries,
            {
                "from": lambda source: draft.source(_names(source)),
                "to": self.outcomes,
                "on": self.events,
                "when": lambda v: as_function(
                    draft.step(self.place(v), v.text(), "condition", setting)
                ),
                "after": lambda v: self.time(v, quantities.delay),
                "do": lambda actions: as_function(*self.actions(actions, setting)),
                "animation": self.animation,
                "cooldown": lambda time: quantities.cooldown(time.text()),
                "immediate": _flag,
                "reenter": _flag,
                "rate": lambda v: self.amount(v, lambda text: quantities.rate(text, has), 0),
                "every": lambda v: self.time(v, lambda text: quantities.period(text, has)),
                "phase": Value.name,
                "suspend": _flag,
                "id": Value.name,
            },
        )
        if "from" in options:
            if len(self.problems.errors) > errors:
                # A part of the row was faulty, so keep only enough to check its states.
                options = {"from": options["from"], "to": options.get("to"), "on": "?"}
            draft.add_row(self.place(value), options.pop("from"), **options)

    def actions(self, value: Value, setting: Setting) -> list[Step]:
        steps = []
        for item in value.items():
            with self.at(item):
                steps.append(self.draft.step(self.place(item), item.text(), "action", setting))
        return steps

    def events(self, value: Value) -> list[Pattern]:
        return [self.draft.names.pattern(name) for name in _names(value)]

    def animation(self, value: Value) -> Any:
        if not isinstance(value.content, dict):
            return value.name()
        if list(value.content) != ["expr"]:
            raise ChartError("an animation is a name, or {expr: ...} to compute one. Write either.")
        return as_function(
            self.draft.step(self.place(value), value.content["expr"].text(), "value")
        )

    def time(self, value: Value, parse: Callable[[str], object]) -> Any:
        if not isinstance(value.content, list):
            return self.amount(value, parse, math.inf)
        ends = [quantities.duration(end.text()) for end in value.content]
        if len(ends) != 2 or None in ends:
            raise ChartError("a range of times is [low, high]. Write two times.")
        return ends

    def amount(self, value: Value, parse: Callable[[str], object], unset: float) -> Any:
        """What `parse` makes of the text, or else the text as an expression."""
        if (fixed := parse(value.text())) is not None:
            return fixed
        if isinstance(value.content, float):
            raise ChartError(f"{value.text()} is no amount. Write a finite number.")
        return self.draft.amount(self.place(value), value.text(), unset)

    def outcomes(self, value: Value) -> list[Outcome]:
        if isinstance(value.content, dict):
            choices = [
                {"to": Value(key, weight.line), "weight": weight}
                for key, weight in value.content.items()
            ]
        elif any(isinstance(item.content, dict) for item in value.items()):
            choices = [self.keys(item, "a choice", "choice") for item in value.items()]
        else:
            return [self.draft.outcome(_names(value))]
        if not choices or not all("to" in c and "weight" in c for c in choices):
            raise ChartError("a choice lacks its target or its weight. Give each both.")
        quantities.check_same_scale([choice["weight"].text() for choice in choices])
        readers = {"weight": self.weight, "animation": self.animation}
        outcomes = [
            self.draft.outcome(_names(c["to"]), **self.convert(c, readers)) for c in choices
        ]
        if any(quantities.plain(choice["weight"].text()).endswith("%") for choice in choices):
            quantities.check_percentages([outcome.weight for outcome in outcomes])
        return outcomes

    def weight(self, value: Value) -> Any:
        if not value.text().strip():
            raise ChartError("a weight is empty. Write a number, a percentage or an expression.")
        return self.amount(value, quantities.weight, 0)


def _names(value: Value) -> tuple[str, ...]:
    return tuple(item.name() for item in value.items())


def _flag(value: Value) -> bool:
    return quantities.flag(value.text())


def _limit(value: Value) -> float:
    if value.content in (math.inf, "unlimited"):
        return math.inf
    if not isinstance(limit := quantities.number(value.text()), int) or limit < 1:
        raise ChartError(
            f"max_postponed is {quote(value.text())}. Use a whole number above 0, or unlimited."
        )
    return float(limit)
