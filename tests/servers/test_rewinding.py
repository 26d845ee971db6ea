"""The inspector's past: exact, bounded, and of no consequence to the world."""

import contextlib
import gc
import itertools
import logging
import random
import threading
import weakref

import attrs
import pytest
import tomb
import trio
from inspecting import data_of, page_of
from random_charts import RandomChart, naming, random_input
from support import Body, chart_of, hooks
from walkers import Walker, listeners, walker

from fsm_actors import ANY, Chart, Damage, NoReply, Restart, open_world, open_worlds
from fsm_actors.demo import arena
from fsm_actors.inspector import Inspector, past, probe
from fsm_actors.inspector.playback import Playback
from fsm_actors.inspector.subject import Subject
from fsm_actors.maps import Grid, Layer
from fsm_actors.simulation import Simulation, open_replay
from fsm_actors.world.sync import SyncDriver


@pytest.fixture(autouse=True)
def _forks_by_game_time_alone(monkeypatch, caplog):
    monkeypatch.setattr(past, "_SHARE_OF_TIME", 1e9)
    monkeypatch.setattr(probe, "PATIENCE", 1e9)
    caplog.set_level(logging.CRITICAL, "fsm_actors")


async def shown(subject, tick, **query):
    """The frame of that tick, and the digest of the world that it shows."""
    query = {"at": str(tick)} | {name: str(value) for name, value in query.items()}
    while (frame := await subject.frame(query))["progress"]:
        pass
    cursor, _ = subject.attend()._cursors.get("", (None, 0))
    return frame, SyncDriver(cursor.copy.engine).digest() if cursor else subject.world.digest()


@attrs.define
class Cook:
    dishes: list[float] = attrs.Factory(list)


@attrs.frozen
class Dish:
    weight: float


async def simmer():
    await trio.sleep(random.random() / 5)  # Neither is the world's to repeat.
    return Dish(random.random())


cook = Chart("cook", Cook)
cook.add_state("stove")
cook.add_transition("stove", after=(0.1, 0.6), to="stove")
cook.add_transition("stove", every=0.1, do=lambda me: me.start_task(simmer))
cook.add_transition(ANY, on=Dish, do=lambda me, dish: me.data.dishes.append(dish.weight))
cook.add_transition(ANY, on="burn", do=lambda me, _: me.reply(1 / me.random.randrange(2)))


async def stir(world, rng, chart):
    if rng.random() < 0.3:
        world.spawn(cook, Cook([rng.random()]), tags=["cook"], on_error=Restart())
    if rng.random() < 0.2:
        world.spawn(chart, tags=["random"])
    await world.settle()
    for ref in world.actors("cook"):
        roll = rng.random()
        if roll < 0.1:
            await ref.set(dishes=[roll])
        elif roll < 0.2:
            with contextlib.suppress(ZeroDivisionError, NoReply):
                await ref.ask("burn")
        elif roll < 0.25:
            ref.stop()
    for ref in world.actors("random"):
        for event in random_input(rng, 2):
            if not isinstance(event, int):
                ref.send_nowait(event)


@pytest.mark.parametrize("turns", [False, True])
async def test_every_tick_of_the_past_has_the_digest_that_it_had(autojump_clock, world_seed, turns):
    seed = 2 * world_seed + turns
    with naming(seed) as rng:
        options = {"tick_rate": 10, "on_error": "stop", "turns": turns}
        async with open_world(seed=seed, paused=True, **options) as world:
            chart, subject, digests = RandomChart(rng).chart, Subject(world), {}
            arena.setup(world, 6)
            subject.attend()
            for tick in range(45):
                await stir(world, rng, chart)
                await trio.sleep(0.1)
                await world.settle()
                digests[tick] = world.digest()
                await world.step()
            assert len(subject.attend().past.forks) == 5
            before = world.digest()
            for tick in [*range(45), *rng.sample(range(45), 8)]:
                frame, digest = await shown(subject, tick)
                assert (digest, frame["notice"]) == (digests[tick], "")
            assert (world.tick, world.digest()) == (45, before)


async def test_a_running_world_is_not_disturbed_by_a_page_that_goes_back(autojump_clock):
    async def battle(is_inspected):
        async with open_world(seed=1, tick_rate=20) as world, trio.open_nursery() as nursery:
            arena.setup(world, 10)
            in_mid_tick = []

            async def look(subject, rng):
                while True:
                    await trio.sleep(0 if rng.random() < 0.6 else 0.25)
                    in_mid_tick.append(world._engine.busy)
                    frame = await subject.frame({"at": str(rng.randint(0, world.tick))})
                    assert frame["notice"] == ""

            if is_inspected:
                nursery.start_soon(look, Subject(world), random.Random(1))
            await trio.sleep(5.01)
            nursery.cancel_scope.cancel()
            assert any(in_mid_tick) == is_inspected
            return world.digest()

    assert await battle(True) == await battle(False)


