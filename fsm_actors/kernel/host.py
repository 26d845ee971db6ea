"""What a running machine needs from whatever runs it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from ..chart.configuration import Dispatch
    from ..chart.events import Key
    from ..chart.ids import ActorId
    from ..chart.plan import Plan, Row
    from ..chart.routes import Route
    from ..chart.view import View
    from .records import Record


class Host(Protocol):
    """An actor or, for a machine that runs alone, its `Solo`."""

    @property
    def id(self) -> ActorId: ...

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

    def unheard(self) -> Asker:
        """One for a copy of the machine, whose answer goes nowhere."""


class Witness(Protocol):
    """Is told why one machine does what it does, as it happens. Only an inspected machine has one.

    It may read the machine, and must change nothing.
    """

    def hear(self, how: Literal["sent", "raised", "released"]) -> None:
        """The machine's `event` is about to be offered to its rows."""

    def begin(self, rows: Sequence[Row | None]) -> None:
        """These fire, as one step. None stands for the start, or for a `change_state`."""

    def end(self, routes: Sequence[Route | None], cause: object) -> None:
        """That step is complete. A row that stays has no route."""

    def request(self) -> None:
        """A hook is calling `me.change_state`."""

    def refuse(self, dispatch: Dispatch) -> None:
        """Nothing took the event."""

    def assign(self, before: Mapping[str, object]) -> None:
        """`ref.set` has changed these fields."""

    def look(self, radius: float) -> None: ...

    def head_for(self, cell: object) -> None: ...

    def fail(self, error: Exception) -> None:
        """Before any exit hook has run."""

    def stop(self) -> None: ...


class Task(Protocol):
    def cancel(self) -> None: ...


class MapLink(Protocol):
    """The part of `me` that exists only on a map."""

    def cell(self, caller: Any) -> Any: ...

    def cells(self, caller: Any, radius: int) -> list[Any]: ...

    def neighbors(self, caller: Any, radius: int, tag: Key | None) -> list[View]: ...

    def occupants(self, caller: Any, cell: Any, tag: Key | None) -> list[View]: ...

    def layer(self, caller: Any, name: str, at: Any) -> float: ...

    def path(self, caller: Any, to: Any) -> tuple[Any, ...] | None: ...

    def step_towards(self, caller: Any, to: Any) -> Any: ...

    def can_see(self, caller: Any, target: Any) -> bool: ...

    def move_to(self, caller: Any, cell: Any) -> None: ...

    def set_blocked(self, caller: Any, cell: Any, blocked: bool) -> None: ...

    def add(self, caller: Any, name: str, amount: float, at: Any) -> None: ...

    def take(self, caller: Any, name: str, amount: float | None, at: Any) -> None: ...


class WorldLink(Protocol):
    """The part of `me` that exists only in a world. `caller` is the host of the machine."""

    @property
    def params(self) -> Mapping[str, Any]: ...

    @property
    def map(self) -> MapLink | None: ...

    @property
    def wrap(self) -> Sequence[float] | None: ...

    def send(self, caller: Any, to: ActorId | str, event: object) -> None: ...

    def spawn(
        self, caller: Any, plan: Plan, data: object, tags: Iterable[Key], state: object
    ) -> ActorId: ...

    def watch(self, caller: Any, who: ActorId | str) -> None: ...

    def view(self, who: ActorId | str) -> View | None: ...

    def nearby(
        self,
        caller: Any,
        radius: float,
        tag: Key | None,
        at: Sequence[float] | None,
        only_first: bool,
    ) -> list[View]: ...

    def start_task(
        self, caller: Any, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]
    ) -> Task: ...
