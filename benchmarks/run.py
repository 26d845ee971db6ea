"""Runs this library and its peers on the same work, and prints the ratios beside their targets."""

import argparse
import gc
import math
import multiprocessing
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import ours
import peers
from measure import Contender, Sample, duration, parse_cases, race

from fsm_actors import COMPILED

Line = tuple[str, str, float | None, str]  # what, the figures, a ratio, and its target

ROUNDS = 5


def versus(what: str, times: dict[str, float], we: str, they: str, limit: float | None) -> Line:
    figures = f"{duration(times[we])} against {duration(times[they])}"
    return f"{what}, over {they}", figures, times[we] / times[they], f"{limit:.3g}" if limit else ""


def tasks() -> Iterator[Line]:
    contenders = {
        "ours": partial(ours.busy, 1000, 100, 1),
        "bare Trio": partial(peers.bare_trio, 1000, 100),
    }
    yield versus(
        "busy, 1,000, a task each", race(contenders, ROUNDS, 1e-6), "ours", "bare Trio", 1.3
    )


def busy() -> Iterator[Line]:
    contenders = {
        "ours": partial(ours.busy, 10_000, 100),
        "transitions": partial(peers.with_transitions, 10_000, 10),
        # With fewer actors, or they would take minutes and 10,000 threads.
        "python-statemachine": partial(peers.with_python_statemachine, 500, 10),
        "Pykka": partial(peers.with_pykka, 500, 10),
    }
    times = race(contenders, ROUNDS, 1e-6)
    for peer in list(contenders)[1:]:
        yield versus("busy, 10,000", times, "ours", peer, 1 / 8 if peer == "transitions" else None)


def patrol() -> Iterator[Line]:
    size = (10_000, 780)  # two whole rounds of idling and walking
    times = race(
        {"ours": partial(ours.patrol, *size), "Mesa": partial(peers.mesa_patrol, *size)},
        ROUNDS,
        0.02,
    )
    yield versus("patrol, 10,000", times, "ours", "Mesa", 1)


def waiting() -> Iterator[Line]:
    size = (100_000, 525)  # by when timers have fired at their long-run rate, on average
    contenders = {
        "batched": partial(ours.waiting, *size),
        "a task each": partial(ours.waiting, *size, 1),
        "Mesa": partial(peers.mesa_waiting, *size),
    }
    times = race(contenders, 1, 0.02)
    yield versus("waiting, 100,000", times, "batched", "Mesa", 1 / 5)
    yield versus("waiting, 100,000, a task each", times, "a task each", "Mesa", 1)


def mail() -> Iterator[Line]:
    size = (10_000, 30)
    contenders = {"ours": partial(ours.mail, *size), "SimPy": partial(peers.simpy_timeouts, *size)}
    contenders["fresh"] = partial(ours.mail, *size, fresh=True)
    times = race(contenders, ROUNDS, 1e-6)
    yield versus("mail, 10,000", times, "ours", "SimPy", 1)
    yield versus("mail, making each `Damage` anew", times, "fresh", "SimPy", 0.6)


def flocking() -> Iterator[Line]:
    size = (400, 100, 10, 20)
    contenders = {"ours": partial(ours.flock, *size), "Mesa": partial(peers.mesa_flock, *size)}
    # Each side draws its own chance, so the outcomes of one seed agree only roughly.
    yield versus("flocking, 400", race(contenders, ROUNDS, 0.25), "ours", "Mesa", 0.17)


def spawning() -> Iterator[Line]:
    contenders = {"ours": partial(ours.forest, 500), "Mesa": partial(peers.mesa_forest, 500)}
    fresh = {name: partial(_in_a_new_process, each) for name, each in contenders.items()}
    yield versus("spawning 250,000 trees, once", race(fresh, 3, 0), "ours", "Mesa", 1.5)
    yield versus("the same, again in one process", race(contenders, 3, 0), "ours", "Mesa", None)


