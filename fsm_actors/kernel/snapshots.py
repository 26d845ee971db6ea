"""What a machine keeps from one step to the next, declared once: `VISIT` and `MACHINE`.

A *snapshot* is those parts as nested built-in containers, for digests, saves, reloads and moves.
States and rows go by name in it, so that it outlives changes to its chart. Forks copy the same
parts as objects. The parts that hold times are marked, so that a move can shift them, and a search
can take them out. **A new field of `Machine` or `Visit` that outlasts a step needs a part here,**
and `shadows.py` must notice when it changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs

from ..chart.names import Names, key_name, names_of
from . import context, fitting, timers
from .agenda import Agenda, Scheduled
from .fitting import Fitting, Saved
from .machine import Letter, Machine, Visit
from .postponing import add_letter, postponed_letters
from .suspensions import Suspension, find_aside, suspensions_under

if TYPE_CHECKING:
    from ..chart.names import Match
    from ..chart.plan import Node, Row
    from ..values.copier import Copier
    from .outside import Ask

# Is given a time and, if that is a deadline, what falls due. Returns a time, or None to blank it.
Retime = Callable[[float, object], float | None]


@attrs.frozen
class Part:
    """One thing that a visit or a machine keeps.

    Each function is given that visit or machine. Where a function is None, the value is taken as it
    is.
    """

    key: str  # in a snapshot
    field: str
    save: Callable[[Any, Names], object] | None
    load: Callable[[Any, Any, Fitting], object]  # from what was saved
    copy: Callable[[Any, Copier], object] | None = None
    retime: Callable[[Any, Retime], object] | None = None  # of what was saved
    optional: bool = False  # whether a snapshot leaves the part out when it is empty


def _attributes(visit: Visit, names: Names) -> dict[str, object]:
    """A state's own attributes, whether they live in a dict or in slots."""
    own: Any = None if visit.behavior is None else object.__getstate__(visit.behavior)
    if isinstance(own, tuple):
        own = (own[0] or {}) | own[1]
    return dict(sorted(own.items())) if own else {}


def _timers(visit: Visit, names: Names) -> dict[str, float]:
    rows = names.timers[visit.node]
    return dict(zip(rows, visit.deadlines, strict=True)) if rows else {}


def _cooldowns(machine: Machine, names: Names) -> dict[str, float]:
    """The cooldowns that still run, and those whose end may yet rank an overdue timer."""

    def ranks(row: Row, until: float) -> bool:
        if not row.plain_timer or machine.has_old_rules():
            return False
        if (visit := machine.visits[row.source.index] or find_aside(machine, row.source)) is None:
            return False
        return visit.deadlines[row.timer or 0] + (0 if visit.held is None else now) < until

    now = (machine.actor.world.time if machine.actor else machine).now
    return {
        names.rows[number]: until
        for number, until in sorted((machine.cooldowns or {}).items())
        if until > now or ranks(names.named_rows[number], until)
    }


def _retime_each(dues: dict[str, float], change: Retime) -> object:
    return {name: change(due, name) for name, due in dues.items()}


def _retime_clocks(clocks: dict[str, list[float]], change: Retime) -> object:
    dues = {name: change(clock[0], name) for name, clock in clocks.items()}
    return {name: None if due is None else [due, *clocks[name][1:]] for name, due in dues.items()}


_ENTERED_AT = Part(
    "entered_at", "entered_at", None, lambda _, at, __: float(at), retime=lambda at, f: f(at, None)
)
_TIMERS = Part(
    "timers",
    "deadlines",
    _timers,
    fitting.fit_timers,
    retime=_retime_each,
)
_CLOCKS = Part(
    "clocks",
    "clocks",
    lambda visit, names: {
        names.rows[row.number]: list(clock)
        for row, clock in zip(visit.node.clocks, visit.clocks, strict=True)
    },
    fitting.fit_clocks,
    retime=_retime_clocks,
    optional=True,
)
VISIT = (
    _ENTERED_AT,
    Part(
        "previous",
        "previous",
        lambda visit, _: None if visit.previous is None else key_name(visit.previous),
        lambda _, name, fit: node.key if (node := fit.names.nodes.get(name)) else None,
    ),
    Part(
        "way_back",
        "way_back",
        lambda visit, names: list(map(names.of.__getitem__, visit.way_back)),
        lambda _, saved, fit: fit.known(saved),
    ),
    _TIMERS,
    Part("finished", "finished", None, lambda _, saved, __: bool(saved)),
    Part(
        "attributes",
        "behavior",
        _attributes,
        fitting.fit_behavior,
        lambda visit, copier: copier.copy(visit.behavior),
    ),
    _CLOCKS,
    Part(
        "held",
        "held",
        lambda visit, _: list(visit.held),
        lambda visit, saved, _: None if visit.held is None else tuple(saved),
        lambda visit, copier: copier.copy(visit.held),
        optional=True,
    ),
)
# The root's visit has only these, which lie among the machine's own in a snapshot.
_STARTED_AT = attrs.evolve(_ENTERED_AT, key="started_at")
_ROOT = (attrs.evolve(_TIMERS, optional=True), _CLOCKS)
_WHOLE_ROOT = (_STARTED_AT, *_ROOT)

