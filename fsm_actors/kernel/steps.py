"""What can be asked of a machine: start, handle an event, tick, change state, stop.

Each runs to completion. After every transition `settle` sees, in this order, to a stop, a
`change_state`, immediate rows, raised events, and events that are no longer postponed.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING

from ..chart.declarations import MAX_POSTPONED
from ..chart.routes import Route, request_domain, resolve
from . import mistakes, postponing, search, timers, transitions
from .machine import Letter, Visit
from .records import Cause, Unhandled
from .search import Move

if TYPE_CHECKING:
    from ..chart.configuration import Candidate, Dispatch
    from ..chart.events import StopReason
    from ..chart.ids import ActorId
    from ..chart.plan import Node
    from .agenda import Agenda
    from .machine import Machine
    from .outside import Ask
    from .postponing import Backlog

_MOST_STEPS = 1000
_TRAIL = 60  # how many of the last steps an error shows
MAX_FIRINGS = 100_000  # of rows with `rate` or `every`, in one tick

# Looking a member up on its enum is slow in Python 3.11.
_START, _CHANGE_STATE = Cause.START, Cause.CHANGE_STATE


def start(machine: Machine, states: tuple[Node, ...]) -> None:
    """Start the machine in `states` or, with none, in its initial state."""
    root = machine.plan.nodes[0]
    machine.alive = True
    machine.serial += 1
    machine.visits[0] = visit = Visit(root, machine.serial, machine.now)
    if machine.backlog is not None:
        postponing.release_all(machine)
    transitions.take(machine, [Move(None, visit, None, states or root.initial, root)], _START)
    settle(machine)


def enter_new_states(machine: Machine, nodes: tuple[Node, ...]) -> None:
    """Enter the active states that a changed chart has gained.

    Until now they had stand-in visits.
    """
    leaves = [node for node in nodes if not node.children] or [nodes[-1]]
    machine.moved(Route((), nodes, 0, 0, (), None, leaves[0]), _START)
    machine.in_transition = True
    for node in nodes:
        machine.serial += 1
        transitions.enter(machine, Visit(node, machine.serial, machine.now), None)
    transitions.take_stock(machine)
    machine.in_transition = False
    settle(machine)


def handle(machine: Machine, event: object, sender: ActorId | None, asker: Ask | None) -> None:
    machine.sender, machine.asker = sender, asker
    _deliver(machine, event, None)
    if machine.pending or machine.changed or asker is not None or machine.config.eager:
        settle(machine)
    else:
        machine.hook = machine.event = machine.sender = None
        if machine.home is not None:
            machine.visit = machine.home


def change_state(machine: Machine, target: Node) -> None:
    machine.request = target
    machine.pending = True
    settle(machine)


def tick(machine: Machine, now: float, dt: float) -> None:
    machine.now = now
    began, machine.requested = machine.serial, False
    for visit in machine.updating:
        if (update := visit.update) is not None:  # An earlier update may have left its state.
            machine.hook = "update"
            machine.visit = visit
            if (result := update(machine.me, dt)) is not None:
                mistakes.check_result(machine, result)
            if machine.pending and (machine.request or machine.reason):
                settle(machine)
    finish_tick(machine, began, False)


def take_moment(machine: Machine) -> None:
    """In exact time, between two ticks: fire what has fallen due, and poll nothing."""
    machine.requested = False
    finish_tick(machine, machine.serial, True)


def take_phase(machine: Machine, rows: tuple[Candidate, ...]) -> None:
    if (moves := search.select(machine, rows, None)) or machine.pending:
        _take_and_settle(machine, moves)
    _end_step(machine)


def review(machine: Machine) -> None:
    """Ask the machine's rates again, since what they read may have changed."""
    timers.review_rates(machine, True)
    if machine.pending:
        settle(machine)
    _end_step(machine)


