"""A world's map as it now is: who is in which cell, its doors, and its layers.

Hooks see the map as it was at the last commit, and only ask for changes. `settle` makes them, just
before views are published: first to doors and layers, and then to places. Where actors compete, an
order drawn from the seed and the tick decides. An actor that has assigned its own position has
asked for a move too, so that nobody ever gets into a wall or a full cell.
"""

from __future__ import annotations

import logging
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ..chart.events import Blocked, Taken
from ..chart.ids import ActorId
from ..chart.keys import has_key
from ..errors import no_layer
from . import counts, mistakes, readers, scheduler, views
from .options import check_tag
from .randomness import Shuffle

if TYPE_CHECKING:
    from typing import TypeAlias

    from ..chart.events import Key
    from ..chart.view import View
    from ..maps.layers import Updater, Values
    from ..maps.space import Space
    from .actor import Actor
    from .mail import Mail
    from .time import GameTime
    from .views import Views

    # A change's kind, cell and layer, and then the amount (None for all) or whether to block.
    Change: TypeAlias = tuple[Literal["add", "take", "block"], "Cell", str | None, Any]

logger = logging.getLogger("fsm_actors")

# Cells are made on demand. When their size reaches `_room`, those with no resident are dropped.
# The unit is one entry in a table of neighbours.
_CELL_SIZE = 8
_LEAST_ROOM = 2**19
_ROOM_PER_OCCUPIED = 64

_MOST_DIFFUSION = 500  # `diffuse * dt`, at which a tick takes 1,000 steps


class Cell:
    __slots__ = ("adjacent", "blocked", "exits", "index", "key", "residents", "rings", "views")

    def __init__(self, key: Any, blocked: bool) -> None:
        self.key = key  # what users know it by: an (x, y), which may be off the grid, or a node
        self.blocked = blocked
        self.index: int | None = None  # in a flattened layer
        self.residents: list[Actor] = []  # in order of id
        # These are worked out when they are first needed.
        self.views: tuple[View, ...] | None = None  # of the residents
        self.adjacent: tuple[Cell, ...] | None = None  # its neighbours one step away
        self.exits: list[Any] | None = None  # the keys of those that are not blocked
        self.rings: dict[int, tuple[Cell, ...]] | None = None  # its neighbours, by other radii

    def position_of(self, actor: Actor) -> int:
        """The index of the first resident with the actor's id, or at which the actor would go."""
        low, high = 0, len(self.residents)
        while low < high:
            middle = (low + high) >> 1
            other = self.residents[middle]
            if other.number < actor.number:
                low = middle + 1
            else:
                high = middle
        return low


