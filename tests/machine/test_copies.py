"""A copy or a pickle of a machine is independent, and has the same future."""

import copy
import pickle

import pytest
from support import Body, Call, run, scripted, started

from fsm_actors import Chart, State, StateMachine

CLONES = [copy.copy, copy.deepcopy, lambda machine: pickle.loads(pickle.dumps(machine))]


class Wander(State):
    def enter(self, me):
        self.log, self.dice = me.data.log, me.random
        me.schedule("rest", 0.5)

    def update(self, me, dt):
        self.log.append((me.now, self.dice.random(), me.random.random()))


def wanderer():
    chart = Chart("wanderer", Body)
    chart.add_state("wander", Wander)
    chart.add_state("idle")
    chart.add_state("gone", final=True)
    chart.add_transition("wander", on="rest", to="idle")
    chart.add_transition("idle", after=(0.1, 0.3), to="wander")
    chart.add_transition(["idle", "wander"], on="go", to="gone")
    return chart


@pytest.mark.parametrize("clone", CLONES)
def test_it_moves_alone_and_as_the_original_will(clone):
    machine = started(wanderer())
    run(machine, 10)
    twin = clone(machine)
    run(twin, 100)
    assert len(machine.data.log) == 10
    run(machine, 100)
    assert (twin.data, twin.state, twin.seed) == (machine.data, machine.state, machine.seed)
    twin.send("go")
    assert (twin.alive, machine.alive) == (False, True)


@pytest.mark.parametrize("clone", CLONES)
def test_before_the_start_and_after_the_end(clone):
    machine = StateMachine(wanderer())
    twin = clone(machine)
    twin.start()
    assert (machine.state, twin.state) == (None, "wander")
    twin.send("go")
    assert (clone(twin).state, clone(twin).alive) == ("gone", False)


def test_a_shallow_copy_reports_to_the_same_observer():
    class Counter:
        seen = 0

        def __call__(self, record):
            self.seen += 1

    machine = StateMachine(wanderer(), observer=(counter := Counter()))
    copy.deepcopy(machine).start()
    assert counter.seen == 0
    copy.copy(machine).start()
    assert counter.seen == 1


def test_a_hook_cannot_copy_its_own_machine():
    machine = started(scripted())
    with pytest.raises(RuntimeError, match="cannot be copied from its hooks"):
        machine.send(Call(lambda me: copy.deepcopy(machine)))
