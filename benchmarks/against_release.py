"""Runs the same work on this tree and on the release, and prints the ratios beside their targets.

    python benchmarks/against_release.py [CASE ...]

The release comes from `git archive`. Each sample is a process of its own, and the release takes
turns with this tree, compiled and not. So a workload may use only what the release had, and its
examples are the release's.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import ours
import trio
from measure import Sample, parse_cases, race
from patrol import patrol_chart

import fsm_actors
from fsm_actors import Chart, World, open_world
from fsm_actors.demo import arena
from fsm_actors.simulation import Scenario, Simulation

RELEASE = "52d8915"
ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 5
OPTIONS: dict[str, Any] = {"paused": True, "actors_per_task": 1000}


@attrs.frozen
class Crowd:
    """A world, and how long it runs before it is measured."""

    charts: list[Chart[Any]]
    setup: Callable[[World], object]
    ticks: int
    options: dict[str, Any] = attrs.Factory(dict)

    @contextlib.asynccontextmanager
    async def opened(self):
        async with open_world(seed=1, **OPTIONS, **self.options) as world:
            self.setup(world)
            await world.step(self.ticks)
            yield world


def patrol() -> Crowd:
    return Crowd(
        [patrol_chart], lambda world: [world.spawn(patrol_chart) for _ in range(10_000)], 1
    )


def battle() -> Crowd:
    return Crowd([arena.fighter], partial(arena.setup, actors=2000), 3 * arena.TICK_RATE)


def town() -> Crowd:
    import schelling

    charts, size = [schelling.household], 70
    options = schelling.world_options(size, turns=True) | {"params": {"size": size, "wants": 0.4}}
    return Crowd(charts, partial(schelling.setup, size=size), 6, options)


def _as_work(digest: str) -> float:
    """The trees agree on it only if they ended with the same world."""
    return 1 + int(digest[:12], 16)


async def fight(seconds: int = 5) -> Sample:
    async with open_world(seed=1, **OPTIONS) as world:
        arena.setup(world, actors=2000)
        await world.settle()
        with (sample := Sample(world.count() * seconds * arena.TICK_RATE)).timed():
            await world.step(seconds * arena.TICK_RATE)
        sample.work = _as_work(world.digest())
    return sample


def model(name: str, ticks: int) -> Sample:
    example = importlib.import_module(name)
    scenario = Scenario(example.setup, world_options=example.world_options)
    with Simulation(scenario, seed=1, every=0) as simulation:
        with (sample := Sample(ticks)).timed():
            simulation.step(ticks)
        sample.work = _as_work(simulation.digest())
    return sample


async def digest(crowd: Callable[[], Crowd]) -> Sample:
    async with crowd().opened() as world:
        with (sample := Sample(world.count())).timed():
            sample.work = _as_work(world.digest())
    return sample


async def save(crowd: Callable[[], Crowd]) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        async with crowd().opened() as world:
            with (sample := Sample(world.count())).timed():
                await world.save(path := Path(folder, "world.json"))
        sample.work = len(json.loads(path.read_bytes())["actors"])
    return sample


async def restore(crowd: Callable[[], Crowd]) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        async with (made := crowd()).opened() as world:
            await world.save(path := Path(folder, "world.json"))
            sample = Sample(world.count())
        async with contextlib.AsyncExitStack() as stack:
            with sample.timed():
                opening = open_world(
                    restore=path, charts=made.charts, space=made.options.get("space"), **OPTIONS
                )
                world = await stack.enter_async_context(opening)
                await world.settle()
            sample.work = _as_work(world.digest())
    return sample


CASES: dict[str, Callable[[], Sample | Awaitable[Sample]]] = {
    "demo": fight,
    "boltzmann": partial(model, "boltzmann", 200),
    "schelling": partial(model, "schelling", 42),
    "wolf_sheep": partial(model, "wolf_sheep", 100),
    "sugarscape": partial(model, "sugarscape", 60),
    "virus": partial(model, "virus", 100),
    "life": partial(model, "life", 30),
    "flocking": partial(model, "flocking", 60),
    "mail": partial(ours.mail, 10_000, 20, fresh=True),
    "patrol": partial(ours.patrol, 5000, 400),
    "spawning": partial(ours.forest, 200),
}
for job in (digest, save, restore):
    for name, crowd in ("patrol", patrol), ("demo", battle), ("schelling", town):
        CASES[f"{job.__name__}-{name}"] = partial(job, crowd)
# The most that a case may take of the release's time, compiled. Otherwise the limit is 1.
LIMITS = {"demo": 0.35}


def extract_release(folder: Path) -> None:
    archive = folder / "release.tar"
    subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")


def sample_in(tree: Path, release: Path, pure: bool, case: str) -> Sample:
    search = os.pathsep.join([str(tree), str(release / "examples")])
    environment = os.environ | {"PYTHONPATH": search, "FSM_ACTORS_PURE": str(int(pure))}
    output = subprocess.check_output([sys.executable, __file__, "--sample", case], env=environment)
    package, *figures = json.loads(output)
    if not Path(package).is_relative_to(tree):
        raise SystemExit(f"A sample of {tree} imported {package}.")
    return Sample(*figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the best of so many counts")
    parser.add_argument("--sample", choices=CASES, help=argparse.SUPPRESS)
    arguments = parse_cases(parser, CASES)
    if arguments.sample:
        work = CASES[arguments.sample]
        sample = trio.run(work) if inspect.iscoroutinefunction(work) else work()
        return print(json.dumps([fsm_actors.__file__, *attrs.astuple(sample)]))
    if not fsm_actors.COMPILED:
        raise SystemExit("Compile the kernel first: pip install -e .")
    print(f"| Case | {RELEASE} | Compiled, over that | Uncompiled |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        extract_release(release := Path(folder))
        for case in arguments.cases:
            trees = {"release": (release, True), "compiled": (ROOT, False), "pure": (ROOT, True)}
            samplers = {
                name: partial(sample_in, at, release, pure, case)
                for name, (at, pure) in trees.items()
            }
            before, *times = race(samplers, arguments.rounds, 0).values()
            cells = [
                f"{time / before:.2f}{f' (over {limit})' * (time / before > limit)}"
                for time, limit in zip(times, (LIMITS.get(case, 1), 1), strict=True)
            ]
            print(f"| {case} | {before * 1e6:.3g} µs | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
