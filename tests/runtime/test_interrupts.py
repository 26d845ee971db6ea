"""Ctrl-C never breaks off a tick, unless a hook is stuck."""

import asyncio
import contextlib
import signal
import sqlite3

import pytest
import trio
from support import chart_of, hooks

import fsm_actors.asyncio
from fsm_actors import interrupts, open_world, open_worlds
from fsm_actors.simulation import Simulation


@pytest.fixture(autouse=True)
def _usual_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def pressing(times):
    """Two actors' chart. Each presses Ctrl-C in its third tick, and logs ticks and its exit."""

    def update(me):
        for _ in range(times if len(me.data.log) == 2 else 0):
            signal.raise_signal(signal.SIGINT)
        me.data.log.append("tick")

    return chart_of("a", hooks(update=update, exit=lambda me: me.data.log.append("exit")))


def on_trio(chart, refs):
    async def main():
        async with open_world(paused=True) as world:
            refs.extend(world.spawn(chart) for _ in range(2))
            await world.step(10**6)

    trio.run(main)


def on_asyncio(chart, refs):
    async def main():
        async with fsm_actors.asyncio.open_world(paused=True) as world:
            refs.extend([await world.spawn(chart) for _ in range(2)])
            await world.step(10**6)

    asyncio.run(main())


def in_a_simulation(chart, refs):
    with Simulation(lambda world: refs.extend(world.spawn(chart) for _ in range(2))) as simulation:
        simulation.step(10**6)


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("drive", [on_trio, on_asyncio, in_a_simulation])
def test_the_tick_completes_and_the_exit_hooks_run(drive, times):
    refs = []
    with pytest.raises(KeyboardInterrupt):
        drive(pressing(times), refs)
    one, other = (ref.data.log for ref in refs)
    assert one == other == ["tick"] * max(3, len(one) - 1) + ["exit"]


@pytest.mark.parametrize("drive", [on_trio, on_asyncio, in_a_simulation])
def test_a_later_ctrl_c_breaks_into_a_hook_that_never_returns(drive, monkeypatch):
    def stuck(me):
        while True:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(interrupts, "PATIENCE", 0.05)
    with pytest.raises(KeyboardInterrupt):
        drive(chart_of("a", hooks(update=stuck)), [])


def test_a_second_ctrl_c_ends_asyncio_promptly():
    def update(me):
        signal.raise_signal(signal.SIGINT)
        asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT)
        me.change_state("b")

    chart = chart_of("a b", a={"behavior": hooks(update=update)})

    async def main():
        async with fsm_actors.asyncio.open_world() as world:
            refs.append(await world.spawn(chart))
            await asyncio.Event().wait()

    refs = []
    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    assert refs[0].data.log == ["+b", "-b"]


def test_a_simulation_can_go_on_afterwards():
    simulation = Simulation(lambda world: world.spawn(pressing(1)))
    with pytest.raises(KeyboardInterrupt):
        simulation.step(100)
    assert simulation.world.tick == 3
    simulation.step(2)
    assert [row["tick"] for row in simulation.rows] == [0, 1, 2, 3, 4, 5]


def test_the_users_own_code_is_interrupted_at_once():
    async def main():
        async with open_world():
            signal.raise_signal(signal.SIGINT)
            went_on.append(True)

    went_on = []
    with pytest.raises(KeyboardInterrupt):
        trio.run(main)
    assert not went_on


@pytest.mark.parametrize("times", [1, 2])
def test_every_room_is_saved(tmp_path, times):
    chart, names = pressing(1), ["a", "b", "c"]

    async def main():
        async with open_worlds(store=tmp_path / "db", charts=[chart], paused=True) as worlds:
            for name in names:
                async with worlds.use(name) as world:
                    world.spawn(chart)
            try:
                await world.step(10**6)
            finally:
                if times == 2:  # This one lands while the rooms close.
                    token = trio.lowlevel.current_trio_token()
                    token.run_sync_soon(signal.raise_signal, signal.SIGINT)

    with pytest.RaisesGroup(KeyboardInterrupt, allow_unwrapped=True):
        trio.run(main)
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as store:
        rows = store.execute("SELECT world, snapshot FROM fsm_actors_log WHERE number > 0")
        assert sorted(rows) == [(name, 1) for name in names]
