"""Finds what the user's modules import, and runs edited modules anew so that it can be undone.

`importlib.reload` would run an edit among the globals that the living actors' hooks use, and a
broken edit would leave the globals half changed. So each module gets a new module object, and the
old object stays as it was. Only these modules are run: an edited one, one that loaded an edited
chart file, and those that import either.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import importlib
import importlib.abc
import importlib.util
import linecache
import sys
import types
import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from ..chart.chart import Chart
from ..engine.reloading import Update, Updates, updates_in
from ..formats.load import files_loaded_by, map_files

Namespace: TypeAlias = dict[str, Any]
_Import = tuple[str, str | None, str | None]  # a module, a name in it, and what `as` calls that

_NEVER_RELOADED = ("__main__", __name__.partition(".")[0])
_STANDARD_LIBRARY = str(Path(contextlib.__file__).parent)

# The kinds of value that can be matched by identity. Two numbers, say, may be one object by chance.
_DEFINITIONS = (types.ModuleType, type, types.FunctionType, enum.Enum, Chart)


@attrs.frozen
class Survey:
    """The watched modules, what they import and load, and the contents of all those files."""

    files: dict[str, Path]  # of each module
    needs: dict[str, set[Path]]  # by module: its own file, its imports' and its chart files
    contents: dict[Path, bytes | None]
    edited_maps: dict[Path, int]  # the hash of each map file that has changed since it was loaded

    def differs_from(self, other: Survey) -> bool:
        return self.contents != other.contents or bool(self.maps_edited_since(other))

    def maps_edited_since(self, earlier: Survey) -> list[Path]:
        return [path for path, _ in self.edited_maps.items() - earlier.edited_maps.items()]

    def outdated_since(self, earlier: Survey) -> list[str]:
        """The modules to run again: those whose files changed, and all that import them."""
        changed = {path for path, now in self.contents.items() if earlier.contents.get(path) != now}
        names: list[str] = []
        while more := [n for n in self.files if n not in names and self.needs[n] & changed]:
            names += more
            changed |= {self.files[name] for name in more}
        return names


def survey(modules: Sequence[str], chart_files: Iterable[Path]) -> Survey:
    found = Survey({}, {}, {}, {})
    waiting = {name: locate(name, modules) for name in modules}
    while waiting:
        name, file = waiting.popitem()
        if file is not None and name not in found.files:
            source = found.contents[file] = _read(file)
            imported = _imports_of(name, file, source or b"", modules)
            found.files[name] = file
            found.needs[name] = {file, *imported.values(), *files_loaded_by(name)}
            waiting |= imported
    for path in set(chart_files).union(*found.needs.values()) - found.contents.keys():
        found.contents[path] = _read(path)
    for path, loaded in set(map_files()):
        if (content := _read(path)) is not None and hash(content) != loaded:
            found.edited_maps[path] = hash(content)
    return found


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


class Reimport(importlib.abc.SourceLoader):
    """Runs modules anew, as an import hook, and can undo that or rebind their importers' names.

    It imports the surveyed text, because a `.pyc` would hide an edit that kept the file's size and
    came within the same second.
    """

    def __init__(self, found: Survey, names: list[str]) -> None:
        self._found, self._names = found, names
        self._old = {name: sys.modules[name] for name in names if name in sys.modules}
        self._successors: dict[int, object] = {}  # by the old version's id; `_old` keeps it alive
        self._updates: dict[int, Update | None] = {}  # likewise, for the updates of maps' layers

    def run(self) -> None:
        importlib.invalidate_caches()
        for name in self._old:
            del sys.modules[name]
        sys.meta_path.insert(0, self)
        try:
            for name in self._found.files:
                if name in self._old:
                    importlib.import_module(name)
        finally:
            sys.meta_path.remove(self)
        for name, old in self._old.items():
            self._successors[id(old)] = new = sys.modules[name]
            for key, value in vars(old).items():
                if issubclass(type(value), _DEFINITIONS) and _is_new_version(value, new, key):
                    self._successors[id(value)] = vars(new)[key]
                elif updates := _updates_in(vars(new).get(key)):
                    for layer, update in _updates_in(value).items():
                        self._updates[id(update)] = updates.get(layer)

    def successor(self, update: Update) -> Any:
        """The new version of a layer's update, if it or its map is at a module's top level."""
        return self._updates.get(id(update)) or self._successors.get(id(update))

    def has_outdated(self, update: Update) -> bool:
        return getattr(getattr(update, "func", update), "__module__", None) in self._old

    def undo(self) -> None:
        for name in self._names:
            parent, _, last = name.rpartition(".")
            siblings = getattr(sys.modules.get(parent), "__dict__", {})
            if name in self._old:
                sys.modules[name] = siblings[last] = self._old[name]
            elif sys.modules.pop(name, None) is not None:
                siblings.pop(last, None)

    def rebind(self, namespaces: Iterable[Namespace]) -> list[tuple[Namespace, str, object]]:
        """Rebinds imported names to their new versions. Returns the old bindings."""
        replaced: list[tuple[Namespace, str, object]] = []
        for namespace in namespaces:
            renewed = dict(self._renewed_imports(namespace))
            for key, value in list(namespace.items()):
                if id(value) in self._successors or key in renewed:
                    replaced.append((namespace, key, value))
                    namespace[key] = self._successors.get(id(value), renewed.get(key))
        return replaced

    def _renewed_imports(self, namespace: Namespace) -> Iterator[tuple[str, object]]:
        """Finds names from `from rules import SPEED` in the source: a number has no identity."""
        file = namespace.get("__file__")
        source = _read(Path(file)) if self._old and isinstance(file, str) else None
        for origin, member, alias in _imports(source or b"", namespace.get("__package__")):
            if member and origin in self._old:
                old, new = vars(self._old[origin]), vars(sys.modules[origin])
                public = {name: name for name in old if name[0] != "_"}
                for key, name in (public if member == "*" else {alias or member: member}).items():
                    if name in old and name in new and namespace.get(key, self) is old[name]:
                        yield key, new[name]

    @contextlib.contextmanager
    def rebound(self, namespaces: Iterable[Namespace]) -> Iterator[None]:
        replaced = self.rebind(namespaces)
        try:
            yield
        finally:
            for namespace, key, value in replaced:
                namespace[key] = value

    # The import system's finder and loader methods.

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        return importlib.util.spec_from_file_location(name, self.get_filename(name), loader=self)

    def get_filename(self, fullname: str) -> str:
        return str(self._found.files[fullname])

    def get_data(self, path: str) -> bytes:
        source = self._found.contents.get(Path(path))
        return Path(path).read_bytes() if source is None else source

    def exec_module(self, module: types.ModuleType) -> None:
        linecache.cache.pop(self.get_filename(module.__name__), None)
        # A module keeps its loader, and this loader would keep all earlier versions alive.
        usual = SourceFileLoader(module.__name__, str(module.__file__))
        vars(module)["__loader__"] = vars(module)["__spec__"].loader = usual
        for name, child in list(sys.modules.items()):
            parent, _, last = name.rpartition(".")
            if parent == module.__name__:  # The new package needs the submodules that stay.
                setattr(module, last, child)
        super().exec_module(module)


def _updates_in(value: Any) -> Updates:
    # A program without maps has not imported `fsm_actors.maps`, and may lack NumPy.
    maps = sys.modules.get("fsm_actors.maps")
    if maps and issubclass(type(value), maps.Level):
        value = value.grid
    return updates_in(value) if maps and issubclass(type(value), maps.Space) else {}


def _is_new_version(old: object, module: types.ModuleType, key: str) -> bool:
    """False if the name now stands for something else, such as another function of a library."""
    new = vars(module).get(key)
    if isinstance(old, types.ModuleType):
        return False  # Modules are paired by name, in `Reimport.run`.
    if isinstance(old, Chart):
        return isinstance(new, Chart) and new.name == old.name
    return new is not old and _identity(new) == _identity(old)


def _identity(thing: object) -> tuple[object, ...]:
    if isinstance(thing, enum.Enum):
        return *_identity(type(thing)), thing.name
    return getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)


def users_namespaces() -> list[Namespace]:
    """The globals of the main program, and of the modules that are not installed."""
    return [
        vars(module)
        for name, module in list(sys.modules.items())
        if name == "__main__" or ((file := _file_of(module)) and not is_installed(file))
    ]


# Finding modules and their imports, from the text that is now on disk.


def _file_of(module: object) -> Path | None:
    """The module's source file. A lazy module is not loaded by asking."""
    with contextlib.suppress(AttributeError):
        file = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(file, str) and file.endswith(".py"):
            return Path(file).absolute()
    return None


