"""Runs the arena and sums it up."""

import time
from collections import Counter
from collections.abc import Callable

import attrs
import trio

from fsm_actors import Changed, Record, World, open_world

from .arena import STATES, TEAMS, setup

TICK_RATE = 60
LONGEST_BATTLE = 10 * 60 * TICK_RATE
_TICKS_PER_LOOK = 3


@attrs.frozen(kw_only=True)
class Summary:
    seed: int
    ticks: int
    digest: str
    actors: int
    survivors: dict[str, int]
    seconds_in_state: dict[str, float]  # game time, summed over the fighters
    ticks_per_second: float
    interrupted: bool


class _StateTimer:
    """Adds up visits without keeping any: each start is subtracted, each end added."""

    def __init__(self) -> None:
        self._ticks: Counter[object] = Counter()
        self._inside: Counter[object] = Counter()

    def observe(self, record: Record) -> None:
        if isinstance(record, Changed):
            self._ticks[record.source] += record.tick
            self._inside[record.source] -= 1
            self._ticks[record.target] -= record.tick
            self._inside[record.target] += 1

    def seconds(self, tick: int) -> dict[str, float]:
        return {
            state: round((self._ticks[state] + self._inside[state] * tick) / TICK_RATE, 3)
            for state in STATES
        }


def survivors(world: World) -> dict[str, int]:
    return {team: len(world.actors(team)) for team in TEAMS}


async def run_battle(
    *,
    seed: int | None,
    ticks: int | None,
    actors: int,
    actors_per_task: int,
    realtime: bool,
    show: Callable[[World], None],
    interrupt: trio.CancelScope,
) -> Summary:
    """Run for `ticks`, or else until a team is beaten, or until `interrupt` is cancelled."""
    timer = _StateTimer()
    last_tick = LONGEST_BATTLE if ticks is None else ticks
    async with open_world(
        tick_rate=TICK_RATE,
        seed=seed,
        paused=True,
        actors_per_task=actors_per_task,
        observer=timer.observe,
    ) as world:
        setup(world, actors)
        await world.settle()
        began = time.perf_counter()
        if realtime:
            world.resume()
        advance = world.wait_ticks if realtime else world.step
        with interrupt:
            while world.tick < last_tick:
                if ticks is None and world.tick % TICK_RATE == 0 and 0 in survivors(world).values():
                    break
                await advance(min(_TICKS_PER_LOOK, last_tick - world.tick))
                show(world)
        world.pause()
        await world.settle()
        elapsed = time.perf_counter() - began
        return Summary(
            seed=world.seed,
            ticks=world.tick,
            digest=world.digest(),
            actors=actors,
            survivors=survivors(world),
            seconds_in_state=timer.seconds(world.tick),
            ticks_per_second=round(world.tick / elapsed, 1),
            interrupted=interrupt.cancelled_caught,
        )
