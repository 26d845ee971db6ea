"""The world of a chart that is being played: nobody else is there, and nothing leaves it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import attrs

from ..chart.events import Key
from ..chart.ids import ActorId
from ..chart.plan import Plan
from ..chart.view import View
from ..diagrams.captions import key_text, value_text
from ..kernel.params import NO_PARAMS


class _NoTask:
    def cancel(self) -> None:
        """It was never started."""


@attrs.define
class EmptyWorld:
    show: Callable[[str], None]  # is told of what would have happened
    actors: int = 1

    params = NO_PARAMS
    map = wrap = None

    def send(self, caller: object, to: ActorId | str, event: object) -> None:
        self.show(f"send {event!r} to {to}")

    def spawn(
        self, caller: object, plan: Plan, data: object, tags: Iterable[Key], state: Any
    ) -> ActorId:
        self.actors += 1
        keys = [] if state is None else [key_text(n.key) for n in plan.find_together(state)]
        where = f" in {', '.join(keys)}" if keys else ""
        self.show(f"spawn {plan.name}{where} as actor {self.actors}")
        return ActorId(self.actors)

    def watch(self, caller: object, who: ActorId | str) -> None:
        self.show(f"watch {who}")

    def view(self, who: ActorId | str) -> None:
        return None

    def nearby(
        self,
        caller: object,
        radius: float,
        tag: Key | None,
        at: Sequence[float] | None,
        only_first: bool,
    ) -> list[View]:
        return []

    def start_task(
        self, caller: object, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]
    ) -> _NoTask:
        self.show(f"start the task {value_text(fn)}")
        return _NoTask()
