import itertools
import math
import subprocess
import sys
from pathlib import Path

import boss
import chaser
import fighter
import pytest
import routine
import sentry
from sentry import Keypress, Mode
from support import only, ticks_until

from fsm_actors import Attack, Changed, Damage, Death, StateMachine, open_world

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        ("chaser", "", "Dash -> Idle"),
        ("routine", "", "Overtime"),
        ("sentry", "fl\nsssss\nss", "FIRE\nWALK\nhp 4\nhp 3\nhp 2\nhp 1\nhp 0\nDIE\n"),
        ("fighter", "", "playing Death"),
        ("boss", "", "-> dead"),
    ],
)
def test_it_runs(name, typed, expected):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    assert expected in subprocess.check_output(command, input=typed, text=True)


async def test_chasers_run_or_dash_at_a_far_player_and_idle_when_near():
    async with open_world(seed=1, paused=True, actors_per_task=500) as world:
        world.spawn(chaser.player, chaser.Body(y=10), name="player")
        near = world.spawn(chaser.chaser, chaser.Body(y=10 - chaser.THRESHOLD))
        refs = [world.spawn(chaser.chaser) for _ in range(400)]
        await world.step(1)
        runners = [ref for ref in refs if ref.state == "Run"]
        dashers = [ref for ref in refs if ref.state == "Dash"]
        assert (len(runners), len(dashers)) == pytest.approx((200, 200), abs=30)

        await world.step(15)
        runner, dasher = runners[0].data, dashers[0].data
        assert (runner.y, runner.facing, runner.run_animation) == pytest.approx((1, math.pi / 2, 1))
        assert (dashers[0].state, dasher.y, dasher.run_animation) == ("Idle", pytest.approx(3), 0)

        await world.step(150)
        assert {ref.state for ref in [near, *refs]} == {"Idle"}
        assert (runner.y, runner.run_animation) == (pytest.approx(7, abs=0.1), False)


def test_the_routine_has_two_kinds_of_day():
    records = []
    machine = StateMachine(routine.routine, seed=1, observer=records.append)
    machine.start()
    for _ in range(24 * 60):
        machine.update(1)
    story = " ".join(record.target for record in only(records, Changed))
    days = {day.strip() for day in story.split("Sleep")[1:-1]}
    assert days == {"Eat Work Eat Study", "Eat Work Overtime Eat"}


def sentry_in(mode):
    machine = StateMachine(sentry.sentry, seed=1)
    machine.start()
    machine.change_state(mode)
    return machine


def test_the_sentry_idles_and_walks_in_turn():
    machine = sentry_in(Mode.IDLE)
    for _ in range(20):
        assert 120 <= ticks_until(machine, Mode.WALK) <= 180
        assert 180 <= ticks_until(machine, Mode.IDLE) <= 300


@pytest.mark.parametrize("mode", [Mode.IDLE, Mode.WALK, Mode.FIRE])
def test_the_sentrys_keys(mode):
    machine = sentry_in(mode)
    machine.send(Keypress.F)
    assert machine.state == Mode.FIRE
    machine.send(Keypress.L)
    assert machine.state == Mode.WALK

    machine = sentry_in(mode)
    for hp in (4, 3, 2, 1, 0):
        machine.send(Keypress.S)
        assert (machine.data.hp, machine.state) == (hp, mode if hp else Mode.DIE)


FIGHTER_EVENTS = {"Passive": "Passive", "Attack": Attack(), "Damage": Damage(), "Death": Death()}
FIGHTER_PLAYS = {
    "Passive": ["Passive", "Attack", "Damage_Passive", "Death"],
    "Attack": ["Passive", "Attack", "Damage_Attack", "Death"],
    "Damage": ["Passive", "Damage_Attack", "Damage_Attack", "Death"],
    "Death": [None] * 4,
}


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FIGHTER_EVENTS, repeat=2)))
def test_every_pair_of_the_fighters_states(source, target):
    class Spy(fighter.GameObject):
        def play_animation(self, name):
            played.append(name)

    played = []
    machine = StateMachine(fighter.fighter, observer=fighter.driving(Spy()))
    machine.start()
    machine.send(FIGHTER_EVENTS[source])
    played.clear()
    machine.send(FIGHTER_EVENTS[target])
    expected = FIGHTER_PLAYS[source][list(FIGHTER_EVENTS).index(target)]
    assert played == ([expected] if expected else [])
    assert machine.state == ("Death" if source == "Death" else target)


async def test_the_boss_finishes_its_slam_and_returns_to_its_phase(autojump_clock):
    async with open_world(seed=1) as world:
        ref = world.spawn(boss.boss)
        await ref.send(Damage(50))
        await ref.wait_for("slam")
        await ref.send(boss.Stun())
        moments = [world.now]
        for key in ("stunned", "enraged", "slam"):
            await ref.wait_for(key)
            moments.append(world.now)
        assert moments == [0.5, 2, 4, 5.5]


async def test_the_boss_is_guarded_until_its_minions_fall_and_takes_them_with_it(autojump_clock):
    async with open_world(seed=1) as world:
        ref = world.spawn(boss.boss)
        await ref.wait_for("guarded")
        await ref.send(Damage(10))
        await world.broadcast(Damage(), tag="minion")
        await ref.wait_for("alone")
        assert (ref.data.hp, world.actors("minion")) == (95, [])

        await ref.wait_for("guarded")
        assert len(world.actors("minion")) == 2
        await ref.send(Damage(190))
        await world.wait_ticks(1)
        assert (ref.state, world.actors()) == ("dead", [])
