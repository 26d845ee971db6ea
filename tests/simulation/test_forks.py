"""A fork shares nothing mutable with its origin."""

import asyncio
import collections
import copy
import dataclasses
import enum
import functools
import gc
import threading
import types
from pathlib import Path

import attrs
import numpy
import pytest
import trio
from support import Body, Call, Note, chart_of, hooks, log, scripted

import fsm_actors.asyncio
from fsm_actors import ANY, Chart, State, TaskFailed, open_world
from fsm_actors.chart.configuration import Configuration
from fsm_actors.chart.plan import Node, Plan
from fsm_actors.demo import arena
from fsm_actors.kernel.actor import Extras
from fsm_actors.kernel.views import PublicFields
from fsm_actors.maps import Grid
from fsm_actors.simulation import Scenario, ScenarioError, Simulation, run
from fsm_actors.testing import force_draw

CAMP = Path(__file__).parents[1] / "fixtures" / "camp.py"


def holding(chart, data=None):
    return Simulation(lambda world: world.spawn(chart, data, name="it"), seed=1)


def mutable_parts(root):
    code = (type, types.FunctionType, types.ModuleType, types.BuiltinFunctionType, enum.Enum)
    code += (type(PublicFields.read),)  # a compiled function, where the kernel is compiled
    shared = (*code, Chart, Plan, Node, Configuration, PublicFields)
    seen, queue = {}, [root]
    while queue:
        if id(thing := queue.pop()) not in seen and not isinstance(thing, shared):
            seen[id(thing)] = thing
            queue += gc.get_referents(thing)
    return {
        key: thing
        for key, thing in seen.items()
        if not isinstance(thing, int | float | str | tuple | types.NoneType)
        and type(thing).__setattr__.__name__ != "_frozen_setattrs"
    }


@pytest.mark.parametrize("scenario", [arena, CAMP])
def test_no_mutable_object_can_be_reached_from_both(scenario):
    origin = Simulation(scenario, seed=1)
    origin.step(400)
    ours, theirs = (mutable_parts(each.world) for each in (origin, origin.fork()))
    assert len(theirs) > 100
    # All actors that need no extras share one blank set of them.
    blank = gc.get_referents(Extras())
    both = [ours[key] for key in ours.keys() & theirs.keys()]
    assert [it for it in both if type(it) is not Extras or gc.get_referents(it) != blank] == []


def test_it_has_the_rows_so_far_and_the_same_future():
    whole = run(arena, seed=1, ticks=400)
    origin = Simulation(arena, seed=1)
    origin.step(205)
    for simulation in (origin.fork(), copy.deepcopy(origin), origin):
        simulation.step(195)
        assert (simulation.digest(), simulation.rows) == (whole.digest, whole.rows)


def test_it_outlives_its_origin_and_has_the_same_outside_generator():
    origin = holding(chart_of("a"))
    fork = origin.fork()
    assert fork.world.random.random() == origin.world.random.random()
    origin.close()
    assert (fork.world["it"].data.log, fork.world.spawn(chart_of("a")).id) == (["+a"], 2)


def test_a_seed_gives_new_generators_that_repeat_no_draw():
    def draws(simulation):
        simulation.step(3)
        return tuple(simulation.world["it"].data.log[-3:])

    origin = holding(chart_of("a", hooks(update=lambda me: me.data.log.append(me.random.random()))))
    past = draws(origin)
    same, again, other, own = (draws(origin.fork(seed=seed)) for seed in (5, 5, 6, 1))
    assert same == again
    assert own == draws(origin)
    assert len({*past, *same, *other, *own}) == 12
    assert origin.fork(seed=5).world.seed == 5


