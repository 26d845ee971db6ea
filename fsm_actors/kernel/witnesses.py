"""The ways in which tools look on as machines run. Unused, each costs one test."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from ..chart.configuration import Dispatch
    from ..chart.events import Key
    from ..chart.plan import Node, Plan, Row
    from ..chart.routes import Route
    from .machine import Machine

# Each of these is told of every state that any machine enters, and of every row that fires.
tracers: list[Callable[[Plan, Node | Row], None]] = []
# Each of these is told when a hook reads `me.time_in_state` of a state or, with None, `me.now`.
time_readers: list[Callable[[Plan, Node | None], None]] = []


class Witness(Protocol):
    """Is told why one machine does what it does, as it happens. Only an inspected machine has one.

    It may read the machine, and must change nothing.
    """

    def hear(self, how: Literal["sent", "raised", "released"]) -> None:
        """The machine's `event` is about to be offered to its rows."""

    def begin(self, rows: Sequence[Row | None]) -> None:
        """These rows are about to fire, as one step.

        None stands for the start, or for a `change_state`.
        """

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
        """A hook has failed, and no exit hook has run yet."""

    def stop(self) -> None: ...


class Profile:
    """Time and turns, by chart and by the state in which each turn began."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self.seconds: dict[tuple[str, Key | None], float] = defaultdict(float)
        self.turns: Counter[tuple[str, Key | None]] = Counter()

    def begin(self, machine: Machine) -> Profile:
        self._where, self._began = (machine.plan.name, machine.config.state), self._timer()
        return self

    def end(self) -> None:
        self.seconds[self._where] += self._timer() - self._began
        self.turns[self._where] += 1
