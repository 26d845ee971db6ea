"""The workloads on this library."""

import copy
import gc
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import trio
from measure import Sample
from patrol import Unit, Walk, patrol_chart

from fsm_actors import ANY, Chart, Context, Damage, State, World, open_world
from fsm_actors.demo import arena
from fsm_actors.maps import Grid
from fsm_actors.simulation import Scenario, Simulation
from fsm_actors.world.world import driver_of

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import flocking

BATCH = 1000
RATE = 60


class Shoot(State[Unit]):
    def update(self, me: Context[Any], dt: float) -> None:
        me.send(me.data.neighbour, HIT)


class ShootFresh(State[Unit]):
    def update(self, me: Context[Any], dt: float) -> None:
        me.send(me.data.neighbour, Damage(1))


def count_lap(me: Context[Unit]) -> None:
    me.data.laps += 1


def take_hit(me: Context[Unit], hit: Damage) -> None:
    me.data.hp -= hit.amount


HIT = Damage()

busy_chart = Chart("busy", Unit)
busy_chart.add_state("walk", Walk)
busy_chart.add_state("done")
busy_chart.add_transition("walk", when=lambda me: me.data.x > 1e9, to="done")

waiting_chart = Chart("waiting", Unit)
waiting_chart.add_state("tick")
waiting_chart.add_state("tock")
waiting_chart.add_transition("tick", after=(2, 5), to="tock", do=count_lap)
waiting_chart.add_transition("tock", after=(2, 5), to="tick", do=count_lap)


@attrs.define
class Tree:
    x: int
    y: int


tree_chart = Chart("tree", Tree, public=("x", "y"))
tree_chart.add_state("green")
tree_chart.add_state("burning")
tree_chart.add_state("burnt")
tree_chart.add_transition("green", on="spark", to="burning")
tree_chart.add_transition("burning", after=1, to="burnt")


def _run(
    setup: Callable[[World], object],
    ticks: int,
    units: float,
    work: Callable[[World], float],
    warm_up: int = 0,
    **options: Any,
) -> Sample:
    async def main() -> Sample:
        sample = Sample(units)
        async with open_world(**{"actors_per_task": BATCH} | options, seed=1, paused=True) as world:
            setup(world)
            await world.step(warm_up)
            with sample.timed():
                await world.step(ticks)
            sample.work = work(world)
        return sample

    return trio.run(main)


def _crowd(chart: Chart[Unit], actors: int) -> Callable[[World], object]:
    return lambda world: [world.spawn(chart) for _ in range(actors)]


def _mean(read: Callable[[Any], float], tag: str | None = None) -> Callable[[World], float]:
    return lambda world: statistics.fmean(read(ref.data) for ref in world.actors(tag))


def busy(actors: int, ticks: int, per_task: int = BATCH) -> Sample:
    work = _mean(lambda unit: unit.x / ticks)
    return _run(_crowd(busy_chart, actors), ticks, actors * ticks, work, actors_per_task=per_task)


def patrol(actors: int, ticks: int) -> Sample:
    work = _mean(lambda unit: unit.x / ticks)
    return _run(_crowd(patrol_chart, actors), ticks, actors * ticks, work)


def waiting(actors: int, ticks: int, per_task: int = BATCH) -> Sample:
    work = _mean(lambda unit: unit.laps)
    setup = _crowd(waiting_chart, actors)
    return _run(setup, ticks, actors * ticks, work, actors_per_task=per_task)


def mail(actors: int, ticks: int, fresh: bool = False) -> Sample:
    mail_chart = Chart("mail", Unit)
    mail_chart.add_state("shoot", ShootFresh if fresh else Shoot)
    mail_chart.add_transition(ANY, on=Damage, do=take_hit)

    def setup(world: World) -> None:
        refs = [world.spawn(mail_chart) for _ in range(actors)]
        for ref, neighbour in zip(refs, refs[1:] + refs[:1], strict=True):
            ref.data.neighbour = neighbour.id

    return _run(setup, ticks, actors * ticks, _mean(lambda unit: 1e9 - unit.hp), warm_up=1)


def flock(birds: int, size: float, vision: float, ticks: int) -> Sample:
    def neighbours(world: World) -> float:
        places = [(ref.data.x, ref.data.y) for ref in world.actors()]
        return statistics.fmean(len(world.nearby(vision, at=place)) - 1 for place in places)

    def setup(world: World) -> None:
        flocking.setup(world, birds, size, vision)

    return _run(setup, ticks, ticks, neighbours, **flocking.world_options(size))


def forest(side: int) -> Sample:
    """A tree in each cell, from the first spawn to the end of the first tick."""

    def setup(world: World) -> None:
        for x, y in world.space.open_cells():
            world.spawn(tree_chart, Tree(x, y))

    scenario = Scenario(setup, world_options={"space": Grid(side, side), "tick_rate": 1})
    with (sample := Sample(side * side)).timed():
        simulation = Simulation(scenario, seed=1, every=0)
        simulation.step()
    with simulation:
        sample.work = simulation.world.count("green")
    return sample


def idle_bytes(actors: int, per_task: int) -> float:
    async def main() -> float:
        async with open_world(seed=1, paused=True, actors_per_task=per_task) as world:
            tracemalloc.start()
            _crowd(waiting_chart, actors)(world)
            await world.step()
            gc.collect()
            size = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
        return size / actors

    return trio.run(main)


def save_and_restore(actors: int) -> tuple[float, float, float]:
    """Seconds to save, seconds to restore, and bytes."""

    async def main(path: Path) -> tuple[float, float, float]:
        saving, restoring = Sample(1), Sample(1)
        options: dict[str, Any] = {"paused": True, "actors_per_task": BATCH}
        async with open_world(seed=1, **options) as world:
            _crowd(patrol_chart, actors)(world)
            await world.step()
            with saving.timed():
                await world.save(path)
        with restoring.timed():
            async with open_world(restore=path, charts=[patrol_chart], **options) as world:
                await world.settle()
                restored = time.process_time()
        return (
            saving.seconds,
            restoring.seconds - (time.process_time() - restored),
            path.stat().st_size,
        )

    with tempfile.TemporaryDirectory() as folder:
        return trio.run(main, Path(folder) / "world.json")


def fork_demo(actors: int, how: str) -> Sample:
    """Copies a battle that is under way: with `fork`, or only its data with `copy.deepcopy`."""
    sample = Sample(actors)
    with Simulation(arena, {"actors": actors}, seed=1) as simulation:
        simulation.step(3 * RATE)
        data = [ref.data for ref in simulation.world.actors()]
        with sample.timed():
            copied = simulation.fork() if how == "fork" else copy.deepcopy(data)
            gc.collect(0)  # A fork puts off this work, which `deepcopy` does as it goes.
    fighters = copied if isinstance(copied, list) else [ref.data for ref in copied.world.actors()]
    sample.work = sum(fighter.x for fighter in fighters)
    return sample


def demo_in_real_time(actors: int, seconds: int) -> tuple[float, float]:
    """Ticks a second, and the 99th-percentile tick in seconds, both by the wall clock."""

    async def main() -> tuple[float, float]:
        async with open_world(seed=1, paused=True, actors_per_task=BATCH) as world:
            arena.setup(world, actors)
            await world.settle()
            world.resume()
            began, times = time.perf_counter(), []
            while world.tick < seconds * RATE:
                await world.wait_ticks(1)
                times.append(driver_of(world).tick_time)
            return world.tick / (time.perf_counter() - began), statistics.quantiles(times, n=100)[
                -1
            ]

    gc.collect()
    return trio.run(main)
