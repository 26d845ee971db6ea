"""What can be asked of a machine: start, handle an event, tick, change state, stop.

Each runs to completion. After every transition `settle` sees, in this order, to a stop, a
`change_state`, immediate rows, raised events, and events that are no longer postponed.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..chart.declarations import MAX_POSTPONED
from ..chart.routes import Route, request_domain, resolve
from ..errors import ChartError, label
from .instance import EARLY, Instance, Letter, Run, Visit
from .leaving import give_up, leave
from .postponing import hold_the_rest, postpone
from .records import Cause, Unhandled
from .search import Move, earliest_timers_first, select
from .timers import clock_of, review_rates, wind
from .transition import act, close_gate, enter, take, take_stock

if TYPE_CHECKING:
    from ..chart.configuration import Candidate, Dispatch
    from ..chart.events import StopReason
    from ..chart.ids import ActorId
    from ..chart.plan import Node
    from .agenda import Agenda
    from .host import Asker

MAX_STEPS = 1000
MAX_FIRINGS = 100_000  # of rows with `rate` or `every`, in one tick
_TRAIL = 60


def start(machine: Instance, states: tuple[Node, ...] = ()) -> None:
    root = machine.plan.nodes[0]
    machine.alive = True
    machine.visits[0] = visit = Visit(root, machine.next_serial(), machine.now)
    machine.released = deque(machine.take_runs()) or None
    take(machine, [Move(None, visit, states or root.initial, root)], Cause.START)
    settle(machine)


def enter_new_states(machine: Instance, nodes: tuple[Node, ...]) -> None:
    """Those that a changed chart has gained among the active ones. They have stand-in visits."""
    leaf = next((node for node in nodes if not node.children), nodes[-1])
    machine.host.moved(Route((), nodes, 0, 0, (), None, leaf), Cause.START)
    machine.in_transition = True
    for node in nodes:
        enter(machine, Visit(node, machine.next_serial(), machine.now), None)
    take_stock(machine)
    machine.in_transition = False
    settle(machine)


def handle(
    machine: Instance, event: object, sender: ActorId | None = None, asker: Asker | None = None
) -> None:
    machine.sender, machine.asker = sender, asker
    _deliver(machine, event, None)
    if machine.pending or machine.changed or asker is not None or machine.config.eager:
        settle(machine)
    else:
        machine.hook = machine.event = machine.sender = None
        machine.visit = machine.home or machine.visit


def change_state(machine: Instance, target: Node) -> None:
    machine.request = target
    machine.pending = True
    settle(machine)


def tick(machine: Instance, now: float, dt: float) -> None:
    machine.now = now
    began = machine.serial
    for visit in machine.updating:
        machine.hook = "update"
        machine.visit = visit
        update = visit.update
        update(machine.me, dt)
        if machine.pending and (machine.request or machine.reason):
            settle(machine)
    finish_tick(machine, began)


def finish_tick(machine: Instance, began: int) -> None:
    """All that follows the `update` hooks. `began` is the machine's serial from before them."""
    if machine.pending and not machine.answers:
        settle(machine)
    elif machine.config.immediate and machine.alive:
        moves = select(machine, machine.config.immediate, None)
        # Answers that are left are those of polled rows, and what is pending came from those.
        if moves or (machine.pending and not machine.answers):
            _take_and_settle(machine, moves)
    if machine.now >= machine.poll_at:
        _poll(machine, began)
    if machine.scheduled and machine.scheduled.first_due() <= machine.now:
        _deliver_scheduled(machine, machine.scheduled)
    machine.hook = machine.answers = None
    machine.visit = machine.home or machine.visit


def wake_time(machine: Instance) -> float:
    """Until this time, ticks would do nothing."""
    if machine.updating:
        return -math.inf
    wake = machine.poll_at
    if machine.scheduled:
        wake = min(wake, machine.scheduled.first_due())
    for row in machine.config.gated_immediate:
        if (opens := machine.opens_at(row)) > machine.now:
            wake = min(wake, opens)
    return wake


def stop(machine: Instance, reason: StopReason) -> None:
    """Run the exit hooks that are owed. After one has failed, it can be called again."""
    machine.reason = machine.reason or reason
    machine.alive = False
    machine.changed = True
    machine.updating = ()
    machine.poll_at = math.inf
    for visit in reversed([visit for visit in machine.visits if visit]):
        leave(machine, visit)
    while machine.loose:
        give_up(machine, machine.loose[-1])
    for task in machine.tasks or ():
        task.cancel()
    machine.tasks = machine.scheduled = machine.raised = machine.request = machine.hook = None
    machine.pending = machine.in_transition = False


