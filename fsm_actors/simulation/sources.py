"""Which files a run of a sweep depends on, so that a later sweep can tell whether its row holds."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .imprints import is_installed

WRITTEN = "written"  # the stamp of a run's own output, which is no source

_PACKAGE = __name__.partition(".")[0]

_watches: list[dict[str, str]] = []  # one at most, since runs take turns
_stamping: set[str] = set()
_imported: weakref.WeakKeyDictionary[ModuleType, dict[str, str]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def noting_sources(stamps: dict[str, str], also: Iterable[str]) -> Iterator[None]:
    """Fills `stamps`, for the files that are opened, the modules, and `also`.

    A file goes by its absolute path, and a library by its name.
    """
    _listen()
    stamps.update({path: _stamp(path) for path in also})
    _watches.append(stamps)
    try:
        yield
    finally:
        _watches.clear()
        for name, module in sys.modules.copy().items():
            if type(module) is ModuleType:  # A look at a lazy one would load it.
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
            stamps[path] = WRITTEN if is_written else stamps.get(path) or _stamp(path)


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
