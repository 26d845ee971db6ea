"""All that one running machine holds. The functions of `steps.py` act on it.

A subclass keeps the time and deals with errors: an `Actor` in a world, or else the `Solo` behind a
`StateMachine`. `snapshots.py` declares which fields last from one step to the next.
"""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, Any

from ..chart.events import Finished
from .randomness import Stream
from .records import Played

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..chart.configuration import Configuration
    from ..chart.events import Key, StopReason
    from ..chart.ids import ActorId
    from ..chart.plan import Node, Plan, Row
    from ..chart.routes import History, Route
    from ..chart.state import State
    from .actor import Actor
    from .agenda import Agenda
    from .context import Context
    from .outside import Ask, Task
    from .postponing import Backlog
    from .randomness import StreamRandom
    from .records import Record
    from .suspensions import Suspension
    from .timers import Clock
    from .witnesses import Witness

_UNSET: Any = None  # for a field that is not read before it is set
_STATE_HOOKS = frozenset({"enter", "update", "exit", "suspend", "resume"})


class Visit:
    """One stay in one state."""

    __slots__ = (
        "behavior", "clocks", "deadlines", "ended", "entered_at", "finished", "held", "node",
        "previous", "serial", "suspension", "update", "way_back",
    )  # fmt: skip

    def __init__(
        self,
        node: Node,
        serial: int,
        entered_at: float,
        previous: Key | None = None,
        way_back: tuple[Node, ...] = (),
    ) -> None:
        self.node = node
        self.serial = serial
        self.entered_at = entered_at
        self.previous = previous
        self.way_back = way_back  # where PREVIOUS leads
        self.behavior: State[Any] | None = None
        # Set only while the visit is active.
        self.update: Callable[[Context[Any], float], None] | None = None
        self.deadlines: tuple[float, ...] = ()  # one for each of the node's timers
        self.clocks: tuple[Clock, ...] = ()  # one for each of the node's clocks
        self.suspension: Suspension | None = None  # the states that this one has interrupted
        # While the visit is suspended, the events that came for it alone: `Finished`, or a task's
        # result.
        self.held: tuple[object, ...] | None = None
        self.finished = self.ended = False

    def __getstate__(self) -> object:
        return object.__getstate__(self)


class Letter:
    """An event that waits inside the machine, because it was raised or postponed."""

    __slots__ = ("asker", "event", "only_for", "reacted", "sender", "serial")

    def __init__(
        self,
        event: object,
        sender: ActorId | None = None,
        asker: Ask | None = None,
        only_for: Visit | None = None,
        reacted: bool = False,
    ) -> None:
        self.event = event
        self.sender = sender
        self.asker = asker
        self.only_for = only_for
        self.reacted = reacted
        self.serial = 0  # 0 until the letter is postponed

    def __getstate__(self) -> object:
        return object.__getstate__(self)


