"""Particular values: those that change with the game, large graphs, arrays and odd classes."""

import dataclasses
import enum
import functools
import json
import subprocess
import sys
import threading
from datetime import date

import attrs
import numpy as np
import pytest
from random_values import Holder
from support import Call, Note

from fsm_actors import ANY, Chart, Restart, SaveError, open_world
from fsm_actors.processes.bundle import Codec
from fsm_actors.values.copier import Copier
from fsm_actors.values.digest import hash_part
from fsm_actors.values.immutable import find_mutable

chart = Chart("holder", Holder)
chart.add_state("holding")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "world.json"


async def save(path, value):
    async with open_world(paused=True, seed=1) as world:
        world.spawn(chart, Holder(value), name="it")
        await world.save(path)
        return world.digest()


async def load(path, *classes, digest=None, **options):
    async with open_world(
        restore=path, charts=[chart], classes=classes, paused=True, **options
    ) as world:
        assert digest in (None, world.digest())
        return world["it"].data.value


async def round_trip(path, value, *classes):
    return await load(path, *classes, digest=await save(path, value))


def hash_of(value):
    return hash_part("it", {"value": value})


def read_only(array):
    array.flags.writeable = False
    return array


async def test_flags_keep_their_meaning_when_members_come_and_go(path):
    old = enum.Flag("Status", {"WET": 1, "COLD": 2, "ALL": 3})
    await save(path, old.WET | old.COLD)
    new = enum.Flag("Status", {"HOT": 1, "WET": 2, "COLD": 4, "ALL": 7})
    assert await load(path, new) == new.WET | new.COLD
    with pytest.raises(SaveError, match="Status has no member 'COLD'"):
        await load(path, enum.Flag("Status", "WET HOT"))


async def test_bits_with_no_name_do_not_turn_into_a_new_member(path):
    await save(path, enum.IntFlag("Status", "WET")(3))
    with pytest.raises(SaveError, match="had no name in Status are now HOT"):
        await load(path, enum.IntFlag("Status", "WET HOT"))


@attrs.frozen
class Fork:
    left: object
    right: object


@pytest.mark.parametrize("join", [Fork, lambda *both: both, lambda *both: list(both)])
async def test_a_graph_takes_room_in_step_with_its_nodes(path, join):
    node = "leaf"
    for _ in range(60):
        node = join(node, node)
    node = await round_trip(path, node, Fork)
    assert path.stat().st_size < 8000
    for _ in range(60):
        node, other = (node.left, node.right) if join is Fork else node
        assert node is other or node == "leaf"


async def test_a_graph_can_be_mail():
    node = ()
    for _ in range(60):
        node = (node, node)
    async with open_world(paused=True) as world:
        await world.spawn(chart, Holder(0)).send(Note(node))
        with pytest.raises(TypeError, match=r"value\[1\] is a mutable list"):
            await world.actors()[0].send(Note((node, [])))


async def test_a_long_chain_that_is_listed_in_order(path):
    chain = [[]]
    for _ in range(2000):
        chain.append([chain[-1]])
    chain = await round_trip(path, chain)
    assert all(chain[n + 1][0] is chain[n] for n in range(2000))


@pytest.mark.parametrize("large", ["x" * 10_000, b"x" * 10_000, 7**10_000], ids=type)
async def test_a_large_value_is_not_written_for_each_mention(path, large):
    assert await round_trip(path, [large] * 100) == [large] * 100
    assert path.stat().st_size < 25_000


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_digest_sees_which_mutable_objects_are_one_but_not_which_immutable_ones(rows):
    row = ["x" * 2000]
    assert hash_of([row] * rows) != hash_of([list(row) for _ in range(rows)])
    assert hash_of([tuple(row)] * rows) == hash_of([tuple(row) for _ in range(rows)])


@attrs.define(eq=False)
class Unit:
    squad: list

    @functools.cached_property
    def first(self):
        return self.squad[0]()


async def test_the_order_of_a_set_of_objects_that_share_changes_no_digest(path):
    for _ in range(10):
        squads = [[number] * 99 for number in range(5)]
        units = await round_trip(path, {Unit(squad) for squad in squads * 2}, Unit)
        assert len({id(unit.squad) for unit in units}) == 5


async def test_a_cached_property_that_is_not_plain_is_left_out_with_a_warning(path, caplog):
    unit = Unit([threading.Lock])
    assert unit.first
    unit.squad[0] = list
    assert (await round_trip(path, unit, Unit)).first == []
    assert "Unit.first is not a plain value" in caplog.text


