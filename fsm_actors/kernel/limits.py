"""Confines a runaway in a room: mail or spawns that keep multiplying.

At a limit, the chart that has most of the mail or of the actors is to blame. Until the tick ends,
actors crash if they add to its share, and what they have already sent or spawned in that tick is
undone, so that the growth cannot carry over. Other actors are not disturbed.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from ..errors import Runaway
from .inbox import Input
from .outside import Command

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..chart.plan import Plan
    from .actor import Actor
    from .world import WorldState


class BrokenOff(BaseException):
    """Ends a job at once, and the world too. A hook's `except Exception` does not catch it."""


class Limits:
    """A room's limits on mail and spawns.

    The kernel calls a check only once a count has reached its *mark*. While a kind of mail or a
    chart is banned, the mark is 0, so that every send or spawn is checked.
    """

    def __init__(self, world: WorldState, max_mail: float, max_children: float) -> None:
        self._world, self._max_mail, self._max_children = world, max_mail, max_children
        self._flood: tuple[object, object] | None = None  # the banned mail: chart and kind of event
        self._crowd: str | None = None  # the chart that is banned from spawning
        self._tick = -1  # the tick of those bans
        self._has_told = self._is_breeding = False
        world.limit(self, max_mail, max_children)

    def check_mail(self, sender: ActorId, event: object) -> None:
        self._lift_old_bans()
        mail = self._world.mail
        if len(mail.outbox) >= 3 * self._max_mail:
            letters = mail.take()
            kinds = [self._kind_of(who, what) for who, _, what in letters]
            [(self._flood, _)] = Counter(kinds).most_common(1)
            kept = [kind != self._flood for kind in kinds]
            mail.post([letter for letter, keep in zip(letters, kept, strict=True) if keep])
            self._world.report_lost(
                [letter for letter, keep in zip(letters, kept, strict=True) if not keep]
            )
            self._set_marks()
        if self._flood is not None and self._kind_of(sender, event) == self._flood:
            raise self._error(
                f"Over {self._max_mail:,.0f} pieces of mail were sent in one tick. The commonest, "
                f"{event!r:.80} from chart {self._flood[0]!r}, are dropped. Does each lead to "
                "several more? If they are meant, raise max_mail of open_worlds."
            )

    def check_mail_abroad(self, sender: ActorId, letters: list[Any]) -> None:
        if len(letters) >= (most := self._max_mail / 10):
            letters[:] = [letter for letter in letters if letter[0] != sender]
            raise Runaway(
                f"Over {most:,.0f} pieces of mail were sent to other rooms in one tick, and this "
                "actor's are dropped. If they are meant, raise max_mail of open_worlds."
            )

    def check_backlog(self, count: int, what: str) -> None:
        """Raise if one actor has too many of `what`, such as tasks."""
        if count >= self._max_children:
            raise Runaway(
                f"The actor has {count:,} {what}. If they are meant, raise max_children of "
                "open_worlds."
            )

    def check_spawn(self, parent: Actor, plan: Plan) -> None:
        self._lift_old_bans()
        world = self._world
        if self._crowd is None and world.children >= self._max_children:
            charts = Counter(each.plan.name for each in world.actors.values() if each.is_child())
            [(self._crowd, _)] = charts.most_common(1)
            self._set_marks()
        if self._crowd in (plan.name, parent.plan.name) or world.children >= 2 * self._max_children:
            raise self._too_many(parent)

    def cull(self, children: list[Input]) -> list[Input]:
        """Stop the banned children before they start, and add a crash for each of their parents."""
        self._lift_old_bans()
        kept, parents = [], dict["Actor", None]()
        for child in children:
            actor = child.actor
            parent = None if actor.parent is None else self._world.actors.get(actor.parent)
            if self._crowd in (actor.plan.name, parent and parent.plan.name):
                actor.stop("crashed", self._world.time.now)
                parents |= {} if parent is None else {parent: None}
            else:
                kept.append(child)
        return kept + [Input(parent, Command.CRASH, self._too_many(parent)) for parent in parents]

    def _too_many(self, parent: Actor) -> Runaway:
        error = self._error(
            f"The room has {self._max_children:,.0f} actors that hooks have spawned, most of "
            f"chart {self._crowd!r}. Those that spawn, and what spawns more of them, crash. If "
            "they are meant, raise max_children of open_worlds."
        )
        error.is_final = parent.plan.name == self._crowd  # A restart would let it spawn again.
        self._is_breeding |= error.is_final or parent.is_child()
        return error

    def _error(self, problem: str) -> Runaway:
        error = Runaway(problem)
        error.is_repeat, self._has_told = self._has_told, True
        return error

    def _kind_of(self, sender: ActorId | None, event: object) -> tuple[object, object]:
        actor = None if sender is None else self._world.actors.get(sender)
        return actor and actor.plan.name, event if type(event) is str else type(event)

    def _lift_old_bans(self) -> None:
        if self._tick != (tick := self._world.time.started):
            # With turns, children start before the ban applies, so the ban lasts until a quiet
            # tick.
            if not self._is_breeding or tick != self._tick + 1:
                self._crowd = None
            self._tick, self._flood = tick, None
            self._has_told, self._is_breeding = self._crowd is not None, False
            self._set_marks()

    def _set_marks(self) -> None:
        mail = self._max_mail if self._flood is None else 0
        self._world.limit(self, mail, self._max_children if self._crowd is None else 0)
