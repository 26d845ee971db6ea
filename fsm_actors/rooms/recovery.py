"""Rebuilds a stored world from its snapshot, and replays its log up to the last commit."""

from __future__ import annotations

import itertools
import json
import logging
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..chart.chart import freeze
from ..engine import moving
from ..engine.collector import collector_paused
from ..engine.engine import Engine, Work
from ..kernel.options import check_params
from ..values.errors import SaveError, reading
from ..values.files import Document, check_header, migrated
from ..world.cursor import Cursor, decode_input, input_from
from ..world.opening import engine_options
from ..world.saving import KIND, Catalog, restore_in_steps
from ..world.trio.slices import Slicer, in_thread
from .checks import OldFields, find_difference
from .homes import DECIDED_BY_A_SAVE
from .settings import Options, catalog_in

if TYPE_CHECKING:
    from .database import Row

_NOT_THE_ENGINES = ("paused", "charts", "classes", "migrate", "metadata")

logger = logging.getLogger("fsm_actors")


async def recover(
    place: str, rows: list[Row], options: Options, accept_divergence: bool
) -> tuple[Engine, Document]:
    """The world and its metadata. Its observer has seen nothing of the replay."""
    snapshot, *log = rows
    numbers = [row.number - snapshot.number for row in log]
    if not snapshot.snapshot or numbers != list(range(len(log))):
        raise SaveError(f"{place}: it is damaged; rows of its log are missing.")
    given = {name: value for name, value in options.items() if name not in _NOT_THE_ENGINES}
    # The log ran under the saved parameters.
    later = {"observer": None, "params": None} if log else {}
    given, catalog = engine_options(given | DECIDED_BY_A_SAVE | later), catalog_in(options)
    with collector_paused():
        with reading(place):
            document = await _read(snapshot.body)
        document = migrated(document, options.get("migrate"))
        engine = (await Slicer().collect(restore_in_steps(place, document, catalog, given)))[-1]
    assert engine is not None
    if log:
        trees = itertools.chain(document["actors"], (json.loads(row.body) for row in log))
        cursor = _Recovery(engine, place, log, catalog, accept_divergence, OldFields(trees))
        await Slicer().collect(cursor.run(cursor.play))
        engine.journal.observe(options.get("observer"))
        engine.renew_params(check_params(options.get("params")))
    return engine, document["metadata"]


async def _read(snapshot: bytes) -> Document:
    """It is a save, with an actor to a line. Its compression has checked that it is whole."""
    try:
        head, *actors, _ = (await in_thread(lambda: zlib.decompress(snapshot))).splitlines()
    except zlib.error as error:
        raise SaveError(f"its snapshot is damaged. {error}") from None
    document: Document = json.loads(head + b"]}")
    check_header(document, KIND)
    trees = (json.loads(line.removesuffix(b",")) for line in actors)
    return document | {"actors": await Slicer().collect(trees)}


def _entries_in(place: str, log: list[Row]) -> Iterator[Document]:
    for row in log:
        with reading(f"{place}, row {row.number}"):
            entries = json.loads(row.body)
        yield from entries


class _Recovery(Cursor):
    def __init__(
        self,
        engine: Engine,
        place: str,
        log: list[Row],
        catalog: Catalog,
        is_lenient: bool,
        old_fields: OldFields,
    ) -> None:
        super().__init__(engine, _entries_in(place, log))
        self._place, self._catalog, self._old_fields = place, catalog, old_fields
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
            if check and (difference := find_difference(engine, check, self._old_fields)):
                self._diverge(difference)
        return "check" not in entry and len(entry) > 1

    def _with_free_name(self, fields: dict[str, Any]) -> dict[str, Any]:
        name = fields.get("name")
        if name is None or (holder := self.engine.find(name)) is None:
            return fields
        self._diverge(f"the {holder} has not stopped")
        return fields | {"name": None}

    def perform(self, work: Work) -> None:
        super().perform(work)
        for error in self.engine.failures():
            raise SaveError(
                f"{self._place}: as its log was replayed, a hook raised {error!r}, which it did "
                "not at the time. Mend the hook, or open the world once with the earlier code."
            ) from error

    def _diverge(self, difference: str) -> None:
        problem = f"The replay of its log is not what happened: {difference}."
        if not self._is_lenient:
            raise SaveError(
                f"{problem} Has the code changed since the world was killed? Open and close it "
                "once with the earlier code or, to carry on with what this code makes of the same "
                "input, which may undo progress that players were told of, pass "
                "accept_divergence=True. If it has not, a hook is not deterministic: it may go by "
                "the order of a set, or a ref's data was written to."
            )
        if not self._has_diverged:
            logger.warning("%s, at tick %d: %s", self._place, self.tick, problem)
        self._has_diverged = True
