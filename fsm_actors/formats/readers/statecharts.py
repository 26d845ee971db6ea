"""What SCXML and XState share and `Chart` lacks: done events, and actions of default entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from ...chart.events import Finished, Key, Signal, matches
from ...kernel import primitives
from ...kernel.context import Context
from ..draft import Draft, scripted
from ..expressions.compiler import Step, as_function
from ..expressions.names import Code

Kind: TypeAlias = Literal["state", "parallel", "final", "shallow", "deep"]


@attrs.define(eq=False, repr=False)
class Part:
    """A state as its file describes it."""

    key: str
    place: str
    kind: Kind
    parent: Part | None
    done_event: str = ""
    children: list[Part] = attrs.Factory(list)  # without history states
    initial: tuple[str, ...] = ()
    enter: list[Step] = attrs.Factory(list)
    exit: list[Step] = attrs.Factory(list)
    by_default: list[Step] = attrs.Factory(list)  # run when `initial` is followed
    output: dict[str, Code] = attrs.Factory(dict)  # of a final state: the done event's fields
    survives_crossings: bool = False  # whether a transition between its regions keeps it active

    def __attrs_post_init__(self) -> None:
        if self.parent is not None and not self.is_history:
            self.parent.children.append(self)

    @property
    def is_history(self) -> bool:
        return self.kind in ("shallow", "deep")

    @property
    def inner_key(self) -> str:
        """The key of the state that holds its children.

        The engine exits a parallel state to go from one region to another, and XState does not.
        If that would run actions, the regions go into an extra state inside this one.
        """
        needs_shell = self.survives_crossings and (self.enter or self.exit)
        return f"{self.key} (regions)" if needs_shell else self.key

    def ancestors(self) -> Iterator[Part]:
        part = self
        while part.parent is not None:
            yield (part := part.parent)

    def is_done(self, me: Context[Any]) -> bool:
        if self.kind == "parallel":
            return all(child.is_done(me) for child in self.children)
        finals = [self] if self.kind == "final" else self.children
        return any(part.kind == "final" and me.in_state(part.key) for part in finals)


def event_with(me: Context[Any], name: str, fields: dict[str, Code]) -> str | Signal:
    return Signal(name, {key: code(me, None) for key, code in fields.items()}) if fields else name


def announce_done(me: Context[Any], final: Part) -> bool:
    """Raises the done events that entering `final` causes. True if they reach the top."""
    outer = final.parent
    if outer and outer.kind != "parallel":
        primitives.announce(me, event_with(me, outer.done_event, final.output))
        outer = outer.parent
    while outer and outer.kind == "parallel" and outer.is_done(me):
        primitives.announce(me, outer.done_event)
        outer = outer.parent
    return outer is None


@attrs.frozen
class Transition:
    place: str
    source: Part
    on: Sequence[str]  # none for an eventless transition
    when: Step | None
    targets: tuple[str, ...]
    steps: list[Step]
    reenter: bool | None


def declare(draft: Draft, parts: Sequence[Part], transitions: Sequence[Transition]) -> None:
    defaults = _DefaultEntries(parts, draft.initial) if any(p.by_default for p in parts) else None
    for part in parts:
        _declare_state(draft, part, defaults)
    for row in transitions:
        if defaults and row.targets:
            row.steps.append(defaults.heading_for(row.targets))
        draft.add_row(
            row.place,
            row.source.key,
            to=row.targets or None,
            on=tuple(row.on) or None,
            when=_condition(row),
            do=as_function(*row.steps) if row.steps else None,
            immediate=not row.on,
            reenter=row.reenter if row.targets else None,
        )


def _declare_state(draft: Draft, part: Part, defaults: _DefaultEntries | None) -> None:
    parent = part.parent
    options: dict[str, Any] = {
        "parent": parent and parent.inner_key,
        "initial": part.initial or None,
    }
    if part.is_history:
        draft.add_state(part.place, part.key, history=part.kind, **options)
        return
    enter = [*part.enter, defaults.entering(part)] if defaults and part.children else part.enter
    has_shell = part.inner_key != part.key
    draft.add_state(
        part.place,
        part.key,
        behavior=scripted({"enter": enter, "exit": part.exit}),
        # The engine has no final regions, but `is_done` counts them all the same.
        final=part.kind == "final" and not (parent and parent.kind == "parallel"),
        parallel=part.kind == "parallel" and bool(part.children) and not has_shell,
        **options,
    )
    if has_shell:
        draft.add_state(part.place, part.inner_key, parent=part.key, parallel=True)


def _condition(row: Transition) -> Callable[..., Any] | None:
    when = row.when
    if not matches(tuple(row.on), Finished(row.source.key)):
        return as_function(when) if when else None

    # The engine's own `Finished` exists in neither standard, so not even "*" may see it.
    def holds(me: Context[Any], dt: None) -> object:
        return not isinstance(me.event, Finished) and (when is None or when.code(me, dt))

    return as_function(Step(holds, when.caption if when else ""))


class _DefaultEntries:
    """Runs the actions on `initial` and on a history's default, only when those are followed.

    A transition leaves a note for each state that it enters on the way to a deeper target. A state
    that finds no note on entry is following its `initial`. Entering removes the note.
    """

    def __init__(self, parts: Sequence[Part], initial: tuple[str, ...]) -> None:
        self.parts: dict[Key, Part] = {part.key: part for part in parts}
        self.initial = initial
        self.notes: dict[tuple[Context[Any], Key], list[Step]] = {}

    def heading_for(self, targets: tuple[str, ...]) -> Step:
        return Step(lambda me, dt: self.note(me, targets))

    def note(self, me: Context[Any], targets: tuple[str, ...], entering: str | None = None) -> None:
        for key in primitives.states_above(me, targets):
            if key in self.parts and (key == entering or not me.in_state(key)):
                self.notes.setdefault((me, key), [])
        for part in map(self.parts.__getitem__, targets):
            if part.is_history and part.parent and not primitives.remembers(me, part.key):
                self.notes.get((me, part.parent.key), []).extend(part.by_default)

    def entering(self, part: Part) -> Step:
        def run(me: Context[Any], dt: None) -> None:
            if part.parent is None and me.previous is None:
                self.note(me, self.initial, part.key)
            steps = self.notes.pop((me, part.key), None)
            if steps is None:
                self.note(me, part.initial, part.key)
                steps = [*part.by_default, *self.notes.pop((me, part.key), ())]
            for step in steps:
                step.code(me, dt)

        return Step(run, "; ".join(step.caption for step in part.by_default))
