"""The runs of a sweep, as jobs that carry all that a worker needs.

Code travels in a bundle, as it does to the shards of a world, and each run opens its own. A
scenario that was given as a file is run afresh from its text instead, since its top level may seed
a generator or open a database.
"""

from __future__ import annotations

import contextlib
import json
import threading
import traceback
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

import attrs
import trio

from ..cluster.bundle import make_bundle, open_bundle
from .modules import PARAMETER, ScenarioFiles, bundle_scenario, forgetting_imports, imported_as
from .runs import Run
from .scenarios import Scenario, Values, home_of, parameters_of
from .tables import Row

# Runs on the threads of one worker take turns, as they share `random` and all else they import.
_turn = threading.Lock()


@attrs.frozen
class Job:
    files: ScenarioFiles | None
    bundle: bytes
    folder: Path | None  # from which a run may import more of the scenario's modules
    contents: bytes  # the scenario and its modules, unless they are in `files`, and parameters
    texts: dict[str, str]  # other parameters, since each run of a file makes its enums anew
    seed: int
    ticks: int | None
    actors_per_task: int | None

    def __call__(self) -> Row:
        try:
            with _turn, self._opened() as (scenario, values):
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

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Scenario, dict[str, object]]]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(forgetting_imports(self.folder))
            in_file = stack.enter_context(self.files.loaded()) if self.files else None
            in_bundle, copies, values = open_bundle(self.bundle).unpack(self.contents)
            stack.enter_context(imported_as(copies))
            yield in_file or in_bundle, values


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
        codec, bundle, modules = bundle_scenario(scenario, settings)
        folder = home_of(scenario)[1] if modules else None
    else:
        files, modules, folder = ScenarioFiles(path), {}, path.resolve().parent
        codec, bundle = make_bundle([], values, [], PARAMETER)
    for setting, written, others in zip(settings, texts, values, strict=True):
        identity = [written, {name: _fingerprint(value) for name, value in others.items()}]
        if files is None:  # Annotations may not resolve on the worker, so it could not parse.
            others = others | {name: parameters.parse(name, t) for name, t in written.items()}
        contents = codec.pack((None if files else scenario, modules, others), PARAMETER)
        to_parse = written if files else {}
        for seed in seeds:
            job = Job(files, bundle, folder, contents, to_parse, seed, ticks, actors_per_task)
            yield json.dumps([*identity, seed], sort_keys=True), setting, job


def _fingerprint(value: object) -> str:
    codec, bundle = make_bundle([], value, [], PARAMETER)
    return blake2b(bundle + codec.pack(value, PARAMETER), digest_size=16).hexdigest()