def test_a_digest_sees_all_that_a_save_keeps():
    @dataclasses.dataclass
    class Bag(list):
        __slots__ = ("extra",)

    full, marked, cached = Bag(), Bag(), Unit([list])
    full.append(1)
    marked.extra = cached.first
    arrays = [np.zeros(2), np.zeros((1, 2)), np.zeros(2, "i8"), read_only(np.zeros(2)), np.ones(2)]
    values = [Bag(), full, marked, cached, Unit([list]), 1.0, np.float64(1), np.float32(1), *arrays]
    assert len(set(map(hash_of, values))) == len(values)


async def test_a_migration_may_drop_the_first_mention_or_change_one_of_a_constant(path):
    def migrate(save):
        value = save["actors"][0]["data"]["value"]
        del value["route"]
        value["home"]["$tuple"][0] = 9

    route, origin = list(range(500)), (0, 0)
    await save(path, {"route": route, "a": route, "b": route, "at": origin, "home": origin})
    value = await load(path, migrate=migrate)
    assert value == {"a": route, "b": route, "at": (0, 0), "home": (9, 0)}
    assert value["a"] is value["b"]


async def test_classes_with_properties_cached_hashes_and_lingering_originals(path):
    @dataclasses.dataclass
    class Gauge:
        level: int
        double: int = dataclasses.field(init=False)

    Gauge.double = property(lambda self: 2 * self.level)

    @attrs.frozen(slots=False, cache_hash=True)
    class Key:
        name: str

    @dataclasses.dataclass
    class Base:
        pass

    class Original(Base):
        size: int

    slotted = dataclasses.dataclass(slots=True)(Original)
    value = await round_trip(path, {Key("k"): [Gauge(2), slotted(1)]}, Gauge, Key, Base)
    assert value == {Key("k"): [Gauge(2), slotted(1)]}


async def test_an_error_in_an_event_keeps_its_details(path):
    error = await round_trip(path, OSError(2, "gone", "map.txt"))
    assert (type(error), str(error)) == (FileNotFoundError, "[Errno 2] gone: 'map.txt'")


async def test_two_classes_that_a_file_could_not_tell_apart_are_refused(path):
    first, second = (attrs.make_class("Twin", ["hp"]) for _ in range(2))
    with pytest.raises(TypeError, match=r"data\.value\[1\] is of a second class named .*Twin"):
        await save(path, [first(1), second(1)])


async def test_an_array_is_stored_as_its_little_endian_bytes(path):
    await save(path, np.array([1, 2], ">u2"))
    stored = json.loads(path.read_text())["actors"][0]["data"]["value"]["$array"]
    assert (stored["data"], stored["dtype"]) == ("AQACAA==", ">u2")


async def test_only_an_array_that_nothing_can_change_is_mail():
    async with open_world(paused=True) as world:
        ref = world.spawn(chart, Holder(0))
        await ref.send(Note(read_only(np.zeros(3))[1:]))
        for array in (np.zeros(3), read_only(np.zeros(3)[1:]), read_only(np.array([[]], object))):
            with pytest.raises(TypeError, match=r"Note\.value is a mutable ndarray"):
                await ref.send(Note(array))


def test_an_array_that_is_mail_still_is_on_another_worker():
    grid, codec = read_only(np.ones((3, 3))), Codec([])
    mail = (grid, grid[:, 1], read_only(grid.astype("M8[s]")))
    arrived = codec.unpack(codec.pack(mail))
    assert (find_mutable(arrived), hash_of(arrived)) == (None, hash_of(mail))


def test_a_fork_shares_constant_arrays_and_keeps_views_as_views():
    grid, constant = np.zeros((2, 3)), read_only(np.zeros(1))
    column, twin, same = Copier().copy([grid[::-1, 1], grid, constant])
    column[0] = 5
    assert (twin[1, 1], grid[1, 1], same is constant) == (5, 0, True)


async def test_a_public_array_survives_a_restart_and_a_change_that_its_repr_hides(path):
    shown = Chart("shown", Holder, public=("value",))
    shown.add_state("a")
    shown.add_transition(ANY, on=Call, do=lambda me, call: call.function(me))
    changed = read_only(np.full(3, 1e-12) + 1)
    async with open_world(paused=True, on_error=Restart()) as world:
        ref = world.spawn(shown, Holder(read_only(np.ones(3))), name="it")
        await ref.send(Call(lambda me: 1 / 0))
        await world.step()
        await ref.send(Call(lambda me: setattr(me.data, "value", changed)))
        await world.save(path)
    async with open_world(restore=path, charts=[shown], paused=True) as world:
        assert await world["it"].ask(Call(lambda me: me.reply(me.view("it").value[0]))) == 1


async def test_numpy_is_not_imported_without_need(path):
    code = f"""
import datetime, sys
from fsm_actors import Chart, StateMachine, load_machine, save_machine
chart = Chart("c"); chart.add_state("a")
machine = StateMachine(chart, [{date.min!r}]); machine.start()
save_machine(machine, sys.argv[1]); load_machine(sys.argv[1], chart)
print("numpy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "False\n"
