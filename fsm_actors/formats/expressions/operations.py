"""What expressions can do to values while a machine runs. No result grows without bound."""

import ast
import math
import operator
import types
from collections.abc import Callable, Mapping, MutableMapping
from numbers import Number
from typing import Any

from ...chart.events import Signal
from ...errors import ChartError
from .. import limits
from ..problems import quote

# Their public attributes lead into the interpreter.
_SEALED = (
    type,
    types.ModuleType,
    types.FrameType,
    types.TracebackType,
    types.CodeType,
    types.GeneratorType,
    types.CoroutineType,
    types.AsyncGeneratorType,
)
_SEQUENCES = (str, bytes, list, tuple)


class MissingField(ChartError, AttributeError):
    """An expression used a field that the data or the event does not have."""


def read(owner: Any, field: str) -> Any:
    if isinstance(owner, Signal):
        owner = {"name": owner.name, "type": owner.name, **dict(owner.fields)}
    if isinstance(owner, Mapping):
        if field in owner:
            return owner[field]
    elif isinstance(owner, str) and field in ("name", "type"):
        return owner
    elif not isinstance(owner, _SEALED):
        try:
            return getattr(owner, field)
        except AttributeError as error:
            if error.name != field:  # a property failed, which is another matter
                raise
    raise _missing(owner, field)


def write(owner: Any, field: str, value: object) -> None:
    if isinstance(owner, MutableMapping):
        owner[field] = value
    elif owner is None or isinstance(owner, _SEALED):
        raise _missing(owner, field)
    else:
        setattr(owner, field, value)


def unshared(value: Any) -> Any:
    """`value` with new lists and dicts, so that changing one field never changes another."""
    if type(value) not in (list, dict):
        return value
    items = 0

    def copy(part: Any, depth: int) -> Any:
        nonlocal items
        if type(part) not in (list, dict):
            return part
        items += len(part)
        if items > limits.SEQUENCE_LENGTH or depth > limits.DATA_NESTING:
            raise OverflowError("A value grew too large or too deep to be kept.")
        if type(part) is list:
            return [copy(item, depth + 1) for item in part]
        return {key: copy(item, depth + 1) for key, item in part.items()}

    return copy(value, 0)


def _missing(owner: object, field: str) -> MissingField:
    fix = "Declare it in the file's data, or give the machine data that has it."
    if owner is not None:
        fix = "Give it that field, or mend the expression."
    return MissingField(f"{quote(owner)} has no field {field!r}. {fix}")


def _bounded(value: Any) -> Any:
    if type(value) is int and value.bit_length() > limits.INTEGER_BITS:
        raise OverflowError(f"A whole number grew past {limits.INTEGER_BITS:,} bits.")
    if isinstance(value, _SEQUENCES) and len(value) > limits.SEQUENCE_LENGTH:
        raise OverflowError(f"A text or list grew past {limits.SEQUENCE_LENGTH:,} items.")
    return value


def _not_on_sequences(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def calculate(left: Any, right: Any) -> Any:
        if isinstance(left, _SEQUENCES) or isinstance(right, _SEQUENCES):
            raise TypeError(f"{quote(left)} and {quote(right)} are not both numbers.")
        return _bounded(apply(left, right))

    return calculate


def _power(base: Any, exponent: Any) -> Any:
    small = type(exponent) is int and 0 <= exponent <= limits.INTEGER_BITS
    return _bounded(base**exponent) if small else math.pow(base, exponent)


def _round(value: Any, digits: int | None = None) -> Any:
    if not isinstance(value, Number) or abs(digits or 0) > 300:
        raise TypeError("round takes a number, and at most 300 digits.")
    return round(value, digits)  # type: ignore[call-overload]


BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: lambda left, right: _bounded(left + right),
    ast.Sub: operator.sub,
    ast.Mult: _not_on_sequences(operator.mul),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _not_on_sequences(operator.mod),
    ast.Pow: _power,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}

# Each takes `me` first, so that its signature tells what a file may pass.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda me, value: abs(value),
    "min": lambda me, first, *others: min(first, *others),
    "max": lambda me, first, *others: max(first, *others),
    "round": lambda me, value, digits=None: _round(value, digits),
    "int": lambda me, value: _bounded(int(value)),
    "float": lambda me, value: float(value),
    "len": lambda me, value: len(value),
    "random": lambda me: me.random.random(),
    "uniform": lambda me, low, high: me.random.uniform(low, high),
    "in_state": lambda me, key, /: me.in_state(key),
    "In": lambda me, key, /: me.in_state(key),
}
