"""Where the actors are at one tick, and the pictures made of that: a portrait, or an animation.

NumPy is imported late, because a world with no map and no picture runs without it.
"""

from __future__ import annotations

import heapq
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import attrs

from ..engine.census import short_name
from ..extras import import_extra
from ..kernel.links import outside_links
from ..values.files import FilePath
from ..world.ref import actor_of
from ..world.world import World, driver_of
from .plots import OTHERS, PALETTE, as_text, new_figure, write_picture

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    from ..chart.ids import ActorId
    from ..chart.plan import Node
    from ..engine.engine import Engine
    from ..kernel.actor import Actor
    from ..maps.layers import Values
    from ..maps.layout import LinkLayout
    from ..maps.sketch import Doors, Numbers, Sketch

MOST_LINES = 5000  # links that are drawn
MOST_LINKS = 50_000  # that a layout goes by
_MOST_BARS = 16
_BARS_WIDTH = 3.6
_MOST_FRAMES = 120
_FRAMES_PER_SECOND = 15


class Group(NamedTuple):
    """Actors that are drawn alike."""

    kind: str
    state: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.state}"


def group_of(actor: Actor) -> Group:
    kind = "/".join(map(short_name, actor.tags)) or actor.plan.name
    return Group(kind, short_name(actor.config.state))


class Ground(NamedTuple):
    """A map as it is at one tick."""

    sketch: Sketch
    doors: Doors
    layers: dict[str, NDArray[np.float32]]  # shrunk, since an animation keeps many scenes


@attrs.frozen(eq=False)
class Scene:
    """All that a picture needs. Each actor that has a place is known by its row in `located`."""

    tick: int
    ground: Ground | None  # None if the world has no map
    wrap: tuple[float, ...] | None
    located: Values  # what `Sketch.locate` gives, or with no map, x and y
    members: dict[Group, Numbers]  # the rows of each group
    columns: dict[Group, str]  # the column of the metrics that counts each group's state
    ranks: dict[Group, int]  # the position of each group's state in its chart
    links: NDArray[np.int32]  # pairs of rows, as `link_rows` gives them
    unplaced: list[ActorId]  # the id of each row, if the links are to decide the places


def link_rows(links: Iterable[tuple[ActorId, ActorId]], actors: Sequence[Actor]) -> list[int]:
    """The two ends of each link, as indexes into `actors`, for at most `MOST_LINKS`.

    They are in order of hash, so the first few are a fair sample, which changes little over time.
    """
    rows = {actor.id: row for row, actor in enumerate(actors)}
    between = [pair for pair in links if pair[0] in rows and pair[1] in rows]
    return [rows[end] for pair in heapq.nsmallest(MOST_LINKS, between, hash) for end in pair]


def has_links(engine: Engine) -> bool:
    """Whether the world has, has had, or is about to have any."""
    return bool(engine.links.used or engine.links.requests)


def needs_layout(engine: Engine, actors: Iterable[Actor]) -> bool:
    """Whether only their links can place the actors. Without SciPy, nothing can."""
    if engine.map is not None or not has_links(engine):
        return False
    return not any(actor.shows.has_position for actor in actors) and bool(find_spec("scipy"))


def take_scene(world: World) -> Scene | None:
    """The scene for a plot, or None if the world has neither a map nor links to draw."""
    engine = driver_of(world).engine
    if engine.map is None and not (has_links(engine) and find_spec("numpy")):
        return None
    scene = _scene_of(world)
    return scene if scene.ground or scene.members else None


def _scene_of(world: World) -> Scene:
    import numpy as np

    from ..maps.sketch import shrink, sketch_of

    engine, ground = driver_of(world).engine, None
    actors = [] if engine.closing else [actor_of(ref) for ref in world.actors()]
    if unplaced := [actor.id for actor in actors] if needs_layout(engine, actors) else []:
        located = np.empty((0, 2))
    elif (state := engine.map) is None:
        actors = [actor for actor in actors if actor.shows.has_position]
        located = np.array([a.shows.locate(a.data)[:2] for a in actors], float).reshape(-1, 2)
        if engine.options.wrap:
            located %= engine.options.wrap[:2]
    else:
        actors, sketch = list(filter(state.has_place, actors)), sketch_of(state.base)
        located = sketch.locate([state.place_of(actor.data) for actor in actors])
        layers = {name: shrink(values) for name, values in state.layers.items()}
        ground = Ground(sketch, sketch.doors(state.doors), layers)
    members = defaultdict(list)
    for row, actor in enumerate(actors):
        members[group_of(actor)].append(row)
    samples = {group: actors[rows[0]] for group, rows in members.items()}
    return Scene(
        engine.time.tick,
        ground,
        None if unplaced else engine.options.wrap,
        located,
        {group: np.array(rows) for group, rows in members.items()},
        {group: f"{actor.plan.name}.{group.state}" for group, actor in samples.items()},
        {group: actor.config.nodes[-1].index for group, actor in samples.items()},
        np.array(link_rows(outside_links(engine), actors), np.int32).reshape(-1, 2),
        unplaced,
    )


def _can_rest(node: Node) -> bool:
    return not (node.children or node.history or (node.final and len(node.ancestors) == 1))


