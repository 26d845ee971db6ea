"""One actor's runaway ends only itself or its room."""

import asyncio
import contextlib
import math
import re
import threading
import time

import attrs
import pytest
import trio

import fsm_actors.asyncio
from fsm_actors import (
    ANY,
    Chart,
    Emitted,
    Restart,
    Runaway,
    State,
    TaskFailed,
    WorldClosed,
    open_worlds,
)
from fsm_actors.maps import Grid, Layer


def spin(*_):
    while True:
        pass


def spin_and_swallow(*_):
    while True:
        with contextlib.suppress(Exception):
            spin()


def flood(me, _):
    while True:
        me.send("nobody", "junk")


def litter(me, _):
    while True:
        me.spawn(stone)


def remind(me, _):
    me.schedule("remind", 0)
    me.schedule("remind", 0)


def hire(me, _):
    while True:
        me.start_task(trio.sleep_forever)


def spam(me, _):
    while True:
        me.send("nobody", "junk", room=str(me.random.random()))


async def spin_in_a_task():
    spin()


async def work_and_rest():
    for _ in range(20):
        burn(0.03)
        await trio.lowlevel.checkpoint()
    return "done"


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(999))


def logged(hook):
    return lambda me, event: hook(me, event)


def double(me, _):
    me.send(me.id, "double")
    me.send(me.id, "double")


class Breed(State):
    def update(self, me, dt):
        me.spawn(bad, state="breeding" if me.state == "breeding" else "laying")


class Lay(State):
    def update(self, me, dt):
        me.spawn(egg)


class Spin(State):
    update = spin


@attrs.define
class Tally:
    count: int = 0


def count(me, _):
    me.data.count += 1
    me.send(me.id, "count")
    me.spawn(spark)


bad, good, stone, spark = Chart("bad", Tally), Chart("good", Tally), Chart("stone"), Chart("spark")
for chart in (bad, good, stone):
    chart.add_state("idle")
    chart.add_transition(ANY, on="ping", do=lambda me, _: me.reply("pong"))
spark.add_state("hot")
spark.add_state("out", final=True)
spark.add_transition("hot", after=0, to="out")
good.add_transition(ANY, on="count", do=count)
bad.add_state("breeding", Breed)
bad.add_state("spinning", Spin)
(egg := Chart("egg")).add_state("hatching", Breed)
bad.add_state("laying", Lay)
bad.add_transition("idle", on="lay", to="laying")
bad.add_transition("idle", on="breed", to="breeding")
bad.add_transition(ANY, on="match", do=lambda me, _: re.match(r"(a+)+$", "a" * 60 + "b"))
bad.add_transition(ANY, on="nap", do=lambda me, _: me.reply(time.sleep(0.4)))
bad.add_transition(ANY, on="wrapped spin", do=logged(spin))
bad.add_transition(ANY, on="think", do=logged(lambda me, _: me.reply(burn(0.12))))
for task in (spin_in_a_task, work_and_rest):
    bad.add_transition(ANY, on=task.__name__, do=lambda me, _, task=task: me.start_task(task))
bad.add_transition(ANY, on=["done", TaskFailed], do=lambda me, event: me.emit(event))
for hook in (spin, spin_and_swallow, flood, litter, double, remind, hire, spam):
    bad.add_transition(ANY, on=hook.__name__, do=hook)

LIMITS = {"max_hook_seconds": 0.2, "max_mail": 500, "max_children": 100}


def setup(world, name):
    world.spawn(bad, name="bad")
    world.spawn(good, name="good")


def rooms(**options):
    usual = {"charts": [bad, good, stone, spark, egg], "paused": True, "on_error": "stop"}
    return open_worlds(setup, **usual | LIMITS | options)


@pytest.mark.parametrize("turns", [False, True])
@pytest.mark.parametrize("policy", ["stop", Restart()])
@pytest.mark.parametrize(
    "kind", ["spin", "match", "flood", "litter", "double", "breed", "lay", "remind", "hire", "spam"]
)
async def test_it_ends_alone_and_stays_ended(kind, policy, turns, tmp_path, caplog):
    options = {"store": tmp_path / "db", "on_error": policy, "turns": turns}
    async with rooms(**options) as worlds, worlds.use("a") as world:
        if not turns:  # where mail to oneself has no end
            await world["good"].send("count")
        await world["bad"].send(kind)
        await world.step(20)
        assert world["good"].data.count == (0 if turns else 21)
        assert (world.count() <= 4, list(worlds)) == (True, ["a"])
        assert "bad" not in world or (policy != "stop" and kind != "breed")
    assert 1 <= caplog.text.count("crashed and") <= 4
    async with rooms(**options) as worlds, worlds.use("a") as world:
        await world.step(20)
        assert (world.statistics().crashes, await world["good"].ask("ping")) == (0, "pong")


