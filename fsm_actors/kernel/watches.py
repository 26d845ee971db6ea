"""Who watches whom, and the `Down` mail that follows from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

from ..chart.events import Down
from ..chart.ids import ActorId, Address

if TYPE_CHECKING:
    from ..chart.events import StopReason

Message: TypeAlias = "tuple[ActorId | None, Address, object]"  # sender, addressee and event
Departure: TypeAlias = "tuple[ActorId, str | None, StopReason]"  # id, name and reason
Request: TypeAlias = "tuple[ActorId, Address]"  # the watcher, and whom it wants to watch


class Addressee(Protocol):
    id: ActorId


class Watches:
    __slots__ = ("_changed", "_watched", "watchers")

    def __init__(self) -> None:
        self.watchers: dict[ActorId, set[ActorId]] = {}
        self._watched: dict[ActorId, set[ActorId]] = {}
        self._changed: set[ActorId] | None = None

    def take_changed(self) -> set[ActorId]:
        """The actors that have gained or lost a watcher since the last call, for a store."""
        changed, self._changed = self._changed or set(), set()
        return changed

    def link(self, watcher: ActorId, target: ActorId) -> None:
        _link(self.watchers, target, watcher)
        _link(self._watched, watcher, target)
        if self._changed is not None:
            self._changed.add(target)

    def targets_of(self, watcher: ActorId) -> list[ActorId]:
        return sorted(self._watched.get(watcher, ()))

    def links(self) -> Iterator[tuple[ActorId, ActorId]]:
        """Each watcher with each of its targets."""
        return ((watcher, target) for target, some in self.watchers.items() for watcher in some)

    def update(
        self,
        requests: Sequence[Request],
        departures: Sequence[Departure],
        find_running: Callable[[Address], Addressee | None],
    ) -> list[Message]:
        """Apply new watches and departures as a tick begins.

        The `Down` mail goes after all that the stopped actors sent themselves.
        """
        mail: list[Message] = []
        if requests:
            self._begin(requests, departures, find_running, mail)
        self._announce(departures, mail)
        return mail

    def _begin(
        self,
        requests: Sequence[Request],
        departures: Sequence[Departure],
        find_running: Callable[[Address], Addressee | None],
        mail: list[Message],
    ) -> None:
        just_stopped: dict[Address | None, ActorId] = {}
        # In order of id, so that of several actors that held a name in turn, the latest is found.
        for actor, name, _ in sorted(departures):
            just_stopped[actor] = just_stopped[name] = actor
        for watcher, who in dict.fromkeys(requests) if len(requests) > 1 else requests:
            if watcher in just_stopped:
                continue
            if target := found.id if (found := find_running(who)) else just_stopped.get(who):
                self.link(watcher, target)
            else:
                mail.append((None, watcher, Down(who, "missing")))

    def _announce(self, departures: Sequence[Departure], mail: list[Message]) -> None:
        for actor, _, _ in departures:
            for target in self._watched.pop(actor, ()):
                _unlink(self.watchers, target, actor)
                if self._changed is not None:
                    self._changed.add(target)
        for actor, _, reason in departures:
            for watcher in self.watchers.pop(actor, ()):
                _unlink(self._watched, watcher, actor)
                mail.append((actor, watcher, Down(actor, reason)))


def _link(links: dict[ActorId, set[ActorId]], owner: ActorId, other: ActorId) -> None:
    if (others := links.get(owner)) is None:
        links[owner] = others = set()
    others.add(other)


def _unlink(links: dict[ActorId, set[ActorId]], owner: ActorId, other: ActorId) -> None:
    others = links[owner]
    others.remove(other)
    if not others:
        del links[owner]
