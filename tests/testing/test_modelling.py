"""The testing kit with exact time, live rates, phases, counts and links."""

import random
from pathlib import Path

import attrs
import pytest

from fsm_actors import Chart, State, StateMachine
from fsm_actors.simulation import Simulation
from fsm_actors.testing import (
    ChartCoverage,
    check_determinism,
    explore,
    explore_world,
    force_draw,
)

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


def chart_of(name, *states, data=None):
    chart = Chart(name, data)
    for state in states:
        chart.add_state(state, final=state in ("won", "lost"))
    return chart


def assert_found(setup, events, **options):
    with pytest.raises(AssertionError, match="The invariant fails") as caught:
        explore_world(
            setup, events, invariant=lambda world: not world.count("bad"), effort=0.1, **options
        )
    assert "did not fail when it was run again" not in str(caught.value)


def test_worlds_that_differ_only_in_the_links_of_a_sleeper_are_both_searched():
    spider = chart_of("spider", "waking", "idle", "bad")
    spider.add_transition("waking", after=0.1, to="idle")
    for fly in "ab":
        spider.add_transition("idle", on=fly, do=lambda me, name: me.link(name))
    spider.add_transition("idle", on="pull", when=lambda me, _: len(me.linked()) == 2, to="bad")
    fly = chart_of("fly", "asleep")

    def setup(world):
        world.spawn(spider, name="spider")
        for name in "ab":
            world.spawn(fly, name=name)

    assert_found(setup, {"spider": ["a", "b", "pull"]})


def test_worlds_that_differ_only_in_how_an_actor_ended_are_both_searched():
    player = chart_of("player", "playing", "won", "lost")
    player.add_transition("playing", on="win", to="won")
    player.add_transition("playing", on="lose", to="lost")
    judge = chart_of("judge", "idle", "ready", "bad")
    judge.add_transition("idle", on="wake", when=lambda me, _: me.count() == 1, to="ready")
    judge.add_transition("ready", on="rule", when=lambda me, _: me.count("lost"), to="bad")

    def setup(world):
        world.spawn(player, name="player")
        world.spawn(judge, name="judge")

    assert_found(setup, {"player": ["win", "lose"], "judge": ["wake", "rule"]})


def test_in_exact_time_deadlines_within_one_tick_are_told_apart():
    fuse = chart_of("fuse", "idle", "lit", "safe", "bad")
    for event, delay in ("long", 0.7), ("short", 0.3):
        fuse.add_transition(
            "idle", on=event, do=lambda me, _, delay=delay: me.schedule("bang", delay), to="lit"
        )
    fuse.add_transition("lit", after=0.5, to="safe")
    fuse.add_transition("lit", on="bang", to="bad")
    events = {"fuse": ["long", "short"]}
    assert_found(lambda world: world.spawn(fuse, name="fuse"), events, exact=True, tick_rate=1)


@pytest.mark.parametrize("winner", "ab")
@pytest.mark.parametrize(
    ("trigger", "options"),
    [({"after": 0.5}, {"exact": True}), ({"phase": "run"}, {"phases": ("run", "judge")})],
)
def test_a_tie_within_a_tick_is_tried_both_ways(winner, trigger, options):
    runner = chart_of("runner", "idle", "running", "done")
    runner.add_transition("idle", on="go", to="running")
    runner.add_transition("running", **trigger, do=lambda me: me.send("judge", "here"), to="done")
    judge = chart_of("judge", "idle", "watching", "good", "bad")
    judge.add_transition(
        "idle", on="start", do=lambda me, _: [me.send(name, "go") for name in "ab"], to="watching"
    )
    judge.add_transition(
        "watching", on="here", when=lambda me, _: me.sender == me.view(winner).id, to="bad"
    )
    judge.add_transition("watching", on="here", to="good")

    def setup(world):
        for name, chart in ("judge", judge), ("a", runner), ("b", runner):
            world.spawn(chart, name=name)

    assert_found(setup, {"judge": ["start"]}, tick_rate=1, **options)


