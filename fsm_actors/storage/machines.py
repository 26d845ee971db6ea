"""Saving a `StateMachine` that runs alone, and changing what a save holds."""

import ast
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ..chart.chart import Chart
from ..chart.events import Key
from ..errors import ChartError
from ..machine.instance import Instance
from ..machine.records import Record
from ..machine.snapshot import capture, key_name, reinstate
from ..machine.state_machine import StateMachine, solo_of
from .classes import KnownClasses
from .errors import SaveError, reading
from .files import Document, FilePath, Migrate, read_save, write_save
from .plain import encode_owned
from .revive import Reviver

Data = TypeVar("Data")

# In the name of a row: "from ['a', 'b'] on Damage to ['c']".
_LIST_OF_STATES = re.compile(
    r"""\b(from|to) (\[(?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?:, )?)*\])"""
)


def save_machine(machine: StateMachine[Any], path: FilePath) -> None:
    """Write all that decides a running machine's future to `path`, atomically."""
    solo = solo_of(machine)
    if not machine.alive or solo.busy:
        raise RuntimeError(f"{machine!r} can be saved only while it runs, and not from its hooks.")
    solo.run(lambda _: None)  # finishes what a failed step left
    instance = solo.instance
    timing = {"seed": solo.seed, "tick": solo.tick, "time": solo.timing}
    saved = encode_owned(repr(machine), capture(instance, instance.now))
    write_save(path, "machine save", encode_owned("the machine", timing), [saved])


def load_machine(
    path: FilePath,
    chart: Chart[Data],
    *,
    observer: Callable[[Record], object] | None = None,
    classes: Iterable[type] = (),
    migrate: Migrate | None = None,
) -> StateMachine[Data]:
    """The machine that `save_machine` wrote, running, with no `enter` hook run again."""
    document = read_save(path, "machine save", migrate)
    reviver = Reviver(KnownClasses([chart], classes), chart.name)
    with reading(os.fspath(path)):
        saved = reviver.revive(document["actors"][0])
        if saved["chart"] != chart.name:
            raise SaveError(f"it holds a machine of chart {saved['chart']!r}, not {chart.name!r}.")
        seed = reviver.revive(document["seed"])
        machine = StateMachine(chart, saved["data"], seed=seed, observer=observer)
        solo = solo_of(machine)
        solo.set_timing(document["tick"], document["time"])
        reinstate_saved(solo.instance, saved, solo.instance.now)
    return machine


def reinstate_saved(machine: Instance, saved: Document, now: float) -> None:
    try:
        reinstate(machine, saved, now)
    except ChartError as error:
        raise SaveError(f"{error} To adapt the file to the chart, pass migrate=.") from None


def rename_state(save: Document, chart: str, old: Key, new: Key) -> None:
    """For a `migrate` function: rename a state wherever the actors of that chart mention it."""
    before, after = key_name(old), key_name(new)

    def name(key: str | None) -> str | None:
        return after if key == before else key

    def in_list(found: re.Match[str]) -> str:
        keys = [after if key == before else key for key in ast.literal_eval(found[2])]
        return f"{found[1]} {sorted(keys) if found[1] == 'from' else keys}"

    def rows(timers: dict[str, object]) -> dict[str, object]:
        return {_LIST_OF_STATES.sub(in_list, row): due for row, due in timers.items()}

    for actor in save["actors"]:
        if actor["chart"] != chart:
            continue
        states = actor.get("states", {})
        visits = states.get("$dict") or list(states.items())  # the first, if a key starts with $
        if visits:
            actor["states"] = {"$dict": [[name(key), visit] for key, visit in visits]}
            if not any(key.startswith("$") for key, _ in actor["states"]["$dict"]):
                actor["states"] = dict(actor["states"]["$dict"])
        for _, visit in visits:
            visit["previous"] = name(visit["previous"])
            visit["way_back"] = [name(key) for key in visit["way_back"]]
            visit["timers"] = rows(visit["timers"])
        for part in ("timers", "cooldowns"):
            if part in actor:
                actor[part] = rows(actor[part])
        for entry in actor.get("postponed", ()):
            entry["by"] = name(entry["by"])
        for names in (*actor.get("history", ()), actor.get("tasks", [])):
            names[:] = map(name, names)
        if isinstance(shown := actor.get("shown"), dict):
            shown["states"] = [name(key) for key in shown["states"]]