async def test_the_past_reaches_back_across_a_reload_and_a_move():
    def version(step):
        chart = Chart("walker", Walker)
        chart.add_state("idle")
        chart.add_transition(
            "idle", every=0.1, do=lambda me: setattr(me.data, "x", me.data.x + step)
        )
        return chart

    chart = version(1)
    async with open_worlds(charts=[chart], paused=True, tick_rate=10) as rooms:
        async with rooms.use("hall") as hall, rooms.use("yard") as yard:
            hall.spawn(chart, name="ann")
            bob, subject, digests = yard.spawn(chart, name="bob"), Subject(hall), []
            subject.attend()
            for tick in range(9):
                await hall.settle()
                if tick == 2:
                    await rooms.move(bob, to="hall")
                elif tick == 4:
                    await rooms.move(hall["ann"], to="yard")
                elif tick == 6:
                    await hall.reload([version(100)])
                digests.append(hall.digest())
                await hall.step()
            for query in ({}, {"playing": 0}):
                assert [(await shown(subject, tick, **query))[1] for tick in range(9)] == digests
            assert (await subject.frame({"actor": "ann"}))["actor"]["ended"] == "moved"
            assert (await subject.frame({"actor": "bob"}))["actor"]["history"]


async def test_the_past_is_bounded_by_time_unless_it_is_being_looked_at(monkeypatch):
    monkeypatch.setattr(past, "SPAN", 5)
    async with open_world(paused=True, tick_rate=10) as world:
        arena.setup(world, 1)
        subject = Subject(world)
        subject.attend()
        await world.step(200)
        frame, _ = await shown(subject, 0)
        assert (frame["span"], frame["statistics"]["tick"]) == ([150, 200], 150)
        await world.step(100)
        assert (await subject.frame({}))["span"] == [150, 300]
        await world.step(10)
        assert (await subject.frame({}))["span"] == [260, 310]


async def test_the_past_is_bounded_in_memory_by_large_data_and_by_a_flood(monkeypatch):
    monkeypatch.setattr(past, "BUDGET", 1_000_000)
    async with open_world(paused=True, tick_rate=10) as world:
        ref = world.spawn(cook, Cook([0.0] * 20_000))
        kept = Subject(world).attend().past
        for _ in range(30):
            await world.step(100)
            assert 160_000 * len(kept.forks) < kept.size <= past.BUDGET
        assert world.tick - kept.forks[0].tick >= 1200
        first = weakref.ref(kept.forks[0].engine)
        for _ in range(40):
            await ref.send("x" * 100_000)
            await world.step()
            assert kept.size <= past.BUDGET
        gc.collect()
        assert (first(), 0 < world.tick - kept.forks[0].tick < 10) == (None, True)


@pytest.mark.parametrize(
    ("dishes", "words"), [([threading.Lock()], "__deepcopy__"), ([0] * 5_000_000, "over 32 MB")]
)
async def test_a_world_that_cannot_be_forked_says_why_and_runs_on(paused_world, dishes, words):
    paused_world.spawn(walker, Walker(motto=dishes))
    await paused_world.settle()
    async with page_of(Inspector(paused_world)) as page:
        await page.frame()
        await paused_world.step(3)
        frame = await page.frame(at=1)
    assert (frame["span"], frame["statistics"]["tick"]) == (None, 3)
    assert words in frame["no_past"]


async def test_a_past_that_does_not_repeat_itself_is_not_shown(paused_world):
    calls = itertools.count()
    chart = Chart("fickle")
    chart.add_state("calm")
    chart.add_state("wild")
    chart.add_transition("calm", when=lambda me: next(calls) == 3, to="wild")
    paused_world.spawn(chart)
    async with page_of(Inspector(paused_world)) as page:
        await page.frame()
        await paused_world.step(9)
        frame = await page.frame_at(6)
    assert (frame["statistics"]["tick"], frame["gap"]) == (0, [0, 10])
    assert "depend on something outside" in frame["notice"]


