"""Hashes code and values by what they do and hold, alike in every process.

A pickle would not do: its bytes vary with the order of sets, with file names and with caches. The
user's functions, classes and modules count by their contents, and those of libraries by name.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import itertools
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from hashlib import blake2b
from pathlib import PurePath
from typing import Any

from ..world.ref import ActorRef
from ..world.world import World

_NUMBERS = frozenset({types.NoneType, bool, float, complex})
CODE = (type, types.FunctionType, types.ModuleType)
_WRAPPERS = (staticmethod, classmethod, type(functools.cache(len)))
_FIELD_LISTS = ("__attrs_attrs__", "__dataclass_fields__", "_field_defaults")
_GENERATED = ("<attrs", "<string>")  # "files" of methods that are made from the fields
_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PARTS_TO_SORT_BY = 50


def imprint(value: object, by_name: tuple[type, ...] = ()) -> str:
    return Imprinter(by_name).take(value)


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD_LIBRARY)


class Imprinter:
    def __init__(self, by_name: tuple[type, ...] = ()) -> None:
        """Objects of the kinds in `by_name`, such as `type`, count only by their names."""
        self._by_name = by_name
        self.texts: set[str] = set()  # all the strings met so far
        self.parameters: set[str] = set()  # the strings in functions that mention `params`
        # The user's globals and class attributes met so far, each with its namespace and name.
        self.variables: dict[str, tuple[Mapping[str, Any], str]] = {}

    def take(self, value: object) -> str:
        digest = blake2b(digest_size=16)
        for part in self._walk(value):
            digest.update(b"%d:%b" % (len(part), part))
        return digest.hexdigest()

    def _walk(self, value: object, sorts: bool = True) -> Iterator[bytes]:
        stack: list[Any] = [value]
        seen: dict[int, tuple[int, object]] = {}  # holds each object, so that no id is reused
        while stack:
            cls = type(thing := stack.pop())
            if cls is str:
                self.texts.add(thing)
                yield b"s" + thing.encode(errors="surrogatepass")
            elif cls is bytes:
                yield b"b" + thing
            elif cls is int or cls in _NUMBERS:
                yield (hex(thing) if cls is int else repr(thing)).encode()
            elif id(thing) in seen:
                yield b"@%d" % seen[id(thing)][0]
            else:
                if cls not in (tuple, frozenset):  # Equal tuples may be one object or two.
                    seen[id(thing)] = len(seen), thing
                if isinstance(thing, set | frozenset):
                    parts = sorted(thing, key=self._beginning_of) if sorts else []
                else:
                    parts = list(self._parts_of(thing))
                yield f"{cls.__name__}/{len(parts)}".encode()
                stack += reversed(parts)

    def _beginning_of(self, value: object) -> list[bytes]:
        return list(itertools.islice(self._walk(value, sorts=False), _PARTS_TO_SORT_BY))

    def _parts_of(self, thing: Any) -> Iterable[object]:
        cls = type(thing)
        if cls in (tuple, list):
            return list(thing)
        if cls in (dict, types.MappingProxyType):
            return itertools.chain.from_iterable(thing.items())
        if issubclass(cls, self._by_name):
            return [getattr(thing, "__name__", None) or getattr(thing, "name", None)]
        if issubclass(cls, CODE):
            return self._parts_of_code(thing)
        if cls is types.CodeType:
            return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
        if cls is types.CellType:
            with contextlib.suppress(ValueError):  # an empty one
                return [thing.cell_contents]
        if issubclass(cls, _WRAPPERS):
            return [thing.__wrapped__]
        if cls is property:
            return thing.fget, thing.fset
        if issubclass(cls, Enum):
            return thing.name, thing.value, cls
        if issubclass(cls, PurePath):
            return [str(thing)]
        if cls in (World, ActorRef):  # which a hook's closure may hold
            return [] if cls is World else [thing.id]
        try:
            reducer = copyreg.dispatch_table.get(cls)
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
        except Exception:  # An object such as a lock counts only by its type.
            return []
        if isinstance(reduced, str):
            return [reduced]
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]

    def _parts_of_code(self, thing: Any) -> Iterator[object]:
        if isinstance(thing, types.ModuleType):
            yield (name := str(vars(thing).get("__name__")))
            if _is_users(name, vars(thing).get("__file__")):
                yield from self._read(name, vars(thing), [n for n in vars(thing) if n[:2] != "__"])
            return
        home = str(thing.__module__)
        is_users = _is_users(home, getattr(sys.modules.get(home), "__file__", None))
        yield (name := thing.__qualname__)
        if isinstance(thing, type):
            if is_users:
                yield thing.__bases__
                yield [member.value for member in thing] if issubclass(thing, Enum) else None
                names = [key for key, value in vars(thing).items() if _is_written(key, value)]
                yield from self._read(name, vars(thing), names)
            else:
                yield home
            return
        if "params" in _names_in(thing.__code__):
            self.parameters.update(_strings_in(thing))
        yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__, thing.__closure__)
        # A chart file's expressions have globals of their own.
        if is_users or thing.__globals__ is not getattr(sys.modules.get(home), "__dict__", None):
            yield from self._read(home, thing.__globals__, _names_in(thing.__code__))

    def _read(
        self, owner: str, namespace: Mapping[str, Any], names: Iterable[str]
    ) -> Iterator[object]:
        for name in sorted({name for name in names if name in namespace}):
            self.variables[f"{owner}.{name}"] = namespace, name
            yield from (name, namespace[name])


def _is_users(module: str, file: object) -> bool:
    if isinstance(file, str):
        return module.partition(".")[0] != _PACKAGE and not is_installed(file)
    return module.partition(".")[0] not in sys.stdlib_module_names - {"__main__"}


def _is_written(name: str, value: object) -> bool:
    """Whether a class's attribute comes from its source, and not from Python or a library."""
    if isinstance(value, types.FunctionType):
        return not (name[:2] == "__" and value.__code__.co_filename.startswith(_GENERATED))
    return name in _FIELD_LISTS or not name[0] == name[-1] == "_"


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _strings_in(function: types.FunctionType) -> Iterator[str]:
    """The strings in its constants and its closure, where a chart file's `params.name` is."""
    waiting: list[object] = [function.__code__, *(function.__closure__ or ())]
    for thing in waiting:
        if isinstance(thing, str):
            yield thing
        elif isinstance(thing, types.CodeType | tuple):
            waiting += thing if isinstance(thing, tuple) else thing.co_consts
        elif isinstance(thing, types.CellType):
            with contextlib.suppress(ValueError):  # an empty one
                waiting.append(thing.cell_contents)
