"""Hashes of actors, which go into a log so that a recovery notices if its replay differs.

Hashing all of a large world at each commit would cost more than running it. So each check covers
the actors that were asked something, and as many others as a small share of the time allows: first
those that had input, and then the rest in turn. A difference that lasts is soon caught.
"""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..chart.ids import ActorId
from ..kernel.snapshots import capture
from ..values.digest import DIGEST_VERSION, Hasher, hash_part, hash_text
from ..values.files import Document, to_json

if TYPE_CHECKING:
    from ..engine.engine import Engine
    from ..kernel.actor import Actor
    from ..kernel.inbox import Input

_SHARE = 0.02  # of the time
_LONGEST_SECONDS = 0.01  # for one check


class Allowance:
    """Time for checks. All of a store's worlds share one, or a few dozen would use up a core."""

    def __init__(self) -> None:
        self._spare = _LONGEST_SECONDS
        self._last_at = time.perf_counter()

    def spare(self, now: float) -> float:
        earned, self._last_at = (now - self._last_at) * _SHARE, now
        self._spare = min(self._spare + earned, _LONGEST_SECONDS)
        return self._spare

    def spend_until(self, now: float) -> None:
        self._spare, self._last_at = max(0.0, self._spare - (now - self._last_at)), now


class Checker:
    def __init__(self, engine: Engine, allowance: Allowance) -> None:
        self._engine, self._allowance = engine, allowance
        self._asked: dict[Actor, None] = {}
        self._with_input: dict[Actor, None] = {}
        self._lap: list[Actor] = []

    def note_input(self, batch: Iterable[Input]) -> None:
        for item in batch:
            (self._with_input if item.ask is None else self._asked)[item.actor] = None

    def take(self) -> Document:
        """Between two steps of the world."""
        began = time.perf_counter()
        spare = self._allowance.spare(began)
        hashes: dict[str, str | None] = {}

        def add(actor: Actor) -> None:
            if actor.alive and (who := str(actor.id)) not in hashes:
                hashes[who] = _hash(actor, DIGEST_VERSION)

        for actor in self._asked:
            add(actor)
        for actor in self._with_input:
            if time.perf_counter() > began + spare / 2:
                break
            add(actor)
        for actor in self._in_turn():  # at least one
            add(actor)
            if time.perf_counter() > began + spare:
                break
        self._asked, self._with_input = {}, {}
        self._allowance.spend_until(time.perf_counter())
        return {"count": _count(self._engine), "digests": DIGEST_VERSION, "actors": hashes}

    def _in_turn(self) -> Iterator[Actor]:
        for _ in range(len(self._engine.actors)):
            self._lap = self._lap or list(self._engine.actors.values())
            yield self._lap.pop()


class OldFields:
    """Those that each class had in a snapshot and its log. A newer one is no difference."""

    def __init__(self, trees: Iterable[object]) -> None:
        self._trees = trees  # read only if a hash differs

    @functools.cached_property
    def _by_class(self) -> dict[str, set[str]]:
        found: defaultdict[str, set[str]] = defaultdict(set)
        for tree in _instances_in(list(self._trees)):
            found[tree["$"].rpartition(":")[2].rpartition(".")[2]].update(tree)
        return found

    def hash(self, actor: Actor) -> str:
        tree = Hasher().comparable("", capture(actor))
        for instance in _instances_in(tree):
            for name in instance.keys() - self._by_class.get(instance["$"], instance):
                if name[0] != "$":
                    del instance[name]
        return _short(hash_text(to_json(tree)))


def _instances_in(tree: object) -> Iterator[Document]:
    if isinstance(tree, dict) and "$" in tree:
        yield tree
    if isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _instances_in(part)


def find_difference(engine: Engine, check: Document, old_fields: OldFields) -> str | None:
    for who, expected in check["actors"].items():
        if (actor := engine.actors.get(ActorId(int(who, 0)))) is None:
            return f"actor {who} is missing"
        found = _hash(actor, check["digests"])
        if expected not in (None, found) and (not found or old_fields.hash(actor) != expected):
            return f"the {actor} differs"
    if _count(engine) != check["count"]:
        return f"there are {_count(engine):,} actors in place of {check['count']:,}"
    return None


def _count(engine: Engine) -> int:
    return len(engine.actors) - engine.inbox.count_spawns()


def _hash(actor: Actor, version: int) -> str | None:
    try:
        return _short(hash_part("", capture(actor), version))
    except Exception:  # It cannot be saved, and `SaveCheck` says why.
        return None


def _short(digest: bytes) -> str:
    return digest[:5].hex()
