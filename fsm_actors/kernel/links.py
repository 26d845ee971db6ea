"""Links between actors. A link joins two both ways, changes at a commit, and ends with either.

Two actors may have one link of each kind. To make a link, the kind None is one like any other. To
read or to cut, it stands for all kinds.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, TypeAlias

from ..chart.configuration import remember
from . import counts, readers, views
from .outside import Command

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from ..chart.events import Key
    from ..chart.ids import ActorId, Address
    from ..chart.view import View
    from .actor import Actor
    from .readers import Readers
    from .views import Shown
    from .world import WorldState

Kinds: TypeAlias = tuple[str | None, ...]
Request: TypeAlias = "tuple[Address, str | None, bool]"  # to whom, the kind, and whether to link

_MOST_COUNTS = 16  # the most `LinkCount`s that one actor keeps
_by_id, _by_origin = operator.attrgetter("id"), operator.itemgetter(0, 1)


class LinkCount:
    """A count of linked actors that a rate reads. It is kept up, so that a review costs little."""

    __slots__ = ("count", "kind", "state", "tag")

    def __init__(self, kind: str | None, state: Key | None, tag: Key | None, count: int) -> None:
        self.kind, self.state, self.tag, self.count = kind, state, tag, count


class Ties:
    """One actor's links."""

    __slots__ = ("counts", "in_order", "kinds", "revision")

    def __init__(self) -> None:
        self.kinds: dict[Actor, Kinds] = {}
        self.in_order: dict[str | None, list[Actor]] | None = None  # by kind, once it is asked for
        self.counts: list[LinkCount] | None = None  # while the actor follows any topic
        self.revision = 0  # grows when a link to a lower id changes, as a save lists those


class Links:
    __slots__ = ("_outcomes", "_readers", "asked", "ended", "requests", "used")

    def __init__(self, following: Readers) -> None:
        self._readers = following
        self.asked: list[tuple[tuple[int, int], ActorId, Actor, Request]] = []  # in this step
        self.requests: dict[Actor, list[Request]] = {}  # filed under the lower id of the two
        # Stopped actors, which keep their links until the commit.
        self.ended: dict[Actor, None] = {}
        self.used: dict[str | None, None] = {}  # the kinds so far, to detect a misspelt one
        self._outcomes: dict[object, Kinds] = {}  # so that all links share a few tuples

    def ask(self, actor: Actor, request: Request) -> None:
        self.asked.append((actor.world.journal.origin, actor.id, actor, request))

    def file_requests(self, world: WorldState) -> None:
        """Move `asked` into `requests`, in order of input and then of the asker's id."""
        asked, self.asked = sorted(self.asked, key=_by_origin), []
        for _, _, actor, (to, kind, is_linked) in asked:
            other = world.names.get(to) if isinstance(to, str) else world.actors.get(to)
            if other is None:
                world.note_missing_name(to, "me.link")
            elif other is not actor and not actor.stopped:
                if other.number < actor.number:
                    actor, other = other, actor
                self.keep_request(actor, (other.id, kind, is_linked))

    def keep_request(self, actor: Actor, request: Request) -> None:
        actor.touch()
        if (requests := self.requests.get(actor)) is None:
            self.requests[actor] = requests = []
        requests.append(request)

    def settle(self, world: WorldState) -> None:
        for actor in self.ended:
            if actor.shown is None:
                self._cut_all(actor)
        self.ended = {actor: None for actor in self.ended if actor.ties is not None}
        self.file_requests(world)
        for actor, requests in self.requests.items():
            for to, kind, is_linked in requests:
                if (other := world.actors.get(to)) is not None and not actor.stopped:  # type: ignore[arg-type]
                    self.change(actor, other, kind, is_linked)
        self.requests = {}

    def change(self, actor: Actor, other: Actor, kind: str | None, is_linked: bool) -> None:
        old = () if actor.ties is None else actor.ties.kinds.get(other, ())
        if (new := self._outcomes.get(key := (old, kind, is_linked))) is None:
            new = remember(self._outcomes, key, kinds_after(old, kind, is_linked))
        if new != old:
            if kind not in self.used:
                remember(self.used, kind, None)
            self._set(actor, other, new)
            self._set(other, actor, new)

    def forget(self, actor: Actor) -> None:
        """Cut the links of an actor that stopped before anyone saw it, with no commit to come."""
        self._cut_all(actor)
        self.ended.pop(actor, None)
        self.requests.pop(actor, None)

    def _cut_all(self, actor: Actor) -> None:
        if actor.ties is not None:
            for other in actor.ties.kinds:
                self._set(other, actor, ())
            actor.ties = None

    def _set(self, actor: Actor, other: Actor, kinds: Kinds) -> None:
        if (ties := actor.ties) is None:
            actor.ties = ties = Ties()
        for kept in ties.counts if ties.counts is not None else ():
            if counts.is_among(kept.tag, other.tags) and views.is_in(
                other, other.shown, kept.state
            ):
                kept.count += _has(kinds, kept.kind) - _has(ties.kinds.get(other, ()), kept.kind)
        if kinds:
            ties.kinds[other] = kinds
        else:
            del ties.kinds[other]
        ties.in_order = None
        if other.number < actor.number:
            ties.revision += 1
            actor.touch()
        if actor.topics is not None:
            self._readers.stale[actor] = None

    def restore(self, actor: Actor, other: Actor, kinds: Iterable[str | None]) -> None:
        for kind in kinds:
            self.change(actor, other, check_kind(kind), True)
        self.ended |= {end: None for end in (actor, other) if end.stopped}

    def copy_from(self, origin: Links, twins: Mapping[Actor, Actor]) -> None:
        self.requests = {twins[a]: some.copy() for a, some in origin.requests.items() if a in twins}
        for actor, twin in twins.items():
            for other, kinds in lower_links(actor):
                self.restore(twin, twins[other], kinds)


