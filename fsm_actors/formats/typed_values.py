"""Makes values of annotated types from JSON that a client sent, or that a person typed.

It is the way back from `values/readable.py`. cattrs walks the annotations, and the hooks here make
it strict: by default it would take `"3"` for an int, and text for a tuple of letters.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping
from enum import Enum, EnumType
from typing import Any

import cattrs

from ..chart.annotations import field_names, signature_of, type_hints
from ..chart.ids import ActorId
from ..errors import suggest
from ..values.immutable import frozen

Hook = Callable[[Any, Any], object]

_MISFITS = (
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError),
    *(cattrs.StructureHandlerNotFoundError, cattrs.BaseValidationError),
)
_EXACT_IN_JSON = 2**53


def make_instance(cls: type, fields: Mapping[str, object]) -> object:
    """An instance of an attrs class or a dataclass. Raises `ValueError` for wrong `fields`."""
    hooks, required, name = *_parameters_of(cls), cls.__name__
    values = {}
    for field, value in fields.items():
        if field not in hooks:
            hint = suggest(field[:80], hooks) if hooks else "It has none."
            raise ValueError(f"{name} has no field {field!r:.80}. {hint}")
        hook, annotation = hooks[field]
        try:
            values[field] = hook(value, annotation)
        except _MISFITS as error:
            raise _misfit(f"{name}.{field}", value, annotation, error) from None
    if not required <= values.keys():
        missing = [field for field in hooks if field in required and field not in values]
        raise ValueError(f"{name} needs a value for {' and '.join(missing)}.")
    try:
        return cls(**values)
    except Exception as error:  # A validator may raise anything.
        reason = error.args[0] if error.args else "It gives no reason."
        raise ValueError(f"{name} does not take those values. {reason}") from None


def make_value(what: str, value: object, annotation: Any) -> object:
    """A value for a field of an actor's data. Unlike an event's field, it may be infinite."""
    try:
        return _converter(finite=False).structure(value, annotation)
    except _MISFITS as error:
        raise _misfit(what, value, annotation, error) from None


def _misfit(what: str, value: object, annotation: Any, error: Exception) -> ValueError:
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        wanted = f"one of {', '.join(annotation.__members__)}"
    elif isinstance(annotation, type):
        wanted = annotation.__name__
    else:
        wanted = re.sub(r"\w+\.", "", str(annotation))
    inner = f" {error}" if type(error) is ValueError and str(error).endswith(".") else ""
    return ValueError(f"{what} is {json.dumps(value):.200}. It takes {wanted}.{inner}")


@functools.lru_cache(maxsize=1024)
def _parameters_of(cls: type) -> tuple[dict[str, tuple[Hook, Any]], set[str]]:
    """The hook and the annotation of each parameter, and the names of the required ones."""
    hints, hooks = type_hints(cls), {}  # An annotation that cannot be resolved checks nothing.
    parameters = signature_of(cls).parameters
    for name in parameters:
        annotation = hints.get(name, hints.get(f"_{name}", Any))
        hooks[name] = _converter(finite=True).get_structure_hook(annotation), annotation
    return hooks, {name for name, each in parameters.items() if each.default is each.empty}


def check_class(cls: type) -> None:
    """Raises `TypeError` if JSON cannot stand for one of its fields."""
    try:
        _parameters_of(cls)
    except cattrs.StructureHandlerNotFoundError as error:
        raise TypeError(
            f"A field of {cls.__name__} is a {error.type_}, which JSON lacks."
        ) from None


@functools.cache
def _converter(finite: bool) -> cattrs.Converter:
    converter, unguarded = cattrs.Converter(detailed_validation=False), set()

    def exactly(value: object, cls: Any) -> object:
        if isinstance(cls, EnumType):  # also an enum that derives from str or int
            return cls[value]  # type: ignore[index]
        if type(value) is not (cls or type(None)):
            raise TypeError(value)
        if cls is int and finite and abs(value) > _EXACT_IN_JSON:  # type: ignore[arg-type]
            raise OverflowError(value)
        return value

    def number(value: Any, _: object) -> object:
        if type(value) not in (int, float) or math.isnan(value) or (finite and math.isinf(value)):
            raise TypeError(value)
        return value if abs(value) <= _EXACT_IN_JSON else float(value)

    def anything(value: Any, _: object) -> object:
        json.dumps(value, allow_nan=not finite)
        return frozen(value) if finite or type(value) is list else value

    def actor_id(value: object, _: object) -> ActorId:
        if type(value) not in (int, str) or not 0 < (found := int(str(value), 0)) < 2**160:
            raise TypeError(value)
        return ActorId(found)

    def one_of(value: object, union: Any) -> object:
        for option in typing.get_args(union):
            with contextlib.suppress(*_MISFITS):
                return converter.structure(value, option)
        raise TypeError(value)

    def literal(value: object, annotation: Any) -> object:
        for option in typing.get_args(annotation):
            written = option.name if isinstance(option, Enum) else option
            if type(written) is type(value) and written == value:
                return option
        raise TypeError(value)

    def mapping(value: Any, annotation: Any) -> object:
        keys, items = typing.get_args(annotation) or (Any, Any)
        is_number = keys in (int, float)  # A key is always text in JSON.
        made = {
            converter.structure(json.loads(key) if is_number and type(key) is str else key, keys): (
                converter.structure(item, items)
            )
            for key, item in value.items()
        }
        return frozen(made) if finite else made

    def only_from_a_list(annotation: Any) -> Hook:
        unguarded.add(annotation)
        try:
            usual = converter.get_structure_hook(annotation, cache_result=False)
        finally:
            unguarded.remove(annotation)
        return lambda value, _: usual(exactly(value, list), annotation)

    def register(test: Callable[[Any], bool], hook: Hook) -> None:
        converter.register_structure_hook_func(
            lambda each: test(typing.get_origin(each) or each), hook
        )

    def is_a(base: Any) -> Callable[[Any], bool]:
        return lambda cls: isinstance(cls, type) and issubclass(cls, base)

    converter.register_structure_hook_factory(
        lambda each: is_a(Collection)(typing.get_origin(each) or each) and each not in unguarded,
        only_from_a_list,
    )
    register(is_a(Mapping), mapping)
    register(lambda each: each in (typing.Union, types.UnionType), one_of)
    register(lambda each: each is typing.Literal, literal)
    register(lambda each: each in (Any, object), anything)
    register(lambda each: each in (None, type(None)), exactly)
    register(
        lambda cls: isinstance(cls, type) and field_names(cls) is not None,
        lambda value, cls: make_instance(getattr(cls, "__origin__", None) or cls, value),
    )
    for cls in (bool, int, str, bytes):
        converter.register_structure_hook(cls, exactly)
    converter.register_structure_hook(float, number)
    converter.register_structure_hook(ActorId, actor_id)
    converter.register_structure_hook(Enum, exactly)
    return converter