@pytest.mark.parametrize("motto", ["plain", print])
@pytest.mark.parametrize("cause", ["a global", "a direct write"])
async def test_only_ticks_that_happened_are_shown_though_no_row_differs(cause, motto):
    pace = [1]
    chart = chart_of("a", hooks(update=lambda me: setattr(me.data, "x", me.data.x + pace[0])))
    async with open_world(paused=True, tick_rate=10) as world:
        ref, subject, truth = world.spawn(chart, Body(x=0.0, log=[motto])), Subject(world), []
        await world.settle()
        subject.attend()
        for tick in range(35):
            if tick == 15 and cause == "a global":
                pace[0] = 2
            elif tick == 15:
                ref.data.x = 100.0
            truth.append(str(ref.data.x))
            await world.step()
        offered = set()
        for tick in [*range(35), *reversed(range(35))]:
            while (frame := await subject.frame({"at": str(tick), "actor": "1"}))["progress"]:
                pass
            offered.add(at := frame["statistics"]["tick"])
            assert data_of(frame["actor"])["x"] == truth[at]
    assert offered == {*range(1 if cause == "a global" else 10), 10, *range(20, 35)}


@attrs.frozen
class Blow:
    pass


async def test_the_past_before_an_edit_runs_with_the_classes_of_its_time(monkeypatch):
    def version():
        chart = chart_of("a", hooks(update=lambda me: me.send(me.id, Blow())))
        chart.add_transition("a", on=Blow, do=lambda me, _: setattr(me.data, "x", me.data.x + 1))
        return chart

    async with open_world(paused=True, tick_rate=10) as world:
        subject, digests = Subject(world), []
        world.spawn(version())
        subject.attend()
        for tick in range(25):
            await world.settle()
            if tick == 15:
                monkeypatch.setitem(
                    globals(), "Blow", edited := attrs.make_class("Blow", [], frozen=True)
                )
                await world.reload([version()])
            digests.append(world.digest())
            await world.step()
        assert [(await shown(subject, tick))[1] for tick in range(25)] == digests
        assert ((await subject.frame({}))["reloads"], Blow) == ([15], edited)


async def test_a_constant_that_changes_with_a_reload_does_not_rewrite_the_past(paused_world):
    pace, subject = [1], Subject(paused_world)
    chart = chart_of("a", hooks(update=lambda me: setattr(me.data, "x", me.data.x + pace[0])))
    paused_world.spawn(chart)
    subject.attend()
    await paused_world.step(5)
    pace[0] = 2
    await paused_world.reload([chart])
    await paused_world.step(5)
    assert [(await shown(subject, tick))[0]["gap"] for tick in (3, 5, 7)] == [(0, 5), None, None]


async def test_the_past_keeps_the_update_that_a_layer_had_then():
    chart, space = chart_of("a"), Grid(1, 1, layers={"grass": Layer(0, lambda old, dt: old + 1)})
    async with open_world(space=space, paused=True) as world:
        world.spawn(chart)
        (subject := Subject(world)).attend()
        digests = {}
        for tick in range(1, 9):
            await world.step()
            if tick == 4:
                await world.reload([chart_of("a")], updates={"grass": lambda old, dt: old + 10})
            digests[tick] = world.digest()
        assert world.layer("grass").sum() == 44
        for tick in 2, 6:
            assert (await shown(subject, tick))[1] == digests[tick]


async def test_a_live_frame_is_of_one_tick_and_its_past_has_no_gap(autojump_clock):
    chart = chart_of("a", hooks(update=lambda me: setattr(me.data, "x", me.now * 10)))
    async with open_world(tick_rate=10, seed=1) as world, trio.open_nursery() as nursery:
        subject, rng, in_mid_tick = Subject(world), random.Random(1), 0
        world.spawn(chart)

        async def meddle():
            while True:
                await trio.sleep_until((world.tick + 1) / 10 + began)
                for _ in range(rng.randrange(4)):
                    await trio.lowlevel.checkpoint()
                world.spawn(cook, tags=["cook"])
                rng.choice(world.actors("cook")).stop()

        began = trio.current_time()
        nursery.start_soon(meddle)
        for tick in range(1, 60):
            await trio.sleep_until(began + tick / 10)
            for _ in range(rng.randrange(6)):
                await trio.lowlevel.checkpoint()
            in_mid_tick += world._engine.busy
            frame = await subject.frame({"actor": "1"})
            assert round(float(data_of(frame["actor"])["x"])) == frame["statistics"]["tick"]
        for tick in range(1, 59, 5):
            assert (await shown(subject, tick))[0]["gap"] is None
        nursery.cancel_scope.cancel()
    assert in_mid_tick > 5


