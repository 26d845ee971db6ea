"""What a store costs.

    python benchmarks/stores.py [--store STORE] [CASE ...]

By default the store is an SQLite file in a temporary folder. Times are processor time of all
threads, except for `recovery`.
"""

import argparse
import contextlib
import math
import multiprocessing
import secrets
import statistics
import tempfile
import time
from pathlib import Path

import attrs
import trio
from measure import parse_cases

from fsm_actors import Chart, State, open_worlds
from fsm_actors.demo import arena
from fsm_actors.world.world import driver_of


@attrs.define
class Body:
    x: float
    y: float
    hp: int = 10
    bag: list[str] = attrs.Factory(lambda: ["sword", "rope"])


class Walk(State):
    def update(self, me, dt):
        me.data.x += dt
        me.data.y -= dt


def step(me):
    me.data.x += me.random.choice([-1, 1])


def chart_of(name, behavior=None, **row):
    chart = Chart(name, Body, public=("x", "y"))
    chart.add_state("out", behavior)
    if row:
        chart.add_transition("out", **row)
    return chart


CHARTS = {
    "walkers": chart_of("walker", Walk),
    "steppers, by `every`": chart_of("stepper", every=0.1, do=step),
    "the demo's fighters": arena.fighter,
    "sleepers": chart_of("sleeper"),
}


def rooms(store, actors, chart=arena.fighter, **options):
    def setup(world, name):
        if chart is arena.fighter:
            return arena.setup(world, actors)
        for _ in range(actors):
            world.spawn(chart, Body(world.random.random(), world.random.random()))

    options = {"actors_per_task": 1000, "linger": math.inf, "seed": 1} | options
    return open_worlds(setup, store=store, charts=[chart], **options)


async def commits(store):
    """Every 6 ticks, for 20 s of game time. The store's thread counts too."""

    async def seconds(chart, actors):
        name, spent = secrets.token_hex(), 0.0
        # While the watchdog's timer runs, Linux counts a process's time only in steps of some ms.
        options = {"paused": True, "max_hook_seconds": math.inf}
        async with rooms(store, actors, chart, **options) as worlds, worlds.use(name) as world:
            for _ in range(200):
                await world.step(6)
                began = time.process_time()
                await world.flush()
                spent += time.process_time() - began
        return spent / 200

    for title, chart in CHARTS.items():
        few, many = [min([await seconds(chart, n) for _ in range(3)]) for n in (10, 2010)]
        print(
            f"A commit of {title}: {(many - few) / 2000 * 1e6:.2f} µs each, and {few * 1e3:.2f} ms"
        )


async def feed(store):
    async def share(store, name, actors_per_task):
        async with (
            rooms(store, 1000, actors_per_task=actors_per_task) as worlds,
            worlds.use(name) as world,
            world.changes(6) as changes,
        ):
            began, first = time.process_time(), world.tick
            async for item in changes:
                assert item.json
                if item.tick >= first + 360:
                    return (time.process_time() - began) / 6

    for size in (1000, 1):
        runs = [
            [await share(each, secrets.token_hex(), size) for each in (None, store)]
            for _ in range(5)
        ]
        bare, stored = map(statistics.median, zip(*runs, strict=True))
        print(
            f"1,000 fighters with a feed, {size:,} to a task: {stored:.0%} of a core, and "
            f"{bare:.0%} with no store: {stored / bare:.2f} times"
        )


def serve(store, name, is_up):
    async def main():
        async with (
            rooms(store, 1000) as worlds,
            worlds.use(name) as world,
            world.changes(6) as feed,
        ):
            async for _ in feed:
                is_up.set()

    trio.run(main)


async def recovery(store):
    context, seconds = multiprocessing.get_context("spawn"), []
    for life in range(8):
        name, is_up = secrets.token_hex(), context.Event()
        server = context.Process(target=serve, args=(store, name, is_up))
        server.start()
        is_up.wait()
        time.sleep(1 + 5 * life)
        server.kill()
        server.join()
        async with rooms(store, 1000) as worlds:
            began = time.perf_counter()
            async with worlds.use(name):
                seconds.append(time.perf_counter() - began)
    print(f"1,000 fighters: open again {min(seconds):.2f} to {max(seconds):.2f} s after a kill")


async def week(store):
    """Twenty steppers, with a commit in each minute of game time."""
    chart, name, sizes = chart_of("stepper", every=30, do=step), secrets.token_hex(), []
    async with rooms(store, 20, chart, paused=True) as worlds, worlds.use(name) as world:
        for _ in range(7):
            sizes.append(0)
            for minute in range(24 * 60):
                await world.step(3600)
                await world.flush()
                if minute % 7 == 0:
                    [size] = [room.size for room in await worlds.stored() if room.name == name]
                    sizes[-1] = max(sizes[-1], size)
    print(f"The most KB on each day of a week: {[size // 1000 for size in sizes]}")


async def crowds(store):
    """Rooms of one actor whose timer fires each second."""
    chart, costs = chart_of("stepper", every=1, do=step), []
    for count in (200, 2000):
        async with rooms(store, 1, chart) as worlds:

            async def enter(name):
                async with worlds.use(name):
                    pass

            began = time.perf_counter()
            async with trio.open_nursery() as nursery:
                for _ in range(count):
                    nursery.start_soon(enter, secrets.token_hex())
            opening = time.perf_counter() - began
            await trio.sleep(2)
            began = time.process_time()
            await trio.sleep(6)
            costs.append((opening, (time.process_time() - began) / 6))
            print(f"{count:,} rooms: open in {opening:.1f} s, then {costs[-1][1]:.1%} of a core")
    print("Ten times the rooms: {:.1f} and {:.1f} times".format(*map(ratio, *costs)))


def ratio(few, many):
    return many / few


@contextlib.asynccontextmanager
async def stall(title):
    """A stall is the longest time for which the loop ran no other task."""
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
    print(f"  {title}: stall {longest * 1000:,.0f} ms, of {time.thread_time() - began:.2f} s")


async def stalls(store):
    print("50,000 fighters")
    name = secrets.token_hex()
    async with rooms(store, 50_000, tick_rate=0.001) as worlds:
        with tempfile.TemporaryDirectory() as folder:
            async with worlds.use(name) as world:
                async with stall("a save in one piece"):
                    driver_of(world).write(Path(folder, "save.json"))
                async with stall("world.save, by way of a fork"):
                    await world.save(Path(folder, "save.json"))
        async with stall("a snapshot, as it closes"):
            await worlds.close(name)
        async with stall("opening it again"), worlds.use(name):
            pass


CASES = {case.__name__: case for case in (commits, feed, recovery, week, crowds, stalls)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store")
    given = parse_cases(parser, CASES)
    for case in given.cases:
        with tempfile.TemporaryDirectory() as temporary:
            trio.run(CASES[case], given.store or f"{temporary}/rooms.db")