def finish_tick(machine: Machine, began: int, only_timers: bool) -> None:
    """Do all of a tick that follows the `update` hooks.

    `began` is the machine's serial from before those hooks.
    """
    if machine.pending and not machine.answers:
        settle(machine)
    elif machine.config.immediate and machine.alive:
        moves = search.select(machine, machine.config.immediate, None)
        # Any answers that are left belong to polled rows, and so does whatever is pending.
        if moves or (machine.pending and not machine.answers):
            _take_and_settle(machine, moves)
    if machine.now >= machine.poll_at:
        _poll(machine, began, only_timers)
    if machine.scheduled and machine.scheduled.first_due() <= machine.now:
        _deliver_scheduled(machine, machine.scheduled)
    _end_step(machine)


def _end_step(machine: Machine) -> None:
    machine.hook = machine.answers = None
    if machine.home is not None:
        machine.visit = machine.home


def wake_time(machine: Machine) -> float:
    """The time until which ticks would do nothing.

    An actor's phases and reviews are planned separately.
    """
    if machine.updating or (machine.actor is None and (machine.config.phased or machine.topics)):
        return -inf
    return _first_of(machine, machine.poll_at)


def next_moment(machine: Machine, since: float, has_moved: bool) -> float:
    """The first deadline that needs no tick. Timers that were due before `since` are left out.

    A timer with a `when` is tried at its moment, and later polled. It keeps the present moment only
    if the machine `has_moved`, since another row may have won before that `when` was asked.
    """
    due = timers.first_due(machine) if machine.config.clocked else inf
    for row in machine.config.timed:
        if row.plain_timer and since <= (opens := machine.opens_at(row)) < due:
            due = opens
    for row, _, _ in machine.config.leaving_timers:
        if not row.plain_timer:
            opens = machine.opens_at(row)
            if since <= opens < due and (has_moved or machine.now < opens):
                due = opens
    return _first_of(machine, due)


def _first_of(machine: Machine, wake: float) -> float:
    """The earliest of `wake`, the scheduled events, and the times at which immediate rows open."""
    if machine.scheduled:
        wake = min(wake, machine.scheduled.first_due())
    for row in machine.config.gated_immediate:
        if machine.now < (opens := machine.opens_at(row)) < wake:
            wake = opens
    return wake


def stop(machine: Machine, reason: StopReason) -> None:
    """Run the exit hooks that are owed. If a hook fails, call this again to run the rest."""
    machine.reason = machine.reason or reason
    machine.alive = False
    machine.changed = True
    machine.updating = ()
    machine.poll_at = inf
    for visit in machine.visits[::-1]:
        if visit is not None:
            transitions.leave(machine, visit)
    while machine.loose:
        transitions.give_up(machine, machine.loose[-1])
    machine.cancel_tasks(None)
    machine.tasks = machine.scheduled = machine.raised = machine.request = machine.hook = None
    machine.pending = machine.in_transition = False


def abort(machine: Machine, error: BaseException) -> None:
    """Stop the machine, running every exit hook that is owed, even if some fail as well."""
    machine.reason = "crashed"
    while True:
        try:
            stop(machine, "crashed")
        except Exception as second:
            error.add_note(f"While stopping, {second!r} was raised {mistakes.where(machine)}.")
        else:
            break
    forget_step(machine)


def forget_step(machine: Machine) -> None:
    machine.hook = machine.event = machine.sender = machine.asker = machine.request = None
    machine.answers = machine.reads = machine.late_rates = None


def settle(machine: Machine, events: bool = True) -> None:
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
            moves := search.select(machine, machine.config.immediate, None)
        ):
            transitions.take(machine, moves, None)
        elif not events:
            machine.pending = True
            return
        elif machine.raised:
            letter = machine.raised.pop(0)
            if (owner := letter.only_for) is None or not (owner.ended or owner.held is not None):
                _deliver(machine, letter.event, letter)
            elif owner.held is not None:
                owner.held += (letter.event,)
        elif machine.backlog is not None and machine.backlog.released:
            letter = machine.backlog.released[0].letters[0]
            if machine.asker is not None or letter.asker is not None:
                _close_letter(machine)
            if not _offer_again(machine, machine.backlog):
                continue
            if letter.serial <= older:
                steps = 0  # a backlog is not a cycle
        elif machine.reason is None:
            machine.pending = False
            if machine.config.varying or machine.topics is not None:
                timers.review_rates(machine, False)
            if not machine.pending:
                break
        steps += 1
        if steps > _MOST_STEPS - _TRAIL:
            trail = [*(trail or ()), mistakes.describe_step(machine)][-_TRAIL:]
            if steps > _MOST_STEPS:
                # The cycle would only repeat, so the machine must stop.
                machine.in_transition = True
                raise mistakes.endless_steps(machine, _MOST_STEPS, trail)
    if events:
        if machine.asker is not None:
            _close_letter(machine)
        machine.hook = machine.event = machine.sender = machine.asker = None
        if machine.home is not None:
            machine.visit = machine.home


