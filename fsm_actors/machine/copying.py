"""Copies a machine between two steps, field by field, which is what makes forks cheap."""

from __future__ import annotations

from typing import Any, Protocol

from .context import Context
from .instance import Instance, Letter, Scheduled, Visit, no_update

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
    for node in original.config.nodes:
        old = visits[node.index]
        visits[node.index] = new = Visit(
            node,
            old.serial,
            old.entered_at,
            old.previous,
            old.way_back,
            None,
            no_update,
            old.deadlines,
            old.finished,
        )
        if old.behavior is not None:
            new.behavior = behavior = copy(old.behavior)
            if old.update is not no_update:
                new.update = behavior.update
                twin.updating += (new,)

    if original.history is not None:
        twin.history = original.history.copy()
    if original.cooldowns:
        twin.cooldowns = original.cooldowns.copy()
    if original.scheduled:
        twin.scheduled = [Scheduled(s.due, copy(s.key), copy(s.event)) for s in original.scheduled]
    if original.postponed:
        twin.postponed = [
            Letter(
                copy(letter.event),
                letter.sender,
                letter.asker and letter.asker.unheard(),
                letter.only_for and visits[letter.only_for.node.index],
                letter.holder and visits[letter.holder.node.index],
                letter.serial,
                letter.reacted,
            )
            for letter in original.postponed
            if not (letter.only_for and letter.only_for.ended)
        ]