def test_params_replace_those_they_name_for_hooks_metrics_and_saves(tmp_path):
    def setup(world, speed: float = 1, gain: int = 10):
        world.spawn(chart, name="it")

    chart = chart_of("a", hooks(update=lambda me: me.data.log.append(dict(me.params))))
    scenario = Scenario(setup, world_metrics=lambda world, speed: {"pace": speed})
    origin = Simulation(scenario)
    fork = origin.fork(params={"speed": 3})
    fork.save(tmp_path / "s")
    for simulation, speed in (
        (origin, 1),
        (fork, 3),
        (Simulation(scenario, resume=tmp_path / "s"), 3),
    ):
        simulation.step()
        assert simulation.world["it"].data.log == [{"speed": speed, "gain": 10}]
        assert simulation.rows[-1]["pace"] == speed
    with pytest.raises(ScenarioError, match=r"no parameter 'sped'. Did you mean 'speed'"):
        origin.fork(params={"sped": 3})
    with pytest.raises(ScenarioError, match="It must be a whole number"):
        origin.fork(params={"gain": "much"})


@attrs.frozen
class Species:
    name: str
    prey: tuple = ()


@dataclasses.dataclass(frozen=True)
class Lazy:
    @functools.cached_property
    def notes(self):
        return []


class Plain:
    __slots__ = ("__dict__", "set", "unset")


class Stamped:
    def __deepcopy__(self, memo):
        return "own way"


WOLF, NOTHING = Species("wolf", (Species("sheep"),)), object()


def test_values_keep_their_types_their_sharing_and_their_constants():
    inner, plain = [1], Plain()
    plain.set, plain.loop = inner, plain
    ring = ([],)
    ring[0].append(ring)
    values = [
        (WOLF, NOTHING),
        Species("pack", inner),
        plain,
        collections.deque([inner, WOLF], maxlen=3),
        collections.defaultdict(list, {WOLF: inner}),
        collections.Counter("aab"),
        {WOLF},
        numpy.arange(3),
        Lazy(),
        Stamped(),
        ring,
    ]
    copied = holding(scripted(), Body(log=values)).fork().world["it"].data.log
    constants, pack, twin, queue, table, counter, group, array, lazy, stamped, ring_twin = copied
    assert constants[0] is queue[1] is next(iter(table)) is next(iter(group)) is WOLF
    assert constants[1] is NOTHING
    assert pack.prey is twin.set is queue[0] is table[WOLF] is not inner
    assert (twin.loop, hasattr(twin, "unset"), pack.prey) == (twin, False, [1])
    assert (queue.maxlen, table.default_factory, counter) == (3, list, values[5])
    assert (array.tolist(), numpy.shares_memory(array, values[7])) == ([0, 1, 2], False)
    assert (lazy.notes is values[8].notes, stamped) == (False, "own way")
    assert ring_twin[0][0] is ring_twin is not ring


def test_a_state_that_keeps_me_keeps_the_forks():
    class Keeps(State):
        def enter(self, me):
            self.me, self.dice = me, me.random

        def update(self, me, dt):
            self.me.data.log.append(self.dice.random())

    origin = holding(chart_of("a", Keeps))
    fork = origin.fork()
    fork.step(2)
    assert origin.world["it"].data.log == []
    origin.step(2)
    assert origin.world["it"].data.log == fork.world["it"].data.log


def test_a_sleeper_sleeps_on_and_a_forced_draw_is_kept():
    chart = chart_of("a b c", None)
    chart.add_transition("a", when=log("asked"), immediate=True, to="b")
    chart.add_transition("a", after=1, to={"b": 1e9, "c": 1})
    origin = holding(chart)
    force_draw(origin.world["it"], "c")
    for simulation in (origin.fork(), origin):
        simulation.step(59)
        assert simulation.world["it"].data.log == ["asked"]
        simulation.step()
        assert simulation.world["it"].state == "c"


def test_what_cannot_be_copied_names_its_actor_and_harms_nothing():
    origin = holding(scripted())
    for value in (threading.Lock(), origin.world["it"]):
        origin.world["it"].data.log[:] = [value]
        with pytest.raises(TypeError, match="copied the data or states of actor 1 'it'"):
            origin.fork()
    origin.step()


