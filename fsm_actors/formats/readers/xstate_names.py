"""Tells an expression from a name. To XState all are names, and its editor allows any words."""

import ast

from ...errors import ChartError
from ..draft import Draft
from ..expressions.compiler import OF_ME, Expression, Role
from ..expressions.operations import FUNCTIONS
from ..expressions.syntax import parse_statements
from ..problems import quote

_LOGIC = (
    ast.Module,
    ast.Expr,
    ast.Name,
    ast.Load,
    ast.BoolOp,
    ast.boolop,
    ast.UnaryOp,
    ast.unaryop,
)


def is_expression(text: str, role: Role, place: str, draft: Draft) -> bool:
    """Whether `text` computes with the context, the event or what is bound, and nothing unknown."""
    names = draft.names
    if text in names.bound:
        return False
    try:
        nodes = [node for statement in parse_statements(text) for node in ast.walk(statement)]
    except ChartError:
        return False
    expression = Expression(text, names, "hook")
    calls = {node.func for node in nodes if isinstance(node, ast.Call)}
    used = [node for node in nodes if isinstance(node, ast.Name)]
    words = {node.id for node in used}
    if not used or (role == "action" and text in words):
        return False
    if not all(expression.knows(n.id) or (n in calls and n.id in FUNCTIONS) for n in used):
        return False
    has_data = any(word in names.fields or word in names.bound for word in words)
    only_words = all(isinstance(node, _LOGIC) for node in nodes)
    if not has_data and only_words and words & {*OF_ME, "event"}:
        return False  # such as `finished` and `not now`
    try:
        expression.compile(role)
    except ChartError as error:
        if has_data:
            text = f"{quote(text)} is taken for a name. As an expression: {error}"
            draft.problems.warn(place, text, explains_errors=True)
        return False
    if not (has_data or words & {"event", "in_state", "In"}):
        text = f"{quote(text)} is computed, though it uses no context. If it is a name, bind it."
        draft.problems.warn(place, text)
    return True
