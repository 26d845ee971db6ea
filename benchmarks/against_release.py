"""Runs the same work on this tree and on the release, and prints the ratios beside their targets.

    python benchmarks/against_release.py [CASE ...]

The release comes from `git archive`. Each sample is a process of its own, and the two trees take
turns. So a workload may use only what the release had, and its examples are the release's.
"""

import argparse
import contextlib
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
import trio
from measure import Sample, parse_cases, race
from patrol import patrol_chart

import fsm_actors
from fsm_actors import Chart, World, open_world
from fsm_actors.demo import arena

RELEASE = "d7f456e"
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

    charts, size = [schelling.household, schelling.agent], 70
    return Crowd(charts, partial(schelling.setup, size=size), 6, schelling.world_options(size))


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
                opening = open_world(restore=path, charts=made.charts, **OPTIONS)
                world = await stack.enter_async_context(opening)
                await world.settle()
            sample.work = _as_work(world.digest())
    return sample


# By name: the workload, and the most that it may take of the release's time.
CASES: dict[str, tuple[Callable[[], Awaitable[Sample]], float]] = {
    "demo": (fight, 0.4),
    "digest-patrol": (partial(digest, patrol), 1 / 3),
    "digest-demo": (partial(digest, battle), 1 / 3),
    "digest-schelling": (partial(digest, town), 1 / 3),
    "save-patrol": (partial(save, patrol), 1 / 3),
    "save-demo": (partial(save, battle), 1 / 3),
    "save-schelling": (partial(save, town), 1 / 3),
    "restore-patrol": (partial(restore, patrol), 1 / 3),
    "restore-demo": (partial(restore, battle), 1 / 3),
    "restore-schelling": (partial(restore, town), 1 / 3),
}


def extract_release(folder: Path) -> None:
    archive = folder / "release.tar"
    subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")


def sample_in(tree: Path, release: Path, case: str) -> Sample:
    search = os.pathsep.join([str(tree), str(release / "examples")])
    command = [sys.executable, __file__, "--sample", case]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": search})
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
        sample = trio.run(CASES[arguments.sample][0])
        return print(json.dumps([fsm_actors.__file__, *attrs.astuple(sample)]))
    print(f"| Case | Now | {RELEASE} | Result | At most |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        extract_release(release := Path(folder))
        for case in arguments.cases:
            trees = {"now": ROOT, "release": release}
            samplers = {name: partial(sample_in, at, release, case) for name, at in trees.items()}
            now, before = race(samplers, arguments.rounds, 0).values()
            limit = CASES[case][1]
            print(
                f"| {case} | {now * 1e6:.3g} µs | {before * 1e6:.3g} µs | {now / before:.2f} "
                f"| {limit:.2f}{' (missed)' * (now / before > limit)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
