"""Writes what has changed in a room since its last commit, as a row of its log.

A row holds the actors that must be written whole, and *changes*: an object with `spawned` and, if
they differ, `patches`, `generators`, `gone`, `mail`, `new_watches`, `watchers`, `doors`, `layers`,
`ended`, `metadata`, `charts` and `world`.

To keep the log bounded, each row also rewrites a few other actors whole. Once such a *lap* has
covered all actors, the rows from before it can be pruned. So a room pauses for a snapshot only as
it opens and closes.
"""

from __future__ import annotations

import base64
import json
import logging
import operator
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..chart.names import Names, names_of
from ..engine.description import describe_actor, describe_settings
from ..engine.machine_files import tables_of
from ..engine.map_description import STORED_AS, describe_doors
from ..kernel.shadows import LONGEST_PATH, Patches, Shadow, find_changes
from ..values.errors import SaveError
from ..values.files import Document, to_json
from ..values.likeness import check_alike
from ..values.plain import Encoder
from .rows import Header, Row, pack, pack_patches

if TYPE_CHECKING:
    from ..chart.plan import Plan
    from ..engine.engine import Engine
    from ..kernel.actor import Actor
    from ..kernel.cells import MapState
    from ..world.saving import Catalog

# Each row earns this share of its bytes as credit for the lap, so a log is at most about 16 times
# the size of its room.
_LAP_SHARE = 1 / 8
_BYTES_AROUND_A_ROW = 200
_LEAST_ROWS_IN_A_LAP = 32

logger = logging.getLogger("fsm_actors")


