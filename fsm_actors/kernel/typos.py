"""Tells a misspelt tag, name or event from one that is rightly met with nothing. Not compiled.

Nobody may have a tag yet, so that alone is no mistake. It is taken for one only if the world has
something that was plainly meant. The kernel comes here only after a search has found nobody.
"""

from __future__ import annotations

import difflib
import inspect
import re
import warnings
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING

from ..chart.configuration import kind_of, remember
from ..chart.events import Signal, matches
from ..chart.keys import has_key
from ..chart.plan import misspelt_state
from ..errors import ChartError, Misspelt, label, suggest

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Plan
    from .world import WorldState

MOST_KEPT = 10_000  # tags, or names
_MOST_TOLD = 20
_COST_OF_A_COMPARISON = 100  # in actors read

_PACKAGE = __name__.partition(".")[0]
TAG, NAME, _CHART = "tag", "name", "chart"


class _Allowance:
    """A budget of work for checks.

    Once it is spent, each refusal earns a little back, which bounds the checks' cost.
    """

    def __init__(self, start: int) -> None:
        self._left = start

    def spend(self, work: int) -> bool:
        if self._left < 0:
            self._left += 4
            return False
        self._left -= work
        return True


class Typos:
    """What a world knows of its tags and names."""

    def __init__(self) -> None:
        # Those that some actor has surely had.
        self.had: dict[str, set[Key]] = {TAG: set(), NAME: set()}
        self._told: set[object] = set()
        self._reading, self._comparing = _Allowance(500_000), _Allowance(500_000)
        self._newest: object = None  # the newest actor when `_words` were read
        self._words: dict[tuple[str, Key], None] = {}  # the running actors' tags, names and charts
        self._innocent: dict[object, None] = {}  # keys that resemble none of those words

    def copy(self) -> Typos:
        """A copy for a fork, which need not repeat its origin's warnings."""
        twin = Typos()
        twin.had = {kind: set(keys) for kind, keys in self.had.items()}
        twin._told, twin._newest = set(self._told), self._newest
        twin._words, twin._innocent = dict(self._words), dict(self._innocent)
        return twin

    def check_unhandled(self, world: WorldState, plan: Plan, event: str) -> None:
        if (key := (plan, event)) in self._innocent or key in self._told:
            return
        if takes(plan, event) or not resembled(event, _event_names(plan)):
            remember(self._innocent, key, None)
        else:
            self._tell(world, key, Misspelt(no_row_takes(plan, event)))

    def check_state(self, world: WorldState, state: object) -> None:
        """Check the spelling of a state that `me.count` is given.

        It is called once for each state.
        """
        if not isinstance(state, str | Enum):
            raise TypeError(f"me.count was given the state {state!r}. Pass a key, tag= or radius=.")
        if slip := misspelt_state(state, world.plans):
            self._tell(world, state, Misspelt(slip))

    def check_kind(self, world: WorldState, kind: str) -> None:
        """Check the spelling of a kind that no link has had."""
        if (key := ("kind", kind)) in self._innocent or key in self._told:
            return
        alike = resembled(kind, filter(None, world.links.used))
        hint = suggest(kind, alike) if alike else ""
        if None in world.links.used and any(kind in plan.by_key for plan in world.plans.values()):
            hint = f"That is a state. Use me.count({kind!r}, linked=True), or filter me.linked()."
        if hint:
            self._tell(world, key, Misspelt(f"No link has had the kind {kind!r}. {hint}"))
        elif world.links.used:
            remember(self._innocent, key, None)

    def check(self, world: WorldState, kind: str, key: Key, asker: str) -> bool:
        """Check the spelling of a tag or a name that no actor has.

        Returns False if the check had to be put off.
        """
        # A shard knows only its own actors.
        if (word := (kind, key)) in self._told or world.views.is_partial:
            return True
        if (newest := next(reversed(world.actors), None)) != self._newest:
            if not self._reading.spend(len(world.actors) + _COST_OF_A_COMPARISON):
                return False
            self._read_words(world)
            self._newest = newest
        if word in self._words or word in self._innocent:
            if word in self._words and len(self.had[kind]) < MOST_KEPT:
                self.had[kind].add(key)
            return True
        if not self._comparing.spend(_COST_OF_A_COMPARISON * len(self._words)):
            return False

        def has_turned_up() -> bool:
            if key in self.had[kind] or (kind == NAME and key in world.names):
                return True
            return kind == TAG and any(has_key(a.tags, key) for a in world.actors.values())

        # A reload may have changed the tags since they were read.
        if (hint := self._hint(kind, key)) is None or has_turned_up():
            remember(self._innocent, word, None)
        else:
            problem = f"No actor has had the {kind} {label(key)}, which {asker} asks for. {hint}"
            self._tell(world, word, Misspelt(problem, has_turned_up))
        return True

    def _read_words(self, world: WorldState) -> None:
        kinds = {(actor.plan.name, actor.tags): None for actor in world.actors.values()}
        words: dict[tuple[str, Key], None] = {(TAG, t): None for _, tags in kinds for t in tags}
        words |= {(NAME, name): None for name in world.names}
        words |= {(_CHART, chart): None for chart, _ in kinds}
        if words != self._words:
            self._words, self._innocent = words, {}

    def _hint(self, kind: str, key: Key) -> str | None:
        if (_CHART, key) in self._words:
            given = f"tags=[{key!r}]" if kind == TAG else f"name={key!r}"
            return f"That is a chart's name. Spawn with {given}."
        if (other := NAME if kind == TAG else TAG, key) in self._words:
            return f"That is a {other}, which is another thing."
        alike = resembled(key, (word for of, word in self._words if of == kind))
        return suggest(key, alike) if alike else None

    def _tell(self, world: WorldState, key: object, warning: Misspelt) -> None:
        if len(self._told) >= _MOST_TOLD:
            return
        self._told.add(key)
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
            frame, level = frame.f_back, level + 1
        try:
            warnings.warn(warning, stacklevel=level)
        except Misspelt as error:
            if not world.busy:
                raise
            # Raising it here could break off a commit, or `on_error` could hide it.
            world.fail(error)


