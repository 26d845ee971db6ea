"""`watch_charts`: waits for a save, loads the charts anew, and has a world reload them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import sys
import traceback
import types
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeAlias

import attrs

from ..chart.chart import Chart, freeze
from ..compiled import OWN_FILES
from ..errors import ChartError, ReloadError, WorldClosed
from ..extras import import_extra
from ..formats.load import files_loaded_by, load_chart
from ..rooms.worlds import BaseWorlds
from ..values.classes import reachable
from ..values.likeness import check_alike
from ..world.world import BaseWorld, driver_of
from .modules import Reimport, Survey, is_installed, locate, survey, users_namespaces

if TYPE_CHECKING:
    from ..engine.reloading import ReloadReport, Updates
    from ..values.files import Migrate

Charts: TypeAlias = Iterable[Chart[Any]]
Source: TypeAlias = types.ModuleType | str | os.PathLike[str] | Callable[[], Charts | Chart[Any]]
Report: TypeAlias = Callable[["ReloadReport | ReloadError"], object]

_QUIET_SECONDS = 0.1  # how long files must stay unchanged, as an editor may write in parts
_GLANCES_PER_SURVEY = 5  # A glance at the files' times and sizes is cheap, but can miss an edit.

logger = logging.getLogger("fsm_actors")
# Why each watcher's latest edit was not taken, for the inspector to show.
refused_edits: weakref.WeakKeyDictionary[Watcher, str] = weakref.WeakKeyDictionary()


class Reloadable(Protocol):
    async def reload(self, charts: Charts, *, migrate: Migrate | None = None) -> ReloadReport: ...


async def watch_charts(
    target: Reloadable,
    *sources: Source,
    migrate: Migrate | None = None,
    report: Report | None = None,
) -> NoReturn:
    """Reload the charts of `sources` in `target` whenever their files are saved.

    `target` is a world or a `Worlds`. A source is a module that holds charts, a function that
    returns them, or the path of a chart file. The modules that it imports and the chart files that
    it loads are watched too. `migrate` is passed to each `reload`.

    After each edit, `report` is called with a `ReloadReport`, or with a `ReloadError` if nothing
    was changed. By default both are logged. The call runs until it is cancelled, on Trio or
    asyncio, and needs the `watch` extra.

    At the start it raises `TypeError` or `ValueError` for a target or source that cannot be
    watched, and any error from loading the charts. It raises `WorldClosed` if an edit finds the
    target closed.
    """
    if not callable(getattr(target, "reload", None)):
        raise TypeError(f"target is {target!r}. Pass what open_world or open_worlds gave.")
    modules = [name for source in sources if (name := _module_to_watch(source))]
    latest = [_to_call(source) for source in sources]

    async def find(reimport: Reimport) -> tuple[Charts, Updates]:
        with reimport.rebound(users_namespaces()):
            charts = [chart for source in latest for chart in _charts_of(source())]
        successors = {name: reimport.successor(old) for name, old in _updates_of(target).items()}
        return charts, {name: new for name, new in successors.items() if new is not None}

    watcher = Watcher(modules, find)
    await watcher.begin()
    await watcher.run(target, migrate, report or _log)


def _module_to_watch(source: Source) -> str | None:
    if isinstance(source, types.ModuleType):
        if source.__name__ not in sys.modules or not locate(source.__name__, [source.__name__]):
            raise ValueError(
                f"{source!r} cannot be run anew. Keep the charts in a Python file of their own, "
                "and import that."
            )
        return source.__name__
    if inspect.isfunction(source) and source.__qualname__.isidentifier():
        return source.__module__ if locate(source.__module__, [source.__module__]) else None
    return None


def _to_call(source: Source) -> Callable[[], object]:
    """A function that returns the source's latest module or charts."""
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix in ("", ".py"):
            raise ValueError(f"{source!r} is not a chart file. Import a module, and pass that.")
        return functools.partial(load_chart, Path(source).absolute())
    if isinstance(source, types.ModuleType):
        return lambda: sys.modules[source.__name__]
    if not callable(source):
        raise TypeError(
            f"Cannot watch {source!r}. Pass the module that it is in, or a function that makes it."
        )
    if module := _module_to_watch(source):
        return lambda: getattr(sys.modules[module], source.__name__)()
    return source


def _charts_of(given: Any) -> Charts:
    if isinstance(given, types.ModuleType):
        own = [value for name, value in vars(given).items() if not name.startswith("__")]
        return [thing for thing in reachable(own, subclasses=False) if isinstance(thing, Chart)]
    charts = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(chart, Chart) for chart in charts):
        raise TypeError(f"A watched function returned {given!r}. Return a list of charts.")
    return charts


def _updates_of(target: object) -> Updates:
    worlds = target.values() if isinstance(target, BaseWorlds) else [target]
    maps = [driver_of(world).engine.map for world in worlds if isinstance(world, BaseWorld)]
    return {name: update for state in maps if state for name, update in state.updates.items()}


def _log(outcome: ReloadReport | ReloadError) -> None:
    logger.log(logging.ERROR if isinstance(outcome, ReloadError) else logging.INFO, "%s", outcome)


