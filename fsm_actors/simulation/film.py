"""An animation of the actors in space."""

from __future__ import annotations

import io
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..extras import import_extra
from ..storage.files import FilePath
from ..world.ref import actor_of
from ..world.world import World, driver_of
from .plots import as_text, new_figure, write_picture
from .scenes import Scene, group_of, take_scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FRAMES = 120
_FRAMES_PER_SECOND = 15


class Film:
    """Keeps frames spread evenly over a run of any length, by thinning them out as it goes."""

    def __init__(self, path: FilePath) -> None:
        import_extra("matplotlib", "simulation", "An animation")
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"{path} has no known ending. Use .gif.")
        self._path = path
        self.every = 1
        self._frames: list[tuple[int, dict[str, list[tuple[float, float]]]]] = []
        self._scenes: list[Scene] = []  # in place of those, if the world has a map
        self._wrap: tuple[float, ...] | None = None

    def shoot(self, world: World) -> None:
        if (scene := take_scene(world)) is None:
            self._shoot_plane(world)
        else:
            self._scenes.append(scene)
        if len(self._frames or self._scenes) > _MOST_FRAMES:
            self._frames, self._scenes = self._frames[::2], self._scenes[::2]
            self.every *= 2

    def write(self, title: str) -> None:
        figure, show = self._draw_map(title) if self._scenes else self._draw_plane(title)
        canvas = import_extra("matplotlib.backends.backend_agg", "simulation", "An animation")
        pillow = import_extra("PIL.Image", "simulation", "An animation")
        figure.set_dpi(80)
        screen, pictures = canvas.FigureCanvasAgg(figure), []
        for number in range(len(self._frames or self._scenes)):
            show(number)
            pixels, size_in_pixels = screen.print_to_buffer()
            pictures.append(pillow.frombytes("RGBA", size_in_pixels, pixels).convert("RGB"))
            figure.set_layout_engine("none")  # or the frames would jitter
        first, *rest = pictures
        options = {"save_all": True, "duration": 1000 // _FRAMES_PER_SECOND, "loop": 0}
        first.save(content := io.BytesIO(), "GIF", append_images=rest, **options)
        write_picture(self._path, content.getvalue())

    def _draw_map(self, title: str) -> tuple[Figure, Callable[[int], None]]:
        """The figure, and what makes it show the frame of that number."""
        from .map_picture import MapPicture

        picture = MapPicture(self._scenes)
        picture.draw(figure := new_figure(title, picture.size))
        return figure, lambda number: picture.show(self._scenes[number])

    # Worlds with no map.

    def _shoot_plane(self, world: World) -> None:
        self._wrap = driver_of(world).engine.options.wrap
        places = defaultdict(list)
        for actor in map(actor_of, world.actors()):
            if (point := actor.public.read(actor.machine.data)[1]) is not None:
                places[str(group_of(actor))].append(point[:2])
        self._frames.append((world.tick, places))

    def _draw_plane(self, title: str) -> tuple[Figure, Callable[[int], None]]:
        crowds: dict[str, int] = defaultdict(int)
        for _, places in self._frames:
            for group, points in places.items():
                crowds[group] = max(crowds[group], len(points))
        if not crowds:
            raise ValueError("No actor has a position to animate. Declare public=('x', 'y').")
        figure = new_figure(title, (7, 5.2))
        panel = figure.add_subplot(aspect="equal")
        panel.set(xlim=self._extent(0), ylim=self._extent(1))
        size = min(40, max(2, 900 / math.sqrt(sum(crowds.values()))))
        # The largest crowds are drawn first, so that they hide nobody.
        groups = sorted(crowds, key=lambda group: (-crowds[group], group))
        dots = {g: panel.scatter([], [], size, lw=0, label=as_text(g)) for g in groups}
        figure.legend(loc="outside right center", fontsize="small", frameon=False)

        def show(number: int) -> None:
            tick, places = self._frames[number]
            for group, dot in dots.items():
                dot.set_offsets(self._wrapped(places.get(group)) or [(math.nan, math.nan)])
            panel.set_title(f"tick {tick}", fontsize="medium")

        return figure, show

    def _extent(self, axis: int) -> tuple[float, float]:
        values = [p[axis] for _, places in self._frames for ps in places.values() for p in ps]
        low, high = (0, self._wrap[axis]) if self._wrap else (min(values), max(values))
        margin = (high - low) / 50 or 1
        return low - margin, high + margin

    def _wrapped(self, points: list[tuple[float, float]] | None) -> list[tuple[float, float]]:
        wrap = self._wrap
        return [(x % wrap[0], y % wrap[1]) if wrap else (x, y) for x, y in points or ()]
