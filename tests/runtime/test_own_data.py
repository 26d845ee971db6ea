"""No actor sees another's change to a value that both were given."""

import array
import collections
import contextlib
import dataclasses
import threading
import types

import anyio
import attrs
import numpy as np
import pytest
import trio
from support import Body, Call, scripted

from fsm_actors import ANY, Chart, open_worlds
from fsm_actors.maps import Grid


@dataclasses.dataclass
class Pouch:
    bag: object


@dataclasses.dataclass(eq=False)
class Chest:
    bag: object


@attrs.frozen
class Sealed:
    bag: object


class Plain:
    def __init__(self, bag):
        self.bag = bag


Pair = collections.namedtuple("Pair", "bag")

holder = Chart("holder")
holder.add_state("a")
holder.add_transition(ANY, on=Call, do=lambda me, call: call.function(me))


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: ["knife"], lambda bag: bag.append("gem")),
        (lambda: {"arrows": [1]}, lambda bag: bag["arrows"].clear()),
        (lambda: ({1},), lambda bag: bag[0].add(2)),
        (lambda: Pouch(1), lambda bag: setattr(bag, "bag", 2)),
        (lambda: Chest([]), lambda chest: chest.bag.append(1)),
        (lambda: types.SimpleNamespace(gold=1), lambda bag: setattr(bag, "gold", 2)),
        (lambda: np.zeros(2), lambda bag: bag.fill(1)),
        (lambda: array.array("i"), lambda bag: bag.append(1)),
        (collections.deque, lambda bag: bag.append(1)),
    ],
)
@pytest.mark.parametrize(
    "data", [Pouch, Sealed, Plain, Pair, lambda bag: types.SimpleNamespace(bag=bag)]
)
async def test_each_actor_has_its_own_copy(paused_world, data, make, change):
    start = make()
    ann, bob = (paused_world.spawn(holder, data(start)) for _ in range(2))
    await ann.send(Call(lambda me: change(me.data.bag)))
    await paused_world.settle()
    assert repr(bob.data.bag) == repr(start) == repr(make()) != repr(ann.data.bag)


async def test_so_have_children_and_those_with_a_default_or_a_dict(paused_world):
    heir = Chart("heir", attrs.make_class("Heir", {"bag": attrs.field(default=[])}))
    heir.add_state("a")
    start = []
    parent = paused_world.spawn(holder, {"bag": start})
    paused_world.spawn(heir), paused_world.spawn(heir)
    await parent.send(Call(lambda me: me.spawn(holder, Pouch(me.data["bag"]))))
    await paused_world.settle()
    bags = [start, parent.data["bag"], *(ref.data.bag for ref in paused_world.actors()[1:])]
    assert len(set(map(id, bags))) == 5


async def test_the_data_stays_one_object_and_keeps_its_handles_and_its_aliases(paused_world):
    handles = [threading.Lock(), Plain([]), Grid(2, 2), Sealed((1,)), paused_world.params]
    data = Body(log=handles, hp=handles)
    ref = paused_world.spawn(scripted(), data)
    assert ref.data is data
    assert data.log is data.hp is not handles
    assert list(map(id, data.log)) == list(map(id, handles))
    await ref.set(log=handles)
    assert data.log is not handles
    assert list(map(id, data.log)) == list(map(id, handles))


@pytest.mark.parametrize("helper", [Plain, iter, lambda route: route.append])
async def test_a_list_stays_with_the_helper_that_was_built_around_it(paused_world, helper):
    route, other = [1], [2]
    data = paused_world.spawn(holder, {"route": route, "other": other, "it": helper(route)}).data
    assert (data["route"] is route, data["other"] is other) == (True, False)


async def test_one_data_object_is_refused_in_a_second_room():
    data = Pouch(1)
    async with open_worlds(lambda world, _: world.spawn(holder, data)) as worlds, worlds.use("a"):
        with pytest.raises(ValueError, match="Another actor has this Pouch"):
            async with worlds.use("b"):
                pass


async def test_what_other_tasks_wait_on_is_shared(paused_world):
    with contextlib.ExitStack() as stack:
        streams = [*trio.open_memory_channel(1), *anyio.create_memory_object_stream(1)]
        handles = [*map(stack.enter_context, streams), trio.Event(), trio.Lock(), {}.keys()]
        kept = paused_world.spawn(holder, Pouch(handles)).data.bag
        assert kept is not handles
        assert list(map(id, kept)) == list(map(id, handles))
