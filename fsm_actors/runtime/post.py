"""Mail and watches between actors. All is held until the next tick begins, and sorted then."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from ..machine.events import Down
from ..machine.ids import ActorId, derive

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
        self.new_watches: list[tuple[Actor, Address]] = []
        self.departed: list[Actor] = []  # stopped since the last tick began
        self.watchers: dict[ActorId, set[ActorId]] = {}
        self._watched: dict[ActorId, set[ActorId]] = {}

    @property
    def idle(self) -> bool:
        return not (self.outbox or self.new_watches or self.departed)

    def mail(self) -> Iterator[Mail]:
        items = iter(self.outbox)
        return zip(items, items, items, strict=True)

    def collect(self, tick: int) -> list[Actor]:
        """Give the actors their mail for `tick`, and list them. The views must be up to date."""
        self._begin_watches()
        self._announce_departures()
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

    def link(self, watcher: ActorId, target: ActorId) -> None:
        self.watchers.setdefault(target, set()).add(watcher)
        self._watched.setdefault(watcher, set()).add(target)

    def close(self) -> None:
        self._report_lost(self.mail())
        self.outbox.clear()

    def _report_lost(self, lost: Iterable[Mail]) -> None:
        for _, to, event in sorted(lost, key=lambda piece: piece[0] or 0):
            self._runtime.dead_letter(event, to)

    def _begin_watches(self) -> None:
        if not self.new_watches:
            return
        just_stopped: dict[Address | None, Actor] = {}
        # By id, so that of several that held a name in turn, the latest is found.
        for actor in sorted(self.departed, key=lambda actor: actor.id):
            just_stopped[actor.id] = just_stopped[actor.name] = actor
        members = self._runtime.board.members
        for watcher, who in dict.fromkeys(self.new_watches):
            if watcher.stopped:
                continue
            if target := members.get(who) or just_stopped.get(who):
                self.link(watcher.id, target.id)
            else:
                self.outbox += (None, watcher.id, Down(who, "missing"))
        self.new_watches = []

    def _announce_departures(self) -> None:
        departed, self.departed = self.departed, []
        for actor in departed:
            for target in self._watched.pop(actor.id, ()):
                _unlink(self.watchers, target, actor.id)
        for actor in departed:
            assert actor.machine.reason is not None
            for watcher in self.watchers.pop(actor.id, ()):
                _unlink(self._watched, watcher, actor.id)
                # As the stopped actor's own mail, so that it follows all else that it sent.
                self.outbox += (actor.id, watcher, Down(actor.id, actor.machine.reason))


def _unlink(links: dict[ActorId, set[ActorId]], owner: ActorId, other: ActorId) -> None:
    links[owner].remove(other)
    if not links[owner]:
        del links[owner]
