"""What a search needs to know of a world or a lone machine between two ticks.

A *moment* is a tick after which an event might do something that it would not have done before:
mail is in flight, a state has changed, or a deadline is near. Times are taken relative to the
present, so that a world which has only waited longer counts as the same.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Container, Hashable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..chart.annotations import field_names, field_values
from ..chart.names import names_of
from ..engine.description import describe_actor
from ..engine.map_description import describe_map
from ..kernel.actor import Actor
from ..kernel.links import lower_links
from ..kernel.snapshots import capture, retime
from ..kernel.witnesses import time_readers
from ..values.digest import hash_part
from ..values.immutable import ATOMS

if TYPE_CHECKING:
    from ..chart.plan import Node, Plan
    from ..engine.engine import Engine
    from ..kernel.machine import Machine
    from .stories import Play

LEAD = 3  # ticks before a deadline from which an event, its mail and the answer can still race it
_GRID_SECONDS = 0.2  # between the moments of a state whose code keeps time by itself
_FINE_SECONDS = 10  # of such a state's age, after which its moments thin out
_BLIND_SECONDS = 60  # for which such a state is waited on

About = tuple[Hashable, ...]  # an actor's name or else its chart's, then the part of the actor
Fact = tuple[About, Hashable]


class Time(NamedTuple):
    """The value of a fact about a deadline or an age. Such facts are many, so they wait longer."""

    delay: float  # in events of a story


class ClockReaders:
    """The code that has been seen to read the time. No deadline marks when it acts differently."""

    def __init__(self) -> None:
        self.of_now: set[str] = set()  # charts
        self.of_age: set[tuple[str, str]] = set()  # charts and states

    def __len__(self) -> int:
        return len(self.of_now) + len(self.of_age)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        time_readers.append(self._note)
        try:
            yield
        finally:
            time_readers.remove(self._note)

    def _note(self, plan: Plan, node: Node | None) -> None:
        if node is None:
            self.of_now.add(plan.name)
        else:
            self.of_age.add(_place(plan, node))


def _place(plan: Plan, node: Node) -> tuple[str, str]:
    return plan.name, names_of(plan).of.get(node, "")


class _Described:
    """An actor as its latest turn left it, with its times set apart."""

    def __init__(self, actor: Machine) -> None:
        fields = describe_actor(actor) if isinstance(actor, Actor) else capture(actor)
        self.dues: list[tuple[Hashable, float]] = []
        retime(
            fields, lambda time, due: None if due is None else self.dues.append((frozen(due), time))
        )
        states = fields.pop("states")
        for part in "links", "link_changes":  # These change while the actor sleeps.
            fields.pop(part, None)
        self.who = who = fields.get("name") or actor.plan.name
        self.here = tuple(states)
        self.stream: int = fields.pop("random")
        self.facts: list[Fact] = [((who, "states"), self.here)]
        self.numbers: dict[About, float] = {}
        for name, value in _fields_of(fields.pop("data")):
            self._take((who, "data", name), value)
        for letter in fields.get("postponed", ()):
            self._take((who, "postponed"), letter["event"])

        for name, state in states.items():
            for attribute, value in state.pop("attributes").items():
                self._take((who, name, attribute), value)
        for number, time in enumerate(reversed(fields.pop("restart_times", ()))):
            self.dues.append((("restart", number), time + fields["on_error"]["within"]))

        self.rest: int = _hash((self.facts, frozen(states), frozen(fields)))
        # The unnamed actors of a chart share one `who`, so each fact also names the actor's states.
        # Only a lone machine can afford that for its numbers too.
        is_alone, numbers = not isinstance(actor, Actor), self.numbers.items()
        self.facts += numbers if is_alone else ()
        if fields.get("name") is None:
            self.facts += [((*about, self.here), value) for about, value in self.facts[1:]]
        self.facts += () if is_alone else numbers

    def _take(self, about: About, value: Any) -> None:
        if type(value) in (int, float):
            self.numbers[about] = value
        else:
            self.facts.append((about, frozen(value)))


class Moment:
    """`earlier` is a previous moment, whose descriptions of sleeping actors are reused."""

    def __init__(self, play: Play, readers: ClockReaders, earlier: Moment | None) -> None:
        self._time, self._readers, self.now = play.time, readers, play.time.now
        self.actors: dict[Hashable, _Described] = {}
        self.described = 0  # how many actors were not reused
        self.facts: list[Fact] = []  # A new fact makes the moment worth a search.
        self.deadlines: dict[Hashable, int] = {}  # the ticks of deadlines that are still far off
        self.next: int | None = None  # the next moment's tick, as far as it can be foreseen
        self.contests: list[Hashable] = []  # ties that the seed will decide in the next tick
        self.has_inner_ties = False  # whether others may arise within a tick, and so go unseen

        parts: list[object] = [play.engine and self._take_world(play.engine)]
        for who, actor in sorted(play.machines.items()):
            known = earlier and earlier.actors.get(who)
            if not known or not earlier or actor.now >= earlier.now:
                known = _Described(actor)
                self.described += 1
            self.actors[who] = known
            self.facts += known.facts
            left = [
                (name, ticks)
                for name, due in known.dues
                if (ticks := self._take_deadline((known.who, name), known.here, due))
            ]
            parts.append((known.rest, left, self._take_ages(actor, known)))
        self._rest = _hash(parts)

    def key(self, without: Container[Hashable] = ()) -> int:
        """Equal for moments with one future, apart from chance and the numbers in `without`."""
        numbers = (actor.numbers.items() for actor in self.actors.values())
        return _hash([self._rest, [n for some in numbers for at, n in some if at not in without]])

    def _take_deadline(self, timer: About, here: Hashable, due: float) -> float:
        """Returns the ticks that are left or, in exact time, the seconds."""
        if due == math.inf:
            return due
        tick = self._time.first_tick_at(due * (1 - 1e-12))
        left = max(0, tick - self._time.tick)
        if left <= LEAD:
            self.facts.append(((*timer, left), Time(0.5 if left == 1 else 1.5)))
        else:
            self.deadlines[timer, here] = tick
        if left:
            self._foresee(max(left - LEAD, 1))
        return round(due - self.now, 9) if left and self._time.is_exact else left

    def _take_ages(self, actor: Machine, known: _Described) -> list[float]:
        """For code that reads the clock, or runs each tick. Returns the times that it can read."""
        time, who = self._time, known.who
        reads_now = actor.plan.name in self._readers.of_now
        since: dict[Hashable, float] = {}
        if reads_now or self._readers.of_age:
            for node in actor.config.nodes:
                if reads_now or _place(actor.plan, node) in self._readers.of_age:
                    since[node.index] = actor.visits[node.index].entered_at
        if reads_now:  # A field may hold the time of something.
            numbers = known.numbers.items()
            since |= {name: n for name, n in numbers if type(n) is float and 0 < n <= time.now}
        readable = [time.now if reads_now else round(time.now - at, 9) for at in since.values()]
        since |= {visit.node.index: visit.entered_at for visit in actor.updating}
        for rows in actor.config.phased.values():
            since |= {owner: actor.visits[owner].entered_at for _, owner, _ in rows}

        second = max(1, time.rate)  # in ticks
        for name, start in since.items():
            born = round(start * time.rate)
            age, step = time.tick - born, max(1, int(_GRID_SECONDS * time.rate))
            if age <= _FINE_SECONDS * second:
                self.facts.append(((who, "age", name, age // step), Time(1)))
            else:
                step = age // 10
            self._foresee(step - age % step)
            if age < (blind := _BLIND_SECONDS * second):
                self.deadlines[who, "age", known.here] = born + int(blind)
        return readable

    def _take_world(self, engine: Engine) -> object:
        """Returns what the world holds besides its running actors, such as mail and the map."""
        senders: dict[tuple[object, object], set[object]] = {}
        mail = []
        for sender, to, event in sorted(engine.mail.waiting(), key=lambda piece: piece[0] or 0):
            mail.append((sender, to, value := frozen(event)))
            actor = engine.find(to)
            who = actor and _name_of(actor)
            self.facts.append(((who, "mail"), value))
            senders.setdefault((to, who), set()).add(sender)
        self.contests = [("mail", who) for (_, who), some in senders.items() if len(some) > 1]
        if engine.map is not None and (len(engine.map.movers) > 1 or len(engine.map.changes) > 1):
            self.contests.append("map")
        options = engine.options
        self.has_inner_ties = options.turns or options.exact or len(options.phases) > 1
        if is_in_flux(engine) or engine.views.pending or engine.links.requests:
            self._foresee(1)
        departed = [frozen(describe_actor(actor)) for actor in engine.departed]
        watches = sorted(engine.mail.watches.links()), engine.mail.new_watches
        ended = engine.endings.describe()  # which `me.count` reads
        self.facts += [((chart, "ended", state, tag), n) for chart, state, tag, n, _ in ended]
        places = frozen(engine.map and describe_map(engine.map))
        return mail, departed, watches, ended, places, self._take_links(engine)

    def _take_links(self, engine: Engine) -> object:
        """Returns the links, and the changes to them that the next commit will make."""
        links = []
        for who, actor in sorted(engine.actors.items()) if engine.links.used else ():
            for other, kinds in lower_links(actor):
                links.append((who, other.id, kinds))
                self.facts.append(((_name_of(actor), "link", _name_of(other)), kinds))
        changes = sorted((actor.id, asked) for actor, asked in engine.links.requests.items())
        for actor, asked in engine.links.requests.items():
            self.facts.append(((_name_of(actor), "link changes"), tuple(asked)))
        return links, changes

    def _foresee(self, ticks: int) -> None:
        tick = self._time.tick + ticks
        self.next = tick if self.next is None else min(self.next, tick)


def _name_of(actor: Actor) -> str:
    return actor.name or actor.plan.name


def _hash(parts: object) -> int:
    """At 64 bits, two of a million moments will hardly ever share one."""
    return hash(repr(parts))


def is_in_flux(engine: Engine | None) -> bool:
    """Whether something is on its way, which the next tick will deliver."""
    if engine is None:
        return False
    mail, rates = engine.mail, engine.views.readers
    return bool(mail.outbox or engine.departed or mail.new_watches or rates.touched or rates.stale)


def outline(play: Play) -> tuple[int, ...]:
    """A cheap summary that differs once an actor has changed its state."""
    return tuple([actor.config.mask for actor in play.machines.values()])


def _fields_of(data: object) -> list[tuple[Any, Any]]:
    cls: type = type(data)
    if isinstance(data, dict):
        return list(data.items())
    if field_names(cls) is None:
        return [("", data)]
    return list({**field_values(data), **getattr(data, "__dict__", {})}.items())


def frozen(value: object) -> Hashable:
    """A hashable form that is equal for equal values."""
    try:
        return value if type(value) in ATOMS else hash_part("", {"": value})
    except TypeError:  # Values that are not plain cannot be compared, so each counts as new.
        return os.urandom(8)
