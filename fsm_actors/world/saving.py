"""Writes a world's description to a file, and builds a world from one."""

from __future__ import annotations

import logging
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..chart.chart import Chart, freeze
from ..engine.collector import collector_paused
from ..engine.description import Described, describe_world
from ..engine.engine import Engine
from ..engine.machine_files import match_in, tables_of
from ..engine.map_description import check_residents, check_same_map, restore_map
from ..engine.restoring import read_on_error, restore_actor, restore_rank
from ..errors import check_number, suggest
from ..kernel.options import (
    OnError,
    check_params,
    check_phases,
    check_space,
    check_wrap,
    make_options,
)
from ..values.classes import KnownClasses
from ..values.digest import hash_part
from ..values.errors import SaveError, reading
from ..values.files import Document, save_text
from ..values.likeness import check_all_alike
from ..values.plain import bind_references, encode_owned
from ..values.revive import Reviver

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..chart.names import Match
    from ..chart.plan import Plan
    from ..kernel.actor import Actor

KIND = "world save"

logger = logging.getLogger("fsm_actors")


def world_text(
    engine: Engine,
    metadata: Document,
    plans: Collection[Plan],
    actors: Iterable[Described] | None = None,
) -> Iterator[str]:
    """A save's text, an actor at a time. Pass `actors` if they run on workers."""
    check_all_alike(plans)
    return save_text(KIND, *encode_world(engine, metadata, plans, actors))


def encode_world(
    engine: Engine,
    metadata: Document,
    plans: Iterable[Plan],
    actors: Iterable[Described] | None = None,
) -> tuple[Document, Iterator[Document]]:
    parts = (encode_owned(*part) for part in describe_world(engine, actors))
    return {"metadata": metadata, "world": next(parts), "charts": tables_of(plans)}, parts


class Catalog:
    """The charts and classes that a file may name."""

    def __init__(self, charts: Iterable[Chart[Any]], classes: Iterable[type]) -> None:
        self.charts: dict[str, Chart[Any]] = {}
        for chart in charts if isinstance(charts, Iterable) else [charts]:
            if not isinstance(chart, Chart):
                raise TypeError(f"charts holds {chart!r:.80}. Pass a list of Chart objects.")
            if self.charts.setdefault(chart.name, chart) is not chart:
                raise ValueError(f"charts holds two charts named {chart.name!r}. Pass only one.")
        self._extra = list(classes)
        self.classes = KnownClasses(self.charts.values(), self._extra)

    def with_charts(self, charts: dict[str, Chart[Any]]) -> Catalog:
        return Catalog((self.charts | charts).values(), self._extra)

    def chart(self, name: str) -> Chart[Any]:
        if name not in self.charts:
            hint = f" {suggest(name, self.charts)}" if self.charts else ""
            raise SaveError(
                f"chart {name!r} is needed. Pass it in charts=[...], or assign it at the top level "
                f"of the scenario.{hint}"
            )
        return self.charts[name]

    def revive(self, tree: object, chart: str | None = None) -> Any:
        return Reviver(self.classes, chart).revive(tree)


@collector_paused()
def restore_world(place: str, document: Document, catalog: Catalog, options: Document) -> Engine:
    """The saved world. `options` are those of `make_options`, and `place` is for errors.

    The `params` in `options` replace the saved ones that they name.
    """
    *_, engine = restore_in_steps(place, document, catalog, options)
    assert engine is not None
    return engine


