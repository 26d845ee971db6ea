"""Timers, cooldowns, scheduled events and postponed ones."""

import math
import random

import pytest
from support import (
    DT,
    Call,
    Note,
    chart_of,
    drain,
    hooks,
    log,
    only,
    run,
    scripted,
    started,
    ticks_until,
)

from fsm_actors import (
    ANY,
    RESUME,
    ChartError,
    Damage,
    DeadLetter,
    Unhandled,
    load_machine,
    save_machine,
)


def log_time(me, *_):
    me.data.log.append(round(me.now, 6))


@pytest.mark.parametrize("rate", [7, 13, 30, 49, 60, 144, 1000])
@pytest.mark.parametrize("head_start", [0, 1, 977])
def test_a_timer_fires_on_the_exact_tick(rate, head_start):
    for ticks in (1, 3, 6, 59, 100):
        chart = chart_of("wait a b")
        chart.add_transition("a", after=ticks / rate, to="b")
        machine = started(chart)
        run(machine, head_start, 1 / rate)
        machine.change_state("a")
        assert ticks_until(machine, "b", 1 / rate) == ticks


def test_a_tenth_of_a_second_is_six_ticks_by_time_in_state_too():
    chart = chart_of("a b")
    chart.add_transition("a", when=lambda me: me.time_in_state >= 0.1, to="b")
    chart.add_transition("b", after=0.1, to="a")
    machine = started(chart)
    assert {ticks_until(machine, key) for key in "ba" * 200} == {6}


def test_time_adds_up_over_uneven_steps():
    chart = chart_of("a b")
    chart.add_transition("a", after=1, to="b", do=log_time)
    machine = started(chart)
    for dt in (0.1, 0.2, 0, 0.3, 0.3):
        machine.update(dt)
    assert machine.state == "a"
    machine.update(0.1)
    assert drain(machine) == "-a 1.0 +b"


def test_a_range_is_drawn_on_each_entry():
    chart = chart_of("a b")
    chart.add_transition("a", after=(0.5, 1), to="b")
    chart.add_transition("b", to="a")
    machine = started(chart)
    waits = [ticks_until(machine, key) for key in "ba" * 300][::2]
    assert (min(waits), max(waits)) == (31, 60)


def test_a_function_is_called_once_on_entry_after_the_enter_hook():
    def enter(me):
        me.data.x = 0.5

    chart = chart_of("a b", hooks(enter=enter))
    chart.add_transition("a", after=lambda me: me.data.x, to="b")
    machine = started(chart)
    machine.data.x = 99
    assert ticks_until(machine, "b") == 30


def test_after_makes_an_exit_time_of_an_event_or_a_condition():
    chart = chart_of("a b c")
    chart.add_transition("a", on="go", after=1, to="b")
    chart.add_transition("b", when=lambda me: me.data.hp > 0, after=1, to="c")
    machine = started(chart)
    run(machine, 59)
    machine.send("go")
    run(machine, 1)
    assert machine.state == "a"
    machine.send("go")
    assert ticks_until(machine, "c") == 60


def test_the_earliest_plain_timer_wins():
    chart = chart_of("a late early")
    chart.add_transition("a", after=2, to="late")
    chart.add_transition("a", after=1.5, do=log("too-late"))
    chart.add_transition("a", after=1, to="early")
    chart.add_transition("a", after=0.5, do=log("in-time"))
    machine = started(chart)
    machine.update(10)
    assert drain(machine) == "in-time -a +early"


@pytest.mark.parametrize(("to", "seconds"), [(None, 5), ("a", 8)])
def test_staying_keeps_a_timer_and_reentering_restarts_it(to, seconds):
    chart = chart_of("a b")
    chart.add_transition("a", after=5, to="b")
    chart.add_transition("a", on=Damage, to=to)
    machine = started(chart)
    run(machine, 180)
    machine.send(Damage())
    assert 180 + ticks_until(machine, "b") == seconds * 60


