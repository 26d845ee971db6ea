"""Queues: `resource` is the chart of an actor that lends out a limited number of units.

An actor mails it `Request`, gets `Granted` once a unit is free, and mails `Release` to give the
unit back. Spawn one with `world.spawn(resource, Resource(capacity), name=...)`.
"""

import bisect
import heapq
import logging
import math
from collections.abc import Mapping
from numbers import Real

import attrs

from .chart.chart import Chart
from .chart.events import Claim, Down
from .chart.ids import ActorId
from .errors import check_count
from .kernel.context import Context

__all__ = ["Granted", "Release", "Request", "Resource", "resource"]

logger = logging.getLogger("fsm_actors")

_MOST_CLASSES = 20  # of priority, beyond which they get no waits of their own


@attrs.frozen
class Request(Claim):
    """Asks for one unit. The lowest `priority` is served first, and equals in order of arrival."""

    priority: float = 0

    def __attrs_post_init__(self) -> None:
        priority = self.priority
        if type(priority) is not int and (not isinstance(priority, Real) or math.isnan(priority)):
            raise TypeError(f"priority is {priority!r}. Use a number.")


@attrs.frozen
class Granted:
    """The answer to a `Request`, once the unit is its sender's."""


@attrs.frozen
class Release:
    """Gives a unit back. From an actor that holds none, it withdraws that actor's requests."""


_GRANTED = Granted()


@attrs.define
class Resource:
    """The data of a `resource`, which has `capacity` units. `ref.set` can change that number.

    Others see `capacity`, `busy` (the units in use) and `waiting` (the requests) in its view.
    """

    _capacity: int = 1
    busy: int = attrs.field(default=0, init=False)
    waiting: int = attrs.field(default=0, init=False)

    # A heap of requests: priority, number, sender and time. Those that were withdrawn stay in it.
    _line: list[tuple[float, int, ActorId, float]] = attrs.field(factory=list, init=False)
    _asked: int = attrs.field(default=0, init=False)
    _open: dict[ActorId, list[int]] = attrs.field(factory=dict, init=False)  # numbers, by sender
    _holders: dict[ActorId, int] = attrs.field(factory=dict, init=False)

    # Sums over time, from the start until `_counted`.
    _began: float = attrs.field(default=0.0, init=False)
    _counted: float = attrs.field(default=0.0, init=False)
    _units: int = attrs.field(default=-1, init=False)  # the capacity since then, once it starts
    _offered: float = attrs.field(default=0.0, init=False)
    _used: float = attrs.field(default=0.0, init=False)
    _queued: float = attrs.field(default=0.0, init=False)
    # The number served and their total wait: by priority, and under None for all.
    _waits: dict[float | None, list[float]] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self.capacity = self._capacity

    @property
    def capacity(self) -> int:
        """The number of units. Anything but a whole number of 0 or more is refused."""
        return self._capacity

    @capacity.setter
    def capacity(self, capacity: int) -> None:  # A validator would slow the other fields too.
        self._capacity = check_count(capacity, "capacity", least=0)

    def metrics(self, now: float) -> dict[str, float | None]:
        """From its start until `now`, which is `world.now`. A mean of nothing is `None`.

        `served` counts the grants, and `wait` is their mean wait. With 2 to 20 priorities there is
        also `wait(1)` and so on for each. `queue` is the mean number of requests that were waiting,
        and `utilization` the share of the capacity that was in use, both weighted by time.
        """
        return metrics_of(self.sums(now))

    def sums(self, now: float) -> dict[str, float]:
        """@private From its start until `now`. Those of a shorter stretch are differences."""
        rest = max(0.0, now - self._counted)
        sums = {
            "time": now - self._began,
            "offered": self._offered + max(self._units, self.busy) * rest,
            "used": self._used + self.busy * rest,
            "queued": self._queued + self.waiting * rest,
        }
        classes = sorted(priority for priority in self._waits if priority is not None)
        for group in None, *(classes if len(classes) <= _MOST_CLASSES else ()):
            suffix = "" if group is None else f"({float(group):.15g})"
            sums[f"served{suffix}"], sums[f"wait{suffix}"] = self._waits.get(group, (0, 0.0))
        return sums

    def _count_up_to(self, now: float) -> None:
        if self._units < 0:
            self._began = self._counted = now
        span, self._counted = now - self._counted, now
        self._offered += max(self._units, self.busy) * span  # Holders outlast a cut in capacity.
        self._used += self.busy * span
        self._queued += self.waiting * span
        self._units = self._capacity

    def _grant(self, me: "Context[Resource]", who: ActorId, priority: float, wait: float) -> None:
        self.busy += 1
        self._holders[who] = self._holders.get(who, 0) + 1
        me.send(who, _GRANTED)
        for group in None, priority:
            if (sums := self._waits.get(group)) is not None:
                sums[0] += 1
                sums[1] += wait
            elif len(self._waits) <= _MOST_CLASSES + 1:
                self._waits[group] = [1, wait]

    def _withdraw(self, who: ActorId) -> None:
        self.waiting -= len(self._open.pop(who, ()))
        if len(self._line) > 2 * self.waiting + 8:
            self._line = sorted(e for e in self._line if self._is_open(e[1], e[2]))

    def _is_open(self, number: int, who: ActorId) -> bool:
        """For a request in the heap. An actor's withdrawn requests are older than its open ones."""
        return who in self._open and number >= self._open[who][0]

    # The chart's actions. Each first counts the time since the one before.

    def serve(self, me: "Context[Resource]") -> None:
        """@private"""
        self._count_up_to(now := me.now)
        while self.waiting and self.busy < self._capacity:
            priority, number, who, since = heapq.heappop(self._line)
            if self._is_open(number, who):
                numbers = self._open[who]
                del numbers[bisect.bisect_left(numbers, number)]
                if not numbers:
                    del self._open[who]
                self.waiting -= 1
                self._grant(me, who, priority, now - since)

    def request(self, me: "Context[Resource]", priority: float) -> None:
        """@private"""
        if (who := me.sender) is None:
            return logger.warning("A resource ignores a Request that comes from no actor.")
        self._count_up_to(now := me.now)
        me.watch(who)
        if self.busy < self._capacity and not self.waiting:
            return self._grant(me, who, priority, 0.0)
        self._asked += 1
        self.waiting += 1
        heapq.heappush(self._line, (priority, self._asked, who, now))
        self._open.setdefault(who, []).append(self._asked)

    def release(self, me: "Context[Resource]") -> None:
        """@private"""
        self._count_up_to(me.now)
        if (who := me.sender) in self._holders:
            self.busy -= 1
            if left := self._holders.pop(who) - 1:
                self._holders[who] = left
            if self.waiting:
                self.serve(me)
        elif who is not None:
            self._withdraw(who)

    def take_back(self, me: "Context[Resource]", who: ActorId) -> None:
        """@private"""
        if who in self._holders or who in self._open:
            self._count_up_to(me.now)
            self.busy -= self._holders.pop(who, 0)
            self._withdraw(who)
            self.serve(me)