def _take_and_settle(machine: Machine, moves: list[Move] | None) -> None:
    if moves:
        transitions.take(machine, moves, None)
    settle(machine)


def _take_request(machine: Machine, target: Node) -> None:
    machine.request = None
    domain = request_domain(machine.config, resolve((target,), machine.history))
    transitions.take(machine, [Move(None, machine.visit, None, (target,), domain)], _CHANGE_STATE)
    machine.requested = True


# Events.


def _dispatch(machine: Machine, event: object) -> Dispatch:
    found = machine.config.dispatches.get(event) if type(event) is str else None
    return machine.config.dispatch(event) if found is None else found


def _deliver(machine: Machine, event: object, raised: Letter | None) -> None:
    machine.event = event
    if (witness := machine.witness) is not None:
        witness.hear("sent" if raised is None else "raised")
    dispatch = machine.config.dispatches.get(type(event)) or _dispatch(machine, event)
    reacted = False
    for row, _, leaves in dispatch.reactions:
        owner = machine.config.first_leaf
        if row.scope is not None:
            if not machine.is_active(row.source):
                continue  # An earlier reaction has left its chart.
            owner = machine.config.owner_of(row)
        if row.gated or row.when is not None:
            if not search.select(machine, ((row, owner, leaves),), event):
                continue
            timers.close_gate(machine, row)
        reacted = True
        if witness is not None:
            witness.begin([row])
        transitions.act(machine, row, machine.visits[owner], row.source, row.animation)
        if witness is not None:
            witness.end([None], event)
        if machine.pending and (machine.request or machine.reason):
            settle(machine, False)
            if not machine.alive:
                return
            dispatch = _dispatch(machine, event)
    if dispatch.rows or dispatch.holder is not None or not reacted:
        _offer(machine, dispatch, raised, reacted)


def _offer(machine: Machine, dispatch: Dispatch, letter: Letter | None, reacted: bool) -> bool:
    """Let the rows have the current event. False if it was postponed."""
    event = machine.event
    if moves := search.select(machine, dispatch.rows, event):
        transitions.take(machine, moves, event)
    elif dispatch.holder is not None:
        if letter is None:
            # An ask that a reaction has answered has nothing more to wait for.
            asker = machine.asker if machine.asker and not machine.asker.replied else None
            letter = Letter(event, machine.sender, asker)
        letter.reacted = reacted
        postponing.postpone(machine, letter, machine.visit_of(dispatch.holder))
        return False
    elif not reacted and (letter is None or letter.only_for is None):
        if machine.witness is not None:
            machine.witness.refuse(dispatch)
        machine.report(Unhandled, event)
    return True


def _offer_again(machine: Machine, backlog: Backlog) -> bool:
    """The oldest of the released events."""
    run = backlog.released[0]
    letter = run.letters.popleft()
    if not run.letters:
        backlog.released.popleft()
    if letter.only_for is not None and letter.only_for.ended:
        return False
    machine.event, machine.sender, machine.asker = letter.event, letter.sender, letter.asker
    if machine.witness is not None:
        machine.witness.hear("released")
    dispatch = _dispatch(machine, letter.event)
    if _offer(machine, dispatch, letter, letter.reacted):
        return True
    # With no row to try, the rest of its run would be postponed too. A chart with the usual limit
    # still has its immediate rows tried after each, which may draw random numbers.
    limit = machine.plan.max_postponed
    if (
        run.letters
        and not dispatch.rows
        and (limit > MAX_POSTPONED or not machine.config.immediate)
    ):
        backlog.hold_the_rest(run, limit)
    return False


