"""Which actors need the next tick, and giving it to them.

After each turn that changed something, an actor is one of:

- asleep: it gets nothing until its alarm rings or mail comes;
- in a lane: until its alarm it gets only its `update` and conditions;
- awake: it gets every whole tick.

Apart from that, an actor that has rows with a `phase` is polled in each phase, and in exact time
each actor has its next *moment*: the deadline of a timer, a clock or a scheduled event. An alarm
rings for the tick that holds the moment, and only that tick's moments are put in order.

Between two deadlines, most ticks of a busy actor call one `update`, ask a few conditions, and find
none true. A lane holds just those calls. It decides nothing: as soon as a condition holds or a hook
asks for anything, `steps.finish_tick` takes over, and is given the answers that were already had.

Actors are grouped into batches of `actors_per_task`. A batch is what a driver gives a job to, and
on Trio each has a task. No result depends on the batches, or on the order in which they run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from math import inf
from typing import TYPE_CHECKING, Any

from . import mistakes, steps, timers
from .time import Calendar

if TYPE_CHECKING:
    from typing import TypeAlias

    from ..chart.configuration import Candidate
    from ..chart.ids import ActorId
    from .actor import Actor
    from .context import Context
    from .mail import Delivery
    from .randomness import Shuffle
    from .time import GameTime
    from .witnesses import Profile

    # The actor, its `me` and its update. Then its only condition or, if it has several, their rows.
    Lane: TypeAlias = tuple[
        Actor,
        Context[Any],
        Callable[[Context[Any], float], None] | None,
        Callable[..., object] | None,
        tuple[Candidate, ...] | None,
    ]

# The latest that an alarm can be set for: 2 billion years at 60 ticks a second.
_LAST_TICK = 2.0**62


class Tick:
    """The job of running a tick or one of its phases, with the mail that the batch gets first."""

    __slots__ = ("before", "dt", "is_first", "mail", "now", "phase")

    def __init__(self, time: GameTime, phase: str | None) -> None:
        self.before, self.now, self.dt = time.now, time.ends_at, 1 / time.rate
        self.phase, self.is_first = phase, not time.phase
        self.mail: list[Delivery] = []


class Batch:
    __slots__ = ("awake", "lanes", "lanes_added", "phased", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.awake: dict[Actor, None] = {}
        self.lanes: dict[Actor, Lane] = {}
        self.lanes_added = 0
        self.phased: dict[Actor, None] = {}


class Scheduler:
    __slots__ = (
        "_alarms", "_batch_size", "_busy", "_moments", "_order", "_time", "_with_room",
        "batch_count", "profile",
    )  # fmt: skip

    def __init__(
        self, time: GameTime, batch_size: int | None, order: Callable[[ActorId], int] | None
    ) -> None:
        """With no `batch_size`, all actors are always in one batch.

        With `order`, a sort key, the actors of a batch take their turns in that order.
        """
        self._time = time
        self._batch_size = batch_size or inf
        self._order = order
        self._with_room: dict[Batch, None] = {}
        self._busy: dict[Batch, None] = {}  # the batches with an actor that is not asleep
        self._alarms = Calendar()
        # A heap; lapsed entries stay for a while.
        self._moments: list[tuple[float, ActorId, Actor]] = []
        self.batch_count = 0
        self.profile: Profile | None = None

    def measure(self, profile: Profile | None) -> None:
        """Time every turn from now on or, with None, stop timing."""
        self.profile = profile

    def count_awake(self) -> int:
        return sum([len({*batch.awake, *batch.lanes, *batch.phased}) for batch in self._busy])

    def in_lanes(self) -> list[Actor]:
        return [actor for batch in self._busy for actor in batch.lanes]

    def first_needed(self, next_tick: int) -> int | None:
        return next_tick if self._busy or self.first_moment() < inf else self._alarms.first()

    # Who is in which batch.

    def add(self, actor: Actor) -> Batch:
        if self._with_room:
            batch, _ = self._with_room.popitem()
        else:
            batch = Batch(int(self._batch_size == inf))  # so that it is never left empty
            self.batch_count += 1
        actor.batch = batch
        batch.size += 1
        if batch.size < self._batch_size:
            self._with_room[batch] = None
        return batch

    def add_copies(self, twins: Mapping[Actor, Actor]) -> None:
        """Put each twin where its original is in another scheduler."""
        batches: dict[Batch, Batch] = {}
        for actor, twin in twins.items():
            assert actor.batch is not None
            if (batch := batches.get(actor.batch)) is None:
                batch = batches[actor.batch] = Batch(actor.batch.size)
            twin.batch = batch
            if actor.awake or actor.lane is not None:
                # A lane holds the original's objects, so the twin plans its own lane after a whole
                # tick.
                self._wake_once(twin)
            else:
                self._put(twin, False, None)
            self._set_alarm(twin, actor.alarm)
            self._set_moment(twin, actor.due)
        self.batch_count += len(batches)
        self._with_room |= {b: None for b in batches.values() if b.size < self._batch_size}

    def remove(self, actor: Actor) -> None:
        """Take a stopped actor out of its batch. A batch that is left empty is never used again."""
        if (batch := actor.batch) is None:
            return
        self._set_alarm(actor, 0)
        self._set_moment(actor, inf)
        self._put(actor, False, None)
        actor.batch = None
        batch.size -= 1
        if batch.size:
            self._with_room[batch] = None
        else:
            self._with_room.pop(batch, None)
            self.batch_count -= 1

    # What each actor needs from the coming ticks.

    def plan_rest(self, actor: Actor, is_stuck: bool) -> None:
        """Plan the actor's lane, alarm and moment, after its states or deadlines have changed.

        In exact time, a timer that did not fire at its moment `is_stuck`, and is from then on
        polled in the ticks.
        """
        actor.changed, actor.home = False, None
        lane, until = None, steps.wake_time(actor)
        if self._time.is_exact:
            since = actor.now if is_stuck else actor.now * timers.EARLINESS
            # A moment that has come stays, as mail or a review may reach the actor just before it.
            if actor.due > actor.now:
                self._set_moment(actor, steps.next_moment(actor, since, actor.has_moved))
            actor.has_moved = False
            if until >= actor.due:
                until = inf
        if until <= actor.now:
            until = _lane_holds_until(actor)
            if until > actor.now:
                lane = _make_lane(actor)
        alarm = 0
        if until <= actor.now:
            self._put(actor, True, None)
        elif until * self._time.rate > _LAST_TICK:
            self._put(actor, False, lane)
        elif (tick := self._time.first_tick_at(until)) > self._time.started:
            self._put(actor, False, lane)
            alarm = tick
        else:  # Mail is being handled, and the rest of this very tick is due.
            self._wake_once(actor)
        if self._time.ends_at < actor.due and actor.due * self._time.rate <= _LAST_TICK:
            tick = self._time.first_tick_at(actor.due)
            alarm = min(alarm, tick) if alarm else tick
        self._set_alarm(actor, alarm)

    def _wake_once(self, actor: Actor) -> None:
        actor.changed = True  # so that it plans anew after its next turn
        self._put(actor, True, None)

    def _set_alarm(self, actor: Actor, tick: int) -> None:
        if actor.alarm != tick:
            if actor.alarm:
                self._alarms.discard(actor.alarm, actor)
            if tick:
                self._alarms.add(tick, actor)
            actor.alarm = tick

    def _set_moment(self, actor: Actor, due: float) -> None:
        if actor.due != due:
            actor.due = due
            self._line_up(actor)

    def _line_up(self, actor: Actor) -> None:
        """Put the actor's moment in the heap, if it lies in the present tick or is overdue."""
        if actor.due <= self._time.ends_at:
            if len(self._moments) > 2 * actor.batch.size + 64:  # type: ignore[union-attr]
                self._moments = list({entry: None for entry in self._moments if _is_live(entry)})
                heapify(self._moments)
            heappush(self._moments, (actor.due, actor.id, actor))

    def _put(self, actor: Actor, awake: bool, lane: Lane | None) -> None:
        """Give the actor every whole tick if it is `awake`, or else `lane`.

        With neither, it sleeps.
        """
        batch = actor.batch
        assert batch is not None
        was_busy = bool(batch.awake or batch.lanes or batch.phased)
        if actor.config.phased and actor.alive:
            batch.phased[actor] = None
        elif batch.phased:
            batch.phased.pop(actor, None)
        if awake and not actor.awake:
            batch.awake[actor] = None
        elif actor.awake and not awake:
            del batch.awake[actor]
        if lane is not None:
            batch.lanes[actor] = lane
            batch.lanes_added += 1
        elif actor.lane is not None:
            del batch.lanes[actor]
        actor.awake, actor.lane = awake, lane
        if batch.awake or batch.lanes or batch.phased:
            if not was_busy:
                self._busy[batch] = None
        elif was_busy:
            del self._busy[batch]

    # A tick.

    def tick_jobs(self, mail: list[Delivery], phase: str | None) -> dict[Batch, Tick]:
        """For the tick or phase that has begun: a job for each batch that has something to do."""
        time = self._time
        for actor in self._alarms.pop_until(time.started):
            actor.alarm = 0
            self._wake_once(actor)
            self._line_up(actor)
        plain = Tick(time, phase)
        jobs = dict.fromkeys(self._with_room if time.is_exact else self._busy, plain)
        batch, job = None, plain
        for letter in mail:
            actor = letter[0]
            if actor.batch is not batch:
                batch = actor.batch
                assert batch is not None
                if (job := jobs.get(batch, plain)) is plain:
                    jobs[batch] = job = Tick(time, phase)
            job.mail.append(letter)
        return jobs

    def run_tick(self, batch: Batch, tick: Tick) -> None:
        if tick.mail:
            self.deliver(tick.mail, tick.before)
        self.run_all(batch, tick)

    def run_all(self, batch: Batch, tick: Tick) -> None:
        """Run the turns of a batch whose mail has been delivered, with no commit between them."""
        if self.profile is not None or self._order is not None:
            for actor in self._in_given_order(actors_for(batch, tick)):
                self.run_turn(actor, tick)
            return
        if tick.is_first:
            # Listed now, since a turn can move an actor between `awake` and `lanes`.
            awake = tuple(batch.awake) if batch.awake else ()
            if batch.lanes:
                if batch.lanes_added > 16 and batch.lanes_added > len(batch.lanes) // 2:
                    # Walking through memory in order is much quicker than hopping about in it.
                    batch.lanes = {each: batch.lanes[each] for each in sorted(batch.lanes, key=id)}
                    batch.lanes_added = 0
                _run_lanes(list(batch.lanes.values()), tick.now, tick.dt)
            for actor in awake:
                actor.tick(tick.dt, tick.now)
        if batch.phased and tick.phase is not None:
            for actor in tuple(batch.phased):
                actor.take_phase(tick.phase, tick.now)

    def run_turn(self, actor: Actor, tick: Tick) -> None:
        """One actor's share of a tick, which is nothing if it is asleep or has stopped."""
        began = None if self.profile is None else self.profile.begin(actor)
        if tick.is_first:
            if actor.lane is not None:
                _run_lanes((actor.lane,), tick.now, tick.dt)
            elif actor.awake:
                actor.tick(tick.dt, tick.now)
        if tick.phase is not None:
            actor.take_phase(tick.phase, tick.now)
        if began is not None:
            began.end()

    def first_moment(self) -> float:
        while self._moments:
            if _is_live(entry := self._moments[0]):
                return entry[0]
            heappop(self._moments)
        return inf

    def pop_moment(self, due: float) -> list[Actor]:
        """All the actors whose deadline is the first one, `due`."""
        actors: list[Actor] = []
        while self.first_moment() == due:
            actor = heappop(self._moments)[2]
            if not actors or actor is not actors[-1]:
                actors.append(actor)
        return actors

    def run_moment(self, actor: Actor) -> None:
        began = None if self.profile is None else self.profile.begin(actor)
        self._set_moment(actor, inf)
        actor.take_moment(self._time.now)
        if began is not None:
            began.end()

    def deliver(self, mail: list[Delivery], now: float) -> None:
        if self._order is not None:
            mail = self._in_given_order(mail)
        for actor, sender, event in mail:
            if self.profile is None:
                actor.receive(event, sender, None, now)
            else:
                began = self.profile.begin(actor)
                actor.receive(event, sender, None, now)
                began.end()

    def _in_given_order(self, items: list[Any]) -> list[Any]:
        """Sort actors, or mail by its receiver, in the order that the world was given."""
        if (order := self._order) is None:
            return items
        return sorted(items, key=lambda item: order((item[0] if type(item) is tuple else item).id))