def _in_a_new_process(contender: Contender) -> Sample:
    """Once, as a model is set up."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), gc.freeze) as pool:
        return pool.submit(contender).result()


def scaling() -> Iterator[Line]:
    def flock(birds: int) -> Sample:
        return ours.flock(birds, 100 * math.sqrt(birds / 400), 7, 5)

    def whole(contender: Callable[[], Sample]) -> Callable[[], Sample]:
        return lambda: Sample(1, (sample := contender()).seconds, sample.work)

    def tenfold(contender: Callable[..., Sample], size: int, *rest: int) -> tuple[Contender, ...]:
        return partial(contender, size, *rest), partial(contender, 10 * size, *rest)

    pairs = {
        "busy, 1,000 ticks": tenfold(partial(ours.busy, 2000), 100),
        "patrol, 10,000 actors": tenfold(ours.patrol, 1000, 400),
        "patrol, 100,000 actors": tenfold(ours.patrol, 10_000, 200),
        "Mesa's patrol, 10,000 actors": tenfold(peers.mesa_patrol, 1000, 400),
        "flocking, 4,000 birds": tenfold(flock, 400),
    }
    for what, (small, large) in pairs.items():
        times = race({"large": whole(large), "a tenth": whole(small)}, 3, 0.15)
        yield versus(what, times, "large", "a tenth", None if "Mesa" in what else 12)


def saving() -> Iterator[Line]:
    small, large = (
        [
            min(figures)
            for figures in zip(*(ours.save_and_restore(n) for _ in range(2)), strict=True)
        ]
        for n in (10_000, 100_000)
    )
    for index, what in enumerate(("time to save", "time to restore", "size of a save")):
        show = duration if index < 2 else "{:.0f} bytes".format
        figures = f"{show(large[index] / 100_000)} an actor"
        yield (
            f"{what}, 100,000 over 10,000",
            figures,
            large[index] / small[index],
            "" if index == 1 else "12",
        )


def forking() -> Iterator[Line]:
    contenders = {how: partial(ours.fork_demo, 2000, how) for how in ("fork", "deepcopy")}
    times = race(contenders, ROUNDS, 1e-9)
    yield versus("a fork of the demo, 2,000, against its data alone", times, "fork", "deepcopy", 1)


def memory() -> Iterator[Line]:
    for what, per_task, limit in (("a task each", 1, "8"), ("batched", ours.BATCH, "1")):
        yield f"KB for an idle actor, {what}", "", ours.idle_bytes(10_000, per_task) / 1000, limit


def realtime() -> Iterator[Line]:
    held, figures = 0, "none"
    for actors in range(4000, 50_000, 1000):
        rate, slow_tick = ours.demo_in_real_time(actors, seconds=5)
        if rate < 59.5:
            break
        held, figures = actors, f"99th-percentile tick {duration(slow_tick)}"
    yield f"the demo holds 60 ticks a second with {held:,}", figures, None, ""
    rate, slow_tick = ours.demo_in_real_time(8000, seconds=5)
    figures = f"{rate:.1f} ticks a second, 99th-percentile tick {duration(slow_tick)}"
    yield "the demo with 8,000, over real time", figures, ours.RATE / rate, "1.01"


CASES: dict[str, Callable[[], Iterator[Line]]] = {
    "tasks": tasks,
    "busy": busy,
    "patrol": patrol,
    "waiting": waiting,
    "mail": mail,
    "flocking": flocking,
    "spawning": spawning,
    "scaling": scaling,
    "saving": saving,
    "fork": forking,
    "memory": memory,
    "realtime": realtime,
}


def main() -> None:
    chosen = parse_cases(argparse.ArgumentParser(description=__doc__), CASES).cases
    gc.freeze()  # or each collection would also walk all that the peers import
    print(f"{platform.python_implementation()} {platform.python_version()}, {platform.machine()}")
    print("The kernel is", "compiled.\n" if COMPILED else "not compiled.\n")
    print("| Case | Measured | Result | At most |\n|---|---|---|---|")
    for name in chosen:
        for what, figures, ratio, limit in CASES[name]():
            missed = " (missed)" if ratio and limit and ratio > float(limit) else ""
            result = "" if ratio is None else f"{ratio:.3g}"
            print(f"| {what} | {figures} | {result} | {limit}{missed} |", flush=True)


if __name__ == "__main__":
    main()