def _close_letter(machine: Machine) -> None:
    machine.hook = None
    if machine.alive:
        machine.check_data()
    if machine.asker is not None:
        machine.asker.handled()


def _deliver_scheduled(machine: Machine, agenda: Agenda) -> None:
    for event in agenda.take_due(machine.now):
        machine.changed = True
        handle(machine, event, None, None)
        if not machine.alive:
            return


# Rows with no event.


def _poll(machine: Machine, began: int, only_timers: bool) -> None:
    clocked = len(machine.config.clocked) > 0
    if clocked:
        if machine.updating and machine.config.varying and not machine.has_old_rules():
            timers.review_rates(machine, True)  # What `update` has changed holds from now on.
        _fire_clocks(machine)
        if not machine.alive:
            return
        if machine.late_rates is not None:
            machine.late_rates = None
            timers.review_rates(machine, False)
    late = _ring_timers(machine, began, clocked) if machine.config.staying_timers else ()
    config = machine.config
    candidates: Sequence[Candidate] = config.leaving_timers if only_timers else config.polled
    if not machine.alive or not (candidates or late):
        return
    if machine.serial != began:
        candidates = _still_to_poll(machine, candidates, began)
    if machine.config.has_rival_timers:
        candidates = search.earliest_timers_first(machine, candidates)
    moves = search.select(machine, candidates, None)
    if moves or machine.pending:
        _take_and_settle(machine, moves)
    for candidate, visit in late:
        _ring(machine, candidate, visit)


def _fire_clocks(machine: Machine) -> None:
    """In the order in which they fell due, also those of the states that they enter."""
    for _ in range(MAX_FIRINGS):
        if not machine.alive or not machine.config.clocked:
            return
        candidate = timers.first_clocked(machine)
        due, error, _setting = timers.clock_of(machine, row := candidate[0])
        if due * timers.EARLINESS > machine.now:
            return
        machine.moment = due, error
        try:
            timers.wind(machine, row)
            _take_and_settle(machine, search.select(machine, (candidate,), None))
        finally:
            machine.moment = None
    # The firings would only go on, so the machine must stop.
    machine.hook, machine.in_transition = None, True
    raise mistakes.endless_firings(machine, MAX_FIRINGS, row)


def _still_to_poll(machine: Machine, rows: Sequence[Candidate], began: int) -> list[Candidate]:
    """The rows that this tick may still poll.

    A state that was entered in this tick waits for the next, and after a change_state so do its
    parents.
    """
    waiting: set[Node] = set()
    for node in machine.config.nodes:
        if machine.visit_of(node).serial > began:
            waiting.add(node)
            if machine.requested:
                waiting.update(node.ancestors)
    return [candidate for candidate in rows if candidate[0].source not in waiting]


def _ring_timers(machine: Machine, began: int, clocked: bool) -> list[tuple[Candidate, Visit]]:
    """Fire the expired timers that stay in their state.

    Returns the timers that expired after one that leaves.
    """
    early, late = [], []
    config = machine.config
    if len(config.timed) == 1 and not clocked:  # That one timer is why the tick polls.
        row = config.timed[0]
        visit = machine.visit_of(row.source)
        if visit.serial <= began:
            _ring(machine, config.staying_timers[0], visit)
        return []
    dues = [machine.opens_at(candidate[0]) for candidate in config.staying_timers]
    for place in sorted(range(len(dues)), key=dues.__getitem__):
        candidate, due = config.staying_timers[place], dues[place]
        visit = machine.visit_of(candidate[0].source)
        if due <= machine.now and visit.serial <= began:
            for row, _, _ in config.polled:
                if row.plain_timer and row.source is visit.node and machine.opens_at(row) < due:
                    late.append((candidate, visit))
                    break
            else:
                early.append((candidate, visit))
    for candidate, visit in early:
        _ring(machine, candidate, visit)
    return late


def _ring(machine: Machine, candidate: Candidate, visit: Visit) -> None:
    if machine.visits[visit.node.index] is visit:
        row = candidate[0]
        owner = machine.visits[machine.config.owner_of(row)] if row.wildcard else visit
        _take_and_settle(machine, [Move(row, owner, row.animation)])
