"""Finds what has changed in an actor since it was last described, without describing it again.

A *shadow* keeps each mutable object of an actor with the values that it held, and compares those
by identity. Where a constant has replaced a constant, as when `x` gets a new number, that makes a
*patch*: a path into the actor's tree, and the new value. After any other change, such as a longer
list or a transition, the actor must be described anew.
"""

from __future__ import annotations

import functools
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias

from ..values.immutable import ATOMS, FrozenDict, find_mutable
from ..values.layout import NOT_STATE, is_frozen, layout_of
from ..values.plain import mark_of
from ..values.standard import form_of

if TYPE_CHECKING:
    from ..chart.names import Names
    from ..chart.plan import Node
    from .actor import Actor
    from .machine import Visit
    from .world import WorldState

Path: TypeAlias = tuple[str | int, ...]

LONGEST_PATH = 20
_SLOTS, _MAPPING, _ITEMS = 0, 1, 2
_MAPPINGS = frozenset({dict, defaultdict, OrderedDict, Counter})
_UNSET = object()
# The keys of a description for what waits for a commit.
_WAITING = frozenset({"cell", "move", "map_changes", "link_changes"})


class Patches:
    """The changes to all of a world's actors since the last commit to the store."""

    __slots__ = ("_time_paths", "columns", "encode", "generators")

    def __init__(self, encode: Callable[[object], object]) -> None:
        self.columns: dict[Path, list[Any]] = {}  # each with ids and trees, in turn
        self.generators: list[int] = []  # each id, and the high and low half of the new state
        self.encode = encode
        self._time_paths: dict[Node, list[Path]] = {}

    def add(self, actor: Actor, path: Path, tree: object) -> None:
        if (column := self.columns.get(path)) is None:
            self.columns[path] = column = []
        column.append(actor.id)
        column.append(tree)

    def time_paths(self, names: Any, node: Node) -> list[Path]:
        """The paths to a visit's deadlines, and then to the three parts of each of its clocks."""
        if (paths := self._time_paths.get(node)) is None:
            place = ("states", names.of[node]) if node.index else ()
            self._time_paths[node] = paths = [(*place, "timers", n) for n in names.timers[node]]
            for row in node.clocks:
                paths += [(*place, "clocks", names.rows[row.number], part) for part in range(3)]
        return paths

    def tree_of(self, value: object) -> object:
        return value if _is_scalar(value) else self.encode(value)


class Holder:
    """A mutable object, and what it held when last seen.

    It has no `path` if no patch can reach into it.
    """

    __slots__ = ("cls", "instance", "keys", "kind", "owner", "path", "values")

    def __init__(
        self, kind: int, owner: Any, keys: tuple[Any, ...], values: list[Any], path: Path | None
    ) -> None:
        self.kind, self.owner, self.keys, self.values, self.path = kind, owner, keys, values, path
        self.instance: Any = None  # whose slots or dict these are
        self.cls: type | None = None


