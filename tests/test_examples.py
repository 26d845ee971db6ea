import itertools
import math
import subprocess
import sys
from collections import Counter
from pathlib import Path

import boss
import chaser
import fighter
import game_loop
import pygame
import pytest
import routine
import sentry
from sentry import Keypress, Mode
from support import ticks_until

from fsm_actors import Attack, Damage, Death, StateMachine
from fsm_actors.testing import check_determinism, explore, force_draw, starting_in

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


async def test_chasers_choose_evenly_and_only_when_the_player_is_far(paused_world):
    paused_world.spawn(chaser.player, chaser.Body(y=10), name="player")
    near = paused_world.spawn(chaser.chaser, chaser.Body(y=10 - chaser.THRESHOLD))
    refs = [paused_world.spawn(chaser.chaser) for _ in range(400)]
    await paused_world.step(1)
    counts = Counter(ref.state for ref in refs)
    assert (counts["Run"], counts["Dash"]) == pytest.approx((200, 200), abs=45)
    assert near.state == "Idle"


async def test_a_chaser_dashes_and_then_runs_until_it_is_near(autojump_world, recorder):
    autojump_world.spawn(chaser.player, chaser.Body(y=10), name="player")
    ref = autojump_world.spawn(chaser.chaser)
    force_draw(ref, "Dash", "Run")
    await ref.wait_for("Run")
    assert (ref.data.y, ref.data.run_animation) == (pytest.approx(3), True)
    await autojump_world.wait_ticks(15)
    assert (ref.data.y, ref.data.facing) == pytest.approx((4, math.pi / 2))
    await ref.wait_for("Idle")
    assert (ref.data.y, ref.data.run_animation) == (pytest.approx(7, abs=0.1), False)
    assert recorder.of(ref).states == ["Idle", "Dash", "Idle", "Run", "Idle"]


def test_the_routine_has_two_kinds_of_day(recorder):
    machine = StateMachine(routine.routine, seed=1, observer=recorder)
    machine.start()
    for _ in range(24 * 60):
        machine.update(1)
    days = {day.strip() for day in " ".join(recorder.states).split("Sleep")[1:-1]}
    assert days == {"Eat Work Eat Study", "Eat Work Overtime Eat"}


def sentry_in(mode):
    machine = StateMachine(starting_in(sentry.sentry, mode), seed=1)
    machine.start()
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
    machine = StateMachine(starting_in(fighter.fighter, source), observer=fighter.driving(Spy()))
    machine.start()
    played.clear()
    machine.send(FIGHTER_EVENTS[target])
    expected = FIGHTER_PLAYS[source][list(FIGHTER_EVENTS).index(target)]
    assert played == ([expected] if expected else [])
    assert machine.state == ("Death" if source == "Death" else target)


async def test_the_boss_finishes_its_slam_and_returns_to_its_phase(autojump_world, recorder):
    ref = autojump_world.spawn(boss.boss)
    await ref.send(Damage(50))
    await ref.wait_for("slam")
    await ref.send(boss.Stun())
    moments = [autojump_world.now]
    for key in ("stunned", "enraged", "slam"):
        await ref.wait_for(key)
        moments.append(autojump_world.now)
    assert moments == [0.5, 2, 4, 5.5]
    recorder.assert_played("Walk", "Roar", "Slam", "Stagger", "Run", "Slam")
    recorder.assert_all_handled()


async def test_the_boss_is_guarded_until_its_minions_fall_and_takes_them_along(autojump_world):
    world = autojump_world
    ref = world.spawn(boss.boss)
    await ref.wait_for("guarded")
    await ref.send(Damage(10))
    await world.broadcast(Damage(), tag="minion")
    await ref.wait_for("alone")
    assert (ref.data.hp, world.actors("minion")) == (pytest.approx(100 + 16 * 0.1 - 5), [])

    await ref.wait_for("guarded")
    assert len(world.actors("minion")) == 2
    await ref.send(Damage(200))
    await world.wait_ticks(1)
    assert (ref.state, world.actors()) == ("dead", [])


def test_the_sentry_dies_exactly_when_its_hp_is_gone():
    explore(sentry.sentry, Keypress, invariant=lambda m: (m.state is Mode.DIE) == (m.data.hp == 0))


def test_the_chaser_and_the_boss_are_deterministic():
    def setup(world):
        world.spawn(chaser.player, chaser.Body(x=10), name="player")
        for chart in (chaser.chaser, chaser.chaser, boss.boss):
            world.spawn(chart)

    check_determinism(setup, ticks=300)


def test_the_game_loop_smites_saves_and_loads(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    frames, draw = [], game_loop.draw

    def play(screen, font, world):
        draw(screen, font, world)
        target = world.actors()[0].data
        place = round(target.x * game_loop.SCALE), round(target.y * game_loop.SCALE)
        assert screen.get_at(place) == pygame.Color(game_loop.COLORS[target.team])
        script = [
            pygame.Event(pygame.KEYDOWN, key=pygame.K_s),
            pygame.Event(pygame.MOUSEBUTTONDOWN, pos=place),
            pygame.Event(pygame.KEYDOWN, key=pygame.K_l),
            pygame.Event(pygame.QUIT),
        ]
        pygame.event.post(script[len(frames)])
        frames.append((world.tick, world.count()))

    monkeypatch.setattr(game_loop, "draw", play)
    game_loop.main()
    assert frames == [(1, 60), (2, 60), (3, 59), (2, 60)]