async def test_waiting_mail_is_listed_in_the_order_of_delivery(paused_world):
    chart = chart_of("a", hooks(update=lambda me: me.send("ann", Dish(int(me.id)))))
    ann = paused_world.spawn(cook, name="ann")
    for _ in range(6):
        paused_world.spawn(chart)
    await paused_world.step()
    lines = (await Subject(paused_world).frame({"actor": "ann"}))["actor"]["waiting"]
    await paused_world.step()
    listed = [line["text"] for line in lines if line["kind"] == "mail"]
    assert listed == [f"Dish(weight={weight})" for weight in ann.data.dishes] != sorted(listed)


async def test_each_page_has_its_own_tick_and_all_is_let_go_with_the_last(monkeypatch):
    async with open_world(paused=True, **tomb.world_options) as world:
        tomb.setup(world)
        before = listeners(world)
        async with page_of(Inspector(world)) as page, page_of(Inspector(world)) as other:
            await page.frame()
            await world.step(30)
            then = await page.frame_at(14, page="a", actor="ghoul")
            now = await other.frame(page="b", actor="ghoul")
            assert (data_of(then["actor"])["hp"], data_of(now["actor"])["hp"]) == ("5", "-4")
            coming = [entry["what"] for entry in then["actor"]["history"] if entry.get("coming")]
            assert coming == ["stopped", "bite → dead", "Damage / take_hit", "hunt → bite"]
            fork = weakref.ref(probe.probe_of(world._engine, False).past.forks[0].engine)
            monkeypatch.setattr(probe, "PATIENCE", -1)
            await page.frame()
            await world["knight"].send(Damage())
            await world.settle()
            gc.collect()
            assert (listeners(world), fork()) == (before, None)


@contextlib.asynccontextmanager
async def playback_of(recording, start_at=0):
    openings = []
    playback = Playback(lambda: openings.append(1) or open_replay(tomb, recording), start_at)
    async with trio.open_nursery() as nursery:
        await nursery.start(playback.run)
        yield playback
        nursery.cancel_scope.cancel()
    assert openings == [1]


def record_tomb(path, ending):
    digests = []
    with Simulation(tomb, seed=1, record=path) as simulation:
        for tick in range(100):
            if tick == 5:
                simulation.send("ghoul", "stun")
            if tick == 95:
                ending(simulation)
            digests.append(simulation.digest())
            simulation.step()
    return digests


async def test_a_replay_goes_back_from_forks_and_pauses_there_too(tmp_path, monkeypatch):
    monkeypatch.setattr(past, "BUDGET", 100_000)
    digests = record_tomb(tmp_path / "tomb.jsonl", lambda s: s.send("knight", "bitten"))
    async with playback_of(tmp_path / "tomb.jsonl", start_at=97) as playback:
        while (frame := await playback.frame({"actor": "ghoul"}))["progress"]:
            pass
        assert (frame["statistics"]["tick"], len(frame["actor"]["history"])) == (97, 8)
        assert 2 <= len(playback.attend().past.forks) <= 4
        for tick in (96, 95, 94, 0, 5, 60, 59, 99):
            assert (await shown(playback, tick))[1] == digests[tick]
        await playback.obey({"command": "break", "actor": "1", "state": 4})
        await shown(playback, 3)
        frame, _ = await shown(playback, 100, playing=3)
        assert (frame["hit"]["state"], frame["statistics"]["tick"]) == ("bite", 36)
        result = await playback.finish()
    assert (result.ticks, result.digest) == (36, digests[36])


async def test_a_replay_that_plays_into_new_ticks_stops_at_a_pause(tmp_path):
    record_tomb(tmp_path / "tomb.jsonl", lambda simulation: None)
    async with playback_of(tmp_path / "tomb.jsonl") as playback:
        await shown(playback, 0)
        await playback.obey({"command": "break", "actor": "1", "state": 4})
        for playing, tick in [(0, 36), (0, 36), (36, 100)]:
            frame, _ = await shown(playback, 100, playing=playing)
            assert (frame["statistics"]["tick"], bool(frame["hit"])) == (tick, tick == 36)


async def test_a_replay_of_a_crash_stays_open_at_it(tmp_path):
    def gloat(simulation):
        simulation.world.spawn(tomb.ghoul, tomb.Body(1, 1), name="other")
        simulation.send("other", "gloat")

    with pytest.raises(ZeroDivisionError):
        record_tomb(tmp_path / "tomb.jsonl", gloat)
    async with playback_of(tmp_path / "tomb.jsonl") as playback:
        while (frame := await playback.frame({"at": "999", "actor": "other"}))["progress"]:
            pass
        assert (frame["crash"]["tick"], frame["actor"]["ended"]) == (95, "crashed")
        assert (await shown(playback, 20, actor="ghoul"))[0]["actor"]["state"] == "stunned"
        assert isinstance(await playback.finish(), ExceptionGroup)
