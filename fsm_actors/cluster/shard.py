"""Part of a world: an ordinary engine, in a thread of its own, that takes orders.

Making a report removes nothing. The actors and mail in it leave only with the next `Step`, so that
between ticks the shards together hold just what one process would, and can be digested or saved.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import attrs

from ..chart.ids import is_child
from ..engine.census import Transitions, take_census
from ..engine.collector import collector_paused
from ..engine.description import Described, describe_actor, describe_actors
from ..engine.engine import Engine
from ..engine.map_description import restore_map
from ..engine.restoring import restore_actor, restore_rank
from ..errors import ScenarioError
from ..world.sync import SyncDriver
from . import messages
from .border import Border
from .failures import Log, portable
from .ghosts import ShardViews, parts_of
from .messages import Interest, Reading, ViewParts

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..kernel.watches import Message
    from ..processes.bundle import Codec


class Dismissed(BaseException):
    """No more orders will come. It is not an `Exception`, so that it passes through hooks."""


def task_refusal(actor: Actor) -> ScenarioError:
    return ScenarioError(
        f"The {actor} uses me.start_task, and a world on workers takes no outside input, such as "
        "a task's result. Use me.schedule, or run it in one process."
    )


def _change_refusal(actor: Actor) -> ScenarioError:
    return ScenarioError(
        f"The {actor} uses me.add, me.take or me.set_blocked, but on workers a map's layers and "
        "doors cannot change. Run it in one process."
    )


class Shard:
    @collector_paused()
    def __init__(
        self, start: messages.Start, codec: Codec, reply: Callable[[bytes], bytes | None]
    ) -> None:
        """`reply` sends a packed reply and returns the next order, or None if there is no more."""
        self._codec, self._reply, self._number = codec, reply, start.number
        self._transitions = Transitions()
        self._views = ShardViews(start.regions[start.number], self._fetch)
        self._engine = engine = Engine(
            attrs.evolve(
                start.options, observer=self._transitions if start.counts_transitions else None
            ),
            start.tick,
            views=self._views,
        )
        self._views.serve(engine)
        if engine.map is not None and start.map is not None:
            restore_map(engine.map, start.map)
            engine.map.fix(lambda actor: engine.fail(_change_refusal(actor), actor.id))
        self._driver = SyncDriver(engine, task_refusal)
        self._border = Border(engine, self._views, start.number, start.regions)
        self._log = Log()
        self._take_on(start.actors)

        self._interests = [Interest()] * len(start.regions)
        self._children_known = False
        # Worked out for the latest report, and applied by the next `Step`.
        self._moves: dict[Actor, int] = {}
        self._own_views: list[ViewParts] = []
        self._own_mail: list[Message] = []

    def serve(self) -> None:
        engine = self._engine
        with self._log.attached():
            try:
                while isinstance(order := self._exchange(self._report()), messages.Step):
                    self._take_in(order)
                    self._driver.step_now(order.until - engine.time.tick)
                self._driver.close()
            except Exception:
                if not engine.errors:
                    raise
            errors = [(actor, portable(error, self._codec)) for actor, error in engine.errors]
            # The exit hooks of other shards may still ask for views.
            self._exchange(messages.Closed(errors, self._log.take()))

    def _exchange(self, reply: object) -> object:
        """Sends `reply`, answers any questions, and returns the first order that is not one."""
        try:
            while (packed := self._reply(self._codec.pack(reply))) is not None:
                order = self._codec.unpack(packed)
                if (reply := self._answer(order)) is None:
                    return order
            raise Dismissed
        except BaseException:
            self._engine.abandon()
            raise

    def _answer(self, question: object) -> object:
        engine, pack = self._engine, self._codec.pack
        match question:
            case messages.Show(asker, need):
                return pack(self._border.answer(asker, need))
            case messages.Describe(watchers):
                return pack(describe_actors(engine, watchers))
            case messages.Count():
                return take_census(engine)
            case messages.Look():
                return [self._read(actor) for actor in engine.actors.values()]
        return None

    def _fetch(self, need: messages.Need) -> list[ViewParts]:
        answer = self._exchange(need)
        assert isinstance(answer, messages.Answer)
        return [parts for packed in answer.views for parts in self._codec.unpack(packed)]

    def _report(self) -> messages.Report:
        engine = self._engine
        self._moves, views = self._border.survey(self._interests)
        self._own_views = views.pop(self._number, [])
        leaving: dict[int, list[Described]] = {number: [] for number in views}
        for mover, home in self._moves.items():
            described = Described("", mover.plan, describe_actor(engine.actors[mover.id]))
            leaving.setdefault(home, []).append(described)
        newborn = (actor for actor in engine.views.pending if actor.latest and not actor.shown)
        homes = dict.fromkeys(newborn, self._number) | self._moves
        endings = engine.endings.totals.copy()
        engine.endings.totals.clear()
        return messages.Report(
            parcels={n: self._codec.pack((views[n], actors)) for n, actors in leaving.items()},
            mail=self._sort_mail(),
            watches=engine.mail.new_watches,
            departures=engine.departures(),
            last_readings=[
                self._read(a) for a in engine.departed if self._children_known or not is_child(a.id)
            ],
            homes={int(actor.id): home for actor, home in homes.items()},
            interest=self._views.interest,
            next_needed_tick=engine.next_needed_tick(),
            transitions=+self._transitions.reset(),
            endings=endings,
            plans=list(engine.plans.values()),
            log=self._log.take(),
        )

    def _sort_mail(self) -> list[Message]:
        away: list[Message] = []
        self._own_mail = []
        for sender, to, event in self._engine.mail.waiting():
            actor = self._engine.find(to)
            leaves = actor is None or actor in self._moves
            (away if leaves else self._own_mail).append((sender, to, event))
        return away

    def _take_in(self, step: messages.Step) -> None:
        engine = self._engine
        # The router has already handled the watches of all shards.
        self._views.note_stopped(engine.departed)
        engine.departed.clear()
        engine.mail.clear()
        engine.mail.post([*self._own_mail, *step.mail])
        for mover in self._moves:
            engine.remove(engine.actors[mover.id])
            self._transitions.chart_of.pop(mover.id, None)
        if engine.map is not None:
            engine.map.settle()  # takes the actors that left off the map
        views = self._own_views
        for parcel in step.parcels:
            more_views, arrivals = self._codec.unpack(parcel)
            views += more_views
            self._take_on(arrivals)
        # Any ticks before the last are idle in every shard.
        self._views.prepare(views, self._interests[self._number], step.until - 1)
        self._interests, self._children_known = step.interests, step.children_known

    def _take_on(self, actors: Iterable[Described]) -> None:
        for _, plan, fields in sorted(actors, key=lambda actor: restore_rank(actor.fields)):
            if not (actor := restore_actor(self._engine, plan, fields)).stopped:
                self._transitions.meet([actor])

    def _read(self, actor: Actor) -> Reading:
        view = parts_of(actor, actor.latest)
        return Reading(view, actor.config.mask, actor.data)
