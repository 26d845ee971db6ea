"""An actor as it is at one moment: its states, its data, and all that it is waiting for."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..diagrams.captions import key_text
from ..kernel.mail import Mail
from ..kernel.postponing import postponed_letters
from ..kernel.suspensions import suspensions_under
from ..kernel.time import GameTime
from .diagram import row_id, row_text
from .values import brief, describe_data, short_id

if TYPE_CHECKING:
    from ..chart.plan import Row
    from ..kernel.actor import Actor
    from ..kernel.machine import Visit

Line = dict[str, Any]

_MOST_OF_A_KIND = 8


def name_of(actor: Actor) -> str:
    return actor.name or f"{actor.plan.name} {short_id(actor.id)}"


def describe_state(actor: Actor) -> dict[str, Any]:
    aside = [visit for each in suspensions_under(actor.visits) for visit in each.visits]
    return {
        "animation": actor.animation,
        "active": [node.index for node in actor.config.nodes[1:]],
        "suspended": [visit.node.index for visit in aside],
        "state": state_text(actor),
        "data": describe_data(actor.data),
        "waiting": list(_waiting(actor)) if actor.alive else [],
    }


def state_text(actor: Actor) -> str:
    return " + ".join(key_text(leaf.key) for leaf in actor.config.leaves)


def _waiting(actor: Actor) -> Iterator[Line]:
    now = max(actor.now, actor.world.time.now)  # A sleeping actor's clock is not advanced.
    active = [visit for visit in actor.visits if visit is not None]
    for visit in active:
        yield from _timers("timer", visit, now)
    scheduled = actor.scheduled or ()
    yield from _some("scheduled", (_line(brief(s.event), s.due - now) for s in scheduled))
    yield from _some(
        "postponed",
        (
            _line(f"{brief(letter.event)}, until {key_text(holder.node.key)} is left")
            for letter, holder in postponed_letters(actor)
        ),
    )
    for suspension in suspensions_under(active):
        leaves = [visit.node for visit in suspension.visits if not visit.node.children]
        by = "" if suspension.holder is None else f", by {key_text(suspension.holder.key)}"
        yield _line(" + ".join(key_text(leaf.key) for leaf in leaves) + by) | {"kind": "suspended"}
        for visit in suspension.visits:
            yield from _timers("stopped timer", visit, 0)  # Its deadlines are relative.
            yield from _some("held", (_line(brief(event)) for event in visit.held or ()))
    rows = {row.number: row for node in actor.plan.nodes for row in node.rows}
    for number, until in (actor.cooldowns or {}).items():
        if until > now:
            yield _line(row_text(rows[number]), until - now, rows[number]) | {"kind": "cooldown"}
    owners = (actor.tasks or {}).values()
    yield from _some(
        "task", (_line(f"of {key_text(n.key)}" if n.parent else "of the actor") for n in owners)
    )


def describe_mail(actor: Actor) -> list[Line]:
    """The mail that the actor will get in the next tick, in order of delivery."""
    return [] if actor.stopped else list(_some("mail", _mail(actor)))


def _mail(actor: Actor) -> Iterator[Line]:
    engine = actor.world
    mail = Mail(engine.options.seed)  # a copy, which can be sorted as the next tick will sort it
    mail.post(engine.mail.waiting())
    addresses = dict.fromkeys((actor.id, actor.name or actor.id), actor)
    time = GameTime(engine.time.rate, engine.time.tick, engine.time.is_exact)
    time.begin_tick()
    for _, sender, event in mail.collect(time, addresses):
        if event is not None:
            yield _line(brief(event)) | {"sender": None if sender == actor.id else sender}


def _timers(kind: str, visit: Visit, now: float) -> Iterator[Line]:
    dues = [*visit.deadlines, *(due for due, _, _ in visit.clocks)]
    for row, due in zip([*visit.node.timers, *visit.node.clocks], dues, strict=False):
        line = _line(row_text(row), due - now, row) | {"kind": kind}
        if callable(row.rate):  # The time that is left holds only for as long as the rate does.
            rate = visit.clocks[row.clock or 0][2]
            yield line | {"left": f"{line['left']} at {rate:.3g}/s" if rate else "its rate is 0"}
        elif now < due < math.inf:
            yield line


def _some(kind: str, lines: Iterator[Line]) -> Iterator[Line]:
    """The first few lines, and a count of the rest."""
    for line in itertools.islice(lines, _MOST_OF_A_KIND):
        yield line | {"kind": kind}
    if more := sum(1 for _ in lines):
        yield _line(f"and {more:,} more") | {"kind": kind}


def _line(text: str, left: float | None = None, row: Row | None = None) -> Line:
    seconds = "" if left is None else "never" if left == math.inf else f"{max(left, 0):.2f} s"
    return {"text": text, "left": seconds, "row": row and row_id(row)}