class Portrait:
    """Draws a world beside its counts. Each group keeps its color from one picture to the next."""

    def __init__(self) -> None:
        self._colors: dict[Group, str] = {}
        self._layout: LinkLayout | None = None  # of the latest picture

    def count(self, world: World) -> dict[Group, int]:
        """The sizes of the groups that have a color, even if empty, and of the largest others."""
        samples, counts = {}, Counter[Group]()
        for actor in driver_of(world).engine.actors.values():
            counts[group := group_of(actor)] += 1
            samples[group.kind] = actor
        states = [
            [Group(kind, short_name(node.key)) for node in actor.plan.nodes[1:] if _can_rest(node)]
            for kind, actor in sorted(samples.items())
        ]
        # The first colors differ most, so they go to the first state of each kind.
        coming = {group: None for rank in itertools.zip_longest(*states) for group in rank if group}
        largest = sorted(counts, key=lambda group: (-counts[group], group))[:_MOST_BARS]
        fits = len(self._colors | coming) <= len(PALETTE)
        for group in [*coming, *largest] if fits else largest:
            if len(self._colors) < len(PALETTE):
                self._colors.setdefault(group, PALETTE[len(self._colors)])
        groups = sorted(dict.fromkeys([*self._colors, *largest]), key=lambda group: group.kind)
        shown = {group: counts[group] for group in groups}
        if rest := counts.total() - sum(shown.values()):
            shown[Group("others", "any")] = rest
        return shown

    def colors(self, world: World) -> dict[Group, str]:
        self.count(world)
        return self._colors

    def draw(self, world: World, title: str, size: tuple[float, float] | None = None) -> Figure:
        import_extra("matplotlib", "simulation", "A picture")
        from .picture import Picture

        counts, scene = self.count(world), _scene_of(world)
        bars_height = 0.9 + 0.3 * len(counts)
        if not (scene.ground or scene.members):
            figure = new_figure(f"{title}, tick {world.tick}", size or (6, bars_height))
            self._draw_bars(figure.add_subplot(), counts)
            return figure
        picture = Picture([scene], self._colors, names_actors=False, layout=self._layout)
        self._layout = picture.layout
        width, height = (0.8 * inches for inches in picture.size)
        figure = new_figure(title, size or (width + _BARS_WIDTH, max(height, bars_height)))
        columns = figure.add_gridspec(1, 2, width_ratios=(width, _BARS_WIDTH))
        picture.draw(figure.add_subfigure(columns[0]))
        panel = figure.add_subfigure(columns[1]).add_subplot()
        self._draw_bars(panel, counts)
        spare = max(0, figure.get_figheight() - bars_height) / 0.3 / 2
        panel.set_ylim(len(counts) - 0.5 + spare, -0.6 - spare)
        return figure

    def _draw_bars(self, panel: Axes, counts: dict[Group, int]) -> None:
        colors = [self._colors.get(group, OTHERS) for group in counts]
        bars = panel.barh(range(len(counts)), list(counts.values()), color=colors)
        panel.bar_label(bars, [f"{count:,}" for count in counts.values()], padding=3)
        panel.set_yticks(range(len(counts)), [as_text(group) for group in counts])
        for label, color in zip(panel.get_yticklabels(), colors, strict=True):
            label.set_color(color)  # A bar may be too short to show its color.
        panel.set(xticks=[], xlim=(0, 1.25 * max([1, *counts.values()])))
        panel.invert_yaxis()
        panel.tick_params(left=False)
        panel.spines[:].set_visible(False)


class Film:
    """Keeps frames spread evenly over a run of any length, by thinning them out as it goes."""

    def __init__(self, path: FilePath) -> None:
        import_extra("matplotlib", "simulation", "An animation")
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"{path} has no known ending. Use .gif.")
        self._path = path
        self.every = 1
        self._scenes: list[Scene] = []

    def shoot(self, world: World) -> None:
        self._scenes.append(_scene_of(world))
        if len(self._scenes) > _MOST_FRAMES:
            self._scenes = self._scenes[::2]
            self.every *= 2

    def write(self, title: str) -> None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image  # which Matplotlib requires

        from .picture import Picture

        if not any(scene.ground or scene.members for scene in self._scenes):
            raise ValueError(
                "No actor has a position to animate. Declare public=('x', 'y'), or link the actors "
                "and install the 'maps' extra."
            )
        picture = Picture(self._scenes)
        picture.draw(figure := new_figure(title, picture.size))
        figure.set_dpi(80)
        screen, pictures = FigureCanvasAgg(figure), []
        for scene in self._scenes:
            picture.show(scene)
            pixels, size_in_pixels = screen.print_to_buffer()  # type: ignore[no-untyped-call]
            pictures.append(Image.frombytes("RGBA", size_in_pixels, pixels).convert("RGB"))
            figure.set_layout_engine("none")  # or the frames would jitter
        first, *rest = pictures
        options = {"save_all": True, "duration": 1000 // _FRAMES_PER_SECOND, "loop": 0}
        first.save(content := io.BytesIO(), "GIF", append_images=rest, **options)
        write_picture(self._path, content.getvalue())
