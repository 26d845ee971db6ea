"""Reads a room that was stored under schema 1, which kept a snapshot and then a log of input.

A room that was killed must be replayed, once. The log has hashes of some actors, by which the
replay notices if changed code gives other results.
"""

from __future__ import annotations

import functools
import json
import logging
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..chart.chart import freeze
from ..chart.ids import ActorId
from ..engine import moving
from ..kernel.snapshots import capture
from ..values.digest import Hasher, hash_part, hash_text
from ..values.errors import SaveError, reading
from ..values.files import Document, Migrate, migrated, parse_save, to_json
from ..world.cursor import Cursor, decode_input, input_from
from ..world.saving import KIND, Catalog, world_text
from ..world.trio.slices import Slicer, in_thread

if TYPE_CHECKING:
    from ..engine.engine import Engine, Work
    from ..kernel.actor import Actor
    from .rows import Row

logger = logging.getLogger("fsm_actors")


def split(place: str, rows: list[Row]) -> tuple[Document, list[Document]]:
    """The latest snapshot, and the entries of the log that follows it."""
    first = max((row.number for row in rows if row.snapshot), default=0)
    snapshot, *log = [row for row in rows if row.number >= first]
    if not snapshot.snapshot or [row.number - first for row in log] != list(range(len(log))):
        raise SaveError(f"{place}: it is damaged; rows of its log are missing.")
    try:
        save = parse_save(zlib.decompress(snapshot.body), place, KIND)
    except zlib.error as error:
        raise SaveError(f"{place}: its snapshot is damaged. {error}") from None
    with reading(place):
        return save, [entry for row in log for entry in json.loads(row.body)]


async def read(
    place: str,
    rows: list[Row],
    catalog: Catalog,
    restore: Callable[[Document], Awaitable[Engine]],
    migrate: Migrate | None,
    is_lenient: bool,
) -> Document:
    """The room as a migrated save. `is_lenient` accepts a replay that differs from the log."""
    save, entries = await in_thread(lambda: split(place, rows))
    if not entries:
        return migrated(save, migrate)
    try:
        # The log must be replayed on the data from before the migration.
        engine = await restore(save)
    except SaveError as error:
        if migrate is None:
            raise
        if not is_lenient:
            raise SaveError(f"{error} Its log is from before the migration. {_REMEDIES}") from None
        save, migrate = migrated(save, migrate), None
        engine = await restore(save)
    engine.keep_rules_of(2)
    replay = _Replay(engine, place, entries, catalog, is_lenient, save["actors"])
    await Slicer().collect(replay.run(replay.play))
    plans = {actor.plan for actor in engine.actors.values()}
    text = await Slicer().collect(world_text(engine, save["metadata"], plans))
    return parse_save("".join(text).encode(), place, KIND, migrate)


_REMEDIES = (
    "Open and close the world once with the charts and the walls that it had when it was killed. "
    "Or pass accept_divergence=True to open_worlds, to carry on with what this code makes of the "
    "same input, which may undo progress that players were told of."
)


class _Replay(Cursor):
    def __init__(
        self,
        engine: Engine,
        place: str,
        entries: list[Document],
        catalog: Catalog,
        is_lenient: bool,
        actors: list[Document],
    ) -> None:
        super().__init__(engine, iter(entries))
        self._place, self._catalog, self._trees = place, catalog, [actors, entries]
        self._is_lenient, self._has_diverged = is_lenient, False

    def play(self, entry: Document) -> bool:
        engine, catalog = self.engine, self._catalog
        with reading(f"{self._place}, at tick {entry['tick']}"):
            for tree in entry.get("input", ()):
                fields = self._with_free_name(decode_input(engine, catalog, tree))
                if item := input_from(engine, fields):
                    engine.inbox.accept(item)
            if tree := entry.get("arrived"):
                chart = catalog.chart(tree["chart"])
                saved = self._with_free_name(catalog.revive(tree, chart.name))
                moving.arrive(engine, freeze(chart), saved)
            if "left" in entry and (actor := engine.actors.get(catalog.revive(entry["left"]))):
                moving.leave(engine, actor)
            check = None if self._has_diverged else entry.get("check")
            if check and (difference := self._find_difference(check)):
                self._diverge(difference)
        return "check" not in entry and len(entry) > 1

    def perform(self, work: Work) -> None:
        super().perform(work)
        for error in self.engine.failures():
            raise SaveError(
                f"{self._place}: as its log was replayed, a hook raised {error!r}, which it did "
                "not at the time. Mend the hook, or open the world once with the earlier code."
            ) from error

    def _with_free_name(self, fields: dict[str, Any]) -> dict[str, Any]:
        name = fields.get("name")
        if name is None or (holder := self.engine.find(name)) is None:
            return fields
        self._diverge(f"the {holder} has not stopped")
        return fields | {"name": None}

    def _diverge(self, difference: str) -> None:
        problem = f"The replay of its log is not what happened: {difference}."
        if not self._is_lenient:
            raise SaveError(f"{problem} {_REMEDIES}")
        if not self._has_diverged:
            logger.warning("%s, at tick %d: %s", self._place, self.tick, problem)
        self._has_diverged = True

    def _find_difference(self, check: Document) -> str | None:
        actors = self.engine.actors
        for who, expected in check["actors"].items():
            if (actor := actors.get(ActorId(int(who, 0)))) is None:
                return f"actor {who} is missing"
            if expected is not None and expected not in self._hashes(actor, check["digests"]):
                return f"the {actor} differs"
        if len(actors) != check["count"]:
            return f"there are {len(actors):,} actors in place of {check['count']:,}"
        return None

    def _hashes(self, actor: Actor, version: int) -> Iterator[str]:
        """The actor's hash, and then its hash without the fields that its classes have gained."""
        yield hash_part("", capture(actor), version)[:5].hex()
        tree = Hasher().comparable("", capture(actor))
        for instance in _instances_in(tree):
            for name in instance.keys() - self._old_fields.get(instance["$"], instance):
                if name[0] != "$":
                    del instance[name]
        yield hash_text(to_json(tree))[:5].hex()

    @functools.cached_property
    def _old_fields(self) -> dict[str, set[str]]:
        found: defaultdict[str, set[str]] = defaultdict(set)
        for tree in _instances_in(self._trees):
            found[tree["$"].rpartition(":")[2].rpartition(".")[2]].update(tree)
        return found


def _instances_in(tree: object) -> Iterator[Document]:
    if isinstance(tree, dict) and "$" in tree:
        yield tree
    if isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _instances_in(part)
