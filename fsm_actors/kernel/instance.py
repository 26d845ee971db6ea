"""All that one running machine holds: what is behind a `StateMachine`, and behind its `me`.

It is a plain record. The functions of this package change it, and other packages only read it.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ..chart.events import Finished
from .agenda import Agenda, Scheduled
from .context import Context
from .records import Played

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.events import Key, StopReason
    from ..chart.ids import ActorId
    from ..chart.plan import Node, Plan, Row
    from ..chart.routes import History
    from ..chart.state import State
    from .host import Asker, Host, Task, Witness, WorldLink
    from .randomness import Stream, StreamRandom

# Deadlines are a hair early, so that float error never makes a timer miss its tick.
EARLY = 1 - 1e-12


def no_update(me: Context[Any], dt: float) -> None:
    """The update of a visit that has none, or has ended."""


class Clock(NamedTuple):
    """When a row with `rate` or `every` next falls due."""

    due: float
    error: float  # what `due` lacks by rounding, so that a million periods add up to no drift
    setting: float  # the rate or the period that it was worked out from


@attrs.define(eq=False, weakref_slot=False)
class Visit:
    """One stay in one state."""

    node: Node
    serial: int
    entered_at: float
    previous: Key | None = None
    way_back: tuple[Node, ...] = ()  # where PREVIOUS leads
    behavior: State[Any] | None = None
    update: Callable[[Context[Any], float], None] = no_update
    deadlines: tuple[float, ...] = ()  # one for each of the node's timers
    finished: bool = False
    clocks: tuple[Clock, ...] = ()  # and for each of its clocks
    suspension: Suspension | None = None  # the states that this one has interrupted
    # While it is set aside, the events that came for it alone: its `Finished`, its tasks' results.
    held: tuple[object, ...] | None = None
    ended: bool = False


@attrs.define(eq=False, weakref_slot=False)
class Suspension:
    """Visits that are set aside. Their times count from the moment at which they are resumed."""

    domain: Node  # the innermost state that stayed active
    holder: Node | None  # the state whose visit holds it; None once it is resumed or given up
    visits: list[Visit] = attrs.Factory(list)  # outer first


@attrs.define(eq=False, weakref_slot=False)
class Letter:
    """An event that waits inside the machine, because it was raised or postponed."""

    event: object
    sender: ActorId | None = None
    asker: Asker | None = None
    only_for: Visit | None = None
    serial: int = 0
    reacted: bool = False


@attrs.define(eq=False, weakref_slot=False)
class Run:
    """Postponed events of one kind that came in a row, so a long queue can be moved as a whole."""

    letters: deque[Letter]
    holder: Visit | None = None


_NO_VISIT: Any = None
_STATE_HOOKS = frozenset({"enter", "update", "exit", "suspend", "resume"})


@attrs.define(eq=False, repr=False, weakref_slot=False)
class _EveryTick:
    """What a lane touches. A base class's slots lie together, next to the object's header."""

    now: float = attrs.field(default=0.0, init=False)
    hook: str | None = attrs.field(default=None, init=False)  # None between steps
    # A hook has asked for something that may need seeing to.
    pending: bool = attrs.field(default=False, init=False)


@attrs.define(eq=False, repr=False, weakref_slot=False)
class Instance(_EveryTick):
    plan: Plan
    host: Host
    world: WorldLink | None
    stream: Stream
    me: Context[Any] = attrs.field(init=False)
    config: Configuration = attrs.field(init=False)
    random: StreamRandom | None = None
    alive: bool = False
    reason: StopReason | None = None  # set as soon as the machine is to stop
    animation: str | None = None
    serial: int = 0  # orders visits and letters

    # By node index. The entry of a state that is not active is None, and is never read as a visit.
    visits: list[Visit] = attrs.field(init=False)
    updating: tuple[Visit, ...] = ()
    poll_at: float = math.inf  # no polled row is open before then

    # Most machines never use these, so they are made on demand.
    history: History | None = None
    cooldowns: dict[int, float] | None = None
    scheduled: Agenda | None = None
    raised: deque[Letter] | None = None
    postponed: list[Run] | None = None
    released: deque[Run] | None = None
    backlog: int = 0  # the letters in `postponed`
    newest: Letter | None = None  # of all that have ever waited there, or in `released`
    tasks: dict[Task, Node] | None = None
    witness: Witness | None = None

    # The step in progress.
    visit: Visit = _NO_VISIT  # the one that `me` stands for
    home: Visit = _NO_VISIT  # the one that it must stand for when a lane runs
    scope: Node | None = None  # of the row that is running
    moment: tuple[float, float] | None = None  # at which that row fell due, as in a `Clock`
    loose: list[Suspension] | None = None  # that no visit holds just now
    answers: list[object] | None = None  # of conditions that a lane has asked, the first last
    task_owner: Node | None = None  # in a `do`
    event: object = None
    sender: ActorId | None = None
    asker: Asker | None = None
    request: Node | None = None
    requested_at: int = 0  # the serial after the latest change_state
    in_transition: bool = False
    changed: bool = False  # the host should look at the state and the wake time again

    def reset(self, data: object) -> None:
        """Make ready to start. The generator and the postponed events carry on."""
        self.me = Context(self, data)
        self.config = self.plan.configuration(1)
        self.visits = [_NO_VISIT] * len(self.plan.nodes)
        self.history = {} if self.plan.has_history else None
        self.reason = self.animation = self.cooldowns = None

    def draw_from(self, stream: Stream) -> None:
        self.stream, self.random = stream, None

    def report_to(self, witness: Witness | None) -> None:
        self.witness = witness

    def next_serial(self) -> int:
        self.serial += 1
        return self.serial

    def deadline(self, delay: float) -> float:
        return (self.now + delay) * EARLY

    def opens_at(self, row: Row) -> float:
        """When the row's `after` and `cooldown` will both have passed."""
        opens = -math.inf
        if row.timer is not None:
            opens = self.visits[row.source.index].deadlines[row.timer]
        if row.cooldown is not None and self.cooldowns:
            opens = max(opens, self.cooldowns.get(row.number, opens))
        return opens

    def is_active(self, node: Node) -> bool:
        return self.visits[node.index] is not None

    def hook_scope(self) -> Node | None:
        """The state that the running hook's own chart was included as."""
        return self.visit.node.scope if self.hook in _STATE_HOOKS else self.scope

    def play(self, animation: str) -> None:
        if not isinstance(animation, str):
            raise TypeError(f"The animation is {animation!r}. Use a string.")
        self.animation = animation
        self.changed = self.pending = True
        self.host.report(Played, animation)

    def raise_event(self, event: object, only_for: Visit | None = None) -> None:
        if self.raised is None:
            self.raised = deque()
        self.raised.append(Letter(event, self.sender, only_for=only_for))
        self.pending = True

    def finish(self, visit: Visit) -> None:
        if visit.finished or visit.ended:
            return
        visit.finished = True
        self.raise_event(Finished(visit.node.key), visit)
        parent = visit.node.ancestors[0]
        # Regions that finish in one step do so in order, so the last is the one to ask first.
        regions = (self.visits[child.index] for child in reversed(parent.children))
        if (
            visit.held is None
            and parent.parallel
            and all(region and region.finished for region in regions)
        ):
            self.finish(self.visits[parent.index])

    def schedule(self, event: object, delay: float, key: Hashable) -> None:
        self.cancel(key)
        if self.scheduled is None:
            self.scheduled = Agenda()
        self.scheduled.add(Scheduled(self.deadline(delay), key, event))
        self.changed = self.pending = True

    def cancel(self, key: Hashable) -> None:
        if self.scheduled and key is not None:
            self.scheduled.cancel(key)
            self.changed = self.pending = True

    def stop_soon(self, reason: StopReason) -> None:
        self.reason = self.reason or reason
        self.pending = True

    def take_postponed(self) -> list[Letter]:
        """Remove the events that are still waiting, oldest first."""
        return [letter for run in self.take_runs() for letter in run.letters]

    def take_runs(self) -> list[Run]:
        runs = [*(self.postponed or ()), *(self.released or ())]
        self.postponed = self.released = self.newest = None
        self.backlog = 0
        return sorted(runs, key=lambda run: run.letters[0].serial)
