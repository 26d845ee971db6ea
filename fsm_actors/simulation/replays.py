"""Plays a recording back, and says where it parts from the run that was recorded."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import platform
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import trio

from ..chart.chart import Chart
from ..engine.reloading import Updates, updates_in
from ..errors import check_count
from ..kernel.records import Record
from ..values.digest import KNOWN_DIGESTS
from ..values.errors import SaveError, reading
from ..values.files import Document, FilePath, check_header, read_lines
from ..world.cursor import Cursor, decode_input, input_from
from ..world.opening import resume
from ..world.recording import KIND, take_fingerprints
from ..world.saving import Catalog
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import running
from ..world.world import World, driver_of
from .runs import digest_if_plain
from .scenarios import ScenarioLike, Values, load_scenario, options_of
from .starting import DEFAULT_ACTORS_PER_TASK, read_origin, rehearse

if TYPE_CHECKING:
    from ..maps import Space

ReplaySource: TypeAlias = ScenarioLike | Iterable[Chart[Any]]


@attrs.frozen
class Divergence:
    """The replay matched the recording at `last_match`, and at `tick` these `actors` differed.

    `other_python` is the version of Python that made the recording, if it is not this one.
    """

    tick: int
    last_match: int
    actors: tuple[str, ...]
    other_python: str | None = None

    def __str__(self) -> str:
        more = f" and {len(self.actors) - 3} more" if len(self.actors) > 3 else ""
        who = f", in {', '.join(self.actors[:3])}{more}" if self.actors else ""
        text = f"The replay diverged between ticks {self.last_match} and {self.tick}{who}."
        if self.other_python is None:
            return text
        return (
            f"{text} It was recorded on Python {self.other_python}, and this is "
            f"{platform.python_version()}, whose arithmetic may differ. Replay it on that version."
        )


@attrs.frozen(kw_only=True)
class ReplayResult:
    """Where a replay ended. `cut_off` says that the recording has no ending, as after a kill.

    `stopped` is a message if the replay came to a recorded reload and was given no charts for it.
    """

    seed: int
    ticks: int
    digest: str | None
    divergence: Divergence | None
    digests_checked: int
    cut_off: bool
    stopped: str | None = None


class Replay:
    """A paused `world`, and the recorded input that it has yet to be given. Made by `open_replay`.

    `last_tick` is where the recording ends. `divergence` is `None` while the replay matches the
    recording. `stopped` is `None` until the replay comes to a reload for which it has no charts.
    """

    def __init__(
        self,
        world: World,
        place: str,
        catalog: Catalog,
        reloads: Iterable[Callable[[], Awaitable[tuple[Catalog, Updates]]]],
        header: Document,
        entries: list[Document],
    ) -> None:
        """@private"""
        self.world = world
        self.last_tick: int = entries[-1]["tick"] if entries else world.tick
        self.divergence: Divergence | None = None
        self.stopped: str | None = None
        self._place, self._header = place, header
        self._catalog, self._reloads = catalog, list(reloads)
        self._cursor = Cursor(driver_of(world).engine, iter(entries))
        self._cut_off = not (entries and entries[-1].get("end"))
        self._checked, self._last_match = 0, world.tick

    async def advance(self, until: int | None = None) -> None:
        """Run to that tick and the input that followed it, or to the end, or to a divergence."""
        until = self.last_tick if until is None else check_count(until, "until", least=0)
        course = self._cursor.course(min(until, self.last_tick))
        while not (self.divergence or self.stopped) and (step := next(course, None)) is not None:
            if isinstance(step, int):
                await self.world.step(step - self.world.tick)
                continue
            with reading(f"{self._place}, at tick {step['tick']}"):
                for tree in step.get("input", ()):
                    self._give(tree)
            with trio.CancelScope(shield=True):
                if "reload" in step:
                    await self._reload(step)
                await self.world.settle()
            if "digest" in step:
                self._compare(step)

    def result(self) -> ReplayResult:
        """Where the replay is now, and whether it has matched the recording so far."""
        return ReplayResult(
            seed=self.world.seed,
            ticks=self.world.tick,
            digest=digest_if_plain(self.world),
            divergence=self.divergence,
            digests_checked=self._checked,
            cut_off=self._cut_off,
            stopped=self.stopped,
        )

    async def _reload(self, entry: Document) -> None:
        needs_code = self._reloads and (entry["reload"] or "params" not in entry)
        catalog, known = await self._reloads.pop(0)() if needs_code else (Catalog((), ()), {})
        given = catalog.charts
        if missing := [name for name in entry["reload"] if name not in given]:
            self.stopped = (
                f"At tick {entry['tick']} the run reloaded {', '.join(map(repr, missing))}. To go "
                "on, give the replay those charts as they were then: one `--reload SCENARIO`, or "
                "one item of `reloads`, for each reload in turn."
            )
            return
        charts = {name: given[name] for name in entry["reload"]}
        migrate = (lambda _: entry["migrated"]) if "migrated" in entry else None
        updates = {name: known[name] for name in entry.get("updates", ()) if name in known}
        self._catalog = self._catalog.with_charts(charts)
        params = self._catalog.revive(entry.get("params"))
        await self.world.reload(charts.values(), migrate=migrate, updates=updates, params=params)

    def _give(self, tree: Document) -> None:
        driver = driver_of(self.world)
        fields = decode_input(driver.engine, self._catalog, tree)
        # In the recorded run this name was free, so its holder should have stopped.
        if "spawn" in fields and (holder := driver.engine.names.get(fields["name"])):
            self._diverge(self.world.tick, (str(holder),))
        elif item := input_from(driver.engine, fields):
            driver.accept(item)

    def _compare(self, entry: Document) -> None:
        engine = driver_of(self.world).engine
        here = take_fingerprints(engine, self._header["digests"])
        self._checked += 1
        if here["digest"] == entry["digest"]:
            self._last_match = entry["tick"]
            return
        names = {str(actor.id): str(actor) for actor in engine.actors.values()}
        ours, theirs = here["actors"], entry.get("actors", {})
        differing = [who for who in theirs | ours if ours.get(who) != theirs.get(who)]
        actors = tuple(names.get(who, f"actor {who}") for who in differing)
        self._diverge(entry["tick"], actors)

    def _diverge(self, tick: int, actors: tuple[str, ...]) -> None:
        python = self._header.get("python")
        is_other = isinstance(python, str) and python != platform.python_version()
        self.divergence = Divergence(tick, self._last_match, actors, python if is_other else None)


@contextlib.asynccontextmanager
async def open_replay(
    source: ReplaySource,
    path: FilePath,
    params: Values | None = None,
    *,
    classes: Iterable[type] = (),
    observer: Callable[[Record], object] | None = None,
    space: Space | None = None,
    reloads: Iterable[ReplaySource] = (),
) -> AsyncIterator[Replay]:
    """Step through a recording: `await it.advance(tick)`, then look at `it.world`.

    `source` is the scenario, or a list of the charts. No task is started, and no exit hook runs
    at the end. `params` is needed only for parameters that a recording cannot hold, and `space`
    for a map that is not the scenario's. `reloads` has a source for each recorded reload.
    """
    header, entries = _read_recording(path)
    classes = list(classes)

    async def load(each: ReplaySource) -> tuple[Catalog, Updates]:
        nonlocal space
        if isinstance(each, Iterable) and not isinstance(each, str):
            return Catalog(each, classes), {}
        scenario = load_scenario(each)
        values, seed = read_origin(scenario, path, header, params or {})
        declared = options_of(scenario, values, seed)
        updates = updates_in(declared.get("space"))
        space = declared["space"] = space or declared.get("space")
        charts, found = await rehearse(scenario, values, declared | {"seed": seed})
        return Catalog(charts, [*classes, *found]), updates

    catalog, _ = await load(source)
    # A reload's source is loaded only at its tick, as its modules replace the earlier ones.
    later = [functools.partial(load, each) for each in reloads]
    options = {"actors_per_task": DEFAULT_ACTORS_PER_TASK, "observer": observer, "space": space}
    driver = resume(functools.partial(TrioDriver, runs_tasks=False), path, header, catalog, options)
    driver.engine.keep_rules_of(header["version"])
    async with running(driver) as world:
        try:
            await world.settle()
            yield Replay(world, os.fspath(path), catalog, later, header, entries)
        finally:
            driver.abandon()


def replay(
    source: ReplaySource,
    path: FilePath,
    params: Values | None = None,
    *,
    until: int | None = None,
    classes: Iterable[type] = (),
    observer: Callable[[Record], object] | None = None,
    space: Space | None = None,
    reloads: Iterable[ReplaySource] = (),
) -> ReplayResult:
    """Play a recording flat out, up to the tick `until`. See `open_replay` for the rest."""

    async def play() -> ReplayResult:
        async with open_replay(
            source, path, params, classes=classes, observer=observer, space=space, reloads=reloads
        ) as playing:
            await playing.advance(until)
            return playing.result()

    return trio.run(play)


def _read_recording(path: FilePath) -> tuple[Document, list[Document]]:
    lines = [(n, line) for n, line in enumerate(read_lines(path), 1) if line.strip("\0\n \t")]
    parsed: list[Document] = []
    for number, line in lines:
        with reading(f"{os.fspath(path)}, line {number}"):
            try:
                entry = json.loads(line)
            except json.JSONDecodeError:
                if parsed and number == lines[-1][0]:
                    break  # cut off by a kill
                problem = "is damaged" if parsed else f"is damaged, or not an fsm_actors {KIND}"
                raise SaveError(f"it {problem}.") from None
            if not parsed:
                check_header(entry, KIND)
            elif check_count(entry["tick"], "tick", least=0) < parsed[-1].get("tick", 0):
                raise SaveError("it is out of order.")
            elif parsed[0].get("digests") not in KNOWN_DIGESTS:
                entry.pop("digest", None)  # A later release's digests cannot be compared.
            parsed.append(entry)
    if not parsed:
        raise SaveError(f"{os.fspath(path)}: it is empty.")
    return parsed[0], parsed[1:]
