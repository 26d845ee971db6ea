"""Pictures of runs and sweeps. They use no pyplot, so they need no screen and leave no state."""

from __future__ import annotations

import functools
import io
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..extras import import_extra
from ..values.files import FilePath, replacing
from .tables import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

    from .scenes import Group, Scene

# A map's ground is pale and warm, so the actors' colors are strong and mostly cool.
PALETTE = ("#2f6db5", "#d1495b", "#1b998b", "#7b52ab", "#22262e", "#e377c2", "#5bb8e8", "#6b8e23")
OTHERS = "#8a8f98"
_PICTURE_ENDINGS = (".png", ".svg", ".pdf")
# Student's t at 97.5%, for 1 to 7 degrees of freedom, where the series below is too rough.
_SMALL_SAMPLE_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365)


def check_picture(path: FilePath) -> None:
    """Raises if no plot could be written to `path`, so that a long run can fail early."""
    import_extra("matplotlib", "simulation", "Plotting")
    if Path(path).suffix.lower() not in _PICTURE_ENDINGS:
        raise ValueError(f"{path} has no known ending. Use .png, .svg or .pdf.")


def as_text(label: object) -> str:
    """Keeps a name from being read as mathematics, or hidden for its leading underscore."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def new_figure(title: str, size: tuple[float, float]) -> Figure:
    figure: Figure = import_extra("matplotlib.figure", "simulation", "Plotting").Figure(
        size, 100, layout="constrained"
    )
    figure.suptitle(as_text(title))
    # Without pyplot, a notebook would not know how to show the figure.
    vars(figure)["_repr_png_"] = functools.partial(as_bytes, figure, "png")
    return figure


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def plot_over_time(
    title: str,
    rows: list[Row],
    panels: Mapping[str, Mapping[str, str]],
    scene: Scene | None,
    path: FilePath | None,
    group_colors: Mapping[Group, str] | None = None,
) -> Figure:
    """`panels` gives, under each heading, the columns to draw and their labels."""
    drawn = {
        heading: numeric
        for heading, columns in panels.items()
        if (numeric := [c for c in columns if any(is_number(row.get(c)) for row in rows)])
    }
    changing = {
        heading: columns
        for heading, columns in drawn.items()
        if any(row.get(column) != rows[0].get(column) for row in rows for column in columns)
    }
    if changing or scene is not None:
        drawn = changing
    colors: dict[str, str] = {}
    if scene is None:
        figure, axes = _grid(title, len(drawn), "tick")
    else:
        figure, axes, colors = _beside_map(title, len(drawn), scene, group_colors)
    for panel, (heading, columns) in zip(axes, drawn.items(), strict=False):
        for column in columns:
            values = [row[column] if is_number(row.get(column)) else math.nan for row in rows]
            label = as_text(panels[heading][column])
            marker = "o" if len(rows) == 1 else None
            ticks = [row["tick"] for row in rows]
            panel.plot(ticks, values, label=label, marker=marker, color=colors.get(column))
        panel.set_title(as_text(heading), loc="left", fontsize="medium")
        if columns != [heading]:
            panel.legend(
                fontsize="small",
                frameon=False,
                ncols=1 + len(columns) // 11,
                loc="upper left",
                bbox_to_anchor=(1, 1),  # beside the lines, and never over them
            )
    return _finish(figure, path)


def plot_means(
    title: str, rows: list[Row], varied: list[str], columns: Sequence[str], path: FilePath | None
) -> Figure:
    """Each column against the first varied parameter, with a line for each setting of the rest."""
    across, *others = varied or [""]
    lines: dict[str, dict[Any, list[Row]]] = defaultdict(lambda: defaultdict(list))
    numeric = all(is_number(row.get(across)) and not isinstance(row[across], bool) for row in rows)
    for row in rows:
        x = row.get(across, "all runs")
        line = ", ".join(f"{name} = {row[name]}" for name in others)
        lines[line][x if numeric else as_text(x)].append(row)

    figure, axes = _grid(f"{title}: means and 95% confidence bands", len(columns), across)
    for panel, column in zip(axes, columns, strict=False):
        for line, groups in lines.items():
            xs = list(groups) if isinstance(next(iter(groups)), str) else sorted(groups)
            samples = [[r[column] for r in groups[x] if is_number(r.get(column))] for x in xs]
            means, margins = zip(*map(mean_and_margin, samples), strict=True)
            drawn = panel.errorbar(xs, means, margins, marker="o", ms=4, label=as_text(line))
            low = [mean - margin for mean, margin in zip(means, margins, strict=True)]
            high = [mean + margin for mean, margin in zip(means, margins, strict=True)]
            panel.fill_between(xs, low, high, color=drawn.lines[0].get_color(), alpha=0.15, lw=0)
        panel.set_title(as_text(column), loc="left", fontsize="medium")
    if others and columns:
        axes[0].legend(fontsize="small", frameon=False)
    return _finish(figure, path)


def plot_points(
    title: str, rows: list[Row], varied: list[str], columns: Sequence[str], path: FilePath | None
) -> Figure:
    """Each column against each varied parameter, with a dot for each run."""
    across, down = len(varied), max(len(columns), 1)
    figure = new_figure(f"{title}: each run", (max(7, 2.8 * across), 0.6 + 2.4 * down))
    axes = _add_panels(figure, across * down, across, "")
    for panel, (column, name) in zip(axes, itertools.product(columns, varied), strict=False):
        shown = [row for row in rows if is_number(row.get(column))]
        numeric = all(is_number(row[name]) and type(row[name]) is not bool for row in shown)
        xs = [row[name] if numeric else as_text(row[name]) for row in shown]
        panel.scatter(xs, [row[column] for row in shown], 10, alpha=0.5, lw=0)
        panel.set(xlabel=as_text(name), ylabel=as_text(column) if name == varied[0] else "")
    return _finish(figure, path)


def mean_and_margin(sample: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval. NaN where there is none."""
    if len(sample) < 2:
        return (sample[0] if sample else math.nan), math.nan
    freedom = len(sample) - 1
    if freedom <= len(_SMALL_SAMPLE_T):
        t = _SMALL_SAMPLE_T[freedom - 1]
    else:  # the Cornish-Fisher series
        z = statistics.NormalDist().inv_cdf(0.975)
        t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    return statistics.fmean(sample), t * statistics.stdev(sample) / math.sqrt(len(sample))


