"""Random worlds lose nothing, leave nothing behind, and do not depend on the schedule."""

import contextlib
import logging
import random
from collections import Counter

import pytest
import trio
import trio.testing
from random_charts import naming
from random_worlds import Audit, Sabotage

from fsm_actors import ActorStopped, Lagged, NoReply, WorldClosed, open_world


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL, "fsm_actors")


async def scripted_run(seed, actors_per_task):
    """The same input at the same ticks."""
    audit, rng = Audit(), random.Random(seed)
    options = {"seed": seed, "actors_per_task": actors_per_task, "observer": audit}
    digests = []
    async with open_world(paused=True, wrap=(12, 12), on_error="stop", **options) as world:
        for _ in range(12):
            for _ in range(rng.randint(0, 3)):
                audit.spawn(world, rng)
            for ref in world.actors():
                if rng.random() < 0.5:
                    ref.send_nowait(job := audit.job("outside"))
                    audit.accepted.add(job)
                if rng.random() < 0.03:
                    ref.stop()
            for _ in range(3):
                # The results of tasks are outside input too, so they must land on the same tick.
                await trio.testing.wait_all_tasks_blocked()
                await world.step()
            await trio.testing.wait_all_tasks_blocked()
            digests.append(world.digest())
    audit.check()
    return digests, audit


async def test_one_digest_across_schedules_and_batch_sizes(seeds):
    for seed in seeds(10):
        with naming(seed):
            runs = [await scripted_run(seed, per_task) for per_task in (1, 1, 3, 1000)]
            assert all(digests == runs[0][0] for digests, _ in runs)
            assert all(audit.tally == runs[0][1].tally for _, audit in runs)
            # Or the test would prove nothing: the same turns, each time in another order.
            assert len({tuple(audit.turns) for _, audit in runs}) == len(runs)
            assert len({tuple(sorted(audit.turns)) for _, audit in runs}) == 1


class Canceller(trio.abc.Instrument):
    """Cancels a scope just before the nth step of any task."""

    def __init__(self, step):
        self.remaining = step
        self.scope = trio.CancelScope()

    def before_task_step(self, task):
        self.remaining -= 1
        if self.remaining == 0:
            self.scope.cancel()


class Storm:
    """Clients that flood, ask, wait and read slowly, from outside the world's block."""

    def __init__(self, seed, cancel_at=-1, cancel="world"):
        self.rng, self.audit = random.Random(seed), Audit()
        self.seed, self.cancel = seed, cancel
        self.canceller = Canceller(cancel_at)
        self.unanswered = set()
        self.outcomes = Counter()

    def run(self, seconds):
        clock = trio.testing.MockClock(autojump_threshold=0)
        trio.run(self.main, seconds, clock=clock, instruments=[self.canceller])
        self.audit.check(self.unanswered)

    def scope(self, kind):
        return self.canceller.scope if kind == self.cancel else contextlib.nullcontext()

    async def main(self, seconds):
        rng = self.rng
        # On the jumping clock, a waiter that hangs runs into this at once.
        with trio.fail_after(1000):
            async with trio.open_nursery() as outside:
                with self.scope("world"):
                    await self.host(outside, seconds, rng)
        assert not trio.lowlevel.current_task().child_nurseries

    async def host(self, outside, seconds, rng):
        options = {
            "seed": self.seed,
            "paused": rng.random() < 0.3,
            "mailbox": rng.choice([1, 4]),
            "actors_per_task": rng.choice([1, 3, 100]),
            "on_error": rng.choice(["stop", "stop", "raise"]),
        }
        try:
            async with open_world(wrap=(12, 12), observer=self.audit, **options) as world:
                for _ in range(5):
                    self.audit.spawn(world, rng)
                outside.start_soon(self.clients, world)
                await (world.step(round(seconds * 60)) if world.paused else trio.sleep(seconds))
        except* Sabotage:
            assert options["on_error"] == "raise"

    async def clients(self, world):
        with self.scope("clients"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.read_slowly, world)
                for name in ("a", "b", "c"):
                    nursery.start_soon(self.client, world, name)

    async def read_slowly(self, world):
        with contextlib.suppress(WorldClosed):
            async for record in world.subscribe(buffer=2):
                self.outcomes["lagged"] += isinstance(record, Lagged)
                await trio.sleep(0.05)

    async def client(self, world, name):
        rng = self.rng
        with contextlib.suppress(WorldClosed):
            while True:
                ref = rng.choice([*world.actors(), None]) or self.audit.spawn(world, rng)
                action = rng.choice([self.flood, self.flood, self.ask, self.ask, self.wait])
                with trio.move_on_after(rng.choice([0.01, 2000, 2000])):
                    try:
                        await action(world, ref, name)
                    except ActorStopped:
                        self.outcomes["stopped"] += 1
                await trio.sleep(0 if world.paused and rng.random() < 0.9 else 0.02)

    async def flood(self, world, ref, name):
        for _ in range(6):
            await ref.send(job := self.audit.job(name))
            self.audit.accepted.add(job)

    async def ask(self, world, ref, name):
        # An ask that is cancelled, or that meets a stop, may or may not have been accepted.
        self.unanswered.add(job := self.audit.job(name))
        try:
            assert await ref.ask(job) == job.ticket
            self.outcomes["answered"] += 1
        except (NoReply, Sabotage) as error:
            self.outcomes[type(error).__name__] += 1
        self.audit.accepted.add(job)

    async def wait(self, world, ref, name):
        wait = self.rng.choice(
            [lambda: ref.wait_for("nap"), lambda: world.wait_ticks(2), world.settle]
        )
        await wait()
        assert len(world.digest()) == 32  # which raises in the middle of a tick


def test_storms_lose_nothing_and_leave_no_waiter_or_task(seeds):
    outcomes = Counter()
    for seed in seeds(60):
        with naming(seed):
            storm = Storm(seed)
            storm.run(0.6)
        outcomes += storm.outcomes + storm.audit.tally
    wanted = {"answered", "NoReply", "Sabotage", "stopped", "lagged", "DeadLetter", "Unhandled"}
    assert min(outcomes[kind] for kind in wanted) > 5, outcomes


@pytest.mark.parametrize("cancel", ["world", "clients"])
@pytest.mark.slow
def test_cancellation_at_every_checkpoint(seeds, cancel):
    for seed in seeds(2):
        step, reached = 0, True
        while reached:
            step += 1
            with naming(f"{seed}, cancelled at step {step}"):
                storm = Storm(seed, step, cancel)
                storm.run(0.06)
            reached = storm.canceller.remaining <= 0
        assert step > 20
