"""The runs of a sweep, as jobs that carry all that a worker needs.

Code travels in a bundle, as it does to the shards of a world, and each run opens its own. A
scenario that was given as a file is run afresh from its text instead, since its top level may seed
a generator or open a database.
"""

from __future__ import annotations

import contextlib
import json
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

import attrs
import trio

from ..processes.bundle import make_bundle, open_bundle
from .modules import PARAMETER, ScenarioFiles, bundle_scenario, forgetting_imports, imported_as
from .runs import Run
from .scenarios import Scenario, Values, home_of, parameters_of
from .starting import Origin, stored_params
from .tables import Row

# Runs on the threads of one worker take turns, as they share `random` and all else they import.
_turn = threading.Lock()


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

    def __call__(self) -> Row:
        try:
            with _turn, self._opened() as (scenario, origin, values):
                parse = parameters_of(scenario).parse
                run = Run(
                    scenario=scenario,
                    params={name: parse(name, text) for name, text in self.texts.items()} | values,
                    seed=self.seed,
                    ticks=self.options.ticks,
                    every=self.options.every,
                    actors_per_task=self.options.actors_per_task,
                    resume=origin,
                    is_checked=True,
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
            stack.enter_context(forgetting_imports(self.folder))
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
        identity = [written, {name: _fingerprint(value) for name, value in others.items()}]
        if files is None:  # Annotations may not resolve on the worker, so it could not parse.
            others = others | {name: parameters.parse(name, t) for name, t in written.items()}
        contents = codec.pack((None if files else scenario, modules, others), PARAMETER)
        to_parse = written if files else {}
        for seed in seeds:
            job = Job(files, bundle, folder, contents, start, to_parse, seed, options)
            yield json.dumps([*identity, seed], sort_keys=True), number, job


def _fingerprint(value: object) -> str:
    codec, bundle = make_bundle([], value, [], PARAMETER)
    return blake2b(bundle + codec.pack(value, PARAMETER), digest_size=16).hexdigest()
