"""Events that wait until a state is left."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from ..chart.configuration import kind_of
from ..errors import ChartError, label
from .instance import Instance, Letter, Run, Visit


def postpone(machine: Instance, letter: Letter, holder: Visit) -> None:
    if machine.backlog >= (limit := machine.plan.max_postponed):
        machine.hook, machine.visit = "postpone", holder
        raise ChartError(
            f"{label(holder.node.key)} has postponed {limit:,.0f} events, which is the limit. "
            "Leave the state sooner, handle the event in it, or raise Chart(max_postponed=...)."
        )
    add_letter(machine, letter, holder)
    if letter.asker is not None:
        machine.asker = None


def add_letter(machine: Instance, letter: Letter, holder: Visit) -> None:
    runs = machine.postponed = machine.postponed or []
    machine.backlog += 1
    if not letter.serial:
        letter.serial = machine.next_serial()
        before, machine.newest = machine.newest, letter
        follows = runs and runs[-1].holder is holder and runs[-1].letters[-1] is before
        if follows and before and kind_of(before.event) == kind_of(letter.event):
            return runs[-1].letters.append(letter)
    runs.append(Run(deque([letter]), holder))


def hold_the_rest(machine: Instance, rest: Run) -> None:
    """`rest` is first among the released, and its first letter has just been postponed again."""
    assert machine.postponed
    assert machine.released
    if machine.backlog + len(rest.letters) <= machine.plan.max_postponed:
        first = machine.postponed.pop()
        machine.backlog += len(rest.letters)
        rest.letters.appendleft(first.letters[0])
        rest.holder = first.holder
        machine.postponed.append(machine.released.popleft())


def release(machine: Instance) -> None:
    """Offer again, oldest first, the events whose state has been left."""
    newest, runs = machine.newest, machine.take_runs()
    machine.postponed = [run for run in runs if run.holder and not run.holder.ended]
    machine.released = deque(run for run in runs if not run.holder or run.holder.ended)
    machine.backlog = sum(len(run.letters) for run in machine.postponed)
    machine.newest, machine.pending = newest, True


def postponed_letters(machine: Instance) -> Iterator[tuple[Letter, Visit]]:
    """Between two steps: each that still matters, oldest first, with the visit that holds it."""
    for run in sorted(machine.postponed or (), key=lambda run: run.letters[0].serial):
        assert run.holder is not None
        for letter in run.letters:
            if not (letter.only_for and letter.only_for.ended):
                yield letter, run.holder
