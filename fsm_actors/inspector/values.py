"""Values and errors as the page shows them."""

from __future__ import annotations

import contextlib
import json
import math
import reprlib
import traceback
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import trio

from ..chart.annotations import field_values
from ..chart.ids import ActorId, is_child
from ..compiled import OWN_FILES, PACKAGE
from ..queues import Resource
from ..values.readable import readable

_LONGEST_TEXT = 2000
_MOST_FIELDS = 200

_brief = reprlib.Repr()
_brief.maxother = _brief.maxstring = 160
_DEMO = str(PACKAGE / "demo")
_NOT_THE_USERS = (
    "<string>",
    "<attrs",
    contextlib.__file__,
    *OWN_FILES,
    str(Path(trio.__file__).parent),
)
_LONGEST_TRACEBACK = 20_000


def fields_of(data: object) -> dict[str, Any]:
    """The fields that the page lists, in a new dict. A list or a large mapping has none."""
    if type(data) is Resource:  # Its private fields are the library's bookkeeping.
        return {name: getattr(data, name) for name in ("capacity", "busy", "waiting")}
    own = field_values(data)
    is_listed = len(own) <= _MOST_FIELDS or not isinstance(data, Mapping)
    return {str(name): value for name, value in own.items()} if is_listed else {}


def brief(value: object) -> str:
    """A short `repr`, which never raises."""
    if type(value) is float:
        return repr(_rounded(value))
    if type(value) is int and abs(value) < 2**64:
        return repr(value)
    if type(value) is ActorId:
        return f"actor {short_id(value)}"
    try:
        return value.name if isinstance(value, Enum) else _brief.repr(value)
    except Exception:  # Inspecting must never crash a hook.
        return f"<{type(value).__name__}>"


def short_id(who: ActorId) -> str:
    return f"\N{HORIZONTAL ELLIPSIS}{str(who)[-4:]}" if is_child(who) else str(who)


def describe_data(data: object) -> list[dict[str, Any]]:
    """Each field's `text` to read, and its `exact` text to edit, unless that is too long."""
    fields = fields_of(data)
    if not fields and data is not None:
        return [{"name": "value", "text": _as_json(data, _rounded)[:_LONGEST_TEXT]}]
    return [{"name": name} | _describe_value(value) for name, value in fields.items()]


def _describe_value(value: object) -> dict[str, Any]:
    text = _as_json(value, _rounded)
    if len(text) > _LONGEST_TEXT:
        return {"text": text[:_LONGEST_TEXT] + "\N{HORIZONTAL ELLIPSIS}"}
    described: dict[str, Any] = {"text": text, "exact": _as_json(value, _exact)}
    if type(value) is ActorId:
        described |= {"text": short_id(value), "actor": value}
    return described


def _as_json(value: object, adapt: Callable[[object], object]) -> str:
    """JSON text, extended with Infinity and NaN."""
    try:
        return json.dumps(readable(value, adapt), ensure_ascii=False)
    except Exception:
        return brief(value)


def _exact(value: object) -> object:
    return str(value) if type(value) is ActorId else value


def _rounded(value: object) -> object:
    if type(value) is float and math.isfinite(value):
        return round(value, 3) or float(f"{value:.3g}")
    return _exact(value)


def is_users(filename: str) -> bool:
    return filename.startswith(_DEMO) or not filename.startswith(_NOT_THE_USERS)


def traceback_text(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if is_users(frame.filename)]
    return "".join(trace.format()).rstrip()[-_LONGEST_TRACEBACK:]
