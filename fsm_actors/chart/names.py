"""Names states and transitions for snapshots, and matches transitions across chart versions.

Only a transition with a timer, a clock or a cooldown keeps state, and so needs a name. The name is
its `id`, or else its sources, events and targets, with a number if several share those. That number
shifts when a transition is added, so a file also has a *table* with a hash of each transition's
code.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from ..errors import ChartError, label, suggest
from .configuration import remember
from .gist import gist
from .plan import innermost, why_not_together
from .routes import find_route

if TYPE_CHECKING:
    from .configuration import Configuration
    from .events import Key
    from .plan import Node, Plan, Row


_IMMEDIATES = "immediate"


def key_name(key: Key) -> str:
    return label(key) if isinstance(key, Enum) else key


class Entry(NamedTuple):
    """One transition in a file's table."""

    name: str
    outline: str  # its sources, events and targets
    code: str  # a hash of its condition and action; empty if it has neither
    timing: str  # its `after`, `rate` or `every`

    @property
    def has_id(self) -> bool:
        return self.name.startswith("id ")


class Names:
    """The names of one plan's states and transitions. Get it from `names_of`, which caches."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.of = {node: key_name(node.key) for node in plan.nodes}
        self.nodes = {name: node for node, name in self.of.items()}
        self._completed: dict[tuple[str, ...], Configuration] = {}
        sources: dict[int, list[Row]] = defaultdict(list)
        for node in plan.nodes:
            for row in node.rows:
                if row.gated or row.clock is not None:
                    sources[row.number].append(row)
        self.named_rows = {number: rows[0] for number, rows in sorted(sources.items())}
        self.outlines = {number: self._outline(sources[number]) for number in self.named_rows}
        ids = {number: f"id {row.id}" for number, row in self.named_rows.items() if row.id}
        self.rows = _numbered({n: text for n, text in self.outlines.items() if n not in ids}) | ids
        self.timers = {node: [self.rows[row.number] for row in node.timers] for node in plan.nodes}

    @functools.cached_property
    def table(self) -> dict[int, Entry]:
        return {
            number: Entry(self.rows[number], self.outlines[number], _code_of(row), _timing_of(row))
            for number, row in self.named_rows.items()
        }

    @functools.cached_property
    def immediates(self) -> Entry:
        """One more entry for a file's table, which stands for all the immediate transitions."""
        rows = [row for node in self.plan.nodes for row in node.rows if row.immediate]
        parts = [part for row in rows for part in (self.of[row.source], row.when, row.after)]
        return Entry(_IMMEDIATES, "", gist(parts, "body"), "")

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            hint = suggest(name, list(self.nodes)[1:])
            raise ChartError(f"Chart {self.plan.name!r} has no state {name!r}. {hint}")
        return self.nodes[name]

    def leaves(self, names: Iterable[str]) -> tuple[Node, ...]:
        """The innermost of those saved states. `ChartError` if they can no longer coexist."""
        nodes = [self.node(name) for name in names]
        leaves = innermost(nodes)
        if why_not_together(leaves) or any(node.history for node in nodes):
            raise ChartError(
                f"In chart {self.plan.name!r}, the states {[self.of[node] for node in nodes]} "
                "cannot be active together, now that they are nested differently."
            )
        return leaves

    def configuration(self, names: Iterable[str]) -> Configuration:
        """Those saved states, plus the parents, regions and first children added since."""
        if known := self._completed.get(key := tuple(names)):
            return known
        plan, root = self.plan, self.plan.nodes[0]
        route = find_route(plan.configuration(1), root, root, self.leaves(key) or root.initial, {})
        return remember(self._completed, key, plan.configuration(1 | route.enter_mask))

    def _outline(self, rows: list[Row]) -> str:
        row = rows[0]
        words = [
            f"from {sorted(self.of[r.source] for r in rows)}" if row.source.index else "from ANY"
        ]
        if row.on:
            events = (on.__name__ if isinstance(on, type) else key_name(on) for on in row.on)
            words.append("on " + "|".join(events))
        if row.choices:
            words.append(f"to {[self.of[n] for c in row.choices for n in c.targets or ()]}")
        return " ".join(words)


names_of = functools.lru_cache(maxsize=256)(Names)


