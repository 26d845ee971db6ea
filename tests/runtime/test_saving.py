"""Saving and restoring worlds and lone machines."""

import collections
import dataclasses
import enum
import gc
import json
import os
import sys

import attrs
import pytest
import trio
import trio.testing
from support import Body, Call, Note, Traced, chart_of, hooks, log, run, scripted, started

from fsm_actors import (
    ANY,
    ActorStopped,
    Chart,
    Damage,
    Down,
    Restart,
    SaveError,
    State,
    TaskFailed,
    WorldClosed,
    load_machine,
    open_world,
    rename_state,
    save_machine,
)

Flag = enum.Flag("Flag", ["A", "B"])
Pair = collections.namedtuple("Pair", ["a", "b"])


@dataclasses.dataclass
class Box:
    item: object


@pytest.fixture
def path(tmp_path):
    return tmp_path / "world.json"


async def save_one(path, chart, data=None, ticks=0, events=(), **options):
    async with open_world(paused=True, seed=1, **options) as world:
        ref = world.spawn(chart, data, name="it")
        for event in events:
            await ref.send(event)
        await world.step(ticks)
        digest = world.digest()
        await world.save(path, close=True)
    return ref, digest


def restore(path, *charts, **options):
    return open_world(restore=path, charts=charts, paused=True, **options)


def timed_chart():
    chart = chart_of("a b")
    chart.add_transition("a", after=10, to="b")
    return chart


async def test_a_timer_carries_on_and_no_hook_runs_twice(path):
    ref, digest = await save_one(path, timed_chart(), ticks=80, tick_rate=20)
    assert ref.data.log == ["+a"]
    async with restore(path, timed_chart()) as world:
        assert (world.digest(), world.tick, world.tick_rate, world.seed) == (digest, 80, 20, 1)
        await world.step(119)
        assert world["it"].data.log == ["+a"]
        await world.step(1)
        assert world["it"].data.log == ["+a", "-a", "+b"]
        assert str(world.spawn(timed_chart()).id) == "2"


async def test_a_restored_world_runs_by_the_clock_from_its_tick(path, autojump_clock):
    await save_one(path, timed_chart(), ticks=240)
    async with open_world(restore=path, charts=[timed_chart()]) as world:
        await world["it"].wait_for("b")
        assert (world.now, trio.current_time()) == pytest.approx((10, 6))


async def test_every_kind_of_plain_value_comes_back_as_it_was(path):
    values = [
        *(None, True, 1, 1.0, -0.0, float("inf"), 2**70, 1j, "é\ud800", b"x", bytearray(b"y")),
        *([1, [2]], (1, (2,)), {1, 2}, frozenset({"a"}), {"b": 1, "a": 2}, {1: 2}, {"$": "x"}),
        *(collections.deque([1], 5), collections.Counter("aab"), collections.OrderedDict(a=1)),
        *(collections.defaultdict(list, a=[1]), Flag.A, Flag.A | Flag.B, Flag(0), Pair(1, 2)),
        *(Note(Damage(2)), Box([Box(1)]), [{"$shared": 1}]),
    ]
    chart = scripted(public=("hp",))
    keep_own = Call(lambda me: me.data.log.extend([me.id, me.view(me.id)]))
    async with open_world(paused=True) as world:
        ref = world.spawn(chart, Body(log=values))
        await world.step()
        await ref.send(keep_own)
        await world.save(path)
    async with restore(path, chart, classes=[Flag, Pair, Box]) as world:
        assert repr(world.actors()[0].data) == repr(ref.data)


async def test_two_paths_to_one_object_stay_one_object(path):
    class Follow(State):
        def enter(self, me):
            self.route, self.body = me.data.log[0], me.data

        def update(self, me, dt):
            self.route.pop()
            self.body.hp -= 1

    chart = chart_of("a", Follow)
    await save_one(path, chart, Body(log=[[1, 2, 3]]), ticks=1)
    async with restore(path, chart) as world:
        await world.step()
        assert world["it"].data == Body(hp=3, log=[[1]])


