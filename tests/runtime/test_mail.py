"""Mail, watches and spawns between actors."""

import dataclasses
import datetime

import attrs
import pytest
from support import Body, Call, Note, Updating, chart_of, hooks, only, scripted

from fsm_actors import (
    ANY,
    ActorId,
    Chart,
    ChartError,
    Damage,
    DeadLetter,
    Death,
    Down,
    Restart,
    Spawned,
    open_world,
)


def sender_of(*events, to="target"):
    def update(me):
        for event in events:
            me.send(to, event)

    return chart_of("a", hooks(update=update))


@pytest.mark.parametrize("per_task", [1, 10])
@pytest.mark.parametrize("target_first", [True, False])
async def test_mail_is_handled_next_tick_before_update_at_the_old_time(per_task, target_first):
    chart = scripted(behavior=Updating)
    mail = Call(lambda me: me.data.log.append((me.now, me.sender)))
    async with open_world(paused=True, tick_rate=1, actors_per_task=per_task) as world:
        spawns = [(chart, "target"), (sender_of(mail), "sender")]
        for each, name in spawns if target_first else spawns[::-1]:
            world.spawn(each, name=name)
        await world.step(2)
        assert world["target"].data.log == ["+a", "~a", (1, world["sender"].id), "~a"]


async def test_mail_sent_between_ticks_waits_for_the_next():
    async with open_world(paused=True) as world:
        one, two = world.spawn(scripted()), world.spawn(scripted())
        await one.send(Call(lambda me: me.send(two.id, Note("hello"))))
        await world.settle()
        assert two.data.log == []
        await world.step()
        assert two.data.log == ["hello"]


async def test_each_senders_mail_keeps_its_order_and_none_is_dropped():
    async with open_world(paused=True, mailbox=1, seed=1) as world:
        target = world.spawn(scripted(), name="target")
        for who in "abc":
            world.spawn(sender_of(*(Note((who, number)) for number in range(500))))
        await world.step(2)
        for who in "abc":
            assert [number for name, number in target.data.log if name == who] == list(range(500))


async def killer(seed, per_task=1):
    victim = chart_of("alive dead.", None)
    victim.add_transition("alive", on=Damage, to="dead", do=lambda me, _: me.emit(me.sender))
    records = []
    options = {"paused": True, "seed": seed, "actors_per_task": per_task}
    async with open_world(**options, observer=records.append) as world:
        for _ in range(2):
            world.spawn(sender_of(Damage()))
        world.spawn(victim, name="target")
        await world.step(2)
    return next(record.value for record in records if hasattr(record, "value"))


async def test_a_contest_has_one_winner_per_seed_and_is_fair_across_seeds():
    winners = [await killer(seed) for seed in range(300)]
    assert winners[:60] == [await killer(seed, per_task=3) for seed in range(60)]
    assert winners.count(winners[0]) == pytest.approx(150, abs=30)


async def test_each_sender_comes_first_about_as_often_over_the_ticks():
    async with open_world(paused=True, seed=1, actors_per_task=4) as world:
        target = world.spawn(scripted(), name="target")
        for who in "abc":
            world.spawn(sender_of(Note(who)))
        await world.step(1501)
        firsts = target.data.log[::3]
        assert [firsts.count(who) for who in "abc"] == pytest.approx([500] * 3, abs=60)


async def test_mail_for_a_stopped_or_unknown_actor_is_a_dead_letter():
    records = []
    async with open_world(paused=True, observer=records.append) as world:
        gone, ref = world.spawn(scripted()), world.spawn(scripted())
        await ref.send(Call(lambda me: (me.send(gone.id, "a"), me.send("nobody", "b"))))
        gone.stop()
        await world.step()
        assert world.statistics().dead_letters == 2
        await ref.send(Call(lambda me: me.send(me.id, "unsent at the close")))
    assert only(records, DeadLetter) == [
        DeadLetter("b", "nobody", tick=1),
        DeadLetter("a", gone.id, tick=1, actor=gone.id),
        DeadLetter("unsent at the close", ref.id, tick=1, actor=ref.id),
    ]


async def test_reply_mails_the_sender_even_after_being_postponed():
    server = chart_of("busy free", busy={"postpone": "ping"})
    server.add_transition("busy", after=0.1, to="free")
    server.add_transition("free", on="ping", do=lambda me, _: me.reply(Note("pong")))
    async with open_world(paused=True) as world:
        world.spawn(server, name="server")
        client = world.spawn(scripted())
        await client.send(Call(lambda me: me.send("server", "ping")))
        await world.step(7)
        assert client.data.log == ["pong"]


@attrs.define
class Loose:
    value: int = 0


@dataclasses.dataclass
class LooseDataclass:
    value: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Firm:
    value: object = 0


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (Loose(), "Loose is mutable. Declare Loose with @attrs.frozen"),
        (LooseDataclass(), r"@dataclass\(frozen=True\)"),
        (Note([1]), r"Note\.value is a mutable list. Use a tuple"),
        (Firm((1, Note({}))), r"Firm\.value\[1\]\.value is a mutable dict"),
        (Note(Loose()), r"Note\.value is mutable"),
        (Note(object()), "is a mutable object"),
        (Damage, "is a class"),
    ],
)
async def test_mutable_mail_is_refused_with_the_fix(event, message):
    async with open_world(paused=True, on_error="stop") as world:
        ref = world.spawn(scripted())
        with pytest.raises(TypeError, match=message):
            await ref.send(event)
        with pytest.raises(TypeError, match=message):
            await ref.ask(Call(lambda me: me.send(me.id, event)))