class Match:
    """Pairs a chart's transitions with those of the chart that a snapshot was taken under."""

    def __init__(self, names: Names, old: Iterable[Entry] | None) -> None:
        """`old` is None for a file of version 1, which has no table."""
        self.names = names
        self.has_table = old is not None
        self.old: dict[int, Entry] = {}  # by the number of the new transition that each matches
        self.doubts: dict[str, None] = {}  # warnings about uncertain matches that have fired
        self._unsure: set[str] = set()
        self._left_new = dict(names.table)
        self.has_new_immediates = False  # as far as the table shows
        if old is None:
            self._pair_by_place()
            return
        self._left_old = {entry.name: entry for entry in old}
        immediates = self._left_old.pop(_IMMEDIATES, None)
        self.has_new_immediates = immediates is not None and immediates != names.immediates
        groups = Counter(entry.outline for entry in self._left_old.values())
        groups.subtract(entry.outline for entry in self._left_new.values())
        self._pair(lambda entry: entry.has_id and entry.name)
        self._pair(lambda entry: (entry.outline, entry.code, entry.timing), in_order=True)
        self._pair(lambda entry: (entry.outline, entry.code))
        self._pair(lambda entry: entry.code)
        # A transition whose code was edited, where its outline has as many transitions as before.
        self._pair(lambda entry: not groups[entry.outline] and entry.outline)
        self._unsure = set(self._left_old)
        self._pair(lambda entry: entry.outline, in_order=True, unsure=True)
        if not self._left_new:
            self._unsure -= set(self._left_old)  # The unmatched ones were simply removed.

    def _pair_by_place(self) -> None:
        counts = Counter(self.names.outlines.values())
        for number, name in _numbered(self.names.outlines).items():
            self.old[number] = entry = self.names.table[number]._replace(name=name)
            if counts[entry.outline] > 1:
                self._unsure.add(name)

    def _pair(
        self, key: Callable[[Entry], object], in_order: bool = False, unsure: bool = False
    ) -> None:
        """Pair entries whose key is unique on both sides or, with `in_order`, equally frequent.

        With `unsure`, pair as many as possible, whatever the counts.
        """
        olds, news = defaultdict(list), defaultdict(list)
        for entry in self._left_old.values():
            olds[key(entry)].append(entry)
        for number, entry in self._left_new.items():
            news[key(entry)].append(number)
        for shared in filter(None, olds):
            counts = len(olds[shared]), len(news[shared])
            if unsure or counts == (1, 1) or (in_order and counts[0] == counts[1]):
                for entry, number in zip(olds[shared], news[shared], strict=False):
                    new = self._left_new[number]
                    if not (entry.has_id and new.has_id) or entry.name == new.name:
                        self.old[number] = self._left_old.pop(entry.name)
                        del self._left_new[number]

    def is_retimed(self, row: Row) -> bool:
        """Whether a transition is new, or has another `after`, `rate` or `every` than it had."""
        old = self.old.get(row.number)
        return old is None or old.timing != self.names.table[row.number].timing

    def note_fired(self, names: Iterable[str]) -> None:
        """Warn if any of these cooling transitions is mismatched, and so might fire again."""
        for name in names:
            is_known = self.has_table or any(entry.name == name for entry in self.old.values())
            if name in self._unsure or not is_known:
                text = (
                    f"In chart {self.names.plan.name!r}, a row {name} has fired, and it is not "
                    "certain which row that is now. It may fire again, and another may stay off. "
                    "Give such rows an id."
                )
                self.doubts[text] = None


@functools.lru_cache(maxsize=256)
def exact_match(plan: Plan) -> Match:
    return Match(names := names_of(plan), names.table.values())


def _numbered(outlines: dict[int, str]) -> dict[int, str]:
    seen: Counter[str] = Counter()
    names = {}
    for number, outline in outlines.items():
        seen[outline] += 1
        names[number] = outline if seen[outline] == 1 else f"{outline} #{seen[outline]}"
    return names


def _timing_of(row: Row) -> str:
    for kind, value in ("after", row.after), ("rate", row.rate), ("every", row.every):
        if value is not None:
            return f"{kind} {gist([value], 'body') if callable(value) else value}"
    return ""


def _code_of(row: Row) -> str:
    return "" if row.when is row.do is None else gist([row.when, row.do], "name")