def settle(machine: Instance, events: bool = True) -> None:
    steps = 0
    trail = None
    older = machine.serial
    while machine.alive:
        machine.pending = False
        if machine.reason is not None:
            stop(machine, machine.reason)
        elif machine.request is not None:
            _take_request(machine, machine.request)
        elif machine.config.immediate and (
            moves := select(machine, machine.config.immediate, None)
        ):
            take(machine, moves)
        elif not events:
            machine.pending = True
            return
        elif machine.raised:
            letter = machine.raised.popleft()
            if (owner := letter.only_for) is None or not (owner.ended or owner.held is not None):
                _deliver(machine, letter.event, letter)
            elif owner.held is not None:
                owner.held += (letter.event,)
        elif machine.released:
            letter = machine.released[0].letters[0]
            if machine.asker is not None or letter.asker is not None:
                _close_letter(machine)
            if not _offer_again(machine, machine.released):
                continue
            if letter.serial <= older:
                steps = 0  # a backlog is not a cycle
        elif machine.reason is None:
            machine.pending = False
            if machine.config.varying:
                review_rates(machine)
            if not machine.pending:
                break
        steps += 1
        if steps > MAX_STEPS - _TRAIL:
            trail = [*(trail or ()), _describe_step(machine)][-_TRAIL:]
            if steps > MAX_STEPS:
                raise _endless(machine, trail)
    if events:
        if machine.asker is not None:
            _close_letter(machine)
        machine.hook = machine.event = machine.sender = machine.asker = None
        machine.visit = machine.home or machine.visit


def _close_letter(machine: Instance) -> None:
    machine.hook = None
    if machine.alive:
        machine.host.check_data()
    if machine.asker is not None:
        machine.asker.handled()


def _take_and_settle(machine: Instance, moves: list[Move] | None) -> None:
    if moves:
        take(machine, moves)
    settle(machine)


def _take_request(machine: Instance, target: Node) -> None:
    machine.request = None
    domain = request_domain(machine.config, resolve((target,), machine.history))
    take(machine, [Move(None, machine.visit, (target,), domain)], Cause.CHANGE_STATE)
    machine.requested_at = machine.serial


def _deliver(machine: Instance, event: object, raised: Letter | None) -> None:
    machine.event = event
    if (witness := machine.witness) is not None:
        witness.hear("sent" if raised is None else "raised")
    dispatch = machine.config.dispatches.get(type(event)) or machine.config.dispatch(event)
    reacted = False
    for candidate in dispatch.reactions:
        row = candidate[0]
        owner = machine.config.first_leaf
        if row.scope is not None:
            if not machine.is_active(row.source):
                continue  # An earlier reaction has left its chart.
            owner = machine.config.owner_of(row)
        if row.gated or row.when is not None:
            if not select(machine, ((row, owner, candidate[2]),), event):
                continue
            close_gate(machine, row)
        reacted = True
        if witness is None:
            act(machine, row, machine.visits[owner], row.source, row.animation)
        else:
            witness.begin([row])
            act(machine, row, machine.visits[owner], row.source, row.animation)
            witness.end([None], event)
        if machine.pending and (machine.request or machine.reason):
            settle(machine, events=False)
            if not machine.alive:
                return
            dispatch = machine.config.dispatch(event)
    if dispatch.rows or dispatch.holder or not reacted:
        _offer(machine, dispatch, raised, reacted)


def _offer(machine: Instance, dispatch: Dispatch, letter: Letter | None, reacted: bool) -> bool:
    """Let the rows have the current event. False if it was postponed."""
    event = machine.event
    if moves := select(machine, dispatch.rows, event):
        take(machine, moves, event)
    elif dispatch.holder is not None:
        if letter is None:
            # An ask that a reaction has answered has nothing more to wait for.
            asker = machine.asker if machine.asker and not machine.asker.replied else None
            letter = Letter(event, machine.sender, asker)
        letter.reacted = reacted
        postpone(machine, letter, machine.visits[dispatch.holder.index])
        return False
    elif not reacted and (letter is None or letter.only_for is None):
        if machine.witness is not None:
            machine.witness.refuse(dispatch)
        machine.host.report(Unhandled, event)
    return True


def _offer_again(machine: Instance, released: deque[Run]) -> bool:
    """The oldest of them."""
    run = released[0]
    letter = run.letters.popleft()
    if not run.letters:
        released.popleft()
    if letter.only_for is not None and letter.only_for.ended:
        return False
    machine.event, machine.sender, machine.asker = letter.event, letter.sender, letter.asker
    if machine.witness is not None:
        machine.witness.hear("released")
    dispatch = machine.config.dispatch(letter.event)
    if _offer(machine, dispatch, letter, letter.reacted):
        return True
    # With no row to try, the rest of its run would be postponed too. A chart with the usual limit
    # still has its immediate rows tried after each, which may draw random numbers.
    may_skip = not machine.config.immediate or machine.plan.max_postponed > MAX_POSTPONED
    if run.letters and not dispatch.rows and may_skip:
        hold_the_rest(machine, run)
    return False


