"""Runs each case at two sizes, one ten times the other, and prints how much more that costs."""

import argparse
import enum
import gc
import math
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import attrs
import trio
from measure import Sample, parse_cases

from fsm_actors import ANY, Chart, Context, Finished, State, StateMachine, open_world
from fsm_actors.simulation import run

ROUNDS = 3
RATE = 60


class Case(NamedTuple):
    what: str
    cost: Callable[[int], float]  # at a size: seconds, or bytes
    size: int  # the smaller one
    limit: float = 15


def seconds(work: Callable[[], object]) -> float:
    with (sample := Sample(1)).timed():
        work()
    return sample.seconds


def started(chart: Chart[Any]) -> StateMachine[Any]:
    machine = StateMachine(chart, seed=1)
    machine.start()
    return machine


def send_all(chart: Chart[Any], events: list[Any]) -> StateMachine[Any]:
    machine = started(chart)
    for event in events:
        machine.send(event)
    return machine


def one_state(name: str, on_enter: Callable[[Context[Any]], object] = id) -> Chart[Any]:
    class Only(State[Any]):
        def enter(self, me: Context[Any]) -> None:
            on_enter(me)

    chart: Chart[Any] = Chart(name)
    chart.add_state("only", Only)
    chart.add_transition("only", on="*")
    return chart


# Large charts. Declaring and compiling them counts too.


def ring(states: int, **trigger: Any) -> Chart[Any]:
    chart: Chart[Any] = Chart("ring")
    for n in range(states):
        chart.add_state(f"s{n}")
        chart.add_transition(f"s{n}", to=f"s{(n + 1) % states}", **trigger)
    return chart


def lap(states: int) -> float:
    return seconds(lambda: send_all(ring(states, on="next"), ["next"] * states))


def later_laps(states: int) -> float:
    machine = send_all(ring(states, on="next"), ["next"] * states)
    return seconds(lambda: [machine.send("next") for _ in range(3 * states)])


def lap_bytes(states: int) -> float:
    tracemalloc.start()
    send_all(ring(states, on="next"), ["next"] * states)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def jumps(states: int) -> float:
    def work() -> None:
        chart: Chart[Any] = Chart("jumps")
        for n in range(states):
            chart.add_state(f"s{n}")
            chart.add_transition(ANY, on=f"go.{n}", to=f"s{n}")
        send_all(chart, [f"go.{n}" for n in range(states)])

    return seconds(work)


def rows(count: int) -> float:
    events = list(enum.Enum("Event", [f"e{n}" for n in range(count)]))  # type: ignore[misc]

    def work() -> None:
        chart: Chart[Any] = Chart("rows")
        chart.add_state("only")
        for event in events:
            chart.add_transition("only", on=event)
        send_all(chart, events)

    return seconds(work)


def nesting(depth: int) -> float:
    def work() -> None:
        chart: Chart[Any] = Chart("nesting")
        for side, other in ("ab", "ba"):
            for n in range(depth):
                chart.add_state(f"{side}{n}", parent=f"{side}{n - 1}" if n else None)
            chart.add_transition(f"{side}{depth - 1}", on="cross", to=f"{other}0")
        send_all(chart, ["cross"] * 100)

    return seconds(work)


def includes(count: int) -> float:
    def work() -> None:
        chart: Chart[Any] = Chart("includes")
        part = ring(3, on="next")
        for n in range(count):
            chart.include(part, f"part{n}")
            chart.add_transition(f"part{n}", on="skip", to=f"part{(n + 1) % count}")
        send_all(chart, ["next", "skip"] * count)

    return seconds(work)


# Regions.


def switches(count: int, **trigger: Any) -> Chart[Any]:
    chart: Chart[Any] = Chart("switches")
    chart.add_state("all", parallel=True)
    for n in range(count):
        chart.add_state(f"switch{n}", parent="all")
        for state, other in (("off", "on"), ("on", "off")):
            chart.add_state(f"{state}{n}", parent=f"switch{n}")
            chart.add_transition(f"{state}{n}", to=f"{other}{n}", **trigger)
    return chart


def regions_together(count: int) -> float:
    machine = started(switches(count, on="flip"))
    return seconds(lambda: [machine.send("flip") for _ in range(2)])


def regions_apart(count: int) -> float:
    async def main() -> float:
        chart, sample = switches(count, after=(0.5, 2)), Sample(1)
        async with open_world(seed=1, paused=True, actors_per_task=1000) as world:
            for _ in range(100):
                world.spawn(chart)
            await world.step(2 * RATE)
            with sample.timed():
                await world.step(4 * RATE)
        return sample.seconds

    return trio.run(main)


def regions_finishing(count: int) -> float:
    chart: Chart[Any] = Chart("jobs")
    chart.add_state("all", parallel=True)
    for n in range(count):
        chart.add_state(f"job{n}", parent="all")
        chart.add_state(f"busy{n}", parent=f"job{n}")
        chart.add_state(f"done{n}", parent=f"job{n}", final=True)
        chart.add_transition(f"busy{n}", on="end", to=f"done{n}")
        chart.add_transition(f"job{n}", on=Finished)
    return seconds(lambda: send_all(chart, ["end"]))


# Events that wait.


