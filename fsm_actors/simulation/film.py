"""An animation of the actors in space."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from ..extras import import_extra
from ..values.files import FilePath
from ..world.world import World
from .plots import new_figure, write_picture
from .portraits import picture_of
from .scenes import take_plane_scene, take_scene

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
