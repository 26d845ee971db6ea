"""When timed rows open.

A *timer* is an `after`: a deadline that counts from the tick in which its state was entered. A
*clock* is a `rate` or an `every`. It keeps true time, as each wait counts from `machine.moment`,
the exact time at which the row before it fell due, which may lie between two ticks.

A rate's clock is one draw, spent against the rate as it goes: when the rate doubles, the wait that
is left halves. While the rate is 0, the clock keeps what is left of its draw.
"""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import ChartError, check_number
from . import readers
from .agenda import Agenda, Scheduled

if TYPE_CHECKING:
    from collections.abc import Hashable

    from ..chart.configuration import Candidate
    from ..chart.declarations import Delay
    from ..chart.plan import Row
    from .machine import Machine, Visit

# Deadlines are a hair early, so that float error never makes a timer miss its tick.
# When compiled, `EARLINESS` is a C number, which only the kernel sees.
EARLY = EARLINESS = 1 - 1e-12

# When a row with `rate` or `every` next falls due. It is a bare tuple, which is quick, of:
# - the time;
# - what that lacks by rounding, so that a million periods add up to no drift, or else, at a rate of
#   0, what is left of its draw, if it has had one;
# - the rate or the period that it was worked out from.
Clock: TypeAlias = tuple[float, float, float]


def deadline(machine: Machine, delay: float) -> float:
    return (machine.now + delay) * EARLINESS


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
    if type(result) is float and 0 < result < inf:
        return result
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
    if machine.moment is None or machine.moment[0] >= machine.now or machine.has_old_rules():
        return draw(machine, visit, row, row.rate, "rate")
    # Within a tick, a rate must not get the time of the tick's end, or a value that it took then.
    now, machine.now = machine.now, machine.moment[0]
    try:
        rate = draw(machine, visit, row, row.rate, "rate")
    finally:
        machine.now = now
    late = None if machine.late_rates is None else machine.late_rates.get(row)
    return late[2] if late is not None and late[:2] == (now, rate) else rate


def next_clock(machine: Machine, row: Row, setting: float) -> Clock:
    wait = _wait_for_rate(machine, row, setting) if row.every is None else setting
    start, error = _true_time(machine), 0.0 if machine.moment is None else machine.moment[1]
    wait += error
    due = start + wait
    return due, start - due + wait if due < inf else 0.0, setting


def clock_of(machine: Machine, row: Row) -> Clock:
    place: Any = row.clock
    return machine.visit_of(row.source).clocks[place]


def first_due(machine: Machine) -> float:
    first = inf
    for row, _, _ in machine.config.clocked:
        first = min(first, due_of(machine, row))
    return first * EARLINESS


def first_clocked(machine: Machine) -> Candidate:
    """The active row with `rate` or `every` that falls due first."""
    first, earliest = machine.config.clocked[0], inf
    for candidate in machine.config.clocked:
        if (due := due_of(machine, candidate[0])) < earliest:
            first, earliest = candidate, due
    return first


def due_of(machine: Machine, row: Row) -> float:
    return clock_of(machine, row)[0]


def wind(machine: Machine, row: Row) -> None:
    """Start the next wait of an active row."""
    setting = ask_setting(machine, machine.visit_of(row.source), row)
    set_clock(machine, row, next_clock(machine, row, setting))


def set_clock(machine: Machine, row: Row, clock: Clock) -> None:
    visit = machine.visit_of(row.source)
    if len(visit.clocks) == 1:
        visit.clocks = (clock,)
    else:
        clocks = list(visit.clocks)
        clocks[row.clock or 0] = clock
        visit.clocks = tuple(clocks)
    plan_polling(machine)


def review_rates(machine: Machine, is_idle: bool) -> None:
    """Ask the rates that are functions, and follow what they read.

    An `is_idle` review comes with no event or transition, and may be needless. It must then change
    nothing, so it ignores a rate that draws or reads the event, but reads nothing of the world.
    """
    if machine.topics is None:
        machine.follow(None)  # This forgets any counts that a failed review has left.
    reads: list[object] = []
    machine.reads = reads
    for row in machine.config.varying:
        stream, known = machine.generator(), len(reads)
        state = stream.state
        rate = ask_setting(machine, machine.visit_of(row.source), row)
        is_repeatable = stream.state == state and readers.EVENT not in reads
        while readers.EVENT in reads:
            reads.remove(readers.EVENT)
        if len(reads) > known:
            # The rate draws, so each review changes the result. It is therefore reviewed in every
            # tick.
            if stream.state != state:
                reads.append(readers.TICK)
        elif is_idle and not is_repeatable:
            stream.state = state
            continue
        if rate != clock_of(machine, row)[2]:
            _change_rate(machine, row, rate)
    if machine.updating and machine.config.varying:
        reads.append(readers.TICK)
    machine.reads = None
    if reads != machine.topics and (reads or machine.topics is not None):
        machine.follow(reads or None)


def _change_rate(machine: Machine, row: Row, rate: float) -> None:
    due, left, old_rate = clock_of(machine, row)
    now = _true_time(machine)
    if due <= now:  # The row fell due earlier in this tick, and is still to fire.
        if machine.moment is None and not machine.has_old_rules() and not machine.is_exact():
            machine.late_rates = (machine.late_rates or {}) | {row: (now, rate, old_rate)}
            return
        if rate:
            return
    if old_rate:
        left = (due - now) * old_rate
    if not 0 < left < inf or machine.has_old_rules():
        set_clock(machine, row, next_clock(machine, row, rate))
    elif rate:
        set_clock(machine, row, (now + left / rate, 0.0, rate))
    else:
        set_clock(machine, row, (inf, left, 0.0))


def redraw_rates(machine: Machine, now: float) -> None:
    """Draw the rates' waits anew, for a new generator.

    Such a wait has no memory, so this biases nothing.
    """
    machine.now = now
    for node in machine.config.nodes:
        _redraw(machine, machine.visit_of(node), now)
    plan_polling(machine)


def _redraw(machine: Machine, visit: Visit, start: float) -> None:
    clocks = [
        (start + _wait_for_rate(machine, row, clock[2]), 0.0, clock[2])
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
    """With a `sign` of -1, make the visit's times count from now.

    With 1, make them absolute again.
    """
    by, true_by = sign * machine.now, sign * _true_time(machine)
    visit.entered_at += by
    visit.deadlines = tuple([(due / EARLY + by) * EARLY for due in visit.deadlines])
    if sign > 0 and machine.is_exact():  # A timer that is overdue has its moment now.
        visit.deadlines = tuple([max(due, deadline(machine, 0)) for due in visit.deadlines])
    visit.clocks = tuple([(due + true_by, rest, setting) for due, rest, setting in visit.clocks])
