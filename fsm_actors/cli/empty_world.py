"""The world of a chart that is being played: nobody else is there, and nothing leaves it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import attrs

from ..chart.chart import Chart
from ..chart.events import Key
from ..chart.ids import ActorId
from ..chart.view import View
from ..diagrams.captions import value_text


class _NoTask:
    def cancel(self) -> None:
        """It was never started."""


@attrs.define
class EmptyWorld:
    show: Callable[[str], None]  # is told of what would have happened
    actors: int = 1

    @property
    def id(self) -> ActorId:
        return ActorId(1)

    def send(self, to: ActorId | str, event: object) -> None:
        self.show(f"send {event!r} to {to}")

    def spawn(self, chart: Chart[Any], data: object, tags: Iterable[Key]) -> ActorId:
        self.actors += 1
        self.show(f"spawn {chart.name} as actor {self.actors}")
        return ActorId(self.actors)

    def watch(self, who: ActorId | str) -> None:
        self.show(f"watch {who}")

    def view(self, who: ActorId | str) -> None:
        return None

    def nearby(
        self, radius: float, tag: Key | None, at: Sequence[float] | None, limit: int | None
    ) -> list[View]:
        return []

    def offset(self, other: View) -> tuple[float, float]:
        raise LookupError("There is no other actor while a chart is played.")

    def start_task(self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]) -> _NoTask:
        self.show(f"start the task {value_text(fn)}")
        return _NoTask()
