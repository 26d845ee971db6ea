"""Sleeping actors follow new rules, however those come: by a reload, a restore or a store."""

import pytest
from support import chart_of

from fsm_actors import (
    StateMachine,
    load_machine,
    open_world,
    open_worlds,
    rename_state,
    save_machine,
)
from fsm_actors.simulation import Simulation

SETTINGS = {}
each_way = pytest.mark.parametrize("way", ["reload", "restore", "store"])


def leaving(goal="b", **when):
    chart = chart_of(f"a {goal}", None)
    chart.add_transition("a", to=goal.rstrip("."), **when)
    return chart


async def carry_on(way, folder, old, new, edit=lambda: None, state="b", **changes):
    """How many of 20 actors are in `state` after 11 ticks of `old`, and then 100 of `new`."""
    options = {"paused": True, "tick_rate": 10, "seed": 1, "params": {"on": 0}}

    def setup(world, _=None):
        for _ in range(20):
            world.spawn(old)

    async def finish(world):
        await world.step(100)
        return world.count(state)

    if way == "store":
        store = {"store": folder / "rooms.db", "paused": True}
        async with open_worlds(setup, charts=[old], **store | options) as worlds:
            async with worlds.use("r") as world:
                await world.step(11)
        edit()
        async with open_worlds(setup, charts=[new], **store | changes) as worlds:
            async with worlds.use("r") as world:
                return await finish(world)
    async with open_world(**options) as world:
        setup(world)
        await world.step(11)
        await world.save(path := folder / "save.json")
        edit()
        if way == "reload":
            await world.reload([new], **changes)
            return await finish(world)
    async with open_world(restore=path, charts=[new], paused=True, **changes) as world:
        return await finish(world)


@each_way
@pytest.mark.parametrize("has_changed", [False, True])
async def test_a_rate_whose_code_is_the_same_may_give_another_value(way, tmp_path, has_changed):
    SETTINGS["rate"], chart = 0, leaving(rate=lambda me: SETTINGS["rate"])
    edit = lambda: SETTINGS.update(rate=5 * has_changed)  # noqa: E731
    assert await carry_on(way, tmp_path, chart, chart, edit) == 20 * has_changed


def test_so_may_that_of_a_lone_machine(tmp_path):
    SETTINGS["rate"], chart = 0, leaving(rate=lambda me: SETTINGS["rate"])
    (machine := StateMachine(chart, seed=1)).start()
    save_machine(machine, path := tmp_path / "save.json")
    SETTINGS["rate"] = 5
    (machine := load_machine(path, chart)).update(10)
    assert machine.state == "b"


@each_way
@pytest.mark.parametrize(
    "when",
    [{"rate": lambda me: me.params["on"]}, {"when": lambda me: me.params["on"], "immediate": True}],
)
async def test_new_parameters_reach_rates_and_immediate_transitions(way, tmp_path, when):
    chart = leaving(**when)
    assert await carry_on(way, tmp_path, chart, chart, params={"on": 5}) == 20


@each_way
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"after": 100, "immediate": True}, {"after": 0.5}),
        ({"after": 100, "immediate": True}, {"when": lambda me: True}),
        ({"when": lambda me: False, "immediate": True}, {"when": lambda me: True}),
        ({"on": "never"}, {"when": lambda me: True}),
    ],
    ids=["overdue", "untimed", "edited", "added"],
)
async def test_a_changed_immediate_transition_is_tried(way, tmp_path, old, new):
    assert await carry_on(way, tmp_path, leaving(**old), leaving(**new, immediate=True)) == 20


@pytest.mark.parametrize("way", ["restore", "store"])
async def test_an_unchanged_one_is_not(way, tmp_path):
    chart = leaving(when=lambda me: me.now > 0, immediate=True)
    assert await carry_on(way, tmp_path, chart, chart, params={"on": 0}) == 0


def test_a_resume_notices_a_new_parameter_that_has_no_text(tmp_path):
    chart = leaving(when=lambda me: "b" in me.params["doors"], immediate=True)

    def setup(world, doors=frozenset("a")):
        world.spawn(chart)

    Simulation(setup).save(path := tmp_path / "save.json")
    assert Simulation(setup, {"doors": frozenset("b")}, resume=path).world.count("b") == 1


async def test_an_immediate_timer_that_a_new_tick_rate_has_passed_fires(tmp_path):
    chart = leaving(after=1.5, immediate=True)
    assert await carry_on("store", tmp_path, chart, chart, tick_rate=1) == 20


@each_way
async def test_a_renamed_final_state_keeps_its_count(way, tmp_path):
    def migrate(save):
        rename_state(save, old.name, "dead", "gone")

    old, new = leaving("dead.", after=(0.5, 2)), leaving("gone.", after=(0.5, 2))
    assert await carry_on(way, tmp_path, old, new, state="gone", migrate=migrate) == 20
