"""`load_chart`. The readers are imported on first use, so importing the package stays quick."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ..chart.chart import Chart, notebook_renderers

if TYPE_CHECKING:
    _Data = TypeVar("_Data")

logger = logging.getLogger("fsm_actors")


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
    for text that does not tell its own, and `sheet` for a workbook with several charts.
    A `ChartError` lists all that is wrong with the file; what may be wrong is logged as a warning.
    """
    from .expressions.names import Names
    from .files import read_chart

    if data_class is not None and not isinstance(data_class, type):
        raise TypeError(f"data_class is {data_class!r}. Pass a class; names go in bind={{...}}.")
    if bind is not None and not (isinstance(bind, Mapping) and all(type(k) is str for k in bind)):
        raise TypeError(f"bind is {bind!r}. Pass a dict from names to what they stand for.")
    chart, warnings = read_chart(path, Names(dict(bind or {}), None), data_class, encoding, sheet)
    for warning in warnings:
        logger.warning("%s", warning)
    return chart


def _pictures(chart: Chart[Any]) -> dict[str, str]:
    from ..diagrams.pictures import for_notebook

    return for_notebook(chart)


notebook_renderers.append(_pictures)
