"""After each commit of a random world, its stored room equals a save made at that moment."""

import contextlib
import json
import logging
import random
import sqlite3
from collections import Counter, defaultdict

import pytest
import random_maps
import trio
from random_charts import EVENTS, naming
from random_worlds import POLICIES, Audit, Critter, Job, Result, Sabotage
from test_random_behaviors import Diary, Interrupting

from fsm_actors import ActorStopped, NoReply, WorldClosed, open_worlds
from fsm_actors.engine.description import describe_world, digest
from fsm_actors.rooms import tracker
from fsm_actors.rooms.rows import fold, header_in
from fsm_actors.world.saving import restore_world, world_text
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
            case "write":
                for name, value in cast.fields(ref, rng).items():
                    if name == "fuel":
                        ref.data.fuel = value
                world.metadata[rng.choice("ab")] = [rng.random()]
            case "flush":
                await world.flush()
            case "close":
                await worlds.close(name)
        tally[act] += 1
        for _ in range(rng.randrange(3)):
            await world.wait_ticks(rng.randrange(4))
            await world.flush()


RARE = ["stop", "stop", "reload", "pause", "close", "write", "write", "flush"]
# What a random actor answers to, or a random place.
REFUSALS = (ActorStopped, NoReply, WorldClosed, Sabotage, AssertionError, ValueError, RuntimeError)


async def keep_meddling(worlds, name, cast, rng, tally):
    while True:
        async with worlds.use(name):
            with contextlib.suppress(*REFUSALS), trio.move_on_after(rng.expovariate(10)):
                await meddle(worlds, name, cast, rng, tally)


@pytest.fixture
def tally(monkeypatch, caplog):
    """Has each row folded with those before it, and compared with a save."""
    tally, cut, logs = Counter(), tracker.Tracker.cut, defaultdict(list)

    def restored(save, room):
        options = {"space": room._engine.options.space}
        engine = restore_world("it", save, room.catalog, options)
        return digest(describe_world(engine)), save["metadata"], save["charts"], len(save["actors"])

    def compare(room, row):
        base, engine = header_in(row.body).base, room._engine
        logs[room] = rows = [each for each in (*logs[room], row) if each.number >= base]
        plans = {actor.plan for actor in engine.actors.values() if actor.alive}
        save = json.loads("".join(world_text(engine, room._metadata, plans)))
        stored = json.loads(json.dumps(list(fold(rows))[-1]))
        assert restored(stored, room) == restored(save, room)
        tally["compared"] += 1
        tally["with patches"] += b'"patches"' in row.body
        tally["after a lap"] += not rows[0].snapshot

    def cut_and_compare(room, is_snapshot):
        for row in cut(room, is_snapshot):
            try:
                row and compare(room, row)
            except Exception as error:  # It would only end the room.
                failures.append(error)
            yield row

    failures = []
    caplog.set_level(logging.CRITICAL, "fsm_actors")
    monkeypatch.setattr(tracker.Tracker, "cut", cut_and_compare)
    monkeypatch.setattr(slices, "_SHORTEST_SECONDS", 0)
    monkeypatch.setattr(slices, "_LONGEST_SECONDS", 0)
    yield tally
    for error in failures:
        raise error


@pytest.mark.slow
async def test_a_stored_room_equals_a_save(seeds, tally, tmp_path, monkeypatch, autojump_clock):
    for seed in seeds(6):
        with naming(seed) as rng:
            monkeypatch.setattr(tracker, "_LEAST_ROWS_IN_A_LAP", rng.choice([1, 5]))
            monkeypatch.setattr(tracker, "_LAP_SHARE", rng.choice([0.1, 1]))
            cast, store = (Critters, Ants)[seed % 2](seed), tmp_path / f"{seed}.db"
            options = cast.options | {"seed": seed, "on_error": "stop", "mailbox": 3}
            options |= {"charts": cast.charts, "classes": [Critter, Diary, Job, Result]}
            options |= {"actors_per_task": rng.choice([1, 4]), "max_lag": rng.choice([None, 0.02])}
            for _ in range(LIVES):
                async with open_worlds(store=store, **options) as worlds:
                    async with worlds.use("a"), worlds.use("b"), trio.open_nursery() as nursery:
                        for name in ROOMS * 2:
                            nursery.start_soon(keep_meddling, worlds, name, cast, rng, tally)
                        enough = tally.total() + rng.randrange(150)
                        while tally.total() < enough:
                            await trio.sleep(0.002)
                        with contextlib.closing(sqlite3.connect(store)) as database, database:
                            database.execute("DELETE FROM fsm_actors_leases")
                        nursery.cancel_scope.cancel()
    assert min(tally["with patches"], tally["after a lap"]) > 50, tally
