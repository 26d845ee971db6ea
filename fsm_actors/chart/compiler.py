"""Turns a chart's declarations into a `Plan`, and finds mistakes that span declarations."""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs

from ..errors import ChartError, label, suggest
from .declarations import RESUME, Definition, Marker, RowDeclaration, StateDeclaration
from .events import Finished, Key, covers, matches, topic_of
from .keys import KeyMap
from .plan import Choice, Node, Plan, Row, why_not_together

MAX_DEPTH = 100


@attrs.frozen
class Problem:
    """A mistake in a chart, and the `place` of the declaration that has it."""

    place: str
    text: str


def find_problems(definition: Definition) -> list[Problem]:
    return _Compiler(definition).problems


def compile_plan(definition: Definition, chart: object) -> Plan:
    """The plan for `definition`. Raises a `ChartError` with a line for each problem."""
    compiled, name = _Compiler(definition), definition.name
    if compiled.problems:
        lines = (f"Chart {name!r}, {each.place}: {each.text}" for each in compiled.problems)
        raise ChartError("\n".join(lines))
    return Plan(
        chart,
        name,
        definition.data_class,
        definition.public,
        compiled.nodes,
        compiled.by_key,
        has_history=any(node.history for node in compiled.nodes),
        has_includes=any(node.includes for node in compiled.nodes),
        phases=tuple({row.phase: None for row in definition.rows if row.phase is not None}),
        max_postponed=definition.max_postponed,
    )


