"""Hashes functions so that the hash survives a new process, edits elsewhere and a new Python."""

import contextlib
import dis
import functools
import inspect
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from types import CodeType
from typing import Any, Literal

# How much of a function is hashed. "name": its name and the constants that it holds, so that it
# may be edited; a lambda counts by its code. "body": its code too. "globals": also its bytecode and
# the numbers and strings that it reads from its module.
Detail = Literal["name", "body", "globals"]

_NAMING = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")


def gist(things: Iterable[object], detail: Detail) -> str:
    text = ascii([_outline(thing, detail) for thing in things])
    return blake2b(text.encode(), digest_size=6).hexdigest()


def _outline(thing: Any, detail: Detail) -> object:
    if isinstance(thing, functools.partial):
        return [_outline(thing.func, detail), _simple([*thing.args, *thing.keywords.values()])]
    if not callable(thing):
        return _simple(thing if isinstance(thing, tuple) else [thing])
    if isinstance(thing, type) and detail != "name":
        members = (member for base in thing.__mro__ for member in vars(base).items())
        own = (member for name, member in members if name[:2] != "__")
        return [thing.__name__, *(_outline(m, detail) for m in own if not isinstance(m, type))]
    if not inspect.isfunction(function := inspect.unwrap(thing)):
        return getattr(thing, "__name__", type(thing).__name__)
    code, held = function.__code__, list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an empty cell
            held.append(cell.cell_contents)
    if detail == "name" and function.__name__ != "<lambda>":
        return [function.__name__, _simple(held)]
    if detail == "globals":
        held += [code.co_code.hex(), *map(function.__globals__.get, code.co_names)]
    return [function.__name__, _simple(held), *_words(code)]


def _words(code: CodeType) -> Iterator[object]:
    """The names and constants in `code`, which unlike bytecode are the same in every Python."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _words(step.argval)
        elif step.opname in _NAMING or step.opname == "COMPARE_OP":
            yield from _simple([step.argval])


def _simple(values: Iterable[object]) -> list[object]:
    return [value for value in values if type(value) in (str, int, float, bool)]
