"""What `World` and `ActorRef` need from whatever runs their engine.

A driver decides when the engine moves on and who performs its jobs, and does the waiting. It holds
no rule of the world. `trio/driver.py` runs one on Trio, and `sync.py` in plain calls.
"""

from __future__ import annotations

import abc
import contextlib
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from ..chart.chart import Chart, freeze
from ..chart.ids import derive
from ..engine.census import Census, take_census
from ..engine.collector import collector_paused
from ..engine.description import Described, describe_world, digest
from ..engine.engine import Engine, Phase, Work
from ..engine.reloading import Reload, ReloadReport, Updates, check_updates
from ..errors import ChartError, ReloadError
from ..kernel.inbox import Input
from ..kernel.links import check_kind
from ..kernel.mail import check_mail
from ..kernel.options import check_params
from ..kernel.outside import Assignment, Command
from ..values.copier import unshared
from ..values.files import write_text
from ..values.likeness import check_alike
from ..values.plain import encode_owned
from .cursor import encode_input
from .recording import Recording
from .saving import Catalog, world_text

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Node, Plan
    from ..kernel.actor import Actor
    from ..kernel.options import OnError
    from ..values.files import FilePath, Migrate

_MANY_ACTORS = 500
# Looking a member up on its enum is slow in Python 3.11.
_OPEN, _LINK = Phase.OPEN, Command.LINK

logger = logging.getLogger("fsm_actors")


class Log(Protocol):
    """Keeps a world's changes in a store, as numbered rows. `rooms/log.py` implements it."""

    @property
    def length(self) -> int: ...

    def row_seen(self) -> int:
        """The number of the row that covers all that outside code can have seen so far."""

    def has_committed(self, row: int) -> bool:
        """Whether that row is committed. Raises `WorldClosed` if it never will be."""

    def request(self, row: int, on_change: Callable[[], object]) -> None:
        """Have that row committed soon. `on_change` is called once, when it is worth checking."""

    def note_input(self) -> None:
        """Called just before a round."""

    def note_step(self) -> None:
        """Called just after a tick or a round."""

    def note_reload(self, charts: dict[str, Chart[Any]]) -> None:
        """Called just before a reload."""

    def expose(self, actor: Actor | None) -> None:
        """Note that outside code may now change that actor's data or, with None, the metadata."""

    def end(self) -> None: ...

    async def flush(self, thorough: bool = False) -> None:
        """Wait until all that has happened is committed. `WorldClosed` if it never will be.

        With `thorough`, also look for changes in everything that was ever exposed.
        """


