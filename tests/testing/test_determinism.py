"""check_determinism names the first tick and actor at which two runs differ."""

import random
import time

import pytest
from support import Note, chart_of, hooks, scripted

from fsm_actors import ANY
from fsm_actors.demo import arena
from fsm_actors.testing import check_determinism


def scenario(misdeed, culprits=1):
    def setup(world):
        shared = [1, 2]
        random.seed(1)
        chart = scripted()
        chart.add_transition(ANY, after=0.5, do=lambda me: misdeed(me, shared))
        world.spawn(chart_of("a", hooks(update=lambda me: me.random.random())), name="honest")
        for _ in range(culprits):
            world.spawn(chart)

    return setup


def keep(read):
    return lambda me, shared: setattr(me.data, "x", read(shared))


@pytest.mark.parametrize(
    ("misdeed", "culprits", "where"),
    [
        (keep(lambda _: random.random()), 1, "data.x has"),
        (keep(lambda _: int(time.time()) // 3600), 1, "data.x has"),
        (keep(lambda _: round(time.monotonic())), 1, "data.x has"),
        (keep(list.pop), 2, "data.x has 2 in one run and 1 in the other"),
        (lambda me, _: me.send("honest", Note(random.random())), 1, "mail.event.value has"),
        (lambda me, _: me.emit(random.random()), 1, "one run recorded Emitted"),
    ],
)
def test_it_catches(misdeed, culprits, where):
    real_time = time.time
    with pytest.raises(AssertionError, match=rf"first differ at tick 30, in actor 2\b.*{where}"):
        check_determinism(scenario(misdeed, culprits))
    assert time.time is real_time


def test_it_catches_shared_data_in_mail_and_at_the_start():
    def setup(world, behavior):
        shared = [1, 2]
        chart = chart_of("a", hooks(enter=lambda me: behavior(me, shared)))
        chart.add_transition("a", on="take", do=lambda me, _: keep(list.pop)(me, shared))
        world.spawn(chart)
        world.spawn(chart)

    for tick, behavior in enumerate([keep(list.pop), lambda me, _: me.send(me.id, "take")]):
        with pytest.raises(AssertionError, match=f"at tick {tick}, in actor 1"):
            check_determinism(lambda world, behavior=behavior: setup(world, behavior))


async def test_the_demo_passes_also_from_an_async_test_with_an_async_setup():
    async def setup(world):
        arena.setup(world, 8)
        await world.step(300)
        ticks.append(world.tick)

    ticks = []
    check_determinism(setup, ticks=200, seed=2)
    assert ticks == [300, 300]


def test_it_takes_a_scenario_file_with_parameters(tmp_path):
    (tmp_path / "dice.py").write_text(
        "import random\nfrom support import Body, chart_of\n"
        "def setup(world, fair: bool):\n"
        "    world.spawn(chart_of('a'), Body((world.random if fair else random).random()))\n"
    )
    check_determinism(tmp_path / "dice.py", {"fair": True}, ticks=1)
    with pytest.raises(AssertionError, match="at tick 0, in actor 1"):
        check_determinism(tmp_path / "dice.py", {"fair": False}, ticks=1)


def test_a_parameter_among_the_worlds_options_is_pointed_out():
    with pytest.raises(TypeError, match=r"Pass params=\{'waves': "):
        check_determinism(lambda world, waves=1: None, waves=2)


def test_params_reach_hooks_although_setup_does_not_take_them():
    seen, chart = [], chart_of("a")
    chart.add_transition("a", after=0.01, do=lambda me: seen.append(dict(me.params)))

    def setup(world, count=1):
        world.spawn(chart)

    check_determinism(lambda world: world.spawn(chart), params={"orc": {"hp": [1]}}, ticks=1)
    check_determinism(setup, {"speed": 6}, ticks=1)
    assert seen == [{"orc": {"hp": (1,)}}] * 2 + [{"count": 1, "speed": 6}] * 2
    with pytest.raises(ValueError, match=r"no parameter 'cont'. Did you mean 'count'"):
        check_determinism(setup, {"cont": 6})
