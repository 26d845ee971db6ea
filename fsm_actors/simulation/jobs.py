"""The runs of a sweep, as jobs that carry all that a worker needs.

Code travels in a bundle, as it does to the shards of a world, and each run opens its own. A
scenario that was given as a file is run afresh from its text instead, since its top level may seed
a generator or open a database.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.abc
import importlib.util
import sys
import threading
import traceback
import types
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import TypeAlias

import attrs
import trio

from ..errors import ScenarioError
from ..processes.bundle import Codec, make_bundle, open_bundle
from .imprints import imprint
from .ledger import noting_sources
from .runs import Run
from .scenarios import (
    Scenario,
    Values,
    from_source,
    home_of,
    modules_in,
    own_modules,
    parameters_of,
    read_source,
)
from .starting import Origin, stored_params
from .tables import Row

Modules: TypeAlias = dict[str, types.ModuleType]

# Runs on the threads of one worker take turns, as they share `random` and all else they import.
_turn = threading.Lock()
_PARAMETER = "A parameter"
_LIBRARIES = {*sys.stdlib_module_names, __name__.partition(".")[0]}


@attrs.frozen
class Job:
    """One run. Calling it gives the run's outcome, or its error."""

    files: ScenarioFiles | None
    bundle: bytes
    folder: Path | None  # from which a run may import more of the scenario's modules
    contents: bytes  # the parameters, and the scenario and its modules unless they are in `files`
    origin: bytes  # packed apart, so that all jobs share one copy
    seed: int
    options: Values  # arguments of `Run`, which all the jobs share
    # If the sweep may be carried on: files to stamp, besides those that the run is seen to use.
    sources: Collection[str] | None = None

    def __call__(self) -> Row:
        with _turn, _forgetting_imports(self.folder):
            if self.sources is None:
                return self._run()
            with noting_sources(self.sources) as stamps:
                outcome = self._run()
        return outcome | {"sources": stamps}

    def _run(self) -> Row:
        try:
            with self.files.loaded() if self.files else contextlib.nullcontext() as in_file:
                codec = open_bundle(self.bundle)
                in_bundle, copies, params = codec.unpack(self.contents)
                with _imported_as(copies):
                    run = Run(
                        scenario=in_file or in_bundle,
                        params=params,
                        seed=self.seed,
                        resume=codec.unpack(self.origin),
                        most_rows=sys.maxsize,  # all the world's rows, and none of actors
                        **self.options,
                    )
                    result = trio.run(run.carry_out)
        except (Exception, SystemExit) as error:
            return failure(error)
        outcome = {name: getattr(result, name) for name in ("ticks", "values", "states", "digest")}
        return outcome | ({"series": result.rows} if run.measured else {})


def failure(error: BaseException) -> Row:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return {"error": "".join(traceback.format_exception(error, limit=-3)).rstrip()}


def make_jobs(
    scenario: Scenario,
    path: Path | None,
    origin: Origin | None,
    settings: Sequence[Values],
    seeds: Sequence[int],
    options: Values,
) -> Iterator[tuple[str, int, Job]]:
    """Yields each job with the key by which a later sweep knows it, and its setting's number."""
    parameters = parameters_of(scenario)
    known = {} if origin is None else stored_params(scenario, origin)
    checked = []
    for setting in settings:
        complete = parameters.complete(known | dict(setting))
        # By way of text where possible, so that 2 for a float is 2.0, as on the command line.
        texts = parameters.as_texts({name: complete[name] for name in setting})
        checked.append({**setting, **{n: parameters.parse(n, text) for n, text in texts.items()}})
    if path is None:
        files = None
        codec, bundle, modules = _bundle_scenario(scenario, (checked, origin))
        folder = home_of(scenario)[1] if modules else None
    else:  # The file's classes go by name, so each run finds those that it has just made.
        files, modules, folder = ScenarioFiles(path), {}, path.resolve().parent
        codec, bundle = make_bundle([], checked, [], _PARAMETER)
    start = codec.pack(origin, _PARAMETER)
    for number, params in enumerate(checked):
        key = " ".join(f"{name}={imprint(params[name])}" for name in sorted(params))
        contents = codec.pack((None if files else scenario, modules, params), _PARAMETER)
        for seed in seeds:
            job = Job(files, bundle, folder, contents, start, seed, options)
            yield f"{key} {seed}", number, job


