"""Runs the same work with the kernel compiled and not, each sample in a process of its own."""

import argparse
import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import ours
import trio
from measure import Sample, duration, parse_cases, race
from patrol import patrol_chart

import fsm_actors
from fsm_actors import Chart, World, open_world
from fsm_actors.demo import arena
from fsm_actors.simulation import Scenario, Simulation

sys.path.append(str(Path(__file__).parent.parent / "examples"))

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
    return Crowd(charts, partial(schelling.setup, size=size), 3, options)


def _as_work(digest: str) -> float:
    """Both sides agree on it only if they ended with the same world."""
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
    "schelling": partial(model, "schelling", 21),
    "wolf_sheep": partial(model, "wolf_sheep", 50),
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


def sample_of(case: str, pure: bool) -> Sample:
    environment = os.environ | {"FSM_ACTORS_PURE": str(int(pure))}
    output = subprocess.check_output([sys.executable, __file__, "--sample", case], env=environment)
    return Sample(*json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the best of so many counts")
    parser.add_argument("--sample", choices=CASES, help=argparse.SUPPRESS)
    arguments = parse_cases(parser, CASES)
    if arguments.sample:
        work = CASES[arguments.sample]
        sample = trio.run(work) if inspect.iscoroutinefunction(work) else work()
        return print(json.dumps(attrs.astuple(sample)))
    if not fsm_actors.COMPILED:
        raise SystemExit("Compile the kernel first: pip install -e .")
    print("| Case | Compiled | Uncompiled, over that |\n|---|---|---|")
    for case in arguments.cases:
        samplers = {str(pure): partial(sample_of, case, pure) for pure in (False, True)}
        compiled, pure = race(samplers, arguments.rounds, 0).values()
        print(f"| {case} | {duration(compiled)} | {pure / compiled:.1f} |", flush=True)


if __name__ == "__main__":
    main()
