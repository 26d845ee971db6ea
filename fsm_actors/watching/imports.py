"""Which of the user's modules a module imports, going by its text as it now is on disk."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

_Import = tuple[str, str | None, str | None]  # a module, a name in it, and what `as` calls that

_NEVER_RELOADED = ("__main__", __name__.partition(".")[0])
_STANDARD_LIBRARY = str(Path(contextlib.__file__).parent)


def file_of(module: object) -> Path | None:
    """Its source. This wakes no module that is loaded lazily."""
    with contextlib.suppress(AttributeError):
        file = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(file, str) and file.endswith(".py"):
            return Path(file).absolute()
    return None


def is_installed(file: Path) -> bool:
    in_packages = "site-packages" in file.parts or "dist-packages" in file.parts
    return in_packages or str(file).startswith(_STANDARD_LIBRARY)


def locate(name: str, watched: Iterable[str]) -> Path | None:
    """The source of that module, unless it is a library's.

    One that has not been imported, as an edit has only now named it, is looked for beside those
    that are `watched`.
    """
    top = name.partition(".")[0]
    if top in _NEVER_RELOADED:
        return None
    is_named = any(top == other.partition(".")[0] for other in watched)
    if name in sys.modules:
        candidates = [file_of(sys.modules[name])]
    else:
        parent, _, last = name.rpartition(".")
        if parent in sys.modules:
            folders = [Path(path) for path in getattr(sys.modules[parent], "__path__", ())]
        else:
            folders = [_root_of(other).joinpath(*parent.split(".")) for other in watched]
        candidates = [folder / end for folder in folders for end in _file_names(last)]
        candidates = [file for file in candidates if file and file.is_file()]
    return next(
        (file for file in candidates if file and (is_named or not is_installed(file))), None
    )


def _file_names(name: str) -> tuple[str, str]:
    return f"{name}/__init__.py", f"{name}.py"


def _root_of(name: str) -> Path:
    file = file_of(sys.modules[name])
    assert file is not None
    return file.parents[name.count(".") + (file.name == "__init__.py")]


def imports_of(name: str, file: Path, source: bytes, watched: Iterable[str]) -> dict[str, Path]:
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    found = {}
    for origin, member, _ in _statements(source):
        with contextlib.suppress(ImportError):  # too many dots, which running it will report
            origin = importlib.util.resolve_name(origin, package)
            # `from game import rules` depends on game.rules, and `from game import SPEED` on game.
            for candidate in [f"{origin}.{member}", origin] if member else [origin]:
                if path := locate(candidate, watched):
                    found[candidate] = path
                    break
    return found


def imported_names(source: bytes, package: str | None) -> Iterator[tuple[str, str, str]]:
    """The module, the name in it, and the name given here, of each `from ... import`."""
    for origin, member, alias in _statements(source):
        with contextlib.suppress(ImportError):
            if member:
                yield importlib.util.resolve_name(origin, package), member, alias or member


@functools.lru_cache(maxsize=1024)
def _statements(source: bytes) -> tuple[_Import, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(_imports_under(ast.parse(source).body))
    except (SyntaxError, ValueError, RecursionError):  # Running it will report that.
        return ()


def _imports_under(nodes: Iterable[ast.AST]) -> Iterator[_Import]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, None, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            yield from ((origin, alias.name, alias.asname) for alias in node.names)
        elif isinstance(node, ast.If) and _is_never_true(ast.unparse(node.test)):
            yield from _imports_under(node.orelse)
        elif not isinstance(node, ast.expr):
            yield from _imports_under(ast.iter_child_nodes(node))


def _is_never_true(test: str) -> bool:
    return test in ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
