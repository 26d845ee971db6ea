"""Describes a world's doors, layers and residents as plain values, and restores them.

The map itself is described only by its fingerprint: like a chart, it is passed to a restore.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from ..values.errors import SaveError
from ..values.files import Document

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..kernel.cells import MapState
    from ..maps.space import Space

STORED_AS = "<f8"


def describe_doors(state: MapState) -> list[list[Any]]:
    return [[cell, state.doors[cell]] for cell in sorted(state.doors, key=state.base.index_of)]


def describe_map(state: MapState) -> Document:
    return {
        "kind": repr(state.base),
        "fingerprint": state.base.fingerprint,
        "doors": describe_doors(state),
        "layers": {
            name: state.layers[name].astype(STORED_AS, order="C") for name in sorted(state.layers)
        },
    }


def check_same_map(saved: Document | None, space: Space | None) -> None:
    """Raise unless `space` is the saved map. A fingerprint of None accepts any map."""
    if saved is None:
        if space is not None:
            raise SaveError("it is of a world with no map. Leave space out.")
    elif space is None:
        raise SaveError(f"it is of a world with a map, {saved['kind']}. Pass that as space=.")
    elif saved["fingerprint"] not in (None, space.fingerprint):
        differs = (
            f"{space} is not {saved['kind']}"
            if repr(space) != saved["kind"]
            else "its walls, edges, costs or capacity differ"
        )
        raise SaveError(
            f"it was made on another map: {differs}. Pass the map that it had, or to accept this "
            'one, have a migration set document["world"]["map"]["fingerprint"] to None.'
        )


def restore_map(state: MapState, saved: Document) -> None:
    """Restore doors and layers. A layer that is new since the save keeps its first values."""
    import numpy as np

    state.set_doors({state.base.cell_at(cell): bool(shut) for cell, shut in saved.get("doors", ())})
    for name, stored in saved.get("layers", {}).items():
        if name not in state.layers:
            raise SaveError(f"it has the layer {name!r}, which this map has not.")
        values = np.ravel(stored)
        if values.size != state.layers[name].size:
            raise SaveError(f"its layer {name!r} is of another size than this map.")
        state.layers[name].flat[:] = values


def describe_resident(state: MapState, actor: Actor) -> Document:
    """An actor's cell and pending requests. Usually empty, since its data gives its cell."""
    cell = actor.cell
    if cell is not None and not actor.stopped:
        with contextlib.suppress(TypeError, ValueError):
            cell = None if cell is state.cell_of(actor) else cell
    goal, changes = actor.goal, state.changes.get(actor, ())
    parts = {
        "cell": cell and cell.key,
        "move": goal and goal.key,
        "map_changes": [[kind, at.key, layer, value] for kind, at, layer, value in changes] or None,
    }
    return {name: part for name, part in parts.items() if part is not None}


def restore_resident(state: MapState, actor: Actor, saved: Document) -> None:
    if state.has_place(actor) and ("cell" in saved or not actor.stopped):
        cell = state.find(saved["cell"]) if "cell" in saved else state.cell_of(actor)
        state.base.index_of(cell.key)
        state.place(actor, cell)
        if "move" in saved:
            state.set_goal(actor, state.find(saved["move"]))
    for kind, at, layer, value in saved.get("map_changes", ()):
        state.ask_to_change(actor, kind, at, layer, value)


def check_residents(state: MapState) -> None:
    """Raise if a changed map puts an actor in a wall or a full cell. A closed door is fine."""
    for cell in state.occupied():
        running = [actor for actor in cell.residents if not actor.stopped]
        for number, actor in enumerate(running):
            obstacle = state.crowding(actor, running[:number]) if state.base.capacity else None
            if state.base.is_blocked(cell.key) and cell.key not in state.doors:
                obstacle = "is a wall"
            if obstacle is not None:
                raise SaveError(f"the {actor} is at {cell.key!r}, which on this map {obstacle}.")
