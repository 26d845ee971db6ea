"""`load_chart` and `load_map`. They import their readers on first use, to keep imports quick."""

from __future__ import annotations

import inspect
import logging
import os
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ..chart.chart import Chart, notebook_renderers

if TYPE_CHECKING:
    from ..maps.grid import Grid
    from ..maps.layers import Layer, PerCell
    from ..maps.level import Level
    from ..maps.space import Capacity

    _Data = TypeVar("_Data")

logger = logging.getLogger("fsm_actors")

_MOST_REMEMBERED = 4096
_callers: dict[Path, set[str]] = {}  # the modules that led to the loading of each file
_map_files: weakref.WeakKeyDictionary[Grid, dict[Path, int]] = weakref.WeakKeyDictionary()


@overload
def load_chart(
    path: str | os.PathLike[str],
    data_class: type[_Data],
    *,
    bind: Mapping[str, object] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Chart[_Data]: ...


@overload
def load_chart(
    path: str | os.PathLike[str],
    data_class: None = None,
    *,
    bind: Mapping[str, object] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Chart[Any]: ...


def load_chart(
    path: str | os.PathLike[str],
    data_class: type | None = None,
    *,
    bind: Mapping[str, object] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Chart[Any]:
    """Read a chart from YAML, JSON, TOML, CSV, TSV, xlsx, SCXML or XState's JSON.

    `bind` gives the file's names their meaning: conditions, actions, behaviors, event classes and
    constants. `data_class` is used in place of a class made from the file's data. `encoding` is
    for a file that is not UTF-8, and `sheet` for a workbook with several charts.
    A `ChartError` lists all that is wrong with the file; what may be wrong is logged as a warning.
    """
    from .expressions.names import Names
    from .files import read_chart

    if data_class is not None and not isinstance(data_class, type):
        raise TypeError(f"data_class is {data_class!r}. Pass a class; names go in bind={{...}}.")
    if bind is not None and not (isinstance(bind, Mapping) and all(type(k) is str for k in bind)):
        raise TypeError(f"bind is {bind!r}. Pass a dict from names to what they stand for.")
    _note_callers(Path(path).absolute())
    chart, warnings = read_chart(path, Names(dict(bind or {}), None), data_class, encoding, sheet)
    for warning in warnings:
        logger.warning("%s", warning)
    return chart


def load_map(
    path: str | os.PathLike[str],
    *,
    walls: str | Iterable[str] | None = None,
    wrap: bool = False,
    diagonal: bool = True,
    costs: str | PerCell | None = None,
    capacity: Capacity = None,
    layers: Mapping[str, Layer | PerCell] | None = None,
    project: str | os.PathLike[str] | None = None,
) -> Level:
    """Read an orthogonal map from the Tiled editor, in XML or JSON. It needs no images.

    `walls` is the name of a layer or of a tile property, several of those, or `()` for none. By
    default the usual names count, such as "Walls", "Collision" and "solid". `costs` may name a tile
    property too. `project` is the file with the defaults of classes, unless that is the nearest
    `.tiled-project`. The rest are as in `Grid`.

    Raises `ValueError`, with the file and the cause, if the map is wrong or over a limit, or if
    `walls` is left out and the walls are missing or in doubt.
    """
    from .tiled.terrain import read_level

    level, hashes = read_level(
        Path(path),
        None if project is None else Path(project),
        walls,
        costs,
        wrap=wrap,
        diagonal=diagonal,
        capacity=capacity,
        layers=layers,
    )
    _map_files[level.grid] = hashes
    return level


def map_files() -> list[tuple[Path, int]]:
    """The files of the maps that are still in use, each with its hash from when it was read."""
    grids = filter(None, (ref() for ref in _map_files.keyrefs()))
    return [entry for grid in grids for entry in _map_files[grid].items()]


def _note_callers(path: Path) -> None:
    """Notes the calling modules, which `watch_charts` runs again when the file is saved."""
    names = _callers[path] = _callers.pop(path, set())
    if len(_callers) > _MOST_REMEMBERED:
        del _callers[next(iter(_callers))]
    frame = inspect.currentframe()
    while frame is not None:
        names.add(frame.f_globals.get("__name__", ""))
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back


def files_loaded_by(module: str) -> list[Path]:
    return [path for path, names in list(_callers.items()) if module in names]


def _pictures(chart: Chart[Any]) -> dict[str, str]:
    from ..diagrams.pictures import for_notebook

    return for_notebook(chart)


notebook_renderers.append(_pictures)