class MapState:
    __slots__ = (
        "_assignable",
        "_booked",
        "_capacity",
        "_cells",
        "_flat",
        "_is_grid",
        "_mail",
        "_on_change",
        "_room",
        "_seed",
        "_size",
        "_time",
        "_updater",
        "_views",
        "_ways_out",
        "_with_exits",
        "base",
        "changes",
        "doors",
        "layers",
        "movers",
        "place_of",
        "revision",
        "space",
        "updates",
    )  # fmt: skip

    def __init__(self, base: Space, seed: int, time: GameTime, shown: Views, mail: Mail) -> None:
        self.base = self.space = base  # the map as it was given, and with the doors applied
        self.doors: dict[Any, bool] = {}  # the cells where `space` differs from `base`
        self.layers: dict[str, Values] = {}
        self._flat: dict[str, Any] = {}  # flat views of the layers, which are quicker to index
        self.updates = {}
        self._updater: Updater | None = None
        self._seed, self._time, self._views, self._mail = seed, time, shown, mail
        self.revision = 0  # grows whenever a layer may have changed
        for name, layer in base.layers.items():
            if (share := layer.diffuse / time.rate) > _MOST_DIFFUSION:
                raise ValueError(
                    f"Layer {name!r}: diffuse is {share:g} a tick, and may be {_MOST_DIFFUSION}. "
                    "Tick faster."
                )
            self._set_layer(name, layer.values.copy())  # type: ignore[union-attr]
            if layer.update is not None:
                self.updates[name] = layer.update
        self.movers: list[Actor] = []  # the actors that have a `goal`
        self.changes: dict[Actor, list[Change]] = {}
        self.place_of: Callable[[object], Any] = operator.attrgetter(*base.fields)
        self._is_grid = base.fields == ("x", "y")
        self._cells: dict[Any, Cell] = {}
        self._with_exits: list[Cell] = []
        self._size, self._room = 0, _LEAST_ROOM
        self._assignable: type | None = None  # the latest class of data found to be assignable
        self._on_change: Callable[[Actor], None] | None = None
        self._booked: dict[Any, list[Actor]] = {}
        self._ways_out: dict[Any, Space] = {}
        self._capacity = base.capacity

    # Cells.

    def find(self, place: Any) -> Cell:
        """The cell that a position lies in, or that a view stands in."""
        # A named tuple may equal a cell, and yet have its fields in another order.
        if type(place) is tuple or not isinstance(place, tuple):
            try:
                cell = self._cells.get(place)
            except TypeError:
                cell = None
            if cell is not None:
                return cell
        return self._cell(self.space.cell_at(place))

    def _cell(self, key: Any) -> Cell:
        if (cell := self._cells.get(key)) is None:
            self._cells[key] = cell = Cell(key, self.space.is_blocked(key))
            self._size += _CELL_SIZE
        return cell

    def occupied(self) -> list[Cell]:
        return [cell for cell in self._cells.values() if cell.residents]

    def has_place(self, actor: Actor) -> bool:
        return actor.shows.has_position if self._is_grid else actor.shows.has_node

    def cell_of(self, actor: Actor) -> Cell:
        """The cell that the actor's data names. A hook may have changed it from `actor.cell`."""
        held, data = actor.cell, actor.data
        if held is None and not self.has_place(actor):
            raise mistakes.no_place(actor, self.base.fields)
        if not self._is_grid:
            node = data.node
            return held if held is not None and node is held.key else self.find(node)
        x, y = data.x, data.y
        if held is not None and x is held.key[0] and y is held.key[1]:
            return held
        return self.find((x, y))

    def _around(self, centre: Cell, radius: int) -> tuple[Cell, ...]:
        if type(radius) is int:
            if radius == 1:
                if centre.adjacent is not None:
                    return centre.adjacent
            elif centre.rings is not None and radius in centre.rings:
                return centre.rings[radius]
        ring = tuple([self._cell(key) for key in self.space.around(centre.key, radius)])
        if self._size < self._room:
            self._size += len(ring)
            if radius == 1:
                centre.adjacent = ring
            else:
                centre.rings = centre.rings or {}
                centre.rings[radius] = ring
        return ring

    def drop_unused_cells(self) -> None:
        """Free memory, if the cells have filled their room.

        Do not call this during a turn, which may hold a cell.
        """
        if self._size < self._room:
            return
        wanted = [actor.goal for actor in self.movers if actor.goal is not None]
        wanted += [change[1] for changes in self.changes.values() for change in changes]
        self._cells = {cell.key: cell for cell in self.occupied() + wanted}
        for cell in self._cells.values():
            cell.adjacent = cell.exits = cell.rings = None
        self._size, self._with_exits = _CELL_SIZE * len(self._cells), []
        self._room = _LEAST_ROOM + _ROOM_PER_OCCUPIED * len(self._cells)

    # What hooks see.

    def open_around(self, caller: Actor, radius: int) -> list[Any]:
        centre = self.cell_of(caller)
        ring = self._around(centre, radius)
        if ring is centre.adjacent and centre.exits is not None:
            return centre.exits.copy()
        keys = [cell.key for cell in ring if not cell.blocked]
        if ring is centre.adjacent:
            centre.exits = keys.copy()
            self._with_exits.append(centre)
        return keys

    def neighbors(self, caller: Actor, radius: int, tag: Key | None) -> list[View]:
        return _views_in(self._look_around(caller, radius), caller, tag)

    def count_neighbors(
        self, caller: Actor, radius: int, state: Key | None, tag: Key | None
    ) -> int:
        count = 0
        for cell in self._look_around(caller, radius):
            for actor in cell.residents:
                if actor is caller or actor.shown is None:
                    continue
                if tag is None or counts.is_among(tag, actor.tags):
                    count += state is None or views.is_in(actor, actor.shown, state)
        return count

    def _look_around(self, caller: Actor, radius: int) -> tuple[Cell, ...]:
        centre = self.cell_of(caller)
        cells = self._around(centre, radius)
        if self._views.is_partial:
            self._cover(centre, radius)
        if caller.reads is not None:
            caller.reads += [cell.key for cell in cells]
        return cells

    def occupants(self, caller: Actor, place: Any, tag: Key | None) -> list[View]:
        cell = self.find(place)
        if self._views.is_partial:
            self._cover(cell, 0)
        if caller.reads is not None:
            caller.reads.append(cell.key)
        return _views_in((cell,), caller, tag)

    def _cover(self, centre: Cell, radius: int) -> None:
        point = (float(centre.key[0]), float(centre.key[1]), 0.0) if self._is_grid else None
        self._views.cover(point, 1.5 * (radius + 1))

    def locate(self, target: Any) -> Any:
        """The key of the cell of a place, a view or an actor.

        None for an actor that is not running.
        """
        space = self.space
        may_be_node = type(target) is str and not self._is_grid
        if isinstance(target, (ActorId, str)) and not (may_be_node and target in space):
            view = self._views.view_of(target)
            if view is None and may_be_node:
                # Raise for an unknown string, which is more likely a misspelt node than a name.
                space.index_of(target)
            target = view
        return None if target is None else space.cell_at(target)

    def head_for(self, caller: Actor, target: Any) -> Any:
        if (goal := self.locate(target)) is None:
            caller.world.note_missing_name(target, "a hook")
        if caller.witness is not None:
            caller.witness.head_for(goal)
        return goal

    def space_leaving(self, key: Any) -> Space:
        """The map for paths that start in that cell.

        An actor that a door has closed on can still walk out.
        """
        if not self.doors.get(key):
            return self.space
        if key not in self._ways_out:
            self._ways_out[key] = self.space.with_blocked({key: False})
        return self._ways_out[key]

    # Who may stand where.

    def _obstacle(self, actor: Actor, cell: Cell, others: list[Actor]) -> str | None:
        """Why the actor cannot enter a cell that holds `others`, or None if it can."""
        if cell.blocked:
            return mistakes.blockage(self.space, cell.key, cell.key in self.doors)
        return self.crowding(actor, others) if others else None

    def crowding(self, actor: Actor, others: list[Actor]) -> str | None:
        if (capacity := self._capacity) is None:
            return None
        if isinstance(capacity, int):
            return mistakes.fullness(others[0], None) if len(others) >= capacity else None
        for tag, most in capacity.items():
            if has_key(actor.tags, tag):
                rivals = [other for other in others if has_key(other.tags, tag)]
                if len(rivals) >= most:
                    return mistakes.fullness(rivals[0], tag)
        return None

    def check_spawn(
        self, actor: Actor, parent: Actor | None = None, booked: bool = False
    ) -> Cell | None:
        """The cell of an actor that has yet to start, if it has one.

        A hook must not learn the order of turns, so a child is checked by what is on view. Its
        `parent` does not count, as that may be about to leave.
        """
        if not self.has_place(actor):
            return None
        cell, others = self.cell_of(actor), []
        if self._capacity is not None:
            for other in cell.residents:
                if not other.stopped if parent is None else other.shown and other is not parent:
                    others.append(other)
            if booked:
                others += self._booked.get(cell.key, ())
        if (obstacle := self._obstacle(actor, cell, others)) is not None:
            raise mistakes.bad_spawn(actor, cell.key, obstacle)
        return cell

    def check_assigned(self, actor: Actor) -> None:
        """For `ref.set`. Whether the cell is full is settled later, as for any move."""
        if actor.cell is None or (cell := self.cell_of(actor)) is actor.cell:
            return
        if (obstacle := self._obstacle(actor, cell, [])) is not None:
            raise ValueError(f"The {actor} cannot be put at {cell.key!r}, which {obstacle}.")

    def book(self, actor: Actor) -> None:
        """Check a spawn from outside, and reserve its place against later spawns.

        The actor holds no cell until it starts.
        """
        cell = self.check_spawn(actor, None, True)
        if self._capacity is not None and cell is not None:
            self._booked.setdefault(cell.key, []).append(actor)

    def admit(self, starting: list[tuple[int, Actor]]) -> set[Actor]:
        """Give cells to actors that are about to start, in order of input.

        Stops and returns the actors that get none.
        """
        if self._capacity is not None and len(starting) > 1:
            inputs = {actor: number for number, actor in starting}
            ranked = scheduler.in_order(list(inputs), self._shuffle())
            starting = sorted([(inputs[each], each) for each in ranked], key=operator.itemgetter(0))
        refused = set()
        for _, actor in starting:
            if not self.has_place(actor):
                continue
            if self._booked and actor.parent is None:
                self._booked.clear()
            try:
                self.place(actor, self.check_spawn(actor))
            except (TypeError, ValueError) as error:
                refused.add(actor)
                actor.stop("stopped", self._time.now)
                if actor.parent is None:
                    logger.warning("The %s did not start. %s", actor, error)
                else:
                    self._mail.post(
                        [(actor.parent, actor.parent, Blocked(self.cell_of(actor).key))]
                    )
        return refused

    def renew_tags(self, renew: Callable[[Key], Iterable[Key]]) -> None:
        """After a reload, a tag's capacity holds for its new versions too."""
        if isinstance(given := self.base.capacity, Mapping):
            self._capacity = {new: most for tag, most in given.items() for new in renew(tag)}

    # Moves.

    def ask_to_move(self, caller: Actor, place: Any) -> None:
        if caller.cell is None:
            self.cell_of(caller)
        if type(data := caller.data) is not self._assignable:
            # Data that cannot be assigned should fail here, in the hook.
            setattr(data, field := self.base.fields[0], getattr(data, field))
            self._assignable = type(data)
        self.set_goal(caller, self.find(place))

    def set_goal(self, actor: Actor, goal: Cell) -> None:
        if actor.goal is None:
            self.movers.append(actor)
        actor.goal = goal

    def place(self, actor: Actor, cell: Cell | None) -> None:
        """Put the actor in the cell or, with None, take it off the map."""
        if (old := actor.cell) is not None:
            at = old.position_of(actor)
            while old.residents[at] is not actor:  # On a shard, a ghost may have the same id.
                at += 1
            del old.residents[at]
            old.views = None
            self._views.readers.touch(old.key)
        actor.cell = cell
        if cell is not None:
            cell.residents.insert(cell.position_of(actor), actor)
            cell.views = None

    def take_off(self, actor: Actor) -> None:
        self.place(actor, None)
        actor.goal = None

    def forget(self, actor: Actor) -> None:
        """Take off the map an actor that stopped before anyone saw it, with no commit to come."""
        if actor.goal is not None:
            self.movers.remove(actor)
        self.take_off(actor)

    def needs_tick(self) -> bool:
        return bool(self.movers or self.changes or self.updates or self.base.spreads)

    def settle(self) -> None:
        if self.changes:
            self._change_cells()
        # The new cells of actors that assigned their own position.
        strolls: dict[Actor, Cell | None] | None = None
        for actor in self._views.pending:
            if actor.latest is None:
                self.take_off(actor)
            elif actor.cell is not None and actor.goal is None and not self._stays(actor):
                try:
                    cell: Cell | None = self.cell_of(actor)
                except (TypeError, ValueError) as error:
                    actor.blame(error)
                    cell = None
                if cell is not actor.cell:
                    strolls = strolls or {}
                    strolls[actor] = cell
                    self.movers.append(actor)
        if self.movers:
            self._move(strolls)
        self.drop_unused_cells()

    def _stays(self, actor: Actor) -> bool:
        """Whether the actor's next coordinates are the very objects that it already shows."""
        if not self._is_grid or actor.shown is None or actor.latest is None:
            return False
        old, new, shows = actor.shown[2], actor.latest[2], actor.shows
        return old[shows.x_at] is new[shows.x_at] and old[shows.y_at] is new[shows.y_at]

    def _move(self, strolls: dict[Actor, Cell | None] | None) -> None:
        # An actor that finds a cell full waits, in case a resident leaves. So a queue moves up as
        # one.
        waiting: dict[Cell | None, list[Actor]] | None = None
        line = self.movers  # with the next one last
        if self._capacity is not None and len(line) > 1:
            line[:] = scheduler.in_order(line, self._shuffle())[::-1]
        while line:
            actor = line.pop()
            cell, held = actor.goal, actor.cell
            if strolls is not None and actor in strolls:
                cell = strolls[actor]
            elif cell is None:
                continue  # The actor has stopped.
            if cell is not held:
                if cell is None or cell.blocked or self.crowding(actor, cell.residents):
                    waiting = waiting or {}
                    waiting.setdefault(cell, []).append(actor)
                    continue
                self.place(actor, cell)
                if waiting is not None and held in waiting:
                    line += reversed(waiting.pop(held))
            if (goal := actor.goal) is not None:
                actor.goal = None
                self._put(actor, goal.key)
        if waiting is not None:
            for cell, actors in waiting.items():
                for actor in actors:
                    actor.goal = None
                    self._put_back(actor)
                    if cell is not None:
                        self._mail.tell(actor, Blocked(cell.key))

    def _put_back(self, actor: Actor) -> None:
        """Undo a hook's assignment that took the actor out of its cell."""
        try:
            if self.cell_of(actor) is actor.cell:
                return
        except (TypeError, ValueError):
            pass  # The data names no cell at all.
        assert actor.cell is not None
        self._put(actor, actor.cell.key if actor.shown is None else self.place_of(actor.view()))

    def _put(self, actor: Actor, place: Any) -> None:
        """Assign the fields that hold the actor's place, between its turns."""
        try:
            if self._is_grid:
                actor.data.x, actor.data.y = place
            else:
                actor.data.node = place
            actor.update_view()
        except Exception as error:
            actor.blame(error)
        if actor.config.eager:
            self._mail.tell(actor, None)

    def _shuffle(self) -> Shuffle:
        return Shuffle(b"map", self._seed, self._time.beat())

    # Doors and layers.

    def layer(self, name: str) -> Values:
        self._flat_layer(name)
        return self.layers[name]

    def _flat_layer(self, name: str) -> Any:
        if not isinstance(name, str) or (flat := self._flat.get(name)) is None:
            raise no_layer(name, self.layers)
        return flat

    def _set_layer(self, name: str, values: Values) -> None:
        self.layers[name], self._flat[name] = values, values.reshape(-1).data
        self._views.readers.touch(readers.MAP)
        self.revision += 1

    def _on_map(self, caller: Actor, at: Any) -> Cell:
        cell = self.cell_of(caller) if at is None else self.find(at)
        if cell.index is None:
            cell.index = self.space.flat_index(cell.key)
        return cell

    def read_layer(self, caller: Actor, name: str, at: Any) -> float:
        values, cell = self._flat_layer(name), self._on_map(caller, at)
        if caller.reads is not None:
            caller.reads += (readers.MAP, cell.key)
        return values[cell.index]  # type: ignore[no-any-return]

    def ask_to_change(self, caller: Actor, kind: Any, at: Any, name: Any, value: Any) -> None:
        if kind != "block":
            self._flat_layer(name)
        self.changes.setdefault(caller, []).append((kind, self._on_map(caller, at), name, value))

    def fix(self, on_change: Callable[[Actor], None]) -> None:
        """Make the map read-only. An actor that asks to change it is reported instead."""
        self._on_change = on_change

    def _change_cells(self) -> None:
        changes, self.changes = self.changes, {}
        if self._on_change is not None:
            return self._on_change(min(changes, key=operator.attrgetter("id")))
        doors = None
        self.revision += 1
        line = changes if len(changes) == 1 else scheduler.in_order(list(changes), self._shuffle())
        for actor in line:
            for kind, cell, name, value in changes[actor]:
                if name is None:
                    doors = doors or {}
                    doors[cell.key] = value
                    continue
                self._views.readers.touch(cell.key)
                values = self._flat[name]
                there = values[cell.index]
                if kind == "add":
                    values[cell.index] = there + value
                else:
                    granted = max(0.0, there if value is None else min(there, value))
                    values[cell.index] = there - granted if granted < there or there < 0 else 0.0
                    self._mail.tell(actor, Taken(name, granted))
        if doors:
            self.set_doors(doors)

    def set_doors(self, changed: dict[Any, bool]) -> None:
        is_blocked = self.base.is_blocked
        doors = {c: shut for c, shut in (self.doors | changed).items() if shut != is_blocked(c)}
        if doors != self.doors:
            self.doors, self._ways_out = doors, {}
            self._views.readers.touch(readers.MAP)
            self.space = self.base.with_blocked(doors) if doors else self.base
            for key in changed:
                self._cell(key).blocked = self.space.is_blocked(key)
            for cell in self._with_exits:
                cell.exits = None
            self._with_exits = []

    def update_layers(
        self, params: Mapping[str, Any], on_error: Callable[[Exception], None]
    ) -> None:
        if self.updates or self.base.spreads:
            dt = 1 / self._time.rate
            self._updater = self._updater or self.base.updater()
            for name, step in self._updater.steps(
                self.space, self.layers, self.updates, params, dt
            ):
                try:
                    self._set_layer(name, step())
                except Exception as error:
                    tick = self._time.started
                    error.add_note(f"Raised by the update of layer {name!r}, at tick {tick}.")
                    on_error(error)

    def copy_from(self, origin: MapState, twins: Mapping[Actor, Actor]) -> None:
        # These are never changed in place, so the copy can share them.
        self.space, self.doors, self._capacity = origin.space, origin.doors, origin._capacity
        for name, values in origin.layers.items():
            self._set_layer(name, values.copy())
        for actor, twin in twins.items():
            if actor.cell is not None:
                self.place(twin, self._cell(actor.cell.key))
            if actor.goal is not None:
                self.set_goal(twin, self._cell(actor.goal.key))
        for actor, changes in origin.changes.items():
            for kind, cell, layer, value in changes:
                self.ask_to_change(twins[actor], kind, cell.key, layer, value)


def _views_in(cells: tuple[Cell, ...], caller: Actor, tag: Key | None) -> list[View]:
    is_plain = tag is None or type(tag) is str
    if not is_plain:
        check_tag(tag)
    is_shared = tag is None and len(cells) > 1  # Neighbours ask for the same cells again.
    found: list[View] = []
    for cell in cells:
        if is_shared and cell is not caller.cell:
            if cell.views is None:
                cell.views = tuple([each.view() for each in cell.residents if each.shown])
            for view in cell.views:
                found.append(view)
            continue
        for actor in cell.residents:
            has_tag = tag is None or (tag in actor.tags and (is_plain or has_key(actor.tags, tag)))
            if has_tag and actor is not caller and actor.shown is not None:
                found.append(actor.view())
    if not found and tag is not None:
        caller.world.note_missing_tag(tag, "a hook")
    return found
