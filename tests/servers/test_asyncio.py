import asyncio
import functools
import inspect
import signal

import anyio
import httpx
import pytest
import trio
from processes import EXAMPLES, eventually, python
from walkers import walker

import fsm_actors
from fsm_actors import ActorStopped, Chart, Damage, Lagged, Played, State, TaskFailed
from fsm_actors.asyncio import ActorRef, World, call_asyncio, open_world
from fsm_actors.demo import arena


def on_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        async def main():
            await test(**fixtures)
            assert len(asyncio.all_tasks()) == 1

        asyncio.run(main(), debug=True)
        assert not trio.lowlevel.in_trio_run()

    del run.__wrapped__
    run.__signature__ = inspect.signature(test)
    return run


def working(fn):
    chart = Chart("worker")
    chart.add_state("idle")
    chart.add_state("busy")
    chart.add_transition(
        "idle", on="go", to="busy", do=lambda me, _: me.start_task(call_asyncio, fn)
    )
    chart.add_transition("busy", on=("done", "halt"), to="idle")
    chart.add_transition("busy", on=TaskFailed, do=lambda me, e: me.emit(repr(e.error)))
    return chart


@on_asyncio
async def test_it_offers_all_that_the_trio_classes_do():
    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    async with open_world() as world:
        assert isinstance(world, World)
        assert public(world) == public(fsm_actors.World)
    assert public(ActorRef) == public(fsm_actors.ActorRef)
    assert inspect.signature(open_world) == inspect.signature(fsm_actors.open_world)


@on_asyncio
async def test_refs_ticks_records_and_changes():
    async with open_world(tick_rate=100) as world:
        async with world.subscribe(Played) as records, world.changes() as feed:
            ref = await world.spawn(walker, name="ann")
            await ref.send(Damage(2))
            assert (await ref.ask("hp"), ref.state, world["ann"]) == (3, "idle", ref)
            await world.wait_ticks(3)
            assert world.tick >= 3
            assert (await anext(feed)).added["1"]["name"] == "ann"
            await world.broadcast(Damage(3))
            await ref.wait_for("dead")
            assert [(await anext(records)).animation for _ in range(2)] == ["Passive", "Death"]
        unread = world.subscribe(Played, buffer=1)
        await (await world.spawn(walker)).send("go")
    assert [type(record) async for record in unread] == [Lagged, Played]
    with pytest.raises(fsm_actors.WorldClosed):
        await world.wait_ticks(1)
    with pytest.raises(ActorStopped):
        await ref.send("go")


def test_several_worlds_at_once_match_trios(tmp_path):
    async def on_trio(seed):
        async with fsm_actors.open_world(seed=seed, paused=True) as world:
            arena.setup(world, 6)
            await world.step(60)
            return world.digest()

    async def through_the_door(seed):
        async with open_world(seed=seed, paused=True) as world:
            arena.setup(fsm_actors.World(world._driver), 6)
            await world.step(20 * seed)
            await world.save(tmp_path / str(seed), close=True)
        options = {"restore": tmp_path / str(seed), "charts": [arena.fighter], "paused": True}
        async with open_world(**options) as world:
            await world.step(60 - world.tick)
            return await world.digest()

    async def main():
        return await asyncio.gather(*map(through_the_door, range(3)))

    assert asyncio.run(main()) == [trio.run(on_trio, seed) for seed in range(3)]


@on_asyncio
async def test_a_full_mailbox_holds_senders_back_and_a_cancelled_one_sends_nothing():
    async with open_world(mailbox=1, paused=True) as world:
        ref = await world.spawn(walker, None)
        ref.send_nowait(Damage(0))
        with pytest.raises(asyncio.QueueFull):
            ref.send_nowait(Damage(0))
        senders = [asyncio.create_task(ref.send(Damage(0.125))) for _ in range(32)]
        await asyncio.wait(senders, return_when=asyncio.FIRST_COMPLETED)
        assert world.statistics().mailbox_depth <= 1
        last_in_line = asyncio.create_task(ref.send(Damage(0.5)))
        await asyncio.wait([t for t in senders if not t.done()], return_when="FIRST_COMPLETED")
        last_in_line.cancel()
        await asyncio.wait([*senders, last_in_line])
        assert (last_in_line.cancelled(), await ref.ask("hp")) == (True, 1)


@on_asyncio
async def test_a_timeout_reaches_trio_and_the_world_goes_on():
    async with open_world(paused=True) as world, world.subscribe(Played) as records:
        ref = await world.spawn(walker)
        await anext(records)
        for waiting in (ref.wait_for("walk"), world.wait_ticks(1), anext(records)):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(waiting, 0.01)
        assert not ref._actor.extras.waiting
        await ref.send("go")
        assert (await anext(records)).animation == "Walk"


