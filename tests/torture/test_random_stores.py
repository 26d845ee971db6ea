"""Cut off from its store at a random moment, a random world comes back as it was at that commit."""

import contextlib
import logging
import random
import sqlite3
from collections import Counter

import pytest
import random_maps
import trio
from random_charts import EVENTS, naming
from random_worlds import POLICIES, Audit, Critter, Job, Result, Sabotage
from test_random_behaviors import Diary, Interrupting

from fsm_actors import ActorStopped, NoReply, WorldClosed, open_worlds
from fsm_actors.engine.description import describe_world, digest
from fsm_actors.rooms import stored
from fsm_actors.rooms.log import Log
from fsm_actors.world.trio import slices

ROOMS = ("a", "b")
LIVES = 3


class Repeatable(Audit):
    def job(self, sender, sent_at=None):
        return Job((sender, int(sent_at * 1000)), sent_at)


class Critters:
    def __init__(self, seed):
        self.seed, self.audit = seed, Repeatable()
        self.charts = self.new_charts()
        self.options = {"tick_rate": 200, "turns": seed % 3 == 0, "wrap": (12, 12)}

    def new_charts(self):
        return [self.audit._make_chart(), Interrupting(random.Random(self.seed)).chart]

    def spawn(self, world, rng):
        if rng.random() < 0.6:
            return self.audit.spawn(world, rng)
        return world.spawn(self.charts[1], Diary(), on_error=rng.choice(POLICIES))

    def event(self, ref, rng):
        if hasattr(ref.data, "fuel"):
            return rng.choice([*EVENTS, "refuel"])
        return Job((0, rng.randrange(100)))

    def fields(self, ref, rng):
        return {"fuel" if hasattr(ref.data, "fuel") else "x": rng.randrange(7)}


class Ants:
    def __init__(self, seed):
        self.charts = [random_maps.walker, random_maps.rover]
        self.options = random_maps.world_options(seed, True, turns=seed % 4 == 1)
        self.options |= {"tick_rate": 200, "params": {"changing": True}}

    def new_charts(self):
        return [chart.copy(chart.name) for chart in self.charts]

    def spawn(self, world, rng):
        cell = rng.choice(world.space.open_cells() or [0])
        return random_maps.spawn(world, cell, rng, on_error=rng.choice(POLICIES))

    def event(self, ref, rng):
        return "poke"

    def fields(self, ref, rng):
        return {rng.choice(["x", "y", "node"]): rng.randrange(8)}


async def meddle(worlds, name, cast, rng, tally):
    world, other = worlds[name], ROOMS[name == ROOMS[0]]
    while True:
        ref = rng.choice(world.actors() or [None])
        act = rng.choice(["send", "ask", "set", "move", "spawn", "sleep"] * 5 + RARE)
        match (
            act if ref and (act != "spawn" or world.count() < 12) else "sleep" if ref else "spawn"
        ):
            case "send":
                await ref.send(cast.event(ref, rng))
            case "ask":
                await ref.ask(cast.event(ref, rng))
            case "set":
                await ref.set(**cast.fields(ref, rng))
            case "move":
                await worlds.move(ref, to=other, fields=cast.fields(ref, rng))
            case "spawn":
                cast.spawn(world, rng)
            case "sleep":
                await trio.sleep(rng.random() / 100)
            case "stop":
                ref.stop()
            case "reload":
                await worlds.reload(cast.new_charts())
            case "pause":
                world.pause()
                try:
                    await world.step(rng.randrange(4))
                finally:
                    world.resume()
            case "close":
                await worlds.close(name)
        tally[act] += 1


RARE = ["stop", "stop", "reload", "pause", "close"]
# What a random actor answers to, or a random place.
REFUSALS = (ActorStopped, NoReply, WorldClosed, Sabotage, AssertionError, ValueError, RuntimeError)


async def keep_meddling(worlds, name, cast, rng, tally):
    while True:
        async with worlds.use(name):
            with contextlib.suppress(*REFUSALS), trio.move_on_after(rng.expovariate(10)):
                await meddle(worlds, name, cast, rng, tally)


@pytest.fixture
def tally(monkeypatch, caplog):
    """Has each recovery compared with the world as the last row of its log was cut."""
    tally, digests, cut_row, recover = Counter(), {}, Log._cut_row, stored.recover

    def cut_and_note(log):
        write = cut_row(log)
        is_current = log._engine.time.tick == log._tick
        digests[log.lease.world, write.row.number] = is_current and digest(
            describe_world(log._engine)
        )
        return write

    async def recover_and_compare(place, rows, *others):
        engine, metadata = await recover(place, rows, *others)
        if expected := digests[place.split("'")[1], rows[-1].number - rows[-1].snapshot]:
            assert digest(describe_world(engine)) == expected
            tally["replayed" if len(rows) > 1 else "resumed"] += 1
        return engine, metadata

    caplog.set_level(logging.CRITICAL, "fsm_actors")
    monkeypatch.setattr(Log, "_cut_row", cut_and_note)
    monkeypatch.setattr(stored, "recover", recover_and_compare)
    monkeypatch.setattr(stored, "_SNAPSHOT_SHARE", 100)
    monkeypatch.setattr(slices, "_SHORTEST_SECONDS", 0)
    monkeypatch.setattr(slices, "_LONGEST_SECONDS", 0)
    return tally


async def test_a_recovery_has_the_digest_of_the_last_commit(seeds, tally, tmp_path, monkeypatch):
    for seed in seeds(6):
        with naming(seed) as rng:
            monkeypatch.setattr(stored, "_LONGEST_REPLAY_SECONDS", rng.choice([0.01, 0.1, 9]))
            cast, store = (Critters, Ants)[seed % 2](seed), tmp_path / f"{seed}.db"
            options = cast.options | {"seed": seed, "on_error": "stop", "mailbox": 3}
            options |= {"charts": cast.charts, "classes": [Critter, Diary, Job, Result]}
            options |= {"actors_per_task": rng.choice([1, 4]), "max_lag": rng.choice([None, 0.02])}
            for _ in range(LIVES):
                async with open_worlds(store=store, **options) as worlds:
                    async with worlds.use("a"), worlds.use("b"), trio.open_nursery() as nursery:
                        for name in ROOMS * 2:
                            nursery.start_soon(keep_meddling, worlds, name, cast, rng, tally)
                        enough = tally.total() + rng.randrange(60)
                        while tally.total() < enough:
                            await trio.sleep(0.002)
                        with contextlib.closing(sqlite3.connect(store)) as database, database:
                            database.execute("DELETE FROM fsm_actors_leases")
                        nursery.cancel_scope.cancel()
    assert tally["replayed"] > 5, tally
