"""Mail between actors.

All of it waits in one outbox until the next tick begins. One sender's mail keeps its order. Where
several senders have mail for one actor, they take turns in an order drawn from the seed and the
tick, so that the order in which actors ran leaves no trace.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from math import inf
from typing import TYPE_CHECKING, Any

from ..chart.annotations import field_names
from ..chart.configuration import remember
from ..chart.events import check_event
from ..chart.ids import ActorId, derive
from ..errors import check_room_name
from ..values.immutable import ATOMS, find_mutable
from ..values.plain import encode_owned
from . import mistakes
from .records import DeadLetter
from .watches import Watches

if TYPE_CHECKING:
    from typing import TypeAlias

    from ..chart.ids import Address
    from .actor import Actor
    from .time import GameTime
    from .watches import Departure, Message, Request

    Delivery: TypeAlias = tuple[Actor, ActorId | None, object]  # receiver, sender and event


# The fields of the event classes already found to be frozen.
_frozen_events: dict[type, tuple[str, ...]] = {str: ()}


def check_mail(event: object) -> None:
    cls: type = type(event)
    if (names := _frozen_events.get(cls)) is not None:
        for name in names:
            if type(getattr(event, name, None)) not in ATOMS:
                break
        else:
            return
    check_event(event)
    if (found := find_mutable(event)) is not None:
        raise TypeError(f"Mail must be immutable, but {cls.__name__}{found}")
    remember(_frozen_events, cls, field_names(cls) or ())


class Mail:
    __slots__ = (
        "_checked", "_mentioned", "_read", "_seed", "abroad", "limits", "lost", "mark",
        "new_watches", "outbox", "watches",
    )  # fmt: skip

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # Sender, addressee and event, repeated in one flat list. Tuples would keep the garbage
        # collector busy.
        self.outbox: list[Any] = []
        self.limits: Any = None
        self.mark = inf  # the length of the outbox from which `limits` is asked
        # Mail for other rooms, if the world is a room: sender, room, name and event.
        self.abroad: list[tuple[ActorId, str, str, object]] | None = None
        self.lost: list[Message] = []
        self._checked: object = ""  # the latest event found to be immutable
        self.new_watches: list[Request] = []
        self.watches = Watches()
        # The actors that the outbox and the new watches name, as far as `_read` says.
        self._mentioned: set[object] = set()
        self._read = (0, 0)

    def send(self, sender: ActorId, to: Address, event: object) -> None:
        """Check a hook's arguments, which may be anything, and put the mail in the outbox."""
        if type(to) is not ActorId and type(to) is not str:
            mistakes.check_address(to)
        if event is not self._checked:
            check_mail(event)
            self._checked = event
        outbox = self.outbox
        if len(outbox) >= self.mark:
            self.limits.check_mail(sender, event)
        outbox.append(sender)
        outbox.append(to)
        outbox.append(event)

    def send_abroad(self, actor: Actor, room: str, name: object, event: object) -> None:
        check_room_name(room)
        if not isinstance(name, str):
            raise TypeError(f"Mail for another room goes to a name, and not to {name!r}.")
        check_mail(event)
        if self.abroad is None:
            return actor.report(DeadLetter, event)
        self.limits.check_mail_abroad(actor.id, self.abroad)
        # So that bad mail fails the hook.
        encode_owned(f"the mail for room {room!r}", {"event": event})
        self.abroad.append((actor.id, str.__str__(room), str.__str__(name), event))

    def take_abroad(self) -> list[tuple[ActorId, str, str, object]]:
        """Take the mail for other rooms.

        The first call makes the world a room, which keeps such mail.
        """
        sent, self.abroad = self.abroad or [], []
        return sorted(sent, key=operator.itemgetter(0))

    def tell(self, actor: Actor, event: object) -> None:
        """Mail the actor an event from the world.

        The actor counts as the sender, since a save keeps mail with its sender.
        """
        self.outbox += (actor.id, actor.id, event)

    def post(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.outbox += message

    def waiting(self) -> Iterator[Message]:
        items = iter(self.outbox)
        return zip(items, items, items, strict=True)

    def mentions(self, actor: ActorId, name: str | None) -> bool:
        """Whether the actor has sent mail that still waits, or has a part in a new watch."""
        letters, watches = self._read
        self._mentioned.update(self.outbox[letters::3], *self.new_watches[watches:])
        self._read = len(self.outbox), len(self.new_watches)
        return actor in self._mentioned or (name is not None and name in self._mentioned)

    def take(self) -> list[Message]:
        """Empty the outbox, for the caller to post again."""
        messages = list(self.waiting())
        self._empty_outbox()
        return messages

    def clear(self) -> None:
        self._empty_outbox()
        self.new_watches.clear()

    def _empty_outbox(self) -> None:
        self.outbox.clear()
        if self._mentioned:
            self._forget_mentions()

    def _forget_mentions(self) -> None:
        self._mentioned.clear()
        self._read = (0, 0)

    def update_watches(self, departures: list[Departure], running: dict[Address, Actor]) -> None:
        self.post(self.watches.update(self.new_watches, departures, running.get))
        self.new_watches.clear()
        self._forget_mentions()

    def collect(self, time: GameTime, running: dict[Address, Actor]) -> list[Delivery]:
        """Empty the outbox. Gives the mail in order, and adds the mail for nobody to `lost`."""
        outbox, letters, sender = self.outbox, [], None
        for at in range(0, len(outbox), 3):
            sender = outbox[at]
            if (actor := running.get(outbox[at + 1])) is None:
                self.lost.append((sender, outbox[at + 1], outbox[at + 2]))
            else:
                letters.append((actor, sender, outbox[at + 2]))
        self._empty_outbox()
        # With turns, the mail is usually all from the one actor whose turn it was.
        for letter in letters:
            if letter[1] is not sender:
                return self._in_order(letters, time)
        return letters

    def _in_order(self, letters: list[Delivery], time: GameTime) -> list[Delivery]:
        # A rank costs a hash, so senders are ranked only where several write to one actor.
        if len({letter[0] for letter in letters}) == len(letters):
            return letters
        first_senders: dict[Actor, ActorId | None] = {}
        contested = set()
        for actor, sender, _ in letters:
            first = first_senders.setdefault(actor, sender)
            if first is not sender and first != sender:
                contested.add(actor)
        if not contested:
            return letters
        rivals = [letter for letter in letters if letter[0] in contested]
        senders = {letter[1] for letter in rivals}
        beat = time.beat()
        ranks = {each: derive(b"mail", self._seed, beat, each or 0) for each in senders}
        rivals.sort(key=lambda letter: ranks[letter[1]])
        return [letter for letter in letters if letter[0] not in contested] + rivals
