"""All that a world holds, and the parts of a commit. `engine/engine.py` puts those in order.

It refers to no driver, task or file, so it can be copied.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from math import inf
from typing import TYPE_CHECKING, Any, Literal

from ..chart.ids import ActorId
from ..values.likeness import warn_unless_alike
from . import counts, readers, spawning, turns
from .cells import MapState
from .counts import Endings
from .inbox import Inbox, Input
from .journal import Journal
from .limits import BrokenOff
from .links import Links
from .mail import Mail
from .options import check_params, check_tag, read_only
from .outside import Command
from .records import DeadLetter
from .scheduler import Scheduler, Tick
from .time import Calendar
from .typos import MOST_KEPT, NAME, TAG, Typos

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..chart.events import Key
    from ..chart.ids import Address
    from ..chart.plan import Plan
    from ..values.renewing import Successor
    from .actor import Actor
    from .mail import Delivery
    from .options import OnError, Options
    from .outside import TaskRequest
    from .scheduler import Batch
    from .time import GameTime
    from .views import Shown, Views
    from .watches import Departure, Message
    from .witnesses import Witness

_MOST_UNSEEN = 256
_START, _LINK = Command.START, Command.LINK


class Departures:
    """The actors that have stopped since the last tick began.

    Each is kept until the next tick, for its view, its mail and its watchers. A paused world may
    never have a next tick. So among the actors that nobody has seen, and that have no mail or watch
    pending, only the latest are kept.
    """

    __slots__ = ("actors", "most_unseen", "unseen")

    def __init__(self) -> None:
        self.actors: dict[Actor, None] = {}
        self.unseen: list[tuple[int, Actor]] = []  # a heap, by id
        self.most_unseen: float = _MOST_UNSEEN

    def __bool__(self) -> bool:
        return bool(self.actors)

    def __iter__(self) -> Iterator[Actor]:
        return iter(self.actors)

    def __contains__(self, actor: object) -> bool:
        return actor in self.actors

    def append(self, actor: Actor) -> None:
        self.actors[actor] = None
        if actor.is_newcomer():
            heapq.heappush(self.unseen, (actor.id, actor))

    def clear(self) -> None:
        self.actors.clear()
        self.unseen.clear()


class WorldState:
    __slots__ = (
        "_ambiguous", "_by_tag", "_checked", "_had_names", "_had_tags", "_held_data",
        "_is_broken_off", "actors", "busy", "child_mark", "children",
        "counted_states", "counts", "departed", "endings", "errors", "has_old_rules", "in_turn",
        "inbox", "journal", "just_stopped", "limits", "links", "mail", "map", "names", "newborn",
        "options", "params", "plans", "scheduler", "seats", "spawned", "successors",
        "task_requests", "time", "touched", "typos", "views", "wakeups", "witness_for", "wrap",
    )  # fmt: skip

    def __init__(self, options: Options, time: GameTime, views: Views, spawned: int) -> None:
        self.options = options
        self.params = read_only(options.params)
        self.wrap = options.wrap
        self.time = time
        self.spawned = spawned  # how many actors outside code has spawned
        self.actors: dict[ActorId, Actor] = {}  # from their spawn until they stop
        self.names: dict[str, Actor] = {}
        self.plans: dict[str, Plan] = {}  # of every chart that has had an actor
        self._ambiguous: set[str] = set()  # the names that two different charts have had
        self.successors: dict[str, Successor] = {}  # of the charts that were reloaded
        batch_size = None if options.turns or options.exact else options.actors_per_task
        self.scheduler = Scheduler(time, batch_size, options.order)
        self.inbox = Inbox(options.mailbox)
        self.busy = False  # in a tick or a round
        self.in_turn = False  # whether a hook may be running
        # Is called for each actor that starts.
        self.witness_for: Callable[[Actor], Witness] | None = None
        self.counts: Counter[Literal["dead_letters", "unhandled", "crashes", "restarts"]] = (
            Counter()
        )
        self._by_tag: dict[object, dict[Actor, None]] | None = None  # made when first needed
        self.counted_states: set[object] = set()  # the states whose spelling has been checked
        self.endings = Endings()
        self._held_data: dict[int, None] = {}  # the id() of each actor's data; smaller than a set
        self.use_typos(Typos())
        # In a stored room, the actors that have had a turn since the last commit to the store.
        self.touched: list[Actor] | None = None
        # What a server keeps about each actor's player, as plain values. No hook sees it.
        self.seats: dict[Actor, dict[str, Any]] = {}
        self.limits: Any = None
        self.children = 0  # running actors that hooks have spawned
        self.child_mark = inf  # the number of children from which `limits` is asked
        self._is_broken_off = self.has_old_rules = False

        # What a turn does to anything but its own actor waits in one of these.
        self.mail = Mail(options.seed)
        self.views = views
        self.links = Links(views.readers)
        self.map: MapState | None = None
        if options.space is not None:
            self.map = MapState(options.space, options.seed, time, views, self.mail)
        self.journal = Journal(options.observer)
        self.wakeups = Calendar()  # of waiters
        self.newborn: list[Input] = []
        self.departed = Departures()
        self.just_stopped: dict[ActorId, Actor] = {}  # until subscribers have had their records
        self.task_requests: list[TaskRequest] = []
        # Each ends the world, and comes with its actor's id.
        self.errors: list[tuple[int, Exception]] = []

    # Jobs.

    def perform(self, batch: Batch, job: Tick | list[Input]) -> None:
        if self._is_broken_off:
            return
        self.in_turn = True
        try:
            if not isinstance(job, Tick):
                self.deliver(job)
            elif self.time.is_exact or self.options.turns:
                turns.Turns(self, batch, job).run()
            else:
                self.scheduler.run_tick(batch, job)
        except BrokenOff:
            self._is_broken_off = True
            self.newborn.clear()
        finally:
            self.in_turn = False

    def tick_jobs(self, phase: str | None) -> dict[Batch, Tick]:
        letters = self.collect_mail()
        if not self.time.phase and not self.has_old_rules:  # Time passes only in the first phase.
            self.views.readers.touch(readers.TICK)
            letters += self.views.readers.take_reviews()
        return self.scheduler.tick_jobs(letters, phase)

    def deliver(self, items: list[Input]) -> None:
        for item in items:
            self.journal.origin = item.origin
            item.deliver(self.time.now)

    def input_jobs(self, items: list[Input]) -> dict[Batch, list[Input]]:
        if self.map is not None:
            starting = [(item.origin[0], item.actor) for item in items if item.command is _START]
            if refused := self.map.admit(starting):
                items = [i for i in items if i.command is not _START or i.actor not in refused]
        is_from_outside = bool(items) and not items[0].origin[1]
        if is_from_outside and not self.time.started and not self.has_old_rules:
            items = self._introduce(items)
        if self.options.order is not None:
            items = sorted(items, key=self._order_of)
        jobs: dict[Batch, list[Input]] = {}
        for item in items:
            if item.actor.stopped:
                self.deliver([item])
                continue
            if (batch := item.actor.batch) is None:
                batch = self.scheduler.add(item.actor)
            if (job := jobs.get(batch)) is None:
                jobs[batch] = [item]
            else:
                job.append(item)
        return jobs

    def _introduce(self, items: list[Input]) -> list[Input]:
        """Before the first tick, put actors on view as they were spawned, with their links.

        So those of one round see each other as they start. Returns the input that is left.
        """
        self.deliver([item for item in items if item.command is _LINK])
        looks: dict[Actor, Shown | None] = {}
        for item in items:
            if item.command is _START:
                try:
                    looks[item.actor] = item.actor.first_look()
                except Exception:
                    continue  # Bad data crashes the actor as it starts, under its `on_error`.
        if looks:
            self.links.settle(self)
            self.views.show(looks)
        return [item for item in items if item.command is not _LINK]

    def child_jobs(self, chain_sizes: Counter[object]) -> dict[Batch, list[Input]]:
        return self.input_jobs(spawning.next_generation(self, chain_sizes))

    def _order_of(self, item: Input) -> int:
        assert self.options.order is not None
        return self.options.order(item.actor.id)

    # The parts of a commit, which lets what the turns have done take effect.

    def publish(self) -> None:
        self.commit()

    def commit(self) -> None:
        """What `publish` does, as a plain C call for the kernel's own use."""
        if self.map is not None:
            self.map.settle()
        self.views.publish()
        if self.links.asked or self.links.requests or self.links.ended:
            self.links.settle(self)
        if self.endings.unseen:
            self.endings.publish(self.views.readers)

    def collect_mail(self) -> list[Delivery]:
        # At this point, the actors on view are exactly those that are running.
        mail, running = self.mail, self.views.members
        if mail.new_watches or self.departed.actors:
            mail.update_watches(self.departures(), running)
            self.departed.clear()
        letters = mail.collect(self.time, running)
        if mail.lost:
            self.report_lost(mail.lost)
            mail.lost.clear()
        return letters

    def report_lost(self, messages: Iterable[Message]) -> None:
        for _, to, event in sorted(messages, key=lambda message: message[0] or 0):
            self.dead_letter(event, to)

    def dead_letter(self, event: object, to: Address) -> None:
        if event is None or event is readers.REVIEW:
            return
        self.counts["dead_letters"] += 1
        self.note_missing_name(to, "me.send")
        if self.journal.listening:
            actor = to if isinstance(to, ActorId) else None
            self.journal.add(DeadLetter(event, to, tick=self.time.started, actor=actor))

    def departures(self) -> list[Departure]:
        return [(actor.id, actor.name, actor.reason or "stopped") for actor in self.departed.actors]

    def forget_departed(self) -> None:
        departed = self.departed
        while len(departed.unseen) > departed.most_unseen:
            _, actor = heapq.heappop(departed.unseen)
            has_changes = self.map is not None and actor in self.map.changes
            if (
                actor.is_newcomer()
                and not has_changes
                and not self.mail.mentions(actor.id, actor.name)
            ):
                del departed.actors[actor]
                if actor.shown is not None:
                    self.views.show({actor: None})
                self.views.withdraw(actor)
                self.links.forget(actor)
                if self.map is not None:
                    self.map.forget(actor)

    # The world's actors.

    def spawn(
        self,
        plan: Plan,
        data: object,
        name: str | None,
        tags: Iterable[Key],
        on_error: OnError | None,
        state: object,
        check: Callable[[Input], None] | None,
        book: bool,
    ) -> Input:
        """Make an actor, and return the input that will start it.

        If the spawn is refused, nothing has changed.
        """
        who = ActorId(self.spawned + 1)
        actor = spawning.create(self, who, plan, data, name, tags, on_error, state, True)
        item = Input(actor, _START)
        if check is not None:
            check(item)
        if book and self.map is not None:
            self.map.book(item.actor)
        self.spawned += 1
        self.add(item.actor)
        return item

    def take_id(self) -> ActorId:
        """A new id, for an actor that comes from another world."""
        self.spawned += 1
        return ActorId(self.spawned)

    def add(self, actor: Actor) -> None:
        self.actors[actor.id] = actor
        self.children += actor.is_child()
        if actor.extras.name is not None:
            self.names[actor.extras.name] = actor
        self._held_data[id(actor.data)] = None
        if self._checked:
            self._checked.clear()
        if self._by_tag is not None:
            _file_by_tags(actor, self._by_tag)
        first = self.plans.setdefault(name := actor.plan.name, actor.plan)
        is_second = first is not actor.plan and name not in self._ambiguous
        if is_second and warn_unless_alike(first, actor.plan):
            self._ambiguous.add(name)

    def remove(self, actor: Actor) -> None:
        """Remove an actor. Its watchers are told only if it is added to `departed` too."""
        if self.actors.pop(actor.id, None) is not None:
            self.children -= actor.is_child()
        # The name stays if another actor has taken it over.
        if actor.name is not None and self.names.get(actor.name) is actor:
            del self.names[actor.name]
        for tag in actor.tags:
            _keep(self._had_tags, tag)
        if actor.name is not None:
            _keep(self._had_names, actor.name)
        self._held_data.pop(id(actor.data), None)
        if self.seats:
            self.seats.pop(actor, None)
        if actor.ties is not None:
            self.links.ended[actor] = None
        if actor.topics is not None:
            self.views.readers.follow(actor, None)
        self.scheduler.remove(actor)
        self.views.stage(actor, None)
        if self.journal.listening:
            self.just_stopped[actor.id] = actor
        if self._by_tag:
            for tag in actor.tags:
                if (tagged := self._by_tag.get(counts.identity(tag))) is not None:
                    tagged.pop(actor, None)
                    if not tagged:
                        del self._by_tag[counts.identity(tag)]

    def find(self, who: Address) -> Actor | None:
        return self.names.get(who) if isinstance(who, str) else self.actors.get(who)

    def tagged(self, tag: Key | None) -> Collection[Actor]:
        """The actors with that tag, or with None, all.

        They are in no order, and valid only until an actor is added or removed.
        """
        if tag is None:
            return self.actors.values()
        check_tag(tag)
        if self._by_tag is None:
            self._by_tag = {}
            for actor in self.actors.values():
                _file_by_tags(actor, self._by_tag)
        return self._by_tag.get(counts.identity(tag), ())

    def count(self, state: Key | None, tag: Key | None) -> int:
        """Count the running actors, as outside code sees them."""
        if state is None:
            return len(self.tagged(tag))
        if tag is not None:
            check_tag(tag)
        return self.views.outside_count(state, tag)

    def forget_indexes(self) -> None:
        """Drop the indexes by tag, after tags have changed."""
        self._by_tag = None
        self.views.forget_indexes()

    def holds(self, data: object) -> bool:
        return id(data) in self._held_data

    def note_new_data(self, old: object, new: object) -> None:
        self._held_data.pop(id(old), None)
        self._held_data[id(new)] = None

    def share_holdings(self, held: dict[int, None]) -> None:
        """Share the record of held data.

        Worlds that are given one dict refuse the data of each other's actors too.
        """
        held.update(self._held_data)
        self._held_data = held

    # Searches that have found nobody.

    def use_typos(self, typos: Typos) -> None:
        self.typos, self._had_tags, self._had_names = typos, typos.had[TAG], typos.had[NAME]
        self._checked: dict[Key, str] = {}  # as a tag or a name, since an actor was last added

    def note_missing_tag(self, tag: Key, asker: str) -> None:
        if tag not in self._had_tags:
            self._check_spelling(TAG, tag, asker)

    def note_missing_name(self, who: Address, asker: str) -> None:
        if isinstance(who, str) and who not in self._had_names:
            self._check_spelling(NAME, who, asker)

    def _check_spelling(self, kind: str, key: Key, asker: str) -> None:
        if self._checked.get(key) is not kind and self.typos.check(self, kind, key, asker):
            if len(self._checked) >= MOST_KEPT:
                self._checked.clear()
            self._checked[key] = kind

    # The whole world.

    def keep_rules_of(self, version: int) -> None:
        """Run as the release did that wrote a log of that format version, so that it replays.

        Before version 3, only an actor's own events and transitions had its rates asked again, a
        changed rate drew a new wait, and actors saw nobody before the first tick.
        """
        self.has_old_rules = version < 3
        if version == 1:  # Version 1 digests count all the actors that have stopped unseen.
            self.departed.most_unseen = inf

    def limit(self, limits: object, mail_mark: float, child_mark: float) -> None:
        self.limits = self.mail.limits = limits
        self.mail.mark, self.child_mark = 3 * mail_mark, child_mark

    def note_turns(self) -> None:
        """Empty `touched`, and keep it from now on."""
        self.touched = []
        for actor in [*self.actors.values(), *self.departed]:
            actor.touched = False

    def renew_params(self, params: Mapping[str, Any]) -> None:
        """Replace the parameters that `params` names, and keep the rest."""
        merged = check_params(self.options.params | dict(params))
        self.options.params.clear()
        self.options.params.update(merged)
        self.params = read_only(merged)

    def fail(self, error: Exception, actor: int = 0) -> None:
        """End the world with `error`, once the tick or round in progress is complete."""
        self.errors.append((actor, error))

    def failures(self) -> list[Exception]:
        """The errors that end the world, in an order that no schedule can change."""
        return [error for _, error in sorted(self.errors, key=lambda entry: entry[0])]


def _keep(had: set[Key], key: Key) -> None:
    if key not in had:
        if len(had) >= MOST_KEPT:
            had.clear()
        had.add(key)


def _file_by_tags(actor: Actor, by_tag: dict[object, dict[Actor, None]]) -> None:
    for tag in actor.tags:
        by_tag.setdefault(counts.identity(tag), {})[actor] = None
