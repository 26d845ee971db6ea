"""Random charts that also suspend, resume and keep true time: alone, included, and reloaded."""

import copy
import logging
import random
from collections import Counter

import attrs
import pytest
from random_charts import EVENTS, Ledger, RandomChart, naming, random_input

from fsm_actors import ANY, RESUME, Chart, ReloadError, State, StateMachine
from fsm_actors.simulation import Simulation


@attrs.define
class Diary(Ledger):
    aside: list = attrs.Factory(list)


class Interrupting(RandomChart):
    def __init__(self, rng):
        super().__init__(rng)
        sources = [key for key in self.parent if self.kind[key] not in ("final", "history")]
        for number in range(2 * len(sources)):
            self.add_special_row(number, ANY if rng.random() < 0.15 else rng.choice(sources))

    def add_special_row(self, number, source):
        rng = self.rng

        def do(me, *_):
            me.data.story.append((me.now, "special", number, me.state, me.previous))

        row = rng.choice(
            [
                {"on": rng.choice(EVENTS)},
                {"on": rng.choice(EVENTS)},
                {"after": 0.1},
                {"every": rng.choice([0.011, 0.2, (0.05, 0.3), lambda me: 0.1 + me.data.fuel])},
                {"rate": rng.choice([0, 4, lambda me: me.data.fuel % 3 * 5])},
            ]
        )
        suspending = {"to": rng.choice(self.targets), "suspend": True}
        resuming = {"to": rng.choice([RESUME, RESUME, {RESUME: 3, rng.choice(self.targets): 1}])}
        if "on" not in row:  # Or it would soon nest too deep.
            suspending["when"] = self.has_room
        self.try_row(source, do=do, **row, **rng.choice([suspending, resuming, resuming, {}]))

    def has_room(self, me):
        return len(me.data.aside) < 6

    def behavior(self):
        model = self

        class Checked(State):
            def enter(self, me):
                self.key, self.paused_at = me.state, None
                self.come(me, "enter")
                me.data.entered_at.setdefault(me.state, me.now)
                model.stir(me)

            def suspend(self, me):
                self.go(me, "suspend")
                self.paused_at = me.time_in_state
                me.data.aside.append(self.key)

            def resume(self, me):
                self.end_pause(me)
                self.come(me, "resume")
                model.stir(me)

            def exit(self, me):
                if self.paused_at is None:
                    return self.go(me, "exit")
                self.end_pause(me)
                me.data.story.append((me.now, "exit aside", me.state))

            def come(self, me, how):
                assert me.state == self.key not in me.data.inside
                assert model.parent[self.key] in (None, *me.data.inside)
                me.data.inside.append(self.key)
                me.data.story.append((me.now, how, me.state, me.previous))

            def go(self, me, how):
                assert not set(model.children[me.state]) & set(me.data.inside)
                me.data.inside.remove(me.state)
                me.data.story.append((me.now, how, me.state, me.time_in_state))

            def end_pause(self, me):
                assert me.time_in_state == pytest.approx(self.paused_at, abs=1e-8)
                self.paused_at = None
                me.data.aside.remove(self.key)

        class Updating(Checked):
            def update(self, me, dt):
                assert self.paused_at is None
                me.data.story.append((me.now, "update", me.state))
                model.stir(me)

        return Updating if self.rng.random() < 0.15 else Checked


def play(machine, script, after_each=lambda: None):
    for move in script:
        for _ in range(move if isinstance(move, int) else 1):
            machine.update(1 / 60) if isinstance(move, int) else machine.send(move)
            after_each()


def play_world(simulation, script):
    for move in script:
        if isinstance(move, int):
            simulation.step(move)
        elif "it" in simulation.world:
            simulation.send("it", move)


def alone(chart, seed):
    machine = StateMachine(chart, Diary(), seed=seed)
    machine.start()
    return machine


def in_a_world(chart, seed):
    simulation = Simulation(lambda world: None, seed=seed, every=0)
    ref = simulation.world.spawn(chart, Diary(), name="it")
    simulation.step(0)
    return simulation, ref


@pytest.mark.slow
def test_every_enter_has_one_exit_and_an_actor_agrees_with_a_machine(seeds):
    tally = Counter()
    for seed in seeds(80):
        with naming(seed) as rng:
            model, script = Interrupting(rng), random_input(rng, 40)
            machine = alone(model.chart, seed)

            def check(model=model, machine=machine):
                model.check_legal(machine.active)
                assert sorted(machine.data.inside) == sorted(machine.active * machine.alive)

            play(machine, script, check)
            machine.stop()
            assert machine.data.inside == machine.data.aside == []
            simulation, ref = in_a_world(model.chart, seed)
            play_world(simulation, script)
            simulation.close()
            assert ref.data == machine.data
        tally.update(entry[1] for entry in machine.data.story)
    assert min(tally[kind] for kind in ("suspend", "resume", "exit aside")) > 300, tally


