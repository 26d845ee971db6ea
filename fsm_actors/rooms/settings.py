"""What all the worlds of one `open_worlds` share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from ..world.saving import Catalog
from ..world.trio.lifetime import open_world

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..world.world import World
    from .store import Store

Options = dict[str, Any]


@attrs.define(kw_only=True)
class Settings:
    setup: Callable[[World, str], object] | None
    saves: Path | None
    store: Store | None
    linger: float
    limit: float
    options: Options
    world_options: Callable[[str], Mapping[str, Any]] | None
    accept_divergence: bool
    reloaded: dict[str, Chart[Any]] = attrs.Factory(dict)

    def options_for(self, name: str) -> Options:
        """Those of `open_world`."""
        own = {} if self.world_options is None else check_options(self.world_options(name))
        options = self.options | own
        if (self.saves or self.store) and not options.get("charts"):
            raise TypeError(NO_CHARTS)
        charts = [chart for chart in options.get("charts", ()) if chart.name not in self.reloaded]
        return options | {"charts": (*charts, *self.reloaded.values())}


NO_CHARTS = "A saved world cannot resume without its charts. Pass charts=[...]."


def check_options(options: Mapping[str, Any]) -> Options:
    inspect.signature(open_world).bind(**options)
    for name in options.keys() & {"restore", "record"}:
        raise TypeError(f"{name} names one file, which all the worlds would share. Use store.")
    lists = {name: tuple(options[name]) for name in options.keys() & {"charts", "classes"}}
    return {**options, **lists}


def catalog_in(options: Options) -> Catalog:
    return Catalog(options.get("charts", ()), options.get("classes", ()))
