"""XState 5 machines, in the JSON that the Stately editor exports."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs

from ...chart.events import Descriptor
from ...errors import ChartError
from ...kernel import primitives
from ...kernel.context import Context
from .. import limits
from ..draft import Draft, can_be_field
from ..expressions.compiler import Step
from ..problems import hint, quote
from ..text import as_name, tidy
from . import statecharts
from .documents import Value
from .statecharts import Part, Transition, announce_done, event_with
from .xstate_logic import Logic, assigned_by, type_of

_OWN_KEYS = ("chart", "transitions", "data", "public", "charts", "max_postponed")
_BEHAVIOR = ("on", "always", "after", "onDone", "entry", "exit", "invoke")
_STATE_KEYS = ("id", "type", "initial", "states", "history", "target", "output", *_BEHAVIOR)
# Flags that XState 5 no longer needs, and that its editor once wrote into every file.
_ROOT_KEYS = ("context", "predictableActionArguments", "preserveActionOrder", "schema", "tsTypes")
_TRANSITION_KEYS = ("target", "guard", "actions", "reenter")
_INVOKE_KEYS = ("src", "id", "systemId", "input", "onDone", "onError")
_TYPES = ("atomic", "compound", "parallel", "final", "history")
_HAVE_CHILDREN = ("state", "parallel")
_STEP = re.compile(r"(?:\\[.\\]|[^.])+")  # of a path; a backslash keeps a dot in a name


def recognizes(document: Value) -> bool:
    """Whether a JSON document is XState's, and not in the project's own format."""

    def has_own_words(state: Value) -> bool:
        if not isinstance(state.content, dict):
            return False
        if state.content.keys() & {"id", "type", "context", "meta", "tags", *_BEHAVIOR} - {"exit"}:
            return True
        children = state.content["states"].content if "states" in state.content else None
        return isinstance(children, dict) and any(map(has_own_words, children.values()))

    own = any(key.strip().lower() in _OWN_KEYS for key in document.content)
    return not own and has_own_words(document)


def read(document: Value, draft: Draft) -> None:
    _Reader(draft).machine(document)


@attrs.define(eq=False, repr=False)
class _Node:
    """A state under the names by which XState finds it."""

    path: tuple[str, ...]
    id: str
    entries: dict[str, Value]
    part: Part
    parent: _Node | None
    children: dict[str, _Node] = attrs.Factory(dict)  # by their names as written
    is_entered: bool = True  # False inside a final or a history state


class _Reader(Logic):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.nodes: list[_Node] = []
        self.by_id: dict[str, _Node] = {}
        self.transitions: list[Transition] = []

    def machine(self, document: Value) -> None:
        draft = self.draft
        root = self.add(document, (), None)
        draft.name = root.id if "id" in root.entries else draft.name
        self.context(document, root.entries.get("context"))
        nodes = [node for node in self.nodes if node.is_entered]
        root.part.key = f"#{draft.name}"
        _give_keys(nodes[1:], root.part.key)
        for node in nodes:
            self.describe(node)

        parts = [node.part for node in nodes]
        if not self.needs_a_state(root):
            draft.initial, draft.initial_place = root.part.initial, root.part.place
            del parts[0]
            for part in root.part.children:
                part.parent = None
        rows = []
        for row in self.transitions:
            if row.source.kind == "final" and row.source.parent is None:
                text = "this transition is never taken: the machine ends in its state. Remove it."
                draft.problems.warn(row.place, text)
            else:
                rows.append(row)
        statecharts.declare(draft, parts, rows)

    def context(self, document: Value, context: Value | None) -> None:
        draft = self.draft
        draft.close_data()
        fields: dict[str, Value] = {}
        if context and isinstance(context.content, dict):
            fields = dict(context.content)
        elif context and draft.data_class is None:
            fields = {"context": context}
        for action in () if "xstate.assign" in draft.names.bound else document.walk():
            for name, value in (assigned_by(action) or {}).items():
                if name not in fields and name not in draft.names.fields:
                    text = f"xstate.assign sets {quote(name)}, so it starts as null."
                    self.problems.warn(self.place(value), f"{text} Add it to `context`.")
                    fields[name] = Value(None, value.line)
        if odd := [name for name in fields if not can_be_field(name)]:
            draft.data_is_dict = True
            text = f"{quote(odd[0])} cannot be an attribute, so the data is a dict."
            draft.advise(self.place(fields[odd[0]]), f"{text} Read me.data[key], or rename it.")
        for name, value in fields.items():
            with self.at(value):
                draft.add_field(self.place(value), name, self.constant(value))

    def needs_a_state(self, root: _Node) -> bool:
        part = root.part
        return bool(
            part.enter
            or part.exit
            or part.by_default
            or part.kind != "state"
            or not part.children
            or len(part.children) < len(root.children)
            or any(row.source is part or part.key in row.targets for row in self.transitions)
        )

    def add(self, value: Value, path: tuple[str, ...], parent: _Node | None) -> _Node:
        limits.check(len(self.nodes), limits.STATES, "states")
        what = f"the state {quote(path[-1])}" if path else "the machine"
        entries = self.keys(value, what, _STATE_KEYS if path else (*_STATE_KEYS, *_ROOT_KEYS))
        state_id = ".".join([self.nodes[0].id, *path]) if path else "(machine)"
        kind: Any = "state"
        with self.at(value):
            if "id" in entries and not tidy(entries["id"].text()):
                del entries["id"]
            state_id = entries["id"].name() if "id" in entries else state_id
            kind = _kind(entries)
        is_entered = parent is None or (parent.is_entered and parent.part.kind in _HAVE_CHILDREN)
        part = Part("", self.place(value), kind, parent.part if parent and is_entered else None)
        part.done_event = f"xstate.done.state.{state_id}"
        node = _Node(path, state_id, entries, part, parent, is_entered=is_entered)
        self.nodes.append(node)
        if "id" in entries and state_id in self.by_id:
            text = f"the id {quote(state_id)} is used twice, and stands for this state. Rename one."
            self.problems.warn(part.place, text)
        self.by_id[state_id] = node
        states = entries.get("states", Value(None, value.line))
        with self.at(states):
            children = states.entries("states")
            tidied = Counter(map(tidy, children))
            for name, child in children.items():
                with self.at(child):
                    # To XState, "a" and "a " are two states.
                    step = as_name(name) if tidy(name) else "(unnamed)"
                    step = name if tidy(name) and tidied[tidy(name)] > 1 else step
                    node.children[name] = self.add(child, (*path, step), node)
        return node

    def describe(self, node: _Node) -> None:
        entries, part, root = node.entries, node.part, self.nodes[0].part
        misplaced = [*_BEHAVIOR] if part.is_history else ["target", "history"]
        if part.kind not in _HAVE_CHILDREN:
            misplaced += ["states", "initial"]
        elif not node.children:
            misplaced.append("initial")
        if node.parent is None:
            misplaced.append("onDone")
        elif part.kind != "final":
            misplaced.append("output")
        for key in misplaced:
            if (entry := entries.pop(key, None)) and entry.content:
                self.ignore(entry, f"`{key}` on this kind of state")

        part.enter += self.actions(entries.get("entry"))
        part.exit += self.actions(entries.get("exit"))
        with self.problems.at(part.place):
            self.set_initial(node)
        handlers: list[tuple[Descriptor, Value]] = []
        for key, reader in (("on", self.on), ("invoke", self.invoke), ("after", self.after)):
            if key in entries:
                with self.at(entries[key]):
                    handlers += reader(node, entries[key])
        if "onDone" in entries:
            handlers.append((_descriptor(part.done_event, "done"), entries["onDone"]))
        # Whole names are tried first, then wildcards from the longest down.
        handlers.sort(key=lambda handler: (0, 0) if handler[0].exact else (1, -len(handler[0])))
        for descriptor, value in handlers:
            self.add_transitions(node, [descriptor], value)
        if "always" in entries:
            self.add_transitions(node, [], entries["always"])

        if "output" in entries:
            with self.at(entries["output"]):
                output = self.constant(entries["output"])
                part.output = {"output": lambda me, dt: output}
                if node.parent is None:
                    part.exit.append(Step(lambda me, dt: _emit_output(me, node)))
        if part.kind == "final":
            part.enter.append(Step(lambda me, dt: _complete(me, part, root)))

    def set_initial(self, node: _Node) -> None:
        entries, part = node.entries, node.part
        if part.is_history and node.parent:
            targets = entries["target"].items() if "target" in entries else []
            part.initial = tuple(self.walk(node.parent, t, t.text()).part.key for t in targets)
        elif part.kind == "parallel" or not (part.children or "initial" in entries):
            return  # XState ignores the `initial` of a parallel state too
        elif "initial" not in entries:
            raise ChartError("this state has children but no `initial`. Name the first to enter.")
        else:
            target = entries["initial"]
            if isinstance(target.content, dict):
                given = self.keys(target, "initial", ("target", "actions"))
                part.by_default = self.actions(given.get("actions"))
                target = given.get("target", Value("", target.line))
            with self.at(target):
                part.initial = (_child(node, target.text()).part.key,)

    def on(self, node: _Node, value: Value) -> Iterator[tuple[Descriptor, Value]]:
        for name, handler in value.entries("`on`").items():
            with self.at(handler):
                if not name:
                    raise ChartError("an empty event name is from XState 4. Write `always`.")
                yield Descriptor(as_name(name) if tidy(name) else name), handler

    def after(self, node: _Node, value: Value) -> Iterator[tuple[Descriptor, Value]]:
        for delay, handler in value.entries("`after`").items():
            with self.at(handler):
                # A delay is sent as an event, so that its guard is tested only once.
                event = f"xstate.after.{delay}.{node.id}"
                start, wait = self.later(event, delay.strip(), event, handler)
                node.part.enter.append(Step(start))
                node.part.exit.append(_cancelling(event))
                yield _descriptor(event, f"after {wait}"), handler

    def invoke(self, node: _Node, value: Value) -> Iterator[tuple[Descriptor, Value]]:
        for index, item in enumerate(value.items()):
            with self.at(item):
                entries = self.keys(item, "an invoke", _INVOKE_KEYS)
                actor = tidy(entries["id"].text()) if "id" in entries else ""
                actor = actor or f"{index}.{node.id}"
                source = type_of(entries["src"], "a src") if "src" in entries else ""
                for key, word in (("onDone", "done"), ("onError", "error")):
                    if key in entries:
                        event = f"xstate.{word}.actor.{actor}"
                        yield _descriptor(event, f"{word}: {source}"), entries[key]
                if source:
                    node.part.enter.append(self.invocation(source, entries, actor))
                else:
                    self.ignore(item, "an invoke without a src", "Name one, and bind it.")

    def add_transitions(self, node: _Node, on: list[Descriptor], value: Value) -> None:
        for item in [value] if value.content is None else value.items():
            limits.check_rows(len(self.transitions))
            entries = {"target": item}
            if isinstance(item.content, dict):
                entries = self.keys(item, "a transition", _TRANSITION_KEYS)
            steps, when = self.actions(entries.get("actions"), bool(on)), None
            if (guard := entries.get("guard")) and guard.content != "":
                with self.at(guard):
                    when = self.named(type_of(guard, "a guard"), guard, "condition", bool(on))
            with self.at(entries.get("target", item)):
                written = entries["target"].items() if "target" in entries else []
                targets = [self.find(node, t).part for t in written if t.content != ""]
                if not (on or targets or steps or "guard" in entries):
                    self.ignore(item, "an empty `always`", "It hides any after it. Remove it.")
                    return
                if not (on or targets or "guard" in entries):
                    raise ChartError("this `always` would run for ever. Add a target or a guard.")
                reenter = entries["reenter"].content if "reenter" in entries else False
                if not isinstance(reenter, bool):
                    raise ChartError(f"reenter is {quote(reenter)}. Write true or false.")
                lines = [{target, *target.ancestors()} for target in targets]
                stays = not reenter and all(node.part in line for line in lines)
                if not stays and targets:
                    _note_crossing(node.part, targets)
                keys = tuple(dict.fromkeys(target.key for target in targets))
                self.transitions.append(
                    Transition(self.place(item), node.part, on, when, keys, steps, not stays)
                )

    def find(self, source: _Node, target: Value) -> _Node:
        path = target.text()
        if path.lstrip().startswith("."):
            return self.walk(source, target, path.lstrip()[1:])
        if source.parent is None and not path.lstrip().startswith("#"):
            raise ChartError(f"the machine has no sibling {quote(path)}. Write '.{path}'.")
        return self.walk(source.parent or source, target, path)

    def walk(self, node: _Node, target: Value, path: str) -> _Node:
        steps = [re.sub(r"\\([.\\])", r"\1", step) for step in _STEP.findall(path)]
        whole = tidy(path)
        state_id = path[1:] if path[1:] in self.by_id else whole[1:]
        if whole.startswith("#") and state_id in self.by_id:
            node, steps = self.by_id[state_id], []
        elif whole.startswith("#"):
            if (first := tidy(steps.pop(0))[1:]) not in self.by_id:
                raise ChartError(f"no state has the id {quote(first)}. {hint(first, self.by_id)}")
            node = self.by_id[first]
        for step in steps:
            node = _child(node, step)
        if not node.is_entered:
            text = f"{quote(path)} is inside a state that can have no children, so it leads there."
            self.problems.warn(self.place(target), f"{text} Name that state.")
        while node.parent and not node.is_entered:
            node = node.parent
        return node


def _give_keys(nodes: list[_Node], root_key: str) -> None:
    uses, taken = Counter(node.path[-1] for node in nodes), Counter([root_key])
    for node in nodes:
        key = node.path[-1] if uses[node.path[-1]] == 1 else ".".join(node.path)
        taken[key] += 1
        node.part.key = key if taken[key] == 1 else f"{key} ({taken[key]})"


def _note_crossing(source: Part, targets: list[Part]) -> None:
    """Marks the parallel state, if the transition goes between two of its regions."""
    common = set.intersection(*({*target.ancestors()} for target in targets))
    domain = next((part for part in source.ancestors() if part in common), None)
    if domain is not None and domain.kind == "parallel":
        domain.survives_crossings = True


def _child(node: _Node, name: str) -> _Node:
    alike = (child for written, child in node.children.items() if tidy(written) == tidy(name))
    child = node.children.get(name) or next(alike, None)
    if child is None:
        fix = hint(name, node.children) if node.children else "It has no children."
        raise ChartError(f"there is no state {quote(name)} in {quote(node.id)}. {fix}")
    return child


def _kind(entries: dict[str, Value]) -> str:
    history = entries["history"].content if "history" in entries else False
    is_history = history and not ("states" in entries and entries["states"].content)
    kind = entries["type"].name() if "type" in entries else "history" if is_history else "atomic"
    if kind not in _TYPES:
        raise ChartError(f"the type {quote(kind)} is unknown. {hint(kind, _TYPES)}")
    if history not in (True, False, "shallow", "deep"):
        raise ChartError(
            f"`history` is {quote(entries['history'].plain())}. Write 'shallow' or 'deep'."
        )
    if kind == "history":
        return "deep" if history == "deep" else "shallow"
    return kind if kind in ("parallel", "final") else "state"


def _descriptor(event: str, caption: str) -> Descriptor:
    descriptor = Descriptor(event)
    descriptor.caption = caption
    return descriptor


def _cancelling(label: str) -> Step:
    return Step(lambda me, dt: primitives.cancel_all(me, label))


def _complete(me: Context[Any], final: Part, root: Part) -> None:
    # Where the machine is no state of its own, only a final state at the top ends it.
    if announce_done(me, final) and (final.parent is None or root in final.ancestors()):
        primitives.end_as_finished(me)


def _emit_output(me: Context[Any], root: _Node) -> None:
    if primitives.has_finished(me):
        me.emit(event_with(me, root.part.done_event, root.part.output))