@attrs.define
class Age:
    ticks: int = 0


def grow(me):
    me.data.ticks += 1


seedling = chart_of("seedling", "growing", "bad", data=Age)
seedling.add_transition("growing", phase="grow", do=grow)
seedling.add_transition("growing", on="frost", when=lambda me, _: me.data.ticks == 7, to="bad")


@pytest.mark.parametrize("tick_rate", [1, 1 / 24])
def test_an_event_is_tried_between_the_ticks_of_a_phase(tick_rate):
    def setup(world):
        world.spawn(seedling, name="it")

    assert_found(setup, {"it": ["frost"]}, phases=("grow",), tick_rate=tick_rate)
    with pytest.raises(AssertionError, match=r"range\(7\)"):
        explore(seedling, ["frost"], invariant=lambda m: m.state != "bad", tick_rate=tick_rate)


def test_a_lone_machine_that_counts_is_sent_to_explore_world():
    with pytest.raises(RuntimeError, match="Use explore_world"):
        explore(person, invariant=lambda machine: True)


def test_coverage_names_the_phase_of_a_row():
    with ChartCoverage() as coverage:
        (machine := StateMachine(seedling)).start()
        assert "row 1 from 'growing' in phase 'grow'" in coverage.missed()["seedling"]
        machine.update(1)
    assert not any("phase" in part for part in coverage.missed()["seedling"])


class Ill(State):
    def enter(self, me):
        me.emit(me.now)


person = Chart("person")
person.add_state("well")
person.add_state("ill", Ill)
person.add_transition("well", rate=lambda me: 1e-9 * me.count("ill", linked=True), to="ill")
person.add_transition("ill", every=2.5, do=lambda me: me.emit(me.now))


@pytest.mark.world(exact=True, tick_rate=1)
@pytest.mark.parametrize("was_exposed", [False, True])
async def test_a_forced_rate_fires_as_soon_as_it_is_above_0(paused_world, recorder, was_exposed):
    world = paused_world
    case, contact = world.spawn(person, state="ill"), world.spawn(person)
    if was_exposed:
        world.link(case, contact)
    await world.step(2)
    world.unlink(case, contact)
    await world.step(2)
    force_draw(contact, "ill")
    await world.step(2)
    world.link(case, contact)
    await world.step(3)
    assert recorder.of(contact).emitted == pytest.approx([6, 8.5])
    recorder.of(contact).assert_visited("well", "ill")


@pytest.mark.parametrize("exact", [False, True])
def test_a_sleeper_whose_rate_is_forced_goes_on_from_the_present(exact):
    clock = chart_of("clock", "still", "ticking", data=Age)
    clock.add_transition("still", rate=1e-9, to="ticking")
    clock.add_transition("ticking", every=1, do=grow)
    tower = Simulation(lambda world: world.spawn(clock, name="it"), exact=exact, tick_rate=1)
    tower.step(100)
    force_draw(tower.world["it"], "ticking")
    tower.step(3)
    assert tower.world["it"].data.ticks == 3


@pytest.mark.parametrize(
    ("model", "params"),
    [("seir", {"people": 40}), ("emergency", {}), ("schelling", {"size": 8, "turns": False})],
)
def test_the_models_are_deterministic(model, params):
    check_determinism(EXAMPLES / f"{model}.py", params, ticks=5)


@pytest.mark.parametrize("options", [{"exact": True}, {"phases": ("meet",)}])
def test_links_of_a_stray_random_kind_are_caught(options):
    chart = chart_of("guest", "new", "known")
    chart.add_transition("new", do=lambda me: me.link("host", str(random.random())), to="known")

    def setup(world):
        world.spawn(chart, name="host", state="known")
        world.spawn(chart)

    with pytest.raises(AssertionError, match=r"at tick 1.*links has"):
        check_determinism(setup, ticks=2, **options)
