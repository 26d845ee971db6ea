"""A sweep's files: its table, and beside it the runs that have succeeded, until all have.

Each line of that second file has the sweep's identity, a run's key and its outcome, with the stamps
of those `sources` that no earlier line has.
"""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from ..values.files import FilePath
from .runs import check_writable
from .sources import WRITTEN
from .tables import Row, table_format, write_table

logger = logging.getLogger("fsm_actors")


def series_path(out: FilePath) -> Path:
    return Path(out).with_suffix(f".series{Path(out).suffix}")


class Ledger:
    def __init__(self, out: FilePath | None, identity: str) -> None:
        """Without `out`, it keeps nothing."""
        self.earlier: dict[str, Row] = {}
        self._sources: set[tuple[str, str]] = set()  # paths and their stamps
        self._unwritten: set[tuple[str, str]] = set()
        self._out = out
        self._broken = False
        if out is None:
            return
        table_format(out)
        check_writable(Path(out))
        self._identity = identity
        self._path = Path(f"{out}.progress")
        entries = list(self._entries())
        for sweep, key, outcome in entries:
            if sweep == identity:
                self._sources.update(map(tuple, outcome.pop("sources", ())))
                self.earlier[key] = outcome
        self._append("")  # A folder that cannot be written should show before the first run.
        if any(sweep != identity for sweep, _, _ in entries):
            self.start_afresh("The scenario, its start or its ticks")

    def sources(self) -> set[str]:
        """The files that the earlier runs depend on."""
        written = {path for path, stamp in self._sources if stamp == WRITTEN}
        return {path for path, _ in self._sources} - written

    def check(self, key: str, again: Row) -> None:
        """Starts afresh unless that run, done again, had the same sources and the same outcome."""
        stamps, sources = again.pop("sources", {}), self.sources()
        for path, stamp in sorted(self._sources) if stamps else ():
            if path in sources and stamps[path] not in (stamp, WRITTEN):
                return self.start_afresh(path)
        if json.dumps(again) != json.dumps(self.earlier[key]):
            self.start_afresh("The outcome of a run")

    def start_afresh(self, changed: str) -> None:
        logger.warning("%s changed since %s, so all runs are new.", changed, self._path)
        self.earlier, self._sources = {}, set()
        self._path.write_bytes(b"")

    def add(self, key: str, outcome: Row) -> None:
        # Also those of a run that failed, as its worker may keep what it has read.
        self._unwritten |= outcome.pop("sources", {}).items() - self._sources
        if self._out is not None and "error" not in outcome:
            line = [self._identity, key, outcome | {"sources": sorted(self._unwritten)}]
            # The line break comes first, so that a line which was cut off spoils no other.
            self._append("\n" + json.dumps(line))
            self._sources |= self._unwritten
            self._unwritten = set()

    def write_out(self, rows: list[Row], series: list[Row]) -> None:
        if self._out is not None:
            self._write(self._out, rows)
            self._write(series_path(self._out), series)

    def _write(self, path: FilePath, rows: list[Row]) -> None:
        if rows and not self._broken:
            with self._explained(path):
                write_table(path, rows)
        elif rows and not Path(path).exists():  # A full disk must not shorten an earlier table.
            with contextlib.suppress(OSError):
                write_table(path, rows)

    def discard(self) -> None:
        if self._out is not None:
            self._path.unlink(missing_ok=True)

    def _entries(self) -> Iterator[tuple[str, str, Row]]:
        if self._path.is_file():
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # cut off by a kill or a full disk
                    identity, key, outcome = json.loads(line)
                    yield identity, key, outcome

    def _append(self, text: str) -> None:
        with self._explained(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(text)

    @contextlib.contextmanager
    def _explained(self, path: FilePath) -> Iterator[None]:
        try:
            yield
        except OSError as cause:
            self._broken = True
            error = OSError(cause.errno, cause.strerror, str(path))
            error.add_note(
                f"Once it can be written, the same sweep carries on from the runs in {self._path}."
            )
            raise error from None
