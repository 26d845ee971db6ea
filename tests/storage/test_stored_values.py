"""However random data is changed in place, a store notices, and gives it back as a save would."""

import collections
import contextlib
import random

import attrs
import numpy as np
import pytest
from random_values import Generator, Holder, _attributes

from fsm_actors import Chart, State, WorldClosed, open_worlds
from fsm_actors.engine.description import describe_world, digest
from fsm_actors.rooms.catalogue import read_room
from fsm_actors.rooms.database import Connection
from fsm_actors.rooms.dialects import dialect_for
from fsm_actors.values.layout import is_frozen
from fsm_actors.world.saving import Catalog, restore_world

deeds = []  # for the next update to do


class Holding(State):
    def update(self, me, dt):
        while deeds:
            deeds.pop()(me, self)


chart = Chart("holder", Holder)
chart.add_state("holding", Holding)


def parts_of(value, found):
    """All that can be reached from it."""
    is_ours = type(value).__name__.startswith(("Class", "Hold"))
    is_container = isinstance(value, list | tuple | dict | collections.deque)
    if id(value) not in found and not isinstance(value, type):
        found[id(value)] = value
        inside = list(value.values() if isinstance(value, dict) else value) if is_container else []
        is_open = is_ours and not hasattr(value, "_name_")
        for part in inside + list(_attributes(value).values() if is_open else ()):
            parts_of(part, found)
    return found


def change(target, new, rng):
    if isinstance(target, list | collections.deque):
        if target and rng.random() < 0.7:
            target[rng.randrange(len(target))] = new
        else:
            rng.choice([lambda: target.append(new), target.reverse, target.clear])()
    elif isinstance(target, dict):
        if target and rng.random() < 0.3:  # The same values, in the same order, under another key
            target["renamed"] = target.pop(list(target)[-1])
        else:
            target[rng.choice([*target, *target, "new"])] = new
    elif isinstance(target, set):
        target.symmetric_difference_update({rng.randrange(3)})
    elif isinstance(target, bytearray):
        target.append(1)
    elif isinstance(target, np.ndarray):
        if target.flags.writeable:
            target[...] = np.zeros_like(target)
    elif type(target).__name__.startswith(("Class", "Hold")) and not hasattr(target, "_name_"):
        names = [*_attributes(target), *["extra"] * hasattr(target, "__dict__")]
        if names and not is_frozen(target):
            setattr(target, rng.choice(names), new)


@pytest.mark.parametrize("seed", range(4))
async def test_any_change_in_place_is_stored(seed, tmp_path):
    store, rng = tmp_path / "rooms.db", random.Random(seed)

    def meddle(me, state):
        parts = list(parts_of(state, parts_of(me.data, {})).values())
        target = rng.choice([me.data, state, *parts, *parts])
        new = rng.choice([rng.random(), 7, "text", (1, rng.random()), generator.value(2)])
        if rng.random() < 0.2:
            new = rng.choice(parts)  # which is then shared
        if new is not state and id(target) not in parts_of(new, {}):
            change(target, new, rng)

    for number in range(10):
        generator = Generator(rng, spoil=False)
        generator._numpy = lambda: np.arange(3.0)  # Views that share memory cannot be saved.
        data = Holder([generator.value(rng.randrange(3)) for _ in range(3)])
        options = {"store": store, "charts": [chart], "classes": generator.classes, "paused": True}
        async with open_worlds(**options) as worlds, worlds.use(str(number)) as world:
            world.spawn(chart, data)
            sql, catalog = Connection(dialect_for(store), True), Catalog([chart], generator.classes)
            for _ in range(20):
                deeds.extend([meddle] * rng.randrange(1, 3))
                await world.step()
                await world.flush()
                stored = restore_world("it", read_room(sql, str(number)), catalog, {})
                assert digest(describe_world(stored)) == world.digest()
            sql.close()


@attrs.frozen(eq=False)
class Item:
    name: str


@attrs.define(slots=False)
class Egg:
    age: int = 0


@attrs.define(slots=False)
class Chick:
    age: int = 0


def nested(depth):
    return (nested(depth - 1),) if depth else 0


@pytest.mark.parametrize(
    ("value", "deed", "holds"),
    [
        (
            collections.defaultdict(int, factory=1),
            lambda built: built.update(factory=2),
            lambda built: (built["factory"], built["new"]) == (2, 0),
        ),
        ([Item("hat"), None], lambda bag: bag.__setitem__(1, bag[0]), lambda bag: bag[0] is bag[1]),
        (Egg(), lambda egg: setattr(egg, "__class__", Chick), lambda egg: type(egg) is Chick),
        (Egg(), lambda egg: setattr(egg, "__dict__", {"age": 3}), lambda egg: egg.age == 3),
        (collections.OrderedDict(), lambda it: setattr(it, "a", 1), lambda it: it.a == 1),
        ([0], lambda it: it.__setitem__(0, nested(90)), lambda it: it[0] == nested(90)),
        ([0], lambda it: it.__setitem__(0, nested(99)), None),
    ],
)
async def test_changes_that_are_easy_to_miss(value, deed, holds, tmp_path):
    store, classes = tmp_path / "rooms.db", [Item, Egg, Chick]
    options = {"store": store, "charts": [chart], "classes": classes, "paused": True}
    async with open_worlds(**options) as worlds, worlds.use("a") as world:
        world.spawn(chart, Holder(value))
        await world.step()
        await world.flush()
        deeds.append(lambda me, _: deed(me.data.value))
        await world.step()
        with contextlib.nullcontext() if holds else pytest.raises(WorldClosed, match="100 deep"):
            await world.flush()
        with contextlib.closing(Connection(dialect_for(store), True)) as sql:
            stored = restore_world("it", read_room(sql, "a"), Catalog([chart], classes), {})
    [actor] = stored.actors.values()
    assert holds(actor.data.value) if holds else actor.data.value == [0]
