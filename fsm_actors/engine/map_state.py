"""A world's map as it now is: who stands where, its doors, and its layers.

Hooks only ask for changes. `settle` makes them, just before views are published: first to doors and
layers, and then to places. Where actors compete, an order drawn from the seed and the tick decides.
An actor that has assigned its own position has asked for a move too, so that nobody ever gets into
a wall or a full cell.
"""

from __future__ import annotations

import abc
import bisect
import logging
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from ..chart.events import Blocked, Taken
from ..chart.ids import ActorId, shuffled
from ..chart.keys import has_key
from ..errors import label, suggest
from .public import POSITION
from .scheduler import Schedulable

if TYPE_CHECKING:
    from ..chart.events import Key, StopReason
    from ..kernel.instance import Instance
    from ..maps.space import Space, Values
    from .mail import Mail
    from .time import GameTime
    from .views import Views, Visible

logger = logging.getLogger("fsm_actors")

_ID = operator.attrgetter("id")


class Resident(Schedulable):
    """As much of an actor as the map knows."""

    __slots__ = ("parent", "stopped")

    instance: Instance
    parent: ActorId | None
    stopped: bool

    @abc.abstractmethod
    def stop(self, reason: StopReason, now: float) -> None: ...

    @abc.abstractmethod
    def put_at(self, fields: tuple[str, ...], place: Any) -> None:
        """Assign the fields that hold its place, between its turns."""

    @abc.abstractmethod
    def blame(self, error: Exception) -> None:
        """For a mistake of its own that came to light between its turns."""


class Change(NamedTuple):
    kind: Literal["add", "take", "block"]
    cell: Any
    layer: str | None
    value: Any  # the amount, None for all there is, or whether to block


