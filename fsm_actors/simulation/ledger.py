"""A sweep's files: its table, and beside it the runs that have succeeded, until all have."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from ..values.files import FilePath
from .runs import check_writable
from .tables import Row, table_format, write_table

logger = logging.getLogger("fsm_actors")


def series_path(out: FilePath) -> Path:
    return Path(out).with_suffix(f".series{Path(out).suffix}")


class Ledger:
    def __init__(self, out: FilePath | None, identity: str) -> None:
        """Without `out`, it keeps nothing."""
        self.earlier: dict[str, Row] = {}
        self._out = out
        self._broken = False
        if out is None:
            return
        table_format(out)
        check_writable(Path(out))
        self._identity = identity
        self._path = Path(f"{out}.progress")
        entries = list(self._entries())
        self.earlier = {key: outcome for sweep, key, outcome in entries if sweep == identity}
        self._append("")  # A folder that cannot be written should show before the first run.
        if entries and not self.earlier:
            self.start_afresh()

    def start_afresh(self) -> None:
        logger.warning(
            "The scenario, its start or its ticks changed since %s, so all runs are new.",
            self._path,
        )
        self._path.write_bytes(b"")

    def add(self, key: str, outcome: Row) -> None:
        if self._out is not None and "error" not in outcome:
            # The line break comes first, so that a line which was cut off spoils no other.
            self._append("\n" + json.dumps([self._identity, key, outcome]))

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