def _grid(title: str, count: int, x_label: str) -> tuple[Figure, list[Axes]]:
    count = max(count, 1)
    across = 1 if count == 1 else 2 if count in (2, 4) else 3
    down = math.ceil(count / across)
    figure = new_figure(title, (max(7, 3.8 * across), 0.6 + 2.8 * down))
    return figure, _add_panels(figure, count, across, x_label)


def _beside_map(
    title: str, count: int, scene: Scene, colors: Mapping[Group, str] | None
) -> tuple[Figure, list[Axes], dict[str, str]]:
    """The figure, its panels for curves, and the colors that columns have on the map."""
    import_extra("matplotlib", "simulation", "Plotting")
    from .picture import Picture

    picture, across = Picture([scene], colors), math.ceil(count / 3)
    (width, height), curves_width = picture.size, 4.8 * across
    figure = new_figure(title, (width + curves_width, max(height, 0.6 + 2.2 * min(count, 3))))
    if not count:
        picture.draw(figure)
        return figure, [], {}
    columns = figure.add_gridspec(1, 2, width_ratios=(width, curves_width))
    axes = _add_panels(figure.add_subfigure(columns[1]), count, across, "tick")
    picture.draw(figure.add_subfigure(columns[0]))
    # No other curve should look like one of the map's groups.
    spare = ["#6b7280", "#c98a1b", *PALETTE[len(colors or scene.members) :], "#8c564b", "#bcbd22"]
    for panel in axes:
        panel.set_prop_cycle(color=spare)
    return figure, axes, picture.column_colors()


def _add_panels(figure: Figure | SubFigure, count: int, across: int, x_label: str) -> list[Axes]:
    down = math.ceil(count / across)
    axes = [figure.add_subplot(down, across, place + 1) for place in range(count)]
    for panel in axes:
        panel.set_xlabel(as_text(x_label))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return axes


def _finish(figure: Figure, path: FilePath | None) -> Figure:
    if path is not None:
        check_picture(path)
        write_picture(path, as_bytes(figure, Path(path).suffix[1:].lower()))
    return figure


def write_picture(path: FilePath, content: bytes) -> None:
    with replacing(path) as file:
        cast("io.TextIOWrapper", file).buffer.write(content)


def as_bytes(figure: Figure, kind: str) -> bytes:
    figure.savefig(content := io.BytesIO(), format=kind)
    return content.getvalue()
