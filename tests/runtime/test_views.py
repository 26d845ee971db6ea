"""Views and spatial queries."""

import enum
import math
import random

import attrs
import numpy as np
import pytest
from support import Body, Call, chart_of, hooks, scripted

from fsm_actors import Chart, ChartError, View, open_world

PLACED = ("x", "y")


def ask(ref, function):
    return ref.ask(Call(lambda me: me.reply(function(me))))


def move_to(x, y=0.0):
    def move(me):
        me.data.x, me.data.y = x, y

    return Call(move)


async def test_a_view_has_the_public_fields_and_cannot_be_changed():
    chart = chart_of("p p/a", public=("hp",), a={"animation": "Idle"})
    async with open_world(paused=True) as world:
        ref = world.spawn(chart, Body(hp=3), name="n", tags=["b", "a"])
        await world.step()
        view = world.view("n")
    assert isinstance(view, View)
    assert (view.id, view.name, view.tags, view.hp) == (ref.id, "n", ("b", "a"), 3)
    assert (view.state, view.active, view.animation) == ("a", ("p", "a"), "Idle")
    assert not hasattr(view, "x")
    with pytest.raises(AttributeError):
        view.hp = 0


@pytest.mark.parametrize("per_task", [1, 10])
async def test_views_show_the_world_as_the_tick_began_even_on_a_first_look(per_task):
    def update(me):
        me.data.x += 1
        if me.now >= 3:
            me.data.log.append([me.view(name).x for name in "ab"])

    chart = chart_of("a", hooks(update=update), public=["x"])
    async with open_world(paused=True, tick_rate=1, actors_per_task=per_task) as world:
        refs = [world.spawn(chart, name=name) for name in "ab"]
        await world.step(4)
        assert [ref.data.log for ref in refs] == [[[2, 2], [3, 3]]] * 2


async def test_between_ticks_views_stay_as_the_last_one_ended():
    looker = scripted(behavior=hooks(update=lambda me: me.data.log.append(me.view("m").x)))
    async with open_world(paused=True) as world:
        mover, other = world.spawn(scripted(public=PLACED), name="m"), world.spawn(looker)
        await world.step()
        await mover.send(move_to(7))
        assert await ask(other, lambda me: me.view("m").x) == world.view("m").x == 0
        await world.step()
        assert other.data.log == [0, 7]


async def test_outside_code_sees_starts_and_stops_at_once_and_hooks_at_the_next_tick():
    async with open_world(paused=True) as world:
        looker = world.spawn(scripted())
        await world.step()
        ref = world.spawn(scripted(public=PLACED), name="n")
        for visible in (True, False):
            await world.settle()
            assert (world.view(ref.id) is not None) == visible
            assert len(world.nearby(1, at=(0, 0))) == visible
            assert await ask(looker, lambda me: me.view("n") is not None) != visible
            await world.step()
            assert await ask(looker, lambda me: me.view("n") is not None) == visible
            ref.stop()


async def test_nearby_includes_the_radius_leaves_out_the_caller_and_sorts():
    chart = scripted(public=PLACED)
    async with open_world(paused=True) as world:
        caller = world.spawn(chart, name="me", tags=["t"])
        for name, x, y in [("a", 3, 4), ("b", 0, 1), ("c", -5, 0), ("d", 5.001, 0), ("e", 0, 0)]:
            world.spawn(chart, Body(x, y), name=name, tags=["t"] if name in "ac" else [])
        world.spawn(scripted(), name="nowhere")
        await world.step()

        async def names(**options):
            return "".join(v.name for v in await ask(caller, lambda me: me.nearby(**options)))

        assert await names(radius=5) == "ebac"
        assert await names(radius=5, tag="t") == "ac"
        assert await names(radius=0) == "e"
        assert await names(radius=math.inf) == "ebacd"
        assert await names(radius=1, at=(5, 0)) == "d"
        assert (await ask(caller, lambda me: me.nearest(5, tag="t"))).name == "a"
        assert await ask(caller, lambda me: me.nearest(1, tag="t")) is None


@attrs.define
class Point:
    x: float
    y: float
    z: float


