"""What a search needs to know of a world between two ticks.

A *moment* is a tick after which an event might do something that it would not have done before:
mail is in flight, a state has changed, or a deadline is near. Times are taken relative to the
present, so that a world which has only waited longer counts as the same.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from typing import TYPE_CHECKING, Any
from unittest import mock

from ..engine.description import describe_actors, describe_settings
from ..engine.immutable import ATOMS
from ..machine.context import Context, machine_behind
from ..machine.names import names_of
from ..storage.digest import hash_part
from ..storage.layout import field_names

if TYPE_CHECKING:
    from ..chart.plan import Node, Plan
    from ..engine.actor import Actor
    from ..engine.engine import Engine

LEAD = 3  # ticks before a deadline from which an event, its mail and the answer can still race it
_GRID_SECONDS = 0.2  # between the moments of a state whose code keeps time by itself
_FINE_SECONDS = 10  # of such a state's age, after which its moments thin out
_BLIND_SECONDS = 60  # for which such a state is waited on

Fact = tuple[Hashable, Hashable]  # what it is about, and its value


class ClockReaders:
    """The code that has been seen to read the time. No deadline says when it will act otherwise."""

    def __init__(self) -> None:
        self.of_now: set[str] = set()  # charts
        self.of_age: set[tuple[str, str]] = set()  # charts and states

    def __len__(self) -> int:
        return len(self.of_now) + len(self.of_age)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """It wraps the two properties, so that they cost nothing more outside a search."""
        now, age = (vars(Context)[name].fget for name in ("now", "time_in_state"))

        def read_now(me: Context[Any]) -> Any:
            self.of_now.add(machine_behind(me).plan.name)
            return now(me)

        def read_age(me: Context[Any]) -> Any:
            machine = machine_behind(me)
            self.of_age.add(_place(machine.plan, machine.visit.node))
            return age(me)

        with mock.patch.multiple(Context, now=property(read_now), time_in_state=property(read_age)):
            yield


def _place(plan: Plan, node: Node) -> tuple[str, str]:
    return plan.name, names_of(plan).of.get(node, "")


class Moment:
    def __init__(self, engine: Engine, readers: ClockReaders) -> None:
        self._time, self._readers = engine.time, readers
        self.facts: list[Fact] = []  # small things that are so; a new one makes it worth a look
        self.deadlines: dict[Hashable, int] = {}  # the ticks of those that are still far off
        self.next: int | None = None  # the next moment's tick, as far as it can be foreseen
        self.streams: dict[int, tuple[int, Hashable]] = {}  # each actor's generator and states
        self.contests: list[Hashable] = []  # that the seed will decide in the next tick

        settings = describe_settings(engine)
        parts = [frozen(settings.get("map"))]
        running = engine.actors
        for _, _, fields in describe_actors(engine, engine.mail.watches.watchers):
            if (actor := running.get(fields["id"])) is not None:
                parts.append(self._take_actor(actor, fields))
            parts.append(frozen(fields))
        self._take_mail(engine)
        # Only its hash is kept, and at 64 bits two of a million moments will hardly ever share one.
        self.key = hash(repr(parts))

    def _take_actor(self, actor: Actor, fields: dict[str, Any]) -> Hashable:
        """Takes out of `fields` whatever holds a time, and returns that in relative terms."""
        who, states = actor.name or actor.plan.name, fields.pop("states")
        here = tuple(states)
        first = len(self.facts)
        self.facts.append(((who, "states"), here))
        self.streams[actor.id] = fields.pop("random"), (who, here)
        data = fields.pop("data")
        values = _fields_of(data)
        self.facts += [((who, "data", name), frozen(value)) for name, value in values]
        for letter in fields.get("postponed", ()):
            self.facts.append(((who, "postponed"), frozen(letter["event"])))

        dues: list[tuple[Hashable, float]] = list(fields.pop("cooldowns", {}).items())
        for entry in fields.pop("scheduled", ()):
            dues.append((frozen((entry["key"], entry["event"])), entry["due"]))
        del fields["started_at"]
        for name, state in [("", fields), *states.items()]:
            state.pop("entered_at", None)
            dues += state.pop("timers", {}).items()
            dues += [(row, clock[0]) for row, clock in state.pop("clocks", {}).items()]
            for attribute, value in state.get("attributes", {}).items():
                self.facts.append(((who, name, attribute), frozen(value)))
        if restarts := fields.pop("restart_times", None):
            within = fields["on_error"]["within"]
            dues += [(("restart", n), time + within) for n, time in enumerate(reversed(restarts))]
        left = [(name, self._take_deadline((who, name), here, due)) for name, due in dues]
        ages = self._take_ages(actor, who, here, values)
        return [value for _, value in self.facts[first:]], left, ages, frozen(states)

    def _take_deadline(self, timer: Hashable, here: Hashable, due: float) -> float:
        """Returns the ticks that are left."""
        if due == math.inf:
            return due
        tick = self._time.first_tick_at(due * (1 - 1e-12))
        left = max(0, tick - self._time.tick)
        if left <= LEAD:
            self.facts.append((timer, ("left", left)))
        else:
            self.deadlines[timer, here] = tick
        if left:
            self._foresee(max(left - LEAD, 1))
        return left

    def _take_ages(
        self, actor: Actor, who: str, here: Hashable, values: list[tuple[Any, Any]]
    ) -> list[float]:
        """For code that reads the clock, or adds up `dt`. Returns the times that it can read."""
        machine, time = actor.instance, self._time
        reads_now = actor.plan.name in self._readers.of_now
        since: dict[Hashable, float] = {}
        if reads_now or self._readers.of_age:
            for node in machine.config.nodes:
                if reads_now or _place(actor.plan, node) in self._readers.of_age:
                    since[node.index] = machine.visits[node.index].entered_at
        if reads_now:  # A field may hold the time of something.
            since |= {name: v for name, v in values if type(v) is float and 0 < v <= time.now}
        readable = [time.now if reads_now else round(time.now - at, 9) for at in since.values()]
        since |= {visit.node.index: visit.entered_at for visit in machine.updating}

        for name, start in since.items():
            born = round(start * time.rate)
            age, step = time.tick - born, max(1, int(_GRID_SECONDS * time.rate))
            if age <= _FINE_SECONDS * time.rate:
                self.facts.append(((who, "age", name, age // step), True))
            else:
                step = age // 10
            self._foresee(step - age % step)
            if age < (blind := _BLIND_SECONDS * time.rate):
                self.deadlines[who, "age", here] = born + int(blind)
        return readable

    def _take_mail(self, engine: Engine) -> None:
        senders: dict[Hashable, set[object]] = {}
        for sender, to, event in engine.mail.waiting():
            actor = engine.directory.find(to)
            who = actor and (actor.name or actor.plan.name)
            self.facts.append(((who, "mail"), frozen(event)))
            senders.setdefault((to, who), set()).add(sender)
        self.contests = [("mail", to) for to, some in senders.items() if len(some) > 1]
        if engine.map is not None and (len(engine.map.moves) > 1 or len(engine.map.changes) > 1):
            self.contests.append("map")
        if engine.options.turns:
            self.contests.append("turns")
        if is_in_flux(engine) or engine.views.pending:
            self._foresee(1)

    def _foresee(self, ticks: int) -> None:
        tick = self._time.tick + ticks
        self.next = tick if self.next is None else min(self.next, tick)


def is_in_flux(engine: Engine) -> bool:
    """Whether something is on its way, which the next tick will deliver."""
    return bool(engine.mail.outbox or engine.departed or engine.mail.new_watches)


def outline(engine: Engine) -> list[int]:
    """Quick to take, and differs once an actor has changed its state."""
    return [actor.instance.config.mask for actor in engine.actors.values()]


def _fields_of(data: object) -> list[tuple[Any, Any]]:
    cls: type = type(data)
    if isinstance(data, dict):
        return list(data.items())
    if (names := field_names(cls)) is None:
        return [("", data)]
    own = {name: getattr(data, name, None) for name in names}
    return list((own | getattr(data, "__dict__", {})).items())


def frozen(value: Any) -> Hashable:
    """Equal for equal values. It is several times quicker than a digest."""
    cls: type = type(value)
    return value if cls in ATOMS else _freezer(cls)(value)


@functools.lru_cache(maxsize=1024)
def _freezer(cls: type) -> Callable[[Any], Hashable]:
    if cls in (list, tuple):
        return lambda items: tuple([x if type(x) in ATOMS else frozen(x) for x in items])
    if cls in (dict, Counter):
        return lambda pairs: tuple([(frozen(k), frozen(v)) for k, v in pairs.items()])
    if issubclass(cls, Enum):
        return repr
    if (names := field_names(cls)) and not cls.__dictoffset__:
        read = operator.attrgetter(*names)
        return lambda value: (cls.__name__, frozen(read(value)))
    if names is not None:
        return lambda value: (cls.__name__, frozen(_fields_of(value)))
    return _hashed


def _hashed(value: object) -> Hashable:
    try:
        return hash_part("", {"": value})
    except TypeError:  # It is not plain, so nothing says that two are alike.
        return os.urandom(8)
