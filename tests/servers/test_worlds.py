import shutil

import pytest
import trio
from walkers import walker

from fsm_actors import Damage, SaveError, WorldClosed, open_worlds


def setup(world, name):
    world.spawn(walker, name="ann")


def saved_in(folder, **options):
    return open_worlds(setup, saves=folder, charts=[walker], **options)


async def hit(worlds, name="a"):
    async with worlds.use(name) as world:
        await world["ann"].send(Damage(1))
        return await world["ann"].ask("hp")


async def test_users_share_one_world_that_closes_a_while_after_the_last(autojump_clock):
    filled = []

    async def slow_setup(world, name):
        await trio.sleep(1)
        filled.append(name)
        setup(world, name)

    async with open_worlds(slow_setup, linger=10) as worlds:
        async with trio.open_nursery() as nursery:
            for name in "aab":
                nursery.start_soon(hit, worlds, name)
        async with worlds.use("a") as world:
            await trio.sleep(60)
            assert (sorted(filled), dict(worlds)) == (["a", "b"], {"a": world})
            assert world["ann"].data.hp == 3
        await trio.sleep(9)
        assert "a" in worlds
        await trio.sleep(2)
        assert not worlds
    with pytest.raises(WorldClosed):
        await hit(worlds)


async def test_no_input_is_lost_when_use_races_with_closing(tmp_path, autojump_clock):
    async with saved_in(tmp_path, linger=0) as worlds:
        for turns, hp in enumerate([4, 3, 2, 1]):
            assert await hit(worlds) == hp
            for _ in range(2 * turns):
                await trio.lowlevel.checkpoint()


async def test_a_cancelled_block_still_saves(tmp_path, autojump_clock):
    with trio.move_on_after(1):
        async with saved_in(tmp_path) as worlds:
            await hit(worlds)
            await trio.sleep_forever()
    async with saved_in(tmp_path, tick_rate=10) as worlds:
        assert await hit(worlds) == 3
        assert worlds["a"].tick == 60


async def test_a_failing_world_ends_alone(caplog, autojump_clock):
    async with open_worlds(setup) as worlds:
        await hit(worlds, "b")
        async with worlds.use("a") as world:
            await world["ann"].send("crash")
            with pytest.raises(WorldClosed):
                await world.wait_ticks(5)
        assert (await hit(worlds, "a"), await hit(worlds, "b")) == (4, 3)
    assert "World 'a' failed" in caplog.text
    assert "ZeroDivisionError" in caplog.text


async def test_a_failing_setup_reaches_the_user_and_saves_nothing(tmp_path, autojump_clock):
    async with open_worlds(lambda *_: 1 / 0, saves=tmp_path, charts=[walker]) as worlds:
        with pytest.raises(ZeroDivisionError):
            await hit(worlds)
    assert list(tmp_path.iterdir()) == []


async def test_a_damaged_save_is_reported_and_kept(tmp_path, autojump_clock):
    (tmp_path / "world-a.json").write_text("{")
    async with saved_in(tmp_path) as worlds:
        with pytest.raises(SaveError, match=r"world-a\.json"):
            await hit(worlds)
    assert (tmp_path / "world-a.json").read_text() == "{"


async def test_a_world_that_cannot_be_saved_carries_on(tmp_path, autojump_clock):
    folder = tmp_path / "saves"
    with pytest.raises(FileNotFoundError):
        async with saved_in(folder) as worlds:
            await hit(worlds)
            folder.rmdir()
            with pytest.raises(FileNotFoundError):
                await worlds.close("a")
            await trio.sleep(100)
            folder.mkdir()
            await trio.sleep(100)
            assert not worlds
            assert await hit(worlds) == 3
            shutil.rmtree(folder)


async def test_any_name_stays_in_the_folder_and_apart_from_the_others(tmp_path, autojump_clock):
    names = ["a", "A", "../a", "%41", "é", "."]
    async with saved_in(tmp_path / "saves") as worlds:
        assert [await hit(worlds, name) for name in names] == [4] * 6
        for name in ("", "x" * 300):
            with pytest.raises(ValueError, match="name"):
                await hit(worlds, name)
    assert len({path.name.lower() for path in tmp_path.glob("saves/*")}) == 6


async def test_a_world_that_its_user_closed_is_let_go(tmp_path, autojump_clock, caplog):
    async with saved_in(tmp_path, linger=1) as worlds:
        async with worlds.use("a") as world:
            await world.save(tmp_path / "elsewhere.json", close=True)
        await trio.sleep(2)
        assert (len(worlds), caplog.text) == (0, "")


async def test_the_limit(autojump_clock):
    async with open_worlds(setup, limit=1) as worlds:
        await hit(worlds, "a")
        with pytest.raises(trio.WouldBlock, match="limit"):
            await hit(worlds, "b")
        await worlds.close("a")
        assert await hit(worlds, "b") == 4


@pytest.mark.parametrize(
    ("options", "word"),
    [({"tickrate": 1}, "tickrate"), ({"record": "f"}, "share"), ({"saves": "f"}, "charts")],
)
async def test_mistakes_in_the_options_show_at_once(options, word):
    with pytest.raises(TypeError, match=word):
        async with open_worlds(**options):
            pass
