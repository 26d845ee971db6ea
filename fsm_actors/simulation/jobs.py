"""The runs of a sweep, as jobs that carry all that a worker needs.

Code travels in a bundle, as it does to the shards of a world, and each run opens its own. A
scenario that was given as a file is run afresh from its text instead, since its top level may seed
a generator or open a database.
"""

from __future__ import annotations

import contextlib
import dis
import json
import logging
import sys
import threading
import traceback
import types
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

import attrs
import trio

from ..cluster.bundle import make_bundle, open_bundle
from ..cluster.codec import Codec
from .runs import Run
from .scenarios import Scenario, ScenarioFiles, Values, own_modules, parameters_of
from .tables import Row

_PARAMETER = "A parameter"

logger = logging.getLogger("fsm_actors")

# Runs on the threads of one worker take turns, as they share `random` and all else they import.
_turn = threading.Lock()


@attrs.frozen
class Job:
    files: ScenarioFiles | None
    bundle: bytes
    contents: bytes  # the scenario, unless it is in `files`, and the values of parameters
    texts: dict[str, str]  # other parameters, since each run of a file makes its enums anew
    seed: int
    ticks: int | None
    actors_per_task: int | None

    def __call__(self) -> Row:
        try:
            with _turn, self.files.loaded() if self.files else contextlib.nullcontext() as in_file:
                in_bundle, values = open_bundle(self.bundle).unpack(self.contents)
                scenario = in_file or in_bundle
                parse = parameters_of(scenario).parse
                run = Run(
                    scenario=scenario,
                    params={name: parse(name, text) for name, text in self.texts.items()} | values,
                    seed=self.seed,
                    ticks=self.ticks,
                    actors_per_task=self.actors_per_task,
                    measured=False,
                )
                result = trio.run(run.carry_out)
        except (Exception, SystemExit) as error:
            return failure(error)
        return {
            "ticks": result.ticks,
            "values": result.values,
            "states": result.states,
            "digest": result.digest,
        }


def failure(error: BaseException) -> Row:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return {"error": "".join(traceback.format_exception(error, limit=-3)).rstrip()}


def make_jobs(
    scenario: Scenario,
    path: Path | None,
    settings: Sequence[Values],
    seeds: Sequence[int],
    ticks: int | None,
    actors_per_task: int | None,
) -> Iterator[tuple[str, Values, Job]]:
    """Each with its setting, and a key by which a later sweep knows it."""
    parameters = parameters_of(scenario)
    checked = [parameters.complete(setting) for setting in settings]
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
        codec, bundle = _bundle_scenario(scenario, settings)
    else:
        files = ScenarioFiles(path)
        codec, bundle = make_bundle([], values, [], _PARAMETER)
    for setting, written, others in zip(settings, texts, values, strict=True):
        identity = [written, {name: _fingerprint(value) for name, value in others.items()}]
        if files is None:  # Annotations may not resolve on the worker, so it could not parse.
            others = others | {name: parameters.parse(name, t) for name, t in written.items()}
        contents = codec.pack((None if files else scenario, others), _PARAMETER)
        for seed in seeds:
            job = Job(
                files, bundle, contents, written if files else {}, seed, ticks, actors_per_task
            )
            yield json.dumps([*identity, seed], sort_keys=True), setting, job


def _fingerprint(value: object) -> str:
    codec, bundle = make_bundle([], value, [], _PARAMETER)
    return blake2b(bundle + codec.pack(value, _PARAMETER), digest_size=16).hexdigest()


def _bundle_scenario(scenario: Scenario, settings: Sequence[Values]) -> tuple[Codec, bytes]:
    """With its own modules, if a copy of them can do all that they do."""
    modules = [name for name in own_modules(scenario) if name != "__main__" and name in sys.modules]
    problem = None
    if modules:
        try:
            codec, bundle = make_bundle([scenario], settings, modules, _PARAMETER)
            open_bundle(bundle)
            problem = next(_ways_past_the_copy(codec.bundle, {*modules, "__main__"}), None)
            if problem is None:
                return codec, bundle
        except Exception as error:  # Pickling runs the scenario's own code.
            problem = str(error)
    without = make_bundle([scenario], settings, [], _PARAMETER)
    if problem is not None:
        logger.warning(
            "%s Each worker imports %s for itself instead, so its runs share those globals and do "
            "not see what this process has changed in them.",
            problem,
            ", ".join(dict.fromkeys(modules)),
        )
    return without


def _ways_past_the_copy(bundle: Sequence[object], own: set[str]) -> Iterator[str]:
    """A copy has only the globals that its code names, and `import` does not find it."""
    homes = {id(thing): _module_of(thing) for thing in bundle}
    for name in set(homes.values()) - own:
        for value in getattr(sys.modules.get(name), "__dict__", {}).copy().values():
            if homes.get(id(value)) in own:
                yield f"{name} imports {homes[id(value)]}, which therefore cannot be copied."
    for thing in bundle:
        if isinstance(thing, types.FunctionType) and thing.__globals__.get("__name__") in own:
            for name in _found_at_run_time(thing.__code__, own):
                yield f"{thing.__qualname__} uses {name} in a way that a copy could not."


def _module_of(thing: object) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    return getattr(thing, "__module__", "")


def _found_at_run_time(code: types.CodeType, own: set[str]) -> Iterator[str]:
    folder = Path(code.co_filename).parent
    for step in dis.get_instructions(code):
        name = step.argval
        if isinstance(name, types.CodeType):
            yield from _found_at_run_time(name, own)
        elif step.opname == "LOAD_GLOBAL" and name in ("globals", "eval", "exec"):
            yield f"{name}()"
        elif step.opname == "IMPORT_NAME":
            top = name.partition(".")[0]
            if name in own or (folder / top).is_dir() or (folder / f"{top}.py").is_file():
                yield f"`import {name or '.'}`"
