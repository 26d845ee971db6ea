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
import json
import sys
import threading
import traceback
import types
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

import attrs
import trio

from ..errors import ScenarioError
from ..processes.bundle import make_bundle, open_bundle
from ..processes.codec import Codec
from .imprints import imprint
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
from .sources import noting_sources
from .starting import Origin, stored_params
from .tables import Row

# Runs on the threads of one worker take turns, as they share `random` and all else they import.
_turn = threading.Lock()
PARAMETER = "A parameter"
_LIBRARIES = {*sys.stdlib_module_names, __name__.partition(".")[0]}


@attrs.frozen
class RunOptions:
    """What all the runs of a sweep share."""

    ticks: int | None
    actors_per_task: int | None
    series: bool
    every: int | None


@attrs.frozen
class Job:
    files: ScenarioFiles | None
    bundle: bytes
    folder: Path | None  # from which a run may import more of the scenario's modules
    contents: bytes  # the scenario and its modules, unless they are in `files`, and parameters
    origin: bytes  # apart, so that all jobs hold the same
    texts: dict[str, str]  # other parameters, since each run of a file makes its enums anew
    seed: int
    options: RunOptions
    # If the sweep may be carried on: files to stamp, besides those that the run is seen to use.
    sources: Collection[str] | None = None

    def __call__(self) -> Row:
        stamps: dict[str, str] = {}
        with _turn, forgetting_imports(self.folder):
            if self.sources is None:
                return self._run()
            with noting_sources(stamps, self.sources):
                outcome = self._run()
        return outcome | {"sources": stamps}

    def _run(self) -> Row:
        try:
            with self._opened() as (scenario, origin, values):
                parse = parameters_of(scenario).parse
                run = Run(
                    scenario=scenario,
                    params={name: parse(name, text) for name, text in self.texts.items()} | values,
                    seed=self.seed,
                    ticks=self.options.ticks,
                    every=self.options.every,
                    actors_per_task=self.options.actors_per_task,
                    resume=origin,
                    measured=self.options.series,
                    most_rows=sys.maxsize,  # and none of actors
                )
                result = trio.run(run.carry_out)
        except (Exception, SystemExit) as error:
            return failure(error)
        return {
            "ticks": result.ticks,
            "values": result.values,
            "states": result.states,
            "digest": result.digest,
        } | ({"series": result.rows} if self.options.series else {})

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Scenario, Origin | None, dict[str, object]]]:
        with contextlib.ExitStack() as stack:
            in_file = stack.enter_context(self.files.loaded()) if self.files else None
            codec = open_bundle(self.bundle)
            in_bundle, copies, values = codec.unpack(self.contents)
            stack.enter_context(imported_as(copies))
            yield in_file or in_bundle, codec.unpack(self.origin), values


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
    options: RunOptions,
) -> Iterator[tuple[str, int, Job]]:
    """Each with the number of its setting, and a key by which a later sweep knows it."""
    parameters = parameters_of(scenario)
    known = {} if origin is None else stored_params(scenario, origin)
    checked = [parameters.complete(known | dict(setting)) for setting in settings]
    texts = [
        parameters.as_texts({name: complete[name] for name in setting})
        for setting, complete in zip(settings, checked, strict=True)
    ]
    values = [
        {name: value for name, value in setting.items() if name not in written}
        for setting, written in zip(settings, texts, strict=True)
    ]
    if path is None:
        files = None
        codec, bundle, modules = bundle_scenario(scenario, (settings, origin))
        folder = home_of(scenario)[1] if modules else None
    else:
        files, modules, folder = ScenarioFiles(path), {}, path.resolve().parent
        codec, bundle = make_bundle([], values, [], PARAMETER)
    start = codec.pack(origin, PARAMETER)
    for number, (written, others) in enumerate(zip(texts, values, strict=True)):
        identity = [written, {name: imprint(value) for name, value in others.items()}]
        if files is None:  # Annotations may not resolve on the worker, so it could not parse.
            others = others | {name: parameters.parse(name, t) for name, t in written.items()}
        contents = codec.pack((None if files else scenario, modules, others), PARAMETER)
        to_parse = written if files else {}
        for seed in seeds:
            job = Job(files, bundle, folder, contents, start, to_parse, seed, options)
            yield json.dumps([*identity, seed], sort_keys=True), number, job


class Bundled(NamedTuple):
    codec: Codec
    bundle: bytes
    modules: dict[str, types.ModuleType]  # those that are in it whole


def bundle_scenario(scenario: Scenario, values: object) -> Bundled:
    """With its own modules, of which a copy must be able to do all that they do."""
    own = {name for name in own_modules(scenario) if name != "__main__" and name in sys.modules}
    bundled = _bundle_with(scenario, values, own)
    for problem in _flaws_of_a_copy(bundled.codec.bundle, own) if bundled.modules else ():
        raise _refusal(bundled.modules, problem)
    return bundled


def _refusal(modules: Iterable[str], problem: object) -> ScenarioError:
    return ScenarioError(
        f"Each run needs a copy of {', '.join(sorted(modules))}, which cannot be made: {problem}. "
        "Pass the path of the scenario's file, which each run then runs afresh."
    )


def _bundle_with(scenario: Scenario, values: object, own: set[str]) -> Bundled:
    whole: dict[str, types.ModuleType] = {}
    while True:
        try:
            codec, bundle = make_bundle([*whole.values(), scenario], values, own, PARAMETER)
        except Exception as error:  # Pickling runs the scenario's own code.
            if not own or str(error).startswith(PARAMETER):
                raise
            raise _refusal(own, error.__context__ or error) from None
        homes = {_home_of(thing) + "." for thing in codec.bundle}
        reached = {name for name in own if any(home.startswith(f"{name}.") for home in homes)}
        if reached <= whole.keys():
            return Bundled(codec, bundle, whole)
        whole |= {name: sys.modules[name] for name in sorted(reached)}


def _flaws_of_a_copy(bundle: Sequence[object], own: set[str]) -> Iterator[str]:
    # Such a class often keeps a register, in which each copy would be entered a second time.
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
    """The module's name, for a module, a class or a function. It wakes no lazy object."""
    if thing is attrs.evolve:  # From Python 3.13, attrs gives it the module of its latest class.
        return "attrs"
    if type(thing) is types.ModuleType:
        return str(vars(thing).get("__name__"))
    return str(thing.__module__) if issubclass(type(thing), type | types.FunctionType) else ""


@contextlib.contextmanager
def imported_as(copies: dict[str, types.ModuleType]) -> Iterator[None]:
    usual = {name: sys.modules[name] for name in copies if name in sys.modules}
    sys.modules.update(copies)
    try:
        yield
    finally:
        for name in copies:
            sys.modules.pop(name, None)
        sys.modules.update(usual)


@contextlib.contextmanager
def forgetting_imports(folder: Path | None) -> Iterator[None]:
    """What a run imports from there may hold its copies, or what its hooks have left."""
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
    """Once for a worker, and not for each of its runs."""
    return compile(source, file, "exec", dont_inherit=True)