def restore_in_steps(
    place: str, document: Document, catalog: Catalog, options: Document
) -> Iterator[Engine | None]:
    """Yields None after each actor, and last the world."""
    with reading(place):
        settings = catalog.revive(_without_params(document["world"], options.get("params")))
        saved = _read_options(settings)
        tick, spawned = int(settings["tick"]), int(settings["spawned"])
        saved_map = settings.get("map")
    if (space := options.get("space")) is not None:
        check_space(space)
    with reading(place):
        check_same_map(saved_map, space)
    if space is not None:
        options, saved["wrap"] = options | {"wrap": None}, None  # The map decides the wrap.
    for name in ("seed", "tick_rate", "wrap", "turns", "exact"):
        if options.get(name, saved[name]) != saved[name]:
            raise ValueError(
                f"{name} is {options[name]!r}, but {place} has {saved[name]!r}. Leave {name} out."
            )
    params = saved["params"] | check_params(options.get("params"))
    engine = Engine(make_options(**saved | options | {"params": params}), tick, spawned)
    with reading(place):
        doubts = yield from _populate(engine, document, catalog, saved["on_error"])
        engine.endings.restore(settings.get("ended", ()))
        for name, _, _ in engine.endings.totals:  # so that metrics still have its columns
            if name in catalog.charts:
                engine.plans.setdefault(name, freeze(catalog.charts[name]))
        if engine.map is not None:
            restore_map(engine.map, saved_map)
            if saved_map["fingerprint"] is None:
                check_residents(engine.map)
    for doubt in doubts:
        logger.warning("%s: %s", place, doubt)
    if engine.inbox.pending:
        engine.perform_all(engine.handle_input())
    yield engine


def has_new_params(engine: Engine, document: Document, catalog: Catalog) -> bool:
    """Whether a restored world's parameters differ from those in its save."""
    try:
        both = engine.options.params, catalog.revive(document["world"].get("params", {}))
        new, old = ({n: hash_part("", {"": v}) for n, v in each.items()} for each in both)
    except (SaveError, TypeError):  # An old value no longer loads, or a new one is not plain.
        return True
    return new != old


def _without_params(world: Document, replaced: object) -> Document:
    """Drop the parameters that are being replaced, whose saved values may no longer load."""
    saved = world.get("params", {})
    if not isinstance(replaced, Mapping) or "$dict" in saved:
        return world
    bind_references(world)
    return world | {"params": {name: tree for name, tree in saved.items() if name not in replaced}}


def _read_options(saved: Document) -> Document:
    return {
        "seed": int(saved["seed"]),
        "tick_rate": check_number(saved["tick_rate"], "tick_rate", positive=True),
        "wrap": check_wrap(saved["wrap"]),
        "turns": bool(saved.get("turns")),
        "exact": bool(saved.get("exact")),
        "phases": check_phases(saved.get("phases")),
        "on_error": read_on_error(saved["on_error"]),
        "params": dict(saved.get("params", {})),
    }


def _populate(
    engine: Engine, document: Document, catalog: Catalog, on_error: OnError
) -> Generator[None, None, list[str]]:
    """Restore the actors, yielding after each. Returns warnings about uncertain transitions."""
    matches: dict[Plan, Match] = {}
    watchers: list[tuple[ActorId, ActorId]] = []
    links: list[tuple[Actor, list[list[Any]]]] = []
    for tree in sorted(document["actors"], key=restore_rank):
        with reading(f"actor {tree['id']['$id']}"):
            chart = catalog.chart(tree["chart"])  # first, as its classes are found through it
            saved = catalog.revive(tree, chart.name)
            if (plan := freeze(chart)) not in matches:
                matches[plan] = match_in(document, plan)
            actor = restore_actor(engine, plan, saved, on_error, matches[plan])
            watchers += [(watcher, actor.id) for watcher in saved.get("watchers", ())]
            if "links" in saved:
                links.append((actor, saved["links"]))
        yield
    # A migration may have removed actors.
    present = engine.actors | {actor.id: actor for actor in engine.departed}
    for watcher, target in watchers:
        if watcher in present:
            engine.mail.watches.link(watcher, target)
    for actor, own in links:
        for other, *kinds in own:
            if other in present and other != actor.id:
                engine.links.restore(actor, present[other], kinds)
        yield
    return [doubt for match in matches.values() for doubt in match.doubts]
