"""The parts of one world, and the bookkeeping that they share. `World` is its public face."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

import trio

from ..chart.chart import Chart, freeze
from ..chart.ids import ActorId
from ..errors import WorldClosed
from ..machine.records import DeadLetter
from ..storage.likeness import check_alike
from .actor import Actor
from .board import Board
from .clock import Clock
from .immutable import find_mutable
from .inbox import Command, Inbox, Input
from .journal import Journal
from .options import OnError, Options, check_tags
from .post import Address, Post
from .profile import LagWatch, Profile
from .recording import Recording, encode_input
from .waiters import Waiters
from .workers import Workers

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Plan


class Runtime:
    nursery: trio.Nursery  # the actors'; set when the clock's task starts

    def __init__(self, options: Options, paused: bool) -> None:
        self.options = options
        self.clock = Clock(options.tick_rate, options.max_lag, paused)
        self.inbox = Inbox(self)
        self.post = Post(self)
        self.board = Board(options.wrap)
        self.workers = Workers(self)
        self.waiters = Waiters(self.nudge, self.inbox.count_as_settled)
        self.journal = Journal(options.observer)

        self.actors: dict[ActorId, Actor] = {}
        self.names: dict[str, Actor] = {}
        self.held_data: dict[int, None] = {}  # by id(), of each running actor; smaller than a set
        self.newborn: list[Input] = []
        self.outside_spawns = 0
        self.outside_starts = 0

        self.body = trio.CancelScope()  # around the user's `async with` block
        self.errors: list[tuple[int, Exception]] = []
        self.wakeup: trio.Event | None = None  # while the clock's task rests
        self.in_hook = False
        self.working = False  # in a tick, or in a round of input
        self.closing = False
        self.sealed = False  # against outside calls, while it is saved in order to close
        self.suspended = False  # saved, and so to close without exit hooks
        self.runs_tasks = True  # a replay has their results already
        self.names_charts = False  # in a file, so that each name must mean one chart throughout
        self.recording: Recording | None = None
        self.after_tick: list[Callable[[], None]] = [LagWatch(self)]  # but not a skipped one
        self.profile: Profile | None = None
        # While the actors run elsewhere, it is told the name of each outside call beforehand.
        self.before_call: Callable[[str], None] | None = None
        self.metadata: dict[str, Any] = {}
        self.charts: dict[str, Chart[Any]] = {}  # those spawned from outside
        self.plans: dict[str, Plan] = {}  # of every chart that has had an actor
        self._thread = threading.get_ident()

        self.dead_letters = self.crashes = self.restarts = 0
        self.tick_time = 0.0

    def check_caller(self, what: str) -> None:
        if threading.get_ident() != self._thread:
            raise RuntimeError(
                f"{what} was used from another thread than the world's. "
                "Go through trio.from_thread.run or trio.from_thread.run_sync."
            )
        if self.in_hook:
            raise RuntimeError(
                f"{what} was used inside a hook, where the result would depend on task order. "
                "Keep the actor's id, and use me.send, me.view or me.spawn."
            )
        if self.before_call is not None:
            self.before_call(what)

    def check_open(self, what: str) -> None:
        self.check_caller(what)
        if self.closing:
            raise WorldClosed(f"{what} was used on a closed world. Use it inside `async with`.")

    def find(self, who: Address) -> Actor | None:
        return self.names.get(who) if isinstance(who, str) else self.actors.get(who)

    def create(
        self,
        actor_id: ActorId,
        chart: Chart[Any],
        data: object,
        name: str | None,
        tags: Iterable[Key],
        on_error: OnError,
    ) -> Actor:
        plan = freeze(chart)
        data = plan.make_data(data)
        if id(data) in self.held_data and find_mutable(data):
            raise ValueError(
                f"Another actor has this {type(data).__name__} as its data, and sharing it would "
                "let task order decide the outcome. Pass a new one, or copy.deepcopy(data)."
            )
        actor = Actor(self, actor_id, plan, data, name, check_tags(tags), on_error)
        actor.check_data()  # so that bad data fails the call that spawns
        if not self.in_hook:
            self.check_recordable(Input(actor, Command.START))
        self.actors[actor_id] = actor
        self.held_data[id(data)] = None
        self.plans.setdefault(plan.name, plan)
        if name is not None:
            self.names[name] = actor
        return actor

    def create_stopped(
        self, actor_id: ActorId, chart: Chart[Any], name: str | None, tags: Iterable[Key]
    ) -> Actor:
        actor = Actor(self, actor_id, freeze(chart), None, name, check_tags(tags), "stop")
        actor.stopped = True
        self.board.notes[actor] = None
        self.post.departed.append(actor)
        return actor

    def spawn(
        self,
        chart: Chart[Any],
        data: object,
        name: str | None,
        tags: Iterable[Key],
        on_error: OnError,
    ) -> Actor:
        """From outside."""
        if self.names_charts and (known := self.charts.get(freeze(chart).name)):
            check_alike(freeze(known), freeze(chart))
        actor = self.create(ActorId(self.outside_spawns + 1), chart, data, name, tags, on_error)
        self.outside_spawns += 1
        self.charts.setdefault(chart.name, chart)
        self.inbox.accept(Input(actor, Command.START))
        return actor

    def check_recordable(self, item: Input) -> None:
        if self.recording is not None:
            encode_input(item)

    def remove(self, actor: Actor) -> None:
        self.evict(actor)
        self.post.departed.append(actor)

    def evict(self, actor: Actor) -> None:
        """Take it out without telling its watchers."""
        del self.actors[actor.id]
        self.held_data.pop(id(actor.machine.me.data), None)
        if actor.name is not None:
            del self.names[actor.name]
        self.workers.release(actor)
        self.inbox.refuse_blocked(actor)
        self.board.notes[actor] = None

    def start_task(self, actor: Actor, name: str, work: Callable[[], Awaitable[None]]) -> None:
        if self.runs_tasks:
            self.nursery.start_soon(work, name=f"{name} of {actor}")

    def dead_letter(self, event: object, to: Address) -> None:
        self.dead_letters += 1
        if self.journal.listening:
            actor = to if isinstance(to, ActorId) else None
            self.journal.add(DeadLetter(event, to, tick=self.clock.started, actor=actor))

    def fail(self, error: Exception, actor: int = 0) -> None:
        """End the world with `error`, once the tick or round in progress is complete."""
        self.errors.append((actor, error))

    def close(self) -> None:
        self.current_tick()
        self.clock.pause()
        self.closing = True
        self.nudge()

    def nudge(self) -> None:
        if self.wakeup is not None:
            self.wakeup.set()

    def next_needed_tick(self) -> int | None:
        """The first tick in which anything could happen, or that anyone waits for."""
        if self.workers.busy or self.board.notes or not self.post.idle:
            return self.clock.tick + 1
        ticks = (self.workers.alarms.first(), self.waiters.for_tick.first())
        return min((tick for tick in ticks if tick is not None), default=None)

    def skip_idle_ticks(self, limit: int) -> None:
        """Count the ticks up to `limit` as done, as far as they would do nothing."""
        clock = self.clock
        if limit <= clock.tick or self.working or self.inbox.pending or self.closing:
            return
        if (needed := self.next_needed_tick()) is not None:
            limit = min(limit, needed - 1)
        if limit > clock.tick:
            clock.tick = clock.started = limit

    def skip_idle_time(self) -> None:
        if self.clock.caught_up and self.clock.max_lag is None:
            self.skip_idle_ticks(self.clock.due())

    def current_tick(self) -> int:
        """Brings the count up to date while the clock's task sleeps through idle ticks."""
        if self.wakeup is not None:
            self.skip_idle_time()
        return self.clock.tick
