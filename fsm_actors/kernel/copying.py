"""Copies a machine between two steps, field by field, which is what makes forks cheap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from .agenda import Agenda, Scheduled
from .context import Context
from .instance import Instance, Letter, Suspension, Visit, no_update
from .postponing import add_letter, postponed_letters

# `me` refuses ordinary assignment, and this way round that is the quickest.
_set_machine, _set_data = (vars(Context)[slot].__set__ for slot in ("_machine", "data"))


class Copier(Protocol):
    """Copies users' values. What it is given twice, it copies once."""

    twins: dict[int, Any]  # by the id() of the original

    def copy(self, value: Any) -> Any: ...


def copy_into(twin: Instance, original: Instance, copier: Copier) -> None:
    """Make a new machine like `original`, all but its generator and its tasks."""
    copy = copier.copy
    # First, since data and states may keep `me` or `me.random`.
    twin.me = copier.twins[id(original.me)] = me = object.__new__(Context)
    if original.random is not None:
        copier.twins[id(original.stream)] = twin.stream
    _set_machine(me, twin)
    _set_data(me, copy(original.me.data))

    twin.now, twin.config, twin.serial = original.now, original.config, original.serial
    twin.alive, twin.animation, twin.poll_at = original.alive, original.animation, original.poll_at
    twin.visits = visits = original.visits.copy()
    aside: dict[Visit, Visit] = {}
    for node in original.config.nodes:
        visits[node.index] = new = _copy_visit(visits[node.index], copy, aside)
        if new.update is not no_update:
            twin.updating += (new,)

    if original.history is not None:
        twin.history = original.history.copy()
    if original.cooldowns:
        twin.cooldowns = original.cooldowns.copy()
    if original.scheduled:
        twin.scheduled = Agenda(
            Scheduled(s.due, copy(s.key), copy(s.event)) for s in original.scheduled
        )
    if original.postponed:
        for letter, holder in postponed_letters(original):
            only_for = letter.only_for
            waiting = Letter(
                copy(letter.event),
                letter.sender,
                letter.asker and letter.asker.unheard(),
                only_for and aside.get(only_for, visits[only_for.node.index]),
                reacted=letter.reacted,
            )
            add_letter(twin, waiting, aside.get(holder, visits[holder.node.index]))


def _copy_visit(old: Visit, copy: Callable[[Any], Any], aside: dict[Visit, Visit]) -> Visit:
    """Those that are set aside under it go into `aside`, by their originals."""
    new = Visit(
        old.node,
        old.serial,
        old.entered_at,
        old.previous,
        old.way_back,
        None,
        no_update,
        old.deadlines,
        old.finished,
        old.clocks,
    )
    if old.behavior is not None:
        new.behavior = behavior = copy(old.behavior)
        if old.update is not no_update:
            new.update = behavior.update
    if (suspension := old.suspension) is not None:
        new.suspension = Suspension(suspension.domain, suspension.holder)
        for visit in suspension.visits:
            aside[visit] = twin = _copy_visit(visit, copy, aside)
            twin.held = copy(visit.held)
            new.suspension.visits.append(twin)
    return new
