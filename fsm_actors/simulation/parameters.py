"""A scenario's parameters: checked against `setup`'s signature, and to and from text."""

from __future__ import annotations

import ast
import contextlib
import inspect
import math
import numbers
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any

from ..chart.annotations import resolve, signature_of
from ..errors import ScenarioError, suggest
from ..values.arrays import is_scalar_class

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_EXACT_IN_A_FLOAT = 2**53
_LIKE_AN_INT = int | float  # A default of 1 does not say that 0.5 would be wrong.
_WRITTEN = (str, bytes, numbers.Number, Enum, PurePath, list, tuple, dict, set, types.NoneType)


class Parameters:
    def __init__(self, scenario: str, setup: Callable[..., object]) -> None:
        self._scenario = scenario
        if not (taken := list(signature_of(setup).parameters.values())):
            raise ScenarioError(f"{scenario}: setup takes nothing. Make it setup(world, ...).")
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in taken)
        self._named = {
            p.name: p for p in taken[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        self._namespace = getattr(inspect.unwrap(setup), "__globals__", {})

    def complete(self, given: Mapping[str, object]) -> dict[str, Any]:
        """`given`, checked, with the defaults filled in."""
        checked = {name: self.pick(name, given) for name in given}
        defaults = {name: self.pick(name, {}) for name in self._named if name not in given}
        return dict.fromkeys(self._named) | defaults | checked

    def pick(self, name: str, given: Mapping[str, object]) -> object:
        """That parameter's value in `given`, checked, or else its default."""
        if name not in given:
            if name not in self._named or self._named[name].default is inspect.Parameter.empty:
                raise ScenarioError(f"{self._scenario} needs a value for {name}. Set one.")
            return self._named[name].default
        value = self.fit(name, given[name])
        if self.accepts(name, value) or (value is None and self.allows_none(name)):
            return value
        if not isinstance(value, Enum):
            raise self._wrong(name, value)
        return self.parse(name, value.name)  # Each loading of a file makes its enums anew.

    def accepts(self, name: str, value: object) -> bool:
        return _fits(value, self._kind(name, guess=False))

    def is_default(self, name: str, value: object) -> bool:
        return name in self._named and value is self._named[name].default

    def allows_none(self, name: str) -> bool:
        """In so many words, and not only for want of a type."""
        is_default = name in self._named and self._named[name].default is None
        return is_default or types.NoneType in _alternatives(self._kind(name))

    def demand(self, name: str) -> str:
        return f"It must be {_describe(self._kind(name))}."

    def fit(self, name: str, value: Any) -> object:
        """Samplers and data frames give NumPy's scalars, and 200.0 for 200."""
        is_numpys = is_scalar_class(type(value)) and value.dtype.kind in "biufU"
        if is_numpys and (self.accepts(name, value.item()) or not self.accepts(name, value)):
            value = value.item()
        if type(value) is float and value.is_integer() and abs(value) <= _EXACT_IN_A_FLOAT:
            is_count = self._kind(name) is _LIKE_AN_INT or not self.accepts(name, value)
            if is_count and self.accepts(name, int(value)):
                return int(value)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def parse(self, name: str, text: str) -> object:
        try:
            return self.fit(name, _parse(text.strip(), self._kind(name)))
        except ScenarioError:
            raise
        except (ValueError, SyntaxError, KeyError, TypeError, RecursionError, MemoryError):
            raise self._wrong(name, text) from None

    def parse_all(self, texts: Mapping[str, str]) -> dict[str, object]:
        return {name: self.parse(name, text) for name, text in texts.items()}

    def controls(self, values: Mapping[str, object]) -> list[dict[str, Any]]:
        """What a form needs to offer each of `values`. One with no form as text has no `text`."""
        texts = self.as_texts(values)
        defaults = self.as_texts({name: p.default for name, p in self._named.items()})
        return [
            {
                "name": name,
                "text": texts.get(name),
                "default": defaults.get(name),
                "type": _control(self._kind(name)),
                "choices": list(_choices(self._kind(name))),
            }
            for name in values
        ]

    def as_texts(self, values: Mapping[str, object]) -> dict[str, str]:
        """Those of `values` that `parse` can give back."""
        texts = {}
        for name, value in values.items():
            with contextlib.suppress(ValueError):
                # Other values, such as a data frame, may answer `==` with anything.
                if (
                    isinstance(value, _WRITTEN)
                    and self.parse(name, text := to_text(value)) == value
                ):
                    texts[name] = text
        return texts

    def _kind(self, name: str, guess: bool = True) -> Any:
        """With `guess`, the default's type stands in for an annotation that cannot be resolved."""
        if name not in self._named:
            if self.takes_any:
                return Any
            hint = suggest(name, self._named) if self._named else "It has none."
            raise ScenarioError(f"{self._scenario} has no parameter {name!r}. {hint}")
        parameter = self._named[name]
        if parameter.annotation is not parameter.empty:
            # One at a time, since `world: World` may be importable only for type checkers.
            with contextlib.suppress(NameError, AttributeError):
                return resolve(parameter.annotation, self._namespace)
            if not guess:
                return Any
        if parameter.default is None or parameter.default is parameter.empty:
            return Any
        kind = type(parameter.default)
        if is_scalar_class(kind):
            kind = type(parameter.default.item())
        return _LIKE_AN_INT if kind is int else kind

    def _wrong(self, name: str, value: object) -> ScenarioError:
        return ScenarioError(f"{self._scenario}: {name} is {value!r}. {self.demand(name)}")


def differs(one: object, other: object) -> bool:
    """Unless they are plainly equal. An array or a data frame may answer `==` with anything."""
    with contextlib.suppress(Exception):
        return one is not other and (one == other) is not True
    return True


def to_text(value: object) -> str:
    if isinstance(value, Enum):
        return value.name
    return str(value) if isinstance(value, str | PurePath | numbers.Real) else repr(value)


def split_values(text: str) -> list[str]:
    """At the commas that are outside brackets."""
    values, depth = [""], 0
    for piece in re.split(r"([,()\[\]{}])", text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += piece
    return values


def _alternatives(kind: Any) -> tuple[Any, ...]:
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        # Text would match anything, so it is tried last.
        return tuple(sorted(typing.get_args(kind), key=lambda option: option is str))
    return ()


def _choices(kind: Any) -> dict[str, object]:
    """The values of a `Literal` or an `Enum`, by their texts."""
    if typing.get_origin(kind) is typing.Literal:
        return {to_text(option): option for option in typing.get_args(kind)}
    return dict(kind.__members__) if isinstance(kind, type) and issubclass(kind, Enum) else {}


def _control(kind: Any) -> str:
    kinds = [int] if kind is _LIKE_AN_INT else _alternatives(kind) or [kind]
    number = "float" if float in kinds else "int" if int in kinds else None
    return number or ("bool" if kind is bool else "text")


def _parse(text: str, kind: Any) -> object:
    if options := _alternatives(kind):
        for option in options:
            with contextlib.suppress(ValueError, SyntaxError, KeyError, TypeError):
                return _parse(text, option)
        raise ValueError(text)
    if typing.get_origin(kind) is typing.Literal:
        return _choices(kind)[text]
    if kind is bool:
        return _TRUTH[text.lower()]
    if kind is type(None):
        return {"none": None}[text.lower()]
    if kind is float and math.isnan(float(text)):
        raise ValueError(text)
    if kind in (int, float, str):
        return kind(text)
    cls = typing.get_origin(kind) or kind
    if members := _choices(cls):
        return {name.lower(): member for name, member in members.items()}[text.lower()]
    if isinstance(cls, type) and issubclass(cls, PurePath):
        return cls(text)
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if kind is not Any:
            raise
        return {"true": True, "false": False}.get(text, text)
    if cls in (list, tuple) and isinstance(value, list | tuple):
        value = cls(value)
    if not _fits(value, kind):
        raise ValueError(text)
    return value


def _fits(value: object, kind: Any) -> bool:
    if options := _alternatives(kind):
        return any(_fits(value, option) for option in options)
    if typing.get_origin(kind) is typing.Literal:
        return value in typing.get_args(kind)
    if kind in (int, float):
        wanted = numbers.Integral if kind is int else numbers.Real
        return isinstance(value, wanted) and not isinstance(value, bool)
    try:
        return isinstance(value, typing.get_origin(kind) or kind)
    except TypeError:  # Any, a protocol, or the like
        return True


def _describe(kind: Any) -> str:
    kind = float if kind is _LIKE_AN_INT else kind
    if options := _alternatives(kind):
        return " or ".join(map(_describe, options))
    if choices := _choices(kind):
        return "one of " + ", ".join(choices)
    words = {int: "a whole number", float: "a number", bool: "true or false", type(None): "None"}
    return words.get(kind, f"a {getattr(kind, '__name__', kind)}")