def _bundle_scenario(scenario: Scenario, values: object) -> tuple[Codec, bytes, Modules]:
    """Bundles the scenario with the whole of each of its own modules that it reaches."""
    own = {name for name in own_modules(scenario) if name != "__main__" and name in sys.modules}
    whole: Modules = {}
    while True:  # A whole module may reach further ones.
        try:
            codec, bundle = make_bundle([*whole.values(), scenario], values, own, _PARAMETER)
        except Exception as error:  # Pickling runs the scenario's own code.
            if not own or str(error).startswith(_PARAMETER):
                raise
            raise _refusal(own, error.__context__ or error) from None
        homes = {_home_of(thing) + "." for thing in codec.bundle}
        reached = {name for name in own if any(home.startswith(f"{name}.") for home in homes)}
        if reached <= whole.keys():
            break
        whole |= {name: sys.modules[name] for name in sorted(reached)}
    for problem in _flaws_of_a_copy(codec.bundle, own) if whole else ():
        raise _refusal(whole, problem)
    return codec, bundle, whole


def _refusal(modules: Iterable[str], problem: object) -> ScenarioError:
    return ScenarioError(
        f"Each run needs a copy of {', '.join(sorted(modules))}, which cannot be made: {problem}. "
        "Pass the path of the scenario's file, which each run then runs afresh."
    )


def _flaws_of_a_copy(bundle: Sequence[object], own: set[str]) -> Iterator[str]:
    # A metaclass or `__init_subclass__` often keeps a register, which would get each class twice.
    for cls in (thing for thing in bundle if isinstance(thing, type) and _home_of(thing) in own):
        if "__init_subclass__" in vars(cls) or type in cls.__mro__:
            yield f"{cls.__name__} runs code whenever a class is made from it"
    # A module that workers import would get the original, with other classes and globals.
    seen = {*own, "__main__"}
    waiting = {_home_of(thing) for thing in bundle} - seen
    while waiting:
        seen.add(name := waiting.pop())
        if name.partition(".")[0] not in _LIBRARIES:
            held = getattr(sys.modules.get(name), "__dict__", {}).copy().values()
            homes = {_home_of(value) for value in held}
            yield from (f"{name} imports {home}" for home in sorted(homes & own))
            waiting |= homes - seen


def _home_of(thing: object) -> str:
    """The name of a module, or of a class's or function's module, without waking a lazy object."""
    if thing is attrs.evolve:  # From Python 3.13, attrs gives it the module of its latest class.
        return "attrs"
    if type(thing) is types.ModuleType:
        return str(vars(thing).get("__name__"))
    return str(thing.__module__) if issubclass(type(thing), type | types.FunctionType) else ""


@contextlib.contextmanager
def _imported_as(copies: Modules) -> Iterator[None]:
    usual = {name: sys.modules[name] for name in copies if name in sys.modules}
    sys.modules.update(copies)
    try:
        yield
    finally:
        for name in copies:
            sys.modules.pop(name, None)
        sys.modules.update(usual)


@contextlib.contextmanager
def _forgetting_imports(folder: Path | None) -> Iterator[None]:
    """Unloads what a run imports from `folder`, so that the next run inherits none of its state."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(modules_in(folder)) - before:
            del sys.modules[name]


class ScenarioFiles(importlib.abc.SourceLoader):
    """The text of a loaded scenario file and of the modules beside it, to run somewhere else."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._source = read_source(path)
        self._files = {
            name: str(sys.modules[name].__file__) for name in modules_in(self._path.parent)
        }
        self._data = {}
        for name, file in list(self._files.items()):
            try:
                self._data[file] = Path(file).read_bytes()
            except OSError:  # gone since it was imported
                del self._files[name]

    def code(self) -> list[types.CodeType]:
        main = compile(self._source, self._path, "exec", dont_inherit=True)
        return [main, *map(self.get_code, sorted(self._files))]

    @contextlib.contextmanager
    def loaded(self) -> Iterator[Scenario]:
        sys.meta_path.insert(0, self)
        try:
            yield from_source(self._path, self._source)
        finally:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        return importlib.util.spec_from_file_location(name, self._files[name], loader=self)

    def get_filename(self, fullname: str) -> str:
        return self._files[fullname]

    def get_code(self, fullname: str) -> types.CodeType:
        file = self._files[fullname]
        return _compiled(self._data[file], file)

    def get_data(self, path: str) -> bytes:
        return self._data[path] if path in self._data else Path(path).read_bytes()


@functools.lru_cache(maxsize=1024)
def _compiled(source: bytes, file: str) -> types.CodeType:
    """Cached, so that a worker compiles a module once and not for each run."""
    return compile(source, file, "exec", dont_inherit=True)
