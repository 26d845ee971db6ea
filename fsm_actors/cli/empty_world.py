"""The `me` of a chart that is being played: nobody else is there, and nothing leaves it."""

import itertools
from collections.abc import Callable
from typing import Any

from ..chart.chart import Chart, freeze
from ..chart.ids import ActorId
from ..chart.view import View
from ..diagrams.captions import key_text, value_text
from ..kernel.context import Context, machine_behind
from ..kernel.records import DeadLetter


class EmptyWorld(Context[Any]):
    id, sender = ActorId(1), None

    def __init__(self, show: Callable[[str], None]) -> None:
        """`show` is told of what would have happened."""
        vars(self).update(_show=show, _ids=itertools.count(2))

    _show: Callable[[str], None]
    _ids: "itertools.count[int]"

    def send(self, to: ActorId | str, event: object, *, room: str | None = None) -> None:
        self._show(f"send {event!r} to {to}{'' if room is None else f' in room {room}'}")

    def reply(self, value: object) -> None:
        machine_behind(self).report(DeadLetter, value)

    def spawn(
        self, chart: Chart[Any], data: object = None, *, state: Any = None, **_: Any
    ) -> ActorId:
        plan, child = freeze(chart), ActorId(next(self._ids))
        keys = [] if state is None else [key_text(n.key) for n in plan.find_together(state)]
        where = f" in {', '.join(keys)}" if keys else ""
        self._show(f"spawn {plan.name}{where} as actor {child}")
        return child

    def watch(self, who: ActorId | str) -> None:
        self._show(f"watch {who}")

    def view(self, who: ActorId | str) -> None:
        return None

    def nearby(self, radius: float, tag: object = None, at: object = None) -> list[View]:
        return []

    def nearest(self, radius: float, tag: object = None) -> None:
        return None

    def start_task(self, fn: Callable[..., object], *args: object) -> None:
        self._show(f"start the task {value_text(fn)}")
