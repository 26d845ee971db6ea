"""Times the models in exact time against SimPy and a hand-written simulator, and as they grow.

It exits with 1 if a ratio is over its limit.
"""

import argparse
import functools
import heapq
import itertools
import random
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import simpy
from measure import Contender, Sample, parse_cases, race

from fsm_actors import COMPILED, Chart
from fsm_actors.simulation import Scenario, Simulation

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import emergency
import seir

# A queue with five servers, at four fifths of its capacity.


def our_queue(hours: int, arrivals: float = 4) -> Sample:
    scenario = Scenario(emergency.setup, world_options=emergency.world_options)
    params = {"critical": 0, "urgent": 0, "arrivals": arrivals}
    with Simulation(scenario, params, seed=1, every=0) as simulation:
        with (sample := Sample(1)).timed():
            simulation.step(hours // 24)
        sample.work = simulation.world.count("discharged") / hours
    return sample


def simpy_queue(hours: int) -> Sample:
    sample, rng, env = Sample(1), random.Random(1), simpy.Environment()
    doctors, waits = simpy.Resource(env, 5), []

    def patient() -> Generator[Any, None, None]:
        arrived = env.now
        with doctors.request() as request:
            yield request
            waits.append(env.now - arrived)
            yield env.timeout(rng.expovariate(1))

    def door() -> Generator[Any, None, None]:
        while True:
            yield env.timeout(rng.expovariate(4))
            env.process(patient())

    env.process(door())
    with sample.timed():
        env.run(hours)
    sample.work = len(waits) / hours
    return sample


# The epidemic. Neither side's time includes making the people and their links.


def our_epidemic(people: int, workplace: int = 10) -> Sample:
    scenario = Scenario(seir.setup, world_options=seir.world_options)
    params = {"people": people, "infected": people // 200, "workplace": workplace}
    with Simulation(scenario, params | {"work": 0.27 / (workplace - 1)}, seed=1, every=0) as run:
        with (sample := Sample(1)).timed():
            while not seir.should_stop(run.world):
                run.step()
        sample.work = run.world.count("recovered") / people
    return sample


def heapq_epidemic(people: int) -> Sample:
    """Each case draws its whole course as it turns infectious, with one event for each contact."""
    sample, rng, order = Sample(1), random.Random(1), list(range(people))
    homes, works = ([list[int]() for _ in order] for _ in range(2))
    for links, size in (homes, 4), (works, 10):
        rng.shuffle(order)
        for first in range(0, people, size):
            for one, other in itertools.permutations(order[first : first + size], 2):
                links[one].append(other)
    states, wait = ["susceptible"] * people, rng.expovariate
    events = [(0.0, "onset", who) for who in sorted(rng.sample(order, people // 200))]
    with sample.timed():
        for _, _, who in events:
            states[who] = "exposed"
        while events:
            now, kind, who = heapq.heappop(events)
            if kind == "contact":
                if states[who] == "susceptible":
                    states[who] = "exposed"
                    heapq.heappush(events, (now + wait(1 / 3), "onset", who))
            elif kind == "onset":
                states[who], recovery = "infectious", now + wait(1 / 5)
                heapq.heappush(events, (recovery, "recovered", who))
                if (detection := now + wait(0.05)) < recovery:
                    heapq.heappush(events, (detection, "quarantined", who))
                out = min(detection, recovery)
                for others, rate, until in (homes[who], 0.1, recovery), (works[who], 0.03, out):
                    for other in others:
                        if states[other] == "susceptible" and (at := now + wait(rate)) < until:
                            heapq.heappush(events, (at, "contact", other))
                while (now := now + wait(0.1)) < out:
                    heapq.heappush(events, (now, "contact", rng.randrange(people)))
            else:
                states[who] = kind
    sample.work = states.count("recovered") / people
    return sample


def rewiring(links: int) -> Sample:
    """A hub that links to so many, reads them once, and cuts them all."""
    hub = Chart[None]("hub")
    hub.add_state("on")
    hub.add_transition("on", on="count", do=lambda me, _: me.reply(len(me.linked())))
    with Simulation(lambda world: None, seed=1, every=0) as simulation:
        world = simulation.world
        centre, *others = [world.spawn(hub) for _ in range(links + 1)]
        simulation.step()
        with (sample := Sample(1)).timed():
            for other in others:
                world.link(centre, other)
            simulation.step()
            sample.work = simulation.ask(centre, "count") / links
            for other in others:
                world.unlink(centre, other)
            simulation.step()
    return sample


# For each case: what it is, the two contenders, and the most that their ratio may be.
part = functools.partial
CASES: dict[str, tuple[str, Contender, Contender, float]] = {
    "queue": ("M/M/5, over SimPy", part(our_queue, 12_000), part(simpy_queue, 12_000), 2.5),
    "seir": (
        "SEIR of 50,000, over `heapq`",
        part(our_epidemic, 50_000),
        part(heapq_epidemic, 50_000),
        6,
    ),
    "people": (
        "50,000 people, over 5,000",
        part(our_epidemic, 50_000),
        part(our_epidemic, 5_000),
        13,
    ),
    "workplaces": (
        "5,000 people with 120 links each, over 12",
        part(our_epidemic, 5_000, 118),
        part(our_epidemic, 5_000),
        13,
    ),
    "hub": (
        "100,000 links on one actor, over 10,000",
        part(rewiring, 10**5),
        part(rewiring, 10**4),
        13,
    ),
    "backlog": (
        "A queue that grows to 72,000, over 7,200",
        part(our_queue, 4800, 20),
        part(our_queue, 480, 20),
        13,
    ),
}


def main() -> None:
    chosen = parse_cases(argparse.ArgumentParser(description=__doc__), CASES).cases
    print(f"SimPy {simpy.__version__}, compiled: {COMPILED}\n")
    print("| Case | Measured | Ratio | At most |\n|---|---|---|---|")
    is_missed = False
    for what, one, other, most in map(CASES.__getitem__, chosen):
        ours, theirs = race({"one": one, "other": other}, rounds=3, tolerance=0.15).values()
        print(f"| {what} | {ours:.3g} s against {theirs:.3g} s | {ours / theirs:.2f} | {most} |")
        is_missed |= ours / theirs > most
    sys.exit(is_missed)


if __name__ == "__main__":
    main()