def scheduled(count: int, keys: bool) -> float:
    def plan(me: Context[Any]) -> None:
        for n in [*range(count)] * (2 if keys else 1):  # Each key is used again.
            me.schedule("ring", (n * 7919 % count + 1) / RATE, n if keys else None)

    def work() -> None:
        machine = started(one_state("alarms", plan))
        for _ in range(count):
            machine.update(1 / RATE)

    return seconds(work)


def postponed(count: int) -> float:
    chart: Chart[Any] = Chart("desk", max_postponed=count)
    chart.add_state("closed", postpone="job")
    chart.add_state("open")
    chart.add_transition("closed", on="open", to="open")
    chart.add_transition("open", on="job", to="closed")
    return seconds(lambda: send_all(chart, ["job"] * count + ["open"] * count))


# Large worlds.


@attrs.define
class Spot:
    x: float
    y: float


def a_few_tagged(actors: int) -> float:
    async def main() -> float:
        chart, sample = one_state("extra"), Sample(1)
        async with open_world(seed=1, paused=True, actors_per_task=1000) as world:
            for n in range(actors):
                world.spawn(chart, tags=["player" if n < 4 else "monster"])
            await world.broadcast("hello", "player")
            await world.settle()
            with sample.timed():
                for _ in range(100):
                    await world.broadcast("news", "player")
                    assert len(world.actors("player")) == world.count("only", "player") == 4
        return sample.seconds

    return trio.run(main)


def searching(
    place: Callable[[int], tuple[float, float]], search: Callable[[Context[Spot]], object]
) -> Callable[[int], float]:
    class Search(State[Spot]):
        def update(self, me: Context[Spot], dt: float) -> None:
            me.data.y += dt
            search(me)

    chart = Chart("searcher", Spot, public=("x", "y"))
    chart.add_state("search", Search)

    async def main(actors: int) -> float:
        async with open_world(seed=1, paused=True, actors_per_task=1000) as world:
            for n in range(actors):
                world.spawn(chart, Spot(*place(n)))
            await world.step()
            with (sample := Sample(1)).timed():
                await world.step(3)
        return sample.seconds

    return partial(trio.run, main)


async def placing(actors: int) -> float:
    chart = Chart("placed", Spot, public=("x", "y"))
    chart.add_state("only")
    async with open_world(seed=1, paused=True, actors_per_task=1000) as world:
        with (sample := Sample(1)).timed():
            for n in range(actors):
                assert not world.nearby(1, at=(5 * n, 0))
                world.spawn(chart, Spot(5 * n, 0))
                await world.settle()
    return sample.seconds


def metrics_file(cells: int) -> float:
    """Each tick brings a new kind of transition, so the table's area is what grows tenfold."""
    side = round(cells**0.5)
    chart = ring(side, after=1 / RATE)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/metrics.csv"
        return seconds(lambda: run(lambda world: world.spawn(chart), ticks=side, metrics=path))


CASES = {
    "lap": Case("a first lap of a ring of states", lap, 1000),
    "laps": Case("later laps", later_laps, 1000),
    "lap-memory": Case("memory for a lap", lap_bytes, 1000),
    "jumps": Case("states, each with an `ANY` row that leads to it", jumps, 300),
    "rows": Case("rows on one state, each with its own event", rows, 300),
    "nesting": Case("levels of nesting", nesting, 10),
    "includes": Case("includes", includes, 100),
    "regions": Case("regions that move together", regions_together, 100),
    "regions-apart": Case("regions that move apart, in 100 actors", regions_apart, 3),
    "regions-finishing": Case("regions that finish together", regions_finishing, 50),
    "scheduled": Case("scheduled events", lambda n: scheduled(n, keys=False), 1000),
    "keys": Case("scheduled events with keys", lambda n: scheduled(n, keys=True), 1000),
    "postponed": Case("postponed events, taken one by one", postponed, 1000),
    "tagged": Case("actors, of which four are found by tag", a_few_tagged, 1000, limit=2),
    "wide": Case(
        "actors that look for the nearest at any distance",
        searching(lambda n: (n % 50 * 10, n // 50 * 10), lambda me: me.nearest(math.inf)),
        500,
    ),
    "crowd": Case(
        "actors that look for the nearest, all at one point",
        searching(lambda _: (0, 0), lambda me: me.nearest(1)),
        500,
    ),
    "line": Case(
        "actors that look around, in a vertical line",
        searching(lambda n: (0, n), lambda me: me.nearby(2)),
        2000,
    ),
    "placing": Case("actors placed with `world.nearby`", partial(trio.run, placing), 200),
    "metrics": Case("cells of metrics, with a new column in each row", metrics_file, 25_000),
}


def main() -> None:
    chosen = parse_cases(argparse.ArgumentParser(description=__doc__), CASES).cases
    gc.freeze()  # or each collection would also walk all that is imported
    print("| Case | Sizes | Seconds or bytes | Ratio | At most |\n|---|---|---|---|---|")
    for what, cost, size, limit in map(CASES.__getitem__, chosen):
        rounds = [(cost(size), cost(10 * size)) for _ in range(ROUNDS)]
        small, large = map(min, zip(*rounds, strict=True))
        missed = " (missed)" if large > limit * small else ""
        print(
            f"| {what} | {size:,} and {10 * size:,} | {small:.3g} and {large:.3g} "
            f"| {large / small:.1f} | {limit}{missed} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
