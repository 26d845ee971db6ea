"""Plays a recording back, and says where it parts from the run that was recorded."""

from __future__ import annotations

import contextlib
import json
import math
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, TypeAlias

import attrs
import trio

from ..chart.chart import Chart
from ..errors import check_count
from ..machine.records import Record
from ..runtime.inbox import Command, Input
from ..runtime.lifetime import restored, running
from ..runtime.recording import KIND, take_fingerprints
from ..runtime.saving import Cast, read_on_error
from ..runtime.tasks import ActorTask
from ..runtime.waiters import Ask
from ..runtime.world import World
from ..storage.digest import DIGEST_VERSION
from ..storage.errors import SaveError, reading
from ..storage.files import Document, FilePath, check_header, read_text
from .runs import DEFAULT_ACTORS_PER_TASK, digest_if_plain
from .scenarios import ScenarioLike, Values, find_cast, load_scenario, stored_parameters

ReplaySource: TypeAlias = ScenarioLike | Iterable[Chart[Any]]


@attrs.frozen
class Divergence:
    """The replay matched the recording at `last_match`, and at `tick` these `actors` differed."""

    tick: int
    last_match: int
    actors: tuple[str, ...]

    def __str__(self) -> str:
        more = f" and {len(self.actors) - 3} more" if len(self.actors) > 3 else ""
        who = f", in {', '.join(self.actors[:3])}{more}" if self.actors else ""
        return f"The replay diverged between ticks {self.last_match} and {self.tick}{who}."


@attrs.frozen(kw_only=True)
class ReplayResult:
    """Where a replay ended. `cut_off` says that the recording has no ending, as after a kill."""

    seed: int
    ticks: int
    digest: str | None
    divergence: Divergence | None
    digests_checked: int
    cut_off: bool


class Replay:
    """A paused `world`, and the recorded input that it has yet to be given. Made by `open_replay`.

    `last_tick` is where the recording ends. `divergence` is `None` for as long as the two match.
    """

    def __init__(self, world: World, place: str, cast: Cast, entries: list[Document]) -> None:
        self.world = world
        self.last_tick: int = entries[-1]["tick"] if entries else world.tick
        self.divergence: Divergence | None = None
        self._place, self._cast = place, cast
        self._entries = deque(entries)
        self._cut_off = not (entries and entries[-1].get("end"))
        self._checked, self._last_match = 0, world.tick

    async def advance(self, until: int | None = None) -> None:
        """Run to that tick and the input that followed it, or to the end, or to a divergence."""
        limit = math.inf if until is None else check_count(until, "until", least=0)
        while self._entries and self.divergence is None:
            entry = self._entries[0]
            if (ticks := min(entry["tick"], limit) - self.world.tick) > 0:
                await self.world.step(int(ticks))
            if entry["tick"] > limit:
                return
            self._entries.popleft()
            with reading(f"{self._place}, at tick {entry['tick']}"):
                for item in entry.get("input", ()):
                    self._give(item)
            with trio.CancelScope(shield=True):
                await self.world.settle()
            if "digest" in entry:
                self._compare(entry)

    def result(self) -> ReplayResult:
        """Where it has got to."""
        return ReplayResult(
            seed=self.world.seed,
            ticks=self.world.tick,
            digest=digest_if_plain(self.world),
            divergence=self.divergence,
            digests_checked=self._checked,
            cut_off=self._cut_off,
        )

    def _give(self, tree: Document) -> None:
        runtime = self.world._runtime
        item = self._cast.revive(tree, tree.get("spawn"))
        if "spawn" in item:
            if item["name"] in runtime.names:  # its holder should have stopped by now
                holder = (str(runtime.names[item["name"]]),)
                self.divergence = Divergence(self.world.tick, self._last_match, holder)
                return
            chart, policy = self._cast.chart(item["spawn"]), read_on_error(item["on_error"])
            runtime.spawn(chart, item["data"], item["name"], item["tags"], policy)
        elif (actor := runtime.actors.get(item["actor"])) is None:
            return  # it had stopped by the time the input was handled
        elif "stop" in item:
            runtime.inbox.accept(Input(actor, Command.STOP))
        elif "task" in item:
            for task in actor.machine.tasks or ():
                if isinstance(task, ActorTask) and task.number == item["task"]:
                    runtime.inbox.accept(Input(actor, Command.EVENT, item["event"], task=task))
        else:
            ask = Ask(runtime.waiters, item["event"]) if item["ask"] else None
            if ask is not None:
                ask.gone = True  # nobody waits for the answer
            runtime.inbox.accept(Input(actor, Command.EVENT, item["event"], ask))

    def _compare(self, entry: Document) -> None:
        runtime = self.world._runtime
        here = take_fingerprints(runtime)
        self._checked += 1
        if here["digest"] == entry["digest"]:
            self._last_match = entry["tick"]
            return
        names = {str(actor.id): str(actor) for actor in runtime.actors.values()}
        ours, theirs = here["actors"], entry.get("actors", {})
        differing = [who for who in theirs | ours if ours.get(who) != theirs.get(who)]
        actors = tuple(names.get(who, f"actor {who}") for who in differing)
        self.divergence = Divergence(entry["tick"], self._last_match, actors)


@contextlib.asynccontextmanager
async def open_replay(
    source: ReplaySource,
    path: FilePath,
    params: Values | None = None,
    *,
    classes: Iterable[type] = (),
    observer: Callable[[Record], object] | None = None,
) -> AsyncIterator[Replay]:
    """Step through a recording: `await it.advance(tick)`, then look at `it.world`.

    `source` is the scenario, or a list of the charts. No task is started, and no exit hook runs
    at the end. `params` is needed only for those that have no form as text.
    """
    header, entries = _read_recording(path)
    if isinstance(source, Iterable) and not isinstance(source, str):
        cast = Cast(source, classes)
    else:
        scenario = load_scenario(source)
        with reading(os.fspath(path)):
            metadata, seed = dict(header["metadata"]), header["world"]["seed"]
        params = stored_parameters(scenario, metadata, params or {})
        charts, found = await find_cast(scenario, params, seed if type(seed) is int else 0)
        cast = Cast(charts, [*classes, *found])
    options = {"actors_per_task": DEFAULT_ACTORS_PER_TASK, "observer": observer}
    runtime = restored(os.fspath(path), header, cast, options, paused=True, runs_tasks=False)
    async with running(runtime) as world:
        try:
            await world.settle()
            yield Replay(world, os.fspath(path), cast, entries)
        finally:
            runtime.suspended = True


def replay(
    source: ReplaySource,
    path: FilePath,
    params: Values | None = None,
    *,
    until: int | None = None,
    classes: Iterable[type] = (),
    observer: Callable[[Record], object] | None = None,
) -> ReplayResult:
    """Play a recording flat out, up to the tick `until`. See `open_replay` for the rest."""

    async def play() -> ReplayResult:
        async with open_replay(source, path, params, classes=classes, observer=observer) as playing:
            await playing.advance(until)
            return playing.result()

    return trio.run(play)


def _read_recording(path: FilePath) -> tuple[Document, list[Document]]:
    lines = [
        (n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip("\0\r \t")
    ]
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
            elif parsed[0].get("digests") != DIGEST_VERSION:
                entry.pop("digest", None)  # another release's cannot be compared
            parsed.append(entry)
    if not parsed:
        raise SaveError(f"{os.fspath(path)}: it is empty.")
    return parsed[0], parsed[1:]
