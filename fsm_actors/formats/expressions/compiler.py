"""Compiles conditions, actions and computed values into closures, once.

Only the syntax that is matched here is accepted. There are no loops, no method calls and no
underscore names, so a file can reach nothing but its data, the event and what was bound.
"""

from __future__ import annotations

import ast
import difflib
import keyword
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from ...errors import ChartError
from ...kernel.context import Context
from .. import quantities
from ..problems import hint, quote
from . import operations
from .names import Code, Names, Unset, accepts, is_async
from .operations import FUNCTIONS, WORLD_ACTIONS, WORLD_QUERIES, Operators, read, unshared, write
from .syntax import CONSTANTS, parse_expression, parse_statements

Role: TypeAlias = Literal["condition", "action", "value"]
# Where code runs: in a transition with `on` or without, on entry or exit, or in `update`.
Setting: TypeAlias = Literal["event", "eventless", "hook", "update"]

OF_ME = ("now", "time_in_state", "state", "previous", "finished")
_OF_SCXML = {
    "_event": "Write `event`: event.name for _event.name, and event.n for _event.data.n.",
    **dict.fromkeys(
        ("_name", "_sessionid", "_ioprocessors"),
        "Of SCXML's system variables there is only `event`. Bind a name of your own.",
    ),
}
_WORDS = re.compile(r"[^\W\d_]\w*(?: [^\W\d]\w*)+\??|[^\W\d_]\w*\?")


@attrs.frozen
class Step:
    """Compiled code, with the text that diagrams show for it."""

    code: Code
    caption: str = ""  # empty for a reader's own bookkeeping


def as_function(*steps: Step) -> Callable[..., Any]:
    """The steps as one function that a transition accepts, named by their captions."""
    code = in_turn([step.code for step in steps])

    def function(me: Context[Any], event: object = None) -> Any:
        return code(me, None)

    function.__name__ = "; ".join(step.caption for step in steps if step.caption)
    return function


def in_turn(steps: Sequence[Code]) -> Code:
    if len(steps) == 1:
        return steps[0]

    def run(me: Context[Any], dt: Any) -> None:
        for step in steps:
            step(me, dt)

    return run