class Watcher:
    """Polls the files of `modules`, and reloads a target after each edit.

    `find` returns the charts and the layers' updates, once the edited modules have been run anew.
    `rebinds_originals` also updates the globals of the modules' first versions, for a caller that
    goes on using their functions.
    """

    def __init__(
        self,
        modules: Sequence[str],
        find: Callable[[Reimport], Awaitable[tuple[Charts, Updates]]],
        rebinds_originals: bool = False,
    ) -> None:
        self._sleep = import_extra("anyio", "watch", "Watching files").sleep  # on Trio or asyncio
        self._modules, self._find = modules, find
        self._applied = self._tried = self._survey()
        self._names: set[str] = set()  # of the charts that were last found
        originals = self._applied.files.keys() & sys.modules.keys() if rebinds_originals else ()
        self._originals = [vars(sys.modules[name]) for name in originals]

    async def begin(self) -> set[str]:
        """Loads the charts once, to learn which files to watch. Returns the charts' names."""
        self._names = set((await self._load(Reimport(self._applied, [])))[0])
        self._applied = self._tried = self._survey()
        if not (self._names and self._applied.contents):
            raise ValueError(
                "There is no file with charts to watch. Give a module that has charts at its top "
                "level, a function that loads them, or the path of a chart file."
            )
        return self._names

    async def run(self, target: Reloadable, migrate: Migrate | None, report: Report) -> NoReturn:
        while True:
            before = await self._wait_for_an_edit()
            if maps := self._tried.maps_edited_since(before):
                names = ", ".join(sorted(map(str, maps)))
                report(
                    ReloadError(
                        f"The map was not reloaded: {names} has changed, but a running world "
                        "keeps its map. Start the world anew to use it."
                    )
                )
                if self._tried.contents == before.contents:
                    continue
            try:
                outcome: ReloadReport | ReloadError = await self._reload(target, migrate)
            except WorldClosed:
                raise
            except ReloadError as error:
                outcome = error
            except (Exception, SystemExit) as error:  # An edit may raise anything.
                outcome = ReloadError(f"Nothing was reloaded.\n{_explain(error)}")
                outcome.__cause__ = error
            refused_edits[self] = str(outcome) if isinstance(outcome, ReloadError) else ""
            report(outcome)

    def _survey(self) -> Survey:
        # This module is among the callers of `load_chart` when a source is a function or a path.
        return survey(self._modules, files_loaded_by(__name__))

    async def _wait_for_an_edit(self) -> Survey:
        """Waits until an edit has been fully written, and returns the survey from before it."""
        while True:
            glance = self._glance()
            if (now := self._survey()).differs_from(self._tried):
                break
            self._tried = now
            for _ in range(_GLANCES_PER_SURVEY):
                await self._sleep(_QUIET_SECONDS)
                if self._glance() != glance:
                    break
        before = self._tried
        while now.differs_from(self._tried):
            self._tried = now
            await self._sleep(_QUIET_SECONDS)
            now = self._survey()
        return before

    def _glance(self) -> list[tuple[int, int]]:
        stamps = []
        for path in self._tried.contents:
            with contextlib.suppress(OSError):
                stamps.append(((status := path.stat()).st_mtime_ns, status.st_size))
        return stamps

    async def _reload(self, target: Reloadable, migrate: Migrate | None) -> ReloadReport:
        reimport = Reimport(self._tried, self._tried.outdated_since(self._applied))
        try:
            charts, updates = await self._load(reimport)
            if not charts:
                raise ChartError("No chart is left in the watched files.")
            if isinstance(target, BaseWorld):
                report = await target.reload(charts.values(), migrate=migrate, updates=updates)
            else:  # Rooms that open later would get the first updates from their options.
                report, updates = await target.reload(list(charts.values()), migrate=migrate), {}
        except BaseException:
            reimport.undo()
            raise
        finally:
            # The edit may have loaded new chart files. A file saved meanwhile is still an edit.
            now = self._survey()
            known = {
                path: self._tried.contents.get(path, text) for path, text in now.contents.items()
            }
            self._tried = attrs.evolve(now, contents=known, edited_maps=self._tried.edited_maps)
        reimport.rebind([*users_namespaces(), *self._originals])
        gone, self._names, self._applied = self._names - charts.keys(), set(charts), self._tried
        notes = [f"Chart {name!r} is gone. Its actors keep the old one." for name in sorted(gone)]
        notes += [
            f"Layer {name!r} keeps its earlier update. Start the world anew to use an edited one."
            for name, update in _updates_of(target).items()
            if name not in updates and reimport.has_outdated(update)
        ]
        return attrs.evolve(report, warnings=(*report.warnings, *notes))

    async def _load(self, reimport: Reimport) -> tuple[dict[str, Chart[Any]], Updates]:
        reimport.run()
        found, updates = await self._find(reimport)
        charts: dict[str, Chart[Any]] = {}
        for chart in found:
            if (first := charts.setdefault(chart.name, chart)) is not chart:
                check_alike(freeze(first), freeze(chart))
        return charts, updates


def _explain(error: BaseException) -> str:
    """The error with a traceback of the user's own code. A `ChartError` names its own places."""
    if isinstance(error, BaseExceptionGroup):
        return _explain(error.exceptions[0])
    if isinstance(error, ChartError):
        return str(error)
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if _is_users(frame.filename)]
    return "".join(trace.format()).rstrip()


def _is_users(filename: str) -> bool:
    return not (filename.startswith(("<", *OWN_FILES)) or is_installed(Path(filename)))
