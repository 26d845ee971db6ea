"""A picture of a world as it is now: its space, beside the count of its actors in each state."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..engine.transitions import short_name
from ..extras import import_extra
from ..world.world import World, driver_of
from .plane_picture import PlanePicture
from .plots import OTHERS, PALETTE, as_text, new_figure
from .scenes import Group, Scene, group_of, take_plane_scene, take_scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..chart.plan import Node

_MOST_BARS = 16
_BARS_WIDTH = 3.6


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