def _is_live(entry: tuple[float, ActorId, Actor]) -> bool:
    due, _, actor = entry
    return actor.due == due


def has_turn(actor: Actor, tick: Tick) -> bool:
    if tick.is_first and (actor.awake or actor.lane is not None):
        return True
    return tick.phase is not None and actor.alive and tick.phase in actor.config.phased


def actors_for(batch: Batch, tick: Tick) -> list[Actor]:
    """The actors that have a turn in that tick or phase, in no order."""
    actors = [*batch.awake, *batch.lanes] if tick.is_first else []
    for actor in batch.phased:
        is_listed = tick.is_first and (actor.awake or actor.lane is not None)
        if not is_listed and tick.phase in actor.config.phased:
            actors.append(actor)
    return actors


def in_order(actors: list[Actor], shuffle: Shuffle) -> list[Actor]:
    """Sort actors by rank.

    Ranks are spread evenly, so each actor can be put about where it belongs.
    """
    size = 2 * len(actors)
    slots: list[Actor | None] = [None] * (size + len(actors))
    for actor in actors:
        rank = shuffle.rank(actor.number)
        at = (rank >> 96) * size >> 32
        while (other := slots[at]) is not None:
            if (others_rank := shuffle.rank(other.number)) > rank:
                slots[at], actor, rank = actor, other, others_rank
            at += 1
        slots[at] = actor
    return [slot for slot in slots if slot is not None]


