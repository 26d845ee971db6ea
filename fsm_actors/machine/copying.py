"""Copies a machine between two steps, field by field, which is what makes forks cheap."""

from __future__ import annotations

from typing import Any, Protocol

from .context import Context
from .instance import Instance, Letter, Scheduled, Visit, no_update


class Copier(Protocol):
    """Copies users' values. What it is given twice, it copies once."""

    def copy(self, value: Any) -> Any: ...

    def pair(self, original: object, twin: object) -> None:
        """Have `twin` stand for `original` in all that is copied from now on."""


def copy_into(twin: Instance, original: Instance, copier: Copier) -> None:
    """Make a new machine like `original`, all but its generator and its tasks."""
    copy = copier.copy
    # First, since data and states may keep `me` or `me.random`.
    twin.me = me = Context.__new__(Context)
    copier.pair(original.me, me)
    if original.random is not None:
        copier.pair(original.stream, twin.stream)
    Context.__init__(me, twin, copy(original.me.data))

    twin.now, twin.config, twin.serial = original.now, original.config, original.serial
    twin.alive, twin.animation, twin.poll_at = original.alive, original.animation, original.poll_at
    twin.requested_at = original.requested_at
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