class Tracker:
    def __init__(
        self, engine: Engine, metadata: Document, title: str, catalog: Catalog, number: int
    ) -> None:
        """`number` is the number of the first row, which must be a snapshot."""
        self.number = self.base = number  # the next row, and the earliest row that is needed
        self.tick = engine.time.tick  # of the last row
        self.has_new_members = True  # whether the last row may have added or removed actors
        self._engine, self._metadata, self._title = engine, metadata, title
        self.catalog, self._vetted = catalog, set[object]()
        self._shadows: dict[Actor, Shadow] = {}
        self._departed: dict[Actor, None] = {}
        # These change in the next tick, even without a turn.
        self._unsettled: dict[Actor, None] = {}
        self._exposed: dict[Actor, None] = {}  # Outside code may hold their data.
        self._plans: dict[Plan, Names | None] = {}
        self._last: dict[str, Any] = {}  # the world's own parts, as last written
        self._is_metadata_exposed = self._has_new_settings = False
        # The actors that the current lap has yet to write.
        self._lap: dict[Actor, None] | None = None
        self._lap_from, self._credit = number, 0.0
        self._last_mark = 2**32  # Patches number their shared objects above any whole actor's.

    def expose(self, actor: Actor | None) -> None:
        """Outside code has been given that actor's data or, with None, the metadata."""
        if actor is None:
            self._is_metadata_exposed = True
        elif not actor.stopped:
            self._exposed[actor] = None
            actor.touch()

    def doubt_all_exposed(self) -> None:
        """Have the next cut look for changes in everything that outside code was ever given."""
        for actor in [None, *self._exposed]:
            self.expose(actor)

    def note_reload(self, charts: Document) -> None:
        self.catalog, self._has_new_settings = self.catalog.with_charts(charts), True
        self._plans = {plan: n for plan, n in self._plans.items() if plan.name not in charts}
        self._shadows = {a: s for a, s in self._shadows.items() if a.plan.name not in charts}

    def cut(self, is_snapshot: bool) -> Iterator[Row | None]:
        """Make the next row, between two steps. Yields None after each whole actor, then the row.

        Raises for a value that cannot be stored, after which the tracker must not be used.
        """
        engine, changes, size = self._engine, defaultdict[str, Any](dict), 0
        is_lap_due = self.number >= self._lap_from + _LEAST_ROWS_IN_A_LAP and self._credit > 0
        if is_snapshot or (self._lap is None and is_lap_due):
            everyone = [actor for actor in engine.actors.values() if actor.alive]
            self._lap, self._lap_from = dict.fromkeys([*everyone, *engine.departed]), self.number
            self._last, self._plans = {}, {}
        if is_snapshot:
            engine.note_turns()
            self._shadows, self._departed, self._unsettled = {}, {}, {}
        whole = list(self._lap or ()) if is_snapshot else self._compare_actors(changes)
        self.has_new_members = is_snapshot or bool(whole or changes.get("gone"))
        self._compare_world(changes)

        compressor, pieces = zlib.compressobj(1) if is_snapshot else None, []
        for actor in whole:
            size += len(line := self._write(actor, changes))
            pieces.append(line if compressor is None else compressor.compress(line))
            yield None
        while self._lap and self._credit > 0:
            pieces.append(line := self._write(self._lap.popitem()[0], changes))
            self._credit -= len(line)
        line = to_json(changes).encode()
        pieces += [line] if compressor is None else [compressor.compress(line), compressor.flush()]

        if "world" in changes:  # This row may hold a large map, which delays the next lap.
            self._credit = 0 if is_snapshot else self._credit - len(line)
        elif self._lap or self._credit <= 0:
            self._credit += (size + len(line) + _BYTES_AROUND_A_ROW) * _LAP_SHARE
        if self._lap is not None and not self._lap:
            self.base, self._lap = self._lap_from, None
        self.number, self.tick = self.number + 1, engine.time.tick
        running = len(engine.actors) - engine.inbox.count_spawns()
        header = Header(self.base, self.tick, running, round(time.time(), 3), 0)
        yield Row(self.number - 1, is_snapshot, pack(header, b"".join(pieces)))

    # Actors.

    def _compare_actors(self, changes: Document) -> list[Actor]:
        """Add patches and stopped actors to `changes`. Returns the actors to write whole."""
        engine, patches = self._engine, Patches(self._encode_patch)
        if has_ticked := engine.time.tick != self.tick:
            for actor in self._unsettled:
                actor.touch()
            self._unsettled = {}
        whole, gone = [], [actor for actor in self._departed if actor not in engine.departed]
        for actor in find_changes(engine, self._shadows, has_ticked, patches):
            if actor.alive or actor in engine.departed:
                whole.append(actor)
            elif actor.stopped:
                gone.append(actor)
        for actor in gone:
            for some in (self._shadows, self._departed, self._exposed, self._lap or {}):
                some.pop(actor, None)
        if gone:
            changes["gone"] = [actor.id for actor in gone]
        changes |= pack_patches(patches.columns, patches.generators)
        return whole

    def _write(self, actor: Actor, changes: Document) -> bytes:
        fields, encoder = describe_actor(actor), Encoder()
        tree = encoder.owned(str(actor), fields)
        self._vet(encoder, actor.plan.name)
        if self._lap:
            self._lap.pop(actor, None)
        if actor.stopped:
            self._departed[actor] = None
        else:
            if actor.plan not in self._plans:
                self._add_plan(actor.plan, changes)
            names, has_references = self._plans[actor.plan], encoder.references > 0
            self._shadows[actor] = shadow = Shadow(actor, fields, tree, names, has_references)
            if not shadow.is_settled:
                self._unsettled[actor] = None
        return f"{to_json(tree)}\n".encode()

    def _add_plan(self, plan: Plan, changes: Document) -> None:
        for other in self._plans:
            if other.name == plan.name:
                check_alike(other, plan)
        names = names_of(plan)
        keys = dict.fromkeys([*names.of.values(), *names.rows.values()])
        self._plans[plan] = None if "$dict" in Encoder().encode(keys, 0) else names
        changes["charts"] |= tables_of([plan])
        self._warn_unless_known(plan.name, lambda: self.catalog.chart(plan.name))

    # The world's own parts.

    def _compare_world(self, changes: Document) -> None:
        engine, last = self._engine, self._last
        changes["spawned"] = engine.spawned - engine.inbox.count_spawns()
        changed = engine.mail.watches.take_changed()
        if is_whole := not last:
            changed = set(engine.mail.watches.watchers)
        if changed:
            watchers = [(who, sorted(engine.mail.watches.watchers.get(who, ()))) for who in changed]
            changes["watchers"] = [(who, self._encode(some)) for who, some in watchers]
        if is_whole or self._has_new_settings:
            encoder, self._has_new_settings = Encoder(), False
            changes["world"] = encoder.owned("the world", describe_settings(engine))
            self._vet(encoder, None)
        if engine.endings.revision != last.get("ended", 0):
            last["ended"] = engine.endings.revision
            changes["ended"] = self._encode(engine.endings.describe())
        if is_whole or self._is_metadata_exposed:
            self._is_metadata_exposed, text = False, self._metadata_as_text()
            if text != last.get("metadata"):
                last["metadata"], changes["metadata"] = text, json.loads(text)
        if self._has_changed("mail", engine.mail.outbox):
            letters = (
                (who, {"to": to, "event": event}) for who, to, event in engine.mail.waiting()
            )
            changes["mail"] = self._by_actor("mail", letters)
        if self._has_changed("new_watches", engine.mail.new_watches):
            changes["new_watches"] = self._by_actor("new_watches", engine.mail.new_watches)
        if engine.map is not None:
            self._compare_map(engine.map, changes)

    def _metadata_as_text(self) -> str:
        for key, value in self._metadata.items():
            try:
                to_json({key: value})
            except (TypeError, ValueError, RecursionError) as error:
                raise TypeError(f"world.metadata[{key!r}] is not JSON: {error}") from None
        return to_json(self._metadata)

    def _has_changed(self, part: str, items: list[Any]) -> bool:
        old = self._last.get(part)
        if old is not None and len(old) == len(items) and all(map(operator.is_, old, items)):
            return False
        self._last[part] = items.copy()
        return True

    def _by_actor(self, part: str, items: Iterable[tuple[Any, object]]) -> list[object]:
        lists = defaultdict(list)
        for who, item in items:
            lists[who].append(item)
        return [(who, self._encode(some, f"actor {who}", part)) for who, some in lists.items()]

    def _compare_map(self, state: MapState, changes: Document) -> None:
        last, is_written = self._last, "world" in changes
        if not is_written and state.doors is not last["doors"]:
            changes["doors"] = self._encode(describe_doors(state))
        last["doors"] = state.doors
        if not is_written and state.revision == last["revision"]:
            return
        # As integers, so that a NaN equals itself.
        layers = {n: v.astype(STORED_AS).reshape(-1).view("<u8") for n, v in state.layers.items()}
        for name, cells in {} if is_written else layers.items():
            if (places := (cells != last["layers"][name]).nonzero()[0]).size:
                is_sparse = places.size < cells.size / 2
                at = _as_text(places.astype("<u4")) if is_sparse else None
                values = _as_text(cells[places] if is_sparse else cells)
                changes.setdefault("layers", []).append([name, at, values])
        last["revision"], last["layers"] = state.revision, layers

    # Values.

    def _encode(
        self, value: object, owner: str = "the world", field: str = "value", depth: int = 0
    ) -> Any:
        """Encode one part of an actor or the world, with marks that no other part uses."""
        encoder = Encoder(last_mark=self._last_mark)
        tree = encoder.owned(owner, {field: value}, depth)[field]
        self._last_mark = encoder.marks
        self._vet(encoder, None)
        return tree

    def _encode_patch(self, value: object) -> Any:
        """Starts deep, so that a value that would be nested too deep in a save fails here too."""
        return self._encode(value, depth=2 * LONGEST_PATH + 4)

    def _vet(self, encoder: Encoder, chart: str | None) -> None:
        for name, cls in encoder.classes.items():
            if cls not in self._vetted:
                find = self.catalog.classes.find
                self._warn_unless_known(cls, lambda: find(name, chart, True))  # noqa: B023

    def _warn_unless_known(self, thing: object, find: Any) -> None:
        """Warn once of a chart or class that reopening would not find. It is stored anyway."""
        if thing not in self._vetted:
            self._vetted.add(thing)
            try:
                find()
            except SaveError as error:
                logger.warning("%s cannot be opened again as it is now: %s", self._title, error)


def _as_text(array: Any) -> str:
    return base64.b64encode(array.tobytes()).decode()
