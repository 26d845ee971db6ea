"""Mail and watches between actors. All is held until the next tick begins, and sorted then."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, TypeAlias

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
        self.mail: list[Mail] = []
        self.new_watches: list[tuple[Actor, Address]] = []
        self.departed: list[Actor] = []  # stopped since the last tick began
        self.watchers: dict[ActorId, set[ActorId]] = {}
        self._watched: dict[ActorId, set[ActorId]] = {}

    @property
    def idle(self) -> bool:
        return not (self.mail or self.new_watches or self.departed)

    def collect(self, tick: int) -> dict[Actor, list[Mail]]:
        """Each actor's mail for `tick`. Call it when the views are up to date."""
        self._begin_watches()
        self._announce_departures()
        mail, self.mail = self.mail, []
        members = self._runtime.board.members
        boxes: dict[Actor, list[Mail]] = {}
        lost = []
        for piece in mail:
            actor = members.get(piece[1])
            if actor is None:
                lost.append(piece)
            elif actor in boxes:
                boxes[actor].append(piece)
            else:
                boxes[actor] = [piece]

        seed = self._runtime.options.seed
        rank = functools.cache(lambda sender: derive(b"mail", seed, tick, sender or 0))
        for box in boxes.values():
            if len(box) > 1:
                box.sort(key=lambda piece: rank(piece[0]))
        self._report_lost(lost)
        return boxes

    def link(self, watcher: ActorId, target: ActorId) -> None:
        self.watchers.setdefault(target, set()).add(watcher)
        self._watched.setdefault(watcher, set()).add(target)

    def close(self) -> None:
        self._report_lost(self.mail)
        self.mail = []

    def _report_lost(self, lost: list[Mail]) -> None:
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
                self.mail.append((None, watcher.id, Down(who, "missing")))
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
                self.mail.append((actor.id, watcher, Down(actor.id, actor.machine.reason)))


def _unlink(links: dict[ActorId, set[ActorId]], owner: ActorId, other: ActorId) -> None:
    links[owner].remove(other)
    if not links[owner]:
        del links[owner]
