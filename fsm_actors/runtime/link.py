"""What `me` does in a world. Each effect on other actors waits for the end of the tick."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from math import remainder
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId, child_id
from ..errors import ChartError
from .immutable import check_mail
from .inbox import Command, Input
from .post import Address, check_address
from .space import check_point
from .tasks import ActorTask

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..chart.events import Key
    from ..chart.view import View
    from .actor import Actor


class Link:
    __slots__ = ("_actor", "_post", "id")

    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self._post = actor.runtime.post
        self.id = actor.id

    def send(self, to: Address, event: object) -> None:
        if type(to) is not ActorId:
            check_address(to)
        post = self._post
        if event is not post.last_checked:
            check_mail(event)
            post.last_checked = event
        post.outbox += (self.id, to, event)

    def spawn(self, chart: Chart[Any], data: object, tags: Iterable[Key]) -> ActorId:
        parent = self._actor
        runtime = parent.runtime
        cause, generation = runtime.journal.order
        child = runtime.create(
            child_id(self.id, parent.spawn_count), chart, data, None, tags, runtime.options.on_error
        )
        parent.spawn_count += 1
        child.parent, child.founder = self.id, parent.founder if generation else self.id
        runtime.newborn.append(Input(child, Command.START, order=(cause, generation + 1)))
        return child.id

    def watch(self, who: Address) -> None:
        check_address(who)
        self._post.new_watches.append((self.id, who))

    def view(self, who: Address) -> View | None:
        if type(who) is not ActorId:
            check_address(who)
        return self._actor.runtime.board.view_of(who)

    def nearby(
        self, radius: float, tag: Key | None, at: Sequence[float] | None, limit: int | None
    ) -> list[View]:
        caller = self._actor
        if at is not None:
            centre = check_point(at, "at")
        elif (locate := caller.public.locate) is not None:
            centre = check_point(locate(caller.machine.me.data), "The public position")
        else:
            raise ChartError(
                f"Chart {caller.machine.plan.name!r} gives its actors no position. "
                "Declare public=('x', 'y'), or pass at=(x, y) to me.nearby."
            )
        board = caller.runtime.board
        hits = board.near(centre, radius, tag)
        if not hits:
            return []
        hits.sort()
        if limit is not None:
            del hits[limit + 1 :]
        views = [
            actor.cached_view or board.view(actor) for _, _, actor in hits if actor is not caller
        ]
        return views if limit is None else views[:limit]

    def offset(self, other: View) -> tuple[float, float]:
        data, wrap = self._actor.machine.me.data, self._actor.runtime.options.wrap
        dx, dy = other.x - data.x, other.y - data.y
        return (remainder(dx, wrap[0]), remainder(dy, wrap[1])) if wrap else (dx, dy)

    def start_task(
        self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]
    ) -> ActorTask:
        task = ActorTask(self._actor)
        task.start(fn, args)
        return task
