"""The text of an expression to a Python syntax tree, which is never handed to Python to run."""

import ast
import itertools
import keyword
import re
import warnings

from ...errors import ChartError
from .. import limits
from ..problems import quote

CONSTANTS = {"true": True, "false": False, "null": None, "TRUE": True, "FALSE": False}

# `!` becomes `~`, which binds as tightly as `!` does; `not` binds too loosely. A real `~` or `#`
# becomes `?`, to make it a syntax error.
_SPELLINGS = {
    "===": "==",
    "!==": "!=",
    "!=": "!=",
    "<>": "!=",
    "&&": " and ",
    "||": " or ",
    "!": "~",
    "~": "?",
    "#": "?",
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "!=",
    "\u2212": "-",
    "\u2013": "-",
    "\xd7": "*",
    "\xa0": " ",
}
STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_PIECE = re.compile(
    STRING
    + r"|[\u201c\u201e\u2018](?P<curly>[^\u201c\u201d\u2018\u2019]*+)[\u201c\u201d\u2019]|"
    + "|".join(map(re.escape, _SPELLINGS))
)


def parse_statements(text: str) -> list[ast.stmt]:
    if len(text) > limits.EXPRESSION_LENGTH:
        raise ChartError(
            f"{quote(text)} is over the limit of {limits.EXPRESSION_LENGTH:,} characters. "
            "Bind a name to a Python function instead."
        )
    source = "\n".join(line.strip() for line in _PIECE.sub(_respell, text).splitlines())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ChartError(
            f"cannot read {quote(text)}: {getattr(error, 'msg', 'it is too involved')}. "
            + _syntax_fix(text)
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.EXPRESSION_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree.body
    raise ChartError(f"{quote(text)} is nested over {limits.EXPRESSION_NESTING} deep. Simplify it.")


def parse_expression(text: str) -> ast.expr:
    match parse_statements(" ".join(text.splitlines())):
        case [ast.Expr(ast.Tuple())]:
            raise ChartError(f"{quote(text)} has a comma. In an expression, write decimals as 0.5.")
        case [ast.Expr(value)]:
            return value
        case [ast.Assign()]:
            raise ChartError(f"{quote(text)} assigns. To compare, write ==.")
    raise ChartError(f"{quote(text)} is not one expression. Write one, such as `hp <= 0`.")


def _syntax_fix(text: str) -> str:
    tokens = re.findall(r"\w+|[^\w ]", _PIECE.sub("?", text))
    if {"AND", "OR", "NOT"} & set(tokens):
        return "Write and, or and not in lower case."
    for pair in itertools.pairwise(tokens):
        if all(word.isidentifier() and not keyword.iskeyword(word) for word in pair):
            return (
                "A name with spaces must stand alone. "
                f"In an expression, join its words: {quote('_'.join(pair))}."
            )
    return "Write a name, or an expression such as `hp <= 0` or `hp -= 1`."


def _respell(piece: re.Match[str]) -> str:
    if piece["curly"] is not None:
        return repr(piece["curly"])
    return _SPELLINGS.get(piece[0], piece[0])
