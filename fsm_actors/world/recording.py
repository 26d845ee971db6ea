"""Logs a world's outside input as JSON Lines, with a digest now and then."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.description import describe_world, fingerprint
from ..kernel.inbox import Input
from ..values.digest import DIGEST_VERSION, combine
from ..values.files import Document, FilePath, header_of, to_json
from .cursor import encode_input
from .saving import encode_world

if TYPE_CHECKING:
    from ..engine.engine import Engine

KIND = "recording"

logger = logging.getLogger("fsm_actors")


def take_fingerprints(engine: Engine, version: int = DIGEST_VERSION) -> Document:
    """The world's digest, and a short one for each actor, so a replay can name who diverged."""
    parts = [
        (fields.get("id"), fingerprint(owner, fields, version))
        for owner, fields in describe_world(engine)
    ]
    return {
        "digest": combine(part for _, part in parts),
        "actors": {str(who): part[:3].hex() for who, part in parts[1:]},
    }


def _keep_earlier_log(path: FilePath) -> None:
    """Move an existing recording aside, since its input can never be given again."""
    old = Path(os.path.realpath(path))
    if old.is_file() and old.stat().st_size:
        names = (old.with_stem(f"{old.stem}.{number}") for number in itertools.count(1))
        kept = old.rename(next(name for name in names if not os.path.lexists(name)))
        logger.warning("The earlier %s is kept as %s.", path, kept)


class Recording:
    def __init__(self, engine: Engine, metadata: Document, path: FilePath) -> None:
        self._engine = engine
        self._digest_at = 0.0
        self._failure: OSError | None = None
        head, actors = encode_world(engine, metadata, {a.plan for a in engine.actors.values()})
        header = header_of(KIND) | {"digests": DIGEST_VERSION}
        # The first line is the world as it stands, so that a replay needs no separate save.
        first_line = to_json(header | head | {"actors": list(actors)})
        _keep_earlier_log(path)
        self._file = open(path, "w", encoding="utf-8", newline="")  # noqa: SIM115
        self._write(first_line)
        if self._failure is not None:
            raise self._failure
        engine.after_tick.append(self._note_tick)

    def note_input(self, batch: list[Input]) -> None:
        inputs = [encode_input(item) for item in batch]
        self._write(to_json({"tick": self._engine.time.tick, "input": inputs}))

    def note_reload(self, charts: list[str], parts: Document, migrated: Document | None) -> None:
        """Log a reload with the result of its migration, so that a replay needs only the charts."""
        entry = {"tick": self._engine.time.tick, "reload": charts}
        entry |= {name: part for name, part in parts.items() if part}
        self._write(to_json(entry if migrated is None else entry | {"migrated": migrated}))

    def _note_tick(self) -> None:
        engine = self._engine
        if engine.time.tick >= self._digest_at:
            # Spaced so that the cost for each tick stays the same however many actors there are.
            interval = max(engine.time.rate, len(engine.actors) / 2)
            self._write_checkpoint({})
            self._digest_at = max(self._digest_at, engine.time.tick + interval)

    def close(self) -> None:
        """Write the last line. Call it before the exit hooks run."""
        self._write_checkpoint({"end": True})
        with contextlib.suppress(OSError):
            self._file.close()
        if self._failure is not None:
            self._engine.fail(self._failure)

    def _write_checkpoint(self, entry: Document) -> None:
        engine = self._engine
        if self._digest_at < math.inf and not engine.errors and not engine.busy:
            try:
                entry |= take_fingerprints(engine)
            except TypeError as error:
                logger.warning("The recording goes on without digests. %s", error)
                self._digest_at = math.inf
        self._write(to_json({"tick": engine.time.started, **entry}))

    def _write(self, line: str) -> None:
        if self._failure is None:
            try:
                self._file.write(line + "\n")
                self._file.flush()  # so that a kill loses nothing
            except OSError as error:
                # A full disk should not end a live game; the error comes out when it closes.
                logger.error("The recording has stopped: %s", error)
                error.add_note(f"The recording stopped at tick {self._engine.time.tick}.")
                self._failure = error
                with contextlib.suppress(OSError):
                    self._file.close()