class Driver(abc.ABC):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.metadata: dict[str, Any] = {}
        self.random = random.Random(derive(b"outside", engine.options.seed, engine.time.tick))
        self.charts: dict[str, Chart[Any]] = {}  # the charts that outside code has passed in
        self.recording: Recording | None = None
        self.log: Log | None = None
        self._exposed: dict[Actor | None, None] | None = None  # noted until the log is attached
        self.tick_time = 0.0
        self.tick_timers: list[Callable[[float], None]] = []  # each is given every `tick_time`
        self._names_charts = False

    def __reduce__(self) -> NoReturn:
        raise TypeError("A world or a ref cannot be copied. Keep the actor's id instead")

    # Who may call.

    def check_caller(self, what: str) -> None:
        if self.engine.in_turn:
            raise RuntimeError(
                f"{what} was used inside a hook, where the result would depend on task order. "
                "Keep the actor's id, and use me.send, me.view or me.spawn."
            )

    def check_open(self, what: str) -> None:
        self.check_caller(what)
        if self.engine.phase is not _OPEN and self.engine.closing:
            raise self.engine.closed_error(f"{what} was used on a closed world.", self.why_closed())

    def check_can_move_on(self, what: str) -> None:
        self.check_open(what)
        if self.engine.journal.flushing:
            raise RuntimeError(f"{what} was used inside an observer. Call it after the tick.")

    @abc.abstractmethod
    def why_closed(self) -> str:
        """The advice that ends a `WorldClosed` message."""

    # Input.

    def accept(self, item: Input) -> None:
        self.engine.inbox.accept(item)

    def takes_calls(self, actor: Actor) -> bool:
        return self.engine.accepts_input(actor) and self.engine.phase is not Phase.SEALED

    def checked_input(self, actor: Actor, event: object) -> Input:
        check_mail(event)
        if not self.takes_calls(actor):
            raise actor.stopped_error()
        self.check_recordable(item := Input(actor, Command.EVENT, event))
        return item

    def spawn(
        self,
        chart: Chart[Any],
        data: object,
        name: str | None,
        tags: Iterable[Key],
        on_error: OnError | None,
        state: object = None,
    ) -> Actor:
        plan = freeze(chart)
        name_is_fixed = self._names_charts and plan.name not in self.engine.successors
        if name_is_fixed and (known := self.charts.get(plan.name)):
            check_alike(freeze(known), plan)
        check = None if self.recording is None and self.log is None else self.check_recordable
        item = self.engine.spawn(plan, data, name, tags, on_error, state, check, True)
        self.charts.setdefault(plan.name, chart)
        self.accept(item)
        return item.actor

    def checked_assignment(self, actor: Actor, fields: dict[str, object]) -> Assignment:
        if not self.takes_calls(actor):
            raise actor.stopped_error()
        assignment = Assignment({name: unshared(value) for name, value in fields.items()})
        self.check_recordable(Input(actor, event=assignment))
        return assignment

    def link(self, one: Actor, other: Actor, kind: str | None, is_linked: bool) -> None:
        if one is other:
            raise ValueError(f"The {one} cannot be linked to itself. Name another actor.")
        self.accept(Input(one, _LINK, (other.id, check_kind(kind), is_linked)))

    def stop(self, actor: Actor) -> None:
        if self.takes_calls(actor):
            actor.request_stop()
            self.accept(Input(actor, Command.STOP))

    @abc.abstractmethod
    async def send(self, item: Input) -> None:
        """Accept the input once the actor's mailbox has room."""

    @abc.abstractmethod
    async def ask(self, actor: Actor, event: object) -> object: ...

    @abc.abstractmethod
    async def wait_for(self, actor: Actor, goal: Node | None) -> None:
        """Wait until the actor is in the state `goal` or, with None, has stopped."""

    @abc.abstractmethod
    async def check_cancelled(self) -> None:
        """Raise if the caller is cancelled. Each async call begins with this."""

    @abc.abstractmethod
    async def let_others_run(self) -> None:
        """Yield to other tasks, at the end of a call that did not have to wait."""

    # Moving on.

    def tick(self) -> Work:
        began = time.perf_counter()
        if len(self.engine.actors) < _MANY_ACTORS:
            yield from self.engine.tick()
        else:
            with collector_paused():  # Most of what a tick makes is gone by the next.
                yield from self.engine.tick()
        self.tick_time = time.perf_counter() - began
        for timer in self.tick_timers:
            timer(self.tick_time)

    def handle_input(self) -> Work:
        if self.recording is not None:
            self.recording.note_input(self.engine.inbox.pending)
        if (log := self.log) is not None:
            log.note_input()
        if len(self.engine.inbox.pending) < _MANY_ACTORS:
            yield from self.engine.handle_input()
        else:
            with collector_paused():
                yield from self.engine.handle_input()
        if log is not None:
            log.note_step()

    @abc.abstractmethod
    def settle_now(self) -> None:
        """Handle the accepted input, and get to a point between two ticks, without waiting."""

    @abc.abstractmethod
    async def settle(self) -> None: ...

    async def catch_up(self) -> None:
        """Like `settle`, but a world that lags, and may never catch up, keeps its backlog."""
        await self.settle()

    @abc.abstractmethod
    async def step(self, ticks: int) -> None: ...

    @abc.abstractmethod
    async def wait_until(self, tick: int) -> None: ...

    # The clock. These defaults suit a driver that has no clock.

    def current_tick(self) -> int:
        return self.engine.time.tick

    def ticks_done(self) -> int:
        """The tick count for outside code, which includes a tick that a pause cannot stop."""
        return self.current_tick()

    @property
    def paused(self) -> bool:
        return True

    @property
    def speed(self) -> float:
        return 1.0

    def lateness(self) -> tuple[float, int]:
        """Seconds by which the next tick is overdue, and the ticks dropped under `max_lag`."""
        return 0.0, 0

    @abc.abstractmethod
    def pause(self) -> None: ...

    def halt(self) -> None:
        """Like `pause`, but a tick that is already due does not go ahead."""
        self.pause()

    @abc.abstractmethod
    def resume(self) -> None: ...

    @abc.abstractmethod
    def set_speed(self, speed: float) -> None: ...

    # The whole world.

    def census(self) -> Census:
        return take_census(self.engine)

    def count(self, state: Key | None, tag: Key | None) -> int:
        return self.engine.count(state, tag)

    def actors_elsewhere(self) -> Iterable[Described] | None:
        """The descriptions of the actors, if they run on workers and not in this engine."""
        return None

    def digest(self) -> str:
        return digest(describe_world(self.engine, self.actors_elsewhere()))

    def reload(
        self,
        charts: Iterable[Chart[Any]],
        migrate: Migrate | None,
        dry_run: bool,
        updates: Updates | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> ReloadReport:
        self.check_can_move_on("world.reload")
        catalog = Catalog(charts, ())
        plans = freeze_all(catalog.charts)
        check_updates(self.engine, updates := updates or {})
        params = check_params(params)
        is_written = self.recording is not None or self.log is not None
        params_tree = encode_owned("the parameters", params) if is_written else {}
        self.settle_now()
        self.current_tick()
        reload = Reload(self.engine, plans, catalog.classes, migrate, params)
        if not dry_run:
            if self.recording is not None:
                parts = {"updates": list(updates), "params": params_tree}
                self.recording.note_reload(list(plans), parts, migrate and reload.document)
            if self.log is not None:
                self.log.note_reload(catalog.charts)
            for callback in tuple(self.engine.before_reload):
                callback()
            self.charts.update(catalog.charts)
            reload.apply()
            if self.engine.map is not None:
                self.engine.map.updates.update(updates)
            self.finish_now(self.engine.handle_input())
            for warning in reload.report().warnings:
                logger.warning("%s", warning)
        return reload.report()

    @abc.abstractmethod
    def finish_now(self, work: Work) -> None:
        """Perform all the jobs of `work` in the caller's task. The world must be settled."""

    # Files.

    def name_charts(self) -> None:
        """A file will know charts by name, so from now on each name must mean one chart."""
        self._names_charts = True

    def record(self, path: FilePath) -> None:
        self.name_charts()
        self.recording = Recording(self.engine, self.metadata, path)

    def expect_log(self) -> None:
        self._exposed = {}

    def keep_log(self, log: Log) -> None:
        self.name_charts()
        self.log, exposed, self._exposed = log, self._exposed or (), None
        for actor in exposed:
            log.expose(actor)
        self.tick_timers.append(lambda _: log.note_step())

    def expose(self, actor: Actor | None) -> None:
        """Note that outside code is about to get that actor's data or, with None, the metadata.

        It may change them, so a store must look for changes there.
        """
        if self.log is not None and not self.engine.closing:
            self.log.expose(actor)
        elif self._exposed is not None:
            self._exposed[actor] = None

    def check_recordable(self, item: Input) -> None:
        if self.recording is not None or self.log is not None:
            item.keep_encoding(encode_input(item))

    def plans_in_use(self) -> set[Plan]:
        return {group.plan for group in self.census()}

    @collector_paused()
    def write(self, path: FilePath) -> None:
        self.check_open("world.save")
        plans, actors = self.plans_in_use(), self.actors_elsewhere()
        write_text(path, world_text(self.engine, self.metadata, plans, actors))

    async def save(self, path: FilePath) -> None:
        await self.catch_up()
        self.write(path)

    async def save_and_close(self, path: FilePath) -> None:
        async with self.sealed():
            await self.write_and_abandon(path)

    async def write_and_abandon(self, path: FilePath) -> None:
        self.write(path)
        self.abandon()

    @contextlib.asynccontextmanager
    async def sealed(self) -> AsyncIterator[None]:
        """Keep the world paused, settled and refusing calls, until the block ends."""
        was_running = not self.paused
        self.pause()
        self.engine.seal(True)
        try:
            await self.settle()
            # Senders that were waiting for room are still let in.
            while any(item.task is None for item in self.engine.inbox.pending):
                await self.settle()
            yield
        finally:
            self.engine.seal(False)
            if was_running and not self.engine.closing:
                self.resume()

    # The end.

    @abc.abstractmethod
    def abandon(self) -> None:
        """Close without exit hooks."""

    def end_recording(self) -> None:
        """Close the recording and the log. Call it before the exit hooks run."""
        if self.recording is not None:
            self.recording.close()
        if self.log is not None:
            self.log.end()


def freeze_all(charts: dict[str, Chart[Any]]) -> dict[str, Plan]:
    plans, problems = {}, []
    for name, chart in charts.items():
        try:
            plans[name] = freeze(chart)
        except ChartError as error:
            problems.append(str(error))
    if problems:
        raise ReloadError("\n".join(["Nothing was reloaded.", *problems]))
    return plans
