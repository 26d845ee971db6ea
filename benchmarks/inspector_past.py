"""What the inspector's history and past cost a world, in CPU time and memory. Needs no browser.

Two battles of the demo take turns, a second of game time each. Only one has an inspector attached.
"""

import argparse
import gc
import random
import statistics
import time
import tracemalloc

import trio

from fsm_actors import World, open_world
from fsm_actors.demo import arena
from fsm_actors.inspector import probe
from fsm_actors.inspector.subject import Subject

MB = 2**20


async def cpu_time(world: World) -> float:
    began = time.process_time()
    await world.step(arena.TICK_RATE)
    return time.process_time() - began


async def time_to_go(subject: Subject, tick: int) -> float:
    began = time.process_time()
    while (await subject.frame({"at": str(tick)}))["progress"]:
        pass
    return time.process_time() - began


async def main(actors: int, seconds: int) -> None:
    probe.PATIENCE = float("inf")
    options = {"seed": 1, "paused": True, "actors_per_task": 1000}
    async with open_world(**options) as alone, open_world(**options) as inspected:
        arena.setup(alone, actors)
        arena.setup(inspected, actors)
        subject = Subject(inspected)
        subject.attend()
        pairs = [(await cpu_time(alone), await cpu_time(inspected)) for _ in range(seconds)]
        without, attached = map(sum, zip(*pairs, strict=True))
        print(f"CPU time, attached against not: {attached / without:.2f}")
        ticks = random.Random(1).sample(range(inspected.tick), 9)
        times = [await time_to_go(subject, tick) for tick in ticks]
        print(f"Going to a tick: median {statistics.median(times):.2f} s, most {max(times):.2f} s")

    async with open_world(**options) as world:
        arena.setup(world, actors)
        await world.step()
        tracemalloc.start()
        subject = Subject(world)
        past = subject.attend().past
        await world.step(seconds * arena.TICK_RATE)
        forks, estimate = len(past.forks), past.size
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        subject.detach()
        gc.collect()
        held -= tracemalloc.get_traced_memory()[0]
        print(
            f"{forks} forks and the history: {held / MB:.0f} MB, estimated as {estimate / MB:.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=20)
    arguments = parser.parse_args()
    trio.run(main, arguments.actors, arguments.seconds)