@pytest.mark.parametrize("wrap", [None, (10, 7), (10, 7, 3), (0.3, 1000)])
@pytest.mark.parametrize("whole", [False, True])
async def test_nearby_agrees_with_brute_force_as_actors_come_move_and_go(wrap, whole):
    def point(rng):
        return [rng.randint(-12, 12) if whole else rng.uniform(-12, 12) for _ in range(3)]

    def wander(me):
        if me.random.random() < 0.3:
            me.data.x, me.data.y, me.data.z = point(me.random)
        elif me.random.random() < 0.1:
            me.stop()

    def distance(data, at):
        gaps = [abs(a - b) for a, b in zip(attrs.astuple(data), at, strict=True)]
        for axis, size in enumerate(wrap or ()):
            gaps[axis] = min(gaps[axis] % size, size - gaps[axis] % size)
        return math.hypot(*gaps)

    chart = Chart("c", Point, public=("z", "y", "x"))
    chart.add_state("a", hooks(update=wander))
    rng = random.Random(1)
    found = 0
    async with open_world(paused=True, seed=1, wrap=wrap, actors_per_task=100) as world:
        for _ in range(25):
            for _ in range(10):
                world.spawn(chart, Point(*point(rng)), tags=[rng.choice("pq")])
            await world.step(rng.choice([1, 1, 9]))
            for radius in (0, 1, 2.5, 5, 8, 40, 1e12, math.inf):
                at, tag = point(rng), rng.choice(["p", None])
                ranked = sorted((distance(ref.data, at), ref.id) for ref in world.actors(tag))
                expected = [who for gap, who in ranked if gap <= radius]
                assert [view.id for view in world.nearby(radius, tag, at=at)] == expected
                found += len(expected)
    assert found > 300


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (math.nan, ValueError, r"position is \(nan, 0.0\).*finite"),
        (math.inf, ValueError, "finite"),
        (None, ValueError, "finite numbers"),
        ([1], TypeError, "Public fields must be immutable, but x is a mutable list. Use a tuple"),
    ],
)
async def test_a_bad_public_value_fails_the_spawn_or_the_turn_that_set_it(value, error, message):
    async with open_world(paused=True, on_error="stop") as world:
        with pytest.raises(error, match=message):
            world.spawn(scripted(public=PLACED), Body(x=value))
        with pytest.raises(error, match=message):
            await world.spawn(scripted(public=PLACED)).ask(move_to(value))
        assert world.actors() == []


async def test_bad_queries():
    async with open_world(paused=True, on_error="stop") as world:
        with pytest.raises(ValueError, match="radius is -1"):
            world.nearby(-1, at=(0, 0))
        with pytest.raises(ValueError, match=r"at is \(nan, 0\)"):
            world.nearby(1, at=(math.nan, 0))
        with pytest.raises(TypeError, match=r"A tag is \['t'\]"):
            world.nearby(1, ["t"], at=(0, 0))
        with pytest.raises(ChartError, match=r"public=\('x', 'y'\)"):
            await ask(world.spawn(scripted()), lambda me: me.nearby(1))


async def test_me_cannot_look_around_outside_its_hooks():
    async with open_world(paused=True) as world:
        ref, kept = world.spawn(scripted()), []
        await ask(ref, kept.append)
        me, view = kept[0], world.view(ref.id)
        for look in (lambda: me.nearby(1), lambda: me.view(ref.id), lambda: me.offset(view)):
            with pytest.raises(RuntimeError, match="outside this machine's hooks"):
                look()


async def test_actors_are_found_by_tag_as_they_come_and_go():
    chart, chance, running = chart_of("a"), random.Random(1), {}
    async with open_world(paused=True) as world:
        for _ in range(200):
            if running and chance.random() < 0.45:
                running.pop(chance.choice(list(running)))[0].stop()
            else:
                ref = world.spawn(chart, tags=(tags := chance.sample("xyz", chance.randrange(3))))
                running[ref.id] = ref, tags
            await world.settle()
            for tag in "xyz":
                expected = [who for who, (_, tags) in running.items() if tag in tags]
                assert [ref.id for ref in world.actors(tag)] == expected
                assert world.count("a", tag) == len(expected)


async def test_an_animation_keeps_its_type_whatever_other_actors_play():
    member = enum.StrEnum("Clip", {"WALK": "walk"}).WALK
    async with open_world(paused=True) as world:
        refs = [world.spawn(chart_of("a", a={"animation": clip})) for clip in ("walk", member)]
        await world.step()
        assert [type(world.view(ref.id).animation) for ref in refs] == [str, type(member)]


async def test_names_and_radii_may_be_of_other_classes(paused_world):
    class Field(enum.StrEnum):
        X, Y = "x", "y"

    def look(me):
        me.data.log.append(len(me.nearby(np.float32(0.25))))

    chart = chart_of("a", hooks(update=look), public=tuple(Field))
    refs = [paused_world.spawn(chart, Body(x=x)) for x in (5e6, 5e6 + 0.25)]
    await paused_world.step(3)
    assert [ref.data.log[-3:] for ref in refs] == [[1, 1, 1]] * 2
