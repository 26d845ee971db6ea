"""The short way through a tick in which nothing happens.

Between two deadlines, most ticks of a busy machine call one `update`, ask a few conditions, and
find none true. A lane holds just those calls, so that a host can make them for many machines in
one loop. It decides nothing: as soon as a condition holds or a hook asks for anything,
`steps.finish_tick` takes over, and `search.select` is given the answers that were already had.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from .timers import first_due

if TYPE_CHECKING:
    from ..chart.plan import Node
    from .context import Context
    from .instance import Instance, Visit

    Condition: TypeAlias = Callable[[Context[Any]], object]
    Asked: TypeAlias = tuple[Condition, Visit, Node | None]  # with its row's owner and scope
    # The machine, its `me`, its update, its conditions as one, and what its host does afterwards.
    Lane: TypeAlias = tuple[
        Instance,
        Context[Any],
        Callable[[Context[Any], float], None] | None,
        Condition | None,
        Callable[[], None] | None,
    ]


def plan_lane(
    machine: Instance, afterwards: Callable[[], None] | None
) -> tuple[Lane, float] | None:
    """A lane and the time until which it holds, or None if the next tick needs the long way."""
    config, now = machine.config, machine.now
    if len(machine.updating) > 1:
        return None
    until = machine.scheduled.first_due() if machine.scheduled else math.inf
    if config.clocked:
        until = min(until, first_due(machine))
    asked: list[Asked] = []
    for row, owner, _ in config.eventless:
        if row.gated and (opens := machine.opens_at(row)) > now:
            until = min(until, opens)
        elif row.when is None:
            return None
        else:
            asked.append((row.when, machine.visits[owner], row.scope))
    if not asked and not machine.updating:
        return None
    home = machine.visit = machine.home = machine.updating[0] if machine.updating else asked[0][1]
    ask = None
    if asked:
        is_simple = len(asked) == 1 and asked[0][1] is home and not machine.plan.has_includes
        ask = asked[0][0] if is_simple else _in_turn(machine, asked)
    return (machine, machine.me, home.update if machine.updating else None, ask, afterwards), until


def _in_turn(machine: Instance, asked: list[Asked]) -> Condition:
    def ask(me: Context[Any]) -> object:
        for earlier, (when, machine.visit, machine.scope) in enumerate(asked):
            if (held := when(me) or False) is not False or machine.pending:
                machine.answers = [held, *[False] * earlier]
                return held
        machine.visit = machine.home
        return False

    return ask


def run_lanes(
    lanes: Iterable[Lane], now: float, dt: float
) -> list[tuple[Instance, Exception | None]]:
    """Returns the machines whose tick is still to be finished, or that failed with an error."""
    unfinished: list[tuple[Instance, Exception | None]] = []
    for machine, me, update, ask, afterwards in lanes:
        machine.now = now
        try:
            if update is not None:
                machine.hook = "update"
                update(me, dt)
                if machine.pending:
                    unfinished.append((machine, None))
                    continue
            if ask is not None:
                machine.hook = "when"
                if held := ask(me):
                    machine.answers = machine.answers or [held]
                    unfinished.append((machine, None))
                    continue
                if machine.pending:
                    machine.answers = machine.answers or [False]
                    unfinished.append((machine, None))
                    continue
            machine.hook = None
            if afterwards is not None:
                afterwards()
        except Exception as error:
            unfinished.append((machine, error))
    return unfinished