def is_installed(file: Path) -> bool:
    in_packages = "site-packages" in file.parts or "dist-packages" in file.parts
    return in_packages or str(file).startswith(_STANDARD_LIBRARY)


def locate(name: str, watched: Iterable[str]) -> Path | None:
    """The source file of that module, unless it belongs to a library.

    A module that an edit has only just begun to import is looked for beside the `watched` ones.
    """
    top = name.partition(".")[0]
    if top in _NEVER_RELOADED:
        return None
    is_named = any(top == other.partition(".")[0] for other in watched)
    if name in sys.modules:
        candidates = [_file_of(sys.modules[name])]
    else:
        parent, _, last = name.rpartition(".")
        if parent in sys.modules:
            folders = [Path(path) for path in getattr(sys.modules[parent], "__path__", ())]
        else:
            folders = [_root_of(other).joinpath(*parent.split(".")) for other in watched]
        endings = f"{last}/__init__.py", f"{last}.py"
        candidates = [folder / end for folder in folders for end in endings]
        candidates = [file for file in candidates if file and file.is_file()]
    return next(
        (file for file in candidates if file and (is_named or not is_installed(file))), None
    )


def _root_of(name: str) -> Path:
    file = _file_of(sys.modules[name])
    assert file is not None
    return file.parents[name.count(".") + (file.name == "__init__.py")]


def _imports_of(name: str, file: Path, source: bytes, watched: Iterable[str]) -> dict[str, Path]:
    """The user's modules that `source` imports, with their files."""
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    found = {}
    for origin, member, _ in _imports(source, package):
        # `from game import rules` depends on game.rules, and `from game import SPEED` on game.
        for candidate in [f"{origin}.{member}", origin] if member else [origin]:
            if path := locate(candidate, watched):
                found[candidate] = path
                break
    return found


def _imports(source: bytes, package: str | None) -> Iterator[_Import]:
    for origin, member, alias in _statements(source):
        with contextlib.suppress(ImportError):  # Too many dots. Running the module will report it.
            yield importlib.util.resolve_name(origin, package), member, alias


@functools.lru_cache(maxsize=1024)
def _statements(source: bytes) -> tuple[_Import, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(_imports_under(ast.parse(source).body))
    except (SyntaxError, ValueError, RecursionError):  # Running the module will report it.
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