class Machine:
    __slots__ = (
        "actor", "alive", "animation", "answers", "asker", "backlog", "changed", "config",
        "cooldowns", "data", "event", "history", "home", "hook", "in_transition", "late_rates",
        "loose", "me", "moment", "now", "pending", "plan", "poll_at", "raised", "random", "reads",
        "reason", "request", "requested", "scheduled", "scope", "sender", "serial", "stream",
        "task_owner", "tasks", "topics", "updating", "visit", "visits", "witness",
    )  # fmt: skip

    def __init__(self, plan: Plan, actor: Actor | None, stream: Stream | None) -> None:
        """The machine gets its data later, from `context.reset`."""
        self.plan = plan
        self.actor = actor  # through which `me` reaches a world
        self.me: Context[Any] = _UNSET
        self.data: Any = None
        self.config: Configuration = _UNSET
        self.stream = stream  # an actor seeds its own only when it first draws
        self.random: StreamRandom | None = None
        self.now = 0.0  # the time of its latest step, which lags while an actor sleeps
        self.alive = False
        self.reason: StopReason | None = None  # set as soon as the machine is to stop
        self.animation: str | None = None
        self.serial = 0  # orders visits and letters

        # By node index. The entry of a state that is not active is None.
        self.visits: list[Visit] = _UNSET
        self.updating: tuple[Visit, ...] = ()
        self.poll_at = inf  # no polled row is open before then

        # Most machines never use these, so they are made on demand.
        self.history: History | None = None
        self.cooldowns: dict[int, float] | None = None
        self.scheduled: Agenda | None = None
        self.backlog: Backlog | None = None
        self.tasks: dict[Task, Node] | None = None
        self.witness: Witness | None = None
        self.topics: list[Any] | None = None  # what its rates have read; see `readers.py`

        # The step in progress.
        self.hook: str | None = None  # None between steps
        self.visit: Visit = _UNSET  # the visit that `me` stands for
        self.home: Visit | None = None  # the visit that `me` must stand for when a lane runs
        self.scope: Node | None = None  # of the row that is running
        self.moment: tuple[float, float] | None = None  # when that row fell due, as in a Clock
        self.loose: list[Suspension] | None = None  # suspensions that no visit holds just now
        # The results of the conditions that a lane has asked, in reverse order.
        self.answers: list[object] | None = None
        self.reads: list[Any] | None = None  # the topics so far, while rates are being asked
        # Of rates that changed at a tick's end with a firing still due: the time, new and old rate.
        self.late_rates: dict[Row, tuple[float, float, float]] | None = None
        self.task_owner: Node | None = None  # in a `do`
        self.raised: list[Letter] | None = None
        self.event: object = None
        self.sender: ActorId | None = None
        self.asker: Ask | None = None
        self.request: Node | None = None
        self.requested = False  # whether a change_state has been carried out in this tick
        self.in_transition = False
        self.pending = False  # whether a hook has asked for something that the step must handle
        self.changed = False  # whether the actor must plan its next wake-up again

    def __getstate__(self) -> object:
        return object.__getstate__(self)

    def reset(self, me: Context[Any], data: object) -> None:
        """Make ready to start. The generator and the postponed events carry on."""
        self.me, self.data = me, data
        self.config = self.configuration(1)
        self.visits = [_UNSET] * len(self.plan.nodes)
        self.history = {} if self.plan.has_history else None
        self.reason = self.animation = self.cooldowns = None

    def draw_from(self, stream: Stream) -> None:
        self.stream, self.random = stream, None

    def report_to(self, witness: Witness | None) -> None:
        self.witness = witness

    # What a subclass supplies.

    def generator(self) -> Stream:
        assert self.stream is not None
        return self.stream

    def report(self, kind: type[Record], field: object) -> None:
        """Make a record, if anyone is listening."""

    def moved(self, route: Route, cause: object) -> None:
        """A transition is about to enter its states."""

    def check_data(self) -> None:
        """Raise now what the data would cause later, while it is clear which event is to blame."""

    def follow(self, topics: list[Any] | None) -> None:
        """Have the machine's rates asked again when one of these topics changes."""
        self.topics = topics

    def is_exact(self) -> bool:
        return False

    def has_old_rules(self) -> bool:
        return False

    def whereabouts(self) -> str:
        """Which machine this is, and the time, for the note on an error."""
        return f"a machine of chart {self.plan.name!r}"

    # Questions.

    def configuration(self, mask: int) -> Configuration:
        if (config := self.plan.configurations.get(mask)) is None:
            return self.plan.configuration(mask)
        return config

    def visit_of(self, node: Node) -> Visit:
        return self.visits[node.index]

    def is_active(self, node: Node) -> bool:
        return self.visits[node.index] is not None

    def opens_at(self, row: Row) -> float:
        """The time at which the row's `after` and `cooldown` will both have passed."""
        opens = -inf
        if row.timer is not None:
            visit = self.visits[row.source.index]
            opens = visit.deadlines[row.timer]
        if row.cooldown is not None and self.cooldowns is not None:
            until = self.cooldowns.get(row.number)
            if until is not None and until > opens:
                return until
        return opens

    def hook_scope(self) -> Node | None:
        """The state that the running hook's own chart was included as."""
        if not self.plan.has_includes:
            return None
        return self.visit.node.scope if self.hook in _STATE_HOOKS else self.scope

    # What hooks and rows ask for.

    def play(self, animation: str) -> None:
        if not isinstance(animation, str):
            raise TypeError(f"The animation is {animation!r}. Use a string.")
        self.animation = animation
        self.changed = self.pending = True
        self.report(Played, animation)

    def raise_event(self, event: object, only_for: Visit | None) -> None:
        if self.raised is None:
            self.raised = []
        self.raised.append(Letter(event, self.sender, None, only_for))
        self.pending = True

    def finish(self, visit: Visit) -> None:
        if visit.finished or visit.ended:
            return
        visit.finished = True
        self.raise_event(Finished(visit.node.key), visit)
        parent = visit.node.ancestors[0]
        if visit.held is None and parent.parallel:
            # Regions that finish in one step do so in order, so the last is the one to ask first.
            for child in reversed(parent.children):
                if (region := self.visits[child.index]) is None or not region.finished:
                    return
            self.finish(self.visits[parent.index])

    def unfinish(self, final: Node) -> None:
        """Undo the finishing of a final state's ancestors, as that state is left or suspended."""
        for ancestor in final.ancestors:
            if ancestor is not final.parent and not ancestor.parallel:
                break
            self.visit_of(ancestor).finished = False

    def stop_soon(self, reason: StopReason) -> None:
        self.reason = self.reason or reason
        self.pending = True

    def cancel_tasks(self, owner: Node | None) -> None:
        """Cancel the tasks of the state `owner` or, with None, all the machine's tasks."""
        if self.tasks is not None:
            for task, node in list(self.tasks.items()):
                if owner is None or node is owner:
                    del self.tasks[task]
                    task.cancel()
