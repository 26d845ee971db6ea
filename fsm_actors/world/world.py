"""`World`: what outside code can do with a running world."""

from __future__ import annotations

import contextlib
import random
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, overload

import attrs
from trio.abc import ReceiveChannel

from ..chart.ids import ActorId
from ..chart.keys import has_key
from ..chart.plan import misspelt_state
from ..engine.engine import Phase
from ..errors import ActorStopped, Misspelt, WorldClosed, check_count, check_number, suggest
from ..extras import import_extra
from ..kernel.inbox import Input
from ..kernel.links import check_kind, outside_links
from ..kernel.mail import check_mail
from ..kernel.mistakes import check_address
from ..kernel.options import OnError, check_on_error
from ..kernel.records import Lagged, Record
from ..kernel.views import check_point
from .changes import Changes
from .channels import Outlet, Subscription
from .perception import Perception
from .ref import ActorRef, BaseRef, actor_of, inheriting
from .reporting import follow_changes

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..chart.chart import Chart
    from ..chart.events import Key
    from ..chart.view import View
    from ..engine.engine import Engine
    from ..engine.reloading import ReloadReport, Updates
    from ..kernel.actor import Actor
    from ..values.files import FilePath, Migrate
    from .driver import Driver

Data = TypeVar("Data")
Kind = TypeVar("Kind", bound=Record)
Ref = TypeVar("Ref", bound=BaseRef[Any])
Feed = TypeVar("Feed")

_SEALED = Phase.SEALED  # Looking a member up on its enum is slow in Python 3.11.


@attrs.frozen(kw_only=True)
class Statistics:
    """A world's counters at one moment.

    `awake` counts the actors that get every tick, and `tasks` the tasks that serve actors.
    `mailbox_depth` is the outside events in the fullest mailbox. `dropped_ticks` were skipped under
    `max_lag`. `lag` is the seconds by which the next tick is overdue, and `tick_time` the wall
    seconds that the latest tick took.
    """

    tick: int
    actors: int
    awake: int
    tasks: int
    mailbox_depth: int
    dead_letters: int
    crashes: int
    restarts: int
    dropped_ticks: int
    lag: float
    tick_time: float