def test_a_timer_dies_with_its_visit():
    chart = chart_of("a b c")
    chart.add_transition("a", after=1, to="c")
    machine = started(chart)
    run(machine, 50)
    machine.change_state("b")
    machine.change_state("a")
    assert ticks_until(machine, "c") == 60


def test_a_staying_timer_fires_once_a_visit_or_every_cooldown_and_blocks_nothing():
    chart = chart_of("a b", None)
    chart.add_transition("a", after=0.5, do=log("once"))
    chart.add_transition("a", after=1, cooldown=0.5, do=log_time)
    chart.add_transition("a", after=2, to="b")
    machine = started(chart)
    assert ticks_until(machine, "b") == 120
    assert drain(machine) == "once 1.0 1.5 2.0"
    machine.change_state("a")
    run(machine, 59)
    assert drain(machine) == "once"


@pytest.mark.parametrize("source", ["p", ANY])
def test_a_timer_whose_source_stays_fires_once(source):
    chart = chart_of("p p/a p/b", None)
    chart.add_transition(source, after=1, to="b", do=log_time)
    chart.add_transition("b", after=0.5, to="a")
    machine = started(chart)
    run(machine, 300)
    assert (drain(machine), machine.state) == ("1.0", "a")


def test_a_cooldown_outlives_visits_and_is_shared_by_the_rows_sources():
    chart = chart_of("a b", None)
    chart.add_transition(["a", "b"], on="hit", cooldown=1, do=log_time)
    chart.add_transition(ANY, on="hit", cooldown=math.inf, do=log("first"))
    machine = started(chart)
    for tick in range(130):
        machine.send("hit")
        machine.change_state("ab"[tick % 2])
        machine.update(DT)
    assert drain(machine) == "first 0.0 1.0 2.0"


@pytest.mark.parametrize("is_suspended", [False, True])
def test_a_lapsed_cooldown_still_ranks_its_timer_after_a_save(is_suspended, tmp_path):
    def weight(me):
        return me.data.log.count("go")

    chart = chart_of("a b c stunned", None)
    chart.add_transition(
        "a", after=0.1, cooldown=1, to={"b": lambda me: weight(me) + (me.now < 0.2)}
    )
    chart.add_transition("a", after=0.5, to={"c": weight})
    chart.add_transition("b", after=0.1, to="a")
    chart.add_transition("a", on="stun", to="stunned", suspend=True)
    chart.add_transition("stunned", on="wake", to=RESUME)
    machine = started(chart)
    run(machine, 72)
    if is_suspended:
        machine.send("stun")
    save_machine(machine, path := tmp_path / "machine.json")
    for each in machine, load_machine(path, chart):
        each.send("wake")
        each.data.log.append("go")
        each.update(DT)
        assert each.state == "c"


def test_scheduled_events_outlive_the_visit_and_can_be_replaced_or_cancelled():
    def plan(me, _):
        me.schedule(Note("late"), 0.2)
        me.schedule(Note("replaced"), 0.05, key="k")
        me.schedule(Note("early"), 0.1, key="k")
        me.schedule(Note("tied"), 0.1)
        me.schedule(Note("cancelled"), 0.1, key=0)
        me.cancel(0)
        me.cancel("never scheduled")

    chart = chart_of("a b", None)
    chart.add_transition("a", on="go", to="b", do=plan)
    chart.add_transition("b", on=Note, do=lambda me, n: me.data.log.append((n.value, me.now)))
    machine = started(chart)
    machine.send("go")
    run(machine, 60)
    assert machine.data.log == [("early", 0.1), ("tied", 0.1), ("late", 0.2)]


