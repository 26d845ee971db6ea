"""Expressions that a file declares to be JavaScript, with JavaScript's rules for operators."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from .. import limits
from ..problems import quote
from .compiler import Expression, Setting, applying, short_circuit
from .names import Code, Names
from .operations import OPERATORS, Operators, read
from .syntax import STRING, parse_expression

_ONLY_PYTHON = re.compile(r"\b(?:and|or|not|is|if)\b|//|<>")
_STRICT = {"===": " is ", "!==": " is not "}
_EQUALITIES = (ast.Eq, ast.NotEq, ast.Is, ast.IsNot)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|Infinity)", re.ASCII)
_PRIMITIVES = (str, int, float)
_ARRAYS = (list, tuple)


def expression(text: str, names: Names, setting: Setting) -> Expression:
    """Text that cannot be JavaScript, such as `a and b`, is compiled by Python's rules."""
    code = re.sub(STRING, "''", text[: limits.EXPRESSION_LENGTH])
    if not _ONLY_PYTHON.search(code):
        return _JavaScript(text, names, setting)
    doubts = [f"{quote(text)} is not JavaScript, so its % and // are Python's."]
    return Expression(text, names, setting, doubts=doubts if re.search("%|//", code) else [])


def _truthy(value: object) -> bool:
    if isinstance(value, float):
        return value != 0 and not math.isnan(value)
    return isinstance(value, (*_ARRAYS, Mapping)) or bool(value)


def _primitive(value: Any) -> Any:
    return as_text(value) if isinstance(value, _ARRAYS) else value


def _number(value: Any) -> Any:
    """JavaScript's `Number(value)`. The program's own objects are left unconverted."""
    value = _primitive(value)
    if isinstance(value, str):
        text = value.strip() or "0"
        if re.fullmatch("0[xX][0-9a-fA-F]{1,200}|0[oO][0-7]{1,200}|0[bB][01]{1,200}", text):
            return _rounded(int(text, 0))
        return float(text) if _NUMBER.fullmatch(text) else math.nan
    return int(value or 0) if value is None or isinstance(value, bool) else value


def _rounded(value: Any) -> Any:
    return float(value) if type(value) is int and abs(value) > 2**53 else value


def as_text(value: object) -> str:
    """JavaScript's `String(value)`."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, _ARRAYS):
        return ",".join("" if item is None else as_text(item) for item in value)
    if not isinstance(value, float):
        return str(value)
    digits = Decimal(str(value + 0.0)).normalize()
    return f"{digits:f}" if not value or 1e-6 <= abs(value) < 1e21 else f"{digits:e}"


def _add(left: Any, right: Any) -> Any:
    left, right = _primitive(left), _primitive(right)
    convert = as_text if isinstance(left, str) or isinstance(right, str) else _number
    return _rounded(OPERATORS[ast.Add](convert(left), convert(right)))


def _divide(left: Any, right: Any) -> Any:
    return left * math.copysign(math.inf, right) if right == 0 else left / right


def _remainder(left: Any, right: Any) -> Any:
    if right == 0:
        return math.nan
    return -(-left % abs(right)) if left < 0 else left % abs(right)


def _on_numbers(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: _rounded(apply(_number(left), _number(right)))


def _ordering(holds: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compare(left: Any, right: Any) -> Any:
        left, right = _primitive(left), _primitive(right)
        if isinstance(left, str) and isinstance(right, str):
            return holds(left, right)
        return holds(_number(left), _number(right))

    return compare


def _strictly_equal(left: Any, right: Any) -> bool:
    if isinstance(left, bool | list | dict) or isinstance(right, bool | list | dict):
        return left is right
    return bool(left == right)


def _loosely_equal(left: Any, right: Any) -> bool:
    has_primitive = isinstance(left, _PRIMITIVES) or isinstance(right, _PRIMITIVES)
    if has_primitive and left is not None and right is not None:
        return bool(left == right or _ordering(operator.eq)(left, right))
    return _strictly_equal(left, right)


def _has(key: Any, owner: Any) -> bool:
    if isinstance(owner, _ARRAYS):
        return _index(owner, key) is not None
    return key in owner


def _index(items: Any, key: Any) -> int | None:
    text = as_text(key)
    return int(text) if re.fullmatch("0|[1-9][0-9]{0,9}", text) and int(text) < len(items) else None


def _item(owner: Any, key: Any) -> Any:
    """`owner[key]`, with None for `undefined`."""
    if isinstance(owner, (str, *_ARRAYS)):
        if key == "length":
            return len(owner)
        return None if (index := _index(owner, key)) is None else owner[index]
    if isinstance(owner, Mapping):
        return owner.get(key)
    return read(owner, key) if key == "length" else owner[key]


_OPERATORS: Operators = {
    **{sign: _on_numbers(OPERATORS[sign]) for sign in (ast.Sub, ast.Mult, ast.Pow)},
    **{sign: _ordering(OPERATORS[sign]) for sign in (ast.Lt, ast.LtE, ast.Gt, ast.GtE)},
    ast.Add: _add,
    ast.Div: _on_numbers(_divide),
    ast.Mod: _on_numbers(_remainder),
    ast.USub: lambda value: -_number(value),
    ast.UAdd: _number,
    ast.Subscript: _item,
    ast.Eq: _loosely_equal,
    ast.NotEq: lambda left, right: not _loosely_equal(left, right),
    ast.Is: _strictly_equal,
    ast.IsNot: lambda left, right: not _strictly_equal(left, right),
    ast.In: _has,
}


class _JavaScript(Expression):
    operators = _OPERATORS

    def parse(self) -> ast.expr:
        super().parse()  # so that a mistake is quoted as it was written
        return parse_expression(
            re.sub(f"{STRING}|[=!]==", lambda piece: _STRICT.get(piece[0], piece[0]), self.text)
        )

    def truth(self, node: ast.expr) -> Code:
        code = super().truth(node)
        return lambda me, dt: _truthy(code(me, dt))

    def value(self, node: ast.expr) -> Code:
        match node:
            case ast.BoolOp(logic, operands):
                return short_circuit([self.value(each) for each in operands], logic, _truthy)
            case ast.Attribute(owner, "length"):
                return applying(_item, self.value(owner), lambda me, dt: "length")
        return super().value(node)

    def comparison(self, node: ast.Compare) -> Code:
        """No chains: `<` and `in` bind tighter than `==`, and each works from the left."""
        self.doubt_python_habits(node)
        sides, equalities = [self.value(node.left)], []
        for sign, operand in zip(node.ops, node.comparators, strict=True):
            if isinstance(sign, ast.In) and isinstance(operand, ast.Tuple):
                operand = ast.List(operand.elts)
            if isinstance(sign, _EQUALITIES):
                equalities.append(self.operators[type(sign)])
                sides.append(self.value(operand))
            else:
                sides[-1] = applying(self.operators[type(sign)], sides[-1], self.value(operand))
        code = sides[0]
        for equal, side in zip(equalities, sides[1:], strict=True):
            code = applying(equal, code, side)
        return code

    def doubt_python_habits(self, node: ast.Compare) -> None:
        if len(node.ops) > 1:
            reason = "comparisons do not chain. Join them with &&"
        elif isinstance(node.ops[0], ast.In):
            reason = "`in` looks among an array's indexes, not its items. Compare with each item"
        elif any(isinstance(side, ast.List) for side in (node.left, *node.comparators)):
            reason = "an array equals only itself. Compare its length or its items"
        else:
            return
        self.doubts.append(f"in JavaScript {reason}, or use datamodel='python'.")