class _Compiler:
    def __init__(self, chart: Definition) -> None:
        self.chart = chart
        self.root = Node("", 0, None)
        self.nodes = [self.root]
        self.by_key: KeyMap[Node] = KeyMap()
        self.problems: list[Problem] = []
        self.build_tree()
        if self.problems:
            return  # All the rest needs a sound tree.
        self.check_public()
        self.set_initial(self.root, chart.initial, chart.place)
        for node in self.nodes[1:]:
            state = chart.states[node.key]
            self.check_shape(node, state.place)
            self.set_initial(node, state.initial, state.place)
        named: dict[str, RowDeclaration] = {}
        for number, row in enumerate(chart.rows):
            self.add_row(number, row)
            if row.id is not None and (first := named.setdefault(row.id, row)) is not row:
                self.problem(row.place, f"the id {row.id!r} is that of {first.place}. Rename one.")

    def problem(self, place: str, text: str) -> None:
        self.problems.append(Problem(place, text))

    def unknown(self, key: Key, what: str, place: str) -> None:
        hint = suggest(key, self.chart.states)
        if what == "source" and key in ("*", "ANY", "any"):
            hint = "For every state, import ANY from fsm_actors."
        self.problem(place, f"unknown {what} {label(key)}. {hint}")

    def build_tree(self) -> None:
        states = self.chart.states
        if not states:
            self.problem(self.chart.place, "it has no states. Call add_state first.")
        children: KeyMap[list[StateDeclaration]] = KeyMap()
        for state in states.values():
            children.setdefault(self.root.key if state.parent is None else state.parent, []).append(
                state
            )
            if state.parent is not None and state.parent not in states:
                self.unknown(state.parent, "parent", state.place)
        self.add_children(self.root, children)
        self.root.end = len(self.nodes)
        if self.problems:
            return
        for key, state in states.items():
            if key not in self.by_key:
                self.problem(state.place, "its parents form a circle. Remove one `parent`.")

    def add_children(self, parent: Node, children: KeyMap[list[StateDeclaration]]) -> None:
        for state in children.get(parent.key, ()):
            if len(parent.ancestors) >= MAX_DEPTH:
                self.problem(state.place, f"it is nested over {MAX_DEPTH} deep. Flatten the chart.")
                return
            node = Node(
                state.key,
                len(self.nodes),
                parent,
                behavior=state.behavior,
                animation=state.animation,
                final=state.final,
                parallel=state.parallel,
                history=state.history,
                postpone=state.postpone,
                includes=state.includes,
                aliases={self.by_key[scope]: key for scope, key in state.aliases},
            )
            node.scope = next(iter(node.aliases), None)
            for scope, key in node.aliases.items():
                scope.members[key] = node
            self.nodes.append(node)
            self.by_key[state.key] = node
            (parent.histories if state.history else parent.children).append(node)
            self.add_children(node, children)
            node.end = len(self.nodes)

    def check_public(self) -> None:
        cls = self.chart.data_class
        # Only slots prove that an instance cannot gain the field later.
        if isinstance(cls, type) and attrs.has(cls) and not cls.__dictoffset__:
            for field in self.chart.public:
                if not hasattr(cls, field):
                    hint = suggest(field, attrs.fields_dict(cls))
                    self.problem(
                        self.chart.place, f"{cls.__name__} has no public field {field!r}. {hint}"
                    )

    def check_shape(self, node: Node, place: str) -> None:
        parent = node.ancestors[0]
        if (node.children or node.histories) and (node.final or node.history):
            kind = "final" if node.final else "history"
            self.problem(place, f"a {kind} state cannot have children. Give them another parent.")
        if node.parallel and not node.children:
            self.problem(place, "a parallel state needs regions. Add states with it as parent.")
        if node.history and not parent.children:
            self.problem(place, "its parent has no children to remember. Add some.")
        if node.final and parent.parallel:
            self.problem(place, "a region cannot be final. Put the final state inside a region.")

    def set_initial(self, node: Node, keys: tuple[Key, ...], place: str) -> None:
        scope = node.ancestors[0] if node.history else node
        if keys:
            node.initial = self.find_together(keys, "initial state", place)
        elif node.history and scope.initial and not any(n.history for n in scope.initial):
            node.initial = scope.initial
        else:
            node.initial = tuple(scope.children if scope.parallel else scope.children[:1])
            # An editor may have chosen the order of the states, and a chart that starts in a final
            # state does nothing, so this is probably an accident.
            if not (node.history or node.parallel) and node.children[1:] and node.initial[0].final:
                first = node.initial[0].key
                self.problem(
                    self.chart.states[first].place,
                    f"{'the chart' if node is self.root else label(node.key)} would start in "
                    f"{label(first)}, which is final. Name the state to start in with `initial`.",
                )
        for target in node.initial:
            if not scope.contains(target):
                self.problem(
                    place,
                    f"the initial state {label(target.key)} is not inside {label(scope.key)}. "
                    f"Give it parent={label(scope.key)}.",
                )
            elif node.history and target in scope.histories:
                self.problem(place, "its default is a history state too. Name a real state.")

    def find(self, keys: tuple[Key, ...], what: str, place: str) -> tuple[Node, ...]:
        for key in keys:
            if key not in self.by_key:
                self.unknown(key, what, place)
        return tuple(self.by_key[key] for key in keys if key in self.by_key)

    def find_together(self, keys: tuple[Key, ...], what: str, place: str) -> tuple[Node, ...]:
        """Like `find`, and also checks that the states can be entered at once."""
        nodes = self.find(keys, what, place)
        if problem := why_not_together(nodes):
            self.problem(place, problem)
        return nodes

    def add_row(self, number: int, row: RowDeclaration) -> None:
        choices = tuple(
            Choice(
                None
                if isinstance(outcome.target, Marker)
                else self.find_together(outcome.target, "target", row.place),
                outcome.weight,
                row.animation if outcome.animation is None else outcome.animation,
                resumes=outcome.target is RESUME,
            )
            for outcome in row.to
        )
        scope = None if row.scope is None else self.by_key[row.scope]
        when, do = row.when, row.do
        if scope is not None and matches(row.on, Finished("")):
            when, do = (function and _localizing(function, scope) for function in (when, do))
        if isinstance(row.source, Marker):
            sources: tuple[Node, ...] = (scope or self.root,)
        else:
            sources = self.find(row.source, "source", row.place)
        for source in sources:
            if reason := _why_it_never_fires(source, row):
                self.problem(row.place, f"the row can never fire: {label(source.key)} {reason}")
            is_clocked = row.rate is not None or row.every is not None
            compiled = Row(
                number=number,
                source=source,
                on=row.on,
                when=when,
                do=do,
                animation=row.animation,
                choices=choices,
                after=row.after,
                timer=None if row.after is None else len(source.timers),
                rate=row.rate,
                every=row.every,
                phase=row.phase,
                clock=len(source.clocks) if is_clocked else None,
                cooldown=row.cooldown,
                immediate=row.immediate,
                reenter=row.reenter,
                suspend=row.suspend,
                id=row.id,
                scope=scope,
                wildcard=isinstance(row.source, Marker),
                is_exit=row.is_exit,
                place=row.place,
            )
            source.rows.append(compiled)
            for topic in set(map(topic_of, row.on)):
                source.listeners.setdefault(topic, []).append(compiled)
            if not row.on:
                source.eventless.append(compiled)
            if row.after is not None:
                source.timers.append(compiled)
            if is_clocked:
                source.clocks.append(compiled)


def _localizing(function: Callable[..., object], scope: Node) -> Callable[..., object]:
    """Wraps an included chart's hook, so that `Finished` names the state without the prefix."""

    @functools.wraps(function)
    def localized(me: object, event: object) -> object:
        if isinstance(event, Finished):
            event = Finished(scope.plan.find(event.state).aliases.get(scope, event.state))
        return function(me, event)

    return localized


def _why_it_never_fires(source: Node, row: RowDeclaration) -> str | None:
    if source.history:
        return "is a history state, which is never active. Start the row from its parent."
    if source.final and len(source.ancestors) == 1:
        return "is final, so the machine ends there. Remove the row, or `final`."
    for earlier in source.eventless if row.phase is not None else ():
        has_way = all(
            c.targets and c.weight is None and not earlier.wildcard for c in earlier.choices
        )
        if earlier.phase == row.phase and earlier.when is None and not earlier.gated and has_way:
            return (
                f"has an earlier row that always fires in that phase ({earlier.place}), and only "
                "one row fires. Put both actions in one row, or give this row a later phase."
            )
    if row.on and all(any(covers(held, on) for held in source.postpone) for on in row.on):
        return "postpones that event. Remove the row, or take the event out of `postpone`."
    return None