async def test_immutable_values_of_any_kind_may_travel():
    value = Firm((frozenset({1}), b"x", datetime.date(2020, 1, 1), Death(), None))
    async with open_world(paused=True) as world:
        ref = world.spawn(scripted())
        await ref.send(Note(value))
        await world.settle()
        assert ref.data.log == [value]


def watcher_chart():
    chart = scripted()
    chart.add_transition(ANY, on=Down, do=lambda me, down: me.data.log.append(down))
    return chart


async def test_down_comes_once_after_the_last_mail_with_the_reason():
    last_words = hooks(exit=lambda me: me.send("watcher", Note("bye")))
    async with open_world(paused=True) as world:
        watcher = world.spawn(watcher_chart(), name="watcher")
        target = world.spawn(chart_of("a", last_words), name="target")
        await watcher.send(Call(lambda me: (me.watch("target"), me.watch(target.id))))
        await world.step(2)
        target.stop()
        await world.step(3)
        assert watcher.data.log == ["bye", Down(target.id, "stopped")]


async def test_watching_an_actor_that_is_going_or_gone():
    async with open_world(paused=True) as world:
        watcher, target = world.spawn(watcher_chart()), world.spawn(chart_of("z."))
        for who in (target.id, target.id, "nobody"):
            await watcher.send(Call(lambda me, who=who: me.watch(who)))
            await world.step()
        assert watcher.data.log == [
            Down(target.id, "finished"),
            Down(target.id, "missing"),
            Down("nobody", "missing"),
        ]


async def test_actors_that_watch_each_other_may_stop_together():
    async with open_world(paused=True) as world:
        refs = [world.spawn(watcher_chart()) for _ in range(3)]
        await world.broadcast(Call(lambda me: [me.watch(ref.id) for ref in refs]))
        await world.step()
        refs[0].stop()
        refs[1].stop()
        await world.step()
        assert {down.actor for down in refs[2].data.log} == {refs[0].id, refs[1].id}
        assert world.statistics().dead_letters == 0


@pytest.mark.parametrize("per_task", [1, 10])
async def test_killing_and_spawning_in_one_tick(per_task):
    def act(me):
        if me.now == 5:
            me.send("b", Death())
            me.spawn(bystander, tags=["d"])

    bystander = chart_of("a", hooks(update=lambda me: me.data.log.append(me.now)))
    victim = chart_of("a z.", Updating)
    victim.add_transition("a", on=Death, to="z")
    async with open_world(paused=True, tick_rate=1, actors_per_task=per_task) as world:
        world.spawn(chart_of("a", hooks(update=act)))
        b, c = world.spawn(victim, name="b"), world.spawn(bystander)
        await world.step(5)
        (d,) = world.actors("d")
        assert (d.state, d.data.log) == ("a", [])
        await world.step(1)
        assert (b.alive, c.data.log, d.data.log) == (False, [1, 2, 3, 4, 5, 6], [6])


async def test_child_ids_come_from_the_parent_and_do_not_grow():
    def beget(me):
        if me.data.hp:
            me.spawn(chart, Body(hp=me.data.hp - 1))

    async def family(strangers):
        records = []
        async with open_world(paused=True, observer=records.append) as world:
            world.spawn(chart, Body(hp=200))
            for _ in range(strangers):
                world.spawn(chart, Body(hp=3))
            await world.settle()
        return only(records, Spawned)[:201]

    chart = chart_of("a", hooks(enter=beget))
    line = await family(0)
    assert line == await family(3)
    assert [record.parent for record in line[1:]] == [record.actor for record in line[:-1]]
    assert len({record.actor for record in line}) == 201
    assert len({len(repr(record.actor)) for record in line[1:]}) == 1
    assert all(isinstance(record.actor, ActorId) for record in line)


@pytest.mark.parametrize("children", [1, 2, 10])
async def test_a_chain_of_spawns_on_entry_is_capped(children):
    chart = chart_of("a", hooks(enter=lambda me: [me.spawn(chart) for _ in range(children)]))
    records = []
    with pytest.RaisesGroup(pytest.RaisesExc(ChartError, match="actor 1 keep spawning")):
        async with open_world(paused=True, actors_per_task=1000, observer=records.append) as world:
            world.spawn(chart)
            await world.settle()
    assert 1000 < len(only(records, Spawned)) <= 10_000


async def test_no_two_running_actors_share_mutable_data():
    async with open_world(paused=True, on_error=Restart()) as world:
        body = Body()
        first = world.spawn(scripted(), body)
        with pytest.raises(ValueError, match="Another actor has this Body"):
            world.spawn(scripted(), body)
        with pytest.raises(ValueError, match="deepcopy"):
            await first.ask(Call(lambda me: me.spawn(scripted(), me.data)))
        await world.settle()  # That restarted it, with a copy.
        with pytest.raises(ValueError, match="Another actor"):
            world.spawn(scripted(), first.data)
        first.stop()
        await world.settle()
        constant, plain = Note(), Chart("plain")
        plain.add_state("a")
        for data in (body, first.data, constant, constant, None, None):
            world.spawn(plain, data)
        assert world.count() == 6


async def test_looking_up_a_stopped_actor_says_what_to_do():
    async with open_world(paused=True) as world:
        world.spawn(scripted(), name="base").stop()
        await world.settle()
        with pytest.raises(KeyError, match=r"known as 'base'\. To read one that has stopped"):
            world["base"]
