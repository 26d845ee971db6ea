"""Part of a world: an ordinary paused Trio world, in a thread of its own, that takes orders.

A report changes nothing. What it sends away leaves only with the next `Step`, so that between
ticks the shards together hold just what one process would, and can be digested or saved.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ...chart.ids import ActorId, is_child
from ...runtime.census import take_census
from ...runtime.collector import collector_paused
from ...runtime.description import describe_actor, describe_actors
from ...runtime.lifetime import running
from ...runtime.options import make_options
from ...runtime.runtime import Runtime
from ...runtime.saving import restore_actor
from ..metrics import Transitions
from ..parameters import ScenarioError
from . import messages
from .failures import Log, portable
from .frontier import Frontier
from .messages import Card, Dossier, Glimpse, Interest
from .outlook import Outlook, card_of

if TYPE_CHECKING:
    from ...runtime.actor import Actor
    from ...runtime.post import Mail
    from .wire import Wire


class Dismissed(BaseException):
    """No more orders will come. It is no `Exception`, so that it passes through hooks."""


@collector_paused()
def dossiers(runtime: Runtime, watchers: dict[ActorId, set[ActorId]]) -> list[Dossier]:
    described = describe_actors(runtime, watchers)
    return [(str(actor), actor.machine.plan, fields) for actor, fields in described]


def refuse_task(actor: Actor) -> ScenarioError:
    return ScenarioError(
        f"The {actor} uses me.start_task, and a world on workers takes no outside input, such as "
        "a task's result. Use me.schedule, or run it in one process."
    )


class _ShardRuntime(Runtime):
    def start_task(self, actor: Actor, name: str, work: Callable[[], Awaitable[None]]) -> None:
        # Not raised in the hook, where on_error="stop" would turn it into another future.
        self.fail(refuse_task(actor), actor.id)


class Shard:
    @collector_paused()
    def __init__(
        self, start: messages.Start, wire: Wire, reply: Callable[[bytes], bytes | None]
    ) -> None:
        """`reply` waits for the next order."""
        self._wire, self._reply, self._number = wire, reply, start.number
        self._transitions = Transitions()
        observer = self._transitions if start.counts_transitions else None
        runtime = _ShardRuntime(make_options(**start.options, observer=observer), paused=True)
        runtime.clock.begin_at(start.tick)
        runtime.board = Outlook(runtime, start.regions[start.number], self._fetch)
        self._runtime, self._outlook = runtime, runtime.board
        self._frontier = Frontier(runtime, self._outlook, start.number, start.regions)
        self._log = Log()
        # The stopped come first, because one of them may have left its name to another.
        for _, plan, fields in sorted(start.actors, key=lambda actor: "reason" not in actor[2]):
            restore_actor(runtime, plan.chart, fields)
        self._transitions.meet(runtime.actors.values())

        self._interests = [Interest()] * len(start.regions)
        self._children_known = False
        # What the latest report leaves to be done here.
        self._moves: dict[Actor, int] = {}
        self._own_cards: list[Card] = []
        self._own_mail: list[Any] = []

    async def serve(self) -> None:
        runtime = self._runtime
        with self._log.attached():
            try:
                async with running(runtime) as world:
                    await world.settle()
                    while isinstance(order := self._exchange(self._report()), messages.Step):
                        self._take_in(order)
                        await world.step(order.until - runtime.clock.tick)
            except Exception:
                if not runtime.errors:
                    raise
            errors = [(actor, portable(error, self._wire)) for actor, error in runtime.errors]
            # The exit hooks of other shards may still ask for views.
            self._exchange(messages.Closed(errors, self._log.take()))

    def _exchange(self, reply: object) -> object:
        """Answers mere questions, until an order comes that lets the world go on."""
        runtime, wire = self._runtime, self._wire
        while True:
            # Should there be no next order, or should this one fail, no exit hook is to run.
            runtime.suspended = True
            if (packed := self._reply(wire.pack(reply))) is None:
                raise Dismissed
            match order := wire.unpack(packed):
                case messages.Show(asker, need):
                    reply = wire.pack(self._frontier.answer(asker, need))
                case messages.Describe(watchers):
                    reply = wire.pack(dossiers(runtime, watchers))
                case messages.Count():
                    groups = take_census(runtime).items()
                    reply = [(plan, config.mask, tags, n) for (plan, config, tags), n in groups]
                case messages.Look():
                    reply = [self._glimpse(actor) for actor in runtime.actors.values()]
                case _:
                    runtime.suspended = False
                    return order

    def _fetch(self, need: messages.Need) -> list[Card]:
        answer = self._exchange(need)
        assert isinstance(answer, messages.Answer)
        return [card for packed in answer.cards for card in self._wire.unpack(packed)]

    def _report(self) -> messages.Report:
        runtime, post = self._runtime, self._runtime.post
        self._moves, cards = self._frontier.survey(self._interests)
        self._own_cards = cards.pop(self._number, [])
        leaving: dict[int, list[object]] = {number: [] for number in cards}
        for actor, home in self._moves.items():
            leaving.setdefault(home, []).append((actor.machine.plan, describe_actor(actor)))
        newborn = (a for a, note in runtime.board.notes.items() if note and a.shown is None)
        homes = dict.fromkeys(newborn, self._number) | self._moves
        transitions, self._transitions.counts = self._transitions.counts, Counter()
        return messages.Report(
            parcels={n: self._wire.pack((cards[n], actors)) for n, actors in leaving.items()},
            mail=self._sort_mail(),
            watches=post.new_watches,
            departures=post.departures(),
            last_glimpses=[
                self._glimpse(a)
                for a in post.departed
                if self._children_known or not is_child(a.id)
            ],
            homes={int(actor.id): home for actor, home in homes.items()},
            interest=self._outlook.interest,
            next_needed_tick=runtime.next_needed_tick(),
            transitions=transitions,
            plans=list(runtime.plans.values()),
            log=self._log.take(),
        )

    def _sort_mail(self) -> list[Mail]:
        away = []
        self._own_mail = []
        for piece in self._runtime.post.mail():
            actor = self._runtime.find(piece[1])
            if actor is None or actor in self._moves:
                away.append(piece)
            else:
                self._own_mail += piece
        return away

    def _take_in(self, step: messages.Step) -> None:
        runtime, post = self._runtime, self._runtime.post
        self._outlook.note_stopped(post.departed)
        post.outbox, post.new_watches, post.departed = self._own_mail, [], []
        for piece in step.mail:
            post.outbox += piece
        for actor in self._moves:
            runtime.evict(actor)
            self._transitions.chart_of.pop(actor.id, None)
        cards = self._own_cards
        for parcel in step.parcels:
            more_cards, arrivals = self._wire.unpack(parcel)
            cards += more_cards
            for plan, fields in arrivals:
                actor = restore_actor(runtime, plan.chart, fields)
                runtime.workers.take_on(actor)
                self._transitions.meet([actor])
        # Any ticks before the last are idle in every shard.
        self._outlook.prepare(cards, self._interests[self._number], step.until - 1)
        self._interests, self._children_known = step.interests, step.children_known

    def _glimpse(self, actor: Actor) -> Glimpse:
        shown = None if actor.stopped else self._outlook.notes.get(actor, actor.shown)
        return card_of(actor, shown), actor.machine.config.mask, actor.machine.me.data