class Shadow:
    __slots__ = (
        "_agenda", "_animation", "_children", "_cooldowns", "_has_references", "_holders",
        "_is_opaque", "_is_shown", "_lenders", "_links", "_names", "_random", "_seat", "_serial",
        "_tasks", "_visits", "is_settled",
    )  # fmt: skip

    def __init__(
        self,
        actor: Actor,
        fields: dict[str, Any],
        tree: dict[str, Any],
        names: Names | None,
        has_references: bool,
    ) -> None:
        """`fields` is the actor's description, and `tree` its encoding.

        There are no `names` for a chart whose states and rows cannot be the keys of a path.
        """
        self._names, self._has_references = names, has_references
        self._is_shown = fields["shown"] is True
        is_placed = _WAITING.isdisjoint(fields)
        self.is_settled = self._is_shown and is_placed
        self._is_opaque = (
            names is None or not is_placed or "postponed" in fields or "suspended" in fields
        )
        self._serial, self._random = actor.serial, actor.generator().state
        self._animation, self._children = actor.animation, actor.extras.spawn_count
        self._cooldowns = None if actor.cooldowns is None else actor.cooldowns.copy()
        self._tasks = tuple(actor.tasks) if actor.tasks else ()
        self._agenda = None if actor.scheduled is None else actor.scheduled.revision()
        self._seat, self._lenders = fields.get("seat"), len(actor.extras.lenders or ())
        self._links = 0 if actor.ties is None else actor.ties.revision
        self._holders: list[Holder] = []
        self._visits: list[tuple[Visit, tuple[float, ...], tuple[Any, ...], bool]] = []
        if names is None:
            return
        seen: set[int] = set()
        self._follow(actor.data, tree["data"], ("data",), seen)
        self._follow(self._seat, tree.get("seat"), ("seat",), seen)
        if "scheduled" in fields:
            self._follow(fields["scheduled"], None, None, seen)
        for node in actor.config.nodes:
            visit = actor.visits[node.index]
            self._visits.append((visit, visit.deadlines, visit.clocks, visit.finished))
            if visit.behavior is not None:
                path = ("states", names.of[node], "attributes")
                attributes = tree["states"][path[1]]["attributes"]
                self._follow_attributes(visit.behavior, attributes, path, seen)

    # Making a shadow.

    def _follow(self, value: Any, tree: Any, path: Path | None, seen: set[int]) -> None:
        cls: Any = type(value)
        if cls in ATOMS or id(value) in seen:
            return
        seen.add(id(value))
        if path is not None and (len(path) > LONGEST_PATH or mark_of(tree) is not None):
            path = None  # An object that is reached twice has its tree in two places.
        if cls is list or cls is set or cls is deque:
            is_reached = cls is list and type(tree) is list
            self._hold(_ITEMS, value, (), list(value), tree, path if is_reached else None, seen)
        elif cls in _MAPPINGS:
            path = path if cls is dict else None  # The others are written as lists of pairs.
            self._hold(_MAPPING, value, tuple(value), list(value.values()), tree, path, seen)
            if cls is not dict:
                self._follow_attributes(value, None, None, seen)
        elif _is_constant(value, None):
            return
        elif cls is tuple or cls is frozenset:
            for item in value:
                self._follow(item, None, None, seen)
        elif _has_only_attributes(cls):
            self._follow_attributes(value, tree, path, seen)
        else:
            self._is_opaque = True

    def _follow_attributes(self, owner: Any, tree: Any, path: Path | None, seen: set[int]) -> None:
        first = len(self._holders)
        if names := _slots_of(owner.__class__):
            values = [getattr(owner, name, _UNSET) for name in names]
            self._hold(_SLOTS, owner, names, values, tree, path, seen)
        if (own := getattr(owner, "__dict__", None)) is not None:
            first = len(self._holders)
            self._hold(_MAPPING, own, tuple(own), list(own.values()), tree, path, seen)
        if first < len(self._holders):
            holder = self._holders[first]
            holder.instance, holder.cls = owner, type(owner)

    def _hold(
        self,
        kind: int,
        owner: Any,
        keys: tuple[Any, ...],
        values: list[Any],
        tree: Any,
        path: Path | None,
        seen: set[int],
    ) -> None:
        for key in keys:
            if type(key) is not str:
                path = None
                self._follow(key, None, None, seen)
            elif path is not None and (key not in tree or key.startswith("$")):
                path = None
        self._holders.append(Holder(kind, owner, keys, values, path))
        for at in range(len(values)):
            value = values[at]
            if type(value) not in ATOMS and value is not _UNSET:
                if path is None:
                    self._follow(value, None, None, seen)
                else:
                    key = at if kind == _ITEMS else keys[at]
                    self._follow(value, tree[key], (*path, key), seen)

    # Comparing. Each method returns False if patches cannot say what has changed.

    def compare(self, actor: Actor, patches: Patches) -> bool:
        if self._is_opaque or (actor.touched and not self._compare_machine(actor, patches)):
            return False
        for holder in self._holders:
            if not self._compare_values(actor, holder, patches):
                return False
        stream = actor.stream
        if stream is not None and stream.state != self._random:
            self._random = stream.state
            high, low = self._random >> 64, self._random - (self._random >> 64 << 64)
            patches.generators += (actor.id, high, low)
        return True

    def _compare_values(self, actor: Actor, holder: Holder, patches: Patches) -> bool:
        owner, values, at = holder.owner, holder.values, 0
        if holder.cls is not None:
            if type(holder.instance) is not holder.cls:
                return False
            if holder.kind == _MAPPING and holder.instance.__dict__ is not owner:
                return False
        if holder.kind == _SLOTS:
            for key in holder.keys:
                new = getattr(owner, key, _UNSET)
                if new is not values[at] and not self._patch(actor, holder, at, new, patches):
                    return False
                at += 1
        elif len(owner) != len(values):
            return False
        elif holder.kind == _MAPPING:
            for key, new in owner.items():
                if key is not holder.keys[at]:
                    return False
                if new is not values[at] and not self._patch(actor, holder, at, new, patches):
                    return False
                at += 1
        else:
            for new in owner:
                if new is not values[at] and not self._patch(actor, holder, at, new, patches):
                    return False
                at += 1
        return True

    def _patch(self, actor: Actor, holder: Holder, at: int, new: object, patches: Patches) -> bool:
        old = holder.values[at]
        if holder.path is None or old is _UNSET or new is _UNSET:
            return False
        # A `$ref` elsewhere in the tree may stand for the old value, or for a part of it.
        if not _is_scalar(old) and (self._has_references or not _is_constant(old, None)):
            return False
        if not _is_scalar(tree := new):
            if not _is_constant(new, None):
                return False
            try:
                tree = patches.encode(new)
            except TypeError:  # The whole description will name the field.
                return False
        key = at if holder.kind == _ITEMS else holder.keys[at]
        patches.add(actor, holder.path + (key,), tree)  # noqa: RUF005 (unpacking is slower)
        holder.values[at] = new
        return True

    def _compare_machine(self, actor: Actor, patches: Patches) -> bool:
        """Compare the parts that only a whole turn can change, and a lane cannot."""
        if actor.serial != self._serial or not _is_settled(actor):
            return False
        if actor.world.seats.get(actor) is not self._seat:
            return False
        if len(actor.extras.lenders or ()) != self._lenders:
            return False
        if (0 if actor.ties is None else actor.ties.revision) != self._links:
            return False
        if (tuple(actor.tasks) if actor.tasks else ()) != self._tasks:
            return False
        if (None if actor.scheduled is None else actor.scheduled.revision()) != self._agenda:
            return False
        for at in range(len(self._visits)):
            visit, deadlines, clocks, finished = self._visits[at]
            if actor.visits[visit.node.index] is not visit or visit.finished != finished:
                return False
            if visit.deadlines is not deadlines or visit.clocks is not clocks:
                self._patch_times(actor, visit, deadlines, clocks, patches)
                self._visits[at] = visit, visit.deadlines, visit.clocks, finished
        if actor.cooldowns is not None and actor.cooldowns != self._cooldowns:
            names: Any = self._names
            for row, until in actor.cooldowns.items():
                if self._cooldowns is None or until != self._cooldowns.get(row):
                    patches.add(actor, ("cooldowns", names.rows[row]), patches.tree_of(until))
            self._cooldowns = actor.cooldowns.copy()
        if actor.animation is not self._animation:
            self._animation = actor.animation
            patches.add(actor, ("animation",), patches.tree_of(actor.animation))
        if actor.extras.spawn_count != self._children:
            self._children = actor.extras.spawn_count
            patches.add(actor, ("spawn_count",), self._children)
        if not self._is_shown:
            self._is_shown = self.is_settled = True
            patches.add(actor, ("shown",), True)
        return True

    def _patch_times(
        self,
        actor: Actor,
        visit: Visit,
        deadlines: tuple[float, ...],
        clocks: tuple[Any, ...],
        patches: Patches,
    ) -> None:
        paths = patches.time_paths(self._names, visit.node)
        for at in range(len(deadlines)):
            if visit.deadlines[at] != deadlines[at]:
                patches.add(actor, paths[at], patches.tree_of(visit.deadlines[at]))
        for at in range(len(clocks)):
            old, new = clocks[at], visit.clocks[at]
            for part in range(3):
                if new[part] != old[part]:
                    path = paths[len(deadlines) + 3 * at + part]
                    patches.add(actor, path, patches.tree_of(new[part]))


