"""A sweep's files: its table, and a progress file with the runs that have succeeded so far.

A later sweep may keep those runs only if their code and their *sources* are unchanged. Sources are
the files and libraries that a run used, each known by a *stamp*: a hash, or a time of change.

Each line of the progress file has the sweep's identity, a run's key and its outcome. The outcome
holds only those stamps that no earlier line has.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..values.files import FilePath
from .imprints import is_installed
from .runs import check_writable
from .tables import Row, table_format, write_table

logger = logging.getLogger("fsm_actors")

_WRITTEN = "written"  # the stamp of a run's own output, which is no source

_PACKAGE = __name__.partition(".")[0]

_watches: list[dict[str, str]] = []  # one at most, since runs take turns
_stamping: set[str] = set()  # files that are open only to be hashed
_imported: weakref.WeakKeyDictionary[ModuleType, dict[str, str]] = weakref.WeakKeyDictionary()


def series_path(out: FilePath) -> Path:
    return Path(out).with_suffix(f".series{Path(out).suffix}")


class Ledger:
    def __init__(self, out: FilePath, identity: str) -> None:
        table_format(out)
        check_writable(Path(out))
        self.earlier: dict[str, Row] = {}  # outcomes, by key
        self._out, self._path, self._identity = out, Path(f"{out}.progress"), identity
        self._sources: set[tuple[str, str]] = set()  # paths and their stamps
        self._unwritten: set[tuple[str, str]] = set()
        self._broken = is_foreign = False
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else ():
            with contextlib.suppress(ValueError, TypeError):  # cut off by a kill or a full disk
                sweep, key, outcome = json.loads(line)
                is_foreign |= sweep != identity
                self._sources.update(map(tuple, outcome.pop("sources", ())))
                self.earlier[key] = outcome
        self._append("")  # A folder that cannot be written should show before the first run.
        if is_foreign:
            self.start_afresh("The scenario, its start or its ticks")

    def sources(self) -> set[str]:
        """The files that the earlier runs depend on."""
        written = {path for path, stamp in self._sources if stamp == _WRITTEN}
        return {path for path, _ in self._sources} - written

    def check(self, key: str, again: Row) -> None:
        """Starts afresh unless `again`, a repeat of run `key`, has the same sources and outcome."""
        stamps, sources = again.pop("sources", {}), self.sources()
        for path, stamp in sorted(self._sources) if stamps else ():
            if path in sources and stamps[path] not in (stamp, _WRITTEN):
                return self.start_afresh(path)
        if json.dumps(again) != json.dumps(self.earlier[key]):
            self.start_afresh("The outcome of a run")

    def start_afresh(self, changed: str) -> None:
        logger.warning("%s changed since %s, so all runs are new.", changed, self._path)
        self.earlier, self._sources = {}, set()
        self._path.write_bytes(b"")

    def add(self, key: str, outcome: Row) -> None:
        # The sources of a failed run count too, as its worker may keep what that run has read.
        self._unwritten |= outcome.pop("sources", {}).items() - self._sources
        if "error" not in outcome:
            line = [self._identity, key, outcome | {"sources": sorted(self._unwritten)}]
            # The line break comes first, so that a line which was cut off spoils no other.
            self._append("\n" + json.dumps(line))
            self._sources |= self._unwritten
            self._unwritten = set()

    def write_out(self, rows: list[Row], series: list[Row]) -> None:
        for path, table in (self._out, rows), (series_path(self._out), series):
            if table and not self._broken:
                with self._explained(path):
                    write_table(path, table)
            elif table and not Path(path).exists():  # A full disk must not shorten an older table.
                with contextlib.suppress(OSError):
                    write_table(path, table)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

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


# In a worker: noting the sources of a run.


@contextlib.contextmanager
def noting_sources(also: Iterable[str]) -> Iterator[dict[str, str]]:
    """Gives a dict that gains stamps for `also`, each file that is opened, and each module.

    The key of a file is its absolute path, and the key of a library is its name.
    """
    _listen()
    stamps = {path: _stamp(path) for path in also}
    _watches.append(stamps)
    try:
        yield stamps
    finally:
        _watches.clear()
        for name, module in sys.modules.copy().items():
            if type(module) is ModuleType:  # A look at a lazy module would load it.
                # A module stays as it was imported, whatever becomes of its file.
                if module not in _imported:
                    _imported[module] = _source_of(name, vars(module).get("__file__"))
                stamps.update(_imported[module])


def _source_of(name: str, file: object) -> dict[str, str]:
    top = name.partition(".")[0]
    if not isinstance(file, str) or top in sys.stdlib_module_names:
        return {}
    if top == _PACKAGE or is_installed(file):
        return {name: _stamp(name)} if name == top and name[0] != "_" else {}
    return {os.path.abspath(file): _stamp(os.path.abspath(file))}


@functools.cache
def _listen() -> None:
    sys.addaudithook(_note_opening)


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches or isinstance(arguments[0], int):
        return
    path, is_written = os.fsdecode(arguments[0]), arguments[2] & (os.O_WRONLY | os.O_CREAT)
    if path in _stamping or "\0" in path:
        return
    if not (is_installed(path := os.path.abspath(path)) or "__pycache__" in path):
        for stamps in _watches:
            stamps[path] = _WRITTEN if is_written else stamps.get(path) or _stamp(path)


def _stamp(source: str) -> str:
    try:
        if not os.path.isabs(source):
            return _library_stamp(source)
        status = os.stat(source)
        if not (os.path.isfile(source) and status.st_size):  # Reading a pipe would use it up.
            return "empty"
        return _hash(source, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError):
        return "missing"


def _library_stamp(name: str) -> str:
    spec = importlib.util.find_spec(name)
    first = Path((spec and spec.origin) or name)
    # An upgrade replaces all of an installed package's files, so the first stands for the rest.
    files = first.parent.rglob("*.py") if name == _PACKAGE else [first]
    return f"{int(max(file.stat().st_mtime for file in files)):x}"


@functools.lru_cache(maxsize=4096)
def _hash(path: str, *version: int) -> str:
    _stamping.add(path)
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    finally:
        _stamping.discard(path)