def _deliver_scheduled(machine: Instance, agenda: Agenda) -> None:
    for event in agenda.take_due(machine.now):
        machine.changed = True
        handle(machine, event)
        if not machine.alive:
            return


def _poll(machine: Instance, began: int) -> None:
    if clocked := bool(machine.config.clocked):
        _fire_clocks(machine)
        if not machine.alive:
            return
    late = _ring_timers(machine, began, clocked) if machine.config.staying_timers else ()
    if not machine.alive or not (machine.config.polled or late):
        return
    candidates: Sequence[Candidate] = machine.config.polled
    if machine.serial != began:
        candidates = _still_to_poll(machine, candidates, began)
    if machine.config.has_rival_timers:
        candidates = earliest_timers_first(machine, candidates)
    moves = select(machine, candidates, None)
    if moves or machine.pending:
        _take_and_settle(machine, moves)
    for candidate, visit in late:
        _ring(machine, candidate, visit)


def _fire_clocks(machine: Instance) -> None:
    """In the order in which they fell due, also those of the states that they enter."""
    for _ in range(MAX_FIRINGS):
        if not machine.alive or not machine.config.clocked:
            return
        candidate = min(machine.config.clocked, key=lambda each: clock_of(machine, each[0]).due)
        due, error, _ = clock_of(machine, row := candidate[0])
        if due * EARLY > machine.now:
            return
        machine.moment = due, error
        try:
            wind(machine, row)
            _take_and_settle(machine, select(machine, (candidate,), None))
        finally:
            machine.moment = None
    machine.hook, machine.in_transition = None, True  # It could only go on like this.
    raise ChartError(
        f"In chart {machine.plan.name!r}, rows with `rate` or `every` fell due over "
        f"{MAX_FIRINGS:,} times in one tick, lastly the {row.place}. Slow it, or tick more often."
    )


def _still_to_poll(machine: Instance, rows: Sequence[Candidate], began: int) -> list[Candidate]:
    """A state entered in this tick waits for the next; after a change_state, so do its parents."""
    waiting: set[Node] = set()
    for node in machine.config.nodes:
        if machine.visits[node.index].serial > began:
            waiting.add(node)
            if machine.requested_at > began:
                waiting.update(node.ancestors)
    return [candidate for candidate in rows if candidate[0].source not in waiting]


def _ring_timers(machine: Instance, began: int, clocked: bool) -> list[tuple[Candidate, Visit]]:
    """Fire the expired timers that stay. Return those that expired after one that leaves."""
    early, late = [], []
    config, opens_at = machine.config, machine.opens_at
    if len(config.timed) == 1 and not clocked:  # It is what made the tick poll.
        visit = machine.visits[config.timed[0].source.index]
        if visit.serial <= began:
            _ring(machine, config.staying_timers[0], visit)
        return []
    for candidate in sorted(config.staying_timers, key=lambda candidate: opens_at(candidate[0])):
        source, due = candidate[0].source, opens_at(candidate[0])
        visit = machine.visits[source.index]
        if due <= machine.now and visit.serial <= began:
            leaving = (r for r, _, _ in config.polled if r.plain_timer and r.source is source)
            if any(opens_at(row) < due for row in leaving):
                late.append((candidate, visit))
            else:
                early.append((candidate, visit))
    for candidate, visit in early:
        _ring(machine, candidate, visit)
    return late


def _ring(machine: Instance, candidate: Candidate, visit: Visit) -> None:
    if machine.visits[visit.node.index] is visit:
        row = candidate[0]
        owner = machine.visits[machine.config.owner_of(row)]
        _take_and_settle(machine, [Move(row, owner, animation=row.animation)])


def _describe_step(machine: Instance) -> str:
    leaves = machine.config.leaves
    states = " + ".join(label(leaf.key) for leaf in leaves[:10]) + " + ..." * (len(leaves) > 10)
    return states if machine.event is None else f"{states} (on {machine.event!r})"


def _endless(machine: Instance, trail: list[str]) -> ChartError:
    machine.in_transition = True  # it could only go round again, so it must stop
    period = next((n for n in range(1, _TRAIL // 2) if trail[n:] == trail[:-n]), 10)
    return ChartError(
        f"Chart {machine.plan.name!r} did not settle in {MAX_STEPS:,} steps: "
        f"{' -> '.join(trail[-period - 1 :])} -> ... "
        "Break the cycle with a condition, a timer, or a row that is not immediate."
    )