def test_a_hook_that_fails_anywhere_leaves_no_visit_without_its_exit(seeds):
    class Fuse(list):
        def append(self, entry):
            super().append(entry)
            # Before that the checks of `enter` have counted it in, though no exit is owed.
            if len(self) >= self.length and entry[1] in ("special", "do", "exit", "exit aside"):
                raise ZeroDivisionError

    failed = 0
    for seed in seeds(50):
        with naming(seed) as rng:
            machine = alone(Interrupting(rng).chart, seed)
            machine.data.story = Fuse()
            machine.data.story.length = rng.randrange(150)
            try:
                play(machine, random_input(rng, 40))
                machine.stop()
            except ZeroDivisionError:
                failed += 1
                machine.data.story.length = float("inf")
                machine.stop()
            assert machine.data.inside == machine.data.aside == []
    assert failed > 25


@pytest.mark.slow
def test_an_included_chart_behaves_as_it_does_alone(seeds):
    compared = 0
    for seed in seeds(80):
        with naming(seed) as rng:
            model, script = Interrupting(rng), random_input(rng, 30)
            finals = [key for key in model.children[None] if model.kind[key] == "final"]
            middle, host = Chart("middle"), Chart("host", initial="in")
            middle.include(model.chart, "s1")  # a key that the chart has too
            host.add_state("s0")
            host.include(middle, "in")
            host.include(middle, "unused")
            one, other = alone(model.chart, seed), alone(host, seed)
            for move in script:
                if not one.alive:
                    assert other.active[2].removeprefix("in.s1.") in finals
                    break
                assert other.active[2:] == tuple(f"in.s1.{key}" for key in one.active)
                assert other.data == one.data
                compared += 1
                play(one, [move])
                play(other, [move])
    assert compared > 1000


@pytest.mark.slow
def test_saves_forks_copies_and_reloads_to_an_equal_chart_change_nothing(seeds, tmp_path, caplog):
    caplog.set_level(logging.WARNING, "fsm_actors")
    suspended = 0
    for seed in seeds(40):
        with naming(seed) as rng:

            def build(seed=seed):
                host = Chart("host")
                host.include(Interrupting(random.Random(seed)).chart, "in")
                return host

            chart, (first, rest) = build(), (random_input(rng, 15) for _ in range(2))
            origin, ref = in_a_world(chart, seed)
            machine = alone(chart, seed)
            play_world(origin, first)
            play(machine, first)
            suspended += bool(ref.data.aside)
            origin.save(path := tmp_path / "save.json")
            resumed = Simulation(lambda world: None, resume=path, charts=[chart], classes=[Diary])
            reloaded, twin = origin.fork(), copy.deepcopy(machine)
            assert reloaded.reload([build()]).changes == ()
            simulations = [origin.fork(), resumed, reloaded, origin]
            assert len({each.digest() for each in simulations}) == 1
            for each in simulations:
                play_world(each, rest)
            assert len({each.digest() for each in simulations}) == 1
            play(twin, rest)
            assert twin.data == ref.data
    assert suspended > 10
    assert not caplog.messages


@pytest.mark.slow
def test_a_reload_to_any_chart_is_refused_with_no_change_or_leaves_a_legal_machine(seeds):
    class Lenient(Interrupting):
        def has_room(self, me):
            return me.data.spend()

        def behavior(self):
            return None

    tally = Counter()
    for seed in seeds(120):
        with naming(seed) as rng:
            old, new = Lenient(rng), Lenient(rng)
            simulation, ref = in_a_world(old.chart, seed)
            ref.data.entered_at.update(dict.fromkeys(old.parent | new.parent, -9))
            play_world(simulation, random_input(rng, 8))
            ref.data.fired_at.clear()
            control, rest = simulation.fork(), random_input(rng, 10)
            try:
                simulation.reload([new.chart])
            except ReloadError:
                tally["refused"] += 1
                play_world(simulation, rest)
                play_world(control, rest)
                assert simulation.digest() == control.digest()
                continue
            for move in [0, *rest] if ref.alive else ():
                play_world(simulation, [move])
                new.check_legal(ref.active)
            tally["done"] += ref.alive
    assert min(tally["refused"], tally["done"]) > 10, tally
