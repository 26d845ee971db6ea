"""What a running machine needs from whatever runs it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..chart.events import Key
    from ..chart.ids import ActorId
    from ..chart.routes import Route
    from ..chart.view import View
    from .records import Record


class Host(Protocol):
    """A `StateMachine` or an actor."""

    def report(self, kind: type[Record], *fields: object) -> None:
        """Make a record, if anyone is listening."""

    def moved(self, route: Route, cause: object) -> None:
        """A transition is about to enter its states."""

    def check_data(self) -> None:
        """Raise now what the data would cause later, while it is clear which event is to blame."""

    def whereabouts(self) -> str:
        """Who and when, for the note on an error."""


class Asker(Protocol):
    """Someone outside who waits for the answer to an event."""

    replied: bool

    def reply(self, value: object) -> None: ...

    def handled(self) -> None:
        """The event, and all that followed from it, has run to completion."""

    def fail(self, error: Exception) -> None:
        """Handling the event raised `error`."""

    def refuse(self, error: Exception) -> None:
        """The event will never be handled."""


class Task(Protocol):
    def cancel(self) -> None: ...


class WorldLink(Protocol):
    """The part of `me` that exists only in a world."""

    @property
    def id(self) -> ActorId: ...

    def send(self, to: ActorId | str, event: object) -> None: ...

    def spawn(self, chart: Chart[Any], data: object, tags: Iterable[Key]) -> ActorId: ...

    def watch(self, who: ActorId | str) -> None: ...

    def view(self, who: ActorId | str) -> View | None: ...

    def nearby(
        self, radius: float, tag: Key | None, at: Sequence[float] | None, limit: int | None
    ) -> list[View]: ...

    def offset(self, other: View) -> tuple[float, float]: ...

    def start_task(
        self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]
    ) -> Task: ...
