"""Keeps records, and asserts on them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeVar

import attrs

from ..chart.events import Key
from ..chart.ids import ActorId
from ..chart.keys import has_key, same_key
from ..chart.plan import misspelt_state
from ..errors import label
from ..kernel.mistakes import check_address
from ..kernel.records import Cause, Changed, Emitted, Played, Record, Spawned, Unhandled
from ..world.driver import Driver
from ..world.ref import ActorRef, BaseRef

Kind = TypeVar("Kind", bound=Record)


class Recorder:
    """An observer for a world or a machine: `StateMachine(chart, observer=recorder)`."""

    def __init__(self) -> None:
        self._all: list[Record] = []
        self._spawns: dict[ActorId | None, Spawned] = {}
        self._who: ActorId | str | None = None
        self._drivers: list[Driver] = []  # of the fixtures' worlds

    def __call__(self, record: Record) -> None:
        self._all.append(record)
        if isinstance(record, Spawned):
            self._spawns[record.actor] = record

    def of(self, who: ActorRef[Any] | ActorId | str) -> Recorder:
        """A live view of the records of one actor, or of every actor that has had that name."""
        who = who.id if isinstance(who, BaseRef) else who
        check_address(who)
        view = Recorder()
        vars(view).update(vars(self), _who=who)
        return view

    def clear(self) -> None:
        """Forget the records so far."""
        dropped = set(map(id, self.records))
        self._all[:] = [record for record in self._all if id(record) not in dropped]

    @property
    def records(self) -> list[Record]:
        """Every record, oldest first."""
        for driver in self._drivers:
            # Settle, or right after a `send` any assertion of absence would pass.
            engine = driver.engine
            is_free = not (engine.in_turn or engine.journal.flushing or engine.closing)
            if is_free and engine.inbox.done < engine.inbox.accepted and not engine.errors:
                driver.settle_now()
        if self._who is None:
            return list(self._all)
        actors = {id_ for id_, spawn in self._spawns.items() if self._who in (id_, spawn.name)}
        # Otherwise a misspelt name would pass every assertion that something did not happen.
        if not actors:
            raise LookupError(f"No actor {self._who!r} has started. Check the name, or settle.")
        return [record for record in self._all if record.actor in actors]

    @property
    def states(self) -> list[Key]:
        """The states entered, in order, each parent before its children."""
        return [key for record in self._only(Changed) for key in record.entered]

    @property
    def animations(self) -> list[str]:
        """The animations played."""
        return [record.animation for record in self._only(Played)]

    @property
    def emitted(self) -> list[Any]:
        """The values given to `me.emit`."""
        return [record.value for record in self._only(Emitted)]

    @property
    def unhandled(self) -> list[Any]:
        """The events that nothing took."""
        return [record.event for record in self._only(Unhandled)]

    def assert_visited(self, *keys: Key) -> None:
        """These states were entered in this order, maybe with others in between."""
        __tracebackhide__ = True
        self._assert_in_order(keys, self.states, "visited")

    def assert_played(self, *animations: str) -> None:
        """These animations were played in this order, maybe with others in between."""
        __tracebackhide__ = True
        self._assert_in_order(animations, self.animations, "played")

    def assert_never_visited(self, *keys: Key) -> None:
        """None of these states was entered."""
        __tracebackhide__ = True
        _check_names(keys, "assert_never_visited")
        for key in keys:
            if problem := misspelt_state(key, (spawn.chart for spawn in self._spawns.values())):
                raise AssertionError(problem)
        if visits := [
            r for r in self._only(Changed) if any(has_key(r.entered, key) for key in keys)
        ]:
            raise AssertionError(f"Expected no visit to {_list(keys)}, but:\n{self._lines(visits)}")

    def assert_all_handled(self) -> None:
        """Every event was taken by a row or a reaction."""
        __tracebackhide__ = True
        if records := self._only(Unhandled):
            raise AssertionError(f"Expected every event to be handled:\n{self._lines(records)}")

    def timeline(self, last: int = 20) -> str:
        """The latest records, a line each."""
        return self._lines(self.records, last)

    def _only(self, kind: type[Kind]) -> list[Kind]:
        return [record for record in self.records if isinstance(record, kind)]

    def _assert_in_order(self, wanted: Sequence[Key], seen: Sequence[Key], verb: str) -> None:
        __tracebackhide__ = True
        _check_names(wanted, f"assert_{verb}")
        rest = iter(seen)
        for index, item in enumerate(wanted):
            if not any(same_key(item, other) for other in rest):
                since = f" after {_list(wanted[:index])}" if index else ""
                raise AssertionError(
                    f"{label(item)} was not {verb}{since}. {verb.capitalize()}: "
                    f"{_list(seen) or 'nothing'}.\n{self.timeline()}"
                )

    def _lines(self, records: Sequence[Record], last: int = 20) -> str:
        lines = [f"  ... {len(records) - last} earlier"] if len(records) > last else []
        for record in records[-last:]:
            who = ""
            if spawn := self._spawns.get(record.actor):
                who = f"{spawn.name or spawn.chart} #{str(record.actor)[:8]}  "
            lines.append(f"  tick {record.tick:<5} {who}{_describe(record)}")
        return "\n".join(lines)


def _check_names(names: Sequence[object], method: str) -> None:
    if not names:
        raise TypeError(f"{method} needs at least one argument.")
    for name in names:
        if not isinstance(name, str | Enum):
            raise TypeError(f"{method} was given {name!r}. Pass each name as its own argument.")


def _list(keys: Sequence[Key]) -> str:
    return ("..., " if len(keys) > 30 else "") + ", ".join(map(label, keys[-30:]))


def _describe(record: Record) -> str:
    if not isinstance(record, Changed):
        own = [getattr(record, f.name) for f in attrs.fields(type(record)) if not f.inherited]
        return f"{type(record).__name__}({', '.join(repr(v) for v in own if v is not None)})"
    if record.source is None:
        return f"starts in {label(record.target)}"
    cause = record.cause
    why = f"by {cause}" if isinstance(cause, Cause) else f"on {label(cause)}"
    return f"{label(record.source)} -> {label(record.target)} {why}"


def settle_on_reading(recorder: Recorder, driver: Driver) -> None:
    recorder._drivers.append(driver)  # noqa: SLF001


def started_in(recorder: Recorder) -> set[ActorId | None]:
    return set(recorder._spawns)  # noqa: SLF001
