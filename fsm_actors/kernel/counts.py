"""How many actors are in a state or have a tag, and how many have ended in a final state."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from ..errors import label

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..chart.events import Key
    from ..chart.ids import Address
    from .actor import Actor
    from .readers import Readers

Ending: TypeAlias = tuple[str, str, str | None]  # a chart, its final state, and a tag or None

MOST_ENDINGS = 1000  # Beyond this, no new tag is noted, so that unique tags cannot fill memory.


class Tally:
    """Counts the actors that are on view. A world makes its tally at the first count."""

    __slots__ = ("_counts", "_readers")

    def __init__(self, readers: Readers) -> None:
        self._counts: dict[tuple[object, object], int] = {}  # by state and tag; None means any
        self._readers = readers

    def fill(self, members: dict[Address, Actor]) -> None:
        first, size = None, 0  # a run of actors that are alike, which is counted in one go
        for address, actor in members.items():
            if isinstance(address, str):
                continue
            if first is not None and not _look_alike(first, actor):
                self.move(first, None, first.shown[0], size)  # type: ignore[index]
                size = 0
            first, size = actor, size + 1
        if first is not None:
            self.move(first, None, first.shown[0], size)  # type: ignore[index]

    def move(self, actor: Actor, old: int | None, new: int | None, size: int) -> None:
        """Move `size` actors like `actor` from one mask of states to another.

        A mask of None means not on view.
        """
        if old is None or new is None:
            self._add(actor, None, size if old is None else -size)
        if old is not None:
            for state in actor.configuration(old).active:
                self._add(actor, state, -size)
        if new is not None:
            for state in actor.configuration(new).active:
                self._add(actor, state, size)

    def _add(self, actor: Actor, state: Key | None, step: int) -> None:
        self._change(topic_of(state, None), step)
        for tag in actor.tags:
            self._change(topic_of(state, tag), step)

    def _change(self, topic: tuple[object, object], step: int) -> None:
        if count := self._counts.get(topic, 0) + step:
            self._counts[topic] = count
        else:
            del self._counts[topic]
        self._readers.touch(topic)

    def count(self, state: Key | None, tag: Key | None) -> int:
        return self._counts.get(topic_of(state, tag), 0)


def _look_alike(one: Actor, other: Actor) -> bool:
    is_same = one.plan is other.plan and one.tags is other.tags
    return is_same and one.shown[0] is other.shown[0]  # type: ignore[index]


def topic_of(state: Key | None, tag: Key | None) -> tuple[object, object]:
    return identity(state), identity(tag)


def identity(key: Key | None) -> object:
    """A form of `key` for dicts, where members of two `IntEnum`s with one value would be equal."""
    return key if key is None or isinstance(key, str) else (type(key), key)


def is_among(key: Key | None, keys: tuple[Key, ...]) -> bool:
    """A quicker `has_key`, which is also true for a `key` of None."""
    if key is None:
        return True
    for each in keys:
        if each is key:
            return True
        if type(each) is str and type(key) is str:
            text, other = each, key  # typed, so that Cython compares them as strings
            if len(text) == len(other) and text == other:
                return True
        elif isinstance(key, str) and each == key:
            return True
    return False


class Endings:
    """Counts the actors that have ended in a final state. Keys are kept as text, as in a save."""

    __slots__ = ("_charts", "revision", "totals", "unseen")

    def __init__(self) -> None:
        self.totals: dict[Ending, int] = {}
        self.unseen: dict[Ending, int] = {}  # the endings since the last commit
        self.revision = 0
        self._charts: dict[str, None] = {}

    def note(self, actor: Actor) -> None:
        chart, state = actor.plan.name, text_of(actor.config.state)
        self.add((chart, state, None), 1, 1)
        for tag in actor.tags:
            self.add((chart, state, text_of(tag)), 1, 1)

    def add(self, ending: Ending, count: int, unseen: int) -> None:
        if ending[2] is None or ending in self.totals or len(self.totals) < MOST_ENDINGS:
            self.totals[ending] = self.totals.get(ending, 0) + count
            if unseen:
                self.unseen[ending] = self.unseen.get(ending, 0) + unseen
            self._charts[ending[0]] = None
            self.revision += 1

    def publish(self, readers: Readers) -> None:
        for _, state, _ in self.unseen:
            readers.touch(state)
        self.unseen.clear()
        self.revision += 1

    def count(self, state: Key, tag: Key | None, with_unseen: bool) -> int:
        total, name, tag_name = 0, text_of(state), None if tag is None else text_of(tag)
        for chart in self._charts:
            if (ending := (chart, name, tag_name)) in self.totals:
                total += self.totals[ending] - (0 if with_unseen else self.unseen.get(ending, 0))
            elif len(self.totals) >= MOST_ENDINGS and (chart, name, None) in self.totals:
                raise ValueError(
                    f"Final states are counted for {MOST_ENDINGS:,} pairs of state and tag, and "
                    f"{label(state)} with {label(tag)} came too late. Count it without the tag."
                )
        return total

    def describe(self) -> list[list[object]]:
        """Each chart, state and tag, with its total and the part of that which is unseen."""
        endings = sorted(self.totals, key=_in_order)
        return [[*ending, self.totals[ending], self.unseen.get(ending, 0)] for ending in endings]

    def restore(self, described: Iterable[list[object]]) -> None:
        self.totals, self.unseen, self.revision = {}, {}, self.revision + 1
        for chart, state, tag, count, unseen in described:
            self.add((chart, state, tag), int(count), int(unseen))  # type: ignore[arg-type, call-overload]


def _in_order(ending: Ending) -> tuple[object, ...]:
    # Entries with a tag come first, so that reading them back does not pass `MOST_ENDINGS` early.
    return ending[2] is None, *ending


def text_of(key: object) -> str:
    return key if type(key) is str else str.__str__(key) if isinstance(key, str) else label(key)