async def test_what_is_under_way_between_actors_is_kept(path):
    chart = scripted(public=("hp",))
    chart.add_transition(ANY, on=Down, do=lambda me, down: me.data.log.append(down.reason))
    async with open_world(paused=True) as world:
        one, two = world.spawn(chart, name="one"), world.spawn(chart, name="two")
        await one.send(Call(lambda me: me.watch("two")))
        await world.step()
        await two.send(Call(lambda me: (me.send("one", Note("last words")), me.stop())))
        await world.settle()
        world.spawn(chart, Body(hp=9), name="two")
        await world.save(path)
    async with restore(path, chart) as world:
        look = Call(lambda me: me.reply(me.view("two").hp))
        assert await world["one"].ask(look) == 5
        await world.step()
        assert await world["one"].ask(look) == 9
        assert world["one"].data.log == ["last words", "stopped"]


async def test_a_running_task_arrives_as_task_failed(path):
    chart = chart_of("a", hooks(enter=lambda me: me.start_task(trio.sleep_forever)))
    chart.add_transition("a", on=TaskFailed, do=lambda me, e: me.data.log.append(str(e.error)))
    await save_one(path, chart)
    async with restore(path, chart) as world:
        await world.settle()
        assert world["it"].data.log == ["The task was still running when the world was saved."]


async def test_a_postponed_failure_keeps_its_kind_and_message(path):
    async def fail():
        raise KeyError("gone")

    chart = chart_of("a b", hooks(), a={"postpone": TaskFailed})
    chart.add_transition("a", on="work", do=lambda me, _: me.start_task(fail))
    chart.add_transition("a", after=1, to="b")
    chart.add_transition("b", on=TaskFailed, do=lambda me, e: me.data.log.append(e.error))
    async with open_world(paused=True) as world:
        await world.spawn(chart, name="it").send("work")
        await trio.testing.wait_all_tasks_blocked()
        await world.save(path, close=True)
        digest = json.loads(path.read_text())["actors"]
    async with restore(path, chart) as world:
        await world.save(path)
        assert json.loads(path.read_text())["actors"] == digest
        await world.step(60)
        (error,) = world["it"].data.log
        assert (isinstance(error, KeyError), str(error)) == (True, "'gone'")


async def test_a_restart_after_a_restore_begins_from_the_spawn_data(path):
    await save_one(path, scripted(), Body(hp=7), events=[Note(1)], on_error=Restart(1))
    async with restore(path, scripted()) as world:
        await world["it"].send(Call(lambda me: 1 / 0))
        await world.settle()
        assert world["it"].data == Body(hp=7)


async def test_save_and_close_loses_no_accepted_event_and_repeats_none(path, autojump_clock):
    async def client(name):
        with pytest.raises(ActorStopped):
            for number in range(10**6):
                await ref.send(Note((name, number)))
                accepted.append((name, number))

    accepted, records = [], []
    chart = scripted(behavior=Traced)
    async with trio.open_nursery() as clients:
        async with open_world(mailbox=2, observer=records.append) as world:
            ref = world.spawn(chart, name="it")
            for name in "abc":
                clients.start_soon(client, name)
            while len(accepted) < 20:
                await trio.lowlevel.checkpoint()
            records.clear()
            await world.save(path, close=True)
            with pytest.raises(WorldClosed):
                world.spawn(chart)
    async with restore(path, chart) as world:
        assert sorted(world["it"].data.log[1:]) == sorted(accepted)
    assert (records, ref.data.log.count("-a")) == ([], 0)


@pytest.mark.parametrize("close", [False, True])
async def test_a_failed_save_leaves_the_old_file_and_the_world(path, close, autojump_clock):
    path.write_text("the old save")
    async with open_world() as world:
        world.spawn(scripted())
        ref = world.spawn(scripted(), Body(log=[print]))
        with pytest.raises(TypeError, match=r"actor 2 .* data\.log\[0\] is a builtin"):
            await world.save(path, close=close)
        await ref.send(Call(lambda me: me.data.log.clear()))
        with pytest.raises(FileNotFoundError, match=r"nowhere.world\.json"):
            await world.save(path.parent / "nowhere" / path.name, close=close)
        await world.wait_ticks(2)
    assert (os.listdir(path.parent), path.read_text()) == ([path.name], "the old save")


def guard_chart(data_class, states="idle walk", extra=None):
    first, *others = states.split()
    chart = Chart("guard", data_class)
    for key in (first, *others):
        chart.add_state(key)
    if extra:
        extra(chart)
    if others:
        chart.add_transition(first, after=1, cooldown=5, to=others[0])
        chart.add_transition(others[0], after=1, to=first)
    return chart