class BaseWorld(Generic[Ref, Feed]):
    """All that a world does alike on Trio and on asyncio."""

    _ref: type[Ref]

    def __init__(self, driver: Driver) -> None:
        """@private"""
        self._driver = driver
        self._engine = driver.engine

    def __repr__(self) -> str:
        return f"<World of {len(self._engine.actors)} actors at tick {self._engine.time.tick}>"

    # Actors.

    def __getitem__(self, who: ActorId | str) -> Ref:
        """The actor with that id or name. `KeyError` if it has stopped, or never was."""
        if actor := self._find(who, "world[...]"):
            return self._ref(self._driver, actor)
        names = self._engine.names
        hint = f" {suggest(who, names)}" if isinstance(who, str) and names else ""
        raise KeyError(
            f"No running actor is known as {who!r}.{hint} To read one that has stopped, as in a "
            "final state, keep the ref that spawn gave."
        )

    def __contains__(self, who: ActorId | str) -> bool:
        return self._find(who, "`in world`") is not None

    def actors(self, tag: Key | None = None) -> list[Ref]:
        """The actors that have not stopped, or those with `tag`, in order of id."""
        return [self._ref(self._driver, actor) for actor in self._tagged(tag, "world.actors")]

    def count(self, state: Key | None = None, tag: Key | None = None) -> int:
        """How many actors there are, or how many are in `state` and have `tag`, in constant time.

        For a top-level final state, that is how many have ended there. Warns of a state that no
        chart has.
        """
        engine = self._use("world.count")
        states = engine.versions_of(state)
        count = sum(self._driver.count(s, t) for s in states for t in engine.versions_of(tag))
        if state is not None:
            count += engine.endings.count(state, tag, True)
        if not count:
            plans = engine.plans
            if state is not None and plans and (slip := misspelt_state(states[-1], plans)):
                warnings.warn(slip, Misspelt, stacklevel=2)
            self._note_missing(tag, "world.count")
        return count

    def view(self, who: ActorId | str) -> View | None:
        """The view of the actor with that id or name, or `None` if no such actor is running.

        It shows the actor as the last tick ended, or as it is now if it started since.
        """
        actor = self._find(who, "world.view")
        if actor is None:
            self._engine.note_missing_name(who, "world.view")
            return None
        return self._engine.views.outside_view(actor)

    def nearby(self, radius: float, tag: Key | None = None, *, at: Sequence[float]) -> list[View]:
        """The views, with `tag` if given, within `radius` of `at`, by distance and then id.

        `at` is `(x, y)` or `(x, y, z)`.
        """
        engine, centre = self._use("world.nearby"), check_point(at, "at")
        if len(tags := engine.versions_of(tag)) == 1:
            views = engine.views.outside_near(centre, radius, tag)
        else:
            views = engine.views.outside_near(centre, radius, None)
            views = [view for view in views if any(has_key(view.tags, each) for each in tags)]
        if not views:
            self._note_missing(tag, "world.nearby")
        return views

    # Links.

    def link(self, a: Ref | ActorId | str, b: Ref | ActorId | str, kind: str | None = None) -> None:
        """Join actors `a` and `b`, both ways, until either stops. Hooks see it from the next tick.

        Two actors may have one link of each `kind`. An actor that is not running raises `KeyError`
        if given by id or name, and `ActorStopped` if by ref. Linking an actor to itself, or to
        another world's, raises `ValueError`.
        """
        self._change_link("world.link", a, b, kind, True)

    def unlink(
        self, a: Ref | ActorId | str, b: Ref | ActorId | str, kind: str | None = None
    ) -> None:
        """Cut the link of that `kind` between `a` and `b`, or with none, all. Raises as `link`."""
        self._change_link("world.unlink", a, b, kind, False)

    def graph(self, kind: str | None = None) -> Any:
        """The links of that `kind`, or all, as a new networkx `Graph` of the running actors' ids.

        A node has the attributes `name`, `chart` and `state`, and an edge has its `kinds`. It needs
        the `maps` extra.
        """
        engine, kind = self._use("world.graph"), check_kind(kind)
        graph = import_extra("networkx", "maps", "world.graph").Graph()
        for who, actor in sorted(engine.actors.items()):
            graph.add_node(who, name=actor.name, chart=actor.plan.name, state=actor.config.state)
        for (one, other), kinds in sorted(outside_links(engine).items()):
            if kind is None or kind in kinds:
                graph.add_edge(one, other, kinds=kinds)
        return graph

    def _change_link(self, what: str, a: Any, b: Any, kind: str | None, is_linked: bool) -> None:
        self._driver.check_open(what)
        self._check_not_sealed()
        self._driver.link(self._running(a), self._running(b), kind, is_linked)

    def _running(self, who: Ref | ActorId | str) -> Actor:
        actor = actor_of(who if isinstance(who, BaseRef) else self[who])
        if actor.world is not self._engine:
            raise ValueError(f"The {actor} is in another world.")
        if actor.stopped:
            raise actor.stopped_error()
        return actor

    # The map.

    @property
    def space(self) -> Any:
        """The `Grid` or `Network`, with its doors as they now are; `None` if there is none."""
        self._driver.check_caller("world.space")
        return self._engine.map and self._engine.map.space

    def layer(self, name: str) -> NDArray[np.float64]:
        """A read-only copy of a layer's present values. Works on a closed world too.

        Raises `KeyError` if the world has no layer `name`.
        """
        self._driver.check_caller("world.layer")
        if self._engine.map is None:
            raise KeyError(f"The world has no map, and so no layer {name!r}. Give it a space.")
        values = self._engine.map.layer(name).copy()
        values.setflags(write=False)
        return values

    # Many at once.

    async def broadcast(self, event: object, tag: Key | None = None) -> None:
        """Send `event` to every actor, or to those with `tag`, waiting for room where needed.

        Actors that are stopping are skipped. Raises `TypeError` unless it is an immutable event.
        """
        driver = await self._enter("world.broadcast")
        self._check_not_sealed()
        check_mail(event)
        actors, full = self._tagged(tag, "world.broadcast"), []
        if actors:
            driver.check_recordable(Input(actors[0], event=event))
        for actor in actors:
            if not self._engine.inbox.has_room(actor):
                full.append(actor)
            elif driver.takes_calls(actor):
                driver.accept(Input(actor, event=event))
        for actor in full:
            with contextlib.suppress(ActorStopped):
                await ActorRef(self._driver, actor).send(event)
        await driver.let_others_run()

    # Time.

    @property
    def tick(self) -> int:
        """How many ticks are done, counting one that a pause came too late to stop."""
        self._driver.check_caller("world.tick")
        return self._driver.ticks_done()

    @property
    def now(self) -> float:
        """Game time in seconds."""
        return self.tick / self._engine.time.rate

    @property
    def tick_rate(self) -> float:
        """Ticks in a second of game time."""
        return self._engine.time.rate

    @property
    def seed(self) -> int:
        """The seed that the world was given, or the one that it chose."""
        return self._engine.options.seed

    @property
    def random(self) -> random.Random:
        """A seeded generator for outside code, such as a scenario's `setup`. It is not saved."""
        self._driver.check_caller("world.random")
        return self._driver.random

    @property
    def params(self) -> Mapping[str, Any]:
        """The constants that hooks read as `me.params`."""
        return self._engine.params

    @property
    def metadata(self) -> dict[str, Any]:
        """The JSON from `open_world(metadata=)` or the save. Edits go into later saves."""
        self._driver.expose(None)
        return self._driver.metadata

    @property
    def speed(self) -> float:
        """Seconds of game time for each real second. Set it above 0; `dt` does not change."""
        return self._driver.speed

    @speed.setter
    def speed(self, speed: float) -> None:
        self._use("world.speed")
        self._driver.set_speed(check_number(speed, "speed", positive=True))

    @property
    def paused(self) -> bool:
        """Whether the world ticks only in `step`."""
        return self._driver.paused

    def pause(self) -> None:
        """Stop the clock, after a tick that is under way or just due. Input is still handled."""
        self._use("world.pause")
        self._driver.pause()

    def resume(self) -> None:
        """Tick by the clock again, without making up for the pause.

        Raises `RuntimeError` in a `Simulation`, which has no clock.
        """
        self._use("world.resume")
        self._driver.resume()

    async def step(self, ticks: int = 1) -> None:
        """Settle a paused world, then run `ticks` flat out. Cancelled only between ticks.

        Raises `RuntimeError` if the world is not paused, and `ValueError` for a negative count.
        """
        driver = await self._enter("world.step")
        ticks = check_count(ticks, "ticks", least=0)
        if not driver.paused:
            raise RuntimeError("world.step needs a paused world. Call pause(), or use wait_ticks.")
        await driver.step(ticks)

    async def wait_ticks(self, n: int) -> None:
        """Wait until `n` more ticks are done. Raises `WorldClosed` if the world closes first."""
        driver = await self._enter("world.wait_ticks")
        await driver.wait_until(self.tick + check_count(n, "n", least=0))

    async def settle(self) -> None:
        """Wait until all accepted input is handled and all ticks due by now are done."""
        driver = await self._enter("world.settle")
        await driver.settle()

    async def flush(self) -> None:
        """Settle, and wait until all that has happened is committed to the store, if there is one.

        Raises `WorldClosed` if the commit can no longer be made.
        """
        driver = await self._enter("world.flush")
        await driver.catch_up()
        if driver.log is not None:
            await driver.log.flush(thorough=True)

    # Looking on.

    def statistics(self) -> Statistics:
        """The world's counters. Works on a closed world too."""
        self._driver.check_caller("world.statistics")
        engine, tick = self._engine, self.tick
        lag, dropped_ticks = self._driver.lateness()
        return Statistics(
            tick=tick,
            actors=len(engine.actors),
            awake=engine.scheduler.count_awake(),
            tasks=engine.scheduler.batch_count,
            mailbox_depth=engine.inbox.deepest_mailbox(),
            dead_letters=engine.counts["dead_letters"],
            crashes=engine.counts["crashes"],
            restarts=engine.counts["restarts"],
            dropped_ticks=dropped_ticks,
            lag=lag,
            tick_time=self._driver.tick_time,
        )

    async def save(self, path: FilePath, *, close: bool = False) -> None:
        """Settle, then write the world to `path` atomically, for `open_world(restore=path)`.

        `close` ends the world there, without exit hooks, so that nothing happens both here and
        after the restore. Raises `TypeError` for a value that is not plain, and `OSError` if the
        file cannot be written. If the save fails, the world carries on.
        """
        driver = await self._enter("world.save")
        await (driver.save_and_close(path) if close else driver.save(path))

    async def reload(
        self,
        charts: Iterable[Chart[Any]] = (),
        *,
        params: Mapping[str, Any] | None = None,
        migrate: Migrate | None = None,
        dry_run: bool = False,
        updates: Updates | None = None,
    ) -> ReloadReport:
        """Between two ticks, give all actors the chart of the same name from `charts`.

        Refs, mail and tasks live on, and only states that are new are entered. If any actor does
        not fit, `ReloadError` says why, and nothing has changed. `migrate` may first adapt them, as
        for a restore. With `dry_run` it only reports. `updates` gives layers a new `update`, and
        `params` replaces the parameters that it names.
        """
        driver = await self._enter("world.reload")
        report = driver.reload(charts, migrate, dry_run, updates, params)
        await driver.let_others_run()
        return report

    def changes(
        self,
        every: int = 1,
        *,
        viewer: Ref | ActorId | str | None = None,
        radius: float | None = None,
        sight: bool = False,
        private: Iterable[str] = (),
        visible: Callable[[View, View], object] | None = None,
        emitted: Iterable[type] = (),
    ) -> Feed:
        """A channel of every view, and then of what changes in each tick. Use it in `async with`.

        It gives at most one `Changes` in `every` ticks. A reader that falls behind gets the missed
        ticks merged into one item. An actor that came, played an animation and went between two
        items is added, played and removed in one. Items carry the values of `me.emit` whose classes
        are in `emitted`.

        With `viewer`, the channel shows only that actor and those it perceives: within `radius`
        and, with `sight`, not behind a wall. `visible(viewer, other)` narrows that further, and
        also decides about actors with no position. The viewer's own view gains the fields of its
        data that `private` names. The channel ends when the viewer stops.

        Raises `TypeError` if those options come without a viewer, and `ValueError` if `radius` or
        `sight` is given for a viewer with no position, or `sight` with no map.
        """
        engine, perception = self._use("world.changes"), None
        # In the middle of a tick, animations go unrecorded, and data is not yet in a store's log.
        if engine.busy:
            self._driver.settle_now()
        if viewer is not None:
            perception = Perception(engine, self._running(viewer), radius, sight, private, visible)
        elif radius is not None or sight or private or visible:
            raise TypeError(
                "radius, sight, private and visible need a viewer. Pass viewer=ref too."
            )
        kinds = tuple(emitted) if isinstance(emitted, Iterable) else (None,)
        if not all(isinstance(kind, type) for kind in kinds):
            raise TypeError(f"emitted is {emitted!r}. Pass a list of classes.")
        return self._as_feed(follow_changes(self._driver, every, perception, kinds))

    def _as_feed(self, outlet: Outlet[Changes]) -> Feed:
        return cast("Feed", outlet)

    def _subscribe(self, kinds: tuple[type[Record], ...], buffer: int) -> Subscription[Record]:
        journal = self._use("world.subscribe").journal
        for kind in kinds:
            if not (isinstance(kind, type) and issubclass(kind, Record)):
                raise TypeError(f"{kind!r} is not a kind of record. Pass a class such as Played.")
        size = check_count(buffer, "buffer", least=1)
        return Subscription(journal, kinds or (Record,), size)

    def _check_not_sealed(self) -> None:
        if self._engine.phase is _SEALED:
            raise WorldClosed("The world is being saved in order to close.")

    def _use(self, what: str) -> Engine:
        self._driver.check_open(what)
        return self._engine

    async def _enter(self, what: str) -> Driver:
        self._driver.check_caller(what)
        await self._driver.check_cancelled()
        self._driver.check_open(what)
        return self._driver

    def _find(self, who: ActorId | str, what: str) -> Actor | None:
        engine = self._use(what)
        check_address(who)
        return engine.find(who)

    def _tagged(self, tag: Key | None, what: str) -> list[Actor]:
        engine = self._use(what)
        actors = {a.id: a for each in engine.versions_of(tag) for a in engine.tagged(each)}
        if not actors:
            self._note_missing(tag, what)
        return [actors[who] for who in sorted(actors)]

    def _note_missing(self, tag: Key | None, what: str) -> None:
        if tag is not None:
            self._engine.note_missing_tag(self._engine.versions_of(tag)[-1], what)