class MapState:
    def __init__(self, base: Space, seed: int, time: GameTime, views: Views, mail: Mail) -> None:
        self.base = self.space = base  # as it was given, and with the doors
        self.doors: dict[Any, bool] = {}  # where those two differ
        self.layers: dict[str, Values] = {
            name: cast("Values", layer.values).copy() for name, layer in base.layers.items()
        }
        self.updates = {name: layer.update for name, layer in base.layers.items() if layer.update}
        self.cells: dict[Visible, Any] = {}
        # In order of id. An actor holds its cell from its start, before it is on view.
        self.residents: dict[Any, list[Visible]] = {}
        self.moves: dict[Resident, Any] = {}
        self.changes: dict[Resident, list[Change]] = {}
        self.place_of: Callable[[object], Any] = operator.attrgetter(*base.fields)
        self._on_change: Callable[[Resident], None] | None = None
        self._booked: dict[Any, list[Visible]] = {}
        self._ways_out: dict[Any, Space] = {}
        self._capacity = base.capacity
        self._seed, self._time, self._views, self._outbox = seed, time, views, mail.outbox

    def has_place(self, actor: Visible) -> bool:
        return all(field in actor.public.names for field in self.base.fields)

    def cell_in(self, data: object) -> Any:
        return self.space.cell_at(self.place_of(data))

    def space_leaving(self, cell: Any) -> Space:
        """For paths from there. Whoever a door has closed on can still walk out."""
        if not self.doors.get(cell):
            return self.space
        if cell not in self._ways_out:
            self._ways_out[cell] = self.space.with_blocked({cell: False})
        return self._ways_out[cell]

    def layer(self, name: str) -> Values:
        try:
            return self.layers[name]
        except (KeyError, TypeError):
            hint = suggest(name, self.layers) if self.layers else "Give the map layers={...}."
            raise KeyError(f"The map has no layer {name!r}. {hint}") from None

    # Who stands where.

    def place(self, actor: Visible, cell: Any) -> None:
        """With None, take it off the map."""
        residents = self.residents
        if (old := self.cells.pop(actor, None)) is not None:
            if len(others := residents[old]) == 1:
                del residents[old]
            else:
                # From there on, as on a shard a ghost may have the same id.
                del others[others.index(actor, bisect.bisect_left(others, actor.id, key=_ID))]
        if cell is not None:
            self.cells[actor] = cell
            if cell in residents:
                bisect.insort(residents[cell], actor, key=_ID)
            else:
                residents[cell] = [actor]

    def take_off(self, actor: Resident) -> None:
        self.place(actor, None)
        self.moves.pop(actor, None)

    def obstacle(self, actor: Visible, cell: Any, others: Iterable[Visible]) -> str | None:
        """Why it cannot enter a cell that holds `others`, which are read only if they matter."""
        if self.space.is_blocked(cell):
            if cell not in self.space:
                return f"is outside the map, {self.space}"
            return "is blocked" if cell in self.doors else "is a wall"
        return self.crowding(actor, others)

    def crowding(self, actor: Visible, others: Iterable[Visible]) -> str | None:
        if (capacity := self._capacity) is None:
            return None
        others = list(others)
        if isinstance(capacity, int):
            return f"is full, with {others[0]}" if len(others) >= capacity else None
        for tag, most in capacity.items():
            if has_key(actor.tags, tag):
                rivals = [other for other in others if has_key(other.tags, tag)]
                if len(rivals) >= most:
                    return f"is full for the tag {label(tag)}, with {rivals[0]}"
        return None

    def running_in(self, cell: Any) -> Iterator[Visible]:
        """Not for hooks, to which it would show the order of turns."""
        return (a for a in self.residents.get(cell, ()) if not cast("Resident", a).stopped)

    def check_spawn(self, actor: Resident, others: Callable[[Any], Iterable[Visible]]) -> Any:
        """The cell of an actor that has yet to start, if it has one."""
        if not self.has_place(actor):
            return None
        cell = self.cell_in(actor.machine.data)
        if (obstacle := self.obstacle(actor, cell, others(cell))) is not None:
            raise ValueError(
                f"An actor of chart {actor.plan.name!r} cannot be spawned at {cell!r}, which "
                f"{obstacle}. Choose another place."
            )
        return cell

    def check_child(self, child: Resident, parent: Resident) -> None:
        """By what is on view, but for the parent, which may be about to leave."""
        self.check_spawn(
            child,
            lambda cell: (a for a in self.residents.get(cell, ()) if a.shown and a is not parent),
        )

    def check_assigned(self, actor: Resident) -> None:
        """For `ref.set`. Whether the cell is full is settled later, as for any move."""
        if (held := self.cells.get(actor)) is not None:
            cell = self.cell_in(actor.machine.data)
            if cell != held and (obstacle := self.obstacle(actor, cell, ())):
                raise ValueError(f"The {actor} cannot be put at {cell!r}, which {obstacle}.")

    def book(self, actor: Resident) -> None:
        """Check a spawn from outside, and let later ones know. It holds no cell until it starts."""
        booked = self._booked
        cell = self.check_spawn(actor, lambda at: chain(self.running_in(at), booked.get(at, ())))
        if self._capacity is not None and cell is not None:
            booked.setdefault(cell, []).append(actor)

    def admit(self, starting: Iterable[tuple[int, Resident]]) -> set[Resident]:
        """Give cells to those about to start, in the order of their input. Stops the rest."""
        line = [(number, actor) for number, actor in starting if self.has_place(actor)]
        if self._capacity is not None and len(line) > 1:
            rank = self._rank()
            line.sort(key=lambda entry: (entry[0], rank(entry[1].id)))
        refused = set()
        for _, actor in line:
            if actor.parent is None:
                self._booked.clear()
            try:
                self.place(actor, self.check_spawn(actor, self.running_in))
            except (TypeError, ValueError) as error:
                refused.add(actor)
                actor.stop("stopped", self._time.now)
                if actor.parent is None:
                    logger.warning("The %s did not start. %s", actor, error)
                else:
                    self._tell(actor.parent, Blocked(self.cell_in(actor.machine.data)))
        return refused

    # Making the changes.

    def fix(self, on_change: Callable[[Resident], None]) -> None:
        """From now on, whoever asks to change a door or a layer is reported instead."""
        self._on_change = on_change

    def renew_tags(self, renew: Callable[[Key], Iterable[Key]]) -> None:
        """After a reload, a tag's capacity holds for its new versions too."""
        if isinstance(given := self.base.capacity, Mapping):
            self._capacity = {new: most for tag, most in given.items() for new in renew(tag)}

    def needs_tick(self) -> bool:
        return bool(self.moves or self.changes or self.updates)

    def _rank(self) -> Callable[[int], int]:
        return shuffled(b"map", self._seed, self._time.started)

    def settle(self) -> None:
        if self.changes:
            self._change_cells()
        if not self.moves and not self._views.pending:
            return
        moves, cells = self.moves, self.cells
        strolls: dict[Resident, Any] = {}  # of those that have assigned their own place
        for actor, shown in self._views.pending.items():
            if TYPE_CHECKING:
                assert isinstance(actor, Resident)
            if shown is None:
                self.take_off(actor)
            elif shown[POSITION] and actor.shown and shown[POSITION] == actor.shown[POSITION]:
                continue
            elif actor not in moves and (held := cells.get(actor)) is not None:
                try:
                    if (cell := self.cell_in(actor.machine.data)) != held:
                        strolls[actor] = cell
                except (TypeError, ValueError) as error:
                    actor.blame(error)
                    strolls[actor] = None
        if moves or strolls:
            self.moves = {}
            self._move(moves, strolls)

    def _in_order(self, actors: dict[Resident, Any]) -> Iterable[Resident]:
        if len(actors) == 1:
            return actors
        rank = self._rank()
        return sorted(actors, key=lambda actor: rank(actor.id))

    def _change_cells(self) -> None:
        changes, self.changes = self.changes, {}
        if self._on_change is not None:
            return self._on_change(min(changes, key=_ID))
        doors = {}
        for actor in self._in_order(changes):
            for kind, cell, name, value in changes[actor]:
                if name is None:
                    doors[cell] = value
                    continue
                values, index = self.layers[name], self.space.index_of(cell)
                if kind == "add":
                    values[index] += value
                else:
                    there = values.item(index)
                    granted = max(0.0, there if value is None else min(there, value))
                    values[index] = there - granted if granted < there or there < 0 else 0
                    self._tell(actor.id, Taken(name, granted))
        if doors:
            self.set_doors(doors)

    def set_doors(self, doors: dict[Any, bool]) -> None:
        is_blocked = self.base.is_blocked
        doors = {c: shut for c, shut in (self.doors | doors).items() if shut != is_blocked(c)}
        if doors != self.doors:
            self.doors, self._ways_out = doors, {}
            self.space = self.base.with_blocked(doors) if doors else self.base

    def _move(self, moves: dict[Resident, Any], strolls: dict[Resident, Any]) -> None:
        wanted, cells = moves | strolls if strolls else moves, self.cells
        # Whoever finds a cell full waits, in case it is left. So a queue moves up as one.
        waiting: dict[Any, list[Resident]] = {}
        line = deque(wanted if self._capacity is None else self._in_order(wanted))
        while line:
            cell, held = wanted[actor := line.popleft()], cells[actor]
            if cell != held:
                if (
                    cell is None
                    or self.space.is_blocked(cell)
                    or (self._capacity and self.crowding(actor, self.residents.get(cell, ())))
                ):
                    waiting.setdefault(cell, []).append(actor)
                    continue
                self.place(actor, cell)
                if held in waiting:
                    line.extendleft(reversed(waiting.pop(held)))
            if actor in moves:
                self._put(actor, cell)
        for cell, actors in waiting.items():
            for actor in actors:
                self._put_back(actor)
                if cell is not None:
                    self._tell(actor.id, Blocked(cell))

    def _put_back(self, actor: Resident) -> None:
        """Undo an assignment that took it out of its cell."""
        held = self.cells[actor]
        try:
            if self.cell_in(actor.machine.data) == held:
                return
        except (TypeError, ValueError):
            pass  # It is on no node at all.
        place = held if actor.shown is None else self.place_of(actor.view())
        self._put(actor, place)

    def _put(self, actor: Resident, place: Any) -> None:
        actor.put_at(self.base.fields, place)
        if actor.instance.config.eager:
            self._tell(actor.id, None)

    def _tell(self, actor: ActorId, event: object) -> None:
        # From itself, as saves and shards keep mail with its sender.
        self._outbox += (actor, actor, event)

    def update_layers(self, on_error: Callable[[Exception], None]) -> None:
        if not self.updates:
            return
        from ..maps.space import as_values  # which needs NumPy

        for name, update in self.updates.items():
            values = self.layers[name]
            try:
                result = update(values, 1 / self._time.rate)
                self.layers[name] = as_values(result, values.shape, "What `update` returned")
            except Exception as error:
                error.add_note(
                    f"Raised by the update of layer {name!r}, at tick {self._time.started}."
                )
                on_error(error)

    def copy_from(self, origin: MapState, twins: Mapping[Any, Resident]) -> None:
        # None of these is changed in place.
        self.space, self.doors, self._capacity = origin.space, origin.doors, origin._capacity
        self.layers = {name: values.copy() for name, values in origin.layers.items()}
        self.cells = {twins[actor]: cell for actor, cell in origin.cells.items()}
        self.residents = {c: [twins[a] for a in some] for c, some in origin.residents.items()}
        self.moves = {twins[actor]: cell for actor, cell in origin.moves.items()}
        self.changes = {twins[actor]: some.copy() for actor, some in origin.changes.items()}
