"""All that a world holds. It refers to no driver, task or file, so it can be copied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from ..chart.ids import ActorId
from ..chart.keys import has_key
from ..kernel.records import DeadLetter
from ..values.likeness import warn_unless_alike
from .calendar import Calendar
from .departures import Departures
from .directory import Address, Directory
from .inbox import Inbox, Input
from .journal import Journal
from .mail import Mail
from .map_state import MapState
from .options import check_tag
from .scheduler import Scheduler

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Plan
    from ..kernel.host import Witness, WorldLink
    from .actor import Actor
    from .options import Options
    from .successors import Successor
    from .tasks import Task
    from .time import GameTime
    from .views import Views
    from .waiters import Waiter
    from .watches import Departure

Count: TypeAlias = Literal["dead_letters", "unhandled", "crashes", "restarts"]


class TaskRequest(NamedTuple):
    actor: Actor
    task: Task
    function: Callable[..., Awaitable[object]]
    arguments: tuple[object, ...]


class WorldState:
    link: WorldLink  # what `me` reaches

    def __init__(self, options: Options, time: GameTime, views: Views) -> None:
        self.options = options
        self.time = time
        self.directory: Directory[Actor] = Directory()
        self.actors = self.directory.by_id  # from their spawn until they stop
        self.plans: dict[str, Plan] = {}  # of every chart that has had an actor
        self._ambiguous: set[str] = set()  # the names among them that two charts have had
        self.successors: dict[str, Successor] = {}  # of the charts that were reloaded
        self.scheduler = Scheduler(
            None if options.turns else options.actors_per_task, options.order
        )
        self.inbox = Inbox(options.mailbox)
        self.witness_for: Callable[[Actor], Witness] | None = None  # each actor that starts
        self.counts: Counter[Count] = Counter()
        self._by_tag: dict[Key, dict[Actor, None]] | None = None  # made when first needed
        self._held_data: dict[int, None] = {}  # by id(), of each actor; smaller than a set

        # What a turn does to anything but its own actor waits in one of these.
        self.mail = Mail(options.seed)
        self.views = views
        self.map: MapState | None = None
        if options.space is not None:
            self.map = MapState(options.space, options.seed, time, views, self.mail)
        self.journal = Journal(options.observer)
        self.wakeups: Calendar[Waiter] = Calendar()
        self.newborn: list[Input] = []
        self.departed: Departures[Actor] = Departures()
        self.just_stopped: dict[ActorId, Actor] = {}  # until subscribers have had their records
        self.task_requests: list[TaskRequest] = []
        self.errors: list[tuple[int, Exception]] = []  # that end the world, each with its actor

    def add(self, actor: Actor) -> None:
        self.directory.add(actor.id, actor.name, actor)
        self._held_data[id(actor.instance.me.data)] = None
        if self._by_tag is not None:
            _file_by_tags(actor, self._by_tag)
        first = self.plans.setdefault(name := actor.plan.name, actor.plan)
        is_second = first is not actor.plan and name not in self._ambiguous
        if is_second and warn_unless_alike(first, actor.plan):
            self._ambiguous.add(name)

    def remove(self, actor: Actor) -> None:
        """Its watchers are not told unless it is among the `departed` too."""
        self.directory.remove(actor.id, actor.name)
        self._held_data.pop(id(actor.instance.me.data), None)
        self.scheduler.remove(actor)
        self.views.pending[actor] = None
        if self.journal.listening:
            self.just_stopped[actor.id] = actor
        if self._by_tag:
            for tag in self._by_tag.keys() & actor.tags:
                self._by_tag[tag].pop(actor, None)
                if not self._by_tag[tag]:
                    del self._by_tag[tag]

    def tagged(self, tag: Key | None) -> Iterable[Actor]:
        """In no order. With no tag, all."""
        if tag is None:
            return self.actors.values()
        check_tag(tag)
        if self._by_tag is None:
            self._by_tag = {}
            for actor in self.actors.values():
                _file_by_tags(actor, self._by_tag)
        return [actor for actor in self._by_tag.get(tag, ()) if has_key(actor.tags, tag)]

    def forget_indexes(self) -> None:
        """For when tags have changed."""
        self._by_tag = None
        self.views.forget_indexes()

    def holds(self, data: object) -> bool:
        return id(data) in self._held_data

    def note_new_data(self, old: object, new: object) -> None:
        self._held_data.pop(id(old), None)
        self._held_data[id(new)] = None

    def forget_departed(self) -> None:
        def is_needed(actor: Actor) -> bool:
            has_changes = self.map is not None and actor in self.map.changes
            return has_changes or self.mail.mentions(actor.id, actor.name)

        for actor in self.departed.forget(is_needed):
            del self.views.pending[actor]
            if self.map is not None:
                self.map.take_off(actor)

    def departures(self) -> list[Departure]:
        return [(a.id, a.name, a.instance.reason or "stopped") for a in self.departed]

    def dead_letter(self, event: object, to: Address) -> None:
        if event is None:
            return
        self.counts["dead_letters"] += 1
        if self.journal.listening:
            actor = to if isinstance(to, ActorId) else None
            self.journal.add(DeadLetter(event, to, tick=self.time.started, actor=actor))

    def fail(self, error: Exception, actor: int = 0) -> None:
        """End the world with `error`, once the tick or round in progress is complete."""
        self.errors.append((actor, error))

    def failures(self) -> list[Exception]:
        """In an order that no schedule can change."""
        return [error for _, error in sorted(self.errors, key=lambda entry: entry[0])]


def _file_by_tags(actor: Actor, by_tag: dict[Key, dict[Actor, None]]) -> None:
    for tag in actor.tags:
        by_tag.setdefault(tag, {})[actor] = None
