"""What would spoil a save is said early, and what a restore changes is said or done."""

import datetime
from hashlib import blake2b

import pytest
from support import Body, Call, Note, chart_of, hooks, scripted

from fsm_actors import Crashed, Restart, State, open_world, open_worlds
from fsm_actors.simulation import Scenario, Simulation, run
from fsm_actors.simulation.runner import SaveCheck

chart = scripted()
crash = Call(lambda me: 1 / 0)


def rooms_in(folder, data=None):
    options = {"store": folder / "rooms.db", "charts": [chart]}
    return open_worlds(lambda world, _: world.spawn(chart, data, name="it"), **options)


def test_a_run_that_cannot_be_saved_fails_before_its_first_tick(tmp_path):
    ticks = []
    ticking = chart_of("a", hooks(update=ticks.append))
    with pytest.raises(TypeError, match=r"data\.log\[0\] is a builtin"):
        run(Scenario(lambda world: world.spawn(ticking, Body(log=[print]))), save=tmp_path / "s")
    assert ticks == []


def test_a_run_that_cannot_be_saved_for_a_while_warns_once_and_goes_on(
    tmp_path, monkeypatch, caplog
):
    def update(me):
        me.data.log[:] = [print] if me.now < 1 else []

    monkeypatch.setattr(SaveCheck, "is_due", True)
    ticking = chart_of("a", hooks(update=update))
    crowd = Scenario(lambda world: [world.spawn(ticking) for _ in range(3)])
    run(crowd, ticks=90, save=tmp_path / "s")
    assert caplog.text.count("data.log[0] is a builtin") == 1
    assert (tmp_path / "s").exists()


async def test_a_room_that_cannot_be_saved_does_not_open(tmp_path, autojump_clock):
    async with rooms_in(tmp_path, Body(log=[print])) as rooms:
        with pytest.raises(TypeError, match=r"data\.log\[0\] is a builtin"):
            async with rooms.use("hall"):
                pass


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda me: me.spawn(chart.copy("other")), "chart 'other' is needed"),
        (lambda me: me.data.log.append(type("Hidden", (list,), {})()), "no class named 'Hidden'"),
    ],
)
async def test_a_room_says_once_what_would_keep_it_from_opening(tmp_path, spoil, warning, caplog):
    spoiler = chart_of("a", hooks(update=lambda me: me.now < 0.02 and spoil(me)))
    options = {"store": tmp_path / "rooms.db", "charts": [spoiler], "paused": True}
    async with open_worlds(**options) as rooms, rooms.use("hall") as world:
        world.spawn(spoiler)
        await world.flush()
        assert caplog.text == ""
        await world.step()
        await world.flush()
        assert "World 'hall' cannot be opened again" in caplog.text
    assert caplog.text.count(warning) == 1


async def test_a_room_that_closes_at_once_still_names_a_missing_chart(tmp_path, caplog):
    async with rooms_in(tmp_path) as rooms, rooms.use("hall") as world:
        world.spawn(chart.copy("other"))
        await world.settle()
    assert "chart 'other' is needed" in caplog.text


async def test_a_room_keeps_a_date_that_came_as_mail(tmp_path, autojump_clock):
    day = datetime.date(2030, 1, 1)
    async with rooms_in(tmp_path) as rooms, rooms.use("hall") as world:
        await world["it"].send(Note(day))
    async with rooms_in(tmp_path) as rooms, rooms.use("hall") as world:
        assert world["it"].data.log == [day]


async def test_a_folders_long_and_odd_names_are_found(tmp_path):
    files = {
        "龍" * 22: "%e9%be%8d" * 22,
        "龍" * 23: "%e9%be%8d" * 10
        + f".{blake2b(('龍' * 23).encode(), digest_size=16).hexdigest()}",
        "A/\ud800": "%41%2f%ed%a0%80",
    }
    for name, stem in files.items():
        async with open_world(metadata={"name": name}) as world:
            await world.save(tmp_path / f"world-{stem}.json")
    async with open_worlds(store=tmp_path / "db", saves=tmp_path, charts=[chart]) as rooms:
        for name in files:
            async with rooms.use(name, create=False) as world:
                assert world.metadata == {"name": name}


@pytest.mark.parametrize("by_a_hook", [False, True])
async def test_a_second_chart_of_one_name_is_named_at_its_spawn(by_a_hook, caplog):
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted())
        world.spawn(scripted())
        assert caplog.text == ""
        for _ in range(2):
            if by_a_hook:
                await ref.send(Call(lambda me: me.spawn(scripted("b"))))
            else:
                world.spawn(scripted("b"))
        await world.settle()
    assert caplog.text.count("Two different charts are named 'test'") == 1


@pytest.mark.parametrize("forked", [False, True])
async def test_a_restores_on_error_holds_for_actors_with_none_of_their_own(tmp_path, forked):
    async with open_world(paused=True, on_error="stop") as world:
        world.spawn(chart, Body(hp=7), name="plain")
        world.spawn(chart, name="own", on_error="stop")
        await world["plain"].send(Call(lambda me: me.spawn(chart, tags=["child"])))
        await world.step()
        if forked:
            with Simulation.from_world(world) as fork:
                fork.save(tmp_path / "s")
        else:
            await world.save(tmp_path / "s")
    options = {"charts": [chart], "paused": True, "on_error": Restart()}
    async with open_world(restore=tmp_path / "s", **options) as world:
        refs = [world["plain"], *world.actors("child"), world["own"]]
        await refs[0].send(Call(lambda me: setattr(me.data, "hp", 0)))
        for ref in refs:
            await ref.send(crash)
        await world.settle()
        assert ([ref.alive for ref in refs], refs[0].data.hp) == ([True, True, False], 7)


async def test_an_attribute_that_is_newer_than_the_save(tmp_path):
    class Chase(State):
        def update(self, me, dt):
            self.repath += 1

    async def crashes(behavior, **options):
        records = []
        options |= {"charts": [chart_of("a", behavior)], "observer": records.append}
        async with open_world(paused=True, on_error="stop", **options) as world:
            if not world.count():
                world.spawn(*options["charts"])
            await world.step()
        return [" ".join(r.error.__notes__) for r in records if isinstance(r, Crashed)]

    async with open_world(paused=True) as world:
        world.spawn(chart_of("a", None))
        await world.save(path := tmp_path / "s")
    assert await crashes(type("Chase", (Chase,), {"repath": 0}), restore=path) == []
    (notes,) = await crashes(Chase, restore=path)
    assert "older than the attribute 'repath', give Chase a default" in notes
    (notes,) = await crashes(Chase)
    assert "save" not in notes