@inheriting()
class World(BaseWorld[ActorRef[Any], ReceiveChannel[Changes]]):
    """Actors, their clock and the mail between them. Made by `open_world` or a `Simulation`.

    Using it from a hook, or under `open_world` from another thread, raises `RuntimeError`. Once it
    has closed, most calls raise `WorldClosed`.
    """

    _ref = ActorRef

    def spawn(
        self,
        chart: Chart[Data],
        data: Data | None = None,
        *,
        name: str | None = None,
        tags: Iterable[Key] = (),
        on_error: OnError | None = None,
        state: Key | tuple[Key, ...] | None = None,
    ) -> ActorRef[Data]:
        """Make an actor of `chart`, which starts before the next tick, and return its ref.

        `data` defaults to a new instance of the chart's data class. `name` is an address for the
        actor, and `tags` are what searches select by. `state` replaces the initial state, and
        `on_error` the world's policy.

        Raises `ChartError` for a mistake in the chart or an unknown state, and `TypeError` for data
        of the wrong class. Raises `ValueError` if another actor has that name or that data object,
        or if the actor's cell is blocked or full.
        """
        self._driver.check_open("world.spawn")
        if (engine := self._engine).phase is _SEALED:  # tested inline, as spawning is a hot path
            self._check_not_sealed()
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name is {name!r}. Use a string.")
        if name is not None and (holder := engine.find(name)):
            raise ValueError(f"The name is taken by {holder}. Choose another, or stop that actor.")
        policy = None if on_error is None else check_on_error(on_error)
        return ActorRef(self._driver, self._driver.spawn(chart, data, name, tags, policy, state))

    def digest(self) -> str:
        """A hash of all that decides the world's future.

        Under `open_world`, raises `RuntimeError` unless the world is settled. Raises `TypeError` if
        an actor holds a value that is not plain.
        """
        self._use("world.digest")
        return self._driver.digest()

    @overload
    def subscribe(self, *, buffer: int = ...) -> ReceiveChannel[Record]: ...

    @overload
    def subscribe(self, *kinds: type[Kind], buffer: int = ...) -> ReceiveChannel[Kind | Lagged]: ...

    def subscribe(self, *kinds: type[Record], buffer: int = 1024) -> ReceiveChannel[Record]:
        """A channel of the records of those `kinds`, or of all. Use it in `async with`.

        A reader that falls over `buffer` behind gets `Lagged` in place of the oldest records.
        Raises `TypeError` for a kind that is not a `Record` class.
        """
        return self._subscribe(kinds, buffer)


def driver_of(world: BaseWorld[Any, Any]) -> Driver:
    return world._driver  # noqa: SLF001
