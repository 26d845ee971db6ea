"""The example models, against theory where there is some."""

import statistics
from collections import Counter

import attrs
import flocking
import pytest
import schelling
import sir
import wolf_sheep
from support import Body, Call, scripted

from fsm_actors import open_world
from fsm_actors.simulation import run
from fsm_actors.simulation.scenarios import load_scenario


def test_an_epidemic_with_r0_of_2_infects_what_theory_says():
    shares = [run(sir, {"infected": 10}, seed=s).values["ever infected"] for s in range(6)]
    # One run of 2,000 people has a standard deviation of about 0.02.
    assert statistics.mean(shares) == pytest.approx(0.797, abs=0.02)
    assert run(sir, {"r0": 0.5}, seed=1).values["ever infected"] < 0.05


def test_mild_preferences_segregate_and_no_lot_is_given_twice():
    def crowding(world):
        lots = Counter((ref.data.x, ref.data.y) for ref in world.actors() if ref.name != "agent")
        return schelling.world_metrics(world) | {"most on a lot": max(lots.values())}

    scenario = attrs.evolve(load_scenario(schelling), world_metrics=crowding)
    rows = run(scenario, {"size": 16}, seed=1, ticks=40).rows
    assert rows[1]["alike"] == pytest.approx(0.5, abs=0.06)
    assert rows[-1]["alike"] > 0.75
    assert {row["most on a lot"] for row in rows} == {1}


def test_birds_come_to_fly_the_same_way():
    rows = run(flocking, {"birds": 40, "size": 35}, seed=1, ticks=200, every=200).rows
    assert rows[0]["alignment"] < 0.4 < 0.9 < rows[1]["alignment"]


async def test_one_sheep_feeds_one_wolf_also_across_the_edge():
    wolf = wolf_sheep.Species("wolf", "sheep", None, gain=100, fertility=0)
    sheep = wolf_sheep.Species("sheep", "grass", None, gain=1, fertility=0)
    async with open_world(seed=1, paused=True, tick_rate=1, wrap=(5, 5)) as world:
        prey = world.spawn(wolf_sheep.sheep, wolf_sheep.Animal(0, 0, 10, sheep), tags=["sheep"])
        pack = [world.spawn(wolf_sheep.wolf, wolf_sheep.Animal(4, 0, 10, wolf)) for _ in range(3)]
        await world.step(4)
        assert (prey.alive, sorted(ref.data.energy for ref in pack)) == (False, [6, 6, 106])


async def test_the_offset_on_a_torus_is_the_short_way_round():
    async with open_world(paused=True, wrap=(10, 10)) as world:
        ref = world.spawn(scripted(public=("x", "y")), Body(1, 2))
        world.spawn(scripted(public=("x", "y")), Body(9, 25), name="far")
        await world.step()
        assert await ref.ask(Call(lambda me: me.reply(me.offset(me.view("far"))))) == (-2, 3)