def find_changes(
    world: WorldState, shadows: dict[Actor, Shadow], has_ticked: bool, patches: Patches
) -> list[Actor]:
    """Patch the actors that have had a turn. Returns those that must be described anew."""
    touched = world.touched
    assert touched is not None
    lanes: Iterable[Actor] = world.scheduler.in_lanes() if has_ticked else ()
    rest = []
    for actor in touched + [each for each in lanes if not each.touched]:
        shadow = shadows.get(actor)
        if shadow is None or actor.stopped or not shadow.compare(actor, patches):
            rest.append(actor)
        actor.touched = False
    touched.clear()
    return rest


def _is_settled(actor: Actor) -> bool:
    """Whether the actor has no change to its view, its links or the map that waits for a commit."""
    if actor.slot >= 0 or actor.shown is None or actor.goal is not None:
        return False
    if actor in actor.world.links.requests:
        return False
    if (places := actor.world.map) is None:
        return True
    try:
        is_in_place = actor.cell is None or places.cell_of(actor) is actor.cell
    except (TypeError, ValueError):
        return False
    return is_in_place and actor not in places.changes


def _is_scalar(value: Any) -> bool:
    """Whether the value is encoded as itself, and is too short for a `$ref` to stand for it."""
    cls = type(value)
    if cls is float:
        number = value
        return number - number == 0  # type: ignore[no-any-return]
    if cls is int:
        return -9007199254740992 < value < 9007199254740992  # type: ignore[no-any-return]
    return value is None or cls is bool or (cls is str and len(value) < 99 and value.isascii())