def _has(kinds: Kinds, kind: str | None) -> bool:
    return len(kinds) > 0 if kind is None else kind in kinds


def kinds_after(kinds: Kinds, kind: str | None, is_linked: bool) -> Kinds:
    if is_linked:
        return tuple(sorted({*kinds, kind}, key=repr))
    return () if kind is None else tuple([each for each in kinds if each != kind])


def check_kind(kind: object) -> str | None:
    if kind is None or type(kind) is str:
        return kind
    if isinstance(kind, str):
        return str.__str__(kind)
    raise TypeError(f"A link's kind is {kind!r}. Use a string, or None.")


def lower_links(actor: Actor) -> list[tuple[Actor, Kinds]]:
    """The links to lower ids, in order of id. Over all actors, that gives each link once."""
    kinds = {} if actor.ties is None else actor.ties.kinds
    lower = sorted([other for other in kinds if other.number < actor.number], key=_by_id)
    return [(other, kinds[other]) for other in lower]


def outside_links(world: WorldState) -> dict[tuple[ActorId, ActorId], Kinds]:
    """The links between running actors, by lower and higher id, with pending requests applied."""
    running = world.actors
    links = {(b.id, a.id): kinds for a in running.values() for b, kinds in lower_links(a)}
    requests = [(actor, each) for actor, some in world.links.requests.items() for each in some]
    requests += [(i.actor, i.event) for i in world.inbox.pending if i.command is Command.LINK]
    for actor, (to, kind, is_linked) in requests:
        if (other := world.find(to)) is not None and other is not actor:
            pair = min(actor.id, other.id), max(actor.id, other.id)
            links[pair] = kinds_after(links.get(pair, ()), kind, is_linked)
    return {
        (a, b): kinds for (a, b), kinds in links.items() if kinds and a in running and b in running
    }


def others_of(actor: Actor, kind: str | None) -> list[Actor]:
    """The actors that are linked to this one, in order of id. Do not change the list."""
    ties = actor.ties
    if ties is not None and ties.in_order is not None and kind in ties.in_order:
        return ties.in_order[kind]
    others = []
    for other, kinds in ties.kinds.items() if ties is not None else ():
        if _has(kinds, kind):
            others.append(other)
    if ties is None or not others:
        if kind is not None and kind not in actor.world.links.used:
            actor.world.typos.check_kind(actor.world, kind)
        return others
    others.sort(key=_by_id)
    if ties.in_order is None:
        ties.in_order = {}
    ties.in_order[kind] = others
    return others


def views_of(actor: Actor, kind: str | None) -> list[View]:
    found = []
    for other in others_of(actor, kind):
        if other.shown is not None:
            found.append(other.view() if other.cached_view is None else other.cached_view)
    return found


def count_of(actor: Actor, kind: str | None, state: Key | None, tag: Key | None) -> int:
    ties = None if actor.reads is None else actor.ties
    if actor.reads is not None:
        actor.reads.append(readers.LINK_COUNTS)
    if ties is not None and ties.counts is not None:
        for kept in ties.counts:
            if kept.state is state and kept.tag is tag and kept.kind == kind:
                return kept.count
    count = 0
    for other in others_of(actor, kind):
        if counts.is_among(tag, other.tags):
            count += views.is_in(other, other.shown, state)
    if ties is not None:
        if ties.counts is None:
            ties.counts = []
        if len(ties.counts) < _MOST_COUNTS:
            ties.counts.append(LinkCount(kind, state, tag, count))
        else:
            actor.reads.append(readers.LINKED)  # type: ignore[union-attr]
    return count


def tell_linked(actor: Actor, old: Shown | None, new: Shown | None, following: Readers) -> None:
    """As the actor's view changes, update the linked actors' counts and mark them stale."""
    any_reads_views = readers.LINKED in following.by_topic
    if not any_reads_views and old is not None and new is not None and old[0] is new[0]:
        return
    before = () if old is None else views.active_in(actor, old)
    after = () if new is None else views.active_in(actor, new)
    for other, kinds in actor.ties.kinds.items():  # type: ignore[union-attr]
        if other.topics is None:
            continue
        if any_reads_views and readers.LINKED in other.topics:
            following.stale[other] = None
        if other.ties.counts is None:  # type: ignore[union-attr]
            continue
        for kept in other.ties.counts:  # type: ignore[union-attr]
            if kept.state is None:
                step = (new is not None) - (old is not None)
            else:
                step = counts.is_among(kept.state, after) - counts.is_among(kept.state, before)
            if step and _has(kinds, kept.kind) and counts.is_among(kept.tag, actor.tags):
                kept.count += step
                following.stale[other] = None
