"""Mail between actors.

All of it waits in one outbox until the next tick begins. Then it is sorted into a bag for each
batch of receivers. One sender's mail keeps its order, and senders take turns in an order drawn from
the seed and the tick, so that the order in which actors ran leaves no trace.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId, derive
from .watches import Departure, Message, Request, Watches

if TYPE_CHECKING:
    from .directory import Address
    from .scheduler import Batch, Delivery


class Mail:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        # Sender, addressee and event, over and over: tuples would keep the garbage collector busy.
        self.outbox: list[Any] = []
        self.new_watches: list[Request] = []
        self.watches = Watches()
        # Who is named in those two lists, as far as they have been read.
        self._mentioned: set[object] = set()
        self._read = (0, 0)

    def waiting(self) -> Iterator[Message]:
        return _in_threes(self.outbox)

    def post(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.outbox += message

    def mentions(self, actor: ActorId, name: str | None) -> bool:
        """Whether it has sent mail that still waits, or has a part in a new watch."""
        letters, watches = self._read
        self._mentioned.update(self.outbox[letters::3], *self.new_watches[watches:])
        self._read = len(self.outbox), len(self.new_watches)
        return actor in self._mentioned or (name is not None and name in self._mentioned)

    def take(self) -> list[Message]:
        """Empty the outbox, for the caller to post again."""
        messages = list(self.waiting())
        self._empty_outbox()
        return messages

    def _empty_outbox(self) -> None:
        self.outbox.clear()
        if self._mentioned:
            self._forget_mentions()

    def _forget_mentions(self) -> None:
        self._mentioned.clear()
        self._read = (0, 0)

    def clear(self) -> None:
        self._empty_outbox()
        self.new_watches.clear()

    def update_watches(
        self, departures: Sequence[Departure], find_running: Callable[[Address], ActorId | None]
    ) -> None:
        self.post(self.watches.update(self.new_watches, departures, find_running))
        self.new_watches.clear()
        self._forget_mentions()

    def collect(
        self, tick: int, find: Callable[[Address], Any]
    ) -> tuple[dict[Batch, Iterable[Delivery]], list[Message]]:
        """Empty the outbox. Gives each batch's mail for `tick`, and the mail for nobody."""
        if len(self.outbox) == 3 and (actor := find(self.outbox[1])) is not None:
            sender, _, event = self.outbox  # as after most turns
            self._empty_outbox()
            return {actor.batch: [(actor, sender, event)]}, []
        bags: dict[Batch, list[Any]] = defaultdict(list)
        lost = []
        batch = None
        for sender, to, event in self.waiting():
            if (actor := find(to)) is None:
                lost.append((sender, to, event))
                continue
            if actor.batch is not batch:
                batch = actor.batch
                bag = bags[batch]
            bag += (actor, sender, event)
        self._empty_outbox()
        return {batch: self._in_order(bag, tick) for batch, bag in bags.items()}, lost

    def _in_order(self, bag: list[Any], tick: int) -> Iterable[Delivery]:
        receivers = bag[::3]
        if len(receivers) == 1 or len(set(receivers)) == len(receivers):
            return _in_threes(bag)
        # A rank costs a hash, so it is drawn only where there is a contest.
        pieces, ranks = Counter(receivers), dict[ActorId | None, int]()

        def place(mail: Delivery) -> int:
            if pieces[mail[0]] == 1:
                return 0
            if (sender := mail[1]) not in ranks:
                ranks[sender] = derive(b"mail", self._seed, tick, sender or 0)
            return ranks[sender]

        is_one_senders = len(set(bag[1::3])) == 1
        return _in_threes(bag) if is_one_senders else sorted(_in_threes(bag), key=place)


def _in_threes(flat: list[Any]) -> Iterator[tuple[Any, Any, Any]]:
    items = iter(flat)
    return zip(items, items, items, strict=True)
