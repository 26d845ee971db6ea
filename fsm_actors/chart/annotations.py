"""Reads and checks the signatures, fields and annotations of users' functions and classes.

An annotation may name what only a type checker imports. From Python 3.14, `inspect` evaluates
annotations as it reads them, and would raise `NameError`.
"""

import contextlib
import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any

import attrs

from ..errors import ChartError

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _SIGNATURE_OPTIONS = {"annotation_format": Format.FORWARDREF}
    _ANNOTATION_OPTIONS = {"format": Format.FORWARDREF}
else:
    _SIGNATURE_OPTIONS: dict[str, Any] = {}
    _ANNOTATION_OPTIONS: dict[str, Any] = {}


def signature_of(function: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=follow_wrapped, **_SIGNATURE_OPTIONS)


def annotations_of(owner: Callable[..., object]) -> dict[str, Any]:
    """The unresolved annotations of a function or a class, without inherited ones."""
    return inspect.get_annotations(owner, **_ANNOTATION_OPTIONS)


def resolve(annotation: object, namespace: dict[str, Any], local: Any = None) -> Any:
    """The type that `annotation` stands for. Raises `NameError` if that cannot be known."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    hint = typing.get_type_hints(holder, namespace, local)["it"]
    # Unwrap aliases made by a `type` statement, dropping their type arguments.
    while type(alias := typing.get_origin(hint) or hint).__name__ == "TypeAliasType":
        hint = alias.__value__
    return hint


def type_hints(cls: type) -> dict[str, Any]:
    """Like `typing.get_type_hints`, but skips an annotation that cannot be resolved."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        for name, annotation in annotations_of(base).items():
            hints.pop(name, None)
            # The module comes first, or a field's default would hide a type of the same name.
            with contextlib.suppress(NameError, AttributeError, TypeError):
                hints[name] = resolve(annotation, dict(vars(base)), module)
    return hints


@functools.lru_cache(maxsize=1024)
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of an attrs class or a dataclass; None for any other class."""
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return None


@functools.lru_cache(maxsize=1024)
def declared_fields(cls: type) -> tuple[str, ...] | None:
    """As `field_names`, but a named tuple has fields too, and a class with none gives None."""
    return field_names(cls) or getattr(cls, "_fields", None)


def field_values(value: object) -> Mapping[Any, Any]:
    """A value's declared fields, or else its items if a mapping, or else its attributes.

    A declared field that was never set is None. The result may be the value's own dict, so do not
    change it.
    """
    cls: type = type(value)
    if (names := declared_fields(cls)) is not None:
        return {name: getattr(value, name, None) for name in names}
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def opened(value: object) -> object:
    """`value` for display: its attributes, if its own text would be just a class and an address."""
    has_text = callable(value) or isinstance(value, Enum | Collection)
    return value if has_text or not hasattr(value, "__dict__") else field_values(value)


def check_function(function: object, what: str, parameters: tuple[str, ...]) -> None:
    """Refuse anything but a plain function that can be called with `parameters`."""
    wanted = f"({', '.join(parameters)})"
    if not callable(function):
        raise ChartError(f"{what} is {function!r}. Pass a function that takes {wanted}.")
    for candidate in (function, type(function).__call__):
        if inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate):
            raise ChartError(
                f"{what} is async, but hooks are synchronous. "
                "Make it a plain function, and start async work with me.start_task."
            )
        if inspect.isgeneratorfunction(candidate):
            raise ChartError(f"{what} is a generator, so its body would never run. Remove `yield`.")
    try:
        signature = signature_of(function, follow_wrapped=False)
    except ValueError:  # Some built-ins have no signature.
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        takes = ", ".join(signature.parameters)
        raise ChartError(f"{what} takes ({takes}). Make it take {wanted}.") from None
