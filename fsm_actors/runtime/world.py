"""`World`: what outside code can do with a running world."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

import attrs
import trio
from trio.abc import ReceiveChannel

from ..chart.ids import ActorId, derive
from ..errors import ActorStopped, WorldClosed, check_count, check_number, suggest
from ..machine.records import Lagged, Record
from .census import Census, count_matching, take_census
from .changes import Changes, follow_changes
from .description import describe_world, digest
from .immutable import check_mail
from .inbox import Command, Input
from .journal import Subscription
from .options import OnError, check_on_error, check_tag
from .post import check_address
from .ref import ActorRef
from .saving import write_world
from .space import check_point
from .waiters import Waiter

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..chart.events import Key
    from ..chart.view import View
    from ..storage.files import FilePath
    from .actor import Actor
    from .runtime import Runtime

Data = TypeVar("Data")
Kind = TypeVar("Kind", bound=Record)


@attrs.frozen(kw_only=True)
class Statistics:
    """A world's counters at one moment."""

    tick: int
    actors: int
    awake: int  # actors that get every tick
    tasks: int  # that serve actors
    mailbox_depth: int  # outside events in the fullest mailbox
    dead_letters: int
    crashes: int
    restarts: int
    dropped_ticks: int  # let go under max_lag
    lag: float  # seconds for which the next tick has been overdue
    tick_time: float  # wall seconds that the latest tick took


