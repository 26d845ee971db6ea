import pytest
import trio
from support import chart_of, hooks
from walkers import walker

from fsm_actors import Damage, SaveError, WorldClosed, open_worlds


def setup(world, name):
    world.spawn(walker, name="ann")


def saved_in(folder, **options):
    return open_worlds(setup, store=folder / "rooms.db", charts=[walker], **options)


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
    async with saved_in(tmp_path) as worlds:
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
    async with open_worlds(lambda *_: 1 / 0, store=tmp_path / "db", charts=[walker]) as worlds:
        with pytest.raises(ZeroDivisionError):
            await hit(worlds)
        assert await worlds.stored() == []
    assert [path.name for path in tmp_path.iterdir()] == ["db"]


async def test_a_first_enter_that_fails_reaches_the_user():
    doomed = chart_of("a", hooks(enter=lambda me: 1 / 0))
    async with open_worlds(lambda world, _: world.spawn(doomed)) as worlds:
        with pytest.RaisesGroup(ZeroDivisionError), trio.fail_after(20):
            await hit(worlds)


async def test_a_damaged_save_is_reported_and_kept(tmp_path, autojump_clock):
    (tmp_path / "world-a.json").write_text("{")
    async with saved_in(tmp_path, saves=tmp_path) as worlds:
        with pytest.raises(SaveError, match=r"world-a\.json"):
            await hit(worlds)
    assert (tmp_path / "world-a.json").read_text() == "{"


@pytest.mark.parametrize("name", ["", "x" * 300, 7])
async def test_a_bad_name(name):
    async with open_worlds(setup) as worlds:
        with pytest.raises(ValueError, match="name"):
            await hit(worlds, name)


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
    [
        ({"tickrate": 1}, "tickrate"),
        ({"record": "f"}, "share"),
        ({"saves": "f"}, "Add store="),
        ({"store": "f"}, "charts"),
    ],
)
async def test_mistakes_in_the_options_show_at_once(options, word):
    with pytest.raises(TypeError, match=word):
        async with open_worlds(**options):
            pass
