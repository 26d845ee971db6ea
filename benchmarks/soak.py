"""A million spawns and deaths at a steady population. Fails unless memory stays flat."""

import argparse
import gc
import sys
import time

import attrs
import trio

from fsm_actors import ANY, Chart, Context, Damage, Down, State, open_world

POPULATION = 1000
ALLOWED_GROWTH = 1.05


@attrs.define
class Mayfly:
    x: float
    y: float


@attrs.define
class Tally:
    births: int = 0


tally = Tally()


class Live(State[Mayfly]):
    """Touches all that the world keeps for an actor: space, mail, watches, tasks and timers."""

    def enter(self, me: Context[Mayfly]) -> None:
        me.schedule("never", 1e6)
        if neighbour := me.nearest(3):
            me.watch(neighbour.id)
            me.send(neighbour.id, Damage())
        if me.random.random() < 0.1:
            me.start_task(trio.sleep_forever)


def beget(me: Context[Mayfly]) -> None:
    step = me.random.uniform
    me.spawn(mayfly, Mayfly(me.data.x + step(-1, 1), me.data.y + step(-1, 1)))
    tally.births += 1


mayfly = Chart("mayfly", Mayfly, public=("x", "y"))
mayfly.add_state("live", Live)
mayfly.add_state("dead", final=True)
mayfly.add_transition("live", after=(0.02, 0.2), do=beget, to="dead")
mayfly.add_transition(ANY, on=(Damage, Down))


async def soak(births: int, actors_per_task: int) -> float:
    """Prints a line for each tenth. Returns the memory at the end over that after the first."""
    blocks = []
    began = time.perf_counter()
    async with open_world(
        seed=1, paused=True, actors_per_task=actors_per_task, wrap=(100, 100)
    ) as world:
        for number in range(POPULATION):
            world.spawn(mayfly, Mayfly(number % 32 * 3, number // 32 * 3))
        for tenth in range(1, 11):
            while tally.births < births * tenth / 10:
                await world.step(10)
            gc.collect()
            blocks.append(sys.getallocatedblocks())
            print(
                f"{tally.births:>9,} births  {world.statistics().actors:,} alive  "
                f"{blocks[-1]:>8,} blocks  {time.perf_counter() - began:5.1f} s",
                flush=True,
            )
    return blocks[-1] / blocks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--births", type=int, default=1_000_000)
    parser.add_argument("--actors-per-task", type=int, default=1)
    options = parser.parse_args()
    growth = trio.run(soak, options.births, options.actors_per_task)
    print(f"Allocated blocks at the end: {growth:.3f} times those after the first tenth")
    sys.exit(growth > ALLOWED_GROWTH)


if __name__ == "__main__":
    main()
