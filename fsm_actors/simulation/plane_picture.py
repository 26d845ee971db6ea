"""Draws the actors of a world that has no map: for one scene, or for each frame of an animation."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from .plots import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

    from .scenes import Group, PlaneScene


class PlanePicture:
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
