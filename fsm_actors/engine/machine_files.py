"""Saves and loads a lone `StateMachine`. World saves share the helpers for chart tables."""

import logging
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ..chart.chart import Chart
from ..chart.names import Entry, Match, names_of
from ..chart.plan import Node, Plan
from ..errors import ChartError
from ..kernel import steps
from ..kernel.machine import Machine
from ..kernel.records import Record
from ..kernel.snapshots import capture, reinstate
from ..values.classes import KnownClasses
from ..values.errors import SaveError, reading
from ..values.files import Document, FilePath, Migrate, read_save, write_save
from ..values.plain import encode_owned
from ..values.revive import Reviver
from .state_machine import StateMachine, solo_of

Data = TypeVar("Data")

logger = logging.getLogger("fsm_actors")


def save_machine(machine: StateMachine[Any], path: FilePath) -> None:
    """Write all that decides a running machine's future to `path`, atomically.

    Raises `RuntimeError` if the machine is not running or the caller is one of its hooks, and
    `TypeError` if it holds a value that is not plain.
    """
    solo = solo_of(machine)
    if not machine.alive or solo.busy:
        raise RuntimeError(f"{machine!r} can be saved only while it runs, and not from its hooks.")
    solo.run(lambda _: None)  # finishes what a failed step left
    own: dict[str, object] = {"seed": solo.seed, "tick": solo.tick, "time": solo.timing}
    own |= {"params": dict(solo.params)} if solo.params else {}
    saved = encode_owned(repr(machine), capture(solo))
    head = encode_owned("the machine", own) | {"charts": tables_of([solo.plan])}
    write_save(path, "machine save", head, [saved])


def load_machine(
    path: FilePath,
    chart: Chart[Data],
    *,
    observer: Callable[[Record], object] | None = None,
    classes: Iterable[type] = (),
    migrate: Migrate | None = None,
) -> StateMachine[Data]:
    """The running machine that `save_machine` wrote to `path`, fitted to `chart`.

    Only states that are new since the save run `enter`. `observer` is as for `StateMachine`.
    `classes` adds classes that the chart's code does not mention, and `migrate` may first change
    the file's JSON. Raises `SaveError` if the file is damaged or does not fit the chart.
    """
    document = read_save(path, "machine save", migrate)
    reviver = Reviver(known := KnownClasses([chart], classes), chart.name)
    with reading(os.fspath(path)):
        saved = reviver.revive(document["actors"][0])
        if saved["chart"] != chart.name:
            raise SaveError(f"it holds a machine of chart {saved['chart']!r}, not {chart.name!r}.")
        seed = reviver.revive(document["seed"])
        params = Reviver(known, chart.name).revive(document.get("params", {}))
        machine = StateMachine(chart, saved["data"], seed=seed, observer=observer, params=params)
        solo = solo_of(machine)
        solo.set_timing(document["tick"], document["time"])
        match = match_in(document, solo.plan)
        new_states = reinstate_saved(solo, saved, solo.now, match)
    for doubt in match.doubts:
        logger.warning("%s: %s", os.fspath(path), doubt)
    if new_states:
        solo.run(steps.enter_new_states, new_states)
    elif match.has_new_immediates:
        solo.run(steps.settle)
    solo.run(steps.review)  # A rate function may give another value than when it was saved.
    return machine


def tables_of(plans: Iterable[Plan]) -> Document:
    """A file's table of transitions for each chart, by which a changed chart is matched."""
    names = {plan.name: names_of(plan) for plan in plans}
    return {
        chart: [list(entry) for entry in (*names[chart].table.values(), names[chart].immediates)]
        for chart in sorted(names)
    }


def match_in(document: Document, plan: Plan) -> Match:
    table = document.get("charts", {}).get(plan.name)
    return Match(names_of(plan), None if table is None else [Entry(*row) for row in table])


def reinstate_saved(
    machine: Machine, saved: Document, now: float, match: Match
) -> tuple[Node, ...]:
    try:
        return reinstate(machine, saved, now, match)
    except ChartError as error:
        raise SaveError(f"{error} To adapt the file to the chart, pass migrate=.") from None
