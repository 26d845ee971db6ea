"""All that a picture of a world's map needs, taken at one tick."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import attrs

from ..engine.transitions import short_name
from ..world.ref import actor_of
from ..world.world import World, driver_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..kernel.actor import Actor
    from ..maps.sketch import Doors, Numbers, Sketch
    from ..maps.space import Values


class Group(NamedTuple):
    """Actors that are drawn alike."""

    kind: str
    state: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.state}"


def group_of(actor: Actor) -> Group:
    kind = "/".join(map(short_name, actor.tags)) or actor.plan.name
    return Group(kind, short_name(actor.config.state))


@attrs.frozen(eq=False)
class Scene:
    tick: int
    sketch: Sketch
    doors: Doors
    layers: dict[str, NDArray[np.float32]]  # shrunk, since an animation keeps many scenes
    located: Values  # a row for each actor
    members: dict[Group, Numbers]  # which of those rows
    columns: dict[Group, str]  # of the metrics, that count a group's state
    ranks: dict[Group, int]  # of its state, in the order of its chart


class PlaneScene(NamedTuple):
    """Of a world with no map."""

    tick: int
    wrap: tuple[float, ...] | None
    places: dict[Group, list[tuple[float, float]]]


def take_plane_scene(world: World) -> PlaneScene:
    places = defaultdict(list)
    for actor in map(actor_of, world.actors()):
        if (point := actor.shows.point(actor.shows.read(actor.data))) is not None:
            places[group_of(actor)].append((point[0], point[1]))
    return PlaneScene(world.tick, driver_of(world).engine.options.wrap, dict(places))


def take_scene(world: World) -> Scene | None:
    """`None` if the world has no map."""
    engine = driver_of(world).engine
    if (state := engine.map) is None:
        return None
    import numpy as np  # which a world with no map does without

    from ..maps.sketch import shrink, sketch_of

    refs = () if engine.closing else world.actors()
    actors = [actor for actor in map(actor_of, refs) if state.has_place(actor)]
    members = defaultdict(list)
    for row, actor in enumerate(actors):
        members[group_of(actor)].append(row)
    samples = {group: actors[rows[0]] for group, rows in members.items()}
    sketch = sketch_of(state.base)
    return Scene(
        engine.time.tick,
        sketch,
        sketch.doors(state.doors),
        {name: shrink(values) for name, values in state.layers.items()},
        sketch.locate([state.place_of(actor.data) for actor in actors]),
        {group: np.array(rows) for group, rows in members.items()},
        {group: f"{actor.plan.name}.{group.state}" for group, actor in samples.items()},
        {group: actor.config.nodes[-1].index for group, actor in samples.items()},
    )