def _lane_holds_until(actor: Actor) -> float:
    """The time until which a lane can stand in for whole ticks.

    Minus infinity if the next tick must be whole.
    """
    if len(actor.updating) > 1:
        return -inf
    until = actor.scheduled.first_due() if actor.scheduled else inf
    if actor.config.clocked:
        until = min(until, timers.first_due(actor))
    has_work = len(actor.updating) > 0
    for row, _, _ in actor.config.eventless:
        if row.gated and (opens := actor.opens_at(row)) > actor.now:
            until = min(until, opens)
        elif row.when is None:
            return -inf
        else:
            has_work = True
    return until if has_work else -inf


def _make_lane(actor: Actor) -> Lane:
    asked = actor.config.eventless
    for row, _, _ in actor.config.eventless:
        if row.gated:
            asked = tuple([each for each in asked if actor.opens_at(each[0]) <= actor.now])
            break
    home = actor.updating[0] if actor.updating else actor.visits[asked[0][1]]
    actor.visit = actor.home = home
    if len(asked) == 1 and not actor.plan.has_includes:
        row, owner, _ = asked[0]
        if actor.visits[owner] is home:
            return actor, actor.me, home.update, row.when, None
    return actor, actor.me, home.update, None, asked or None


def _run_lanes(lanes: Sequence[Lane], now: float, dt: float) -> None:
    for actor, me, update, when, rows in lanes:
        actor.now = now
        try:
            if update is not None:
                actor.hook = "update"
                if (result := update(me, dt)) is not None and isinstance(result, mistakes.KEYS):
                    mistakes.check_result(actor, result)
            if when is not None:
                if not actor.pending:
                    actor.hook = "when"
                    if not (held := when(me)) and not actor.pending:
                        actor.hook = None
                        if actor.shows.names:
                            actor.update_view()
                        continue
                    actor.answers = [held or False]
            elif not actor.pending and (rows is None or not _ask(actor, rows)):
                actor.hook = None
                if actor.shows.names:
                    actor.update_view()
                continue
            actor.requested = False
            steps.finish_tick(actor, actor.serial, False)
            actor.end_turn()
        except Exception as error:
            actor.crash(error)


def _ask(actor: Actor, rows: tuple[Candidate, ...]) -> bool:
    """Ask the rows' conditions.

    Returns True, with `actor.answers` set, as soon as one holds or has asked for something.
    """
    actor.hook = "when"
    for earlier, (row, owner, _) in enumerate(rows):
        actor.visit, actor.scope = actor.visits[owner], row.scope
        when: Any = row.when
        if (held := when(actor.me)) or actor.pending:
            actor.answers = [held or False] + [False] * earlier
            return True
    actor.visit = actor.home  # type: ignore[assignment]
    return False
