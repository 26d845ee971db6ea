"""Mail and watches between actors. All is held until the next tick begins, and sorted then."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from ..chart.ids import ActorId, derive
from .watches import Departure, Request, Watches

if TYPE_CHECKING:
    from .actor import Actor
    from .runtime import Runtime

Address: TypeAlias = ActorId | str
Mail: TypeAlias = tuple[ActorId | None, Address, object]  # sender, addressee, event


def check_address(who: object) -> None:
    if not isinstance(who, ActorId | str):
        fix = "Pass its .id" if hasattr(who, "id") else "Pass an ActorId or a name"
        raise TypeError(f"{who!r} does not name an actor. {fix}.")


class Post:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Sender, addressee and event, over and over: tuples would keep the collector busy.
        self.outbox: list[Any] = []
        self.last_checked: object = ""  # the latest event found to be immutable
        self.new_watches: list[Request] = []
        self.departed: list[Actor] = []  # stopped since the last tick began
        self.watches = Watches()

    @property
    def idle(self) -> bool:
        return not (self.outbox or self.new_watches or self.departed)

    def mail(self) -> Iterator[Mail]:
        items = iter(self.outbox)
        return zip(items, items, items, strict=True)

    def departures(self) -> list[Departure]:
        departures = []
        for actor in self.departed:
            assert actor.machine.reason is not None
            departures.append((actor.id, actor.name, actor.machine.reason))
        return departures

    def collect(self, tick: int) -> list[Actor]:
        """Give the actors their mail for `tick`, and list them. The views must be up to date."""
        if self.new_watches or self.departed:
            self._update_watches()
        if not self.outbox:
            return []
        find = self._runtime.board.members.get
        receivers, boxes, lost = [], [], []
        for sender, to, event in self.mail():
            actor = find(to)
            if actor is None:
                lost.append((sender, to, event))
            elif actor.letter is None:
                actor.letter, actor.letter_from = event, sender
                receivers.append(actor)
            elif actor.more_mail is None:
                actor.more_mail = [(actor.letter_from, actor.letter), (sender, event)]
                boxes.append(actor.more_mail)
            else:
                actor.more_mail.append((sender, event))
        self.outbox.clear()

        seed = self._runtime.options.seed
        rank = functools.cache(lambda sender: derive(b"mail", seed, tick, sender or 0))
        for box in boxes:
            box.sort(key=lambda piece: rank(piece[0]))
        self._report_lost(lost)
        return receivers

    def close(self) -> None:
        self._report_lost(self.mail())
        self.outbox.clear()

    def _report_lost(self, lost: Iterable[Mail]) -> None:
        for _, to, event in sorted(lost, key=lambda piece: piece[0] or 0):
            self._runtime.dead_letter(event, to)

    def _update_watches(self) -> None:
        members = self._runtime.board.members
        for piece in self.watches.update(
            self.new_watches,
            self.departures(),
            lambda who: members[who].id if who in members else None,
        ):
            self.outbox += piece
        self.new_watches, self.departed = [], []