def test_a_ref_belongs_to_one_world():
    origin = holding(scripted())
    with pytest.raises(ValueError, match="pass its id or name"):
        origin.fork().send(origin.world["it"], Note())


async def test_a_live_worlds_tasks_stay_behind_and_fail_in_the_fork(autojump_clock):
    async def fetch():
        await trio.sleep(1)
        return Note("fetched")

    chart = scripted()
    chart.add_transition(ANY, on=TaskFailed, do=lambda me, f: me.data.log.append(str(f.error)))
    async with open_world(params={"speed": 1}) as world:
        ref = world.spawn(chart, name="it")
        ref.send_nowait(Call(lambda me: me.start_task(fetch)))
        fork = Simulation.from_world(world)
        await trio.sleep(2)
        assert ref.data.log == ["fetched"]
    assert fork.world["it"].data.log == ["The task was still running when the world was forked."]
    assert fork.fork(params={"speed": 2}).world.params == {"speed": 2}
    with pytest.raises(ScenarioError, match="Did you mean 'speed'"):
        fork.fork(params={"sped": 2})


def test_a_live_world_on_asyncio():
    async def main():
        async with fsm_actors.asyncio.open_world(seed=1, tick_rate=2000) as world:
            arena.setup(fsm_actors.World(world._driver), 10)
            forks = []
            while world.tick < 30 or not forks:
                await asyncio.sleep(0)
                forks.append(Simulation.from_world(world))
            return forks

    forks = asyncio.run(main())
    forks, end = [forks[0], forks[len(forks) // 2], forks[-1]], forks[-1].world.tick + 50
    for fork in forks:
        fork.step(end - fork.world.tick)
    assert len({fork.digest() for fork in forks}) == 1


def police():
    def setup(world, cops=2, hp=5, turns=True, size=4, zeal=1):
        for _ in range(cops):
            world.spawn(chart, Body(hp=hp))

    chart = chart_of("a")
    return Scenario(
        setup, world_options=lambda turns, size: {"turns": turns, "space": Grid(size, 1)}
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cops": 9}, "how many actors"),
        ({"hp": 6}, "data"),
        ({"turns": False}, "turns"),
        ({"size": 9}, "space"),
    ],
)
def test_a_fork_refuses_a_parameter_that_cannot_take_effect(params, message):
    origin = Simulation(police())
    for _ in range(2):
        with pytest.raises(ScenarioError, match=f"It decides.* {message}"):
            origin.fork(params={"zeal": 2} | params)


def test_a_parameter_is_not_mistaken_for_an_option():
    assert Simulation(police(), turns=False).world.params["turns"] is False
    assert Simulation(police(), turns=None).world.params["turns"] is True
    with pytest.raises(TypeError, match=r"Pass params=\{'zeal': \.\.\.\}"):
        Simulation(police(), zeal=2)
    with pytest.raises(TypeError, match="Pass a list of Chart objects"):
        Simulation(police()).reload(police())


def test_set_changes_a_fork_at_once_and_not_its_origin():
    chart = chart_of("well dead")
    chart.add_transition("well", when=lambda me: me.data.hp <= 0, immediate=True, to="dead")
    origin = Simulation(lambda world: world.spawn(chart, name="ann"))
    (fork := origin.fork()).set("ann", hp=0)
    assert [each.world["ann"].state for each in (origin, fork)] == ["well", "dead"]


def test_an_event_of_a_class_that_was_defined_again_is_refused_until_a_reload():
    def cell():
        @attrs.frozen
        class Knock:
            pass

        chart = chart_of("shut open")
        chart.add_transition("shut", on=Knock, to="open")
        return chart, Knock

    door, (chart, knock) = holding(cell()[0]), cell()
    for call in (door.send, door.ask):
        with pytest.raises(TypeError, match="another class named Knock"):
            call("it", knock())
    door.reload([chart])
    door.send("it", knock())
    assert door.world["it"].state == "open"
