"""When timed rows open.

A *timer* is an `after`: a deadline that counts from the tick in which its state was entered. A
*clock* is a `rate` or an `every`. It keeps true time, as each wait counts from `machine.moment`,
the exact time at which the row before it fell due, which may lie between two ticks.
"""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, NamedTuple

from ..errors import ChartError, check_number
from .agenda import Agenda, Scheduled

if TYPE_CHECKING:
    from collections.abc import Hashable

    from ..chart.declarations import Delay
    from ..chart.plan import Row
    from .machine import Machine, Visit

# Deadlines are a hair early, so that float error never makes a timer miss its tick.
EARLY = 1 - 1e-12


class Clock(NamedTuple):
    """When a row with `rate` or `every` next falls due."""

    due: float
    error: float  # what `due` lacks by rounding, so that a million periods add up to no drift
    setting: float  # the rate or the period that it was worked out from


def deadline(machine: Machine, delay: float) -> float:
    return (machine.now + delay) * EARLY


def start_timers(machine: Machine, visit: Visit) -> None:
    for row in visit.node.timers:
        visit.deadlines += (deadline(machine, draw(machine, visit, row, row.after, "after")),)
    for row in visit.node.clocks:
        visit.clocks += (next_clock(machine, row, ask_setting(machine, visit, row)),)


def plan_polling(machine: Machine) -> None:
    earliest = first_due(machine) if machine.config.clocked else inf
    for row in machine.config.timed:
        if (opens := machine.opens_at(row)) < earliest:
            earliest = opens
    machine.poll_at = earliest
    machine.changed = True


def close_gate(machine: Machine, row: Row) -> None:
    """Start the cooldown of a row that fires, or use up its plain timer."""
    if row.cooldown is not None:
        if machine.cooldowns is None:
            machine.cooldowns = {}
        machine.cooldowns[row.number] = deadline(machine, row.cooldown)
        plan_polling(machine)
    elif row.plain_timer:
        spend_timer(machine, row)


def spend_timer(machine: Machine, row: Row) -> None:
    """Keep a plain timer off for the rest of its visit."""
    visit = machine.visit_of(row.source)
    deadlines = list(visit.deadlines)
    deadlines[row.timer or 0] = inf
    visit.deadlines = tuple(deadlines)
    plan_polling(machine)


def draw(machine: Machine, visit: Visit, row: Row, value: Delay | None, what: str) -> float:
    """The number that the row's `after`, `rate` or `every` gives this time."""
    assert value is not None
    if isinstance(value, tuple):
        low, high = value
        return low + (high - low) * machine.generator().random()
    if not callable(value):
        return value
    is_active = row.wildcard and visit.held is None
    machine.visit = machine.visits[machine.config.owner_of(row)] if is_active else visit
    machine.hook, machine.scope = what, row.scope
    result = value(machine.me)
    return check_number(
        result, what, positive=what == "every", infinite=what != "rate", error=ChartError
    )


# Scheduled events.


def schedule(machine: Machine, event: object, delay: float, key: Hashable) -> None:
    cancel(machine, key)
    if machine.scheduled is None:
        machine.scheduled = Agenda()
    machine.scheduled.add(Scheduled(deadline(machine, delay), key, event))
    machine.changed = machine.pending = True


def cancel(machine: Machine, key: Hashable) -> None:
    if machine.scheduled and key is not None:
        machine.scheduled.cancel(key)
        machine.changed = machine.pending = True


# Clocks.


def ask_setting(machine: Machine, visit: Visit, row: Row) -> float:
    if row.every is not None:
        return draw(machine, visit, row, row.every, "every")
    return draw(machine, visit, row, row.rate, "rate")


def next_clock(machine: Machine, row: Row, setting: float) -> Clock:
    wait = _wait_for_rate(machine, row, setting) if row.every is None else setting
    start, error = machine.moment or (machine.now, 0.0)
    wait += error
    due = start + wait
    return Clock(due, start - due + wait if due < inf else 0.0, setting)


def clock_of(machine: Machine, row: Row) -> Clock:
    return machine.visit_of(row.source).clocks[row.clock or 0]


def first_due(machine: Machine) -> float:
    return min([clock_of(machine, row).due for row, _, _ in machine.config.clocked]) * EARLY


def wind(machine: Machine, row: Row) -> None:
    """Start the next wait of an active row."""
    setting = ask_setting(machine, machine.visit_of(row.source), row)
    set_clock(machine, row, next_clock(machine, row, setting))


def set_clock(machine: Machine, row: Row, clock: Clock) -> None:
    visit = machine.visit_of(row.source)
    clocks = list(visit.clocks)
    clocks[row.clock or 0] = clock
    visit.clocks = tuple(clocks)
    plan_polling(machine)


def review_rates(machine: Machine) -> None:
    """Ask the rates that are functions. Such a wait has no memory, so it can be drawn anew."""
    for row in machine.config.varying:
        clock = clock_of(machine, row)
        rate = ask_setting(machine, machine.visit_of(row.source), row)
        # One that fell due earlier in this tick is still to fire.
        if rate != clock.setting and (not rate or clock.due > _true_time(machine)):
            set_clock(machine, row, next_clock(machine, row, rate))


def redraw_rates(machine: Machine, now: float) -> None:
    """For a new generator. A wait for a `rate` has no memory, so drawing it anew biases nothing."""
    machine.now = now
    for node in machine.config.nodes:
        _redraw(machine, machine.visit_of(node), now)
    plan_polling(machine)


def _redraw(machine: Machine, visit: Visit, start: float) -> None:
    clocks = [
        Clock(start + _wait_for_rate(machine, row, clock.setting), 0.0, clock.setting)
        if row.every is None
        else clock
        for row, clock in zip(visit.node.clocks, visit.clocks, strict=True)
    ]
    visit.clocks = tuple(clocks)
    for aside in visit.suspension.visits if visit.suspension else ():
        _redraw(machine, aside, 0.0)


def _wait_for_rate(machine: Machine, row: Row, rate: float) -> float:
    return machine.generator().wait(row, rate) if rate else inf


def _true_time(machine: Machine) -> float:
    return machine.now if machine.moment is None else machine.moment[0]


def shift_times(machine: Machine, visit: Visit, sign: int) -> None:
    """With -1, make its times count from the present; with 1, make them absolute again."""
    by, true_by = sign * machine.now, sign * _true_time(machine)
    visit.entered_at += by
    visit.deadlines = tuple([(due / EARLY + by) * EARLY for due in visit.deadlines])
    visit.clocks = tuple([clock._replace(due=clock.due + true_by) for clock in visit.clocks])