def _is_constant(value: Any, seen: set[int] | None) -> bool:
    """Stricter than `find_mutable`, which trusts any class that has a hash of its own."""
    cls: Any = type(value)
    if cls in ATOMS:
        return True
    if cls is tuple or cls is frozenset:
        parts = value
    elif cls is FrozenDict:
        parts = [*value, *value.values()]
    elif _is_of_one_piece(cls):
        return isinstance(value, (Enum, type)) or find_mutable(value) is None
    elif isinstance(value, tuple) and not hasattr(value, "__dict__"):
        parts = value
    elif (fields := _frozen_fields(cls)) and is_frozen(value):
        parts = [getattr(value, name, None) for name in fields]
        parts += getattr(value, "__dict__", {}).values()
    else:
        return False
    for part in parts:
        if type(part) not in ATOMS and (seen is None or id(part) not in seen):
            seen = set() if seen is None else seen
            if not _is_constant(part, seen):
                return False
            seen.add(id(part))
    return True


@functools.lru_cache(maxsize=1024)
def _is_of_one_piece(cls: Any) -> bool:
    """Whether the class has no parts to look into, as for an enum, a date or an array."""
    return issubclass(cls, Enum) or form_of(cls) is not None or layout_of(cls) is None


@functools.lru_cache(maxsize=1024)
def _has_only_attributes(cls: Any) -> bool:
    layout = layout_of(cls)
    return layout is not None and layout.base is object and not layout.slots and not layout.computed


@functools.lru_cache(maxsize=1024)
def _frozen_fields(cls: Any) -> tuple[str, ...]:
    """The class's fields, if an instance can gain no others and a copy is as good as it."""
    members = [member for owner in cls.__mro__ for member in vars(owner).values()]
    has_caches = functools.cached_property in set(map(type, members))
    layout = layout_of(cls)
    is_value = cls.__eq__ is not object.__eq__ and not has_caches
    return layout.fields if layout and _has_only_attributes(cls) and is_value else ()


@functools.lru_cache(maxsize=1024)
def _slots_of(cls: Any) -> tuple[str, ...]:
    members = [item for owner in cls.__mro__ for item in vars(owner).items()]
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    return tuple([name for name in slots if name not in NOT_STATE])
