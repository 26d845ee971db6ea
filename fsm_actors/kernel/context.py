"""`me`: what hooks, conditions and actions are handed."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from math import remainder
from typing import TYPE_CHECKING, Any, Generic, TypeVarTuple

from ..chart.chart import Chart, freeze
from ..chart.events import check_event
from ..chart.ids import ActorId
from ..errors import ChartError, NeedsWorld, check_number, label
from .params import NO_PARAMS
from .randomness import StreamRandom
from .records import DeadLetter, Emitted

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ..chart.events import Key
    from ..chart.view import View
    from .host import MapLink, WorldLink
    from .instance import Instance

    Data_co = TypeVar("Data_co", covariant=True, default=Any)
    ChildData = TypeVar("ChildData")
else:
    from typing import TypeVar

    Data_co = TypeVar("Data_co", covariant=True)

Args = TypeVarTuple("Args")


class Context(Generic[Data_co]):
    """A machine as its own hooks see it. It acts only while one of them is running.

    "This state" is the one that owns the running hook or row; for `ANY` it is the active leaf.
    """

    _machine: Instance

    def __init__(self, machine: Instance, data: object) -> None:
        """@private"""
        object.__setattr__(self, "_machine", machine)
        object.__setattr__(self, "data", data)

    if TYPE_CHECKING:

        @property
        def data(self) -> Data_co:
            """The machine's own data. Change its fields freely."""

    else:
        # `data` is a slot and not a property because hooks read it more than anything else.
        __slots__ = ("_machine", "data")

        def __setattr__(self, name, value):
            raise AttributeError(
                f"me.{name} cannot be assigned. Keep values in the fields of me.data, "
                "or on the State."
            )

        def __getstate__(self):
            return self._machine, self.data

        def __setstate__(self, state):
            self.__init__(*state)

    @property
    def state(self) -> Key:
        """This state's key."""
        node = self._machine.visit.node
        if node.scope is None:
            return node.key
        return node.aliases.get(self._machine.hook_scope(), node.key)  # type: ignore[arg-type]

    @property
    def previous(self) -> Key | None:
        """The leaf that was left to come here, or has just been left; `None` at the start."""
        machine = self._machine
        previous = machine.visit.previous
        if previous is None or not machine.plan.has_includes or not (scope := machine.hook_scope()):
            return previous
        return machine.plan.find(previous).aliases.get(scope)

    @property
    def event(self) -> Any:
        """The event being handled, or `None`."""
        return self._machine.event

    @property
    def now(self) -> float:
        """Game time in seconds: the world's, or the sum of a lone machine's updates."""
        return self._machine.now

    @property
    def time_in_state(self) -> float:
        """Seconds since this state was entered."""
        machine = self._machine
        # Rounded, so that `>= 0.1` holds after six ticks at 60 Hz whenever they began.
        return round(machine.now - machine.visit.entered_at, 9)

    @property
    def finished(self) -> bool:
        """Whether this visit has finished."""
        return self._machine.visit.finished

    @property
    def random(self) -> random.Random:
        """The machine's own seeded generator."""
        machine = self._machine
        if machine.random is None or machine.hook is None:
            self._running("random")
            machine.random = StreamRandom(machine.stream)
        return machine.random

    @property
    def params(self) -> Mapping[str, Any]:
        """The world's parameters, to read. A machine that runs alone has none."""
        world = self._machine.world
        return NO_PARAMS if world is None else world.params

    def in_state(self, key: Key) -> bool:
        """Whether that state is active, at any depth and in any region."""
        machine = self._machine
        scope = machine.hook_scope() if machine.plan.has_includes else None
        return machine.is_active(machine.plan.find_real(key, scope))

    def change_state(self, key: Key) -> None:
        """Go to `key` once the running hook or transition is complete. The last call wins."""
        machine = self._running("change_state")
        target = machine.plan.find_in(machine.hook_scope(), key)
        if machine.hook in ("exit", "when", "weight", "suspend", "rate", "every"):
            raise ChartError(
                f"me.change_state({label(key)}) cannot be called from `{machine.hook}`. "
                "Call it from `enter`, `update` or `do`, or raise an event."
            )
        if machine.witness is not None:
            machine.witness.request()
        machine.request = target
        machine.pending = True

    def finish(self) -> None:
        """Mark this visit as finished, and raise `Finished` for it."""
        machine = self._running("finish")
        machine.finish(machine.visit)

    def raise_event(self, event: object) -> None:
        """Handle `event` after the current step, ahead of anything from outside."""
        check_event(event)
        self._running("raise_event").raise_event(event)

    def schedule(self, event: object, delay: float, key: Hashable = None) -> None:
        """Send the machine `event` in `delay` seconds, in place of any waiting under `key`."""
        check_event(event)
        self._running("schedule").schedule(event, check_number(delay, "delay"), key)

    def cancel(self, key: Hashable) -> None:
        """Withdraw the event scheduled under `key`, if it is still waiting."""
        self._running("cancel").cancel(key)

    def play(self, animation: str) -> None:
        """Make a `Played` record, and show `animation` in the actor's view."""
        self._running("play").play(animation)

    def emit(self, value: object) -> None:
        """Hand `value` to observers and subscribers, in an `Emitted` record."""
        self._running("emit").host.report(Emitted, value)

    def stop(self) -> None:
        """End the machine once the running hook or transition is complete."""
        self._running("stop").stop_soon("stopped")

    @property
    def id(self) -> ActorId:
        """The actor's id."""
        machine = self._machine
        if machine.world is None:
            self._world("id")
        return machine.host.id

    @property
    def sender(self) -> ActorId | None:
        """The actor whose mail is being handled; `None` for anything else."""
        self._world("sender")
        return self._machine.sender

    def send(self, to: ActorId | str, event: object) -> None:
        """Mail an immutable event to an id or a name. It is handled in the next tick."""
        machine = self._machine
        world = machine.world if machine.hook is not None else None
        (world or self._world("send")).send(machine.host, to, event)

    def reply(self, value: object) -> None:
        """Answer the `ask` being handled, or mail its sender. With neither, a `DeadLetter`."""
        world, machine = self._world("reply"), self._machine
        if machine.asker is not None:
            machine.asker.reply(value)
        elif machine.sender is not None:
            world.send(machine.host, machine.sender, value)
        else:
            machine.host.report(DeadLetter, value)

    def spawn(
        self,
        chart: Chart[ChildData],
        data: ChildData | None = None,
        *,
        tags: Iterable[Key] = (),
        state: Key | tuple[Key, ...] | None = None,
    ) -> ActorId:
        """Make an actor, which starts after this tick, in `state` if given, and lives on alone."""
        return self._world("spawn").spawn(self._machine.host, freeze(chart), data, tags, state)

    def watch(self, who: ActorId | str) -> None:
        """Get one `Down` event when that actor has stopped."""
        self._world("watch").watch(self._machine.host, who)

    def view(self, who: ActorId | str) -> View | None:
        """That actor as this tick began, or `None` if it was not running."""
        machine = self._machine
        world = machine.world if machine.hook is not None else None
        return (world or self._world("view")).view(who)

    def nearby(
        self, radius: float, tag: Key | None = None, at: Sequence[float] | None = None
    ) -> list[View]:
        """The other actors within `radius` of this one, or of `at`, by distance and then id."""
        machine = self._machine
        world = machine.world if machine.hook is not None else None
        return (world or self._world("nearby")).nearby(machine.host, radius, tag, at, False)

    def nearest(self, radius: float, tag: Key | None = None) -> View | None:
        """The first of `nearby`, or `None`."""
        found = self._world("nearest").nearby(self._machine.host, radius, tag, None, True)
        return found[0] if found else None

    def offset(self, other: View) -> tuple[float, float]:
        """The step in x and y from this actor to `other`; on a torus, the shortest."""
        machine = self._machine
        world = machine.world if machine.hook is not None else None
        wrap = (world or self._world("offset")).wrap
        data: Any = self.data
        try:
            dx, dy = other.x - data.x, other.y - data.y
        except AttributeError:
            if other is not None and not isinstance(other, ActorId | str):
                raise
            problem = f"me.offset was given {other!r}. Pass a view, as me.view(who) gives."
            raise TypeError(problem) from None
        return (remainder(dx, wrap[0]), remainder(dy, wrap[1])) if wrap else (dx, dy)

    def start_task(self, fn: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """Run `await fn(*args)` until this state exits, and get what it returns as an event.

        From a transition's `do` the task belongs to the target, and from an `ANY` row that stays,
        to the actor. `None` sends nothing; an exception arrives as `TaskFailed`.
        """
        world, machine = self._world("start_task"), self._machine
        if machine.hook == "exit":
            raise ChartError(
                "A task started from `exit` would be cancelled at once. "
                "Start it from the row's `do` or the next state's `enter`."
            )
        owner = machine.task_owner if machine.hook == "do" else machine.visit.node
        task = world.start_task(machine.host, fn, args)
        if owner is None:
            task.cancel()
        elif machine.tasks is None:
            machine.tasks = {task: owner}
        else:
            machine.tasks[task] = owner

    # On a map. A cell is an (x, y), or a node of a network. Changes wait for the end of the tick.

    @property
    def cell(self) -> Any:
        """The cell that its public `x` and `y` lie in, or its public `node`."""
        return self._map("cell").cell(self._machine.host)

    def cells(self, radius: int = 1) -> list[Any]:
        """The cells within `radius` steps that are not blocked, without its own."""
        return self._map("cells").cells(self._machine.host, radius)

    def neighbors(self, radius: int = 1, tag: Key | None = None) -> list[View]:
        """The actors in the cells within `radius` steps, but not in its own."""
        return self._map("neighbors").neighbors(self._machine.host, radius, tag)

    def occupants(self, cell: Any, tag: Key | None = None) -> list[View]:
        """The other actors in that cell, in order of id."""
        return self._map("occupants").occupants(self._machine.host, cell, tag)

    def move_to(self, cell: Any) -> None:
        """Go to any cell, or get `Blocked` if it is blocked or full. The last call wins."""
        self._map("move_to").move_to(self._machine.host, cell)

    def path(self, to: Any) -> tuple[Any, ...] | None:
        """A cheapest way to a cell, a view or an actor, with both ends; `None` if there is none.

        It goes round walls and closed doors, but not round other actors.
        """
        return self._map("path").path(self._machine.host, to)

    def step_towards(self, to: Any) -> Any:
        """`move_to` the next cell of `path`, and return it; `None` if there is none."""
        return self._map("step_towards").step_towards(self._machine.host, to)

    def can_see(self, target: Any) -> bool:
        """Whether no wall or closed door hides that cell, view or actor."""
        return self._map("can_see").can_see(self._machine.host, target)

    def set_blocked(self, cell: Any, blocked: bool) -> None:
        """Close or open a cell, as a door does. Those who are in it can still leave."""
        self._map("set_blocked").set_blocked(self._machine.host, cell, blocked)

    def layer(self, name: str, at: Any = None) -> float:
        """That layer's value in its own cell, or in `at`."""
        return self._map("layer").layer(self._machine.host, name, at)

    def add(self, name: str, amount: float, at: Any = None) -> None:
        """Add to that layer in its own cell, or in `at`."""
        self._map("add").add(self._machine.host, name, amount, at)

    def take(self, name: str, amount: float | None = None, at: Any = None) -> None:
        """Take up to `amount` from that layer, or all there is. `Taken` says how much it got."""
        self._map("take").take(self._machine.host, name, amount, at)

    def _map(self, name: str) -> MapLink:
        machine = self._machine
        world = machine.world if machine.hook is not None else None
        if (link := (world or self._world(name)).map) is None:
            raise ChartError(
                f"me.{name} needs a map, but this world has none. "
                "Open it with space=Grid(...), from fsm_actors.maps."
            )
        return link

    def _running(self, name: str) -> Instance:
        machine = self._machine
        if machine.hook is None:
            raise RuntimeError(
                f"me.{name} was used outside this machine's hooks. "
                "Send the machine an event instead; a task can return one."
            )
        return machine

    def _world(self, name: str) -> WorldLink:
        machine = self._machine
        world = machine.world
        if world is None or machine.hook is None:
            self._running(name)
            raise NeedsWorld(
                f"me.{name} needs a world, but this StateMachine runs alone. "
                "Run the chart with world.spawn(chart)."
            )
        return world


def machine_behind(me: Context[Any]) -> Instance:
    return me._machine  # noqa: SLF001
