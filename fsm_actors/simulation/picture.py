"""Draws the actors, on their map if they have one: one scene, or each frame of an animation.

Import this module only once Matplotlib is known to be installed.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_hex, to_rgba
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..maps.layout import LinkLayout
from ..maps.sketch import NetworkSketch, block_side, shading_range, shrink
from .plots import OTHERS, PALETTE, as_text
from .scenes import MOST_LINES, MOST_LINKS

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
    from numpy.typing import NDArray

    from ..maps.layers import Values
    from ..maps.sketch import Doors, Numbers, Sketch
    from .scenes import Group, Scene

_FLOOR, _WALL, _DOOR, _LINE = "#faf9f5", "#565d6b", "#a85a1e", "#9aa1ad"
_LINK = "#6b7280"
_LAYER_COLORS = LinearSegmentedColormap.from_list("layer", [_FLOOR, "#f3dd9c", "#dfa73e"])
_COST_COLORS = LinearSegmentedColormap.from_list("cost", [_FLOOR, "#9db38a"])
_MOST_PANELS = 6
_WALL_BLOCKS = 1024
_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


class Picture:
    """A panel for each layer and for the terrain. All `scenes` share colors and scales."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        colors: Mapping[Group, str] | None = None,
        names_actors: bool = True,
        layout: LinkLayout | None = None,
    ) -> None:
        """With the `layout` of an earlier picture, actors that have no position stay in place."""
        self._scenes, self.layout = scenes, layout or LinkLayout()
        self._located = {scene: scene.located for scene in scenes} | self._lay_out()
        self._grounds = [scene.ground for scene in scenes if scene.ground]
        self._sketch = sketch = self._grounds[0].sketch if self._grounds else None
        self._costs = [] if sketch is None or sketch.costs is None else [shrink(sketch.costs)]
        self._scales = self._choose_scales()[:_MOST_PANELS]
        self._panels: list[Axes] = []
        self._changing: list[Artist] = []

        crowds: Counter[Group] = Counter()
        for scene in scenes:
            crowds.update({group: len(rows) for group, rows in scene.members.items()})
        self._largest_first = sorted(crowds, key=lambda group: (-crowds[group], group))
        ranks = {group: rank for scene in scenes for group, rank in scene.ranks.items()}
        named = sorted(self._largest_first[: len(PALETTE)], key=lambda g: (g.kind, ranks[g]))
        self._colors = dict(zip(named, PALETTE, strict=False)) if colors is None else colors
        self._names_actors = names_actors
        # Actors that fill the map are drawn as tiles, unless those would hide a layer.
        covers = [sketch.cover(scene.located) for scene in scenes if sketch and scene.members] or [
            0
        ]
        self._tiled = min(covers) > 0 and max(covers) >= 0.5 and not self._scales
        # If actors fill every cell, the largest group is drawn pale, as a background.
        full = self._tiled and min(covers) >= 1 and len(crowds) > 1
        self._background = self._largest_first[0] if full else None

        self._limits = self._find_limits()
        self._extent = width, height = [abs(end - start) for start, end in self._limits]
        count = len(self._scales) or 1
        self._across = 1 if count == 1 or (width > 2 * height and count < 4) else 2 + (count > 4)
        self._down = math.ceil(count / self._across)
        longest = 5.2 if count == 1 and width <= 2 * height else 7 if self._across == 1 else 3.8
        self._inches_per_unit = longest / max(width, height)

    @property
    def size(self) -> tuple[float, float]:
        """The width and height that the picture needs, in inches."""
        width, height = (side * self._inches_per_unit for side in self._extent)
        beside = 1.4 if self._scales else 0.7
        below = 0.7 + 0.22 * math.ceil(len(self._legend()) / 3)
        return max(5.5, self._across * (width + beside)), self._down * (height + 0.45) + below

    def column_colors(self) -> dict[str, str]:
        """The color for each curve that counts exactly one group."""
        columns = {g: f"{g.kind}.{g.state}" for g in self._colors} | self._scenes[-1].columns
        shared = Counter(columns.values())
        return {columns[g]: c for g, c in self._colors.items() if shared[columns.get(g, "")] == 1}

    def draw(self, figure: Figure | SubFigure) -> None:
        """Draw what all scenes share, and then the last scene."""
        for place in range(len(self._scales) or 1):
            panel = figure.add_subplot(self._down, self._across, place + 1, facecolor=_FLOOR)
            panel.set(xlim=self._limits[0], ylim=self._limits[1], aspect="equal")
            panel.tick_params(labelsize="small", color=_LINE)
            panel.spines[:].set_color(_LINE)
            if isinstance(self._sketch, NetworkSketch):
                self._draw_network(panel, self._sketch)
            elif self._sketch:
                self._draw_grid(panel, self._sketch.walls)
            elif self._scenes[-1].unplaced:
                panel.set_axis_off()
            self._panels.append(panel)
        for panel, (label, scale) in zip(self._panels, self._scales, strict=False):
            bar = figure.colorbar(scale, cax=panel.inset_axes((1.03, 0, 0.035, 1)))
            bar.set_label(as_text(label))
            bar.ax.tick_params(labelsize="small")
            bar.ax.spines[:].set_visible(False)
        if legend := self._legend():
            figure.legend(
                handles=legend, loc="outside lower center", ncols=3, fontsize="small", frameon=False
            )
        self.show(self._scenes[-1])

    def show(self, scene: Scene) -> None:
        """Draw `scene` in place of the scene that is shown."""
        while self._changing:
            self._changing.pop().remove()
        # A row of x, y and radius for each actor.
        if self._sketch:
            spots = self._sketch.spots(scene.located)
        else:
            spots = np.pad(self._located[scene], ((0, 0), (0, 1)))
        for place, panel in enumerate(self._panels):
            if ground := scene.ground:
                values = [*self._costs, *ground.layers.values()]
                shades = self._scales[place][1].to_rgba(values[place]) if values else None
                if isinstance(ground.sketch, NetworkSketch):
                    self._show_nodes(panel, ground.sketch, ground.doors, shades)
                else:
                    self._show_cells(panel, ground.sketch, ground.doors, shades)
            self._show_links(panel, spots[scene.links[:MOST_LINES], :2])
            self._show_actors(panel, scene, spots)
        self._panels[0].set_title(f"tick {scene.tick}", fontsize="medium")

    def _find_limits(self) -> list[tuple[float, float]]:
        """Left and right, then bottom and top. A map has y = 0 at the top."""
        if self._sketch:
            return [(0, self._sketch.size[0]), (self._sketch.size[1], 0)]
        wrap = self._scenes[0].wrap
        points = np.vstack([(0, 0), wrap[:2]] if wrap else list(self._located.values()))
        margin = np.ptp(points, axis=0).max() / 50 or 1
        return list(zip(points.min(axis=0) - margin, points.max(axis=0) + margin, strict=True))

    def _lay_out(self) -> dict[Scene, Values]:
        """Places for actors that have none. One layout, of all their links, serves every scene."""
        numbers: dict[int, int] = {}
        rows = {
            scene: np.array([numbers.setdefault(who, len(numbers)) for who in scene.unplaced])
            for scene in self._scenes
            if scene.unplaced
        }
        if not rows:
            return {}
        # A pair is coded as one number, since finding unique rows is slow.
        codes = np.unique(np.concatenate([rows[s][s.links] @ (len(numbers), 1) for s in rows]))
        links = np.column_stack(
            np.divmod(codes[:: 1 + len(codes) // (MOST_LINKS + 1)], len(numbers))
        )
        points = self.layout.place(list(numbers), links)
        return {scene: points[rows[scene]] for scene in rows}

    # Colors.

    def _choose_scales(self) -> list[tuple[str, ScalarMappable]]:
        """The label and the color scale of the terrain's costs, and then of each layer."""

        def scale(arrays: list[NDArray[np.float32]], colors: Any) -> ScalarMappable:
            low, high = min(a.min() for a in arrays), max(a.max() for a in arrays)
            return ScalarMappable(Normalize(*shading_range(float(low), float(high))), colors)

        return [("terrain cost", scale([costs], _COST_COLORS)) for costs in self._costs] + [
            (name, scale([ground.layers[name] for ground in self._grounds], _LAYER_COLORS))
            for name in (self._grounds[0].layers if self._grounds else ())
        ]

    def _color(self, group: Group) -> str:
        color = self._colors.get(group, OTHERS)
        if group == self._background:
            return to_hex(tuple(0.88 + 0.12 * np.array(to_rgba(color))))
        return color

    def _legend(self) -> list[Line2D]:
        def entry(label: object, marker: str, fill: str, edge: str = "none") -> Line2D:
            return Line2D([], [], ls="", marker=marker, mfc=fill, mec=edge, label=as_text(label))

        actor = "s" if self._tiled else "o"
        entries = [entry(group, actor, self._color(group)) for group in self._colors]
        if not self._colors.keys() >= {*self._largest_first}:
            entries.append(entry("other actors", actor, OTHERS))
        entries = entries if self._names_actors else []
        cell = "o" if isinstance(self._sketch, NetworkSketch) else "s"
        if self._sketch and self._sketch.walls.any():
            entries.append(entry("wall", cell, _WALL))
        if any(len(ground.doors.closed) for ground in self._grounds):
            entries.append(entry("closed", cell, _DOOR))
        if any(len(ground.doors.opened) for ground in self._grounds):
            entries.append(entry("opened", cell, _FLOOR, _DOOR))
        return entries

    # Grids.

    def _draw_grid(self, panel: Axes, walls: NDArray[np.bool_]) -> None:
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if walls.any():
            shares = shrink(walls, _WALL_BLOCKS)
            pixels = np.full((*shares.shape, 4), to_rgba(_WALL), np.float32)
            pixels[..., 3] = shares
            self._image(panel, pixels, block_side(walls.shape, _WALL_BLOCKS), 2)

    def _show_cells(self, panel: Axes, sketch: Sketch, doors: Doors, shades: Any) -> None:
        if shades is not None:
            self._changing.append(self._image(panel, shades, block_side(sketch.walls.shape), 1))
        for cells, fill in ((doors.closed, _DOOR), (doors.opened, _FLOOR)):
            corners: Any = sketch.middles(cells)[:, None] + _CORNERS
            squares = PolyCollection(corners, fc=fill, ec=_DOOR, lw=self._line_width(), zorder=3)
            self._changing.append(panel.add_collection(squares, autolim=False))

    def _image(self, panel: Axes, pixels: NDArray[Any], side: int, order: int) -> Artist:
        """`pixels` are indexed [x, y], and each is `side` cells wide."""
        extent = (0, side * pixels.shape[0], side * pixels.shape[1], 0)
        # Without smoothing, a wall thinner than a pixel could vanish.
        sharp = side * self._inches_per_unit * panel.figure.dpi >= 1.5
        return panel.imshow(
            pixels.swapaxes(0, 1),
            extent=extent,
            origin="upper",
            interpolation="nearest" if sharp else "hanning",
            zorder=order,
        )

    # Networks.

    def _draw_network(self, panel: Axes, sketch: NetworkSketch) -> None:
        panel.set_axis_off()
        lines: Any = sketch.points[sketch.edges]
        faint = min(1, max(0.15, 30 / math.sqrt(len(lines) or 1)))
        style: dict[str, Any] = {"color": _LINE, "alpha": faint}
        panel.add_collection(LineCollection(lines, lw=self._line_width(), zorder=1, **style))
        if sketch.directed:
            along = lines[:, 1] - lines[:, 0]
            along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
            length = np.clip(0.5, 0.04 / self._inches_per_unit, 0.11 / self._inches_per_unit)
            tips = lines[:, 1] - 0.5 * along
            backs, aside = tips - length * along, 0.4 * length * along[:, ::-1] * (1, -1)
            heads: Any = np.stack([tips, backs + aside, backs - aside], axis=1)
            panel.add_collection(PolyCollection(heads, lw=0, zorder=1.7, **style))
        for label, (x, y) in zip(sketch.labels, sketch.points, strict=False):
            box = {"fc": "white", "ec": "none", "alpha": 0.7, "pad": 0.5}
            text = panel.text(x, y + 0.62, as_text(label), ha="center", va="top", size=8, bbox=box)
            text.set(in_layout=False, zorder=1.5)  # over the edges, but under their arrowheads

    def _show_nodes(self, panel: Axes, sketch: NetworkSketch, doors: Doors, shades: Any) -> None:
        count = len(sketch.points)
        fills = np.tile(to_rgba(_FLOOR), (count, 1)) if shades is None else shades.copy()
        rims = np.tile(to_rgba(_LINE), (count, 1))
        walls = sketch.walls.copy()
        walls[doors.opened] = False
        fills[walls] = to_rgba(_WALL)
        fills[doors.closed] = rims[doors.opened] = to_rgba(_DOOR)
        self._discs(panel, sketch.points, np.full(count, 0.5), fills, rims, 2)

    # Actors.

    def _show_links(self, panel: Axes, ends: Any) -> None:
        if len(ends):
            faint = min(0.9, 8 / math.sqrt(len(ends)))
            lines = LineCollection(ends, color=_LINK, lw=0.6, alpha=faint, zorder=3.5 + self._tiled)
            self._changing.append(panel.add_collection(lines, autolim=False))

    def _show_actors(self, panel: Axes, scene: Scene, spots: Values) -> None:
        colors = np.zeros((len(spots), 4))
        order: Numbers = np.empty(0, np.intp)  # Large groups go first, so as to hide nobody.
        for group in self._largest_first:
            if (rows := scene.members.get(group)) is not None:
                colors[rows] = to_rgba(self._color(group))
                order = np.concatenate([order, rows])
        order = order[~np.isnan(spots[order, 0])]
        spots, colors = spots[order], colors[order]
        if self._sketch and self._tiled:
            pixels = np.zeros((*self._sketch.walls.shape, 4), np.float32)
            pixels[tuple(spots[:, :2].astype(np.intp).T)] = colors
            self._changing.append(self._image(panel, pixels, 1, 4))
        elif len(spots):
            # A dot outgrows its cell if it could not be seen otherwise. Crowds get smaller dots.
            room = (1 if scene.unplaced else 0.5) / math.sqrt(len(spots))  # A layout spreads them.
            inches = np.clip(room, 0.008, 0.03 if self._sketch else 0.045)
            radii = np.maximum(spots[:, 2], inches / self._inches_per_unit)
            self._discs(panel, spots[:, :2], radii, colors, "none", 4)

    def _discs(
        self, panel: Axes, points: Values, radii: Values, fills: Any, rims: Any, order: int
    ) -> None:
        discs = EllipseCollection(
            2 * radii, 2 * radii, 0, units="xy", offsets=points, offset_transform=panel.transData
        )
        discs.set(facecolor=fills, edgecolor=rims, linewidth=self._line_width(), zorder=order)
        self._changing.append(panel.add_collection(discs, autolim=False))

    def _line_width(self) -> float:
        return min(1, max(0.3, 6 * self._inches_per_unit))
