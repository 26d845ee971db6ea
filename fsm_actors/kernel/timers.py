"""When timed rows open.

A *timer* is an `after`: a deadline that counts from the tick in which its state was entered. A
*clock* is a `rate` or an `every`. It keeps true time, as each wait counts from `machine.moment`,
the exact time at which the row before it fell due, which may lie between two ticks.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..errors import ChartError, check_number
from .instance import EARLY, Clock, Instance, Visit

if TYPE_CHECKING:
    from ..chart.declarations import Delay
    from ..chart.plan import Row


def start_timers(machine: Instance, visit: Visit) -> None:
    for row in visit.node.timers:
        visit.deadlines += (machine.deadline(draw_delay(machine, visit, row)),)
    for row in visit.node.clocks:
        visit.clocks += (next_clock(machine, row, ask_setting(machine, visit, row)),)


def plan_polling(machine: Instance) -> None:
    earliest = math.inf
    for row in machine.config.timed:
        if (opens := machine.opens_at(row)) < earliest:
            earliest = opens
    machine.poll_at = min(earliest, first_due(machine)) if machine.config.clocked else earliest
    machine.changed = True


def spend_timer(machine: Instance, row: Row) -> None:
    """Keep a plain timer off for the rest of its visit."""
    visit = machine.visits[row.source.index]
    visit.deadlines = tuple(
        math.inf if timer == row.timer else due for timer, due in enumerate(visit.deadlines)
    )
    plan_polling(machine)


def draw_delay(machine: Instance, visit: Visit, row: Row) -> float:
    assert row.after is not None
    return _draw(machine, visit, row, row.after, "after")


def _draw(machine: Instance, visit: Visit, row: Row, value: Delay, what: str) -> float:
    if isinstance(value, tuple):
        return value[0] + (value[1] - value[0]) * machine.stream.random()
    if not callable(value):
        return value
    is_active = row.wildcard and visit.held is None
    machine.visit = machine.visits[machine.config.owner_of(row)] if is_active else visit
    machine.hook, machine.scope = what, row.scope
    result = value(machine.me)
    return check_number(
        result, what, positive=what == "every", infinite=what != "rate", error=ChartError
    )


# Clocks.


def ask_setting(machine: Instance, visit: Visit, row: Row) -> float:
    if row.every is not None:
        return _draw(machine, visit, row, row.every, "every")
    assert row.rate is not None
    return _draw(machine, visit, row, row.rate, "rate")


def next_clock(machine: Instance, row: Row, setting: float) -> Clock:
    wait = _wait_for_rate(machine, row, setting) if row.every is None else setting
    start, error = machine.moment or (machine.now, 0.0)
    due = start + (wait := wait + error)
    return Clock(due, start - due + wait if due < math.inf else 0.0, setting)


def clock_of(machine: Instance, row: Row) -> Clock:
    assert row.clock is not None
    return machine.visits[row.source.index].clocks[row.clock]


def first_due(machine: Instance) -> float:
    return min([clock_of(machine, row).due for row, _, _ in machine.config.clocked]) * EARLY


def wind(machine: Instance, row: Row, setting: float | None = None) -> None:
    """Start the next wait of an active row."""
    visit = machine.visits[row.source.index]
    if setting is None:
        setting = ask_setting(machine, visit, row)
    set_clock(machine, row, next_clock(machine, row, setting))


def set_clock(machine: Instance, row: Row, clock: Clock) -> None:
    visit = machine.visits[row.source.index]
    clocks = list(visit.clocks)
    clocks[row.clock or 0] = clock
    visit.clocks = tuple(clocks)
    plan_polling(machine)


def review_rates(machine: Instance) -> None:
    """Ask the rates that are functions. Such a wait has no memory, so it can be drawn anew."""
    for row in machine.config.varying:
        clock, rate = (
            clock_of(machine, row),
            ask_setting(machine, machine.visits[row.source.index], row),
        )
        # One that fell due earlier in this tick is still to fire.
        if rate != clock.setting and (not rate or clock.due > true_time(machine)):
            wind(machine, row, rate)


def redraw_rates(machine: Instance, now: float) -> None:
    """For a new generator. A wait for a `rate` has no memory, so drawing it anew biases nothing."""
    machine.now = now
    for node in machine.config.nodes:
        _redraw(machine, machine.visits[node.index], now)
    plan_polling(machine)


def _redraw(machine: Instance, visit: Visit, start: float) -> None:
    visit.clocks = tuple(
        Clock(start + _wait_for_rate(machine, row, clock.setting), 0.0, clock.setting)
        if row.every is None
        else clock
        for row, clock in zip(visit.node.clocks, visit.clocks, strict=True)
    )
    for aside in visit.suspension.visits if visit.suspension else ():
        _redraw(machine, aside, 0.0)


def _wait_for_rate(machine: Instance, row: Row, rate: float) -> float:
    return machine.stream.wait(row, rate) if rate else math.inf


def true_time(machine: Instance) -> float:
    return machine.now if machine.moment is None else machine.moment[0]


def shift_times(machine: Instance, visit: Visit, sign: int) -> None:
    """With -1, make its times count from the present; with 1, make them absolute again."""
    by, true_by = sign * machine.now, sign * true_time(machine)
    visit.entered_at += by
    visit.deadlines = tuple((due / EARLY + by) * EARLY for due in visit.deadlines)
    visit.clocks = tuple(clock._replace(due=clock.due + true_by) for clock in visit.clocks)