def guard_class(kind="attrs", **fields):
    if kind == "attrs":
        return attrs.make_class("Guard", {n: attrs.field(default=v) for n, v in fields.items()})
    made = [
        (n, object, dataclasses.field(default_factory=lambda v=v: v)) for n, v in fields.items()
    ]
    return dataclasses.make_dataclass("Guard", made)


@pytest.mark.parametrize("kind", ["attrs", "dataclass"])
async def test_a_new_field_with_a_default_loads(path, kind):
    old = guard_class(kind, hp=5)
    await save_one(path, guard_chart(old), old(hp=2))
    async with restore(path, guard_chart(guard_class(kind, hp=5, mana=3))) as world:
        assert repr(world["it"].data) == "Guard(hp=2, mana=3)"


async def test_new_rows_leave_old_timers_and_cooldowns_with_their_own(path):
    def more_rows(chart):
        chart.add_transition("walk", after=0.75, cooldown=9, do=lambda me: me.emit(me.now))

    await save_one(path, guard_chart(None), ticks=90)
    records = []
    async with restore(path, guard_chart(None, extra=more_rows), observer=records.append) as world:
        await world.step(290)
    assert [(record.tick, type(record).__name__) for record in records[:3]] == [
        (105, "Emitted"),
        (120, "Changed"),
        (360, "Changed"),
    ]


@pytest.mark.parametrize(
    ("charts", "message"),
    [
        ([], "actor 1: chart 'guard' is needed"),
        ([guard_chart(guard_class(hp=1), "idle walks")], "no state 'walk'. Did you mean 'walks'"),
        ([guard_chart(guard_class(hps=1))], "Guard has no field 'hp'. Did you mean 'hps'"),
        ([guard_chart(guard_class(mana=attrs.NOTHING, hp=1))], r"Guard\.mana is not in the file"),
    ],
)
async def test_a_game_that_no_longer_fits_is_told_why(path, charts, message):
    await save_one(path, guard_chart(guard_class(hp=5)), ticks=90)
    with pytest.raises(SaveError, match=message) as caught:
        async with restore(path, *charts):
            pass
    assert str(caught.value).startswith(f"{path}: actor 1: ")


async def test_migrating_a_field_and_a_state(path):
    def migrate(save):
        assert save["metadata"] == {"game": 1}
        rename_state(save, "guard", "walk", "patrol")
        for actor in save["actors"]:
            actor["data"]["health"] = actor["data"].pop("hp")

    await save_one(path, guard_chart(guard_class(hp=2)), ticks=90, metadata={"game": 1})
    chart = guard_chart(guard_class(health=9), "idle patrol")
    async with restore(path, chart, migrate=migrate, metadata={"game": 2}) as world:
        ref = world["it"]
        assert (ref.state, ref.data.health, world.metadata) == ("patrol", 2, {"game": 2})
        await world.step(269)
        assert ref.state == "idle"  # the cooldown came along
        await world.step(1)
        assert ref.state == "patrol"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged or cut off at line 2"),
        (lambda text: "", "damaged or cut off"),
        (lambda text: text.replace('"hp":5', '"hp":6'), "do not match its checksum"),
        (lambda text: text.replace('"version":3', '"version":4'), "format version 4"),
        (lambda text: "[1]", "not an fsm_actors world save"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace("world save", "machine save"), "It is an fsm_actors machine"),
    ],
)
async def test_a_damaged_file_is_named(path, damage, message):
    await save_one(path, timed_chart())
    path.write_text(damage(path.read_text()))
    with pytest.raises(SaveError, match=rf"world\.json: .*{message}"):
        async with restore(path, timed_chart()):
            pass


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_save_survives_being_reformatted(path, encoding):
    _, digest = await save_one(path, timed_chart(), Body(log=["é"]))
    pretty = json.dumps(json.loads(path.read_text()), indent=2, ensure_ascii=False)
    path.write_text(pretty, encoding, newline="\r\n")
    async with restore(path, timed_chart()) as world:
        assert world.digest() == digest


@pytest.mark.parametrize("name", ["this:Secret", "subprocess:Popen", "builtins:print"])
async def test_loading_imports_and_calls_nothing_that_the_file_names(path, name):
    await save_one(path, timed_chart())
    save = json.loads(path.read_text())
    save["checksum"], save["actors"][0]["data"]["log"] = None, [{"$": name}]
    path.write_text(json.dumps(save))
    with pytest.raises(SaveError, match="know of no class named"):
        async with restore(path, timed_chart()):
            pass
    assert "this" not in sys.modules


