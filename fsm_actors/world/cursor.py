"""Runs a world again from a log of its input: for replays, the inspector's past and schema 1.

A log is a sequence of entries. Each has a `tick`, and may have the `input` of a round that followed
that tick. No task runs, as the results of tasks are input too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..chart.chart import freeze
from ..engine.description import describe_on_error
from ..engine.restoring import read_on_error
from ..kernel.inbox import Input
from ..kernel.outside import Ask, Assignment, Command
from ..values.files import Document
from ..values.plain import encode_owned

if TYPE_CHECKING:
    from ..engine.engine import Engine, Work
    from .saving import Catalog


def describe_input(item: Input, task_by_place: bool) -> Document:
    """One input as plain fields, for a log.

    Task numbers restart after a restore or a fork, so `task_by_place` identifies a task by its
    position among the actor's tasks instead.
    """
    actor = item.actor
    fields: Document = {"actor": actor.id}
    if item.command is Command.START:
        fields |= {
            "spawn": actor.plan.name,
            "data": actor.data,
            "name": actor.name,
            "tags": list(actor.tags),
            "on_error": describe_on_error(actor.on_error),
        }
        if actor.spawn_state:
            fields["state"] = tuple(node.key for node in actor.spawn_state)
        return fields
    if item.command is Command.LINK:
        return fields | {"link": list(item.event)}
    if type(item.event) is Assignment:
        return fields | {"set": item.event.fields}
    if item.command is Command.STOP:
        return fields | {"stop": True}
    if item.task is None:
        return fields | {"event": item.event, "ask": item.ask is not None}
    if task_by_place:
        place = list(actor.tasks or ()).index(item.task)
        return fields | {"task_at": place, "event": item.event}
    return fields | {"task": item.task.number, "event": item.event}


def is_void(item: Input) -> bool:
    """Whether the input is the result of a task whose state has ended, and so is dropped."""
    return item.task is not None and item.task not in (item.actor.tasks or ())


def encode_input(item: Input) -> Document:
    # Events are immutable, so reuse the encoding.
    if item.encoded is not None and "ask" in item.encoded:
        return item.encoded | {"ask": item.ask is not None}
    fields = describe_input(item, task_by_place=False)
    tree: Document = encode_owned(f"the recorded input for {item.actor}", fields)
    return tree


def decode_input(engine: Engine, catalog: Catalog, tree: Document) -> Document:
    """What `describe_input` gave, with a spawn's chart in place of its name."""
    actor = engine.actors.get(catalog.revive(tree["actor"]))
    chart = tree.get("spawn") or (actor.plan.name if actor else None)
    fields: Document = catalog.revive(tree, chart)
    return fields | {"spawn": catalog.chart(tree["spawn"])} if "spawn" in tree else fields


class Cursor:
    """A world at some point of a log. A `log` that still grows yields None at its present end."""

    def __init__(self, engine: Engine, log: Iterator[Document | None]) -> None:
        self.engine = engine
        self._log = log
        self._coming: Document | None = None

    @property
    def tick(self) -> int:
        return self.engine.time.tick

    def course(self, until: float = math.inf) -> Iterator[int | Document]:
        """Yields, in order, each tick to run the world up to and each entry to play there."""
        while True:
            entry = self._coming = self._coming or next(self._log, None)
            due = math.inf if entry is None else entry["tick"]
            if self.tick < (goal := min(due, until)) < math.inf:
                yield int(goal)
            elif entry is None or due > until:
                return
            else:
                self._coming = None
                yield entry

    def run(self, play: Callable[[Document], bool], until: float = math.inf) -> Iterator[bool]:
        """Follow the log with no driver. `play` applies an entry, and says if a round must follow.

        Yields False after each entry, and True each time the world is about to leave a tick.
        """
        for step in self.course(until):
            if isinstance(step, int):
                yield True
                self.engine.skip_idle_ticks(step)
                if self.tick < step:
                    self.perform(self.engine.tick())
            else:
                if play(step):
                    self.perform(self.engine.handle_input())
                yield False

    def perform(self, work: Work) -> None:
        self.engine.perform_all(work)
        self.engine.task_requests.clear()


def input_from(engine: Engine, fields: Document) -> Input | None:
    """The input that `fields` describe, or None if its actor or its task has ended."""
    if "spawn" in fields:
        policy = read_on_error(fields["on_error"])
        own = None if policy == engine.options.on_error else policy
        spawn = freeze(fields["spawn"]), fields["data"], fields["name"], fields["tags"]
        # Book no cell: the spawn was accepted once, perhaps on a map that was then in mid-tick.
        return engine.spawn(*spawn, own, fields.get("state"), None, False)
    if (actor := engine.actors.get(fields["actor"])) is None:
        return None
    if "stop" in fields:
        return Input(actor, Command.STOP)
    if "link" in fields:
        return Input(actor, Command.LINK, tuple(fields["link"]))
    if "set" in fields:
        return Input(actor, Command.EVENT, Assignment(fields["set"]), Ask(None))
    if "ask" in fields:
        ask = Ask(fields["event"]) if fields["ask"] else None  # though nobody waits for it
        return Input(actor, Command.EVENT, fields["event"], ask)
    tasks: list[Any] = list(actor.tasks or ())
    for place, task in enumerate(tasks):
        if task.number == fields.get("task") or place == fields.get("task_at"):
            return Input(actor, Command.EVENT, fields["event"], task=task)
    return None
