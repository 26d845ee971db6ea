"""Events that wait until a state is left."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from ..chart.configuration import kind_of
from ..errors import ChartError, label

if TYPE_CHECKING:
    from .machine import Letter, Machine, Visit


@attrs.define(eq=False, weakref_slot=False)
class Run:
    """Consecutive postponed events of one kind, so that a long queue can be moved as a whole."""

    letters: deque[Letter]
    holder: Visit | None = None


@attrs.define(eq=False, weakref_slot=False)
class Backlog:
    postponed: list[Run] = attrs.Factory(list)
    released: deque[Run] = attrs.Factory(deque)  # to be offered again, oldest first
    size: int = 0  # the letters in `postponed`
    newest: Letter | None = None  # the latest letter that was ever postponed here

    def runs(self) -> list[Run]:
        return sorted([*self.postponed, *self.released], key=lambda run: run.letters[0].serial)

    def hold_the_rest(self, rest: Run, limit: float) -> None:
        """Postpone the remainder of a run in one go.

        `rest` is the first released run, and the letter before it was just postponed again.
        """
        if self.size + len(rest.letters) <= limit:
            first = self.postponed.pop()
            self.size += len(rest.letters)
            rest.letters.appendleft(first.letters[0])
            rest.holder = first.holder
            self.postponed.append(self.released.popleft())


def postpone(machine: Machine, letter: Letter, holder: Visit) -> None:
    if _backlog_of(machine).size >= (limit := machine.plan.max_postponed):
        machine.hook, machine.visit = "postpone", holder
        raise ChartError(
            f"{label(holder.node.key)} has postponed {limit:,.0f} events, which is the limit. "
            "Leave the state sooner, handle the event in it, or raise Chart(max_postponed=...)."
        )
    add_letter(machine, letter, holder)
    if letter.asker is not None:
        machine.asker = None


def add_letter(machine: Machine, letter: Letter, holder: Visit) -> None:
    backlog = _backlog_of(machine)
    runs = backlog.postponed
    backlog.size += 1
    if not letter.serial:
        before = _stamp(machine, letter)
        follows = runs and runs[-1].holder is holder and runs[-1].letters[-1] is before
        if follows and before and kind_of(before.event) == kind_of(letter.event):
            return runs[-1].letters.append(letter)
    runs.append(Run(deque([letter]), holder))


def add_released(machine: Machine, letter: Letter) -> None:
    _stamp(machine, letter)
    _backlog_of(machine).released.append(Run(deque([letter])))
    machine.pending = True


def release(machine: Machine) -> None:
    """Offer again, oldest first, the events whose state has been left."""
    if (backlog := machine.backlog) is not None and backlog.postponed:
        runs = backlog.runs()
        backlog.postponed = [run for run in runs if run.holder and not run.holder.ended]
        backlog.released = deque(run for run in runs if not run.holder or run.holder.ended)
        backlog.size = sum(len(run.letters) for run in backlog.postponed)
        machine.pending = True


def release_all(machine: Machine) -> None:
    machine.backlog = Backlog(released=deque(_backlog_of(machine).runs()))


def take_all(machine: Machine) -> list[Letter]:
    """Remove the events that are still waiting, oldest first."""
    backlog, machine.backlog = machine.backlog, None
    return [letter for run in backlog.runs() for letter in run.letters] if backlog else []


def postponed_letters(machine: Machine) -> Iterator[tuple[Letter, Visit]]:
    """The waiting letters that still matter, oldest first, each with the visit that holds it.

    Call this only between two steps.
    """
    runs = machine.backlog.postponed if machine.backlog else []
    for run in sorted(runs, key=lambda run: run.letters[0].serial):
        assert run.holder is not None
        for letter in run.letters:
            if not (letter.only_for and letter.only_for.ended):
                yield letter, run.holder


def _backlog_of(machine: Machine) -> Backlog:
    if machine.backlog is None:
        machine.backlog = Backlog()
    return machine.backlog


def _stamp(machine: Machine, letter: Letter) -> Letter | None:
    """Make `letter` the newest, and return the letter that was the newest."""
    backlog = _backlog_of(machine)
    machine.serial = letter.serial = machine.serial + 1
    before, backlog.newest = backlog.newest, letter
    return before