def test_scheduled_events_agree_with_a_plain_list():
    chance, waiting, expected = random.Random(1), [], []
    machine = started(scripted())
    for now in range(300):
        for number in range(now * 10, now * 10 + chance.randrange(10)):
            key, delay = chance.choice([None, "a", "b", 1, 1.0, [1], [2]]), chance.randrange(1, 40)
            waiting = [entry for entry in waiting if key is None or entry[2] != key]
            if chance.random() < 0.2:
                machine.send(Call(lambda me, key=key: me.cancel(key)))
            else:
                args = Note(number), delay, key
                machine.send(Call(lambda me, args=args: me.schedule(*args)))
                waiting.append((now + delay, number, key))
        machine.update(1)
        expected += sorted(number for due, number, _ in waiting if due == now + 1)
        waiting = [entry for entry in waiting if entry[0] > now + 1]
    assert machine.data.log == expected != []


@pytest.mark.parametrize("action", [lambda me: me.cancel("late"), lambda me: me.stop()])
def test_a_scheduled_event_can_forestall_one_that_is_due_with_it(action):
    machine = started(scripted())
    machine.send(Call(lambda me: me.schedule(Call(action), 1)))
    machine.send(Call(lambda me: me.schedule(Note("late"), 1, "late")))
    machine.update(1)
    assert machine.data.log == []


def test_an_event_that_reschedules_itself_at_once_runs_once_a_tick():
    chart = chart_of("a")
    chart.add_transition("a", on="x", do=lambda me, _: (me.schedule("x", 0), log_time(me)))
    machine = started(chart)
    machine.send("x")
    run(machine, 2, dt=1)
    assert drain(machine) == "0.0 1.0 2.0"


def busy_chart():
    chart = chart_of("p p/busy busy/in1 busy/in2 p/free", None, busy={"postpone": Note})
    chart.add_transition("in1", on=Note, when=lambda me, n: n.value == "inner", do=log("inner"))
    chart.add_transition("busy", on="done", to="free", do=lambda me, _: me.raise_event(Note("up")))
    chart.add_transition("p", on=Note, do=lambda me, note: me.data.log.append(note.value))
    return chart


def test_postponed_events_wait_for_the_state_to_be_left_oldest_first():
    records = []
    chart = busy_chart()
    chart.add_transition(ANY, on=Note, do=log("react"))
    machine = started(chart, observer=records.append)
    for value in (1, "inner", 2):
        machine.send(Note(value))
    machine.change_state("in2")
    machine.change_state("busy")
    assert drain(machine) == "react react inner react"
    machine.send("done")
    assert drain(machine) == "react up 1 2"
    assert not only(records, Unhandled)


def test_a_full_backlog_is_worked_off_in_order_one_visit_at_a_time():
    chart = chart_of("busy free", None, busy={"postpone": Note})
    chart.add_transition("busy", after=0, to="free")
    chart.add_transition("free", on=Note, to="busy", do=lambda me, n: me.data.log.append(n.value))
    machine = started(chart)
    for value in range(50):
        machine.send(Note(value))
    run(machine, 50)
    assert machine.data.log == list(range(50))


def test_postponing_has_a_limit_and_a_backlog_is_not_a_cycle():
    machine = started(busy_chart())
    for value in range(1000):
        machine.send(Note(value))
    with pytest.raises(ChartError, match="'busy' has postponed 1,000 events"):
        machine.send(Note())
    machine.send("done")
    assert machine.data.log == ["up", *range(1000)]


def test_events_still_postponed_at_the_end_are_dead_letters():
    records = []
    machine = started(busy_chart(), observer=records.append)
    machine.send(Note(1))
    machine.stop()
    assert only(records, DeadLetter) == [DeadLetter(Note(1))]


def test_a_scheduled_event_is_not_held_up_by_one_that_its_neighbour_schedules():
    chart = chart_of("a", None)
    chart.add_transition("a", on="plan", do=lambda me, _: me.schedule("second", 0.2))
    chart.add_transition("a", on="start", do=lambda me, _: me.schedule("first", 0.3))
    chart.add_transition("a", on="first", do=lambda me, _: me.schedule("other", 0))
    chart.add_transition("a", on="second", do=log_time)
    chart.add_transition("a", on="other")
    machine = started(chart)
    machine.send("start")
    run(machine, 6)
    machine.send("plan")
    run(machine, 20)
    assert drain(machine) == "0.3"
