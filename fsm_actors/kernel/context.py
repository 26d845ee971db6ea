# cython: binding=True
"""`me`: what hooks, conditions and actions are handed.

A hook changes only its own machine. Whatever it does to others is noted, to take place later.
"""

from __future__ import annotations

import inspect
import random
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from math import remainder
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, TypeVarTuple

from ..chart.chart import Chart, freeze
from ..chart.events import Key, check_event
from ..chart.ids import ActorId
from ..chart.view import View
from ..errors import ChartError, check_number
from . import counts, links, mistakes, readers, spawning, timers, typos, views
from .options import check_tag
from .randomness import StreamRandom
from .records import DeadLetter, Emitted
from .witnesses import time_readers

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from .actor import Actor
    from .cells import MapState
    from .machine import Machine

    Data_co = TypeVar("Data_co", covariant=True, default=Any)
else:
    from typing import TypeVar

    Data_co = TypeVar("Data_co", covariant=True)

ChildData = TypeVar("ChildData")
Args = TypeVarTuple("Args")


class Handle:
    """The part of `me` that is a C struct. `Context` is an ordinary class, so it can be generic."""

    __slots__ = ("_machine",)


class Context(Handle, Generic[Data_co]):
    """A machine as its own hooks see it, which they get as `me`.

    "This state" is the state that owns the running hook or transition. For `ANY` it is the active
    leaf.

    A call made while none of the machine's hooks is running raises `RuntimeError`. In a
    `StateMachine`, a call that needs a world raises `NeedsWorld`. In a world with no map, a call
    that needs a map raises `ChartError`.
    """

    if TYPE_CHECKING:

        @property
        def data(self) -> Data_co:
            """The machine's own data. Change its fields freely."""

    else:
        # `data` is a slot and not a property because hooks read it more than anything else.
        __slots__ = ("data",)

        def __setattr__(self, name, value):
            raise AttributeError(
                f"me.{name} cannot be assigned. Keep values in the fields of me.data, "
                "or on the State."
            )

        def __getstate__(self):
            return machine_behind(self), self.data

        def __setstate__(self, state):
            bind(self, state[0], state[1])

    @property
    def state(self) -> Key:
        """This state's key."""
        machine = machine_behind(self)
        node = machine.visit.node
        if node.scope is None:
            return node.key
        return node.aliases.get(machine.hook_scope(), node.key)  # type: ignore[arg-type]

    @property
    def previous(self) -> Key | None:
        """The leaf that was left to come here, or has just been left; `None` at the start."""
        machine = machine_behind(self)
        previous = machine.visit.previous
        if previous is None or (scope := machine.hook_scope()) is None:
            return previous
        return machine.plan.find(previous).aliases.get(scope)

    @property
    def event(self) -> Any:
        """The event being handled, or `None`."""
        _note_read(machine := machine_behind(self), readers.EVENT)
        return machine.event

    @property
    def now(self) -> float:
        """Game time in seconds: the world's, or the sum of a lone machine's updates."""
        machine = machine_behind(self)
        if time_readers:
            for reader in time_readers:
                reader(machine.plan, None)
        _note_read(machine, readers.TICK)
        return machine.now

    @property
    def time_in_state(self) -> float:
        """Seconds since this state was entered."""
        machine = machine_behind(self)
        for reader in time_readers:
            reader(machine.plan, machine.visit.node)
        _note_read(machine, readers.TICK)
        # Rounded, so that `>= 0.1` holds after six ticks at 60 Hz whenever they began.
        return max(0.0, round(machine.now - machine.visit.entered_at, 9))

    @property
    def finished(self) -> bool:
        """Whether this visit has finished."""
        return machine_behind(self).visit.finished

    @property
    def random(self) -> random.Random:
        """The machine's own seeded generator."""
        machine = _running(self, "random")
        if machine.random is None:
            machine.random = StreamRandom(machine.generator())
        return machine.random

    @property
    def params(self) -> Mapping[str, Any]:
        """The world's parameters, or those of a machine that runs alone, to read."""
        if (actor := _actor_or_none(machine_behind(self))) is not None:
            return actor.world.params
        solo: Any = machine_behind(self)
        return MappingProxyType(solo.params)

    def in_state(self, key: Key) -> bool:
        """Whether the state `key` is active, at any depth and in any region.

        Raises `ChartError` for a key that the chart lacks.
        """
        machine = machine_behind(self)
        return machine.is_active(machine.plan.find_real(key, machine.hook_scope()))

    def change_state(self, key: Key) -> None:
        """Go to the state `key` once the running hook or transition is complete.

        The last call wins. Raises `ChartError` for an unknown key, or if called from `exit`,
        `suspend`, a condition, a weight, a rate or a period.
        """
        machine = _running(self, "change_state")
        target = machine.plan.find_in(machine.hook_scope(), key)
        if machine.hook in ("exit", "when", "weight", "suspend", "rate", "every"):
            raise mistakes.change_of_state(machine, key)
        if machine.witness is not None:
            machine.witness.request()
        machine.request = target
        machine.pending = True

    def finish(self) -> None:
        """Mark this visit as finished, and raise `Finished` for it."""
        machine = _running(self, "finish")
        machine.finish(machine.visit)

    def raise_event(self, event: object) -> None:
        """Handle `event` after the current step, ahead of anything from outside."""
        machine = _running(self, "raise_event")
        if not _is_known_to_be_taken(machine, event):
            check_event(event)
            typos.check_raised(machine.plan, event)
        machine.raise_event(event, None)

    def schedule(self, event: object, delay: float, key: Hashable = None) -> None:
        """Send this machine `event` in `delay` seconds, in place of any waiting under `key`.

        Raises `ChartError` if nothing in the chart takes the event, and `ValueError` for a negative
        delay.
        """
        machine, delay = _running(self, "schedule"), check_number(delay, "delay")
        if not _is_known_to_be_taken(machine, event):
            check_event(event)
            typos.check_scheduled(machine.plan, event)
        actor = _actor_or_none(machine)
        if actor is not None and actor.world.limits is not None and actor.scheduled is not None:
            actor.world.limits.check_backlog(len(actor.scheduled), "scheduled events")
        timers.schedule(machine, event, delay, key)

    def cancel(self, key: Hashable) -> None:
        """Withdraw the event scheduled under `key`, if it is still waiting."""
        timers.cancel(_running(self, "cancel"), key)

    def play(self, animation: str) -> None:
        """Make a `Played` record, and show `animation` in the actor's view."""
        _running(self, "play").play(animation)

    def emit(self, value: object) -> None:
        """Hand `value` to observers and subscribers, in an `Emitted` record."""
        _running(self, "emit").report(Emitted, value)

    def stop(self) -> None:
        """End the machine once the running hook or transition is complete."""
        _running(self, "stop").stop_soon("stopped")

    # In a world.

    @property
    def id(self) -> ActorId:
        """The actor's id."""
        machine = machine_behind(self)
        if (actor := _actor_or_none(machine)) is None:
            raise mistakes.out_of_reach(machine, "id")
        return actor.id

    @property
    def sender(self) -> ActorId | None:
        """The actor whose mail is being handled; `None` for anything else."""
        _note_read(actor := _actor(self, "sender"), readers.EVENT)
        return actor.sender

    def send(self, to: ActorId | str, event: object, *, room: str | None = None) -> None:
        """Mail an immutable event to the actor with that id or name.

        The event is handled in the next tick or phase or, with `turns` or `exact`, after this turn.
        Mail for an actor that is not running becomes a `DeadLetter`. A mutable event raises
        `TypeError`.

        With `room`, the event goes to that name in another world of `open_worlds`, and arrives
        exactly once, soon after this turn is committed. In a world that is not a room, such mail
        becomes a `DeadLetter`.
        """
        actor = _actor(self, "send")
        if room is None:
            actor.send(to, event)
        else:
            actor.world.mail.send_abroad(actor, room, to, event)

    def reply(self, value: object) -> None:
        """Answer the `ask` that is being handled, or mail `value` to the sender of the event.

        With neither, `value` becomes a `DeadLetter`. A second reply to one `ask` raises
        `RuntimeError`.
        """
        actor = _actor(self, "reply")
        if actor.asker is not None:
            actor.asker.reply(value)
        elif actor.sender is not None:
            actor.send(actor.sender, value)
        else:
            actor.report(DeadLetter, value)

    def spawn(
        self,
        chart: Chart[ChildData],
        data: ChildData | None = None,
        *,
        tags: Iterable[Key] = (),
        state: Key | tuple[Key, ...] | None = None,
    ) -> ActorId:
        """Make an actor that runs `chart` with `data` and `tags`, and return its id.

        The actor starts at the next commit, in `state` if that is given. It outlives its parent.
        """
        return spawning.spawn_child(_actor(self, "spawn"), freeze(chart), data, tags, state)

    def watch(self, who: ActorId | str) -> None:
        """Get one `Down` event when the actor with that id or name has stopped."""
        actor = _actor(self, "watch")
        if type(who) is not ActorId:
            mistakes.check_address(who)
            if who not in actor.world.names:
                actor.world.note_missing_name(who, "me.watch")
        actor.world.mail.new_watches.append((actor.id, who))

    def view(self, who: ActorId | str) -> View | None:
        """The view of the actor with that id or name, or `None` if it is not on view.

        A view shows the actor as it was at the last commit.
        """
        actor = _actor(self, "view")
        if type(who) is not ActorId:
            mistakes.check_address(who)
        _note_read(actor, who)
        if (view := actor.world.views.view_of(who)) is None:
            actor.world.note_missing_name(who, "me.view")
        return view

    def nearby(
        self, radius: float, tag: Key | None = None, at: Sequence[float] | None = None
    ) -> list[View]:
        """The views of the other actors within `radius` of this actor, or of the position `at`.

        With `tag`, only of those that have the tag. They are sorted by distance, and then by id.
        """
        return views.views_near(_actor(self, "nearby"), radius, tag, at, False)

    def nearest(self, radius: float, tag: Key | None = None) -> View | None:
        """The first view that `nearby` would give, or `None`."""
        found = views.views_near(_actor(self, "nearest"), radius, tag, None, True)
        return found[0] if found else None

    def count(
        self,
        state: Key | None = None,
        tag: Key | None = None,
        radius: int | None = None,
        *,
        linked: str | bool = False,
    ) -> int:
        """How many actors are in `state` and have `tag`, as their views show.

        It counts the whole world, with this actor and those that ended in a final `state`, in
        constant time. With `radius`, it counts only those that `neighbors(radius)` would give.
        With `linked`, only those that have a link of that kind with this actor or, if True, any.
        """
        actor = _actor(self, "count")
        world = actor.world
        if actor.plan.has_includes and isinstance(state, Key):
            state = actor.plan.full_key(actor.hook_scope(), state)
        if state is not None and state not in world.counted_states:
            world.typos.check_state(world, state)
            world.counted_states.add(state)
        if tag is not None and type(tag) is not str:
            check_tag(tag)
        if linked is not False:
            if radius is not None:
                raise TypeError("me.count was given both radius and linked. Pass one of them.")
            if linked is None:
                raise TypeError("linked is None. Pass a link's kind, True for any, or False.")
            kind = None if linked is True else links.check_kind(linked)
            count = links.count_of(actor, kind, state, tag)
        elif radius is not None:
            count = _map(actor, "count(radius=...)").count_neighbors(actor, radius, state, tag)
        elif world.views.is_partial:
            raise mistakes.not_on_workers(actor, "count with no radius")
        else:
            _note_read(actor, counts.topic_of(state, tag))
            count = world.views.count(state, tag)
            if state is not None:
                _note_read(actor, counts.text_of(state))
                count += world.endings.count(state, tag, False)
        if not count and tag is not None:
            world.note_missing_tag(tag, "me.count")
        return count

    def link(self, to: ActorId | str, kind: str | None = None) -> None:
        """Join this actor and another, both ways, from the next commit until either stops.

        Two actors may have one link of each `kind`. If the other is not running, nothing happens.
        """
        _ask_to_link(_actor(self, "link"), to, kind, True)

    def unlink(self, to: ActorId | str, kind: str | None = None) -> None:
        """At the next commit, cut the link of that `kind` to that actor, or with none, all."""
        _ask_to_link(_actor(self, "unlink"), to, kind, False)

    def linked(self, kind: str | None = None) -> list[View]:
        """The views of the actors linked to this one by that `kind`, or any, in order of id."""
        actor = _actor(self, "linked")
        _note_read(actor, readers.LINKED)
        return links.views_of(actor, links.check_kind(kind))

    def offset(self, other: View) -> tuple[float, float]:
        """The step in x and y from this actor to `other`; on a torus, the shortest."""
        actor = _actor(self, "offset")
        try:
            dx, dy = other.x - actor.data.x, other.y - actor.data.y
        except AttributeError:
            if other is not None and not isinstance(other, (ActorId, str)):
                raise
            problem = f"me.offset was given {other!r}. Pass a view, as me.view(who) gives."
            raise TypeError(problem) from None
        wrap = actor.world.wrap
        return (dx, dy) if wrap is None else (remainder(dx, wrap[0]), remainder(dy, wrap[1]))

    def start_task(self, fn: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """Run `await fn(*args)` until this state exits, and get what it returns as an event.

        From a transition's `do` the task belongs to the target, and from an `ANY` row that stays,
        to the actor. `None` sends nothing; an exception arrives as `TaskFailed`.
        """
        actor = _actor(self, "start_task")
        if actor.hook == "exit":
            raise ChartError(
                "A task started from `exit` would be cancelled at once. "
                "Start it from the row's `do` or the next state's `enter`."
            )
        if inspect.iscoroutine(fn):
            fn.close()
        if not callable(fn):
            raise TypeError(
                f"start_task was given {fn!r}. "
                "Pass the async function and then its arguments: me.start_task(fn, a, b)."
            )
        actor.start_task(fn, args, actor.task_owner if actor.hook == "do" else actor.visit.node)

    # On a map. A cell is an (x, y), or a node of a network. Changes wait for the end of the tick.

    @property
    def cell(self) -> Any:
        """The cell of this actor's public `x` and `y` or, on a network, its public `node`."""
        actor = _actor(self, "cell")
        return _map(actor, "cell").cell_of(actor).key

    def cells(self, radius: int = 1) -> list[Any]:
        """The cells within `radius` steps that are not blocked, without this actor's own cell."""
        actor = _actor(self, "cells")
        _note_read(actor, readers.MAP)
        return _map(actor, "cells").open_around(actor, radius)

    def neighbors(self, radius: int = 1, tag: Key | None = None) -> list[View]:
        """The views of the actors in the cells within `radius` steps, but not in this actor's cell.

        With `tag`, only of those that have the tag.
        """
        actor = _actor(self, "neighbors")
        return _map(actor, "neighbors").neighbors(actor, radius, tag)

    def occupants(self, cell: Any, tag: Key | None = None) -> list[View]:
        """The views of the other actors in `cell`, in order of id.

        With `tag`, only of those that have the tag.
        """
        actor = _actor(self, "occupants")
        return _map(actor, "occupants").occupants(actor, cell, tag)

    def move_to(self, cell: Any) -> None:
        """Move to any cell at the next commit. The last call wins.

        If the cell is blocked or full, the actor stays and gets a `Blocked` event.
        """
        actor = _actor(self, "move_to")
        _map(actor, "move_to").ask_to_move(actor, cell)

    def path(self, to: Any) -> tuple[Any, ...] | None:
        """A cheapest way to a cell, a view or an actor, with both ends; `None` if there is none.

        It goes round walls and closed doors, but not round other actors.
        """
        actor = _actor(self, "path")
        state = _map(actor, "path")
        _note_way(actor, to)
        start, goal = state.cell_of(actor).key, state.head_for(actor, to)
        return None if goal is None else state.space_leaving(start).path(start, goal)

    def step_towards(self, to: Any) -> Any:
        """`move_to` the next cell of `path`, and return it; `None` if there is none."""
        actor = _actor(self, "step_towards")
        state = _map(actor, "step_towards")
        start, goal = state.cell_of(actor).key, state.head_for(actor, to)
        step = None if goal is None else state.space_leaving(start).next_step(start, goal)
        if step is not None:
            state.ask_to_move(actor, step)
        return step

    def can_see(self, target: Any) -> bool:
        """Whether no wall or closed door hides that cell, view or actor."""
        actor = _actor(self, "can_see")
        state = _map(actor, "can_see")
        _note_way(actor, target)
        start, end = state.cell_of(actor).key, state.locate(target)
        if end is None:
            actor.world.note_missing_name(target, "me.can_see")
        return end is not None and state.space.can_see(start, end)

    def set_blocked(self, cell: Any, blocked: bool) -> None:
        """Close or open a cell at the next commit, as a door does.

        Actors in the cell can still leave.
        """
        actor = _actor(self, "set_blocked")
        _map(actor, "set_blocked").ask_to_change(actor, "block", cell, None, bool(blocked))

    def layer(self, name: str, at: Any = None) -> float:
        """The value of the layer `name` in this actor's cell, or in the cell `at`."""
        actor = _actor(self, "layer")
        return _map(actor, "layer").read_layer(actor, name, at)

    def add(self, name: str, amount: float, at: Any = None) -> None:
        """At the next commit, add `amount` to the layer `name`, in this actor's cell or `at`."""
        actor = _actor(self, "add")
        _map(actor, "add").ask_to_change(actor, "add", at, name, mistakes.check_amount(amount))

    def take(self, name: str, amount: float | None = None, at: Any = None) -> None:
        """At the next commit, take up to `amount` from the layer `name`, or all that there is.

        It is taken in this actor's cell, or in the cell `at`. A `Taken` event says how much the
        actor got.
        """
        actor = _actor(self, "take")
        most = None if amount is None else check_number(amount, "amount", infinite=True)
        _map(actor, "take").ask_to_change(actor, "take", at, name, most)


# `me` refuses ordinary assignment.
_set_machine, _set_data = vars(Handle)["_machine"].__set__, vars(Context)["data"].__set__


def bind(me: Context[Any], machine: Machine, data: object) -> None:
    _set_machine(me, machine)
    _set_data(me, data)


def reset(machine: Machine, data: object, me: Context[Any] | None = None) -> None:
    """Make a machine ready to start with that data. A `me` that was kept from before is left."""
    bind(me := me or Context(), machine, data)
    machine.reset(me, data)


def machine_behind(me: Handle) -> Machine:
    return me._machine  # type: ignore[attr-defined, no-any-return]  # noqa: SLF001


def _running(me: Handle, name: str) -> Machine:
    machine = machine_behind(me)
    if machine.hook is None:
        raise mistakes.out_of_reach(machine, name)
    return machine


def _actor_or_none(machine: Machine) -> Actor | None:
    """Tells Cython the class of that field, which `machine.pxd` cannot name."""
    return machine.actor


def _actor(me: Handle, name: str) -> Actor:
    machine: Machine = me._machine  # type: ignore[attr-defined]  # noqa: SLF001
    if machine.hook is None or machine.actor is None:
        raise mistakes.out_of_reach(machine, name)
    return machine.actor


def _note_read(machine: Machine, topic: object) -> None:
    if machine.reads is not None:
        machine.reads.append(topic)


def _note_way(machine: Machine, target: object) -> None:
    _note_read(machine, readers.MAP)
    if isinstance(target, (ActorId, str)):
        _note_read(machine, target)


def _ask_to_link(actor: Actor, to: ActorId | str, kind: object, is_linked: bool) -> None:
    if type(to) is not ActorId:
        mistakes.check_address(to)
    if to == actor.id or to == actor.extras.name:
        raise ValueError(f"The {actor} cannot be linked to itself. Name another actor.")
    if is_linked and actor.world.views.is_partial:
        raise mistakes.not_on_workers(actor, "link")
    actor.world.links.ask(actor, (to, links.check_kind(kind), is_linked))


def _is_known_to_be_taken(machine: Machine, event: object) -> bool:
    cls = type(event)
    return machine.plan.taken.get(event if cls is str else cls) is True  # as most kinds are


def _map(actor: Actor, name: str) -> MapState:
    if (state := actor.world.map) is None:
        raise mistakes.no_map(name)
    return state
