"""The settings that a sweep tries: a grid, a list of points, or each point with a whole grid."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..errors import ScenarioError
from .parameters import Parameters, differs
from .scenarios import Values

OWN_COLUMNS = ("seed", "ticks", "digest", "error")


class Design(NamedTuple):
    settings: list[dict[str, Any]]
    points: list[int] | None  # the number of each setting's point
    varied: list[str]


def lay_out(parameters: Parameters, grid: Values, points: Any, usual: Values) -> Design:
    """`usual` outranks the defaults, for a point that lacks a name that others have."""
    check_names(grid)
    axes = {name: _as_values(name, values, parameters) for name, values in grid.items()}
    listed = [{}] if points is None else _as_points(points, parameters, usual)
    for name in axes.keys() & listed[0].keys():
        raise ScenarioError(f"{name} is in the points, and has values of its own too. Drop one.")
    crossed = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    varied = [n for n, first in listed[0].items() if any(differs(p[n], first) for p in listed)]
    return Design(
        [point | setting for point in listed for setting in crossed],
        None if points is None else [n for n in range(len(listed)) for _ in crossed],
        varied + [name for name, values in axes.items() if len(values) > 1],
    )


def check_names(names: Iterable[str], taken: Iterable[str] = OWN_COLUMNS) -> None:
    for name in sorted({*names} & {*taken}):
        hint = " Every setting runs with each of the seeds." if name == "seed" else ""
        raise ScenarioError(
            f"A swept parameter cannot be named {name!r}, like a built-in column.{hint}"
        )


def _as_points(points: Any, parameters: Parameters, usual: Values) -> list[dict[str, Any]]:
    """Each with all the names that any has."""
    if hasattr(points, "to_dicts"):  # Polars
        points = points.to_dicts()
    elif hasattr(points, "iloc") and hasattr(points, "columns"):  # pandas
        for name in points.columns[points.columns.duplicated()]:
            raise ScenarioError(f"points has two columns named {name!r}. Drop one.")
        rows = points.to_dict("records")
        points = [{name: None if _is_nan(v) else v for name, v in row.items()} for row in rows]
    is_list = isinstance(points, Iterable) and not isinstance(points, str | os.PathLike | Mapping)
    listed: list[Any] = list(points) if is_list else [None]
    if not all(isinstance(p, Mapping) and all(isinstance(n, str) for n in p) for p in listed):
        raise TypeError(
            "points must be a list of dicts, or a data frame, with the names of parameters. For an "
            "array use pandas.DataFrame(array, columns=names), and for a file pandas.read_csv."
        )
    if not listed:
        raise ScenarioError("There are no points. Give at least one.")
    names = {name: None for point in listed for name in point}
    check_names(names, (*OWN_COLUMNS, "point"))
    fitted = []
    for number, point in enumerate(listed):
        try:
            fitted.append({name: parameters.pick(name, {**usual, **point}) for name in names})
        except ScenarioError as error:
            raise ScenarioError(f"In point {number}: {error}") from None
    return fitted


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _as_values(name: str, values: Any, parameters: Parameters) -> list[object]:
    if hasattr(values, "tolist") and not _is_one_array(name, values, parameters):
        values = values.tolist()
    listed = list(values) if isinstance(values, list | range) else [values]
    if not listed:
        raise ScenarioError(f"{name} has no values to try. Give it at least one.")
    return listed


def _is_one_array(name: str, array: Any, parameters: Parameters) -> bool:
    """A flat array gives the values to try, unless the parameter takes only whole arrays."""
    dimensions = getattr(array, "ndim", 1)
    if dimensions == 0 or not parameters.accepts(name, array):
        return False
    return dimensions > 1 or not all(parameters.accepts(name, item) for item in array.tolist())
