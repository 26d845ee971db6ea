"""What `me` does in a world. Each effect on other actors is only noted, to take place later."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ..chart.ids import ActorId
from ..errors import ChartError
from ..kernel.params import read_only
from ..values.immutable import check_mail
from .directory import Address, check_address
from .inbox import Command, Input
from .journal import Origin
from .map_link import MapLink
from .public import check_point
from .spawning import make_child
from .state import TaskRequest, WorldState

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.plan import Plan
    from ..chart.view import View
    from .actor import Actor
    from .tasks import Task


class Link:
    def __init__(self, world: WorldState) -> None:
        self.map = None if world.map is None else MapLink(world.map, world.views)
        self._world = world
        self._views = world.views
        self.wrap = world.options.wrap
        self._outbox = world.mail.outbox
        self._last_checked: object = ""  # the latest event found to be immutable
        self.read_params()

    def read_params(self) -> None:
        self.params = read_only(self._world.options.params)

    def send(self, caller: Actor, to: Address, event: object) -> None:
        if type(to) is not ActorId:
            check_address(to)
        if event is not self._last_checked:
            check_mail(event)
            self._last_checked = event
        self._outbox += (caller.id, to, event)

    def spawn(
        self, caller: Actor, plan: Plan, data: object, tags: Iterable[Key], state: object
    ) -> ActorId:
        world, child = self._world, make_child(caller, plan, data, tags, state)
        cause, generation = world.journal.origin
        world.add(child)
        world.newborn.append(Input(child, Command.START, origin=Origin(cause, generation + 1)))
        return child.id

    def watch(self, caller: Actor, who: Address) -> None:
        check_address(who)
        self._world.mail.new_watches.append((caller.id, who))

    def view(self, who: Address) -> View | None:
        if type(who) is not ActorId:
            check_address(who)
        return self._views.view_of(who)

    def nearby(
        self,
        caller: Actor,
        radius: float,
        tag: Key | None,
        at: Sequence[float] | None,
        only_first: bool,
    ) -> list[View]:
        if at is not None:
            centre = check_point(at, "at")
        elif (locate := caller.public.locate) is not None:
            centre = check_point(locate(caller.instance.me.data), "The public position")
        else:
            raise ChartError(
                f"Chart {caller.plan.name!r} gives its actors no position. "
                "Declare public=('x', 'y'), or pass at=(x, y) to me.nearby."
            )
        hits = self._views.near(centre, radius, tag, only_first)
        if caller.instance.witness is not None and at is None:
            caller.instance.witness.look(radius)
        if not hits:
            return []
        hits.sort()
        if only_first:
            del hits[2:]
        return [actor.cached_view or actor.view() for _, _, actor in hits if actor is not caller]

    def start_task(
        self, caller: Actor, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]
    ) -> Task:
        if inspect.iscoroutine(fn):
            fn.close()
        if not callable(fn):
            raise TypeError(
                f"start_task was given {fn!r}. "
                "Pass the async function and then its arguments: me.start_task(fn, a, b)."
            )
        task = caller.make_task()
        self._world.task_requests.append(TaskRequest(caller, task, fn, args))
        return task