@on_asyncio
async def test_a_cancelled_block_runs_the_exit_hooks():
    exits = []

    class Lamp(State):
        def exit(self, me):
            exits.append(me.state)

    chart = Chart("lamp")
    chart.add_state("on", Lamp)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit, open_world() as world:
            await (await world.spawn(chart)).wait_for("on")
            limit.reschedule(0)
            await asyncio.Event().wait()
    assert exits == ["on"]


@pytest.mark.parametrize("asks", [False, True])
@on_asyncio
async def test_a_failing_hook_cancels_its_own_block_alone(asks):
    async with open_world() as other:
        with pytest.RaisesGroup(ZeroDivisionError):
            async with open_world() as world:
                ref = await world.spawn(walker)
                await (ref.ask if asks else ref.send)("crash")
                await asyncio.Event().wait()
        assert asyncio.current_task().cancelling() == 0
        ref = await other.spawn(walker, on_error="stop")
        with pytest.raises(ZeroDivisionError):
            await ref.ask("crash")


@on_asyncio
async def test_a_cancellation_that_meets_a_crash_is_not_lost():
    async def main():
        with pytest.RaisesGroup(ZeroDivisionError):
            async with open_world() as world:
                (await world.spawn(walker)).send_nowait("crash")
                try:
                    await asyncio.Event().wait()
                finally:
                    task.cancel()
                    await asyncio.sleep(0)
        await asyncio.sleep(0)

    await asyncio.wait([task := asyncio.create_task(main())])
    assert task.cancelled()


@on_asyncio
async def test_a_cancelled_scope_of_anyios_waits_idly_for_the_world_to_close(monkeypatch):
    async def slow_to_end():
        try:
            scope.cancel()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.1)

    waits, wait = [], asyncio.wait
    monkeypatch.setattr(asyncio, "wait", lambda *a, **k: waits.append(1) or wait(*a, **k))
    with anyio.CancelScope() as scope:
        async with open_world() as world:
            await (await world.spawn(working(slow_to_end))).send("go")
            await asyncio.Event().wait()
    assert scope.cancelled_caught
    assert len(waits) < 20


@on_asyncio
async def test_own_errors_and_bad_options_come_out_as_they_are():
    with pytest.raises(KeyError):
        async with open_world():
            raise KeyError
    with pytest.raises(ValueError, match="tick_rate"):
        async with open_world(tick_rate=0):
            pass


@on_asyncio
async def test_tasks_reach_asyncio_with_results_errors_and_cancellation():
    jobs, started, ended = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()

    async def work():
        started.put_nowait(None)
        try:
            return (await jobs.get())()
        except asyncio.CancelledError:
            await asyncio.sleep(0)
            ended.put_nowait("cancelled")
            raise

    async with open_world() as world, world.subscribe(fsm_actors.Emitted) as failures:
        ref = await world.spawn(working(work))

        async def start():
            await ref.send("go")
            await started.get()

        await start()
        jobs.put_nowait(lambda: "done")
        await ref.wait_for("idle")
        await start()
        await ref.send("halt")
        assert await ended.get() == "cancelled"
        await start()
        jobs.put_nowait(lambda: 1 / 0)
        assert "ZeroDivisionError" in (await anext(failures)).value
        await ref.send("halt")
        await start()
    assert ended.get_nowait() == "cancelled"


async def test_call_asyncio_explains_itself_on_plain_trio():
    with pytest.raises(RuntimeError, match=r"fsm_actors\.asyncio\.open_world"):
        await call_asyncio(asyncio.sleep, 0)


def test_the_fastapi_example_on_uvicorn():
    with python(EXAMPLES / "fastapi_doors.py", "--port", 0) as server:
        address = server.printed(r"running on (http://\S+)")
        with httpx.Client(base_url=address, trust_env=False) as http:
            for name, badge in [("back", "guest"), ("front", "staff-1")]:
                answer = http.post(f"/doors/{name}/swipe", params={"badge": badge})
                assert answer.json() == {"answer": "checking"}
            eventually(lambda: http.get("/doors/front").json()["admitted"] == 1)
            assert http.get("/doors/back").json() == {"state": "locked", "admitted": 0}
            assert http.get("/doors/side").status_code == 404
            frame = http.get("/inspector/frame", params={"token": server.printed(r"token=(\S+)")})
            assert frame.json()["roster"] == [["1", "front"], ["2", "back"]]
        server.end(signal.SIGINT)
        assert "Application shutdown complete" in server.output
        assert "Traceback" not in server.output


@on_asyncio
async def test_a_setup_that_cannot_await_stores_no_empty_world(tmp_path):
    async def setup(world, name):
        await world.spawn(walker)

    options = {"store": tmp_path / "rooms.db", "charts": [walker]}
    async with fsm_actors.asyncio.open_worlds(lambda world, name: None, **options) as rooms:
        with pytest.raises(TypeError, match="setup must be `async def`"):
            async with rooms.use("hall"):
                pass
    async with fsm_actors.asyncio.open_worlds(setup, **options) as rooms, rooms.use("hall") as hall:
        assert hall.count() == 1
