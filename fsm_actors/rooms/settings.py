"""The settings that all rooms of one `open_worlds` share, and each room's own options."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from ..errors import check_number
from ..kernel.options import check_wrap
from ..world.saving import Catalog
from ..world.trio.lifetime import open_world

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..chart.events import Key
    from ..world.world import World
    from .store import Store

Options = dict[str, Any]

NO_CHARTS = "A stored world cannot resume without its charts. Pass charts=[...]."


@attrs.define(kw_only=True)
class Settings:
    setup: Callable[[World, str], object] | None
    saves: Path | None
    store: Store | None
    linger: float
    limit: float
    keep_open: Key | None
    max_mail: float
    max_children: float
    options: Options
    world_options: Callable[[str], Mapping[str, Any]] | None
    accept_divergence: bool
    # What `worlds.reload` was given.
    reloaded: dict[str, Chart[Any]] = attrs.Factory(dict)
    params: dict[str, Any] = attrs.Factory(dict)
    # Cached, since searching the charts for classes would be most of opening a small room.
    _catalogs: Callable[..., Catalog] = attrs.Factory(lambda: functools.lru_cache(16)(Catalog))

    def catalog_in(self, options: Options) -> Catalog:
        return self._catalogs(options.get("charts", ()), options.get("classes", ()))

    def options_for(self, name: str) -> Options:
        """The arguments of `open_world` for that room, with any reloaded charts and params."""
        own = {} if self.world_options is None else check_options(self.world_options(name))
        options = self.options | own
        if self.store and not options.get("charts"):
            raise TypeError(NO_CHARTS)
        if self.params:
            options["params"] = {**(options.get("params") or {}), **self.params}
        charts = [chart for chart in options.get("charts", ()) if chart.name not in self.reloaded]
        return options | {"charts": (*charts, *self.reloaded.values())}


def check_options(options: Mapping[str, Any]) -> Options:
    inspect.signature(open_world).bind(**options)
    for name in options.keys() & {"restore", "record"}:
        raise TypeError(f"{name} names one file, which all the worlds would share. Use store.")
    if options.get("tick_rate") is not None:
        check_number(options["tick_rate"], "tick_rate", positive=True)
    check_wrap(options.get("wrap"))
    lists = {name: tuple(options[name]) for name in options.keys() & {"charts", "classes"}}
    return {**options, **lists}