async def test_a_hook_that_waits_has_taken_no_processor_time():
    async with rooms() as worlds, worlds.use("a") as world:
        assert await world["bad"].ask("nap") is None


async def test_a_hook_is_not_blamed_for_another_that_has_its_decorator():
    async with rooms() as worlds, worlds.use("a") as one, worlds.use("b") as other:
        with pytest.raises(Runaway):
            await one["bad"].ask("wrapped spin")
        assert await other["bad"].ask("think") is None


async def test_a_task_fails_only_if_it_never_awaits():
    async with rooms() as worlds, worlds.use("a") as world, world.subscribe(Emitted) as results:
        await world["bad"].send("work_and_rest")
        assert (await results.receive()).value == "done"
        await world["bad"].send("spin_in_a_task")
        assert isinstance((await results.receive()).value.error, Runaway)


async def test_limits_can_be_lifted():
    limits = dict.fromkeys(LIMITS, math.inf)
    async with rooms(**limits) as worlds, worlds.use("a") as world:
        await world["bad"].send("double")
        await world.spawn(bad).send("breed")
        await world.step(10)
        assert (world.count(), world.statistics().crashes) == (2 + 2**10, 0)


@pytest.mark.parametrize("actors_per_task", [1, 1000])
async def test_a_crowd_that_spins_ends_its_room_after_a_few(actors_per_task, caplog):
    async with rooms(actors_per_task=actors_per_task) as worlds, worlds.use("a") as world:
        for _ in range(500):
            world.spawn(bad, state="spinning")
        with pytest.raises(WorldClosed, match="Runaway"):
            await world.step()
        assert caplog.text.count("crashed and") == 4
        async with worlds.use("b") as other:
            assert await other["good"].ask("ping") == "pong"


async def test_a_hook_that_swallows_the_error_ends_its_room():
    async with rooms() as worlds, worlds.use("a") as world:
        with pytest.raises(WorldClosed, match="spin_and_swallow ran on"):
            await world["bad"].ask("spin_and_swallow")


@pytest.mark.parametrize(
    "options", [{"observer": spin}, {"space": Grid(2, 2, layers={"heat": Layer(0, update=spin)})}]
)
async def test_an_observer_or_a_layer_that_spins_ends_its_room(options):
    async with rooms(**options) as worlds:
        with pytest.raises((WorldClosed, ExceptionGroup)) as caught:
            async with worlds.use("a") as world:
                await world.step()
    assert "Runaway" in repr(caught.value)


async def test_a_room_whose_commit_holds_a_runaway_is_given_a_rest(tmp_path):
    async with rooms(store=tmp_path / "db", on_error="raise") as worlds:
        async with worlds.use("a") as world:
            await world["bad"].send("double")
            await world.flush()
        for words in ("500 pieces of mail", "500 pieces of mail", "stays closed for"):
            with pytest.raises(WorldClosed, match=words):
                async with worlds.use("a") as world:
                    await world.step(20)
        mended = Chart("bad", Tally)
        mended.add_state("idle")
        await worlds.reload([mended])
        async with worlds.use("a") as world:
            await world.step(20)


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_on_asyncio_and_in_any_thread(in_a_thread):
    async def main():
        async with fsm_actors.asyncio.open_worlds(on_error="stop", **LIMITS) as worlds:
            async with worlds.use("a") as world:
                with pytest.raises(Runaway, match=r"spin ran on for over 0\.2 s") as caught:
                    await (await world.spawn(bad)).ask("spin")
                errors.append(caught.value)

    errors, thread = [], threading.Thread(target=lambda: asyncio.run(main()), daemon=True)
    (thread.start(), thread.join(60)) if in_a_thread else thread.run()
    assert len(errors) == 1


async def test_the_warning_of_lag_names_the_room_and_the_true_cause(caplog, mock_clock):
    class Walk(State):
        def update(self, me, dt):
            pass

    (walker := Chart("walker")).add_state("out", Walk)
    async with open_worlds(lambda w, _: w.spawn(walker), tick_rate=20) as worlds, worlds.use("m7"):
        for _ in range(200):
            mock_clock.jump(0.08)
            await trio.lowlevel.checkpoint()
    assert re.search(r"World 'm7' cannot keep up .* something else keeps", caplog.text)