# Events.


def takes(plan: Plan, event: object) -> bool:
    """Whether any state of the chart has a use for the event."""
    if (known := plan.taken.get(kind := kind_of(event))) is None:
        patterns = (on for n in plan.nodes for on in (n.postpone, *(row.on for row in n.rows)))
        known = remember(plan.taken, kind, any(matches(on, event) for on in patterns))
    return known


def check_scheduled(plan: Plan, event: object) -> None:
    if not takes(plan, event):
        raise ChartError(f"me.schedule would do nothing. {no_row_takes(plan, event)}")


def check_raised(plan: Plan, event: object) -> None:
    """An included chart may raise an event for hosts that it lacks when it runs alone."""
    name = _name_of(event)
    if not takes(plan, event) and isinstance(name, str) and resembled(name, _event_names(plan)):
        raise ChartError(f"me.raise_event would do nothing. {no_row_takes(plan, event)}")


def no_row_takes(plan: Plan, event: object) -> str:
    hint = suggest(_name_of(event) or type(event).__name__, names := _event_names(plan))
    if type(event) is str and event in names:
        hint = "One takes the class of that name. Send an instance, or in a chart file, bind it."
    return f"No row of chart {plan.name!r} takes {label(event)}. {hint}"


def _name_of(event: object) -> Key | None:
    if isinstance(event, Signal):
        return event.name
    return event if isinstance(event, str | Enum) else None


def _event_names(plan: Plan) -> list[Key]:
    patterns = (on for node in plan.nodes for row in node.rows for on in row.on)
    return list({on.__name__ if isinstance(on, type) else on: None for on in patterns})


# Spelling.


def resembled(key: Key, known: Iterable[Key]) -> list[Key]:
    """The keys in `known` that `key` may be a misspelling of.

    A sibling, as "team2" is of "team1", does not count.
    """
    parts = _parts(key)
    return [other for other in known if _is_slip(parts, _parts(other))]


def _parts(key: Key) -> list[str]:
    text = str(key.name) if isinstance(key, Enum) else key
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _is_slip(parts: list[str], others: list[str]) -> bool:
    if "".join(parts) == "".join(others):
        return bool(parts)
    if len(parts) != len(others):
        return False
    (one, other), *more = [pair for pair in zip(parts, others, strict=True) if pair[0] != pair[1]]
    if more or one.isdigit() or min(len(one), len(other)) < 2:
        return False
    if one[0] != other[0]:  # as in "prey" and "grey", or "male" and "female"
        return len(one) > 3 and one == other[1:]
    if _stem(one) == _stem(other) or one + "d" == other or other + "d" == one:
        return False  # as in "hunter" and "hunted", or "close" and "closed"
    if sorted(one) == sorted(other) or _singular(one) == _singular(other):
        return True
    return difflib.SequenceMatcher(None, one, other).ratio() >= 0.75


def _stem(word: str) -> str:
    return re.sub(r"(ed|ee|er|ing)$", "", word)


def _singular(word: str) -> str:
    return re.sub(r"(ves|ies|f|y)$", "", word)
