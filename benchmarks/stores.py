"""What a store costs: stalls while a large world is stored, and the time to recover from a kill.

    python benchmarks/stores.py [STORE]

The actors are the demo's fighters. A stall is the longest CPU time for which the loop ran no other
task. By default the store is an SQLite file in a temporary folder.
"""

import contextlib
import math
import multiprocessing
import secrets
import sys
import tempfile
import time
from pathlib import Path

import trio

from fsm_actors import open_worlds
from fsm_actors.demo import arena
from fsm_actors.world.world import driver_of


def rooms(store, actors, **options):
    return open_worlds(
        lambda world, _: arena.setup(world, actors),
        store=store,
        charts=[arena.fighter],
        actors_per_task=1000,
        linger=math.inf,
        **options,
    )


@contextlib.asynccontextmanager
async def stall(title):
    longest, began = 0.0, time.thread_time()

    async def beat():
        nonlocal longest
        last = began
        while True:
            await trio.lowlevel.cancel_shielded_checkpoint()
            longest, last = max(longest, time.thread_time() - last), time.thread_time()
            await trio.lowlevel.checkpoint_if_cancelled()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(beat)
        yield
        await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    print(
        f"  {title}: stall {longest * 1000:,.0f} ms, of {time.thread_time() - began:.2f} s in all"
    )


async def stalls(store, folder, actors=50_000):
    print(f"{actors:,} actors")
    name = secrets.token_hex()
    async with rooms(store, actors, tick_rate=0.001) as worlds:
        async with worlds.use(name) as world:
            async with stall("a save in one piece"):
                driver_of(world).write(folder / "save.json")
            async with stall("world.save, by way of a fork"):
                await world.save(folder / "save.json")
        async with stall("a snapshot, as it closes"):
            await worlds.close(name)
        async with stall("opening it again"), worlds.use(name):
            pass


def serve(store, name, actors, is_up):
    async def main():
        async with (
            rooms(store, actors, tick_rate=30) as worlds,
            worlds.use(name) as world,
            world.changes(2) as feed,
        ):
            async for _ in feed:
                is_up.set()

    trio.run(main)


def recoveries(store, actors=1000):
    async def recover():
        async with rooms(store, actors) as worlds:
            began = time.perf_counter()
            async with worlds.use(name):
                return time.perf_counter() - began

    context, seconds = multiprocessing.get_context("spawn"), []
    for life in range(8):
        name, is_up = secrets.token_hex(), context.Event()
        server = context.Process(target=serve, args=(store, name, actors, is_up))
        server.start()
        is_up.wait()
        time.sleep(1 + life / 2)
        server.kill()
        server.join()
        seconds.append(trio.run(recover))
    print(f"{actors:,} actors: open again {min(seconds):.2f} to {max(seconds):.2f} s after a kill")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        store = sys.argv[1] if sys.argv[1:] else f"{temporary}/rooms.db"
        recoveries(store)
        trio.run(stalls, store, Path(temporary))