@attrs.define
class Expression:
    """Compiles one text, and notes what the chart has to provide for it."""

    text: str
    names: Names
    setting: Setting
    states: list[str] = attrs.Factory(list)  # the keys that it passes to `in_state`
    doubts: list[str] = attrs.Factory(list)  # warnings

    # What each operator does, by its class in `ast`. JavaScript has its own.
    operators: ClassVar[Operators] = operations.OPERATORS

    def compile(self, role: Role) -> Code:
        text, names = self.text, self.names
        is_phrase = _WORDS.fullmatch(text) and not {"not", "and", "or"} & set(text.split())
        if text not in names.fields and (
            text in names.bound or (is_phrase and self.is_only_a_name())
        ):
            return names.use(text, role, self.setting in ("event", "update"))
        if role == "action":
            return in_turn(
                [self.guarded(self.statement(s), role, s) for s in parse_statements(text)]
            )
        tree = self.parse()
        return self.guarded(
            self.truth(tree) if role == "condition" else self.value(tree), role, tree
        )

    def parse(self) -> ast.expr:
        return parse_expression(self.text)

    def is_only_a_name(self) -> bool:
        """Whether words such as `player in range` are a name rather than an expression."""
        words = self.text.split()
        if keyword.iskeyword(words[0]) and words[0] != "is":
            return False
        return not all(keyword.iskeyword(word) or self.knows(word) for word in words)

    def knows(self, name: str) -> bool:
        own = name in CONSTANTS or name in OF_ME or name in ("event", "dt")
        return own or self.names.has(name)

    def guarded(self, code: Code, role: Role, tree: ast.AST) -> Code:
        text, rehearsal = self.text, self.names.rehearsal

        def run(me: Context[Any], dt: Any) -> Any:
            try:
                return code(me, dt)
            except Unset:
                if rehearsal is not None and role == "action":
                    rehearsal.skipped.append(ast.unparse(tree))
                return None
            except Exception as error:
                error.add_note(f"In the {role} {quote(text)}.")
                raise

        return run

    def refuse(self, node: ast.AST, fix: str) -> ChartError:
        part = ast.unparse(node)
        where = "" if part == self.text else f" in {quote(self.text)}"
        return ChartError(f"{quote(part)}{where} is not allowed. {fix}")

    def public(self, name: str, node: ast.AST) -> str:
        if name.startswith("_"):
            fix = _OF_SCXML.get(name, "Names with a leading underscore are private.")
            raise self.refuse(node, fix)
        return name

    def check_not_me(self, owner: ast.expr) -> None:
        if isinstance(owner, ast.Name) and owner.id in ("me", "self") and not self.knows(owner.id):
            raise self.refuse(owner, "A field stands alone: write hp for me.data.hp.")

    def statement(self, node: ast.stmt) -> Code:
        match node:
            case ast.Assign([target], value):
                return self.assignment(target, value)
            case ast.AugAssign(target, operator, value):
                return self.assignment(target, ast.BinOp(target, operator, value))
            case ast.Expr(ast.Name(name)) if name not in self.names.fields:
                if name in ("finish", "stop") and name not in self.names.bound:
                    return self.call(ast.Call(ast.Name(name), [], []), name, "action")
                on_event = self.setting in ("event", "update")
                return self.names.use(self.public(name, node), "action", on_event)
            case ast.Expr(ast.Call(ast.Name(name)) as call):
                return self.call(call, name, "action")
            case ast.Expr(ast.Tuple()):
                raise self.refuse(node, "Separate actions with `;`, and write decimals as 0.5.")
        raise self.refuse(node, "An action is a bound name, a call, or an assignment: `hp -= 1`.")

    def assignment(self, target: ast.expr, source: ast.expr) -> Code:
        names, root = self.names, target
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        self.check_not_me(root)
        if not isinstance(root, ast.Name) or not self.is_field(self.public(root.id, root)):
            fix = hint(ast.unparse(root), names.fields) if names.fields else "Declare it."
            raise ChartError(
                f"{quote(self.text)} assigns to {quote(ast.unparse(root))}, "
                f"which is not a field of the data. {fix}{names.unseen_fields()}"
            )
        value = self.value(source)
        if isinstance(target, ast.Subscript):
            group, key = self.value(target.value), self.value(target.slice)
            return lambda me, dt: group(me, dt).__setitem__(key(me, dt), unshared(value(me, dt)))
        if isinstance(target, ast.Attribute):
            owner, field = self.value(target.value), self.public(target.attr, target)
            return lambda me, dt: write(owner(me, dt), field, unshared(value(me, dt)))
        name = root.id
        if name not in names.fields and (rehearsal := names.rehearsal):
            rehearsal.unbound.setdefault(name, "field")
            return lambda me, dt: rehearsal.values.update({name: unshared(value(me, dt))})
        return lambda me, dt: write(me.data, name, unshared(value(me, dt)))

    def is_field(self, name: str) -> bool:
        return name in self.names.fields or not (self.names.all_fields_known or self.knows(name))

    def truth(self, node: ast.expr) -> Code:
        """Like `value`, except that an unknown name here is a condition still to be bound."""
        match node:
            case ast.Name(name):
                start = self.names.fields.get(name)
                if isinstance(start, str) and start.casefold() in quantities.NO:
                    raise ChartError(
                        f"{name} starts as the text {start!r}, which counts as true. "
                        f"Start it as false, or compare it: {name} == {start!r}."
                    )
                return self.name(node, "condition")
            case ast.Call(ast.Name(name)):
                return self.call(node, name, "condition")
            case ast.BoolOp(operator, operands):
                return short_circuit([self.truth(operand) for operand in operands], operator)
        return self.value(node)

    def value(self, node: ast.expr) -> Code:
        match node:
            case ast.Constant(None | bool() | int() | float() | str() as constant):
                return lambda me, dt: constant
            case ast.Name():
                return self.name(node, "value")
            case ast.Attribute(ast.Name("params"), field) if not self.knows("params"):
                self.public(field, node)
                if self.names.rehearsal:
                    return self.names.use(f"params.{field}", "value", False)
                return lambda me, dt: me.params[field]
            case ast.Attribute(owner, field):
                self.check_not_me(owner)
                base = self.value(owner)
                self.public(field, node)
                return lambda me, dt: read(base(me, dt), field)
            case ast.Subscript(owner, index):
                return applying(self.operators[ast.Subscript], self.value(owner), self.value(index))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                inner = self.truth(operand)
                return lambda me, dt: not inner(me, dt)
            case ast.UnaryOp(sign, operand):
                apply, inner = self.operators[type(sign)], self.value(operand)
                return lambda me, dt: apply(inner(me, dt))
            case ast.BinOp(left, operator, right) if type(operator) in self.operators:
                return applying(self.operators[type(operator)], self.value(left), self.value(right))
            case ast.BoolOp(logic, operands):
                return short_circuit([self.value(operand) for operand in operands], logic)
            case ast.Compare():
                return self.comparison(node)
            case ast.IfExp(test, body, orelse):
                holds, one, other = self.truth(test), self.value(body), self.value(orelse)
                return lambda me, dt: one(me, dt) if holds(me, dt) else other(me, dt)
            case ast.List(elements):
                items = [self.value(element) for element in elements]
                return lambda me, dt: [item(me, dt) for item in items]
            case ast.Tuple():
                raise self.refuse(node, "Write a list as [1, 2], and decimals as 0.5.")
            case ast.Call(ast.Name(name)):
                return self.call(node, name, "value")
        raise self.refuse(node, "For more than arithmetic, bind a name to a Python function.")

    def comparison(self, node: ast.Compare) -> Code:
        first = self.value(node.left)
        links = []
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            if isinstance(operator, ast.In | ast.NotIn) and isinstance(operand, ast.Tuple):
                operand = ast.List(operand.elts)
            links.append((self.operators[type(operator)], self.value(operand)))

        def compare(me: Context[Any], dt: Any) -> bool:
            left = first(me, dt)
            for holds, code in links:
                right = code(me, dt)
                if not holds(left, right):
                    return False
                left = right
            return True

        return compare

    def name(self, node: ast.Name, role: Role) -> Code:
        name, names = self.public(node.id, node), self.names
        if name in names.fields:
            return _field(name)
        if name in names.bound:
            return names.use(name, role, self.setting == "event")
        if name in CONSTANTS:
            return self.value(ast.Constant(CONSTANTS[name]))
        if name in OF_ME:
            return lambda me, dt: getattr(me, name)
        if name == "event":
            if self.setting in ("eventless", "update"):
                raise ChartError(f"{quote(self.text)} uses the event, but has none. Add `on`.")
            return lambda me, dt: me.event
        if name == "dt":
            if self.setting != "update":
                raise ChartError(f"{quote(self.text)} uses dt. Move it to a state's `update`.")
            return lambda me, dt: dt
        if role == "value" and not names.all_fields_known:
            return names.use(name, "field", False) if names.rehearsal else _field(name)
        code = names.use(name, role, False)
        if nearest := difflib.get_close_matches(name[:80], names.fields, 1, 0.75):
            self.doubts.append(f"{name!r} is not a field of the data. Did you mean {nearest[0]!r}?")
        return code

    def call(self, node: ast.Call, name: str, role: Role) -> Code:
        names = self.names
        effects = operations.actions(names) | WORLD_ACTIONS
        given = node.args
        may_spawn = name == "spawn" and name not in names.bound and role == "action"
        if may_spawn and (spawn := operations.spawner(node, names)):
            effects[name], given = spawn, []
        arguments = [self.value(argument) for argument in given]
        keywords = {self.public(k.arg or "_", k): self.value(k.value) for k in node.keywords}
        function = names.bound.get(self.public(name, node)) or (FUNCTIONS | WORLD_QUERIES).get(name)
        if names.rehearsal and name not in names.bound and name in WORLD_ACTIONS | WORLD_QUERIES:
            # A rehearsal has no world, and the program may yet bind the name to its own code.
            names.rehearsal.of_world.add(name)
            function = None
        elif function is None and name in effects:
            if role != "action":
                raise self.refuse(node, f"{name} acts, so it belongs in an action.")
            function = effects[name]
        if function is None or (name in names.bound and not arguments and not keywords):
            return names.use(name, role, self.setting == "event")
        if not accepts(function, 1 + len(arguments), keywords) or is_async(function):
            raise self.refuse(node, f"Give {name} the arguments of a plain function, after `me`.")
        match node.args:
            case [ast.Constant(key)] if name in ("in_state", "In") and name not in names.bound:
                self.states.append(str(key))
        return lambda me, dt: function(
            me,
            *[argument(me, dt) for argument in arguments],
            **{key: code(me, dt) for key, code in keywords.items()},
        )


def _field(name: str) -> Code:
    """Like `read` on `me.data`, but quicker for an ordinary attribute."""

    def get(me: Context[Any], dt: Any) -> Any:
        data = me.data
        if not isinstance(data, dict):
            try:
                return getattr(data, name)
            except AttributeError:
                pass  # `read` raises a clearer error.
        return read(data, name)

    return get


def applying(apply: Callable[[Any, Any], Any], left: Code, right: Code) -> Code:
    return lambda me, dt: apply(left(me, dt), right(me, dt))


def short_circuit(
    operands: list[Code], operator: ast.boolop, truthy: Callable[[Any], bool] = bool
) -> Code:
    decisive = isinstance(operator, ast.Or)

    def run(me: Context[Any], dt: Any) -> Any:
        for operand in operands:
            if truthy(result := operand(me, dt)) is decisive:
                break
        return result

    return run
