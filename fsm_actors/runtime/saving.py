"""Writes a world's description to a file, and builds a world from one."""

from __future__ import annotations

import types
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..chart.chart import Chart
from ..chart.events import TaskFailed
from ..chart.ids import ActorId
from ..errors import check_number, suggest
from ..machine.snapshot import names_of
from ..storage.classes import KnownClasses
from ..storage.errors import SaveError, reading
from ..storage.files import Document, FilePath, write_save
from ..storage.likeness import check_alike
from ..storage.machines import reinstate_saved
from ..storage.plain import encode_owned
from ..storage.revive import Reviver
from .collector import collector_paused
from .description import Part, describe_world
from .inbox import Command, Input
from .options import OnError, Restart, check_on_error, check_wrap
from .tasks import ActorTask

if TYPE_CHECKING:
    from ..chart.plan import Plan
    from ..machine.host import Task
    from .actor import Actor
    from .board import Shown
    from .runtime import Runtime

KIND = "world save"


@collector_paused()
def write_world(
    runtime: Runtime, path: FilePath, plans: Iterable[Plan], actors: Iterable[Part] | None = None
) -> None:
    """`plans` are those in use. `actors` is for those that run elsewhere."""
    first: dict[str, Plan] = {}
    for plan in plans:
        check_alike(first.setdefault(plan.name, plan), plan)
    write_save(path, KIND, *encode_world(runtime, actors))


def encode_world(
    runtime: Runtime, actors: Iterable[Part] | None = None
) -> tuple[Document, Iterator[Document]]:
    parts = (encode_owned(*part, to_store=True) for part in describe_world(runtime, actors))
    return {"metadata": runtime.metadata, "world": next(parts)}, parts


class Cast:
    """The charts and classes that a file may name."""

    def __init__(self, charts: Iterable[Chart[Any]], classes: Iterable[type]) -> None:
        self.charts: dict[str, Chart[Any]] = {}
        for chart in charts:
            if not isinstance(chart, Chart):
                raise TypeError(f"charts holds {chart!r}. Pass a list of Chart objects.")
            if self.charts.setdefault(chart.name, chart) is not chart:
                raise ValueError(f"charts holds two charts named {chart.name!r}. Pass only one.")
        self._classes = KnownClasses(self.charts.values(), classes)

    def chart(self, name: str) -> Chart[Any]:
        if name not in self.charts:
            hint = f" {suggest(name, self.charts)}" if self.charts else ""
            raise SaveError(
                f"chart {name!r} is needed. Pass it in charts=[...], or assign it at the top level "
                f"of the scenario.{hint}"
            )
        return self.charts[name]

    def revive(self, tree: object, chart: str | None = None) -> Any:
        return Reviver(self._classes, chart).revive(tree)


def read_settings(cast: Cast, tree: Document) -> Document:
    """The arguments of `open_world` that a file decides."""
    saved = cast.revive(tree)
    return {
        "seed": int(saved["seed"]),
        "tick_rate": check_number(saved["tick_rate"], "tick_rate", positive=True),
        "wrap": check_wrap(saved["wrap"]),
        "on_error": read_on_error(saved["on_error"]),
    }


def read_on_error(saved: Any) -> OnError:
    return Restart(**saved) if isinstance(saved, dict) else check_on_error(saved)


@collector_paused()
def populate(runtime: Runtime, document: Document, cast: Cast) -> None:
    """Fill a runtime that has not begun to run."""
    runtime.clock.begin_at(int(document["world"]["tick"]))
    runtime.charts |= cast.charts
    runtime.outside_spawns = runtime.outside_starts = int(document["world"]["spawned"])
    watchers: list[tuple[ActorId, ActorId]] = []
    failed: list[Task] = []
    # The stopped come first, because one of them may have left its name to another.
    for tree in sorted(document["actors"], key=lambda tree: "reason" not in tree):
        with reading(f"actor {tree['id']['$id']}"):
            chart = cast.chart(tree["chart"])  # first, as its classes are found through it
            saved = cast.revive(tree, chart.name)
            actor = restore_actor(runtime, chart, saved)
            watchers += [(watcher, actor.id) for watcher in saved.get("watchers", ())]
            failed += actor.machine.tasks or ()
    # A migration may have removed actors.
    present = {*runtime.actors, *(actor.id for actor in runtime.post.departed)}
    for watcher, target in watchers:
        if watcher in present:
            runtime.post.watches.link(watcher, target)
    for task in failed if runtime.runs_tasks else ():
        assert isinstance(task, ActorTask)
        error = RuntimeError("The task was still running when the world was saved.")
        runtime.inbox.accept(Input(task.actor, Command.EVENT, TaskFailed(error), task=task))


def restore_actor(runtime: Runtime, chart: Chart[Any], saved: Document) -> Actor:
    """All of its description but its watchers. It has no task until `workers.take_on`."""
    actor = (_restore_stopped if "reason" in saved else _restore_running)(runtime, chart, saved)
    _restore_relations(actor, saved)
    return actor


def _restore_running(runtime: Runtime, chart: Chart[Any], saved: Document) -> Actor:
    if saved["id"] in runtime.actors or saved["name"] in runtime.names:
        raise SaveError("another actor has the same id or name.")
    actor = runtime.create(
        ActorId(saved["id"]), chart, saved["data"], saved["name"], saved.get("tags", ()), "stop"
    )
    actor.on_error = read_on_error(saved["on_error"])
    if isinstance(actor.on_error, Restart):
        actor.spawn_data = saved["spawn_data"]
        actor.restart_times = tuple(saved["restart_times"])
    actor.spawn_count = int(saved["spawn_count"])
    machine = actor.machine
    reinstate_saved(machine, saved, runtime.clock.now)
    names = names_of(machine.plan)
    machine.tasks = {ActorTask(actor): names.node(key) for key in saved.get("tasks", ())} or None
    actor.take_note()
    return actor


def _restore_stopped(runtime: Runtime, chart: Chart[Any], saved: Document) -> Actor:
    """It is kept only for its last mail, its watchers and its view."""
    actor = runtime.create_stopped(saved["id"], chart, saved["name"], saved.get("tags", ()))
    actor.machine.reason = saved["reason"]
    return actor


def _restore_relations(actor: Actor, saved: Document) -> None:
    runtime = actor.runtime
    for piece in saved.get("mail", ()):
        runtime.post.outbox += (actor.id, piece["to"], piece["event"])
    runtime.post.new_watches += [(actor.id, who) for who in saved.get("new_watches", ())]
    note = runtime.board.notes[actor]
    if saved["shown"]:
        shown = note if saved["shown"] is True else _read_shown(actor, saved["shown"], note)
        runtime.board.put_up({actor: shown})


def _read_shown(actor: Actor, saved: Document, present: Shown | None) -> Shown:
    names = actor.public.names
    # A field that has become public since shows its present value.
    values = dict(zip(names, present[2] if present else [0] * len(names), strict=True))
    config = names_of(actor.machine.plan).configuration(saved["states"])
    public = types.SimpleNamespace(**values | saved["public"])
    return config.mask, saved["animation"], *actor.public.read(public)
