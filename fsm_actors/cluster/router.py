"""One set of shards, stepped together. It knows where each actor lives, and routes the mail."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ..chart.ids import ActorId, Address
from ..engine.description import Described
from ..kernel.time import last_idle_tick
from ..kernel.views import Point, public_fields
from ..kernel.watches import Watches
from . import messages
from .failures import arrived
from .messages import Closed, Need, Report
from .regions import divide, home_of

if TYPE_CHECKING:
    from ..kernel.options import Options
    from ..kernel.watches import Message
    from ..processes.bundle import Codec
    from .transport import Transport


@attrs.define(eq=False)
class Home:
    id: ActorId
    shard: int


class Router:
    def __init__(self, transport: Transport, codec: Codec, traffic: Counter[str]) -> None:
        self._transport, self._codec, self._traffic = transport, codec, traffic
        self._shards = range(len(transport.addresses))
        self._homes: dict[Address, Home] = {}  # of the running actors, by id and by name
        self._watches = Watches()
        self.tick = 0
        self.reports: list[Report] = []  # of the shards that are still open
        self.closed: dict[int, Closed] = {}

    def start(
        self,
        actors: Sequence[Described],
        tick: int,
        options: Options,
        counts_transitions: bool,
        fixed_map: dict[str, Any] | None,
    ) -> None:
        """Starts the shards. Actors with a position go by region, and the rest are dealt out."""
        points = [_position(actor) for actor in actors]
        regions = divide([point for point in points if point], len(self._shards), options.wrap)
        shares: list[list[Described]] = [[] for _ in self._shards]
        in_turn = itertools.cycle(self._shards)
        for actor, point in zip(actors, points, strict=True):
            fields = actor.fields
            shard = home_of(point, regions) if point else next(in_turn)
            shares[shard].append(actor)
            if "reason" not in fields:  # It is running.
                self._homes[fields["id"]] = home = Home(fields["id"], shard)
                if fields["name"] is not None:
                    self._homes[fields["name"]] = home
            for watcher in fields.get("watchers", ()):
                self._watches.link(watcher, fields["id"])
        settings = attrs.evolve(options, observer=None)
        self.tick = tick
        self._advance(
            {
                number: messages.Start(
                    number, regions, settings, tick, counts_transitions, fixed_map, share
                )
                for number, share in enumerate(shares)
            }
        )

    def step(self, limit: int, children_known: bool = False) -> None:
        """Run the next tick in which anything could happen, or else go to `limit`."""
        reports = self.reports
        mail = [piece for report in reports for piece in report.mail]
        mail += self._watches.update(
            [request for report in reports for request in report.watches],
            [departure for report in reports for departure in report.departures],
            self._homes.get,
        )
        bags: dict[int, list[Message]] = defaultdict(list)
        for piece in mail:
            _, to, _ = piece
            if (home := self._homes.get(to)) is not None:
                bags[home.shard].append(piece)
        needed = [report.next_needed_tick for report in reports]
        self.tick = until = last_idle_tick(limit - 1, needed) + 1
        interests = [report.interest for report in reports]
        parcels = [[r.parcels[n] for r in reports if n in r.parcels] for n in self._shards]
        self._advance(
            {
                n: messages.Step(until, interests, parcels[n], bags[n], children_known)
                for n in self._shards
            }
        )

    def ask(self, question: object) -> list[Any]:
        return list(self._send(dict.fromkeys(self._shards, question)).values())

    def describe(self) -> list[bytes]:
        return self.ask(messages.Describe(self._watches.watchers))

    def close(self) -> None:
        self._advance({n: messages.Close() for n in self._shards if n not in self.closed})

    def excess(self) -> float:
        """How many more actors than the average the fullest shard has."""
        sizes = Counter(home.shard for home in set(self._homes.values()))
        return max(sizes.values(), default=0) - self.average_size()

    def average_size(self) -> float:
        return len(set(self._homes.values())) / len(self._shards)

    def _advance(self, orders: Mapping[int, object]) -> None:
        replies = self._send(orders)
        while needs := {n: reply for n, reply in replies.items() if isinstance(reply, Need)}:
            # Answer the earliest tick first: every shard must have finished a tick to show it.
            earliest = min(need.tick for need in needs.values())
            answers = {
                n: self._answer(n, need) for n, need in needs.items() if need.tick == earliest
            }
            replies |= self._send(answers)
        self.closed |= {n: reply for n, reply in replies.items() if isinstance(reply, Closed)}
        self.reports = [reply for reply in replies.values() if isinstance(reply, Report)]
        for report in self.reports:
            for number, shard in report.homes.items():
                actor = ActorId(number)  # A new actor is a child, and so has no name.
                self._homes.setdefault(actor, Home(actor, shard)).shard = shard
            for actor, name, _ in report.departures:
                home = self._homes.pop(actor, None)
                # Another actor may have taken over the name.
                if home and name is not None and self._homes.get(name) is home:
                    del self._homes[name]

    def _answer(self, asker: int, need: Need) -> messages.Answer:
        self._traffic["fetches"] += 1
        question = messages.Show(asker, need)
        replies = self._send({number: question for number in self._shards if number != asker})
        return messages.Answer(list(replies.values()))

    def _send(self, orders: Mapping[int, object]) -> dict[int, Any]:
        packed = {number: self._codec.pack(order) for number, order in orders.items()}
        answered = self._transport.send(packed)
        self._traffic["bytes"] += sum(map(len, [*packed.values(), *answered.values()]))
        replies = {number: self._codec.unpack(reply) for number, reply in answered.items()}
        for reply in replies.values():
            if isinstance(reply, messages.Broken):
                raise arrived(reply.error)
        return replies


def _position(actor: Described) -> Point | None:
    _, plan, fields = actor
    public = public_fields(plan.public)
    return None if "reason" in fields else public.point(public.read(fields["data"]))