MACHINE = (
    Part(
        "history",
        "history",
        lambda machine, names: [
            [names.of[node] for node in (memory, *machine.history[memory])]
            for memory in sorted(machine.history, key=lambda memory: memory.index)
        ],
        fitting.fit_history,
        lambda machine, _: machine.history.copy(),
        optional=True,
    ),
    Part(
        "cooldowns",
        "cooldowns",
        _cooldowns,
        fitting.fit_cooldowns,
        lambda machine, _: machine.cooldowns.copy(),
        _retime_each,
        optional=True,
    ),
    Part(
        "scheduled",
        "scheduled",
        lambda machine, _: [
            {"due": s.due, "key": s.key, "event": s.event} for s in machine.scheduled
        ],
        lambda _, saved, __: Agenda(
            Scheduled(float(s["due"]), s["key"], s["event"]) for s in saved
        ),
        lambda machine, copier: Agenda(
            Scheduled(s.due, copier.copy(s.key), copier.copy(s.event)) for s in machine.scheduled
        ),
        lambda saved, f: [s | {"due": f(s["due"], (s["key"], s["event"]))} for s in saved],
        optional=True,
    ),
)


# Besides its parts, a machine keeps its data, generator and animation, and its visits. Those hold
# suspensions and postponed letters, which in a snapshot name the visit that holds them.


def capture(machine: Machine) -> Saved:
    """A snapshot of the machine, which must be between two steps."""
    names, root = names_of(machine.plan), machine.visits[0]
    states, holds = {}, bool(machine.backlog or machine.tasks)
    for node in machine.config.nodes[1:]:
        states[names.of[node]] = _save(VISIT, visit := machine.visits[node.index], names, {})
        holds = holds or visit.suspension is not None
    saved = {
        "chart": machine.plan.name,
        "data": machine.data,
        "random": machine.generator().state,
        "started_at": root.entered_at,
        "animation": machine.animation,
        "states": states,
    }
    _save(_ROOT, root, names, saved)
    _save(MACHINE, machine, names, saved)
    if holds:
        saved |= {key: part for key, part in _save_held(machine, names).items() if part}
    return saved


def _save(parts: Iterable[Part], owner: object, names: Names, saved: Saved) -> Saved:
    for part in parts:
        if not part.optional:
            save = part.save
            saved[part.key] = getattr(owner, part.field) if save is None else save(owner, names)
        elif getattr(owner, part.field) and part.save and (value := part.save(owner, names)):
            saved[part.key] = value
    return saved


def _save_visits(visits: list[Visit], names: Names) -> Saved:
    return {names.of[visit.node]: _save(VISIT, visit, names, {}) for visit in visits}


def _save_held(machine: Machine, names: Names) -> dict[str, list[object]]:
    active = [machine.visits[node.index] for node in machine.config.nodes]
    suspensions = list(suspensions_under(active))
    # The suspension that each suspended visit is in.
    places = {visit: place for place, each in enumerate(suspensions) for visit in each.visits}
    holders = {visit.suspension: visit for visit in (*active, *places)}

    def address(visit: Visit) -> dict[str, object]:
        name = names.of[visit.node]
        return {"by": name, "within": places[visit]} if visit in places else {"by": name}

    return {
        "postponed": [
            {"event": letter.event, "sender": letter.sender, **address(holder)}
            | {"reacted": letter.reacted}
            for letter, holder in postponed_letters(machine)
        ],
        "tasks": [names.of[owner] for owner in (machine.tasks or {}).values()],
        "suspended": [
            {"under": names.of[each.domain], "states": _save_visits(each.visits, names)}
            | address(holders[each])
            for each in suspensions
        ],
    }


def reinstate(machine: Machine, saved: Saved, now: float, match: Match) -> tuple[Node, ...]:
    """Restore a snapshot, all but its data and tasks.

    No hook runs. Returns the states that are still to be entered.
    """
    fit = Fitting(machine, match, now)
    entries: dict[Visit, Saved] = {}

    def load_visits(states: Saved, held: tuple[()] | None) -> list[Visit]:
        visits = [Visit(fit.names.node(name), 0, now) for name in states]
        for visit, entry in zip(visits, states.values(), strict=True):
            visit.held, entries[visit] = held, entry
            _load(_UNTIMED, visit, entry, fit)
        return visits

    machine.config = fit.names.configuration(saved["states"])
    machine.now, machine.animation = now, saved["animation"]
    machine.generator().jump_to(int(saved["random"]))
    entries[root := Visit(machine.config.nodes[0], 0, float(saved["started_at"]))] = saved
    new = fit.activate([root, *load_visits(saved["states"], None)])
    for entry in saved.get("suspended", ()):
        fit.suspend(entry, load_visits(entry["states"], ()))
    for entry in saved.get("postponed", ()):
        letter = Letter(entry["event"], entry["sender"], reacted=entry["reacted"])
        add_letter(machine, letter, fit.holder_of(entry))
    _load(MACHINE, machine, saved, fit)
    # Last, since a row's `after` or `rate` may be asked, and may look at all the rest.
    for visit, entry in entries.items():
        if visit.node.timers or visit.node.clocks:
            _load((_TIMERS, _CLOCKS), visit, {"timers": {}, "clocks": {}} | entry, fit)
    machine.alive = True
    _take_stock(machine)
    timers.plan_polling(machine)
    return new


