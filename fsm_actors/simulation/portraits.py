"""Pictures of the actors in space: now, beside their counts, or over a run as an animation."""

from __future__ import annotations

import io
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine.transitions import short_name
from ..extras import import_extra
from ..values.files import FilePath
from ..world.world import World, driver_of
from .plots import OTHERS, PALETTE, as_text, new_figure, write_picture
from .scenes import Group, PlaneScene, Scene, group_of, take_plane_scene, take_scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

    from ..chart.plan import Node

_MOST_BARS = 16
_BARS_WIDTH = 3.6
_MOST_FRAMES = 120
_FRAMES_PER_SECOND = 15


def picture_of(scenes: Sequence[Any], **options: Any) -> Any:
    if not (scenes and isinstance(scenes[0], Scene)):
        return PlanePicture(scenes, **options)
    from .map_picture import MapPicture

    return MapPicture(scenes, **options)


def _can_rest(node: Node) -> bool:
    return not (node.children or node.history or (node.final and len(node.ancestors) == 1))


class Portrait:
    """Each group keeps its color from one picture to the next."""

    def __init__(self) -> None:
        self._colors: dict[Group, str] = {}

    def count(self, world: World) -> dict[Group, int]:
        """The groups that have a color, even if empty, and then the largest of the others."""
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
        counts, scene = self.count(world), take_scene(world) or take_plane_scene(world)
        bars_height = 0.9 + 0.3 * len(counts)
        if not (isinstance(scene, Scene) or scene.places):
            figure = new_figure(f"{title}, tick {world.tick}", size or (6, bars_height))
            self._draw_bars(figure.add_subplot(), counts)
            return figure
        colors = dict.fromkeys(scene.members if isinstance(scene, Scene) else scene.places, OTHERS)
        picture = picture_of([scene], colors=colors | self._colors, names_actors=False)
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
            label.set_color(color)  # A bar may be too short to show it.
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
        self._scenes: list[Any] = []  # each a `Scene` if the world has a map, else a `PlaneScene`

    def shoot(self, world: World) -> None:
        self._scenes.append(take_scene(world) or take_plane_scene(world))
        if len(self._scenes) > _MOST_FRAMES:
            self._scenes = self._scenes[::2]
            self.every *= 2

    def write(self, title: str) -> None:
        picture = picture_of(self._scenes)
        picture.draw(figure := new_figure(title, picture.size))
        canvas = import_extra("matplotlib.backends.backend_agg", "simulation", "An animation")
        pillow = import_extra("PIL.Image", "simulation", "An animation")
        figure.set_dpi(80)
        screen, pictures = canvas.FigureCanvasAgg(figure), []
        for scene in self._scenes:
            picture.show(scene)
            pixels, size_in_pixels = screen.print_to_buffer()
            pictures.append(pillow.frombytes("RGBA", size_in_pixels, pixels).convert("RGB"))
            figure.set_layout_engine("none")  # or the frames would jitter
        first, *rest = pictures
        options = {"save_all": True, "duration": 1000 // _FRAMES_PER_SECOND, "loop": 0}
        first.save(content := io.BytesIO(), "GIF", append_images=rest, **options)
        write_picture(self._path, content.getvalue())


class PlanePicture:
    """The actors of a world that has no map."""

    size = (7.0, 5.2)

    def __init__(
        self,
        scenes: Sequence[PlaneScene],
        colors: Mapping[Group, str] | None = None,
        names_actors: bool = True,
    ) -> None:
        self._scenes, self._colors, self._names_actors = scenes, colors, names_actors
        self._crowds: Counter[Group] = Counter()
        for scene in scenes:
            self._crowds |= Counter({group: len(points) for group, points in scene.places.items()})
        if not self._crowds:
            raise ValueError("No actor has a position to animate. Declare public=('x', 'y').")

    def draw(self, figure: Figure | SubFigure) -> None:
        self._panel = panel = figure.add_subplot(aspect="equal")
        panel.set(xlim=self._extent(0), ylim=self._extent(1))
        size = min(40, max(2, 900 / math.sqrt(self._crowds.total())))
        # The largest crowds are drawn first, so that they hide nobody.
        groups = sorted(self._crowds, key=lambda group: (-self._crowds[group], group))
        colors = self._colors or {}
        self._dots = {
            g: panel.scatter([], [], size, color=colors.get(g), lw=0, label=as_text(g))
            for g in groups
        }
        if self._names_actors:
            figure.legend(loc="outside right center", fontsize="small", frameon=False)
        self.show(self._scenes[-1])

    def show(self, scene: PlaneScene) -> None:
        wrap = scene.wrap
        for group, dot in self._dots.items():
            points = scene.places.get(group) or [(math.nan, math.nan)]
            dot.set_offsets([(x % wrap[0], y % wrap[1]) for x, y in points] if wrap else points)
        self._panel.set_title(f"tick {scene.tick}", fontsize="medium")

    def _extent(self, axis: int) -> tuple[float, float]:
        values = [p[axis] for scene in self._scenes for ps in scene.places.values() for p in ps]
        wrap = self._scenes[0].wrap
        low, high = (0, wrap[axis]) if wrap else (min(values), max(values))
        margin = (high - low) / 50 or 1
        return low - margin, high + margin