def metrics_of(sums: Mapping[str, float]) -> dict[str, float | None]:
    """What `Resource.metrics` gives, from the `sums` of any stretch of time."""

    def mean(total: str, count: str) -> float | None:
        return sums[total] / sums[count] if sums[count] > 0 else None

    classes = [name.removeprefix("wait") for name in sums if name.startswith("wait(")]
    return {
        "served": sums["served"],
        "wait": mean("wait", "served"),
        "queue": mean("queued", "time"),
        "utilization": mean("used", "offered"),
    } | {f"wait{each}": mean(f"wait{each}", f"served{each}") for each in classes if classes[1:]}


# The chart's hooks have names, so that a world with a resource can be pickled.


def _request(me: Context[Resource], asked: Request) -> None:
    me.data.request(me, asked.priority)


def _release(me: Context[Resource], _: Release) -> None:
    me.data.release(me)


def _take_back(me: Context[Resource], down: Down) -> None:
    me.data.take_back(me, down.actor)


def _is_resized(me: Context[Resource]) -> bool:
    return me.data._capacity != me.data._units  # noqa: SLF001


def _serve(me: Context[Resource]) -> None:
    me.data.serve(me)


resource: Chart[Resource] = Chart("resource", Resource, public=("capacity", "busy", "waiting"))
"""The chart. It serves by priority, and takes back the units of a holder that stops or restarts."""
resource.add_state("open")
resource.add_transition("open", on=Request, do=_request)
resource.add_transition("open", on=Release, do=_release)
resource.add_transition("open", on=Down, do=_take_back)
resource.add_transition("open", when=_is_resized, do=_serve, immediate=True)
