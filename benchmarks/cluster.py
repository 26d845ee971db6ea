"""Flocking birds on Dask workers against one process, and what shards exchange in a tick."""

import time
from pathlib import Path
from statistics import median

import attrs
import click
import trio

from fsm_actors.cluster.connection import start_cluster
from fsm_actors.simulation.runs import Run
from fsm_actors.simulation.scenarios import load_scenario
from fsm_actors.world.world import driver_of

FLOCKING = Path(__file__).parent.parent / "examples" / "flocking.py"
AREA_PER_BIRD = 50  # as in the example
WARM_UP = 3  # ticks, in which the shards learn how far the birds see


def fly(birds, ticks, **where):
    """The digest, the seconds for the whole run, and the costs of a tick after the warm-up."""
    marks = []

    def mark(world):
        traffic = driver_of(world).coordinator.traffic["bytes"] if where else 0
        marks.append((time.perf_counter(), time.process_time(), traffic))

    job = Run(
        scenario=attrs.evolve(load_scenario(FLOCKING), should_stop=mark),
        params={"birds": birds, "size": (birds * AREA_PER_BIRD) ** 0.5},
        seed=1,
        ticks=WARM_UP + ticks + 1,
        measured=False,
        **where,
    )
    began = time.perf_counter()
    digest = trio.run(job.carry_out).digest
    costs = [(last - first) / ticks for first, last in zip(marks[WARM_UP], marks[-1], strict=True)]
    return digest, time.perf_counter() - began, costs


@click.command()
@click.option("--birds", default=20_000, help="The most, in the race.")
@click.option("--ticks", default=20)
@click.option("--rounds", default=3)
def main(birds, ticks, rounds):
    print("birds  ms a tick alone  on two workers  times faster, in each round  s to start them")
    for size in (birds // 80, birds // 20, birds // 4, birds):
        pairs = [(fly(size, ticks), fly(size, ticks, workers=2)) for _ in range(rounds)]
        if len({digest for pair in pairs for digest, _, _ in pair}) != 1:
            raise SystemExit("The digests differ.")
        alone, shared = (median(run[2][0] for run in runs) for runs in zip(*pairs, strict=True))
        each = ", ".join(f"{one[2][0] / two[2][0]:.2f}" for one, two in pairs)
        start = median(two[1] - one[1] - ticks * (two[2][0] - one[2][0]) for one, two in pairs)
        print(f"{size:7} {alone * 1e3:10.1f} {shared * 1e3:14.1f}     {each} {start:10.1f}")

    print("birds  shards  KB a tick  coordinator's ms a tick  ms a tick")
    with start_cluster(2) as cluster:
        for size, shards in [(2, 2), *((birds, n) for n in (2, 4, 16, 100)), (10 * birds, 100)]:
            length = 200 if size == 2 else 10
            _, _, (wall, own, traffic) = fly(size, length, scheduler=cluster.client, workers=shards)
            print(f"{size:7} {shards:4} {traffic / 1e3:10.1f} {own * 1e3:14.1f} {wall * 1e3:14.1f}")


if __name__ == "__main__":
    main()
