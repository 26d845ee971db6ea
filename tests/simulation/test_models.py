"""The example models, against theory where there is some."""

import statistics

import flocking
import pytest
import sir
from support import Body, Call, scripted

from fsm_actors import open_world
from fsm_actors.simulation import run


def test_an_epidemic_with_r0_of_2_infects_what_theory_says():
    shares = [run(sir, {"infected": 10}, seed=s).values["ever infected"] for s in range(6)]
    # One run of 2,000 people has a standard deviation of about 0.02.
    assert statistics.mean(shares) == pytest.approx(0.797, abs=0.02)
    assert run(sir, {"r0": 0.5}, seed=1).values["ever infected"] < 0.05


def test_birds_come_to_fly_the_same_way():
    rows = run(flocking, {"birds": 40, "size": 35}, seed=1, ticks=200, every=200).rows
    assert rows[0]["alignment"] < 0.4 < 0.9 < rows[1]["alignment"]


async def test_the_offset_on_a_torus_is_the_short_way_round():
    async with open_world(paused=True, wrap=(10, 10)) as world:
        ref = world.spawn(scripted(public=("x", "y")), Body(1, 2))
        world.spawn(scripted(public=("x", "y")), Body(9, 25), name="far")
        await world.step()
        assert await ref.ask(Call(lambda me: me.reply(me.offset(me.view("far"))))) == (-2, 3)