async def test_namesakes_are_told_apart_or_refused(path):
    first, second = guard_class(hp=1), guard_class(hp=2)
    charts = [guard_chart(first), guard_chart(second).copy("other")]
    async with open_world(paused=True) as world:
        for chart in charts:
            world.spawn(chart)
        await world.save(path)
        world.spawn(guard_chart(first, "only"))
        with pytest.raises(ValueError, match="Two different charts are named 'guard'"):
            await world.save(path)
    async with restore(path, *charts) as world:
        assert [type(ref.data) for ref in world.actors()] == [first, second]


async def test_an_option_that_contradicts_the_save_is_refused(path):
    await save_one(path, timed_chart())
    with pytest.raises(ValueError, match=r"tick_rate is 30, but .* has 60"):
        async with restore(path, timed_chart(), tick_rate=30):
            pass


def test_a_lone_machine_saves_too(path):
    chart = timed_chart()
    chart.add_transition("a", after=(0, 1), cooldown=0.7, do=log("chime"))
    machine = started(chart)
    run(machine, 240)
    save_machine(machine, path)
    twin = load_machine(path, chart)
    for each in (machine, twin):
        run(each, 359)
        assert each.state == "a"
        run(each, 1)
    assert (twin.state, twin.data, twin.seed) == ("b", machine.data, 1)
    with pytest.raises(SaveError, match="of chart 'test', not 'other'"):
        load_machine(path, chart.copy("other"))


@pytest.mark.parametrize("record", [False, True])
async def test_charts_of_one_name_must_be_alike_in_every_value(path, record):
    def guard(wait, limit):
        chart = chart_of("a b", hooks(update=lambda me: me.data.hp > limit))
        chart.add_transition("a", after=wait, to="b")
        return chart

    for different in (guard(2, 1), guard(1, 2)):
        async with open_world(paused=True, record=path if record else None) as world:
            world.spawn(guard(1, 1))
            world.spawn(guard(1, 1))
            with pytest.raises(ValueError, match="Two different charts are named 'test'"):
                world.spawn(different)
                await world.save(path)


def test_a_renamed_source_keeps_its_rows_cooldown(path):
    def looter(key):
        chart = chart_of(f"{key} idle", None)
        chart.add_transition([key, "idle"], on="loot", cooldown=float("inf"), do=log("loot"))
        return chart

    machine = started(looter("attack"))
    machine.send("loot")
    save_machine(machine, path)
    twin = load_machine(
        path, looter("strike"), migrate=lambda s: rename_state(s, "test", "attack", "strike")
    )
    twin.send("loot")
    assert twin.data.log == ["loot"]


@attrs.define
class Wolf:
    class Mood(enum.Enum):
        ANGRY = 1


@attrs.define
class Sheep:
    class Mood(enum.Enum):
        ANGRY = 1


async def test_nested_namesakes_come_back_as_themselves(path):
    moods = [Wolf.Mood.ANGRY, Sheep.Mood.ANGRY]
    await save_one(path, timed_chart(), Body(log=list(moods)))
    async with restore(path, timed_chart(), classes=[Wolf, Sheep]) as world:
        assert world["it"].data.log[:2] == moods


@pytest.mark.parametrize("collecting", [True, False])
async def test_the_garbage_collector_is_left_as_it_was_also_after_a_failure(tmp_path, collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        async with open_world(paused=True) as world:
            await world.save(tmp_path / "fine")
            world.spawn(scripted(), Body(log=[object()]))
            with pytest.raises(TypeError, match="not a plain value"):
                await world.save(tmp_path / "failed")
        assert gc.isenabled() is collecting
    finally:
        gc.enable()


async def test_a_restart_can_keep_the_data_also_across_a_save(tmp_path):
    chart, path = scripted(), tmp_path / "save.json"
    hurt_and_crash = Call(lambda me: (setattr(me.data, "hp", me.data.hp - 1), 1 / 0))
    async with open_world(paused=True, on_error=Restart(keep_data=True)) as world:
        await world.spawn(chart, Body(hp=9), name="it").send(hurt_and_crash)
        await world.save(path)
    for policy, hp in [(None, 7), (Restart(), 8)]:
        async with open_world(restore=path, charts=[chart], paused=True, on_error=policy) as world:
            await world["it"].send(hurt_and_crash)
            await world.settle()
            assert (world["it"].data.hp, world.statistics().restarts) == (hp, 1)