class World:
    """Actors, their clock and the mail between them. Made by `open_world`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stepping = trio.StrictFIFOLock()
        self._random = random.Random(derive(b"outside", runtime.options.seed, runtime.clock.tick))

    def __repr__(self) -> str:
        runtime = self._runtime
        return f"<World of {len(runtime.actors)} actors at tick {runtime.clock.tick}>"

    # Actors.

    def spawn(
        self,
        chart: Chart[Data],
        data: Data | None = None,
        *,
        name: str | None = None,
        tags: Iterable[Key] = (),
        on_error: OnError | None = None,
    ) -> ActorRef[Data]:
        """Make an actor, which starts promptly. `on_error` defaults to the world's."""
        runtime = self._use("world.spawn")
        self._check_not_sealed()
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name is {name!r}. Use a string.")
        if name in runtime.names:
            raise ValueError(
                f"The name is taken by {runtime.names[name]}. Choose another, or stop that actor."
            )
        policy = runtime.options.on_error if on_error is None else check_on_error(on_error)
        return ActorRef(runtime.spawn(chart, data, name, tags, policy))

    def __getitem__(self, who: ActorId | str) -> ActorRef[Any]:
        """The actor with that id or name. `KeyError` if it has stopped, or never was."""
        if actor := self._find(who, "world[...]"):
            return ActorRef(actor)
        names = self._runtime.names
        hint = f" {suggest(who, names)}" if isinstance(who, str) and names else ""
        raise KeyError(
            f"No running actor is known as {who!r}.{hint} To read one that has stopped, as in a "
            "final state, keep the ref that spawn gave."
        )

    def __contains__(self, who: ActorId | str) -> bool:
        return self._find(who, "`in world`") is not None

    def actors(self, tag: Key | None = None) -> list[ActorRef[Any]]:
        """The actors that have not stopped, or those with `tag`, in order of id."""
        return [ActorRef(actor) for actor in self._tagged(tag, "world.actors")]

    def count(self, state: Key | None = None, tag: Key | None = None) -> int:
        """How many actors there are, or how many are in `state` and have `tag`."""
        runtime = self._use("world.count")
        if state is None and tag is None:
            return len(runtime.actors)
        return count_matching(self._census(), state, tag)

    def view(self, who: ActorId | str) -> View | None:
        """That actor as the last tick ended, or as it is if it started since. `None` if stopped."""
        actor = self._find(who, "world.view")
        return None if actor is None else self._runtime.board.outside_view(actor)

    def nearby(self, radius: float, tag: Key | None = None, *, at: Sequence[float]) -> list[View]:
        """The views within `radius` of `at`, by distance and then id."""
        return self._use("world.nearby").board.outside_near(check_point(at, "at"), radius, tag)

    async def broadcast(self, event: object, tag: Key | None = None) -> None:
        """Send `event` to every actor, or to those with `tag`, waiting for room where needed."""
        inbox = (await self._enter("world.broadcast")).inbox
        self._check_not_sealed()
        check_mail(event)
        actors, full = self._tagged(tag, "world.broadcast"), []
        if actors:
            self._runtime.check_recordable(Input(actors[0], Command.EVENT, event))
        for actor in actors:
            if not inbox.has_room(actor):
                full.append(actor)
            elif actor.accepts_input:
                inbox.accept(Input(actor, Command.EVENT, event))
        for actor in full:
            with contextlib.suppress(ActorStopped):
                await ActorRef(actor).send(event)
        await inbox.let_others_run()

    # Time.

    @property
    def tick(self) -> int:
        """How many ticks are done, counting one that a pause came too late to stop."""
        self._runtime.check_caller("world.tick")
        return max(self._runtime.current_tick(), self._runtime.clock.last_before_pause)

    @property
    def now(self) -> float:
        """Game time in seconds."""
        return self.tick / self._runtime.clock.rate

    @property
    def tick_rate(self) -> float:
        """Ticks in a second of game time."""
        return self._runtime.clock.rate

    @property
    def seed(self) -> int:
        """The seed it was given, or the one it chose."""
        return self._runtime.options.seed

    @property
    def random(self) -> random.Random:
        """A seeded generator for outside code, such as a scenario's `setup`. It is not saved."""
        self._runtime.check_caller("world.random")
        return self._random

    @property
    def metadata(self) -> dict[str, Any]:
        """What `open_world` was given, or found in the save. Later saves store it as it then is."""
        return self._runtime.metadata

    @property
    def speed(self) -> float:
        """Seconds of game time for each on Trio's clock. Setting it does not change `dt`."""
        return self._runtime.clock.speed

    @speed.setter
    def speed(self, speed: float) -> None:
        runtime = self._use("world.speed")
        runtime.clock.set_speed(check_number(speed, "speed", positive=True))
        runtime.nudge()

    @property
    def paused(self) -> bool:
        """Whether it ticks only in `step`."""
        return self._runtime.clock.paused

    def pause(self) -> None:
        """Stop the clock, after a tick that is under way or just due. Input is still handled."""
        runtime = self._use("world.pause")
        runtime.current_tick()
        runtime.clock.pause()
        runtime.nudge()

    def resume(self) -> None:
        """Tick by the clock again, without making up for the pause."""
        runtime = self._use("world.resume")
        runtime.clock.resume()
        runtime.nudge()

    async def step(self, ticks: int = 1) -> None:
        """Settle a paused world, then run `ticks` flat out. Cancelled only between ticks."""
        runtime = await self._enter("world.step")
        ticks = check_count(ticks, "ticks", least=0)
        clock = runtime.clock
        if not clock.paused:
            raise RuntimeError("world.step needs a paused world. Call pause(), or use wait_ticks.")
        try:
            self._stepping.acquire_nowait()
        except trio.WouldBlock:
            await self._stepping.acquire()
        try:
            inbox = runtime.inbox
            if runtime.working or inbox.done < inbox.accepted or clock.tick < clock.due():
                await self.settle()
            clock.step_target = clock.tick + ticks
            await self._wait_until(clock.step_target)
        finally:
            clock.end_step()
            self._stepping.release()
            if runtime.working and not runtime.closing:
                with trio.CancelScope(shield=True), contextlib.suppress(WorldClosed):
                    await self._wait_until(clock.started)

    async def wait_ticks(self, n: int) -> None:
        """Wait until `n` more ticks are done."""
        await self._enter("world.wait_ticks")
        await self._wait_until(self.tick + check_count(n, "n", least=0))

    async def settle(self) -> None:
        """Wait until all accepted input is handled and all ticks due by now are done."""
        runtime = await self._enter("world.settle")
        waiter = Waiter(runtime.waiters)
        target = runtime.clock.due() + runtime.clock.dropped
        runtime.waiters.for_settling[waiter] = (runtime.inbox.accepted, target)
        try:
            await waiter.wait()
        finally:
            del runtime.waiters.for_settling[waiter]

    # Looking on.

    def statistics(self) -> Statistics:
        """The world's counters. Works on a closed world too."""
        runtime, tick = self._runtime, self.tick
        runtime.check_caller("world.statistics")
        return Statistics(
            tick=tick,
            actors=len(runtime.actors),
            awake=sum(len(worker.awake) + len(worker.lanes) for worker in runtime.workers.busy),
            tasks=runtime.workers.count,
            mailbox_depth=runtime.inbox.deepest_mailbox(),
            dead_letters=runtime.dead_letters,
            crashes=runtime.crashes,
            restarts=runtime.restarts,
            dropped_ticks=runtime.clock.dropped,
            lag=0.0 if runtime.closing else runtime.clock.lag(),
            tick_time=runtime.tick_time,
        )

    def digest(self) -> str:
        """A hash of all that decides the world's future. The world must be settled."""
        runtime = self._use("world.digest")
        if runtime.working or not runtime.inbox.settled or self.tick > runtime.clock.tick:
            raise RuntimeError("world.digest needs a settled world. First `await world.settle()`.")
        return digest(describe_world(runtime))

    async def save(self, path: FilePath, *, close: bool = False) -> None:
        """Settle, then write the world to `path` atomically, for `open_world(restore=path)`.

        `close` ends the world there, without exit hooks, so that nothing happens both here and
        after the restore. If the save fails, the world carries on.
        """
        runtime = await self._enter("world.save")
        if not close:
            await self.settle()
            return self._write(path)
        was_running = not self.paused
        self.pause()
        runtime.sealed = True
        try:
            await self.settle()
            # Senders that were waiting for room are still let in.
            while any(item.task is None for item in runtime.inbox.pending):
                await self.settle()
            self._write(path)
            runtime.suspended = True
            runtime.close()
        finally:
            runtime.sealed = False
            if was_running and not runtime.closing:
                self.resume()

    @overload
    def subscribe(self, *, buffer: int = ...) -> ReceiveChannel[Record]: ...

    @overload
    def subscribe(self, *kinds: type[Kind], buffer: int = ...) -> ReceiveChannel[Kind | Lagged]: ...

    def subscribe(self, *kinds: type[Record], buffer: int = 1024) -> ReceiveChannel[Record]:
        """A channel of the records of those kinds, or of all. Use it in `async with`.

        A reader that falls over `buffer` behind gets `Lagged` in place of the oldest records.
        """
        journal = self._use("world.subscribe").journal
        for kind in kinds:
            if not (isinstance(kind, type) and issubclass(kind, Record)):
                raise TypeError(f"{kind!r} is not a kind of record. Pass a class such as Played.")
        size = check_count(buffer, "buffer", least=1)
        subscription: Subscription[Record] = Subscription(journal, kinds or (Record,), size)
        journal.subscriptions[subscription] = None
        return subscription

    def changes(self, every: int = 1) -> ReceiveChannel[Changes]:
        """A channel of every view, and then of what changes in each tick. Use it in `async with`.

        It gives one item in `every` ticks at most. A reader that falls behind gets the ticks that
        it missed merged into one.
        """
        return follow_changes(self._use("world.changes"), every)

    def _census(self) -> Census:
        return take_census(self._runtime)

    def _write(self, path: FilePath) -> None:
        write_world(self._use("world.save"), path, {plan for plan, _, _ in self._census()})

    def _check_not_sealed(self) -> None:
        if self._runtime.sealed:
            raise WorldClosed("The world is being saved in order to close.")

    def _use(self, what: str) -> Runtime:
        self._runtime.check_open(what)
        return self._runtime

    async def _enter(self, what: str) -> Runtime:
        self._runtime.check_caller(what)
        await trio.lowlevel.checkpoint_if_cancelled()
        return self._use(what)

    def _find(self, who: ActorId | str, what: str) -> Actor | None:
        runtime = self._use(what)
        check_address(who)
        return runtime.find(who)

    def _tagged(self, tag: Key | None, what: str) -> list[Actor]:
        actors = [actor for _, actor in sorted(self._use(what).actors.items())]
        if tag is None:
            return actors
        check_tag(tag)
        return [actor for actor in actors if tag in actor.tags]

    async def _wait_until(self, tick: int) -> None:
        waiters = self._runtime.waiters
        waiter = Waiter(waiters)
        waiters.for_tick.add(tick, waiter)
        try:
            await waiter.wait()
        finally:
            waiters.for_tick.discard(tick, waiter)