_UNTIMED = tuple(part for part in VISIT if part not in (_TIMERS, _CLOCKS))


def _load(parts: Iterable[Part], owner: object, saved: Saved, fit: Fitting) -> None:
    for part in parts:
        if not part.optional or part.key in saved:
            setattr(owner, part.field, part.load(owner, saved[part.key], fit))


def _take_stock(machine: Machine) -> None:
    active = [machine.visits[node.index] for node in machine.config.nodes]
    machine.updating = tuple([visit for visit in active if visit.update is not None])


def copy_into(twin: Machine, original: Machine, copier: Copier) -> None:
    """Make a new machine like `original`, all but its tasks."""
    # These come first, since data and states may keep `me` or `me.random`.
    copier.twins[id(original.me)] = me = context.Context()
    if original.stream is not None:
        twin.stream = original.stream.copy()
        if original.random is not None:
            copier.twins[id(original.stream)] = twin.stream
    context.reset(twin, copier.copy(original.data), me)
    twin.now, twin.config, twin.serial = original.now, original.config, original.serial
    twin.alive, twin.animation, twin.poll_at = original.alive, original.animation, original.poll_at
    twins: dict[Visit | None, Any] = {None: None}
    for node in original.config.nodes:
        twin.visits[node.index] = _copy_visit(original.visits[node.index], copier, twins)
    _take_stock(twin)
    _copy(MACHINE, twin, original, copier)
    for letter, holder in postponed_letters(original) if original.backlog else ():
        asker = letter.asker and letter.asker.unheard()
        only_for, event = twins[letter.only_for], copier.copy(letter.event)
        add_letter(
            twin, Letter(event, letter.sender, asker, only_for, letter.reacted), twins[holder]
        )


def _copy(parts: Iterable[Part], twin: object, original: object, copier: Copier) -> None:
    for part in parts:
        value = getattr(original, part.field)
        if part.copy is None:
            if value:  # A new machine has an empty value already.
                setattr(twin, part.field, value)
        elif value is not None:
            setattr(twin, part.field, part.copy(original, copier))


def _copy_visit(old: Visit, copier: Copier, twins: dict[Visit | None, Any]) -> Visit:
    twins[old] = new = Visit(old.node, old.serial, 0.0)
    _copy(VISIT if old.node.index else _WHOLE_ROOT, new, old, copier)
    if old.update is not None and new.behavior is not None:
        new.update = new.behavior.update
    if (suspension := old.suspension) is not None:
        aside = [_copy_visit(visit, copier, twins) for visit in suspension.visits]
        new.suspension = Suspension(suspension.domain, suspension.holder, aside)
    return new


def take_over(machine: Machine, new: Machine, task_owners: list[Node]) -> list[Ask]:
    """Have `machine` run on as `new`, made from its snapshot. Returns the asks that it has lost."""
    before, after = ([letter for letter, _ in postponed_letters(each)] for each in (machine, new))
    # States and tasks may have kept `me` or `me.random`, so those stay.
    for field in set(Machine.__slots__) - {"me", "stream", "random", "tasks", "topics", "witness"}:
        setattr(machine, field, getattr(new, field))
    context.bind(machine.me, machine, new.data)
    machine.generator().jump_to(new.generator().state)
    machine.tasks = dict(zip(machine.tasks or (), task_owners, strict=True)) or None
    if len(before) != len(after):
        return [letter.asker for letter in before if letter.asker is not None]
    for letter, twin in zip(before, after, strict=True):
        twin.asker = letter.asker
    return []


def retime(saved: Saved, change: Retime, change_aside: Retime | None = None) -> None:
    """Replace a snapshot's times. A suspended visit's times count from when it will be resumed."""

    def replace(parts: Iterable[Part], owner: Saved, how: Retime) -> None:
        for part in parts:
            if part.retime is not None and part.key in owner:
                owner[part.key] = part.retime(owner[part.key], how)

    replace(MACHINE + _WHOLE_ROOT, saved, change)
    for visit in saved["states"].values():
        replace(VISIT, visit, change)
    if change_aside is not None:
        for suspension in saved.get("suspended", ()):
            for visit in suspension["states"].values():
                replace(VISIT, visit, change_aside)


def shift(saved: Saved, by: float) -> None:
    """Move a snapshot's times on by that many seconds."""
    # What is due comes early by enough to cover the rounding of the larger of the two times.
    slack = abs(by) * (1 - timers.EARLY)
    retime(
        saved,
        lambda time, due: time + (by if due is None else by - slack),
        lambda time, due: time if due is None else time - slack,
    )
